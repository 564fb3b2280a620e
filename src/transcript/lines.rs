//! Reads JSONL in bounded memory, however people's editors have saved it.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::model::text::without_bom;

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

    pub fn read(self, file: &File) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len as usize];
        file.read_exact_at(&mut bytes, self.offset)?;
        Ok(bytes)
    }
}

pub struct Line<'a> {
    /// Counted from 1, blank lines included.
    pub number: u32,
    pub span: Span,
    /// Without white space or a byte order mark around it.
    pub bytes: &'a [u8],
    pub terminated: bool,
}

pub struct Lines<R> {
    reader: R,
    buffer: Vec<u8>,
    offset: u64,
    number: u32,
}

impl<R: BufRead> Lines<R> {
    /// `offset` is where in the file the reader stands.
    pub fn new(reader: R, offset: u64) -> Self {
        Self {
            reader,
            buffer: Vec::new(),
            offset,
            number: 0,
        }
    }

    /// The next line that is not blank.
    pub fn next(&mut self) -> io::Result<Option<Line<'_>>> {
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
            } else if len > MAX_LINE_BYTES {
                return Err(io::Error::other(format!(
                    "line {} is longer than 64 MiB",
                    self.number
                )));
            } else if !trimmed(&self.buffer).is_empty() {
                let terminated = self.buffer.ends_with(b"\n");
                return Ok(Some(Line {
                    number: self.number,
                    span,
                    bytes: trimmed(&self.buffer),
                    terminated,
                }));
            }
        }
    }
}

pub fn trimmed(line: &[u8]) -> &[u8] {
    without_bom(line).trim_ascii()
}

pub fn is_packed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

/// The first line that is not blank, or nothing for an empty file.
pub fn first_line(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let reader: Box<dyn Read> = if is_packed(path) {
        Box::new(zstd::Decoder::new(file)?)
    } else {
        Box::new(file)
    };
    let mut lines = Lines::new(BufReader::with_capacity(1024, reader), 0);
    Ok(lines
        .next()?
        .map(|line| line.bytes.to_vec())
        .unwrap_or_default())
}

/// A transcript's bytes, ready for a pass over its lines and for reading single ones again.
pub enum Body {
    Memory(Vec<u8>),
    File(File),
}

impl Body {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        if is_packed(path) {
            return Self::unpack(zstd::Decoder::new(file)?, MAX_UNPACKED_BYTES);
        }
        let len = file.metadata()?.len();
        if len > IN_MEMORY_BYTES as u64 {
            return Ok(Self::File(file));
        }
        let mut bytes = Vec::with_capacity(len as usize + 1);
        file.read_to_end(&mut bytes)?;
        Ok(Self::Memory(bytes))
    }

    fn unpack(packed: impl Read, limit: u64) -> io::Result<Self> {
        let mut body = Self::Memory(Vec::new());
        let mut lines = BufReader::new(packed.take(limit + 1));
        let (mut line, mut total) = (Vec::new(), 0);
        // Line by line, so that a bomb of one endless line is refused at 64 MiB.
        while lines
            .by_ref()
            .take(MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut line)?
            > 0
        {
            total += line.len() as u64;
            if total > limit || line.len() > MAX_LINE_BYTES {
                return Err(io::Error::other(
                    "it unpacks to more than 2 GiB, or to a line of more than 64 MiB",
                ));
            }
            body.push(&line)?;
            line.clear();
        }
        Ok(body)
    }

    /// Adds bytes to a body that is being built, which moves to a nameless file when it grows large.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::File(file) => file.write_all(bytes)?,
            Self::Memory(held) if held.len() + bytes.len() <= IN_MEMORY_BYTES => {
                held.extend_from_slice(bytes)
            }
            Self::Memory(held) => {
                let mut file = tempfile::tempfile()?;
                file.write_all(held)?;
                file.write_all(bytes)?;
                *self = Self::File(file);
            }
        }
        Ok(())
    }

    pub fn reader(&self) -> io::Result<Box<dyn BufRead + '_>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(&bytes[..]),
            Self::File(file) => {
                let mut file = file;
                file.seek(SeekFrom::Start(0))?;
                Box::new(BufReader::with_capacity(256 << 10, file))
            }
        })
    }

    pub fn for_each_line(&self, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let mut lines = Lines::new(self.reader()?, 0);
        while let Some(line) = lines.next()? {
            visit(line.bytes);
        }
        Ok(())
    }

    /// One line, trimmed.
    pub fn line(&self, span: Span) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::Memory(bytes) => {
                let line = bytes
                    .get(span.offset as usize..span.end() as usize)
                    .ok_or(io::ErrorKind::UnexpectedEof)?;
                Ok(trimmed(line).into())
            }
            Self::File(file) => Ok(trimmed(&span.read(file)?).to_vec().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bom_crlf_and_blank_lines_keep_line_numbers_true() {
        let mut lines = Lines::new(&b"\xef\xbb\xbf{}\r\n\r\n  [] "[..], 0);
        assert_eq!(
            lines
                .next()
                .unwrap()
                .map(|line| (line.number, line.bytes.to_vec())),
            Some((1, b"{}".to_vec()))
        );
        assert_eq!(
            lines
                .next()
                .unwrap()
                .map(|line| (line.number, line.terminated)),
            Some((3, false))
        );
    }

    #[test]
    fn an_endless_line_or_archive_is_refused() {
        let mut lines = Lines::new(BufReader::new(io::repeat(b'x')), 0);
        assert!(
            lines
                .next()
                .is_err_and(|error| error.to_string().contains("64 MiB"))
        );
        assert!(Body::unpack(io::repeat(b'\n'), 1000).is_err());
    }
}
