//! A message of either store, as results give it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::core::{
    Author, AuthorKind, Content, ContentBlock, Message, Origin, json::Json, steps::without_steps,
    text_of, time::Millis,
};

/// A message of either store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HistoryMessage {
    /// `user` or `assistant`. OpenClaw's store has others too, such as `toolResult`.
    pub role: String,
    /// Epoch milliseconds.
    pub timestamp: Millis,
    /// Its blocks. A deleted message has none.
    #[schemars(with = "Vec<ContentBlock>")]
    pub content: Content,
    /// Which platform message it is, if threadmend knows that.
    #[serde(
        default,
        skip_serializing_if = "Option::is_none",
        deserialize_with = "our_origin"
    )]
    pub origin: Option<Origin>,
    /// The other fields of a message of OpenClaw's.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// Another program's message may have a field of the same name.
fn our_origin<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Origin>, D::Error> {
    Ok(Origin::deserialize(Value::deserialize(deserializer)?).ok())
}

impl From<Message> for HistoryMessage {
    fn from(message: Message) -> Self {
        Self {
            role: message.role.to_string(),
            timestamp: message.timestamp,
            content: message.content,
            origin: message.origin,
            other: Map::new(),
        }
    }
}

impl HistoryMessage {
    /// Its text blocks, a line each.
    pub fn text(&self) -> String {
        text_of(&self.content)
    }

    /// Takes out the calls and the reasoning that stand beside a posted text.
    pub(crate) fn hide_steps(&mut self) {
        self.content = without_steps(&self.content);
    }

    /// A recorded post has no author of its own.
    pub(crate) fn name_the_bot(&mut self, name: Option<&str>) {
        let is_the_bots = self.role == "assistant";
        if let Some((origin, name)) = self.origin.as_mut().filter(|_| is_the_bots).zip(name) {
            let id = origin
                .author
                .take()
                .map(|author| author.id)
                .unwrap_or_default();
            origin.author = Some(Author {
                id,
                name: name.to_owned(),
                kind: AuthorKind::Ours,
                trusted: true,
            });
        }
    }

    /// A page links to its pictures, so it keeps only enough of each to tell its type.
    pub(crate) fn without_pictures(mut self) -> Self {
        fn cut(block: &mut Value) {
            const KEPT_CHARS: usize = 16;
            let is_a_picture = block["type"] == "image";
            for pointer in ["/source/data", "/data"]
                .into_iter()
                .filter(|_| is_a_picture)
            {
                if let Some(Value::String(data)) = block.pointer_mut(pointer) {
                    data.truncate(data.floor_char_boundary(KEPT_CHARS));
                }
            }
        }
        for block in self
            .content
            .iter_mut()
            .filter(|block| block.is("image") || block.is("tool_result"))
        {
            let mut outline = block.outline();
            cut(&mut outline);
            outline
                .get_mut("content")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
                .for_each(cut);
            *block = ContentBlock::of(&outline);
        }
        self
    }

    /// Its author's name, or else its role.
    pub(crate) fn speaker(&self) -> &str {
        let author = self
            .origin
            .as_ref()
            .and_then(|origin| origin.author.as_ref());
        author
            .map(|author| author.name.as_str())
            .filter(|name| !name.trim().is_empty())
            .or_else(|| self.other.get("__openclaw")?.first(&["senderName"]))
            .unwrap_or(&self.role)
    }

    /// Its line in the transcript, which `recall.show` adds.
    pub(crate) fn line(&self) -> Option<u32> {
        self.other.get("line")?.as_u64()?.try_into().ok()
    }
}
