//! Which session ids belong to which key, as the JSONL era records it.

use std::{fs, io, path::Path};

use serde_json::Value;

use crate::{
    core::{DEFAULT_ACCOUNT, ThreadRef, json::Json, text::decode, time::Millis},
    disk, platforms,
    transcript::first_line,
};

const MAX_REGISTRY_BYTES: u64 = 256 << 20;

/// A session key's entry, from `sessions.json` or from `session_nodes`.
#[derive(Clone, Debug)]
pub struct RegistryEntry {
    pub key: String,
    pub session_id: String,
    /// The base name alone, since the stored path is that of the machine that wrote it.
    pub file_name: Option<String>,
    pub updated_at: Millis,
    pub thread: Option<ThreadRef>,
    /// Earlier session ids, oldest first.
    pub ancestors: Vec<String>,
}

impl RegistryEntry {
    pub(super) fn new(key: &str, session_id: &str, entry: &Value) -> Self {
        let ids = entry
            .list("usageFamilySessionIds")
            .iter()
            .filter_map(Value::as_str);
        Self {
            key: key.to_owned(),
            session_id: session_id.to_owned(),
            file_name: entry
                .first(&["sessionFile"])
                .and_then(|path| path.rsplit(['/', '\\']).next())
                .map(str::to_owned),
            updated_at: entry["updatedAt"].as_i64().unwrap_or(0),
            thread: thread_of(&entry["origin"]).or_else(|| thread_of(&entry["delivery"]["origin"])),
            ancestors: ids
                .filter(|id| *id != session_id)
                .map(str::to_owned)
                .collect(),
        }
    }
}

/// Keys are lower-cased, so a Slack id is never taken from one.
fn thread_of(origin: &Value) -> Option<ThreadRef> {
    let platform = platforms::named(origin.text("provider"))?;
    let path = platform.thread_path(origin.text("nativeChannelId"), &origin.scalar("threadId")?)?;
    Some(ThreadRef::new(platform.key(), DEFAULT_ACCOUNT, &path))
}

/// The entries of a `sessions.json`. A missing file has none.
pub fn read_entries(path: &Path) -> io::Result<Vec<RegistryEntry>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Ok(metadata) if metadata.len() > MAX_REGISTRY_BYTES => {
            return Err(io::Error::other("it is larger than 256 MiB"));
        }
        _ => {}
    }
    let bytes = fs::read(path)?;
    let text = decode(&bytes).ok_or_else(|| io::Error::other("it is not UTF-8"))?;
    let entries: serde_json::Map<String, Value> = serde_json::from_str(&text)?;
    Ok(entries
        .iter()
        .filter_map(|(key, entry)| {
            Some(RegistryEntry::new(key, entry.first(&["sessionId"])?, entry))
        })
        .collect())
}

/// Pairs of a key and a session id, from the first lines of an agent's trajectory files, which
/// outlive resets.
pub fn read_ties(agent_folder: &Path) -> Vec<(String, String)> {
    let folders = ["sessions", "session-sqlite-import-archive"].map(|name| agent_folder.join(name));
    let files = folders
        .iter()
        .flat_map(|folder| disk::entries(folder).unwrap_or_default());
    let traces = files.filter(|(name, entry)| {
        name.contains(".trajectory.jsonl") && entry.file_type().is_ok_and(|kind| kind.is_file())
    });
    let tie = |path: &Path| {
        let line: Value = serde_json::from_str(&first_line(path).ok()?).ok()?;
        Some((
            line.first(&["sessionKey"])?.to_owned(),
            line.first(&["sessionId"])?.to_owned(),
        ))
    };
    traces.filter_map(|(_, entry)| tie(&entry.path())).collect()
}
