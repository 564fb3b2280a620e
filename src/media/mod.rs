//! Makes files fit for a model: pictures that its API takes, and the text of documents.
//!
//! Decoding is slow, and the files are anyone's. So it runs on threads of its own, a turn waits for
//! it only until its deadline, and the outcome is kept in the cache. All of it blocks.

mod document;
mod outcomes;
mod picture;
pub mod sandbox;

use std::{
    io::{self, Read},
    path::Path,
    sync::{Arc, LazyLock, mpsc},
    time::Instant,
};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

pub use picture::media_type_of;

use crate::{core::text::sha256_hex, error::Result, files::KeptFile};
use outcomes::Outcomes;

/// The most text of one file that a model is given.
pub const INLINE_TEXT_BYTES: usize = 32 << 10;
/// Enough to tell a file's kind.
const MAGIC_BYTES: usize = 32;

type Workers = LazyLock<Result<ThreadPool, ThreadPoolBuildError>>;

/// One picture is decoded at a time, which bounds the memory.
static PICTURE_WORKERS: Workers = LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).build());
/// Documents have threads of their own, so that a slow one holds up no picture.
static DOCUMENT_WORKERS: Workers =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(2).build());

/// A file's bytes.
#[derive(Clone)]
pub enum Original {
    Download(KeptFile),
    /// From a turn that the bot recorded.
    Bytes(Arc<[u8]>),
}

/// What became of a picture or a document.
#[derive(Debug, PartialEq)]
enum Prepared {
    AsItIs,
    /// Another picture, or a document's text.
    Converted(Vec<u8>),
    /// It is torn, encrypted or too large, or has no text.
    Unusable,
}

pub struct ScaledPicture {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

/// The start of a file's text.
pub struct Excerpt {
    pub text: String,
    pub goes_on: bool,
}

pub struct Media {
    outcomes: Outcomes,
}

impl Original {
    pub fn hash(&self) -> String {
        match self {
            Self::Download(file) => file.hash.clone(),
            Self::Bytes(bytes) => sha256_hex(bytes),
        }
    }

    fn start(&self, count: usize) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        match self {
            Self::Download(file) => file.open()?.take(count as u64).read_to_end(&mut start),
            Self::Bytes(bytes) => bytes.take(count as u64).read_to_end(&mut start),
        }?;
        Ok(start)
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        self.start(usize::MAX)
    }
}

impl Excerpt {
    pub fn of(text: &str) -> Self {
        Self {
            text: text[..text.floor_char_boundary(INLINE_TEXT_BYTES)].to_owned(),
            goes_on: text.len() > INLINE_TEXT_BYTES,
        }
    }

    /// None if the bytes are no text.
    fn decode(start: &[u8]) -> Option<Self> {
        // The bytes may end within a character, which is no fault unless the file ends there.
        let is_whole = start.len() <= INLINE_TEXT_BYTES;
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(start.len())?);
        let (_, _, is_malformed) = decoder.decode_to_string(start, &mut text, is_whole);
        let is_text = !is_malformed && !text.contains('\0') && !text.trim().is_empty();
        is_text.then(|| Self {
            goes_on: !is_whole || text.len() > INLINE_TEXT_BYTES,
            ..Self::of(&text)
        })
    }
}

impl Media {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            outcomes: Outcomes::new(data_dir),
        }
    }

    /// None for what is no usable picture, or was not decoded by the deadline.
    pub fn picture(
        &self,
        original: &Original,
        deadline: Instant,
    ) -> io::Result<Option<ScaledPicture>> {
        if media_type_of(&original.start(MAGIC_BYTES)?).is_none() {
            return Ok(None);
        }
        let work = |bytes: &[u8]| Ok(picture::prepare(bytes));
        let bytes = match self.prepared(original, &PICTURE_WORKERS, work, deadline)? {
            Some(Prepared::AsItIs) => original.read()?,
            Some(Prepared::Converted(bytes)) => bytes,
            Some(Prepared::Unusable) | None => return Ok(None),
        };
        Ok(media_type_of(&bytes).map(|media_type| ScaledPicture { media_type, bytes }))
    }

    /// The text of a text file, a PDF or a DOCX. None for any other file, and for a document that
    /// was not read by the deadline.
    pub fn text(&self, original: &Original, deadline: Instant) -> io::Result<Option<Excerpt>> {
        let start = original.start(INLINE_TEXT_BYTES + 1)?;
        if !document::is_pdf(&start) && !document::is_zip(&start) {
            return Ok(Excerpt::decode(&start));
        }
        Ok(
            match self.prepared(original, &DOCUMENT_WORKERS, sandbox::extract, deadline)? {
                Some(Prepared::Converted(text)) => {
                    Some(Excerpt::of(&String::from_utf8_lossy(&text)))
                }
                _ => None,
            },
        )
    }

    /// The file's cached outcome, or else that of `work`. None if the deadline comes first. Work
    /// that was queued by then goes on, and a later turn finds its outcome.
    fn prepared(
        &self,
        original: &Original,
        workers: &Workers,
        work: fn(&[u8]) -> io::Result<Prepared>,
        deadline: Instant,
    ) -> io::Result<Option<Prepared>> {
        let hash = original.hash();
        if let Some(known) = self.outcomes.get(&hash) {
            return Ok(Some(known));
        }
        let Some(patience) = deadline.checked_duration_since(Instant::now()) else {
            return Ok(None);
        };
        let reservation = self.outcomes.reserve(&hash);
        let (outcomes, original) = (self.outcomes.clone(), original.clone());
        let job = move || {
            // Another turn may have asked for the same file just before.
            if let Some(known) = outcomes.get(&hash) {
                return Ok(known);
            }
            let prepared = work(&original.read()?)?;
            if let Err(error) = reservation.and_then(|reserved| reserved.keep(&prepared)) {
                tracing::warn!("a file will be decoded again at the next turn: {error}");
            }
            Ok(prepared)
        };

        let (done, outcome) = mpsc::channel();
        let workers = workers
            .as_ref()
            .map_err(|error| io::Error::other(error.to_string()))?;
        workers.spawn(move || _ = done.send(job()));
        outcome.recv_timeout(patience).ok().transpose()
    }

    /// Removes every scaled picture and extracted text. Those that are still needed are made again.
    pub fn clear(&self) -> Result<()> {
        self.outcomes.clear()
    }
}

#[cfg(test)]
mod tests {
    use std::{io::Cursor, time::Duration};

    use super::*;

    #[test]
    fn a_picture_is_decoded_once_and_not_after_the_deadline() {
        let folder = tempfile::tempdir().unwrap();
        let media = Media::new(folder.path());
        let mut png = Vec::new();
        image::DynamicImage::new_rgba8(8, 8)
            .write_to(Cursor::new(&mut png), image::ImageFormat::Png)
            .unwrap();
        let original = Original::Bytes(png.into());
        let is_given = |deadline| media.picture(&original, deadline).unwrap().is_some();

        let past = Instant::now() - Duration::from_millis(1);
        let later = past + Duration::from_mins(1);
        assert_eq!([past, later, past].map(is_given), [false, true, true]);
    }

    #[test]
    fn a_long_text_file_is_cut_between_characters() {
        let long = format!("x{}", "é".repeat(INLINE_TEXT_BYTES));
        let excerpt = Excerpt::decode(&long.as_bytes()[..=INLINE_TEXT_BYTES]).unwrap();
        assert_eq!(
            (excerpt.text.len(), excerpt.goes_on),
            (INLINE_TEXT_BYTES - 1, true)
        );
        assert!(Excerpt::decode(b"caf\xe9").is_none());
    }
}
