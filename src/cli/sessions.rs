//! `history`, `reset`, `delete` and `purge`.

use serde_json::{Value, json};

use super::{
    args::{PageArgs, ScopeArgs},
    client::Client,
    output::{self, PLACE, Report, styled},
};
use crate::{
    api::sessions::{Ended, Purged},
    clock,
    core::SessionKey,
    core::text::count,
    error::Result,
    history::{Boundary, History},
};

pub async fn history(
    client: &Client,
    session_key: SessionKey,
    family: bool,
    before: Option<String>,
    page: &PageArgs,
    scope: ScopeArgs,
) -> Result<Report> {
    let params = json!({
        "sessionKey": session_key, "limit": page.limit, "offset": page.offset,
        "includeFamily": family, "before": before, "store": scope.store, "agentId": scope.agent,
    });
    let history: History = client.call("chat.history", params).await?;
    let mark = |reset: &Boundary| {
        let when = reset
            .at
            .map(|at| format!(" {}", clock::local_minute(at)))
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

pub async fn reset(client: &Client, params: Value) -> Result<Report> {
    let ended: Ended = client.call("sessions.reset", params).await?;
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

pub async fn delete(client: &Client, session_key: SessionKey) -> Result<Report> {
    let ended: Ended = client
        .call("sessions.delete", json!({ "sessionKey": session_key }))
        .await?;
    let name = ended.archived_file_name.as_deref().unwrap_or_default();
    Ok(Report::new(
        &ended,
        format!("Archived as {name}. `threadmend purge` erases it.\n"),
    ))
}

pub async fn purge(client: &Client, session_key: SessionKey) -> Result<Report> {
    let purged: Purged = client
        .call("sessions.purge", json!({ "sessionKey": session_key }))
        .await?;
    Ok(Report::new(
        &purged,
        format!(
            "Erased {} and {}.\n",
            count(purged.transcripts, "transcript"),
            count(purged.files, "file")
        ),
    ))
}
