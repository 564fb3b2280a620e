//! What the bot was told in each turn. It is worked out from the transcript, which stores no
//! prompt.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Turns, begin::ModelMessage};
use crate::{
    blocking::blocking,
    core::{
        MessageId, Reason, SessionKey, Status,
        batch::Batch,
        entry::Commit,
        state::{CommittedTurn, SessionState},
        text::quoted,
        time::Millis,
    },
    error::{Error, Result},
    platforms,
    prompt::{
        Inliner, MessageReader,
        conversation::{self, ConversationRequest, Cutting},
    },
    transcript::{Session, Store},
};

/// How long `turns.show` waits for documents whose text the cache has lost.
const TIME_FOR_FILES: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TurnList {
    /// Newest first.
    pub turns: Vec<TurnRow>,
    pub total: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnRow {
    pub turn_id: String,
    pub committed_at: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<MessageId>,
    /// How the read before the turn went. The first release did not record it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The messages that the batch told.
    pub given: Vec<MessageId>,
    /// Those that its budget left out.
    pub omitted: Vec<MessageId>,
    /// How many messages its budget left out, acknowledged ones included.
    pub dropped: usize,
    /// The recorded assistant turns that have an id.
    pub answers: Vec<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Map<String, Value>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TurnShown {
    #[serde(flatten)]
    pub turn: TurnRow,
    /// As `turn.begin` gave it, but for what has been deleted since. There is none for a turn that
    /// the first release began, or whose messages a restored backup lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The same for the conversation, if the turn asked for one. Pictures are only named.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<ModelMessage>>")]
    pub conversation: Option<Vec<Value>>,
    /// The messages that the transcript held then, and that have been edited or deleted since.
    #[serde(default, rename = "changedSince")]
    pub changed_since: Vec<MessageId>,
    /// People's messages that stand before its answer, and that came too late for it or were not
    /// read.
    #[serde(default)]
    pub unseen: Vec<MessageId>,
    /// The messages that its budget left out, acknowledged ones included.
    #[serde(default, rename = "droppedIds")]
    pub dropped_ids: Vec<MessageId>,
    /// An earlier turn for its trigger had recorded steps, and was never committed.
    #[serde(default)]
    pub resumed: bool,
}

impl TurnRow {
    fn new(turn: &CommittedTurn, commit: Commit, state: &SessionState) -> Self {
        let Commit {
            mut carried,
            mut omitted,
            batch,
            meta,
            ..
        } = commit;
        let left_out: HashSet<&MessageId> = omitted.iter().collect();
        carried.retain(|id| !left_out.contains(id) && !state.is_erased(id));
        omitted.retain(|id| !state.is_erased(id));
        let batch = batch.unwrap_or_default();
        let dropped = match batch.cut {
            Some(_) => batch.dropped.unwrap_or_else(|| state.dropped_by(&batch)),
            None => omitted.len(),
        };
        let Batch {
            trigger, reading, ..
        } = batch;
        Self {
            dropped,
            turn_id: turn.id.clone(),
            committed_at: turn.committed_at,
            trigger: trigger
                .map(|trigger| trigger.id)
                .filter(|id| !state.is_erased(id)),
            status: reading.as_ref().map(|reading| reading.status),
            reason: reading.and_then(|reading| reading.reason),
            given: carried,
            omitted,
            answers: turn.answers.clone(),
            meta,
        }
    }
}

impl Turns {
    pub async fn list(&self, key: SessionKey, offset: usize, limit: usize) -> Result<TurnList> {
        let eraser = self.eraser.clone();
        blocking(move || eraser.catch_up()).await?;
        let unknown = key.unknown();
        let list = move |session: Option<&Session>| {
            let session = session.ok_or(unknown)?;
            let turns = session.state().turns();
            let rows = turns
                .iter()
                .rev()
                .skip(offset)
                .take(limit)
                .map(|turn| Ok(TurnRow::new(turn, session.commit(turn)?, session.state())));
            Ok(TurnList {
                turns: rows.collect::<Result<_>>()?,
                total: turns.len(),
            })
        };
        self.store.read(&key, list).await
    }

    /// A turn of the active session, or of an earlier one under the same key.
    pub async fn show(
        self: &Arc<Self>,
        store: Arc<Store>,
        key: SessionKey,
        turn_id: String,
    ) -> Result<TurnShown> {
        let turns = self.clone();
        blocking(move || {
            turns.eraser.catch_up()?;
            let family =
                store.catalog(|catalog| catalog.checked_family(&key).map(<[_]>::to_vec))??;
            if family.is_empty() {
                return Err(key.unknown());
            }
            for file in family.iter().rev() {
                let show = |session: &Session| {
                    let turn = session
                        .state()
                        .turns()
                        .iter()
                        .rfind(|turn| turn.id == turn_id);
                    turn.map(|turn| turns.show_in(session, turn)).transpose()
                };
                let shown = match file.archival {
                    None => store.read_now(&key, |session| session.map_or(Ok(None), show))?,
                    Some(_) => show(&store.open_file(file)?)?,
                };
                if let Some(shown) = shown {
                    return Ok(shown);
                }
            }
            Err(Error::not_found(format!(
                "the session has no turn {}; turns.list shows the ids",
                quoted(&turn_id)
            )))
        })
        .await
    }

    fn show_in(&self, session: &Session, turn: &CommittedTurn) -> Result<TurnShown> {
        let commit = session.commit(turn)?;
        let batch = commit
            .batch
            .clone()
            .filter(|batch| batch.reading.is_some() && commit.as_of.is_some());
        let messages: Vec<_> = session.state().history().collect();
        let end = messages.iter().position(|message| match turn.first_answer {
            Some(answer) => message.index == answer,
            None => message.id.is_some() && message.id == turn.trigger,
        });
        let omitted: HashSet<&MessageId> = commit.omitted.iter().collect();
        let earlier = messages[..end.unwrap_or(0)]
            .iter()
            .filter(|message| message.id.as_ref().is_some_and(|id| !omitted.contains(id)));
        let unseen = earlier
            .filter(|message| turn.lacked(&commit, message))
            .filter_map(|message| message.id.clone());
        let mut shown = TurnShown {
            unseen: unseen.collect(),
            dropped_ids: match commit.batch.as_ref().filter(|batch| batch.cut.is_some()) {
                Some(batch) => session.state().dropped_ids(batch),
                None => commit
                    .omitted
                    .iter()
                    .filter(|id| !session.state().is_erased(id))
                    .cloned()
                    .collect(),
            },
            resumed: commit.batch.as_ref().is_some_and(|batch| batch.resumed),
            turn: TurnRow::new(turn, commit, session.state()),
            text: None,
            conversation: None,
            changed_since: Vec::new(),
        };
        let Some(batch) = batch else { return Ok(shown) };

        let changed = messages
            .iter()
            .filter(|message| batch.knew_of(message) && message.delivery.changed > batch.at);
        shown.changed_since = changed.filter_map(|message| message.id.clone()).collect();

        let state = session.state_at(batch.at)?;
        let has_replies = platforms::has_replies(&session.header().thread);
        let reader = MessageReader {
            session: Some(session),
            state: &state,
            has_replies,
        };
        shown.text = Some(
            self.text_block(reader, &batch, &state.offered(&batch), None)?
                .block
                .text,
        );
        if let Some(format) = batch.format {
            let request = ConversationRequest {
                reader,
                inliner: &Inliner::new(&self.files, &self.media, Instant::now() + TIME_FOR_FILES),
                batch: &batch,
                format,
                max_images: 0,
                event: None,
                cutting: Cutting::AsRecorded,
            };
            shown.conversation = Some(conversation::build(&request)?.messages);
        }
        Ok(shown)
    }
}
