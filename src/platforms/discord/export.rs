//! Arrays of raw messages, and DiscordChatExporter's JSON turned back into what Discord's API would
//! have sent.

use serde_json::{Value, json, value::RawValue};

use super::{
    Discord, KEY,
    ids::Snowflake,
    message::{REPLY, STARTER_POINTER},
};
use crate::{
    core::{
        DEFAULT_ACCOUNT, ThreadRef,
        json::{Json, lenient},
    },
    platforms::adapter::recording::RecordedThread,
};

/// The type of a "user joined" message. It stands in for any type name that we do not know.
const ANY_NOTICE: u64 = 7;

fn recorded(id: Snowflake, messages: impl IntoIterator<Item = Box<RawValue>>) -> RecordedThread {
    RecordedThread::new(
        &Discord,
        ThreadRef::new(KEY, DEFAULT_ACCOUNT, &id.to_string()),
        messages,
    )
}

pub fn thread_of_raw_messages(messages: &[Box<RawValue>]) -> Option<RecordedThread> {
    let mut spoken: Vec<Value> = messages.iter().map(|raw| lenient(raw).0).collect();
    spoken.retain(|message| message.get("author").is_some());
    let id = |message: &Value| Snowflake::in_field(message, "id");
    // The starter is the oldest, and may name the parent channel. The newest names the thread.
    let newest = spoken.iter().max_by_key(|message| id(message))?;
    let named = id(&newest["thread"]).or_else(|| Snowflake::in_field(newest, "channel_id"));
    Some(recorded(
        named.or_else(|| spoken.iter().filter_map(id).min())?,
        messages.to_vec(),
    ))
}

pub fn convert(
    guild: &Value,
    channel: &Value,
    messages: &[Box<RawValue>],
) -> Option<RecordedThread> {
    let id = Snowflake::in_field(channel, "id")?;
    let kind = match channel.text("type") {
        "GuildPublicThread" => 11,
        "GuildPrivateThread" => 12,
        "GuildNewsThread" => 10,
        "DirectTextChat" => 1,
        "DirectGroupTextChat" => 3,
        _ => channel["type"].as_u64().unwrap_or(0),
    };
    let messages: Vec<Value> = messages
        .iter()
        .map(|raw| message(&lenient(raw).0))
        .collect();
    // The export does not say whether the parent is a forum. A name that only repeats the root is
    // no title.
    let name = channel.text("name");
    let repeats_root = |message: &Value| {
        message["id"] == channel["id"]
            && message
                .text("content")
                .starts_with(name.trim_end_matches(['.', '…']))
    };
    let has_title = !messages
        .iter()
        .any(|message| message["type"] == STARTER_POINTER || repeats_root(message));
    let mut channel_object = json!({ "type": kind, "name": if has_title { name } else { "" } });
    if kind >= 10 {
        for (key, id) in [
            ("guild_id", guild.scalar("id")),
            ("parent_id", channel.scalar("categoryId")),
        ] {
            if let Some(id) = id.filter(|id| Snowflake::parse(id).is_some()) {
                channel_object[key] = id.into();
            }
        }
    }
    let raw = messages
        .iter()
        .filter_map(|message| serde_json::value::to_raw_value(message).ok());
    Some(RecordedThread {
        channel: channel_object,
        ..recorded(id, raw)
    })
}

fn message(exported: &Value) -> Value {
    let kind = match exported.scalar("type").as_deref() {
        None | Some("Default") => 0,
        Some("Reply") => REPLY,
        Some("ChatInputCommand") => 20,
        Some("ContextMenuCommand") => 23,
        Some("ThreadStarterMessage") => STARTER_POINTER,
        Some(other) => other.parse().unwrap_or(ANY_NOTICE),
    };
    let each = |key: &str, convert: fn(&Value) -> Value| {
        exported.list(key).iter().map(convert).collect::<Vec<_>>()
    };
    let forward = exported
        .get("forwardedMessage")
        .filter(|forward| forward.is_object());
    json!({
        "id": exported["id"],
        "type": kind,
        "timestamp": exported["timestamp"],
        "edited_timestamp": exported["timestampEdited"],
        "content": exported["content"],
        "author": user(&exported["author"]),
        "mentions": each("mentions", user),
        "attachments": each("attachments", |file| json!({ "id": file["id"], "filename": file["fileName"], "size": file["fileSizeBytes"], "url": file["url"] })),
        "embeds": exported["embeds"],
        "components": exported["components"],
        "sticker_items": exported["stickers"],
        "message_reference": { "message_id": exported["reference"]["messageId"] },
        "message_snapshots": forward.map(|forward| json!({ "message": message(forward) })).as_slice(),
    })
}

fn user(exported: &Value) -> Value {
    json!({ "id": exported["id"], "username": exported["name"], "global_name": exported["nickname"], "bot": exported["isBot"] })
}
