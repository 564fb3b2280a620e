//! The routes of the client-server API that we ask, and what its answers mean.

use std::time::Duration;

use reqwest::StatusCode;
use ruma_common::MxcUri;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::{
    core::{
        Reason, ReasonCode, Sign,
        json::{self, Json},
        text::quoted,
    },
    http::{AccountConfig, Answer, Context, Judgement, Route, Transport},
};

/// All of an account's requests share one quota.
pub const LANE: &str = "matrix";

#[derive(Clone, Copy)]
pub enum Endpoint<'a> {
    Versions,
    WhoAmI,
    JoinedRooms,
    State {
        room: &'a str,
        kind: &'a str,
        key: &'a str,
    },
    Event {
        room: &'a str,
        id: &'a str,
    },
    /// An event with those around it.
    Context {
        room: &'a str,
        id: &'a str,
    },
    Replies {
        room: &'a str,
        root: &'a str,
    },
    Edits {
        room: &'a str,
        id: &'a str,
    },
    Alias {
        alias: &'a str,
    },
    Messages {
        room: &'a str,
    },
    Threads {
        room: &'a str,
    },
    Members {
        room: &'a str,
    },
}

impl<'a> Endpoint<'a> {
    fn segments(self) -> Vec<&'a str> {
        match self {
            Self::Versions => vec!["versions"],
            Self::WhoAmI => vec!["v3", "account", "whoami"],
            Self::JoinedRooms => vec!["v3", "joined_rooms"],
            Self::State { room, kind, key } => vec!["v3", "rooms", room, "state", kind, key],
            Self::Event { room, id } => vec!["v3", "rooms", room, "event", id],
            Self::Context { room, id } => vec!["v3", "rooms", room, "context", id],
            Self::Replies { room, root } => {
                vec!["v1", "rooms", room, "relations", root, "m.thread"]
            }
            Self::Edits { room, id } => vec!["v1", "rooms", room, "relations", id, "m.replace"],
            Self::Alias { alias } => vec!["v3", "directory", "room", alias],
            Self::Messages { room } => vec!["v3", "rooms", room, "messages"],
            Self::Threads { room } => vec!["v1", "rooms", room, "threads"],
            Self::Members { room } => vec!["v3", "rooms", room, "joined_members"],
        }
    }

    /// A refusal of one event says nothing about the rest of its room.
    fn route(self) -> Route {
        let (method, subject) = match self {
            Self::Versions => ("versions", ""),
            Self::WhoAmI => ("whoami", ""),
            Self::JoinedRooms => ("joined_rooms", ""),
            Self::State { room, .. } => ("state", room),
            Self::Event { id, .. } => ("event", id),
            Self::Context { id, .. } => ("context", id),
            Self::Replies { root, .. } => ("relations", root),
            Self::Edits { id, .. } => ("relations", id),
            Self::Alias { alias } => ("directory", alias),
            Self::Messages { room } => ("messages", room),
            Self::Threads { room } => ("threads", room),
            Self::Members { room } => ("joined_members", room),
        };
        Route {
            method,
            lane: LANE,
            bucket: LANE.into(),
            subject: subject.into(),
        }
    }
}

/// Each segment is percent-encoded, so no id can change the path.
fn url(base_url: &str, segments: &[&str]) -> Option<Url> {
    let mut url = Url::parse(base_url).ok()?;
    url.path_segments_mut()
        .ok()?
        .pop_if_empty()
        .extend(["_matrix", "client"])
        .extend(segments);
    Some(url)
}

/// Where our homeserver serves an `mxc://` address.
pub fn media_url(base_url: &str, mxc: &str) -> Option<Url> {
    let (server, id) = <&MxcUri>::from(mxc).parts().ok()?;
    url(base_url, &["v1", "media", "download", server.as_str(), id])
}

pub async fn get<T: DeserializeOwned + Send + 'static>(
    transport: &Transport,
    endpoint: Endpoint<'_>,
    query: &[(&str, &str)],
    cx: &Context,
) -> Result<T, Reason> {
    let token = transport.token()?;
    let url = url(&transport.account().base_url, &endpoint.segments())
        .ok_or_else(|| Reason::new(ReasonCode::Unavailable, "base_url is not a web address"))?;
    let build =
        |client: &reqwest::Client| Ok(client.get(url.clone()).query(query).bearer_auth(token));
    let answer = transport.send(&endpoint.route(), cx, build, judge).await?;
    transport.parse(answer.body, json::parse).await
}

/// Turns "there is no such thing" into `None`.
pub fn optional<T>(answer: Result<T, Reason>) -> Result<Option<T>, Reason> {
    match answer {
        Err(reason) if reason.code == ReasonCode::NotFound => Ok(None),
        answer => answer.map(Some),
    }
}

fn bad_request() -> Reason {
    Reason::new(
        ReasonCode::Unreadable,
        "Matrix refused a request's parameters; check the ids, and try again",
    )
    .with_sign(Sign::BadParameters)
}

fn no_such_route(route: &Route) -> Reason {
    let advice = format!(
        "Matrix does not know the route {}; check base_url, and that the homeserver has threads",
        route.method
    );
    Reason::new(ReasonCode::Unreadable, advice).with_sign(Sign::NoSuchRoute)
}

fn judge(answer: &Answer, route: &Route, account: &AccountConfig) -> Judgement {
    if answer.status.is_success() && answer.body.trim_start().starts_with('{') {
        return Judgement::Good { rest: None };
    }
    let body: Value = serde_json::from_str(&answer.body).unwrap_or_default();
    if answer.status == StatusCode::TOO_MANY_REQUESTS {
        let in_body = body["retry_after_ms"].as_u64().map(Duration::from_millis);
        return Judgement::Throttled {
            pause: in_body.or_else(|| answer.seconds("retry-after")),
            everywhere: true,
        };
    }
    let subject = &route.subject;
    // An answer without an error code is a proxy's, and must not pass for a deleted message.
    let (code, cure) = match (answer.status, body.text("errcode")) {
        (status, "") => return Judgement::strange(status, account),
        (_, "M_UNRECOGNIZED") => return Judgement::Final(no_such_route(route)),
        (StatusCode::BAD_REQUEST, _) => return Judgement::Final(bad_request()),
        (StatusCode::UNAUTHORIZED, _) => (
            ReasonCode::Auth,
            format!("replace {} with a valid access token", account.token_source),
        ),
        (StatusCode::FORBIDDEN, _) => (
            ReasonCode::Forbidden,
            format!(
                "to read {subject}, the bot must have joined the room, and its history must be visible to members"
            ),
        ),
        (StatusCode::NOT_FOUND, _) => (
            ReasonCode::NotFound,
            format!(
                "check the id {subject}; what was posted before the bot joined may be hidden from it"
            ),
        ),
        (status, _) => return Judgement::strange(status, account),
    };
    let said = quoted(body.first(&["error", "errcode"]).unwrap_or_default());
    Judgement::Final(Reason::new(code, format!("Matrix answered {said}; {cure}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_id_can_change_a_path() {
        let endpoint = Endpoint::Event {
            room: "!a?b:example.org",
            id: "$c/../d#e",
        };
        assert_eq!(
            url("https://example.org/hs", &endpoint.segments())
                .unwrap()
                .as_str(),
            "https://example.org/hs/_matrix/client/v3/rooms/!a%3Fb:example.org/event/$c%2F..%2Fd%23e"
        );
        for mxc in [
            "mxc://example.org/../../logout",
            "https://elsewhere.example/a",
        ] {
            assert_eq!(media_url("https://example.org", mxc), None);
        }
    }
}
