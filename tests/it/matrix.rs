//! What is particular to Matrix, whose ids tell nothing and whose dates may be wrong.

use serde_json::{Value, json};
use threadmend::{Paging, Recording};

use crate::kit::{Platform::*, Who::*, *};

/// What a bridge may send.
fn dated_2001() -> Value {
    json!({ "origin_server_ts": 1_000_000_000_000_u64 })
}

fn dated_2100() -> Value {
    json!({ "origin_server_ts": 4_102_444_800_000_u64 })
}

#[tokio::test]
async fn the_listing_decides_the_order_whatever_the_dates_and_the_pages() {
    for (page_size, is_room) in [(1000, false), (3, false), (1000, true), (3, true)] {
        let mut rig = Rig::new().await;
        rig.server.set_paging(Paging::of(page_size));
        let mut chat = if is_room {
            rig.channel(Matrix)
        } else {
            rig.start(Matrix, Ines, "root")
        };
        let mut random = fastrand::Rng::with_seed(21);
        for round in 0..12 {
            let dates = [json!({}), dated_2001(), dated_2100()];
            let date = &dates[round % 3];
            for number in 0..random.usize(1..9) {
                let who = [Ines, Kofi, Ours][random.usize(..3)];
                chat.post_with(who, &format!("{round}.{number}"), date.clone());
            }
            if round % 4 == 3 {
                let victim = chat.posts[random.usize(1..chat.posts.len())].id.clone();
                chat.delete(&victim);
                rig.drop_cache().await;
            }
            assert_eq!(rig.sync_full(&chat).await["status"], "complete");
            assert_eq!(
                rig.said(&chat).await,
                chat.expected(),
                "{page_size} {is_room} {round}"
            );
        }
    }
}

#[tokio::test]
async fn a_turn_finds_more_than_a_page_of_misdated_messages() {
    let rig = Rig::new().await;
    for mut chat in [rig.start(Matrix, Ines, "root"), rig.channel(Matrix)] {
        chat.fill(30);
        rig.take_turn(&chat, json!({})).await;
        let imported: Vec<String> = (0..250)
            .map(|number| format!("imported {number}"))
            .collect();
        for text in &imported {
            chat.add(Kofi, text, dated_2001());
        }
        let trigger = chat.post(Ines, "so?");
        let batch = rig
            .take_turn(&chat, json!({ "trigger": trigger, "maxChars": 100_000 }))
            .await;
        assert_eq!(texts(&batch), imported);
    }
}

#[tokio::test]
async fn an_id_that_is_not_stored_still_marks_a_place() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Matrix, Ines, "root");
    chat.post(Kofi, "before");
    let trigger = chat.post_with(OtherBot, "beep", dated_2001());
    chat.post(Kofi, "after");
    let batch = rig.take_turn(&chat, json!({ "trigger": trigger })).await;
    assert_eq!(texts(&batch), ["root", "before"]);

    let after = chat.post_with(Ines, "start over", dated_2001());
    chat.post_with(Kofi, "new topic", dated_2001());
    rig.call(
        "sessions.reset",
        json!({ "sessionKey": chat.name(), "after": after }),
    )
    .await;
    assert_eq!(texts(&rig.take_turn(&chat, json!({})).await), ["new topic"]);
}

#[tokio::test]
async fn an_archive_loses_only_what_was_redacted() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Matrix, Ines, "root");
    chat.post_with(Kofi, "misdated", dated_2001());
    let secret = chat.post(Kofi, "hunter2");
    let after = chat.post(Ines, "start over");
    rig.sync(&chat).await;
    rig.call(
        "sessions.reset",
        json!({ "sessionKey": chat.name(), "after": after }),
    )
    .await;
    // The misdated message now has another neighbour, and so another place.
    chat.delete(&secret);
    rig.sync_full(&chat).await;
    let family = json!({ "sessionKey": chat.name(), "includeFamily": true });
    let mut said = texts(&rig.call("chat.history", family).await);
    said.retain(|text| !text.is_empty());
    assert_eq!(said, ["root", "misdated", "start over"]);
}

#[tokio::test]
async fn a_room_leaves_out_its_threads_and_edits_but_quotes_them() {
    let rig = Rig::new().await;
    rig.server.set_paging(Paging::of(4));
    let mut room = rig.channel(Matrix);
    let topic = room.post(Ines, "a topic");
    let related =
        |kind| json!({ "content": { "m.relates_to": { "rel_type": kind, "event_id": topic } } });
    let inside = room.post_with(Kofi, "inside the thread", related("m.thread"));
    for _ in 0..10 {
        room.post_with(Kofi, "more inside", related("m.thread"));
    }
    room.post_with(Kofi, "* not mine to edit", related("m.replace"));
    room.reply(Ines, "about that", &inside);

    let batch = rig.take_turn(&room, json!({})).await;
    assert_eq!(texts(&batch), ["a topic", "about that"]);
    assert!(
        batch["text"]
            .as_str()
            .unwrap()
            .contains("inside the thread")
    );
    assert_eq!(rig.sync_full(&room).await["deleted"], 0);
}

#[tokio::test]
async fn an_encrypted_room_fails_even_if_it_was_readable_before() {
    let rig = Rig::new().await;
    let mut room = rig.channel(Matrix);
    room.post(Ines, "in the clear");
    rig.sync(&room).await;
    room.post_with(Kofi, "", json!({ "type": "m.room.encrypted" }));
    for _ in 0..2 {
        let synced = rig.on(&room, "threads.sync", json!({})).await;
        assert_eq!(
            [&synced["status"], &synced["reason"]["code"]],
            ["failed", "encrypted"]
        );
    }
    assert_eq!(rig.said(&room).await, ["in the clear"]);
}

#[tokio::test]
async fn a_link_to_a_reply_names_its_thread_and_reading_asks_only_for_history() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Matrix, Ines, "root");
    let reply = chat.post(Kofi, "a reply").replace('/', "%2F");
    let link = format!("https://matrix.to/#/%21ops%3Aexample.org/{reply}?via=example.org");
    let synced = rig.call("threads.sync", json!({ "thread": link })).await;
    assert_eq!(
        [&synced["thread"], &synced["adopted"]],
        [&json!(chat.name()), &json!(2)]
    );

    let reads = [
        "/whoami",
        "/state/",
        "/joined_members",
        "/event/",
        "/relations/",
        "/messages",
    ];
    for path in rig.server.take_requests() {
        assert!(reads.iter().any(|route| path.contains(route)), "{path}");
    }
}

#[tokio::test]
async fn listed_bots_are_bots_in_a_replay_too() {
    let rig = Rig::with(Settings {
        matrix: "bots = ['@kofi:example.org']",
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Matrix, Ines, "root");
    chat.post(Kofi, "beep");
    chat.post(Ines, "thanks");
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await, ["root", "thanks"]);

    rig.run(&[
        "record",
        &chat.name(),
        "--out",
        "thread.json",
        "--anonymize",
    ])
    .await;
    let (_, replayed, _) = rig.run(&["replay", "thread.json", "--json"]).await;
    let replayed: Value = serde_json::from_str(&replayed).unwrap();
    assert_eq!(replayed["threads"][0]["skipped"], json!({ "botReply": 1 }));
}

#[tokio::test]
async fn an_edit_event_reaches_a_message_that_a_turn_would_not_read_again() {
    let mut rig = Rig::with(Settings {
        sync: "window = 1000",
        ..Settings::default()
    })
    .await;
    for mut chat in [rig.start(Matrix, Ines, "root"), rig.channel(Matrix)] {
        let day = chat.post(Kofi, "Friday");
        chat.fill(200);
        rig.sync(&chat).await;
        rig.restart().await;
        chat.edit(&day, "Monday");
        let event = json!({
            "type": "m.room.message", "event_id": "$edit", "room_id": Matrix.channel(), "sender": Matrix.user(Kofi),
            "content": { "m.relates_to": { "rel_type": "m.replace", "event_id": day } },
        });
        rig.call(
            "events.push",
            json!({ "platform": "matrix", "event": event }),
        )
        .await;
        assert!(rig.said(&chat).await.contains(&"Monday".to_owned()));
    }
}

#[tokio::test]
async fn a_file_comes_from_the_homeserver() {
    let rig = Rig::on_folder().await;
    let mut chat = rig.start(Matrix, Ines, "root");
    let file = json!({ "content": { "msgtype": "m.file", "url": "mxc://example.org/log" } });
    chat.post_with(Kofi, "night.log", file);
    let mut recording = chat.recording();
    recording["files"] = json!({ "mxc://example.org/log": "YWxsIHdlbGw=" });
    rig.server
        .play(Recording::parse(recording.to_string().as_bytes()).unwrap());
    rig.sync(&chat).await;
    let path = rig.history(&chat).await[1]["content"][0]["path"].clone();
    let stored = std::fs::read(rig.path("data").join(path.as_str().unwrap()));
    assert_eq!(stored.unwrap(), b"all well");
}

#[tokio::test]
async fn a_bot_under_test_posts_edits_and_redacts() {
    let rig = Rig::new().await;
    let chat = rig.start(Matrix, Ines, "root");
    let put = async |route: String, body: Value| {
        let url = format!(
            "{}/_matrix/client/v3/rooms/{}/{route}/1",
            rig.server.url(),
            Matrix.channel()
        );
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let answer: Value = client
            .put(url)
            .json(&body)
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        answer["event_id"].as_str().unwrap().to_owned()
    };
    let relation = |kind, id: &str| json!({ "rel_type": kind, "event_id": id });
    let post = json!({ "body": "hm", "m.relates_to": relation("m.thread", &chat.root) });
    let id = put("send/m.room.message".into(), post).await;
    let edit =
        json!({ "m.new_content": { "body": "done" }, "m.relates_to": relation("m.replace", &id) });
    put("send/m.room.message".into(), edit).await;
    let batch = rig.take_turn(&chat, json!({ "ownPosts": true })).await;
    assert_eq!(texts(&batch), ["root", "done"]);

    put(format!("redact/{id}"), json!({})).await;
    assert_eq!(rig.sync(&chat).await["deleted"], 1);
    assert_eq!(
        column(&json!(rig.server.actions()), "action"),
        json!(["post", "edit", "delete"])
    );
}

#[test]
fn an_export_gives_its_room_and_each_thread() {
    let event = |id: &str, root: Option<&str>| {
        let relation = root.map(|root| json!({ "rel_type": "m.thread", "event_id": root }));
        json!({ "event_id": id, "room_id": "!ops:example.org", "type": "m.room.message", "content": { "body": id, "m.relates_to": relation } })
    };
    let export =
        json!({ "room_name": "Ops", "messages": [event("$a", None), event("$b", Some("$a"))] });
    let recording = Recording::parse(export.to_string().as_bytes()).unwrap();
    assert_eq!(
        recording.threads(),
        ["matrix:!ops:example.org", "matrix:!ops:example.org/$a"]
    );
}

#[test]
fn an_account_must_name_its_homeserver_and_its_bots_by_id() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("config.toml");
    for (table, cause) in [
        ("", "matrix[0].base_url: it is missing"),
        (
            "base_url = 'https://example.org/_matrix'",
            "leave /_matrix off",
        ),
        (
            "base_url = 'https://example.org'\nbots = ['ci']",
            "matrix[0].bots",
        ),
        (
            "base_url = 'https://example.org'\nchannels = ['#ops:example.org']",
            "matrix[0].channels",
        ),
    ] {
        std::fs::write(&path, format!("data_dir = 'data'\n[[matrix]]\n{table}")).unwrap();
        let refusal = threadmend::Threadmend::open(Some(&path), []).err().unwrap();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[tokio::test]
async fn a_misdated_reply_follows_one_that_was_redacted() {
    // One is dated just before the redacted reply, and one long before.
    for early_by in [0, 1 << 39] {
        let rig = Rig::new().await;
        let mut chat = rig.start(Matrix, Ines, "root");
        let posted_at = chat.raw(&chat.posts[0])["origin_server_ts"]
            .as_u64()
            .unwrap();
        let seen = chat.post(Kofi, "seen");
        rig.sync(&chat).await;
        rig.on(&chat, "turn.commit", json!({ "seenThrough": seen }))
            .await;
        chat.delete(&seen);
        rig.take_turn(&chat, json!({})).await;
        chat.post_with(
            Kofi,
            "new",
            json!({ "origin_server_ts": posted_at - early_by }),
        );
        assert_eq!(texts(&rig.take_turn(&chat, json!({})).await), ["new"]);
    }
}

#[tokio::test]
async fn the_token_does_not_follow_a_download_to_another_origin() {
    use axum::{Router, http::HeaderMap, response::Redirect, routing::get};
    let serve = async |router: Router| {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        url
    };
    let tell =
        async |headers: HeaderMap| format!("token: {}", headers.contains_key("authorization"));
    let elsewhere = serve(Router::new().fallback(tell)).await;
    let mut rig = Rig::new().await;
    let (target, replay) = (elsewhere.clone(), rig.server.url());
    let media = async move |headers: HeaderMap| {
        assert!(headers.contains_key("authorization"));
        Redirect::temporary(&target)
    };
    let pass_on = async move |uri: axum::http::Uri| {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let answer = client.get(format!("{replay}{uri}")).send().await.unwrap();
        (answer.status(), answer.bytes().await.unwrap())
    };
    let routes = Router::new().route(
        "/_matrix/client/v1/media/download/example.org/log",
        get(media),
    );
    let homeserver = serve(routes.fallback(pass_on)).await;
    let table = format!(
        "[[matrix]]\nname = 'cdn'\nbase_url = '{homeserver}'\nfile_origins = ['{elsewhere}']"
    );
    rig.configure(Settings {
        matrix: &table,
        ..Settings::default()
    })
    .await;

    let mut chat = rig.start(Matrix, Ines, "root");
    chat.post_with(
        Kofi,
        "night.log",
        json!({ "content": { "msgtype": "m.file", "url": "mxc://example.org/log" } }),
    );
    rig.call(
        "threads.sync",
        json!({ "thread": chat.name().replacen(':', "@cdn:", 1) }),
    )
    .await;
    assert_eq!(rig.files_with("token: false").len(), 1);
}

#[tokio::test]
async fn any_message_in_a_room_of_two_is_for_the_bot() {
    for (members, missed) in [(2, 1), (3, 0)] {
        let rig = Rig::new().await;
        let mut room = rig.channel(Matrix);
        room.channel = json!({ "isDirect": members == 2 });
        room.post(Ines, "are you there?");
        rig.sync(&room).await;
        let listed = rig.call("threads.missed", json!({})).await;
        assert_eq!(listed["missed"].as_array().unwrap().len(), missed);
    }
}

#[tokio::test]
async fn a_seen_through_that_the_server_does_not_know_covers_nothing_and_is_asked_for_once() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Matrix, Ines, "root");
    chat.post(Kofi, "reply");
    rig.on(&chat, "turn.commit", json!({ "seenThrough": "$mistyped" }))
        .await;
    let batch = rig.take_turn(&chat, json!({})).await;
    assert_eq!(
        (texts(&batch), &batch["status"]),
        (chat.expected(), &json!("complete"))
    );
    rig.server.take_requests();
    rig.sync(&chat).await;
    assert!(!format!("{:?}", rig.server.take_requests()).contains("mistyped"));
}
