//! Slack's Socket Mode. slack-morphism's manager hides a refused token, so the loop is ours.
//!
//! The token must be a second app's: Slack gives each event to only one of an app's connections.

use std::{convert::Infallible, sync::Arc, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::Instant};

use super::{APP_TOKEN, directory, workspace::Workspace};
use crate::{
    core::{Reason, json::Json, text::quoted},
    http::{Context, Priority, deepest_cause},
    platforms::adapter::{
        socket::{Backoff, Closed, Socket},
        source::{Finding, Source},
    },
};

const TIME_TO_OPEN: Duration = Duration::from_secs(20);
const REFUSALS: [&str; 7] = [
    "invalid_auth",
    "not_authed",
    "account_inactive",
    "token_revoked",
    "token_expired",
    "not_allowed_token_type",
    "missing_scope",
];

enum Disconnect {
    /// Slack does this every few hours.
    Refresh,
    Broken(String),
    /// Going on would do no good, or would harm the bot.
    Stop(String),
}

impl From<Closed> for Disconnect {
    fn from(closed: Closed) -> Self {
        Self::Broken(closed.to_string())
    }
}

fn own_app() -> Disconnect {
    Disconnect::Stop(format!(
        "the app-level token is of the bot's own app, so we would take events, commands and clicks away from the bot; \
         make a second app that only listens, or remove {APP_TOKEN} and pass events on with events.push"
    ))
}

/// The ids of the app that answers people. If `self_ids` names its user, the token is a reader's.
async fn ids_of_the_bot(workspace: &Workspace, cx: &Context) -> Result<Vec<String>, Reason> {
    let named = &workspace.account().self_ids;
    let mut ids = match named.iter().any(|id| id.starts_with(['U', 'W'])) {
        true => named.clone(),
        false => workspace.identity(cx).await?.ids.clone(),
    };
    for bot in ids.clone().into_iter().filter(|id| id.starts_with('B')) {
        match directory::bot(&workspace.api, bot, None, cx).await {
            Ok(bot) => ids.extend(bot.map(|bot| bot.app_id).filter(|id| !id.is_empty())),
            Err(reason) if reason.code.is_passing() => return Err(reason),
            // The app's id stays unknown, but `is_meant_for` still knows the bot by its first
            // event.
            Err(_) => {}
        }
    }
    Ok(ids)
}

/// An app-level token reads `xapp-1-<app id>-...`.
fn is_token_of(token: &SecretString, ids: &[String]) -> bool {
    token
        .expose_secret()
        .split('-')
        .nth(2)
        .is_some_and(|app| ids.iter().any(|id| id == app))
}

/// Whether a frame is one that only the bot's own app would get.
fn is_meant_for(frame: &Value, ids: &[String]) -> bool {
    let payload = &frame["payload"];
    let users = payload
        .list("authorizations")
        .iter()
        .map(|authorization| authorization.text("user_id"));
    let mut named = users.chain([
        frame["connection_info"].text("app_id"),
        payload.text("api_app_id"),
    ]);
    matches!(frame.text("type"), "slash_commands" | "interactive")
        || named.any(|named| ids.iter().any(|id| id == named))
}

/// Asks for a socket's address. It is sent apart from the account's other requests, because a
/// refusal of this token says nothing of theirs.
async fn address(workspace: &Workspace, token: &SecretString) -> Result<String, Disconnect> {
    let client = workspace
        .transport()
        .client(&workspace.account().base_url)
        .map_err(|reason| Disconnect::Broken(reason.message))?;
    let url = format!("{}/api/apps.connections.open", workspace.account().base_url);
    let request = client
        .post(url)
        .bearer_auth(token.expose_secret())
        .form(&[("", ""); 0])
        .timeout(TIME_TO_OPEN);
    let answer = async { request.send().await?.json::<Value>().await };
    let answer = answer
        .await
        .map_err(|error| Disconnect::Broken(deepest_cause(error)))?;
    match (answer.first(&["url"]), answer.text("error")) {
        (Some(url), _) => Ok(url.to_owned()),
        (None, error) if REFUSALS.contains(&error) => Err(Disconnect::Stop(format!(
            "Slack refuses the app-level token ({error}); make one with the scope connections:write, and put it where {APP_TOKEN} says"
        ))),
        (None, error) => Err(Disconnect::Broken(format!(
            "Slack answered {}",
            quoted(error)
        ))),
    }
}

async fn connect(
    workspace: &Workspace,
    token: &SecretString,
    events: &mpsc::Sender<Value>,
) -> Result<Infallible, Disconnect> {
    let cx = Context::new(Priority::Background, Duration::from_mins(2));
    let bot = ids_of_the_bot(workspace, &cx)
        .await
        .map_err(|reason| Disconnect::Broken(reason.message))?;
    if is_token_of(token, &bot) {
        return Err(own_app());
    }
    let mut socket =
        Socket::connect(&address(workspace, token).await?, workspace.account()).await?;
    loop {
        let mut frame = socket.receive().await?;
        // The bot's own event is not acknowledged, so Slack sends it again and the bot gets it.
        if is_meant_for(&frame, &bot) {
            return Err(own_app());
        }
        if let Some(id) = frame.first(&["envelope_id"]) {
            socket.send(&json!({ "envelope_id": id })).await?;
        }
        match frame.text("type") {
            "hello" => tracing::info!(
                account = workspace.account().label(),
                "Socket Mode is connected"
            ),
            "disconnect" if frame["reason"] == "link_disabled" => {
                return Err(Disconnect::Broken(
                    "Socket Mode is turned off in the app's settings".into(),
                ));
            }
            "disconnect" => return Err(Disconnect::Refresh),
            // The receiver has gone only if the daemon is stopping.
            "events_api" => _ = events.send(frame["payload"].take()).await,
            _ => {}
        }
    }
}

pub async fn listen(workspace: Arc<Workspace>, token: SecretString, events: mpsc::Sender<Value>) {
    let account = workspace.account().label();
    let mut backoff = Backoff::new(workspace.transport().transfer().retry_backoff * 4);
    loop {
        let began = Instant::now();
        let Err(ending) = connect(&workspace, &token, &events).await;
        let pause = backoff.after(began.elapsed());
        match ending {
            Disconnect::Refresh => {}
            Disconnect::Broken(why) => tracing::warn!(
                account,
                "Socket Mode is down ({why}); trying again in {} s, and polling meanwhile",
                pause.as_secs()
            ),
            Disconnect::Stop(why) => {
                tracing::error!(account, "Socket Mode is off, and polling goes on: {why}");
                return std::future::pending().await;
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// It opens no socket, which would take events. None if Socket Mode is not asked for.
pub async fn examine(workspace: &Workspace, cx: &Context) -> Option<Finding> {
    let token = match workspace.options.secret(APP_TOKEN) {
        Ok(token) => token?,
        Err(error) => return Some(Finding::wrong(error.to_string())),
    };
    let bot = ids_of_the_bot(workspace, cx).await.unwrap_or_default();
    let outcome = if is_token_of(&token, &bot) {
        Err(own_app())
    } else {
        address(workspace, &token).await
    };
    Some(match outcome {
        Err(Disconnect::Stop(why) | Disconnect::Broken(why)) => {
            Finding::wrong(format!("Socket Mode cannot work: {why}"))
        }
        _ if bot.iter().any(|id| id.starts_with('A')) => {
            Finding::fine("the app-level token works, and is a second app's")
        }
        _ => Finding::skipped(
            "the app-level token works, but whose it is is not checked; add the bot's app id to self_ids",
        ),
    })
}
