//! `turn.commit`: records turns and acknowledges messages, whole or not at all.

use std::collections::{BTreeSet, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{batch_id::BatchId, check_ids};
use crate::{
    backfill::Backfill,
    error::{Error, Result},
    model::{
        Message, MessageId, Origin, Role, SessionKey, ThreadRef,
        text::short_hash,
        text_block, text_of,
        time::{self, Millis},
    },
    transcript::{Commit, Entry, Held, Knowledge, Ledger, Locked, Note},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CommitParams {
    pub thread: ThreadRef,
    pub session_key: Option<SessionKey>,
    /// Acknowledges that batch, its omitted messages and its trigger.
    pub batch_id: Option<String>,
    pub turns: Option<Vec<Turn>>,
    /// Messages to acknowledge without content, even if they are adopted later.
    pub seen: Option<Vec<MessageId>>,
    /// Acknowledges every message up to this one.
    pub seen_through: Option<MessageId>,
    /// Makes a commit without a batchId safe to repeat.
    pub idempotency_key: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Turn {
    role: Role,
    content: Content,
    message_id: Option<MessageId>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "content is a string or an array of blocks")]
enum Content {
    Text(String),
    Blocks(Vec<serde_json::Map<String, Value>>),
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Committed {
    pub session_key: SessionKey,
    pub session_id: String,
    /// How many turns this call added.
    pub recorded: usize,
}

pub async fn commit(backfill: &Backfill, params: CommitParams) -> Result<Committed> {
    check(&params)?;
    let batch = params.batch_id.as_deref().map(BatchId::parse).transpose()?;
    let key = params
        .session_key
        .clone()
        .unwrap_or_else(|| SessionKey::default_for(&params.thread));
    let session_key = key.clone();
    let write = move |locked: &mut Locked| {
        let thread = params.thread.clone();
        let active = locked.session_on(&thread)?.map(|session| session.header());
        batch
            .as_ref()
            .map(|batch| batch.check(&session_key, &thread, active))
            .transpose()?;
        let entries = plan(locked.ledger(), batch.as_ref(), params, time::now());
        let session_id = locked.append(&thread, &entries)?.header().id.clone();
        Ok(Committed {
            session_key,
            session_id,
            recorded: entries.len().saturating_sub(1),
        })
    };
    let committed = backfill.store.with(&key, write).await?;
    backfill.note_activity(&committed.session_id, time::now());
    Ok(committed)
}

fn check(params: &CommitParams) -> Result<()> {
    let turns = params.turns.as_deref().unwrap_or_default();
    check_ids(
        "seen",
        &params.thread,
        params.seen.iter().flatten().copied(),
    )?;
    check_ids("seenThrough", &params.thread, params.seen_through)?;
    let mut ids = HashSet::new();
    for (index, turn) in turns.iter().enumerate() {
        check_ids(
            &format!("turns[{index}].messageId"),
            &params.thread,
            turn.message_id,
        )?;
        if let Some(id) = turn.message_id.filter(|&id| !ids.insert(id)) {
            return Err(Error::invalid(format!(
                "turns[{index}].messageId: {id} stands twice; give each turn its own id, or none"
            )));
        }
        let is_typed = |block: &serde_json::Map<String, Value>| match block
            .get("type")
            .and_then(Value::as_str)
        {
            Some("text") => block.get("text").is_some_and(Value::is_string),
            kind => kind.is_some(),
        };
        if matches!(&turn.content, Content::Blocks(blocks) if !blocks.iter().all(is_typed)) {
            return Err(Error::invalid(format!(
                "turns[{index}].content: each block needs a type, and a text block its text"
            )));
        }
    }
    Ok(())
}

/// The turns to record and then the commit entry, or nothing if the commit is a repeat.
fn plan(ledger: &Ledger, batch: Option<&BatchId>, params: CommitParams, now: Millis) -> Vec<Entry> {
    let mut turns = params.turns.unwrap_or_default();
    let turns_hash = turns_hash(&turns);
    let names = [
        ("batch", &params.batch_id),
        ("key", &params.idempotency_key),
    ];
    let receipt = |(kind, name): (&str, &Option<String>)| {
        Some(short_hash(
            format!("{kind} {turns_hash} {}", name.as_ref()?).as_bytes(),
        ))
    };
    let mut commit = Commit {
        receipts: names.into_iter().filter_map(receipt).collect(),
        ..Commit::default()
    };
    if commit
        .receipts
        .iter()
        .any(|&receipt| ledger.has_receipt(receipt))
    {
        turns.clear();
        commit.receipts.clear();
    }
    turns.retain(|turn| {
        turn.message_id
            .and_then(|id| ledger.held(id))
            .is_none_or(|held| !held.recorded)
    });

    // After a restore from backup the batch cannot be worked out again, so it acknowledges its trigger alone.
    let offered_at = batch
        .filter(|batch| ledger.extends(batch.position))
        .map(|batch| batch.position.lines);
    let changed_since = |held: &Held| {
        !held.ours
            && held.changed > held.since
            && offered_at.is_some_and(|lines| held.changed > lines)
    };
    for (id, held) in ledger.unsettled() {
        if batch.is_some_and(|batch| batch.covers(id))
            && offered_at.is_some_and(|lines| held.since <= lines)
        {
            match held.knowledge {
                Knowledge::Unseen if changed_since(held) => commit.outdated.push(id),
                // The batch left this deletion out, because no turn that had seen the message was committed yet.
                Knowledge::Outdated if held.deleted && Some(held.known_since) > offered_at => {}
                _ if held.is_pending() && !changed_since(held) => commit.carried.push(id),
                _ => {}
            }
        }
    }

    let trigger = batch.and_then(|batch| batch.trigger);
    let named: BTreeSet<MessageId> = params.seen.into_iter().flatten().chain(trigger).collect();
    // Naming a message a second time must not swallow a change that the bot has not been told of.
    commit.seen = named
        .into_iter()
        .filter(|&id| !ledger.is_direct(id))
        .collect();
    commit.seen_through = params
        .seen_through
        .filter(|&through| Some(through) > ledger.seen_through());
    let recorded = turns
        .iter()
        .filter(|turn| turn.role == Role::User)
        .filter_map(|turn| turn.message_id);
    for id in commit
        .seen
        .iter()
        .copied()
        .chain(recorded)
        .collect::<BTreeSet<_>>()
    {
        let is_news = |held: &Held| match held.knowledge {
            Knowledge::Unseen => held.deleted || changed_since(held),
            Knowledge::Outdated => !commit.carried.contains(&id),
            Knowledge::Current => false,
        };
        if ledger.held(id).is_some_and(is_news) {
            commit.outdated.push(id);
        }
    }

    let is_first = !ledger.has_commit();
    let mut entries: Vec<Entry> = turns
        .into_iter()
        .map(|turn| turn.into_entry(&params.thread, now))
        .collect();
    if is_first || !entries.is_empty() || commit != Commit::default() {
        entries.push(Entry::Commit(commit));
    }
    entries
}

/// The same for the same turns, whatever the order of their blocks' fields.
fn turns_hash(turns: &[Turn]) -> u64 {
    let mut value = serde_json::to_value(turns).unwrap_or_default();
    value.sort_all_objects();
    short_hash(value.to_string().as_bytes())
}

impl Turn {
    fn into_entry(self, thread: &ThreadRef, now: Millis) -> Entry {
        let content = match self.content {
            Content::Text(text) => vec![text_block(&text)],
            Content::Blocks(blocks) => blocks.into_iter().map(Value::Object).collect(),
        };
        let note = Note {
            text: short_hash(text_of(&content).trim().as_bytes()),
            in_commit: true,
            ..Note::default()
        };
        let origin = self
            .message_id
            .map(|id| Origin::recorded(thread.clone(), id));
        Entry::Message(
            Message {
                role: self.role,
                timestamp: self.message_id.map_or(now, MessageId::time),
                content,
                origin,
            },
            note,
        )
    }
}
