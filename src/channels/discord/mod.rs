//! Discord, through serenity's routes on our own transport.

mod api;
mod doctor;
mod events;
mod listing;
mod markup;
mod message;
mod rich;
mod walk;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

pub use message::read as read_message;

use super::{
    Call, Channel, Finding, Hint, Identity, Json, Page, PageRequest, Place, Survey, Tally,
    Transport, Watched, names::NameBook,
};
use crate::model::{MessageId, Platform, Reason, ReasonCode, ThreadRef, time::Millis};
use api::Endpoint;

pub struct Discord {
    transport: Transport,
    identity: OnceCell<Arc<Identity>>,
    names: NameBook,
    listings: Mutex<listing::Memory>,
}

fn snowflake(value: &Value, key: &str) -> Option<MessageId> {
    MessageId::on(Platform::Discord, &value.scalar(key)?)
}

fn tally_of(thread: &Value) -> Tally {
    Tally {
        latest: snowflake(thread, "last_message_id"),
        replies: thread["message_count"].as_u64(),
    }
}

fn place_of(thread: &Value) -> Option<Place> {
    Some(Place {
        guild: snowflake(thread, "guild_id")?,
        parent: snowflake(thread, "parent_id")?,
    })
}

impl Discord {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            identity: OnceCell::new(),
            names: NameBook::default(),
            listings: Mutex::default(),
        }
    }

    /// The answer of `GET /gateway/bot`.
    pub async fn gateway(transport: &Transport, call: &Call) -> Result<Value, Reason> {
        api::get(transport, Endpoint::Gateway, &[], call).await
    }

    async fn get(&self, endpoint: Endpoint, call: &Call) -> Result<Value, Reason> {
        api::get(&self.transport, endpoint, &[], call).await
    }

    /// It is asked anew each time, because the switch can be flipped while we run.
    async fn has_content_intent(&self, call: &Call) -> Result<bool, Reason> {
        const GRANTED_OR_LIMITED: u64 = 1 << 18 | 1 << 19;
        Ok(self.get(Endpoint::Application, call).await?["flags"]
            .as_u64()
            .unwrap_or(0)
            & GRANTED_OR_LIMITED
            != 0)
    }

    /// `key` is `@user`, `#channel` or `&role`.
    async fn look_up(
        &self,
        key: String,
        guild: Option<MessageId>,
        call: Call,
    ) -> Result<Option<String>, Reason> {
        let Some(id) = key
            .get(1..)
            .and_then(|id| MessageId::on(Platform::Discord, id))
        else {
            return Ok(None);
        };
        let endpoint = match (key.as_bytes()[0], guild) {
            (b'@', _) => Endpoint::User(id),
            (b'#', _) => Endpoint::Channel(id),
            (_, Some(guild)) => Endpoint::Roles(guild),
            (_, None) => return Ok(None),
        };
        let answer = match self.get(endpoint, &call).await {
            Err(reason) if reason.code == ReasonCode::Forbidden => return Ok(None),
            answer => answer?,
        };
        let is_it = |role: &&Value| snowflake(role, "id") == Some(id);
        let named = answer
            .as_array()
            .map_or(Some(&answer), |roles| roles.iter().find(is_it));
        Ok(named
            .and_then(|named| named.first(&["global_name", "username", "name"]))
            .map(str::to_owned))
    }
}

fn missing_intent() -> Reason {
    let advice = "Discord blanks the messages; turn on Message Content Intent under Bot in the Developer Portal";
    Reason::new(ReasonCode::MissingIntent, advice)
}

#[async_trait]
impl Channel for Discord {
    fn transport(&self) -> &Transport {
        &self.transport
    }

    async fn identity(&self, call: &Call) -> Result<Arc<Identity>, Reason> {
        let ask = || async {
            let me = self.get(Endpoint::Me, call).await?;
            let application = match self.get(Endpoint::Application, call).await {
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
            }))
        };
        self.identity.get_or_try_init(ask).await.cloned()
    }

    async fn page(&self, request: &PageRequest, call: &Call) -> Result<Page, Reason> {
        walk::page(self, request, call).await
    }

    async fn survey(&self, watched: &[Watched], since: Millis, call: &Call) -> Survey {
        listing::survey(self, watched, since, call).await
    }

    fn hints(&self, event: &Value) -> Vec<Hint> {
        let configured = Identity {
            ids: self.account().self_ids.clone(),
            ..Identity::default()
        };
        events::hints(
            event,
            self.account(),
            self.identity.get().map_or(&configured, Arc::as_ref),
        )
    }

    async fn examine(&self, _: Option<&ThreadRef>, call: &Call) -> Vec<Finding> {
        doctor::examine(self, call).await
    }

    fn known_names(&self) -> BTreeMap<String, String> {
        self.names.known()
    }
}
