//! OpenClaw's stores, in both eras.

use serde_json::{Value, json};
use sqlx::{Connection, Executor, SqliteConnection};

use crate::kit::*;

const KEY: &str = "agent:main:main";
const SESSIONS: &str = "openclaw/agents/main/sessions";

pub fn header(id: &str, day: u32) -> Value {
    json!({ "type": "session", "version": 3, "id": id, "timestamp": format!("2026-05-{day:02}T00:00:00Z") })
}

pub fn said(id: &str, parent: Option<&str>, text: &str) -> Value {
    json!({ "type": "message", "id": id, "parentId": parent, "timestamp": "2026-05-20T10:00:00Z", "message": { "role": "user", "content": text } })
}

pub fn jsonl(entries: &[Value]) -> String {
    entries.iter().map(|entry| format!("{entry}\n")).collect()
}

async fn history(rig: &Rig, family: bool) -> Vec<String> {
    texts(
        &rig.call(
            "chat.history",
            json!({ "sessionKey": KEY, "includeFamily": family }),
        )
        .await,
    )
}

fn register(rig: &Rig, entry: Value) {
    rig.write(
        &format!("{SESSIONS}/sessions.json"),
        json!({ KEY: entry }).to_string(),
    );
}

#[tokio::test]
async fn the_family_comes_from_the_entry_and_trajectories_and_headers_decide() {
    let rig = Rig::new().await;
    register(
        &rig,
        json!({ "sessionId": "now", "sessionFile": "/elsewhere/stale-name.jsonl", "usageFamilySessionIds": ["listed", "now"] }),
    );
    let archive = |stem: &str, header: Option<Value>| {
        let entries: Vec<Value> = header.into_iter().chain([said("a", None, stem)]).collect();
        rig.write(
            &format!("{SESSIONS}/{stem}.jsonl.reset.2026-05-09T00-00-00Z"),
            jsonl(&entries),
        );
    };
    archive("listed", Some(header("listed", 2)));
    archive("traced", Some(header("traced", 1)));
    archive("listed-topic-1", Some(header("another", 3)));
    archive("listed-topic-2", None);
    archive("now", None);
    rig.write(
        &format!("{SESSIONS}/traced.trajectory.jsonl"),
        jsonl(&[json!({ "sessionId": "traced", "sessionKey": KEY })]),
    );
    rig.write(
        &format!("{SESSIONS}/stale-name.jsonl"),
        jsonl(&[header("now", 9), said("a", None, "active")]),
    );
    assert_eq!(history(&rig, false).await, ["active"]);
    assert_eq!(
        history(&rig, true).await,
        ["traced", "listed", "now", "active"]
    );
    let row = &rig.call("sessions.list", json!({})).await["sessions"][0];
    assert_eq!(row["archivedTranscripts"].as_array().unwrap().len(), 5);
}

#[tokio::test]
async fn history_follows_the_chain_from_the_tip_and_a_cycle_ends() {
    let rig = Rig::new().await;
    register(&rig, json!({ "sessionId": "s" }));
    let leaf = json!({ "type": "leaf", "id": "l", "parentId": "c", "targetId": "b" });
    let entries = [
        header("s", 1),
        said("a", Some("b"), "question"),
        said("b", Some("a"), "kept"),
        said("c", Some("a"), "side branch"),
        leaf,
    ];
    rig.write(&format!("{SESSIONS}/s.jsonl"), jsonl(&entries));
    assert_eq!(history(&rig, false).await, ["question", "kept"]);
    assert_eq!(
        rig.call("recall.search", json!({ "query": "side branch" }))
            .await["total"],
        1
    );
}

async fn database(rig: &Rig, schema: &'static str) -> SqliteConnection {
    let path = rig.write("openclaw/agents/main/agent/openclaw-agent.sqlite", "");
    let mut database = SqliteConnection::connect(&format!("sqlite:{}", path.display()))
        .await
        .unwrap();
    database.execute(schema).await.unwrap();
    database
}

#[tokio::test]
async fn the_sqlite_era_is_read_while_it_is_written_and_is_never_changed() {
    let rig = Rig::new().await;
    let schema = "PRAGMA journal_mode = WAL;
        CREATE TABLE session_nodes (session_key, current_session_id, entry_json, updated_at);
        CREATE TABLE session_windows (session_id, session_key, previous_session_id);
        CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);
        INSERT INTO session_nodes VALUES ('agent:main:main', 's', '{}', 1);
        INSERT INTO session_windows VALUES ('s', 'agent:main:main', NULL);";
    let mut database = database(&rig, schema).await;
    let reset = json!({ "type": "reset", "id": "r", "parentId": "a" });
    for (seq, event) in [
        header("s", 1),
        said("a", None, "before"),
        reset,
        said("b", Some("r"), "after"),
    ]
    .iter()
    .enumerate()
    {
        let packed = (seq == 1).then(|| zstd::encode_all(event.to_string().as_bytes(), 0).unwrap());
        let insert =
            sqlx::query("INSERT INTO transcript_events VALUES ('s', ?, ?, ?)").bind(seq as i64);
        insert
            .bind(packed.is_none().then(|| event.to_string()))
            .bind(packed)
            .execute(&mut database)
            .await
            .unwrap();
        rig.run(&["index"]).await;
    }
    let packed = zstd::encode_all(
        jsonl(&[header("gone", 1), said("a", None, "deleted before")]).as_bytes(),
        0,
    )
    .unwrap();
    rig.write(
        &format!("{SESSIONS}/gone.jsonl.deleted.2026-05-09T00-00-00.000Z.0a1b.zst"),
        packed,
    );
    assert_eq!(
        (history(&rig, false).await, history(&rig, true).await),
        (vec!["after".into()], vec!["before".into(), "after".into()])
    );
    database.close().await.unwrap();

    let snapshot = || {
        files_under(&rig.path("openclaw"))
            .into_iter()
            .map(|path| (std::fs::read(&path).unwrap(), path))
            .collect::<Vec<_>>()
    };
    let before = snapshot();
    let found = rig
        .call("recall.search", json!({ "query": "before" }))
        .await;
    for hit in found["matches"].as_array().unwrap() {
        let (_, shown, _) = rig
            .run(&[
                "show",
                &format!("{}:{}", hit["path"].as_str().unwrap(), hit["line"]),
            ])
            .await;
        assert!(
            shown.starts_with(">2: ") && shown.contains("before\n"),
            "{shown}"
        );
    }
    assert_eq!((&found["total"], snapshot()), (&json!(2), before));
}

#[tokio::test]
async fn an_unknown_schema_or_a_bad_file_is_named_once_and_hides_nothing() {
    let rig = Rig::new().await;
    database(
        &rig,
        "CREATE TABLE transcript_events (session_id, seq, payload)",
    )
    .await
    .close()
    .await
    .unwrap();
    rig.write(
        &format!("{SESSIONS}/good.jsonl"),
        jsonl(&[header("good", 1), said("a", None, "findable")]),
    );
    let bad: [(&str, &[u8]); 4] = [
        ("empty", b""),
        ("binary", b"\xff\xfe\x00"),
        ("half", b"{\"type\":\"sess"),
        ("foreign", b"{\"level\":3}\n"),
    ];
    bad.iter()
        .for_each(|(stem, content)| _ = rig.write(&format!("{SESSIONS}/{stem}.jsonl"), content));
    for _ in ["without the index", "with it"] {
        let (status, found, log) = rig.run(&["search", "findable"]).await;
        assert_eq!(
            (status, found.lines().count(), log.lines().count()),
            (0, 1, 5),
            "{log}"
        );
        assert!(
            log.contains("transcript_events.event_json")
                && bad
                    .iter()
                    .all(|(stem, _)| log.contains(&format!("/{stem}.jsonl"))),
            "{log}"
        );
        rig.run(&["index"]).await;
    }
}

#[tokio::test]
async fn cold_storage_is_read_from_its_file_or_its_row_and_is_never_taken_for_empty() {
    let rig = Rig::new().await;
    let schema =
        "CREATE TABLE session_nodes (session_key, current_session_id, entry_json, updated_at);
        CREATE TABLE session_windows (session_id, session_key, previous_session_id);
        CREATE TABLE transcript_events (session_id, seq, event_json);
        CREATE TABLE session_transcript_cold_archives (session_id, archive_name, archive_blob);
        INSERT INTO session_nodes VALUES ('agent:main:main', 's', '{}', 1);
        INSERT INTO session_windows VALUES ('s', 'agent:main:main', NULL);
        INSERT INTO session_transcript_cold_archives VALUES ('s', 'old.jsonl.zst', NULL);";
    let mut database = database(&rig, schema).await;
    let missing = rig
        .attempt("chat.history", json!({ "sessionKey": KEY }))
        .await;
    assert!(missing.unwrap_err().to_string().contains("cold storage"));

    let packed = |text: &str| {
        let records = [header("s", 1), said("a", None, text)]
            .map(|event| json!({ "kind": "event", "row": { "event_json": event.to_string() } }));
        zstd::encode_all(jsonl(&records).as_bytes(), 0).unwrap()
    };
    rig.write(
        &format!("{SESSIONS}/cold/old.jsonl.zst"),
        packed("in the file"),
    );
    assert_eq!(history(&rig, false).await, ["in the file"]);
    assert_eq!(
        rig.call("recall.search", json!({ "query": "the file" }))
            .await["total"],
        1
    );
    let embed = sqlx::query("UPDATE session_transcript_cold_archives SET archive_blob = ?")
        .bind(packed("in the row"));
    embed.execute(&mut database).await.unwrap();
    assert_eq!(history(&rig, false).await, ["in the row"]);
}

#[tokio::test]
async fn a_picture_that_openclaw_keeps_elsewhere_leaves_a_mark() {
    let rig = Rig::new().await;
    register(&rig, json!({ "sessionId": "s" }));
    let mut sent = said("a", None, "look");
    sent["message"]["__openclaw"] =
        json!({ "media": [{ "url": "media://inbound/1.png", "contentType": "image/png" }] });
    rig.write(
        &format!("{SESSIONS}/s.jsonl"),
        jsonl(&[header("s", 1), sent]),
    );
    let history = rig.call("chat.history", json!({ "sessionKey": KEY })).await;
    assert_eq!(history["messages"][0]["content"][1]["name"], "1.png");
}
