//! One connection to the gateway, from its greeting to its end.

use std::time::Duration;

use serde_json::{Value, json};
use serenity::model::gateway::GatewayIntents;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use crate::{
    core::json::Json,
    http::AccountConfig,
    platforms::adapter::socket::{Closed, Socket},
};

const INTENTS: GatewayIntents =
    GatewayIntents::GUILD_MESSAGES.union(GatewayIntents::DIRECT_MESSAGES);

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HEARTBEAT_ACK: u64 = 11;

/// What it takes to go on where a connection ended.
#[derive(Clone)]
pub struct GatewaySession {
    id: String,
    pub resume_url: String,
    seq: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Resume,
    /// The session is over, and a new one costs an identify.
    Identify,
    /// Another try would end the same way.
    Stop,
}

pub struct Ending {
    pub next: Next,
    pub why: String,
}

impl Ending {
    pub fn new(next: Next, why: impl ToString) -> Self {
        Self {
            next,
            why: why.to_string(),
        }
    }
}

impl From<Closed> for Ending {
    fn from(closed: Closed) -> Self {
        let Closed::WithCode(code) = closed else {
            return Self::new(Next::Resume, closed);
        };
        let (next, meaning) = match code {
            4004 => (Next::Stop, "the token is wrong; replace it"),
            4010 | 4011 => (
                Next::Stop,
                "the bot needs shards; turn gateway off, and pass events on with events.push",
            ),
            4012 | 4013 => (
                Next::Stop,
                "Discord refuses our version or our intents; upgrade threadmend",
            ),
            4014 => (
                Next::Stop,
                "an intent is not allowed; check the Developer Portal",
            ),
            4003 => (
                Next::Identify,
                "the session is not signed in, as after a change of intents or of the token",
            ),
            4007 | 4009 => (Next::Identify, "the session has expired"),
            1000 | 1001 => (Next::Identify, "Discord ended the session"),
            4008 => (Next::Resume, "too much was sent"),
            _ => (Next::Resume, "a passing fault"),
        };
        Self::new(next, format!("{closed}: {meaning}"))
    }
}

pub struct Connection {
    socket: Socket,
    heartbeats: Interval,
    awaits_ack: bool,
}

impl Connection {
    /// Resumes the session if there is one, and else identifies.
    pub async fn open(
        url: &str,
        account: &AccountConfig,
        token: &str,
        session: Option<&GatewaySession>,
    ) -> Result<Self, Ending> {
        let mut socket = Socket::connect(
            &format!("{}/?v=10&encoding=json", url.trim_end_matches('/')),
            account,
        )
        .await?;
        let hello = socket.receive().await?;
        let period = hello["d"]["heartbeat_interval"]
            .as_u64()
            .ok_or_else(|| Ending::new(Next::Resume, "it sent no greeting"))?;
        let period = Duration::from_millis(period.clamp(100, 120_000));
        let mut heartbeats =
            tokio::time::interval_at(Instant::now() + period.mul_f64(fastrand::f64()), period);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);

        let token = token.strip_prefix("Bot ").unwrap_or(token);
        let first = match session {
            Some(GatewaySession { id, seq, .. }) => {
                json!({ "op": RESUME, "d": { "token": token, "session_id": id, "seq": seq } })
            }
            None => {
                // By default the session would show the bot as online even while it is down.
                let presence =
                    json!({ "status": "invisible", "activities": [], "afk": false, "since": null });
                let properties = json!({ "os": std::env::consts::OS, "browser": "threadmend", "device": "threadmend" });
                json!({ "op": IDENTIFY, "d": { "token": token, "intents": INTENTS.bits(), "presence": presence, "properties": properties } })
            }
        };
        socket.send(&first).await?;
        Ok(Self {
            socket,
            heartbeats,
            awaits_ack: false,
        })
    }

    /// Keeps the connection alive until the next dispatch.
    pub async fn next_dispatch(
        &mut self,
        session: &mut Option<GatewaySession>,
    ) -> Result<Value, Ending> {
        loop {
            let heartbeat =
                json!({ "op": HEARTBEAT, "d": session.as_ref().map(|session| session.seq) });
            let frame = tokio::select! {
                frame = self.socket.receive() => frame?,
                _ = self.heartbeats.tick() => {
                    if std::mem::replace(&mut self.awaits_ack, true) {
                        return Err(Ending::new(Next::Resume, "it answers no heartbeat"));
                    }
                    self.socket.send(&heartbeat).await?;
                    continue;
                }
            };
            match frame["op"].as_u64() {
                Some(DISPATCH) => {
                    update_session(session, &frame);
                    return Ok(frame);
                }
                Some(HEARTBEAT) => self.socket.send(&heartbeat).await?,
                Some(HEARTBEAT_ACK) => self.awaits_ack = false,
                Some(RECONNECT) => {
                    return Err(Ending::new(
                        Next::Resume,
                        "Discord asked for a new connection",
                    ));
                }
                Some(INVALID_SESSION) => {
                    let next = if frame["d"] == true {
                        Next::Resume
                    } else {
                        Next::Identify
                    };
                    return Err(Ending::new(next, "Discord calls the session invalid"));
                }
                _ => {}
            }
        }
    }
}

/// Keeps what a resume needs: the session that `READY` names, and the last sequence number.
fn update_session(session: &mut Option<GatewaySession>, dispatch: &Value) {
    if dispatch["t"] == "READY" {
        let ready = dispatch["d"]
            .first(&["session_id"])
            .zip(dispatch["d"].first(&["resume_gateway_url"]));
        *session = ready.map(|(id, url)| GatewaySession {
            id: id.into(),
            resume_url: url.into(),
            seq: 0,
        });
    }
    if let Some((session, seq)) = session.as_mut().zip(dispatch["s"].as_u64()) {
        session.seq = seq;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_close_code_leads_where_discord_says() {
        let codes = |next| {
            (4000..=4014)
                .filter(|&code| Ending::from(Closed::WithCode(code)).next == next)
                .collect::<Vec<_>>()
        };
        assert_eq!(codes(Next::Stop), [4004, 4010, 4011, 4012, 4013, 4014]);
        assert_eq!(codes(Next::Identify), [4003, 4007, 4009]);
    }
}
