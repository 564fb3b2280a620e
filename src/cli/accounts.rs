//! `accounts`.

use std::io::IsTerminal;

use anstyle::Style;
use serde_json::json;

use super::{
    args::AccountAction,
    client::Client,
    erase::describe,
    output::{self, BAD, Report},
    read_input,
};
use crate::{
    api::accounts::{AccountList, AccountRow},
    core::text::decode,
    erase::Erasure,
    error::Result,
};

const MAX_INPUT_BYTES: usize = 16 << 10;

pub async fn run(client: &Client, action: Option<AccountAction>) -> Result<Report> {
    match action.unwrap_or(AccountAction::List) {
        AccountAction::List => list(client).await,
        AccountAction::Put {
            platform,
            name,
            base_url,
            self_ids,
            channels,
        } => {
            // As an argument, the token would show in the list of processes.
            if std::io::stdin().is_terminal() {
                output::note("Paste the token, and end with Enter and Ctrl-D:");
            }
            let input = read_input(MAX_INPUT_BYTES).await?;
            let params = json!({
                "platform": platform, "name": name, "token": decode(&input).unwrap_or_default(),
                "baseUrl": base_url, "selfIds": self_ids, "channels": channels,
            });
            let row: AccountRow = client.call("accounts.put", params).await?;
            Ok(Report::new(
                &row,
                format!(
                    "Saved. Its threads are named {}@{}:..., and `threadmend doctor` checks it.\n",
                    row.platform, row.name
                ),
            ))
        }
        AccountAction::Remove {
            platform,
            name,
            purge,
        } => {
            let erased: Erasure = client
                .call(
                    "accounts.remove",
                    json!({ "platform": platform, "name": name, "purge": purge }),
                )
                .await?;
            let text = if purge {
                format!("Removed. {}", describe("Erased", &erased))
            } else {
                "Removed. Its sessions stay; --purge erases them.\n".into()
            };
            Ok(Report::new(&erased, text))
        }
    }
}

async fn list(client: &Client) -> Result<Report> {
    let listed: AccountList = client.call("accounts.list", json!({})).await?;
    let row = |row: &AccountRow| {
        let from = if row.added { "accounts.put" } else { "config" };
        let reason = row
            .reason
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default();
        (
            if row.reason.is_some() {
                BAD
            } else {
                Style::new()
            },
            [
                row.platform.clone(),
                row.name.clone(),
                from.into(),
                row.status.to_string(),
                reason,
            ],
        )
    };
    let text = match listed.accounts.is_empty() {
        true => "There are no accounts. `threadmend init` sets up the first.\n".into(),
        false => output::table(
            ["PLATFORM", "NAME", "FROM", "STATUS", ""],
            listed.accounts.iter().map(row),
        ),
    };
    Ok(Report::new(&listed, text))
}
