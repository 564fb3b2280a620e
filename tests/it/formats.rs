//! What users stored with a release opens in every later one. The files in `tests/formats` are
//! never changed.

use serde_json::json;

use crate::kit::*;

#[tokio::test]
async fn a_store_and_a_recording_of_format_1_open_whole() {
    let rig = Rig::on_folder().await;
    mirror(&fixture("formats/1/store"), &rig.path("data"));
    let recording = threadmend::Recording::load(&fixture("formats/1/recording.json")).unwrap();
    let thread = recording.threads().remove(0);
    rig.server.play(recording);

    let synced = rig
        .call("threads.sync", json!({ "thread": thread, "full": true }))
        .await;
    assert_eq!(
        [
            &synced["status"],
            &synced["adopted"],
            &synced["edited"],
            &synced["deleted"]
        ],
        [&json!("complete"), &json!(0), &json!(0), &json!(0)]
    );
    let family = rig
        .call(
            "chat.history",
            json!({ "sessionKey": thread, "includeFamily": true }),
        )
        .await;
    assert_eq!(
        texts(&family),
        [
            "Backups ran at 02:00.",
            "Did the restore test pass?",
            "Yes, in 14 minutes.",
            "Move them to 04:00.",
            ""
        ]
    );
    let batch = rig.call("turn.begin", json!({ "thread": thread })).await;
    assert_eq!(
        column(&batch["messages"], "change"),
        json!(["edited", "deleted"])
    );
}

#[tokio::test]
async fn a_batch_id_of_the_first_release_is_a_conflict_and_its_messages_stay_on_offer() {
    let rig = Rig::on_folder().await;
    mirror(&fixture("formats/1/open-batch/store"), &rig.path("data"));
    rig.server.play(
        threadmend::Recording::load(&fixture("formats/1/open-batch/recording.json")).unwrap(),
    );
    let commits: serde_json::Value = serde_json::from_slice(
        &std::fs::read(fixture("formats/1/open-batch/commits.json")).unwrap(),
    )
    .unwrap();
    let thread = json!({ "thread": commits["open"]["thread"] });

    let refused = rig.attempt("turn.commit", commits["open"].clone()).await;
    assert_eq!(refused.unwrap_err().code(), threadmend::ErrorCode::Conflict);
    assert_eq!(
        texts(&rig.call("turn.begin", thread).await),
        ["I restarted it.", "Is it back?", "Not yet."]
    );
}

#[tokio::test]
async fn a_store_and_a_recording_of_9da8f95_open_whole() {
    let rig = Rig::on_folder().await;
    let kept = |name: &str| fixture(&format!("formats/9da8f95/{name}"));
    mirror(&kept("store"), &rig.path("data"));
    // The channel has the thread's lead-in.
    for name in ["channel.json", "recording.json"] {
        rig.server
            .play(threadmend::Recording::load(&kept(name)).unwrap());
    }
    let expected: serde_json::Value =
        serde_json::from_slice(&std::fs::read(kept("expected.json")).unwrap()).unwrap();
    let thread = &expected["thread"];
    let history = async || {
        let family = json!({ "sessionKey": thread, "includeFamily": true });
        rig.call("chat.history", family).await["messages"].take()
    };
    assert_eq!(history().await, expected["history"]);

    let synced = rig
        .call("threads.sync", json!({ "thread": thread, "full": true }))
        .await;
    assert_eq!(synced["status"], "complete");
    assert_eq!(history().await, expected["history"]);
}
