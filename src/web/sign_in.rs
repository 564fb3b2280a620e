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
use crate::server::{App, Browsers, Refusal, Tokens};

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

pub async fn require(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> Result<Response, WebPage> {
    Ok(match app.access(request.headers()).await? {
        Some(_) => {
            app.threadmend.catch_up().await?;
            next.run(request).await
        }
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
    })
}

#[derive(Deserialize)]
pub struct LinkQuery {
    code: Option<String>,
}

/// Gives the path of a link that signs in once.
pub async fn new_link(State(app): State<App>) -> Result<String, Refusal> {
    Ok(format!(
        "/sign-in?code={}",
        app.with_browsers(Browsers::new_code).await?
    ))
}

pub async fn ask(
    State(app): State<App>,
    Query(link): Query<LinkQuery>,
) -> Result<Response, WebPage> {
    let Some(code) = link.code else {
        return Ok(WebPage {
            status: StatusCode::OK,
            ..form(&app.tokens, "/", None)
        }
        .into_response());
    };
    let cookie = app
        .with_browsers(move |browsers| browsers.redeem(&code))
        .await?;
    let cookie = cookie.ok_or_else(|| {
        form(
            &app.tokens,
            "/",
            Some("That link has been used, or is too old."),
        )
    })?;
    Ok((cookie, Redirect::to("/")).into_response())
}

pub async fn sign_in(
    State(app): State<App>,
    Form(Credentials { token, next }): Form<Credentials>,
) -> Result<Response, WebPage> {
    if app.tokens.access_of(&token).is_none() {
        return Err(form(
            &app.tokens,
            &next,
            Some("That is not this daemon's token."),
        ));
    }
    let is_ours = next.starts_with('/')
        && !next.starts_with("//")
        && next
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let cookie = app.with_browsers(Browsers::sign_in).await?;
    Ok((cookie, Redirect::to(if is_ours { &next } else { "/" })).into_response())
}

pub async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Result<Response, WebPage> {
    let removal = app
        .with_browsers(move |browsers| browsers.sign_out(&headers))
        .await?;
    Ok((removal, Redirect::to("/")).into_response())
}
