//! Someone else's message as one short `<message>` element of a conversation.

use super::{
    markup::{self, chars, escape_body, fair_limit, open_tag},
    neutral::{ModelTurn, Part, PictureSource},
    reader::author_of,
};
use crate::{
    core::{
        Attachment, AuthorKind, ContentBlock, Message, MessageId, Role, entry::Quote, json::Json,
        text::decode,
    },
    files::{self, Files},
};

const LONGEST_ATTRIBUTE: usize = 48;
const INLINE_TEXT_BYTES: u64 = 32 << 10;
const CLOSE: &str = "</message>";
/// Cut shorter than this, a text is not worth its markup.
const SHORTEST_USEFUL: usize = 16;

#[derive(Clone)]
pub struct Element {
    tag: String,
    /// The message that it replies to, and the quotation of that.
    quote: Option<(MessageId, String)>,
    body: String,
    files: Vec<FileElement>,
    pictures: Vec<PictureSource>,
}

#[derive(Clone)]
struct FileElement {
    tag: String,
    /// For a small text file.
    text: Option<String>,
}

impl FileElement {
    fn render(&self) -> String {
        match &self.text {
            Some(text) => format!("\n{}>\n{text}\n</attachment>", self.tag),
            None => format!("\n{}/>", self.tag),
        }
    }
}

impl Element {
    pub fn new(message: &Message, quote: Option<(MessageId, Quote)>, files: &Files) -> Self {
        let author = author_of(message);
        let mut attributes = vec![("author", author.name.as_str())];
        if !author.id.is_empty() {
            attributes.push(("author-id", &author.id));
        }
        if author.kind == AuthorKind::Bot {
            attributes.push(("kind", "bot"));
        }
        if !author.trusted {
            attributes.push(("trusted", "false"));
        }
        let is_deleted = message.origin.as_ref().is_some_and(|origin| origin.deleted);
        let mut element = Self {
            tag: open_tag("message", &attributes, LONGEST_ATTRIBUTE) + ">",
            quote: quote.map(|(id, quote)| (id, markup::quoted(&quote))),
            body: if is_deleted {
                "[deleted]".into()
            } else {
                escape_body(&message.text())
            },
            files: Vec::new(),
            pictures: Vec::new(),
        };
        for block in &message.content {
            element.add_file(block, files);
        }
        element
    }

    fn add_file(&mut self, block: &ContentBlock, files: &Files) {
        if block.is("image") {
            let outline = block.outline();
            let data = outline["source"].first(&["data"]);
            self.pictures
                .extend(data.map(|data| PictureSource::Base64(data.to_owned())));
            self.files.push(FileElement {
                tag: open_tag("attachment", &[("type", "image")], LONGEST_ATTRIBUTE),
                text: None,
            });
        }
        let Some(file) = Attachment::from_block(block) else {
            return;
        };
        let mut attributes = vec![("name", file.name.as_str()), ("type", &file.media_type)];
        attributes.extend(file.unavailable.as_deref().map(|why| ("unavailable", why)));
        let hash = file.path.as_deref().and_then(files::hash_in);
        let text = hash.and_then(|hash| inline_text(&file, hash, files));
        if text.is_none() {
            self.pictures
                .extend(hash.map(|hash| PictureSource::File(hash.to_owned())));
        }
        self.files.push(FileElement {
            tag: open_tag("attachment", &attributes, 2 * LONGEST_ATTRIBUTE),
            text,
        });
    }

    /// A reply to the message just before it needs no quotation.
    pub fn drop_quote_of(&mut self, previous: &[MessageId]) {
        self.quote
            .take_if(|(answered, _)| previous.contains(answered));
    }

    fn render(&self) -> String {
        let quote = self.quote.as_ref().map_or("", |(_, quote)| quote);
        let files: String = self.files.iter().map(FileElement::render).collect();
        [&self.tag, quote, &self.body, &files, CLOSE].concat()
    }

    pub fn chars(&self) -> usize {
        chars(&self.render()) + Part::SEPARATOR_CHARS
    }

    /// Cuts the longest texts first. If the markup alone is too much, the quotation goes, and then
    /// the last files.
    pub fn fit(&mut self, room: usize) {
        while self.chars() > room {
            let lengths: Vec<usize> = self.texts().map(|text| chars(text)).collect();
            let markup = self.chars() - lengths.iter().sum::<usize>();
            let limit = fair_limit(lengths, room.saturating_sub(markup));
            let has_extras = self.quote.is_some() || !self.files.is_empty();
            if !has_extras || (markup <= room && limit >= SHORTEST_USEFUL) {
                return self.texts().for_each(|text| markup::cut(text, limit));
            }
            if self.quote.take().is_none() {
                self.files.truncate(self.files.len() / 2);
            }
        }
    }

    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.body]
            .into_iter()
            .chain(self.files.iter_mut().filter_map(|file| file.text.as_mut()))
    }

    pub fn into_turn(self) -> ModelTurn {
        let mut turn = ModelTurn::text(Role::User, self.render());
        turn.parts
            .extend(self.pictures.into_iter().map(Part::MaybePicture));
        turn
    }
}

/// A file that cannot be read is only named, so that it never fails a turn.
fn inline_text(file: &Attachment, hash: &str, files: &Files) -> Option<String> {
    let is_media = file.media_type.parse::<mime::Mime>().is_ok_and(|mime| {
        [mime::IMAGE, mime::AUDIO, mime::VIDEO].contains(&mime.type_())
            || mime.subtype() == mime::PDF
    });
    if is_media || file.size_bytes.is_none_or(|size| size > INLINE_TEXT_BYTES) {
        return None;
    }
    let path = files.path(hash)?;
    let bytes = std::fs::read(&path)
        .inspect_err(|error| tracing::warn!(path = ?path, "a file is only named: {error}"))
        .ok()?;
    let text = decode(&bytes).filter(|text| !text.contains('\0') && !text.trim().is_empty())?;
    (bytes.len() as u64 <= INLINE_TEXT_BYTES).then(|| escape_body(text.trim_end()))
}
