//! Component interactions, slash commands and reactions.

use serde_json::Value;

use super::ids::Snowflake;
use crate::{
    core::{InteractionKind, MessageId, Sender, json::Json},
    platforms::adapter::action::{EventAction, Lacking, choice, person},
};

pub const COMMAND: u64 = 2;
pub const COMPONENT: u64 = 3;

/// Takes a dispatch, or what is inside it.
pub fn read(event: &Value) -> Option<Result<EventAction, Lacking>> {
    let data = match event.text("t") {
        "INTERACTION_CREATE" | "MESSAGE_REACTION_ADD" => &event["d"],
        "" if event.get("author").is_none() => event,
        _ => return None,
    };
    match data["type"].as_u64() {
        _ if data["emoji"].is_object() => Some(reaction(data)),
        Some(kind @ (COMMAND | COMPONENT)) if data["data"].is_object() => {
            Some(interaction(data, kind))
        }
        _ => None,
    }
}

fn sender(id: Snowflake, event: &Value) -> Sender {
    let user = Some(&event["member"]["user"])
        .filter(|user| user.is_object())
        .unwrap_or(&event["user"]);
    Sender {
        marked_bot: user.flag("bot"),
        ..person(&id.to_string(), user.first(&["global_name", "username"]))
    }
}

fn interaction(event: &Value, kind: u64) -> Result<EventAction, Lacking> {
    let id = Snowflake::in_field(event, "id").ok_or("its id")?;
    let channel = Snowflake::in_field(event, "channel_id")
        .or_else(|| Snowflake::in_field(&event["channel"], "id"));
    let user = Snowflake::in_field(&event["member"]["user"], "id")
        .or_else(|| Snowflake::in_field(&event["user"], "id"));
    let (data, message) = (&event["data"], &event["message"]);
    let (kind, text, on) = match kind {
        COMMAND => (
            InteractionKind::Command,
            format!("/{}", typed(data)),
            Snowflake::in_field(data, "target_id")
                .filter(|_| data["resolved"]["messages"].is_object()),
        ),
        _ => (
            InteractionKind::Click,
            chosen(data, message),
            Snowflake::in_field(message, "id"),
        ),
    };
    Ok(EventAction {
        id: MessageId::of_action(&[&id.to_string()]),
        path: channel.ok_or("its channel_id")?.to_string(),
        kind,
        on: on.map(Snowflake::id),
        sender: sender(user.ok_or("its user")?, event),
        text,
        position: Some(id.position()),
    })
}

/// A command or a subcommand with its options, as Discord shows them: `weather city:Bergen`.
fn typed(option: &Value) -> String {
    let name = option.text("name");
    match &option["value"] {
        Value::String(value) => format!("{name}:{value}"),
        Value::Null => {
            let options = option.list("options").iter().map(typed);
            [name.to_owned()]
                .into_iter()
                .chain(options)
                .collect::<Vec<_>>()
                .join(" ")
        }
        value => format!("{name}:{value}"),
    }
}

/// The event has only ids and values. Their labels are in the message.
fn chosen(data: &Value, message: &Value) -> String {
    let custom_id = data.first(&["custom_id"]).unwrap_or("click");
    let component = find(message, custom_id).unwrap_or(&Value::Null);
    let option = |value: &str| {
        let found = component
            .list("options")
            .iter()
            .find(|option| option["value"] == value);
        choice(found.map_or("", |option| option.text("label")), value)
    };
    let values: Vec<String> = data
        .list("values")
        .iter()
        .filter_map(Value::as_str)
        .map(option)
        .collect();
    match values.is_empty() {
        true => choice(component.text("label"), custom_id),
        false => values.join(", "),
    }
}

fn find<'a>(within: &'a Value, custom_id: &str) -> Option<&'a Value> {
    if within["custom_id"] == custom_id {
        return Some(within);
    }
    let mut inner = within
        .list("components")
        .iter()
        .chain(within.get("accessory"));
    inner.find_map(|component| find(component, custom_id))
}

fn reaction(event: &Value) -> Result<EventAction, Lacking> {
    let channel = Snowflake::in_field(event, "channel_id").ok_or("its channel_id")?;
    let on = Snowflake::in_field(event, "message_id").ok_or("its message_id")?;
    let user = Snowflake::in_field(event, "user_id").ok_or("its user_id")?;
    let name = event["emoji"].first(&["name"]).ok_or("its emoji's name")?;
    let is_custom = !event["emoji"]["id"].is_null();
    Ok(EventAction {
        id: MessageId::of_action(&[&on.to_string(), &user.to_string(), name]),
        path: channel.to_string(),
        kind: InteractionKind::Reaction,
        on: Some(on.id()),
        sender: sender(user, event),
        text: if is_custom {
            format!(":{name}:")
        } else {
            name.to_owned()
        },
        position: None,
    })
}
