//! The daemon: access, following, shared fetches and stopping.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use threadmend::{Fault, Paging};

use crate::kit::{Platform::*, Who::*, *};

const NO_POLLS: &str = "poll_interval = '1h'";

fn following(sync: &str) -> Settings<'_> {
    Settings {
        sync,
        slack: "channels = ['C0OPS']",
        discord: "channels = ['20']",
        matrix: "channels = ['!ops:example.org']",
        ..Settings::default()
    }
}

fn threads(rig: &Rig, platform: Platform, count: usize) -> Vec<Chat> {
    let start = |_| {
        let mut chat = rig.start(platform, Ines, "root");
        chat.post(Kofi, "first");
        chat
    };
    (0..count).map(start).collect()
}

#[tokio::test]
async fn each_route_needs_its_token() {
    let rig = Rig::new().await;
    let daemon = rig.daemon().await;
    let sync = json!({ "thread": rig.start(Slack, Ines, "root").name() });
    for (verb, path, statuses) in [
        (Method::POST, "/v1/threads.sync", [401, 403, 200]),
        (Method::POST, "/v1/threads.explain", [401, 200, 200]),
        (Method::POST, "/v1/threads.mend", [401, 404, 404]),
        (Method::GET, "/healthz", [200, 200, 200]),
        (Method::GET, "/metrics", [401, 200, 200]),
        (Method::GET, "/openapi.json", [401, 200, 200]),
        (Method::GET, "/files/..%2Ftoken", [401, 404, 404]),
        (Method::GET, "/", [401, 200, 200]),
    ] {
        for (token, status) in ["wrong", READ_TOKEN, WRITE_TOKEN].into_iter().zip(statuses) {
            assert_eq!(
                daemon
                    .request(verb.clone(), path)
                    .bearer_auth(token)
                    .json(&sync)
                    .send()
                    .await
                    .unwrap()
                    .status(),
                status,
                "{path} with {token}"
            );
        }
    }
}

#[tokio::test]
async fn the_sign_in_cookie_only_reads_and_leads_nowhere_else() {
    let rig = Rig::new().await;
    let daemon = rig.daemon().await;
    let signed_in = daemon
        .request(Method::POST, "/sign-in")
        .form(&[("token", WRITE_TOKEN), ("next", "//elsewhere.example")])
        .send()
        .await
        .unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap();
    assert!(
        cookie.contains("HttpOnly; SameSite=Lax")
            && !cookie.contains("token-for-tests")
            && signed_in.headers()["location"] == "/"
    );
    for (method, status) in [("sessions.list", 200), ("sessions.purge", 403)] {
        let request = daemon
            .request(Method::POST, &format!("/v1/{method}"))
            .header("cookie", cookie.split(';').next().unwrap());
        assert_eq!(request.send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn tokens_that_are_not_set_are_generated_and_kept() {
    let rig = Rig::on_folder().await;
    let mut kept = None;
    for _ in 0..2 {
        let mut command = rig.command(&["run"]);
        command.env_remove("THREADMEND_TOKEN");
        let daemon = Daemon::spawn(command).await;
        let token = kept.get_or_insert_with(|| {
            std::fs::read_to_string(rig.path("data/token"))
                .unwrap()
                .trim()
                .to_owned()
        });
        assert_eq!(
            daemon
                .request(Method::GET, "/metrics")
                .bearer_auth(&token)
                .send()
                .await
                .unwrap()
                .status(),
            200
        );
        assert!(!daemon.stop("TERM").await.1.contains(token.as_str()));
    }
}

#[tokio::test]
async fn a_bad_or_oversize_body_gets_its_error() {
    let rig = Rig::new().await;
    let daemon = rig.daemon().await;
    for (body, status, code) in [
        ("[".repeat(100_000), 400, "invalid_params"),
        (" ".repeat((32 << 20) + 1), 413, "too_large"),
    ] {
        let response = daemon
            .request(Method::POST, "/v1/turn.commit")
            .bearer_auth(WRITE_TOKEN)
            .body(body)
            .send()
            .await
            .unwrap();
        assert_eq!(
            (
                response.status().as_u16(),
                &response.json::<Value>().await.unwrap()["error"]["code"]
            ),
            (status, &json!(code))
        );
    }
}

#[tokio::test]
async fn openapi_describes_every_method_and_resolves_its_references() {
    let rig = Rig::new().await;
    let document: Value = rig
        .daemon()
        .await
        .get("/openapi.json")
        .await
        .json()
        .await
        .unwrap();
    let listed = rig
        .attempt("no.such", json!({}))
        .await
        .unwrap_err()
        .to_string();
    assert!(
        listed
            .split("one of ")
            .nth(1)
            .unwrap()
            .split(", ")
            .all(|method| document["paths"][format!("/v1/{method}")]["post"].is_object())
    );
    let text = document.to_string();
    assert!(
        text.split("\"$ref\":\"#")
            .skip(1)
            .all(|rest| document.pointer(rest.split('"').next().unwrap()).is_some())
    );
    assert_eq!(
        document["components"]["schemas"]["CommitParams"]["required"],
        json!(["thread"])
    );
}

#[tokio::test]
async fn one_daemon_a_folder_and_a_clean_stop() {
    let rig = Rig::new().await;
    for signal in ["TERM", "INT"] {
        let daemon = rig.daemon().await;
        let (status, _, log) = rig.run(&["run"]).await;
        assert!(status == 1 && log.contains("another daemon"), "{log}");
        let (status, log) = daemon.stop(signal).await;
        assert!(
            status == Some(0)
                && log
                    .lines()
                    .all(|line| serde_json::from_str::<Value>(line).is_ok()),
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_restart_reads_only_the_threads_that_changed() {
    for platform in PLATFORMS {
        // On a shared store the accounts would stay with the killed daemon for some seconds.
        let rig = Rig::on_folder_with(following(NO_POLLS)).await;
        let mut chats = threads(&rig, platform, 20);
        rig.daemon().await.kill().await;
        chats[3].post(Kofi, "while down");
        chats[9].channel = json!({ "thread_metadata": { "archived": true } });
        chats[9].post(Kofi, "last words");
        chats.extend(threads(&rig, platform, 1));
        rig.server.take_requests();
        let daemon = rig.daemon().await;
        assert_eq!(
            (
                rig.requests(platform.pages()),
                &daemon.call("threads.list", json!({})).await["total"]
            ),
            (3, &json!(21))
        );
        for chat in &chats {
            assert_eq!(rig.said(chat).await, chat.expected());
        }
    }
}

#[tokio::test]
async fn an_idle_poll_costs_one_request_for_each_listing_page() {
    for (platform, listing) in [
        (Slack, "conversations.history"),
        (Discord, "threads/active"),
    ] {
        let rig = Rig::with(Settings {
            sync: "poll_interval = '20ms'",
            ..Settings::default()
        })
        .await;
        let mut chats = threads(&rig, platform, 12);
        for chat in &chats {
            rig.sync(chat).await;
        }
        rig.server.set_paging(Paging::of(6));
        let _daemon = rig.daemon().await;
        rig.server.take_requests();
        let mut idle = Vec::new();
        eventually("it has polled a few times", async || {
            (idle.extend(rig.server.take_requests()), idle.len() >= 8).1
        })
        .await;
        assert!(idle.iter().all(|path| path.ends_with(listing)), "{idle:?}");
        chats[0].post(Kofi, "news");
        eventually("the poll finds the news", async || {
            rig.said(&chats[0]).await == chats[0].expected()
        })
        .await;
    }
}

#[tokio::test]
async fn a_thread_that_has_gone_quiet_is_not_followed() {
    let rig = Rig::with(following("poll_interval = '1h'\nfollow_for = '1ms'")).await;
    let mut chats = threads(&rig, Slack, 2);
    rig.sync(&chats[0]).await;
    chats[0].post(Kofi, "an hour old by its id");
    rig.server.take_requests();
    let listed = rig.daemon().await.call("threads.list", json!({})).await;
    assert_eq!(
        (
            rig.requests("replies"),
            column(&listed["threads"], "followed")
        ),
        (0, json!([false]))
    );
}

#[tokio::test]
async fn one_threads_trouble_stays_in_that_thread() {
    let rig = Rig::with(following(NO_POLLS)).await;
    let chats = threads(&rig, Discord, 3);
    rig.sync(&chats[0]).await;
    chats[0].clone().post(Kofi, "unreachable");
    rig.server
        .fail(Fault::answer(403, r#"{"code":50001}"#).on(format!("{}/messages", chats[0].root)));
    let daemon = rig.daemon().await;
    let listed = daemon.call("threads.list", json!({})).await;
    assert_eq!(
        (
            column(&listed["threads"], "reason/code"),
            column(&listed["threads"], "pending")
        ),
        (json!(["forbidden", null, null]), json!([2, 2, 2]))
    );
    let metrics = daemon.get("/metrics").await.text().await.unwrap();
    for line in [
        "threadmend_verdicts_total{verdict=\"adopt\"} 4",
        "threadmend_requests_total{account=\"discord@default\",method=\"messages\"} 3",
        "threadmend_queue_depth{account=\"discord@default\"} 0",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[tokio::test]
async fn the_audit_finds_an_edit() {
    let rig = Rig::with(following("poll_interval = '1h'\naudit_interval = '20ms'")).await;
    let mut chat = threads(&rig, Discord, 1).remove(0);
    let _daemon = rig.daemon().await;
    chat.edit(&chat.posts[1].id.clone(), "corrected");
    eventually("the edit is found", async || {
        rig.said(&chat).await == chat.expected()
    })
    .await;
}

#[tokio::test]
async fn callers_share_a_fetch_but_never_one_that_began_before_them() {
    let rig = Rig::with(Settings {
        sync: NO_POLLS,
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Slack, Ines, "root");
    let (daemon, name) = (rig.daemon().await, chat.name());
    rig.server.fail(
        Fault::delay(Duration::from_millis(700))
            .on("replies")
            .times(1),
    );
    let begin = async || {
        texts(
            &daemon
                .call(
                    "turn.begin",
                    json!({ "thread": name, "deadlineMs": 60_000 }),
                )
                .await,
        )
    };
    let later = async {
        eventually("the first fetch has begun", async || {
            rig.requests("replies") > 0
        })
        .await;
        chat.post(Kofi, "posted during the first fetch");
        futures::future::join_all((0..12).map(|_| begin())).await
    };
    let (first, later) = tokio::join!(begin(), later);
    assert_eq!(
        (&first[0], later),
        (&"root".to_owned(), vec![chat.expected(); 12])
    );
    assert!(
        rig.requests("replies") <= 2,
        "the twelve share a walk, or two if some come late"
    );
}

#[tokio::test]
async fn a_deadline_ends_the_wait_and_not_the_walk() {
    let rig = Rig::with(Settings {
        sync: NO_POLLS,
        ..Settings::default()
    })
    .await;
    let (chat, daemon) = (rig.start(Slack, Ines, "root"), rig.daemon().await);
    rig.server
        .fail(Fault::delay(Duration::from_millis(300)).on("replies"));
    assert_eq!(
        daemon
            .call(
                "turn.begin",
                json!({ "thread": chat.name(), "deadlineMs": 1 })
            )
            .await["reason"]["code"],
        "deadline"
    );
    eventually("the walk ends", async || rig.said(&chat).await == ["root"]).await;
}

#[tokio::test]
async fn mentions_are_missed_until_they_are_acknowledged() {
    let rig = Rig::with(following(NO_POLLS)).await;
    let mut chat = rig.start(Slack, Ines, "root");
    let buried = chat.post(Kofi, "<@U0OURS> status?");
    chat.post(Ours, "thinking");
    let top_level = rig.start(Slack, Ines, "<@U0OURS> there?").root;
    rig.start(Slack, Ines, "no thread and no mention");
    let daemon = rig.daemon().await;
    let missed = daemon.call("threads.missed", json!({})).await["missed"].clone();
    assert_eq!(
        [
            column(&missed, "messageId"),
            column(&missed, "botPostedAfter")
        ],
        [json!([buried, top_level]), json!([true, false])]
    );
    daemon
        .call(
            "turn.commit",
            json!({ "thread": chat.name(), "seen": [buried] }),
        )
        .await;
    assert_eq!(
        column(
            &daemon.call("threads.missed", json!({})).await["missed"],
            "messageId"
        ),
        json!([top_level])
    );
    assert_eq!(daemon.call("threads.list", json!({})).await["total"], 2);
}

#[tokio::test]
async fn a_deleted_or_purged_session_is_left_alone_until_a_call_names_it() {
    for method in ["sessions.delete", "sessions.purge"] {
        let mut rig = Rig::with(following(NO_POLLS)).await;
        let chat = threads(&rig, Slack, 1).remove(0);
        rig.sync(&chat).await;
        rig.call(method, json!({ "sessionKey": chat.name() })).await;
        rig.drop_cache().await;
        let daemon = rig.daemon().await;
        assert_eq!(daemon.call("threads.list", json!({})).await["total"], 0);
        assert_eq!(
            daemon
                .call("threads.sync", json!({ "thread": chat.name() }))
                .await["adopted"],
            2
        );
    }
}

#[tokio::test]
async fn a_restart_believes_a_summary_only_while_its_transcript_is_unchanged() {
    let rig = Rig::on_folder_with(following(NO_POLLS)).await;
    let mut chat = threads(&rig, Slack, 1).remove(0);
    let path = rig.transcript(&rig.sync(&chat).await);
    let backup = std::fs::read(&path).unwrap();
    chat.post(Kofi, "after the backup");
    rig.daemon().await.kill().await;

    rig.server.take_requests();
    rig.daemon().await.kill().await;
    assert_eq!(rig.requests(Slack.pages()), 0);
    std::fs::write(&path, backup).unwrap();
    rig.daemon().await.kill().await;
    assert_eq!(rig.said(&chat).await, chat.expected());
}

#[tokio::test]
async fn a_link_on_another_site_cannot_make_the_page_read_a_thread() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "a rare word");
    let daemon = rig.daemon().await;
    for (site, is_read) in [("cross-site", false), ("same-origin", true)] {
        let path = format!("/thread?thread={}", chat.name());
        let request = daemon
            .request(reqwest::Method::GET, &path)
            .bearer_auth(READ_TOKEN);
        let page = request.header("sec-fetch-site", site).send().await.unwrap();
        assert_eq!(page.text().await.unwrap().contains("a rare word"), is_read);
    }
}
