//! Pages of a Slack thread or channel.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    api::{self, HISTORY, Messages, REPLIES},
    ids::{Address, Ts},
    message,
    workspace::Workspace,
};
use crate::{
    clock,
    core::{
        Listing, MessageId, Page, Post, Reason, ReasonCode, SortKey, ThreadRef,
        channel_walk::Backward,
        json::{Json, lenient},
    },
    http::Context,
    platforms::adapter::{
        names::{Names, Patience},
        source::{NextToken, ReadError, Source},
    },
};

const REPLIES_PAGE: usize = 1000;
const HISTORY_PAGE: usize = 999;
/// Empty pages are normal, but not this many in a row.
const MOST_EMPTY_PAGES: usize = 50;
/// Later than any message, even if our clock is behind Slack's.
const A_YEAR: i64 = 365 * 86_400_000;

/// A page of replies, and the root if the page has it.
struct Replies {
    answer: Messages,
    root: Option<Value>,
}

fn parse_replies(body: &str, root: Ts) -> serde_json::Result<Replies> {
    #[derive(Deserialize)]
    struct Stamped<'a> {
        ts: &'a str,
    }
    let answer: Messages = serde_json::from_str(body)?;
    let is_root = |raw: &RawValue| {
        serde_json::from_str::<Stamped>(raw.get())
            .is_ok_and(|message| Ts::parse(message.ts) == Some(root))
    };
    let root = answer
        .messages
        .iter()
        .find(|raw| is_root(raw))
        .map(|raw| lenient(raw).0);
    Ok(Replies { answer, root })
}

pub async fn thread_page(
    workspace: &Workspace,
    thread: &ThreadRef,
    after: Option<SortKey>,
    token: Option<&str>,
    next_token: &NextToken,
    cx: &Context,
) -> Result<Page, ReadError> {
    workspace.identity(cx).await?;
    let address = Address::of(thread);
    let no_root = || Reason::new(ReasonCode::NotAThread, format!("{thread} has no root"));
    let root_ts = address.root.ok_or_else(no_root)?;
    let oldest = after.filter(|&after| after > SortKey::START).map(Ts::at);

    let mut form = vec![
        ("channel", address.channel.to_owned()),
        ("ts", root_ts.to_string()),
        ("limit", REPLIES_PAGE.to_string()),
    ];
    form.extend(oldest.map(|oldest| ("oldest", oldest.to_string())));
    form.extend(token.map(|token| ("cursor", token.to_owned())));
    let body = match workspace.api.post(REPLIES, &form, cx).await {
        Err(reason) if reason == api::expired_cursor() && token.is_some() => {
            return Err(ReadError::Expired);
        }
        // Slack says this only of a channel that it would let us read.
        Err(reason) if reason == api::no_such_thread() => return Err(ReadError::Gone(reason)),
        body => body?,
    };
    let Replies { answer, root } = workspace
        .transport()
        .parse(body, move |body| parse_replies(body, root_ts))
        .await?;

    let real_root = root
        .as_ref()
        .and_then(|root| Ts::in_field(root, "thread_ts"));
    if real_root.is_some_and(|real_root| real_root != root_ts) {
        return Err(ReadError::Moved(
            thread.with_path(
                &Address {
                    root: real_root,
                    ..address
                }
                .to_string(),
            ),
        ));
    }
    let next = answer.next_cursor();
    // The first page's names are looked up before another page can ask for the same ones.
    if token.is_some() {
        next_token.tell(next.as_deref());
    }
    if answer.messages.is_empty() && oldest.is_none() && token.is_none() && next.is_none() {
        let advice = "Slack sent a thread without even its root; try later";
        return Err(Reason::new(ReasonCode::Unreadable, advice).into());
    }

    let (cut_short, hides_messages) = (answer.cut_short(), answer.is_limited == true);
    let page = render(workspace, thread, answer.messages, Patience::Brief, cx).await?;
    Ok(Page {
        next,
        stats: root.as_ref().map(api::stats_of),
        defect: page.defect.clone().or(cut_short),
        promises_root: true,
        hides_messages,
        ..page
    })
}

pub async fn channel_page(
    workspace: &Workspace,
    channel: &ThreadRef,
    range: &Backward,
    cx: &Context,
) -> Result<Page, Reason> {
    workspace.identity(cx).await?;
    // With `oldest` alone, Slack may page from the old end.
    let latest = range
        .before
        .map_or_else(|| Ts::end_of(clock::now() + A_YEAR), Ts::at);
    let mut form = vec![
        ("channel", Address::of(channel).channel.to_owned()),
        ("limit", range.limit.clamp(1, HISTORY_PAGE).to_string()),
        ("latest", latest.to_string()),
    ];
    if range.from > SortKey::START {
        form.push(("oldest", Ts::at(range.from.just_before()).to_string()));
    }

    let mut cursor = None;
    for _ in 0..MOST_EMPTY_PAGES {
        let form: Vec<_> = form
            .iter()
            .cloned()
            .chain(cursor.map(|cursor| ("cursor", cursor)))
            .collect();
        let answer: Messages = workspace.api.call(HISTORY, &form, cx).await?;
        cursor = answer.next_cursor();
        let has_more = cursor.is_some() || answer.has_more == true;
        let (cut_short, hides_messages) = (answer.cut_short(), answer.is_limited == true);
        let mut page = render(workspace, channel, answer.messages, Patience::Brief, cx).await?;
        page.posts.retain(|post| post.listing != Listing::Unlisted);
        if !page.posts.is_empty() || page.defect.is_some() || !has_more {
            let next = (has_more && !page.posts.is_empty()).then(|| cursor.unwrap_or_default());
            return Ok(Page {
                next,
                hides_messages,
                ..page
            });
        }
        if let Some(reason) = cut_short {
            return Err(reason);
        }
    }
    Err(Reason::new(
        ReasonCode::Unreadable,
        "Slack's pages are empty and never end; try later",
    ))
}

pub async fn lead_in(
    workspace: &Workspace,
    thread: &ThreadRef,
    count: usize,
    cx: &Context,
) -> Result<Vec<Post>, Reason> {
    let address = Address::of(thread);
    let channel = thread.with_path(address.channel);
    let mut before = address.root.map(Ts::order);
    let mut posts = Vec::new();
    while posts.len() < count && before.is_some() {
        let range = Backward {
            from: SortKey::START,
            before,
            limit: count - posts.len(),
            token: None,
        };
        let page = channel_page(workspace, &channel, &range, cx).await?;
        let oldest = page.posts.iter().map(|post| post.order).min();
        before = oldest.filter(|&oldest| page.next.is_some() && Some(oldest) != before);
        posts.extend(page.posts);
    }
    Ok(posts)
}

/// Asked for a reply's `ts`, Slack gives that reply alone. For a root it gives the root first.
pub async fn message(
    workspace: &Workspace,
    thread: &ThreadRef,
    id: &MessageId,
    cx: &Context,
) -> Result<Option<Post>, Reason> {
    let form = [
        ("channel", Address::of(thread).channel.to_owned()),
        ("ts", id.to_string()),
        ("limit", "1".into()),
    ];
    let answer: Messages = match workspace.api.call(REPLIES, &form, cx).await {
        Err(reason) if reason == api::no_such_thread() => return Ok(None),
        answer => answer?,
    };
    let page = render(workspace, thread, answer.messages, Patience::Brief, cx).await?;
    // Only Slack's word that the message is gone counts, and never a list that lacks it.
    let advice = format!("Slack neither gave the message {id} nor said that it is gone; try later");
    let post = page.posts.into_iter().find(|post| post.id == *id);
    post.map(Some)
        .ok_or_else(|| Reason::new(ReasonCode::Unreadable, advice))
}

pub async fn render(
    workspace: &Workspace,
    thread: &ThreadRef,
    raw: Vec<Box<RawValue>>,
    patience: Patience,
    cx: &Context,
) -> Result<Page, Reason> {
    let (identity, thread) = (workspace.identity(cx).await?, thread.clone());
    let read = move |raw: &Value, names: &mut Names| message::read(raw, &thread, &identity, names);
    workspace
        .names
        .render(raw, patience, cx, read, |id, cx| look_up(workspace, id, cx))
        .await
}

pub async fn look_up(
    workspace: &Workspace,
    id: String,
    cx: Context,
) -> Result<Option<String>, Reason> {
    let (method, kind) = match id.as_bytes().first() {
        Some(b'U' | b'W') => ("users.info", "user"),
        Some(b'B') => ("bots.info", "bot"),
        Some(b'C' | b'G') => ("conversations.info", "channel"),
        Some(b'S') => return group_handle(workspace, &id, &cx).await,
        _ => return Ok(None),
    };
    let answer: Value = workspace.api.call(method, &[(kind, id)], &cx).await?;
    Ok(message::display_name(&answer[kind]).map(str::to_owned))
}

async fn group_handle(
    workspace: &Workspace,
    id: &str,
    cx: &Context,
) -> Result<Option<String>, Reason> {
    let form = [("include_disabled", "true".to_owned())];
    let answer: Value = match workspace.api.call("usergroups.list", &form, cx).await {
        // The scope is optional, and some plans have no groups.
        Err(reason) if !reason.code.is_passing() => return Ok(None),
        answer => answer?,
    };
    let handle = |group: &Value| group.first(&["handle", "name"]).map(str::to_owned);
    Ok(answer
        .list("usergroups")
        .iter()
        .find(|group| group["id"] == id)
        .and_then(handle))
}

impl Messages {
    fn cut_short(&self) -> Option<Reason> {
        let has_cursor = self.response_metadata.first(&["next_cursor"]).is_some();
        let advice = "Slack has more messages but gave no cursor to them; try later";
        (self.has_more == true && !has_cursor).then(|| Reason::new(ReasonCode::Unreadable, advice))
    }
}
