//! Every homeserver gives the same conversation, however it departs from the specification.

use serde_json::{Value, json};

use crate::kit::*;

const ROOM: &str = Homeserver::ROOM;

async fn scene(habits: Habits) -> (Rig, Homeserver) {
    let mut rig = Rig::on_folder().await;
    let homeserver = Homeserver::behind(&mut rig, habits, "").await;
    (rig, homeserver)
}

fn name(root: Option<&str>) -> String {
    format!(
        "matrix:{ROOM}{}",
        root.map(|root| format!("/{root}")).unwrap_or_default()
    )
}

/// Syncs, and gives the texts that are not deleted.
async fn read(rig: &Rig, params: Value) -> Vec<String> {
    let synced = rig.call("threads.sync", params).await;
    assert_eq!(synced["status"], "complete", "{synced}");
    let history = rig
        .call(
            "chat.history",
            json!({ "sessionKey": synced["sessionKey"], "limit": 1000 }),
        )
        .await;
    texts(&history)
        .into_iter()
        .filter(|text| !text.is_empty())
        .collect()
}

#[tokio::test]
async fn only_the_authors_newest_edit_that_stands_is_shown() {
    for (habits, is_thread) in Habits::ALL
        .into_iter()
        .flat_map(|habits| [(habits, true), (habits, false)])
    {
        let (mut rig, server) = scene(habits).await;
        let first = server.say(None, "the freeze starts in May");
        let root = is_thread.then_some(&*first);
        let sync = json!({ "thread": name(root) });
        let room = server.say(root, "room 4");
        server.edit(&first, "the freeze starts in June");
        assert_eq!(
            read(&rig, sync.clone()).await,
            ["the freeze starts in June", "room 4"],
            "{habits:?}"
        );

        server.edit(&room, "room 5");
        let mistake = server.edit(&room, "room 6");
        server.edit_as("@mallory:example.org", &room, "the car park");
        assert_eq!(read(&rig, sync.clone()).await[1], "room 6", "{habits:?}");

        server.redact(&mistake);
        assert_eq!(read(&rig, sync.clone()).await[1], "room 5", "{habits:?}");
        rig.drop_cache().await;
        assert_eq!(
            read(&rig, sync).await,
            ["the freeze starts in June", "room 5"],
            "{habits:?}"
        );
    }
}

#[tokio::test]
async fn an_old_threads_edit_is_found_without_reading_the_whole_room() {
    let (rig, server) = scene(Habits {
        bundles_edits: false,
        ..Habits::BY_THE_BOOK
    })
    .await;
    let root = server.say(None, "ports");
    server.edit(&server.say(Some(&root), "use 8080"), "use 8443");
    for _ in 0..600 {
        server.say(None, "chatter");
    }
    let sync = json!({ "thread": name(Some(&root)) });
    assert_eq!(read(&rig, sync.clone()).await, ["ports", "use 8443"]);
    assert!(server.requests("/messages") <= 2);

    server.say(Some(&root), "done");
    assert_eq!(read(&rig, sync).await, ["ports", "use 8443", "done"]);
    assert_eq!(server.requests(""), 3);
}

#[tokio::test]
async fn a_server_that_has_bundled_an_edit_is_not_searched_for_more() {
    let (rig, server) = scene(Habits::BY_THE_BOOK).await;
    server.edit(&server.say(None, "helo"), "hello");
    let root = server.say(None, "ports");
    server.say(Some(&root), "use 8080");
    let sync = json!({ "thread": name(Some(&root)) });
    read(&rig, sync.clone()).await;
    server.requests("");
    read(&rig, sync).await;
    assert_eq!(server.requests(""), 2);
}

#[tokio::test]
async fn a_long_thread_is_read_in_order_in_few_pages_and_loses_what_is_redacted() {
    for habits in Habits::ALL {
        let (rig, server) = scene(habits).await;
        let root = server.say(None, "log");
        let mut lines: Vec<String> = (0..230).map(|number| format!("line {number}")).collect();
        let ids: Vec<String> = lines
            .iter()
            .map(|line| server.say(Some(&root), line))
            .collect();
        lines.insert(0, "log".into());
        let sync = json!({ "thread": name(Some(&root)) });
        assert_eq!(read(&rig, sync.clone()).await, lines, "{habits:?}");
        assert!(server.requests("m.thread") < 10, "{habits:?}");

        let pushed = json!({ "platform": "matrix", "event": server.redact(&ids[3]) });
        assert_eq!(rig.call("events.push", pushed).await["accepted"], true);
        lines.remove(4);
        assert_eq!(read(&rig, sync.clone()).await, lines, "{habits:?}");

        server.redact(&ids[0]);
        lines.remove(1);
        assert_eq!(
            read(&rig, json!({ "thread": name(Some(&root)), "full": true })).await,
            lines,
            "{habits:?}"
        );

        // A count that is too high for good must not make each later read a full one.
        server.say(Some(&root), "the end");
        server.requests("");
        read(&rig, sync).await;
        assert!(server.requests("m.thread") <= 3, "{habits:?}");
    }
}

#[tokio::test]
async fn replies_that_no_count_tells_of_are_found_beside_their_root() {
    let (rig, server) = scene(Habits {
        lacks_relations: true,
        summaries: Summaries::Absent,
        ..Habits::BY_THE_BOOK
    })
    .await;
    let (root, lonely) = (
        server.say(None, "from far away"),
        server.say(None, "no replies"),
    );
    server.say(Some(&root), "so is this");
    assert_eq!(
        read(&rig, json!({ "thread": name(Some(&root)) })).await,
        ["from far away", "so is this"]
    );
    assert_eq!(
        read(&rig, json!({ "thread": name(Some(&lonely)) })).await,
        ["no replies"]
    );
}

#[tokio::test]
async fn a_mention_under_an_old_root_is_not_missed() {
    for habits in Habits::ALL {
        let (rig, server) = scene(habits).await;
        let old = server.say(None, "last month's topic");
        for _ in 0..55 {
            server.say(Some(&server.say(None, "a topic")), "a reply");
        }
        let mention = server.say(Some(&old), &format!("{} any news?", Homeserver::BOT));
        let found = rig
            .call("threads.missed", json!({ "deadlineMs": 60_000 }))
            .await;
        assert_eq!(
            [&column(&found["missed"], "messageId"), &found["unchecked"]],
            [&json!([mention]), &json!([])],
            "{habits:?}"
        );
    }
}

#[tokio::test]
async fn a_link_may_name_a_room_by_its_alias() {
    let (rig, server) = scene(Habits::BY_THE_BOOK).await;
    let root = server.say(None, "a topic");
    let reply = server.say(Some(&root), "a reply");
    for (link, thread) in [
        (
            "https://matrix.to/#/#lab:example.org".to_owned(),
            name(None),
        ),
        (
            format!("https://matrix.to/#/%23lab%3Aexample.org/{reply}"),
            name(Some(&root)),
        ),
    ] {
        assert_eq!(
            rig.call("threads.sync", json!({ "thread": link })).await["thread"],
            thread
        );
        let turn = rig
            .call(
                "turn.begin",
                json!({ "thread": link, "trigger": root, "claimMs": 1000, "deadlineMs": 60_000 }),
            )
            .await;
        assert_eq!(
            [&turn["thread"], &turn["sessionKey"], &turn["claim"]],
            [&thread, &thread, "granted"]
        );
        assert_eq!(
            rig.call("threads.explain", json!({ "thread": link })).await["status"],
            "complete"
        );
    }
    let unknown = rig
        .call(
            "threads.sync",
            json!({ "thread": "matrix:#gone:example.org" }),
        )
        .await;
    assert_eq!(unknown["reason"]["code"], "not_found");
}

#[tokio::test]
async fn an_upgrade_is_told_and_then_followed() {
    const NEW: &str = "!lab2:example.org";
    let mut rig = Rig::on_folder().await;
    let settings = format!("channels = ['{ROOM}']\n[sync]\npoll_interval = '200ms'");
    let server = Homeserver::behind(&mut rig, Habits::BY_THE_BOOK, &settings).await;
    server.upgrade(NEW);
    let (status, report, _) = rig.run(&["doctor"]).await;
    assert!(
        status == 1 && report.contains(&format!("upgraded to {NEW}")),
        "{report}"
    );

    server.join(NEW);
    let root = server.say_in(NEW, None, "we have moved");
    server.say_in(NEW, Some(&root), "hello again");
    let daemon = rig.daemon().await;
    eventually("the new room's thread has a session", async || {
        column(
            &daemon.call("sessions.list", json!({})).await["sessions"],
            "key",
        ) == json!([format!("matrix:{NEW}/{root}")])
    })
    .await;
}
