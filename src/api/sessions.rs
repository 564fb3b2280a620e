//! The methods that end a session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Threadmend;
use crate::{
    core::SessionKey,
    error::Result,
    platforms,
    transcript::{Archived, Locked},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResetParams {
    session_key: SessionKey,
    /// With it, an unknown key is created.
    thread: Option<String>,
    /// The new session adopts only what is newer than this message.
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeyParams {
    session_key: SessionKey,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    /// The new session after a reset, and the archived one after a delete.
    pub session_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archived_file_name: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Purged {
    pub transcripts: usize,
    pub files: usize,
}

impl Threadmend {
    pub(super) async fn reset(&self, params: ResetParams) -> Result<Ended> {
        let named = params
            .thread
            .map(|thread| self.parts.accounts.resolve(&thread))
            .transpose()?;
        let reset = move |locked: &mut Locked| {
            let thread = locked.thread_for_reset(named.map(|named| named.thread))?;
            let after = params
                .after
                .map(|id| platforms::require(thread.platform())?.given_id("after", &id));
            locked.reset(&thread, after.transpose()?)
        };
        self.end(params.session_key, reset).await
    }

    pub(super) async fn delete(&self, params: KeyParams) -> Result<Ended> {
        self.end(params.session_key, |locked| locked.delete()).await
    }

    async fn end(
        &self,
        key: SessionKey,
        end: impl FnOnce(&mut Locked) -> Result<Archived> + Send + 'static,
    ) -> Result<Ended> {
        let (this, locked_key) = (self.clone(), key.clone());
        let end = move |locked: &mut Locked| {
            let Archived {
                ended,
                archive,
                successor,
            } = end(locked)?;
            if let Some(session_id) = &ended {
                this.syncer.forget(session_id);
            }
            if let Err(error) = this.turns.end_claims(&locked_key) {
                tracing::warn!("the old session's claim lasts until it runs out: {error}");
            }
            Ok(Ended {
                session_id: successor.or(ended).unwrap_or_default(),
                archived_file_name: archive,
            })
        };
        self.parts.store.write(&key, end).await
    }

    /// The transcripts go after all that is found through them, so a purge that was cut short can be
    /// repeated.
    pub(super) async fn purge(&self, KeyParams { session_key }: KeyParams) -> Result<Purged> {
        let key = session_key.clone();
        // No update of the index may run until the transcripts are gone.
        let _index_lock = self
            .blocking(move |this| {
                this.parts.store.whole_family(&key)?;
                this.recall.index.purge(&key)
            })
            .await?;
        let (this, key) = (self.clone(), session_key.clone());
        self.parts
            .store
            .write(&session_key, move |locked| this.purge_locked(locked, &key))
            .await
    }

    fn purge_locked(&self, locked: &mut Locked, key: &SessionKey) -> Result<Purged> {
        let (store, files) = (&self.parts.store, &self.parts.files);
        let family = store.whole_family(key)?;
        let _files_lock = files.lock()?;
        let paths: Vec<_> = family
            .iter()
            .map(|file| store.folder().join(&file.name))
            .collect();
        let removed = files.release(&paths)?;
        self.turns.clear_pictures()?;
        self.turns.end_claims(key)?;
        locked.erase(&family)?;
        for file in &family {
            self.syncer.forget(&file.header.id);
        }
        self.parts.cache.scrub()?;
        Ok(Purged {
            transcripts: family.len(),
            files: removed.len(),
        })
    }
}
