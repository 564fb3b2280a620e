//! Discord's gateway, through serenity's shard runner.
//!
//! 1000 identifies in a day make Discord reset the bot's token. serenity's client would identify every five seconds, and
//! would fall back to the real gateway, so we start each session ourselves. The runner only resumes.

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serenity::{
    all::{
        ApplicationId, Event, GatewayIntents, MessageCreateEvent, OnlineStatus, ShardId, ShardInfo,
        User,
    },
    gateway::{
        PresenceData, Shard, ShardManager, ShardManagerOptions, ShardRunner, ShardRunnerOptions,
    },
    http::HttpBuilder,
    prelude::{Context, Mutex, RawEventHandler},
};

use tokio::sync::mpsc;

use super::{api::Endpoint, bot::Bot};
use crate::{
    blocking::blocking,
    clock,
    core::{
        json::Json,
        time::{self, Millis},
    },
    disk,
    error::{Error, Result},
    http::{Context as RequestContext, Priority},
    platforms::adapter::source::Source,
};

const INTENTS: GatewayIntents =
    GatewayIntents::GUILD_MESSAGES.union(GatewayIntents::DIRECT_MESSAGES);
const LONGEST_WAIT: Duration = Duration::from_mins(30);
/// After this long without an attempt, the waits start small again.
const FORGIVEN_AFTER: Duration = Duration::from_hours(2);
/// The identifies that are left to the bot.
const RESERVE: u64 = 100;

/// Kept outside `cache/`, and written before each attempt, so that a crash loop is slowed too.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Attempts {
    count: u32,
    last_at: Millis,
}

impl Attempts {
    fn wait(self, first_wait: Duration, now: Millis) -> Duration {
        let Some(doublings) = self.count.checked_sub(1) else {
            return Duration::ZERO;
        };
        let gap = first_wait
            .saturating_mul(1 << doublings.min(30))
            .min(LONGEST_WAIT);
        gap.saturating_sub(Duration::from_millis(
            now.saturating_sub(self.last_at).max(0).unsigned_abs(),
        ))
    }

    fn and_one_more(self, now: Millis) -> Self {
        let is_forgiven = now.saturating_sub(self.last_at) > time::millis(FORGIVEN_AFTER);
        Self {
            count: if is_forgiven {
                1
            } else {
                self.count.saturating_add(1)
            },
            last_at: now,
        }
    }
}

struct Handler {
    label: String,
    events: mpsc::Sender<Value>,
}

#[async_trait]
impl RawEventHandler for Handler {
    async fn raw_event(&self, _: Context, event: Event) {
        if matches!(event, Event::Ready(_)) {
            tracing::info!(account = self.label, "the gateway is connected");
        } else if let Some(dispatch) = dispatch(event) {
            // The receiver has gone only if the daemon is stopping.
            self.events.send(dispatch).await.ok();
        }
    }
}

/// The few fields that a hint needs. Serializing serenity's own types would add minutes to a release build.
fn dispatch(event: Event) -> Option<Value> {
    let author = |user: &User| json!({ "id": user.id.get(), "bot": user.bot });
    let (kind, data) = match event {
        Event::MessageCreate(MessageCreateEvent { message, .. }) => {
            let (id, channel, application) = (
                message.id.get(),
                message.channel_id.get(),
                message.application_id.map(ApplicationId::get),
            );
            (
                "MESSAGE_CREATE",
                json!({ "id": id, "channel_id": channel, "author": author(&message.author), "application_id": application }),
            )
        }
        Event::MessageUpdate(update) => {
            let (edited, author) = (
                update.edited_timestamp.map(|at| at.to_string()),
                update.author.as_ref().map(author),
            );
            (
                "MESSAGE_UPDATE",
                json!({ "id": update.id.get(), "channel_id": update.channel_id.get(), "author": author, "edited_timestamp": edited }),
            )
        }
        Event::MessageDelete(deletion) => (
            "MESSAGE_DELETE",
            json!({ "id": deletion.message_id.get(), "channel_id": deletion.channel_id.get() }),
        ),
        Event::MessageDeleteBulk(deletion) => {
            let ids: Vec<String> = deletion.ids.iter().map(ToString::to_string).collect();
            (
                "MESSAGE_DELETE_BULK",
                json!({ "ids": ids, "channel_id": deletion.channel_id.get() }),
            )
        }
        _ => return None,
    };
    Some(json!({ "t": kind, "d": data }))
}

pub async fn listen(bot: Arc<Bot>, path: PathBuf, events: mpsc::Sender<Value>) {
    let account = bot.account();
    let first_wait = bot.transport().transfer().retry_backoff * 20;
    let kept = tokio::fs::read(&path)
        .await
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut attempts: Attempts = kept.unwrap_or_default();
    // The runner needs these. With no token and no address, neither can reach Discord by itself.
    let http = Arc::new(HttpBuilder::new("").build());
    let (manager, _failures) = ShardManager::new(ShardManagerOptions {
        data: Arc::default(),
        event_handlers: Vec::new(),
        raw_event_handlers: Vec::new(),
        shard_index: 0,
        shard_init: 0,
        shard_total: 1,
        ws_url: Arc::default(),
        http: http.clone(),
        intents: INTENTS,
        presence: None,
    });
    loop {
        tokio::time::sleep(attempts.wait(first_wait, clock::now())).await;
        attempts = attempts.and_one_more(clock::now());
        let session = async {
            let shard = connect(&bot, path.clone(), attempts).await?;
            let raw_event_handlers: Vec<Arc<dyn RawEventHandler>> = vec![Arc::new(Handler {
                label: account.label(),
                events: events.clone(),
            })];
            let (manager, http) = (manager.clone(), http.clone());
            let options = ShardRunnerOptions {
                data: Arc::default(),
                event_handlers: Vec::new(),
                raw_event_handlers,
                manager,
                shard,
                http,
            };
            ShardRunner::new(options)
                .run()
                .await
                .map_err(Error::internal)
        };
        let why = session.await.err().map_or_else(
            || "Discord ended the session".into(),
            |error| error.to_string(),
        );
        let seconds = attempts.wait(first_wait, clock::now()).as_secs();
        tracing::warn!(
            account = account.label(),
            "the gateway is down ({why}); trying again in {seconds} s, and polling meanwhile"
        );
    }
}

async fn connect(bot: &Bot, path: PathBuf, attempts: Attempts) -> Result<Shard> {
    blocking(move || {
        disk::replace_file(
            &path,
            &serde_json::to_vec(&attempts).map_err(Error::internal)?,
        )
    })
    .await?;
    let cx = RequestContext::new(Priority::Background, Duration::from_mins(2));
    let gateway = bot
        .get(Endpoint::Gateway, &cx)
        .await
        .map_err(Error::internal)?;
    if let Some(left) = gateway["session_start_limit"]["remaining"]
        .as_u64()
        .filter(|&left| left < RESERVE)
    {
        return Err(Error::internal(format!(
            "only {left} identifies are left today, and they are the bot's"
        )));
    }
    let url = gateway.text("url");
    let is_private =
        url.starts_with("wss://") || (bot.account().is_loopback && url.starts_with("ws://"));
    if !is_private {
        return Err(Error::internal(
            "its address is not wss://, so the token is not sent",
        ));
    }
    let token = bot.transport().token().map_err(Error::internal)?;
    // By default the session would show the bot as online even while it is down.
    let presence = PresenceData {
        activity: None,
        status: OnlineStatus::Invisible,
    };
    let shard = Shard::new(
        Arc::new(Mutex::new(url.to_owned())),
        token,
        ShardInfo {
            id: ShardId(0),
            total: 1,
        },
        INTENTS,
        Some(presence),
    );
    tokio::time::timeout(cx.remaining(), shard)
        .await
        .map_err(Error::internal)?
        .map_err(Error::internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_loop_cannot_use_up_a_days_identifies() {
        for seconds_up in [0, 60, 1800, 7201] {
            let (mut attempts, mut now, mut identifies) = (Attempts::default(), 0, 0);
            while now < 86_400_000 {
                now += time::millis(attempts.wait(Duration::from_secs(5), now));
                (attempts, identifies) = (attempts.and_one_more(now), identifies + 1);
                now += seconds_up * 1000;
            }
            assert!(
                identifies < 60,
                "{identifies} identifies with sessions of {seconds_up} s"
            );
        }
    }
}
