//! The turns of a commit, as a bot gives them. Without a format they are never made into trees.

use std::{borrow::Cow, collections::HashSet};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json, value::RawValue};

use super::begin::ModelMessage;
use crate::{
    core::{
        Content, ContentBlock, Role,
        batch::Format,
        commit::{GivenId, NewTurn},
        content_in,
        json::{self, MAX_DEPTH, MAX_VALUES, RawFields},
        text::short_hash,
    },
    error::{Error, ErrorCode, Result},
    platforms::Platform,
    prompt::{excerpts, recording::parse_turn},
};

const MESSAGE_ID: &str = "messageId";
pub const MAX_TURNS: usize = 50_000;
const MAX_BLOCKS: usize = 500_000;

/// A turn to record.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Turn(Box<RawValue>);

impl Turn {
    fn of(fields: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(fields).unwrap_or_default())
    }

    fn without_recalled(self) -> Result<Self> {
        match excerpts::without_recalled(self.0.get()) {
            Cow::Borrowed(_) => Ok(self),
            Cow::Owned(json) => RawValue::from_string(json)
                .map(Self)
                .map_err(Error::unexpected),
        }
    }

    /// A turn of plain text, which is valid in every format.
    pub fn text(role: Role, text: impl Into<String>) -> Self {
        Self::of(&json!({ "role": role, "content": text.into() }))
    }

    /// The same turn, known by the platform's id of its message.
    #[must_use]
    pub fn with_message_id(self, id: impl Into<String>) -> Self {
        let mut fields: Map<String, Value> = serde_json::from_str(self.0.get()).unwrap_or_default();
        fields.insert(MESSAGE_ID.into(), id.into().into());
        fields.into()
    }
}

/// A turn with blocks, or a message of the commit's `format`.
impl From<Map<String, Value>> for Turn {
    fn from(fields: Map<String, Value>) -> Self {
        Self::of(&fields)
    }
}

impl JsonSchema for Turn {
    fn schema_name() -> Cow<'static, str> {
        "Turn".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A turn to record. With `format` it is a message of that API, which may have a `messageId` too.",
            "anyOf": [generator.subschema_for::<PlainTurn>(), generator.subschema_for::<ModelMessage>()],
        })
    }
}

/// A turn of a commit without `format`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PlainTurn<'a> {
    role: Role,
    #[schemars(with = "TurnContent")]
    #[serde(borrow)]
    content: &'a RawValue,
    #[expect(dead_code, reason = "it is read with the other turns' ids")]
    message_id: Option<String>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(
    dead_code,
    reason = "it only describes a turn's content in the schemas"
)]
enum TurnContent {
    Text(String),
    Blocks(Vec<ContentBlock>),
}

pub struct GivenTurns {
    pub turns: Vec<NewTurn>,
    /// The same for the same turns, whatever the order of their fields. Transcripts hold receipts
    /// that are made from it, so it must never change.
    pub hash: u64,
}

pub fn read_turns(
    given: Vec<Turn>,
    format: Option<Format>,
    platform: &'static dyn Platform,
) -> Result<GivenTurns> {
    let mut ids = Vec::new();
    let mut taken = HashSet::new();
    let mut canonical = String::from("[");
    for (index, Turn(turn)) in given.iter().enumerate() {
        let not_an_object = |_| {
            Error::invalid(format!(
                "turns[{index}]: a turn is an object with a role and content"
            ))
        };
        if json::nests_deeper(turn.get(), MAX_DEPTH) {
            return Err(Error::invalid(format!(
                "turns[{index}]: a turn nests at most {MAX_DEPTH} levels deep; pass deeper JSON as a string"
            )));
        }
        let mut fields: RawFields = serde_json::from_str(turn.get()).map_err(not_an_object)?;
        let id = id_in(&fields, index, platform)?;
        if let Some(GivenId { id, .. }) =
            id.as_ref().filter(|given| !taken.insert(given.id.clone()))
        {
            return Err(Error::invalid(format!(
                "turns[{index}].{MESSAGE_ID}: {id} stands twice; give each turn its own id, or none"
            )));
        }

        let spelling = serde_json::value::to_raw_value(&id.as_ref().map(|given| &given.id))
            .map_err(Error::unexpected)?;
        fields.insert(MESSAGE_ID.into(), &spelling);
        canonical.push_str(if index > 0 { "," } else { "" });
        json::write_sorted_fields(&fields, &mut canonical).map_err(not_an_object)?;
        ids.push(id);
    }
    canonical.push(']');

    let hash = short_hash(canonical.as_bytes());
    let given = given
        .into_iter()
        .map(Turn::without_recalled)
        .collect::<Result<Vec<_>>>()?;
    let mut turns = match format {
        Some(format) if json::has_more_values(&canonical, MAX_VALUES) => {
            let advice = format!(
                "turns: with the format {} they have at most {MAX_VALUES} JSON values; pass large tool results as text",
                json!(format)
            );
            return Err(Error::new(ErrorCode::TooLarge, advice));
        }
        Some(format) => model_turns(given, format)?,
        None => plain_turns(given)?,
    };
    for (turn, id) in turns.iter_mut().zip(ids) {
        turn.id = id;
    }
    Ok(GivenTurns { turns, hash })
}

fn id_in(
    fields: &RawFields,
    index: usize,
    platform: &'static dyn Platform,
) -> Result<Option<GivenId>> {
    let field = format!("turns[{index}].{MESSAGE_ID}");
    let json = fields.get(MESSAGE_ID).map_or("null", |id| id.get());
    let id: Option<String> = serde_json::from_str(json).map_err(|_| {
        Error::invalid(format!(
            "{field}: an id is a string, since a number would be rounded"
        ))
    })?;
    id.map(|id| platform.given_id(&field, &id)).transpose()
}

fn model_turns(given: Vec<Turn>, format: Format) -> Result<Vec<NewTurn>> {
    let parse = |(index, Turn(turn)): (usize, Turn)| {
        let refuse = |cause: String| Error::invalid(format!("turns[{index}]: {cause}"));
        let mut fields: Map<String, Value> =
            json::parse(turn.get()).map_err(|error| refuse(error.to_string()))?;
        // No model's API has this field.
        fields.shift_remove(MESSAGE_ID);
        parse_turn(format, fields.into()).map_err(refuse)
    };
    given.into_iter().enumerate().map(parse).collect()
}

fn plain_turns(given: Vec<Turn>) -> Result<Vec<NewTurn>> {
    let (mut turns, mut blocks) = (Vec::new(), 0);
    for (index, Turn(turn)) in given.into_iter().enumerate() {
        let turn: PlainTurn = json::typed(turn.get()).map_err(|cause| {
            Error::invalid(format!(
                "turns[{index}].{cause}; for a model API's messages, pass `format`"
            ))
        })?;
        blocks += serde_json::from_str::<Vec<IgnoredAny>>(turn.content.get())
            .map_or(1, |blocks| blocks.len());
        if blocks > MAX_BLOCKS {
            let advice = format!(
                "turns: they have at most {MAX_BLOCKS} blocks in all; send several commits"
            );
            return Err(Error::new(ErrorCode::TooLarge, advice));
        }
        let content = plain_content(turn.content)
            .map_err(|cause| Error::invalid(format!("turns[{index}].content: {cause}")))?;
        turns.push(NewTurn {
            role: turn.role,
            content,
            native: None,
            id: None,
        });
    }
    Ok(turns)
}

fn plain_content(content: &RawValue) -> Result<Content, &'static str> {
    let is_typed = |block: &ContentBlock| match block.kind().as_deref() {
        Some("text") => block.text().is_some(),
        kind => kind.is_some(),
    };
    let blocks = content_in(content.get())
        .ok()
        .filter(|_| content.get().starts_with(['"', '[']));
    let blocks = blocks.ok_or("content is a string or an array of blocks")?;
    if !blocks.iter().all(is_typed) {
        return Err("each block needs a type, and a text block its text");
    }
    Ok(blocks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platforms::fake::Fake;

    #[test]
    fn the_hash_is_that_of_the_sorted_tree_as_in_the_first_release() {
        let given = r#"[{"role": "user", "content": [{"type": "é\u0041", "z": [1.50, {"b\n": null, "a": -0}], "a": {}}]}]"#;
        let mut tree: Value = serde_json::from_str(given).unwrap();
        tree[0][MESSAGE_ID] = Value::Null;
        tree.sort_all_objects();
        let turns = serde_json::from_str(&json::compact(given).unwrap()).unwrap();
        let read = read_turns(turns, None, &Fake).unwrap();
        assert_eq!(read.hash, short_hash(tree.to_string().as_bytes()));
    }
}
