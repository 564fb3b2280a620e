//! Reactions. Matrix has neither buttons nor commands of its own.

use serde_json::Value;

use super::{
    api::Endpoint,
    homeserver::Homeserver,
    ids::{self, Address},
    ranking,
};
use crate::{
    clock,
    core::{InteractionKind, MessageId, Position, Reason, json::Json},
    http::Context,
    platforms::adapter::action::{EventAction, Lacking, person},
};

pub fn read(event: &Value) -> Option<Result<EventAction, Lacking>> {
    (event["type"] == "m.reaction").then(|| reaction(event))
}

fn reaction(event: &Value) -> Result<EventAction, Lacking> {
    let relation = &event["content"]["m.relates_to"];
    let id = ids::id_of(event).ok_or("its event_id")?;
    let room = Some(event.text("room_id")).filter(|room| ids::is_room(room));
    let user = Some(event.text("sender")).filter(|user| ids::is_user(user));
    let time = ids::time_of(event);
    let position = ranking::natural(&id, time, clock::now()).map(|order| Position { order, time });
    Ok(EventAction {
        id: MessageId::of_action(&[id.as_str()]),
        path: room
            .ok_or("its room_id, which the bot must add")?
            .to_owned(),
        kind: InteractionKind::Reaction,
        on: Some(ids::id_of(relation).ok_or("the event that it is on")?),
        sender: person(user.ok_or("its sender")?, None),
        text: relation.first(&["key"]).ok_or("its key")?.to_owned(),
        position,
    })
}

/// A reaction does not say which thread its message is in.
pub async fn trace(
    homeserver: &Homeserver,
    action: &mut EventAction,
    cx: &Context,
) -> Result<(), Reason> {
    let (room, Some(on)) = (action.path.as_str(), &action.on) else {
        return Ok(());
    };
    let message: Value = homeserver
        .get(
            Endpoint::Event {
                room,
                id: on.as_str(),
            },
            cx,
        )
        .await?;
    action.path = Address {
        room,
        root: ids::thread_of(&message),
    }
    .to_string();
    Ok(())
}
