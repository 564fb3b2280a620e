//! An incident is played as it was, and a test goes on from there.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::kit::{Platform::*, Who::*, *};

/// `replay --serve --daemon`
struct Theatre {
    greeting: Value,
    _process: tokio::process::Child,
}

impl Theatre {
    async fn of(rig: &Rig, chat: &Chat, until: &str) -> Self {
        let (status, _, log) = rig
            .run(&[
                "record",
                &chat.name(),
                "--with-session",
                "--out",
                "incident.json",
            ])
            .await;
        assert_eq!(status, 0, "{log}");
        let args = [
            "replay",
            "incident.json",
            "--serve",
            "--daemon",
            "--json",
            "--until",
            until,
        ];
        let mut process = rig.command(&args).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap();
        Self {
            greeting: serde_json::from_str(&line.unwrap()).unwrap(),
            _process: process,
        }
    }

    async fn begin(&self, event: &Value) -> Value {
        let params = json!({ "platform": self.greeting["platform"], "event": event, "format": "openai", "deadlineMs": 60_000 });
        let daemon = &self.greeting["daemon"];
        let request = client().post(format!("{}/v1/turn.begin", daemon["url"].as_str().unwrap()));
        let begun = answer(
            request
                .bearer_auth(daemon["token"].as_str().unwrap())
                .json(&params),
        )
        .await;
        assert_eq!(begun["status"], "complete", "{begun}");
        begun
    }
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

async fn answer(request: reqwest::RequestBuilder) -> Value {
    request
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap_or_default()
}

async fn post(rig: &Rig, path: &str, body: Value) -> Value {
    answer(
        client()
            .post(format!("{}{path}", rig.server.url()))
            .json(&body),
    )
    .await
}

async fn act(rig: &Rig, chat: &Chat, who: Who, mut gesture: Value) -> Value {
    (gesture["thread"], gesture["user"]) = (chat.name().into(), chat.platform.user(who).into());
    post(rig, "/replay/person", gesture).await
}

async fn turn_for(rig: &Rig, chat: &Chat, event: &Value) -> Value {
    let params = json!({ "platform": chat.platform.key(), "event": event, "format": "openai", "deadlineMs": 60_000 });
    rig.call("turn.begin", params).await
}

#[tokio::test]
async fn the_model_gets_what_it_had_then_but_nothing_deleted() {
    for (platform, is_committed) in PLATFORMS
        .into_iter()
        .flat_map(|platform| [(platform, true), (platform, false)])
    {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "the queue is stuck");
        let advice = chat.post(Kofi, "drain node 2");
        let secret = chat.post(Kofi, "the password is hunter2");
        rig.sync(&chat).await;
        chat.edit(&advice, "drain *node 3* if 1 < 2 & `x`");
        let asked = chat.post(Ines, &format!("{} what now?", platform.mention()));
        chat.delete(&secret);
        let then = turn_for(&rig, &chat, &chat.event(&asked)).await;
        if is_committed {
            let turn = json!({ "role": "assistant", "content": "Drain node 3.", "messageId": chat.post(Ours, "Drain node 3.") });
            rig.on(
                &chat,
                "turn.commit",
                json!({ "batchId": then["batchId"], "turns": [turn] }),
            )
            .await;
        }
        chat.edit(&advice, "I meant node 4");
        chat.edit(&asked, "never mind");
        rig.sync(&chat).await;
        // No read has stored this one.
        chat.edit(&chat.root.clone(), "solved");

        let theatre = Theatre::of(&rig, &chat, &asked).await;
        let again = theatre.begin(&theatre.greeting["event"]).await;
        assert_eq!(
            again["conversation"], then["conversation"],
            "{platform:?} {is_committed}"
        );
        assert!(
            !std::fs::read_to_string(rig.path("incident.json"))
                .unwrap()
                .contains("hunter2")
        );
    }
}

#[tokio::test]
async fn a_person_posts_edits_and_deletes_and_the_events_are_the_platforms() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let chat = rig.start(platform, Ines, "root");
        let posted = act(
            &rig,
            &chat,
            Kofi,
            json!({ "action": "post", "text": "at noon", "name": "Kofi A." }),
        )
        .await;
        let id = &posted["messageId"];
        let turn = turn_for(&rig, &chat, &posted["event"]).await;
        assert_eq!(
            (&turn["trigger"], &turn["thread"]),
            (id, &json!(chat.name()))
        );
        assert!(
            turn["conversation"].to_string().contains("Kofi A."),
            "{turn}"
        );

        let edit = json!({ "action": "edit", "messageId": id, "text": "at one" });
        assert!(
            act(&rig, &chat, Ines, edit.clone())
                .await
                .to_string()
                .contains("only its author")
        );
        for (gesture, said) in [
            (edit, "at one"),
            (json!({ "action": "delete", "messageId": id }), ""),
        ] {
            let event = act(&rig, &chat, Kofi, gesture).await["event"].take();
            rig.call(
                "events.push",
                json!({ "platform": platform.key(), "event": event }),
            )
            .await;
            assert_eq!(rig.said(&chat).await, ["root", said], "{platform:?}");
        }
        assert!(rig.server.actions().is_empty());
    }
}

#[tokio::test]
async fn a_slack_bot_streams_uploads_and_answers_a_click() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    let slack = async |method: &str, mut params: Value| {
        params["channel"] = Slack.channel().into();
        post(&rig, &format!("/api/{method}"), params).await
    };
    assert_eq!(
        slack("chat.startStream", json!({})).await["error"],
        "invalid_arguments"
    );
    let ts = slack(
        "chat.startStream",
        json!({ "thread_ts": chat.root, "markdown_text": "Shall " }),
    )
    .await["ts"]
        .take();
    slack(
        "chat.appendStream",
        json!({ "ts": ts, "chunks": [{ "type": "markdown_text", "text": "I?" }] }),
    )
    .await;
    let button = json!({ "type": "button", "action_id": "go", "value": "7", "text": { "type": "plain_text", "text": "Yes" } });
    let stopped = slack(
        "chat.stopStream",
        json!({ "ts": ts, "blocks": [{ "type": "actions", "elements": [button] }] }),
    )
    .await;
    assert_eq!(stopped["message"]["text"], "Shall I?");
    assert_eq!(
        slack("chat.appendStream", json!({ "ts": ts })).await["error"],
        "message_not_in_streaming_state"
    );
    let link = slack("chat.getPermalink", json!({ "message_ts": ts })).await["permalink"].take();
    assert_eq!(
        rig.call("threads.sync", json!({ "thread": link })).await["thread"],
        chat.name()
    );

    let click = act(
        &rig,
        &chat,
        Kofi,
        json!({ "action": "click", "messageId": ts, "button": "Yes" }),
    )
    .await["event"]
        .take();
    assert!(
        turn_for(&rig, &chat, &click).await["conversation"]
            .to_string()
            .contains("Yes (7)")
    );
    answer(
        client()
            .post(click["response_url"].as_str().unwrap())
            .json(&json!({ "text": "Done." })),
    )
    .await;

    let slot = slack(
        "files.getUploadURLExternal",
        json!({ "filename": "out.txt", "length": 5 }),
    )
    .await;
    let share = json!({ "files": [{ "id": slot["file_id"] }], "channel_id": Slack.channel(), "thread_ts": chat.root, "initial_comment": "Log" });
    assert_eq!(
        slack("files.completeUploadExternal", share.clone()).await["error"],
        "file_not_found"
    );
    answer(
        client()
            .post(slot["upload_url"].as_str().unwrap())
            .body("a=b\nc"),
    )
    .await;
    let shared = slack("files.completeUploadExternal", share).await;
    let download = client()
        .get(shared["files"][0]["url_private"].as_str().unwrap())
        .send()
        .await
        .unwrap();
    assert_eq!(download.text().await.unwrap(), "a=b\nc");
    let texts: Vec<String> = rig
        .server
        .actions()
        .into_iter()
        .map(|action| action.text)
        .collect();
    assert_eq!(texts, ["Shall ", "Shall I?", "Shall I?", "Done.", "Log"]);
}

#[tokio::test]
async fn a_discord_bot_answers_a_command_and_a_click() {
    let rig = Rig::new().await;
    let chat = rig.start(Discord, Ines, "root");
    let routes = |event: &Value| {
        let (id, token) = (
            event["d"]["id"].as_str().unwrap(),
            event["d"]["token"].as_str().unwrap(),
        );
        (
            format!("/api/v10/interactions/{id}/{token}/callback"),
            format!("/api/v10/webhooks/13/{token}"),
        )
    };
    let command = act(
        &rig,
        &chat,
        Kofi,
        json!({ "action": "command", "text": "/deploy to:the lab" }),
    )
    .await["event"]
        .take();
    assert!(
        turn_for(&rig, &chat, &command).await["conversation"]
            .to_string()
            .contains("/deploy to:the lab")
    );
    let (callback, follow_up) = routes(&command);
    let asking = json!({ "content": "Sure?", "components": [{ "type": 1, "components": [{ "type": 2, "label": "Yes", "custom_id": "go" }] }] });
    assert_eq!(post(&rig, &follow_up, asking.clone()).await["code"], 10015);
    post(&rig, &callback, json!({ "type": 5 })).await;
    assert_eq!(
        post(&rig, &callback, json!({ "type": 5 })).await["code"],
        40060
    );
    let id = post(&rig, &follow_up, asking).await["id"].take();

    let click = act(
        &rig,
        &chat,
        Kofi,
        json!({ "action": "click", "messageId": id, "button": "Yes" }),
    )
    .await["event"]
        .take();
    let (callback, follow_up) = routes(&click);
    post(
        &rig,
        &callback,
        json!({ "type": 7, "data": { "content": "Deployed." } }),
    )
    .await;
    post(
        &rig,
        &follow_up,
        json!({ "content": "Only for you.", "flags": 64 }),
    )
    .await;
    let texts: Vec<String> = rig
        .server
        .actions()
        .into_iter()
        .map(|action| action.text)
        .collect();
    assert_eq!(texts, ["Sure?", "Deployed.", "Only for you."]);
    let listed = answer(client().get(format!(
        "{}/api/v10/channels/{}/messages",
        rig.server.url(),
        chat.root
    )))
    .await;
    assert_eq!(column(&listed, "content"), json!(["Deployed."]));
}

#[tokio::test]
async fn a_test_in_any_language_sets_the_scene_and_its_faults() {
    let rig = Rig::new().await;
    let thread = "slack:C0NEW:1712345678.000100";
    let recording = json!({ "thread": thread, "messages": [{ "ts": "1712345678.000100", "user": "U0INES", "text": "hello" }] });
    assert_eq!(
        post(&rig, "/replay/recording", recording).await["threads"],
        json!([thread])
    );
    let status =
        async || rig.call("threads.sync", json!({ "thread": thread })).await["status"].take();
    let refusal = json!({ "ok": false, "error": "not_in_channel" });
    post(
        &rig,
        "/replay/faults",
        json!({ "on": "conversations.replies", "status": 200, "body": refusal }),
    )
    .await;
    assert_eq!(status().await, "failed");
    answer(client().delete(format!("{}/replay/faults", rig.server.url()))).await;
    assert_eq!(status().await, "complete");
    let log = answer(client().get(format!("{}/replay/requests", rig.server.url()))).await;
    assert_eq!(log.to_string().matches("conversations.replies").count(), 2);
}

#[tokio::test]
async fn an_exports_channel_without_threads_is_replayed_whole() {
    let rig = Rig::new().await;
    let lines: Vec<String> = (0..1200)
        .map(|number| format!("build {number} passed"))
        .collect();
    let message = |(number, text)| json!({ "ts": format!("{}.000100", 1_712_345_678 + number), "user": "U0KOFI", "text": text });
    rig.write(
        "export/channels.json",
        json!([{ "id": "C0CI", "name": "ci" }, { "id": "C0FUN", "name": "fun" }]).to_string(),
    );
    rig.write(
        "export/ci/2024-04-05.json",
        lines
            .iter()
            .enumerate()
            .map(message)
            .collect::<Value>()
            .to_string(),
    );
    rig.write(
        "export/fun/2024-04-05.json",
        json!([message((0, &"a cat".to_owned()))]).to_string(),
    );
    let replayed = async |flags: &[&str]| {
        let (_, json, _) = rig
            .run(&[&["replay", "export", "--json"], flags].concat())
            .await;
        serde_json::from_str::<Value>(&json).unwrap()["threads"].take()
    };
    let all = replayed(&[]).await;
    assert_eq!(
        (column(&all, "thread"), texts(&all[0])),
        (json!(["slack:C0CI", "slack:C0FUN"]), lines.clone())
    );
    assert_eq!(
        column(&replayed(&["--channel", "#fun"]).await, "thread"),
        json!(["slack:C0FUN"])
    );
    let (status, _, log) = rig.run(&["replay", "export", "--channel", "funn"]).await;
    assert!(status != 0 && log.contains("ci, fun"), "{log}");
}

#[tokio::test]
async fn a_recording_has_nothing_of_an_unread_deletion_or_of_an_erased_person_in_a_reply() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "root");
    let (regretted, quoted) = (chat.post(Ines, "hunter2"), chat.post(Kofi, "my address"));
    chat.reply(Ines, "noted", &quoted);
    rig.sync(&chat).await;
    chat.delete(&regretted);
    rig.call(
        "users.erase",
        json!({ "platform": "discord", "userId": Discord.user(Kofi) }),
    )
    .await;
    rig.run(&[
        "record",
        &chat.name(),
        "--with-session",
        "--out",
        "incident.json",
    ])
    .await;
    let recording = std::fs::read_to_string(rig.path("incident.json")).unwrap();
    assert_eq!(
        ["noted", "hunter2", "my address"].map(|text| recording.contains(text)),
        [true, false, false]
    );
}

#[tokio::test]
async fn a_persons_file_can_be_downloaded_and_a_refused_post_is_not_made() {
    for platform in [Slack, Discord] {
        let rig = Rig::new().await;
        let chat = rig.start(platform, Ines, "root");
        let file = json!({ "name": "a.txt", "mediaType": "text/plain", "data": "ZGlzayBmdWxs" });
        let posted = act(
            &rig,
            &chat,
            Kofi,
            json!({ "action": "post", "text": "see", "files": [file] }),
        )
        .await;
        let addresses = ["/event/files/0/url_private", "/d/attachments/0/url"];
        let url = addresses
            .iter()
            .find_map(|field| posted["event"].pointer(field)?.as_str())
            .unwrap();
        assert_eq!(
            client()
                .get(url)
                .send()
                .await
                .unwrap()
                .text()
                .await
                .unwrap(),
            "disk full"
        );
    }
    let rig = Rig::new().await;
    rig.start(Slack, Ines, "root");
    post(
        &rig,
        "/replay/faults",
        json!({ "retryAfterMs": 1000, "times": 1 }),
    )
    .await;
    for _ in 0..2 {
        post(
            &rig,
            "/api/chat.postMessage",
            json!({ "channel": Slack.channel(), "text": "once" }),
        )
        .await;
    }
    assert_eq!(rig.server.actions().len(), 1);
}
