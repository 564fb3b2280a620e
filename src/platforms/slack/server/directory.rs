//! The people and channels of the stage.

use serde_json::json;

use super::{ErrorName, in_channel, our_bot};
use crate::{
    core::json::Json,
    platforms::{
        adapter::{
            recording::RecordedThread,
            stage::{Reply, Stage, StageRequest},
        },
        slack::{
            KEY, Slack,
            ids::{self, Address},
        },
    },
};

/// `kind` is `user` or `bot`.
pub fn member(stage: &Stage, request: &StageRequest, kind: &str) -> Option<Reply> {
    let id = request.param(kind);
    let name = stage.name_of(KEY, &id)?;
    let member =
        json!({ "id": id, "name": name, "real_name": name, "profile": { "display_name": name } });
    Some(Reply::ok(&json!({ "ok": true, kind: member })))
}

pub fn channel(stage: &Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let id = request.param("channel");
    let name = stage.name_of(KEY, &id);
    if name.is_none() && in_channel(stage, &id).next().is_none() {
        return Err("channel_not_found");
    }
    let channel = if ids::is_direct(&id) {
        json!({ "id": id, "is_im": true, "user": person_in(stage, &id) })
    } else {
        json!({ "id": id, "name": name, "is_channel": true, "is_member": true })
    };
    Ok(Reply::ok(&json!({ "ok": true, "channel": channel })))
}

/// The first who has posted in the channel, besides our bot.
fn person_in(stage: &Stage, channel: &str) -> Option<String> {
    let bot = our_bot(stage).user;
    let messages = in_channel(stage, channel).flat_map(|recorded| &recorded.messages);
    messages
        .filter_map(|message| message.value().scalar("user"))
        .find(|user| *user != bot)
}

/// The DM in which the person has posted, or else a new one.
pub fn direct_with(stage: &mut Stage, user: &str) -> Result<String, ErrorName> {
    let is_theirs = |address: &Address| {
        address.is_direct()
            && person_in(stage, address.channel).is_some_and(|person| person == user)
    };
    let known = stage
        .of(KEY)
        .map(|recorded| Address::of(&recorded.thread))
        .find(is_theirs);
    if let Some(known) = known {
        return Ok(known.channel.to_owned());
    }
    let id = format!(
        "D{}",
        user.strip_prefix(['U', 'W'])
            .filter(|_| ids::is_id(user))
            .ok_or("user_not_found")?
    );
    if stage.get(KEY, &id).is_none() {
        let thread = stage
            .of(KEY)
            .next()
            .ok_or("user_not_found")?
            .thread
            .with_path(&id);
        stage.play(RecordedThread::new(&Slack, thread, []));
    }
    Ok(id)
}

pub fn open(stage: &mut Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let id = direct_with(stage, &request.param("users"))?;
    Ok(Reply::ok(&json!({ "ok": true, "channel": { "id": id } })))
}
