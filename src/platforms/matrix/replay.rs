//! Matrix's half of `record` and `replay`. A recording has its events in the listing's order.

use std::collections::BTreeMap;

use serde_json::{Value, json, value::RawValue};

use super::{
    BOTS, KEY, Matrix,
    disguise::MatrixDisguise,
    ids::{self, Address},
    server,
};
use crate::{
    core::{
        DEFAULT_ACCOUNT, MessageId, ThreadRef,
        json::{Json, lenient},
        time::Millis,
    },
    platforms::adapter::{
        gesture::{Gesture, Impossible, Performed},
        platform::Options,
        recording::{Disguise, FileSlot, ForeignFile, RawMessage, RecordedThread, Replay, Secrets},
        stage::{Reply, Stage, StageRequest},
        version::Versions,
    },
};

impl Replay for Matrix {
    fn id_of(&self, message: &Value) -> Option<MessageId> {
        ids::id_of(message)
    }

    fn id_at(&self, time: Millis) -> MessageId {
        MessageId::new(&format!("${time}"))
    }

    fn is_edited(&self, message: &Value) -> bool {
        ids::bundled_edit(message).is_object()
    }

    fn author_of_copy(&self, part: &Value) -> Option<(String, Millis)> {
        Some((
            part.get("event_id").and(part.scalar("sender"))?,
            ids::time_of(part),
        ))
    }

    /// It gives each room's own conversation, and each of its threads.
    fn import(&self, file: &ForeignFile) -> Vec<RecordedThread> {
        let events: Vec<Value> = file.messages.iter().map(|raw| lenient(raw).0).collect();
        let mut by_path: BTreeMap<String, Vec<Box<RawValue>>> = BTreeMap::new();
        for address in events.iter().filter_map(address_of) {
            by_path.entry(address.to_string()).or_default();
        }
        for (event, raw) in events.iter().zip(file.messages) {
            let under_it = Address::new(event.text("room_id"), Some(event.text("event_id")));
            for address in address_of(event).into_iter().chain(under_it) {
                if let Some(messages) = by_path.get_mut(&address.to_string()) {
                    messages.push(raw.clone());
                }
            }
        }
        let recorded = |(path, messages): (String, _)| {
            RecordedThread::new(self, ThreadRef::new(KEY, DEFAULT_ACCOUNT, &path), messages)
        };
        by_path.into_iter().map(recorded).collect()
    }

    fn importable(&self) -> &'static str {
        "a JSON export from Element"
    }

    fn options(&self, thread: &RecordedThread) -> Options {
        let bots = thread.channel.list(BOTS).iter().filter_map(Value::as_str);
        Options {
            lists: [(BOTS, bots.map(str::to_owned).collect())].into(),
            ..Options::default()
        }
    }

    /// The replay server counts a thread's replies itself.
    fn forget_counts(&self, _: &mut RecordedThread) {}

    fn answer(&self, stage: &mut Stage, request: &StageRequest) -> Option<Reply> {
        Some(server::answer(
            stage,
            request.path.strip_prefix("/_matrix/client/")?,
            request,
        ))
    }

    fn event_of(&self, thread: &RecordedThread, message: &RawMessage) -> Value {
        let mut event = message.value();
        if let Some((fields, address)) = event
            .as_object_mut()
            .zip(Address::parse(thread.thread.path()))
        {
            fields.insert("room_id".into(), address.room.into());
        }
        event
    }

    fn perform(
        &self,
        stage: &mut Stage,
        thread: &ThreadRef,
        gesture: &Gesture,
        _: &str,
    ) -> Result<Performed, Impossible> {
        server::perform(stage, thread, gesture)
    }

    /// An event keeps its first content, so only a version in between needs to be written anew.
    fn restate(&self, thread: &mut RecordedThread, versions: &Versions) {
        for message in &mut thread.messages {
            let mut edit = ids::bundled_edit(&message.value()).clone();
            let version = message.id.as_ref().and_then(|id| versions.get(id));
            let Some(version) = version.filter(|_| edit["content"]["m.new_content"].is_object())
            else {
                continue;
            };
            let content = &mut edit["content"]["m.new_content"];
            let mentioned: Value = version
                .mentions
                .iter()
                .map(|mention| mention.id.as_str())
                .collect();
            // A file's name is its body, unless it has a name of its own.
            if !version.text.is_empty() {
                (content["body"], content["format"]) = (version.text.as_str().into(), Value::Null);
            }
            (content["formatted_body"], content["m.mentions"]) =
                (Value::Null, json!({ "user_ids": mentioned }));
            edit["content"]["body"] = Value::Null;
            let edit = version.edited_at.map(|_| edit);
            message.change(|fields| {
                fields.insert(
                    "unsigned".into(),
                    json!({ "m.relations": { "m.replace": edit } }),
                );
            });
        }
    }

    /// The replay server has the media route, so a file keeps its address.
    fn visit_files(&self, message: &mut Value, visit: &mut dyn FnMut(FileSlot)) {
        for pointer in [
            "/content",
            "/unsigned/m.relations/m.replace/content/m.new_content",
        ] {
            let Some(content) = message.pointer_mut(pointer) else {
                continue;
            };
            let id = content.text("url").to_owned();
            if let Some(object) = content.get_mut("info").filter(|info| info.is_object()) {
                visit(FileSlot {
                    id,
                    object,
                    url_fields: &[],
                });
            }
        }
    }

    fn secrets(&self) -> Secrets {
        Secrets {
            token_pattern: r"(?-u)\b(?:syt|syr|mct|mat)_[\w-]{20,}",
            signature_parameters: &["access_token"],
            // These hold other events, whose authors may have been erased.
            fields: &["latest_event", "redacted_because"],
        }
    }

    fn disguise(&self, _: &Value) -> Box<dyn Disguise> {
        Box::new(MatrixDisguise::default())
    }
}

fn address_of(event: &Value) -> Option<Address<'_>> {
    Address::new(event.text("room_id"), ids::thread_of(event))
}
