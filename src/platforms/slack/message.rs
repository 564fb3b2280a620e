//! One raw Slack message as a [`Post`].

use std::collections::HashSet;

use serde_json::Value;

use super::{
    attachments, blocks,
    ids::{Address, Ts},
    mrkdwn,
};
use crate::{
    core::{
        Accounting, Placement, Post, Sender, ThreadRef,
        json::{Fingerprint, Json, has_shape},
    },
    platforms::adapter::{markdown, names::Names, source::Identity},
};

/// Any other subtype is a notice, unless a bot wrote it.
const SPOKEN_SUBTYPES: [&str; 9] = [
    "",
    "bot_message",
    "thread_broadcast",
    "reply_broadcast",
    "file_share",
    "file_comment",
    "me_message",
    "document_mention",
    "slackbot_response",
];
const NOTICE_PREFIXES: [&str; 12] = [
    "channel_",
    "group_",
    "bot_add",
    "bot_remove",
    "bot_enable",
    "bot_disable",
    "pinned_",
    "unpinned_",
    "tombstone",
    "huddle_",
    "sh_room_",
    "assistant_app_thread",
];
/// The fields that hold what an author wrote.
#[rustfmt::skip]
const WORDS: [&str; 22] = [
    "text", "title", "value", "pretext", "footer", "fallback", "alt_text", "url", "title_link",
    "image_url", "user_id", "name", "blocks", "elements", "fields", "accessory", "rows",
    "child_blocks", "caption", "tasks", "body", "subtitle",
];
/// What Slack writes into `text` by itself when a message has only blocks.
const FILLER: [&str; 4] = ["button", "with", "interactive", "elements"];
const NO_FALLBACK: &str = "This content can't be displayed.";

pub fn read(
    message: &Value,
    thread: &ThreadRef,
    identity: &Identity,
    names: &mut Names,
) -> Option<Post> {
    let ts = Ts::in_field(message, "ts")?;
    let address = Address::of(thread);
    let parent = Ts::in_field(message, "thread_ts").filter(|&parent| parent != ts);
    let (placement, listing) = match (address.root, parent) {
        (Some(root), _) if root == ts => (Placement::Root, Accounting::Uncounted),
        (Some(_), _) => (Placement::Reply, Accounting::Counted),
        (None, None) => (Placement::TopLevel, Accounting::Uncounted),
        (None, Some(_)) if is_broadcast(message) => (Placement::Reply, Accounting::Uncounted),
        // A reply inside one of the channel's threads is not part of the channel.
        (None, Some(_)) => (Placement::Reply, Accounting::Unlisted),
    };
    for (id, label) in
        mrkdwn::mentions(message.text("text")).filter(|(id, _)| !id.starts_with(['U', 'W']))
    {
        names.give(id, &mrkdwn::unescape(label));
    }
    let mut sender = sender(message, identity);
    sender.name = sender_name(message, &sender, names);
    let mut seen_files = HashSet::new();
    let files: Vec<&Value> = attachments::files(message)
        .filter(|file| file.first(&["id"]).is_none_or(|id| seen_files.insert(id)))
        .collect();
    let body = body(message, message.list("blocks"), names, 0);
    let has_lists = ["blocks", "attachments", "files"]
        .iter()
        .all(|key| has_shape(message, key, Value::is_array));
    let file_texts = files.iter().map(|file| attachments::file_text(file));
    let text = markdown::paragraphs([body].into_iter().chain(file_texts));
    Some(Post {
        forwards: attachments::forwards(message, &text, &files, names),
        mentions: names.take_mentions(),
        text,
        files: files.into_iter().map(attachments::file_ref).collect(),
        source: fingerprint(message),
        additions: additions(message),
        edited_at: Ts::in_field(message.at("edited"), "ts").map(Ts::time),
        reply_to: parent.map(Ts::id),
        addresses_bot: address.is_direct() || mentions(message, identity),
        system: is_notice(message, &sender),
        tombstone: message.text("subtype") == "tombstone",
        damaged: !(has_shape(message, "text", Value::is_string) && has_lists),
        placement,
        listing,
        sender,
        ..Post::blank(ts.id(), ts.position())
    })
}

/// Whether it is a reply that was also sent to the channel.
pub fn is_broadcast(message: &Value) -> bool {
    matches!(
        message.text("subtype"),
        "thread_broadcast" | "reply_broadcast"
    )
}

pub fn sender(message: &Value, identity: &Identity) -> Sender {
    let (user, bot) = (message.scalar("user"), message.scalar("bot_id"));
    // An app also stands on a file that a person shared through it, and that is no post of its own.
    let app = message
        .scalar("app_id")
        .or_else(|| message.at("bot_profile").scalar("app_id"))
        .filter(|_| bot.is_some());
    Sender {
        marked_bot: bot.is_some()
            || matches!(message.text("subtype"), "bot_message" | "slackbot_response"),
        ours: user
            .iter()
            .chain(&bot)
            .chain(&app)
            .any(|id| identity.has(id)),
        name: String::new(),
        user,
        bot,
        app,
    }
}

fn sender_name(message: &Value, sender: &Sender, names: &Names) -> String {
    let given = message.first(&["username"]).filter(|_| sender.marked_bot);
    let given = given
        .or_else(|| display_name(message.at("user_profile")))
        .map(str::to_owned);
    given
        .or_else(|| names.get(sender.user.as_ref()?))
        .or_else(|| {
            message
                .at("bot_profile")
                .first(&["name"])
                .map(str::to_owned)
        })
        .or_else(|| names.get(sender.bot.as_ref().filter(|_| sender.user.is_none())?))
        .unwrap_or_else(|| sender.id().to_owned())
}

/// The name of a user, a profile, a bot or a channel.
pub fn display_name(named: &Value) -> Option<&str> {
    named
        .at("profile")
        .first(&["display_name", "real_name"])
        .or_else(|| named.first(&["display_name", "real_name", "name"]))
}

fn is_notice(message: &Value, sender: &Sender) -> bool {
    match message.text("subtype") {
        subtype if SPOKEN_SUBTYPES.contains(&subtype) => false,
        subtype => {
            sender.bot.is_none()
                || NOTICE_PREFIXES
                    .iter()
                    .any(|prefix| subtype.starts_with(prefix))
        }
    }
}

/// Whether someone else mentions our bot. The notice that it joined a channel does not count.
pub fn calls_for_us(message: &Value, identity: &Identity) -> bool {
    let sender = sender(message, identity);
    !sender.ours && !is_notice(message, &sender) && mentions(message, identity)
}

fn mentions(message: &Value, identity: &Identity) -> bool {
    fn in_blocks(value: &Value, identity: &Identity) -> bool {
        identity.has(value.text("user_id"))
            || mrkdwn::mentions(value.text("text"))
                .any(|(id, _)| value.text("type") == "mrkdwn" && identity.has(id))
            || ["elements", "child_blocks", "fields"]
                .iter()
                .flat_map(|key| value.list(key))
                .chain([value.at("text")])
                .any(|inner| inner.is_object() && in_blocks(inner, identity))
    }
    mrkdwn::mentions(message.text("text")).any(|(id, _)| identity.has(id))
        || message
            .list("blocks")
            .iter()
            .any(|block| in_blocks(block, identity))
}

/// The fingerprint of what the author wrote. It changes only with an edit.
pub fn fingerprint(message: &Value) -> u64 {
    let mut fingerprint = Fingerprint::default();
    fingerprint.add(&mrkdwn::without_labels(message.text("text")));
    fingerprint.add_words(message.at("blocks"), &WORDS);
    for attachment in message
        .list("attachments")
        .iter()
        .filter(|attachment| !attachments::is_preview(attachment))
    {
        if attachments::is_forward(attachment) {
            fingerprint.add(attachment.text("ts"));
        } else {
            fingerprint.add_words(attachment, &WORDS);
        }
    }
    for file in message.list("files") {
        fingerprint.add(if file.text("mode") == "tombstone" {
            "deleted"
        } else {
            file.text("id")
        });
    }
    fingerprint.finish()
}

/// The fingerprint of what Slack adds to a message after it is posted: previews and transcripts.
fn additions(message: &Value) -> u64 {
    let mut fingerprint = Fingerprint::default();
    for preview in message
        .list("attachments")
        .iter()
        .filter(|item| attachments::is_preview(item))
    {
        fingerprint.add_words(preview, &WORDS);
    }
    for transcript in attachments::files(message).filter_map(attachments::transcript) {
        fingerprint.add(transcript);
    }
    fingerprint.finish_or_zero()
}

/// The text, blocks and attachments of a message or a forward, each thing said once.
pub fn body(message: &Value, blocks: &[Value], names: &Names, depth: usize) -> String {
    let (borrowed, own): (Vec<&Value>, Vec<&Value>) = message
        .list("attachments")
        .iter()
        .partition(|item| attachments::is_forward(item) || attachments::is_preview(item));
    let render = |item| attachments::render(item, names, depth);
    let mut parts = blocks::render(blocks, names);
    parts.extend(own.into_iter().map(render));
    parts.retain(|part| !part.trim().is_empty());
    let text = mrkdwn::render(message.text("text"), names);
    let has_rich_text = blocks.iter().any(|block| block.text("type") == "rich_text");
    markdown::paragraphs(
        without_repeats(text, parts, has_rich_text)
            .into_iter()
            .chain(borrowed.into_iter().map(render)),
    )
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// `text` is often a copy or a summary of the other parts. Only the lines that add something are
/// kept.
fn without_repeats(text: String, mut parts: Vec<String>, has_rich_text: bool) -> Vec<String> {
    if parts.is_empty() {
        return vec![text];
    }
    if text == NO_FALLBACK || parts.contains(&text) {
        return parts;
    }
    let known: HashSet<String> = parts
        .iter()
        .flat_map(|part| words(part))
        .chain(FILLER.map(String::from))
        .collect();
    // Slack writes the `text` of rich text itself, with its own list numbers and dates.
    if has_rich_text
        && words(&text).filter(|word| !known.contains(word)).count() * 5 <= words(&text).count()
    {
        return parts;
    }
    if words(&text).next().is_some() && words(&text).all(|word| known.contains(&word)) {
        return parts;
    }
    let is_news = |line: &&str| {
        words(line).next().is_none() || words(line).any(|word| !known.contains(&word))
    };
    let news = text.lines().filter(is_news).collect::<Vec<_>>().join("\n");
    let spaced = |text: &str| words(text).fold(" ".to_owned(), |all, word| all + &word + " ");
    // Slack allows 50 blocks. The bound keeps this search linear whatever comes.
    if parts.len() <= 100 {
        let kept_text = spaced(&news);
        parts.retain(|part| words(part).next().is_none() || !kept_text.contains(&spaced(part)));
    }
    parts.insert(0, news);
    parts
}
