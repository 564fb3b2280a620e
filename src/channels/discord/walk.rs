//! One page of a Discord thread, with its root and without being fooled by the two silent failures.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{Discord, api, api::Endpoint, message, missing_intent, place_of, snowflake, tally_of};
use crate::{
    channels::{Call, Channel, Json, Page, PageRequest, Place, Tally, lenient, names::Names},
    model::{MessageId, Reason, ReasonCode},
};

const PAGE: usize = 100;
const DIRECT_TYPES: [u64; 2] = [1, 3];
const THREAD_TYPES: [u64; 3] = [10, 11, 12];
const PRIVATE_THREAD: u64 = 12;

/// The page token: all that a later page needs, so that the channel is asked about only once.
#[derive(Serialize, Deserialize)]
struct Progress {
    after: Option<MessageId>,
    tally: Tally,
    /// None in a DM.
    place: Option<Place>,
}

pub async fn page(discord: &Discord, request: &PageRequest, call: &Call) -> Result<Page, Reason> {
    let identity = discord.identity(call).await?;
    let thread = request.thread.root;
    let (progress, channel) = match request
        .token
        .as_deref()
        .map(serde_json::from_str::<Progress>)
    {
        Some(Ok(progress)) => (progress, None),
        Some(Err(_)) => {
            return Ok(Page {
                expired: true,
                ..Page::default()
            });
        }
        None => {
            let channel = thread_channel(discord, thread, call).await?;
            (
                Progress {
                    after: request.after,
                    tally: tally_of(&channel),
                    place: place_of(&channel),
                },
                Some(channel),
            )
        }
    };
    let query = [
        ("limit", PAGE.to_string()),
        (
            "after",
            progress
                .after
                .map_or_else(|| "0".into(), |id| id.to_string()),
        ),
    ];
    let mut raw: Vec<Box<RawValue>> =
        api::get(&discord.transport, Endpoint::Messages(thread), &query, call).await?;
    if raw.is_empty() && progress.place.is_some() {
        check_silence(discord, thread, &progress, call).await?;
    }
    let mut messages: Vec<Value> = raw.iter().map(|raw| lenient(raw).0).collect();
    let newest = messages
        .iter()
        .filter_map(|message| snowflake(message, "id"))
        .max()
        .filter(|&id| Some(id) > progress.after);
    let has_more = newest.is_some() && (raw.len() >= PAGE || newest < progress.tally.latest);

    let mut page = Page {
        tally: Some(progress.tally),
        place: progress.place,
        ..Page::default()
    };
    let holds_root = messages
        .iter()
        .any(|message| snowflake(message, "id") == Some(thread));
    let title = channel
        .as_ref()
        .filter(|_| holds_root)
        .map(|channel| channel.text("name").to_owned());
    if let (Some(channel), Some(place), None, false) =
        (&channel, progress.place, request.after, holds_root)
    {
        match starter(discord, channel, place, thread, &messages, call).await {
            Ok(Some(root)) => {
                messages.push(lenient(&root).0);
                raw.push(root);
            }
            Ok(None) => {}
            Err(reason) => {
                page.gap = Some(Reason::new(
                    reason.code,
                    format!("cannot fetch the root: {}", reason.message),
                ))
            }
        }
    }
    let may_be_blanked = progress.place.is_some()
        && messages
            .iter()
            .any(|raw| message::may_be_blanked(raw, &identity));
    if may_be_blanked && !discord.has_content_intent(call).await? {
        return Err(missing_intent());
    }

    let read = move |raw: &Value, names: &mut Names| {
        super::read_message(raw, thread, title.as_deref(), &identity, names)
    };
    let guild = progress.place.map(|place| place.guild);
    let rendered = discord
        .names
        .render(raw, call, read, |key, call| {
            discord.look_up(key, guild, call)
        })
        .await?;
    Ok(Page {
        posts: rendered.posts,
        next: has_more
            .then(|| {
                serde_json::to_string(&Progress {
                    after: newest,
                    ..progress
                })
                .ok()
            })
            .flatten(),
        gap: page.gap.take().or(rendered.gap),
        raw_messages: rendered.raw,
        raw_channel: channel,
        ..page
    })
}

async fn thread_channel(
    discord: &Discord,
    thread: MessageId,
    call: &Call,
) -> Result<Value, Reason> {
    let channel = discord.get(Endpoint::Channel(thread), call).await?;
    match channel["type"].as_u64() {
        Some(kind) if DIRECT_TYPES.contains(&kind) || THREAD_TYPES.contains(&kind) => Ok(channel),
        Some(_) => Err(Reason::new(
            ReasonCode::NotAThread,
            format!("{thread} is an ordinary channel; name a thread, a forum post or a DM"),
        )),
        None => Err(Reason::new(
            ReasonCode::Unreadable,
            "the answer is not a Discord channel; check base_url and any proxy",
        )),
    }
}

/// Without Read Message History, Discord lists nothing and says 200. Asking for one message by its id tells the truth.
async fn check_silence(
    discord: &Discord,
    thread: MessageId,
    progress: &Progress,
    call: &Call,
) -> Result<(), Reason> {
    let advice = "Discord lists no messages in a thread that has some; give the bot Read Message History in the parent channel";
    let forbidden = Reason::new(ReasonCode::Forbidden, advice);
    if progress.after.is_none() && progress.tally.replies > Some(0) {
        return Err(forbidden);
    }
    let Some(id) = progress
        .tally
        .latest
        .filter(|&latest| Some(latest) > progress.after)
    else {
        return Ok(());
    };
    match discord
        .get(
            Endpoint::Message {
                channel: thread,
                id,
            },
            call,
        )
        .await
    {
        Err(reason) if reason.code == ReasonCode::NotFound => Ok(()),
        Err(reason) if reason.code != ReasonCode::Forbidden => Err(reason),
        _ => Err(forbidden),
    }
}

/// The message in the parent channel that the thread was opened on, unless there is none or it was deleted.
async fn starter(
    discord: &Discord,
    channel: &Value,
    place: Place,
    thread: MessageId,
    messages: &[Value],
    call: &Call,
) -> Result<Option<Box<RawValue>>, Reason> {
    let pointer = messages
        .iter()
        .find(|message| message["type"] == message::STARTER_POINTER);
    match pointer.and_then(|pointer| pointer.get("referenced_message")) {
        Some(Value::Null) => return Ok(None),
        Some(root) if snowflake(root, "id") == Some(thread) => {
            return Ok(serde_json::value::to_raw_value(root).ok());
        }
        _ if channel["type"] == PRIVATE_THREAD => return Ok(None),
        _ => {}
    }
    match api::get(
        &discord.transport,
        Endpoint::Message {
            channel: place.parent,
            id: thread,
        },
        &[],
        call,
    )
    .await
    {
        Err(reason) if reason.code == ReasonCode::NotFound => Ok(None),
        root => root.map(Some),
    }
}
