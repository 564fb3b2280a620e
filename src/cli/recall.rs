//! `agents`, `list`, `search`, `show` and `index`.

use std::{
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{
    args::{FilterArgs, SearchFlags},
    client::Client,
    output::{self, BAD, DIM, PLACE, Report, styled},
};
use crate::{
    api::{
        Threadmend,
        reading::{Agents, SearchParams},
    },
    clock::local_minute,
    core::text::{count, printable_line},
    error::Result,
    history::HistoryMessage,
    recall::{Listing, Matches, Pattern, Shown},
};

impl FilterArgs {
    fn params(&self) -> Value {
        let Self {
            start,
            end,
            page,
            scope,
        } = self;
        json!({
            "start": start, "end": end, "limit": page.limit, "offset": page.offset,
            "store": scope.store, "agentId": scope.agent,
        })
    }
}

pub async fn agents(client: &Client) -> Result<Report> {
    let found: Agents = client.call("recall.agents", json!({})).await?;
    let lines: String = found
        .agents
        .iter()
        .map(|agent| {
            format!(
                "  {}  ({} session files)\n",
                agent.agent_id, agent.session_files
            )
        })
        .collect();
    Ok(Report::new(
        &found,
        if lines.is_empty() {
            "No agents found.\n".into()
        } else {
            format!("Available agents:\n{lines}")
        },
    ))
}

/// What goes before a page's lines, or stands in their place.
fn heading(offset: Option<usize>, shown: usize, total: usize, noun: &str, none: &str) -> String {
    let offset = offset.unwrap_or(0);
    match shown {
        _ if total == 0 => format!("{none}\n"),
        0 => format!("There are only {total} {noun}; lower --offset.\n"),
        _ if shown == total => String::new(),
        _ => format!(
            "Showing {}-{} of {total} {noun}\n\n",
            offset + 1,
            offset + shown
        ),
    }
}

pub async fn list(client: &Client, filter: &FilterArgs) -> Result<Report> {
    let listing: Listing = client.call("recall.list", filter.params()).await?;
    index_in_background(client);
    let mut text = heading(
        filter.page.offset,
        listing.sessions.len(),
        listing.total,
        "sessions",
        "No sessions found.",
    );
    for row in &listing.sessions {
        let times = styled(
            DIM,
            format!(
                "[{} ~ {}]",
                local_minute(row.first_at),
                local_minute(row.last_at)
            ),
        );
        text += &format!(
            "{}  {times}  {} turns  \"{}\"\n",
            styled(PLACE, &row.path),
            row.turns,
            printable_line(&row.preview)
        );
    }
    Ok(Report::new(&listing, text))
}

pub async fn search(
    client: &Client,
    query: &str,
    search: &SearchFlags,
    filter: &FilterArgs,
) -> Result<Report> {
    let mut params = filter.params();
    params["query"] = query.into();
    params["words"] = search.words.into();
    params["phrase"] = search.phrase.into();
    params["ranked"] = search.ranked.into();
    params["author"] = json!(search.author);
    params["session"] = json!(search.session);
    let wanted = SearchParams {
        query: query.into(),
        words: Some(search.words),
        phrase: Some(search.phrase),
        ranked: Some(search.ranked),
        ..SearchParams::default()
    };
    let pattern = wanted.pattern()?;
    let found: Matches = client.call("recall.search", params).await?;
    index_in_background(client);
    let none = format!("No matches for \"{}\".", printable_line(query));
    let heading = heading(
        filter.page.offset,
        found.matches.len(),
        found.total,
        "matches",
        &none,
    );
    let names_agents = filter.scope.agent.is_none();
    Ok(Report::described(found, move |found| {
        heading + &hit_lines(found, &pattern, names_agents)
    }))
}

fn hit_lines(found: &Matches, pattern: &Pattern, names_agents: bool) -> String {
    let mut text = String::new();
    for hit in &found.matches {
        let (snippet, range) = (
            &hit.snippet,
            pattern
                .places(&hit.snippet)
                .into_iter()
                .next()
                .unwrap_or(0..0),
        );
        let snippet = [
            printable_line(&snippet[..range.start]),
            styled(BAD.bold(), &snippet[range.clone()]),
            printable_line(&snippet[range.end..]),
        ]
        .concat();
        let agent = if names_agents {
            format!("[{}] ", hit.agent_id)
        } else {
            String::new()
        };
        let time = styled(DIM, format!("[{}]", local_minute(hit.timestamp)));
        text += &format!(
            "{}:{}  {time} {agent}{}: {snippet}\n",
            styled(PLACE, &hit.path),
            hit.line,
            hit.role
        );
    }
    text
}

/// Building the index takes far longer than one search, so it is left to a process that outlives
/// this one.
fn index_in_background(client: &Client) {
    let Some(threadmend) = client
        .local()
        .filter(|threadmend| threadmend.recall.wants_index())
    else {
        return;
    };
    let Ok(program) = std::env::current_exe() else {
        return;
    };
    let mut command = Command::new(program);
    command
        .arg("index")
        .env("RAYON_NUM_THREADS", "1")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    if let Some(file) = &threadmend.config().file {
        command.arg("--config").arg(file);
    }
    if let Err(error) = command.spawn() {
        tracing::debug!("the index is not updated: {error}");
    }
}

pub async fn show(client: &Client, place: &str, before: usize, after: usize) -> Result<Report> {
    let numbered = place
        .trim()
        .rsplit_once(':')
        .and_then(|(path, line)| Some((path, line.parse().ok()?)));
    let (path, line): (&str, u32) = numbered.unwrap_or((place.trim(), 1));
    let params = json!({ "path": path, "line": line, "before": before, "after": after });
    let shown: Shown = client.call("recall.show", params).await?;
    let numbered = |message: &HistoryMessage| {
        let line = message.line().unwrap_or_default();
        let mark = if line == shown.line { ">" } else { " " };
        format!(
            "{} {}",
            styled(PLACE, format!("{mark}{line}:")),
            output::message(message)
        )
    };
    Ok(Report::new(
        &shown,
        shown.messages.iter().map(numbered).collect(),
    ))
}

pub async fn index(threadmend: &Threadmend) -> Result<Report> {
    let indexed = threadmend
        .blocking(|this| this.recall.update_index())
        .await?;
    Ok(Report::new(
        &indexed,
        format!(
            "The index covers {}; {} new or changed.\n",
            count(indexed.transcripts, "transcript"),
            indexed.updated
        ),
    ))
}
