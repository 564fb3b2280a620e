//! What the HTTP API and the web page share: their state, their tokens, and errors as answers.

mod browsers;
mod labels;
mod tokens;

use std::sync::Arc;

use axum::{
    Json,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use axum_extra::headers::{Authorization, HeaderMapExt, authorization::Bearer};

pub use browsers::Browsers;
pub use labels::Labels;
pub use tokens::{Tokens, is_same, new_secret};

use crate::{
    api::{Access, Threadmend},
    blocking::blocking,
    error::{Error, ErrorCode, Result},
};

/// What each request's handler gets.
#[derive(Clone)]
pub struct App {
    pub threadmend: Threadmend,
    pub tokens: Arc<Tokens>,
    pub browsers: Arc<Browsers>,
    pub labels: Arc<Labels>,
}

pub fn bearer(headers: &HeaderMap) -> Option<Bearer> {
    headers
        .typed_get::<Authorization<Bearer>>()
        .map(|Authorization(bearer)| bearer)
}

impl App {
    pub async fn access(&self, headers: &HeaderMap) -> Result<Option<Access>> {
        // A proxy in front may use another scheme for its own sign-in.
        if let Some(bearer) = bearer(headers) {
            return Ok(self.tokens.access_of(bearer.token()));
        }
        let headers = headers.clone();
        let is_signed_in = self
            .with_browsers(move |browsers| browsers.is_signed_in(&headers))
            .await?;
        Ok(is_signed_in.then_some(Access::Read))
    }

    pub async fn with_browsers<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Browsers) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let browsers = self.browsers.clone();
        blocking(move || work(&browsers)).await
    }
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
