//! A bot's turn: what it has not seen, the claim on answering, the commit, and the record of it.

mod actions;
mod batch_id;
mod begin;
mod claims;
mod commit;
mod family;
mod given;
mod inheritance;
mod offer;
mod params;
mod past;
mod pending;
mod recall;
mod refresh;
mod summaries;

use std::sync::Arc;

#[cfg(test)]
pub use batch_id::BatchId;
pub use begin::Begun;
pub use claims::{ClaimParams, Claimed};
pub use commit::{CommitParams, Committed, RecordParams};
pub use given::{MAX_TURNS, Turn};
pub use params::BeginParams;
pub use past::{TurnList, TurnRow, TurnShown};
pub use pending::PendingCall;
pub use recall::{RecallParams, Recalled};
pub use refresh::{RefreshParams, Refreshed};
pub use summaries::{SummaryBeginParams, SummaryBegun, SummaryCommitParams, SummaryCommitted};

use parking_lot::Mutex;

use crate::{
    accounts::Accounts,
    board::Board,
    cache::Cache,
    config::Settings,
    core::Post,
    erase::Eraser,
    files::Files,
    media::Media,
    metrics::Metrics,
    recent::Recent,
    sync::{Parts, Syncer},
    transcript::Store,
};

const MOST_BOT_TRIGGERS: usize = 1000;
const MOST_BOT_TRIGGER_BYTES: usize = 4 << 20;

pub struct Turns {
    settings: Arc<Settings>,
    eraser: Arc<Eraser>,
    store: Arc<Store>,
    files: Arc<Files>,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
    accounts: Arc<Accounts>,
    syncer: Arc<Syncer>,
    media: Media,
    /// A flag for each session that a replica is summarizing. If one is lost, the model is only
    /// called twice.
    summary_claims: Box<dyn Board>,
    /// The events of the latest turns that another bot has triggered, by each turn's nonce. The
    /// admission rule may keep such a message out of the transcript, and a refresh needs it again.
    bot_triggers: Mutex<Recent<u64, Post>>,
}

impl Turns {
    pub fn new(parts: Parts, syncer: Arc<Syncer>) -> Self {
        Self {
            media: Media::new(&parts.settings.get().data_dir),
            summary_claims: parts.storage.board(),
            bot_triggers: Mutex::new(Recent::new(MOST_BOT_TRIGGERS, MOST_BOT_TRIGGER_BYTES)),
            settings: parts.settings,
            eraser: parts.eraser,
            store: parts.store,
            files: parts.files,
            cache: parts.cache,
            metrics: parts.metrics,
            accounts: parts.accounts,
            syncer,
        }
    }
}
