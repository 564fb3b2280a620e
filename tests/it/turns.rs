//! `turn.begin` and `turn.commit`.

use serde_json::{Value, json};
use threadmend::{ErrorCode, Fault};

use crate::kit::{Platform::*, Who::*, *};

async fn take_turn(rig: &Rig, chat: &Chat, params: Value) -> Value {
    let batch = rig.on(chat, "turn.begin", params).await;
    rig.on(chat, "turn.commit", json!({ "batchId": batch["batchId"] }))
        .await;
    batch
}

async fn offered(rig: &Rig, chat: &Chat, params: Value) -> Vec<String> {
    texts(&rig.on(chat, "turn.begin", params).await)
}

#[tokio::test]
async fn only_a_commit_consumes_and_only_its_own_batch() {
    for platform in PLATFORMS {
        let mut rig = Rig::new().await;
        let mut chat = rig.start(platform, Ours, "root");
        let (running, trigger) = (
            chat.post(Kofi, "in another turn"),
            chat.post(Ines, "trigger"),
        );
        let params = json!({ "trigger": trigger, "exclude": [running] });
        assert_eq!(offered(&rig, &chat, params.clone()).await, ["root"]);
        let batch = rig.on(&chat, "turn.begin", params.clone()).await;
        chat.post(Kofi, "during the turn");
        rig.sync(&chat).await;
        rig.drop_cache().await;
        rig.on(&chat, "turn.commit", json!({ "batchId": batch["batchId"] }))
            .await;
        assert_eq!(
            [
                &batch["triggerSeen"],
                &rig.on(&chat, "turn.begin", params).await["triggerSeen"]
            ],
            [false, true]
        );
        assert_eq!(
            offered(&rig, &chat, json!({})).await,
            ["in another turn", "during the turn"]
        );
    }
}

#[tokio::test]
async fn a_change_during_the_turn_is_offered_in_the_next() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ours, "root");
    let [edited, deleted, trigger] =
        ["Friday", "withdrawn", "when?"].map(|text| chat.post(Kofi, text));
    let batch = rig
        .on(&chat, "turn.begin", json!({ "trigger": trigger }))
        .await;
    chat.edit(&chat.root.clone(), "our own change");
    chat.edit(&edited, "Monday");
    chat.edit(&trigger, "where?");
    chat.delete(&deleted);
    rig.sync_full(&chat).await;
    rig.on(
        &chat,
        "turn.commit",
        json!({ "batchId": batch["batchId"], "turns": [{ "role": "user", "content": "when?", "messageId": trigger }] }),
    )
    .await;
    let next = take_turn(&rig, &chat, json!({})).await;
    assert_eq!(
        (texts(&next), column(&next["messages"], "change")),
        (
            vec!["Monday".into(), "".into(), "where?".into()],
            json!(["edited", "deleted", "edited"])
        )
    );
    assert_eq!(rig.on(&chat, "turn.begin", json!({})).await["text"], "");
}

#[tokio::test]
async fn a_deletion_between_two_overlapping_turns_is_still_told() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let withdrawn = chat.post(Kofi, "withdrawn");
    let saw_it = rig.on(&chat, "turn.begin", json!({})).await;
    chat.delete(&withdrawn);
    let came_after = rig.on(&chat, "turn.begin", json!({})).await;
    for batch in [saw_it, came_after] {
        rig.on(&chat, "turn.commit", json!({ "batchId": batch["batchId"] }))
            .await;
    }
    assert_eq!(
        column(
            &rig.on(&chat, "turn.begin", json!({})).await["messages"],
            "change"
        ),
        json!(["deleted"])
    );
}

#[tokio::test]
async fn a_change_to_an_unseen_message_is_just_new_or_nothing() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "Friday");
    let gone = chat.post(Kofi, "never heard");
    rig.sync(&chat).await;
    chat.edit(&chat.root.clone(), "Monday");
    chat.delete(&gone);
    rig.sync_full(&chat).await;
    let batch = rig.on(&chat, "turn.begin", json!({})).await;
    assert_eq!(
        (texts(&batch), column(&batch["messages"], "change")),
        (vec!["Monday".into()], json!(["new"]))
    );
}

#[tokio::test]
async fn a_recorded_message_stands_once_in_either_order() {
    let content = json!([{ "type": "text", "text": "<@U0OURS> look" }, { "type": "image", "source": { "type": "base64", "data": "AAAA" } }]);
    for sync_first in [true, false] {
        let rig = Rig::new().await;
        let mut chat = rig.start(Slack, Ines, "missed");
        let (heard, answer) = (
            chat.post(Ines, "<@U0OURS> look"),
            chat.post(Ours, "streaming"),
        );
        if sync_first {
            rig.sync(&chat).await;
        }
        let turns = json!([{ "role": "user", "content": content, "messageId": heard }, { "role": "assistant", "content": "nice", "messageId": answer }]);
        rig.on(&chat, "turn.commit", json!({ "turns": turns }))
            .await;
        chat.edit(&answer, "an assistant turn is never revised");
        rig.sync_full(&chat).await;
        assert_eq!(
            (
                rig.said(&chat).await.len(),
                &rig.history(&chat).await[1]["content"]
            ),
            (3, &content)
        );
        chat.edit(&heard, "look again");
        rig.sync_full(&chat).await;
        assert_eq!(rig.said(&chat).await, ["missed", "look again", "nice"]);
    }
}

#[tokio::test]
async fn an_edit_from_before_the_first_fetch_still_applies_to_the_recorded_turn() {
    for sync_first in [true, false] {
        let rig = Rig::new().await;
        let mut chat = rig.start(Discord, Ines, "Friday");
        chat.edit(&chat.root.clone(), "Monday");
        if sync_first {
            rig.sync(&chat).await;
        }
        let turns = json!([{ "role": "user", "content": "Friday", "messageId": chat.root }]);
        rig.on(&chat, "turn.commit", json!({ "turns": turns }))
            .await;
        rig.sync_full(&chat).await;
        assert_eq!(offered(&rig, &chat, json!({})).await, ["Monday"]);
    }
}

#[tokio::test]
async fn repeating_a_commit_changes_nothing() {
    let mut rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Ines, "root");
    let batch = rig.on(&chat, "turn.begin", json!({})).await;
    for name in [
        json!({ "batchId": batch["batchId"] }),
        json!({ "idempotencyKey": "once" }),
    ] {
        let mut params = name;
        params["turns"] = json!([{ "role": "assistant", "content": "answer" }]);
        let first = rig.on(&chat, "turn.commit", params.clone()).await;
        let written = std::fs::read(rig.transcript(&first)).unwrap();
        rig.drop_cache().await;
        assert_eq!(
            [
                &first["recorded"],
                &rig.on(&chat, "turn.commit", params).await["recorded"]
            ],
            [1, 0]
        );
        assert_eq!(std::fs::read(rig.transcript(&first)).unwrap(), written);
    }
}

#[tokio::test]
async fn a_commit_cut_at_any_byte_is_whole_or_absent() {
    let mut rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Ines, "root");
    let path = rig.transcript(&rig.sync(&chat).await);
    let before = std::fs::read(&path).unwrap().len();
    let commit = json!({ "idempotencyKey": "k", "turns": [{ "role": "user", "content": "one" }, { "role": "assistant", "content": "two" }] });
    rig.on(&chat, "turn.commit", commit.clone()).await;
    let whole = std::fs::read(&path).unwrap();
    for cut in before..whole.len() {
        std::fs::write(&path, &whole[..cut]).unwrap();
        rig.restart().await;
        assert_eq!(
            rig.said(&chat).await.len(),
            if cut == whole.len() - 1 { 3 } else { 1 },
            "cut at {cut}"
        );
        rig.on(&chat, "turn.commit", commit.clone()).await;
        assert_eq!(
            rig.said(&chat).await,
            ["root", "one", "two"],
            "cut at {cut}"
        );
    }
}

#[tokio::test]
async fn seen_and_seen_through_cover_messages_that_are_adopted_later() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "old");
    let [last_heard, _, heard_live] =
        ["also old", "unheard", "heard live"].map(|text| chat.post(Kofi, text));
    rig.on(
        &chat,
        "turn.commit",
        json!({ "seenThrough": last_heard, "seen": [heard_live] }),
    )
    .await;
    assert_eq!(
        offered(&rig, &chat, json!({ "resend": true })).await,
        ["unheard"]
    );
}

#[tokio::test]
async fn resend_repeats_all_but_what_the_host_has_itself() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, OtherBot, "alert");
    let first = chat.post(Ines, "first trigger");
    take_turn(&rig, &chat, json!({ "trigger": first })).await;
    let second = chat.post(Ines, "second trigger");
    assert_eq!(
        offered(&rig, &chat, json!({ "trigger": second, "resend": true })).await,
        ["alert"]
    );
}

#[tokio::test]
async fn the_budget_keeps_the_root_and_the_newest_and_a_commit_covers_the_omitted() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ours, &"a long root ".repeat(500));
    chat.fill(40);
    let batch = take_turn(&rig, &chat, json!({ "maxChars": 2000 })).await;
    let (said, text) = (texts(&batch), batch["text"].as_str().unwrap());
    assert!(
        text.chars().count() <= 2000
            && text.contains("[cut: ")
            && said[0].starts_with("a long root"),
        "{text}"
    );
    assert_eq!(
        (said.last().unwrap().as_str(), &batch["omitted"]),
        ("note 39", &json!(41 - said.len()))
    );
    assert!(offered(&rig, &chat, json!({})).await.is_empty());
}

#[tokio::test]
async fn include_family_adds_our_own_turns_until_the_first_commit() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "question");
    let answer = chat.post(Ours, "as posted");
    chat.post(Kofi, "thanks");
    rig.on(
        &chat,
        "turn.commit",
        json!({ "turns": [{ "role": "assistant", "content": "as recorded", "messageId": answer }] }),
    )
    .await;
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    let batch = take_turn(&rig, &chat, json!({ "includeFamily": true })).await;
    assert_eq!(texts(&batch), ["question", "as recorded", "thanks"]);
    assert_eq!(
        batch["text"]
            .as_str()
            .unwrap()
            .matches("kind=\"self\"")
            .count(),
        1
    );
    assert!(
        offered(&rig, &chat, json!({ "includeFamily": true }))
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn a_failed_begin_still_gives_a_usable_batch() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let trigger = chat.post(Ines, "trigger");
    rig.server.fail(Fault::answer(500, ""));
    assert_eq!(
        take_turn(&rig, &chat, json!({ "trigger": trigger })).await["status"],
        "failed"
    );
    rig.server.heal();
    assert_eq!(offered(&rig, &chat, json!({})).await, ["root"]);
}

#[tokio::test]
async fn bad_input_gets_its_error_and_writes_nothing() {
    let rig = Rig::new().await;
    let (chat, other) = (
        rig.start(Slack, Ines, "root"),
        rig.start(Slack, Ines, "other"),
    );
    let foreign = rig.on(&other, "turn.begin", json!({})).await["batchId"].clone();
    for (method, mut params, code, named) in [
        (
            "turn.commit",
            json!({ "batchId": foreign }),
            ErrorCode::Conflict,
            "another session",
        ),
        (
            "turn.commit",
            json!({ "batchId": "b1.e30.0" }),
            ErrorCode::InvalidParams,
            "batchId",
        ),
        (
            "turn.commit",
            json!({ "turn": [] }),
            ErrorCode::InvalidParams,
            "`turn`",
        ),
        (
            "turn.commit",
            json!({ "turns": [{ "role": "system", "content": "x" }] }),
            ErrorCode::InvalidParams,
            "turns[0].role",
        ),
        (
            "turn.commit",
            json!({ "turns": [{ "role": "user", "content": [{ "text": "x" }] }] }),
            ErrorCode::InvalidParams,
            "turns[0].content",
        ),
        (
            "turn.commit",
            json!({ "seen": ["12"] }),
            ErrorCode::InvalidParams,
            "seen",
        ),
        (
            "turn.begin",
            json!({ "trigger": 1.5 }),
            ErrorCode::InvalidParams,
            "trigger",
        ),
        (
            "turn.begin",
            json!({ "maxChars": 999 }),
            ErrorCode::InvalidParams,
            "maxChars",
        ),
        (
            "turn.begin",
            json!({ "sessionKey": "k".repeat(513) }),
            ErrorCode::InvalidParams,
            "512",
        ),
        (
            "turn.end",
            json!({}),
            ErrorCode::UnknownMethod,
            "turn.commit",
        ),
    ] {
        params["thread"] = chat.name().into();
        let refusal = rig.attempt(method, params).await.unwrap_err();
        assert!(
            refusal.code() == code && refusal.to_string().contains(named),
            "{refusal}"
        );
    }
    assert!(rig.files_with(&chat.name()).is_empty());
}

#[tokio::test]
async fn a_trigger_that_was_answered_before_and_after_a_reset_is_not_offered() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let trigger = chat.post(Kofi, "a question");
    rig.on(&chat, "turn.commit", json!({ "seen": [trigger] }))
        .await;
    rig.take_turn(&chat, json!({ "ownPosts": true })).await;
    let unfetched = chat.post(Kofi, "another question");
    rig.on(&chat, "turn.commit", json!({ "seen": [unfetched] }))
        .await;
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;

    rig.on(
        &chat,
        "turn.commit",
        json!({ "seen": [trigger, unfetched] }),
    )
    .await;
    assert_eq!(texts(&rig.take_turn(&chat, json!({})).await), ["root"]);
}

#[tokio::test]
async fn include_family_does_not_reach_past_a_delete() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "question");
    let key = json!({ "sessionKey": chat.name() });
    rig.on(
        &chat,
        "turn.commit",
        json!({ "turns": [{ "role": "assistant", "content": "from before" }] }),
    )
    .await;
    rig.call("sessions.reset", key.clone()).await;
    rig.call("sessions.delete", key).await;
    assert_eq!(
        offered(&rig, &chat, json!({ "includeFamily": true })).await,
        ["question"]
    );
}

#[tokio::test]
async fn a_begin_that_cannot_open_its_transcript_in_time_gives_a_batch_until_the_next_reset() {
    let mut rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Ines, "question");
    let key = json!({ "sessionKey": chat.name() });
    rig.sync(&chat).await;
    rig.call("sessions.reset", key.clone()).await;
    rig.restart().await;

    // Whoever holds the folder's lock keeps all others from finding a transcript.
    let folder = std::fs::File::open(rig.path("data/agents/main/locks/folder")).unwrap();
    folder.lock().unwrap();
    let batch = rig
        .on(&chat, "turn.begin", json!({ "deadlineMs": 50 }))
        .await;
    assert!(
        batch["reason"].to_string().contains("could not be opened"),
        "{batch}"
    );
    drop(folder);

    let commit = |text| json!({ "thread": chat.name(), "batchId": batch["batchId"], "turns": [{ "role": "assistant", "content": text }] });
    assert_eq!(
        rig.call("turn.commit", commit("answer")).await["recorded"],
        1
    );
    rig.call("sessions.reset", key).await;
    let late = rig.attempt("turn.commit", commit("late")).await;
    assert_eq!(late.unwrap_err().code(), threadmend::ErrorCode::Conflict);
}
