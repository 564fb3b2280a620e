//! What people do, and the dispatches that Discord's gateway sends of it.

use serde_json::{Map, Value, json};

use super::{channel_object, messages, our_bot};
use crate::{
    core::{MessageId, ThreadRef, json::Json},
    platforms::{
        adapter::{
            gesture::{Deed, Gesture, Impossible, Performed, find_within, split_command},
            stage::{OpenInteraction, Stage},
        },
        discord::{
            KEY,
            actions::{COMMAND, COMPONENT},
        },
    },
};

const STRING_OPTION: u64 = 3;

pub fn perform(
    stage: &mut Stage,
    thread: &ThreadRef,
    gesture: &Gesture,
    origin: &str,
) -> Result<Performed, Impossible> {
    let channel = thread.path();
    let place = stage
        .get(KEY, channel)
        .map(channel_object)
        .ok_or(Impossible::NoSuchMessage)?;
    if let Some(name) = &gesture.name {
        stage.learn_name(thread, format!("@{}", gesture.user), name);
    }
    let author = user(stage, &gesture.user);
    let find = |stage: &Stage, id: &MessageId| {
        messages::find(stage, channel, id.as_str()).ok_or(Impossible::NoSuchMessage)
    };
    let (kind, message_id, mut data) = match &gesture.deed {
        Deed::Post {
            text,
            files,
            fields,
        } => {
            let mut content = written(stage, text);
            messages::attach(stage, channel, &mut content, files, origin);
            content.extend(fields.clone());
            let message = messages::compose(stage, channel, author, content);
            messages::add(stage, channel, &message);
            (
                "MESSAGE_CREATE",
                Some(MessageId::new(message.text("id"))),
                message,
            )
        }
        Deed::Edit { message_id, text } => {
            if find(stage, message_id)?["author"]["id"] != gesture.user {
                return Err(Impossible::NotTheAuthor);
            }
            let message =
                messages::edit(stage, channel, message_id.as_str(), &written(stage, text));
            ("MESSAGE_UPDATE", Some(message_id.clone()), message)
        }
        Deed::Delete { message_id } => {
            find(stage, message_id)?;
            messages::remove(stage, channel, message_id.as_str());
            (
                "MESSAGE_DELETE",
                Some(message_id.clone()),
                json!({ "id": message_id }),
            )
        }
        Deed::Click { message_id, button } => {
            let message = find(stage, message_id)?;
            let is_wanted = |part: &Value| {
                part["custom_id"] == *button
                    || (part["label"] == *button && part["custom_id"].is_string())
            };
            let button =
                find_within(&message["components"], &is_wanted).ok_or(Impossible::NoSuchButton)?;
            let mut click = interaction(stage, thread, &place, author, Some(message_id));
            click["data"] =
                json!({ "custom_id": button["custom_id"], "component_type": button["type"] });
            (click["type"], click["message"]) = (COMPONENT.into(), message);
            ("INTERACTION_CREATE", Some(message_id.clone()), click)
        }
        Deed::Command { text } => {
            let (name, typed) = split_command(text)?;
            let mut command = interaction(stage, thread, &place, author, None);
            command["data"] =
                json!({ "id": command["id"], "type": 1, "name": name, "options": options(typed) });
            command["type"] = COMMAND.into();
            ("INTERACTION_CREATE", None, command)
        }
    };
    data["channel_id"] = channel.into();
    if let Some(guild) = place.get("guild_id") {
        data["guild_id"] = guild.clone();
    }
    let event = json!({ "t": kind, "d": data });
    Ok(Performed {
        thread: thread.clone(),
        message_id,
        event,
    })
}

fn user(stage: &Stage, id: &str) -> Value {
    let bot = our_bot(stage);
    if bot["id"] == id {
        return bot;
    }
    let mut authors = stage
        .of(KEY)
        .flat_map(|recorded| &recorded.messages)
        .map(|message| message.value()["author"].clone());
    let named =
        |name: &str| json!({ "id": id, "username": name, "discriminator": "0", "avatar": null });
    let given = stage
        .name_of(KEY, &format!("@{id}"))
        .map(|name| named(name));
    given
        .or_else(|| authors.find(|author| author["id"] == id))
        .unwrap_or_else(|| named(id))
}

/// Discord lists those whom a text mentions.
fn written(stage: &Stage, text: &str) -> Map<String, Value> {
    let ids = text
        .split("<@")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('>')?.0));
    let mentions: Value = ids
        .filter(|id| id.parse::<u64>().is_ok())
        .map(|id| user(stage, id))
        .collect();
    Map::from_iter([
        ("content".into(), text.into()),
        ("mentions".into(), mentions),
    ])
}

/// Options are typed as `name:value`, and a value goes on to the next name.
fn options(typed: &str) -> Vec<Value> {
    let mut options: Vec<(&str, String)> = Vec::new();
    for word in typed.split_whitespace() {
        match (
            word.split_once(':').filter(|(name, value)| {
                name.starts_with(char::is_alphabetic) && !value.starts_with("//")
            }),
            options.last_mut(),
        ) {
            (Some((name, value)), _) => options.push((name, value.to_owned())),
            (None, Some((_, value))) => *value += &format!(" {word}"),
            (None, None) => options.push(("text", word.to_owned())),
        }
    }
    let option = |(name, value): (&str, String)| json!({ "type": STRING_OPTION, "name": name, "value": value.trim() });
    options.into_iter().map(option).collect()
}

/// It has the fields that the bot libraries insist on.
fn interaction(
    stage: &mut Stage,
    thread: &ThreadRef,
    place: &Value,
    user: Value,
    on: Option<&MessageId>,
) -> Value {
    let id = messages::next_order(stage);
    let token = format!("replay-{id}");
    let mut event = json!({
        "id": id, "token": token, "application_id": our_bot(stage)["id"], "channel": place, "version": 1, "locale": "en-US",
        "app_permissions": "0", "entitlements": [], "authorizing_integration_owners": {}, "attachment_size_limit": 10 << 20,
    });
    if place.get("guild_id").is_some() {
        event["member"] =
            json!({ "user": user, "roles": [], "flags": 0, "permissions": "0", "joined_at": null });
    } else {
        event["user"] = user;
    }
    let interaction = OpenInteraction {
        thread: thread.clone(),
        original: on.cloned(),
        is_acknowledged: false,
        is_private: false,
    };
    stage.interactions.insert(token, interaction);
    event
}
