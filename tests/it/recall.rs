//! `list`, `search` and the index.

use serde_json::{Value, json};

use crate::{
    kit::{Platform::*, Who::*, *},
    openclaw::{header, jsonl},
};

fn write(rig: &Rig, agent: &str, stem: &str, messages: &[(&str, &str)]) -> String {
    let message = |(number, (at, text)): (usize, &(&str, &str))| json!({ "type": "message", "timestamp": at, "message": { "role": if number % 2 == 0 { "user" } else { "assistant" }, "content": [{ "type": "text", "text": text }] } });
    let entries: Vec<Value> = [header(stem, 1)]
        .into_iter()
        .chain(messages.iter().enumerate().map(message))
        .collect();
    rig.write(
        &format!("openclaw/agents/{agent}/sessions/{stem}.jsonl"),
        jsonl(&entries),
    )
    .display()
    .to_string()
}

async fn total(rig: &Rig, query: &str) -> Value {
    rig.call("recall.search", json!({ "query": query })).await["total"].clone()
}

#[tokio::test]
async fn the_commands_print_their_lines() {
    let rig = Rig::new().await;
    let path = write(
        &rig,
        "ops",
        "a",
        &[
            ("2026-04-14T09:20:00Z", "the Queue is\nfull \u{1b}[2J"),
            ("2026-04-15T10:05:00Z", "drain the queue"),
        ],
    );
    for (args, expected) in [
        (
            &["agents"][..],
            "Available agents:\n  ops  (1 session files)\n".to_owned(),
        ),
        (
            &["list"],
            format!(
                "{path}  [2026-04-14 09:20 ~ 2026-04-15 10:05]  2 turns  \"the Queue is full \u{fffd}[2J\"\n"
            ),
        ),
        (
            &[
                "list",
                "--start",
                "2026-04-14 10:00",
                "--end",
                "2026-04-15T10:00",
            ],
            "No sessions found.\n".into(),
        ),
        (
            &["search", "queue", "--limit", "1"],
            format!(
                "Showing 1-1 of 2 matches\n\n{path}:2  [2026-04-14 09:20] [ops] user: the Queue is full \u{fffd}[2J\n"
            ),
        ),
        (
            &[
                "search",
                "queue",
                "--agent",
                "ops",
                "--start",
                "2026-04-15",
                "--end",
                "2026-04-15",
            ],
            format!("{path}:3  [2026-04-15 10:05] assistant: drain the queue\n"),
        ),
        (&["search", "role"], "No matches for \"role\".\n".into()),
    ] {
        assert_eq!(rig.run(args).await, (0, expected, String::new()));
    }
    let (status, _, log) = rig.run(&["search", "x", "--end", "soonish"]).await;
    assert!(
        status == 2 && log.contains("soonish") && log.contains("yesterday"),
        "{log}"
    );
}

#[tokio::test]
async fn results_are_the_same_with_a_fresh_stale_damaged_or_missing_index() {
    let rig = Rig::new().await;
    let mut rng = fastrand::Rng::with_seed(3);
    let words = [
        "deploy",
        "Ärger",
        "rollback",
        "\"quoted\"",
        "a/b",
        "<tag>",
        "你好",
        "x",
    ];
    let mut corpus = |stem: usize, rare: &str| {
        let texts: Vec<String> = (0..40)
            .map(|line| {
                format!(
                    "{} {} {}",
                    words[rng.usize(..8)],
                    "padding ".repeat(rng.usize(..700)),
                    if line == 30 {
                        rare
                    } else {
                        words[rng.usize(..8)]
                    }
                )
            })
            .collect();
        let times: Vec<String> = (0..40)
            .map(|line| format!("2026-04-{:02}T10:00:00Z", 1 + (stem + line / 10) % 28))
            .collect();
        write(
            &rig,
            "main",
            &stem.to_string(),
            &times
                .iter()
                .map(String::as_str)
                .zip(texts.iter().map(String::as_str))
                .collect::<Vec<_>>(),
        )
    };
    let paths: Vec<String> = (0..12)
        .map(|stem| corpus(stem, if stem == 7 { "a rare phrase" } else { "x" }))
        .collect();
    let results = async || {
        let mut results = vec![
            rig.call(
                "recall.list",
                json!({ "start": "2026-04-05", "end": "2026-04-06" }),
            )
            .await,
        ];
        for query in [
            "RARE phrase",
            "ärger",
            "\"quoted\" pad",
            "a/b",
            "<tag>",
            "你好",
            "x",
            "changed",
        ] {
            results.push(
                rig.call("recall.search", json!({ "query": query, "limit": 3 }))
                    .await,
            );
            results.push(
                rig.call(
                    "recall.search",
                    json!({ "query": query, "limit": 3, "offset": 5, "start": "2026-04-05" }),
                )
                .await,
            );
        }
        results
    };
    let unindexed = results().await;
    assert_eq!(
        (&unindexed[0]["total"], &unindexed[1]["total"]),
        (&json!(5), &json!(1))
    );
    rig.run(&["index"]).await;
    assert_eq!(results().await, unindexed);

    corpus(3, "changed");
    std::fs::remove_file(&paths[7]).unwrap();
    let stale = results().await;
    assert_eq!(
        [
            total(&rig, "changed").await,
            total(&rig, "rare phrase").await
        ],
        [1, 0]
    );
    for segment in files_under(&rig.path("data/cache/recall")) {
        let mut bytes = std::fs::read(&segment).unwrap();
        bytes[..500_000].fill(0);
        std::fs::write(segment, bytes).unwrap();
    }
    assert_eq!(results().await, stale);
    rig.run(&["index"]).await;
    assert_eq!(
        (
            results().await,
            files_under(&rig.path("data/cache/recall")).len()
        ),
        (stale, 1)
    );
}

#[tokio::test]
async fn text_is_found_however_its_json_is_escaped() {
    let rig = Rig::new().await;
    let line = r#"{"type":"message","message":{"role":"user","content":"Q\u0026A on a\/b \u00c4 \ud83d"}}"#;
    rig.write(
        "openclaw/agents/main/sessions/a.jsonl",
        jsonl(&[header("a", 1)]) + line,
    );
    assert_eq!(
        [
            total(&rig, "q&a").await,
            total(&rig, "a/b ä").await,
            total(&rig, "u0026").await
        ],
        [1, 1, 0]
    );
}

#[tokio::test]
async fn text_withdrawn_anywhere_in_a_family_is_not_found() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "password hunter2");
    let wrong = chat.post(Kofi, "on Friday");
    rig.sync(&chat).await;
    rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    rig.sync(&chat).await;
    chat.edit(&wrong, "on Monday");
    chat.delete(&chat.root.clone());
    rig.sync_full(&chat).await;
    for _ in ["without the index", "with it"] {
        assert_eq!(
            [
                total(&rig, "hunter2").await,
                total(&rig, "friday").await,
                total(&rig, "monday").await
            ],
            // The archive has the edit too, and a message is one hit.
            [0, 0, 1]
        );
        assert!(
            !rig.call("recall.list", json!({}))
                .await
                .to_string()
                .contains("hunter2")
        );
        rig.run(&["index"]).await;
    }
}

#[tokio::test]
async fn a_search_over_much_unindexed_text_leaves_an_index_behind() {
    let rig = Rig::new().await;
    let image = json!({ "type": "message", "message": { "role": "user", "content": [{ "type": "image", "data": "A".repeat(17 << 20) }] } });
    rig.write(
        "openclaw/agents/main/sessions/a.jsonl",
        jsonl(&[header("a", 1), image]),
    );
    rig.run(&["search", "anything"]).await;
    let is_segment = |path: &std::path::PathBuf| path.extension().is_some();
    eventually("the index is built", async || {
        files_under(&rig.path("data/cache/recall"))
            .iter()
            .any(is_segment)
    })
    .await;
}

#[tokio::test]
async fn a_search_is_narrowed_alike_with_and_without_the_index() {
    use crate::kit::{Platform::*, Who::*};
    let rig = Rig::new().await;
    let mut tiles = rig.start(Slack, Ines, "the *blue* tiles don’t fit");
    tiles.post(Kofi, "which tiles?");
    let other = rig.start(Discord, Kofi, "tiles are blue");
    for chat in [&tiles, &other] {
        rig.sync(chat).await;
    }
    for _ in 0..2 {
        for (params, total) in [
            (json!({ "query": "blue tiles" }), 0),
            (json!({ "query": "blue tiles", "words": true }), 2),
            (
                json!({ "query": "\"blue tiles don't\"", "phrase": true }),
                1,
            ),
            (json!({ "query": "tiles", "author": "KOFI" }), 2),
            (json!({ "query": "tiles", "author": Slack.user(Ines) }), 1),
            (json!({ "query": "tiles", "session": tiles.name() }), 2),
            (json!({ "query": "tiles", "session": "no such key" }), 0),
        ] {
            assert_eq!(
                rig.call("recall.search", params.clone()).await["total"],
                total,
                "{params}"
            );
        }
        let listed = rig.call("sessions.list", json!({ "filter": "ines" })).await;
        assert_eq!(
            column(&listed["sessions"], "title"),
            json!(["the **blue** tiles don’t fit"])
        );
        assert_eq!(
            column(&listed["sessions"], "people"),
            json!([["Ines", "Kofi"]])
        );
        assert_eq!(rig.run(&["index"]).await.0, 0);
    }
}

#[tokio::test]
async fn a_large_transcript_that_grows_adds_only_its_end_to_the_index() {
    let rig = Rig::new().await;
    let mut texts: Vec<String> = (0..1200)
        .map(|number| format!("note {number} {}", "padding ".repeat(500)))
        .collect();
    // Gives how many bytes the update has written.
    let index = async |texts: &[String]| {
        let messages: Vec<_> = texts
            .iter()
            .map(|text| ("2026-04-14T09:20:00Z", text.as_str()))
            .collect();
        write(&rig, "ops", "large", &messages);
        let before = files_under(&rig.path("data/cache/recall"));
        assert_eq!(rig.run(&["index"]).await.0, 0);
        let after = files_under(&rig.path("data/cache/recall"));
        let new = after.iter().filter(|file| !before.contains(file));
        new.map(|file| file.metadata().unwrap().len()).sum::<u64>()
    };
    assert!(index(&texts).await > 4 << 20);
    for turn in 0..12 {
        texts.push(format!("a quokka, number {turn}"));
        assert!(index(&texts).await < 4 << 10, "{turn}");
        assert_eq!(
            [total(&rig, "quokka").await, total(&rig, "note ").await],
            [turn + 1, 1200]
        );
    }

    // A change near the end is written from its chunk on, and what it replaces is not found.
    texts[1190] = texts[1190].replace("note", "memo");
    assert!(index(&texts).await < 128 << 10);
    assert_eq!(
        [total(&rig, "memo").await, total(&rig, "note ").await],
        [1, 1199]
    );
    texts.truncate(1100);
    texts[3] = texts[3].replace("note", "memo");
    index(&texts).await;
    assert_eq!(
        [total(&rig, "memo").await, total(&rig, "note ").await],
        [1, 1099]
    );
}
