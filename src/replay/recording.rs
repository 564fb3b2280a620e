//! A recording in memory, and the JSON files that it is read from.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::session::RecordedSession;
use crate::{
    core::{DEFAULT_ACCOUNT, json::decode, text::quoted},
    error::{Error, ErrorCode, IoContext, Result},
    platforms::{
        self, GivenThread,
        recording::{ForeignFile, MAX_FILE_BYTES, RawMessage, RecordedThread},
        version::Versions,
    },
};

pub const FORMAT: u64 = 1;

/// One or more threads, in their platform's own words.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(crate) threads: Vec<RecordedThread>,
    /// The bot's transcript of the first thread, if it was recorded too.
    pub(crate) session: Option<RecordedSession>,
    /// The recording is a workspace's export, whose channels are replayed whole and not by
    /// `window`.
    pub(crate) is_export: bool,
}

/// The fields of every kind of JSON file that `replay` takes. Those that are present tell the kind.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct RecordingJson {
    threadmend_recording: Option<u64>,
    thread: Value,
    #[serde(rename = "self")]
    self_ids: Option<Vec<String>>,
    names: Option<BTreeMap<String, String>>,
    guild: Option<Value>,
    channel: Option<Value>,
    messages: Vec<Box<RawValue>>,
    session: Value,
    files: Value,
}

fn not_a_recording(why: impl std::fmt::Display) -> Error {
    let others = platforms::each(|platform| platform.replay().importable(), " or ");
    Error::invalid(format!(
        "this is no recording ({why}); expected a file from `threadmend record`, a JSON array of a thread's messages, {others}"
    ))
}

impl Recording {
    pub(crate) fn of(threads: Vec<RecordedThread>) -> Self {
        Self {
            threads,
            session: None,
            is_export: false,
        }
    }

    /// Reads any file or folder that `threadmend replay` takes. It blocks.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::load_channel(path, None)
    }

    /// [`Self::load`], of only one channel of a workspace's export.
    pub(crate) fn load_channel(path: &Path, channel: Option<&str>) -> Result<Self> {
        let metadata = fs::metadata(path).cannot("read", path)?;
        let loaded = match platforms::ALL
            .iter()
            .find_map(|platform| platform.replay().import_archive(path, channel))
        {
            Some(threads) => threads.map(|threads| Self {
                is_export: true,
                ..Self::of(threads)
            }),
            None if channel.is_some() => Err(Error::invalid(
                "it is no workspace's export; leave out --channel",
            )),
            None if metadata.len() > MAX_FILE_BYTES => Err(Error::new(
                ErrorCode::TooLarge,
                "a recording has at most 1 GiB; export fewer messages",
            )),
            None => Self::parse(&fs::read(path).cannot("read", path)?),
        };
        loaded.map_err(|error| Error::new(error.code(), format!("{}: {error}", path.display())))
    }

    /// Reads the content of a JSON file that `threadmend replay` takes.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        let json = decode(json).ok_or_else(|| not_a_recording("it is not UTF-8"))?;
        let document = match json.trim() {
            "" => return Err(not_a_recording("it is empty")),
            json if json.starts_with('[') => {
                serde_json::from_str(json).map(|messages| RecordingJson {
                    messages,
                    ..RecordingJson::default()
                })
            }
            json => serde_json::from_str(json),
        };
        let document: RecordingJson = document.map_err(not_a_recording)?;
        // Only our own format names its thread.
        if document.threadmend_recording.is_some() || document.thread.is_string() {
            return Self::of_our_format(document);
        }
        let file = ForeignFile {
            guild: document.guild.as_ref(),
            channel: document.channel.as_ref(),
            messages: &document.messages,
        };
        let mut imported = platforms::ALL
            .iter()
            .map(|platform| platform.replay().import(&file));
        imported
            .find(|threads| !threads.is_empty())
            .map(Self::of)
            .ok_or_else(|| not_a_recording("it holds no thread"))
    }

    fn of_our_format(document: RecordingJson) -> Result<Self> {
        if let Some(format) = document
            .threadmend_recording
            .filter(|&format| format > FORMAT)
        {
            return Err(Error::invalid(format!(
                "it has recording format {format}, which is newer than this release's {FORMAT}; upgrade threadmend"
            )));
        }
        let given = GivenThread::parse(document.thread.as_str().unwrap_or_default())
            .map_err(|why| not_a_recording(format!("thread: {why}")))?;
        let mut recorded = RecordedThread::new(
            given.platform,
            given.or_account(DEFAULT_ACCOUNT),
            document.messages,
        );
        recorded.self_ids = document.self_ids.unwrap_or_default();
        recorded.names = Arc::new(document.names.unwrap_or_default());
        recorded.channel = document.channel.unwrap_or_default();
        for (id, data) in document.files.as_object().into_iter().flatten() {
            let bytes = data.as_str().and_then(|data| STANDARD.decode(data).ok());
            let bytes = bytes
                .ok_or_else(|| not_a_recording(format!("files: {} is not base64", quoted(id))))?;
            recorded.files.insert(id.clone(), bytes.into());
        }
        let session = match document.session {
            Value::Null => None,
            Value::Array(lines) => Some(
                RecordedSession::of_lines(lines)
                    .map_err(|why| not_a_recording(format!("session: {why}")))?,
            ),
            _ => {
                return Err(not_a_recording(
                    "session: it is not an array of a transcript's lines",
                ));
            }
        };
        Ok(Self {
            session,
            ..Self::of(vec![recorded])
        })
    }

    /// Adds user, bot or application ids to those that are our bot's.
    pub fn with_self(mut self, ids: &[String]) -> Self {
        for thread in &mut self.threads {
            thread.self_ids.extend_from_slice(ids);
        }
        self
    }

    /// The names of its threads.
    pub fn threads(&self) -> Vec<String> {
        self.threads
            .iter()
            .map(|recorded| recorded.thread.to_string())
            .collect()
    }

    /// Goes back to the moment at which a message was posted: its thread comes first and ends with
    /// it, and the session has not heard of it. With a session, later edits are taken back too. It
    /// gives the event that announced the message.
    pub fn rewind_to(&mut self, message_id: &str) -> Result<Value, Error> {
        let found = self
            .threads
            .iter()
            .enumerate()
            .find_map(|(number, recorded)| {
                let platform = platforms::of(&recorded.thread)?;
                let id = platform.parse_id(message_id.trim())?;
                Some((
                    number,
                    platform,
                    recorded
                        .messages
                        .iter()
                        .position(|message| message.has_id(&id))?,
                ))
            });
        let unknown = || {
            Error::invalid(format!(
                "the recording has no message {}; `threadmend replay FILE --json` shows the ids. For one that \
                 was deleted, a click or a command, name the message before it",
                quoted(message_id)
            ))
        };
        let (number, platform, last) = found.ok_or_else(unknown)?;
        self.threads.swap(0, number);
        let recorded = &mut self.threads[0];
        let (mut versions, mut has_turn) = (Versions::new(), false);
        if let Some(session) = &mut self.session {
            let trigger = recorded.messages[last].id.as_ref().ok_or_else(unknown)?;
            (has_turn, versions) = (
                session.has_turn_for(trigger),
                session.undo_edits_after(trigger),
            );
            session.rewind_before(platform, &recorded.messages[last..]);
        }
        recorded.messages.truncate(last + 1);
        platform.replay().restate(recorded, &versions);
        let is_in_doubt = |message: &&RawMessage| {
            let is_known = has_turn
                && message
                    .id
                    .as_ref()
                    .is_some_and(|id| versions.contains_key(id));
            !is_known && platform.replay().is_edited(&message.value())
        };
        if let doubtful @ 1.. = recorded.messages.iter().filter(is_in_doubt).count() {
            tracing::warn!(
                "{doubtful} edited message(s) may read otherwise than they did for that turn; record with \
                 --with-session, or after a reset pass the archive as --transcript"
            );
        }
        platform.replay().forget_counts(recorded);
        let message = &recorded.messages[last];

        Ok(platform.replay().event_of(recorded, message))
    }
}
