//! One page of a session's history, or of its family's.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    HistoryMessage, Library, Scope, StoreKind,
    contents::check_page_size,
    family::Family,
    newest::NewestMessages,
    window::{MAX_TRANSCRIPTS, PartId, Window, WindowItem, name_all},
};
use crate::{
    core::{SessionKey, ThreadRef, time::Millis},
    error::{Error, Result},
};

pub struct HistoryPaging {
    pub limit: usize,
    pub offset: usize,
    pub include_family: bool,
    pub before: Option<String>,
}

/// The result of `chat.history`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct History {
    /// The session's key.
    pub session_key: String,
    /// Its active session.
    pub session_id: String,
    /// The store that has it.
    pub store: StoreKind,
    /// The agent that has it.
    pub agent_id: String,
    /// Its thread, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<ThreadRef>,
    /// Oldest first.
    pub messages: Vec<HistoryMessage>,
    /// Where resets fell among the messages.
    pub resets: Vec<Boundary>,
    /// There are earlier messages.
    pub has_more: bool,
    /// Pass it back to get the page before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
}

/// Where a reset fell among a page's messages.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Boundary {
    /// The number of this page's messages that came before the reset.
    pub index: usize,
    /// When it happened, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Millis>,
}

/// What `before` encodes. It names the window's end, so that all pages of one window read the same
/// transcripts and agree on where a repeated message first stands.
#[derive(Serialize, Deserialize)]
struct PageCursor {
    window_end: PartId,
    /// The part and line of the oldest message given so far. None if the window is a new one.
    anchor: Option<(PartId, u32)>,
}

impl PageCursor {
    fn decode(text: &str) -> Result<Self> {
        let json = URL_SAFE_NO_PAD.decode(text).map_err(|_| foreign_cursor())?;
        serde_json::from_slice(&json).map_err(|_| foreign_cursor())
    }

    fn encode(&self) -> String {
        URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).unwrap_or_default())
    }
}

fn foreign_cursor() -> Error {
    Error::invalid(
        "before is not a value that chat.history gave for this session; start again without it",
    )
}

/// What comes after the newest message of a window.
#[derive(Clone, Copy)]
enum WindowEnd {
    /// The session goes on, or an earlier page has shown the rest of the window.
    Open,
    /// A reset follows, because the earlier pages came from a later window.
    Reset,
}

impl Library {
    pub fn history(
        &self,
        key: &SessionKey,
        scope: &Scope,
        paging: &HistoryPaging,
    ) -> Result<History> {
        let cursor = paging
            .before
            .as_deref()
            .map(PageCursor::decode)
            .transpose()?;
        let family = self.family(key, scope, paging.include_family)?;
        let mut transcripts = name_all(family.readable());
        if let Some(PageCursor { window_end, .. }) = &cursor {
            let last = transcripts
                .iter()
                .position(|(id, _)| id.is_in_same_transcript(window_end))
                .ok_or_else(foreign_cursor)?;
            transcripts.truncate(last + 1);
            transcripts[last].0 = window_end.clone();
        } else if !paging.include_family && family.active.is_none() {
            transcripts.clear();
        }
        let size = if paging.include_family {
            MAX_TRANSCRIPTS
        } else {
            transcripts.drain(..transcripts.len().saturating_sub(1));
            1
        };
        let wants_newest =
            cursor.is_none() && !paging.include_family && !family.agent.hides_steps();
        if wants_newest
            && family.agent.store == StoreKind::Threadmend
            && let Some((active, _)) = transcripts.last()
            && let Some(NewestMessages {
                messages,
                more_before,
            }) = self.newest(&family, paging)?
        {
            let before = more_before.map(|line| PageCursor {
                window_end: active.first_part(),
                anchor: Some((active.first_part(), line)),
            });
            return Ok(History::new(&family, messages, Vec::new(), before));
        }

        let window = self.window(family.agent.store, transcripts, size)?;
        let mut items = window.items();
        items.retain(|item| !(family.agent.hides_steps() && item.first.message.is_step));

        let (end, window_end) = match &cursor {
            None => (items.len(), WindowEnd::Open),
            Some(PageCursor {
                anchor: Some((part, line)),
                ..
            }) => (window.find(&items, part, *line), WindowEnd::Open),
            Some(PageCursor { anchor: None, .. }) => (items.len(), WindowEnd::Reset),
        };
        let end = end.saturating_sub(paging.offset);
        let page = end.saturating_sub(paging.limit)..end;
        let before = cursor_before(&window, &items, page.start)
            .filter(|cursor| paging.include_family || cursor.anchor.is_some());

        check_page_size(
            items[page.clone()]
                .iter()
                .map(|item| u64::from(item.first.message.span.len))
                .sum(),
        )?;
        let mut messages = Vec::new();
        for item in &items[page.clone()] {
            messages.extend(self.unless_ours(family.agent.store, key, item.read())?);
        }
        if family.agent.hides_steps() {
            messages.iter_mut().for_each(HistoryMessage::hide_steps);
        }
        let resets = if paging.include_family {
            resets(&window, &items, page, window_end)
        } else {
            Vec::new()
        };
        Ok(History::new(&family, messages, resets, before))
    }
}

impl History {
    fn new(
        family: &Family,
        messages: Vec<HistoryMessage>,
        resets: Vec<Boundary>,
        before: Option<PageCursor>,
    ) -> Self {
        Self {
            session_key: family.key.clone(),
            session_id: family.session_id.clone(),
            store: family.agent.store,
            agent_id: family.agent.id.clone(),
            thread: family.thread.clone(),
            messages,
            resets,
            has_more: before.is_some(),
            before: before.as_ref().map(PageCursor::encode),
        }
    }
}

/// The cursor for the page that ends before the item `start`.
fn cursor_before(window: &Window, items: &[WindowItem], start: usize) -> Option<PageCursor> {
    match (items.get(start), window.parts.last()) {
        (Some(item), Some(last)) if start > 0 => Some(PageCursor {
            window_end: last.id.clone(),
            anchor: Some((window.parts[item.part].id.clone(), item.line())),
        }),
        _ => Some(PageCursor {
            window_end: window.previous.clone()?,
            anchor: None,
        }),
    }
}

/// A reset is marked on the page that holds the last message before it.
fn resets(
    window: &Window,
    items: &[WindowItem],
    page: Range<usize>,
    window_end: WindowEnd,
) -> Vec<Boundary> {
    let first_open_part = match (items.get(page.end), window_end) {
        (Some(next), _) => next.part,
        (None, WindowEnd::Open) => window.parts.len().saturating_sub(1),
        (None, WindowEnd::Reset) => window.parts.len(),
    };
    let first_part = match page.start {
        0 => 0,
        start => items.get(start).map_or(first_open_part, |item| item.part),
    };
    let boundary = |part: usize| Boundary {
        index: items[page.clone()].partition_point(|item| item.part <= part),
        at: window.parts[part].ended,
    };
    (first_part..first_open_part).map(boundary).collect()
}
