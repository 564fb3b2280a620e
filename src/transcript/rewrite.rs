//! Writes a transcript anew with some of its content taken out. Each entry keeps its id and its
//! number, so checkpoints, and with them watermarks and batch ids, still hold.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::{Path, PathBuf},
};

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{Lines, Locked, RawLine, Session, SessionFile, codec, first_release};
use crate::{
    core::{
        entry::{Entry, Erased, Span},
        json::{self, RawFields},
        time::Millis,
    },
    disk::{self, Stamp},
    error::{IoContext, Result},
};

const BUFFER_BYTES: usize = 1 << 20;
/// It stands for a damaged line. It is no JSON either, so it counts as that line did.
const ERASED_DAMAGE: &str = "erased";

/// A line after the header, as whoever decides its fate sees it.
pub struct LineView<'a> {
    pub span: Span,
    pub bytes: &'a [u8],
    pub time: Millis,
    /// None for a line that is damaged, or of a kind that this release does not know.
    pub entry: Option<&'a Entry<IgnoredAny>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Keep,
    /// Only the fact that there was a line stays.
    Erase(Erased),
    /// The message stays, with its author, and loses what this line has of its content.
    Blank,
    DropQuote,
    /// A commit loses the bot's own note.
    DropMeta,
}

/// A transcript's new content, which is on disk but does not have its name yet.
pub struct Draft {
    path: PathBuf,
    /// The file that it was made from.
    original: Stamp,
}

impl Session {
    /// Asks `fate` about each line that counts, and gives its answer and the line to `take`.
    pub fn judge_lines(
        &self,
        fate: impl Fn(&LineView) -> Fate,
        mut take: impl FnMut(Fate, &RawLine) -> Result<()>,
    ) -> Result<()> {
        let mut file = self.file();
        file.rewind().cannot("read", self.path())?;
        let mut lines = Lines::new(BufReader::new(file.take(self.end())));
        let mut is_header = true;
        while let Some(line) = lines.next().cannot("read", self.path())? {
            if std::mem::take(&mut is_header) {
                take(Fate::Keep, &line)?;
                continue;
            }
            let mut decoded = line
                .text()
                .and_then(|text| codec::decode(&text))
                .unwrap_or_default();
            if let Some(entry) = decoded.entry.as_mut().filter(|_| decoded.seq.is_none()) {
                first_release::upgrade(entry, &self.header().thread);
            }
            take(
                fate(&LineView {
                    span: line.span,
                    bytes: line.bytes,
                    time: decoded.time,
                    entry: decoded.entry.as_ref(),
                }),
                &line,
            )?;
        }
        Ok(())
    }

    /// A torn end is left out, since nothing in it was acknowledged.
    pub fn draft(&self, path: &Path, fate: impl Fn(&LineView) -> Fate) -> Result<Draft> {
        let file: File = disk::private_file()
            .truncate(true)
            .open(path)
            .cannot("create", path)?;
        let mut buffer = Vec::new();
        self.judge_lines(fate, |fate, line| {
            match fate {
                Fate::Keep => buffer.extend_from_slice(line.bytes),
                fate => buffer.extend(
                    changed(line, fate)
                        .cannot("rewrite", self.path())?
                        .into_bytes(),
                ),
            }
            buffer.push(b'\n');
            if buffer.len() >= BUFFER_BYTES {
                disk::write(&file, path, &std::mem::take(&mut buffer))?;
            }
            Ok(())
        })?;
        disk::write(&file, path, &buffer)?;
        disk::sync(&file, path)?;
        Ok(Draft {
            path: path.to_owned(),
            original: self.stamp(),
        })
    }
}

fn changed(line: &RawLine, fate: Fate) -> io::Result<String> {
    let text = line.text().unwrap_or_default();
    if codec::decode(&text).is_none() {
        return Ok(ERASED_DAMAGE.into());
    }
    let mut fields: Map<String, Value> = match fate {
        Fate::Erase(_) | Fate::Blank => without_content(&text)?,
        _ => json::parse(&text)?,
    };
    // The first release's batch ids hash each line's bytes.
    if !fields.contains_key("seq") {
        fields
            .entry("byteHash")
            .or_insert_with(|| xxh3_64(text.as_bytes()).to_string().into());
    }
    let mut remove = |object: &str, keys: &[&str]| {
        if let Some(Value::Object(object)) = fields.get_mut(object) {
            object.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    match fate {
        Fate::Keep => {}
        Fate::DropQuote => remove("threadmend", &["quote"]),
        Fate::DropMeta => remove("data", &["meta"]),
        Fate::Blank => {
            // A short secret could be guessed from its hash.
            remove(
                "threadmend",
                &["quote", "files", "source", "text", "gaps", "awaitsDownload"],
            );
        }
        Fate::Erase(erased) => {
            fields.retain(|key, _| {
                ["type", "id", "parentId", "seq", "timestamp", "byteHash"].contains(&key.as_str())
            });
            fields.extend([
                ("type".into(), "custom".into()),
                ("customType".into(), codec::ERASED.into()),
                ("data".into(), json!(erased)),
            ]);
        }
    }
    Ok(Value::Object(fields).to_string())
}

/// A line's fields, with its content emptied and no native form. Those may be huge, and are never
/// made into trees.
fn without_content(line: &str) -> serde_json::Result<Map<String, Value>> {
    let line = json::compact(line)?;
    let mut kept = Map::new();
    for (key, raw) in serde_json::from_str::<RawFields>(&line)? {
        let value = match key.as_str() {
            "native" => continue,
            "message" | "data" if raw.get().starts_with('{') => {
                let mut holder: RawFields = serde_json::from_str(raw.get())?;
                holder.insert("content".into(), serde_json::from_str("[]")?);
                serde_json::to_value(holder)?
            }
            _ => serde_json::from_str(raw.get())?,
        };
        kept.insert(key, value);
    }
    Ok(kept)
}

impl Locked<'_> {
    /// The key's transcript with this session id, under the name that it has now.
    pub fn file_of(&self, session_id: &str) -> Result<Option<std::sync::Arc<SessionFile>>> {
        self.store.catalog(|catalog| {
            catalog
                .family(self.key)
                .iter()
                .find(|file| file.header.id == session_id)
                .cloned()
        })
    }

    /// Puts the draft in the file's place. It gives false, and does nothing, if the file has
    /// changed since the draft was made.
    pub fn replace(&mut self, file: &SessionFile, draft: &Draft) -> Result<bool> {
        let path = self.store.folder().join(&file.name);
        if Stamp::from(&path.metadata().cannot("read", &path)?) != draft.original {
            return Ok(false);
        }
        self.session
            .take_if(|session| session.header().id == file.header.id);
        self.store
            .restructure(|_| disk::rename(&draft.path, &path))?;
        Ok(true)
    }

    /// Appends to any of the key's transcripts. An archive gains nothing but deletions.
    pub fn append_to(
        &mut self,
        file: &SessionFile,
        plan: impl FnOnce(&Session) -> Result<Vec<Entry>>,
    ) -> Result<()> {
        if let Some(active) = self
            .session
            .as_mut()
            .filter(|session| session.header().id == file.header.id)
        {
            return active.append(&plan(active)?);
        }
        let entries = plan(&self.store.open_file(file)?)?;
        if entries.is_empty() {
            return Ok(());
        }
        let path = self.store.folder().join(&file.name);
        let opened = super::store::writable().open(&path).cannot("open", &path)?;
        Session::new(path, opened, None)?.append(&entries)
    }
}
