//! What the HTTP API and the web page share: their state, their tokens, and errors as answers.

mod labels;
mod tokens;

use std::sync::Arc;

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

pub use labels::Labels;
pub use tokens::Tokens;

use crate::{
    api::Threadmend,
    error::{Error, ErrorCode},
};

/// What each request's handler gets.
#[derive(Clone)]
pub struct App {
    pub threadmend: Threadmend,
    pub tokens: Arc<Tokens>,
    pub labels: Arc<Labels>,
}

pub fn status_of(error: &Error) -> StatusCode {
    match error.code() {
        ErrorCode::InvalidParams => StatusCode::BAD_REQUEST,
        ErrorCode::Unauthorized => StatusCode::UNAUTHORIZED,
        ErrorCode::Forbidden => StatusCode::FORBIDDEN,
        ErrorCode::NotFound | ErrorCode::UnknownMethod => StatusCode::NOT_FOUND,
        ErrorCode::Conflict => StatusCode::CONFLICT,
        ErrorCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorCode::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// An error as an HTTP answer. It is a type of its own so that axum stays out of the public
/// [`Error`].
pub struct Refusal(pub Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(error) = self;
        if error.code() == ErrorCode::Internal {
            tracing::error!("a call failed: {error}");
        }
        let challenge = (error.code() == ErrorCode::Unauthorized)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status_of(&error), challenge, Json(error.to_json())).into_response()
    }
}
