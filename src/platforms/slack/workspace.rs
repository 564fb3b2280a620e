//! One Slack account.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use reqwest::header::HeaderMap;
use serde_json::{Map, Value, value::RawValue};
use tokio::sync::{OnceCell, mpsc};

use super::{
    APP_TOKEN, SIGNING_SECRET, actions,
    api::{Api, HISTORY, REPLIES},
    directory, doctor, events,
    ids::Address,
    listing, message, reading, socket_mode, survey, webhook,
};
use crate::{
    core::{MessageId, Page, Post, Reason, ReasonCode, ThreadRef},
    error::{Error, Result},
    http::{Context, Transport},
    platforms::adapter::{
        action::EventAction,
        names::{NameCache, Patience, unnamed_originals},
        places::Places,
        platform::{Options, Setup},
        source::*,
    },
};

pub struct Workspace {
    pub api: Arc<Api>,
    pub names: NameCache,
    pub options: Options,
    identity: OnceCell<Arc<Identity>>,
}

impl Workspace {
    pub fn new(setup: Setup) -> Self {
        Self {
            api: Arc::new(Api::new(setup.transport)),
            names: NameCache::new(),
            options: setup.options,
            identity: OnceCell::new(),
        }
    }

    fn known_identity(&self) -> Arc<Identity> {
        self.identity
            .get()
            .cloned()
            .unwrap_or_else(|| Identity::configured(self.account()))
    }
}

#[async_trait]
impl Source for Workspace {
    fn transport(&self) -> &Transport {
        &self.api.transport
    }

    async fn identity(&self, cx: &Context) -> Result<Arc<Identity>, Reason> {
        if let Some(identity) = self.identity.get() {
            return Ok(identity.clone());
        }
        let ask = || async {
            let me = directory::token_owner(&self.api, cx).await?;
            let (user, bot) = (me.user_id.0, me.bot_id.map(|id| id.0));
            let [user, bot] = [Some(user), bot].map(|id| id.filter(|id| !id.is_empty()));
            // A person's token has no bot. If `self_ids` names ours, its owner is just a person.
            let is_ours = bot.is_some() || self.account().self_ids.is_empty();
            let own = [user.clone(), bot]
                .into_iter()
                .flatten()
                .filter(|_| is_ours);
            Ok(Arc::new(Identity {
                name: me.user.unwrap_or_default(),
                workspace: Some(me.team),
                ids: own.chain(self.account().self_ids.iter().cloned()).collect(),
                token_owner: user,
            }))
        };
        cx.bound(self.identity.get_or_try_init(ask)).await.cloned()
    }

    async fn resolve(
        &self,
        thread: &ThreadRef,
        _: Option<&str>,
        _: &Context,
    ) -> Result<Conversation, ReadError> {
        let kind = match Address::of(thread).root {
            Some(_) => ConversationKind::Thread,
            None => ConversationKind::Channel,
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
        self.fetch_in_walk(of, request, &NextToken::default(), cx)
            .await
    }

    async fn fetch_in_walk(
        &self,
        of: &Conversation,
        request: &PageRequest,
        next: &NextToken,
        cx: &Context,
    ) -> Result<Page, ReadError> {
        match request {
            PageRequest::Forward { after, token } => {
                reading::thread_page(self, &of.thread, *after, token.as_deref(), next, cx).await
            }
            PageRequest::Backward(range) => {
                Ok(reading::channel_page(self, &of.thread, range, cx).await?)
            }
        }
    }

    async fn message(
        &self,
        of: &Conversation,
        id: &MessageId,
        cx: &Context,
    ) -> Result<Option<Post>, Reason> {
        reading::message(self, &of.thread, id, cx).await
    }

    async fn lead_in(
        &self,
        of: &Conversation,
        count: usize,
        cx: &Context,
    ) -> Result<Vec<Post>, Reason> {
        reading::lead_in(self, &of.thread, count, cx).await
    }

    async fn fill_names(
        &self,
        of: &Conversation,
        posts: &[Post],
        cx: &Context,
    ) -> Result<Vec<Post>, Reason> {
        let page = reading::render(
            self,
            &of.thread,
            unnamed_originals(posts),
            Patience::UntilDeadline,
            cx,
        );
        Ok(page.await?.posts)
    }

    async fn label(&self, thread: &ThreadRef, cx: &Context) -> Result<Label, Reason> {
        let address = Address::of(thread);
        let name = if address.is_direct() {
            Some("Direct message".into())
        } else {
            let look_up = directory::name_of(&self.api, address.channel.into(), None, cx.clone());
            match self.names.one(address.channel, look_up).await {
                // The scope for channels' names is optional, and the link needs none.
                Err(reason) if reason.code == ReasonCode::Forbidden => None,
                name => name?.map(|name| format!("#{name}")),
            }
        };
        Ok(Label {
            name,
            link: Some(address.link()),
        })
    }

    fn watch(&self, thread: &ThreadRef, _: Option<&str>) -> Watch {
        match Address::of(thread) {
            Address {
                channel,
                root: Some(_),
            } => Watch {
                listing: Some(channel.into()),
                lane: REPLIES,
            },
            Address { root: None, .. } => Watch {
                listing: None,
                lane: HISTORY,
            },
        }
    }

    fn listing_lane(&self) -> &'static str {
        HISTORY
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

    async fn read_announced(
        &self,
        thread: &ThreadRef,
        messages: Vec<Box<RawValue>>,
        cx: &Context,
    ) -> Result<Vec<Post>, Reason> {
        let page = reading::render_as(
            self,
            self.known_identity(),
            thread,
            messages,
            Patience::Brief,
            cx,
        );
        Ok(page.await?.posts)
    }

    async fn hints(&self, event: &Value, _: &Context) -> Result<Vec<Hint>, Reason> {
        Ok(events::hints(event, self.account(), &self.known_identity()))
    }

    fn revocation(&self, event: &Value) -> Option<Reason> {
        events::revocation(event, self.identity.get().map(|identity| &**identity))
    }

    async fn trace_action(&self, action: &mut EventAction, cx: &Context) -> Result<(), Reason> {
        actions::trace(self, action, cx).await
    }

    /// An event has at most the handle, and messages show the display name.
    async fn name_of_actor(
        &self,
        action: &EventAction,
        cx: &Context,
    ) -> Result<Option<String>, Reason> {
        let id = action.sender.id();
        self.names
            .one(
                id,
                directory::name_of(&self.api, id.to_owned(), None, cx.clone()),
            )
            .await
    }

    fn read_event(&self, thread: &ThreadRef, event: &Map<String, Value>) -> Option<Post> {
        let raw = Value::Object(events::message_in(event)?.message.clone());
        self.names
            .read_now(|names| message::read(&raw, thread, &self.known_identity(), names))
    }

    fn listen(
        self: Arc<Self>,
        events: mpsc::Sender<Value>,
    ) -> Result<Option<BoxFuture<'static, ()>>> {
        self.options.secret(SIGNING_SECRET)?;
        let Some(token) = self.options.secret(APP_TOKEN)? else {
            return Ok(None);
        };

        Ok(Some(socket_mode::listen(self, token, events).boxed()))
    }

    fn receive(&self, headers: &HeaderMap, body: &[u8]) -> Result<Received> {
        let no_secret = || {
            Error::not_found(format!(
                "no such account takes events; set {SIGNING_SECRET}"
            ))
        };
        webhook::receive(
            &self.options.secret(SIGNING_SECRET)?.ok_or_else(no_secret)?,
            headers,
            body,
        )
    }

    async fn examine(&self, samples: &[ThreadRef], cx: &Context) -> Vec<Finding> {
        doctor::examine(self, samples, cx).await
    }

    fn known_names(&self) -> BTreeMap<String, String> {
        self.names.known()
    }
}
