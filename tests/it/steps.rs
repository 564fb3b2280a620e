//! A turn's steps are its asker's (I13).

use serde_json::{Value, json};
use threadmend::Fault;

use crate::kit::{Platform::*, Who::*, *};

const PARTS: [&str; 5] = [
    "let me look",
    "inbox-7",
    "salary review",
    "read_mail",
    "You have one.",
];
const FOR_OTHERS: [&str; 2] = ["read_mail", "You have one."];

/// Commits a turn that reads the asker's mail, with whatever else `params` has.
async fn read_mail(rig: &Rig, chat: &mut Chat, batch: &Value, mut params: Value) {
    params["batchId"] = batch["batchId"].clone();
    params["format"] = "anthropic".into();
    params["turns"] = json!([
        { "role": "assistant", "content": [
            { "type": "text", "text": "let me look" },
            { "type": "tool_use", "id": "c", "name": "read_mail", "input": { "folder": "inbox-7" } },
        ] },
        { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c", "content": "salary review" }] },
        { "role": "assistant", "messageId": chat.post(Ours, "You have one."), "content": [
            { "type": "thinking", "thinking": "it is about her pay", "signature": "s" },
            { "type": "text", "text": "You have one." },
        ] },
    ]);
    rig.on(chat, "turn.commit", params).await;
}

async fn given(rig: &Rig, chat: &mut Chat, who: Option<Who>) -> Vec<&'static str> {
    let trigger = who.map(|who| chat.post(who, "go on"));
    let params = json!({ "trigger": trigger, "format": "openai" });
    let heard = rig.on(chat, "turn.begin", params).await["conversation"].to_string();
    PARTS
        .into_iter()
        .filter(|part| heard.contains(part))
        .collect()
}

async fn erase(rig: &Rig, chat: &Chat, who: Who) {
    let params = json!({ "platform": chat.platform.key(), "userId": chat.platform.user(who) });
    rig.call("users.erase", params).await;
}

fn assert_no_steps_on_disk(rig: &Rig) {
    for step in ["let me look", "inbox-7", "salary review", "about her pay"] {
        assert!(rig.files_with(step).is_empty(), "{step}");
    }
}

#[tokio::test]
async fn steps_are_shown_to_their_asker_until_the_question_is_deleted() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Kofi, "root");
        let asked = chat.post(Ines, "any mail?");
        let batch = rig
            .on(&chat, "turn.begin", json!({ "trigger": asked }))
            .await;
        read_mail(&rig, &mut chat, &batch, json!({})).await;

        assert_eq!(given(&rig, &mut chat, Some(Ines)).await, PARTS);
        assert_eq!(given(&rig, &mut chat, Some(Kofi)).await, FOR_OTHERS);
        assert_eq!(given(&rig, &mut chat, None).await, FOR_OTHERS);
        chat.delete(&asked);
        assert_eq!(given(&rig, &mut chat, Some(Ines)).await, FOR_OTHERS);
        assert!(
            json!(rig.history(&chat).await)
                .to_string()
                .contains("salary review")
        );
    }
}

#[tokio::test]
async fn steps_that_are_shared_or_that_no_person_asked_for_are_shown_to_all() {
    for (asker, share) in [(Some(Ines), true), (Some(OtherBot), false), (None, false)] {
        let rig = Rig::new().await;
        let mut chat = rig.start(Slack, Kofi, "root");
        let trigger = asker.map(|who| chat.post(who, "any mail?"));
        let batch = rig
            .on(&chat, "turn.begin", json!({ "trigger": trigger }))
            .await;
        read_mail(&rig, &mut chat, &batch, json!({ "share": share })).await;
        assert_eq!(given(&rig, &mut chat, Some(Kofi)).await, PARTS, "{asker:?}");
    }
}

#[tokio::test]
async fn steps_are_erased_with_their_asker_from_archives_too_and_the_answer_stays() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Kofi, "root");
    for _ in 0..2 {
        rig.call(
            "sessions.reset",
            json!({ "sessionKey": chat.name(), "thread": chat.name() }),
        )
        .await;
        let asked = chat.post(Ines, "any mail?");
        let batch = rig
            .on(&chat, "turn.begin", json!({ "trigger": asked }))
            .await;
        read_mail(&rig, &mut chat, &batch, json!({ "share": true })).await;
    }
    erase(&rig, &chat, Ines).await;
    assert_no_steps_on_disk(&rig);
    assert_eq!(given(&rig, &mut chat, Some(Kofi)).await, ["You have one."]);
}

#[tokio::test]
async fn a_turn_that_outlasts_its_askers_erasure_stores_only_its_answer() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Kofi, "root");
    let asked = chat.post(Ines, "any mail?");
    let batch = rig
        .on(&chat, "turn.begin", json!({ "trigger": asked }))
        .await;
    erase(&rig, &chat, Ines).await;
    read_mail(&rig, &mut chat, &batch, json!({})).await;
    assert_no_steps_on_disk(&rig);
    assert_eq!(rig.said(&chat).await, ["root", "You have one."]);
}

#[tokio::test]
async fn an_asker_whom_only_the_event_names_owns_the_steps_and_takes_them_along() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Kofi, "root");
    rig.server.fail(Fault::answer(403, ""));
    let by_event = async |chat: &mut Chat, who| {
        let asked = chat.post(who, "any mail?");
        let params =
            json!({ "platform": "slack", "event": chat.event(&asked), "format": "openai" });
        rig.call("turn.begin", params).await
    };
    let batch = by_event(&mut chat, Ines).await;
    read_mail(&rig, &mut chat, &batch, json!({})).await;

    for (who, sees_it) in [(Ines, true), (Kofi, false)] {
        let heard = by_event(&mut chat, who).await["conversation"].to_string();
        assert_eq!(heard.contains("salary review"), sees_it, "{who:?}");
    }
    erase(&rig, &chat, Ines).await;
    assert_no_steps_on_disk(&rig);
    assert!(rig.files_with(Slack.user(Ines)).is_empty());
}

#[tokio::test]
async fn a_forward_is_erased_with_its_author_and_no_fetch_brings_it_back() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Kofi, "root");
    let forward = json!({
        "is_share": true, "author_id": Slack.user(Ines), "author_name": "Ines Duarte",
        "ts": chat.root, "text": "I am leaving in May",
    });
    chat.post_with(Kofi, "did you know?", json!({ "attachments": [forward] }));
    rig.sync(&chat).await;
    assert!(!rig.files_with("leaving in May").is_empty());

    erase(&rig, &chat, Ines).await;
    let expected = [
        "root",
        "did you know?\n\n[a forwarded message that was erased]",
    ];
    assert_eq!(rig.said(&chat).await, expected);
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    rig.sync_full(&chat).await;
    assert_eq!(rig.said(&chat).await, expected);
    for gone in ["leaving in May", "Duarte", Slack.user(Ines)] {
        assert!(rig.files_with(gone).is_empty(), "{gone}");
    }
}

#[tokio::test]
async fn the_turns_from_before_a_reset_come_without_their_steps() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Kofi, "root");
    let asked = chat.post(Ines, "any mail?");
    let batch = rig
        .on(&chat, "turn.begin", json!({ "trigger": asked }))
        .await;
    read_mail(&rig, &mut chat, &batch, json!({})).await;
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;

    let params = json!({ "trigger": chat.post(Kofi, "go on"), "includeFamily": true });
    let told = rig.on(&chat, "turn.begin", params).await.to_string();
    let has = |part| told.contains(part);
    assert_eq!(
        ["let me look", "inbox-7", "about her pay", "You have one."].map(has),
        [false, false, false, true]
    );
}
