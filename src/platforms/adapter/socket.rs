//! A WebSocket that carries JSON.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::{net::TcpStream, time::timeout};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream,
    tungstenite::{self, Message, protocol::WebSocketConfig},
};

use crate::{core::json, http::AccountConfig};

const TIME_TO_CONNECT: Duration = Duration::from_secs(20);
const TIME_TO_SEND: Duration = Duration::from_secs(20);
/// The platforms send pings or answer heartbeats far more often.
const LONGEST_SILENCE: Duration = Duration::from_mins(3);
const MAX_FRAME_BYTES: usize = 16 << 20;
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// A connection that lasted this long was a good one, so the next pause is short again.
const STEADY_AFTER: Duration = Duration::from_mins(1);

pub struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

/// Why a socket has ended.
pub enum Closed {
    WithCode(u16),
    /// It never holds the address, which may be a credential.
    Broken(String),
}

impl std::fmt::Display for Closed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::WithCode(code) => write!(f, "it was closed with code {code}"),
            Self::Broken(why) => f.write_str(why),
        }
    }
}

impl From<tungstenite::Error> for Closed {
    fn from(error: tungstenite::Error) -> Self {
        Self::Broken(match error {
            tungstenite::Error::Url(_) => "its address is not valid".into(),
            error => error.to_string(),
        })
    }
}

fn too_slow<E>(_: E) -> Closed {
    Closed::Broken("it has gone silent".into())
}

impl Socket {
    pub async fn connect(url: &str, account: &AccountConfig) -> Result<Self, Closed> {
        if !(url.starts_with("wss://") || (account.is_loopback && url.starts_with("ws://"))) {
            return Err(Closed::Broken(
                "its address is not wss://, so no secret is sent there".into(),
            ));
        }
        // Parsing adds the path that an address may lack.
        let url =
            url::Url::parse(url).map_err(|_| Closed::Broken("its address is not valid".into()))?;
        let config = WebSocketConfig::default().max_message_size(Some(MAX_FRAME_BYTES));
        let connecting =
            tokio_tungstenite::connect_async_with_config(url.as_str(), Some(config), true);
        Ok(Self(
            timeout(TIME_TO_CONNECT, connecting)
                .await
                .map_err(too_slow)??
                .0,
        ))
    }

    pub async fn send(&mut self, frame: &Value) -> Result<(), Closed> {
        Ok(
            timeout(TIME_TO_SEND, self.0.send(Message::text(frame.to_string())))
                .await
                .map_err(too_slow)??,
        )
    }

    /// The next frame that is JSON. Nothing is lost if the wait is given up.
    pub async fn receive(&mut self) -> Result<Value, Closed> {
        loop {
            match timeout(LONGEST_SILENCE, self.0.next())
                .await
                .map_err(too_slow)?
                .transpose()?
            {
                Some(Message::Text(text)) => match json::parse(&text) {
                    Ok(frame) => return Ok(frame),
                    Err(error) => tracing::warn!("skipped a frame that is not JSON: {error}"),
                },
                Some(Message::Close(Some(frame))) => {
                    return Err(Closed::WithCode(frame.code.into()));
                }
                Some(Message::Close(None)) | None => {
                    return Err(Closed::Broken("it was closed without a code".into()));
                }
                Some(_) => {}
            }
        }
    }
}

/// The pauses between connections. They double while connections are short.
pub struct Backoff {
    first: Duration,
    pub failures: u32,
}

impl Backoff {
    pub fn new(first: Duration) -> Self {
        Self {
            first: first.max(Duration::from_millis(250)),
            failures: 0,
        }
    }

    pub fn after(&mut self, lasted: Duration) -> Duration {
        if lasted >= STEADY_AFTER {
            self.failures = 0;
        }
        let pause = self
            .first
            .saturating_mul(1 << self.failures.min(20))
            .min(LONGEST_PAUSE);
        self.failures = self.failures.saturating_add(1);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_until_a_connection_lasts() {
        let mut backoff = Backoff::new(Duration::from_secs(1));
        let pauses =
            [0, 5, 0, 60, 0].map(|lasted| backoff.after(Duration::from_secs(lasted)).as_secs());
        assert_eq!(pauses, [1, 2, 4, 1, 2]);
    }
}
