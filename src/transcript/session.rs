//! An open transcript of our own store.

use std::{
    cell::Cell,
    fs::File,
    io::{self, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::{Entries, Folded, Span, Spans, Version, codec, lines::read_span};
use crate::{
    clock,
    core::{
        Author, Content, Mention, Message, Seq,
        entry::{Commit, Entry, Header, LeftOut, Meta, Native, Quote},
        state::{CommittedTurn, MessageState, SessionState},
    },
    disk::{self, Stamp},
    error::{IoContext, Result},
};

const PROBE_BYTES: u32 = 128;
const BUFFER_BYTES: usize = 64 << 10;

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
    fn new(folded: Folded, file: &File, stamp: Stamp) -> io::Result<Self> {
        let probe = read_span(file, probe_span(&folded))?;
        Ok(Self {
            folded,
            stamp,
            probe,
            needs_sync: true,
        })
    }

    /// The transcript as it is now. Only what `known` lacks is read.
    pub fn of(file: &File, known: Option<Self>) -> io::Result<Self> {
        let stamp = Stamp::from(&file.metadata()?);
        match known {
            Some(known) => known.catch_up(file, stamp),
            None => Self::read(file, stamp),
        }
    }

    fn read(file: &File, stamp: Stamp) -> io::Result<Self> {
        Self::new(Folded::read(reader_at(file, 0)?)?, file, stamp)
    }

    fn catch_up(mut self, file: &File, stamp: Stamp) -> io::Result<Self> {
        // A torn end may have been replaced within one tick of the file's clock, so it is reread.
        if stamp == self.stamp && stamp.len == self.folded.end() {
            return Ok(self);
        }
        let grew = stamp.inode == self.stamp.inode && stamp.len > self.folded.end();
        if !grew || read_span(file, probe_span(&self.folded))? != self.probe {
            return Self::read(file, stamp);
        }
        self.folded.read_more(reader_at(file, self.folded.end())?)?;
        Self::new(self.folded, file, stamp)
    }
}

fn probe_span(folded: &Folded) -> Span {
    Span {
        len: folded.last_line.len.min(PROBE_BYTES),
        ..folded.last_line
    }
}

fn reader_at(mut file: &File, offset: u64) -> io::Result<BufReader<&File>> {
    file.seek(SeekFrom::Start(offset))?;
    Ok(BufReader::with_capacity(BUFFER_BYTES, file))
}

pub struct Session {
    cached: FollowedFold,
    path: PathBuf,
    file: File,
    /// A line was not what the state says, so the state is not kept for the next call.
    is_suspect: Cell<bool>,
}

impl Session {
    pub(super) fn new(path: PathBuf, file: File, cached: Option<FollowedFold>) -> Result<Self> {
        let damaged_before = cached
            .as_ref()
            .map_or(0, |cached| cached.folded.damaged_lines);
        let read = disk::read_fault(&path).and_then(|()| FollowedFold::of(&file, cached));
        let cached = read.cannot("read", &path)?;
        let lines = cached.folded.damaged_lines;
        if lines > damaged_before {
            tracing::warn!(path = ?path, lines, "skipped unreadable lines; they stay in the file");
        }
        Ok(Self {
            cached,
            path,
            file,
            is_suspect: Cell::new(false),
        })
    }

    /// A transcript that this process has just written and synced.
    pub(super) fn created(path: PathBuf, file: File, folded: Folded) -> Result<Self> {
        let cached = file
            .metadata()
            .and_then(|metadata| FollowedFold::new(folded, &file, Stamp::from(&metadata)));
        let cached = FollowedFold {
            needs_sync: false,
            ..cached.cannot("read", &path)?
        };
        Ok(Self {
            cached,
            path,
            file,
            is_suspect: Cell::new(false),
        })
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
        self.cached.folded.entries(&self.file)
    }

    pub(super) fn spans(&self) -> &Spans {
        &self.cached.folded.spans
    }

    /// Keeps some messages readable after the session has been given back.
    pub fn excerpt(&self, messages: Vec<MessageState>) -> Result<DetachedMessages> {
        Ok(DetachedMessages {
            file: self.file.try_clone().cannot("open", &self.path)?,
            path: self.path.clone(),
            spans: self.spans().of_messages(&messages),
            messages,
        })
    }

    pub(super) fn file(&self) -> &File {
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

    /// The paths of the downloads that the message's latest fetch had.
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
        if !message.fetched.is_some_and(|fetched| fetched.has_mentions) {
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
        let folded = reader_at(&self.file, 0).and_then(|reader| Folded::read_through(reader, last));
        Ok(self.checked(folded)?.state)
    }

    /// A stored message in its newest revision.
    pub fn message(&self, message: &MessageState) -> Result<Message> {
        self.checked(self.entries().message(message))
    }

    /// What the message replies to, as its latest fetch showed that.
    pub fn quote(&self, message: &MessageState) -> Result<Option<Quote>> {
        let has_quote = message
            .fetched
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

    pub fn commit(&self, turn: &CommittedTurn) -> Result<Commit> {
        self.checked(self.entries().data(turn.entry))
    }

    fn checked<T>(&self, read: io::Result<T>) -> Result<T> {
        read.inspect_err(|_| self.is_suspect.set(true))
            .cannot("read", &self.path)
    }

    /// Appends all of `entries` or none. Afterwards the whole transcript is on disk, even if there
    /// were none. The caller holds the key's lock.
    pub(super) fn append(&mut self, entries: &[Entry]) -> Result<()> {
        self.set_aside_torn_end()?;
        if entries.is_empty() && !self.cached.needs_sync {
            return Ok(());
        }
        let mut encoded = codec::encode(entries, self.state(), clock::now())?;
        let end = self.cached.folded.end();
        let mut offset = end;
        if !self.cached.folded.ends_in_newline && !entries.is_empty() {
            encoded.bytes.insert(0, b'\n');
            offset += 1;
        }
        let written = disk::write(&self.file, &self.path, &encoded.bytes)
            .and_then(|()| disk::sync(&self.file, &self.path));
        if let Err(error) = written {
            // If this fails too, the next writer finds the torn end.
            disk::truncate(&self.file, &self.path, end).ok();
            return Err(error);
        }
        self.cached.needs_sync = false;
        self.cached.folded.add(entries, encoded.lines, offset);
        self.restamp()
    }

    fn restamp(&mut self) -> Result<()> {
        self.cached.probe = self.checked(read_span(&self.file, probe_span(&self.cached.folded)))?;
        self.cached.stamp = Stamp::from(&self.checked(self.file.metadata())?);
        Ok(())
    }

    fn set_aside_torn_end(&mut self) -> Result<()> {
        let end = self.cached.folded.end();
        let torn_len = self.cached.stamp.len.saturating_sub(end);
        if torn_len == 0 {
            return Ok(());
        }
        let span = Span {
            offset: end,
            len: u32::try_from(torn_len).unwrap_or(u32::MAX),
        };
        let torn = self.checked(read_span(&self.file, span))?;
        if !torn.trim_ascii().is_empty() {
            let aside = self
                .path
                .with_added_extension(format!("torn-{}", clock::now()));
            disk::write_file(&aside, &torn)?;
            tracing::warn!(path = ?self.path, kept_in = ?aside, "set aside the torn end of an unfinished write");
        }
        disk::truncate(&self.file, &self.path, end)?;
        self.cached.folded.is_torn = false;
        self.restamp()
    }
}

/// Some messages of a transcript, which can be read even if it is archived or replaced meanwhile.
pub struct DetachedMessages {
    file: File,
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
