//! `record` and `replay`, and the threads in `tests/recordings`.

use std::io::Write;

use serde_json::{Value, json};

use crate::kit::{Platform::*, Who::*, *};

async fn replayed(rig: &Rig, args: &[&str]) -> Value {
    let (status, printed, log) = rig.run(&[&["replay", "--json"], args].concat()).await;
    assert_eq!(status, 0, "{log}{printed}");
    serde_json::from_str::<Value>(&printed).unwrap()["threads"].take()
}

#[tokio::test]
async fn each_recording_replays_the_same_at_every_page_size_and_order() {
    let rig = Rig::new().await;
    let expectations: Vec<String> = files_under(&fixture("recordings"))
        .iter()
        .map(|path| path.display().to_string())
        .filter(|path| path.ends_with(".expected.json"))
        .collect();
    assert!(expectations.len() >= 5);
    for expected in &expectations {
        let (recording, transcript) = (
            expected.replace(".expected", ""),
            expected.replace(".expected.json", ".jsonl"),
        );
        let start = if std::path::Path::new(&transcript).exists() {
            vec!["--transcript", &transcript]
        } else {
            Vec::new()
        };
        for paging in [
            &["--page-size=1"][..],
            &["--page-size=2", "--newest-first"],
            &["--page-size=1000"],
        ] {
            let (status, diff, log) = rig
                .run(
                    &[
                        &["replay", &recording, "--expect", expected],
                        paging,
                        &start,
                    ]
                    .concat(),
                )
                .await;
            assert_eq!(status, 0, "{recording} with {paging:?}: {log}{diff}");
        }
    }
}

#[tokio::test]
async fn a_session_with_its_cursor_stuck_at_the_root_adopts_none_of_the_bots_replies() {
    let mut rig = Rig::on_folder().await;
    let recording =
        threadmend::Recording::load(&fixture("recordings/recovered-session.json")).unwrap();
    let thread = recording.threads().remove(0);
    rig.server.play(recording);
    rig.write(
        "data/agents/main/sessions/kept.jsonl",
        std::fs::read(fixture("recordings/recovered-session.jsonl")).unwrap(),
    );
    for adopted in [1, 0] {
        let synced = rig.call("threads.sync", json!({ "thread": thread })).await;
        assert_eq!(
            [&synced["adopted"], &synced["skipped"]["botReply"]],
            [adopted, 4]
        );
        rig.set_cursor(thread.rsplit(':').next().unwrap()).await;
    }
}

#[tokio::test]
async fn a_recording_replays_as_the_thread_synced_and_holds_no_secret() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ours, "reminder");
        chat.post_with(Ines, "why?", json!({ "icon": "https://cdn.example/a.png?ex=1&hm=signed", "note": format!("{PLATFORM_TOKEN} xoxb-1234-pasted") }));
        chat.post(Ours, "because");
        rig.sync(&chat).await;
        assert_eq!(
            rig.run(&["record", &chat.name(), "--out", "thread.json"])
                .await
                .0,
            0
        );
        let saved = std::fs::read_to_string(rig.path("thread.json")).unwrap();
        assert!(
            ["=signed", PLATFORM_TOKEN, "xoxb"]
                .iter()
                .all(|secret| !saved.contains(secret))
                && saved.contains("a.png"),
            "{saved}"
        );
        rig.server.take_requests();
        assert_eq!(
            (
                &replayed(&rig, &["thread.json"]).await[0]["messages"],
                rig.requests("")
            ),
            (&json!(rig.history(&chat).await), 0)
        );
    }
}

#[tokio::test]
async fn anonymizing_keeps_shapes_and_verdicts_and_nothing_else() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ours, "Merger with Initech");
        let mention = json!({ "mentions": [{ "id": "12", "username": "Kofi" }] });
        let html = r#"<a href="https://matrix.to/#/%40kofi%3Aexample.org">Kofi</a> merger? https://initech.example/plan"#;
        let pill =
            json!({ "content": { "format": "org.matrix.custom.html", "formatted_body": html } });
        chat.post_with(
            Ines,
            &format!(
                "<@{}> merger? <https://initech.example/plan>",
                platform.user(Kofi)
            ),
            if platform == Matrix { pill } else { mention },
        );
        chat.post(Kofi, "yes");
        chat.post(OtherBot, "beep");
        rig.run(&[
            "record",
            &chat.name(),
            "--out",
            "thread.json",
            "--anonymize",
        ])
        .await;
        let saved = std::fs::read_to_string(rig.path("thread.json"))
            .unwrap()
            .to_lowercase();
        assert!(
            ["merger", "initech", "kofi", "ines", "c0ops", &chat.root]
                .iter()
                .all(|private| !saved.contains(private)),
            "{saved}"
        );
        let thread = &replayed(&rig, &["thread.json"]).await[0];
        assert_eq!(
            (
                column(&thread["messages"], "origin/author/kind"),
                &thread["skipped"]
            ),
            (json!(["self", "human", "human"]), &json!({ "botReply": 1 }))
        );
        let (said, kofi) = (
            texts(thread),
            thread["messages"][2]["origin"]["author"]["name"]
                .as_str()
                .unwrap(),
        );
        assert!(
            said[1].starts_with(&format!(
                "@{kofi} {}? ",
                said[0].split(' ').next().unwrap().to_lowercase()
            )),
            "{said:?}"
        );
    }
}

#[tokio::test]
async fn expect_shows_a_diff_and_update_rewrites_the_file() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "Friday");
    let args = [
        "replay",
        "thread.json",
        "--expect",
        "expected.json",
        "--update",
    ];
    rig.write("thread.json", chat.recording().to_string());
    assert_eq!(
        [
            rig.run(&args[..4]).await.0,
            rig.run(&args).await.0,
            rig.run(&args[..4]).await.0
        ],
        [1, 0, 0]
    );
    chat.posts[0].text = "Monday".into();
    rig.write("thread.json", chat.recording().to_string());
    let (status, diff, _) = rig.run(&args[..4]).await;
    let changed: Vec<String> = diff
        .lines()
        .skip(2)
        .filter(|line| line.starts_with(['+', '-']))
        .map(|line| line.replace(' ', ""))
        .collect();
    assert_eq!(
        (status, changed),
        (
            1,
            vec![r#"-"text":"Friday","#.into(), r#"+"text":"Monday","#.into()]
        )
    );
}

fn zip(rig: &Rig, files: &[(&str, Value)]) {
    let mut zip = zip::ZipWriter::new(std::fs::File::create(rig.path("export.zip")).unwrap());
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(content.to_string().as_bytes()).unwrap();
    }
    zip.finish().unwrap();
}

#[tokio::test]
async fn saved_bodies_raw_arrays_and_exports_all_replay() {
    let rig = Rig::new().await;
    let (mut slack, mut discord) = (
        rig.start(Slack, Ours, "standup"),
        rig.start(Discord, Ours, "standup"),
    );
    for chat in [&mut slack, &mut discord] {
        chat.post(Ours, "nudge");
        chat.post(Ines, "done");
    }
    let mut messages = slack.recording()["messages"].take();
    messages[0]["thread_ts"] = slack.root.clone().into();
    let export = [
        (
            "Acme/channels.json",
            json!([{ "id": "C0OPS", "name": "ops" }]),
        ),
        (
            "Acme/ops/2026-03-01.json",
            json!([messages[0], messages[1], { "ts": "1.000001", "text": "no thread" }]),
        ),
        ("Acme/ops/2026-03-02.json", json!([messages[2]])),
    ];
    export
        .iter()
        .for_each(|(name, content)| _ = rig.write(name, content.to_string()));
    zip(&rig, &export);
    rig.write(
        "body.json",
        format!(
            "\u{feff}{}\r\n",
            json!({ "ok": true, "messages": messages })
        ),
    );
    rig.write("array.json", discord.recording()["messages"].to_string());
    let exported: Vec<Value> = (discord.posts.iter())
        .map(|post| json!({ "id": post.id, "type": "Default", "content": post.text, "author": { "id": Discord.user(post.who), "isBot": !post.who.is_person() } }))
        .collect();
    rig.write("exporter.json", json!({ "guild": { "id": "1" }, "channel": { "id": discord.root, "type": "GuildPublicThread", "name": "standup" }, "messages": exported }).to_string());
    for path in [
        "Acme",
        "export.zip",
        "body.json",
        "array.json",
        "exporter.json",
    ] {
        let threads = replayed(&rig, &[path, "--self", "U0OURS,13"]).await;
        assert_eq!(
            (
                threads.as_array().unwrap().len(),
                texts(&threads[0]),
                &threads[0]["messages"][0]["role"]
            ),
            (1, slack.expected(), &json!("assistant")),
            "{path}"
        );
    }
}

#[tokio::test]
async fn what_is_no_recording_is_named_with_what_was_expected() {
    let rig = Rig::new().await;
    for (content, cause) in [
        ("", "expected"),
        ("{\"messages\": [", "expected"),
        ("[1]", "expected"),
        (r#"{"threadmendRecording":2}"#, "upgrade"),
    ] {
        rig.write("odd.json", content);
        let (status, _, log) = rig.run(&["replay", "odd.json"]).await;
        assert!(
            status == 1 && log.contains("odd.json") && log.contains(cause),
            "{log}"
        );
    }
    zip(&rig, &[("../channels.json", json!([]))]);
    assert!(
        rig.run(&["replay", "export.zip"])
            .await
            .2
            .contains("leaves its folder")
    );

    zip(&rig, &[("channels.json", json!([]))]);
    let mut bomb = std::fs::read(rig.path("export.zip")).unwrap();
    let declared_size = memchr::memmem::rfind(&bomb, b"PK\x01\x02").unwrap() + 24;
    bomb[declared_size + 3] = 0x7f;
    rig.write("export.zip", bomb);
    assert!(
        rig.run(&["replay", "export.zip"])
            .await
            .2
            .contains("more than 1 GiB")
    );
}

#[tokio::test]
async fn serve_plays_a_recording_on_loopback() {
    use tokio::io::AsyncBufReadExt;

    let rig = Rig::new().await;
    rig.write(
        "thread.json",
        rig.start(Slack, Ines, "root").recording().to_string(),
    );
    let mut server = rig
        .command(&["replay", "thread.json", "--serve", "--json"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let line = tokio::io::BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next_line()
        .await
        .unwrap()
        .unwrap();
    let url = format!(
        "{}/api/conversations.history?channel=C0OPS",
        serde_json::from_str::<Value>(&line).unwrap()["url"]
            .as_str()
            .unwrap()
    );
    let answer: Value = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(url)
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(answer["messages"][0]["text"], "root");
}

#[tokio::test]
async fn a_recording_does_not_name_an_erased_author() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.post(Kofi, "a secret");
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;
    let out = rig.path("recording.json");
    rig.run(&["record", &chat.name(), "--out", out.to_str().unwrap()])
        .await;
    let recording = std::fs::read_to_string(out).unwrap();
    let has = |who| recording.contains(Slack.user(who));
    assert_eq!([Ines, Kofi].map(has), [true, false]);
}
