//! One raw Discord message as a [`Post`].

use serde_json::Value;

use super::{
    channel::ChannelKind,
    ids::Snowflake,
    markup,
    rich::{self, embeds},
    uploads,
};
use crate::{
    core::{
        Accounting, FileRef, Placement, Post, Sender,
        forwards::Forward,
        json::{Fingerprint, Json, has_shape},
        time,
    },
    platforms::adapter::{markdown, names::Names, source::Identity},
};

/// The empty message with which a thread points at its starter.
pub const STARTER_POINTER: u64 = 21;
pub const REPLY: u64 = 19;
/// The prefix of a key in the name cache. The key `^<role id>` has a name only if that role is our
/// bot's, so the cache also tells whether a role's mention addresses the bot.
pub const OUR_ROLE: char = '^';
/// Ordinary messages, replies, and replies to commands. Every other type is a notice.
const SPOKEN_TYPES: [u64; 4] = [0, REPLY, 20, 23];

/// Where a message was fetched from.
pub struct Surroundings {
    pub channel: Snowflake,
    pub kind: ChannelKind,
    /// The channel's name, which for a forum post is its title.
    pub name: String,
}

impl Surroundings {
    /// For a message of which only the channel's id is known.
    pub fn of_thread(channel: Snowflake) -> Self {
        Self {
            channel,
            kind: ChannelKind::Thread,
            name: String::new(),
        }
    }
}

pub fn read(
    message: &Value,
    surroundings: &Surroundings,
    identity: &Identity,
    names: &mut Names,
) -> Option<Post> {
    let mut post = read_without_quote(message, surroundings, identity, names)?;
    if post.reply_to.is_some() {
        let answered = read_without_quote(
            &message["referenced_message"],
            surroundings,
            identity,
            names,
        );
        post.answered = answered
            .filter(|answered| Some(&answered.id) == post.reply_to.as_ref())
            .map(Box::new);
    }
    Some(post)
}

/// What stands for a thread's starter that was deleted.
pub fn tombstone(root: Snowflake) -> Post {
    Post {
        placement: Placement::Root,
        listing: Accounting::Unlisted,
        system: true,
        tombstone: true,
        ..Post::blank(root.id(), root.position())
    }
}

fn read_without_quote(
    message: &Value,
    surroundings: &Surroundings,
    identity: &Identity,
    names: &mut Names,
) -> Option<Post> {
    let id = Snowflake::in_field(message, "id")?;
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
    let forwards = with_forwards(message)
        .skip(1)
        .map(|original| forward(original, names));
    let is_root = id == surroundings.channel;
    // A forum post holds its own root. The name of any other thread only repeats its starter.
    let is_in_own_thread =
        Snowflake::in_field(message, "channel_id").is_none_or(|channel| channel == id);
    let title = if is_root && is_in_own_thread {
        markdown::bold(&surroundings.name)
    } else {
        String::new()
    };
    let reply_to = Snowflake::in_field(&message["message_reference"], "message_id")
        .filter(|_| message["type"] == REPLY);
    let placement = match surroundings.kind {
        _ if is_root => Placement::Root,
        ChannelKind::Text | ChannelKind::Voice if message["type"] != REPLY => Placement::TopLevel,
        _ => Placement::Reply,
    };
    let is_counted = !is_root && message["type"] != STARTER_POINTER;
    let has_lists = ["embeds", "components", "attachments"]
        .iter()
        .all(|key| has_shape(message, key, Value::is_array));
    let text = markdown::paragraphs([title, body(message, names)].into_iter().chain(forwards));
    let files: Vec<FileRef> = with_forwards(message).flat_map(uploads::files).collect();
    Some(Post {
        forwards: with_forwards(message)
            .skip(1)
            .flat_map(|original| places_of_forward(original, &text, &files, names))
            .collect(),
        mentions: names.take_mentions(),
        time: time::parse_iso(message.text("timestamp")).unwrap_or(id.time()),
        sender: sender(message, identity),
        text,
        files,
        source: fingerprint(message),
        additions: additions(message),
        edited_at: time::parse_iso(message.text("edited_timestamp")),
        reply_to: reply_to.map(Snowflake::id),
        addresses_bot: surroundings.kind == ChannelKind::Direct
            || mentions(message, identity)
            || mentions_our_role(message, names),
        system: !is_spoken(message),
        placement,
        listing: if is_counted {
            Accounting::Counted
        } else {
            Accounting::Uncounted
        },
        damaged: !(has_shape(message, "content", Value::is_string) && has_lists),
        ..Post::blank(id.id(), id.position())
    })
}

fn mentions(message: &Value, identity: &Identity) -> bool {
    message
        .list("mentions")
        .iter()
        .any(|user| user.scalar("id").is_some_and(|id| identity.has(&id)))
}

/// Discord's picker offers the bot's managed role under the bot's own name.
fn mentions_our_role(message: &Value, names: &Names) -> bool {
    let mut roles = message
        .list("mention_roles")
        .iter()
        .filter_map(Value::as_str);
    roles.any(|role| names.get(&format!("{OUR_ROLE}{role}")).is_some())
}

/// The message itself, and then each message that it forwards.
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
        app: None,
        user,
    }
}

/// Whether Discord would blank this message for a bot without the Message Content intent.
pub fn needs_intent(message: &Value, identity: &Identity) -> bool {
    is_spoken(message) && !sender(message, identity).ours && !mentions(message, identity)
}

pub fn is_blank(message: &Value) -> bool {
    with_forwards(message).all(|source| {
        let has_no_lists = ["embeds", "attachments", "components"]
            .iter()
            .all(|key| source.list(key).is_empty());
        source.text("content").is_empty() && has_no_lists
    })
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

/// Where a message's `text` and `files` have a forward, if its author is known.
fn places_of_forward(
    original: &Value,
    text: &str,
    files: &[FileRef],
    names: &Names,
) -> Vec<Forward> {
    let Some(author) = original["author"].scalar("id") else {
        return Vec::new();
    };
    let time = time::parse_iso(original.text("timestamp")).unwrap_or(0);
    let own_ids: Vec<String> = uploads::files(original)
        .into_iter()
        .map(|file| file.id)
        .collect();
    let mut places = Forward::find_all(text, &forward(original, names), &author, time);
    for place in &mut places {
        place.files = (0..files.len())
            .filter(|&at| own_ids.contains(&files[at].id))
            .collect();
    }
    places
}

/// The fingerprint of what Discord adds to a message after it is posted: previews and a poll's end.
fn additions(message: &Value) -> u64 {
    let mut fingerprint = Fingerprint::default();
    for preview in embeds(message).filter(|embed| rich::is_preview(embed, message.text("content")))
    {
        fingerprint.add_words(preview, &["title", "description"]);
    }
    if rich::has_ended(&message["poll"]) {
        fingerprint.add("the poll has ended");
    }
    fingerprint.finish_or_zero()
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
