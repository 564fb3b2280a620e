//! `summary.begin` and `summary.commit`. The bot's model writes a summary, and we keep track of which
//! messages it covers.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Turns,
    params::{CONVERSATION_CHARS, check_max_chars, claim_time},
};
use crate::{
    blocking::blocking,
    core::{
        Seq, SessionKey,
        entry::{Entry, SummaryEntry},
        erasure::Erasures,
        state::{Checkpoint, MessageState},
    },
    error::{Error, Result},
    prompt::excerpts,
    transcript::{Locked, Session},
};

const MAX_SUMMARY_CHARS: usize = 8000;
/// One summary takes in at most this many further messages, which bounds its id.
const MOST_MESSAGES: usize = 2000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SummaryBeginParams {
    pub session_key: SessionKey,
    /// The most characters of `text`, at least 1000: by default 100000.
    pub max_chars: Option<usize>,
    /// For this long, or until the commit, other calls with `claimMs` get nothing.
    pub claim_ms: Option<u64>,
}

/// It is empty unless a summary is due.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SummaryBegun {
    /// Pass it to `summary.commit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_id: Option<String>,
    /// The summary so far, and the oldest dropped messages that it does not cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SummaryCommitParams {
    pub session_key: SessionKey,
    /// As `summary.begin` gave it.
    pub summary_id: String,
    /// What the model made of that call's text, in up to 8000 characters.
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SummaryCommitted {
    /// There are more dropped messages that no summary covers.
    pub summary_due: bool,
}

/// A `summaryId` carries all that `summary.commit` needs, so that `summary.begin` stores nothing.
#[derive(Serialize, Deserialize)]
struct SummaryId {
    session_id: String,
    checkpoint: Checkpoint,
    previous: Option<Seq>,
    covers: Vec<Seq>,
    /// An erasure takes forwards out of other people's messages, which do not count as changed.
    erased_people: u64,
}

impl SummaryId {
    fn encode(&self) -> Result<String> {
        Ok(URL_SAFE_NO_PAD.encode(postcard::to_stdvec(self).map_err(Error::unexpected)?))
    }

    fn decode(text: &str) -> Result<Self> {
        let id = URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|bytes| postcard::from_bytes(&bytes).ok());
        id.ok_or_else(|| {
            Error::invalid("summaryId is malformed; pass it exactly as summary.begin gave it")
        })
    }
}

fn claim_on(key: &SessionKey) -> String {
    format!("summary {key}")
}

pub fn is_due(session: &Session) -> bool {
    session.state().unsummarized().next().is_some()
}

impl Turns {
    pub async fn begin_summary(
        self: &Arc<Self>,
        params: SummaryBeginParams,
    ) -> Result<SummaryBegun> {
        let max_chars = check_max_chars(params.max_chars.unwrap_or(CONVERSATION_CHARS))?;
        let claim = params.claim_ms.map(claim_time).transpose()?;
        let (turns, key) = (self.clone(), params.session_key);
        blocking(move || {
            turns.eraser.catch_up()?;
            turns.store.read_now(&key, |session| {
                let session = session.ok_or_else(|| key.unknown())?;
                let is_ours = || {
                    claim.map_or(Ok(true), |claim| {
                        turns.summary_claims.raise(&claim_on(&key), claim)
                    })
                };
                if is_due(session) && is_ours()? {
                    text_to_summarize(session, max_chars, &turns.eraser.erasures()?)
                } else {
                    Ok(SummaryBegun::default())
                }
            })
        })
        .await
    }

    pub async fn commit_summary(
        self: &Arc<Self>,
        params: SummaryCommitParams,
    ) -> Result<SummaryCommitted> {
        let id = SummaryId::decode(&params.summary_id)?;
        if params.text.trim().is_empty() || params.text.chars().count() > MAX_SUMMARY_CHARS {
            return Err(Error::invalid(format!(
                "text must have 1 to {MAX_SUMMARY_CHARS} characters; cut it, or ask the model for less"
            )));
        }
        let (turns, key) = (self.clone(), params.session_key.clone());
        let summary = SummaryEntry {
            previous: id.previous,
            covers: id.covers,
            as_of: id.checkpoint.seq,
            text: params.text,
        };
        let eraser = self.eraser.clone();
        blocking(move || eraser.catch_up()).await?;
        let write = move |locked: &mut Locked| {
            let session = locked.session().ok_or_else(|| key.unknown())?;
            let (thread, state) = (session.header().thread.clone(), session.state());
            turns.check_account_anew(&thread)?;
            turns.summary_claims.lower(&claim_on(&key))?;
            let is_same_session =
                session.header().id == id.session_id && state.passes_through(id.checkpoint);
            let is_repeat = state.summaries().current().is_some_and(|current| {
                (current.previous, current.as_of) == (summary.previous, summary.as_of)
            });
            let erased_people = turns.eraser.erasures()?.hash_of_people();
            let session = match is_same_session {
                true if is_repeat => session,
                true if state.accepts_summary(&summary) && erased_people == id.erased_people => {
                    locked.append(&thread, &[Entry::Summary(summary)])?
                }
                _ => {
                    return Err(Error::conflict(
                        "the session or one of those messages has changed meanwhile; call summary.begin again",
                    ));
                }
            };
            Ok(SummaryCommitted {
                summary_due: is_due(session),
            })
        };
        self.store.write(&params.session_key, write).await
    }
}

fn text_to_summarize(
    session: &Session,
    max_chars: usize,
    erasures: &Erasures,
) -> Result<SummaryBegun> {
    let state = session.state();
    let previous = state.summaries().current().map(|summary| summary.entry);
    let so_far = previous.map(|entry| session.summary(entry)).transpose()?;
    let mut text = so_far
        .and_then(|so_far| excerpts::summary(&so_far, max_chars / 2))
        .unwrap_or_default();
    let mut room = max_chars - text.chars().count();
    let due: Vec<&MessageState> = state.unsummarized().collect();
    let mut covers = Vec::new();
    for stored in due.into_iter().rev().take(MOST_MESSAGES) {
        let message = session.message(stored)?;
        let words = excerpts::words_of(&message);
        if !words.is_empty() {
            let element = format!("\n{}", excerpts::message(&message, &words, max_chars / 4));
            let Some(left) = room.checked_sub(element.chars().count()) else {
                break;
            };
            room = left;
            text += &element;
        }
        covers.extend(stored.since);
    }
    let id = SummaryId {
        session_id: session.header().id.clone(),
        checkpoint: state.checkpoint(),
        previous,
        covers,
        erased_people: erasures.hash_of_people(),
    };
    Ok(SummaryBegun {
        summary_id: Some(id.encode()?),
        text: Some(text.trim_start().to_owned()),
    })
}
