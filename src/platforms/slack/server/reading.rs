//! `conversations.replies` and `conversations.history`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::{ErrorName, in_channel};
use crate::{
    core::SortKey,
    platforms::{
        adapter::{
            recording::{RawMessage, RecordedThread},
            stage::{Reply, Stage, StageRequest},
        },
        slack::{
            KEY,
            ids::{Address, Ts, path_of_thread},
            message,
        },
    },
};

/// The root with its counts, which are worked out unless they were recorded.
fn root_of(thread: &RecordedThread) -> Option<RawMessage> {
    let ts = Address::of(&thread.thread).root?;
    let mut root = thread.find(&ts.id())?.clone();
    let replies = || {
        thread
            .messages
            .iter()
            .filter(|message| message.order != root.order)
            .filter_map(|message| message.id.as_ref())
    };
    let (count, latest) = (replies().count(), replies().next_back().cloned());
    if root.value().get("reply_count").is_none() {
        match latest {
            Some(latest) => root.change(|fields| {
                fields.insert("thread_ts".into(), ts.to_string().into());
                fields.insert("reply_count".into(), count.into());
                fields.insert("latest_reply".into(), json!(latest));
            }),
            None if root.value().get("thread_ts").is_some() => {
                root.change(|fields| _ = fields.shift_remove("thread_ts"))
            }
            None => {}
        }
    }
    Some(root)
}

pub fn replies(stage: &Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let channel = request.param("channel");
    let ts = Ts::parse(&request.param("ts")).ok_or("thread_not_found")?;
    let Some(thread) = stage.get(KEY, &path_of_thread(&channel, ts)) else {
        in_channel(stage, &channel)
            .next()
            .ok_or("channel_not_found")?;
        let message = in_channel(stage, &channel)
            .find_map(|thread| thread.find(&ts.id()))
            .ok_or("thread_not_found")?;
        return Ok(listing([message], None));
    };
    if thread.messages.is_empty() {
        return Err("thread_not_found");
    }
    let replies = thread
        .messages
        .iter()
        .filter(|message| message.order != Some(ts.order()));
    let page = cut_page(
        replies.collect(),
        request,
        stage.paging.size,
        stage.paging.newest_first,
    )?;
    let is_later_page = !request.param("cursor").is_empty();
    let root = root_of(thread).filter(|_| !(stage.paging.root_once && is_later_page));
    Ok(listing(root.iter().chain(page.messages), page.next))
}

pub fn history(stage: &Stage, request: &StageRequest) -> Result<Reply, ErrorName> {
    let channel = request.param("channel");
    in_channel(stage, &channel)
        .next()
        .ok_or("channel_not_found")?;
    let own = stage
        .get(KEY, &channel)
        .into_iter()
        .flat_map(|recorded| &recorded.messages);
    let roots: Vec<RawMessage> = in_channel(stage, &channel).filter_map(root_of).collect();
    let replies = in_channel(stage, &channel).flat_map(|recorded| &recorded.messages);
    let broadcasts = replies.filter(|reply| {
        reply.raw.get().contains("_broadcast") && message::is_broadcast(&reply.value())
    });
    // A thread's own recording has the root's current counts, so it comes last and wins.
    let top_level: BTreeMap<_, _> = own
        .chain(broadcasts)
        .chain(&roots)
        .map(|message| (message.order, message))
        .collect();
    let page = cut_page(
        top_level.into_values().collect(),
        request,
        stage.paging.size,
        true,
    )?;
    Ok(listing(page.messages.into_iter().rev(), page.next))
}

struct ServedPage<'a> {
    /// Oldest first.
    messages: Vec<&'a RawMessage>,
    /// The place at which the next page starts.
    next: Option<SortKey>,
}

fn cut_page<'a>(
    messages: Vec<&'a RawMessage>,
    request: &StageRequest,
    most: usize,
    backwards: bool,
) -> Result<ServedPage<'a>, ErrorName> {
    let bound = |name: &str| Ts::parse(&request.param(name)).map(Ts::order);
    let (mut from, mut through) = (SortKey::START, SortKey::END);
    let is_inclusive = matches!(request.param("inclusive").as_str(), "true" | "1");
    if let Some(oldest) = bound("oldest") {
        from = if is_inclusive {
            oldest
        } else {
            oldest.just_after()
        };
    }
    if let Some(latest) = bound("latest") {
        through = if is_inclusive {
            latest
        } else {
            latest.just_before()
        };
    }
    let is_first_page = request.param("cursor").is_empty();
    if !is_first_page {
        *(if backwards { &mut through } else { &mut from }) =
            bound("cursor").ok_or("invalid_cursor")?;
    }

    let (without_id, mut messages): (Vec<_>, Vec<_>) = messages
        .into_iter()
        .partition(|message| message.order.is_none());
    messages.retain(|message| {
        message
            .order
            .is_some_and(|order| (from..=through).contains(&order))
    });
    let limit = request
        .param("limit")
        .parse()
        .ok()
        .filter(|&limit| limit > 0)
        .unwrap_or(1000);
    let size = most.min(limit).min(messages.len());
    let mut page = if backwards {
        let page = messages.split_off(messages.len() - size);
        ServedPage {
            messages: page,
            next: messages.last().and_then(|message| message.order),
        }
    } else {
        let next = messages.get(size).and_then(|message| message.order);
        messages.truncate(size);
        ServedPage { messages, next }
    };
    if is_first_page {
        page.messages.extend(without_id);
    }
    Ok(page)
}

fn listing<'a>(messages: impl IntoIterator<Item = &'a RawMessage>, next: Option<SortKey>) -> Reply {
    #[derive(Serialize)]
    struct MessagesAnswer<'a> {
        ok: bool,
        messages: Vec<&'a RawValue>,
        has_more: bool,
        response_metadata: Value,
    }
    let cursor = next
        .map(|order| Ts::at(order).to_string())
        .unwrap_or_default();
    Reply::ok(&MessagesAnswer {
        ok: true,
        messages: messages.into_iter().map(|message| &*message.raw).collect(),
        has_more: next.is_some(),
        response_metadata: json!({ "next_cursor": cursor }),
    })
}
