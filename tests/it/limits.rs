//! Bodies and answers that are large, and the limits past which they are refused.

use serde_json::{Value, json};
use threadmend::ErrorCode;

use crate::kit::{Platform::*, Who::*, *};

fn rows(count: usize) -> Value {
    vec![json!({ "a": 0 }); count].into()
}

#[tokio::test]
async fn a_block_of_many_small_objects_is_kept_exactly_and_fits_a_conversation() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    let call = json!({ "type": "tool_use", "id": "t1", "name": "load", "input": { "rows": rows(60_000) } });
    let result = json!({ "type": "tool_result", "tool_use_id": "t1", "content": "loaded", "rows": rows(60_000) });
    let turns = json!([{ "role": "assistant", "content": [call] }, { "role": "user", "content": [result] }]);
    rig.on(&chat, "turn.commit", json!({ "turns": turns }))
        .await;

    let history = json!(rig.history(&chat).await);
    assert!(column(&history, "content") == column(&turns, "content"));
    let batch = rig.take_turn(&chat, json!({ "format": "anthropic" })).await;
    let conversation = batch["conversation"].to_string();
    assert!(conversation.contains("loaded") && conversation.len() < 200_000);
}

#[tokio::test]
async fn what_would_take_too_much_memory_is_refused_and_stores_nothing() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    let turn = |content: Value| json!({ "role": "user", "content": content });
    for (mut params, cause) in [
        (json!({ "turns": vec![0; 50_001] }), "at most 50000"),
        (
            json!({ "turns": [turn(json!(vec![0; 500_001]))] }),
            "500000 blocks",
        ),
        (
            json!({ "turns": [turn(rows(130_000))], "format": "openai" }),
            "250000 JSON values",
        ),
        (
            json!({ "meta": { "rows": rows(130_000) } }),
            "250000 JSON values",
        ),
    ] {
        params["thread"] = chat.name().into();
        let refusal = rig.attempt("turn.commit", params).await.unwrap_err();
        assert!(
            refusal.code() == ErrorCode::TooLarge && refusal.to_string().contains(cause),
            "{refusal}"
        );
    }
    assert_eq!(rig.call("sessions.list", json!({})).await["total"], 0);
}

#[tokio::test]
async fn a_large_answer_arrives_whole() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    let text = "x".repeat(17 << 20);
    rig.on(
        &chat,
        "turn.commit",
        json!({ "turns": [{ "role": "user", "content": text }] }),
    )
    .await;
    let daemon = rig.daemon().await;
    let history = daemon
        .call("chat.history", json!({ "sessionKey": chat.name() }))
        .await;
    assert!(texts(&history).contains(&text));
}
