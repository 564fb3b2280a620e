//! Slack's half of `record` and `replay`.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    Slack,
    disguise::SlackDisguise,
    export,
    ids::{Address, Ts},
    import, server,
};
use crate::{
    core::{MessageId, ThreadRef, json::Json, time::Millis},
    error::Result,
    platforms::adapter::{
        gesture::{Gesture, Impossible, Performed},
        platform::Platform,
        recording::{Disguise, FileSlot, ForeignFile, RawMessage, RecordedThread, Replay, Secrets},
        stage::{Reply, Stage, StageRequest},
        version::{TextPiece, Versions},
    },
};

impl Replay for Slack {
    fn id_of(&self, message: &Value) -> Option<MessageId> {
        Ts::parse(&message.scalar("ts")?).map(Ts::id)
    }

    fn id_at(&self, time: Millis) -> MessageId {
        Ts::at(self.order_at(time).unwrap_or_default()).id()
    }

    fn id_is_time(&self) -> bool {
        true
    }

    fn is_edited(&self, message: &Value) -> bool {
        message["edited"].is_object()
    }

    /// A forward names an `author_id`, and the root inside a broadcast a `user`.
    fn author_of_copy(&self, part: &Value) -> Option<(String, Millis)> {
        let author = part
            .first(&["author_id"])
            .or(part.get("text").and(part.first(&["user"])))?;
        Some((author.to_owned(), Ts::parse(&part.scalar("ts")?)?.time()))
    }

    fn import(&self, file: &ForeignFile) -> Vec<RecordedThread> {
        import::threads_in(file)
    }

    fn import_archive(
        &self,
        path: &Path,
        channel: Option<&str>,
    ) -> Option<Result<Vec<RecordedThread>>> {
        (path.is_dir() || export::is_zip(path)).then(|| export::read(path, channel))
    }

    fn importable(&self) -> &'static str {
        "a conversations.replies body, a Slack export"
    }

    fn is_recording_of(&self, recorded: &ThreadRef, thread: &ThreadRef) -> bool {
        let (recorded, thread) = (Address::of(recorded), Address::of(thread));
        recorded.root == thread.root
            && [thread.channel, import::UNKNOWN_CHANNEL].contains(&recorded.channel)
    }

    fn forget_counts(&self, thread: &mut RecordedThread) {
        server::forget_counts(thread);
    }

    fn answer(&self, stage: &mut Stage, request: &StageRequest) -> Option<Reply> {
        let method = request
            .path
            .strip_prefix("/api/")
            .filter(|method| !method.contains('/'))?;
        Some(server::answer(stage, method, request))
    }

    fn event_of(&self, thread: &RecordedThread, message: &RawMessage) -> Value {
        let address = Address::of(&thread.thread);
        let mut event = message.value();
        let Some((ts, fields)) = Ts::in_field(&event, "ts").zip(event.as_object_mut()) else {
            return event;
        };
        // When it was posted it had no replies, and a root was not yet in a thread.
        fields.retain(|key, _| !key.starts_with("reply_") && key != "latest_reply");
        match address
            .root
            .filter(|&root| root != ts || address.is_direct())
        {
            Some(root) => fields.insert("thread_ts".into(), root.to_string().into()),
            None => fields.shift_remove("thread_ts"),
        };
        server::envelope(address, event, ts)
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

    /// Only rich text can hold any words as they are.
    fn restate(&self, thread: &mut RecordedThread, versions: &Versions) {
        for message in &mut thread.messages {
            let edited_at = Ts::in_field(&message.value()["edited"], "ts").map(Ts::time);
            let version = message.id.as_ref().and_then(|id| versions.get(id));
            let Some(version) = version.filter(|version| edited_at > version.edited_at) else {
                continue;
            };
            let element = |piece| match piece {
                TextPiece::Text(text) => json!({ "type": "text", "text": text }),
                TextPiece::Mention(mention) => json!({ "type": "user", "user_id": mention.id }),
            };
            // The present text may mention nobody, so the recording may lack these names.
            let names = version
                .mentions
                .iter()
                .map(|mention| (mention.id.clone(), mention.name.clone()));
            std::sync::Arc::make_mut(&mut thread.names).extend(names);
            let elements: Value = version.pieces().into_iter().map(element).collect();
            let section = json!({ "type": "rich_text_section", "elements": elements });
            let escape = |text: &str| {
                text.replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
            };
            message.change(|fields| {
                fields.retain(|key, _| key != "attachments" && key != "edited");
                fields.insert("text".into(), version.with_angled_mentions(escape).into());
                fields.insert(
                    "blocks".into(),
                    json!([{ "type": "rich_text", "elements": [section] }]),
                );
                fields.extend(
                    version
                        .edited_at
                        .map(|at| ("edited".into(), json!({ "ts": self.id_at(at) }))),
                );
            });
        }
    }

    fn visit_files(&self, message: &mut Value, visit: &mut dyn FnMut(FileSlot)) {
        let files = message.get_mut("files").and_then(Value::as_array_mut);
        for object in files.into_iter().flatten() {
            if let Some(id) = object.scalar("id") {
                visit(FileSlot {
                    id,
                    object,
                    url_fields: &["url_private", "url_private_download"],
                });
            }
        }
        let attachments = message.get_mut("attachments").and_then(Value::as_array_mut);
        for forward in attachments.into_iter().flatten() {
            self.visit_files(forward, visit);
        }
    }

    fn secrets(&self) -> Secrets {
        Secrets {
            token_pattern: r"(?-u)\b(?:xox[a-z](?:\.xox[a-z])?|xapp)-[\w-]{8,}",
            signature_parameters: &["t=xox[a-z]", "pub_secret"],
            fields: &[
                "token",
                "permalink_public",
                "response_url",
                "bot_access_token",
                "interactivity_pointer",
            ],
        }
    }

    fn disguise(&self, _: &Value) -> Box<dyn Disguise> {
        Box::new(SlackDisguise::new())
    }
}
