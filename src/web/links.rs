//! The addresses of our pages.

use crate::{
    core::{MessageId, ThreadRef},
    history::{Archive, BlockAddress, LinkedMessage, StoreKind},
};

/// The id of the message that a link leads to.
pub const HIT: &str = "hit";

/// Empty values are left out.
pub fn href(path: &str, query: &[(&str, &str)]) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(given)
        .finish();
    if query.is_empty() {
        path.to_owned()
    } else {
        format!("{path}?{query}")
    }
}

/// A session, wherever it is kept.
#[derive(Clone, Copy)]
pub struct SessionLink<'a> {
    pub key: &'a str,
    pub store: StoreKind,
    pub agent: &'a str,
}

impl SessionLink<'_> {
    pub fn with(self, more: &[(&str, &str)]) -> String {
        let place = [
            ("key", self.key),
            ("store", self.store.into()),
            ("agent", self.agent),
        ];
        href("/session", &[&place, more].concat())
    }

    pub fn newest(self) -> String {
        self.with(&[])
    }

    pub fn family(self) -> String {
        self.with(&[("family", "1")])
    }

    pub fn message(self, id: &MessageId) -> String {
        format!(
            "{}#{HIT}",
            self.with(&[("family", "1"), ("at", id.as_str())])
        )
    }

    pub fn turn(self, id: &str) -> String {
        href(
            "/turn",
            &[("key", self.key), ("agent", self.agent), ("id", id)],
        )
    }

    pub fn search(self) -> String {
        href("/search", &[("session", self.key), ("agent", self.agent)])
    }
}

pub fn archive(archive: &Archive) -> String {
    href(
        "/archive",
        &[
            ("name", &archive.archived_file_name),
            ("store", archive.store.into()),
            ("agent", &archive.agent_id),
        ],
    )
}

pub fn line(path: &str, line: u32) -> String {
    format!(
        "{}#{HIT}",
        href(
            "/transcript",
            &[("path", path), ("line", &line.to_string())]
        )
    )
}

pub fn linked(message: &LinkedMessage) -> String {
    SessionLink {
        key: message.key.as_str(),
        store: StoreKind::Threadmend,
        agent: &message.agent,
    }
    .message(&message.id)
}

/// `route` is that of a picture, or of a block's whole text.
pub fn block(route: &str, address: &BlockAddress) -> String {
    let item = address
        .item
        .map(|item| item.to_string())
        .unwrap_or_default();
    let (line, block) = (address.line.to_string(), address.block.to_string());
    href(
        route,
        &[
            ("path", &address.location.path()),
            ("line", &line),
            ("block", &block),
            ("item", &item),
        ],
    )
}

pub fn explain(thread: &ThreadRef, key: &str) -> String {
    href("/thread", &[("thread", thread.as_str()), ("key", key)])
}
