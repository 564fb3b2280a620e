//! Someone else's message as one short `<message>` element of a conversation.

use super::{
    Inliner,
    enclosure::Enclosure,
    markup::{self, chars, escape_body, fair_limit, file_element, open_tag, safe_name},
    neutral::{ModelTurn, Part, Picture, PictureSource},
    reader::author_of,
};
use crate::{
    core::{
        Attachment, AuthorKind, ContentBlock, Mention, Message, MessageId,
        entry::Quote,
        state::{BlockRef, MessageIndex},
        text::shortened,
        time::{self, Millis},
    },
    files,
};

const LONGEST_NAME: usize = 48;
const LONGEST_ID: usize = 80;

const CLOSE: &str = "</message>";
const EMPTIED: &str = "[left out to save room]";
/// Cut shorter than this, a text is not worth its markup.
const SHORTEST_USEFUL: usize = 16;

#[derive(Clone)]
pub struct Element {
    pub time: Millis,
    /// The start of the opening tag, with the author.
    tag: String,
    /// The attribute with the ids of those whom it mentions.
    mentions: Option<String>,
    /// The message that it replies to, and the quotation of that.
    quote: Option<(MessageId, String)>,
    body: String,
    files: Vec<FileElement>,
    pictures: Vec<PictureSource>,
}

/// The message that an element replies to.
pub struct Quoted {
    pub id: MessageId,
    pub quote: Quote,
}

#[derive(Clone)]
struct FileElement {
    attributes: Vec<(&'static str, String)>,
    text: Option<String>,
}

/// Picks the elements that show their time: the first, and each that is five minutes or more from
/// the last one with a time. It picks as many going back through a conversation as going forward.
#[derive(Clone, Copy, Default)]
pub struct Stamper {
    last: Option<Millis>,
}

impl Stamper {
    /// What a time takes of the budget.
    pub const CHARS: usize = r#" time="2026-03-01T14:00Z""#.len();
    const INTERVAL: u64 = 5 * 60_000;

    pub fn stamps(&mut self, time: Millis) -> bool {
        let is_due = self
            .last
            .is_none_or(|last| last.abs_diff(time) >= Self::INTERVAL);
        if is_due {
            self.last = Some(time);
        }
        is_due
    }
}

impl FileElement {
    fn render(&self) -> String {
        let attributes: Vec<(&str, &str)> = self
            .attributes
            .iter()
            .map(|(key, value)| (*key, &**value))
            .collect();
        format!("\n{}", file_element(&attributes, self.text.as_deref()))
    }
}

impl Element {
    /// `stored` is the message's number, unless only an event has it.
    pub fn new(
        message: &Message,
        stored: Option<MessageIndex>,
        quoted: Option<Quoted>,
        mentions: &[Mention],
        inliner: &Inliner,
    ) -> Self {
        let is_deleted = message.origin.as_ref().is_some_and(|origin| origin.deleted);
        let mut element = Self {
            time: message.timestamp,
            tag: tag(message),
            mentions: mentions_attribute(mentions),
            quote: quoted.map(|Quoted { id, quote }| (id, markup::quoted(&quote))),
            body: if is_deleted {
                "[deleted]".into()
            } else {
                escape_body(&message.text())
            },
            files: Vec::new(),
            pictures: Vec::new(),
        };
        let others = message
            .content
            .iter()
            .enumerate()
            .filter(|(_, block)| !block.is("text"));
        for (position, block) in others {
            if let Some(file) = Attachment::from_block(block) {
                element.add_attachment(file, inliner);
            } else if let Some(turn) = stored {
                element.add_enclosure(block, BlockRef { turn, position }, inliner);
            }
        }
        element
    }

    fn add_attachment(&mut self, file: Attachment, inliner: &Inliner) {
        let text = inliner.text_of_attachment(&file);
        if let (None, Some(hash)) = (&text, file.path.as_deref().and_then(files::hash_in)) {
            self.pictures.push(PictureSource::Download(hash.to_owned()));
        }
        let mut attributes = vec![("name", file.name), ("type", file.media_type)];
        attributes.extend(file.unavailable.map(|why| ("unavailable", why)));
        self.files.push(FileElement { attributes, text });
    }

    /// A file that the bot recorded with a person's message.
    fn add_enclosure(&mut self, content: &ContentBlock, block: BlockRef, inliner: &Inliner) {
        let outline = content.outline();
        let Some(enclosure) = Enclosure::of(&outline) else {
            return;
        };
        let mut attributes = Vec::from_iter(enclosure.name().map(|name| ("name", name.to_owned())));
        let text = if enclosure.is_picture() {
            attributes.push(("type", "image".into()));
            self.pictures
                .push(PictureSource::Block { block, item: None });
            None
        } else {
            attributes.push(("type", "file".into()));
            inliner.text_of_enclosure(&enclosure)
        };
        self.files.push(FileElement { attributes, text });
    }

    /// A reply to the message just before it needs no quotation.
    pub fn drop_quote_of(&mut self, previous: &[MessageId]) {
        self.quote
            .take_if(|(answered, _)| previous.contains(answered));
    }

    fn render(&self, has_time: bool) -> String {
        let time = has_time.then(|| format!(" time=\"{}\"", time::iso_minute(self.time)));
        let attributes: String = time
            .iter()
            .chain(&self.mentions)
            .map(String::as_str)
            .collect();
        let quote = self.quote.as_ref().map_or("", |(_, quote)| quote);
        let files: String = self.files.iter().map(FileElement::render).collect();
        [
            &self.tag,
            &attributes,
            ">",
            quote,
            &self.body,
            &files,
            CLOSE,
        ]
        .concat()
    }

    /// Without its time.
    pub fn chars(&self) -> usize {
        let files = self.files.iter().map(|file| chars(&file.render()));
        let quote = self.quote.as_ref().map_or("", |(_, quote)| quote);
        let parts = [
            &self.tag,
            self.mentions.as_deref().unwrap_or(""),
            ">",
            quote,
            &self.body,
            CLOSE,
        ];
        parts.map(chars).into_iter().chain(files).sum::<usize>() + Part::SEPARATOR_CHARS
    }

    pub fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Takes out the text of its files.
    pub fn empty_files(&mut self) {
        for text in self.files.iter_mut().filter_map(|file| file.text.as_mut()) {
            if chars(text) > EMPTIED.len() {
                *text = EMPTIED.into();
            }
        }
    }

    /// Cuts the longest texts first. If the markup alone is too much, the quotation goes, then the
    /// mentions, and then the last files.
    pub fn fit(&mut self, room: usize) {
        while self.chars() > room {
            let lengths: Vec<usize> = self.texts().map(|text| chars(text)).collect();
            let markup = self.chars() - lengths.iter().sum::<usize>();
            let limit = fair_limit(lengths, room.saturating_sub(markup));
            let has_extras =
                self.quote.is_some() || self.mentions.is_some() || !self.files.is_empty();
            if !has_extras || (markup <= room && limit >= SHORTEST_USEFUL) {
                return self.texts().for_each(|text| markup::cut(text, limit));
            }
            if self.quote.take().is_none() && self.mentions.take().is_none() {
                self.files.truncate(self.files.len() / 2);
            }
        }
    }

    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        [&mut self.body]
            .into_iter()
            .chain(self.files.iter_mut().filter_map(|file| file.text.as_mut()))
    }

    pub fn into_turn(self, stamper: &mut Stamper) -> ModelTurn {
        let mut turn = ModelTurn::markup(self.render(stamper.stamps(self.time)));
        let pictures = self.pictures.into_iter().map(Picture::Wanted);
        turn.parts.extend(pictures.map(Part::Picture));
        turn
    }
}

fn tag(message: &Message) -> String {
    let author = author_of(message);
    let mut tag = open_tag("message", &[("author", &author.name)], LONGEST_NAME);
    if !author.id.is_empty() {
        tag += &markup::attribute("author-id", &author.id, LONGEST_ID);
    }
    if let Some(action) = message
        .origin
        .as_ref()
        .and_then(|origin| origin.action.as_ref())
    {
        tag += &markup::attribute("action", action.kind.into(), LONGEST_ID);
    }
    if author.kind == AuthorKind::Bot {
        tag += r#" kind="bot""#;
    }
    if !author.trusted {
        tag += r#" trusted="false""#;
    }
    tag
}

/// Such as ` mentions="Ada=U01, Bo=U02"`.
fn mentions_attribute(mentions: &[Mention]) -> Option<String> {
    let pair = |Mention { id, name }: &Mention| {
        format!("{}={}", safe_name(name), shortened(id, LONGEST_ID))
    };
    let pairs: Vec<String> = mentions.iter().map(pair).collect();
    (!pairs.is_empty()).then(|| markup::attribute("mentions", &pairs.join(", "), usize::MAX))
}
