//! Reads JSONL in bounded memory, however people's editors have saved it.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{FileName, OpenTranscript};
use crate::{core::json::decode, disk};

pub const MAX_LINE_BYTES: usize = 64 << 20;
pub const MAX_UNPACKED_BYTES: u64 = 2 << 30;
/// A transcript up to this size is read in one piece.
const IN_MEMORY_BYTES: usize = 8 << 20;

/// Where a line stands in its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub offset: u64,
    pub len: u32,
}

impl Span {
    pub fn end(self) -> u64 {
        self.offset + u64::from(self.len)
    }
}

pub struct RawLine<'a> {
    /// Counted from 1, blank lines included.
    pub number: u32,
    pub span: Span,
    pub bytes: &'a [u8],
    pub terminated: bool,
}

impl<'a> RawLine<'a> {
    /// Without the white space around it. None if it is not text.
    pub fn text(&self) -> Option<Cow<'a, str>> {
        decode(self.bytes)
    }
}

pub struct Lines<R> {
    reader: R,
    buffer: Vec<u8>,
    offset: u64,
    number: u32,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self::resume(reader, 0, 0)
    }

    /// For a reader that stands at `offset`, after `lines_before` lines.
    pub fn resume(reader: R, offset: u64, lines_before: u32) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            offset,
            number: lines_before,
        }
    }

    /// The next line that is not blank.
    pub fn next(&mut self) -> io::Result<Option<RawLine<'_>>> {
        loop {
            self.buffer.clear();
            let len = self
                .reader
                .by_ref()
                .take(MAX_LINE_BYTES as u64 + 1)
                .read_until(b'\n', &mut self.buffer)?;
            self.number += 1;
            let span = Span {
                offset: self.offset,
                len: len as u32,
            };
            self.offset = span.end();
            if len == 0 {
                return Ok(None);
            }
            if len > MAX_LINE_BYTES {
                return Err(invalid(format!(
                    "line {} is longer than 64 MiB",
                    self.number
                )));
            }
            if !is_blank(&self.buffer) {
                let terminated = self.buffer.ends_with(b"\n");
                return Ok(Some(RawLine {
                    number: self.number,
                    span,
                    bytes: self.buffer.trim_ascii(),
                    terminated,
                }));
            }
        }
    }
}

fn is_blank(line: &[u8]) -> bool {
    !line.starts_with(b"{") && decode(line).is_some_and(|text| text.trim().is_empty())
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

pub fn is_packed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

/// Opens a transcript. If a reset or a delete has renamed it since it was listed, this opens it
/// under its new name.
pub fn open_even_if_archived(path: &Path) -> io::Result<File> {
    disk::read_fault(path)?;
    let error = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => error,
        opened => return opened,
    };
    let name = path.file_name().and_then(|name| name.to_str());
    let Some((folder, name)) = path.parent().zip(name) else {
        return Err(error);
    };
    for entry in folder.read_dir()? {
        let entry = entry?;
        let candidate = entry.file_name();
        let candidate = candidate.to_str().unwrap_or_default();
        let is_archive = FileName::parse(candidate).is_some_and(|name| name.archival.is_some());
        if is_archive
            && candidate.starts_with(name)
            && !is_packed(&entry.path())
            && entry.file_type()?.is_file()
        {
            return File::open(entry.path());
        }
    }
    Err(error)
}

/// The first line that is not blank. It is empty if there is none, or if it is not text.
pub fn first_line(path: &Path) -> io::Result<String> {
    first_line_in(open_even_if_archived(path)?, path)
}

/// [`first_line`], of what has been opened at this path.
pub fn first_line_in(file: impl Read, path: &Path) -> io::Result<String> {
    let reader: Box<dyn Read> = if is_packed(path) {
        Box::new(zstd::Decoder::new(file)?)
    } else {
        Box::new(file)
    };
    let mut lines = Lines::new(BufReader::with_capacity(1024, reader));
    let text = lines.next()?.and_then(|line| line.text());
    Ok(text.unwrap_or_default().into_owned())
}

/// Something whose lines can be read again, one at a time.
pub trait LineSource {
    fn line(&self, span: Span) -> io::Result<Cow<'_, str>>;
}

pub(super) fn line_text(bytes: &[u8]) -> io::Result<Cow<'_, str>> {
    decode(bytes.trim_ascii()).ok_or_else(|| invalid("a line is not text"))
}

impl LineSource for OpenTranscript {
    fn line(&self, span: Span) -> io::Result<Cow<'_, str>> {
        Ok(line_text(&self.read_span(span)?)?.into_owned().into())
    }
}

/// A transcript's bytes, ready for a pass over its lines and for reading single ones again.
pub enum Body {
    Memory(Vec<u8>),
    Stored(OpenTranscript),
}

/// Collects a body, which moves to a nameless file when it grows large.
#[derive(Default)]
pub struct BodyBuilder {
    held: Vec<u8>,
    file: Option<File>,
}

impl BodyBuilder {
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.held.extend_from_slice(bytes);
        if self.held.len() > IN_MEMORY_BYTES {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            self.file.insert(file).write_all(&self.held)?;
            self.held.clear();
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<Body> {
        let Some(mut file) = self.file else {
            return Ok(Body::Memory(self.held));
        };
        file.write_all(&self.held)?;
        OpenTranscript::of_file(file).map(Body::Stored)
    }
}

impl LineSource for Body {
    fn line(&self, span: Span) -> io::Result<Cow<'_, str>> {
        match self {
            Self::Stored(stored) => stored.line(span),
            Self::Memory(bytes) => {
                let line = bytes.get(span.offset as usize..span.end() as usize);
                line_text(line.ok_or(io::ErrorKind::UnexpectedEof)?)
            }
        }
    }
}

impl Body {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(OpenTranscript::of_file(open_even_if_archived(path)?)?, path)
    }

    /// The content of what has been opened at this path.
    pub fn of(opened: OpenTranscript, path: &Path) -> io::Result<Self> {
        match Self::lazy(opened, path)? {
            Self::Stored(stored) if stored.stamp.len <= IN_MEMORY_BYTES as u64 => {
                let mut bytes = Vec::with_capacity(stored.stamp.len as usize + 1);
                stored.bytes_from(0).read_to_end(&mut bytes)?;
                Ok(Self::Memory(bytes))
            }
            body => Ok(body),
        }
    }

    /// [`Self::of`], for reading a few lines only.
    pub fn lazy(opened: OpenTranscript, path: &Path) -> io::Result<Self> {
        if is_packed(path) {
            Self::from_packed(opened.bytes_from(0))
        } else {
            Ok(Self::Stored(opened))
        }
    }

    pub fn from_packed(zstd: impl Read) -> io::Result<Self> {
        Self::unpack(zstd::Decoder::new(zstd)?, MAX_UNPACKED_BYTES)
    }

    fn unpack(packed: impl Read, limit: u64) -> io::Result<Self> {
        let mut body = BodyBuilder::default();
        let mut reader = BufReader::new(packed.take(limit + 1));
        let (mut line, mut total) = (Vec::new(), 0);
        // Line by line, so that a bomb of one endless line is refused at 64 MiB.
        while reader
            .by_ref()
            .take(MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut line)?
            > 0
        {
            total += line.len() as u64;
            if total > limit || line.len() > MAX_LINE_BYTES {
                return Err(invalid(
                    "it unpacks to more than 2 GiB, or to a line of more than 64 MiB",
                ));
            }
            body.push(&line)?;
            line.clear();
        }
        body.finish()
    }

    pub fn reader(&self) -> io::Result<Box<dyn BufRead + '_>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(&bytes[..]),
            Self::Stored(stored) => Box::new(stored.lines_from(0)),
        })
    }

    pub fn for_each_line(&self, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let mut lines = Lines::new(self.reader()?);
        while let Some(line) = lines.next()? {
            visit(line.bytes);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bom_crlf_and_blank_lines_keep_line_numbers_true() {
        let mut lines = Lines::new(&b"\xef\xbb\xbf{}\r\n\r\n  [] "[..]);
        let first = lines.next().unwrap().unwrap();
        assert_eq!((first.number, first.text().as_deref()), (1, Some("{}")));
        let last = lines.next().unwrap().unwrap();
        assert_eq!((last.number, last.terminated), (3, false));
    }

    #[test]
    fn an_endless_line_or_archive_is_refused() {
        let mut lines = Lines::new(BufReader::new(io::repeat(b'x')));
        assert!(
            lines
                .next()
                .is_err_and(|error| error.to_string().contains("64 MiB"))
        );
        assert!(Body::unpack(io::repeat(b'\n'), 1000).is_err());
    }
}
