//! Slack's Events API. A request is trusted for its signature alone.

use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use slack_morphism::signature_verifier::SlackEventSignatureVerifier;

use crate::{
    clock,
    core::json,
    error::{Error, ErrorCode, Result},
    platforms::adapter::source::Received,
};

const WINDOW_SECONDS: u64 = 5 * 60;

pub fn receive(secret: &SecretString, headers: &HeaderMap, body: &[u8]) -> Result<Received> {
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
        .is_ok_and(|sent| sent.abs_diff(clock::now() / 1000) <= WINDOW_SECONDS);
    let verifier = SlackEventSignatureVerifier::new(&secret.expose_secret().into());
    // The signature covers the bytes exactly as they were sent.
    let signed = str::from_utf8(body)
        .ok()
        .filter(|body| is_fresh && verifier.verify(signature, body, timestamp).is_ok());
    let Some(body) = signed else {
        let advice = "the signature is wrong or too old; check the signing secret and the clock";
        return Err(Error::new(ErrorCode::Unauthorized, advice));
    };

    let envelope: Value = json::parse(body)
        .map_err(|error| Error::invalid(format!("the event is not JSON: {error}")))?;
    if envelope["type"] == "url_verification" {
        return Ok(Received {
            reply: json!({ "challenge": envelope["challenge"] }),
            event: None,
        });
    }
    Ok(Received {
        reply: json!({}),
        event: Some(envelope),
    })
}
