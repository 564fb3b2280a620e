//! The replay server as Slack.

use axum::{http::StatusCode, response::Response};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{Params, Stage, reply};
use crate::{
    model::{MessageId, Platform},
    replay::recording::{RawMessage, RecordedThread},
};

const SCOPES: &str =
    "channels:history,groups:history,im:history,mpim:history,channels:read,users:read,files:read";

pub(super) fn answer(stage: &Stage, method: &str, params: &Params) -> Response {
    let param = |name: &str| params.get(name).map_or("", String::as_str);
    let named = |kind: &str, missing| match stage.name_of(param(kind)) {
        Some(name) => Ok(reply(
            StatusCode::OK,
            &json!({ "ok": true, kind: { "id": param(kind), "name": name, "profile": { "display_name": name } } }),
        )),
        None => Err(missing),
    };
    let answer = match method {
        "auth.test" => Ok(identity(stage)),
        "users.info" => named("user", "user_not_found"),
        "bots.info" => named("bot", "bot_not_found"),
        "conversations.info" => named("channel", "channel_not_found"),
        "conversations.replies" => replies(stage, param("channel"), param("ts"), params),
        "conversations.history" => history(stage, param("channel"), params),
        _ => Err("unknown_method"),
    };
    answer.unwrap_or_else(|error| reply(StatusCode::OK, &json!({ "ok": false, "error": error })))
}

fn identity(stage: &Stage) -> Response {
    let ids = || {
        stage
            .threads
            .values()
            .filter(|recorded| recorded.thread.platform() == Platform::Slack)
            .flat_map(|recorded| &recorded.self_ids)
    };
    let user = ids()
        .find(|id| id.starts_with(['U', 'W']))
        .map_or("U0REPLAY", String::as_str);
    let bot = ids()
        .find(|id| id.starts_with('B'))
        .map_or("B0REPLAY", String::as_str);
    let body = json!({ "ok": true, "user": "replay", "user_id": user, "bot_id": bot, "team": "Replay", "team_id": "T0REPLAY" });
    let mut response = reply(StatusCode::OK, &body);
    response.headers_mut().insert(
        "x-oauth-scopes",
        axum::http::HeaderValue::from_static(SCOPES),
    );
    response
}

/// The root with its counts, which are worked out unless they were recorded.
fn root_of(thread: &RecordedThread) -> Option<Box<RawValue>> {
    let root = thread.find(thread.thread.root)?;
    let mut value = root.value();
    let replies = || {
        thread
            .messages
            .iter()
            .filter_map(|message| message.id)
            .filter(|&id| id != thread.thread.root)
    };
    let (Some(latest), None, Some(fields)) = (
        replies().next_back(),
        value.get("reply_count").cloned(),
        value.as_object_mut(),
    ) else {
        return Some(root.raw.clone());
    };
    fields.extend(
        [
            ("thread_ts", json!(thread.thread.root)),
            ("reply_count", json!(replies().count())),
            ("latest_reply", json!(latest)),
        ]
        .map(|(key, value)| (key.to_owned(), value)),
    );
    serde_json::value::to_raw_value(&value).ok()
}

fn replies(
    stage: &Stage,
    channel: &str,
    ts: &str,
    params: &Params,
) -> Result<Response, &'static str> {
    let ts = MessageId::on(Platform::Slack, ts).ok_or("thread_not_found")?;
    let Some(thread) = stage.threads.get(&(channel.into(), ts)) else {
        stage
            .in_channel(channel)
            .next()
            .ok_or("channel_not_found")?;
        let reply = stage
            .in_channel(channel)
            .find_map(|thread| thread.find(ts))
            .ok_or("thread_not_found")?;
        return Ok(listing(vec![&reply.raw], None));
    };
    let replies: Vec<&RawMessage> = thread
        .messages
        .iter()
        .filter(|message| message.id != Some(ts))
        .collect();
    let (page, next) = page(
        replies,
        |message| message.id,
        params,
        stage.paging.size,
        stage.paging.newest_first,
    )?;
    let root =
        root_of(thread).filter(|_| !(stage.paging.root_once && params.contains_key("cursor")));
    Ok(listing(
        root.iter()
            .chain(page.into_iter().map(|message| &message.raw))
            .map(|raw| &**raw)
            .collect(),
        next,
    ))
}

fn history(stage: &Stage, channel: &str, params: &Params) -> Result<Response, &'static str> {
    stage
        .in_channel(channel)
        .next()
        .ok_or("channel_not_found")?;
    let (page, next) = page(
        stage.in_channel(channel).collect(),
        |recorded| Some(recorded.thread.root),
        params,
        stage.paging.size,
        true,
    )?;
    let roots: Vec<Box<RawValue>> = page.into_iter().rev().filter_map(root_of).collect();
    Ok(listing(roots.iter().map(|raw| &**raw).collect(), next))
}

/// One page of items that are in order, and the id at which the next starts.
fn page<T>(
    items: Vec<T>,
    id: fn(&T) -> Option<MessageId>,
    params: &Params,
    most: usize,
    backwards: bool,
) -> Result<(Vec<T>, Option<MessageId>), &'static str> {
    let bound = |name: &str| MessageId::on(Platform::Slack, params.get(name)?);
    let inclusive = params
        .get("inclusive")
        .is_some_and(|flag| flag == "true" || flag == "1");
    let cursor = params
        .get("cursor")
        .filter(|cursor| !cursor.is_empty())
        .map(|_| bound("cursor").ok_or("invalid_cursor"))
        .transpose()?;
    let (oldest, latest) = (bound("oldest"), bound("latest"));
    let (nameless, mut items): (Vec<T>, Vec<T>) =
        items.into_iter().partition(|item| id(item).is_none());
    items.retain(|item| {
        let id = id(item);
        let in_window = (id > oldest && (latest.is_none() || id < latest))
            || (inclusive && [oldest, latest].contains(&id));
        in_window
            && (cursor.is_none()
                || if backwards {
                    id <= cursor
                } else {
                    id >= cursor
                })
    });
    let asked = params
        .get("limit")
        .and_then(|limit| limit.parse().ok())
        .filter(|&limit| limit > 0)
        .unwrap_or(1000);
    let size = most.min(asked).min(items.len());
    let (mut page, next) = if backwards {
        let page = items.split_off(items.len() - size);
        (page, items.last().and_then(id))
    } else {
        let next = items.get(size).and_then(id);
        items.truncate(size);
        (items, next)
    };
    page.extend(nameless.into_iter().filter(|_| cursor.is_none()));
    Ok((page, next))
}

fn listing(messages: Vec<&RawValue>, next: Option<MessageId>) -> Response {
    #[derive(Serialize)]
    struct Listing<'a> {
        ok: bool,
        messages: Vec<&'a RawValue>,
        has_more: bool,
        response_metadata: Value,
    }
    let response_metadata =
        json!({ "next_cursor": next.map(|id| id.to_string()).unwrap_or_default() });
    reply(
        StatusCode::OK,
        &Listing {
            ok: true,
            messages,
            has_more: next.is_some(),
            response_metadata,
        },
    )
}
