//! Who is who on Discord, as serenity's models.

use serde_json::{Value, json};
use serenity::model::{application::PartialCurrentApplicationInfo, guild::Role, user::User};

use super::{api::Endpoint, bot::Bot, channel::Channel, ids::Snowflake, message::OUR_ROLE};
use crate::{
    core::{Reason, ReasonCode},
    http::Context,
    platforms::adapter::{
        models::{first_name, model},
        source::Source,
    },
};

/// None if the answer has no id.
pub async fn user(bot: &Bot, endpoint: Endpoint, cx: &Context) -> Result<Option<User>, Reason> {
    let given = bot.get(endpoint, cx).await?;
    let least = json!({ "id": given["id"], "username": "" });
    Ok(model(&given, least, &["username", "global_name"]))
}

/// None if the answer has no id.
pub async fn application(
    bot: &Bot,
    cx: &Context,
) -> Result<Option<PartialCurrentApplicationInfo>, Reason> {
    let given = bot.get(Endpoint::Application, cx).await?;
    Ok(model(
        &given,
        json!({ "id": given["id"], "flags": 0 }),
        &["flags"],
    ))
}

/// `key` is `@user`, `#channel`, `&role`, or a role after [`OUR_ROLE`].
pub async fn name_of(
    bot: &Bot,
    guild: Option<Snowflake>,
    key: String,
    cx: Context,
) -> Result<Option<String>, Reason> {
    match look_up(bot, guild, &key, &cx).await {
        Err(reason) if reason.code == ReasonCode::Forbidden => Ok(None),
        name => name,
    }
}

async fn look_up(
    bot: &Bot,
    guild: Option<Snowflake>,
    key: &str,
    cx: &Context,
) -> Result<Option<String>, Reason> {
    let Some(id) = key.get(1..).and_then(Snowflake::parse) else {
        return Ok(None);
    };
    Ok(match (key.chars().next(), guild) {
        (Some('@'), _) => {
            let user = user(bot, Endpoint::User(id), cx).await?;
            user.and_then(|user| first_name([user.global_name, Some(user.name)]))
        }
        (Some('#'), _) => {
            let channel = Channel::of(&bot.get(Endpoint::Channel(id), cx).await?);
            channel.ok().and_then(|channel| channel.name)
        }
        (_, Some(guild)) => {
            let (roles, identity) = (
                bot.get(Endpoint::Roles(guild), cx).await?,
                bot.identity(cx).await?,
            );
            let is_ours = |role: &Role| {
                role.tags
                    .bot_id
                    .is_some_and(|bot| identity.has(&bot.to_string()))
            };
            let role =
                role_in(&roles, id).filter(|role| !key.starts_with(OUR_ROLE) || is_ours(role));
            first_name([role.map(|role| role.name)])
        }
        (_, None) => None,
    })
}

fn role_in(roles: &Value, id: Snowflake) -> Option<Role> {
    let is_it = |role: &&Value| Snowflake::in_field(role, "id") == Some(id);
    let least = json!({
        "id": id.to_string(), "name": "", "color": 0, "colors": { "primary_color": 0 },
        "hoist": false, "managed": false, "permissions": "0", "position": 0,
    });
    model(
        roles.as_array()?.iter().find(is_it)?,
        least,
        &["name", "tags.bot_id"],
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_read_beside_fields_that_the_sdk_refuses() {
        let roles =
            json!([{ "id": "5", "name": "Ops", "color": "red", "tags": { "bot_id": "7" } }]);
        let role = role_in(&roles, Snowflake::parse("5").unwrap()).unwrap();
        assert_eq!((&*role.name, role.tags.bot_id), ("Ops", Some(7.into())));
    }
}
