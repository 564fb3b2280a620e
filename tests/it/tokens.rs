//! Tokens of other kinds and of other bots, and channels of other kinds.

use serde_json::json;
use threadmend::Fault;

use crate::kit::{Platform::*, Who::*, *};

#[tokio::test]
async fn a_name_that_needs_a_workspace_is_asked_for_once() {
    for (method, extra) in [
        ("usergroups.list", json!({})),
        ("bots.info", json!({ "user": null, "bot_id": "B0PAGER" })),
    ] {
        let rig = Rig::new().await;
        rig.server
            .fail(Fault::answer(200, r#"{"ok":false,"error":"missing_argument"}"#).on(method));
        let mut chat = rig.start(Slack, Ines, "root");
        chat.post_with(Kofi, "<!subteam^S0DUTY> look", extra);
        for _ in 0..3 {
            rig.sync_full(&chat).await;
        }
        assert_eq!(rig.requests(method), 1, "{method}");
    }
}

#[tokio::test]
async fn a_voice_channel_is_a_channel_without_threads() {
    let rig = Rig::new().await;
    let mut lounge = rig.channel(Discord);
    lounge.channel["type"] = 2.into();
    lounge.post(Kofi, "mic check");
    let mentions = json!({ "mentions": [{ "id": Discord.user(Ours) }] });
    let question = lounge.post_with(Ines, "can you hear us?", mentions);
    let found = rig
        .call("threads.missed", json!({ "deadlineMs": 60_000 }))
        .await;
    assert_eq!(column(&found["missed"], "messageId"), json!([question]));
    assert_eq!(rig.requests("archived/public"), 0);
    assert_eq!(rig.said(&lounge).await, ["mic check", "can you hear us?"]);
}

#[tokio::test]
async fn another_bot_does_not_get_the_sessions_turns() {
    let mut rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let trigger = chat.post(Ines, "hello");
    rig.take_turn(&chat, json!({ "trigger": trigger })).await;
    let other = json!({ "ok": true, "user": "other", "user_id": "U0OTHER", "bot_id": "B0OTHER" });
    rig.server
        .fail(Fault::answer(200, other.to_string()).on("auth.test"));
    rig.restart().await;
    let begin = json!({ "thread": chat.name(), "format": "openai", "deadlineMs": 60_000 });
    let refusal = rig.attempt("turn.begin", begin.clone()).await.unwrap_err();
    assert_eq!(refusal.code(), threadmend::ErrorCode::Conflict, "{refusal}");

    rig.configure(Settings {
        slack: "self_ids = ['U0OURS']",
        ..Settings::default()
    })
    .await;
    assert_eq!(rig.call("turn.begin", begin).await["status"], "complete");
}
