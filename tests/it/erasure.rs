//! Forgetting: deleted messages, one person, old messages.

use std::{fs, path::PathBuf, process::Stdio};

use serde_json::{Value, json};
use threadmend::Recording;
use tokio::io::AsyncWriteExt;

use crate::kit::{Platform::*, Who::*, *};

const NOWHERE: [PathBuf; 0] = [];

/// A rig that downloads from its own server, and a Slack thread in which Kofi has shared a file.
async fn with_shared_file(retention: &str) -> (Rig, Chat, String) {
    let mut rig = Rig::new().await;
    let origins = format!("file_origins = ['{}']", rig.server.url());
    rig.configure(Settings {
        slack: &origins,
        retention,
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Slack, Ines, "root");
    let shared = chat.post_with(
        Kofi,
        "the secret word",
        json!({ "files": [{ "id": "F1", "name": "k.txt", "mimetype": "text/plain" }] }),
    );
    let mut recording = chat.recording();
    recording["files"] = json!({ "F1": "cHJpdmF0ZSBrZXk=" });
    rig.server
        .play(Recording::parse(recording.to_string().as_bytes()).unwrap());
    rig.take_turn(&chat, json!({ "deadlineMs": 60_000 })).await;
    rig.run(&["index"]).await;
    assert_eq!(rig.files_with("private key").len(), 1);
    (rig, chat, shared)
}

fn kofi(platform: Platform) -> Value {
    json!({ "platform": platform.key(), "userId": platform.user(Kofi) })
}

#[tokio::test]
async fn a_person_leaves_every_copy_and_no_fetch_or_commit_brings_them_back() {
    let (mut rig, mut chat, shared) = with_shared_file("").await;
    let archive = rig.transcript(&rig.sync(&chat).await);
    // Only a folder can be left with the torn end of a write.
    if rig.database.is_none() {
        fs::write(archive.with_added_extension("torn-1"), "the secret word").unwrap();
    }
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    chat.post(Ines, "still mine");
    let open = rig.on(&chat, "turn.begin", json!({})).await;
    let mut dry_run = kofi(Slack);
    dry_run["dryRun"] = true.into();
    let (would, did) = (
        rig.call("users.erase", dry_run).await,
        rig.call("users.erase", kofi(Slack)).await,
    );
    assert_eq!(would, did);
    assert_eq!(
        [&did["messages"], &did["sessions"], &did["files"]],
        [1, 1, 1]
    );

    let late = json!([{ "role": "user", "content": "the secret word", "messageId": shared }, { "role": "assistant", "content": "noted" }]);
    assert_eq!(
        rig.on(
            &chat,
            "turn.commit",
            json!({ "batchId": open["batchId"], "turns": late })
        )
        .await["recorded"],
        1
    );
    assert_eq!(
        rig.on(
            &chat,
            "turn.commit",
            json!({ "sessionKey": "new", "turns": late })
        )
        .await["recorded"],
        1
    );
    rig.drop_cache().await;
    assert_eq!(
        rig.on(&chat, "turn.begin", json!({})).await["messages"],
        json!([])
    );
    assert_eq!(
        rig.on(&chat, "threads.sync", json!({ "sessionKey": "new" }))
            .await["skipped"]["erased"],
        1
    );
    assert_eq!(rig.said(&chat).await, ["root", "still mine", "noted"]);
    for trace in ["secret word", "private key", "Kofi"] {
        assert_eq!(rig.files_with(trace), NOWHERE, "{trace}");
    }
    let event = json!({ "platform": "slack", "event": chat.event(&shared), "format": "openai" });
    assert!(
        !rig.call("turn.begin", event)
            .await
            .to_string()
            .contains("secret word")
    );
}

#[tokio::test]
async fn quotations_go_and_a_restored_backup_is_erased_again() {
    let mut rig = Rig::on_folder().await;
    let mut chat = rig.start(Discord, Ines, "root");
    let quoted = chat.post(Kofi, "the secret word");
    chat.reply(Ines, "really?", &quoted);
    rig.sync(&chat).await;
    mirror(&rig.path("data/agents"), &rig.path("backup"));
    rig.call("users.erase", kofi(Discord)).await;
    rig.server.take_requests();
    assert_eq!(
        (
            rig.sync(&chat).await["requests"].clone(),
            rig.files_with("secret word")
        ),
        (json!(2), vec![])
    );

    for (method, params) in [
        ("retention.apply", json!({})),
        ("threads.sync", json!({ "thread": chat.name() })),
    ] {
        rig.restart().await;
        mirror(&rig.path("backup"), &rig.path("data/agents"));
        rig.call(method, params).await;
        assert_eq!(
            (rig.files_with("secret word"), rig.said(&chat).await),
            (vec![], vec!["root".into(), "really?".into()]),
            "{method}"
        );
    }
}

#[tokio::test]
async fn a_deletion_after_a_reset_hides_text_and_file_in_the_archive() {
    let (rig, mut chat, shared) = with_shared_file("").await;
    let route = format!(
        "/{}",
        rig.history(&chat).await[1]["content"][1]["path"]
            .as_str()
            .unwrap()
    );
    let after = chat.post(Ines, "start over");
    let archive = rig
        .call(
            "sessions.reset",
            json!({ "sessionKey": chat.name(), "after": after }),
        )
        .await["archivedFileName"]
        .clone();
    let daemon = rig.daemon().await;
    assert_eq!(daemon.get(&route).await.status(), 200);
    chat.delete(&shared);
    rig.sync_full(&chat).await;
    assert_eq!(
        texts(
            &rig.call(
                "sessions.archived.read",
                json!({ "archivedFileName": archive })
            )
            .await
        ),
        ["root", ""]
    );
    assert_eq!(
        rig.call("recall.search", json!({ "query": "secret word" }))
            .await["total"],
        0
    );
    assert_eq!(daemon.get(&route).await.status(), 404);
}

#[tokio::test]
async fn erase_deleted_takes_old_text_off_the_disk_and_still_tells_the_bot() {
    let (rig, mut chat, shared) = with_shared_file("erase_deleted = true").await;
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    let typo = chat.post(Ines, "my pin is fourtwo");
    rig.take_turn(&chat, json!({})).await;
    chat.edit(&typo, "my pin is private");
    chat.edit(&chat.root.clone(), "another start");
    chat.delete(&shared);
    rig.sync(&chat).await;
    rig.call("retention.apply", json!({})).await;
    for trace in ["fourtwo", "secret word", "private key", r#""text":"root""#] {
        assert_eq!(rig.files_with(trace), NOWHERE, "{trace}");
    }
    assert_eq!(rig.call("retention.apply", json!({})).await["sessions"], 0);
    assert_eq!(
        texts(&rig.on(&chat, "turn.begin", json!({})).await),
        ["another start", "", "my pin is private"]
    );
}

#[tokio::test]
async fn old_messages_expire_for_good_and_an_emptied_session_goes() {
    let mut rig = Rig::new().await;
    let (mut live, dead) = (
        rig.start(Slack, Ines, "ancient root"),
        rig.start(Slack, Ines, "ancient topic"),
    );
    let recent = format!("{}.000100", jiff::Timestamp::now().as_second());
    live.post_with(Kofi, "recent", json!({ "ts": recent }));
    rig.take_turn(&live, json!({})).await;
    rig.take_turn(&dead, json!({})).await;
    rig.configure(Settings {
        retention: "max_age = '30m'",
        ..Settings::default()
    })
    .await;
    rig.call("retention.apply", json!({})).await;
    rig.configure(Settings::default()).await;
    rig.sync_full(&live).await;
    assert_eq!(
        column(
            &rig.call("sessions.list", json!({})).await["sessions"],
            "key"
        ),
        json!([live.name()])
    );
    assert_eq!(
        (rig.said(&live).await, rig.files_with("ancient")),
        (vec!["recent".to_owned()], vec![])
    );
}

#[tokio::test]
async fn the_command_shows_a_dry_run_and_asks() {
    let (rig, ..) = with_shared_file("").await;
    fs::create_dir_all(rig.path("openclaw/agents")).unwrap();
    for (answer, copies) in [("no\n", 1), ("yes\n", 0)] {
        let mut command = rig.command(&["erase", "slack", "U0KOFI"]);
        let mut child = command
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(answer.as_bytes())
            .await
            .unwrap();
        let asked = String::from_utf8(child.wait_with_output().await.unwrap().stderr).unwrap();
        assert!(
            asked.contains("would erase 1 message and 1 file in 1 session")
                && asked.contains("OpenClaw's store"),
            "{asked}"
        );
        assert_eq!(rig.files_with("private key").len(), copies);
    }
    assert_eq!(rig.run(&["erase", "slack", "@kofi", "--yes"]).await.0, 1);
}
