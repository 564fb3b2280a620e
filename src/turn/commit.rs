//! `turn.commit` and `turn.record`. Each records turns and acknowledges messages, whole or not at all.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Turns,
    batch_id::BatchId,
    given::{GivenTurns, Turn, read_turns},
};
use crate::{
    accounts::{Named, label_of},
    blocking::blocking,
    clock,
    core::{
        Content, MessageId, Role, SessionKey, ThreadRef,
        batch::{Format, Trigger, TriggerAuthor},
        commit::{self, CommitRequest, GivenId, NewTurn},
        entry::{CommitKind, TurnStage},
        state::SessionState,
        text::{quoted, short_hash},
    },
    error::{Error, Result},
    transcript::{Locked, Session},
};

const MAX_META_BYTES: usize = 4096;

/// The parameters of `turn.commit`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct CommitParams {
    /// As `turn.begin` returned it.
    pub thread: String,
    /// By default the thread's name.
    pub session_key: Option<SessionKey>,
    /// Acknowledges that batch, its omitted messages and its trigger.
    pub batch_id: Option<String>,
    /// What the bot heard and said.
    pub turns: Option<Vec<Turn>>,
    /// The turns are this API's messages, tool calls and results included.
    pub format: Option<Format>,
    /// Messages to acknowledge without content, even if they are adopted later.
    pub seen: Option<Vec<String>>,
    /// Acknowledges every message up to this one.
    pub seen_through: Option<String>,
    /// Makes a commit without a batchId safe to repeat.
    pub idempotency_key: Option<String>,
    /// Let every asker's model see this turn's tool calls and results, and not only its own asker's.
    pub share: Option<bool>,
    /// The bot's own note on the turn, of up to 4 KiB. `turns.list` gives it back.
    pub meta: Option<Map<String, Value>>,
}

impl CommitParams {
    /// A commit on a thread's default session that acknowledges nothing yet.
    pub fn new(thread: impl Into<String>) -> Self {
        Self {
            thread: thread.into(),
            ..Self::default()
        }
    }

    /// The commit of a batch, with these turns.
    pub fn of(batch: &super::Begun, turns: Vec<Turn>) -> Self {
        Self {
            session_key: Some(batch.session_key.clone()),
            batch_id: Some(batch.batch_id.clone()),
            turns: Some(turns),
            ..Self::new(batch.thread.as_str())
        }
    }
}

/// The parameters of `turn.record`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct RecordParams {
    /// As `turn.begin` returned it.
    pub thread: String,
    /// By default the thread's name.
    pub session_key: Option<SessionKey>,
    /// The turn's newest batch.
    pub batch_id: String,
    /// How many turns this batch has recorded before.
    pub index: usize,
    /// What the bot has done since.
    pub turns: Vec<Turn>,
    /// The turns are this API's messages, tool calls and results included.
    pub format: Option<Format>,
    /// Messages to acknowledge without content, such as a placeholder.
    pub seen: Option<Vec<String>>,
    /// Let every asker's model see this turn's tool calls and results, and not only its own asker's.
    pub share: Option<bool>,
}

impl RecordParams {
    /// These turns, after the `index` that the batch has recorded.
    pub fn of(batch: &super::Begun, index: usize, turns: Vec<Turn>) -> Self {
        Self {
            thread: batch.thread.to_string(),
            session_key: Some(batch.session_key.clone()),
            batch_id: batch.batch_id.clone(),
            index,
            turns,
            ..Self::default()
        }
    }
}

/// The result of `turn.commit` and of `turn.record`.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Committed {
    /// The session's key.
    pub session_key: SessionKey,
    /// The session that has the commit.
    pub session_id: String,
    /// How many turns this call added.
    pub recorded: usize,
    /// The last committed turn dropped messages that no summary covers.
    pub summary_due: bool,
}

impl Turns {
    pub async fn commit(self: &Arc<Self>, params: CommitParams) -> Result<Committed> {
        self.append(params, None).await
    }

    pub async fn record(self: &Arc<Self>, params: RecordParams) -> Result<Committed> {
        let as_commit = CommitParams {
            session_key: params.session_key,
            batch_id: Some(params.batch_id),
            turns: Some(params.turns),
            format: params.format,
            seen: params.seen,
            share: params.share,
            ..CommitParams::new(params.thread)
        };
        self.append(as_commit, Some(params.index)).await
    }

    /// With an `index` it is a record, after which the turn goes on.
    async fn append(
        self: &Arc<Self>,
        params: CommitParams,
        index: Option<usize>,
    ) -> Result<Committed> {
        let named = self.accounts.resolve(&params.thread)?;
        self.check_account(&named.thread)?;
        let key = params
            .session_key
            .clone()
            .unwrap_or_else(|| SessionKey::default_for(&named.thread));
        let batch_id = params
            .batch_id
            .as_deref()
            .map(|id| BatchId::parse(id, &key, &named.thread))
            .transpose()?;
        let (account, platform) = (label_of(&named.thread), named.platform);
        let has_format = params.format.is_some();
        let mut request = blocking(move || checked_request(params, named, index)).await?;

        let (turns, session_key) = (self.clone(), key.clone());
        let write = move |locked: &mut Locked| {
            let thread = request.thread.clone();
            turns.check_account_anew(&thread)?;
            let session = Session::on(locked.session(), &thread)?;
            let state = Session::state_or_empty(session);
            if let Some(id) = &batch_id {
                id.check_session(session)?;
                if !request.is_repeat(state) {
                    request.stage = next_stage(id, state, index, request.turns.len())?;
                }
                request.batch_is_intact = id.is_intact(state);
                request.batch = Some(id.batch.clone());
            }
            turns.drop_erased(&mut request, state)?;
            if has_format {
                check_results(&mut request, state)?;
            }
            request.now = clock::now();
            request.order_now = platform.order_at(request.now);

            let older_posts =
                session.map_or_else(Vec::new, |session| posts_from_before(session, &request));
            let plan = commit::plan(state, request);
            correct_archives(locked, &older_posts)?;
            let session = locked.append(&thread, &plan.entries)?;
            let session_id = session.header().id.clone();
            let summary_due = index.is_none() && super::summaries::is_due(session);
            let state = Session::state_or_empty(locked.session());
            let is_answered = |id: &MessageId| state.is_answered(id, None);
            if let Some(id) = batch_id.filter(|_| index.is_none())
                && let Err(error) = locked.change_claims(|claims, _| {
                    claims.finish(
                        id.nonce,
                        id.batch.trigger.as_ref().map(|trigger| &trigger.id),
                        &is_answered,
                    )
                })
            {
                tracing::warn!("the turn's claim lasts until it runs out: {error}");
            }
            Ok(Committed {
                session_key,
                session_id,
                recorded: plan.recorded,
                summary_due,
            })
        };
        let committed = self.store.write(&key, write).await?;
        self.syncer.note_activity(&committed.session_id);
        if index.is_none() {
            self.metrics.count_commit(&account);
        }
        Ok(committed)
    }

    /// A turn that was running must not bring back the data of an account that has been removed.
    pub(super) fn check_account(&self, thread: &ThreadRef) -> Result<()> {
        self.accounts.of(thread).map(drop).map_err(Error::not_found)
    }

    /// Call it under the key's lock, so that a removal either finds the write or refuses it.
    pub(super) fn check_account_anew(&self, thread: &ThreadRef) -> Result<()> {
        self.accounts.refresh()?;
        self.check_account(thread)
    }

    /// Drops the turns that are too old, or that another transcript of the thread knows as erased,
    /// and the steps of a turn whose asker was erased while it ran.
    pub(super) fn drop_erased(
        &self,
        request: &mut CommitRequest,
        state: &SessionState,
    ) -> Result<()> {
        let erasures = self.eraser.erasures()?;
        let given = request
            .turns
            .iter()
            .filter(|turn| turn.role == Role::User)
            .filter_map(|turn| turn.id.as_ref());
        let unknown: Vec<_> = given
            .map(|given| given.id.clone())
            .filter(|id| state.stored(id).is_none() && !state.is_erased(id))
            .collect();
        let erased = match erasures.has_people() && !unknown.is_empty() {
            true => self
                .eraser
                .erased_among(&self.store, &request.thread, unknown)?,
            false => Vec::new(),
        };
        let is_erased = |given: &GivenId| {
            erased.contains(&given.id)
                || given
                    .position
                    .is_some_and(|position| erasures.is_expired(position.time))
        };
        request
            .turns
            .retain(|turn| !turn.id.as_ref().is_some_and(is_erased));

        let trigger = request
            .batch
            .as_ref()
            .and_then(|batch| batch.trigger.as_ref());
        let was_erased = |trigger: &Trigger| {
            let by_event =
                |author: &TriggerAuthor| erasures.covers(&request.thread, &author.id, author.time);
            state.is_erased(&trigger.id) || trigger.author.as_ref().is_some_and(by_event)
        };
        if trigger.is_some_and(was_erased) {
            request.drop_steps();
        }
        Ok(())
    }
}

/// The bot's posts among the turns that may be from before the session's reset.
fn posts_from_before(session: &Session, request: &CommitRequest) -> Vec<(MessageId, Content)> {
    let (header, state) = (session.header(), session.state());
    let is_older = |given: &&GivenId| match given.position {
        Some(position) => position.time < header.created(),
        // The id tells no time. A turn's own answer is new, so the post can be an older one only if
        // the commit has no batch, or the session knows the id already.
        None => request.batch.is_none() || state.named(&given.id).is_some(),
    };
    let posts = request
        .turns
        .iter()
        .filter(|turn| header.reset && turn.role == Role::Assistant);
    let older = |turn: &NewTurn| {
        Some((
            turn.id.as_ref().filter(is_older)?.id.clone(),
            turn.content.clone(),
        ))
    };
    posts.filter_map(older).collect()
}

fn correct_archives(locked: &mut Locked, posts: &[(MessageId, Content)]) -> Result<()> {
    if posts.is_empty() {
        return Ok(());
    }
    for file in locked
        .family()?
        .iter()
        .filter(|file| file.archival.is_some())
    {
        let correct = |archive: &Session| Ok(commit::corrections_of_copy(archive.state(), posts));
        if let Err(error) = locked.append_to(file, correct) {
            tracing::warn!("an archive lacks a correction until the next audit: {error}");
        }
    }
    Ok(())
}

/// Where the turn stands once it has `count` more turns. None if this is its only entry.
fn next_stage(
    id: &BatchId,
    state: &SessionState,
    index: Option<usize>,
    count: usize,
) -> Result<Option<TurnStage>> {
    let running = state.running(id.nonce);
    let refreshes = id.terms.refreshes;
    if running.is_some_and(|running| running.stage.refreshes > refreshes) {
        return Err(Error::conflict(
            "a refresh has replaced this batch; pass the batchId that turn.refresh gave",
        ));
    }
    let is_committed = running.is_some_and(|running| running.is_committed);
    let own_stage = running
        .map(|running| running.stage)
        .filter(|stage| stage.refreshes == refreshes);
    let recorded = own_stage.map_or(0, |stage| stage.recorded);
    match index {
        Some(_) if is_committed => Err(Error::conflict(
            "this turn has been committed; commit further turns without a batchId",
        )),
        Some(index) if index != recorded => Err(Error::conflict(format!(
            "index is {index}, but this batch has recorded {recorded} turn(s); send each step once, in order"
        ))),
        None if is_committed || running.is_none() => Ok(None),
        _ => Ok(Some(TurnStage {
            turn: id.nonce,
            refreshes,
            recorded: recorded + count,
        })),
    }
}

/// No API takes a result without its call. The call may be one that an earlier commit left open.
fn check_results(request: &mut CommitRequest, state: &SessionState) -> Result<()> {
    let tools: Vec<_> = request.turns.iter().map(NewTurn::tool_blocks).collect();
    let Some((index, id)) = state
        .calls()
        .first_stray(&tools)
        .filter(|_| !request.is_repeat(state))
    else {
        return Ok(());
    };
    // A click may approve the call of someone who has been erased since. Its result goes too.
    let trigger = request
        .batch
        .as_ref()
        .and_then(|batch| batch.trigger.as_ref());
    if state.has_erased_lines() && trigger.is_some_and(|trigger| trigger.id.is_of_an_action()) {
        request.drop_steps();
        return Ok(());
    }
    Err(Error::invalid(format!(
        "turns[{index}]: the tool result {} answers no open call of this session; commit the call before it",
        quoted(id)
    )))
}

/// Checks all that can be checked without the transcript. The caller sets the request's time and
/// batch under the lock.
fn checked_request(
    params: CommitParams,
    Named { thread, platform }: Named,
    index: Option<usize>,
) -> Result<CommitRequest> {
    if params
        .meta
        .as_ref()
        .is_some_and(|meta| json!(meta).to_string().len() > MAX_META_BYTES)
    {
        return Err(Error::invalid(
            "meta has at most 4 KiB as JSON; keep the rest in the bot's own log",
        ));
    }
    let given = params.turns.unwrap_or_default();
    let GivenTurns {
        turns,
        hash: turns_hash,
    } = read_turns(given, params.format, platform)?;

    // Two records of one batch may have the same turns, or none, so a record's receipt includes its
    // other parameters.
    let of_batch = index.map_or("batch".to_owned(), |index| {
        format!("record {index} {:?} {:?}", params.seen, params.share)
    });
    let kind = if index.is_some() {
        CommitKind::Interim
    } else {
        CommitKind::Final
    };
    let names = [
        (of_batch.as_str(), &params.batch_id),
        ("key", &params.idempotency_key),
    ];
    let receipt = |(kind, name): (&str, &Option<String>)| {
        Some(short_hash(
            format!("{kind} {turns_hash} {}", name.as_ref()?).as_bytes(),
        ))
    };
    Ok(CommitRequest {
        turns,
        seen: params
            .seen
            .iter()
            .flatten()
            .map(|id| platform.given_id("seen", id))
            .collect::<Result<_>>()?,
        seen_through: params
            .seen_through
            .map(|id| platform.given_id("seenThrough", &id))
            .transpose()?,
        receipts: names.into_iter().filter_map(receipt).collect(),
        share: params.share.unwrap_or(false),
        meta: params.meta,
        ..CommitRequest::new(kind, thread, 0)
    })
}
