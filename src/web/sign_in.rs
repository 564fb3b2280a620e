//! Signing in with a token. The cookie that it gives is good for reading only, whichever token it was.

use axum::{
    Form,
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use serde::Deserialize;

use super::layout::Page;
use crate::server::{App, Tokens};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    token: String,
    /// The page that was asked for.
    next: String,
}

fn form(next: &str, was_wrong: bool) -> Page {
    let body = html! {
        form.sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if was_wrong { p.problem role="alert" { "That is not this daemon's token." } }
            label for="token" { "Read token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            input type="hidden" name="next" value=(next);
            button { "Sign in" }
            p.hint { "It is " code { "$THREADMEND_READ_TOKEN" } ", or else in the file " code { "read-token" } " in the daemon's data folder." }
        }
    };
    Page {
        status: StatusCode::UNAUTHORIZED,
        section: None,
        title: "Sign in".into(),
        body,
    }
}

pub async fn require(State(app): State<App>, request: Request, next: Next) -> Response {
    match app.tokens.access(request.headers()) {
        Some(_) => next.run(request).await,
        None => form(
            request
                .uri()
                .path_and_query()
                .map_or("/", |wanted| wanted.as_str()),
            false,
        )
        .into_response(),
    }
}

pub async fn sign_in(
    State(app): State<App>,
    Form(Credentials { token, next }): Form<Credentials>,
) -> Response {
    if app.tokens.access_of(&token).is_none() {
        return form(&next, true).into_response();
    }
    let is_ours = next.starts_with('/')
        && !next.starts_with("//")
        && next
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    (
        app.tokens.sign_in(),
        Redirect::to(if is_ours { &next } else { "/" }),
    )
        .into_response()
}

pub async fn sign_out() -> Response {
    (Tokens::sign_out(), Redirect::to("/")).into_response()
}
