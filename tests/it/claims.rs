//! Replicas take turns.

use serde_json::{Value, json};

use crate::kit::{Platform::*, Who::*, *};

async fn claim(rig: &Rig, chat: &Chat, trigger: &str, deadline_ms: u64) -> Value {
    rig.on(chat, "turn.begin", json!({ "trigger": trigger, "claimMs": 60_000, "deadlineMs": deadline_ms, "format": "openai" })).await
}

#[tokio::test]
async fn one_trigger_is_granted_once_across_restarts_and_never_after_its_answer() {
    let mut rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let (first, second) = (chat.post(Kofi, "first"), chat.post(Kofi, "second"));
    let granted = claim(&rig, &chat, &first, 60_000).await;
    rig.restart().await;
    let others = [
        claim(&rig, &chat, &first, 60_000).await,
        claim(&rig, &chat, &second, 1).await,
    ];
    assert_eq!(
        [&granted, &others[0], &others[1]].map(|batch| &batch["claim"]),
        ["granted", "duplicate", "busy"]
    );

    let answer = json!({ "batchId": granted["batchId"], "turns": [{ "role": "assistant", "content": "the answer" }] });
    let (next, _) = tokio::join!(
        claim(&rig, &chat, &second, 60_000),
        rig.on(&chat, "turn.commit", answer)
    );
    assert_eq!(next["claim"], "granted");
    assert!(next["conversation"].to_string().contains("the answer"));
    rig.drop_cache().await;
    assert_eq!(
        claim(&rig, &chat, &first, 60_000).await["claim"],
        "answered"
    );
}

#[tokio::test]
async fn a_claim_is_renewed_released_and_lost() {
    let rig = Rig::new().await;
    let chat = rig.start(Discord, Ines, "root");
    let first = claim(&rig, &chat, &chat.root, 60_000).await;
    let renew = async |claim_ms: u64| {
        rig.on(
            &chat,
            "turn.claim",
            json!({ "batchId": first["batchId"], "claimMs": claim_ms }),
        )
        .await["claim"]
            .clone()
    };
    assert_eq!(renew(60_000).await, "granted");
    renew(0).await;
    assert_eq!(
        claim(&rig, &chat, &chat.root, 60_000).await["claim"],
        "granted"
    );
    assert_eq!(renew(60_000).await, "lost");
}

async fn claim_of(rig: &Rig, chat: &Chat, mut params: Value) -> Value {
    params["claimMs"] = 60_000.into();
    params["format"] = "openai".into();
    rig.on(chat, "turn.begin", params).await
}

#[tokio::test]
async fn a_caller_that_waits_costs_no_request_and_gets_no_conversation() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "research this");
    claim_of(&rig, &chat, json!({ "trigger": chat.root })).await;
    let trigger = chat.post(Kofi, "me too");
    assert_eq!(rig.requests("conversations.replies"), 1);
    let busy = claim_of(&rig, &chat, json!({ "trigger": trigger, "deadlineMs": 1 })).await;
    assert_eq!(
        (&busy["claim"], busy.get("conversation")),
        (&json!("busy"), None)
    );
    assert_eq!(rig.requests("conversations.replies"), 0);
}

#[tokio::test]
async fn a_repeated_call_takes_over_its_claim_and_an_answer_outlasts_resets() {
    let mut rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "drop the staging database");
    let call = |id| json!({ "trigger": chat.root, "callId": id });
    claim_of(&rig, &chat, call("one")).await;
    rig.restart().await;
    assert_eq!(
        claim_of(&rig, &chat, call("two")).await["claim"],
        "duplicate"
    );
    let again = claim_of(&rig, &chat, call("one")).await;
    assert_eq!(again["claim"], "granted");

    rig.on(&chat, "turn.commit", json!({ "batchId": again["batchId"] }))
        .await;
    for _ in 0..2 {
        rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
            .await;
        assert_eq!(
            claim_of(&rig, &chat, call("three")).await["claim"],
            "answered"
        );
    }
}

#[tokio::test]
async fn a_stranger_who_is_dropped_gets_no_turn_and_keeps_no_claim() {
    let admission = "trusted_users = ['U0INES']\nuntrusted = 'drop'";
    let rig = Rig::with(Settings {
        admission,
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Slack, Ines, "root");
    let stranger = chat.post(Kofi, "hello");
    assert_eq!(
        claim_of(&rig, &chat, json!({ "trigger": stranger })).await["claim"],
        "answered"
    );
    assert_eq!(
        claim_of(&rig, &chat, json!({ "trigger": chat.root })).await["claim"],
        "granted"
    );
}

#[tokio::test]
async fn a_begin_whose_caller_has_hung_up_takes_no_claim() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "first");
    let second = chat.post(Kofi, "second");
    let daemon = rig.daemon().await;
    let begin = |trigger: &str| json!({ "thread": chat.name(), "trigger": trigger, "claimMs": 60_000, "deadlineMs": 60_000 });
    let held = daemon.call("turn.begin", begin(&chat.root)).await;

    let impatient = daemon
        .post("turn.begin", &begin(&second))
        .timeout(std::time::Duration::from_millis(500));
    assert!(impatient.send().await.unwrap_err().is_timeout());
    daemon
        .call(
            "turn.commit",
            json!({ "thread": chat.name(), "batchId": held["batchId"] }),
        )
        .await;
    assert_eq!(
        daemon.call("turn.begin", begin(&second)).await["claim"],
        "granted"
    );
}
