//! Which threads a gateway dispatch is about.

use serde_json::Value;

use super::{message, snowflake};
use crate::{
    channels::{Hint, Identity, Json, News},
    config::Account,
    model::{MessageId, Platform, ThreadRef},
};

pub fn hints(dispatch: &Value, account: &Account, identity: &Identity) -> Vec<Hint> {
    let data = &dispatch["d"];
    let hint = |id, news| Hint {
        thread: ThreadRef::new(&account.name, "", id),
        discoverable: false,
        news,
    };
    let news = match dispatch.text("t") {
        "MESSAGE_CREATE" => News::Posted,
        // An update without an edit time only adds a link preview.
        "MESSAGE_UPDATE"
            if data.get("edited_timestamp").is_some_and(Value::is_null)
                && !data["author"].flag("bot") =>
        {
            News::Posted
        }
        "MESSAGE_UPDATE" | "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK" => News::Revised,
        "THREAD_CREATE" | "THREAD_UPDATE" => {
            let discoverable = data
                .scalar("parent_id")
                .is_some_and(|parent| account.channels.contains(&parent));
            return snowflake(data, "id")
                .map(|id| Hint {
                    discoverable,
                    ..hint(id, News::Posted)
                })
                .into_iter()
                .collect();
        }
        _ => return Vec::new(),
    };
    let (channel, id) = (snowflake(data, "channel_id"), snowflake(data, "id"));
    let is_own_reply = message::sender(data, identity).ours && id != channel;
    let in_thread =
        channel.map(|channel| hint(channel, if is_own_reply { News::None } else { news }));
    // A starter lives in the parent channel, and its id is its thread's.
    let bulk = data
        .list("ids")
        .iter()
        .filter_map(|id| MessageId::on(Platform::Discord, id.as_str()?));
    let starters = id
        .into_iter()
        .chain(bulk)
        .filter(|_| news == News::Revised)
        .map(|id| hint(id, news));
    in_thread.into_iter().chain(starters).collect()
}
