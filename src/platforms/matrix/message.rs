//! One Matrix event as a [`Post`].

use std::sync::Arc;

use serde_json::Value;

use super::{api::media_url, html, ids, ranking};
use crate::{
    clock,
    core::{
        Accounting, FileRef, Mention, MessageId, Placement, Position, Post, Sender, SortKey,
        json::{Fingerprint, Json, has_shape},
        time::Millis,
    },
    platforms::adapter::{markdown, names::Names, source::Identity},
};

pub const MESSAGE: &str = "m.room.message";
pub const ENCRYPTED: &str = "m.room.encrypted";
const STICKER: &str = "m.sticker";
/// Clients still send polls under the name that the proposal had.
const POLL: &str = "org.matrix.msc3381.poll.start";
const STABLE_POLL: &str = "m.poll.start";
/// The types of event with which someone says something. Every other type is a notice.
pub const MESSAGE_TYPES: [&str; 5] = [MESSAGE, ENCRYPTED, STICKER, POLL, STABLE_POLL];

/// Where an event was fetched from, and by whom.
#[derive(Clone)]
pub struct Surroundings {
    pub room: String,
    /// None in a room's own conversation.
    pub root: Option<String>,
    pub identity: Arc<Identity>,
    pub bots: Arc<[String]>,
    pub is_direct: bool,
    pub base_url: String,
}

/// A person's display name is their own in each room.
pub fn name_key(user: &str, room: &str) -> String {
    format!("{user} {room}")
}

pub fn is_spoken(event: &Value) -> bool {
    MESSAGE_TYPES.contains(&event.text("type"))
}

/// Whether the event is a message in a room's own conversation.
pub fn is_top_level(event: &Value) -> bool {
    is_spoken(event)
        && !ids::is_redacted(event)
        && ids::thread_of(event).is_none()
        && ids::edited_by(event).is_none()
}

/// The event's date, or now if that is in the future. Such a date would keep its thread followed,
/// and its message from expiring.
pub fn time_of(event: &Value) -> Millis {
    let (time, now) = (ids::time_of(event), clock::now());
    if ranking::is_past(time, now) {
        time
    } else {
        now
    }
}

pub fn read(
    event: &Value,
    order: SortKey,
    surroundings: &Surroundings,
    names: &mut Names,
) -> Option<Post> {
    let id = ids::id_of(event)?;
    let time = time_of(event);
    let edit = ids::new_content(event, ids::bundled_edit(event));
    let content = edit.unwrap_or(&event["content"]);
    let reply_to = ids::answered_by(event).map(MessageId::new);
    let sender = sender(event, surroundings, names);

    let is_root = surroundings.root.as_deref() == Some(id.as_str());
    let is_here =
        ids::thread_of(event) == surroundings.root.as_deref() && ids::edited_by(event).is_none();
    let placement = match (&surroundings.root, &reply_to) {
        _ if is_root => Placement::Root,
        (None, None) => Placement::TopLevel,
        _ => Placement::Reply,
    };
    let is_redacted = ids::is_redacted(event);
    let has_fallback = reply_to.is_some() || ids::thread_of(event).is_some();
    Some(Post {
        placement,
        listing: if is_here {
            Accounting::Counted
        } else {
            Accounting::Unlisted
        },
        text: text(event.text("type"), content, &sender.name, has_fallback),
        files: file(content, &surroundings.base_url).into_iter().collect(),
        mentions: mentioned(content, names),
        source: fingerprint(content),
        // Dates do not tell the order of edits here, so every edit counts as made at its message's
        // time. Its own date is kept apart.
        edited_at: edit.map(|_| ids::time_of(event)),
        edit_date: edit.map(|_| ids::time_of(ids::bundled_edit(event))),
        addresses_bot: surroundings.is_direct
            || [&event["content"], content]
                .iter()
                .any(|content| mentions(content, &surroundings.identity)),
        system: !is_spoken(event) || is_redacted,
        tombstone: is_redacted,
        damaged: !content.is_object() || !has_shape(content, "body", Value::is_string),
        reply_to,
        sender,
        ..Post::blank(id, Position { order, time })
    })
}

fn sender(event: &Value, surroundings: &Surroundings, names: &Names) -> Sender {
    let user = event.first(&["sender"]).filter(|user| ids::is_user(user));
    let name = user.and_then(|user| names.get(&name_key(user, &surroundings.room)));
    let is_listed_bot = user.is_some_and(|user| surroundings.bots.iter().any(|bot| bot == user));
    Sender {
        name: name.as_deref().or(user).unwrap_or("unknown").to_owned(),
        marked_bot: is_listed_bot || event["content"]["msgtype"] == "m.notice",
        ours: user.is_some_and(|user| surroundings.identity.has(user)),
        user: user.map(str::to_owned),
        ..Sender::default()
    }
}

/// Those whom the text links to, and those whom the event only lists.
fn mentioned(content: &Value, names: &Names) -> Vec<Mention> {
    html::note_mentions(content.text("formatted_body"), names);
    let listed = content["m.mentions"]
        .list("user_ids")
        .iter()
        .filter_map(Value::as_str);
    for user in listed.filter(|user| ids::is_user(user)) {
        let (local_part, _) = user.split_once(':').unwrap_or_default();
        names.mention(user, local_part.trim_start_matches('@'));
    }
    names.take_mentions()
}

/// Older clients and bridges send no `m.mentions`, and name the user in the text.
fn mentions(content: &Value, identity: &Identity) -> bool {
    if let Some(mentions) = content.get("m.mentions") {
        let mut users = mentions.list("user_ids").iter().filter_map(Value::as_str);
        return users.any(|user| identity.has(user));
    }
    let plain = without_fallback(content.text("body"));
    let formatted = content
        .text("formatted_body")
        .rsplit("</mx-reply>")
        .next()
        .unwrap_or_default();
    identity.ids.iter().any(|id| {
        let encoded = id.replace('@', "%40").replace(':', "%3A");
        plain.contains(id) || formatted.contains(id) || formatted.contains(&encoded)
    })
}

fn text(kind: &str, content: &Value, author: &str, has_fallback: bool) -> String {
    let body = || body(content, has_fallback);
    match (kind, content.text("msgtype")) {
        (ENCRYPTED, _) => markdown::thing("encrypted message", "", ""),
        (STICKER, _) => markdown::thing("sticker", content.text("body"), ""),
        (POLL | STABLE_POLL, _) => poll(content),
        (_, "m.emote") => markdown::styled(&format!("{author} {}", body()), "_"),
        (_, "m.location") => markdown::thing("location", &body(), content.text("geo_uri")),
        // A file's body is its name, unless it has a name of its own. Then the body is a caption.
        _ if is_file(content) && file_name(content) == content.text("body") => String::new(),
        _ => body(),
    }
}

fn body(content: &Value, has_fallback: bool) -> String {
    let formatted = content
        .first(&["formatted_body"])
        .filter(|_| content["format"] == "org.matrix.custom.html");
    let plain = content.text("body");
    let plain = if has_fallback {
        without_fallback(plain)
    } else {
        plain
    };
    formatted
        .and_then(html::render)
        .unwrap_or_else(|| plain.to_owned())
}

/// Older clients start a reply with a copy of what it answers, which may since have been deleted.
fn without_fallback(body: &str) -> &str {
    if !body.starts_with("> <@") && !body.starts_with("> * <@") {
        return body;
    }
    let quoted = body
        .split_inclusive('\n')
        .take_while(|line| line.starts_with('>'));
    body[quoted.map(str::len).sum()..].trim_start_matches('\n')
}

fn poll(content: &Value) -> String {
    let poll = content.get(POLL).unwrap_or(&content["m.poll"]);
    let words = |part: &Value| {
        let stable = part["m.text"][0].text("body");
        part.first(&["org.matrix.msc1767.text", "body"])
            .unwrap_or(stable)
            .to_owned()
    };
    let question = markdown::field("Poll", &words(&poll["question"]));
    let answers = poll
        .list("answers")
        .iter()
        .map(|answer| format!("- {}", words(answer)));
    markdown::lines([question].into_iter().chain(answers))
}

fn is_file(content: &Value) -> bool {
    matches!(
        content.text("msgtype"),
        "m.image" | "m.file" | "m.audio" | "m.video"
    )
}

fn file_name(content: &Value) -> &str {
    content.first(&["filename", "body"]).unwrap_or_default()
}

fn file(content: &Value, base_url: &str) -> Option<FileRef> {
    if !is_file(content) {
        return None;
    }
    let (address, info) = (content.text("url"), &content["info"]);
    let url = match media_url(base_url, address) {
        Some(url) => Ok(url.into()),
        None if content["file"].is_object() => Err("it is encrypted"),
        None => Err("it has no address on a homeserver"),
    };
    Some(FileRef {
        id: address.to_owned(),
        name: file_name(content).to_owned(),
        media_type: info
            .first(&["mimetype"])
            .unwrap_or("application/octet-stream")
            .to_owned(),
        size: info["size"].as_u64(),
        url,
        needs_token: true,
    })
}

fn fingerprint(content: &Value) -> u64 {
    const WORDS: [&str; 11] = [
        "body",
        "formatted_body",
        "filename",
        "url",
        "geo_uri",
        POLL,
        "m.poll",
        "question",
        "answers",
        "m.text",
        "org.matrix.msc1767.text",
    ];
    let mut fingerprint = Fingerprint::default();
    fingerprint.add_words(content, &WORDS);
    fingerprint.finish()
}
