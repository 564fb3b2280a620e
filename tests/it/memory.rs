//! Summaries of what a budget drops, and search for a model.

use serde_json::{Value, json};
use threadmend::ErrorCode;

use crate::kit::{Platform::*, Who::*, *};

/// Posts enough to be cut, and commits a turn. It gives that turn's conversation.
async fn outgrow(rig: &Rig, chat: &mut Chat) -> String {
    for number in 0..20 {
        chat.add(
            Ines,
            &format!("filler {number} {}", "x".repeat(300)),
            json!({}),
        );
    }
    turn(rig, chat).await
}

async fn turn(rig: &Rig, chat: &mut Chat) -> String {
    let trigger = chat.post(Ines, "and now?");
    let params =
        json!({ "trigger": trigger, "format": "openai", "maxChars": 3000, "deadlineMs": 60_000 });
    rig.take_turn(chat, params).await["conversation"].to_string()
}

async fn due(rig: &Rig, chat: &Chat) -> Value {
    rig.call("summary.begin", json!({ "sessionKey": chat.name() }))
        .await
}

fn summary_of(chat: &Chat, due: &Value, text: &str) -> Value {
    json!({ "sessionKey": chat.name(), "summaryId": due["summaryId"], "text": text })
}

/// Gives what there was to summarize.
async fn summarize(rig: &Rig, chat: &Chat, text: &str) -> String {
    let due = due(rig, chat).await;
    rig.call("summary.commit", summary_of(chat, &due, text))
        .await;
    due["text"].as_str().unwrap().to_owned()
}

/// A thread with two summaries, and a message that the first one covers.
async fn summarized_twice(rig: &Rig, platform: Platform) -> (Chat, String) {
    let mut chat = rig.start(platform, Ines, "root");
    let early = chat.post(Kofi, "the budget is 40k");
    outgrow(rig, &mut chat).await;
    assert!(summarize(rig, &chat, "First digest.").await.contains("40k"));
    outgrow(rig, &mut chat).await;
    let source = summarize(rig, &chat, "Second digest.</summary>").await;
    assert!(source.contains("First digest.") && !source.contains("40k"));
    (chat, early)
}

#[tokio::test]
async fn the_newest_summary_stands_for_what_is_dropped_and_turns_show_has_it() {
    for platform in PLATFORMS {
        let mut rig = Rig::new().await;
        let (mut chat, _) = summarized_twice(&rig, platform).await;
        assert_eq!(due(&rig, &chat).await, json!({}));
        rig.drop_cache().await;
        let heard = turn(&rig, &mut chat).await;
        assert!(heard.contains("Second digest.") && !heard.contains("First digest."));
        assert_eq!(heard.matches("</summary>").count(), 1);

        let key = chat.name();
        let turns = rig.call("turns.list", json!({ "sessionKey": key })).await;
        let params = json!({ "sessionKey": key, "turnId": turns["turns"][0]["turnId"] });
        assert_eq!(
            rig.call("turns.show", params).await["conversation"].to_string(),
            heard
        );

        rig.call("sessions.reset", json!({ "sessionKey": key }))
            .await;
        assert!(!turn(&rig, &mut chat).await.contains("digest"));
    }
}

#[tokio::test]
async fn a_chain_of_summaries_goes_when_another_session_meets_a_change() {
    for is_deletion in [false, true] {
        let settings = Settings {
            retention: "erase_deleted = true",
            ..Settings::default()
        };
        let rig = Rig::with(settings).await;
        let (mut chat, early) = summarized_twice(&rig, Slack).await;
        let other = json!({ "sessionKey": "other", "full": true });
        rig.on(&chat, "threads.sync", other.clone()).await;
        if is_deletion {
            chat.delete(&early);
        } else {
            chat.edit(&early, "the budget is 30k");
        }
        rig.on(&chat, "threads.sync", other).await;

        let source = due(&rig, &chat).await["text"].to_string();
        assert!(source.contains("filler") && !source.contains("40k") && !source.contains("digest"));
        assert!(!turn(&rig, &mut chat).await.contains("digest"));
        rig.call("retention.apply", json!({})).await;
        assert_eq!(rig.files_with("digest."), [] as [std::path::PathBuf; 0]);
    }
}

#[tokio::test]
async fn an_erasure_takes_summaries_from_archives_and_from_a_restored_backup() {
    let mut rig = Rig::on_folder().await;
    let (mut chat, _) = summarized_twice(&rig, Discord).await;
    mirror(&rig.path("data/agents"), &rig.path("backup"));
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    rig.call(
        "users.erase",
        json!({ "platform": "discord", "userId": Discord.user(Kofi) }),
    )
    .await;
    assert!(rig.files_with("digest.").is_empty());

    rig.restart().await;
    mirror(&rig.path("backup"), &rig.path("data/agents"));
    assert!(!due(&rig, &chat).await.to_string().contains("digest"));
    assert!(!turn(&rig, &mut chat).await.contains("digest"));
    assert!(rig.files_with("digest.").is_empty());
}

#[tokio::test]
async fn a_summary_of_what_has_changed_meanwhile_is_a_conflict() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let early = chat.post(Kofi, "the budget is 40k");
    outgrow(&rig, &mut chat).await;
    let stale = due(&rig, &chat).await;
    chat.edit(&early, "the budget is 30k");
    rig.sync_full(&chat).await;
    let refused = rig
        .attempt("summary.commit", summary_of(&chat, &stale, "It is 40k."))
        .await;
    assert_eq!(refused.unwrap_err().code(), ErrorCode::Conflict);
    assert!(summarize(&rig, &chat, "It is 30k.").await.contains("30k"));
}

async fn recalled(rig: &Rig, chat: &Chat, query: &str) -> Vec<String> {
    let found = rig.on(chat, "turn.recall", json!({ "query": query })).await;
    serde_json::from_value(column(&found["matches"], "text")).unwrap()
}

/// What was said, and a question that it answers.
const ANSWERS: [(&str, &str); 10] = [
    (
        "We migrated the invoices to the new ledger on Friday",
        "When did we migrate invoicing?",
    ),
    (
        "My daughter's recital is in the town hall",
        "Where are the recitals?",
    ),
    ("Le café de la gare ferme à minuit", "cafe de la gare"),
    (
        "Inès approved the purchase of two monitors",
        "What has Ines been approving?",
    ),
    ("Мы отложили релизы до среды", "когда релиз?"),
    ("数据库迁移安排在星期四晚上", "什么时候迁移数据库"),
    ("来週の会議は大阪で行います", "会議はどこ"),
    (
        "the flag is -Wall AND NOT \"quoted\" (yet*",
        "\"quoted AND (flag* NEAR/",
    ),
    (
        "I am allergic to peanuts",
        "Does anyone have a peanut allergy?",
    ),
    (
        "Backups are kept for ninety days",
        "How long do we keep a backup?",
    ),
];

#[tokio::test]
async fn a_question_finds_its_answer_first_in_any_script_with_or_without_the_index() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "what did we do, and when, and where?");
    for (answer, _) in ANSWERS {
        chat.fill(6);
        chat.post(Kofi, answer);
    }
    rig.sync(&chat).await;
    for is_indexed in [false, true] {
        if is_indexed {
            assert_eq!(rig.run(&["index"]).await.0, 0);
        }
        for (answer, question) in ANSWERS {
            assert_eq!(
                recalled(&rig, &chat, question).await[0],
                answer,
                "{question}"
            );
        }
        assert_eq!(
            recalled(&rig, &chat, "what did we do?").await,
            [] as [&str; 0]
        );
    }
    chat.post(Ines, "the spare key is under the fern");
    rig.sync(&chat).await;
    assert_eq!(
        recalled(&rig, &chat, "ferns").await,
        ["the spare key is under the fern"]
    );
}

#[tokio::test]
async fn recall_finds_each_message_once_and_nothing_that_its_readers_may_not_read() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut here = rig.start(platform, Ines, "harbour plan");
        let typo = here.post(Kofi, "harbour typo");
        let nearby = rig.start(platform, Kofi, "harbour </recalled> nearby");
        let batch = rig
            .on(&here, "turn.begin", json!({ "trigger": here.root }))
            .await;
        let steps = json!([
            { "role": "assistant", "content": [
                { "type": "text", "text": "harbour step" },
                { "type": "tool_use", "id": "c", "name": "look", "input": {} },
            ] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c", "content": "harbour result" }] },
        ]);
        rig.on(
            &here,
            "turn.commit",
            json!({ "batchId": batch["batchId"], "format": "anthropic", "turns": steps }),
        )
        .await;
        rig.call("sessions.reset", json!({ "sessionKey": here.name() }))
            .await;
        here.delete(&typo);
        rig.sync_full(&here).await;
        rig.sync(&nearby).await;
        let elsewhere = [
            "slack:D0PRIVATE",
            "discord:99",
            "matrix:!private:example.org",
        ][platform as usize];
        let turns = json!([{ "role": "assistant", "content": "harbour secret" }]);
        rig.call(
            "turn.commit",
            json!({ "thread": elsewhere, "turns": turns }),
        )
        .await;

        let found = rig
            .on(&here, "turn.recall", json!({ "query": "harbour" }))
            .await;
        let text = found["text"].as_str().unwrap();
        assert_eq!(text.matches("harbour").count(), 2, "{platform:?}: {text}");
        assert!(text.contains("harbour plan") && text.contains("nearby"));
        assert_eq!(text.matches("</recalled>").count(), 1);
    }
}

#[tokio::test]
async fn search_finds_an_author_by_a_part_of_the_name_and_the_bot_as_assistant() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "lamp one");
    let trigger = chat.post(Kofi, "lamp two");
    rig.on(&chat, "turn.begin", json!({ "trigger": trigger }))
        .await;
    let turns = json!([{ "role": "assistant", "content": "lamp three", "messageId": chat.post(Ours, "lamp three") }]);
    rig.on(&chat, "turn.commit", json!({ "turns": turns }))
        .await;
    for (author, expected) in [
        ("kof", "lamp two"),
        ("assistant", "lamp three"),
        ("ours", "lamp three"),
    ] {
        let found = rig
            .call(
                "recall.search",
                json!({ "query": "lamp", "author": author }),
            )
            .await;
        assert_eq!(
            column(&found["matches"], "snippet"),
            json!([expected]),
            "{author}"
        );
    }
}

#[tokio::test]
async fn a_recorded_search_result_keeps_no_words_that_an_erasure_could_miss() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Kofi, "the orders are on db7");
    let batch = rig
        .on(
            &chat.clone(),
            "turn.begin",
            json!({ "trigger": chat.post(Ines, "where?") }),
        )
        .await;
    let found = rig
        .on(&chat, "turn.recall", json!({ "query": "orders" }))
        .await;
    assert!(found["text"].to_string().contains("db7"));
    let turns = json!([
        { "role": "assistant", "tool_calls": [{ "id": "c", "type": "function", "function": { "name": "recall", "arguments": "{}" } }] },
        { "role": "tool", "tool_call_id": "c", "content": found["text"] },
    ]);
    rig.on(
        &chat,
        "turn.commit",
        json!({ "batchId": batch["batchId"], "format": "openai", "turns": turns }),
    )
    .await;
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;
    assert!(rig.files_with("db7").is_empty());
    assert!(turn(&rig, &mut chat).await.contains("Search again"));
}

#[tokio::test]
async fn a_summary_that_was_begun_before_a_forwards_author_was_erased_is_a_conflict() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let forward = json!({ "is_share": true, "author_id": Slack.user(Kofi), "ts": chat.root, "text": "I am leaving" });
    chat.post_with(Ines, "did you know?", json!({ "attachments": [forward] }));
    outgrow(&rig, &mut chat).await;
    let stale = due(&rig, &chat).await;
    assert!(stale.to_string().contains("I am leaving"));
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;

    let refused = rig
        .attempt(
            "summary.commit",
            summary_of(&chat, &stale, "Kofi is leaving."),
        )
        .await;
    assert_eq!(refused.unwrap_err().code(), ErrorCode::Conflict);
    let explained = rig.on(&chat, "threads.explain", json!({})).await;
    assert!(!explained.to_string().contains("I am leaving"));
}

#[tokio::test]
async fn one_large_trigger_makes_no_summary_due_and_two_in_a_row_do() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    for _ in 0..4 {
        chat.post(Kofi, &"x".repeat(400));
    }
    for is_due in [false, true] {
        let trigger = chat.post(Ines, &"y".repeat(1500));
        let params = json!({ "trigger": trigger, "format": "openai", "maxChars": 3000, "deadlineMs": 60_000 });
        assert_ne!(rig.take_turn(&chat, params).await["dropped"], 0);
        assert_eq!(due(&rig, &chat).await.get("text").is_some(), is_due);
    }
}
