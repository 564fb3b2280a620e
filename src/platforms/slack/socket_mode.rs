//! Slack's Socket Mode, through slack-morphism's manager. Frames stay raw, so that an odd message is still acknowledged.
//!
//! The token must be a second app's: Slack gives each event to only one of an app's connections.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use slack_morphism::{
    SlackApiToken, SlackClient,
    hyper_tokio::SlackClientHyperConnector,
    listener::SlackClientEventsListenerEnvironment,
    socket_mode::{
        SlackClientSocketModeConfig, SlackSocketModeClientListener, SlackSocketModeWssClientId,
        clients_manager::{SlackSocketModeClientsManager, SlackSocketModeClientsManagerFactory},
    },
};

use tokio::sync::mpsc;

use crate::{
    core::json::{self, Json},
    http::AccountConfig,
};

struct Listener {
    label: String,
    /// The wait before connecting again.
    pause: Duration,
    events: mpsc::Sender<Value>,
    manager: Weak<dyn SlackSocketModeClientsManager + Send + Sync>,
}

pub async fn listen(
    account: AccountConfig,
    token: SecretString,
    pause: Duration,
    events: mpsc::Sender<Value>,
) {
    #[allow(
        deprecated,
        reason = "its replacement needs a second crypto provider, beside the one that reqwest uses"
    )]
    let https = hyper_rustls::HttpsConnectorBuilder::new()
        .with_webpki_roots()
        .https_or_http()
        .enable_http1()
        .build();
    let connector = SlackClientHyperConnector::with_connector(https)
        .with_slack_api_url(&format!("{}/api", account.base_url));
    let environment =
        SlackClientEventsListenerEnvironment::new(Arc::new(SlackClient::new(connector.clone())));
    let manager = connector.new_clients_manager(Arc::new(environment));
    let label = account.label();
    let listener = Arc::new(Listener {
        label: label.clone(),
        pause,
        events,
        manager: Arc::downgrade(&manager),
    });
    let config = SlackClientSocketModeConfig {
        max_connections_count: 1,
        ..SlackClientSocketModeConfig::new()
    };
    tracing::info!(
        account = label,
        "Socket Mode is connecting; if it never says that it has, check the app-level token"
    );
    match manager
        .register_new_token(
            &config,
            SlackApiToken::new(token.expose_secret().into()),
            listener,
        )
        .await
    {
        Ok(()) => manager.start().await,
        Err(error) => tracing::error!(account = label, "Socket Mode is off: {error}"),
    }
    // The connection lives as long as the manager.
    std::future::pending().await
}

impl Listener {
    async fn reconnect(&self, client: &SlackSocketModeWssClientId) {
        if let Some(manager) = self.manager.upgrade() {
            // A server that closes each connection at once must not get a tight loop.
            tokio::time::sleep(self.pause).await;
            manager.restart_client(client).await;
        }
    }
}

#[async_trait]
impl SlackSocketModeClientListener for Listener {
    async fn on_message(
        &self,
        client: &SlackSocketModeWssClientId,
        frame: String,
    ) -> Option<String> {
        let frame: Value = json::parse(&frame).ok()?;
        match frame.text("type") {
            "hello" => tracing::info!(account = self.label, "Socket Mode is connected"),
            "disconnect" => self.reconnect(client).await,
            "events_api" => self.events.send(frame["payload"].clone()).await.ok()?,
            _ => {}
        }
        frame
            .first(&["envelope_id"])
            .map(|id| json!({ "envelope_id": id }).to_string())
    }

    /// The error's text may hold the socket's address, which is a credential.
    async fn on_error(&self, _: Box<dyn std::error::Error + Send + Sync>) {
        tracing::warn!(
            account = self.label,
            "the Socket Mode connection failed; polling goes on meanwhile"
        );
    }

    async fn on_disconnect(&self, client: &SlackSocketModeWssClientId) {
        self.reconnect(client).await;
    }
}
