//! The platforms on loopback, answering from recordings.

mod body;
mod control;
mod fault;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{AppendHeaders, IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use fault::Fault;

use super::Recording;
use crate::{
    error::{Error, Result},
    platforms::{
        self,
        recording::{FileSlot, RecordedThread},
        stage::{Action, FILES_PATH, Paging, Reply, Stage, StageRequest, file_url},
    },
};

/// Requests past this many are answered but not logged, so that a server can be left running.
const MOST_LOGGED: usize = 1_000_000;
const MAX_BODY_BYTES: usize = 32 << 20;

/// The platforms' APIs, as far as a bot needs them to read, post, edit and delete. It takes
/// any token, and stops when it is dropped.
pub struct ReplayServer {
    address: SocketAddr,
    shared: Shared,
    _stop: DropGuard,
}

type Shared = Arc<Mutex<ServerState>>;

struct ServerState {
    origin: String,
    stage: Stage,
    faults: Vec<Fault>,
    log: Vec<String>,
}

impl ServerState {
    fn play(&mut self, mut recording: Recording) {
        recording.link_files(&self.origin);
        for recorded in recording.threads {
            self.stage.play(recorded);
        }
    }
}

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
        let shared = Arc::new(Mutex::new(ServerState {
            origin: format!("http://{address}"),
            stage: Stage::new(),
            faults: Vec::new(),
            log: Vec::new(),
        }));
        let router = control::routes()
            .fallback(answer)
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .with_state(shared.clone());
        let stop = CancellationToken::new();
        let listener =
            axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
        tokio::spawn(
            axum::serve(listener, router)
                .with_graceful_shutdown(stop.clone().cancelled_owned())
                .into_future(),
        );
        Ok(Self {
            address,
            shared,
            _stop: stop.drop_guard(),
        })
    }

    /// The `base_url` for every platform.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Serves the recording's threads, in place of any that have the same names.
    pub fn play(&self, recording: Recording) {
        self.shared.lock().play(recording);
    }

    /// Changes how threads are cut into pages.
    pub fn set_paging(&self, paging: Paging) {
        self.shared.lock().stage.paging = paging;
    }

    /// Adds a fault. Of those that match a request, the first applies.
    pub fn fail(&self, fault: Fault) {
        self.shared.lock().faults.push(fault);
    }

    /// Removes all faults.
    pub fn heal(&self) {
        self.shared.lock().faults.clear();
    }

    /// The paths of the requests since the last time that this was called.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().log)
    }

    /// The posts, edits and deletions that it has been sent, oldest first. `GET /replay/actions`
    /// gives the same.
    pub fn actions(&self) -> Vec<Action> {
        self.shared.lock().stage.actions.clone()
    }
}

impl Recording {
    /// Points the addresses of its files at a replay server.
    pub(crate) fn link_files(&mut self, origin: &str) {
        for RecordedThread {
            thread,
            messages,
            files,
            ..
        } in &mut self.threads
        {
            let Some(platform) = platforms::of(thread).filter(|_| !files.is_empty()) else {
                continue;
            };
            let mut link = |FileSlot {
                                id,
                                object,
                                url_fields,
                            }: FileSlot| {
                let Some(bytes) = files.get(&id) else { return };
                object["size"] = bytes.len().into();
                for field in url_fields {
                    object[field] = file_url(origin, &id).into();
                }
            };
            for message in messages {
                message.change(|fields| {
                    let mut message = Value::Object(std::mem::take(fields));
                    platform.replay().visit_files(&mut message, &mut link);
                    if let Value::Object(linked) = message {
                        *fields = linked;
                    }
                });
            }
        }
    }
}

async fn answer(
    State(shared): State<Shared>,
    verb: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let path = uri.path().replace("%40", "@");
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    let sent = body::Sent::read(
        uri.query().unwrap_or_default(),
        content_type.unwrap_or_default(),
        body.clone(),
    );
    let Ok(sent) = sent.await else {
        return (StatusCode::BAD_REQUEST, "the multipart body is broken").into_response();
    };
    let (response, fault) = {
        let shared = &mut *shared.lock();
        if shared.log.len() < MOST_LOGGED {
            shared.log.push(path.clone());
        }
        let fault = shared
            .faults
            .iter_mut()
            .find_map(|fault| fault.strike(&path, &sent.params));
        let request = StageRequest {
            verb: verb.as_str(),
            path: &path,
            params: &sent.params,
            files: &sent.files,
            body: &body,
            origin: &shared.origin,
        };
        let is_served = fault.as_ref().is_none_or(fault::Effect::lets_it_through);
        let response = is_served.then(|| respond(&mut shared.stage, &request));
        (response.unwrap_or_default(), fault)
    };
    match fault {
        Some(effect) => effect.apply(response).await,
        None => response,
    }
}

fn respond(stage: &mut Stage, request: &StageRequest) -> Response {
    if let Some(name) = request.path.strip_prefix(FILES_PATH) {
        let file = stage
            .all()
            .flat_map(|recorded| &recorded.files)
            .find(|(id, _)| hex::encode(id) == name);
        return file
            .map(|(_, bytes)| bytes.clone())
            .ok_or(StatusCode::NOT_FOUND)
            .into_response();
    }
    let reply = platforms::ALL
        .iter()
        .find_map(|platform| platform.replay().answer(stage, request));
    let Reply {
        status,
        headers,
        body,
    } = reply
        .unwrap_or_else(|| Reply::new(404, &json!({ "ok": false, "error": "unknown_method" })));
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    // A client that is told of JSON fails to parse an empty body.
    if body.is_empty() {
        return (status, AppendHeaders(headers)).into_response();
    }
    (
        status,
        [(header::CONTENT_TYPE, "application/json")],
        AppendHeaders(headers),
        body,
    )
        .into_response()
}
