//! A picture, a document or another file inside a recorded turn, in any API's shape.
//!
//! None is ever passed on as it was recorded: it could break a limit of the API or the budget, or
//! point to something that has expired.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::{
    core::{json::Json, text_of_values},
    media::Original,
};

const KINDS: [&str; 16] = [
    "image",
    "document",
    "container_upload",
    "image_url",
    "file",
    "input_image",
    "input_file",
    "input_audio",
    "computer_screenshot",
    "media",
    "image-data",
    "image-url",
    "image-file-id",
    "file-data",
    "file-url",
    "file-id",
];
/// Where the APIs put a file's bytes, as base64 or as a data URL.
const DATA_FIELDS: [&str; 6] = [
    "/source/data",
    "/data",
    "/data/data",
    "/image",
    "/file_data",
    "/file/file_data",
];

pub struct Enclosure<'a>(&'a Value);

impl<'a> Enclosure<'a> {
    pub fn of(block: &'a Value) -> Option<Self> {
        KINDS.contains(&block.text("type")).then_some(Self(block))
    }

    /// As the bot declared it.
    pub fn is_picture(&self) -> bool {
        self.0.text("type").contains("image") || self.0.text("mediaType").starts_with("image")
    }

    pub fn name(&self) -> Option<&'a str> {
        let names = ["title", "filename"];
        self.0.first(&names).or(self.0["file"].first(&names))
    }

    /// Where it is, if the bot gave only its address.
    pub fn url(&self) -> Option<&'a str> {
        let fields = ["/source/url", "/url", "/file_url"]
            .iter()
            .chain(&DATA_FIELDS);
        fields
            .filter_map(|field| self.0.pointer(field)?.as_str())
            .find(|text| text.starts_with("https://") || text.starts_with("http://"))
    }

    /// The text of a document that was recorded as text.
    pub fn text(&self) -> Option<String> {
        let source = &self.0["source"];
        match (source.text("type"), &source["content"]) {
            ("text", _) => Some(source.text("data").to_owned()),
            ("content", Value::String(text)) => Some(text.clone()),
            ("content", Value::Array(blocks)) => Some(text_of_values(blocks)),
            _ => None,
        }
    }

    pub fn base64(&self) -> Option<&'a str> {
        let data = DATA_FIELDS
            .iter()
            .find_map(|field| self.0.pointer(field)?.as_str())?;
        Some(data.rsplit_once(";base64,").map_or(data, |(_, rest)| rest))
    }

    pub fn original(&self) -> Option<Original> {
        Some(Original::Bytes(Arc::from(
            STANDARD.decode(self.base64()?).ok()?,
        )))
    }
}
