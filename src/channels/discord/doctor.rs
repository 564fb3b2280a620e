//! What `doctor` checks on Discord.

use super::{Discord, api::Endpoint, listing, missing_intent, snowflake};
use crate::{
    channels::{Call, Channel, Finding, Json, PageRequest},
    model::{MessageId, Platform, Reason, ReasonCode, ThreadRef},
};

pub async fn examine(discord: &Discord, call: &Call) -> Vec<Finding> {
    let identity = match discord.identity(call).await {
        Ok(identity) => identity,
        Err(reason) => return vec![Finding::wrong(reason.message)],
    };
    let mut findings = vec![Finding::fine(format!(
        "signed in as {} ({})",
        identity.name,
        identity.ids.join(", ")
    ))];
    findings.push(match discord.has_content_intent(call).await {
        Ok(true) => Finding::fine("has the Message Content intent"),
        Ok(false) => Finding::wrong(missing_intent().message),
        Err(reason) => Finding::wrong(format!(
            "cannot check the Message Content intent: {}",
            reason.message
        )),
    });
    for channel in discord
        .account()
        .channels
        .iter()
        .filter_map(|id| MessageId::on(Platform::Discord, id))
    {
        findings.push(match probe(discord, channel, call).await {
            Err(reason) if reason.code != ReasonCode::MissingIntent => {
                Finding::wrong(format!("cannot read {channel}: {}", reason.message))
            }
            _ => Finding::fine(format!("can read {channel}")),
        });
    }
    findings
}

/// Lists the channel's archive, which needs Read Message History, and reads one of its threads if it has any.
async fn probe(discord: &Discord, channel: MessageId, call: &Call) -> Result<(), Reason> {
    let guild = listing::guild_of(discord, channel, call).await?;
    let archived = discord
        .get(Endpoint::ArchivedThreads(channel), call)
        .await?;
    let active = discord.get(Endpoint::ActiveThreads(guild), call).await?;
    let mut threads = active
        .list("threads")
        .iter()
        .chain(archived.list("threads"));
    let thread = threads
        .find(|thread| snowflake(thread, "parent_id") == Some(channel))
        .and_then(|thread| snowflake(thread, "id"));
    match thread {
        Some(id) => {
            let request = PageRequest {
                thread: ThreadRef::new(&discord.account().name, "", id),
                after: None,
                token: None,
            };
            discord.page(&request, call).await?.gap.map_or(Ok(()), Err)
        }
        // No message has the channel's own id, so the right answer is "unknown", and a refusal means no access.
        None => match discord
            .get(
                Endpoint::Message {
                    channel,
                    id: channel,
                },
                call,
            )
            .await
        {
            Err(reason) if reason.code != ReasonCode::NotFound => Err(reason),
            _ => Ok(()),
        },
    }
}
