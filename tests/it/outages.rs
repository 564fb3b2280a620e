//! The bot was away, or the platform is: no mention is missed, and events stand in for reads.

use serde_json::{Value, json};
use threadmend::Fault;

use crate::kit::{Platform::*, Who::*, *};

async fn push(rig: &Rig, platform: Platform, event: Value) {
    rig.call(
        "events.push",
        json!({ "platform": platform.key(), "event": event }),
    )
    .await;
}

fn bare_event(chat: &Chat, id: &str) -> Value {
    let event = chat.event(id);
    event
        .get("event")
        .or(event.get("d"))
        .unwrap_or(&event)
        .clone()
}

fn deletion(chat: &Chat, id: &str) -> Value {
    let posted = bare_event(chat, id);
    match chat.platform {
        Slack => {
            json!({ "type": "message", "subtype": "message_deleted", "channel": posted["channel"], "deleted_ts": id, "previous_message": posted })
        }
        Discord => json!({ "t": "MESSAGE_DELETE", "d": { "id": id, "channel_id": chat.root } }),
        Matrix => {
            json!({ "type": "m.room.redaction", "room_id": posted["room_id"], "event_id": "$redaction", "redacts": id })
        }
    }
}

fn edit(chat: &Chat, id: &str) -> Value {
    let now = bare_event(chat, id);
    match chat.platform {
        Slack => {
            json!({ "type": "message", "subtype": "message_changed", "channel": now["channel"], "message": now })
        }
        Discord => json!({ "t": "MESSAGE_UPDATE", "d": now }),
        Matrix => {
            let mut edit = now["unsigned"]["m.relations"]["m.replace"].clone();
            edit["room_id"] = now["room_id"].clone();
            edit["event_id"] = "$edit".into();
            edit["origin_server_ts"] = now["origin_server_ts"].clone();
            edit["content"]["m.relates_to"] = json!({ "rel_type": "m.replace", "event_id": id });
            edit
        }
    }
}

async fn heard(rig: &Rig, chat: &Chat, trigger: &str) -> String {
    let params = json!({ "platform": chat.platform.key(), "event": chat.event(trigger), "format": "openai" });
    rig.on(chat, "turn.begin", params).await["conversation"].to_string()
}

fn fail_reads(rig: &Rig, platform: Platform) {
    rig.server
        .fail(Fault::answer(503, "{}").on(platform.pages()));
}

#[tokio::test]
async fn events_stand_in_under_the_rules_and_the_next_read_corrects_them() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let [edited, spared] = ["first draft", "still there"].map(|text| chat.post(Ines, text));
        rig.sync(&chat).await;
        fail_reads(&rig, platform);
        let said = [
            (Ines, "do not restart db7"),
            (Ours, "our own echo"),
            (Kofi, "elm street"),
            (Ines, "hunter2"),
            (Ines, "never said"),
        ];
        let [.., secret, ghost] = said.map(|(who, text)| chat.post(who, text));
        for post in &chat.posts[3..] {
            push(&rig, platform, chat.event(&post.id)).await;
        }
        chat.edit(&edited, "second draft");
        for event in [
            edit(&chat, &edited),
            deletion(&chat, &secret),
            deletion(&chat, &spared),
        ] {
            push(&rig, platform, event).await;
        }
        chat.delete(&secret);
        chat.delete(&ghost);
        rig.call(
            "users.erase",
            json!({ "platform": platform.key(), "userId": platform.user(Kofi) }),
        )
        .await;
        assert_eq!(
            rig.files_with("restart db7"),
            Vec::<std::path::PathBuf>::new(),
            "{platform:?}"
        );

        let trigger = chat.post(Ines, "shall I?");
        let conversation = heard(&rig, &chat, &trigger).await;
        let has = |text: &&str| conversation.contains(text);
        assert!(
            [
                "second draft",
                "do not restart db7",
                "never said",
                "shall I?"
            ]
            .iter()
            .all(has),
            "{platform:?}: {conversation}"
        );
        assert!(
            ![
                "first draft",
                "our own echo",
                "elm street",
                "hunter2",
                "still there"
            ]
            .iter()
            .any(has),
            "{platform:?}: {conversation}"
        );

        rig.server.heal();
        assert_eq!(rig.sync(&chat).await["status"], "complete");
        let said = rig.said(&chat).await;
        assert_eq!(
            said,
            [
                "root",
                "second draft",
                "still there",
                "do not restart db7",
                "",
                "shall I?"
            ],
            "{platform:?}"
        );
        assert!(
            !json!(rig.history(&chat).await)
                .to_string()
                .contains("unconfirmed")
        );
    }
}

#[tokio::test]
async fn an_unconfirmed_deletion_takes_nothing_from_the_disk() {
    let rig = Rig::with(Settings {
        retention: "erase_deleted = true",
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Slack, Ines, "root");
    let doubted = chat.post(Ines, "the only copy");
    rig.sync(&chat).await;
    fail_reads(&rig, Slack);
    push(&rig, Slack, deletion(&chat, &doubted)).await;
    let trigger = chat.post(Ines, "well?");
    assert!(!heard(&rig, &chat, &trigger).await.contains("only copy"));
    rig.call("retention.apply", json!({})).await;
    assert_eq!(rig.files_with("only copy").len(), 1);

    chat.delete(&doubted);
    rig.server.heal();
    rig.sync(&chat).await;
    rig.call("retention.apply", json!({})).await;
    assert_eq!(rig.files_with("only copy").len(), 0);
}

#[tokio::test]
async fn a_turn_does_not_wait_for_a_pause_that_ends_after_its_deadline() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    let daemon = rig.daemon().await;
    rig.server
        .fail(Fault::rate_limit(std::time::Duration::from_secs(3000)).on("replies"));
    let params =
        json!({ "platform": "slack", "event": chat.event(&chat.root), "deadlineMs": 2_000_000 });
    assert_eq!(
        daemon.call("turn.begin", params).await["reason"]["code"],
        "rate_limited"
    );
}

#[tokio::test]
async fn a_change_to_an_old_message_that_an_event_names_costs_one_request() {
    let rig = Rig::with(Settings {
        sync: "recheck = 50",
        ..Settings::default()
    })
    .await;
    rig.server.set_paging(threadmend::Paging::of(150));
    let mut chat = rig.start(Slack, Ines, "root");
    let [edited, deleted] = ["first draft", "hunter2"].map(|text| chat.post(Kofi, text));
    chat.fill(600);
    rig.sync(&chat).await;

    let gone = deletion(&chat, &deleted);
    chat.edit(&edited, "second draft");
    rig.server.take_requests();
    push(&rig, Slack, edit(&chat, &edited)).await;
    assert_eq!(
        rig.requests("conversations.replies"),
        2,
        "the catch-up, and the message"
    );
    chat.delete(&deleted);
    push(&rig, Slack, gone).await;
    assert_eq!(rig.requests("conversations.replies"), 2);
    let history = rig
        .call(
            "chat.history",
            json!({ "sessionKey": chat.name(), "limit": 1000 }),
        )
        .await;
    assert_eq!(texts(&history)[..3], ["root", "second draft", ""]);
}

#[tokio::test]
async fn mentions_are_found_with_no_setting_and_a_quiet_thread_is_read_once_and_not_stored() {
    for platform in PLATFORMS {
        let mut rig = Rig::new().await;
        let ask = format!("{} help", platform.mention());
        let (mut new, mut quiet) = (
            rig.start(platform, Ines, "root"),
            rig.start(platform, Ines, "chatter"),
        );
        quiet.post(Kofi, "more chatter");
        let mut channel = rig.channel(platform);
        let listed = json!({ "mentions": [{ "id": Discord.user(Ours), "username": "ours" }] });
        let asked = [&mut new, &mut channel].map(|chat| chat.post_with(Kofi, &ask, listed.clone()));
        // The mention is older than a channel's window.
        channel.fill(60);

        let found = rig.call("threads.missed", json!({})).await;
        assert_eq!(
            (
                column(&found["missed"], "messageId"),
                &found["unchecked"],
                &found["finished"]
            ),
            (json!(asked), &json!([]), &json!(true)),
            "{found}"
        );
        assert_eq!(rig.files_with("more chatter").len(), 0);
        for row in found["missed"].as_array().unwrap() {
            let batch = rig.call("turn.begin", json!({ "thread": row["thread"], "trigger": row["messageId"], "format": "openai" })).await;
            assert!(
                batch["conversation"].to_string().contains("help"),
                "{batch}"
            );
            rig.call(
                "turn.commit",
                json!({ "thread": row["thread"], "batchId": batch["batchId"] }),
            )
            .await;
        }
        rig.restart().await;
        rig.server.take_requests();
        assert_eq!(
            rig.call("threads.missed", json!({})).await["missed"],
            json!([])
        );
        let requests = format!("{:?}", rig.server.take_requests());
        assert!(
            !requests.contains(quiet.root.trim_start_matches('$')),
            "{platform:?}: {requests}"
        );
    }
}

#[tokio::test]
async fn a_mention_after_a_purge_is_listed_and_starts_no_session() {
    let rig = Rig::on_folder().await;
    let mut chat = rig.start(Slack, Ines, "my salary");
    let before = chat.post(Ines, &format!("{} before", Slack.mention()));
    rig.sync(&chat).await;
    rig.call("sessions.purge", json!({ "sessionKey": chat.name() }))
        .await;
    assert_eq!(
        rig.call("threads.missed", json!({})).await["missed"],
        json!([])
    );

    // The conversation's clock is an hour behind, so the purge is moved back to its time.
    let marker = files_under(&rig.path("data/agents/main/purged"))
        .pop()
        .unwrap();
    std::fs::write(marker, &before.replace('.', "")[..13]).unwrap();
    let after = chat.post(Ines, &format!("{} after", Slack.mention()));
    let found = rig.call("threads.missed", json!({})).await;
    assert_eq!(
        (
            column(&found["missed"], "messageId"),
            rig.files_with("my salary").len()
        ),
        (json!([after]), 0)
    );
}

#[tokio::test]
async fn an_answer_that_no_commit_names_is_told_from_a_placeholder_that_one_does() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let asked = chat.post(Ines, &format!("{} help", Slack.mention()));
    let batch = rig
        .on(&chat, "turn.begin", json!({ "trigger": asked }))
        .await;
    let placeholder = chat.post(Ours, "one moment");
    let unrecorded = async || {
        column(
            &rig.call("threads.missed", json!({})).await["missed"],
            "answeredUnrecorded",
        )
    };
    assert_eq!(unrecorded().await, json!([true]));
    rig.on(
        &chat,
        "turn.record",
        json!({ "batchId": batch["batchId"], "index": 0, "turns": [], "seen": [placeholder] }),
    )
    .await;
    assert_eq!(unrecorded().await, json!([false]));
}

#[tokio::test]
async fn a_missing_scope_is_named_and_the_sessions_are_still_read() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    rig.sync(&chat).await;
    let asked = chat.post(Ines, &format!("{} help", Slack.mention()));
    rig.server.fail(
        Fault::answer(200, r#"{"ok":false,"error":"missing_scope"}"#).on("users.conversations"),
    );
    let found = rig
        .call("threads.missed", json!({ "account": "default" }))
        .await;
    assert_eq!(column(&found["missed"], "messageId"), json!([asked]));
    assert!(
        found["notCovered"].to_string().contains("im:read"),
        "{found}"
    );
}

#[tokio::test]
async fn a_blank_discord_event_does_not_hide_the_full_one() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "root");
    rig.sync(&chat).await;
    let warning = chat.post(Kofi, "do not restart db7");
    let full = bare_event(&chat, &warning);
    let mut blank = full.clone();
    blank["content"] = "".into();
    fail_reads(&rig, Discord);
    let daemon = rig.daemon().await;
    for message in [blank, full] {
        let event = json!({ "t": "MESSAGE_CREATE", "d": message });
        daemon
            .call(
                "events.push",
                json!({ "platform": "discord", "event": event }),
            )
            .await;
    }
    let batch = daemon
        .call("turn.begin", json!({ "thread": chat.name() }))
        .await;
    assert_eq!(texts(&batch), chat.expected());
}

#[tokio::test]
async fn an_event_that_says_that_our_reply_was_deleted_is_followed_up() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let leak = chat.post(Ours, "the password is hunter2");
    let turns =
        json!([{ "role": "assistant", "content": "the password is hunter2", "messageId": leak }]);
    rig.on(&chat, "turn.commit", json!({ "turns": turns }))
        .await;
    rig.sync(&chat).await;
    let event = deletion(&chat, &leak);
    chat.delete(&leak);
    push(&rig, Slack, event).await;
    assert_eq!(rig.history(&chat).await[1]["origin"]["deleted"], true);
}

#[tokio::test]
async fn a_mention_in_an_archived_private_thread_that_has_a_session_is_found() {
    let rig = Rig::new().await;
    rig.channel(Discord).post(Ines, "hello");
    let mut chat = rig.start(Discord, Ines, "root");
    chat.channel = json!({ "type": 12 });
    chat.publish();
    rig.sync(&chat).await;
    let listed = json!({ "mentions": [{ "id": Discord.user(Ours), "username": "ours" }] });
    let asked = chat.post_with(Kofi, &format!("{} help", Discord.mention()), listed);
    for listing in ["/threads/active", "/threads/archived/public"] {
        rig.server
            .fail(Fault::answer(200, r#"{"threads":[],"has_more":false}"#).on(listing));
    }
    let found = rig.call("threads.missed", json!({})).await;
    assert_eq!(
        column(&found["missed"], "messageId"),
        json!([asked]),
        "{found}"
    );
}

#[tokio::test]
async fn a_channel_whose_listing_is_cut_short_is_unchecked() {
    let rig = Rig::new().await;
    rig.channel(Slack).post(Ines, "hello");
    let cut_short = r#"{"ok":true,"messages":[],"has_more":true}"#;
    rig.server
        .fail(Fault::answer(200, cut_short).on("conversations.history"));
    let found = rig.call("threads.missed", json!({})).await;
    assert!(found["unchecked"].to_string().contains("C0OPS"), "{found}");
}

#[tokio::test]
async fn only_discords_unknown_message_confirms_a_deletion() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "root");
    let old = chat.post(Kofi, "still here");
    chat.fill(100);
    rig.sync(&chat).await;
    let refusal = r#"{"code":0,"message":"404: Not Found"}"#;
    rig.server
        .fail(Fault::answer(404, refusal).on(format!("/messages/{old}")));
    push(&rig, Discord, deletion(&chat, &old)).await;
    assert_eq!(rig.said(&chat).await[1], "still here");
}
