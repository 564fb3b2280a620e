//! One Discord account.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use serde_json::{Map, Value};
use serenity::model::application::ApplicationFlags;
use tokio::sync::{OnceCell, mpsc};

use super::{
    GATEWAY,
    api::{self, Endpoint, LANE},
    channel::Channel,
    directory, doctor, events, gateway,
    ids::{Container, Snowflake},
    listing::{self, Listings},
    message::{self, Surroundings},
    reading::{self, Reader},
    survey,
};
use crate::{
    core::{MessageId, Page, Post, Reason, ThreadRef},
    error::{Error, Result},
    http::{Context, Transport},
    platforms::adapter::{
        action::EventAction,
        names::{NameCache, Patience, unnamed_originals},
        platform::Setup,
        source::*,
    },
};

pub struct Bot {
    transport: Transport,
    pub names: NameCache,
    pub listings: Listings,
    identity: OnceCell<Arc<Identity>>,
    /// Where attempts to connect are kept, if the gateway is on.
    pub gateway_attempts: Option<PathBuf>,
}

impl Bot {
    pub fn new(setup: Setup) -> Self {
        let attempts = setup
            .data_dir
            .join(format!("gateway/{}.json", setup.transport.account().name));
        Self {
            gateway_attempts: setup.options.flags.contains(&GATEWAY).then_some(attempts),
            transport: setup.transport,
            names: NameCache::new(),
            listings: Listings::new(setup.poll_interval),
            identity: OnceCell::new(),
        }
    }

    pub async fn get(&self, endpoint: Endpoint, cx: &Context) -> Result<Value, Reason> {
        api::get(&self.transport, endpoint, &[], cx).await
    }

    pub async fn channel(&self, id: Snowflake, cx: &Context) -> Result<Channel, Reason> {
        Channel::of(&self.get(Endpoint::Channel(id), cx).await?)
    }

    /// It is asked anew each time, because the switch can be flipped while we run.
    pub async fn has_content_intent(&self, cx: &Context) -> Result<bool, Reason> {
        let granted = ApplicationFlags::GATEWAY_MESSAGE_CONTENT
            | ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED;
        let application = directory::application(self, cx).await?;
        Ok(application.is_some_and(|application| application.flags.intersects(granted)))
    }

    fn known_identity(&self) -> Arc<Identity> {
        self.identity
            .get()
            .cloned()
            .unwrap_or_else(|| Identity::configured(self.account()))
    }
}

#[async_trait]
impl Source for Bot {
    fn transport(&self) -> &Transport {
        &self.transport
    }

    async fn identity(&self, cx: &Context) -> Result<Arc<Identity>, Reason> {
        if let Some(identity) = self.identity.get() {
            return Ok(identity.clone());
        }
        let ask = || async {
            let me = directory::user(self, Endpoint::Me, cx).await?;
            let application = match directory::application(self, cx).await {
                Err(reason) if !reason.code.is_passing() => None,
                application => application?,
            };
            let token_owner = me.as_ref().map(|me| me.id.to_string());
            let application = application.map(|application| application.id.to_string());
            let mut ids: Vec<String> = token_owner.iter().cloned().chain(application).collect();
            ids.dedup();
            ids.extend(self.account().self_ids.iter().cloned());
            Ok(Arc::new(Identity {
                name: me.map(|me| me.name).unwrap_or_default(),
                ids,
                token_owner,
                workspace: None,
            }))
        };
        cx.bound(self.identity.get_or_try_init(ask)).await.cloned()
    }

    async fn resolve(
        &self,
        thread: &ThreadRef,
        container: Option<&str>,
        cx: &Context,
    ) -> Result<Conversation, ReadError> {
        self.identity(cx).await?;
        reading::resolve(self, thread, container.and_then(Container::parse), cx).await
    }

    async fn fetch(
        &self,
        of: &Conversation,
        request: &PageRequest,
        cx: &Context,
    ) -> Result<Page, ReadError> {
        let reader = Reader::new(self, of, cx).await?;
        match request {
            PageRequest::Forward { after, token } => reader.forward(*after, token.as_deref()).await,
            PageRequest::Backward(range) => Ok(reader.backward(range).await?),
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

    async fn fill_names(
        &self,
        of: &Conversation,
        posts: &[Post],
        cx: &Context,
    ) -> Result<Vec<Post>, Reason> {
        let reader = Reader::new(self, of, cx).await?;
        Ok(reader
            .render(unnamed_originals(posts), Patience::UntilDeadline)
            .await?
            .posts)
    }

    async fn label(&self, thread: &ThreadRef, cx: &Context) -> Result<Label, Reason> {
        let channel = self.channel(reading::id_of(thread)?, cx).await?;
        let with_hash = |name| format!("#{name}");
        let name = match channel.container() {
            Some(Container { parent, .. }) => {
                let look_up = async { Ok(self.channel(parent, cx).await?.name) };
                let parent = self.names.one(&format!("#{parent}"), look_up).await?;
                parent.map(with_hash).or(channel.name)
            }
            None if channel.kind.is_direct() => Some("Direct message".into()),
            None => channel.name.map(with_hash),
        };
        let guild = channel.guild.map_or("@me".into(), |id| id.to_string());
        Ok(Label {
            name,
            link: Some(format!(
                "https://discord.com/channels/{guild}/{}",
                thread.path()
            )),
        })
    }

    fn watch(&self, _: &ThreadRef, container: Option<&str>) -> Watch {
        let container = container.and_then(Container::parse);
        if let Some(container) = container {
            self.listings.learn(container);
        }
        Watch {
            listing: container.map(|container| container.parent.to_string().into()),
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
        survey::reach(self, cx).await
    }

    async fn survey(&self, request: &SurveyRequest, cx: &Context) -> Result<Survey, Reason> {
        survey::survey(self, request, cx).await
    }

    fn announcements(&self, event: &Value) -> Vec<Announcement> {
        events::announcements(event, self.account())
    }

    async fn hints(&self, event: &Value, _: &Context) -> Result<Vec<Hint>, Reason> {
        Ok(events::hints(event, self.account(), &self.known_identity()))
    }

    /// A reaction in a DM has only the user's id.
    async fn name_of_actor(
        &self,
        action: &EventAction,
        cx: &Context,
    ) -> Result<Option<String>, Reason> {
        if action.sender.name != action.sender.id() {
            return Ok(None);
        }
        let key = format!("@{}", action.sender.id());
        self.names
            .one(
                &key,
                directory::name_of(self, None, key.clone(), cx.clone()),
            )
            .await
    }

    fn read_event(&self, thread: &ThreadRef, event: &Map<String, Value>) -> Option<Post> {
        let raw = Value::Object(events::message_in(event)?.clone());
        let surroundings = Surroundings::of_thread(Snowflake::parse(thread.path())?);
        self.names
            .read_now(|names| message::read(&raw, &surroundings, &self.known_identity(), names))
    }

    fn listen(
        self: Arc<Self>,
        events: mpsc::Sender<Value>,
    ) -> Result<Option<BoxFuture<'static, ()>>> {
        let Some(attempts) = self.gateway_attempts.clone() else {
            return Ok(None);
        };
        self.transport
            .token()
            .map_err(|reason| Error::invalid(format!("{GATEWAY}: {}", reason.message)))?;
        Ok(Some(gateway::listen(self, attempts, events).boxed()))
    }

    async fn examine(&self, samples: &[ThreadRef], cx: &Context) -> Vec<Finding> {
        doctor::examine(self, samples, cx).await
    }

    fn known_names(&self) -> BTreeMap<String, String> {
        self.names.known()
    }
}
