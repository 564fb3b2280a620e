//! The methods that erase.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Threadmend;
use crate::{
    accounts::Name,
    core::text::quoted,
    erase::{Erasure, PersonToErase, ProgressReport},
    error::{Error, Result},
    platforms,
};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EraseParams {
    /// As in thread names.
    pub platform: String,
    /// All of the platform's accounts by default.
    pub account: Option<String>,
    /// The person's id, as `origin.author.id` has it.
    pub user_id: String,
    /// Only count, and change nothing.
    pub dry_run: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

impl Threadmend {
    pub(super) async fn erase_user(&self, params: EraseParams) -> Result<Erasure> {
        self.blocking(|this| this.erase_user_now(params, &|_, _| {}))
            .await
    }

    /// It blocks.
    pub(crate) fn erase_user_now(
        &self,
        params: EraseParams,
        progress: ProgressReport,
    ) -> Result<Erasure> {
        let (platform, id) = (platforms::require(&params.platform)?, params.user_id.trim());
        if !platform.is_author_id(id) {
            let title = platform.profile().dialect.title;
            return Err(Error::invalid(format!(
                "userId: {} is not a {title} id; `threadmend history KEY --json` shows each author's",
                quoted(id)
            )));
        }
        let account = params
            .account
            .map(|account| Name::parse(platform.key(), "account", &account))
            .transpose()?;
        let person = PersonToErase {
            platform: platform.key(),
            account: account.map(|name| name.account),
            id: id.to_owned(),
        };
        self.parts
            .eraser
            .erase_person(&person, params.dry_run == Some(true), progress)
    }

    pub(crate) async fn apply_retention(&self, _: NoParams) -> Result<Erasure> {
        self.blocking(|this| {
            this.parts
                .eraser
                .apply_retention()
                .inspect(|erasure| this.forget_removed(erasure))
        })
        .await
    }

    /// It blocks.
    pub(super) fn forget_removed(&self, erasure: &Erasure) {
        for session_id in &erasure.removed {
            self.syncer.forget(session_id);
        }
    }
}
