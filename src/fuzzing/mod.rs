//! The parsers that we wrote, each with what must hold for any input. `fuzz/` and the seeded tests both call these.

use serde_json::value::RawValue;

use crate::{
    Recording,
    core::{MessageId, ThreadRef, json::lenient},
    platforms::{Identity, Names, Post, discord, slack},
    recall::When,
    transcript::{Body, Ledger, Outline},
};

/// Quotes nest a dozen deep at most, and a date is longer than its markup. Nothing grows more than this.
const MOST_GROWTH: usize = 40;

pub fn thread_name(text: &str) {
    if let Ok(thread) = text.parse::<ThreadRef>() {
        assert_eq!(thread.to_string().parse(), Ok(thread));
    }
}

pub fn time_word(text: &str) {
    if let Ok(when) = text.parse::<When>() {
        assert!(!When::period(Some(when), Some(when)).is_empty());
    }
}

pub fn transcript(bytes: &[u8]) {
    let (body, ledger) = (Body::Memory(bytes.to_vec()), Ledger::of_lines(bytes));
    assert!(ledger.extends(ledger.position()));
    let Ok(outline) = Outline::read(&body) else {
        return;
    };
    let mut conversation: Vec<u32> = outline.parts.concat();
    let len = conversation.len();
    conversation.sort_unstable();
    conversation.dedup();
    assert_eq!(conversation.len(), len, "a message stands twice");
    for message in outline
        .slots
        .iter()
        .filter_map(|slot| slot.read(&body).ok())
    {
        assert!(message["content"].is_array());
    }
}

pub fn recording(bytes: &[u8]) {
    for name in Recording::parse(bytes)
        .map(|recording| recording.threads())
        .unwrap_or_default()
    {
        assert!(name.parse::<ThreadRef>().is_ok(), "{name}");
    }
}

fn render(
    json: &str,
    id_field: &str,
    id: &str,
    read: impl Fn(&serde_json::Value, MessageId) -> Option<Post>,
) -> Option<Post> {
    let (mut message, _) = lenient(&RawValue::from_string(json.to_owned()).ok()?);
    message.as_object_mut()?.insert(id_field.into(), id.into());
    let post = read(&message, id.parse().ok()?).expect("a message with an id is always read");
    assert!(
        post.text.len() <= json.len() * MOST_GROWTH,
        "{} bytes became {}",
        json.len(),
        post.text.len()
    );
    Some(post)
}

fn names() -> Names<'static> {
    let mut names = Names::default();
    for (id, name) in [
        ("U0INES", "Ines"),
        ("C0OPS", "ops"),
        ("@11", "Ines"),
        ("#12", "ops"),
        ("&13", "oncall"),
    ] {
        names.give(id, name);
    }
    names
}

/// Gives the message's text and the names of its files.
pub fn slack_message(json: &str) -> Option<String> {
    render(json, "ts", "1712345678.000100", |message, id| {
        slack::read_message(message, id, &Identity::default(), &mut names())
    })
    .map(summary)
}

/// Gives the message's text and the names of its files.
pub fn discord_message(json: &str) -> Option<String> {
    render(json, "id", "1200000000000000000", |message, id| {
        discord::read_message(message, id, None, &Identity::default(), &mut names())
    })
    .map(summary)
}

fn summary(post: Post) -> String {
    post.files.iter().fold(post.text, |text, file| {
        format!(
            "{text}\n<file {}: {}>",
            file.name,
            file.url.as_deref().unwrap_or_else(|why| why)
        )
    })
}

#[cfg(test)]
mod tests;
