//! Discord's half of `record` and `replay`.

use serde_json::{Map, Value, json};

use super::{Discord, disguise::DiscordDisguise, export, ids::Snowflake, server};
use crate::{
    core::{
        MessageId, ThreadRef,
        json::Json,
        time::{self, Millis},
    },
    platforms::adapter::{
        gesture::{Gesture, Impossible, Performed},
        markdown,
        platform::Platform,
        recording::{Disguise, FileSlot, ForeignFile, RawMessage, RecordedThread, Replay, Secrets},
        stage::{Reply, Stage, StageRequest},
        version::Versions,
    },
};

impl Replay for Discord {
    fn id_of(&self, message: &Value) -> Option<MessageId> {
        Snowflake::in_field(message, "id").map(Snowflake::id)
    }

    fn id_at(&self, time: Millis) -> MessageId {
        MessageId::new(&self.order_at(time).unwrap_or_default().to_string())
    }

    fn is_edited(&self, message: &Value) -> bool {
        message["edited_timestamp"].is_string()
    }

    fn author_of_copy(&self, part: &Value) -> Option<(String, Millis)> {
        Some((
            part.get("author")?.scalar("id")?,
            Snowflake::in_field(part, "id")?.position().time,
        ))
    }

    fn import(&self, file: &ForeignFile) -> Vec<RecordedThread> {
        let thread = match (file.guild, file.channel) {
            (Some(guild), Some(channel)) => export::convert(guild, channel, file.messages),
            _ => export::thread_of_raw_messages(file.messages),
        };
        thread.into_iter().collect()
    }

    fn importable(&self) -> &'static str {
        "a DiscordChatExporter JSON file"
    }

    fn forget_counts(&self, thread: &mut RecordedThread) {
        server::forget_counts(thread);
    }

    fn answer(&self, stage: &mut Stage, request: &StageRequest) -> Option<Reply> {
        Some(server::answer(
            stage,
            request.path.strip_prefix("/api/v10/")?,
            request,
        ))
    }

    fn event_of(&self, thread: &RecordedThread, message: &RawMessage) -> Value {
        let mut message = message.value();
        if let Some(fields) = message.as_object_mut() {
            fields
                .entry("channel_id")
                .or_insert_with(|| thread.thread.path().into());
            if let Some(guild) = server::channel_object(thread).get("guild_id") {
                fields.insert("guild_id".into(), guild.clone());
            }
        }
        json!({ "t": "MESSAGE_CREATE", "d": message })
    }

    fn perform(
        &self,
        stage: &mut Stage,
        thread: &ThreadRef,
        gesture: &Gesture,
        origin: &str,
    ) -> Result<Performed, Impossible> {
        server::perform(stage, thread, gesture, origin)
    }

    fn restate(&self, thread: &mut RecordedThread, versions: &Versions) {
        // A forum post's title comes from its channel, and must not stand twice.
        let title = markdown::bold(thread.channel.text("name")) + "\n\n";
        for message in &mut thread.messages {
            message.change(|fields| {
                restate(fields, versions, &title);
                if let Some(Value::Object(answered)) = fields.get_mut("referenced_message") {
                    restate(answered, versions, &title);
                }
            });
        }
    }

    fn visit_files(&self, message: &mut Value, visit: &mut dyn FnMut(FileSlot)) {
        let files = message.get_mut("attachments").and_then(Value::as_array_mut);
        for object in files.into_iter().flatten() {
            if let Some(id) = object.scalar("id") {
                visit(FileSlot {
                    id,
                    object,
                    url_fields: &["url", "proxy_url"],
                });
            }
        }
        for super::uploads::ShownFile { pointer, file } in super::uploads::shown(message) {
            if let Some(object) = message.pointer_mut(&pointer) {
                visit(FileSlot {
                    id: file.id,
                    object,
                    url_fields: &["url", "proxy_url"],
                });
            }
        }
        let snapshots = message
            .get_mut("message_snapshots")
            .and_then(Value::as_array_mut);
        for forward in snapshots
            .into_iter()
            .flatten()
            .filter_map(|snapshot| snapshot.get_mut("message"))
        {
            self.visit_files(forward, visit);
        }
        if let Some(starter) = message.get_mut("referenced_message") {
            self.visit_files(starter, visit);
        }
    }

    fn secrets(&self) -> Secrets {
        Secrets {
            token_pattern: r"(?-u)\b[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
            signature_parameters: &["hm"],
            fields: &["token"],
        }
    }

    fn disguise(&self, recording: &Value) -> Box<dyn Disguise> {
        Box::new(DiscordDisguise::new(recording))
    }
}

fn restate(message: &mut Map<String, Value>, versions: &Versions, title: &str) {
    let text_in = |key: &str| message.get(key).and_then(Value::as_str);
    let edited_at = text_in("edited_timestamp").and_then(time::parse_iso);
    let version = text_in("id").and_then(|id| versions.get(&MessageId::new(id)));
    let Some(version) = version.filter(|version| edited_at > version.edited_at) else {
        return;
    };
    let text = version.with_angled_mentions(str::to_owned);
    let mentions = version
        .mentions
        .iter()
        .map(|mention| json!({ "id": mention.id, "username": mention.name }));
    message.insert(
        "content".into(),
        text.strip_prefix(title).unwrap_or(&text).into(),
    );
    message.insert("mentions".into(), mentions.collect());
    message.insert(
        "edited_timestamp".into(),
        version.edited_at.map(time::iso).into(),
    );
    // The text has what these showed.
    message.insert("embeds".into(), json!([]));
    message.shift_remove("components");
}
