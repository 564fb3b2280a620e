//! Pages of a Slack thread or channel.

use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    api::{self, Messages},
    directory,
    ids::{Address, Ts, path_of_thread},
    message, methods,
    workspace::Workspace,
};
use crate::{
    clock,
    core::{
        Accounting, MessageId, Page, Post, Reason, ReasonCode, Sign, SortKey, ThreadRef,
        channel_walk::Backward, json::lenient,
    },
    http::Context,
    platforms::adapter::{
        names::{Names, Patience},
        source::{Identity, NextToken, ReadError, Source},
    },
};

const REPLIES_PAGE: u16 = 1000;
pub const HISTORY_PAGE: u16 = 999;
/// Empty pages are normal, but not this many in a row.
const MOST_EMPTY_PAGES: usize = 50;
/// Added to the present, it gives a `latest` after every message, even if our clock is behind
/// Slack's.
pub const A_YEAR: i64 = 365 * 86_400_000;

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

    let request = methods::replies(address.channel, root_ts, REPLIES_PAGE)
        .opt_oldest(oldest.map(Into::into))
        .opt_cursor(token.map(Into::into));
    let body = match workspace.api.post(&request, cx).await {
        Err(reason) if reason.has(Sign::BadParameters) && token.is_some() => {
            return Err(ReadError::Expired);
        }
        Err(reason) if reason.has(Sign::Gone) => return Err(ReadError::Gone(reason)),
        body => body?,
    };
    let Replies { answer, root } = workspace
        .transport()
        .parse(body, move |body| parse_replies(body, root_ts))
        .await?;

    let real_root = root
        .as_ref()
        .and_then(|root| Ts::in_field(root, "thread_ts"));
    if let Some(real_root) = real_root.filter(|&real_root| real_root != root_ts) {
        let path = path_of_thread(address.channel, real_root);
        return Err(ReadError::Moved(thread.with_path(&path)));
    }
    let next = answer.next_cursor();
    // The second page is not fetched early. It would look up the same names as the first.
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
    let oldest = (range.from > SortKey::START).then(|| Ts::at(range.from.just_before()));
    let limit = u16::try_from(range.limit)
        .unwrap_or(u16::MAX)
        .clamp(1, HISTORY_PAGE);
    let mut request = methods::history(Address::of(channel).channel, limit)
        .with_latest(latest.into())
        .opt_oldest(oldest.map(Into::into));

    for _ in 0..MOST_EMPTY_PAGES {
        let answer: Messages = workspace.api.call(&request, cx).await?;
        let cursor = answer.next_cursor();
        request.cursor = cursor.clone().map(Into::into);
        let has_more = cursor.is_some() || answer.has_more == true;
        let (cut_short, hides_messages) = (answer.cut_short(), answer.is_limited == true);
        let mut page = render(workspace, channel, answer.messages, Patience::Brief, cx).await?;
        page.posts
            .retain(|post| post.listing != Accounting::Unlisted);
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
    let request = methods::replies(Address::of(thread).channel, id.as_str(), 1);
    let answer: Messages = match workspace.api.call(&request, cx).await {
        Err(reason) if reason.has(Sign::Gone) => return Ok(None),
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
    render_as(
        workspace,
        workspace.identity(cx).await?,
        thread,
        raw,
        patience,
        cx,
    )
    .await
}

pub async fn render_as(
    workspace: &Workspace,
    identity: Arc<Identity>,
    thread: &ThreadRef,
    raw: Vec<Box<RawValue>>,
    patience: Patience,
    cx: &Context,
) -> Result<Page, Reason> {
    let (thread, team) = (thread.clone(), Arc::new(OnceLock::new()));
    let first_team = team.clone();
    let read = move |raw: &Value, names: &mut Names| {
        if first_team.get().is_none()
            && let Some(id) = directory::team_of(raw)
        {
            first_team.get_or_init(|| id.into());
        }
        message::read(raw, &thread, &identity, names)
    };
    let look_up = |id, cx| directory::name_of(&workspace.api, id, team.get().cloned(), cx);
    workspace
        .names
        .render(raw, patience, cx, read, look_up)
        .await
}

impl Messages {
    /// The defect of a page that has no cursor, though Slack says that it has more.
    pub fn cut_short(&self) -> Option<Reason> {
        let has_cursor = self.next_cursor().is_some();
        let advice = "Slack has more messages but gave no cursor to them; try later";
        (self.has_more == true && !has_cursor).then(|| Reason::new(ReasonCode::Unreadable, advice))
    }
}
