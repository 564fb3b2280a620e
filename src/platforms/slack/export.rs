//! A Slack workspace export, as a folder or a zip. It is read a file at a time, and nothing is unpacked to disk.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};
use zip::ZipArchive;

use super::{
    ids::{Ts, is_id},
    import,
    message::display_name,
};
use crate::{
    core::{
        json::{Json, lenient},
        text::{decode, quoted},
    },
    disk,
    error::{Error, ErrorCode, Result},
    platforms::adapter::recording::{MAX_FILE_BYTES, RecordedThread},
};

const MAX_EXPORT_BYTES: u64 = 16 << 30;
const CHANNEL_LISTS: [&str; 4] = ["channels.json", "groups.json", "mpims.json", "dms.json"];

pub fn is_zip(path: &Path) -> bool {
    let mut magic = [0; 2];
    File::open(path)
        .and_then(|mut file| file.read_exact(&mut magic))
        .is_ok()
        && magic == *b"PK"
}

struct Export {
    zip: Option<ZipArchive<File>>,
    /// The JSON files of each folder, by name.
    folders: BTreeMap<PathBuf, BTreeMap<String, usize>>,
    unpacked: u64,
}

fn too_large() -> Error {
    Error::new(
        ErrorCode::TooLarge,
        "it unpacks to more than 16 GiB of JSON, or to a file of more than 1 GiB; export a shorter period",
    )
}

impl Export {
    fn open(path: &Path) -> Result<Self> {
        let mut export = Self {
            zip: None,
            folders: BTreeMap::new(),
            unpacked: 0,
        };
        if path.is_dir() {
            export.list_folder(path, 2)?;
            return Ok(export);
        }
        let unreadable =
            |error: &dyn Display| Error::invalid(format!("cannot read the zip: {error}"));
        let mut zip = ZipArchive::new(File::open(path).map_err(|error| unreadable(&error))?)
            .map_err(|error| unreadable(&error))?;
        let mut declared = 0_u64;
        for index in 0..zip.len() {
            let entry = zip
                .by_index_raw(index)
                .map_err(|error| unreadable(&error))?;
            let name = entry
                .enclosed_name()
                .filter(|_| !entry.name().starts_with('/'));
            let name = name.ok_or_else(|| {
                Error::invalid(format!(
                    "the zip's entry {} leaves its folder, which no Slack export does",
                    quoted(entry.name())
                ))
            })?;
            if export.add(&name, index) {
                declared = declared.saturating_add(entry.size());
                if entry.size() > MAX_FILE_BYTES || declared > MAX_EXPORT_BYTES {
                    return Err(too_large());
                }
            }
        }
        Ok(Self {
            zip: Some(zip),
            ..export
        })
    }

    fn list_folder(&mut self, folder: &Path, depth: usize) -> Result<()> {
        for (_, entry) in disk::entries(folder)? {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() && depth > 0 => {
                    self.list_folder(&entry.path(), depth - 1)?
                }
                Ok(kind) if kind.is_file() => _ = self.add(&entry.path(), 0),
                _ => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, index: usize) -> bool {
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .filter(|name| name.ends_with(".json") && !name.starts_with('.'));
        name.zip(path.parent())
            .map(|(name, folder)| {
                self.folders
                    .entry(folder.to_owned())
                    .or_default()
                    .insert(name.to_owned(), index)
            })
            .is_some()
    }

    /// A file that is not there is an empty list.
    fn list<T: DeserializeOwned>(&mut self, folder: &Path, name: &str) -> Result<Vec<T>> {
        let Some(&index) = self.folders.get(folder).and_then(|files| files.get(name)) else {
            return Ok(Vec::new());
        };
        let path = folder.join(name);
        let unreadable = |error: &dyn Display| {
            Error::invalid(format!(
                "cannot read {} as a JSON array: {error}",
                quoted(&path.to_string_lossy())
            ))
        };
        let mut bytes = Vec::new();
        // A zip's declared sizes may be untrue.
        let read = match &mut self.zip {
            Some(zip) => zip
                .by_index(index)
                .map_err(|error| unreadable(&error))?
                .take(MAX_FILE_BYTES + 1)
                .read_to_end(&mut bytes),
            None => File::open(&path)
                .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)),
        };
        let len = read.map_err(|error| unreadable(&error))? as u64;
        self.unpacked += len;
        if len > MAX_FILE_BYTES || self.unpacked > MAX_EXPORT_BYTES {
            return Err(too_large());
        }
        let text = decode(&bytes).ok_or_else(|| unreadable(&"it is not UTF-8"))?;
        serde_json::from_str(&text).map_err(|error| unreadable(&error))
    }
}

/// Each message with replies is a thread. Other messages are not kept.
pub fn read(path: &Path) -> Result<Vec<RecordedThread>> {
    let mut export = Export::open(path)?;
    let root = export
        .folders
        .iter()
        .find(|(_, files)| CHANNEL_LISTS.iter().any(|list| files.contains_key(*list)));
    let root = root
        .ok_or_else(|| {
            Error::invalid(
                "this is no Slack export; expected channels.json beside a folder for each channel",
            )
        })?
        .0
        .clone();
    let mut channels: Vec<Value> = Vec::new();
    for list in CHANNEL_LISTS {
        channels.extend(export.list(&root, list)?);
    }
    let users: Vec<Value> = export.list(&root, "users.json")?;
    let name_of = |named: &Value| Some((named.scalar("id")?, display_name(named)?.to_owned()));
    let names = Arc::new(
        users
            .iter()
            .chain(&channels)
            .filter_map(name_of)
            .collect::<BTreeMap<_, _>>(),
    );

    let mut threads = Vec::new();
    for channel in channels.iter().filter(|channel| is_id(channel.text("id"))) {
        let folder = root.join(channel.first(&["name", "id"]).unwrap_or_default());
        let days: Vec<String> = export
            .folders
            .get(&folder)
            .into_iter()
            .flat_map(|files| files.keys().cloned())
            .collect();
        let mut by_root: BTreeMap<Ts, Vec<Box<RawValue>>> = BTreeMap::new();
        for day in days
            .iter()
            .filter(|name| name.starts_with(|c: char| c.is_ascii_digit()))
        {
            for raw in export.list::<Box<RawValue>>(&folder, day)? {
                let message = lenient(&raw).0;
                // Exports also keep a record of each edit and deletion, which the API does not list.
                let is_record = matches!(
                    message.text("subtype"),
                    "message_changed" | "message_deleted"
                );
                let parent = message
                    .first(&["thread_ts"])
                    .or(message.first(&["ts"]).filter(|_| {
                        message["reply_count"]
                            .as_u64()
                            .is_some_and(|count| count > 0)
                    }));
                if let Some(parent) = parent.and_then(Ts::parse).filter(|_| !is_record) {
                    by_root.entry(parent).or_default().push(raw);
                }
            }
        }
        for (id, messages) in by_root {
            let thread = import::recorded(channel.text("id"), id, messages);
            if thread.find(&id.id()).is_some() {
                threads.push(RecordedThread {
                    names: names.clone(),
                    ..thread
                });
            } else {
                tracing::warn!(thread = %thread.thread, "skipped replies whose root is not in the export");
            }
        }
    }
    Ok(threads)
}
