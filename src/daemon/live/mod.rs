//! Live hints. Each is off by default, and each feeds the same path as `events.push`.

mod gateway;
mod slack_events;
mod socket_mode;

use secrecy::SecretString;
use serde_json::Value;
use tokio::task::JoinSet;

pub use slack_events::slack_event;

use crate::{
    Threadmend,
    config::Account,
    error::{Error, Result},
};

/// A secret that is asked for but not set stops the daemon at its start, not at the first event.
pub fn start(threadmend: &Threadmend, tasks: &mut JoinSet<()>) -> Result<()> {
    for channel in threadmend.backfill.channels.all() {
        let account = channel.account();
        if let Some(variable) = &account.signing_secret_env {
            secret(threadmend, variable, "signing_secret_env")?;
        }
        if let Some(variable) = &account.app_token_env {
            tasks.spawn(socket_mode::listen(
                threadmend.clone(),
                account.clone(),
                secret(threadmend, variable, "app_token_env")?,
            ));
        }
        if account.gateway {
            channel
                .transport()
                .token()
                .map_err(|reason| Error::invalid(format!("gateway: {}", reason.message)))?;
            tasks.spawn(gateway::listen(threadmend.clone(), channel.clone()));
        }
    }
    Ok(())
}

fn secret(threadmend: &Threadmend, variable: &str, key: &str) -> Result<SecretString> {
    threadmend
        .config()
        .env
        .secret(variable)
        .ok_or_else(|| Error::invalid(format!("${variable} is not set; set it, or remove {key}")))
}

async fn pass_on(threadmend: &Threadmend, account: &Account, event: &Value) {
    if let Err(error) = threadmend
        .followers
        .push(account.platform, &account.name, event)
        .await
    {
        tracing::warn!(
            account = account.label(),
            "an event was dropped, so its change waits for the next poll: {error}"
        );
    }
}
