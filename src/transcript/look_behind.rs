//! A conversation is read line by line from its newest message back, so each read of the file takes
//! the lines before the wanted one along.

use std::{cell::RefCell, io};

use super::{OpenTranscript, Span, lines::line_text};

const BYTES: u64 = 32 << 10;

/// The bytes that were read last. A transcript's whole lines never change, so these bytes never go
/// stale.
#[derive(Default)]
pub(super) struct LookBehind(RefCell<ReadBytes>);

#[derive(Default)]
struct ReadBytes {
    offset: u64,
    bytes: Vec<u8>,
}

impl ReadBytes {
    fn of(&self, span: Span) -> Option<&[u8]> {
        let start = usize::try_from(span.offset.checked_sub(self.offset)?).ok()?;
        self.bytes.get(start..)?.get(..span.len as usize)
    }
}

impl LookBehind {
    pub fn line(&self, file: &OpenTranscript, span: Span) -> io::Result<String> {
        let mut known = self.0.borrow_mut();
        if known.of(span).is_none() {
            let offset = span.offset.min(span.end().saturating_sub(BYTES));
            let bytes = file.read_exact(offset, (span.end() - offset) as usize)?;
            *known = ReadBytes { offset, bytes };
        }
        Ok(line_text(known.of(span).unwrap_or_default())?.into_owned())
    }
}
