//! What `doctor` checks on Matrix.

use serde_json::Value;

use super::{
    api::Endpoint, homeserver::Homeserver, ids::Address, thread_list::RoomThreads, upgrades,
};
use crate::{
    core::{Reason, ThreadRef, json::Json},
    http::Context,
    platforms::adapter::source::{Finding, Outcome, Source},
};

/// The version of the specification that brought authenticated media.
const NEEDED_MINOR_VERSION: u32 = 11;

pub async fn examine(homeserver: &Homeserver, samples: &[ThreadRef], cx: &Context) -> Vec<Finding> {
    let identity = match homeserver.identity(cx).await {
        Ok(identity) => identity,
        Err(reason) => return vec![Finding::wrong(reason.message)],
    };
    let mut findings = vec![Finding::fine(format!(
        "signed in as {}",
        identity.ids.join(", ")
    ))];
    findings.push(match homeserver.get(Endpoint::Versions, cx).await {
        Ok(answer) if answer.list("versions").iter().any(is_new_enough) => {
            Finding::fine("the homeserver has threads and authenticated media")
        }
        Ok(_) => Finding::new(
            Outcome::Note,
            "the homeserver is older than Matrix 1.11, so files may not download; upgrade it",
        ),
        Err(reason) => Finding::wrong(
            reason
                .while_trying("ask for the homeserver's versions")
                .message,
        ),
    });

    let configured = homeserver.account().channels.iter().map(String::as_str);
    let sample = samples
        .first()
        .and_then(|sample| Address::parse(sample.path()));
    let mut rooms: Vec<&str> = configured
        .chain(sample.map(|address| address.room))
        .collect();
    rooms.sort_unstable();
    rooms.dedup();
    if rooms.is_empty() {
        findings.push(Finding::skipped(
            "access is not checked, for want of a room; list one in channels",
        ));
    }
    for room in rooms {
        findings.push(match probe(homeserver, room, cx).await {
            Ok(None) => Finding::fine(format!("can read {room}")),
            Ok(Some(successor)) => {
                let has_joined = homeserver.check_room(&successor, cx).await.is_ok();
                let outcome = if has_joined {
                    Outcome::Note
                } else {
                    Outcome::Wrong
                };
                Finding::new(outcome, upgrades::notice(room, &successor))
            }
            Err(reason) => Finding::wrong(reason.while_trying(format!("read {room}")).message),
        });
    }
    findings
}

fn is_new_enough(version: &Value) -> bool {
    let minor = version
        .as_str()
        .and_then(|version| version.strip_prefix("v1."));
    minor
        .and_then(|minor| minor.parse::<u32>().ok())
        .is_some_and(|minor| minor >= NEEDED_MINOR_VERSION)
}

/// Gives the room that has taken this one's place, if one has.
async fn probe(
    homeserver: &Homeserver,
    room: &str,
    cx: &Context,
) -> Result<Option<String>, Reason> {
    homeserver.check_room(room, cx).await?;
    RoomThreads::new(homeserver, room).next_page(cx).await?;
    homeserver.successor(room, cx).await
}
