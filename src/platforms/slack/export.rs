//! A Slack workspace export, as a folder or a zip. It is read a file at a time, and nothing is
//! unpacked to disk.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::de::DeserializeOwned;
use serde_json::Value;
use zip::ZipArchive;

use super::{ids::is_id, import, message::display_name};
use crate::{
    core::{
        json::{self, Json},
        text::{quoted, short_hash, shortened},
    },
    disk,
    error::{Error, ErrorCode, Result},
    platforms::adapter::recording::{MAX_FILE_BYTES, RecordedThread},
};

const MAX_EXPORT_BYTES: u64 = 16 << 30;
/// A Grid export has `teams/<workspace>/<channel>/`, and may be wrapped in a folder.
const FOLDER_DEPTH: usize = 4;
const USER_LISTS: [&str; 2] = ["users.json", "org_users.json"];
const CHANNEL_LISTS: [&str; 4] = ["channels.json", "groups.json", "mpims.json", "dms.json"];

/// Files of an export that hold no messages, and are skipped without a warning.
const WITHOUT_MESSAGES: [&str; 6] = [
    "integration_logs.json",
    "canvases.json",
    "file_conversations.json",
    "huddle_transcripts.json",
    "lists.json",
    "content_flags.json",
];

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
            export.list_folder(path, FOLDER_DEPTH)?;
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
            // Slack writes UTF-8 without the flag that says so.
            let name = str::from_utf8(entry.name_raw()).map_or(name, PathBuf::from);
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

    /// Notes a file if it is a JSON file, and gives whether it is. `index` is its number in the
    /// zip.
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
        let text = json::decode(&bytes).ok_or_else(|| unreadable(&"it is not UTF-8"))?;
        if text.trim().is_empty() {
            tracing::warn!(path = ?path, "skipped a file: it is empty");
            return Ok(Vec::new());
        }
        serde_json::from_str(&text).map_err(|error| unreadable(&error))
    }
}

/// What the lists beside the channels' folders say.
#[derive(Default)]
struct Directory {
    /// The id of the channel in each folder.
    channels: HashMap<PathBuf, String>,
    names: BTreeMap<String, String>,
}

impl Export {
    fn directory(&mut self) -> Result<Directory> {
        let mut directory = Directory::default();
        for folder in self.folders.keys().cloned().collect::<Vec<_>>() {
            for list in USER_LISTS.into_iter().chain(CHANNEL_LISTS) {
                for named in self
                    .list::<Value>(&folder, list)?
                    .iter()
                    .filter(|named| is_id(named.text("id")))
                {
                    let id = named.text("id").to_owned();
                    directory
                        .names
                        .extend(display_name(named).map(|name| (id.clone(), name.to_owned())));
                    if CHANNEL_LISTS.contains(&list) {
                        directory.channels.insert(
                            folder.join(named.first(&["name", "id"]).unwrap_or_default()),
                            id,
                        );
                    }
                }
            }
        }
        Ok(directory)
    }

    /// Each folder that has day files, with their names. Any other file in it is reported.
    fn channel_folders(&self) -> Vec<(PathBuf, Vec<String>)> {
        let is_day = |name: &String| name.starts_with(|c: char| c.is_ascii_digit());
        let mut channels = Vec::new();
        for (folder, files) in &self.folders {
            let (days, others): (Vec<String>, Vec<String>) =
                files.keys().cloned().partition(is_day);
            let is_known = |name: &str| {
                USER_LISTS
                    .iter()
                    .chain(&CHANNEL_LISTS)
                    .chain(&WITHOUT_MESSAGES)
                    .any(|known| *known == name)
            };
            for name in others.iter().filter(|name| !is_known(name)) {
                tracing::warn!(path = ?folder.join(name), "skipped a file: it is not named as a day; replay it by itself");
            }
            channels.extend((!days.is_empty()).then(|| (folder.clone(), days)));
        }
        channels
    }
}

/// Messages carry no channel id, so a folder that no list names gets one from its name.
fn made_up_id(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    if is_id(&name) {
        name.into_owned()
    } else {
        format!("C{:X}", short_hash(name.as_bytes()))
    }
}

/// Each message with replies is a thread, and a channel without any is replayed as a channel.
/// `only` is the name or the id of the one channel that is wanted.
pub fn read(path: &Path, only: Option<&str>) -> Result<Vec<RecordedThread>> {
    let mut export = Export::open(path)?;
    let mut folders = export.channel_folders();
    let Directory { channels, names } = export.directory()?;
    if folders.is_empty() && channels.is_empty() {
        return Err(Error::invalid(
            "this is no Slack export; expected channels.json, or a folder for each channel with files such as 2026-03-01.json",
        ));
    }
    let id_of = |folder: &Path| {
        channels
            .get(folder)
            .cloned()
            .unwrap_or_else(|| made_up_id(folder))
    };
    let name_of = |folder: &Path| {
        folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    if let Some(only) = only.map(|only| only.trim().trim_start_matches('#')) {
        let all: Vec<String> = folders.iter().map(|(folder, _)| name_of(folder)).collect();
        folders.retain(|(folder, _)| name_of(folder) == only || id_of(folder) == only);
        if folders.is_empty() {
            let all = shortened(&all.join(", "), 500);
            return Err(Error::invalid(format!(
                "it has no messages in a channel {}; choose one of {all}",
                quoted(only)
            )));
        }
    }
    let (names, mut threads) = (Arc::new(names), Vec::new());
    for (folder, days) in folders {
        let channel = id_of(&folder);
        let mut by_root = import::ByRoot::default();
        for day in days {
            export
                .list(&folder, &day)?
                .into_iter()
                .for_each(|raw| by_root.add(raw));
        }
        let earlier_channels = threads.len();
        for (root, messages) in std::mem::take(&mut by_root.threads) {
            let thread = import::recorded(&channel, root, messages);
            if thread.find(&root.id()).is_some() {
                threads.push(RecordedThread {
                    names: names.clone(),
                    ..thread
                });
            } else {
                tracing::warn!(thread = %thread.thread, "skipped replies whose root is not in the export");
            }
        }
        if by_root.outside > 0 && threads.len() == earlier_channels {
            threads.push(RecordedThread {
                names: names.clone(),
                ..import::recorded_channel(&channel, by_root)
            });
        } else if by_root.outside > 0 {
            tracing::warn!(folder = ?folder, "passed over {} message(s) in no thread", by_root.outside);
        }
    }
    if threads.is_empty() {
        return Err(Error::invalid(
            "the export has no messages; export a period in which some were posted",
        ));
    }
    Ok(threads)
}
