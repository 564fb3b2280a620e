//! Replaces a recording's ids and names, and perhaps its words, each always by the same stand-in.
//! Its markup and its order stay.

mod session;
mod text;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

use super::record::FileContents;
use crate::{
    core::{DEFAULT_ACCOUNT, ThreadRef, json::Json},
    error::{Error, Result},
    media::media_type_of,
    platforms::Platform,
};
use text::Replacer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anonymity {
    /// Words become gibberish, and pictures a grey square.
    Everything,
    /// Only ids, names and e-mail addresses are replaced, so that a model can still answer.
    KeepWords,
}

/// These fields stay as they are. Each holds a keyword or a time that decides how a message is
/// read.
const KEPT_FIELDS: [&str; 19] = [
    "type",
    "subtype",
    "mode",
    "style",
    "range",
    "format",
    "mimetype",
    "content_type",
    "filetype",
    "timestamp",
    "edited_timestamp",
    "archive_timestamp",
    "role",
    "kind",
    "mediaType",
    "media_type",
    "placement",
    "customType",
    "status",
];
/// These fields are removed. No reader sees them, and they hold apps' own data or lead to people's
/// pictures.
const DROPPED_FIELDS: [&str; 8] = [
    "metadata",
    "app_data",
    "icons",
    "image_72",
    "avatar_hash",
    "avatar_decoration_data",
    "author_icon",
    "banner",
];
/// These fields hold a person's or a bot's name wherever they stand.
const NAME_FIELDS: [&str; 9] = [
    "username",
    "real_name",
    "display_name",
    "global_name",
    "first_name",
    "last_name",
    "nick",
    "author_name",
    "author_subname",
];
/// In these, `name` is a person's or a bot's.
const PROFILE_FIELDS: [&str; 3] = ["author", "user_profile", "bot_profile"];

fn is_id_field(key: &str) -> bool {
    const NAMED: [&str; 19] = [
        "dismissed",
        "container",
        "id",
        "ts",
        "user",
        "channel",
        "team",
        "self",
        "thread",
        "messageId",
        "replyTo",
        "on",
        "after",
        "seen",
        "seenThrough",
        "carried",
        "omitted",
        "outdated",
        "exclude",
    ];
    NAMED.contains(&key)
        || ["_id", "_ts", "_team", "users", "roles"]
            .iter()
            .any(|end| key.ends_with(end))
}

struct Anonymizer {
    replacer: Replacer,
    anonymity: Anonymity,
}

pub fn anonymize(
    recording: &mut Value,
    files: &mut FileContents,
    platform: &dyn Platform,
    anonymity: Anonymity,
) -> Result<()> {
    let replacer = Replacer::new(platform.replay().disguise(recording), anonymity)?;
    let mut anonymizer = Anonymizer {
        replacer,
        anonymity,
    };
    let names: Map<String, Value> =
        serde_json::from_value(recording["names"].take()).unwrap_or_default();
    for (id, name) in &names {
        anonymizer.replacer.id(id);
        // A key starts with the id, perhaps after a mark of its kind.
        let named = id.split(' ').next().unwrap_or_default();
        if platform.is_author_id(named) || platform.is_author_id(named.trim_start_matches('@')) {
            anonymizer
                .replacer
                .learn_name(name.as_str().unwrap_or_default());
        }
    }
    anonymizer.learn(recording, "");

    let thread: ThreadRef = recording.text("thread").parse().map_err(Error::internal)?;
    let thread = ThreadRef::new(
        platform.key(),
        DEFAULT_ACCOUNT,
        &anonymizer.replacer.id(thread.path()),
    );
    recording["thread"] = thread.as_str().into();
    let rename = |(id, name): (&String, &Value)| {
        (
            anonymizer.replacer.id(id),
            anonymizer.replacer.prose(name.as_str().unwrap_or_default()),
        )
    };
    recording["names"] = names.iter().map(rename).collect();
    for field in ["self", "channel", "messages"] {
        if let Some(value) = recording.get_mut(field) {
            anonymizer.replace(value, field);
        }
    }
    if let Some(Value::Array(lines)) = recording.get_mut("session") {
        session::anonymize(lines, &mut anonymizer, platform, &thread);
    }
    let replace = |(id, bytes): (String, Vec<u8>)| {
        Some((anonymizer.replacer.id(&id), anonymizer.file(bytes)?))
    };
    *files = std::mem::take(files)
        .into_iter()
        .filter_map(replace)
        .collect();
    Ok(())
}

impl Anonymizer {
    /// Collects the ids and names, so that they are known wherever they turn up in prose.
    fn learn(&mut self, value: &Value, key: &str) {
        match value {
            Value::String(text) if NAME_FIELDS.contains(&key) => self.replacer.learn_name(text),
            Value::String(text) if is_id_field(key) => _ = self.replacer.id(text),
            Value::Array(items) => items.iter().for_each(|item| self.learn(item, key)),
            Value::Object(fields) => {
                if PROFILE_FIELDS.contains(&key) {
                    self.replacer.learn_name(value.text("name"));
                }
                fields
                    .iter()
                    .for_each(|(key, field)| self.learn(field, key));
            }
            _ => {}
        }
    }

    fn replace(&mut self, value: &mut Value, key: &str) {
        match value {
            Value::String(_) if KEPT_FIELDS.contains(&key) => {}
            Value::String(text) if is_id_field(key) => *text = self.replacer.id(text),
            Value::String(text) => *text = self.replacer.prose(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.replace(item, key)),
            Value::Object(fields) if fields.get("type").is_some_and(|kind| kind == "base64") => {
                let bytes = fields
                    .get("data")
                    .and_then(|data| STANDARD.decode(data.as_str()?).ok());
                let bytes = bytes.and_then(|bytes| self.file(bytes)).unwrap_or_default();
                fields.extend(
                    media_type_of(&bytes)
                        .map(|media_type| ("media_type".to_owned(), media_type.into())),
                );
                fields.insert("data".into(), STANDARD.encode(bytes).into());
            }
            Value::Object(fields) => {
                fields.retain(|key, _| !DROPPED_FIELDS.contains(&key.as_str()));
                if let Some(avatar) = fields.get_mut("avatar") {
                    *avatar = Value::Null;
                }
                fields
                    .iter_mut()
                    .for_each(|(key, field)| self.replace(field, key));
            }
            _ => {}
        }
    }

    /// None for a file that is neither text nor a picture, since there is no telling what it holds.
    fn file(&mut self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        match (media_type_of(&bytes), self.anonymity) {
            (Some(_), Anonymity::KeepWords) => Some(bytes),
            (Some(_), Anonymity::Everything) => grey_square(),
            (None, _) => crate::core::text::decode(&bytes)
                .map(|text| self.replacer.prose(&text).into_bytes()),
        }
    }
}

fn grey_square() -> Option<Vec<u8>> {
    let mut png = std::io::Cursor::new(Vec::new());
    image::GrayImage::from_pixel(64, 64, image::Luma([128]))
        .write_to(&mut png, image::ImageFormat::Png)
        .ok()?;
    Some(png.into_inner())
}
