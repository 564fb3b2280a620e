//! Reads one of our transcripts into its state, and later only what has been appended.

use std::io::{self, BufRead};

use serde::de::IgnoredAny;

use super::{
    Entries, LineSource, Lines, RawLine, Span, Spans,
    codec::{self, Decoded},
    first_release, parse_header,
};
use crate::core::{
    Seq,
    entry::{Entry, Header},
    state::{Line, SessionState},
};

/// A transcript's state, and how far into its file that reaches.
pub struct Folded {
    pub header: Header,
    pub state: SessionState,
    pub spans: Spans,
    /// The last line that counts. Whatever follows it is torn.
    pub(super) last_line: Span,
    pub(super) line_count: u32,
    pub(super) ends_in_newline: bool,
    /// Lines that are damaged. They are skipped, and stay in the file.
    pub damaged_lines: usize,
    /// The file ends in a write that is not finished.
    pub is_torn: bool,
}

/// A line that is read but not yet applied.
struct Waiting {
    line: Line,
    span: Span,
    entry: Option<Entry<IgnoredAny>>,
}

impl Folded {
    pub fn read(reader: impl BufRead) -> io::Result<Self> {
        Self::read_through(reader, Seq::LAST)
    }

    /// The transcript as it stood when `last` was its last entry.
    pub fn read_through(reader: impl BufRead, last: Seq) -> io::Result<Self> {
        let mut lines = Lines::new(reader);
        let first = lines
            .next()?
            .ok_or_else(|| io::Error::other("it is empty"))?;
        let text = first.text().unwrap_or_default();
        let header = parse_header(&text).map_err(io::Error::other)?;
        let line = Line {
            id: Some(header.id.clone()),

            ..Line::default()
        };
        let mut folded = Self {
            state: SessionState::new(&header, line),
            header,
            spans: Spans::default(),
            last_line: first.span,
            line_count: first.number,
            ends_in_newline: first.terminated,
            damaged_lines: 0,
            is_torn: false,
        };
        folded.fold(&mut lines, last)?;
        Ok(folded)
    }

    /// `source` is what was folded.
    pub fn entries<'a>(&'a self, source: &'a dyn LineSource) -> Entries<'a> {
        Entries::new(source, &self.spans)
    }

    /// Where the next entry goes.
    pub(super) fn end(&self) -> u64 {
        self.last_line.end()
    }

    /// `reader` stands at [`Self::end`].
    pub(super) fn read_more(&mut self, reader: impl BufRead) -> io::Result<()> {
        // The rest of a line that had no line break yet is not a line of its own.
        let whole_lines = if self.ends_in_newline {
            self.line_count
        } else {
            self.line_count - 1
        };
        self.fold(
            &mut Lines::resume(reader, self.end(), whole_lines),
            Seq::LAST,
        )
    }

    fn fold(&mut self, lines: &mut Lines<impl BufRead>, last: Seq) -> io::Result<()> {
        let mut group = Vec::new();
        self.is_torn = false;
        while self.state.seq() < last
            && let Some(raw) = lines.next()?
        {
            let text = raw.text().unwrap_or_default();
            let decoded = codec::decode(&text);
            if decoded.is_none() && !raw.terminated {
                self.is_torn = true;
                break;
            }
            self.damaged_lines += usize::from(decoded.is_none());
            let waiting = self.prepare(&raw, decoded);

            // Recorded turns count only once the entry that closes their group is there.
            let meta = waiting.entry.as_ref().and_then(Entry::meta);
            let awaits_commit = meta.is_some_and(|meta| meta.in_commit);
            group.push(waiting);
            if awaits_commit {
                continue;
            }
            for Waiting { line, span, entry } in group.drain(..) {
                match entry {
                    Some(entry) => self.state.apply(line, &entry),
                    None => self.state.skip(line),
                }
                self.spans.push(self.state.seq(), span);
            }
            self.last_line = raw.span;
            self.line_count = raw.number;
            self.ends_in_newline = raw.terminated;
        }
        self.is_torn |= !group.is_empty();
        Ok(())
    }

    fn prepare(&self, raw: &RawLine, decoded: Option<Decoded>) -> Waiting {
        let Decoded {
            id,
            seq,
            time,

            mut entry,
        } = decoded.unwrap_or_default();
        if let (None, Some(entry)) = (seq, &mut entry) {
            first_release::upgrade(entry, &self.header.thread);
        }
        Waiting {
            line: Line {
                number: raw.number,
                id,
                seq,
                time,
            },
            span: raw.span,
            entry,
        }
    }

    /// Takes in entries that were just written at `offset`, without reading them back.
    pub(super) fn add(&mut self, entries: &[Entry], lines: Vec<(Line, Span)>, offset: u64) {
        for (entry, (mut line, mut span)) in entries.iter().zip(lines) {
            self.line_count += 1;
            line.number = self.line_count;
            span.offset += offset;
            self.last_line = span;
            self.ends_in_newline = true;
            self.state.apply(line, entry);
            self.spans.push(self.state.seq(), span);
        }
    }
}
