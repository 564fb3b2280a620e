//! Who is who in a workspace, as slack-morphism's models.

use std::sync::Arc;

use serde_json::{Value, json};
use slack_morphism::prelude::*;

use super::{
    api::Api,
    methods::{AuthTest, BotsInfo},
};
use crate::{
    core::{Reason, ReasonCode, json::Json},
    http::Context,
    platforms::adapter::models::{first_name, model},
};

/// A text field that Slack has left out is an empty string.
pub async fn token_owner(api: &Arc<Api>, cx: &Context) -> Result<SlackApiAuthTestResponse, Reason> {
    let answer: Value = api.call(&AuthTest {}, cx).await?;
    let least = json!({ "user_id": "", "team_id": "", "team": "", "url": "https://slack.com/" });
    let advice = "the answer does not say whose the token is; check base_url and any proxy";
    model(&answer, least, &["user_id", "bot_id", "user", "team"])
        .ok_or_else(|| Reason::new(ReasonCode::Unreadable, advice))
}

/// A text field that Slack has left out is an empty string.
pub async fn bot(
    api: &Arc<Api>,
    id: String,
    team: Option<SlackTeamId>,
    cx: &Context,
) -> Result<Option<SlackBotInfo>, Reason> {
    let answer: Value = api
        .call(
            &BotsInfo {
                request: SlackApiBotsInfoRequest::new().with_bot(id),
                team_id: team,
            },
            cx,
        )
        .await?;
    let least = json!({ "name": "", "app_id": "" });
    Ok(model(&answer["bot"], least, &["name", "app_id"]))
}

/// The name of a person, a bot, a channel or a group. An id's first letter tells which it is.
///
/// An org-wide token must say in which workspace a bot or a group is. Any other ignores `team`.
pub async fn name_of(
    api: &Arc<Api>,
    id: String,
    team: Option<SlackTeamId>,
    cx: Context,
) -> Result<Option<String>, Reason> {
    match id.as_bytes().first() {
        Some(b'U' | b'W') => {
            let answer: Value = api
                .call(&SlackApiUsersInfoRequest::new(id.into()), &cx)
                .await?;
            Ok(user_name(&answer["user"]))
        }
        Some(b'B') => Ok(first_name([bot(api, id, team, &cx)
            .await?
            .map(|bot| bot.name)])),
        Some(b'C' | b'G') => {
            let answer: Value = api
                .call(&SlackApiConversationsInfoRequest::new(id.into()), &cx)
                .await?;
            Ok(channel_name(&answer["channel"]))
        }
        Some(b'S') => {
            let request = SlackApiUserGroupsListRequest::new()
                .with_include_disabled(true)
                .opt_team_id(team);
            match api.call::<Value>(&request, &cx).await {
                // The scope is optional, and some plans have no groups.
                Err(reason) if !reason.code.is_passing() => Ok(None),
                answer => Ok(group_name(answer?.list("usergroups"), &id)),
            }
        }
        _ => Ok(None),
    }
}

/// The workspace that a message was posted in.
pub fn team_of(message: &Value) -> Option<&str> {
    let of_bot = || message.at("bot_profile").first(&["team_id"]);
    message
        .first(&["team"])
        .or_else(of_bot)
        .filter(|id| id.starts_with('T') && super::ids::is_id(id))
}

fn user_name(given: &Value) -> Option<String> {
    let used = [
        "profile.display_name",
        "profile.real_name",
        "real_name",
        "name",
    ];
    let user: SlackUser = model(given, json!({ "id": "", "profile": {} }), &used)?;
    let profile = user.profile?;
    first_name([
        profile.display_name,
        profile.real_name,
        user.real_name,
        user.name,
    ])
}

fn channel_name(given: &Value) -> Option<String> {
    let channel: SlackChannelInfo = model(given, json!({ "id": "", "created": 0 }), &["name"])?;
    first_name([channel.name])
}

fn group_name(groups: &[Value], id: &str) -> Option<String> {
    let least = json!({
        "id": id, "team_id": "", "name": "", "handle": "", "is_external": false, "date_create": 0,
        "created_by": "", "prefs": { "channels": [], "groups": [] }, "user_count": 0,
    });
    let given = groups.iter().find(|group| group["id"] == id)?;
    let group: SlackUserGroup = model(given, least, &["handle", "name"])?;
    first_name([Some(group.handle), Some(group.name)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_beside_fields_that_the_sdk_refuses() {
        let user = json!({ "id": 7, "updated": "never", "name": "ines", "profile": { "display_name": [], "real_name": "Ines" } });
        assert_eq!(user_name(&user).as_deref(), Some("Ines"));
        let channel = json!({ "name": "ops", "topic": 3 });
        assert_eq!(channel_name(&channel).as_deref(), Some("ops"));
        let group = json!({ "id": "S1", "handle": "oncall", "user_count": "4" });
        assert_eq!(group_name(&[group], "S1").as_deref(), Some("oncall"));
    }
}
