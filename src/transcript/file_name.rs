//! What the name of a file in a sessions folder says about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::core::time::{self, Millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ArchiveReason {
    Reset,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Archival {
    pub reason: ArchiveReason,
    pub at: Millis,
}

impl Archival {
    /// The name that the active file `name` takes.
    pub fn rename(self, name: &str) -> String {
        format!(
            "{name}.{}.{}",
            self.reason,
            time::iso(self.at).replace(':', "-")
        )
    }
}

/// `<stem>.jsonl`, or `<stem>.jsonl.<reset|deleted>.<time>` with an optional `.<hex>.zst`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileName<'a> {
    pub stem: &'a str,
    pub archival: Option<Archival>,
}

impl<'a> FileName<'a> {
    /// Gives nothing for locks, backups, checkpoints, traces and any other file.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (stem, suffix) = name.rsplit_once(".jsonl")?;
        if stem.is_empty() || stem.ends_with(".trajectory") || stem.contains(".checkpoint.") {
            return None;
        }
        if suffix.is_empty() {
            return Some(Self {
                stem,
                archival: None,
            });
        }
        let (reason, rest) = match suffix.strip_prefix('.')?.split_once('.')? {
            ("reset", rest) => (ArchiveReason::Reset, rest),
            ("deleted", rest) => (ArchiveReason::Deleted, rest),
            _ => return None,
        };
        let (stamp, packing) = rest.split_at(rest.find('Z')? + 1);
        let is_hex = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_hexdigit());
        let packed = packing
            .strip_prefix('.')
            .and_then(|rest| rest.strip_suffix(".zst"))
            .is_some_and(is_hex);
        let plain_stem = stem
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"._%-".contains(&b));
        let (day, clock) = stamp.split_once('T')?;
        let at = time::parse_iso(&format!("{day}T{}", clock.replace('-', ":")))?;
        (plain_stem && (packing.is_empty() || packed)).then_some(Self {
            stem,
            archival: Some(Archival { reason, at }),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archive_names_give_their_reason_and_time() {
        let archival = Archival {
            reason: ArchiveReason::Deleted,
            at: 1_777_975_200_000,
        };
        assert_eq!(
            archival.rename("a.jsonl"),
            "a.jsonl.deleted.2026-05-05T10-00-00.000Z"
        );
        for name in [
            "a.jsonl.deleted.2026-05-05T10-00-00Z",
            "a.jsonl.deleted.2026-05-05T10-00-00.000Z.0f.zst",
        ] {
            assert_eq!(
                FileName::parse(name),
                Some(FileName {
                    stem: "a",
                    archival: Some(archival)
                })
            );
        }
    }

    #[test]
    fn copies_traces_and_paths_are_not_transcripts() {
        for name in [
            "sessions.json",
            "a.jsonl.lock",
            "a.jsonl.bak-1",
            "a.trajectory.jsonl",
            "a.checkpoint.1.jsonl",
            "a.jsonl.reset.yesterday",
            "../a.jsonl.reset.2026-05-05T10-00-00Z",
            "a.jsonl.reset.2026-05-05T10-00-00Z/x",
        ] {
            assert_eq!(FileName::parse(name), None, "{name}");
        }
    }
}
