//! Reads a recorded turn's blocks as the parts of a model's message.

use serde_json::{Value, json};

use super::{
    Inliner,
    enclosure::Enclosure,
    markup::{escape_body, file_element},
    neutral::{Part, Picture, PictureSource, ToolCall, ToolResult},
};
use crate::core::{
    ContentBlock, Role,
    json::Json,
    state::{BlockRef, Calls, MessageIndex},
    text::prefix,
    tools,
};

/// The strictest API's limit on a tool's name.
const LONGEST_NAME: usize = 64;

pub struct PartReader<'a> {
    role: Role,
    /// None for a turn that is not stored yet.
    stored: Option<Stored<'a>>,
    is_exact: bool,
}

struct Stored<'a> {
    turn: MessageIndex,
    calls: &'a Calls,
    inliner: &'a Inliner<'a>,
}

impl<'a> PartReader<'a> {
    pub fn new(role: Role, turn: MessageIndex, calls: &'a Calls, inliner: &'a Inliner<'a>) -> Self {
        Self {
            stored: Some(Stored {
                turn,
                calls,
                inliner,
            }),
            ..Self::of_new_turn(role)
        }
    }

    /// Tool ids stay as they were given, and files are only named.
    pub fn of_new_turn(role: Role) -> Self {
        Self {
            role,
            stored: None,
            is_exact: true,
        }
    }

    /// Whether nothing that was read had to be changed, so that the recorded message may stand
    /// for the parts.
    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// Blocks that do not belong on the turn's side are left out.
    pub fn read(&mut self, blocks: &[ContentBlock]) -> Vec<Part> {
        let mut parts = Vec::new();
        for (position, block) in blocks.iter().enumerate() {
            self.is_exact &= block.fits_a_tree();
            let block = &block.outline();
            match (block.text("type"), self.role) {
                ("text", _) => parts.extend(self.text(block).map(Part::Text)),
                ("tool_use", Role::Assistant) => {
                    parts.extend(self.call(position, block).map(Part::Call))
                }
                ("tool_result", Role::User) => {
                    parts.extend(self.result(position, block).map(Part::Result))
                }
                (_, Role::User) => {
                    let Some(enclosure) = Enclosure::of(block) else {
                        continue;
                    };
                    let (text, picture) = self.enclosure(&enclosure, position, None);
                    parts.push(Part::Text(text));
                    parts.extend(picture.map(Part::Picture));
                }
                (_, Role::Assistant) => {}
            }
        }
        parts
    }

    fn text(&mut self, block: &Value) -> Option<String> {
        let text = block.first(&["text"])?;
        let shown = match self.role {
            Role::Assistant => text.to_owned(),
            Role::User => escape_body(text),
        };
        self.is_exact &= shown == text;
        Some(shown)
    }

    /// The id that the session knows the call by. A result that answers no call has none.
    fn tool_id(&mut self, position: usize, given: Option<&str>) -> Option<String> {
        let id = match &self.stored {
            Some(Stored { turn, calls, .. }) => {
                let call = calls.of_block(BlockRef {
                    turn: *turn,
                    position,
                });
                call.map(|call| call.id.clone())
            }
            None => given.map(str::to_owned),
        };
        self.is_exact &= id.is_some();
        id
    }

    fn call(&mut self, position: usize, block: &Value) -> Option<ToolCall> {
        // A model may make up a name, and its API then refuses that in every later request.
        let given_name = block.first(&["name"]).unwrap_or("unknown");
        let name = tools::plain(prefix(given_name, LONGEST_NAME));
        self.is_exact &= name == block.text("name");
        Some(ToolCall {
            id: self.tool_id(position, block.first(&["id"]))?,
            name,
            arguments: match &block["input"] {
                input @ Value::Object(_) => input.to_string(),
                Value::Null => "{}".into(),
                input => json!({ "input": input }).to_string(),
            },
        })
    }

    pub fn result(&mut self, position: usize, block: &Value) -> Option<ToolResult> {
        let id = self.tool_id(position, block.first(&["tool_use_id"]))?;
        let (mut texts, mut pictures) = (Vec::new(), Vec::new());
        match &block["content"] {
            Value::Null => {}
            Value::String(text) => texts.push(text.clone()),
            Value::Array(items) => {
                for (number, item) in items.iter().enumerate() {
                    let (text, picture) = match Enclosure::of(item) {
                        Some(enclosure) => self.enclosure(&enclosure, position, Some(number)),
                        None => (text_of_item(item), None),
                    };
                    texts.push(text);
                    pictures.extend(picture);
                }
            }
            other => texts.push(other.to_string()),
        }
        // No API takes an empty text, or an error that says nothing.
        let is_error = block.flag("is_error");
        let has_blank = texts.iter().any(|text| text.trim().is_empty());
        let is_bare_error = is_error && texts.is_empty();
        self.is_exact &= !has_blank && !is_bare_error;
        texts.retain(|text| !text.trim().is_empty());
        Some(ToolResult {
            id,
            name: block.text("name").to_owned(),
            text: if texts.is_empty() {
                "[no text]".into()
            } else {
                texts.join("\n")
            },
            pictures,
            is_error,
        })
    }

    /// The element that stands for a file, and the picture that it may be.
    fn enclosure(
        &mut self,
        enclosure: &Enclosure,
        position: usize,
        item: Option<usize>,
    ) -> (String, Option<Picture>) {
        self.is_exact = false;
        let kind = if enclosure.is_picture() {
            "image"
        } else {
            "file"
        };
        let mut attributes = Vec::from_iter(enclosure.name().map(|name| ("name", name)));
        attributes.push(("type", kind));
        attributes.extend(enclosure.url().map(|url| ("url", url)));

        let (text, picture) = match &self.stored {
            Some(Stored { turn, .. }) if enclosure.is_picture() => {
                let block = BlockRef {
                    turn: *turn,
                    position,
                };
                (
                    None,
                    Some(Picture::Wanted(PictureSource::Block { block, item })),
                )
            }
            Some(Stored { inliner, .. }) => (inliner.text_of_enclosure(enclosure), None),
            None => (None, None),
        };
        (file_element(&attributes, text.as_deref()), picture)
    }
}

/// An item of a kind that we do not know, such as a search result, is given as its JSON.
fn text_of_item(item: &Value) -> String {
    match item.text("type") {
        "text" => item.text("text").to_owned(),
        _ => {
            let mut item = item.clone();
            super::formats::remove_cache_marks(&mut item);
            item.to_string()
        }
    }
}
