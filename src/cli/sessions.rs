//! `history`, `reset`, `delete` and `purge`.

use super::{
    args::{Page, Scope},
    output::{self, PLACE, Report, styled},
};
use crate::{
    Threadmend,
    api::{
        reading::HistoryParams,
        sessions::{KeyParams, ResetParams},
    },
    error::Result,
    history::Boundary,
    model::{MessageId, SessionKey, ThreadRef, time},
};

pub async fn history(
    threadmend: &Threadmend,
    session_key: SessionKey,
    family: bool,
    before: Option<String>,
    page: &Page,
    scope: Scope,
) -> Result<Report> {
    let (limit, offset, include_family) = (page.limit, page.offset, Some(family));
    let history = threadmend
        .history(HistoryParams {
            session_key,
            limit,
            offset,
            include_family,
            before,
            store: scope.store,
            agent_id: scope.agent,
        })
        .await?;
    let mark = |reset: &Boundary| {
        let when = reset
            .at
            .map(|at| format!(" {}", time::local_minute(at)))
            .unwrap_or_default();
        styled(PLACE, format!("--- reset{when} ---")) + "\n"
    };
    let mut text = history
        .before
        .as_ref()
        .map(|before| format!("There are earlier messages: --before {before}\n\n"))
        .unwrap_or_default();
    for index in 0..=history.messages.len() {
        text.extend(
            history
                .resets
                .iter()
                .filter(|reset| reset.index == index)
                .map(mark),
        );
        text.extend(history.messages.get(index).map(output::message));
    }
    if history.messages.is_empty() {
        text += if family {
            "No messages.\n"
        } else {
            "No messages. --family also reads what came before a reset.\n"
        };
    }
    Ok(Report::new(&history, text))
}

pub async fn reset(
    threadmend: &Threadmend,
    session_key: SessionKey,
    thread: Option<ThreadRef>,
    after: Option<MessageId>,
) -> Result<Report> {
    let ended = threadmend
        .reset(ResetParams {
            session_key,
            thread,
            after,
        })
        .await?;
    let archive = ended
        .archived_file_name
        .as_ref()
        .map(|name| format!(" The old transcript is {name}."))
        .unwrap_or_default();
    Ok(Report::new(
        &ended,
        format!("Started session {}.{archive}\n", ended.session_id),
    ))
}

pub async fn delete(threadmend: &Threadmend, session_key: SessionKey) -> Result<Report> {
    let ended = threadmend.delete(KeyParams { session_key }).await?;
    let name = ended.archived_file_name.as_deref().unwrap_or_default();
    Ok(Report::new(
        &ended,
        format!("Archived as {name}. `threadmend purge` erases it.\n"),
    ))
}

pub async fn purge(threadmend: &Threadmend, session_key: SessionKey) -> Result<Report> {
    let purged = threadmend.purge(KeyParams { session_key }).await?;
    Ok(Report::new(
        &purged,
        format!(
            "Erased {} and {}.\n",
            output::count(purged.transcripts, "transcript"),
            output::count(purged.files, "file")
        ),
    ))
}
