//! One Discord account.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use serde_json::{Map, Value};
use tokio::sync::{OnceCell, mpsc};

use super::{
    GATEWAY,
    api::{self, Endpoint, LANE},
    doctor, events, gateway,
    ids::{Container, Snowflake},
    listing::{self, Listings},
    message::{self, Surroundings},
    reading::{self, Reader},
};
use crate::{
    core::{MessageId, Page, Post, Reason, ThreadRef, json::Json},
    error::{Error, Result},
    http::{Context, Transport},
    platforms::adapter::{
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

    /// It is asked anew each time, because the switch can be flipped while we run.
    pub async fn has_content_intent(&self, cx: &Context) -> Result<bool, Reason> {
        const GRANTED_OR_LIMITED: u64 = 1 << 18 | 1 << 19;
        let application = self.get(Endpoint::Application, cx).await?;
        Ok(application["flags"].as_u64().unwrap_or(0) & GRANTED_OR_LIMITED != 0)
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
            let me = self.get(Endpoint::Me, cx).await?;
            let application = match self.get(Endpoint::Application, cx).await {
                Err(reason) if !reason.code.is_passing() => Value::Null,
                application => application?,
            };
            let mut ids: Vec<String> = [&me, &application]
                .into_iter()
                .filter_map(|who| who.scalar("id"))
                .collect();
            ids.dedup();
            ids.extend(self.account().self_ids.iter().cloned());
            Ok(Arc::new(Identity {
                name: me.text("username").to_owned(),
                ids,
                token_owner: me.scalar("id"),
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
        let channel = self
            .get(Endpoint::Channel(reading::id_of(thread)?), cx)
            .await?;
        let name = match (reading::kind_of(&channel)?, Container::of(&channel)) {
            (kind, Some(container)) if kind.is_thread() => {
                let look_up = async {
                    let parent = self.get(Endpoint::Channel(container.parent), cx).await?;
                    Ok(parent.first(&["name"]).map(str::to_owned))
                };
                let parent = self
                    .names
                    .one(&format!("#{}", container.parent), look_up)
                    .await?;
                parent
                    .map(|name| format!("#{name}"))
                    .or_else(|| channel.first(&["name"]).map(str::to_owned))
            }
            (kind, _) if kind.is_direct() => Some("Direct message".into()),
            _ => channel.first(&["name"]).map(|name| format!("#{name}")),
        };
        let guild =
            Snowflake::in_field(&channel, "guild_id").map_or("@me".into(), |id| id.to_string());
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
        found: &mpsc::UnboundedSender<Vec<Listed>>,
        cx: &Context,
    ) -> Result<Vec<ThreadRef>, Reason> {
        listing::list(self, request, found, cx).await
    }

    async fn hints(&self, event: &Value, _: &Context) -> Result<Vec<Hint>, Reason> {
        Ok(events::hints(event, self.account(), &self.known_identity()))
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
