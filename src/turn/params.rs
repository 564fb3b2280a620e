//! The parameters of `turn.begin`, and their checks.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    actions,
    batch_id::{BatchId, Terms},
};
use crate::{
    accounts::{Accounts, Named},
    core::{
        MessageId, Post, SessionKey, ThreadRef, batch::Format, commit::GivenId, is_plain_name,
        state::author_hash, text::short_hash,
    },
    error::{Error, Result},
    platforms::{self, Announcement, EventAction, EventTarget, Platform},
    sync::{LONGEST_WAIT, MAX_LEAD_IN, SyncRequest, deadline_in},
};

const MIN_CHARS: usize = 1000;
const BLOCK_CHARS: usize = 24_000;
pub const CONVERSATION_CHARS: usize = 100_000;
const DEADLINE_MS: u64 = 3000;
const MAX_EXCLUDED: usize = 1000;
const IMAGES: usize = 4;
const MAX_IMAGES: usize = 20;
const MAX_SETTLE_MS: u64 = 10_000;
const MAX_CALL_ID_BYTES: usize = 128;

/// The parameters of `turn.begin`. It needs `thread`, or else `platform` and `event`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct BeginParams {
    /// A thread's or channel's name, or a link to a message.
    pub thread: Option<String>,
    /// By default the thread's name.
    pub session_key: Option<SessionKey>,
    /// The message that woke the bot. The batch holds only what came before it.
    pub trigger: Option<String>,
    /// The platform that sent `event`.
    pub platform: Option<String>,
    /// The account that got `event`.
    pub account: Option<String>,
    /// The message, click, command or reaction that woke the bot, as the platform sent it, bare or
    /// in its envelope. It stands for `thread` and `trigger`.
    pub event: Option<Map<String, Value>>,
    /// Messages that other running turns are handling; at most 1000.
    pub exclude: Option<Vec<String>>,
    /// The budget, at least 1000: by default 24000, or 100000 with `format`.
    pub max_chars: Option<usize>,
    /// How long to wait for the platform, a lock or a claim: 3000 by default.
    pub deadline_ms: Option<u64>,
    /// Offer acknowledged messages again, for a host that forgets injected context.
    pub resend: Option<bool>,
    /// Until the first commit, add the bot's own turns from before a reset.
    pub include_family: Option<bool>,
    /// Also give the whole conversation, in this API's format.
    pub format: Option<Format>,
    /// How many pictures the conversation has inline: 4 by default, at most 20.
    pub max_images: Option<usize>,
    /// Give the model's reasoning back as it was committed. Most providers then refuse the
    /// conversation after any edit, deletion or cut.
    pub keep_reasoning: Option<bool>,
    /// The bot names every message that it posts in a commit. From now on the session adopts those
    /// of its posts that no commit names.
    pub own_posts: Option<bool>,
    /// Claim the session for this long, so that replicas take turns. It needs a trigger.
    pub claim_ms: Option<u64>,
    /// A random name for this call, of up to 128 bytes. A call that repeats it, for the same session
    /// and trigger, takes over the claim.
    pub call_id: Option<String>,
    /// With `claimMs`: take in what was said after the trigger too, and answer the asker's later
    /// messages with it.
    pub up_to_now: Option<bool>,
    /// With `upToNow`: first wait until the asker has been quiet for this long; at most 10000.
    pub settle_ms: Option<u64>,
    /// Until the first commit, adopt this many of the channel's messages before the root; at most
    /// 100.
    pub lead_in: Option<usize>,
}

impl BeginParams {
    /// For a thread's name or a link, with every default.
    pub fn new(thread: impl Into<String>) -> Self {
        Self {
            thread: Some(thread.into()),
            ..Self::default()
        }
    }

    /// The thread as the call names it, before the platform is asked.
    pub(crate) fn named_thread(&self, accounts: &Accounts) -> Result<ThreadRef> {
        Ok(target(self, accounts)?.named.thread)
    }

    /// For the message that woke the bot, as the platform sent it.
    pub fn for_event(platform: impl Into<String>, event: Map<String, Value>) -> Self {
        Self {
            platform: Some(platform.into()),
            event: Some(event),
            ..Self::default()
        }
    }
}

/// A `turn.begin` whose parameters are checked, with their defaults.
#[derive(Clone)]
pub struct TurnRequest {
    pub sync: SyncRequest,
    pub platform: &'static dyn Platform,
    pub trigger: Option<GivenId>,
    /// The trigger as the event has it.
    pub event: Option<Post>,
    /// What the event says, until it has been noted.
    pub announcements: Vec<Announcement>,
    /// The trigger, if it is no message.
    pub action: Option<EventAction>,
    pub exclude: Vec<MessageId>,
    pub max_chars: usize,
    pub keep_reasoning: bool,
    pub resend: bool,
    pub include_family: bool,
    pub format: Option<Format>,
    pub up_to_now: bool,
    pub settle: Duration,
    /// A hash of `callId`.
    pub call: Option<u64>,
    pub terms: Terms,
}

fn at_most(name: &str, value: usize, most: usize) -> Result<usize> {
    if value <= most {
        Ok(value)
    } else {
        Err(Error::invalid(format!("{name} must be at most {most}")))
    }
}

pub fn check_max_chars(max_chars: usize) -> Result<usize> {
    if max_chars < MIN_CHARS {
        return Err(Error::invalid(format!(
            "maxChars must be at least {MIN_CHARS}"
        )));
    }
    Ok(max_chars)
}

pub fn claim_time(claim_ms: u64) -> Result<Duration> {
    let time = Duration::from_millis(claim_ms);
    if time > LONGEST_WAIT {
        return Err(Error::invalid(
            "claimMs must be at most a day; renew a long claim with turn.claim",
        ));
    }
    Ok(time)
}

impl TurnRequest {
    pub async fn new(params: BeginParams, accounts: &Accounts) -> Result<Self> {
        let TurnTarget {
            named: Named {
                mut thread,
                platform,
            },
            in_event,
            mut action,
        } = target(&params, accounts)?;
        let source = accounts.of(&thread)?;
        let trigger = params
            .trigger
            .as_deref()
            .or(in_event.as_ref().map(MessageId::as_str));
        let trigger = trigger
            .map(|id| platform.given_id("trigger", id))
            .transpose()?;
        let event = params
            .event
            .as_ref()
            .and_then(|event| source.read_event(&thread, event));

        let exclude = params.exclude.unwrap_or_default();
        if exclude.len() > MAX_EXCLUDED {
            return Err(Error::invalid(format!(
                "exclude takes at most {MAX_EXCLUDED} ids; acknowledge handled messages with turn.commit's seen"
            )));
        }
        let max_chars = params.max_chars.unwrap_or(if params.format.is_some() {
            CONVERSATION_CHARS
        } else {
            BLOCK_CHARS
        });
        check_max_chars(max_chars)?;
        if params.claim_ms.is_some() && trigger.is_none() {
            return Err(Error::invalid(
                "claimMs needs a trigger; pass trigger, or platform and event",
            ));
        }
        if params.claim_ms == Some(0) {
            return Err(Error::invalid(
                "claimMs must be at least 1; leave it out to take no claim",
            ));
        }

        if let Some(call_id) = &params.call_id
            && !(1..=MAX_CALL_ID_BYTES).contains(&call_id.len())
        {
            return Err(Error::invalid(format!(
                "callId has 1 to {MAX_CALL_ID_BYTES} bytes; use a random UUID for each turn"
            )));
        }

        let up_to_now = params.up_to_now.unwrap_or(false);
        if up_to_now && params.claim_ms.is_none() {
            return Err(Error::invalid(
                "upToNow needs claimMs, or the later messages would be answered twice; pass claimMs",
            ));
        }
        let settle_ms = params.settle_ms.unwrap_or(0);
        if settle_ms > MAX_SETTLE_MS {
            return Err(Error::invalid(format!(
                "settleMs must be at most {MAX_SETTLE_MS}"
            )));
        }
        if settle_ms > 0 && !up_to_now {
            return Err(Error::invalid(
                "settleMs needs upToNow, which takes in what it waits for; pass upToNow",
            ));
        }

        let patience = Duration::from_millis(params.deadline_ms.unwrap_or(DEADLINE_MS));
        action.take_if(|action| {
            trigger
                .as_ref()
                .is_none_or(|trigger| trigger.id != action.id)
        });
        if let Some(action) = &mut action {
            let needs_thread = params.thread.is_none();
            actions::complete(&*source, action, needs_thread, patience).await?;
            if needs_thread {
                thread = thread.with_path(&action.path);
            }
        }
        Ok(Self {
            sync: SyncRequest {
                own_posts: params.own_posts.unwrap_or(false),
                lead_in: at_most("leadIn", params.lead_in.unwrap_or(0), MAX_LEAD_IN)?,
                triggers: posted(trigger.as_ref()),
                rechecks: params.format.is_some(),
                ..SyncRequest::called(thread, params.session_key, deadline_in(patience))
            },
            platform,
            event: event.filter(|post| {
                trigger
                    .as_ref()
                    .is_some_and(|trigger| trigger.id == post.id)
            }),
            trigger,
            exclude: exclude
                .iter()
                .map(|id| Ok(platform.given_id("exclude", id)?.id))
                .collect::<Result<_>>()?,
            max_chars,
            announcements: params
                .event
                .map_or_else(Vec::new, |event| source.announcements(&event.into())),
            action,
            keep_reasoning: params.keep_reasoning.unwrap_or(false),
            resend: params.resend.unwrap_or(false),
            include_family: params.include_family.unwrap_or(false),
            format: params.format,
            up_to_now,
            settle: Duration::from_millis(settle_ms),
            call: params.call_id.map(|id| short_hash(id.as_bytes())),
            terms: Terms {
                max_images: at_most("maxImages", params.max_images.unwrap_or(IMAGES), MAX_IMAGES)?,
                claim: params.claim_ms.map(claim_time).transpose()?,
                patience,
                ..Terms::default()
            },
        })
    }

    /// The call that gave this batch, made again now with `upToNow`.
    pub fn again(id: &BatchId, Named { thread, platform }: Named, key: SessionKey) -> Self {
        let BatchId { batch, terms, .. } = id;
        let trigger = batch.trigger.as_ref().map(|trigger| GivenId {
            id: trigger.id.clone(),
            position: platform.position_of(&trigger.id),
        });
        Self {
            sync: SyncRequest {
                own_posts: batch.own_posts,
                triggers: posted(trigger.as_ref()),
                rechecks: batch.format.is_some(),
                ..SyncRequest::called(thread, Some(key), deadline_in(terms.patience))
            },
            platform,
            trigger,
            event: None,
            announcements: Vec::new(),
            action: None,
            exclude: batch.exclude.clone(),
            max_chars: batch.max_chars,
            keep_reasoning: batch.keep_reasoning,
            resend: batch.resend,
            include_family: batch.include_family,
            format: batch.format,
            up_to_now: true,
            settle: Duration::ZERO,
            call: None,
            terms: Terms {
                began_at: terms.began_at.or(Some(batch.at)),
                ..*terms
            },
        }
    }

    /// A hash of the asker's id, if the event has it.
    pub fn asker(&self) -> Option<u64> {
        let sender = self
            .event
            .as_ref()
            .map(|post| &post.sender)
            .or(self.action.as_ref().map(|action| &action.sender))?;
        sender
            .user
            .as_ref()
            .or(sender.bot.as_ref())
            .map(|id| author_hash(id))
    }
}

/// The trigger, if the platform can be asked for it.
fn posted(trigger: Option<&GivenId>) -> Vec<MessageId> {
    let id = trigger.map(|trigger| trigger.id.clone());
    id.into_iter().filter(|id| !id.is_of_an_action()).collect()
}

struct TurnTarget {
    named: Named,
    /// The id of the event's message.
    in_event: Option<MessageId>,
    action: Option<EventAction>,
}

/// The thread and the trigger that the call names. A given `thread` wins over the event's.
fn target(params: &BeginParams, accounts: &Accounts) -> Result<TurnTarget> {
    let named = params
        .thread
        .as_deref()
        .map(|thread| accounts.resolve(thread))
        .transpose()?;
    let platform = match (
        params
            .platform
            .as_deref()
            .map(platforms::require)
            .transpose()?,
        &named,
    ) {
        (Some(given), Some(named)) if given.key() != named.platform.key() => {
            return Err(Error::invalid(format!(
                "platform: {} is not on {}; leave platform out",
                named.thread,
                given.key()
            )));
        }
        (_, Some(named)) => named.platform,
        (Some(given), None) => given,
        (None, None) => return Err(no_thread()),
    };
    let Some(event) = &params.event else {
        return named
            .map(|named| TurnTarget {
                named,
                in_event: None,
                action: None,
            })
            .ok_or_else(no_thread);
    };

    let title = platform.profile().dialect.title;
    let action = platform.action_in(&Value::Object(event.clone())).transpose().map_err(|lacking| {
Error::invalid(format!("event: this {title} action lacks {lacking}; pass the whole event of one that was made in a conversation, or else only thread"))
})?;
    let of_action = action.as_ref().map(|action| EventTarget {
        path: action.path.clone(),
        message: action.id.clone(),
    });
    let target = of_action.or_else(|| platform.target_of(event)).ok_or_else(|| {
Error::invalid(format!("event: this is not a {title} message with its id and channel, nor a click, a command or a reaction; pass the event that woke the bot, or thread and trigger"))
})?;
    let account = &params
        .account
        .clone()
        .unwrap_or_else(|| accounts.default_on(platform.key()));
    if !is_plain_name(account) {
        return Err(Error::invalid(
            "account: a name has only letters, digits and ._-",
        ));
    }
    let named = named.unwrap_or_else(|| Named {
        thread: ThreadRef::new(platform.key(), account, &target.path),
        platform,
    });
    Ok(TurnTarget {
        named,
        in_event: Some(target.message),
        action,
    })
}

fn no_thread() -> Error {
    Error::invalid("missing field `thread`; pass thread, or platform and event")
}
