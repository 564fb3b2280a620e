//! Turns placed events into posts, with their authors' names and what they answer.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, value::RawValue};

use super::{
    ids,
    message::{self, ENCRYPTED},
    reading::Reader,
    timeline::{Event, EventChunk},
};
use crate::{
    core::{MessageId, Page, Post, Reason, ReasonCode, SortKey},
    platforms::adapter::names::{Names, Patience, unnamed_originals},
};

/// A reply does not bring along what it answers. For one page, this many of those are fetched.
const MOST_FETCHED_QUOTES: usize = 25;
const QUOTES_AT_ONCE: usize = 4;

impl Reader<'_> {
    /// Renders the wanted events. The rest of the chunk only serves for quotations.
    pub async fn render(
        &self,
        chunk: &EventChunk,
        is_wanted: impl Fn(&Event) -> bool,
    ) -> Result<Page, Reason> {
        self.render_with(chunk, is_wanted, MOST_FETCHED_QUOTES)
            .await
    }

    pub async fn render_with(
        &self,
        chunk: &EventChunk,
        is_wanted: impl Fn(&Event) -> bool,
        most_fetched_quotes: usize,
    ) -> Result<Page, Reason> {
        let Self {
            homeserver,
            timeline,
            ..
        } = self;
        if chunk
            .events
            .iter()
            .any(|event| event.value["type"] == ENCRYPTED)
        {
            // Encryption may have been turned on since we last asked.
            homeserver
                .check_room(timeline.address.room, timeline.cx)
                .await?;
        }
        homeserver.edits.look_for_bundled(&chunk.events);
        let wanted: Vec<&Event> = chunk
            .events
            .iter()
            .filter(|event| is_wanted(event))
            .collect();
        let mut page = self.read_events(&wanted).await?;
        self.add_quotes(&mut page.posts, chunk, most_fetched_quotes)
            .await?;

        let advice =
            "Matrix sent an event without an id; the rest was kept, and the next sync tries again";
        page.defect = chunk
            .is_damaged
            .then(|| Reason::new(ReasonCode::Unreadable, advice));
        Ok(page)
    }

    /// Reads posts again that lacked a name.
    pub async fn fill_names(&self, posts: &[Post]) -> Result<Vec<Post>, Reason> {
        let orders = posts
            .iter()
            .map(|post| (post.id.clone(), post.order))
            .collect();
        let page = self
            .read(unnamed_originals(posts), orders, Patience::UntilDeadline)
            .await?;
        let earlier: HashMap<&MessageId, &Post> =
            posts.iter().map(|post| (&post.id, post)).collect();
        let with_quote = |post: Post| Post {
            answered: earlier
                .get(&post.id)
                .and_then(|earlier| earlier.answered.clone()),
            ..post
        };
        Ok(page.posts.into_iter().map(with_quote).collect())
    }

    async fn add_quotes(
        &self,
        posts: &mut [Post],
        chunk: &EventChunk,
        most_fetched: usize,
    ) -> Result<(), Reason> {
        let mut answered = HashSet::new();
        let mut missing = Vec::new();
        let at_hand: HashSet<&MessageId> = chunk.events.iter().map(|event| &event.id).collect();
        for id in posts.iter().rev().filter_map(|post| post.reply_to.as_ref()) {
            if answered.insert(id.clone()) && !at_hand.contains(id) {
                missing.push(id.clone());
            }
        }
        if answered.is_empty() {
            return Ok(());
        }
        missing.truncate(most_fetched);
        let fetch = |id: MessageId| async move {
            match self.event(&id).await {
                // It may be from before the bot joined.
                Err(reason) if reason.code == ReasonCode::Forbidden => Ok(None),
                event => event,
            }
        };
        let fetched: Vec<Option<Event>> = futures::stream::iter(missing)
            .map(fetch)
            .buffer_unordered(QUOTES_AT_ONCE)
            .try_collect()
            .await?;

        let events = chunk.events.iter().chain(fetched.iter().flatten());
        let quoted: Vec<&Event> = events
            .filter(|event| answered.contains(&event.id) && !ids::is_redacted(&event.value))
            .collect();
        let quoted = self.read_events(&quoted).await?.posts;
        let by_id: HashMap<&MessageId, &Post> =
            quoted.iter().map(|post| (&post.id, post)).collect();
        for post in posts {
            let answered = post.reply_to.as_ref().and_then(|id| by_id.get(id));
            post.answered = answered.map(|&answered| Box::new(answered.clone()));
        }
        Ok(())
    }

    async fn read_events(&self, events: &[&Event]) -> Result<Page, Reason> {
        let raw = self.with_edits(events).await?;
        let orders = events
            .iter()
            .map(|event| (event.id.clone(), event.order))
            .collect();
        self.read(raw, orders, Patience::Brief).await
    }

    /// The events, each with its newest edit.
    async fn with_edits(&self, events: &[&Event]) -> Result<Vec<Box<RawValue>>, Reason> {
        let edits = &self.homeserver.edits;
        edits.look_for_bundled(events.iter().copied());
        if !events.is_empty() && !edits.are_bundled() {
            let scan = self
                .scan
                .get_or_try_init(|| edits.catch_up(self.timeline, None))
                .await?;
            edits.cover(scan, self.timeline, events).await?;
            if !edits.are_bundled() {
                return Ok(events.iter().map(|event| scan.with_edit(event)).collect());
            }
        }
        Ok(events.iter().map(|event| event.raw.clone()).collect())
    }

    async fn read(
        &self,
        raw: Vec<Box<RawValue>>,
        orders: HashMap<MessageId, SortKey>,
        patience: Patience,
    ) -> Result<Page, Reason> {
        let surroundings = self.surroundings.clone();
        let read = move |event: &Value, names: &mut Names| {
            message::read(
                event,
                *orders.get(&ids::id_of(event)?)?,
                &surroundings,
                names,
            )
        };
        let homeserver = self.homeserver;
        let look_up = |key, cx| homeserver.display_name(key, cx);
        homeserver
            .names
            .render(raw, patience, self.timeline.cx, read, look_up)
            .await
    }
}
