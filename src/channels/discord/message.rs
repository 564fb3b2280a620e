//! One raw Discord message as a [`Post`].

use serde_json::Value;

use super::{markup, rich, snowflake};
use crate::{
    channels::{FileRef, Identity, Json, Post, Sender, json::Fingerprint, markdown, names::Names},
    model::{MessageId, time},
};

/// The empty message with which a thread points at its starter.
pub const STARTER_POINTER: u64 = 21;
const REPLY: u64 = 19;
/// Ordinary messages, replies, and replies to commands. Every other type is a notice.
const SPOKEN_TYPES: [u64; 4] = [0, REPLY, 20, 23];
/// Discord allows ten. The bound keeps comparing each with the content linear.
const MOST_EMBEDS: usize = 50;

/// `title` is a forum post's, which goes before its root's text.
pub fn read(
    message: &Value,
    thread: MessageId,
    title: Option<&str>,
    identity: &Identity,
    names: &mut Names,
) -> Option<Post> {
    let id = snowflake(message, "id")?;
    for source in with_forwards(message) {
        for user in source.list("mentions") {
            names.give(
                format!("@{}", user.text("id")),
                user_name(user, &user["member"]).unwrap_or_default(),
            );
        }
        for channel in source.list("mention_channels") {
            names.give(format!("#{}", channel.text("id")), channel.text("name"));
        }
    }
    let forwards = message
        .list("message_snapshots")
        .iter()
        .map(|snapshot| forward(&snapshot["message"], names));
    let title = title
        .filter(|_| id == thread)
        .map(markdown::bold)
        .unwrap_or_default();
    let has_shape =
        |key: &str, is_right: fn(&Value) -> bool| message[key].is_null() || is_right(&message[key]);
    Some(Post {
        time: time::parse_iso(message.text("timestamp")).unwrap_or(id.time()),
        sender: sender(message, identity),
        text: markdown::paragraphs([title, body(message, names)].into_iter().chain(forwards)),
        files: with_forwards(message)
            .flat_map(|source| source.list("attachments"))
            .filter(|file| file.is_object())
            .map(file_ref)
            .collect(),
        source: fingerprint(message),
        edited_at: time::parse_iso(message.text("edited_timestamp")),
        reply_to: snowflake(&message["message_reference"], "message_id")
            .filter(|_| message["type"] == REPLY),
        mentions_bot: message
            .list("mentions")
            .iter()
            .any(|user| identity.has(user.text("id"))),
        system: !is_spoken(message),
        counted: id != thread && message["type"] != STARTER_POINTER,
        damaged: !(has_shape("content", Value::is_string)
            && ["embeds", "components", "attachments"]
                .iter()
                .all(|key| has_shape(key, Value::is_array))),
        ..Post::blank(id)
    })
}

fn with_forwards(message: &Value) -> impl Iterator<Item = &Value> {
    [message].into_iter().chain(
        message
            .list("message_snapshots")
            .iter()
            .map(|snapshot| &snapshot["message"]),
    )
}

fn is_spoken(message: &Value) -> bool {
    message["type"]
        .as_u64()
        .is_none_or(|kind| SPOKEN_TYPES.contains(&kind))
}

fn user_name<'a>(user: &'a Value, member: &'a Value) -> Option<&'a str> {
    member
        .first(&["nick"])
        .or_else(|| user.first(&["global_name", "username"]))
}

pub fn sender(message: &Value, identity: &Identity) -> Sender {
    let author = &message["author"];
    let (user, application) = (author.scalar("id"), message.scalar("application_id"));
    Sender {
        name: user_name(author, &message["member"])
            .or(user.as_deref())
            .unwrap_or("unknown")
            .to_owned(),
        marked_bot: author.flag("bot") || message.scalar("webhook_id").is_some(),
        ours: user.iter().chain(&application).any(|id| identity.has(id)),
        bot: application.or_else(|| message.scalar("webhook_id")),
        user,
    }
}

/// Whether the message looks as it would without the Message Content intent.
pub fn may_be_blanked(message: &Value, identity: &Identity) -> bool {
    let is_blank = |source: &Value| {
        source.text("content").is_empty()
            && ["embeds", "attachments", "components"]
                .iter()
                .all(|key| source.list(key).is_empty())
    };
    is_spoken(message) && with_forwards(message).all(is_blank) && !sender(message, identity).ours
}

fn embeds(message: &Value) -> impl Iterator<Item = &Value> {
    message.list("embeds").iter().take(MOST_EMBEDS)
}

fn body(message: &Value, names: &Names) -> String {
    let content = message.text("content");
    markdown::paragraphs(
        [markup::render(content, names)]
            .into_iter()
            .chain(embeds(message).map(|embed| rich::embed(embed, content, names)))
            .chain(
                message
                    .list("components")
                    .iter()
                    .map(|component| rich::component(component, names, 0)),
            )
            .chain([rich::poll(&message["poll"]), rich::stickers(message)]),
    )
}

/// Discord leaves a forward's author out, but some exports have it.
fn forward(original: &Value, names: &Names) -> String {
    let author = user_name(&original["author"], &original["member"]);
    let heading = author.map_or_else(
        || "Forwarded message:".into(),
        |author| format!("Forwarded from {author}:"),
    );
    markdown::lines([heading, markdown::quote(&body(original, names))])
}

fn file_ref(file: &Value) -> FileRef {
    let name = file.first(&["filename", "title"]).unwrap_or("file");
    FileRef {
        id: file.scalar("id").unwrap_or_else(|| name.to_owned()),
        name: name.to_owned(),
        media_type: file
            .first(&["content_type"])
            .unwrap_or("application/octet-stream")
            .to_owned(),
        size: file["size"].as_u64(),
        url: file
            .first(&["url", "proxy_url"])
            .map(str::to_owned)
            .ok_or("Discord gives no address for it"),
        needs_token: false,
    }
}

fn fingerprint(message: &Value) -> u64 {
    const WORDS: [&str; 12] = [
        "content",
        "title",
        "description",
        "name",
        "value",
        "text",
        "label",
        "author",
        "footer",
        "fields",
        "components",
        "accessory",
    ];
    let content = message.text("content");
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(content);
    for embed in embeds(message).filter(|embed| !rich::is_preview(embed, content)) {
        fingerprint.add_words(embed, &WORDS);
    }
    fingerprint.add_words(&message["components"], &WORDS);
    fingerprint.add_words(&message["attachments"], &["id"]);
    fingerprint.finish()
}
