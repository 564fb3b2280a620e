//! Saves a live thread as a recording. `docs/replay.md` describes the format.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::TryStreamExt;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    anonymize::{Anonymity, anonymize},
    recording::FORMAT,
    session::RecordedSession,
};
use crate::{
    accounts::Named,
    api::{Threadmend, threads::SyncParams},
    blocking::blocking,
    core::{MessageId, Post, Reason, SessionKey, SortKey, ThreadRef},
    error::{Error, ErrorCode, IoContext, Result},
    http::{Context, Priority},
    platforms::{
        self, Source,
        recording::{MAX_FILE_BYTES, RecordedThread},
    },
    transcript::Session,
};

const TIME_TO_RECORD: Duration = Duration::from_hours(2);
/// Files grow by a third as base64, and with the messages they must stay under the size that
/// `replay` reads.
const MOST_FILE_BYTES: usize = MAX_FILE_BYTES as usize / 2;
/// A shorter token is not scrubbed. It can only be a test server's, and may be part of any word.
const SHORTEST_TOKEN: usize = 12;

pub struct RecordOptions {
    pub session_key: Option<SessionKey>,
    /// Keep the session's transcript and the files too.
    pub with_session: bool,
    pub anonymity: Option<Anonymity>,
}

/// By the platform's file id.
pub type FileContents = BTreeMap<String, Vec<u8>>;

pub async fn record(
    threadmend: &Threadmend,
    thread: &str,
    options: RecordOptions,
) -> Result<Value> {
    threadmend.catch_up().await?;
    let Named { thread, platform } = threadmend.parts.accounts.resolve(thread)?;
    let source = threadmend.parts.accounts.of(&thread)?;
    let cx = Context::new(Priority::Waiting, TIME_TO_RECORD);
    let mut whole = threadmend
        .syncer
        .read_whole(thread, options.session_key.as_ref(), &cx)
        .await?;
    let unread =
        |reason: Reason| Error::internal(format!("cannot record {}: {reason}", whole.thread));
    match whole.reason {
        Some(reason) if !whole.has_ended => return Err(unread(reason)),
        // A thread with an unreadable entry is just what a bug report needs.
        Some(reason) => tracing::warn!("the recording has a gap: {reason}"),
        None => {}
    }
    let erasures = threadmend
        .blocking(|this| this.parts.eraser.erasures())
        .await?;
    let is_erased = |post: &mut Post| erasures.covers(&whole.thread, post.sender.id(), post.time);
    let erased: Vec<Post> = whole.posts.extract_if(.., is_erased).collect();
    let mut names = source.known_names();
    let authors: HashSet<&str> = whole.posts.iter().map(|post| post.sender.id()).collect();
    for post in erased
        .iter()
        .filter(|post| !authors.contains(post.sender.id()))
    {
        names.remove(post.sender.id());
    }
    let erased: HashSet<MessageId> = erased.into_iter().map(|post| post.id).collect();
    let identity = source.identity(&cx).await.map_err(unread)?;
    let mut recording = json!({ "threadmendRecording": FORMAT, "thread": whole.thread, "self": identity.ids, "names": names });
    if let Some(conversation) = whole
        .conversation
        .filter(|conversation| !conversation.details.is_null())
    {
        recording["channel"] = conversation.details;
    }
    let (mut session, mut files) = (None, FileContents::new());
    if options.with_session {
        let key = options
            .session_key
            .unwrap_or_else(|| SessionKey::default_for(&whole.thread));
        session = read_session(threadmend, &key, whole.thread.clone()).await?;
        files = read_files(threadmend, &key, &*source, &whole.posts).await?;
    }

    let scrubber = Scrubber::new(source.transport().token().unwrap_or_default())?;
    blocking(move || {
        let mut recorded = RecordedThread::new(platform, whole.thread, whole.raw_messages);
        // Pages come in any order, and not every platform's ids tell it.
        let orders: HashMap<&MessageId, SortKey> = whole
            .posts
            .iter()
            .map(|post| (&post.id, post.order))
            .collect();
        recorded
            .messages
            .sort_by_key(|message| orders.get(message.id.as_ref()?).copied());
        if !erased.is_empty() {
            recorded
                .messages
                .retain(|message| message.id.as_ref().is_none_or(|id| !erased.contains(id)));
            platform.replay().forget_counts(&mut recorded);
        }
        let is_erased_copy = |part: &Value| {
            let copied = platform.replay().author_of_copy(part);
            copied.is_some_and(|(author, time)| erasures.covers(&recorded.thread, &author, time))
        };
        let without_erased = |mut message: Value| {
            drop_parts(&mut message, &is_erased_copy);
            message
        };
        recording["messages"] = recorded
            .messages
            .iter()
            .map(|message| without_erased(message.value()))
            .collect();
        for field in ["channel", "messages"] {
            if let Some(value) = recording.get_mut(field) {
                scrubber.scrub(value, platform.replay().secrets().fields);
                value.sort_all_objects();
            }
        }
        if let Some(session) = session {
            recording["session"] = session.lines.into();
            scrubber.scrub(&mut recording["session"], &[]);
        }
        for bytes in files.values_mut() {
            if let Ok(text) = str::from_utf8(bytes) {
                *bytes = scrubber.scrub_text(text).into_bytes();
            }
        }
        if let Some(anonymity) = options.anonymity {
            anonymize(&mut recording, &mut files, platform, anonymity)?;
        }
        if !files.is_empty() {
            recording["files"] = files
                .into_iter()
                .map(|(id, bytes)| (id, STANDARD.encode(bytes)))
                .collect();
        }
        Ok(recording)
    })
    .await
}

/// Takes unwanted objects out of the fields and lists within `value`.
fn drop_parts(value: &mut Value, is_unwanted: &impl Fn(&Value) -> bool) {
    let keep = |part: &mut Value| {
        drop_parts(part, is_unwanted);
        !(part.is_object() && is_unwanted(part))
    };
    match value {
        Value::Object(fields) => fields.retain(|_, field| keep(field)),
        Value::Array(items) => items.retain_mut(keep),
        _ => {}
    }
}

async fn read_session(
    threadmend: &Threadmend,
    key: &SessionKey,
    thread: ThreadRef,
) -> Result<Option<RecordedSession>> {
    let named = thread.clone();
    let exists = move |session: Option<&Session>| Ok(Session::on(session, &named)?.is_some());
    if threadmend.parts.store.read(key, exists).await? {
        // The transcript must know of each deletion, or the recording would have that text.
        let params = SyncParams {
            thread: thread.to_string(),
            session_key: Some(key.clone()),
            full: Some(true),
            deadline_ms: Some(TIME_TO_RECORD.as_millis() as u64),
        };
        if let Some(reason) = threadmend.sync(params).await?.reason {
            tracing::warn!("the session may still have text that was deleted lately: {reason}");
        }
    }
    let eraser = threadmend.parts.eraser.clone();
    let read = move |session: Option<&Session>| {
        let Some(session) = Session::on(session, &thread)? else {
            return Ok(None);
        };
        RecordedSession::read(&eraser.clean_copy(session)?)
            .map(Some)
            .cannot("read", session.path())
    };
    let session = threadmend.parts.store.read(key, read).await?;
    if session.is_none() {
        tracing::warn!(
            "there is no session {:?}, so only the files are kept; --session-key names another",
            key.as_str()
        );
    }
    Ok(session)
}

/// Takes each file from the store, or else from the platform.
async fn read_files(
    threadmend: &Threadmend,
    key: &SessionKey,
    source: &dyn Source,
    posts: &[Post],
) -> Result<FileContents> {
    let (mut files, mut total) = (FileContents::new(), 0);
    for file in posts.iter().flat_map(|post| &post.files) {
        let id = file.id.clone();
        let stored = move |session: Option<&Session>| {
            Ok(Session::state_or_empty(session).stored_file(&id).cloned())
        };
        let stored = threadmend.parts.store.read(key, stored).await?;
        let kept = stored.and_then(|stored| {
            threadmend
                .parts
                .files
                .named(crate::files::hash_in(&stored.path)?)
        });
        let kept =
            crate::blocking::blocking(move || kept.map_or(Ok(None), |kept| kept.bytes())).await?;
        let bytes = match kept {
            Some(bytes) => Ok(bytes),
            None => {
                let download = async {
                    source
                        .download(file)
                        .await?
                        .map_ok(Vec::from)
                        .try_concat()
                        .await
                };
                download.await.map_err(|failure| failure.why)
            }
        };
        match bytes {
            Ok(bytes) => {
                total += bytes.len();
                files.insert(file.id.clone(), bytes);
            }
            Err(why) => tracing::warn!(file = ?file.name, "the recording lacks a file: {why}"),
        }
        if total > MOST_FILE_BYTES {
            return Err(Error::new(
                ErrorCode::TooLarge,
                "the thread has more than 512 MiB of files; record it without --with-session",
            ));
        }
    }
    Ok(files)
}

/// Takes every platform's tokens and signatures out of text.
struct Scrubber {
    signed_query: Regex,
    token: Regex,
}

impl Scrubber {
    fn new(own_token: &str) -> Result<Self> {
        let of_platforms = platforms::ALL
            .iter()
            .flat_map(|platform| platform.replay().secrets().signature_parameters);
        let common = [
            "token",
            "sig",
            "signature",
            "x-amz-signature",
            "x-goog-signature",
        ];
        let parameters = of_platforms
            .copied()
            .chain(common)
            .collect::<Vec<_>>()
            .join("|");
        let signed_query = format!(
            r"(?i)(https?://[^\s?<>|]+)\?(?:[^\s<>|)]*[&;])?(?:{parameters})[=-][^\s<>|)]*"
        );
        let mut tokens: Vec<String> = platforms::ALL
            .iter()
            .map(|platform| format!("(?:{})", platform.replay().secrets().token_pattern))
            .collect();
        if own_token.len() >= SHORTEST_TOKEN {
            tokens.insert(0, regex::escape(own_token));
        }
        // The error would show the pattern, and with it the token.
        let compile = |pattern: &str| {
            Regex::new(pattern)
                .map_err(|_| Error::internal("the token is too long to be looked for"))
        };
        Ok(Self {
            signed_query: compile(&signed_query)?,
            token: compile(&tokens.join("|"))?,
        })
    }

    fn scrub_text(&self, text: &str) -> String {
        self.token
            .replace_all(&self.signed_query.replace_all(text, "$1"), "[token]")
            .into_owned()
    }

    fn scrub(&self, value: &mut Value, secret_fields: &[&str]) {
        match value {
            Value::String(text) => *text = self.scrub_text(text),
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.scrub(item, secret_fields)),
            Value::Object(fields) => {
                fields.retain(|key, _| !secret_fields.contains(&key.as_str()));
                fields
                    .values_mut()
                    .for_each(|field| self.scrub(field, secret_fields));
            }
            _ => {}
        }
    }
}
