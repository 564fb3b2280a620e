//! The methods that read the transcripts of both stores.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Threadmend, limit};
use crate::{
    blocking::joined,
    core::{SessionKey, ThreadRef, time::Millis},
    error::{Error, Result},
    history::{
        Archive, ArchiveContent, History, HistoryPaging, Scope, SessionFilter, Sessions, StoreKind,
    },
    recall::{AgentRow, Listing, Matches, Matching, Pattern, Query, SearchTerms, Shown, When},
};

const MAX_MESSAGES: usize = 1000;
const MAX_ROWS: usize = 100_000;

/// Declares parameters that take `store` and `agentId`. serde cannot flatten into a struct that
/// refuses unknown fields.
macro_rules! scoped {
    ($(pub struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
            /// Both stores by default.
            pub store: Option<StoreKind>,
            /// All agents by default.
            #[serde(alias = "agent")]
            pub agent_id: Option<String>,
        }

        impl $name {
            fn scope(&self) -> Scope {
                Scope { store: self.store, agent: self.agent_id.clone(), ..Scope::default() }
            }
        }
    )*};
}

scoped! {
    pub struct ScopeParams {}

    pub struct SessionsParams {
        /// 100 by default.
        limit: Option<usize>,
        offset: Option<usize>,
        /// A link, or words that the session must all fit: by its key, by what was said in it and by
        /// whom, or as a day with a message.
        filter: Option<String>,
        /// Only this account's sessions.
        account: Option<String>,
    }

    pub struct ArchiveParams {
        archived_file_name: String,
        /// All messages by default.
        limit: Option<usize>,
        /// Skip this many of the oldest messages.
        offset: Option<usize>,
    }

    pub struct ListParams {
        start: Option<Time>,
        end: Option<Time>,
        /// 20 by default.
        limit: Option<usize>,
        offset: Option<usize>,
    }

    pub struct SearchParams {
        /// Text to find, in any case. It is a plain substring, not a pattern.
        query: String,
                /// Find messages that hold every word of the query, in any order.
        words: Option<bool>,
        /// Find the query as a reader sees it: across markup and line breaks, with any kind of
        /// quotation marks.
        phrase: Option<bool>,
        /// Take the query as a question or keywords, of which a match needs only some. The best come first.
        ranked: Option<bool>,
        /// Only this person's messages: an id or a part of a name, or `assistant` for the bot's own.
        author: Option<String>,
        /// Only this session's transcripts and archives: its key, or a link to its thread.
        #[serde(alias = "sessionKey")]
        session: Option<SessionKey>,
        /// Only this account's transcripts.
        account: Option<String>,
        start: Option<Time>,
        end: Option<Time>,
        /// 30 by default.
        limit: Option<usize>,
        offset: Option<usize>,
    }

    pub struct ShowParams {
        /// As recall.search or recall.list gave it.
        path: String,
        line: u32,
        /// How many messages before the line: 5 by default.
        before: Option<usize>,
        /// How many after it: 5 by default.
        after: Option<usize>,
    }
}

impl SearchParams {
    pub fn pattern(&self) -> Result<Pattern> {
        let flags = [
            (self.words, Matching::Words),
            (self.phrase, Matching::Phrase),
            (self.ranked, Matching::Ranked),
        ];
        let mut chosen = flags
            .into_iter()
            .filter(|(flag, _)| *flag == Some(true))
            .map(|(_, matching)| matching);
        match (chosen.next(), chosen.next()) {
            (matching, None) => Pattern::new(&self.query, matching.unwrap_or(Matching::Substring)),
            _ => Err(Error::invalid(
                "words cannot be combined with phrase, nor either with ranked",
            )),
        }
    }
}

/// The parameters of `chat.history`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct HistoryParams {
    /// The session's key, or a link to its thread.
    pub session_key: SessionKey,
    /// How many of the newest messages: 200 by default, at most 1000.
    pub limit: Option<usize>,
    /// Skip this many of the newest messages. Not with includeFamily.
    pub offset: Option<usize>,
    /// Also read what was said before the session's resets.
    pub include_family: Option<bool>,
    /// The `before` of an earlier result, to go further back.
    pub before: Option<String>,
    /// Both stores by default.
    pub store: Option<StoreKind>,
    /// All agents by default.
    #[serde(alias = "agent")]
    pub agent_id: Option<String>,
}

impl HistoryParams {
    /// For the newest messages of a session, with every default.
    pub fn new(session_key: SessionKey) -> Self {
        Self {
            session_key,
            limit: None,
            offset: None,
            include_family: None,
            before: None,
            store: None,
            agent_id: None,
        }
    }
}

/// 30m, 6h, 2d, 1w, 3mo, today, yesterday, 2026-03-01, 03-01 or 2026-03-01T14:00 in local time; or
/// epoch milliseconds.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a time such as \"2d\" or \"2026-03-01\", or epoch milliseconds"
)]
pub enum Time {
    Word(String),
    Epoch(Millis),
}

#[derive(Serialize, JsonSchema)]
pub struct Archives {
    pub archived: Vec<Archive>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Agents {
    pub agents: Vec<AgentRow>,
}

fn query(
    scope: Scope,
    [start, end]: [&Option<Time>; 2],
    offset: Option<usize>,
    limit: usize,
) -> Result<Query> {
    let when = |field: &str, time: &Option<Time>| match time {
        None => Ok(None),
        Some(Time::Epoch(at)) => Ok(Some(When::instant(*at))),
        Some(Time::Word(word)) => word
            .parse()
            .map(Some)
            .map_err(|error| Error::invalid(format!("{field}: {error}"))),
    };
    Ok(Query {
        scope,
        period: When::period(when("start", start)?, when("end", end)?),
        offset: offset.unwrap_or(0),
        limit,
    })
}

/// Whom the reading methods serve.
#[derive(Clone, Default)]
pub enum Readership {
    #[default]
    Operator,
    /// Of our own store, they see what that conversation's readers may.
    ReadersOf(ThreadRef),
    /// They see nothing of our own store.
    Strangers,
}

impl Threadmend {
    /// The same store, as `chat.history`, `sessions.list`, `recall.search` and `recall.show` give it
    /// to someone else.
    pub(crate) fn serving(&self, readership: Readership) -> Self {
        Self {
            readership,
            ..self.clone()
        }
    }

    /// It blocks.
    fn confine(&self, scope: Scope) -> Result<Scope> {
        let files = match &self.readership {
            Readership::Operator => return Ok(scope),
            Readership::ReadersOf(thread) => self.syncer.readable_from(thread)?,
            Readership::Strangers => Vec::new(),
        };
        Ok(scope.confined_to(&self.parts.store.agent, &files))
    }

    pub(super) async fn read_history(&self, params: HistoryParams) -> Result<History> {
        let include_family = params.include_family == Some(true);
        if include_family && params.offset.is_some() {
            return Err(Error::invalid(
                "includeFamily cannot be combined with offset",
            ));
        }
        let limit = limit(params.limit, 200, MAX_MESSAGES)?;
        let paging = HistoryPaging {
            limit,
            offset: params.offset.unwrap_or(0),
            include_family,
            before: params.before.clone(),
        };
        let scope = Scope {
            store: params.store,
            agent: params.agent_id,
            ..Scope::default()
        };
        self.blocking(move |this| {
            this.library
                .history(&params.session_key, &this.confine(scope)?, &paging)
        })
        .await
    }

    pub(super) async fn sessions(&self, params: SessionsParams) -> Result<Sessions> {
        let filter = SessionFilter::new(params.filter.as_deref().unwrap_or_default())?;
        self.sessions_by(params, filter).await
    }

    /// `filter` stands for the one in `params`.
    pub(crate) async fn sessions_by(
        &self,
        params: SessionsParams,
        mut filter: SessionFilter,
    ) -> Result<Sessions> {
        let (offset, limit) = (
            params.offset.unwrap_or(0),
            limit(params.limit, 100, MAX_ROWS)?,
        );
        self.blocking(move |this| {
            let scope = this.confine(Scope {
                account: params.account.clone(),
                ..params.scope()
            })?;
            filter.linked = this
                .library
                .linked_message(params.filter.as_deref().unwrap_or_default(), &scope)?
                .map(|linked| linked.key);
            let words = if filter.is_a_link() {
                &[]
            } else {
                &filter.words[..]
            };
            let needs_traits = filter.sorts_by_last_message || !words.is_empty();
            // On a large store each takes long, so they run side by side.
            let (all, traits) = std::thread::scope(|threads| {
                let traits =
                    needs_traits.then(|| threads.spawn(|| this.recall.describe(words, &scope)));
                (this.library.all_sessions(&scope), traits.map(joined))
            });
            filter.transcripts = traits.transpose()?.unwrap_or_default();
            this.library.page_of(all?, &scope, &filter, offset, limit)
        })
        .await
    }

    pub(crate) async fn archives(&self, params: ScopeParams) -> Result<Archives> {
        self.blocking(move |this| {
            Ok(Archives {
                archived: this.library.archives(&params.scope())?,
            })
        })
        .await
    }

    pub(crate) async fn archive(&self, params: ArchiveParams) -> Result<ArchiveContent> {
        let (offset, limit) = (
            params.offset.unwrap_or(0),
            limit(params.limit, usize::MAX, usize::MAX)?,
        );
        self.blocking(move |this| {
            this.library
                .read_archive(&params.archived_file_name, &params.scope(), offset, limit)
        })
        .await
    }

    pub(crate) async fn agents(&self, params: ScopeParams) -> Result<Agents> {
        self.blocking(move |this| {
            Ok(Agents {
                agents: this.recall.agents(&params.scope())?,
            })
        })
        .await
    }

    pub(crate) async fn list(&self, params: ListParams) -> Result<Listing> {
        let query = query(
            params.scope(),
            [&params.start, &params.end],
            params.offset,
            limit(params.limit, 20, MAX_ROWS)?,
        )?;
        self.blocking(move |this| this.recall.list(&query)).await
    }

    pub(crate) async fn search(&self, params: SearchParams) -> Result<Matches> {
        let query = query(
            Scope {
                account: params.account.clone(),
                ..params.scope()
            },
            [&params.start, &params.end],
            params.offset,
            limit(params.limit, 30, MAX_ROWS)?,
        )?;
        self.blocking(move |this| {
            let wanted = SearchTerms {
                pattern: params.pattern()?,
                author: params.author,
                session: params.session,
            };
            this.recall.search(
                &wanted,
                &Query {
                    scope: this.confine(query.scope)?,
                    ..query
                },
            )
        })
        .await
    }

    pub(crate) async fn show(&self, params: ShowParams) -> Result<Shown> {
        let [before, after] =
            [params.before, params.after].map(|count| count.unwrap_or(5).min(MAX_MESSAGES));
        self.blocking(move |this| {
            this.recall.show(
                &params.path,
                params.line,
                &this.confine(params.scope())?,
                before,
                after,
            )
        })
        .await
    }
}
