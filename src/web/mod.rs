//! The web page. It is rendered on the server and has no script, so its policy can forbid all
//! script.

mod archives;
mod blocks;
mod conversation;
mod explain;
mod files;
mod health;
mod inline;
mod layout;
mod links;
mod messages;
mod missed;
mod params;
mod search;
mod sessions;
mod sign_in;
mod text;
mod threads;
mod transcripts;
mod turn;

use axum::{
    Router,
    http::{HeaderValue, header},
    middleware,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};

pub use files::file;
pub use sign_in::new_link;

use crate::{error::Error, server::App};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router(app: App) -> Router<App> {
    Router::new()
        .route("/", get(sessions::sessions))
        .route("/archives", get(archives::archives))
        .route("/session", get(transcripts::session))
        .route("/archive", get(transcripts::archive))
        .route("/transcript", get(transcripts::around_line))
        .route("/search", get(search::search))
        .route("/threads", get(threads::threads))
        .route("/thread", get(explain::explain))
        .route("/turn", get(turn::turn))
        .route("/picture", get(files::picture))
        .route("/block", get(files::whole_block))
        .route_layer(middleware::from_fn_with_state(app, sign_in::require))
        .route("/sign-in", get(sign_in::ask).post(sign_in::sign_in))
        .route(
            "/sign-out",
            get(async || Redirect::to("/")).post(sign_in::sign_out),
        )
        .route(
            "/style.css",
            get(async || {
                (
                    [(header::CONTENT_TYPE, "text/css; charset=utf-8")],
                    include_str!("style.css"),
                )
            }),
        )
        .route_layer(middleware::map_response(harden))
}

pub async fn no_page() -> Response {
    harden(
        layout::WebPage::from(Error::not_found("there is no page at this address")).into_response(),
    )
    .await
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}
