//! Finds where the bot may have been mentioned. Discord's listings give each channel's and thread's
//! newest message, so a quiet one is never read.

use serde_json::Value;

use super::{
    api::{self, Endpoint},
    bot::Bot,
    channel::{Channel, ChannelKind},
    ids::{self, Snowflake},
    listing::{ArchivePages, threads_in},
    reading::id_of,
};
use crate::{
    core::{Position, Reason, SortKey},
    http::Context,
    platforms::{ListedChannel, ListedThread, Reach, Source, Survey, SurveyRequest},
};

const GUILDS_A_PAGE: usize = 200;

pub async fn reach(bot: &Bot, cx: &Context) -> Result<Reach, Reason> {
    let mut reach = Reach::default();
    reach.not_covered.push("Discord lists neither a bot's DMs nor archived private threads, so only those with a session were read.".into());
    for guild in guilds(bot, cx).await? {
        let channels: Vec<Value> =
            api::get(bot.transport(), Endpoint::GuildChannels(guild), &[], cx).await?;
        let channels = channels
            .iter()
            .filter_map(|channel| Channel::of(channel).ok());
        reach
            .channels
            .extend(channels.filter_map(|channel| listed_channel(bot, &channel)));
        let active = threads_in(&bot.get(Endpoint::ActiveThreads(guild), cx).await?)?;
        reach.threads.extend(
            active
                .iter()
                .filter_map(|thread| listed_thread(bot, thread)),
        );
    }
    Ok(reach)
}

async fn guilds(bot: &Bot, cx: &Context) -> Result<Vec<Snowflake>, Reason> {
    let mut guilds: Vec<Snowflake> = Vec::new();
    loop {
        let after = guilds.iter().max().copied();
        let mut query = vec![("limit", GUILDS_A_PAGE.to_string())];
        query.extend(after.map(|after| ("after", after.to_string())));
        let page: Vec<Value> = api::get(bot.transport(), Endpoint::Guilds, &query, cx).await?;
        let ids = page
            .iter()
            .filter_map(|guild| Snowflake::in_field(guild, "id"));
        let new: Vec<Snowflake> = ids
            .filter(|&id| after.is_none_or(|after| id > after))
            .collect();
        guilds.extend(&new);
        if new.len() < GUILDS_A_PAGE {
            return Ok(guilds);
        }
    }
}

fn listed_channel(bot: &Bot, channel: &Channel) -> Option<ListedChannel> {
    let latest = match channel.kind {
        ChannelKind::Text => channel.stats.latest.unwrap_or(SortKey::START),
        ChannelKind::Voice => {
            bot.listings.voice_channels.lock().insert(channel.id?);
            channel.stats.latest.unwrap_or(SortKey::START)
        }
        // Its newest "message" is a post, which is listed as a thread.
        ChannelKind::Forum => SortKey::START,
        _ => return None,
    };
    Some(ListedChannel {
        channel: bot.account().thread(&channel.id?.to_string()),
        latest: Some(Position {
            order: latest,
            time: ids::time_of(latest),
        }),
        is_answered_in_place: true,
    })
}

pub fn listed_thread(bot: &Bot, thread: &Channel) -> Option<ListedThread> {
    let id = thread.id?;
    Some(ListedThread {
        thread: bot.account().thread(&id.to_string()),
        stats: thread.stats,
        active_at: ids::time_of(thread.stats.latest.unwrap_or(id.order())),
        discoverable: true,
    })
}

/// The active threads have come with [`reach`]. One that was archived before `since` has had no
/// message since.
pub async fn survey(bot: &Bot, request: &SurveyRequest, cx: &Context) -> Result<Survey, Reason> {
    let (channel, mut survey) = (id_of(&request.channel)?, Survey::default());
    if bot.listings.voice_channels.lock().contains(&channel) {
        return Ok(survey);
    }
    let mut pages = ArchivePages::new(channel, request.since);
    while let Some(threads) = pages.next(bot, cx).await? {
        survey.threads.extend(
            threads
                .iter()
                .filter_map(|thread| listed_thread(bot, thread)),
        );
    }
    Ok(survey)
}
