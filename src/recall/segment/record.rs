//! A message's record in a segment. All have one size, so that any can be read by its number.

use std::io;

use zerocopy::{
    FromBytes, Immutable, IntoBytes,
    little_endian::{I64, U32, U64},
};

use crate::{core::Role, recall::digest::TextRecord, transcript::Span};

pub const RECORD: usize = size_of::<PackedRecord>();

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct PackedRecord {
    line: U32,
    offset: U64,
    len: U32,
    time: I64,
    id: U64,
    text_hash: U64,
    author: U32,
    is_assistant: u8,
    is_in_host_store: u8,
    is_step: u8,
}

pub fn encode(record: &TextRecord) -> [u8; RECORD] {
    zerocopy::transmute!(PackedRecord {
        line: record.line.into(),
        offset: record.span.offset.into(),
        len: record.span.len.into(),
        time: record.time.into(),
        id: record.id.into(),
        text_hash: record.text_hash.into(),
        author: record.author.into(),
        is_assistant: (record.role == Role::Assistant).into(),
        is_in_host_store: record.is_in_host_store.into(),
        is_step: record.is_step.into(),
    })
}

pub fn decode(bytes: &[u8]) -> io::Result<TextRecord> {
    let packed = PackedRecord::read_from_bytes(bytes).or(Err(io::ErrorKind::InvalidData))?;
    Ok(TextRecord {
        line: packed.line.get(),
        span: Span {
            offset: packed.offset.get(),
            len: packed.len.get(),
        },
        time: packed.time.get(),
        id: packed.id.get(),
        text_hash: packed.text_hash.get(),
        author: packed.author.get(),
        is_in_host_store: packed.is_in_host_store != 0,
        is_step: packed.is_step != 0,
        role: match packed.is_assistant {
            0 => Role::User,
            _ => Role::Assistant,
        },
    })
}
