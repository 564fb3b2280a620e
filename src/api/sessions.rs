//! The methods that end a session.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Threadmend;
use crate::{
    error::Result,
    model::{MessageId, SessionKey, ThreadRef},
    transcript::Locked,
    turn::check_ids,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResetParams {
    pub session_key: SessionKey,
    /// With it, an unknown key is created.
    pub thread: Option<ThreadRef>,
    /// The new session adopts only what is newer than this message.
    pub after: Option<MessageId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeyParams {
    pub session_key: SessionKey,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    /// The new session after a reset, and the archived one after a delete.
    pub session_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archived_file_name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Purged {
    pub transcripts: usize,
    pub files: usize,
}

impl Threadmend {
    pub(crate) async fn reset(
        &self,
        ResetParams {
            session_key,
            thread,
            after,
        }: ResetParams,
    ) -> Result<Ended> {
        let reset = move |locked: &mut Locked| {
            let thread = locked.thread_for_reset(thread)?;
            check_ids("after", &thread, after)?;
            Ok((
                locked.session().map(|session| session.header().id.clone()),
                locked.reset(&thread, after)?,
            ))
        };
        let (old, reset) = self.backfill.store.with(&session_key, reset).await?;
        if let Some(old) = old {
            self.backfill.forget(&old).await;
        }
        Ok(Ended {
            session_id: reset.session_id,
            archived_file_name: reset.archive,
        })
    }

    pub(crate) async fn delete(&self, params: KeyParams) -> Result<Ended> {
        let (session_id, archive) = self
            .backfill
            .store
            .with(&params.session_key, |locked| locked.delete())
            .await?;
        self.backfill.forget(&session_id).await;
        Ok(Ended {
            session_id,
            archived_file_name: Some(archive),
        })
    }

    /// The transcripts go after all that is found through them, so a purge that was cut short can be repeated.
    pub(crate) async fn purge(&self, params: KeyParams) -> Result<Purged> {
        let key = params.session_key.clone();
        let (family, files) = self
            .read(move |this| {
                this.backfill.store.lock(&key)?.family()?;
                let _index = this.recall.index.purge(&key)?;
                let mut locked = this.backfill.store.lock(&key)?;
                let (family, _files) = (locked.family()?, this.backfill.files.lock()?);
                let paths: Vec<_> = family
                    .iter()
                    .map(|file| this.backfill.store.folder().join(&file.name))
                    .collect();
                let files = this.backfill.files.release(&paths)?;
                locked.erase()?;
                Ok((family, files))
            })
            .await?;
        for file in &family {
            self.backfill.forget(&file.header.id).await;
        }
        self.backfill.cache.scrub().await?;
        Ok(Purged {
            transcripts: family.len(),
            files,
        })
    }
}
