//! Finds changed threads with each server's active threads and each channel's archived ones.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{Discord, api, api::Endpoint, snowflake, tally_of};
use crate::{
    channels::{Call, Channel, Json, Listed, Survey, Watched},
    model::{
        MessageId, Platform, Reason, ReasonCode, ThreadRef,
        time::{self, Millis},
    },
};

const MOST_PAGES: usize = 1000;
/// Allows for a clock that differs from Discord's.
const CLOCK_SLACK: Millis = 5 * 60_000;

/// What one survey leaves for the next.
#[derive(Default)]
pub struct Memory {
    guild_of_channel: HashMap<MessageId, MessageId>,
    /// When each channel's archive was last listed.
    archive_listed: HashMap<MessageId, Millis>,
    /// Threads that are archived, and so cannot change without showing up in a listing again.
    dormant: HashSet<MessageId>,
}

pub async fn survey(discord: &Discord, watched: &[Watched], since: Millis, call: &Call) -> Survey {
    let account = discord.account();
    let configured: BTreeSet<MessageId> = account
        .channels
        .iter()
        .filter_map(|id| MessageId::on(Platform::Discord, id))
        .collect();
    let mut found = Found {
        survey: Survey::default(),
        unseen: watched.iter().map(|watched| watched.thread.root).collect(),
        configured,
        discord,
    };
    let mut parents: BTreeMap<MessageId, MessageId> = watched
        .iter()
        .filter_map(|watched| watched.place)
        .map(|place| (place.parent, place.guild))
        .collect();
    for channel in found.configured.clone() {
        match guild_of(discord, channel, call).await {
            Ok(guild) => _ = parents.insert(channel, guild),
            Err(reason) => found.fail(channel, &reason),
        }
    }

    let mut listed_guilds = BTreeSet::new();
    for guild in parents.values().copied().collect::<BTreeSet<_>>() {
        match threads(discord, Endpoint::ActiveThreads(guild), &[], call).await {
            Ok(answer) => {
                listed_guilds.insert(guild);
                found.add(answer.list("threads"), false);
            }
            Err(reason) => found.fail(guild, &reason),
        }
    }
    let with_unseen: BTreeSet<MessageId> = watched
        .iter()
        .filter(|watched| found.unseen.contains(&watched.thread.root))
        .filter_map(|watched| Some(watched.place?.parent))
        .collect();
    for parent in &with_unseen | &found.configured {
        if parents.contains_key(&parent)
            && let Err(reason) = found.list_archive(parent, since, call).await
        {
            found.fail(parent, &reason);
        }
    }

    let mut memory = discord.listings.lock();
    for watched in watched
        .iter()
        .filter(|watched| found.unseen.contains(&watched.thread.root))
    {
        // A thread that is in no listing is archived long ago, private or deleted. One direct read settles it.
        let is_inactive = watched
            .place
            .is_some_and(|place| listed_guilds.contains(&place.guild));
        if !is_inactive || memory.dormant.insert(watched.thread.root) {
            found.survey.unlisted.push(watched.thread.clone());
        }
    }
    found.survey
}

struct Found<'a> {
    discord: &'a Discord,
    configured: BTreeSet<MessageId>,
    unseen: HashSet<MessageId>,
    survey: Survey,
}

impl Found<'_> {
    fn fail(&mut self, place: MessageId, reason: &Reason) {
        self.survey.failures.push(Reason::new(
            reason.code,
            format!("cannot list the threads of {place}: {}", reason.message),
        ));
    }

    fn add(&mut self, threads: &[Value], archived: bool) {
        let mut memory = self.discord.listings.lock();
        for (id, thread) in threads
            .iter()
            .filter_map(|thread| Some((snowflake(thread, "id")?, thread)))
        {
            let discoverable = snowflake(thread, "parent_id")
                .is_some_and(|parent| self.configured.contains(&parent));
            if self.unseen.remove(&id) || discoverable {
                if archived {
                    memory.dormant.insert(id)
                } else {
                    memory.dormant.remove(&id)
                };
                let named = ThreadRef::new(&self.discord.account().name, "", id);
                self.survey.listed.push(Listed {
                    thread: named,
                    tally: tally_of(thread),
                    discoverable,
                });
            }
        }
    }

    /// Lists the threads archived since the last look, newest first.
    async fn list_archive(
        &mut self,
        parent: MessageId,
        since: Millis,
        call: &Call,
    ) -> Result<(), Reason> {
        let began = time::now();
        let since = self
            .discord
            .listings
            .lock()
            .archive_listed
            .get(&parent)
            .map_or(since, |listed| listed - CLOCK_SLACK);
        let mut query = vec![("limit", "100".to_owned())];
        for _ in 0..MOST_PAGES {
            let answer = threads(
                self.discord,
                Endpoint::ArchivedThreads(parent),
                &query,
                call,
            )
            .await?;
            self.add(answer.list("threads"), true);
            let oldest = answer.list("threads").last().map_or("", |thread| {
                thread["thread_metadata"].text("archive_timestamp")
            });
            let before = ("before", oldest.to_owned());
            if !answer.flag("has_more")
                || time::parse_iso(oldest).is_none_or(|oldest| oldest < since)
                || query.contains(&before)
            {
                break;
            }
            query.truncate(1);
            query.push(before);
        }
        self.discord
            .listings
            .lock()
            .archive_listed
            .insert(parent, began);
        Ok(())
    }
}

async fn threads(
    discord: &Discord,
    endpoint: Endpoint,
    query: &[(&'static str, String)],
    call: &Call,
) -> Result<Value, Reason> {
    let answer: Value = api::get(&discord.transport, endpoint, query, call).await?;
    if answer["threads"].is_array() {
        return Ok(answer);
    }
    Err(Reason::new(
        ReasonCode::Unreadable,
        "the answer is not a list of threads; check base_url and any proxy",
    ))
}

pub async fn guild_of(
    discord: &Discord,
    channel: MessageId,
    call: &Call,
) -> Result<MessageId, Reason> {
    if let Some(&guild) = discord.listings.lock().guild_of_channel.get(&channel) {
        return Ok(guild);
    }
    let answer = discord.get(Endpoint::Channel(channel), call).await?;
    let holds_threads = matches!(answer["type"].as_u64(), Some(0 | 5 | 15 | 16));
    let guild = snowflake(&answer, "guild_id").filter(|_| holds_threads);
    let guild = guild.ok_or_else(|| {
        Reason::new(
            ReasonCode::NotFound,
            "it is not a text or forum channel; take it out of channels",
        )
    })?;
    discord
        .listings
        .lock()
        .guild_of_channel
        .insert(channel, guild);
    Ok(guild)
}
