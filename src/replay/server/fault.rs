//! The ways in which a replay server can misbehave.

use std::{io, time::Duration};

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Map, Value, json};

/// A wrong answer for some of a [`ReplayServer`](super::ReplayServer)'s requests: by default, for
/// all.
#[derive(Clone, Debug)]
pub struct Fault {
    effect: Effect,
    path_end: String,
    params: Map<String, Value>,
    spared: usize,
    times: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Effect {
    Answer(u16, String),
    RateLimit(Duration),
    Cut,
    Delay(Duration),
}

impl Fault {
    fn new(effect: Effect) -> Self {
        Self {
            effect,
            path_end: String::new(),
            params: Map::new(),
            spared: 0,
            times: usize::MAX,
        }
    }

    /// This status and body in place of the answer.
    pub fn answer(status: u16, body: impl Into<String>) -> Self {
        Self::new(Effect::Answer(status, body.into()))
    }

    /// A 429 that asks for this pause.
    pub fn rate_limit(pause: Duration) -> Self {
        Self::new(Effect::RateLimit(pause))
    }

    /// The connection closes in the middle of the answer.
    pub fn cut() -> Self {
        Self::new(Effect::Cut)
    }

    /// The right answer for the time of the request, but this much later.
    pub fn delay(time: Duration) -> Self {
        Self::new(Effect::Delay(time))
    }

    /// Only for paths that end like this, such as `conversations.replies` or `/messages`.
    pub fn on(self, path_end: impl Into<String>) -> Self {
        Self {
            path_end: path_end.into(),
            ..self
        }
    }

    /// Only for requests that have these parameters, such as one `channel`.
    pub fn with_params(self, params: Map<String, Value>) -> Self {
        Self { params, ..self }
    }

    /// Only after this many matching requests have passed.
    pub fn after(self, spared: usize) -> Self {
        Self { spared, ..self }
    }

    /// Only this many times.
    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    /// Counts a request, and gives the effect if the fault applies to it.
    pub(super) fn strike(&mut self, path: &str, params: &Map<String, Value>) -> Option<Effect> {
        let has_params = self
            .params
            .iter()
            .all(|(name, value)| params.get(name) == Some(value));
        if !path.ends_with(&self.path_end) || !has_params {
            return None;
        } else if self.spared > 0 {
            self.spared -= 1;
            return None;
        }
        self.times = self.times.checked_sub(1)?;
        Some(self.effect.clone())
    }
}

impl Effect {
    /// Whether the server carries out the request despite the fault.
    pub(super) fn lets_it_through(&self) -> bool {
        matches!(self, Self::Cut | Self::Delay(_))
    }

    pub(super) async fn apply(self, right: Response) -> Response {
        match self {
            Self::Answer(status, body) => {
                let status =
                    StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
                let media_type = if body.starts_with(['{', '[']) {
                    "application/json"
                } else {
                    "text/html"
                };
                (status, [(header::CONTENT_TYPE, media_type)], body).into_response()
            }
            Self::RateLimit(pause) => {
                let body = json!({ "ok": false, "error": "ratelimited", "retry_after": pause.as_secs_f64() });
                (
                    StatusCode::TOO_MANY_REQUESTS,
                    [(header::RETRY_AFTER, pause.as_secs_f64().to_string())],
                    body.to_string(),
                )
                    .into_response()
            }
            Self::Cut => Body::from_stream(futures::stream::iter([
                Ok("{\"ok\":true,"),
                Err(io::Error::other("cut")),
            ]))
            .into_response(),
            Self::Delay(time) => {
                tokio::time::sleep(time).await;
                right
            }
        }
    }
}
