//! Slack and Discord on loopback, answering from recordings.

mod discord;
mod fault;
mod slack;

use std::{
    collections::{BTreeMap, HashMap},
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use fault::Fault;

use super::recording::{RecordedThread, Recording};
use crate::{
    error::{Error, Result},
    model::{MessageId, json::Json},
};

/// Requests past this many are answered but not logged, so that a server can be left running.
const MOST_LOGGED: usize = 1_000_000;

/// How a [`ReplayServer`] cuts a thread into pages.
#[derive(Clone, Copy, Debug)]
pub struct Paging {
    size: usize,
    newest_first: bool,
    root_once: bool,
}

impl Paging {
    /// At most `size` messages a page, oldest page first, with Slack's root on every page.
    pub fn of(size: usize) -> Self {
        Self {
            size: size.max(1),
            newest_first: false,
            root_once: false,
        }
    }

    /// Whether Slack's first page holds the newest replies, as some workspaces' does.
    pub fn newest_first(self, newest_first: bool) -> Self {
        Self {
            newest_first,
            ..self
        }
    }

    /// Whether only Slack's first page holds the root.
    pub fn root_once(self, root_once: bool) -> Self {
        Self { root_once, ..self }
    }
}

/// The read side of Slack's and Discord's APIs. It takes any token, and stops when it is dropped.
pub struct ReplayServer {
    address: SocketAddr,
    stage: Arc<Mutex<Stage>>,
    _stop: DropGuard,
}

struct Stage {
    /// By Slack channel, or `""` for Discord, and root.
    threads: BTreeMap<(Arc<str>, MessageId), RecordedThread>,
    paging: Paging,
    faults: Vec<Fault>,
    log: Vec<String>,
}

type Params = HashMap<String, String>;

impl ReplayServer {
    /// Listens on this port of 127.0.0.1, or on a free one for 0.
    pub async fn start(port: u16) -> Result<Self, Error> {
        let refused = |error| {
            Error::internal(format!(
                "cannot listen on 127.0.0.1:{port}: {error}; choose another port"
            ))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let stage = Arc::new(Mutex::new(Stage {
            threads: BTreeMap::new(),
            paging: Paging::of(1000),
            faults: Vec::new(),
            log: Vec::new(),
        }));
        let (router, stop) = (
            Router::new().fallback(answer).with_state(stage.clone()),
            CancellationToken::new(),
        );
        let listener =
            axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
        tokio::spawn(
            axum::serve(listener, router)
                .with_graceful_shutdown(stop.clone().cancelled_owned())
                .into_future(),
        );
        Ok(Self {
            address,
            stage,
            _stop: stop.drop_guard(),
        })
    }

    /// The `base_url` for either platform.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Serves the recording's threads, in place of any that have the same names.
    pub fn play(&self, recording: Recording) {
        let keyed = recording.threads.into_iter().map(|recorded| {
            (
                (recorded.thread.channel.clone(), recorded.thread.root),
                recorded,
            )
        });
        self.stage.lock().threads.extend(keyed);
    }

    /// Changes how threads are cut into pages.
    pub fn set_paging(&self, paging: Paging) {
        self.stage.lock().paging = paging;
    }

    /// Adds a fault. Of those that match a request, the first applies.
    pub fn fail(&self, fault: Fault) {
        self.stage.lock().faults.push(fault);
    }

    /// Removes all faults.
    pub fn heal(&self) {
        self.stage.lock().faults.clear();
    }

    /// The paths of the requests since the last time that this was called.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.stage.lock().log)
    }
}

impl Stage {
    fn in_channel<'a>(
        &'a self,
        channel: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a RecordedThread> {
        self.threads
            .iter()
            .filter(move |((within, _), _)| &**within == channel)
            .map(|(_, thread)| thread)
    }

    fn name_of(&self, id: &str) -> Option<&String> {
        self.threads
            .values()
            .find_map(|thread| thread.names.get(id))
    }
}

async fn answer(State(stage): State<Arc<Mutex<Stage>>>, uri: Uri, body: Bytes) -> Response {
    let path = uri.path().replace("%40", "@");
    let mut params: Params =
        url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
    match serde_json::from_slice::<Value>(&body) {
        Ok(json) => params.extend(
            json.as_object()
                .into_iter()
                .flat_map(|fields| fields.keys())
                .filter_map(|key| Some((key.clone(), json.scalar(key)?))),
        ),
        Err(_) => params.extend(url::form_urlencoded::parse(&body).into_owned()),
    }
    let (response, fault) = {
        let mut stage = stage.lock();
        if stage.log.len() < MOST_LOGGED {
            stage.log.push(path.clone());
        }
        let response = match path.strip_prefix("/api/v10/") {
            Some(route) => discord::answer(&stage, route, &params),
            None => slack::answer(&stage, path.trim_start_matches("/api/"), &params),
        };
        (
            response,
            stage
                .faults
                .iter_mut()
                .find_map(|fault| fault.strike(&path)),
        )
    };
    match fault {
        Some(effect) => effect.apply(response).await,
        None => response,
    }
}

fn reply(status: StatusCode, body: &impl Serialize) -> Response {
    (
        status,
        [(header::CONTENT_TYPE, "application/json")],
        serde_json::to_vec(body).unwrap_or_default(),
    )
        .into_response()
}
