//! Reset, delete and purge.

use std::time::Duration;

use serde_json::json;
use threadmend::{ErrorCode, Fault, Paging};

use crate::kit::{Platform::*, Who::*, *};

#[tokio::test]
async fn a_reset_adopts_the_thread_again_or_only_what_is_newer() {
    let mut rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "old topic");
    let stale = rig.on(&chat, "turn.begin", json!({})).await["batchId"].clone();
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    let refusal = rig
        .attempt(
            "turn.commit",
            json!({ "thread": chat.name(), "batchId": stale }),
        )
        .await
        .unwrap_err();
    assert_eq!(
        (refusal.code(), rig.sync(&chat).await["adopted"].clone()),
        (ErrorCode::Conflict, json!(1))
    );
    let command = chat.post(Ines, "reset");
    rig.call(
        "sessions.reset",
        json!({ "sessionKey": chat.name(), "after": command }),
    )
    .await;
    chat.post(Ines, "new topic");
    rig.drop_cache().await;
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await, ["new topic"]);
}

#[tokio::test]
async fn a_reset_that_was_cut_short_is_finished_on_opening() {
    let mut rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Ines, "root");
    let old = rig.transcript(&rig.sync(&chat).await);
    let reset = rig
        .call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    let archive = old.with_file_name(reset["archivedFileName"].as_str().unwrap());
    std::fs::rename(&archive, &old).unwrap();
    rig.restart().await;
    assert_eq!(rig.sync(&chat).await["sessionId"], reset["sessionId"]);
    assert!(archive.exists() && !old.exists());
}

#[tokio::test]
async fn a_sync_in_flight_follows_a_reset_and_does_not_undo_a_purge() {
    for method in ["sessions.reset", "sessions.purge"] {
        let rig = Rig::new().await;
        let mut chat = rig.start(Slack, Ines, "root");
        chat.fill(6);
        rig.server.set_paging(Paging::of(3));
        rig.server.fail(
            Fault::delay(Duration::from_millis(1500))
                .on("replies")
                .after(1)
                .times(1),
        );
        let interrupt = async {
            eventually("the first page is stored", async || {
                !rig.said(&chat).await.is_empty()
            })
            .await;
            rig.call(method, json!({ "sessionKey": chat.name() })).await
        };
        let (synced, _) = tokio::join!(
            rig.attempt("threads.sync", json!({ "thread": chat.name() })),
            interrupt
        );
        let expected = if method == "sessions.reset" {
            chat.expected()
        } else {
            Vec::new()
        };
        assert_eq!(
            (synced.is_ok(), rig.said(&chat).await),
            (!expected.is_empty(), expected)
        );
    }
}

#[tokio::test]
async fn a_deleted_session_is_an_archive_that_history_does_not_read() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    rig.on(
        &chat,
        "turn.commit",
        json!({ "turns": [{ "role": "assistant", "content": "deleted words" }] }),
    )
    .await;
    let name = rig
        .call("sessions.delete", json!({ "sessionKey": chat.name() }))
        .await["archivedFileName"]
        .clone();
    assert_eq!(
        rig.attempt("sessions.delete", json!({ "sessionKey": chat.name() }))
            .await
            .unwrap_err()
            .code(),
        ErrorCode::NotFound
    );
    rig.sync(&chat).await;
    assert_eq!(
        texts(
            &rig.call(
                "chat.history",
                json!({ "sessionKey": chat.name(), "includeFamily": true })
            )
            .await
        ),
        ["root"]
    );
    assert_eq!(
        texts(
            &rig.call(
                "sessions.archived.read",
                json!({ "archivedFileName": name })
            )
            .await
        ),
        ["deleted words"]
    );
}

#[tokio::test]
async fn a_purge_leaves_no_trace() {
    let rig = Rig::on_folder().await;
    let (chat, other) = (
        rig.start(Slack, Ines, "confidential"),
        rig.start(Slack, Ines, "public"),
    );
    rig.sync(&other).await;
    let path = rig.transcript(&rig.sync(&chat).await);
    std::fs::write(
        &path,
        std::fs::read_to_string(&path).unwrap() + "{\"torn\":\"confidential",
    )
    .unwrap();
    rig.run(&["index"]).await;
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    let session = rig.sync(&chat).await["sessionId"].clone();
    assert_eq!(rig.files_with("confidential").len(), 4);
    rig.call("sessions.purge", json!({ "sessionKey": chat.name() }))
        .await;
    for trace in ["confidential", &chat.root, session.as_str().unwrap()] {
        assert_eq!(
            rig.files_with(trace),
            [] as [std::path::PathBuf; 0],
            "{trace}"
        );
    }
    assert_eq!(
        rig.call("recall.search", json!({ "query": "public" }))
            .await["total"],
        1
    );
}
