//! Live events, from a socket or a webhook. Each takes the same path as `events.push`.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
    http::HeaderMap,
};
use serde_json::Value;
use tokio::sync::mpsc;

use super::routes::read_body;
use crate::{
    api::Threadmend,
    blocking::blocking_if_large,
    error::{Error, Result},
    platforms::{Received, Source},
    server::{App, Refusal},
};

const MAX_BODY_BYTES: usize = 1 << 20;
/// A socket waits when this many of its events are not dealt with yet.
const BACKLOG: usize = 1024;

/// The work of the account's socket, if its settings ask for one.
pub fn listen(
    threadmend: &Threadmend,
    source: &Arc<dyn Source>,
) -> Result<Option<impl Future<Output = ()> + use<>>> {
    let (sender, mut events) = mpsc::channel(BACKLOG);
    let Some(socket) = source.clone().listen(sender)? else {
        return Ok(None);
    };
    let (threadmend, source) = (threadmend.clone(), source.clone());
    let take = async move {
        while let Some(event) = events.recv().await {
            pass_on(&threadmend, &source, &event).await;
        }
    };
    Ok(Some(async move { _ = tokio::join!(socket, take) }))
}

pub async fn webhook(
    State(app): State<App>,
    Path((platform, account)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let source = app.threadmend.parts.accounts.named(&platform, &account);
    let source = source.map_err(|_| Error::not_found("no such account takes events"))?;
    let (body, checker) = (read_body(body, MAX_BODY_BYTES).await?, source.clone());
    let Received { reply, event } =
        blocking_if_large(body.len(), move || checker.receive(&headers, &body)).await?;
    if let Some(event) = event {
        pass_on(&app.threadmend, &source, &event).await;
    }
    Ok(Json(reply))
}

async fn pass_on(threadmend: &Threadmend, source: &Arc<dyn Source>, event: &Value) {
    if let Err(error) = threadmend.push_event(source, event).await {
        let account = source.account().label();
        tracing::warn!(
            account,
            "an event was dropped, so its change waits for the next poll: {error}"
        );
    }
}
