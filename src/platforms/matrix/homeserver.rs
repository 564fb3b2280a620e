//! One Matrix account.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    num::NonZeroUsize,
    sync::Arc,
};

use async_trait::async_trait;
use lru::LruCache;
use parking_lot::Mutex;
use ruma_common::{EventId, RoomId};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json, value::RawValue};
use tokio::sync::{OnceCell, mpsc};

use super::{
    BOTS, IS_DIRECT,
    api::{self, Endpoint, LANE, optional},
    doctor,
    edits::Edits,
    events,
    ids::{self, Address},
    listing::{self, Listings},
    message::{self, Surroundings},
    reading::{Reader, position_of},
    timeline::Event,
    upgrades::Upgrades,
};
use crate::{
    core::{
        MessageId, Page, Position, Post, Reason, ReasonCode, Sign, SortKey, ThreadRef, json::Json,
        text::short_hash,
    },
    http::{Context, Transport},
    platforms::adapter::action::EventAction,
    platforms::adapter::{names::NameCache, places::Places, platform::Setup, source::*},
};

pub struct Homeserver {
    transport: Transport,
    bots: Arc<[String]>,
    identity: OnceCell<Arc<Identity>>,
    /// The rooms that we have found to be unencrypted.
    readable_rooms: Mutex<HashSet<String>>,
    /// Whether each room is a direct conversation: only those have a name here. It is a name cache
    /// so that its entries expire.
    directs: NameCache,
    pub names: NameCache,
    pub listings: Listings,
    pub edits: Edits,
    pub upgrades: Upgrades,
    /// The root of each reply that was read lately, by a hash of the reply's id. A redaction does
    /// not name its thread, so it is looked up here.
    roots: Mutex<LruCache<u64, Arc<str>>>,
}

const MOST_ROOTS_KEPT: NonZeroUsize = NonZeroUsize::new(100_000).unwrap();

#[derive(Deserialize)]
struct Members {
    joined: HashMap<String, IgnoredAny>,
}

impl Homeserver {
    pub fn new(mut setup: Setup) -> Self {
        Self {
            transport: setup.transport,
            bots: setup.options.lists.remove(BOTS).unwrap_or_default().into(),
            identity: OnceCell::new(),
            readable_rooms: Mutex::default(),
            directs: NameCache::new(),
            names: NameCache::new(),
            listings: Listings::default(),
            edits: Edits::new(),
            upgrades: Upgrades::default(),
            roots: Mutex::new(LruCache::sparse(MOST_ROOTS_KEPT)),
        }
    }

    pub async fn get(&self, endpoint: Endpoint<'_>, cx: &Context) -> Result<Value, Reason> {
        api::get(&self.transport, endpoint, &[], cx).await
    }

    pub async fn state(
        &self,
        room: &str,
        kind: &str,
        key: &str,
        cx: &Context,
    ) -> Result<Option<Value>, Reason> {
        optional(self.get(Endpoint::State { room, kind, key }, cx).await)
    }

    /// Asks whether the bot may read the room, and whether it is encrypted.
    pub async fn check_room(&self, room: &str, cx: &Context) -> Result<(), Reason> {
        if self
            .state(room, "m.room.encryption", "", cx)
            .await?
            .is_none()
        {
            self.readable_rooms.lock().insert(room.to_owned());
            return Ok(());
        }
        self.readable_rooms.lock().remove(room);
        let advice = format!(
            "{room} is end-to-end encrypted, and threadmend has no keys; use a room without encryption"
        );
        Err(Reason::new(ReasonCode::Encrypted, advice))
    }

    /// [`Self::check_room`], unless the room has passed before.
    pub async fn check_room_once(&self, room: &str, cx: &Context) -> Result<(), Reason> {
        if self.readable_rooms.lock().contains(room) {
            return Ok(());
        }
        self.check_room(room, cx).await
    }

    /// Whether the room has only the bot and one other member. Matrix has no other mark for that
    /// which both sides can see.
    async fn is_direct(&self, room: &str, cx: &Context) -> Result<bool, Reason> {
        let look_up = async {
            let answer: Members =
                api::get(&self.transport, Endpoint::Members { room }, &[], cx).await?;
            Ok((answer.joined.len() == 2).then(|| "Direct message".to_owned()))
        };
        Ok(self.directs.one(room, look_up).await?.is_some())
    }

    /// `key` is from [`message::name_key`].
    pub async fn display_name(&self, key: String, cx: Context) -> Result<Option<String>, Reason> {
        let (user, room) = key.split_once(' ').unwrap_or_default();
        let member = self
            .state(room, "m.room.member", user, &cx)
            .await?
            .unwrap_or_default();
        Ok(member.first(&["displayname"]).map(str::to_owned))
    }

    pub fn surroundings(&self, address: Address, identity: Arc<Identity>) -> Surroundings {
        Surroundings {
            room: address.room.to_owned(),
            root: address.root.map(str::to_owned),
            identity,
            bots: self.bots.clone(),
            is_direct: false,
            base_url: self.account().base_url.clone(),
        }
    }

    pub fn note_replies(&self, thread: Address, replies: &[Event]) {
        let root: Arc<str> = thread.root.unwrap_or_default().into();
        let mut roots = self.roots.lock();
        for reply in replies {
            roots.put(short_hash(reply.id.as_str().as_bytes()), root.clone());
        }
    }

    pub fn root_above(&self, reply: &str) -> Option<Arc<str>> {
        self.roots
            .lock()
            .peek(&short_hash(reply.as_bytes()))
            .cloned()
    }

    async fn room_of(&self, alias: &str, cx: &Context) -> Result<String, Reason> {
        let answer = optional(self.get(Endpoint::Alias { alias }, cx).await)?.unwrap_or_default();
        let room = Some(answer.text("room_id")).filter(|room| ids::is_room(room));
        let advice = format!("Matrix knows no room {alias}; check the alias, or use the room's id");
        room.map(str::to_owned)
            .ok_or_else(|| Reason::new(ReasonCode::NotFound, advice))
    }

    pub fn known_identity(&self) -> Arc<Identity> {
        let asked = self.identity.get().cloned();
        asked.unwrap_or_else(|| Identity::configured(self.account()))
    }
}

#[async_trait]
impl Source for Homeserver {
    fn transport(&self) -> &Transport {
        &self.transport
    }

    async fn identity(&self, cx: &Context) -> Result<Arc<Identity>, Reason> {
        let ask = || async {
            let me = self.get(Endpoint::WhoAmI, cx).await?;
            let user = me.text("user_id").to_owned();
            if !ids::is_user(&user) {
                let advice = "the answer names no Matrix user; check base_url and any proxy";
                return Err(Reason::new(ReasonCode::Unreadable, advice));
            }
            let mut ids = vec![user.clone()];
            ids.extend(
                self.account()
                    .self_ids
                    .iter()
                    .filter(|id| **id != user)
                    .cloned(),
            );
            Ok(Arc::new(Identity {
                name: user.clone(),
                ids,
                token_owner: Some(user),
                workspace: None,
            }))
        };
        cx.bound(self.identity.get_or_try_init(ask)).await.cloned()
    }

    async fn resolve(
        &self,
        thread: &ThreadRef,
        _: Option<&str>,
        cx: &Context,
    ) -> Result<Conversation, ReadError> {
        let address = Address::of(thread)?;
        self.identity(cx).await?;
        if ids::is_alias(address.room) {
            let room = &self.room_of(address.room, cx).await?;
            return Err(ReadError::Moved(
                thread.with_path(&Address { room, ..address }.to_string()),
            ));
        }
        self.check_room_once(address.room, cx).await?;
        self.successor(address.room, cx).await?;
        Ok(Conversation {
            thread: thread.clone(),
            kind: match address.root {
                Some(_) => ConversationKind::Thread,
                None => ConversationKind::Channel,
            },
            container: None,
            // A replay needs to know who counted as a bot.
            details: json!({ BOTS: *self.bots, IS_DIRECT: self.is_direct(address.room, cx).await? }),
            places: Places::default(),
        })
    }

    async fn fetch(
        &self,
        of: &Conversation,
        request: &PageRequest,
        cx: &Context,
    ) -> Result<Page, ReadError> {
        let reader = Reader::new(self, of, cx).await?;
        let (page, token) = match request {
            PageRequest::Forward { after, token } => {
                (reader.thread_page(*after, token.as_deref()).await, token)
            }
            PageRequest::Backward(range) => (
                reader.room_page(range).await.map_err(ReadError::from),
                &range.token,
            ),
        };
        match page {
            Err(ReadError::Failed(reason))
                if token.is_some() && reason.has(Sign::BadParameters) =>
            {
                Err(ReadError::Expired)
            }
            page => page,
        }
    }

    async fn message(
        &self,
        of: &Conversation,
        id: &MessageId,
        cx: &Context,
    ) -> Result<Option<Post>, Reason> {
        Reader::new(self, of, cx).await?.message(id).await
    }

    async fn lead_in(
        &self,
        of: &Conversation,
        count: usize,
        cx: &Context,
    ) -> Result<Vec<Post>, Reason> {
        Reader::new(self, of, cx).await?.lead_in(count).await
    }

    /// An event keeps its place when it is redacted.
    async fn locate(
        &self,
        of: &Conversation,
        id: &MessageId,
        cx: &Context,
    ) -> Result<Option<Position>, Reason> {
        let event = Reader::new(self, of, cx).await?.event(id).await?;
        Ok(event.as_ref().map(position_of))
    }

    async fn fill_names(
        &self,
        of: &Conversation,
        posts: &[Post],
        cx: &Context,
    ) -> Result<Vec<Post>, Reason> {
        Reader::new(self, of, cx).await?.fill_names(posts).await
    }

    async fn label(&self, thread: &ThreadRef, cx: &Context) -> Result<Label, Reason> {
        let Address { room, root } = Address::of(thread)?;
        let look_up = async {
            let state = self
                .state(room, "m.room.name", "", cx)
                .await?
                .unwrap_or_default();
            Ok(state.first(&["name"]).map(str::to_owned))
        };
        let name = self.names.one(room, look_up).await?;
        let link = |room: &RoomId| match root.and_then(|root| EventId::parse(root).ok()) {
            Some(root) => room.matrix_to_event_uri(root).to_string(),
            None => room.matrix_to_uri().to_string(),
        };
        Ok(Label {
            name,
            link: RoomId::parse(room).ok().as_deref().map(link),
        })
    }

    fn watch(&self, thread: &ThreadRef, _: Option<&str>) -> Watch {
        let address = Address::parse(thread.path()).filter(|address| address.root.is_some());
        Watch {
            listing: address.map(|address| address.room.into()),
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
        listing::list(self, request, found, cx).await
    }

    async fn reach(&self, cx: &Context) -> Result<Reach, Reason> {
        listing::reach(self, cx).await
    }

    async fn survey(&self, request: &SurveyRequest, cx: &Context) -> Result<Survey, Reason> {
        listing::survey(self, request, cx).await
    }

    fn announcements(&self, event: &Value) -> Vec<Announcement> {
        events::announcements(event, self.account())
    }

    async fn read_announced(
        &self,
        thread: &ThreadRef,
        messages: Vec<Box<RawValue>>,
        cx: &Context,
    ) -> Result<Vec<Post>, Reason> {
        events::read_announced(self, thread, messages, cx).await
    }

    async fn hints(&self, event: &Value, cx: &Context) -> Result<Vec<Hint>, Reason> {
        events::hints(self, event, cx).await
    }

    async fn trace_action(&self, action: &mut EventAction, cx: &Context) -> Result<(), Reason> {
        super::actions::trace(self, action, cx).await
    }

    async fn name_of_actor(
        &self,
        action: &EventAction,
        cx: &Context,
    ) -> Result<Option<String>, Reason> {
        let Some(Address { room, .. }) = Address::parse(&action.path) else {
            return Ok(None);
        };
        let key = message::name_key(action.sender.id(), room);
        self.names
            .one(&key, self.display_name(key.clone(), cx.clone()))
            .await
    }

    /// Only a listing tells a place, so the message that woke the bot is taken to be the newest.
    fn read_event(&self, thread: &ThreadRef, event: &Map<String, Value>) -> Option<Post> {
        let surroundings = self.surroundings(Address::parse(thread.path())?, self.known_identity());
        let event = Value::Object(event.clone());
        self.names
            .read_now(|names| message::read(&event, SortKey::END, &surroundings, names))
    }

    async fn examine(&self, samples: &[ThreadRef], cx: &Context) -> Vec<Finding> {
        doctor::examine(self, samples, cx).await
    }

    fn known_names(&self) -> BTreeMap<String, String> {
        self.names.known()
    }
}
