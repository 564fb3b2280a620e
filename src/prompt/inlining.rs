//! Puts files into one conversation: the text of documents, and as many pictures as it may have.
//!
//! A file that cannot be read is only named, so that it never fails a turn.

use std::{cell::RefCell, collections::HashSet, io, time::Instant};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    MessageReader,
    enclosure::Enclosure,
    markup::{CUT_MARK, escape_body},
    neutral::{InlinePicture, Picture, PictureSource},
};
use crate::{
    core::{Attachment, state::BlockRef},
    error::Result,
    files::{self, Files},
    media::{Excerpt, Media, Original},
};

/// The most that a conversation's pictures take together, as base64.
const PICTURE_BYTES: usize = 20 << 20;

pub struct Inliner<'a> {
    files: &'a Files,
    media: &'a Media,
    deadline: Instant,
    /// The hashes of the files that gave no text. The budget looks at a message more than once, and
    /// each look must find the same, even if a document's text has become ready in between.
    without_text: RefCell<HashSet<String>>,
}

impl<'a> Inliner<'a> {
    /// No file is waited for past the deadline.
    pub fn new(files: &'a Files, media: &'a Media, deadline: Instant) -> Self {
        Self {
            files,
            media,
            deadline,
            without_text: RefCell::default(),
        }
    }

    fn download(&self, hash: &str) -> Option<Original> {
        self.files.named(hash).map(Original::Download)
    }

    /// The text of a message's file, escaped.
    pub(super) fn text_of_attachment(&self, file: &Attachment) -> Option<String> {
        let is_media = file.media_type.parse::<mime::Mime>().is_ok_and(|declared| {
            [mime::IMAGE, mime::AUDIO, mime::VIDEO].contains(&declared.type_())
        });
        let hash = files::hash_in(file.path.as_deref()?).filter(|_| !is_media)?;
        self.text_of(&self.download(hash)?)
    }

    /// The text of a document in a recorded turn, escaped.
    pub(super) fn text_of_enclosure(&self, enclosure: &Enclosure) -> Option<String> {
        match enclosure.text() {
            Some(text) => Some(marked(&Excerpt::of(&text))),
            None => self.text_of(&enclosure.original()?),
        }
    }

    fn text_of(&self, original: &Original) -> Option<String> {
        let hash = original.hash();
        if self.without_text.borrow().contains(&hash) {
            return None;
        }
        let excerpt = or_named(self.media.text(original, self.deadline));
        if excerpt.is_none() {
            self.without_text.borrow_mut().insert(hash);
        }
        excerpt.as_ref().map(marked)
    }

    /// Makes the first `most` usable pictures inline.
    pub(super) fn inline<'p>(
        &self,
        pictures: impl Iterator<Item = &'p mut Picture>,
        mut most: usize,
        reader: MessageReader,
    ) -> Result<()> {
        let mut room = PICTURE_BYTES;
        for picture in pictures {
            if most == 0 {
                break;
            }
            let original = match picture {
                Picture::Wanted(PictureSource::Download(hash)) => self.download(hash),
                Picture::Wanted(PictureSource::Block { block, item }) => {
                    recorded(reader, *block, *item)?
                }
                Picture::Inline(_) => None,
            };
            let Some(inline) = original.and_then(|original| self.picture(&original)) else {
                continue;
            };
            if let Some(left) = room.checked_sub(inline.base64.len()) {
                (room, most) = (left, most - 1);
                *picture = Picture::Inline(inline);
            }
        }
        Ok(())
    }

    fn picture(&self, original: &Original) -> Option<InlinePicture> {
        let picture = or_named(self.media.picture(original, self.deadline))?;
        Some(InlinePicture {
            media_type: picture.media_type,
            base64: STANDARD.encode(picture.bytes),
        })
    }
}

/// A recorded picture is read again here, so that those which are only named take no memory.
fn recorded(
    reader: MessageReader,
    block: BlockRef,
    item: Option<usize>,
) -> Result<Option<Original>> {
    let message = reader.message(reader.state.at(block.turn))?;
    let Some(outline) = message
        .content
        .get(block.position)
        .map(|block| block.outline())
    else {
        return Ok(None);
    };
    let picture = item.map_or(&outline, |item| &outline["content"][item]);
    Ok(Enclosure::of(picture).and_then(|picture| picture.original()))
}

fn or_named<T>(read: io::Result<Option<T>>) -> Option<T> {
    read.inspect_err(|error| tracing::warn!("a file is only named: {error}"))
        .ok()?
}

fn marked(excerpt: &Excerpt) -> String {
    let mark = if excerpt.goes_on { CUT_MARK } else { "" };
    escape_body(excerpt.text.trim_end()) + mark
}
