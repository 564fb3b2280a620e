//! Discord's gateway, from a loop of our own. serenity's runner spins after some closes, resumes
//! without a pause, and identifies often enough to get the bot's token reset.

mod attempts;
mod connection;

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{api::Endpoint, bot::Bot};
use crate::{
    clock,
    core::json::Json,
    http::{Context, Priority},
    platforms::adapter::{
        socket::Backoff,
        source::{Finding, Source},
    },
};
use attempts::Attempts;
use connection::{Connection, Ending, GatewaySession, Next};

/// We do not identify once fewer than this many of the day's identifies remain. Those are the
/// bot's.
const IDENTIFIES_FOR_THE_BOT: u64 = 100;
/// After this many short connections in a row, the session is given up.
const MOST_RESUMES: u32 = 8;

struct Listener {
    bot: Arc<Bot>,
    path: PathBuf,
    attempts: Attempts,
    session: Option<GatewaySession>,
    events: mpsc::Sender<Value>,
}

pub async fn listen(bot: Arc<Bot>, path: PathBuf, events: mpsc::Sender<Value>) {
    let (account, unit) = (
        bot.account().label(),
        bot.transport().transfer().retry_backoff,
    );
    let attempts = Attempts::load(&path).await.unwrap_or_default();
    let mut listener = Listener {
        bot,
        path,
        attempts,
        session: None,
        events,
    };
    let mut resumes = Backoff::new(unit * 4);
    let identify_in = |listener: &Listener| listener.attempts.wait(unit * 20, clock::now());
    let mut pause = identify_in(&listener);
    loop {
        sleep(pause).await;
        let began = Instant::now();
        let Err(Ending { next, why }) = listener.connect().await;
        pause = resumes.after(began.elapsed());
        if next == Next::Stop {
            tracing::error!(
                account,
                "the gateway is off until a restart ({why}); polling goes on"
            );
            listener.note_trouble(Some(why)).await;
            return std::future::pending().await;
        }
        if next == Next::Identify || resumes.failures > MOST_RESUMES {
            listener.session = None;
        }
        if listener.session.is_none() {
            pause = pause.max(identify_in(&listener));
        }
        let seconds = pause.as_secs();
        // Discord asks every session to reconnect now and then.
        if listener.session.is_some() && resumes.failures == 1 {
            tracing::info!(account, "the gateway resumes ({why})");
        } else {
            tracing::warn!(
                account,
                "the gateway is down ({why}); trying again in {seconds} s, and polling meanwhile"
            );
            listener.note_trouble(Some(why)).await;
        }
    }
}

impl Listener {
    async fn connect(&mut self) -> Result<Infallible, Ending> {
        let url = match &self.session {
            Some(session) => session.resume_url.clone(),
            None => self.address_for_identify().await?,
        };
        let bot = self.bot.clone();
        let token = bot
            .transport()
            .token()
            .map_err(|reason| Ending::new(Next::Identify, reason))?;
        let mut connection =
            Connection::open(&url, bot.account(), token, self.session.as_ref()).await?;
        loop {
            let dispatch = connection.next_dispatch(&mut self.session).await?;
            if matches!(dispatch.text("t"), "READY" | "RESUMED") {
                tracing::info!(account = bot.account().label(), "the gateway is connected");
                self.note_trouble(None).await;
            } else if dispatch.text("t").starts_with("MESSAGE_")
                || dispatch.text("t").starts_with("THREAD_")
            {
                // The receiver has gone only if the daemon is stopping.
                self.events.send(dispatch).await.ok();
            }
        }
    }

    /// The attempt is on disk before it is made, so that a crash loop is slowed too.
    async fn address_for_identify(&mut self) -> Result<String, Ending> {
        self.attempts = std::mem::take(&mut self.attempts).and_one_more(clock::now());
        self.attempts
            .save(&self.path)
            .await
            .map_err(|error| Ending::new(Next::Identify, error))?;
        let cx = Context::new(Priority::Background, Duration::from_mins(2));
        let gateway = self
            .bot
            .get(Endpoint::Gateway, &cx)
            .await
            .map_err(|reason| Ending::new(Next::Identify, reason))?;
        match gateway["session_start_limit"]["remaining"].as_u64() {
            Some(left) if left < IDENTIFIES_FOR_THE_BOT => Err(Ending::new(
                Next::Identify,
                format!("only {left} identifies are left today, and they are the bot's"),
            )),
            _ => Ok(gateway.text("url").to_owned()),
        }
    }

    async fn note_trouble(&mut self, trouble: Option<String>) {
        if self.attempts.trouble != trouble {
            self.attempts.trouble = trouble;
            if let Err(error) = self.attempts.save(&self.path).await {
                tracing::warn!("doctor will not know how the gateway stands: {error}");
            }
        }
    }
}

/// It goes by what the daemon has noted, since a try of its own would cost an identify.
pub async fn examine(path: &Path) -> Finding {
    match Attempts::load(path).await.map(|attempts| attempts.trouble) {
        None => Finding::skipped("the gateway is not checked, because no daemon has tried it yet"),
        Some(None) => Finding::fine("the daemon has met no trouble with the gateway"),
        Some(Some(why)) => Finding::wrong(format!("the daemon lost the gateway: {why}")),
    }
}
