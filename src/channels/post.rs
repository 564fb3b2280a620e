//! A fetched message, in the same terms for every platform.

use crate::model::{MessageId, time::Millis};

/// Who our bot is.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: String,
    /// Its user, bot and application ids, `self_ids` included.
    pub ids: Vec<String>,
}

impl Identity {
    pub fn has(&self, id: &str) -> bool {
        self.ids.iter().any(|ours| ours == id)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sender {
    pub user: Option<String>,
    /// The bot, webhook or application that it posted through.
    pub bot: Option<String>,
    pub name: String,
    /// The platform marks the message as a bot's.
    pub marked_bot: bool,
    pub ours: bool,
}

impl Sender {
    pub fn id(&self) -> &str {
        self.user
            .as_deref()
            .or(self.bot.as_deref())
            .unwrap_or("unknown")
    }
}

#[derive(Clone, Debug)]
pub struct Post {
    pub id: MessageId,
    pub time: Millis,
    pub sender: Sender,
    /// What a reader sees, as Markdown.
    pub text: String,
    pub files: Vec<FileRef>,
    /// A hash of what the author wrote. Names, link previews and signed URLs do not move it.
    pub source: u64,
    pub edited_at: Option<Millis>,
    pub reply_to: Option<MessageId>,
    pub mentions_bot: bool,
    /// A join, pin, rename or other notice.
    pub system: bool,
    /// A notice that stands where a deleted message stood.
    pub tombstone: bool,
    /// The platform's count of replies includes it.
    pub counted: bool,
    /// Some of it has the wrong shape.
    pub damaged: bool,
    /// A name could not be looked up this time, so an id stands for it.
    pub unnamed: bool,
}

impl Post {
    pub fn blank(id: MessageId) -> Self {
        Self {
            id,
            time: id.time(),
            sender: Sender::default(),
            text: String::new(),
            files: Vec::new(),
            source: 0,
            edited_at: None,
            reply_to: None,
            mentions_bot: false,
            system: false,
            tombstone: false,
            counted: true,
            damaged: false,
            unnamed: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.files.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct FileRef {
    pub id: String,
    pub name: String,
    pub media_type: String,
    /// As declared, which may be untrue.
    pub size: Option<u64>,
    /// Where to fetch it, or why there is nothing to fetch.
    pub url: Result<String, &'static str>,
    pub needs_token: bool,
}
