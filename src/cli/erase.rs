//! `erase`.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{
    args::Erase,
    client::Client,
    output::{self, Report},
};
use crate::{
    api::erasure::EraseParams,
    core::text::{count, printable_line},
    erase::Erasure,
    error::{Error, Result},
};

pub fn describe(verb: &str, erasure: &Erasure) -> String {
    let mut parts = Vec::new();
    parts.extend(
        (erasure.messages > 0 || erasure.sessions == 0).then(|| count(erasure.messages, "message")),
    );
    parts.push(count(erasure.files, "file"));
    let unreached: String = erasure
        .unreached
        .iter()
        .map(|place| format!("  {}\n", printable_line(place)))
        .collect();
    format!(
        "{verb} {} in {}.\nOut of reach:\n{unreached}",
        parts.join(" and "),
        count(erasure.sessions, "session")
    )
}

pub async fn erase(client: &Client, args: Erase) -> Result<Report> {
    let params = |dry_run| EraseParams {
        platform: args.platform.clone(),
        account: args.account.clone(),
        user_id: args.user.clone(),
        dry_run: Some(dry_run),
    };
    if !args.yes {
        let found = with_bar(client, params(true), "Looking").await?;
        let text = describe("This would erase", &found);
        if args.dry_run {
            return Ok(Report::new(&found, text));
        }
        output::note(&format!(
            "{text}It cannot be undone, and no fetch brings their messages back. Type yes to go on:"
        ));
        let answer = BufReader::new(tokio::io::stdin())
            .lines()
            .next_line()
            .await
            .ok()
            .flatten()
            .unwrap_or_default();
        if !["yes", "y"].contains(&answer.trim().to_lowercase().as_str()) {
            return Err(Error::invalid(
                "nothing was erased; answer yes, or pass --yes",
            ));
        }
    }
    let erased = with_bar(client, params(false), "Erasing").await?;
    Ok(Report::new(&erased, describe("Erased", &erased)))
}

/// The bar draws itself only on a terminal. A remote daemon does not say how far it has got.
async fn with_bar(client: &Client, params: EraseParams, doing: &'static str) -> Result<Erasure> {
    let bar = ProgressBar::new_spinner().with_message(doing);
    bar.enable_steady_tick(Duration::from_millis(100));
    let done = match client.local() {
        None => client.call("users.erase", json!(params)).await,
        Some(threadmend) => {
            let style =
                ProgressStyle::with_template("{spinner} {msg} {wide_bar} {pos}/{len} threads");
            let bar = bar
                .clone()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            let show = move |done: usize, all: usize| {
                bar.set_length(all as u64);
                bar.set_position(done as u64);
            };
            threadmend
                .blocking(move |this| this.erase_user_now(params, &show))
                .await
        }
    };
    bar.finish_and_clear();
    done
}
