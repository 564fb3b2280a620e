//! History and archives in our own store.

use serde_json::json;
use threadmend::ErrorCode;

use crate::kit::{Platform::*, Who::*, *};

#[tokio::test]
async fn a_family_shows_each_message_once_in_its_newest_revision() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "Friday");
    let gone = chat.post(Kofi, "secret");
    rig.sync(&chat).await;
    rig.on(
        &chat,
        "turn.commit",
        json!({ "turns": [{ "role": "assistant", "content": "answer" }] }),
    )
    .await;
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    rig.sync(&chat).await;
    chat.edit(&chat.root.clone(), "Monday");
    chat.delete(&gone);
    chat.post(Kofi, "latest");
    rig.sync_full(&chat).await;
    let family = rig
        .call(
            "chat.history",
            json!({ "sessionKey": chat.name(), "includeFamily": true }),
        )
        .await;
    assert_eq!(
        (texts(&family), column(&family["resets"], "index")),
        (
            vec!["Monday".into(), "".into(), "answer".into(), "latest".into()],
            json!([3])
        )
    );
    let (_, printed, _) = rig.run(&["history", &chat.name(), "--family"]).await;
    assert!(
        printed.contains("    answer\n--- reset 20") && printed.contains("Kofi (user, deleted)"),
        "{printed}"
    );
}

#[tokio::test]
async fn offset_and_before_page_the_active_transcript() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.fill(4);
    rig.sync(&chat).await;
    let page = rig
        .call(
            "chat.history",
            json!({ "sessionKey": chat.name(), "limit": 2, "offset": 1 }),
        )
        .await;
    let rest = rig
        .call(
            "chat.history",
            json!({ "sessionKey": chat.name(), "before": page["before"] }),
        )
        .await;
    assert_eq!(
        ([texts(&rest), texts(&page)].concat(), &rest["hasMore"]),
        (chat.expected()[..4].to_vec(), &json!(false))
    );
    for mut params in [
        json!({ "includeFamily": true, "offset": 0 }),
        json!({ "limit": 1001 }),
        json!({ "before": "junk" }),
        json!({ "agentId": ".." }),
    ] {
        params["sessionKey"] = chat.name().into();
        assert_eq!(
            rig.attempt("chat.history", params)
                .await
                .unwrap_err()
                .code(),
            ErrorCode::InvalidParams
        );
    }
}

#[tokio::test]
async fn a_row_lists_its_archives_newest_first() {
    let rig = Rig::new().await;
    let chat = rig.start(Discord, Ines, "root");
    rig.sync(&chat).await;
    let mut names = Vec::new();
    for _ in 0..2 {
        names.insert(
            0,
            rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
                .await["archivedFileName"]
                .clone(),
        );
    }
    let row = &rig.call("sessions.list", json!({})).await["sessions"][0];
    assert_eq!(
        (
            &row["thread"],
            column(&row["archivedTranscripts"], "archivedFileName")
        ),
        (&json!(chat.name()), json!(names))
    );
    assert_eq!(
        row["archivedTranscripts"],
        rig.call("sessions.archived.list", json!({})).await["archived"]
    );
}

#[tokio::test]
async fn an_archive_name_or_link_cannot_leave_its_folder() {
    let rig = Rig::new().await;
    let name = "x.jsonl.reset.2026-05-05T10-00-00.000Z";
    let outside = rig.write(
        &format!("openclaw/agents/main/{name}"),
        r#"{"type":"message","message":{"role":"user","content":"outside"}}"#,
    );
    std::os::unix::fs::symlink(
        &outside,
        rig.write("openclaw/agents/main/sessions/sessions.json", "{}")
            .with_file_name(name),
    )
    .unwrap();
    for (name, code) in [
        (format!("../{name}"), ErrorCode::InvalidParams),
        (name.to_owned(), ErrorCode::NotFound),
    ] {
        assert_eq!(
            rig.attempt(
                "sessions.archived.read",
                json!({ "archivedFileName": name })
            )
            .await
            .unwrap_err()
            .code(),
            code
        );
    }
    assert_eq!(
        rig.attempt("recall.show", json!({ "path": outside, "line": 1 }))
            .await
            .unwrap_err()
            .code(),
        ErrorCode::NotFound
    );
    assert_eq!(
        rig.call("recall.search", json!({ "query": "outside" }))
            .await["total"],
        0
    );
}
