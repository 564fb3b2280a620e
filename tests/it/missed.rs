//! Missed mentions, and what an operator sees of failing threads.

use serde_json::json;
use threadmend::Fault;

use crate::kit::{Platform::*, Who::*, *};

#[tokio::test]
async fn a_mention_is_missed_until_any_session_of_its_thread_was_given_it() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let answered = chat.post(Kofi, &format!("{} status?", Slack.mention()));
    rig.take_turn(&chat, json!({ "sessionKey": "own", "trigger": answered }))
        .await;
    rig.call("sessions.reset", json!({ "sessionKey": "own" }))
        .await;
    let buried = chat.post(Kofi, &format!("{} roll back?", Slack.mention()));
    (0..30).for_each(|_| _ = chat.post(Ines, "a long discussion"));
    rig.take_turn(&chat, json!({ "maxChars": 1000, "exclude": [answered] }))
        .await;
    rig.on(&chat, "threads.sync", json!({ "sessionKey": "own" }))
        .await;

    // The bot posts and crashes, so only a new read can know of the post.
    chat.post(Ours, "one moment");
    let found = rig.call("threads.missed", json!({})).await;
    assert_eq!(
        [
            column(&found["missed"], "messageId"),
            column(&found["missed"], "botPostedAfter")
        ],
        [json!([buried]), json!([true])]
    );
    assert_eq!(found["unchecked"], json!([]));
}

#[tokio::test]
async fn a_thread_that_cannot_be_read_is_no_all_clear_and_says_since_when() {
    let rig = Rig::with(Settings {
        sync: "poll_interval = '20ms'",
        ..Settings::default()
    })
    .await;
    let chat = rig.start(Slack, Ines, "root");
    rig.sync(&chat).await;
    let daemon = rig.daemon().await;
    rig.server
        .fail(Fault::answer(200, r#"{"ok":false,"error":"not_in_channel"}"#).on("replies"));
    eventually("the failure is noticed", async || {
        daemon.call("threads.missed", json!({})).await["unchecked"] == json!([chat.name()])
    })
    .await;
    let row = &daemon.call("threads.list", json!({})).await["threads"][0];
    assert!(
        row["failingSince"].as_i64() < row["nextTryAt"].as_i64() && row["failingSince"].is_i64(),
        "{row}"
    );
    let metrics = daemon.get("/metrics").await.text().await.unwrap();
    for line in [
        r#"sync_failures_total{account="slack@default",reason="forbidden"}"#,
        r#"failing_threads{account="slack@default"} 1"#,
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    let (status, findings, _) = rig.run(&["doctor"]).await;
    assert!(
        status == 1 && findings.contains("has failed since"),
        "{findings}"
    );
}

#[tokio::test]
async fn status_says_that_audits_lag_and_can_ask_a_remote_daemon() {
    let mut rig = Rig::with(Settings {
        sync: "audit_interval = '1ms'",
        ..Settings::default()
    })
    .await;
    rig.sync(&rig.start(Slack, Ines, "root")).await;
    assert!(rig.run(&["status"]).await.1.contains("Audits lag"));

    rig.configure(Settings::default()).await;
    let (daemon, elsewhere) = (rig.daemon().await, Rig::new().await);
    let remote = async |token: &str, args: &[&str]| {
        let output = elsewhere
            .command(args)
            .env("THREADMEND_URL", &daemon.url)
            .env("THREADMEND_TOKEN", token)
            .output()
            .await
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(
        remote(READ_TOKEN, &["status"])
            .await
            .starts_with("The daemon is running. 1 session at http://")
    );
    assert!(
        remote(READ_TOKEN, &["search", "root"])
            .await
            .contains("user: root")
    );
    assert!(
        remote(READ_TOKEN, &["purge", "key"])
            .await
            .contains("needs the write token")
    );
    assert!(
        remote(READ_TOKEN, &["status", "--config", "config.toml"])
            .await
            .contains("not running")
    );
}
