//! Signing in with a token. The cookie that it gives is good for reading only, whichever token it
//! was.

use axum::{
    Form,
    extract::{Query, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use serde::Deserialize;

use super::{layout::WebPage, links::HIT};
use crate::server::{App, Tokens};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    token: String,
    /// The page that was asked for.
    next: String,
}

fn form(tokens: &Tokens, next: &str, problem: Option<&str>) -> WebPage {
    let body = html! {
        form.sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if let Some(problem) = problem { p.problem role="alert" { (problem) } }
            label for="token" { "Read token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            input type="hidden" name="next" value=(next);
            button { "Sign in" }
            p.hint { "On the daemon's machine, it is in " code { (tokens.read_is_in) } ". Or run " code { "threadmend link" } " there, for a link that signs in." }
        }
    };
    WebPage {
        status: StatusCode::UNAUTHORIZED,
        section: None,
        title: "Sign in".into(),
        body,
    }
}

pub async fn require(State(app): State<App>, request: Request, next: Next) -> Response {
    match app.tokens.access(request.headers()) {
        Some(_) => next.run(request).await,
        None => {
            let wanted = request
                .uri()
                .path_and_query()
                .map_or("/", |wanted| wanted.as_str());
            // A browser does not send the fragment that leads to the message.
            let seeks_message = wanted.contains("&line=") || wanted.contains("&at=");
            let fragment = if seeks_message {
                format!("#{HIT}")
            } else {
                String::new()
            };
            form(&app.tokens, &format!("{wanted}{fragment}"), None).into_response()
        }
    }
}

#[derive(Deserialize)]
pub struct LinkQuery {
    code: Option<String>,
}

/// Gives the path of a link that signs in once.
pub async fn new_link(State(app): State<App>) -> String {
    format!("/sign-in?code={}", app.tokens.new_code())
}

pub async fn ask(State(app): State<App>, Query(link): Query<LinkQuery>) -> Response {
    match link.code {
        Some(code) if app.tokens.redeem(&code) => {
            (app.tokens.sign_in(), Redirect::to("/")).into_response()
        }
        Some(_) => form(
            &app.tokens,
            "/",
            Some("That link has been used, or is too old."),
        )
        .into_response(),
        None => WebPage {
            status: StatusCode::OK,
            ..form(&app.tokens, "/", None)
        }
        .into_response(),
    }
}

pub async fn sign_in(
    State(app): State<App>,
    Form(Credentials { token, next }): Form<Credentials>,
) -> Response {
    if app.tokens.access_of(&token).is_none() {
        return form(&app.tokens, &next, Some("That is not this daemon's token.")).into_response();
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

pub async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Response {
    (app.tokens.sign_out(&headers), Redirect::to("/")).into_response()
}
