//! An active transcript, opened under its key's lock.

use std::{
    fs::{File, OpenOptions},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
    sync::Arc,
};

use super::{
    Entry, Header, Held, Ledger, SessionFile, Span, entry,
    ledger::Fact,
    lines::{Lines, trimmed},
};
use crate::{
    disk::{self, Stamp},
    error::{IoContext, Result},
    model::{Message, time},
};

/// A ledger, and how far into its file it has read. It is kept between calls, so that each reads only what is new.
#[derive(Default)]
pub(super) struct Reading {
    pub ledger: Ledger,
    stamp: Stamp,
    /// The end of the last line that counts. Whatever follows is torn.
    end: u64,
    ends_in_newline: bool,
    /// The start of that line, by which a file that was replaced is told from one that grew.
    probe: (Span, Vec<u8>),
    /// Another process wrote some of it, and may have died before its sync.
    unsynced: bool,
}

impl Reading {
    /// Gives the number of unreadable lines.
    fn read(&mut self, reader: impl BufRead) -> io::Result<usize> {
        let mut lines = Lines::new(reader, self.end);
        let (mut group, mut unreadable) = (Vec::new(), 0);
        while let Some(line) = lines.next()? {
            let fact = Fact::read(line.bytes, line.span);
            if !fact.is_readable() && !line.terminated {
                break;
            }
            unreadable += usize::from(!fact.is_readable());
            let awaits_commit = fact.awaits_commit();
            group.push(fact);
            if !awaits_commit {
                for fact in group.drain(..) {
                    self.probe.0 = fact.span();
                    self.ledger.apply(fact);
                }
                (self.end, self.ends_in_newline) = (line.span.end(), line.terminated);
            }
        }
        Ok(unreadable)
    }

    fn stamp(&mut self, file: &File) -> io::Result<()> {
        self.probe.0.len = self.probe.0.len.min(128);
        self.probe.1 = self.probe.0.read(file)?;
        self.stamp = Stamp::from(&file.metadata()?);
        Ok(())
    }

    fn catch_up(&mut self, mut file: &File) -> io::Result<usize> {
        let stamp = Stamp::from(&file.metadata()?);
        // A torn tail may have been replaced by another process within one tick of the file's clock.
        if stamp == self.stamp && stamp.len == self.end {
            return Ok(0);
        }
        let grew = stamp.inode == self.stamp.inode && stamp.len > self.end;
        if !(grew
            && self
                .probe
                .0
                .read(file)
                .is_ok_and(|bytes| bytes == self.probe.1))
        {
            *self = Self::default();
        }
        file.seek(SeekFrom::Start(self.end))?;
        let unreadable = self.read(BufReader::with_capacity(64 << 10, file))?;
        self.unsynced = true;
        self.stamp(file)?;
        Ok(unreadable)
    }
}

pub struct Session {
    pub(super) file: Arc<SessionFile>,
    pub(super) reading: Reading,
    path: PathBuf,
    handle: File,
}

impl Session {
    pub(super) fn open(
        path: PathBuf,
        file: Arc<SessionFile>,
        mut reading: Reading,
    ) -> Result<Self> {
        let handle = OpenOptions::new()
            .read(true)
            .append(true)
            .open(&path)
            .cannot("open", &path)?;
        let unreadable = reading.catch_up(&handle).cannot("read", &path)?;
        if unreadable > 0 {
            tracing::warn!(path = ?path, lines = unreadable, "skipped unreadable lines; they stay in the file");
        }
        Ok(Self {
            file,
            reading,
            path,
            handle,
        })
    }

    pub(super) fn mark_synced(&mut self) {
        self.reading.unsynced = false;
    }

    pub fn header(&self) -> &Header {
        &self.file.header
    }

    pub fn ledger(&self) -> &Ledger {
        &self.reading.ledger
    }

    /// A held message in its newest revision, with its author if any fetch has told us.
    pub fn message(&self, held: &Held) -> Result<Message> {
        let read = || -> io::Result<Message> {
            let mut message: Message = entry::message_of(trimmed(&held.line.read(&self.handle)?))?;
            if let Some(line) = held.revision {
                let revision = entry::revision_of(trimmed(&line.read(&self.handle)?))?;
                if let Some(origin) = &mut message.origin {
                    origin.author = revision.author.clone().or(origin.author.take());
                }
                revision.apply(&mut message);
            }
            Ok(message)
        };
        read().cannot("read", &self.path)
    }

    /// Appends all of `entries` or none. Afterwards the whole transcript is on disk, even if there were none.
    pub fn append(&mut self, entries: &[Entry]) -> Result<()> {
        self.set_aside_torn_tail()?;
        if entries.is_empty() && !self.reading.unsynced {
            return Ok(());
        }
        let mut bytes = entry::encode(entries, self.ledger().tip(), time::now())?;
        if !self.reading.ends_in_newline && !entries.is_empty() {
            bytes.insert(0, b'\n');
        }
        let written = disk::write(&self.handle, &self.path, &bytes)
            .and_then(|()| disk::sync(&self.handle, &self.path));
        if let Err(error) = written {
            // If this fails too, the next writer finds the torn tail.
            disk::truncate(&self.handle, &self.path, self.reading.end).ok();
            return Err(error);
        }
        self.mark_synced();
        self.reading
            .read(&bytes[..])
            .and_then(|_| self.reading.stamp(&self.handle))
            .cannot("read", &self.path)
    }

    fn set_aside_torn_tail(&mut self) -> Result<()> {
        let (end, len) = (self.reading.end, self.reading.stamp.len);
        if len <= end {
            return Ok(());
        }
        let tail = Span {
            offset: end,
            len: u32::try_from(len - end).unwrap_or(u32::MAX),
        };
        let torn = tail.read(&self.handle).cannot("read", &self.path)?;
        if !torn.trim_ascii().is_empty() {
            let aside = self
                .path
                .with_added_extension(format!("torn-{}", time::now()));
            disk::write_file(&aside, &torn)?;
            tracing::warn!(path = ?self.path, kept_in = ?aside, "set aside the torn end of an unfinished write");
        }
        disk::truncate(&self.handle, &self.path, end)?;
        self.reading.stamp(&self.handle).cannot("read", &self.path)
    }
}
