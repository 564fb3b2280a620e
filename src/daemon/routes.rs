//! The HTTP API.

use std::time::Duration;

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::BufMut;
use futures::StreamExt;
use tokio_util::{
    io::{ReaderStream, SyncIoBridge},
    task::AbortOnDropHandle,
};

use super::events;
use crate::{
    api::{self, Access, MAX_PARAMS_BYTES, Method, MethodResult, Threadmend},
    blocking::{blocking, blocking_if_large},
    error::{Error, ErrorCode, Result},
    server::{App, Refusal, bearer, is_same},
    web,
};

const BODY_TIME: Duration = Duration::from_secs(60);
const LARGE_ANSWER_BYTES: usize = 16 << 20;
const PIPE_BYTES: usize = 256 << 10;

pub fn router(app: App) -> Router {
    let for_readers = Router::new()
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async || Json(api::openapi())))
        .route("/files/{sha256}", get(web::file))
        .route("/sign-in/links", post(web::new_link))
        .route_layer(middleware::from_fn_with_state(app.clone(), require_reader));
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/v1/{method}", post(call))
        .route("/peer/{method}", post(passed_on))
        .route("/{platform}/events/{account}", post(events::webhook))
        .merge(for_readers)
        .merge(web::router(app.clone()))
        .fallback(no_route)
        .with_state(app)
}

async fn no_route(headers: HeaderMap) -> Response {
    let accepts = headers
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok());
    if accepts.is_some_and(|types| types.contains("text/html")) {
        return web::no_page().await;
    }
    Refusal(Error::not_found(
        "there is no such route; methods are POST /v1/METHOD, and the web page is at /",
    ))
    .into_response()
}

async fn authorize(app: &App, headers: &HeaderMap) -> Result<Access> {
    let cure = "send Authorization: Bearer <token>, with $THREADMEND_TOKEN or the content of `token` in the daemon's data folder";
    app.access(headers).await?.ok_or_else(|| {
        Error::new(
            ErrorCode::Unauthorized,
            format!("the token is missing or wrong; {cure}"),
        )
    })
}

async fn require_reader(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    authorize(&app, request.headers()).await?;
    app.threadmend.catch_up().await?;
    Ok(next.run(request).await)
}

async fn ready(State(app): State<App>) -> (StatusCode, &'static str) {
    if !app.threadmend.parts.accounts.holders.is_in_touch() {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the store does not answer\n",
        )
    } else if app.threadmend.followers.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the start-up pass is running\n",
        )
    }
}

async fn metrics(State(app): State<App>) -> Result<Response, Refusal> {
    app.threadmend.followers.update_metrics().await;
    let text = app
        .threadmend
        .parts
        .metrics
        .render()
        .map_err(Error::unexpected)?;
    Ok((
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
        .into_response())
}

async fn call(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let access = authorize(&app, &headers).await?;
    let method = Method::named(&name)?;
    if access < method.access {
        return Err(Error::new(
            ErrorCode::Forbidden,
            format!("{name} needs the write token"),
        )
        .into());
    }
    Ok(answer(app.threadmend, method, body).await?)
}

/// A call that another daemon has passed on. If this one does not hold its account, that daemon must
/// look again.
async fn passed_on(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let us = app.threadmend.parts.accounts.holders.us();
    if !us
        .zip(bearer(&headers))
        .is_some_and(|(us, bearer)| is_same(bearer.token(), &us.secret))
    {
        return Ok(StatusCode::MISDIRECTED_REQUEST.into_response());
    }
    match answer(app.threadmend.for_peer(), Method::named(&name)?, body).await {
        Err(error) if api::is_misdirected(&error) => {
            Ok(StatusCode::MISDIRECTED_REQUEST.into_response())
        }
        answered => Ok(answered?),
    }
}

async fn answer(threadmend: Threadmend, method: &'static Method, body: Body) -> Result<Response> {
    let body = read_body(body, MAX_PARAMS_BYTES).await?;
    let params = blocking_if_large(body.len(), move || api::Params::parse(&body)).await?;
    // In a task, so that a client that hangs up cannot stop a write halfway.
    let call = tokio::spawn(async move { method.call(&threadmend, params).await });
    let outcome = match method.ends_with_its_caller() {
        true => AbortOnDropHandle::new(call).await,
        false => call.await,
    };
    let result = outcome.map_err(Error::unexpected)??;
    let json = blocking(move || body_of(result)).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], json).into_response())
}

/// A large answer is written as the client reads it, so that it is not in memory twice. It gets a
/// thread of its own, which a slow client can hold without holding up any other call.
fn body_of(result: Box<dyn MethodResult>) -> Result<Body> {
    let mut whole = Vec::new().limit(LARGE_ANSWER_BYTES).writer();
    if result.write_to(&mut whole).is_ok() {
        return Ok(whole.into_inner().into_inner().into());
    }
    let (writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let mut writer = SyncIoBridge::new(writer);
    // It fails only if the client has left.
    let write = move || result.write_to(&mut writer).ok();
    std::thread::Builder::new()
        .spawn(write)
        .map_err(Error::unexpected)?;
    Ok(Body::from_stream(ReaderStream::with_capacity(
        reader, PIPE_BYTES,
    )))
}

/// A body that is somewhat too large is read to its end, because many clients see no answer until
/// they have sent it all.
pub(super) async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>> {
    let read = async {
        let (mut chunks, mut bytes, mut total) = (body.into_data_stream(), Vec::new(), 0);
        while total <= limit * 4
            && let Some(chunk) = chunks.next().await
        {
            let chunk = chunk
                .map_err(|error| Error::invalid(format!("the body was cut short: {error}")))?;
            total += chunk.len();
            if total <= limit {
                bytes.extend_from_slice(&chunk);
            }
        }
        if total <= limit {
            Ok(bytes)
        } else {
            Err(api::too_large(limit))
        }
    };
    tokio::time::timeout(BODY_TIME, read)
        .await
        .map_err(|_| Error::invalid("the body took more than 60 s to arrive"))?
}
