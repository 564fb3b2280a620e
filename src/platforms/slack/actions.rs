//! Clicks, slash commands and reactions.

use serde_json::Value;

use super::{
    api::Messages,
    ids::{Address, Ts, is_id},
    methods,
    workspace::Workspace,
};
use crate::{
    core::{
        InteractionKind, MessageId, Reason,
        json::{Json, lenient},
    },
    http::Context,
    platforms::adapter::action::{EventAction, Lacking, choice, person},
};

/// Takes a bare payload, an Events API envelope, or a Socket Mode frame around either.
pub fn read(mut event: &Value) -> Option<Result<EventAction, Lacking>> {
    for wrapper in ["payload", "event"] {
        event = event
            .get(wrapper)
            .filter(|inner| inner.is_object())
            .unwrap_or(event);
    }
    match event.text("type") {
        "block_actions" => Some(click(event)),
        "reaction_added" => Some(reaction(event)),
        "" if event.text("command").starts_with('/') => Some(command(event)),
        _ => None,
    }
}

fn id_in<'a>(object: &'a Value, key: &str, what: Lacking) -> Result<&'a str, Lacking> {
    Some(object.text(key)).filter(|id| is_id(id)).ok_or(what)
}

/// A message at the top level is in the whole DM, or in a channel in the thread under it.
fn path_of(channel: &str, ts: Option<Ts>, root: Option<Ts>) -> String {
    let mut address = Address { channel, root };
    if !address.is_direct() {
        address.root = root.or(ts);
    }
    address.to_string()
}

fn click(event: &Value) -> Result<EventAction, Lacking> {
    let (container, message) = (&event["container"], &event["message"]);
    let channel = id_in(&event["channel"], "id", "").or_else(|_| {
        id_in(
            container,
            "channel_id",
            "a channel, as a click in a modal or on the home tab does",
        )
    })?;
    let user = id_in(&event["user"], "id", "its user")?;
    let action = event.list("actions").first().ok_or("its actions")?;
    let ts = Ts::in_field(action, "action_ts").ok_or("its action_ts")?;
    let on = Ts::in_field(container, "message_ts").or_else(|| Ts::in_field(message, "ts"));
    let root = Ts::in_field(container, "thread_ts").or_else(|| Ts::in_field(message, "thread_ts"));
    // No thread grows under an ephemeral message.
    let lasting = on.filter(|_| !container.flag("is_ephemeral"));
    Ok(EventAction {
        id: MessageId::of_action(&[channel, user, &ts.to_string()]),
        path: path_of(channel, lasting, root),
        kind: InteractionKind::Click,
        on: on.map(Ts::id),
        sender: person(user, event["user"].first(&["name", "username"])),
        text: chosen(action),
        position: Some(ts.position()),
    })
}

/// A button's label and value, or those of a menu's options, or what a picker was set to.
fn chosen(action: &Value) -> String {
    let labelled = |item: &Value| choice(item["text"].text("text"), item.text("value"));
    let options = action
        .get("selected_option")
        .into_iter()
        .chain(action.list("selected_options"));
    let picked = [
        "selected_date",
        "selected_time",
        "selected_user",
        "selected_channel",
        "selected_conversation",
    ];
    let mut texts: Vec<String> = options.chain([action]).map(labelled).collect();
    texts.extend(action.first(&picked).map(str::to_owned));
    texts.retain(|text| !text.is_empty());
    match texts.is_empty() {
        true => action.first(&["action_id"]).unwrap_or("click").to_owned(),
        false => texts.join(", "),
    }
}

fn command(event: &Value) -> Result<EventAction, Lacking> {
    let channel = id_in(event, "channel_id", "its channel_id")?;
    let user = id_in(event, "user_id", "its user_id")?;
    let unique = event.first(&["trigger_id"]).ok_or("its trigger_id")?;
    let typed = format!("{} {}", event.text("command"), event.text("text"));
    Ok(EventAction {
        id: MessageId::of_action(&[channel, user, unique]),
        path: channel.to_owned(),
        kind: InteractionKind::Command,
        on: None,
        sender: person(user, event.first(&["user_name"])),
        text: typed.trim_end().to_owned(),
        position: None,
    })
}

fn reaction(event: &Value) -> Result<EventAction, Lacking> {
    let channel = id_in(
        &event["item"],
        "channel",
        "a channel, as a reaction to a file does",
    )?;
    let on = Ts::in_field(&event["item"], "ts").ok_or("the ts of its message")?;
    let user = id_in(event, "user", "its user")?;
    let emoji = event.first(&["reaction"]).ok_or("its reaction")?;
    Ok(EventAction {
        id: MessageId::of_action(&[
            channel,
            user,
            &on.to_string(),
            emoji,
            event.text("event_ts"),
        ]),
        path: channel.to_owned(),
        kind: InteractionKind::Reaction,
        on: Some(on.id()),
        sender: person(user, None),
        text: format!(":{emoji}:"),
        position: Ts::in_field(event, "event_ts").map(Ts::position),
    })
}

/// A reaction does not say which thread its message is in.
pub async fn trace(
    workspace: &Workspace,
    action: &mut EventAction,
    cx: &Context,
) -> Result<(), Reason> {
    let on = action.on.as_ref().and_then(|on| Ts::parse(on.as_str()));
    let Some(ts) = on.filter(|_| action.kind == InteractionKind::Reaction) else {
        return Ok(());
    };
    let answer: Messages = workspace
        .api
        .call(&methods::replies(&action.path, ts, 1), cx)
        .await?;
    let root = answer
        .messages
        .iter()
        .find_map(|raw| Ts::in_field(&lenient(raw).0, "thread_ts"));
    action.path = path_of(&action.path, on, root);
    Ok(())
}
