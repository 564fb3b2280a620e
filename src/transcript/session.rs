//! An open transcript of our own store.

use std::{
    borrow::Cow,
    cell::Cell,
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use super::{
    Entries, Folded, KeyLock, LineSource, OpenTranscript, Span, Spans, Store, Version, codec,
    look_behind::LookBehind,
};
use crate::{
    clock,
    core::{
        Author, Content, Mention, Message, Seq, ThreadRef,
        entry::{Commit, Entry, Header, LeftOut, Meta, Native, Quote, SummaryEntry},
        state::{CommittedTurn, MessageState, SessionState},
        text::quoted,
    },
    disk::Stamp,
    error::{Error, IoContext, Result},
};

const PROBE_BYTES: u32 = 128;

/// What is kept of a transcript between calls, so that each reads only what is new.
pub struct FollowedFold {
    pub folded: Folded,
    stamp: Stamp,
    /// The start of the last line, by which a file that was replaced is told from one that grew.
    probe: Vec<u8>,
    /// Another process wrote some of it, and may have died before its sync.
    needs_sync: bool,
}

impl FollowedFold {
    fn new(folded: Folded, file: &OpenTranscript) -> io::Result<Self> {
        let stamp = file.stamp;
        let probe = file.read_span(probe_span(&folded))?;
        Ok(Self {
            folded,
            stamp,
            probe,
            needs_sync: true,
        })
    }

    /// The transcript as it is now. Only what `known` lacks is read.
    pub fn of(file: &OpenTranscript, known: Option<Self>) -> io::Result<Self> {
        match known {
            Some(known) => known.catch_up(file),
            None => Self::read(file),
        }
    }

    fn read(file: &OpenTranscript) -> io::Result<Self> {
        Self::new(Folded::read(file.lines_from(0))?, file)
    }

    fn catch_up(mut self, file: &OpenTranscript) -> io::Result<Self> {
        let stamp = file.stamp;
        // A torn end may have been replaced within one tick of the file's clock, so it is reread.
        if stamp == self.stamp && stamp.len == self.folded.end() {
            return Ok(self);
        }
        let grew = stamp.inode == self.stamp.inode && stamp.len > self.folded.end();
        if !grew || file.read_span(probe_span(&self.folded))? != self.probe {
            return Self::read(file);
        }
        self.folded.read_more(file.lines_from(self.folded.end()))?;
        Self::new(self.folded, file)
    }
}

fn probe_span(folded: &Folded) -> Span {
    Span {
        len: folded.last_line.len.min(PROBE_BYTES),
        ..folded.last_line
    }
}

pub struct Session {
    cached: FollowedFold,
    path: PathBuf,
    file: OpenTranscript,
    /// Set when an entry could not be read where the state has it. The state is then not kept for
    /// the next call.
    is_suspect: Cell<bool>,
    look_behind: LookBehind,
}

impl LineSource for Session {
    fn line(&self, span: Span) -> io::Result<Cow<'_, str>> {
        self.look_behind.line(&self.file, span).map(Cow::Owned)
    }
}

impl Session {
    pub(super) fn new(
        path: PathBuf,
        file: OpenTranscript,
        cached: Option<FollowedFold>,
    ) -> Result<Self> {
        let damaged_before = cached
            .as_ref()
            .map_or(0, |cached| cached.folded.damaged_lines);
        let cached = FollowedFold::of(&file, cached).cannot("read", &path)?;
        let lines = cached.folded.damaged_lines;
        if lines > damaged_before {
            tracing::warn!(path = ?path, lines, "skipped unreadable lines; they stay in the file");
        }
        Ok(Self::of_fold(path, file, cached))
    }

    /// A transcript that this process has just written and synced.
    pub(super) fn created(path: PathBuf, file: OpenTranscript, folded: Folded) -> Result<Self> {
        let cached = FollowedFold::new(folded, &file);
        let cached = FollowedFold {
            needs_sync: false,
            ..cached.cannot("read", &path)?
        };
        Ok(Self::of_fold(path, file, cached))
    }

    fn of_fold(path: PathBuf, file: OpenTranscript, cached: FollowedFold) -> Self {
        Self {
            cached,
            path,
            file,
            is_suspect: Cell::new(false),
            look_behind: LookBehind::default(),
        }
    }

    pub(super) fn into_cached(self) -> Option<FollowedFold> {
        (!self.is_suspect.get()).then_some(self.cached)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn header(&self) -> &Header {
        &self.cached.folded.header
    }

    pub fn state(&self) -> &SessionState {
        &self.cached.folded.state
    }

    fn entries(&self) -> Entries<'_> {
        self.cached.folded.entries(self)
    }

    pub(super) fn spans(&self) -> &Spans {
        &self.cached.folded.spans
    }

    /// Keeps some messages readable after the session has been given back.
    pub fn excerpt(&self, messages: Vec<MessageState>) -> DetachedMessages {
        DetachedMessages {
            file: self.file.clone(),
            path: self.path.clone(),
            spans: self.spans().of_messages(&messages),
            messages,
        }
    }

    pub(super) fn file(&self) -> &OpenTranscript {
        &self.file
    }

    /// Where the last line that counts ends.
    pub(super) fn end(&self) -> u64 {
        self.cached.folded.end()
    }

    pub fn version(&self) -> Version {
        self.cached.stamp.into()
    }

    pub(super) fn stamp(&self) -> Stamp {
        self.cached.stamp
    }

    pub fn is_torn(&self) -> bool {
        self.cached.folded.is_torn
    }

    /// The paths of the downloads that the message had at its latest fetch.
    pub fn files_of(&self, message: &MessageState) -> Result<Vec<String>> {
        let files = self.fetched_meta(message)?.files;
        Ok(files.into_values().map(|file| file.path).collect())
    }

    /// What the message's latest fetch stored beside its content.
    pub fn fetched_meta(&self, message: &MessageState) -> Result<Meta> {
        let read = |entry| self.checked(self.entries().meta(entry));
        message.fetched_entry().map_or(Ok(Meta::default()), read)
    }

    pub fn mentions(&self, message: &MessageState) -> Result<Vec<Mention>> {
        if !message
            .fetched()
            .is_some_and(|fetched| fetched.has_mentions)
        {
            return Ok(Vec::new());
        }
        Ok(self.fetched_meta(message)?.mentions)
    }

    /// Who wrote a reply that was left out.
    pub fn left_out_author(&self, reply: &MessageState) -> Result<Option<Author>> {
        let Some(entry) = reply.left_out else {
            return Ok(None);
        };
        let note: LeftOut = self.checked(self.entries().data(entry))?;
        Ok(note.author)
    }

    pub fn damaged_lines(&self) -> usize {
        self.cached.folded.damaged_lines
    }

    /// The state as it was when `last` was the last entry. This reads the file again.
    pub fn state_at(&self, last: Seq) -> Result<SessionState> {
        let folded = Folded::read_through(self.file.lines_from(0), last);
        Ok(self.checked(folded)?.state)
    }

    /// A stored message in its newest revision.
    pub fn message(&self, message: &MessageState) -> Result<Message> {
        self.checked(self.entries().message(message))
    }

    /// What the message replies to, as its latest fetch showed that.
    pub fn quote(&self, message: &MessageState) -> Result<Option<Quote>> {
        let has_quote = message
            .fetched()
            .is_some_and(|fetched| fetched.quote.is_some());
        if !has_quote {
            return Ok(None);
        }
        Ok(self.fetched_meta(message)?.quote.map(|quote| *quote))
    }

    pub fn recorded_content(&self, turn: &MessageState) -> Result<Content> {
        let Some(recorded) = turn.recorded else {
            return Ok(Content::new());
        };
        Ok(self
            .checked(self.entries().message_in(recorded.entry, turn.time))?
            .content)
    }

    pub fn native(&self, turn: &MessageState) -> Result<Option<Native>> {
        let Some(recorded) = turn.recorded else {
            return Ok(None);
        };
        self.checked(self.entries().native(recorded.entry))
    }

    /// The text of the summary that this entry holds.
    pub fn summary(&self, entry: Seq) -> Result<String> {
        self.checked(self.entries().data(entry))
            .map(|summary: SummaryEntry| summary.text)
    }

    pub fn commit(&self, turn: &CommittedTurn) -> Result<Commit> {
        self.checked(self.entries().data(turn.entry))
    }

    fn checked<T>(&self, read: io::Result<T>) -> Result<T> {
        read.inspect_err(|_| self.is_suspect.set(true))
            .cannot("read", &self.path)
    }

    /// Appends all of `entries` or none. Afterwards the whole transcript is durable, even if there
    /// were none.
    pub(super) fn append(
        &mut self,
        store: &Store,
        lock: &dyn KeyLock,
        entries: &[Entry],
    ) -> Result<()> {
        let (stamp, end) = (self.file.stamp, self.end());
        if entries.is_empty() && !self.cached.needs_sync && stamp.len == end {
            return Ok(());
        }
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let torn_end = self.checked(
            self.file
                .read_exact(end, stamp.len.saturating_sub(end) as usize),
        )?;
        if !torn_end.trim_ascii().is_empty() {
            store.set_aside(&name, &torn_end)?;
        }
        let mut encoded = codec::encode(entries, self.state(), clock::now())?;
        let mut offset = end;
        if !self.cached.folded.ends_in_newline && !entries.is_empty() {
            encoded.bytes.insert(0, b'\n');
            offset += 1;
        }
        self.file = lock.append(&name, stamp, end, &encoded.bytes)?;
        self.cached.needs_sync = false;
        self.cached.folded.is_torn = false;
        self.cached.folded.add(entries, encoded.lines, offset);
        self.cached.stamp = self.file.stamp;
        self.cached.probe = self.checked(self.file.read_span(probe_span(&self.cached.folded)))?;
        Ok(())
    }

    /// Refuses a session that belongs to another thread.
    pub fn on<'a>(session: Option<&'a Self>, thread: &ThreadRef) -> Result<Option<&'a Self>> {
        match session.map(Self::header) {
            Some(header) if header.thread != *thread => Err(Error::conflict(format!(
                "the session {} belongs to {}, not to {thread}; use another sessionKey",
                quoted(header.session_key.as_str()),
                header.thread
            ))),
            _ => Ok(session),
        }
    }

    /// The session's state, or that of an empty one.
    pub fn state_or_empty(session: Option<&Self>) -> &SessionState {
        static EMPTY: LazyLock<SessionState> = LazyLock::new(SessionState::default);
        session.map_or(&EMPTY, Self::state)
    }
}

/// Some messages of a transcript, which can be read even if it is archived or replaced meanwhile.
pub struct DetachedMessages {
    file: OpenTranscript,
    path: PathBuf,
    spans: Spans,
    messages: Vec<MessageState>,
}

impl DetachedMessages {
    /// The size of the entries that have their text.
    pub fn bytes(&self) -> u64 {
        let entries = self.messages.iter().filter_map(MessageState::content_entry);
        entries
            .map(|entry| u64::from(self.spans.of(entry).len))
            .sum()
    }

    pub fn read(&self) -> Result<Vec<Message>> {
        let entries = Entries::new(&self.file, &self.spans);
        let read = |message| entries.message(message).cannot("read", &self.path);
        self.messages.iter().map(read).collect()
    }
}
