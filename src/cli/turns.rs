//! `turns`.

use anstyle::Style;
use serde_json::json;

use super::{
    args::PageArgs,
    client::Client,
    output::{self, BAD, BOLD, Report, styled},
    threads::reason_line,
};
use crate::{
    clock::local_minute,
    core::{MessageId, SessionKey, Status},
    error::{Error, Result},
    turn::{TurnList, TurnRow, TurnShown},
};

const ROWS: usize = 30;
const NO_TURNS: &str = "No commit of this session has named a batch yet.";

fn ids(ids: &[MessageId]) -> String {
    let ids: Vec<&str> = ids.iter().map(MessageId::as_str).collect();
    if ids.is_empty() {
        "-".into()
    } else {
        ids.join(" ")
    }
}

pub async fn list(client: &Client, key: &SessionKey, page: &PageArgs) -> Result<Report> {
    let params =
        json!({ "sessionKey": key, "limit": page.limit.unwrap_or(ROWS), "offset": page.offset });
    let listed: TurnList = client.call("turns.list", params).await?;
    if listed.total == 0 {
        return Ok(Report::new(&listed, format!("{NO_TURNS}\n")));
    }
    let row = |turn: &TurnRow| {
        let is_whole =
            turn.status.is_none_or(|status| status == Status::Complete) && turn.omitted.is_empty();
        let status = turn
            .status
            .map_or_else(|| "-".into(), |status| status.to_string());
        let cells = [
            turn.turn_id.clone(),
            local_minute(turn.committed_at),
            ids(turn.trigger.as_slice()),
            status,
            turn.given.len().to_string(),
            turn.omitted.len().to_string(),
            ids(&turn.answers),
        ];
        (if is_whole { Style::new() } else { BAD }, cells)
    };
    let mut text = output::table(
        [
            "TURN",
            "COMMITTED",
            "TRIGGER",
            "READ",
            "GIVEN",
            "OMITTED",
            "ANSWERS",
        ],
        listed.turns.iter().map(row),
    );
    let shown = page.offset.unwrap_or(0).saturating_add(listed.turns.len());
    if shown < listed.total {
        text += &format!(
            "{} more; go on with --offset {shown}\n",
            listed.total - shown
        );
    }
    text += "Add a turn's id, or `last`, to see what the model was given.\n";
    Ok(Report::new(&listed, text))
}

pub async fn show(client: &Client, key: &SessionKey, mut turn_id: String) -> Result<Report> {
    if turn_id == "last" {
        let mut listed: TurnList = client
            .call("turns.list", json!({ "sessionKey": key, "limit": 1 }))
            .await?;
        turn_id = listed
            .turns
            .pop()
            .ok_or_else(|| Error::not_found("no commit of this session has named a batch yet"))?
            .turn_id;
    }
    let shown: TurnShown = client
        .call(
            "turns.show",
            json!({ "sessionKey": key, "turnId": turn_id }),
        )
        .await?;
    let turn = &shown.turn;
    let mut text = format!(
        "{}  {}",
        styled(BOLD, &turn.turn_id),
        local_minute(turn.committed_at)
    );
    text.extend(
        turn.status
            .map(|status| format!("  {}", output::status(status))),
    );
    text += &format!("\n{}", reason_line(turn.reason.as_ref()));
    for (name, list) in [
        ("trigger", turn.trigger.as_slice()),
        ("given", &turn.given),
        ("omitted", &turn.omitted),
        ("answers", &turn.answers),
    ] {
        text += &format!("  {name:8} {}\n", styled(Style::new(), ids(list)));
    }
    text.extend(
        turn.meta
            .as_ref()
            .map(|meta| format!("  meta     {}\n", styled(Style::new(), json!(meta)))),
    );
    text.push('\n');
    text += &match (&shown.conversation, shown.text.as_deref()) {
        (Some(conversation), _) => output::conversation(conversation),
        (None, Some("")) => "There was nothing to tell.\n".into(),
        (None, Some(block)) => output::indented(block),
        (None, None) => "The transcript does not say how this turn was worded.\n".into(),
    };
    Ok(Report::new(&shown, text))
}
