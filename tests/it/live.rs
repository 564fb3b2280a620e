//! Events: pushed, signed, and over both kinds of socket. Each is only a hint.

use futures::{SinkExt, StreamExt};
use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use threadmend::Fault;
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::{WebSocketStream, tungstenite::Message};

use crate::kit::{Platform::*, Who::*, *};

const SECRET: &str = "secret-for-tests";

/// A followed thread in a daemon that never polls, so that only a hint can bring news.
async fn followed(
    platform: Platform,
    setting: &str,
    before_start: impl FnOnce(&Rig),
) -> (Rig, Chat, Daemon) {
    let (slack, discord) = if platform == Slack {
        (setting, "")
    } else {
        ("", setting)
    };
    let rig = Rig::with(Settings {
        sync: "poll_interval = '1h'",
        slack,
        discord,
        ..Settings::default()
    })
    .await;
    let chat = rig.start(platform, Ines, "root");
    rig.sync(&chat).await;
    before_start(&rig);
    let mut command = rig.command(&["run"]);
    command.env("SECRET", SECRET);
    let daemon = Daemon::spawn(command).await;
    daemon.ready().await;
    (rig, chat, daemon)
}

fn event_for_last_post(chat: &Chat) -> Value {
    let mut raw = chat.raw(chat.posts.last().unwrap());
    match chat.platform {
        Matrix => unreachable!("Matrix has no socket"),
        Slack => {
            (raw["type"], raw["channel"], raw["text"]) =
                ("message".into(), "C0OPS".into(), "forged".into());
            json!({ "type": "event_callback", "event": raw })
        }
        Discord => {
            let rest = json!({
                "content": "forged", "timestamp": "2026-01-01T00:00:00Z", "tts": false, "mention_everyone": false, "mentions": [],
                "mention_roles": [], "attachments": [], "embeds": [], "pinned": false,
            });
            raw.as_object_mut()
                .unwrap()
                .extend(rest.as_object().unwrap().clone());
            json!({ "op": 0, "s": 2, "t": "MESSAGE_CREATE", "d": raw })
        }
    }
}

async fn arrives(rig: &Rig, chat: &Chat) {
    eventually("the hinted message is fetched", async || {
        rig.said(chat).await == chat.expected()
    })
    .await;
    assert!(rig.files_with("forged").is_empty());
}

#[tokio::test]
async fn a_pushed_event_is_only_a_hint_and_our_own_replies_cost_no_request() {
    for (platform, name) in [(Slack, "slack"), (Discord, "discord")] {
        let (rig, mut chat, daemon) = followed(platform, "", |_| {}).await;
        let push = async |chat: &Chat| {
            daemon
                .call(
                    "events.push",
                    json!({ "platform": name, "event": event_for_last_post(chat) }),
                )
                .await["accepted"]
                .clone()
        };
        daemon
            .call("threads.sync", json!({ "thread": chat.name() }))
            .await;
        let mut ours = rig.start(platform, Ines, "root");
        assert_eq!(push(&ours).await, false);
        rig.sync(&ours).await;
        ours.post(Ours, "streaming");
        rig.server.take_requests();
        assert_eq!(push(&ours).await, true);
        chat.post(Kofi, "news");
        assert_eq!(
            futures::future::join_all((0..10).map(|_| push(&chat))).await,
            vec![json!(true); 10]
        );
        arrives(&rig, &chat).await;
        // Had the reply been fetched, this sync would start after it.
        assert_eq!(
            daemon
                .call("threads.sync", json!({ "thread": ours.name() }))
                .await["skipped"]["botReply"],
            1
        );
    }
}

#[tokio::test]
async fn an_edit_or_deletion_event_brings_a_full_walk() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "Friday");
    // The root is then further back than any catch-up reads.
    chat.fill(100);
    rig.sync(&chat).await;
    chat.edit(&chat.root.clone(), "Monday");
    let event = json!({ "t": "MESSAGE_UPDATE", "d": chat.raw(&chat.posts[0]) });
    assert_eq!(
        rig.call(
            "events.push",
            json!({ "platform": "discord", "event": event })
        )
        .await["accepted"],
        true
    );
    assert_eq!(rig.said(&chat).await[0], "Monday");
}

fn signature(timestamp: i64, body: &str) -> String {
    let padded = |pad: u8| {
        (0..64)
            .map(|at| SECRET.as_bytes().get(at).unwrap_or(&0) ^ pad)
            .collect::<Vec<u8>>()
    };
    let inner = Sha256::new()
        .chain_update(padded(0x36))
        .chain_update(format!("v0:{timestamp}:{body}"))
        .finalize();
    format!(
        "v0={}",
        hex::encode(
            Sha256::new()
                .chain_update(padded(0x5c))
                .chain_update(inner)
                .finalize()
        )
    )
}

#[tokio::test]
async fn the_events_api_takes_only_fresh_signed_requests() {
    let (rig, mut chat, daemon) = followed(Slack, "signing_secret_env = 'SECRET'", |_| {}).await;
    let send = async |body: Value, age: i64, signed_body: Option<&str>| {
        let (body, timestamp) = (body.to_string(), jiff::Timestamp::now().as_second() - age);
        let request = daemon
            .request(Method::POST, "/slack/events/default")
            .header("x-slack-request-timestamp", timestamp);
        request
            .header(
                "x-slack-signature",
                signature(timestamp, signed_body.unwrap_or(&body)),
            )
            .body(body)
            .send()
            .await
            .unwrap()
    };
    let verified = send(
        json!({ "type": "url_verification", "challenge": "abc" }),
        0,
        None,
    )
    .await;
    assert_eq!(verified.json::<Value>().await.unwrap()["challenge"], "abc");
    chat.post(Kofi, "news");
    for (age, signed_body, status) in [
        (400, None, 401),
        (0, Some("another body"), 401),
        (0, None, 200),
    ] {
        assert_eq!(
            send(event_for_last_post(&chat), age, signed_body)
                .await
                .status(),
            status
        );
    }
    arrives(&rig, &chat).await;
}

struct Socket(WebSocketStream<TcpStream>);

impl Socket {
    async fn accept(listener: &TcpListener, hello: Value) -> Self {
        let accepted = tokio::time::timeout(std::time::Duration::from_secs(60), listener.accept())
            .await
            .expect("the daemon connects");
        let mut socket = Self(
            tokio_tungstenite::accept_async(accepted.unwrap().0)
                .await
                .unwrap(),
        );
        socket.send(hello).await;
        socket
    }

    async fn send(&mut self, frame: Value) {
        self.0.send(Message::text(frame.to_string())).await.unwrap();
    }

    /// The next frame that is no heartbeat.
    async fn receive(&mut self) -> Value {
        loop {
            let frame =
                serde_json::from_slice::<Value>(&self.0.next().await.unwrap().unwrap().into_data());
            if let Some(frame) = frame.ok().filter(|frame| frame["op"] != 1) {
                return frame;
            }
        }
    }
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}/", listener.local_addr().unwrap());
    (listener, url)
}

#[tokio::test]
async fn socket_mode_acknowledges_events_and_reconnects() {
    let (listener, url) = listen().await;
    let open = Fault::answer(
        200,
        json!({ "ok": true, "url": format!("{url}?ticket=one-time-ticket") }).to_string(),
    )
    .on("apps.connections.open");
    let (rig, mut chat, daemon) = followed(Slack, "app_token_env = 'SECRET'", |rig| {
        rig.server.fail(open)
    })
    .await;
    for ending in ["asked to", "cut off", "none"] {
        let mut socket = Socket::accept(&listener, json!({ "type": "hello" })).await;
        chat.post(Kofi, ending);
        socket
            .send(json!({ "type": "events_api", "envelope_id": ending, "payload": event_for_last_post(&chat) }))
            .await;
        assert_eq!(socket.receive().await, json!({ "envelope_id": ending }));
        arrives(&rig, &chat).await;
        if ending == "asked to" {
            socket
                .send(json!({ "type": "disconnect", "reason": "refresh_requested" }))
                .await;
        }
    }
    let (_, log) = daemon.stop("TERM").await;
    assert!(
        !log.contains("one-time-ticket") && !log.contains(SECRET),
        "{log}"
    );
}

#[tokio::test]
async fn the_gateway_resumes_and_counts_its_identifies_across_restarts() {
    let (listener, url) = listen().await;
    let gateway = Fault::answer(
        200,
        json!({ "url": url, "session_start_limit": { "remaining": 1000 } }).to_string(),
    )
    .on("gateway/bot");
    let (rig, mut chat, daemon) =
        followed(Discord, "gateway = true", |rig| rig.server.fail(gateway)).await;
    let hello = || json!({ "op": 10, "d": { "heartbeat_interval": 45_000 } });
    let mut socket = Socket::accept(&listener, hello()).await;
    let identify = socket.receive().await;
    assert_eq!(
        [
            &identify["op"],
            &identify["d"]["intents"],
            &identify["d"]["presence"]["status"]
        ],
        [&json!(2), &json!(1 << 9 | 1 << 12), &json!("invisible")]
    );
    let user = json!({ "id": "13", "username": "ours", "discriminator": "0", "bot": true });
    let ready = json!({ "v": 10, "user": user, "guilds": [], "session_id": "s1", "resume_gateway_url": url, "application": { "id": "13", "flags": 0 } });
    socket
        .send(json!({ "op": 0, "s": 1, "t": "READY", "d": ready }))
        .await;
    chat.post(Kofi, "before the reconnect");
    socket.send(event_for_last_post(&chat)).await;
    arrives(&rig, &chat).await;

    socket.send(json!({ "op": 7, "d": null })).await;
    let mut socket = Socket::accept(&listener, hello()).await;
    assert_eq!(socket.receive().await["op"], 6);
    chat.post(Kofi, "after it");
    socket.send(event_for_last_post(&chat)).await;
    arrives(&rig, &chat).await;

    daemon.kill().await;
    let _daemon = rig.daemon().await;
    assert_eq!(
        Socket::accept(&listener, hello()).await.receive().await["op"],
        2
    );
    let attempts: Value =
        serde_json::from_slice(&std::fs::read(rig.path("data/gateway/default.json")).unwrap())
            .unwrap();
    assert_eq!(attempts["count"], 2);
}

#[tokio::test]
async fn socket_mode_stops_at_the_first_event_that_is_the_bots_own() {
    let (listener, url) = listen().await;
    let open = Fault::answer(200, json!({ "ok": true, "url": url }).to_string())
        .on("apps.connections.open");
    let (_rig, _, daemon) = followed(Slack, "app_token_env = 'SECRET'", |rig| {
        rig.server.fail(open)
    })
    .await;
    let mut socket = Socket::accept(&listener, json!({ "type": "hello" })).await;
    let payload = json!({ "authorizations": [{ "user_id": Slack.user(Ours) }] });
    socket
        .send(json!({ "type": "events_api", "envelope_id": "1", "payload": payload }))
        .await;
    assert!(
        !matches!(socket.0.next().await, Some(Ok(Message::Text(_)))),
        "it was acknowledged"
    );
    assert!(daemon.stop("TERM").await.1.contains("the bot's own app"));
}

#[tokio::test]
async fn doctor_names_a_refused_app_token_and_skips_what_it_cannot_check() {
    let refusal =
        Fault::answer(200, r#"{"ok":false,"error":"invalid_auth"}"#).on("apps.connections.open");
    let (rig, _, _daemon) = followed(Slack, "app_token_env = 'SECRET'", |rig| {
        rig.server.fail(refusal)
    })
    .await;
    let output = rig
        .command(&["doctor"])
        .env("SECRET", SECRET)
        .output()
        .await
        .unwrap();
    let out = String::from_utf8(output.stdout).unwrap();
    assert!(
        out.lines()
            .any(|line| line.contains("WRONG") && line.contains("invalid_auth")),
        "{out}"
    );
    let unchecked: Vec<&str> = out
        .lines()
        .filter(|line| line.contains("not checked"))
        .collect();
    assert!(
        !unchecked.is_empty() && unchecked.iter().all(|line| line.starts_with("  skip")),
        "{out}"
    );
}

#[tokio::test]
async fn the_gateway_resumes_where_it_was_told_to_and_doctor_names_a_final_close() {
    use tokio_tungstenite::tungstenite::protocol::CloseFrame;
    let ((first, url), (second, resume_url)) = (listen().await, listen().await);
    let gateway = Fault::answer(200, json!({ "url": url }).to_string()).on("gateway/bot");
    let (rig, _, _daemon) =
        followed(Discord, "gateway = true", |rig| rig.server.fail(gateway)).await;
    let ready = json!({ "op": 0, "s": 1, "t": "READY", "d": { "session_id": "s1", "resume_gateway_url": resume_url } });
    for (listener, op, code) in [(first, 2, 4000), (second, 6, 4014)] {
        let mut socket = Socket::accept(
            &listener,
            json!({ "op": 10, "d": { "heartbeat_interval": 45_000 } }),
        )
        .await;
        assert_eq!(socket.receive().await["op"], op);
        socket.send(ready.clone()).await;
        socket
            .0
            .close(Some(CloseFrame {
                code: code.into(),
                reason: "".into(),
            }))
            .await
            .unwrap();
    }
    eventually("doctor names the code", async || {
        rig.run(&["doctor"]).await.1.contains("code 4014")
    })
    .await;
}
