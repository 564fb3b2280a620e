//! A transcript that cannot be read is an error, and never "nothing there".

use std::fs;

use serde_json::json;
use threadmend::ErrorCode;

use crate::kit::{Platform::*, Who::*, *};

#[tokio::test]
async fn a_damaged_header_fails_its_own_session_everywhere_and_no_other() {
    let mut rig = Rig::on_folder().await;
    let (chat, other) = (
        rig.start(Slack, Ines, "root"),
        rig.start(Slack, Ines, "another"),
    );
    let path = rig.transcript(&rig.sync(&chat).await);
    rig.take_turn(&chat, json!({})).await;
    let whole = fs::read(&path).unwrap();
    fs::write(&path, [b"x", &whole[1..]].concat()).unwrap();
    rig.restart().await;

    let name = path.file_name().unwrap().to_str().unwrap();
    let by_thread = ["turn.begin", "turn.commit", "threads.sync"].map(|method| (method, "thread"));
    let by_key = [
        "chat.history",
        "turns.list",
        "sessions.reset",
        "sessions.delete",
        "sessions.purge",
    ]
    .map(|method| (method, "sessionKey"));
    for (method, field) in by_thread.into_iter().chain(by_key) {
        let error = rig
            .attempt(method, json!({ field: chat.name() }))
            .await
            .unwrap_err();
        assert!(
            error.code() == ErrorCode::Internal && error.to_string().contains(name),
            "{method}: {error}"
        );
    }
    rig.sync(&other).await;
    assert_eq!(
        rig.call("threads.missed", json!({})).await["unchecked"],
        json!([name])
    );
    let (status, findings, _) = rig.run(&["doctor"]).await;
    assert!(status == 1 && findings.contains(name), "{findings}");

    fs::write(&path, whole).unwrap();
    assert_eq!(
        rig.on(&chat, "turn.begin", json!({})).await["messages"],
        json!([])
    );
}

#[tokio::test]
async fn a_line_that_is_json_but_wrong_is_skipped_and_doctor_finds_it() {
    let rig = Rig::on_folder_with(Settings {
        admission: "allow_bots = ['U0OURS']",
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Slack, Ours, "root");
    chat.post(Kofi, "pending");
    let path = rig.transcript(&rig.sync(&chat).await);
    fs::write(
        &path,
        fs::read_to_string(&path)
            .unwrap()
            .replace(r#""human""#, r#""humam""#),
    )
    .unwrap();
    assert_eq!(
        texts(&rig.on(&chat, "turn.begin", json!({})).await),
        ["root", "pending"]
    );
    let findings = rig.run(&["doctor"]).await.1;
    assert!(
        findings.contains("1 damaged line") && findings.contains("is our own bot"),
        "{findings}"
    );
}

/// The command, in a process that can write no file of 1 MiB.
fn with_small_files(rig: &Rig, args: &str) -> tokio::process::Command {
    let program = rig.command(&[]);
    let mut limited = tokio::process::Command::new("/bin/sh");
    limited
        .args(["-c", &format!(r#"ulimit -f 1024; exec "$0" {args}"#)])
        .arg(program.as_std().get_program());
    limited
        .envs(
            program
                .as_std()
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .kill_on_drop(true);
    limited
}

#[tokio::test]
async fn a_limit_on_file_size_fails_the_call_and_not_the_daemon() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    let daemon = Daemon::spawn(with_small_files(&rig, "run")).await;
    let commit = json!({ "thread": chat.name(), "turns": [{ "role": "assistant", "content": "x".repeat(2 << 20) }] });
    let refusal = daemon
        .post("turn.commit", &commit)
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(refusal.contains("ulimit -f"), "{refusal}");
    let metrics = daemon.get("/metrics").await.text().await.unwrap();
    assert!(
        metrics.contains(r#"call_errors_total{method="turn.commit",code="internal"} 1"#),
        "{metrics}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_search_beside_resets_misses_no_hit() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    let commit = json!({ "turns": [{ "role": "assistant", "content": "needle" }] });
    for round in 1..40 {
        rig.on(&chat, "turn.commit", commit.clone()).await;
        let (found, _) = tokio::join!(
            rig.call("recall.search", json!({ "query": "needle" })),
            rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        );
        assert_eq!(found["total"], round);
    }
}

#[tokio::test]
async fn a_restored_backup_that_cannot_be_erased_again_is_not_shown() {
    let mut rig = Rig::on_folder().await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.post(Kofi, "the secret word");
    let long_turn = json!([{ "role": "assistant", "content": "x".repeat(2 << 20) }]);
    rig.on(&chat, "turn.commit", json!({ "turns": long_turn }))
        .await;
    rig.sync(&chat).await;
    mirror(&rig.path("data/agents"), &rig.path("backup"));
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;
    rig.restart().await;
    mirror(&rig.path("backup"), &rig.path("data/agents"));

    let search = with_small_files(&rig, "search secret")
        .output()
        .await
        .unwrap();
    assert!(!String::from_utf8_lossy(&search.stdout).contains("secret word"));
    assert!(String::from_utf8_lossy(&search.stderr).contains("ulimit -f"));
}
