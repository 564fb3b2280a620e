//! A failing platform never looks like an empty thread.

use std::time::Duration;

use serde_json::{Value, json};
use threadmend::{Fault, Paging};

use crate::kit::{Platform::*, Who::*, *};

async fn outcome(rig: &Rig, chat: &Chat, params: Value) -> (String, String) {
    let result = rig.on(chat, "threads.sync", params).await;
    [&result["status"], &result["reason"]["code"]]
        .map(|value| value.as_str().unwrap_or_default().to_owned())
        .into()
}

fn is(status: &str, code: &str) -> (String, String) {
    (status.into(), code.into())
}

#[tokio::test]
async fn passing_faults_are_retried_a_bounded_number_of_times() {
    for platform in PLATFORMS {
        for (fault, code) in [
            (Fault::answer(503, ""), "unavailable"),
            (Fault::cut(), "unavailable"),
            (Fault::answer(200, "<html>"), "unreadable"),
            (Fault::rate_limit(Duration::from_millis(1)), "rate_limited"),
        ] {
            let rig = Rig::on_folder().await;
            let chat = rig.start(platform, Ines, "root");
            rig.server.fail(fault.clone().on(platform.pages()));
            assert_eq!(outcome(&rig, &chat, json!({})).await, is("failed", code));
            assert!(
                (2..=9).contains(&rig.requests(platform.pages()))
                    && files_under(&rig.path("data/agents/main/sessions")).is_empty()
            );
            rig.server.heal();
            rig.server.fail(fault.on(platform.pages()).times(2));
            assert_eq!(rig.sync(&chat).await["adopted"], 1);
        }
    }
}

#[tokio::test]
async fn a_retry_after_binds_the_next_process_too() {
    for platform in PLATFORMS {
        let mut rig = Rig::new().await;
        let chat = rig.start(platform, Ines, "root");
        rig.server.fail(
            Fault::rate_limit(Duration::from_secs(600))
                .on(platform.pages())
                .times(1),
        );
        for _ in 0..2 {
            assert_eq!(
                outcome(&rig, &chat, json!({})).await,
                is("failed", "rate_limited")
            );
            rig.restart().await;
        }
        assert_eq!(rig.requests(platform.pages()), 1);
    }
}

#[tokio::test]
async fn a_silent_platform_costs_only_the_deadline() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    rig.sync(&chat).await;
    rig.server.fail(Fault::delay(Duration::from_hours(1)));
    let batch = rig
        .on(&chat, "turn.begin", json!({ "deadlineMs": 20 }))
        .await;
    assert_eq!(
        (&batch["reason"]["code"], texts(&batch)),
        (&json!("deadline"), chat.expected())
    );
    assert!(
        batch["text"]
            .as_str()
            .unwrap()
            .starts_with("<thread-context status=\"failed\"")
    );
}

#[tokio::test]
async fn a_thread_is_finished_at_one_page_a_process() {
    for (platform, newest_first) in [(Slack, false), (Slack, true), (Discord, false)] {
        let mut rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        chat.fill(9);
        rig.server
            .set_paging(Paging::of(5).newest_first(newest_first));
        let mut statuses = Vec::new();
        for call in 0..4 {
            rig.server
                .fail(Fault::answer(503, "").on(platform.pages()).after(1));
            statuses.push(outcome(&rig, &chat, json!({})).await.0);
            rig.server.heal();
            rig.restart().await;
            if call == 0 {
                chat.post(Kofi, "posted during the walk");
            }
        }
        assert_eq!(statuses, ["partial", "partial", "partial", "complete"]);
        assert_eq!(rig.said(&chat).await, chat.expected());
    }
}

#[tokio::test]
async fn an_expired_page_cursor_starts_the_walk_again() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.fill(6);
    rig.server.set_paging(Paging::of(3));
    rig.server.fail(
        Fault::answer(200, r#"{"ok":false,"error":"invalid_cursor"}"#)
            .on("replies")
            .after(1)
            .times(1),
    );
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await, chat.expected());
}

#[tokio::test]
async fn refusals_name_their_cause_and_are_not_hammered() {
    for (error, code) in [
        ("not_in_channel", "forbidden"),
        ("missing_scope", "forbidden"),
        ("token_revoked", "auth"),
    ] {
        let rig = Rig::new().await;
        let chat = rig.start(Slack, Ines, "root");
        rig.server.fail(
            Fault::answer(200, json!({ "ok": false, "error": error }).to_string()).on("replies"),
        );
        for _ in 0..10 {
            assert_eq!(outcome(&rig, &chat, json!({})).await, is("failed", code));
        }
        assert_eq!(rig.requests("replies"), 3);
    }
}

#[tokio::test]
async fn discords_silent_failures_are_reported_and_revise_nothing() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "root");
    chat.post(Kofi, "reply");
    rig.sync(&chat).await;
    rig.server.fail(Fault::answer(200, "[]").on("/messages"));
    assert_eq!(
        outcome(&rig, &chat, json!({ "full": true })).await,
        is("failed", "forbidden")
    );
    chat.post(Kofi, "unseen");
    assert_eq!(
        outcome(&rig, &chat, json!({})).await,
        is("failed", "forbidden")
    );
    rig.server.heal();
    rig.server
        .fail(Fault::answer(200, r#"{"id":"13","flags":0}"#).on("applications/@me"));
    for post in &mut chat.posts {
        post.text.clear();
    }
    chat.publish();
    assert_eq!(
        outcome(&rig, &chat, json!({ "full": true })).await,
        is("failed", "missing_intent")
    );
    assert_eq!(rig.said(&chat).await, ["root", "reply"]);
}

#[tokio::test]
async fn a_root_that_cannot_be_fetched_or_an_entry_without_an_id_is_partial() {
    let rig = Rig::new().await;
    let mut discord = rig.start(Discord, Ines, "root");
    discord.post(Kofi, "reply");
    rig.server.fail(
        Fault::answer(403, r#"{"code":50001}"#)
            .on(format!("/20/messages/{}", discord.root))
            .times(1),
    );
    assert_eq!(
        outcome(&rig, &discord, json!({})).await,
        is("partial", "forbidden")
    );
    rig.sync(&discord).await;
    assert_eq!(rig.said(&discord).await, ["root", "reply"]);

    let mut slack = rig.start(Slack, Ines, "root");
    slack.post_with(Kofi, "nameless", json!({ "ts": 7 }));
    assert_eq!(
        (
            outcome(&rig, &slack, json!({})).await,
            rig.said(&slack).await
        ),
        (is("partial", "unreadable"), vec!["root".into()])
    );
}

#[tokio::test]
async fn endless_pages_and_oversize_threads_are_refused() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    rig.sync(&chat).await;
    rig.server.fail(
        Fault::answer(
            200,
            r#"{"ok":true,"messages":[],"response_metadata":{"next_cursor":"again"}}"#,
        )
        .on("replies"),
    );
    assert_eq!(outcome(&rig, &chat, json!({})).await.1, "unreadable");
    rig.server.heal();
    rig.server.fail(
        Fault::answer(200, " ".repeat((64 << 20) + 1))
            .on("replies")
            .times(1),
    );
    assert_eq!(
        outcome(&rig, &chat, json!({})).await,
        is("failed", "too_large")
    );
    chat.change(&chat.root.clone(), |root| {
        root.extra = json!({ "reply_count": 200_001 })
    });
    assert_eq!(
        (outcome(&rig, &chat, json!({})).await, rig.said(&chat).await),
        (is("failed", "too_large"), chat.expected())
    );
}

#[tokio::test]
async fn a_folder_that_cannot_be_written_is_a_clear_error() {
    let rig = Rig::on_folder().await;
    rig.write("data", "a file where the folder should be");
    let (status, _, log) = rig
        .run(&["sync", &rig.start(Slack, Ines, "root").name()])
        .await;
    assert!(
        status == 1 && log.contains("check the path") && log.contains("/data"),
        "{log}"
    );
}

#[tokio::test]
async fn a_message_with_the_key_that_serde_json_reserves_costs_nothing() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    rig.sync(&chat).await;
    chat.add(
        Kofi,
        "odd",
        json!({ "metadata": { "$serde_json::private::RawValue": "x" } }),
    );
    let messages: Vec<_> = chat.posts.iter().map(|post| chat.raw(post)).collect();
    let page = json!({ "ok": true, "messages": messages }).to_string();
    rig.server
        .fail(Fault::answer(200, &page).on("conversations.replies"));

    assert_eq!(rig.sync(&chat).await["status"], "complete");
    assert_eq!(rig.said(&chat).await, ["root", "odd"]);
}
