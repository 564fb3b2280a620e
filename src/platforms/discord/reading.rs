//! Pages of a Discord thread, DM or channel.
//!
//! Discord has two failures that look like success. Without Read Message History it lists nothing,
//! and without the Message Content intent it blanks the messages. Both are turned into errors here.

use std::sync::Arc;

use serde_json::{Value, json, value::RawValue};

use super::{
    api::{self, Endpoint},
    bot::Bot,
    channel::{Channel, ChannelKind},
    directory,
    ids::{Container, Snowflake},
    message::{self, Surroundings},
};
use crate::{
    blocking::blocking_if_large,
    core::{
        Accounting, MessageId, Page, Post, Reason, ReasonCode, Sign, SortKey, ThreadRef,
        channel_walk::Backward, json::lenient,
    },
    http::Context,
    platforms::adapter::{
        names::{Names, Patience},
        places::Places,
        source::{Conversation, ConversationKind, Identity, ReadError, Source},
    },
};

const PAGE: usize = 100;

pub fn missing_intent() -> Reason {
    let advice = "Discord blanks the messages; turn on Message Content Intent under Bot in the Developer Portal";
    Reason::new(ReasonCode::MissingIntent, advice)
}

pub fn id_of(thread: &ThreadRef) -> Result<Snowflake, Reason> {
    Snowflake::parse(thread.path())
        .ok_or_else(|| Reason::new(ReasonCode::NotFound, format!("{thread} has no valid id")))
}

pub async fn resolve(
    bot: &Bot,
    thread: &ThreadRef,
    known: Option<Container>,
    cx: &Context,
) -> Result<Conversation, ReadError> {
    let id = id_of(thread)?;
    let details = match (bot.get(Endpoint::Channel(id), cx).await, known) {
        (Err(reason), Some(container)) if reason.code == ReasonCode::NotFound => {
            let parent = bot.get(Endpoint::Channel(container.parent), cx).await;
            return Err(if parent.is_ok() {
                ReadError::Gone(reason)
            } else {
                reason.into()
            });
        }
        (details, _) => details?,
    };
    let channel = Channel::of(&details)?;
    let kind = match channel.kind {
        ChannelKind::Text | ChannelKind::Voice => ConversationKind::Channel,
        ChannelKind::Forum | ChannelKind::Other => {
            let advice = format!(
                "{id} has no messages of its own; name a thread, a forum post, a DM, or a text or voice channel"
            );
            return Err(Reason::new(ReasonCode::NotAThread, advice).into());
        }
        _ => ConversationKind::Thread,
    };
    Ok(Conversation {
        thread: thread.clone(),
        kind,
        container: channel.container().map(|container| container.to_string()),
        details,
        places: Places::default(),
    })
}

/// Raw messages, each also parsed.
#[derive(Default)]
struct RawMessages {
    raw: Vec<Box<RawValue>>,
    values: Vec<Value>,
}

impl RawMessages {
    fn orders(&self) -> impl Iterator<Item = SortKey> {
        self.values
            .iter()
            .filter_map(|message| Snowflake::in_field(message, "id"))
            .map(Snowflake::order)
    }

    fn push(&mut self, raw: Box<RawValue>) {
        self.values.push(lenient(&raw).0);
        self.raw.push(raw);
    }
}

/// What has become of the message that a thread was opened on.
enum Starter {
    Present(Box<RawValue>),
    Deleted,
    Unknown,
}

pub struct Reader<'a> {
    bot: &'a Bot,
    cx: &'a Context,
    identity: Arc<Identity>,
    channel: Channel,
    id: Snowflake,
}

impl<'a> Reader<'a> {
    pub async fn new(bot: &'a Bot, of: &'a Conversation, cx: &'a Context) -> Result<Self, Reason> {
        let identity = bot.identity(cx).await?;
        Ok(Self {
            bot,
            cx,
            identity,
            channel: Channel::of(&of.details)?,
            id: id_of(&of.thread)?,
        })
    }

    /// A page token is the place of the newest message so far.
    pub async fn forward(
        &self,
        after: Option<SortKey>,
        token: Option<&str>,
    ) -> Result<Page, ReadError> {
        let start = match token {
            Some(token) => token.parse().map_err(|_| ReadError::Expired)?,
            None => after.unwrap_or(SortKey::START),
        };
        let stats = self.channel.stats;
        let mut fetched = self.list(self.id, PAGE, Some(("after", start))).await?;
        if fetched.raw.is_empty() {
            let has_replies = stats.replies.is_some_and(|replies| replies > 0);
            if start == SortKey::START && has_replies {
                return Err(no_history().into());
            }
            self.check_silence(self.id, stats.latest.filter(|&latest| latest > start))
                .await?;
        }
        let newest = fetched.orders().max().filter(|&newest| newest > start);
        let has_more = newest.is_some_and(|newest| match stats.latest {
            Some(latest) if newest <= latest => newest < latest,
            _ => fetched.raw.len() >= PAGE,
        });

        let holds_root = fetched.orders().any(|order| order == self.id.order());
        let mut starter = Ok(Starter::Unknown);
        if self.channel.kind.is_thread() && start == SortKey::START && !holds_root {
            starter = self.starter(&fetched, after.is_none()).await;
        }
        let (mut is_starter_deleted, mut defect) = (false, None);
        match starter {
            Ok(Starter::Present(raw)) => fetched.push(raw),
            Ok(Starter::Deleted) => is_starter_deleted = true,
            Ok(Starter::Unknown) => {}
            Err(reason) => defect = Some(reason.while_trying("fetch the root")),
        }

        let mut page = self.read(fetched).await?;
        if !holds_root
            && let Some(root) = page
                .posts
                .iter_mut()
                .find(|post| post.order == self.id.order())
        {
            root.listing = Accounting::Unlisted;
        }
        if is_starter_deleted {
            page.posts.push(message::tombstone(self.id));
        }
        Ok(Page {
            next: newest.filter(|_| has_more).map(|newest| newest.to_string()),
            stats: Some(stats),
            defect: defect.or(page.defect.take()),
            ..page
        })
    }

    pub async fn backward(&self, range: &Backward) -> Result<Page, Reason> {
        let limit = range.limit.clamp(1, PAGE);
        let fetched = self
            .list(
                self.id,
                limit,
                range.before.map(|before| ("before", before)),
            )
            .await?;
        if fetched.raw.is_empty() {
            self.check_silence(self.id, self.channel.stats.latest)
                .await
                .or_else(|reason| {
                    // Before the oldest message there is nothing, however many come later.
                    if range.before.is_some() && reason.has(Sign::Silence) {
                        Ok(())
                    } else {
                        Err(reason)
                    }
                })?;
        }
        let has_more = fetched.raw.len() >= limit
            && fetched
                .orders()
                .min()
                .is_some_and(|oldest| oldest > range.from);
        Ok(Page {
            next: has_more.then(String::new),
            ..self.read(fetched).await?
        })
    }

    pub async fn lead_in(&self, count: usize) -> Result<Vec<Post>, Reason> {
        let Some(Container { parent, .. }) = self.channel.container() else {
            return Ok(Vec::new());
        };
        if self.bot.channel(parent, self.cx).await?.kind != ChannelKind::Text {
            return Ok(Vec::new());
        }
        let fetched = self
            .list(
                parent,
                count.clamp(1, PAGE),
                Some(("before", self.id.order())),
            )
            .await?;
        if fetched.raw.is_empty() {
            // The root may be the channel's oldest message, so an empty list is no failure. Asking
            // for the root fails if the bot may not read the history.
            self.one(parent, self.id).await?;
        }
        Ok(self.read(fetched).await?.posts)
    }

    /// A thread's starter and its lead-in are in the parent channel.
    pub async fn message(&self, id: &MessageId) -> Result<Option<Post>, Reason> {
        let Some(id) = Snowflake::parse(id.as_str()) else {
            return Ok(None);
        };
        let mut raw = self.one(self.id, id).await?;
        if let Some(container) = self
            .channel
            .container()
            .filter(|_| raw.is_none() && id <= self.id)
        {
            raw = self.one(container.parent, id).await?;
        }
        let mut fetched = RawMessages::default();
        fetched.push(match raw {
            Some(raw) => raw,
            None => return Ok(None),
        });
        Ok(self.read(fetched).await?.posts.pop())
    }

    async fn list(
        &self,
        channel: Snowflake,
        limit: usize,
        bound: Option<(&'static str, SortKey)>,
    ) -> Result<RawMessages, Reason> {
        let mut query = vec![("limit", limit.to_string())];
        query.extend(bound.map(|(side, order)| (side, order.to_string())));
        let raw: Vec<Box<RawValue>> = api::get(
            self.bot.transport(),
            Endpoint::Messages(channel),
            &query,
            self.cx,
        )
        .await?;
        let bytes = raw.iter().map(|raw| raw.get().len()).sum();
        let parse = move || {
            Ok(RawMessages {
                values: raw.iter().map(|raw| lenient(raw).0).collect(),
                raw,
            })
        };
        blocking_if_large(bytes, parse)
            .await
            .map_err(|error| Reason::new(ReasonCode::Unreadable, error.to_string()))
    }

    async fn one(
        &self,
        channel: Snowflake,
        id: Snowflake,
    ) -> Result<Option<Box<RawValue>>, Reason> {
        match api::get(
            self.bot.transport(),
            Endpoint::Message { channel, id },
            &[],
            self.cx,
        )
        .await
        {
            Err(reason) if reason.has(Sign::Gone) => Ok(None),
            message => message.map(Some),
        }
    }

    /// Without Read Message History, Discord lists nothing and says 200. Asking for one message by
    /// its id tells the truth. `expected` should have been listed, unless it was deleted.
    async fn check_silence(
        &self,
        channel: Snowflake,
        expected: Option<SortKey>,
    ) -> Result<(), Reason> {
        let Some(id) = expected
            .and_then(|order| order.0.try_into().ok())
            .map(Snowflake)
        else {
            return Ok(());
        };
        match self.one(channel, id).await? {
            Some(_) => Err(no_history()),
            None => Ok(()),
        }
    }

    /// A thread that was opened on a message begins with a pointer to that message. Without a
    /// pointer there may still be one, which only a full walk spends a request on.
    async fn starter(&self, fetched: &RawMessages, is_full_walk: bool) -> Result<Starter, Reason> {
        let pointer = fetched
            .values
            .iter()
            .find(|message| message["type"] == message::STARTER_POINTER);
        match pointer.and_then(|pointer| pointer.get("referenced_message")) {
            Some(Value::Null) => return Ok(Starter::Deleted),
            Some(root) if Snowflake::in_field(root, "id") == Some(self.id) => {
                return Ok(serde_json::value::to_raw_value(&json!(root))
                    .map_or(Starter::Unknown, Starter::Present));
            }
            _ => {}
        }
        let may_have_one = is_full_walk && self.channel.kind != ChannelKind::PrivateThread;
        let Some(container) = self.channel.container().filter(|_| may_have_one) else {
            return Ok(Starter::Unknown);
        };
        Ok(self
            .one(container.parent, self.id)
            .await?
            .map_or(Starter::Unknown, Starter::Present))
    }

    async fn read(&self, fetched: RawMessages) -> Result<Page, Reason> {
        let needs_intent = |message: &&Value| message::needs_intent(message, &self.identity);
        let (blank, shown): (Vec<_>, Vec<_>) = fetched
            .values
            .iter()
            .filter(needs_intent)
            .partition(|message| message::is_blank(message));
        // One such message with content proves the intent, which saves asking.
        let may_be_blanked =
            !self.channel.kind.is_direct() && !blank.is_empty() && shown.is_empty();
        if may_be_blanked && !self.bot.has_content_intent(self.cx).await? {
            return Err(missing_intent());
        }
        self.render(fetched.raw, Patience::Brief).await
    }

    pub async fn render(
        &self,
        raw: Vec<Box<RawValue>>,
        patience: Patience,
    ) -> Result<Page, Reason> {
        let surroundings = Surroundings {
            channel: self.id,
            kind: self.channel.kind,
            name: self.channel.name.clone().unwrap_or_default(),
        };
        let identity = self.identity.clone();
        let read = move |raw: &Value, names: &mut Names| {
            message::read(raw, &surroundings, &identity, names)
        };
        self.bot
            .names
            .render(raw, patience, self.cx, read, |key, cx| {
                directory::name_of(self.bot, self.channel.guild, key, cx)
            })
            .await
    }
}

fn no_history() -> Reason {
    let advice = "Discord lists no messages where there are some; give the bot Read Message History in the channel, and Connect in a voice channel";
    Reason::new(ReasonCode::Forbidden, advice).with_sign(Sign::Silence)
}
