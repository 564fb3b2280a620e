//! Slack, through slack-morphism's client on our own transport.

mod api;
mod attachments;
mod blocks;
mod doctor;
mod events;
mod listing;
mod message;
mod mrkdwn;
mod rich_text;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::OnceCell;

pub use message::{display_name, read as read_message};

use super::{
    Call, Channel, Finding, Hint, Identity, Json, Page, PageRequest, Survey, Tally, Transport,
    Watched, lenient, names::NameBook,
};
use crate::model::{MessageId, Platform, Reason, ReasonCode, ThreadRef, time::Millis};

pub struct Slack {
    api: Arc<api::Api>,
    identity: OnceCell<Arc<Identity>>,
    names: NameBook,
}

/// An answer of `conversations.replies` or `conversations.history`.
#[derive(Deserialize)]
struct Messages {
    messages: Vec<Box<RawValue>>,
    #[serde(default)]
    has_more: Value,
    #[serde(default)]
    response_metadata: Value,
}

impl Messages {
    fn next_cursor(&self) -> Option<String> {
        self.response_metadata
            .first(&["next_cursor"])
            .map(str::to_owned)
    }
}

fn ts(message: &Value, key: &str) -> Option<MessageId> {
    MessageId::on(Platform::Slack, message.text(key))
}

/// What a root says about its thread. Without replies it has neither field.
fn tally_of(root: &Value) -> Tally {
    let no_replies = root.get("thread_ts").is_none().then_some(0);
    Tally {
        latest: ts(root, "latest_reply"),
        replies: root["reply_count"].as_u64().or(no_replies),
    }
}

impl Slack {
    pub fn new(transport: Transport) -> Self {
        Self {
            api: Arc::new(api::Api::new(transport)),
            identity: OnceCell::new(),
            names: NameBook::default(),
        }
    }

    async fn look_up(&self, id: String, call: Call) -> Result<Option<String>, Reason> {
        let (method, parameter, field) = match id.as_bytes().first() {
            Some(b'U' | b'W') => ("users.info", "user", "user"),
            Some(b'B') => ("bots.info", "bot", "bot"),
            Some(b'C' | b'G') => ("conversations.info", "channel", "channel"),
            _ => return Ok(None),
        };
        let answer: Value = self.api.call(method, &[(parameter, id)], &call).await?;
        Ok(message::display_name(&answer[field]).map(str::to_owned))
    }
}

#[async_trait]
impl Channel for Slack {
    fn transport(&self) -> &Transport {
        &self.api.transport
    }

    async fn identity(&self, call: &Call) -> Result<Arc<Identity>, Reason> {
        let ask = || async {
            let me: Value = self.api.call("auth.test", &[], call).await?;
            let ids = ["user_id", "bot_id"]
                .into_iter()
                .filter_map(|key| me.scalar(key));
            let ids = ids.chain(self.account().self_ids.iter().cloned()).collect();
            Ok(Arc::new(Identity {
                name: format!("{} in {}", me.text("user"), me.text("team")),
                ids,
            }))
        };
        self.identity.get_or_try_init(ask).await.cloned()
    }

    async fn page(&self, request: &PageRequest, call: &Call) -> Result<Page, Reason> {
        let identity = self.identity(call).await?;
        let thread = &request.thread;
        let mut form = vec![
            ("channel", thread.channel.to_string()),
            ("ts", thread.root.to_string()),
            ("limit", "1000".into()),
        ];
        form.extend(request.after.map(|after| ("oldest", after.to_string())));
        form.extend(request.token.clone().map(|token| ("cursor", token)));
        let answer: Messages = match self.api.call("conversations.replies", &form, call).await {
            Err(reason) if reason == api::expired_cursor() && request.token.is_some() => {
                return Ok(Page {
                    expired: true,
                    ..Page::default()
                });
            }
            answer => answer?,
        };
        let mut page = Page {
            next: answer.next_cursor(),
            root_is_listed: true,
            ..Page::default()
        };
        if answer.messages.is_empty()
            && request.after.is_none()
            && page.next.is_none()
            && request.token.is_none()
        {
            return Err(Reason::new(
                ReasonCode::Unreadable,
                "Slack sent a thread without even its root; try later",
            ));
        }
        let root_ts = thread.root.to_string();
        // Cheap enough to do before the real reading: only a message whose `ts` is the root's is parsed.
        #[derive(Deserialize)]
        struct Ts<'a> {
            ts: &'a str,
        }
        let is_root = |raw: &RawValue| {
            serde_json::from_str::<Ts>(raw.get()).is_ok_and(|found| found.ts == root_ts)
        };
        if let Some((root, _)) = answer
            .messages
            .iter()
            .find(|raw| is_root(raw))
            .map(|raw| lenient(raw))
        {
            if let Some(real_root) =
                ts(&root, "thread_ts").filter(|&real_root| real_root != thread.root)
            {
                return Ok(Page {
                    moved: Some(ThreadRef {
                        root: real_root,
                        ..thread.clone()
                    }),
                    ..Page::default()
                });
            }
            page.tally = Some(tally_of(&root));
        }
        let cut_short = (answer.has_more == true && page.next.is_none()).then(|| {
            Reason::new(
                ReasonCode::Unreadable,
                "Slack has more messages but gave no cursor to them; try later",
            )
        });
        let root = thread.root;
        let read =
            move |raw: &Value, names: &mut super::Names| read_message(raw, root, &identity, names);
        let rendered = self
            .names
            .render(answer.messages, call, read, |id, call| {
                self.look_up(id, call)
            })
            .await?;
        Ok(Page {
            posts: rendered.posts,
            raw_messages: rendered.raw,
            gap: rendered.gap.or(cut_short),
            ..page
        })
    }

    async fn survey(&self, watched: &[Watched], since: Millis, call: &Call) -> Survey {
        listing::survey(self, watched, since, call).await
    }

    fn hints(&self, event: &Value) -> Vec<Hint> {
        let configured = Identity {
            ids: self.account().self_ids.clone(),
            ..Identity::default()
        };
        events::hint(
            event,
            self.account(),
            self.identity.get().map_or(&configured, Arc::as_ref),
        )
        .into_iter()
        .collect()
    }

    async fn examine(&self, sample: Option<&ThreadRef>, call: &Call) -> Vec<Finding> {
        doctor::examine(self, sample, call).await
    }

    fn known_names(&self) -> BTreeMap<String, String> {
        self.names.known()
    }
}
