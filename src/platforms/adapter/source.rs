//! One account on one platform, as the rest of the program sees it. It only reads.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};
use tokio::sync::{mpsc, oneshot};

use super::{action::EventAction, places::Places};
use crate::{
    core::{
        FileRef, Mention, MessageId, Page, Position, Post, Reason, SortKey, ThreadRef, ThreadStats,
        channel_walk::Backward, json::lenient, time::Millis,
    },
    error::{Error, Result},
    http::{AccountConfig, ByteStream, Context, DownloadFailure, Transport},
};

#[async_trait]
pub trait Source: Send + Sync {
    /// The account's quota, which the scheduler shares out. A source need not send through it.
    fn transport(&self) -> &Transport;

    fn account(&self) -> &AccountConfig {
        self.transport().account()
    }

    async fn identity(&self, cx: &Context) -> Result<Arc<Identity>, Reason>;

    /// Finds out what a name stands for. Each walk begins with this. `container` is what an
    /// earlier call gave, and helps to tell a deleted thread from a lost channel.
    async fn resolve(
        &self,
        thread: &ThreadRef,
        container: Option<&str>,
        cx: &Context,
    ) -> Result<Conversation, ReadError>;

    /// One page. A failure is never an empty page.
    async fn fetch(
        &self,
        of: &Conversation,
        request: &PageRequest,
        cx: &Context,
    ) -> Result<Page, ReadError>;

    /// [`Self::fetch`], for a walk. An adapter that knows the page's `next` before it has rendered
    /// the messages may tell it early, so that the next page is on its way meanwhile.
    async fn fetch_in_walk(
        &self,
        of: &Conversation,
        request: &PageRequest,
        _next: &NextToken,
        cx: &Context,
    ) -> Result<Page, ReadError> {
        self.fetch(of, request, cx).await
    }

    /// One message. None if it is gone.
    async fn message(
        &self,
        of: &Conversation,
        id: &MessageId,
        cx: &Context,
    ) -> Result<Option<Post>, Reason>;

    /// Up to `count` top-level messages of a thread's channel, from just before the root.
    async fn lead_in(
        &self,
        of: &Conversation,
        count: usize,
        cx: &Context,
    ) -> Result<Vec<Post>, Reason>;

    /// The position of a message, on a platform whose ids do not tell it.
    async fn locate(
        &self,
        of: &Conversation,
        id: &MessageId,
        cx: &Context,
    ) -> Result<Option<Position>, Reason> {
        Ok(self.message(of, id, cx).await?.map(|post| post.position()))
    }

    /// Reads messages again that lacked a name, taking as long over the names as `cx` allows. The
    /// messages themselves are not fetched again.
    async fn fill_names(
        &self,
        of: &Conversation,
        posts: &[Post],
        cx: &Context,
    ) -> Result<Vec<Post>, Reason>;

    /// What people call a conversation, and where they open it.
    async fn label(&self, thread: &ThreadRef, cx: &Context) -> Result<Label, Reason>;

    /// Why a file will not be downloaded, if the settings or the platform rule that out.
    fn check_file(&self, file: &FileRef) -> Result<(), String> {
        self.transport().file_url(file).map(drop)
    }

    async fn download(&self, file: &FileRef) -> Result<ByteStream, DownloadFailure> {
        self.transport().download(file).await
    }

    /// How a session's thread can be watched. This costs no request.
    fn watch(&self, thread: &ThreadRef, container: Option<&str>) -> Watch;

    /// The quota that [`Self::list`] draws on.
    fn listing_lane(&self) -> &'static str;

    /// Finds out in few requests how a channel's threads stand, and sends each page to `found` as
    /// it comes. It gives the watched threads about which only a direct read can tell.
    async fn list(
        &self,
        request: &ListRequest,
        found: &mpsc::UnboundedSender<Vec<ListedThread>>,
        cx: &Context,
    ) -> Result<Vec<ThreadRef>, Reason>;

    /// The conversations that the platform lists for the bot.
    async fn reach(&self, cx: &Context) -> Result<Reach, Reason>;

    /// Finds out what has happened lately in one of [`Self::reach`]'s channels.
    async fn survey(&self, request: &SurveyRequest, cx: &Context) -> Result<Survey, Reason>;

    /// What a live event says has happened. This costs no request.
    fn announcements(&self, event: &Value) -> Vec<Announcement>;

    /// Reads the messages that announcements have carried, with the names that can be had soon.
    async fn read_announced(
        &self,
        thread: &ThreadRef,
        messages: Vec<Box<RawValue>>,
        _cx: &Context,
    ) -> Result<Vec<Post>, Reason> {
        let read = |raw: &RawValue| self.read_event(thread, lenient(raw).0.as_object()?);
        Ok(messages.iter().filter_map(|raw| read(raw)).collect())
    }

    /// Which threads a live event is about. It costs a request only if the event does not say.
    async fn hints(&self, event: &Value, cx: &Context) -> Result<Vec<Hint>, Reason>;

    /// Why the token no longer works, if an event says so.
    fn revocation(&self, _event: &Value) -> Option<Reason> {
        None
    }

    /// Gives an action the thread of the message that it is on, where its event does not tell that.
    async fn trace_action(&self, _action: &mut EventAction, _cx: &Context) -> Result<(), Reason> {
        Ok(())
    }

    /// The name of someone who has acted in this conversation, where events do not give it.
    async fn name_of_actor(
        &self,
        _action: &EventAction,
        _cx: &Context,
    ) -> Result<Option<String>, Reason> {
        Ok(None)
    }

    /// The message that an event carries. This costs no request, so names may be missing.
    fn read_event(&self, thread: &ThreadRef, event: &Map<String, Value>) -> Option<Post>;

    /// The task that passes on the platform's live events, if the settings ask for one. A setting
    /// that cannot work is an error now, and not at the first event.
    fn listen(
        self: Arc<Self>,
        _events: mpsc::Sender<Value>,
    ) -> Result<Option<BoxFuture<'static, ()>>> {
        Ok(None)
    }

    /// Checks and reads a request that the platform has sent to us.
    fn receive(&self, _headers: &HeaderMap, _body: &[u8]) -> Result<Received> {
        Err(Error::not_found("no such account takes events"))
    }

    /// Checks the account's set-up. `samples` are threads that it has sessions on, newest first.
    async fn examine(&self, samples: &[ThreadRef], cx: &Context) -> Vec<Finding>;

    /// The names that were looked up so far, by id.
    fn known_names(&self) -> BTreeMap<String, String>;
}

/// Who our bot is.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub name: String,
    /// Where it has signed in, on a platform with workspaces.
    pub workspace: Option<String>,
    /// Its user, bot and application ids, `self_ids` included.
    pub ids: Vec<String>,
    /// The user whose token it is. That may be a person.
    pub token_owner: Option<String>,
}

impl Identity {
    /// What the settings alone say, for use before the platform has been asked.
    pub fn configured(account: &AccountConfig) -> Arc<Self> {
        Arc::new(Self {
            ids: account.self_ids.clone(),
            ..Self::default()
        })
    }

    /// None if the token is a person's, whose name is not our bot's.
    pub fn as_author(&self) -> Option<Mention> {
        let id = self.token_owner.clone().filter(|owner| self.has(owner))?;
        Some(Mention {
            id,
            name: self.name.clone(),
        })
    }

    pub fn has(&self, id: &str) -> bool {
        self.ids.iter().any(|ours| ours == id)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Label {
    /// Such as `#alerts`. None if the platform will not tell.
    pub name: Option<String>,
    /// To the conversation in the platform's own app.
    pub link: Option<String>,
}

/// A thread or channel, as the platform has just described it.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub thread: ThreadRef,
    pub kind: ConversationKind,
    /// Where the platform keeps it, if its name does not say. The transcript stores this.
    pub container: Option<String>,
    /// The platform's own description, for the adapter and for `record`. It may be null.
    pub details: Value,
    /// The adapter leaves it empty. A sync fills it in if the platform's order is by listing.
    pub places: Places,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConversationKind {
    /// It is read whole, from its start.
    Thread,
    /// It is read from its newest message back, within a window.
    Channel,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PageRequest {
    /// For a thread. Pages may come in any order.
    Forward {
        /// Only what is later is wanted. Without it the walk is a full one, and gets the root.
        after: Option<SortKey>,
        /// The previous page's `next`. It may come from another process.
        token: Option<String>,
    },
    /// For a channel. The page has the newest messages of the range with none left out, and has a
    /// `next` only if it has a message and older ones may be left.
    Backward(Backward),
}

/// Tells a walk the token for the page after this one. Only the first telling counts.
#[derive(Default)]
pub struct NextToken(Mutex<Option<oneshot::Sender<String>>>);

impl NextToken {
    /// The receiver fails if there is no next page.
    pub fn channel() -> (Self, oneshot::Receiver<String>) {
        let (sender, receiver) = oneshot::channel();
        (Self(Mutex::new(Some(sender))), receiver)
    }

    pub fn tell(&self, token: Option<&str>) {
        if let Some((sender, token)) = self.0.lock().take().zip(token) {
            sender.send(token.to_owned()).ok();
        }
    }
}

/// How often one read follows [`ReadError::Moved`]: from an alias to its room, and then from a
/// reply to its thread.
pub const MOST_MOVES: usize = 2;

/// Why a read gave no messages.
#[derive(Clone, Debug)]
pub enum ReadError {
    Failed(Reason),
    /// Read this thread instead. The given name was that of one of its replies, or had an alias for
    /// its room.
    Moved(ThreadRef),
    /// The page token is no longer good, so the walk must start again.
    Expired,
    /// The thread was deleted, and its channel can still be read.
    Gone(Reason),
}

impl From<Reason> for ReadError {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

/// How one thread is watched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    /// The channel whose listing shows it. Without one it can only be read directly.
    pub listing: Option<Arc<str>>,
    /// The quota that reading it draws on.
    pub lane: &'static str,
}

pub struct ListRequest {
    pub channel: Arc<str>,
    pub watched: Vec<ThreadRef>,
    /// For a channel in `channels`: other threads with activity since this time are wanted too.
    pub discover_since: Option<Millis>,
}

/// A thread as a listing shows it.
#[derive(Clone, Debug)]
pub struct ListedThread {
    pub thread: ThreadRef,
    pub stats: ThreadStats,
    /// The time of its newest message.
    pub active_at: Millis,
    /// It is in a configured channel, and should get a session if it has none.
    pub discoverable: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Hint {
    pub thread: ThreadRef,
    pub discoverable: bool,
    pub news: News,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum News {
    /// Nothing that is worth a request, such as a reply of our own.
    None,
    Posted,
    /// The messages at these places were edited or deleted.
    Revised(Vec<SortKey>),
    /// The same, where only a session can tell the message's place.
    RevisedById(MessageId),
}

/// What an event says of one message.
#[derive(Clone)]
pub struct Announcement {
    /// The message's conversation or, where an event does not tell that, its channel.
    pub thread: ThreadRef,
    pub id: MessageId,
    pub happening: Happening,
}

/// A message comes in the platform's own words.
#[derive(Clone)]
pub enum Happening {
    Posted(Value),
    Edited(Value),
    Deleted,
}

/// Where the bot can be addressed.
#[derive(Default)]
pub struct Reach {
    /// Channels, DMs and rooms.
    pub channels: Vec<ListedChannel>,
    /// The threads that the same listings have shown.
    pub threads: Vec<ListedThread>,
    /// Sentences on what the platform does not list.
    pub not_covered: Vec<String>,
}

#[derive(Clone)]
pub struct ListedChannel {
    pub channel: ThreadRef,
    /// Its newest message, if the listing tells.
    pub latest: Option<Position>,
    /// A message at its top level is answered there, and not in a thread under it.
    pub is_answered_in_place: bool,
}

pub struct SurveyRequest {
    pub channel: ThreadRef,
    /// Older messages are of no interest.
    pub since: Millis,
    /// Threads with an older root need not be found.
    pub roots_since: Millis,
    /// The channel's threads that have a session.
    pub watched: Vec<ThreadRef>,
}

#[derive(Default)]
pub struct Survey {
    pub threads: Vec<ListedThread>,
    /// The watched threads about which only a direct read can tell.
    pub unlisted: Vec<ThreadRef>,
    /// The channel's own messages that address the bot. None if they must be read separately.
    pub mentions: Option<Vec<Post>>,
}

/// What to do with a request from the platform.
pub struct Received {
    pub reply: Value,
    pub event: Option<Value>,
}

/// One line of `doctor`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// False if it needs a person.
    pub ok: bool,
    pub outcome: Outcome,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Fine,
    /// Something is missing that many do without.
    Note,
    /// The check could not be made.
    Skipped,
    Wrong,
}

impl Finding {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self {
            ok: outcome != Outcome::Wrong,
            outcome,
            message: message.into(),
        }
    }

    pub fn fine(message: impl Into<String>) -> Self {
        Self::new(Outcome::Fine, message)
    }

    pub fn skipped(message: impl Into<String>) -> Self {
        Self::new(Outcome::Skipped, message)
    }

    /// The message must include the cure.
    pub fn wrong(message: impl Into<String>) -> Self {
        Self::new(Outcome::Wrong, message)
    }
}
