//! The routes under `/replay/`, by which a test in any language watches and steers the server.

use std::time::Duration;

use axum::{
    Json, Router,
    body::Bytes,
    extract::State,
    http::StatusCode,
    routing::{any, get, post},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Fault, Shared};
use crate::{
    core::{DEFAULT_ACCOUNT, json},
    error::Error,
    platforms::{
        self, GivenThread,
        gesture::{Deed, Gesture, Performed},
        recording::RecordedThread,
        stage::Stage,
    },
    replay::Recording,
};

type ControlAnswer = Result<Json<Value>, (StatusCode, Json<Value>)>;

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/replay/actions", any(actions))
        .route("/replay/person", post(person))
        .route("/replay/recording", post(recording))
        .route("/replay/faults", post(fail).delete(heal))
        .route("/replay/requests", get(requests))
}

fn refused(cause: impl std::fmt::Display) -> (StatusCode, Json<Value>) {
    let error = json!({ "code": "invalid_params", "message": cause.to_string() });
    (StatusCode::BAD_REQUEST, Json(json!({ "error": error })))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    json::typed(&json::decode(body).ok_or("the body is not UTF-8")?)
}

async fn actions(State(shared): State<Shared>) -> Json<Value> {
    Json(json!({ "actions": shared.lock().stage.actions }))
}

async fn requests(State(shared): State<Shared>) -> Json<Value> {
    Json(json!({ "requests": shared.lock().log }))
}

async fn person(State(shared): State<Shared>, body: Bytes) -> ControlAnswer {
    let gesture: Gesture = parse(&body).map_err(refused)?;
    let state = &mut *shared.lock();
    Ok(Json(json!(
        perform(&mut state.stage, &gesture, &state.origin).map_err(refused)?
    )))
}

fn perform(stage: &mut Stage, gesture: &Gesture, origin: &str) -> Result<Performed, String> {
    let given = GivenThread::parse(&gesture.thread).map_err(|cause| format!("thread: {cause}"))?;
    let platform = given.platform;
    if !platform.is_author_id(&gesture.user) {
        return Err(format!(
            "user: this is no id of a {} user",
            platform.profile().dialect.title
        ));
    }
    let account = stage
        .of(platform.key())
        .next()
        .map(|recorded| recorded.thread.account());
    let thread = given.or_account(account.unwrap_or(DEFAULT_ACCOUNT));
    // A person may begin a conversation in a channel that the recording does not have.
    let channel = platforms::channel_of(&thread, None);
    let begins = matches!(gesture.deed, Deed::Post { .. } | Deed::Command { .. });
    if begins && channel == thread && stage.get(platform.key(), channel.path()).is_none() {
        stage.play(RecordedThread::new(platform, channel, []));
    }
    let performed = platform.replay().perform(stage, &thread, gesture, origin);
    performed.map_err(|impossible| format!("{thread}: {impossible}"))
}

async fn recording(State(shared): State<Shared>, body: Bytes) -> ControlAnswer {
    let parsed: Result<Recording, Error> =
        crate::blocking::blocking(move || Recording::parse(&body)).await;
    let recording = parsed.map_err(refused)?;
    let threads = recording.threads();
    shared.lock().play(recording);
    Ok(Json(json!({ "threads": threads })))
}

/// A [`Fault`] as JSON.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct GivenFault {
    #[serde(default)]
    on: String,
    #[serde(default)]
    params: serde_json::Map<String, Value>,
    #[serde(default)]
    after: usize,
    times: Option<usize>,
    status: Option<u16>,
    body: Option<Value>,
    retry_after_ms: Option<u64>,
    delay_ms: Option<u64>,
}

async fn fail(State(shared): State<Shared>, body: Bytes) -> ControlAnswer {
    let given: GivenFault = parse(&body).map_err(refused)?;
    let fault = match (given.status, given.retry_after_ms, given.delay_ms) {
        (Some(status), None, None) => Fault::answer(
            status,
            given.body.map(|body| body.to_string()).unwrap_or_default(),
        ),
        (None, Some(pause), None) => Fault::rate_limit(Duration::from_secs(pause.div_ceil(1000))),
        (None, None, Some(time)) => Fault::delay(Duration::from_millis(time)),
        _ => return Err(refused("give one of status, retryAfterMs and delayMs")),
    };
    let fault = fault
        .on(given.on)
        .with_params(given.params)
        .after(given.after)
        .times(given.times.unwrap_or(usize::MAX));
    shared.lock().faults.push(fault);
    Ok(Json(json!({})))
}

async fn heal(State(shared): State<Shared>) -> Json<Value> {
    shared.lock().faults.clear();
    Json(json!({}))
}
