//! The methods of the Web API that we call, each as slack-morphism's request.

use serde::Serialize;
use slack_morphism::prelude::*;

use super::{
    api::{HISTORY, REPLIES},
    ids::Ts,
};

pub const USER_GROUPS: &str = "usergroups.list";

pub trait WebMethod: Serialize + Send + Sync {
    fn name(&self) -> &'static str;

    /// The channel that it is about, which a refusal names.
    fn channel(&self) -> Option<&SlackChannelId> {
        None
    }
}

pub fn history(channel: &str, limit: u16) -> SlackApiConversationsHistoryRequest {
    SlackApiConversationsHistoryRequest::new()
        .with_channel(channel.into())
        .with_limit(limit)
}

pub fn replies(
    channel: &str,
    ts: impl Into<SlackTs>,
    limit: u16,
) -> SlackApiConversationsRepliesRequest {
    SlackApiConversationsRepliesRequest::new(channel.into(), ts.into()).with_limit(limit)
}

impl From<Ts> for SlackTs {
    fn from(ts: Ts) -> Self {
        Self(ts.to_string())
    }
}

/// It has no parameters, and so no type in slack-morphism.
#[derive(Serialize)]
pub struct AuthTest {}

/// slack-morphism's own request has `types` as a list, which a form cannot carry.
#[derive(Serialize)]
pub struct UsersConversations {
    pub types: String,
    pub exclude_archived: bool,
    pub limit: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<SlackCursorId>,
}

impl WebMethod for UsersConversations {
    fn name(&self) -> &'static str {
        "users.conversations"
    }
}

impl WebMethod for AuthTest {
    fn name(&self) -> &'static str {
        "auth.test"
    }
}

impl WebMethod for SlackApiConversationsHistoryRequest {
    fn name(&self) -> &'static str {
        HISTORY
    }

    fn channel(&self) -> Option<&SlackChannelId> {
        self.channel.as_ref()
    }
}

impl WebMethod for SlackApiConversationsRepliesRequest {
    fn name(&self) -> &'static str {
        REPLIES
    }

    fn channel(&self) -> Option<&SlackChannelId> {
        Some(&self.channel)
    }
}

impl WebMethod for SlackApiConversationsInfoRequest {
    fn name(&self) -> &'static str {
        "conversations.info"
    }

    fn channel(&self) -> Option<&SlackChannelId> {
        Some(&self.channel)
    }
}

impl WebMethod for SlackApiUsersInfoRequest {
    fn name(&self) -> &'static str {
        "users.info"
    }
}

/// slack-morphism's own request lacks `team_id`.
#[derive(Serialize)]
pub struct BotsInfo {
    #[serde(flatten)]
    pub request: SlackApiBotsInfoRequest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team_id: Option<SlackTeamId>,
}

impl WebMethod for BotsInfo {
    fn name(&self) -> &'static str {
        "bots.info"
    }
}

impl WebMethod for SlackApiUserGroupsListRequest {
    fn name(&self) -> &'static str {
        USER_GROUPS
    }
}
