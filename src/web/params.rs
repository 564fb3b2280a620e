//! A page's query.

use axum::{
    extract::{FromRequestParts, Query},
    http::{HeaderMap, request::Parts},
};
use serde::de::DeserializeOwned;

use super::layout::WebPage;
use crate::{
    error::Error,
    history::{LinkedMessage, Scope},
    server::App,
};

/// A query that cannot be read gets a page that says so.
pub struct QueryOf<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for QueryOf<T> {
    type Rejection = WebPage;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, WebPage> {
        match Query::try_from_uri(&request.uri) {
            Ok(Query(params)) => Ok(Self(params)),
            Err(rejection) => {
                let cause = std::error::Error::source(&rejection)
                    .map(ToString::to_string)
                    .unwrap_or_default();
                Err(Error::invalid(format!(
                    "this address is damaged ({cause}); copy it again, or start from the menu"
                ))
                .into())
            }
        }
    }
}

/// An empty form field is one that was not given.
pub fn given(field: &str) -> Option<String> {
    Some(field.trim().to_owned()).filter(|field| !field.is_empty())
}

/// The message of a link that has been pasted into a field, if a transcript holds it.
pub async fn linked_in(app: &App, field: &str) -> Result<Option<LinkedMessage>, Error> {
    let text = field.to_owned();
    app.threadmend
        .blocking(move |this| this.library.linked_message(&text, &Scope::default()))
        .await
}

/// A link on another site must not spend the bot's quota.
pub fn is_from_another_site(headers: &HeaderMap) -> bool {
    headers
        .get("sec-fetch-site")
        .is_some_and(|site| site == "cross-site")
}
