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
        platform::Platform,
        recording::{Disguise, FileSlot, ForeignFile, RawMessage, RecordedThread, Replay, Secrets},
        stage::{Reply, Stage, StageRequest},
    },
};

impl Replay for Slack {
    fn id_of(&self, message: &Value) -> Option<MessageId> {
        Ts::parse(&message.scalar("ts")?).map(Ts::id)
    }

    fn id_at(&self, time: Millis) -> MessageId {
        Ts::at(self.order_at(time).unwrap_or_default()).id()
    }

    fn import(&self, file: &ForeignFile) -> Vec<RecordedThread> {
        import::threads_in(file)
    }

    fn import_archive(&self, path: &Path) -> Option<Result<Vec<RecordedThread>>> {
        (path.is_dir() || export::is_zip(path)).then(|| export::read(path))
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
        let ts = Ts::in_field(&event, "ts");
        let Some(fields) = event.as_object_mut() else {
            return event;
        };
        // When it was posted it had no replies, and a root was not yet in a thread.
        fields.retain(|key, _| !key.starts_with("reply_") && key != "latest_reply");
        match address
            .root
            .filter(|&root| Some(root) != ts || address.is_direct())
        {
            Some(root) => fields.insert("thread_ts".into(), root.to_string().into()),
            None => fields.shift_remove("thread_ts"),
        };
        fields.insert("type".into(), "message".into());
        fields.insert("channel".into(), address.channel.into());
        let is_dm = address.is_direct();
        fields.insert(
            "channel_type".into(),
            if is_dm { "im" } else { "channel" }.into(),
        );
        fields.insert("event_ts".into(), json!(message.id));
        json!({ "type": "event_callback", "team_id": server::TEAM, "api_app_id": "A0REPLAY", "event": event })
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
