//! What `doctor` checks on Discord.

use super::{api::Endpoint, bot::Bot, gateway, ids::Snowflake, listing, reading::missing_intent};
use crate::{
    core::{Reason, ReasonCode, SortKey, ThreadRef, channel_walk::Backward},
    http::Context,
    platforms::adapter::source::{ConversationKind, Finding, PageRequest, ReadError, Source},
};

pub async fn examine(bot: &Bot, samples: &[ThreadRef], cx: &Context) -> Vec<Finding> {
    let identity = match bot.identity(cx).await {
        Ok(identity) => identity,
        Err(reason) => return vec![Finding::wrong(reason.message)],
    };
    let mut findings = vec![Finding::fine(format!(
        "signed in as {} ({})",
        identity.name,
        identity.ids.join(", ")
    ))];
    findings.push(match bot.has_content_intent(cx).await {
        Ok(true) => Finding::fine("has the Message Content intent"),
        Ok(false) => Finding::wrong(missing_intent().message),
        Err(reason) => Finding::wrong(
            reason
                .while_trying("check the Message Content intent")
                .message,
        ),
    });
    for channel in bot
        .account()
        .channels
        .iter()
        .filter_map(|id| Snowflake::parse(id))
    {
        findings.push(finding(channel, probe_channel(bot, channel, cx).await));
    }
    match samples.first() {
        Some(sample) => findings.push(finding(sample, probe(bot, sample, cx).await)),
        None if bot.account().channels.is_empty() => findings.push(Finding::skipped(
            "permissions are not checked, for want of a channel; list one in channels",
        )),
        None => {}
    }
    if let Some(path) = &bot.gateway_attempts {
        findings.push(gateway::examine(path).await);
    }
    findings
}

/// A missing intent has a finding of its own.
fn finding(place: impl std::fmt::Display, probed: Result<(), Reason>) -> Finding {
    match probed {
        Err(reason) if reason.code != ReasonCode::MissingIntent => {
            Finding::wrong(reason.while_trying(format!("read {place}")).message)
        }
        Err(_) => Finding::skipped(format!("{place} is not checked without the intent")),
        Ok(()) => Finding::fine(format!("can read {place}")),
    }
}

/// Reads one page of a thread, a DM or a text channel.
async fn probe(bot: &Bot, thread: &ThreadRef, cx: &Context) -> Result<(), Reason> {
    let read = async {
        let conversation = bot.resolve(thread, None, cx).await?;
        let request = match conversation.kind {
            ConversationKind::Thread => PageRequest::Forward {
                after: None,
                token: None,
            },
            ConversationKind::Channel => PageRequest::Backward(Backward {
                from: SortKey::START,
                before: None,
                limit: 1,
                token: None,
            }),
        };
        bot.fetch(&conversation, &request, cx).await
    };
    match read.await {
        Ok(page) => page.defect.map_or(Ok(()), Err),
        Err(ReadError::Failed(reason) | ReadError::Gone(reason)) => Err(reason),
        Err(ReadError::Moved(_) | ReadError::Expired) => Ok(()),
    }
}

/// Lists the channel's archive, which needs Read Message History, and reads one of its threads if
/// it has any.
async fn probe_channel(bot: &Bot, channel: Snowflake, cx: &Context) -> Result<(), Reason> {
    let guild = listing::guild_of(bot, channel, cx).await?;
    let archived = bot.get(Endpoint::ArchivedThreads(channel), cx).await?;
    let active = bot.get(Endpoint::ActiveThreads(guild), cx).await?;
    let threads = [
        listing::threads_in(&active)?,
        listing::threads_in(&archived)?,
    ]
    .concat();
    let thread = threads.iter().find(|thread| thread.parent == Some(channel));
    if let Some(id) = thread.and_then(|thread| thread.id) {
        return probe(bot, &bot.account().thread(&id.to_string()), cx).await;
    }
    // No message has the channel's own id, so the right answer is "unknown", and a refusal means
    // that there is no access.
    match bot
        .get(
            Endpoint::Message {
                channel,
                id: channel,
            },
            cx,
        )
        .await
    {
        Err(reason) if reason.code != ReasonCode::NotFound => Err(reason),
        _ => Ok(()),
    }
}
