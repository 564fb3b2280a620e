//! `turn.recall`: search for a bot's model, within what the readers of its conversation may read.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Turns;
use crate::{
    core::{Author, AuthorKind, MessageId, Role, ThreadRef, text::prefix, time::Millis},
    error::Result,
    history::Scope,
    prompt::excerpts,
    recall::{Match, Matching, Pattern, Query, Recall, SearchTerms},
    transcript::{Session, SessionFile},
};

/// A longer message is cut, from a little before its first match.
const MOST_CHARS: usize = 2000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecallParams {
    /// The conversation that the answer goes to. Only what its readers may read is searched.
    pub thread: String,
    /// A question or keywords. A match needs only some of its words.
    pub query: String,
    /// 10 by default, at most 100.
    pub limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Recalled {
    /// Best first.
    pub matches: Vec<RecalledMessage>,
    /// The same as a block, to give the model as its tool's result.
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecalledMessage {
    pub thread: ThreadRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<MessageId>,
    /// Its id and name are empty for a recorded turn whose author no read has shown.
    pub author: Author,
    pub timestamp: Millis,
    pub text: String,
    #[serde(skip)]
    element: String,
}

impl Turns {
    /// It blocks.
    pub fn recall(
        &self,
        recall: &Recall,
        thread: &ThreadRef,
        query: &str,
        limit: usize,
    ) -> Result<Recalled> {
        let wanted = SearchTerms {
            pattern: Pattern::new(query, Matching::Ranked)?,
            author: None,
            session: None,
        };
        let files = self.syncer.readable_from(thread)?;
        let scope = Scope::ours(&self.store.agent).confined_to(&self.store.agent, &files);
        let found = recall.search(
            &wanted,
            &Query {
                scope,
                period: Millis::MIN..=Millis::MAX,
                offset: 0,
                limit,
            },
        )?;
        let mut matches = Vec::new();
        for hit in &found.matches {
            if let Some(file) = files.iter().find(|file| hit.path.ends_with(&file.name)) {
                matches.extend(self.read_hit(file, hit, &wanted.pattern)?);
            }
        }
        let elements: Vec<String> = matches.iter().map(|found| found.element.clone()).collect();
        Ok(Recalled {
            text: excerpts::recalled(&elements),
            matches,
        })
    }

    /// None if the message has gone since the search.
    fn read_hit(
        &self,
        file: &Arc<SessionFile>,
        hit: &Match,
        pattern: &Pattern,
    ) -> Result<Option<RecalledMessage>> {
        let read = |session: &Session| {
            let stored = session
                .state()
                .all()
                .find(|message| message.line == hit.line && message.is_shown());
            let Some(stored) = stored.filter(|stored| !stored.is_deleted()) else {
                return Ok(None);
            };
            let message = session.message(stored)?;
            let text = around_match(&excerpts::words_of(&message), pattern);
            let us = session
                .state()
                .bot()
                .filter(|_| message.role == Role::Assistant);
            let unnamed = || Author {
                id: us.map(|us| us.id.clone()).unwrap_or_default(),
                name: us.map(|us| us.name.clone()).unwrap_or_default(),
                kind: if message.role == Role::Assistant {
                    AuthorKind::Ours
                } else {
                    AuthorKind::Human
                },
                trusted: message.role == Role::Assistant,
            };
            Ok(Some(RecalledMessage {
                thread: file.header.thread.clone(),
                message_id: stored.id.clone(),
                author: message.author().cloned().unwrap_or_else(unnamed),
                timestamp: message.timestamp,
                element: excerpts::message(&message, &text, MOST_CHARS),
                text: excerpts::inert(&text, MOST_CHARS),
            }))
        };
        let in_active = self.store.read_now(&file.header.session_key, |active| {
            active
                .filter(|active| active.header().id == file.header.id)
                .map(read)
                .transpose()
        })?;
        in_active.map_or_else(|| read(&self.store.open_file(file)?), Ok)
    }
}

fn around_match(text: &str, pattern: &Pattern) -> String {
    let first = pattern.places(text).first().map_or(0, |place| place.start);
    if first < prefix(text, MOST_CHARS * 3 / 4).len() {
        return text.to_owned();
    }
    let start = text[..first]
        .char_indices()
        .rev()
        .nth(MOST_CHARS / 4)
        .map_or(0, |(at, _)| at);
    format!("...{}", &text[start..])
}
