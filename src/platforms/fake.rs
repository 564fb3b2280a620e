//! A platform in memory, for tests. Its ids are random text that tells neither order nor time.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use url::Url;

use super::adapter::action::{EventAction, Lacking, person};
use super::{
    Announcement, Happening, ListedChannel, Reach, Survey, SurveyRequest, recording::Replay, *,
};
use crate::{
    clock,
    core::{
        MessageId, Page, Placement, Position, Post, Reason, ReasonCode, Sender, SortKey,
        ThreadStats, json::Json, merge::text_hash, time::Millis,
    },
    http::{AccountConfig, Context, Route, Transport},
};

pub const THREAD: &str = "thread";
pub const CHANNEL: &str = "channel";
pub const OUR_ID: &str = "ours";
pub const OTHER_BOT: &str = "other-bot";
const LANE: &str = "all";

pub struct Fake;

static PROFILE: Profile = Profile {
    dialect: AccountConfig::TEST_DIALECT,
    example_name: "fake:thread",
    has_replies: true,
    marks_bots: true,
    ordering: Ordering::Fixed,
    token_env: "TOKEN",
    base_url: Some("http://127.0.0.1:9"),
    api_path: "",
    requests_per_minute: std::num::NonZeroU32::MAX,
    file_origins: &[],
    options: &[],
};

impl Platform for Fake {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn parse_path(&self, path: &str) -> Option<String> {
        [THREAD, CHANNEL].contains(&path).then(|| path.into())
    }

    fn parse_link(&self, _: &Url) -> Option<String> {
        None
    }

    fn message_in_link(&self, _: &Url) -> Option<MessageId> {
        None
    }

    fn thread_path(&self, _: &str, _: &str) -> Option<String> {
        None
    }

    fn parse_id(&self, text: &str) -> Option<MessageId> {
        text.parse().ok()
    }

    fn position_of(&self, _: &MessageId) -> Option<Position> {
        None
    }

    fn order_at(&self, _: Millis) -> Option<SortKey> {
        None
    }

    fn root_of(&self, _: &ThreadRef) -> Option<MessageId> {
        None
    }

    fn also_in(&self, _: &ThreadRef, _: Option<&str>, _: &MessageId) -> Vec<ThreadRef> {
        Vec::new()
    }

    fn is_author_id(&self, id: &str) -> bool {
        !id.is_empty()
    }

    fn is_channel_id(&self, _: &str) -> bool {
        false
    }

    fn target_of(&self, _: &Map<String, Value>) -> Option<EventTarget> {
        None
    }

    fn action_in(&self, event: &Value) -> Option<Result<EventAction, Lacking>> {
        Some(Ok(EventAction {
            id: MessageId::of_action(&[event["click"].as_str()?]),
            path: String::new(),
            kind: crate::core::InteractionKind::Click,
            on: None,
            sender: person(event["by"].as_str()?, None),
            text: "Go on".into(),
            position: None,
        }))
    }

    fn open(&self, setup: Setup) -> Arc<dyn Source> {
        Arc::new(FakeSource {
            transport: setup.transport,
            chat: Arc::new(Mutex::new(Chat::new(0))),
        })
    }

    fn replay(&self) -> &'static dyn Replay {
        panic!("the fake platform has no recordings")
    }
}

/// One message. Its text is its name and its version, such as `m7v0`.
#[derive(Clone, Debug)]
pub struct FakeMessage {
    pub id: String,
    pub number: usize,
    pub author: &'static str,
    pub version: usize,
    pub is_deleted: bool,
    pub reply_to: Option<usize>,
    time: Millis,
}

impl FakeMessage {
    pub fn text(&self) -> String {
        format!("m{}v{}", self.number, self.version)
    }

    pub fn is_from_person(&self) -> bool {
        ![OUR_ID, OTHER_BOT].contains(&self.author)
    }

    pub fn mentions_us(&self) -> bool {
        self.is_from_person() && self.number.is_multiple_of(2)
    }

    pub fn order(&self) -> SortKey {
        SortKey(10 * (self.number as u64 + 1))
    }
}

/// What an event says of a message, which may be false.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct FakeEventMessage {
    pub number: usize,
    pub version: usize,
    pub is_deleted: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LeadInMessage {
    pub version: usize,
    pub is_deleted: bool,
}

/// The one conversation, which is read as a thread or as a channel.
pub struct Chat {
    pub messages: Vec<FakeMessage>,
    /// The channel's messages before the thread. Their texts are such as `lead1v0`.
    pub lead_in: [LeadInMessage; 3],
    pub is_a_channel: bool,
    pub page_size: usize,
    /// Of a hundred requests, this many fail.
    pub failure_rate: u8,
    pub requests: usize,
    rng: fastrand::Rng,
}

impl Chat {
    pub fn new(seed: u64) -> Self {
        Self {
            messages: Vec::new(),
            lead_in: Default::default(),
            is_a_channel: false,
            page_size: 100,
            failure_rate: 0,
            requests: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn post(&mut self, author: &'static str, reply_to: Option<usize>) -> FakeMessage {
        let id = std::iter::repeat_with(|| self.rng.alphanumeric())
            .take(12)
            .collect();
        let message = FakeMessage {
            id,
            number: self.messages.len(),
            author,
            version: 0,
            is_deleted: false,
            reply_to,
            time: clock::now(),
        };
        self.messages.push(message.clone());
        message
    }

    fn live(&self) -> impl DoubleEndedIterator<Item = &FakeMessage> {
        self.messages.iter().filter(|message| !message.is_deleted)
    }

    /// The lead-in's messages that are not deleted.
    pub fn lead_in(&self) -> Vec<Post> {
        let post = |(number, message): (usize, &LeadInMessage)| {
            let position = Position {
                order: SortKey(number as u64 + 1),
                time: 0,
            };
            let mut post = Post::blank(MessageId::new(&format!("lead{number}")), position);
            post.sender.user = Some("lena".into());
            post.text = format!("lead{number}v{}", message.version);
            post.source = text_hash(&post.text);
            post.edited_at = (message.version > 0).then_some(message.version as Millis);
            post
        };
        let live = self
            .lead_in
            .iter()
            .enumerate()
            .filter(|(_, message)| !message.is_deleted);
        live.map(post).collect()
    }

    fn stats(&self) -> ThreadStats {
        let replies = self.live().filter(|message| message.number > 0);
        ThreadStats {
            latest: self.live().next_back().map(FakeMessage::order),
            replies: Some(replies.count() as u64),
        }
    }

    fn read(&self, message: &FakeMessage, kind: ConversationKind) -> Post {
        let answered = message.reply_to.map(|number| &self.messages[number]);
        let mut post = Post::blank(
            MessageId::new(&message.id),
            Position {
                order: message.order(),
                time: message.time,
            },
        );
        match (kind, message.number, answered) {
            (ConversationKind::Thread, 0, _) => {
                post.placement = Placement::Root;
                post.listing = crate::core::Accounting::Uncounted;
            }
            (ConversationKind::Channel, _, None) => post.placement = Placement::TopLevel,
            _ => {}
        }
        post.sender = Sender {
            app: None,
            user: Some(message.author.into()),
            bot: None,
            name: message.author.to_uppercase(),
            marked_bot: !message.is_from_person(),
            ours: message.author == OUR_ID,
        };
        post.addresses_bot = message.mentions_us();
        post.text = message.text();
        post.source = text_hash(&post.text);
        post.edited_at = (message.version > 0).then_some(message.time + message.version as Millis);
        post.reply_to = answered.map(|answered| MessageId::new(&answered.id));
        post.answered = answered
            .filter(|answered| !answered.is_deleted)
            .map(|answered| Box::new(self.read(answered, kind)));
        post
    }

    fn page(&self, kind: ConversationKind, request: &PageRequest) -> Page {
        let (mut wanted, size): (Vec<&FakeMessage>, usize) = match request {
            PageRequest::Forward { after, token } => {
                let after = token
                    .as_ref()
                    .and_then(|token| token.parse().ok())
                    .or(*after);
                (
                    self.live()
                        .filter(|message| after.is_none_or(|after| message.order() > after))
                        .collect(),
                    self.page_size,
                )
            }
            PageRequest::Backward(range) => {
                let is_in_range = |message: &&FakeMessage| {
                    (range.from..range.before.unwrap_or(SortKey::END)).contains(&message.order())
                };
                (
                    self.live().rev().filter(is_in_range).collect(),
                    self.page_size.min(range.limit),
                )
            }
        };
        let next = (wanted.len() > size).then(|| wanted[size - 1].order().to_string());
        wanted.truncate(size);
        let stats = (kind == ConversationKind::Thread).then(|| self.stats());
        Page {
            posts: wanted
                .into_iter()
                .map(|message| self.read(message, kind))
                .collect(),
            next,
            stats,
            ..Page::default()
        }
    }
}

pub struct FakeSource {
    pub transport: Transport,
    pub chat: Arc<Mutex<Chat>>,
}

impl FakeSource {
    async fn request<T>(&self, cx: &Context, answer: impl FnOnce(&Chat) -> T) -> Result<T, Reason> {
        cx.unless_interrupted(self.exchange(cx, answer)).await
    }

    /// The answer is true of some moment between the request and its arrival.
    async fn exchange<T>(
        &self,
        cx: &Context,
        answer: impl FnOnce(&Chat) -> T,
    ) -> Result<T, Reason> {
        let route = Route {
            method: LANE,
            lane: LANE,
            bucket: LANE.into(),
            subject: String::new(),
        };
        self.transport.admit(&route, cx).await?;
        let travel = || {
            let rng = &mut self.chat.lock().rng;
            let longest = if rng.u8(..20) == 0 { 3000 } else { 100 };
            tokio::time::sleep(Duration::from_millis(rng.u64(1..longest)))
        };
        let exchange = async {
            travel().await;
            let answer = {
                let mut chat = self.chat.lock();
                chat.requests += 1;
                (chat.rng.u8(..100) >= chat.failure_rate).then(|| answer(&chat))
            };
            travel().await;
            answer.ok_or_else(|| Reason::new(ReasonCode::Unavailable, "the fake platform failed"))
        };
        cx.request(exchange).await?
    }
}

#[async_trait]
impl Source for FakeSource {
    fn transport(&self) -> &Transport {
        &self.transport
    }

    async fn identity(&self, _: &Context) -> Result<Arc<Identity>, Reason> {
        Ok(Arc::new(Identity {
            token_owner: None,
            workspace: None,
            name: OUR_ID.into(),
            ids: vec![OUR_ID.into()],
        }))
    }

    async fn resolve(
        &self,
        thread: &ThreadRef,
        _: Option<&str>,
        _: &Context,
    ) -> Result<Conversation, ReadError> {
        let kind = if thread.path() == CHANNEL {
            ConversationKind::Channel
        } else {
            ConversationKind::Thread
        };
        Ok(Conversation {
            thread: thread.clone(),
            kind,
            container: None,
            details: Value::Null,
            places: Places::default(),
        })
    }

    async fn fetch(
        &self,
        of: &Conversation,
        request: &PageRequest,
        cx: &Context,
    ) -> Result<Page, ReadError> {
        Ok(self.request(cx, |chat| chat.page(of.kind, request)).await?)
    }

    async fn message(
        &self,
        of: &Conversation,
        id: &MessageId,
        cx: &Context,
    ) -> Result<Option<Post>, Reason> {
        self.request(cx, |chat| {
            let found = chat.live().find(|message| message.id == id.as_str());
            let in_lead_in = || chat.lead_in().into_iter().find(|post| post.id == *id);
            found
                .map(|message| chat.read(message, of.kind))
                .or_else(in_lead_in)
        })
        .await
    }

    async fn locate(
        &self,
        of: &Conversation,
        id: &MessageId,
        cx: &Context,
    ) -> Result<Option<Position>, Reason> {
        self.request(cx, |chat| {
            Some(
                chat.read(
                    chat.messages
                        .iter()
                        .find(|message| message.id == id.as_str())?,
                    of.kind,
                )
                .position(),
            )
        })
        .await
    }

    async fn lead_in(&self, _: &Conversation, _: usize, cx: &Context) -> Result<Vec<Post>, Reason> {
        self.request(cx, Chat::lead_in).await
    }

    async fn fill_names(
        &self,
        _: &Conversation,
        posts: &[Post],
        _: &Context,
    ) -> Result<Vec<Post>, Reason> {
        Ok(posts.to_vec())
    }

    async fn label(&self, _: &ThreadRef, _: &Context) -> Result<Label, Reason> {
        Ok(Label::default())
    }

    fn watch(&self, thread: &ThreadRef, _: Option<&str>) -> Watch {
        Watch {
            listing: (thread.path() == THREAD).then(|| CHANNEL.into()),
            lane: LANE,
        }
    }

    fn listing_lane(&self) -> &'static str {
        LANE
    }

    async fn list(
        &self,
        request: &ListRequest,
        found: &mpsc::UnboundedSender<Vec<ListedThread>>,
        cx: &Context,
    ) -> Result<Vec<ThreadRef>, Reason> {
        let stats = self.request(cx, Chat::stats).await?;
        let listed = |thread: &ThreadRef| ListedThread {
            thread: thread.clone(),
            stats,
            active_at: clock::now(),
            discoverable: false,
        };
        found
            .send(request.watched.iter().map(listed).collect())
            .ok();
        Ok(Vec::new())
    }

    async fn reach(&self, cx: &Context) -> Result<Reach, Reason> {
        let is_a_channel = self.request(cx, |chat| chat.is_a_channel).await?;
        let latest = (!is_a_channel).then_some(Position {
            order: SortKey::START,
            time: 0,
        });
        let channel = ListedChannel {
            channel: self.account().thread(CHANNEL),
            latest,
            is_answered_in_place: true,
        };
        Ok(Reach {
            channels: vec![channel],
            ..Reach::default()
        })
    }

    async fn survey(&self, _: &SurveyRequest, cx: &Context) -> Result<Survey, Reason> {
        let stats = self
            .request(cx, |chat| (!chat.is_a_channel).then(|| chat.stats()))
            .await?;
        let thread = self.account().thread(THREAD);
        let listed = stats.map(|stats| ListedThread {
            thread,
            stats,
            active_at: clock::now(),
            discoverable: true,
        });
        Ok(Survey {
            threads: Vec::from_iter(listed),
            ..Survey::default()
        })
    }

    fn announcements(&self, event: &Value) -> Vec<Announcement> {
        let Ok(message) = serde_json::from_value::<FakeEventMessage>(event["message"].clone())
        else {
            return Vec::new();
        };
        let happening = match message.version {
            _ if message.is_deleted => Happening::Deleted,
            0 => Happening::Posted(event["message"].clone()),
            _ => Happening::Edited(event["message"].clone()),
        };
        let id = MessageId::new(&self.chat.lock().messages[message.number].id);
        vec![Announcement {
            thread: self.account().thread(event.text("path")),
            id,
            happening,
        }]
    }

    /// An event is `{path, revised?, message?}`, where `revised` is a message's number.
    async fn hints(&self, event: &Value, _: &Context) -> Result<Vec<Hint>, Reason> {
        let revised = event["revised"]
            .as_u64()
            .map(|number| self.chat.lock().messages[number as usize].order());
        Ok(vec![Hint {
            thread: self.account().thread(event.text("path")),
            discoverable: false,
            news: revised.map_or(News::Posted, |order| News::Revised(vec![order])),
        }])
    }

    fn read_event(&self, thread: &ThreadRef, event: &Map<String, Value>) -> Option<Post> {
        let said: FakeEventMessage = serde_json::from_value(event.clone().into()).ok()?;
        let chat = self.chat.lock();
        let message = FakeMessage {
            version: said.version,
            ..chat.messages[said.number].clone()
        };
        let kind = if thread.path() == CHANNEL {
            ConversationKind::Channel
        } else {
            ConversationKind::Thread
        };
        Some(Post {
            answered: None,
            ..chat.read(&message, kind)
        })
    }

    async fn examine(&self, _: &[ThreadRef], _: &Context) -> Vec<Finding> {
        Vec::new()
    }

    fn known_names(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
}
