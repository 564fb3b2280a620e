//! Cold storage: old events that OpenClaw has moved from its database to a packed file.

use std::{io, path::Path};

use serde_json::Value;

use crate::{
    core::json::Json,
    transcript::{Body, Lines},
};

/// The events as JSONL. An archive that cannot be read is an error, never an empty conversation.
pub fn read(folder: &Path, name: &str) -> io::Result<Body> {
    events(folder, name).map_err(|error| {
        io::Error::other(format!("it is in OpenClaw's cold storage, which cannot be read ({error}); open the session in OpenClaw, which brings it back"))
    })
}

fn events(folder: &Path, name: &str) -> io::Result<Body> {
    let name = Path::new(name).file_name().ok_or(io::ErrorKind::NotFound)?;
    let archive = Body::open(&folder.join(name))?;
    let (mut lines, mut events, mut is_empty) = (
        Lines::new(archive.reader()?),
        Body::Memory(Vec::new()),
        true,
    );
    while let Some(line) = lines.next()? {
        let record: Value = serde_json::from_slice(line.bytes)?;
        // A record is a row of one of the session's tables, or the event itself.
        let event = match record["row"]
            .first(&["event_json"])
            .or(record.first(&["event_json"]))
        {
            Some(json) => json.replace('\n', " "),
            None if record["type"].is_string() => record.to_string(),
            None => continue,
        };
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
