//! The bot's answers to a click or a command, which go to routes with the interaction's token.

use serde_json::{Map, Value, json};

use super::{
    messages::{self, EPHEMERAL, is_ephemeral},
    no_content, our_bot,
    posting::{self, content},
    refusal, unknown_message,
};
use crate::{
    core::{MessageId, json::Json},
    platforms::adapter::stage::{OpenInteraction, Reply, Stage, StageRequest},
};

const ANSWER: u64 = 4;
const ANSWER_LATER: u64 = 5;
const UPDATE: u64 = 7;
const ORIGINAL: &str = "@original";

/// The first answer, of which there can be one.
pub fn acknowledge(
    stage: &mut Stage,
    id: &str,
    token: &str,
    request: &StageRequest,
) -> Result<Reply, Reply> {
    let unknown = || refusal(404, 10062, "Unknown interaction");
    let mut interaction = stage.interactions.get(token).cloned().ok_or_else(unknown)?;
    if std::mem::replace(&mut interaction.is_acknowledged, true) {
        return Err(refusal(
            400,
            40060,
            "Interaction has already been acknowledged.",
        ));
    }
    let kind = request
        .params
        .get("type")
        .and_then(Value::as_u64)
        .unwrap_or(0);
    let given = content(stage, interaction.thread.path(), request);
    let message = match kind {
        ANSWER | ANSWER_LATER => {
            (interaction.original, interaction.is_private) = (None, is_ephemeral(&given));
            (kind == ANSWER)
                .then(|| set_original(stage, &mut interaction, given))
                .transpose()?
        }
        UPDATE => Some(set_original(stage, &mut interaction, given)?),
        _ => None,
    };
    stage.interactions.insert(token.to_owned(), interaction);
    if !matches!(
        request.param("with_response").to_lowercase().as_str(),
        "true" | "1"
    ) {
        return Ok(no_content());
    }
    let mut answer =
        json!({ "interaction": { "id": id, "type": kind }, "resource": { "type": kind } });
    if let Some(message) = message {
        answer["interaction"]["response_message_id"] = message["id"].clone();
        answer["resource"]["message"] = message;
    }
    Ok(Reply::ok(&answer))
}

/// Posts the answer that was put off, or changes the one that is there.
fn set_original(
    stage: &mut Stage,
    interaction: &mut OpenInteraction,
    mut given: Map<String, Value>,
) -> Result<Value, Reply> {
    let channel = interaction.thread.path();
    if interaction.is_private {
        given.insert("flags".into(), EPHEMERAL.into());
    }
    let message = match &interaction.original {
        None => posting::post(stage, channel, given)?,

        Some(id) => posting::edit(stage, channel, id.as_str(), &given)?,
    };
    interaction.original = Some(MessageId::new(message.text("id")));
    Ok(message)
}

/// A later request. `message` is the id in its route, if it has one.
pub fn follow_up(
    stage: &mut Stage,
    token: &str,
    message: Option<&str>,
    request: &StageRequest,
) -> Result<Reply, Reply> {
    let acknowledged = stage
        .interactions
        .get(token)
        .filter(|interaction| interaction.is_acknowledged);
    let mut interaction = acknowledged
        .cloned()
        .ok_or_else(|| refusal(404, 10015, "Unknown Webhook"))?;
    let thread = interaction.thread.clone();
    let given = content(stage, thread.path(), request);
    let id = match message {
        Some(ORIGINAL) => interaction.original.as_ref().map(ToString::to_string),
        other => other.map(str::to_owned),
    };
    let message = match (request.verb, message, id.as_deref()) {
        // The first follow-up takes the place of an answer that was put off.
        ("POST", None, _) if interaction.original.is_none() => {
            set_original(stage, &mut interaction, given)?
        }
        ("PATCH", Some(ORIGINAL), _) => set_original(stage, &mut interaction, given)?,
        ("POST", None, _) => posting::post(stage, thread.path(), given)?,
        ("PATCH", _, Some(id)) => posting::edit(stage, thread.path(), id, &given)?,
        ("GET", _, Some(id)) => {
            messages::find(stage, thread.path(), id).ok_or_else(unknown_message)?
        }
        // An answer that was put off shows that the bot is thinking.
        ("GET", _, None) => messages::compose(stage, thread.path(), our_bot(stage), Map::new()),
        ("DELETE", _, Some(id)) => return Ok(posting::delete(stage, thread.path(), id)),
        _ => return Err(unknown_message()),
    };
    stage.interactions.insert(token.to_owned(), interaction);
    Ok(Reply::ok(&message))
}
