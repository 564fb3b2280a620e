//! The demo: the real code on bundled threads. It reports what that code did.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Recording, ReplayServer, Scratch, scratch};
use crate::{
    api::{Threadmend, threads::ExplainParams},
    clock,
    config::Config,
    core::{SessionKey, ThreadRef, admit::Admission},
    error::{Error, IoContext, Result},
    platforms::{self, recording::RecordedThread},
    sync::Explained,
};

const THREADS: &str = include_str!("demo-threads.json");
const CHART: &[u8] = include_bytes!("demo-chart.png");
/// How many of the first thread's messages are there before the downtime.
const BEFORE_DOWNTIME: usize = 4;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Story {
    /// The verdicts on the thread as the bot left it.
    pub first_sight: Explained,
    /// What `turn.begin` gave after the restart, and what it cost.
    pub recovered: String,
    /// The whole conversation of the same turn, as Anthropic's API takes it.
    pub conversation: Vec<Value>,
    pub pages_after_restart: usize,
    pub adopted_without_cache: u64,
    pub history_len: usize,
    pub history_is_same: bool,
}

pub struct Demo {
    pub config: Config,
    server: ReplayServer,
    threads: Vec<RecordedThread>,
    pub scratch: Scratch,
}

/// The bundled threads, moved in time so that they ended a few minutes ago.
fn threads() -> Result<Vec<RecordedThread>> {
    let start = clock::now() - 3 * 3_600_000;
    // `$slack12` is the id of a message that is posted there twelve minutes after the start.
    let placeholder = regex::Regex::new(r"\$([a-z]+)([0-9]+)").map_err(Error::unexpected)?;
    let json = placeholder.replace_all(THREADS, |found: &regex::Captures| {
        let time = start + found[2].parse::<i64>().unwrap_or(0) * 60_000;
        platforms::named(&found[1])
            .map(|platform| platform.replay().id_at(time).to_string())
            .unwrap_or_default()
    });
    let files: Vec<Value> = serde_json::from_str(&json).map_err(Error::unexpected)?;
    let recordings = files
        .iter()
        .map(|file| Recording::parse(file.to_string().as_bytes()))
        .collect::<Result<Vec<_>>>()?;
    Ok(recordings
        .into_iter()
        .flat_map(|recording| recording.threads)
        .collect())
}

impl Demo {
    pub async fn new() -> Result<Self> {
        let (server, recording) = (ReplayServer::start(0).await?, Recording::of(threads()?));
        let scratch = Scratch::new(&server, &recording, Admission::default()).await?;
        Ok(Self {
            config: scratch.config.clone(),
            server,
            threads: recording.threads,
            scratch,
        })
    }

    /// Serves the first `messages` messages of the bundled thread at this index.
    fn play(&self, thread: usize, messages: usize) -> ThreadRef {
        let mut recorded = self.threads[thread].clone();
        recorded.messages.truncate(messages);
        self.server.play(Recording::of(vec![recorded]));
        self.threads[thread].thread.clone()
    }

    fn id(&self, thread: usize, message: usize) -> Value {
        json!(self.threads[thread].messages[message].id)
    }

    /// A new process, as far as the code can tell.
    fn restart(&self) -> Threadmend {
        Threadmend::new(self.config.clone())
    }

    pub async fn tell(&self) -> Result<Story> {
        let (thread, threadmend) = (self.play(0, BEFORE_DOWNTIME), self.restart());
        let first_sight = threadmend
            .explain(ExplainParams {
                thread: thread.to_string(),
                session_key: None,
                deadline_ms: None,
            })
            .await?;
        let batch = threadmend
            .call(
                "turn.begin",
                json!({ "thread": thread, "trigger": self.id(0, 1) }),
            )
            .await?;
        let answer = json!({ "role": "assistant", "content": self.threads[0].messages[3].value()["text"], "messageId": self.id(0, 3) });
        threadmend
            .call(
                "turn.commit",
                json!({ "thread": thread, "batchId": batch["batchId"], "turns": [answer] }),
            )
            .await?;
        threadmend.close().await;

        self.play(0, usize::MAX);
        self.server.take_requests();
        let threadmend = self.restart();
        let trigger = self.id(0, self.threads[0].messages.len() - 1);
        let batch = threadmend
            .call(
                "turn.begin",
                json!({ "thread": thread, "trigger": trigger, "format": "anthropic" }),
            )
            .await?;
        let pages_after_restart = self
            .server
            .take_requests()
            .iter()
            .filter(|path| path.ends_with("replies"))
            .count();
        let key = SessionKey::default_for(&thread);
        let history = scratch::whole_history(&threadmend, key.clone()).await?;
        threadmend.close().await;

        let cache = self.config.data_dir.join("cache");
        tokio::fs::remove_dir_all(&cache)
            .await
            .cannot("remove", &cache)?;
        let threadmend = self.restart();
        let synced = threadmend
            .call("threads.sync", json!({ "thread": thread }))
            .await?;
        let history_is_same = scratch::whole_history(&threadmend, key).await? == history;
        threadmend.close().await;
        Ok(Story {
            recovered: batch["text"].as_str().unwrap_or_default().to_owned(),
            conversation: batch["conversation"]
                .as_array()
                .cloned()
                .unwrap_or_default(),
            adopted_without_cache: synced["adopted"].as_u64().unwrap_or(0),
            history_len: history.len(),
            first_sight,
            pages_after_restart,
            history_is_same,
        })
    }

    /// A warning is posted while the model thinks, so it stands above an answer that was made
    /// without it.
    async fn answer_too_early(&self, threadmend: &Threadmend) -> Result<()> {
        let thread = self.play(3, 2);
        let begin = json!({ "thread": thread, "trigger": self.id(3, 1), "format": "anthropic" });
        let batch = threadmend.call("turn.begin", begin).await?;
        let answer = json!({ "role": "assistant", "content": self.threads[3].messages[3].value()["text"], "messageId": self.id(3, 3) });
        let commit = json!({ "thread": thread, "batchId": batch["batchId"], "turns": [answer] });
        threadmend.call("turn.commit", commit).await.map(drop)
    }

    /// Adds what the web page is for: a turn that missed a warning, an agent's steps, a reset, an edit, a
    /// deletion and a second platform.
    pub async fn furnish(&mut self) -> Result<()> {
        let (alert, threadmend) = (self.play(1, 5), self.restart());
        let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": STANDARD.encode(CHART) } });
        let text = |text: &str| json!({ "type": "text", "text": text });
        let call = |id: &str, name: &str, input: Value| json!({ "type": "tool_use", "id": id, "name": name, "input": input });
        let thought =
            "The alert began at a sharp edge, which points to a deploy. I will compare the two.";
        let deploys = json!([{ "id": "4f2a", "service": "checkout", "title": "Show stock for each cart line" }]);
        let turns = json!([
            { "role": "user", "content": [text("@Mender what caused this spike?")], "messageId": self.id(1, 2) },
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": thought, "signature": "demo" },
                call("chart", "query_metrics", json!({ "service": "checkout", "metric": "p99" })),
                call("deploys", "list_deploys", json!({ "since": "1h" })),
                call("traces", "read_traces", json!({ "service": "checkout" })),
            ] },
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "chart", "content": [image] },
                { "type": "tool_result", "tool_use_id": "deploys", "content": deploys.to_string() },
                { "type": "tool_result", "tool_use_id": "traces", "content": "403: this token may not read traces", "is_error": true },
            ] },
            { "role": "assistant", "content": [text("The spike began with deploy `4f2a`, which added a query to **every cart line**.")], "messageId": self.id(1, 3) },
        ]);
        let batch = threadmend
            .call(
                "turn.begin",
                json!({ "thread": alert, "trigger": self.id(1, 2) }),
            )
            .await?;
        threadmend
            .call(
                "turn.commit",
                json!({ "thread": alert, "batchId": batch["batchId"], "turns": turns }),
            )
            .await?;
        threadmend
            .call(
                "sessions.reset",
                json!({ "sessionKey": alert, "after": self.id(1, 4) }),
            )
            .await?;
        self.play(1, usize::MAX);
        threadmend
            .call("threads.sync", json!({ "thread": alert }))
            .await?;

        let messages = &mut self.threads[1].messages;
        let mut edited = messages[5].value();
        (edited["text"], edited["edited"]) = (
            "Rolled back. p99 is down to *180 ms*.".into(),
            json!({ "ts": messages[7].id }),
        );
        messages[5].raw = serde_json::value::to_raw_value(&edited).map_err(Error::unexpected)?;
        messages.remove(6);
        self.answer_too_early(&threadmend).await?;
        for thread in [1, 2, 3].map(|thread| self.play(thread, usize::MAX)) {
            threadmend
                .call("threads.sync", json!({ "thread": thread, "full": true }))
                .await?;
        }
        threadmend.close().await;
        Ok(())
    }
}
