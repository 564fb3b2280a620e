//! The methods that end a session.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Threadmend;
use crate::{
    core::SessionKey,
    erase::Erasure,
    error::Result,
    platforms,
    transcript::{Archived, Locked, Store},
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
        let this = self.clone();
        let end = move |locked: &mut Locked| {
            let Archived {
                ended,
                archive,
                successor,
            } = end(locked)?;
            if let Some(session_id) = &ended {
                this.syncer.forget(session_id);
            }
            if let Err(error) = locked.end_claims() {
                tracing::warn!("the old session's claim lasts until it runs out: {error}");
            }
            Ok(Ended {
                session_id: successor.or(ended).unwrap_or_default(),
                archived_file_name: archive,
            })
        };
        self.parts.store.write(&key, end).await
    }

    pub(super) async fn purge(&self, KeyParams { session_key }: KeyParams) -> Result<Purged> {
        let purged = self
            .blocking(|this| this.purge_now(&[(this.parts.store.clone(), session_key)]))
            .await?;
        Ok(Purged {
            transcripts: purged.removed.len(),
            files: purged.files,
        })
    }

    /// It blocks.
    pub(super) fn purge_now(&self, keys: &[(Arc<Store>, SessionKey)]) -> Result<Erasure> {
        self.parts
            .eraser
            .purge(keys)
            .inspect(|purged| self.forget_removed(purged))
    }
}
