//! Cold storage: old events that OpenClaw has moved from its database to a packed file.

use std::{io, path::Path};

use serde_json::Value;

use crate::{
    core::json::Json,
    transcript::{Body, BodyBuilder, Lines},
};

/// The events as JSONL. An archive that cannot be read is an error, never an empty conversation.
/// `embedded` is the archive itself, which a database that was restored from a backup holds.
pub fn read(folder: &Path, name: &str, embedded: Option<Vec<u8>>) -> io::Result<BodyBuilder> {
    let archive = match embedded {
        Some(packed) => Body::from_packed(&packed[..]),
        None => Body::open(&folder.join(Path::new(name).file_name().unwrap_or_default())),
    };
    archive.and_then(|archive| events(&archive)).map_err(|error| {
        io::Error::other(format!("it is in OpenClaw's cold storage, which cannot be read ({error}); open the session in OpenClaw, which brings it back"))
    })
}

fn events(archive: &Body) -> io::Result<BodyBuilder> {
    let (mut lines, mut events, mut is_empty) =
        (Lines::new(archive.reader()?), BodyBuilder::default(), true);
    while let Some(line) = lines.next()? {
        let record: Value = serde_json::from_slice(line.bytes)?;
        // Each record is a row of one of the session's tables.
        let Some(json) = record["row"].first(&["event_json"]) else {
            continue;
        };
        let event = json.replace('\n', " ");
        events.push(format!("{event}\n").as_bytes())?;
        is_empty = false;
    }
    if is_empty {
        return Err(io::Error::other(
            "it has no event in a form that this release knows",
        ));
    }
    Ok(events)
}
