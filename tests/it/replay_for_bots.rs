//! A thread that went wrong becomes a test of the bot.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::kit::{Platform::*, Who::*, *};

/// Records a thread in which the bot has answered twice. It gives the recording.
async fn record(rig: &Rig, platform: Platform, flags: &[&str]) -> Value {
    let mut chat = rig.start(
        platform,
        Ines,
        &format!("Kofi, ask {} or ines@corp.example", platform.mention()),
    );
    for (question, answer) in [
        ("is the disk full?", "Yes, Kofi."),
        ("restart it?", "Restart it."),
    ] {
        let trigger = chat.post(Kofi, question);
        let batch = rig
            .on(
                &chat,
                "turn.begin",
                json!({ "trigger": trigger, "format": "openai" }),
            )
            .await;
        let turn =
            json!({ "role": "assistant", "content": answer, "messageId": chat.post(Ours, answer) });
        rig.on(
            &chat,
            "turn.commit",
            json!({ "batchId": batch["batchId"], "turns": [turn] }),
        )
        .await;
    }
    let (status, _, log) = rig
        .run(
            &[
                &[
                    "record",
                    &chat.name(),
                    "--out",
                    "kept.json",
                    "--with-session",
                ],
                flags,
            ]
            .concat(),
        )
        .await;
    assert_eq!(status, 0, "{log}");
    let text = std::fs::read_to_string(rig.path("kept.json")).unwrap();
    for private in ["Kofi", "Ines", "corp.example", &chat.root] {
        assert_eq!(
            text.contains(private),
            flags.is_empty(),
            "{private} in {text}"
        );
    }
    serde_json::from_str(&text).unwrap()
}

#[tokio::test]
async fn a_bot_gets_its_earlier_turns_and_its_post_can_be_seen() {
    for (platform, flags) in [
        (Slack, &[][..]),
        (Slack, &["--anonymize", "--keep-words"]),
        (Discord, &["--anonymize", "--keep-words"]),
    ] {
        let rig = Rig::new().await;
        let recording = record(&rig, platform, flags).await;
        let question = &recording["messages"][3];
        let until = question["ts"].as_str().or(question["id"].as_str()).unwrap();
        let args = [
            "replay",
            "kept.json",
            "--serve",
            "--daemon",
            "--json",
            "--until",
            until,
        ];
        let mut child = rig.command(&args).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .unwrap();
        let served: Value = serde_json::from_str(&line).unwrap();
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let post = async |base: &Value, path: &str, body: Value| {
            let request = http
                .post(format!("{}{path}", base.as_str().unwrap()))
                .bearer_auth(served["daemon"]["token"].as_str().unwrap());
            request
                .json(&body)
                .send()
                .await
                .unwrap()
                .json::<Value>()
                .await
                .unwrap()
        };

        let begin = json!({ "platform": served["platform"], "event": served["event"], "format": "openai", "claimMs": 1000, "deadlineMs": 60_000 });
        let batch = post(&served["daemon"]["url"], "/v1/turn.begin", begin).await;
        assert_eq!(
            [&batch["claim"], &batch["messages"]],
            [&json!("granted"), &json!([])],
            "{batch}"
        );
        assert_eq!(
            column(&batch["conversation"], "role"),
            json!(["user", "assistant", "user"])
        );
        let conversation = batch["conversation"].to_string();
        assert!(
            conversation.contains("Yes, ")
                && conversation.contains("restart it?")
                && !conversation.contains("Restart it."),
            "{conversation}"
        );

        let place: Vec<&str> = batch["thread"].as_str().unwrap().split(':').collect();
        match platform {
            Matrix => unreachable!("its posts are tested with the rest of Matrix"),
            Slack => {
                post(
                    &served["url"],
                    "/api/chat.postMessage",
                    json!({ "channel": place[1], "thread_ts": place[2], "text": "Wait." }),
                )
                .await
            }
            Discord => {
                post(
                    &served["url"],
                    &format!("/api/v10/channels/{}/messages", place[1]),
                    json!({ "content": "Wait." }),
                )
                .await
            }
        };
        let actions = post(&served["url"], "/replay/actions", json!({})).await;
        assert_eq!(column(&actions["actions"], "text"), json!(["Wait."]));
        let later = post(
            &served["daemon"]["url"],
            "/v1/turn.begin",
            json!({ "thread": batch["thread"], "trigger": until }),
        )
        .await;
        assert_eq!(later["botPostedAfter"], true);
    }
}

#[tokio::test]
async fn an_anonymized_session_still_fits_its_thread() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        assert!(
            !record(&rig, platform, &["--anonymize"])
                .await
                .to_string()
                .contains("disk")
        );
        let replayed: Value =
            serde_json::from_str(&rig.run(&["replay", "kept.json", "--json"]).await.1).unwrap();
        let messages = &replayed["threads"][0]["messages"];
        assert_eq!(
            column(messages, "role"),
            json!(["user", "user", "assistant", "user", "assistant"])
        );
        assert!(
            !messages.to_string().contains("edited") && !messages.to_string().contains("deleted")
        );
    }
}
