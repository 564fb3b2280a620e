//! Writes a transcript anew with some of its content taken out. Each entry keeps its id and its
//! number, so checkpoints, and with them watermarks and batch ids, still hold.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{Body, Lines, RawLine, Session, Store, codec, first_release};
use crate::{
    core::{
        Attachment, Content, ContentBlock, Seq, content_in,
        entry::{Entry, Erased, Meta},
        forwards,
        json::{self, RawFields},
        steps::without_steps,
        time::Millis,
    },
    disk::{self, Stamp},
    error::{IoContext, Result},
};

const BUFFER_BYTES: usize = 1 << 20;
/// What replaces a damaged line that is erased. It is not JSON either, so the fold still counts it
/// as one damaged line.
const ERASED_DAMAGE: &str = "erased";

/// A line after the header, as whoever decides its fate sees it.
pub struct LineView<'a> {
    pub seq: Seq,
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
    /// A commit loses the bot's own note, the author of its trigger, or both.
    DropFromCommit {
        meta: bool,
        asker: bool,
    },
    /// A posted turn loses its calls and its reasoning.
    DropSteps,
    /// A message loses the forwards that have these authors and times.
    DropForwards(Vec<(String, Millis)>),
}

impl LineView<'_> {
    /// Whether [`Fate::DropSteps`] would take anything from it.
    pub fn has_steps(&self) -> bool {
        let parts =
            crate::core::text::decode(self.bytes).and_then(|text| LineParts::of(&text).ok());
        parts
            .is_some_and(|parts| parts.had_native || without_steps(&parts.content) != parts.content)
    }
}

/// A transcript's new content, which is on disk but does not have its name yet.
pub struct Draft {
    pub(super) path: PathBuf,
    /// The transcript that it was made from.
    pub(super) original: Stamp,
}

impl Store {
    /// Each `owner` has one draft at a time, which stays until it is used or removed.
    pub fn draft(
        &self,
        owner: &str,
        of: &Session,
        fate: impl Fn(&LineView) -> Fate,
    ) -> Result<Draft> {
        disk::create_folder(&self.log.work_folder())?;
        of.draft(&self.draft_path(owner), fate)
    }

    pub fn remove_draft(&self, owner: &str) -> Result<()> {
        disk::remove(&self.draft_path(owner))
    }

    fn draft_path(&self, owner: &str) -> PathBuf {
        self.log.work_folder().join(format!("{owner}.rewrite"))
    }
}

impl Session {
    /// A copy in which each line has met its fate. The transcript stays as it is.
    pub fn copy(&self, fate: impl Fn(&LineView) -> Fate) -> Result<Body> {
        let copy = tempfile::NamedTempFile::new().cannot("write in", &std::env::temp_dir())?;
        self.draft(copy.path(), fate)?;
        Body::open(copy.path()).cannot("read", copy.path())
    }

    /// Asks `fate` about each line that counts, and gives its answer and the line to `take`.
    pub fn judge_lines(
        &self,
        fate: impl Fn(&LineView) -> Fate,
        mut take: impl FnMut(Fate, &RawLine) -> Result<()>,
    ) -> Result<()> {
        let mut lines = Lines::new(self.file().lines_from(0).take(self.end()));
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
                    seq: self.spans().entry_at(line.span),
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
    fn draft(&self, path: &Path, fate: impl Fn(&LineView) -> Fate) -> Result<Draft> {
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
    let mut parts = LineParts::of(&text)?;
    match fate {
        Fate::Keep => {}
        Fate::DropQuote => parts.remove("/threadmend", &["quote"]),
        Fate::DropFromCommit { meta, asker } => {
            if meta {
                parts.remove("/data", &["meta"]);
            }
            if asker {
                parts.remove("/data/batch/trigger", &["asker"]);
            }
        }
        Fate::DropSteps => parts.content = without_steps(&parts.content),
        Fate::DropForwards(due) => parts.drop_forwards(&due)?,
        Fate::Blank => {
            parts.content.clear();
            // A short secret could be guessed from its hash.
            let hashes = ["source", "text"];
            let copies = [
                "quote",
                "files",
                "mentions",
                "forwards",
                "gaps",
                "awaitsDownload",
            ];
            parts.remove("/threadmend", &[&hashes[..], &copies].concat());
        }
        Fate::Erase(erased) => {
            parts.holder = None;
            let kept = ["type", "id", "parentId", "seq", "timestamp"];
            parts.fields.retain(|key, _| kept.contains(&key.as_str()));
            parts.fields.extend([
                ("type".into(), "custom".into()),
                ("customType".into(), codec::ERASED.into()),
                ("data".into(), json!(erased)),
            ]);
        }
    }
    Ok(parts.into_line()?)
}

/// A line taken apart. Its content and its native form may be huge, and are never made into trees.
struct LineParts {
    fields: Map<String, Value>,
    /// The field that has `content`, if one does.
    holder: Option<String>,
    content: Content,
    /// The line had a native form. That is always dropped, since it would repeat whatever is taken
    /// out.
    had_native: bool,
}

impl LineParts {
    fn of(line: &str) -> serde_json::Result<Self> {
        let mut parts = Self {
            fields: Map::new(),
            holder: None,
            content: Content::new(),
            had_native: false,
        };
        for (key, raw) in serde_json::from_str::<RawFields>(&json::mend(line))? {
            let value = match key.as_str() {
                "native" => {
                    parts.had_native = true;
                    continue;
                }
                "message" | "data" if raw.get().starts_with('{') => {
                    let mut holder: RawFields = serde_json::from_str(raw.get())?;
                    if let Some(content) = holder.remove("content") {
                        parts.content = content_in(content.get())?;
                        parts.holder = Some(key.clone());
                    }
                    json::parse(&serde_json::to_string(&holder)?)?
                }
                _ => json::parse(raw.get())?,
            };
            parts.fields.insert(key, value);
        }
        Ok(parts)
    }

    /// Removes fields from the object at a JSON pointer.
    fn remove(&mut self, pointer: &str, keys: &[&str]) {
        let mut line = Value::Object(std::mem::take(&mut self.fields));
        if let Some(Value::Object(object)) = line.pointer_mut(pointer) {
            object.retain(|key, _| !keys.contains(&key.as_str()));
        }
        if let Value::Object(fields) = line {
            self.fields = fields;
        }
    }

    fn drop_forwards(&mut self, due: &[(String, Millis)]) -> serde_json::Result<()> {
        let Some(stored_meta) = self.fields.get_mut("threadmend") else {
            return Ok(());
        };
        let mut meta: Meta = serde_json::from_value(stored_meta.take())?;
        let mut text = crate::core::text_of(&self.content);
        let mut files: Vec<Attachment> = self
            .content
            .iter()
            .filter_map(Attachment::from_block)
            .collect();
        let is_due = |author: &str, time| due.iter().any(|due| due.0 == author && due.1 == time);
        forwards::erase(&mut meta.forwards, &mut text, &mut files, is_due);

        let is_shown = |path: &String| files.iter().any(|file| file.path.as_ref() == Some(path));
        meta.files.retain(|_, file| is_shown(&file.path));
        *stored_meta = serde_json::to_value(meta)?;
        self.content = [ContentBlock::of_text(&text)].into();
        self.content.extend(files.iter().map(ContentBlock::of));
        Ok(())
    }

    fn into_line(mut self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct ContentHolder {
            #[serde(flatten)]
            fields: Value,
            content: Content,
        }
        #[derive(Serialize)]
        struct RewrittenLine {
            #[serde(flatten)]
            fields: Map<String, Value>,
            #[serde(flatten)]
            holder: BTreeMap<String, ContentHolder>,
        }
        let content = self.content;
        let holder = self
            .holder
            .and_then(|key| self.fields.shift_remove_entry(&key));
        let holder = holder.map(|(key, fields)| (key, ContentHolder { fields, content }));
        serde_json::to_string(&RewrittenLine {
            fields: self.fields,
            holder: holder.into_iter().collect(),
        })
    }
}
