//! Finds a channel's changed threads among its server's active threads and its own archived ones.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::mpsc, time::Instant};

use super::{
    api::{self, Endpoint},
    bot::Bot,
    channel::{Channel, ChannelKind},
    ids::{Container, Snowflake},
    survey::listed_thread,
};
use crate::{
    clock,
    core::{
        Reason, ReasonCode, ThreadRef,
        json::Json,
        time::{self, Millis},
    },
    http::Context,
    platforms::adapter::source::{ListRequest, ListedThread, Source},
};

const MOST_PAGES: usize = 1000;
/// Allows for a clock that differs from Discord's.
const CLOCK_SLACK: Millis = 5 * 60_000;
const LONGEST_SHARED: Duration = Duration::from_secs(15);

/// What one listing leaves for the next.
pub struct Listings {
    /// For this long, a server's active threads serve all of its channels.
    shared_for: Duration,
    memory: Mutex<Memory>,
    /// A survey skips these, since they have no threads to list.
    pub voice_channels: Mutex<HashSet<Snowflake>>,
}

#[derive(Default)]
struct Memory {
    guild_of_channel: HashMap<Snowflake, Snowflake>,
    active_threads: HashMap<Snowflake, Arc<tokio::sync::Mutex<Option<ActiveThreads>>>>,
    /// When each channel's archive was last listed.
    archive_listed_at: HashMap<Snowflake, Millis>,
    /// Threads that are not active, and so cannot change without showing up in a listing again.
    dormant: HashSet<Snowflake>,
}

struct ActiveThreads {
    listed_at: Instant,
    threads: Result<Arc<[Channel]>, Reason>,
}

impl Listings {
    pub fn new(poll_interval: Duration) -> Self {
        Self {
            shared_for: (poll_interval / 2).min(LONGEST_SHARED),
            memory: Mutex::default(),
            voice_channels: Mutex::default(),
        }
    }

    pub fn learn(&self, container: Container) {
        self.memory
            .lock()
            .guild_of_channel
            .insert(container.parent, container.guild);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ThreadsListed {
    Active,
    Archived,
}

/// One listing of one channel.
struct ChannelScan<'a> {
    bot: &'a Bot,
    channel: Snowflake,
    discovers: bool,
    unseen: HashSet<Snowflake>,
    found: &'a mpsc::UnboundedSender<Vec<ListedThread>>,
}

pub async fn list(
    bot: &Bot,
    request: &ListRequest,
    found: &mpsc::UnboundedSender<Vec<ListedThread>>,
    cx: &Context,
) -> Result<Vec<ThreadRef>, Reason> {
    let Some(channel) = Snowflake::parse(&request.channel) else {
        return Ok(request.watched.clone());
    };
    let unseen = request
        .watched
        .iter()
        .filter_map(|thread| Snowflake::parse(thread.path()))
        .collect();
    let mut listing = ChannelScan {
        bot,
        channel,
        discovers: request.discover_since.is_some(),
        unseen,
        found,
    };

    let active = active_threads(bot, guild_of(bot, channel, cx).await?, cx).await?;
    listing.report(&active, ThreadsListed::Active);
    if listing.discovers || !listing.unseen.is_empty() {
        let since = request
            .discover_since
            .unwrap_or_else(|| listing.unseen.iter().map(|id| id.time()).min().unwrap_or(0));
        listing.list_archive(since, cx).await?;
    }

    // A thread that is in no listing was archived long ago, is private or was deleted. One direct
    // read settles it.
    let mut memory = bot.listings.memory.lock();
    let unsettled = listing
        .unseen
        .into_iter()
        .filter(|&id| memory.dormant.insert(id));
    Ok(unsettled
        .map(|id| bot.account().thread(&id.to_string()))
        .collect())
}

impl ChannelScan<'_> {
    fn report(&mut self, threads: &[Channel], which: ThreadsListed) {
        let mut listed = Vec::new();
        let mut memory = self.bot.listings.memory.lock();
        for thread in threads {
            let Some(id) = thread.id else { continue };
            let discoverable = self.discovers && thread.parent == Some(self.channel);
            if !self.unseen.remove(&id) && !discoverable {
                continue;
            }
            if which == ThreadsListed::Archived {
                memory.dormant.insert(id);
            } else {
                memory.dormant.remove(&id);
            }
            listed.extend(listed_thread(self.bot, thread).map(|listed| ListedThread {
                discoverable,
                ..listed
            }));
        }
        // The receiver has gone only if the daemon is stopping.
        self.found.send(listed).ok();
    }

    /// Lists the threads that were archived since the last look, newest first.
    async fn list_archive(&mut self, first_since: Millis, cx: &Context) -> Result<(), Reason> {
        let began = clock::now();
        let listed_at = self
            .bot
            .listings
            .memory
            .lock()
            .archive_listed_at
            .get(&self.channel)
            .copied();
        let since = listed_at.map_or(first_since, |listed_at| listed_at.min(began) - CLOCK_SLACK);

        let mut pages = ArchivePages::new(self.channel, since);
        while (self.discovers || !self.unseen.is_empty())
            && let Some(threads) = pages.next(self.bot, cx).await?
        {
            self.report(&threads, ThreadsListed::Archived);
        }
        self.bot
            .listings
            .memory
            .lock()
            .archive_listed_at
            .insert(self.channel, began);
        Ok(())
    }
}

/// A channel's public threads that were archived since some time, newest first.
pub struct ArchivePages {
    channel: Snowflake,
    since: Millis,
    /// The next page is of threads that were archived before this, as Discord has written it.
    before: Option<String>,
    pages_left: usize,
}

impl ArchivePages {
    pub fn new(channel: Snowflake, since: Millis) -> Self {
        Self {
            channel,
            since,
            before: None,
            pages_left: MOST_PAGES,
        }
    }

    pub async fn next(&mut self, bot: &Bot, cx: &Context) -> Result<Option<Vec<Channel>>, Reason> {
        if self.pages_left == 0 {
            return Ok(None);
        }
        let mut query = vec![("limit", "100".to_owned())];
        query.extend(self.before.clone().map(|before| ("before", before)));
        let answer: Value = api::get(
            bot.transport(),
            Endpoint::ArchivedThreads(self.channel),
            &query,
            cx,
        )
        .await?;
        let oldest = answer.list("threads").last().map_or("", |thread| {
            thread["thread_metadata"].text("archive_timestamp")
        });
        let reached = self
            .before
            .as_deref()
            .and_then(time::parse_iso)
            .unwrap_or(Millis::MAX);
        // A page that gets no further back than the last would be followed by itself.
        let goes_on = answer.flag("has_more")
            && time::parse_iso(oldest).is_some_and(|at| (self.since..reached).contains(&at));
        self.pages_left = if goes_on { self.pages_left - 1 } else { 0 };
        self.before = Some(oldest.to_owned());
        threads_in(&answer).map(Some)
    }
}

/// A refusal is shared too, so a server that has removed the bot is asked once for all channels.
async fn active_threads(
    bot: &Bot,
    guild: Snowflake,
    cx: &Context,
) -> Result<Arc<[Channel]>, Reason> {
    let slot = bot
        .listings
        .memory
        .lock()
        .active_threads
        .entry(guild)
        .or_default()
        .clone();
    let asked_at = Instant::now();
    let mut slot = slot.lock().await;
    if let Some(recent) = slot
        .as_ref()
        .filter(|recent| asked_at < recent.listed_at + bot.listings.shared_for)
    {
        return recent.threads.clone();
    }
    let answer = bot.get(Endpoint::ActiveThreads(guild), cx).await;
    let threads = answer.and_then(|answer| threads_in(&answer)).map(Arc::from);
    slot.insert(ActiveThreads {
        listed_at: Instant::now(),
        threads,
    })
    .threads
    .clone()
}

pub fn threads_in(answer: &Value) -> Result<Vec<Channel>, Reason> {
    let advice = "the answer is not a list of threads; check base_url and any proxy";
    let threads = answer["threads"]
        .as_array()
        .ok_or_else(|| Reason::new(ReasonCode::Unreadable, advice))?;
    Ok(threads
        .iter()
        .filter_map(|thread| Channel::of(thread).ok())
        .collect())
}

pub async fn guild_of(bot: &Bot, channel: Snowflake, cx: &Context) -> Result<Snowflake, Reason> {
    if let Some(&guild) = bot.listings.memory.lock().guild_of_channel.get(&channel) {
        return Ok(guild);
    }
    let answer = bot.channel(channel, cx).await?;
    let holds_threads = matches!(answer.kind, ChannelKind::Text | ChannelKind::Forum);
    let advice = "it is not a text or forum channel; take it out of channels";
    let guild = answer.guild.filter(|_| holds_threads);
    let guild = guild.ok_or_else(|| Reason::new(ReasonCode::NotFound, advice))?;
    bot.listings
        .memory
        .lock()
        .guild_of_channel
        .insert(channel, guild);
    Ok(guild)
}
