//! `agents`, `list`, `search`, `show` and `index`.

use std::{
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use super::{
    args::Filter,
    output::{self, BAD, DIM, PLACE, Report, styled},
};
use crate::{
    Threadmend,
    api::reading::{ListParams, ScopeParams, SearchParams, ShowParams, Time},
    error::{Result, blocking},
    model::{text::printable_line, time::local_minute},
    recall::find,
};

pub async fn agents(threadmend: &Threadmend) -> Result<Report> {
    let found = threadmend
        .agents(ScopeParams {
            store: None,
            agent_id: None,
        })
        .await?;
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

pub async fn list(
    threadmend: &Threadmend,
    Filter {
        start,
        end,
        page,
        scope,
    }: Filter,
) -> Result<Report> {
    let (start, end) = (start.map(Time::Word), end.map(Time::Word));
    let listing = threadmend
        .list(ListParams {
            start,
            end,
            limit: page.limit,
            offset: page.offset,
            store: scope.store,
            agent_id: scope.agent,
        })
        .await?;
    index_in_background(threadmend);
    let mut text = heading(
        page.offset,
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
    threadmend: &Threadmend,
    query: String,
    Filter {
        start,
        end,
        page,
        scope,
    }: Filter,
) -> Result<Report> {
    let (start, end, names_agent) = (
        start.map(Time::Word),
        end.map(Time::Word),
        scope.agent.is_none(),
    );
    let params = SearchParams {
        query: query.clone(),
        start,
        end,
        limit: page.limit,
        offset: page.offset,
        store: scope.store,
        agent_id: scope.agent,
    };
    let found = threadmend.search(params).await?;
    index_in_background(threadmend);
    let none = format!("No matches for \"{}\".", printable_line(&query));
    let mut text = heading(
        page.offset,
        found.matches.len(),
        found.total,
        "matches",
        &none,
    );
    for hit in &found.matches {
        let (snippet, range) = (&hit.snippet, find(&hit.snippet, &query).unwrap_or(0..0));
        let snippet = [
            printable_line(&snippet[..range.start]),
            styled(BAD.bold(), &snippet[range.clone()]),
            printable_line(&snippet[range.end..]),
        ]
        .concat();
        let agent = if names_agent {
            format!("[{}] ", hit.agent_id)
        } else {
            String::new()
        };
        let time = styled(DIM, format!("[{}]", local_minute(hit.timestamp)));
        text += &format!(
            "{}:{}  {time} {agent}{}: {snippet}\n",
            styled(PLACE, &hit.path),
            hit.line,
            hit.role.as_str()
        );
    }
    Ok(Report::new(&found, text))
}

/// Building the index takes far longer than one search, so it is left to a process that outlives this one.
fn index_in_background(threadmend: &Threadmend) {
    let Some(program) = std::env::current_exe()
        .ok()
        .filter(|_| threadmend.recall.wants_index())
    else {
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

pub async fn show(
    threadmend: &Threadmend,
    place: &str,
    before: usize,
    after: usize,
) -> Result<Report> {
    let numbered = place
        .trim()
        .rsplit_once(':')
        .and_then(|(path, line)| Some((path, line.parse().ok()?)));
    let (path, line) = numbered.unwrap_or((place.trim(), 1));
    let params = ShowParams {
        path: path.to_owned(),
        line,
        before: Some(before),
        after: Some(after),
        store: None,
        agent_id: None,
    };
    let shown = threadmend.show(params).await?;
    let numbered = |message: &serde_json::Value| {
        let mark = if message["line"] == shown.line {
            ">"
        } else {
            " "
        };
        format!(
            "{} {}",
            styled(PLACE, format!("{mark}{}:", message["line"])),
            output::message(message)
        )
    };
    Ok(Report::new(
        &shown,
        shown.messages.iter().map(numbered).collect(),
    ))
}

pub async fn index(threadmend: &Threadmend) -> Result<Report> {
    let recall = threadmend.recall.clone();
    let indexed = blocking(move || recall.update_index()).await?;
    Ok(Report::new(
        &indexed,
        format!(
            "The index covers {}; {} new or changed.\n",
            output::count(indexed.transcripts, "transcript"),
            indexed.updated
        ),
    ))
}
