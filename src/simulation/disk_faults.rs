//! Fails each read, write, sync, rename and removal in turn, for every method that changes the
//! store.
//!
//! A failed write leaves two thirds of its bytes. A lasting fault also fails all that would tidy
//! up, as a crash does.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    ErrorCode, Paging, Recording, ReplayServer, Threadmend,
    config::{Config, Env},
    disk::faults::{self, Operation, Plan},
};

const THREAD: &str = "slack:C0OPS:1700000000.000100";

fn open(folder: &Path, server: &ReplayServer) -> Threadmend {
    let config = format!(
        "data_dir = '.'\nopenclaw_dir = ''\n[[slack]]\nbase_url = '{}'\nrequests_per_minute = 6000000",
        server.url()
    );
    Threadmend::new(
        Config::parse(
            &config,
            folder,
            Env::new([("SLACK_BOT_TOKEN".into(), "token".into())]),
        )
        .unwrap(),
    )
}

fn play(server: &ReplayServer, messages: usize) {
    let message = |number| json!({ "ts": format!("170000000{number}.000100"), "user": "U0INES", "text": format!("note {number}") });
    let recording = json!({ "threadmendRecording": 1, "thread": THREAD, "messages": (0..messages).map(message).collect::<Vec<_>>() });
    server.play(Recording::parse(recording.to_string().as_bytes()).unwrap());
}

async fn family(threadmend: &Threadmend) -> Vec<Value> {
    match threadmend
        .call(
            "chat.history",
            json!({ "sessionKey": THREAD, "includeFamily": true }),
        )
        .await
    {
        Err(error) if error.code() == ErrorCode::NotFound => Vec::new(),
        history => history.unwrap()["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| message["content"][0]["text"].clone())
            .collect(),
    }
}

/// Checks that a restart finds an allowed state after each fault, and that a repeat then gives the
/// family `after`.
async fn fail_each_step(
    has_session: bool,
    method: &str,
    params: Value,
    allowed: impl Fn(&[Value]) -> bool,
    after: Value,
) {
    let server = ReplayServer::start(0).await.unwrap();
    server.set_paging(Paging::of(2));
    for (operation, lasting) in [
        (Operation::Write, false),
        (Operation::Write, true),
        (Operation::Read, false),
    ] {
        for spared in 0.. {
            let folder = tempfile::tempdir().unwrap();
            let threadmend = open(folder.path(), &server);
            if has_session {
                play(&server, 2);
                for (method, field) in [
                    ("threads.sync", "thread"),
                    ("sessions.reset", "sessionKey"),
                    ("threads.sync", "thread"),
                ] {
                    threadmend
                        .call(method, json!({ field: THREAD }))
                        .await
                        .unwrap();
                }
            }
            play(&server, 5);
            // A new process has to read every file.
            let threadmend = {
                threadmend.close().await;
                open(folder.path(), &server)
            };
            faults::arm(Plan {
                folder: folder.path().to_owned(),
                operation,
                spared,
                lasting,
            });
            let result = threadmend.call(method, params.clone()).await;
            let struck = faults::disarm(folder.path());
            let step = format!("{method}, step {spared}, lasting: {lasting}, {result:?}");

            // A passing fault is met by the process that saw it, and a lasting one by the next.
            let threadmend = if lasting {
                (threadmend.close().await, open(folder.path(), &server)).1
            } else {
                threadmend
            };
            let found = family(&threadmend).await;
            assert!(
                if result.is_ok() {
                    json!(found) == after
                } else {
                    allowed(&found)
                },
                "{step}: {found:?}"
            );
            if let Err(error) = result {
                assert!(
                    !lasting || error.to_string().contains("free some space"),
                    "{step}"
                );
                let repeated = threadmend
                    .call(method, params.clone())
                    .await
                    .err()
                    .map(|error| error.code());
                assert!(
                    repeated.is_none()
                        || (repeated == Some(ErrorCode::NotFound) && found.is_empty()),
                    "{step}: {repeated:?}"
                );
            }
            assert_eq!(json!(family(&threadmend).await), after, "{step}");
            let files = threadmend.parts.store.list().unwrap();
            assert_eq!(
                files
                    .iter()
                    .filter(|file| file.name.ends_with(".jsonl"))
                    .count(),
                usize::from(after != json!([])),
                "{step}"
            );
            if !struck {
                assert!(
                    spared > 1 || operation == Operation::Read,
                    "{method} met no fault"
                );
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_sync_keeps_what_it_stored_and_the_next_finishes_it() {
    let all = json!(["note 0", "note 1", "note 2", "note 3", "note 4"]);
    for has_session in [false, true] {
        let is_start = |found: &[Value]| {
            all.as_array().unwrap().starts_with(found)
                && found.len() >= 2 * usize::from(has_session)
        };
        fail_each_step(
            has_session,
            "threads.sync",
            json!({ "thread": THREAD }),
            is_start,
            all.clone(),
        )
        .await;
    }
}

#[tokio::test]
async fn a_commit_is_whole_or_absent() {
    let turns =
        json!([{ "role": "user", "content": "one" }, { "role": "assistant", "content": "two" }]);
    let params = json!({ "thread": THREAD, "idempotencyKey": "k", "turns": turns });
    fail_each_step(
        false,
        "turn.commit",
        params.clone(),
        |found| [0, 2].contains(&found.len()),
        json!(["one", "two"]),
    )
    .await;
    fail_each_step(
        true,
        "turn.commit",
        params,
        |found| [2, 4].contains(&found.len()),
        json!(["note 0", "note 1", "one", "two"]),
    )
    .await;
}

#[tokio::test]
async fn a_reset_loses_nothing_and_leaves_one_active_transcript() {
    fail_each_step(
        true,
        "sessions.reset",
        json!({ "sessionKey": THREAD }),
        |found| found.len() == 2,
        json!(["note 0", "note 1"]),
    )
    .await;
}

#[tokio::test]
async fn a_purge_can_be_repeated_until_nothing_is_left() {
    fail_each_step(
        true,
        "sessions.purge",
        json!({ "sessionKey": THREAD }),
        |found| [0, 2].contains(&found.len()),
        json!([]),
    )
    .await;
}

#[tokio::test]
async fn an_erasure_leaves_whole_transcripts_and_a_repeat_leaves_no_copy() {
    let server = ReplayServer::start(0).await.unwrap();
    let erase = json!({ "platform": "slack", "userId": "U0INES" });
    let commit = |batch: &Value| json!({ "thread": THREAD, "batchId": batch["batchId"], "turns": [{ "role": "assistant", "content": "kept" }] });
    play(&server, 2);
    for (operation, lasting) in [
        (Operation::Write, false),
        (Operation::Write, true),
        (Operation::Read, false),
    ] {
        for spared in 0.. {
            let folder = tempfile::tempdir_in("/dev/shm")
                .or_else(|_| tempfile::tempdir())
                .unwrap();
            let threadmend = open(folder.path(), &server);
            threadmend
                .call("threads.sync", json!({ "thread": THREAD }))
                .await
                .unwrap();
            threadmend
                .call("sessions.reset", json!({ "sessionKey": THREAD }))
                .await
                .unwrap();
            let batch = threadmend
                .call("turn.begin", json!({ "thread": THREAD }))
                .await
                .unwrap();
            threadmend
                .blocking(|this| this.recall.update_index())
                .await
                .unwrap();

            faults::arm(Plan {
                folder: folder.path().to_owned(),
                operation,
                spared,
                lasting,
            });
            let result = threadmend.call("users.erase", erase.clone()).await;
            let struck = faults::disarm(folder.path());
            threadmend.close().await;
            let (threadmend, step) = (
                open(folder.path(), &server),
                format!("step {spared}, lasting: {lasting}, {result:?}"),
            );
            assert!([0, 2].contains(&family(&threadmend).await.len()), "{step}");
            if result.is_err() {
                threadmend.call("users.erase", erase.clone()).await.unwrap();
            }
            threadmend
                .call("turn.commit", commit(&batch))
                .await
                .unwrap();
            threadmend
                .call("threads.sync", json!({ "thread": THREAD, "full": true }))
                .await
                .unwrap();
            assert_eq!(family(&threadmend).await, ["kept"], "{step}");
            for path in super::files_under(folder.path()) {
                assert!(
                    memchr::memmem::find(&std::fs::read(&path).unwrap(), b"note ").is_none(),
                    "{step}: {path:?}"
                );
            }
            if !struck {
                assert!(spared > 4, "the erasure met no fault");
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_lack_of_descriptors_fails_a_look_at_the_catalog_and_hides_no_session() {
    let (folder, server) = (
        tempfile::tempdir().unwrap(),
        ReplayServer::start(0).await.unwrap(),
    );
    play(&server, 1);
    let params = json!({ "thread": THREAD });
    open(folder.path(), &server)
        .call("threads.sync", params)
        .await
        .unwrap();

    let restarted = open(folder.path(), &server);
    faults::arm(Plan {
        folder: folder.path().to_owned(),
        operation: Operation::Read,
        spared: 0,
        lasting: false,
    });
    let sessions = || {
        restarted
            .parts
            .store
            .look(|catalog| catalog.families().count())
    };
    assert!(
        sessions()
            .await
            .unwrap_err()
            .to_string()
            .contains("ulimit -n")
    );
    assert_eq!(sessions().await.unwrap(), 1);
    faults::disarm(folder.path());
}
