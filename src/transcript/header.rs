//! A transcript's first line, and whose the file is when that line cannot be read.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::first_release;
use crate::core::{SessionKey, entry::Header, text::short_hash};

/// Why a first line is not a header that this release can use.
#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error("{why}")]
    Newer {
        key: Option<SessionKey>,
        why: String,
    },
    #[error("its first line is not a threadmend session header")]
    NotOurs,
}

pub fn parse_header(line: &str) -> Result<Header, HeaderError> {
    let line: Value = serde_json::from_str(line).unwrap_or_default();
    if let Some(why) = Header::newer_format(&line) {
        let key = SessionKey::deserialize(&line["sessionKey"]).ok();
        return Err(HeaderError::Newer { key, why });
    }
    let mut header = Header::deserialize(&line).map_err(|_| HeaderError::NotOurs)?;
    first_release::upgrade_header(&mut header);
    Ok(header)
}

/// A 48-bit hash of a session key. Each session id ends in its key's, so a file's name tells whose
/// it is even when the file cannot be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyTag(u64);

impl KeyTag {
    const MASK: u128 = (1 << 48) - 1;
    /// The UUID version for a layout of one's own. The first release's ids are all random.
    const UUID_VERSION: usize = 8;

    pub fn of(key: &SessionKey) -> Self {
        Self(short_hash(key.as_str().as_bytes()))
    }

    pub fn new_session_id(self) -> String {
        let bits = Uuid::new_v4().as_u128() & !Self::MASK | u128::from(self.0);
        uuid::Builder::from_custom_bytes(bits.to_be_bytes())
            .into_uuid()
            .to_string()
    }

    pub fn in_session_id(id: &str) -> Option<Self> {
        let id = Uuid::parse_str(id)
            .ok()
            .filter(|id| id.get_version_num() == Self::UUID_VERSION)?;
        Some(Self((id.as_u128() & Self::MASK) as u64))
    }

    /// Finds the key in what is left of a damaged header.
    pub fn in_bytes(start: &[u8]) -> Option<Self> {
        static KEY: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#""sessionKey"\s*:\s*("(?:[^"\\]|\\.)*")"#).expect("the pattern is valid")
        });
        let key: SessionKey = serde_json::from_slice(&KEY.captures(start)?[1]).ok()?;
        Some(Self::of(&key))
    }
}
