//! Accounts, tokens and settings that change while the daemon runs.

use std::{fs, os::unix::fs::PermissionsExt};

use futures::StreamExt;
use serde_json::{Value, json};
use threadmend::{ErrorCode, Fault};

use crate::kit::{Platform::*, Who::*, *};

fn put(name: &str, token: &str) -> Value {
    json!({ "platform": "slack", "name": name, "token": token })
}

fn under(name: &str, chat: &Chat) -> Value {
    json!({ "thread": chat.name().replace("slack:", &format!("slack@{name}:")) })
}

#[tokio::test]
async fn an_account_from_another_process_is_used_at_once_and_purged_with_its_token() {
    let rig = Rig::on_folder().await;
    let (chat, daemon) = (rig.start(Slack, Ines, "tenant words"), rig.daemon().await);
    rig.call("accounts.put", put("acme", "tenant-secret")).await;
    assert_eq!(
        texts(&daemon.call("turn.begin", under("acme", &chat)).await),
        ["tenant words"]
    );
    let [file] = &rig.files_with("tenant-secret")[..] else {
        panic!("the token is in one file")
    };
    assert_eq!(
        fs::metadata(file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    rig.sync(&chat).await;
    for (method, params) in [
        ("sessions.list", json!({})),
        ("threads.list", json!({})),
        ("recall.search", json!({ "query": "words" })),
    ] {
        let mut narrowed = params.clone();
        narrowed["account"] = "acme".into();
        assert_eq!(
            [
                &rig.call(method, params).await["total"],
                &rig.call(method, narrowed).await["total"]
            ],
            [2, 1],
            "{method}"
        );
    }
    assert_eq!(
        rig.attempt("accounts.put", put("default", "x"))
            .await
            .unwrap_err()
            .code(),
        ErrorCode::Conflict
    );

    daemon
        .call(
            "accounts.remove",
            json!({ "platform": "slack", "name": "acme", "purge": true }),
        )
        .await;
    assert_eq!(
        (
            rig.files_with("tenant-secret").len(),
            rig.files_with("slack@acme").len()
        ),
        (0, 0)
    );
    assert!(
        rig.attempt("threads.sync", under("acme", &chat))
            .await
            .is_err()
    );
    assert!(!daemon.stop("TERM").await.1.contains("tenant-secret"));
}

#[tokio::test]
async fn an_uninstall_stops_background_work_erases_nothing_and_may_turn_out_false() {
    let rig = Rig::with(Settings {
        sync: "poll_interval = '20ms'",
        ..Settings::default()
    })
    .await;
    let (mut chat, mut other) = (
        rig.start(Slack, Ines, "root"),
        rig.start(Discord, Ines, "root"),
    );
    rig.sync(&chat).await;
    rig.sync(&other).await;
    let daemon = rig.daemon().await;
    let push = async |event: Value| {
        daemon
            .call(
                "events.push",
                json!({ "platform": "slack", "event": { "event": event } }),
            )
            .await["accepted"]
            .clone()
    };
    assert_eq!(
        push(json!({ "type": "tokens_revoked", "tokens": { "oauth": ["U0INES"] } })).await,
        false
    );
    assert_eq!(push(json!({ "type": "app_uninstalled" })).await, true);
    assert_eq!(
        column(
            &rig.call("accounts.list", json!({})).await["accounts"],
            "status"
        ),
        json!(["ok", "ok", "failed"])
    );

    // Each post on the other platform takes a poll, so by the third Slack would have had one too.
    for count in 2..6 {
        other.post(Kofi, "news");
        eventually("the other account goes on", async || {
            rig.said(&other).await.len() == count
        })
        .await;
        if count == 2 {
            chat.post(Kofi, "unheard");
        }
    }
    assert_eq!(rig.said(&chat).await, ["root"]);
    assert_eq!(
        daemon
            .call("threads.sync", json!({ "thread": chat.name() }))
            .await["adopted"],
        1
    );
    assert_eq!(
        column(
            &daemon.call("accounts.list", json!({})).await["accounts"],
            "status"
        ),
        json!(["ok", "ok", "ok"])
    );
}

#[tokio::test]
async fn a_token_file_is_read_again_however_it_was_saved() {
    let rig = Rig::with(Settings {
        slack: "token_file = 'token'",
        ..Settings::default()
    })
    .await;
    let chat = rig.start(Slack, Ines, "root");
    let reason = async || rig.on(&chat, "threads.sync", json!({})).await["reason"].clone();
    assert!(
        reason().await["message"]
            .as_str()
            .unwrap()
            .contains("/token is missing")
    );
    rig.write("token", "\u{feff} expired \r\n\r\n");
    rig.server.fail(Fault::answer(
        200,
        r#"{"ok":false,"error":"token_expired"}"#,
    ));
    for _ in 0..5 {
        assert_eq!(reason().await["code"], "auth");
    }
    rig.server.heal();
    rig.write("token", "fresh");
    assert_eq!(reason().await, Value::Null);
}

#[tokio::test]
async fn sighup_reloads_and_a_wrong_file_changes_nothing() {
    let mut rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.post(OtherBot, "build passed");
    rig.sync(&chat).await;
    let daemon = rig.daemon().await;
    rig.configure(Settings {
        admission: "allow_bots = ['*']",
        ..Settings::default()
    })
    .await;
    daemon.signal("HUP").await;
    let offered = async || {
        texts(
            &daemon
                .call("turn.begin", json!({ "thread": chat.name() }))
                .await,
        )
        .len()
    };
    eventually("the new rule applies", async || offered().await == 2).await;
    rig.write("config.toml", "pol_interval = '1s'");
    daemon.signal("HUP").await;
    assert_eq!(offered().await, 2);
    let (status, log) = daemon.stop("TERM").await;
    assert!(status == Some(0) && log.contains("pol_interval"), "{log}");
}

/// `ACCOUNTS=1000` runs it at full size.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn accounts_that_come_and_go_under_load_leave_nothing_behind() {
    let rig = Rig::new().await;
    let (chat, daemon) = (rig.start(Slack, Ines, "root"), rig.daemon().await);
    let gauge = async |name: &str| {
        let metrics = daemon.get("/metrics").await.text().await.unwrap();
        assert!(!metrics.contains("slack@T"), "{metrics}");
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse::<usize>().ok())
            .unwrap()
    };
    let tasks_before = gauge("threadmend_tasks").await;
    let live = async |number: u64| {
        let name = format!("T{number}");
        for token in ["first", "rotated"] {
            daemon.call("accounts.put", put(&name, token)).await;
            assert_eq!(
                daemon.call("threads.sync", under(&name, &chat)).await["status"],
                "complete"
            );
        }
        daemon
            .call(
                "accounts.remove",
                json!({ "platform": "slack", "name": name, "purge": true }),
            )
            .await;
    };
    futures::stream::iter(0..how_many("ACCOUNTS", 100))
        .for_each_concurrent(8, live)
        .await;
    // What may stay is a task and a socket for each pooled connection, in and out.
    eventually("the accounts' tasks have ended", async || {
        gauge("threadmend_tasks").await <= tasks_before + 41
    })
    .await;
    assert!(daemon.open_files() <= 70, "{}", daemon.open_files());
    assert_eq!(rig.call("sessions.list", json!({})).await["total"], 0);
}

#[tokio::test]
async fn another_accounts_key_is_a_conflict_and_a_removed_account_takes_no_commit() {
    let rig = Rig::new().await;
    let chat = rig.start(Platform::Slack, Who::Ines, "root");
    for name in ["a", "b"] {
        rig.call(
            "accounts.put",
            json!({ "platform": "slack", "name": name, "token": PLATFORM_TOKEN }),
        )
        .await;
    }
    let begin = |account: &str| {
        let thread = chat.name().replace("slack:", &format!("slack@{account}:"));
        json!({ "thread": thread, "sessionKey": "key", "trigger": chat.root, "claimMs": 60_000 })
    };
    let running = rig.call("turn.begin", begin("a")).await;
    let crossed = rig.attempt("turn.begin", begin("b")).await;
    assert_eq!(crossed.unwrap_err().code(), threadmend::ErrorCode::Conflict);

    rig.call(
        "accounts.remove",
        json!({ "platform": "slack", "name": "a", "purge": true }),
    )
    .await;
    let turns = json!([{ "role": "assistant", "content": "nine million" }]);
    let late = rig
        .attempt(
            "turn.commit",
            json!({ "thread": running["thread"], "turns": turns }),
        )
        .await;
    assert_eq!(late.unwrap_err().code(), threadmend::ErrorCode::NotFound);
    assert!(rig.files_with("nine million").is_empty());
}
