//! Slack's Events API. A request is trusted for its signature alone.

use axum::{
    Json,
    body::Body,
    extract::{Path, State},
    http::HeaderMap,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use slack_morphism::signature_verifier::SlackEventSignatureVerifier;

use crate::{
    daemon::{App, Refusal, routes::read_body},
    error::{Error, ErrorCode},
    model::{Platform, time},
};

const MAX_BODY_BYTES: usize = 1 << 20;
const WINDOW_SECONDS: u64 = 5 * 60;

pub async fn slack_event(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, Refusal> {
    let threadmend = &app.threadmend;
    let account = threadmend
        .backfill
        .channels
        .named(Platform::Slack, &name)
        .ok()
        .map(|channel| channel.account());
    let secret = account.and_then(|account| {
        threadmend
            .config()
            .env
            .secret(account.signing_secret_env.as_ref()?)
    });
    let (account, secret) = account
        .zip(secret)
        .ok_or_else(|| Error::not_found("no such account takes events; set signing_secret_env"))?;

    let body = read_body(body, MAX_BODY_BYTES).await?;
    let header = |name: &str| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let (signature, timestamp) = (
        header("x-slack-signature"),
        header("x-slack-request-timestamp"),
    );
    let is_fresh = timestamp
        .parse::<i64>()
        .is_ok_and(|sent| sent.abs_diff(time::now() / 1000) <= WINDOW_SECONDS);
    let verifier = SlackEventSignatureVerifier::new(&secret.expose_secret().into());
    if !is_fresh
        || !str::from_utf8(&body)
            .is_ok_and(|body| verifier.verify(signature, body, timestamp).is_ok())
    {
        return Err(Error::new(
            ErrorCode::Unauthorized,
            "the signature is wrong or too old; check the signing secret and the clock",
        )
        .into());
    }

    let envelope = crate::api::parse_params(&body)?;
    if envelope["type"] == "url_verification" {
        return Ok(Json(json!({ "challenge": envelope["challenge"] })));
    }
    super::pass_on(threadmend, account, &envelope).await;
    Ok(Json(json!({})))
}
