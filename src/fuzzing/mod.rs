//! The parsers that we wrote, each with what must hold for any input. `fuzz/` and the seeded tests
//! both call these.

use serde_json::value::RawValue;

use crate::{
    core::{Post, ThreadRef, batch::Format, json::lenient},
    history::Contents,
    platforms::{self, GivenThread, Identity, Names, discord, matrix, slack},
    prompt::recording::parse_turn,
    recall::When,
    replay::Recording,
    transcript::{Body, Folded},
};

/// Quotes nest a dozen deep at most, and a date is longer than its markup. Nothing grows more than
/// this.
const MOST_GROWTH: usize = 40;

pub fn thread_name(text: &str) {
    if let Ok(given) = GivenThread::parse(text) {
        let thread = given.or_account("default");
        assert_eq!(
            GivenThread::parse(thread.as_str()).map(|again| again.or_account("default")),
            Ok(thread)
        );
    }
}

pub fn time_word(text: &str) {
    if let Ok(when) = text.parse::<When>() {
        assert!(!When::period(Some(when), Some(when)).is_empty());
    }
}

pub fn transcript(bytes: &[u8]) {
    // Whatever follows it, a transcript still passes through the end of any of its whole lines.
    let half = memchr::memrchr(b'\n', &bytes[..bytes.len() / 2]).map_or(0, |end| end + 1);
    if let (Ok(start), Ok(whole)) = (Folded::read(&bytes[..half]), Folded::read(bytes)) {
        assert!(whole.state.passes_through(start.state.checkpoint()));
    }
    let Ok(contents) = Contents::new(Body::Memory(bytes.to_vec())) else {
        return;
    };
    let mut conversation: Vec<u32> = contents
        .outline
        .parts
        .iter()
        .flat_map(|part| part.messages.clone())
        .collect();
    let len = conversation.len();
    conversation.sort_unstable();
    conversation.dedup();
    assert_eq!(conversation.len(), len, "a message stands twice");
    if contents.outline.state().is_some() {
        assert_eq!(
            len,
            contents.outline.messages.len(),
            "history lacks a message"
        );
    }
    for message in &contents.outline.messages {
        let is_blank = contents
            .read(message)
            .map_or(true, |read| read.content.is_empty());
        assert!(
            is_blank || !message.is_deleted,
            "a deleted message shows its text"
        );
    }
}

/// An event that names a message names it, and its thread, in their one spelling.
pub fn event(json: &str) {
    let Ok(event) = serde_json::from_str(json) else {
        return;
    };
    for platform in platforms::ALL {
        if let Some(target) = platform.target_of(&event) {
            assert_eq!(platform.parse_path(&target.path), Some(target.path));
            assert_eq!(
                platform.parse_id(target.message.as_str()),
                Some(target.message)
            );
        }
    }
}

/// A commit's turns, in each model API's format. Each that is accepted gives one turn of typed
/// blocks.
pub fn model_turns(json: &str) {
    let Ok(messages) = serde_json::from_str::<Vec<serde_json::Value>>(json) else {
        return;
    };
    for format in [
        Format::Anthropic,
        Format::Openai,
        Format::OpenaiResponses,
        Format::AiSdk,
    ] {
        let parse = |message: &serde_json::Value| parse_turn(format, message.clone()).ok();
        for turn in messages.iter().filter_map(parse) {
            assert!(turn.content.iter().all(|block| block.kind().is_some()));
        }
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
    read: impl Fn(&serde_json::Value) -> Option<Post>,
) -> Option<Post> {
    let (mut message, _) = lenient(&RawValue::from_string(json.to_owned()).ok()?);
    message.as_object_mut()?.insert(id_field.into(), id.into());
    let post = read(&message).expect("a message with an id is always read");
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
    render(json, "ts", "1712345678.000100", |message| {
        let thread = ThreadRef::new("slack", "default", "C0OPS:1712345678.000100");
        slack::read_message(message, &thread, &Identity::default(), &mut names())
    })
    .map(summary)
}

/// Gives the message's text and the names of its files.
pub fn discord_message(json: &str) -> Option<String> {
    render(json, "id", "1200000000000000000", |message| {
        discord::read_alone(message, &mut names())
    })
    .map(summary)
}

/// Gives the message's text and the names of its files.
pub fn matrix_message(json: &str) -> Option<String> {
    render(json, "event_id", "$event", |event| {
        matrix::read_alone(event, &mut names())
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
