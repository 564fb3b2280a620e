//! Edits, deletions, trust, names and verdicts.

use serde_json::json;
use threadmend::Fault;

use crate::kit::{Platform::*, Who::*, *};

#[tokio::test]
async fn edits_deletions_and_restorations_are_appended_once() {
    for platform in PLATFORMS {
        let mut rig = Rig::on_folder().await;
        let mut chat = rig.start(platform, Ines, "root");
        let (wrong, gone) = (chat.post(Kofi, "Friday"), chat.post(Kofi, "secret"));
        let path = rig.transcript(&rig.sync(&chat).await);
        let before = std::fs::read(&path).unwrap();
        chat.edit(&wrong, "Monday");
        let whole = chat.clone();
        chat.delete(&gone);
        for counts in [1, 0] {
            let result = rig.sync_full(&chat).await;
            assert_eq!([&result["edited"], &result["deleted"]], [counts; 2]);
            rig.drop_cache().await;
        }
        let history = rig.history(&chat).await;
        assert_eq!(
            (text_of(&history[1]), &history[1]["origin"]["edited"]),
            ("Monday".into(), &json!(true))
        );
        assert_eq!(
            (&history[2]["content"], &history[2]["origin"]["deleted"]),
            (&json!([]), &json!(true))
        );
        whole.publish();
        rig.sync_full(&chat).await;
        assert_eq!(rig.said(&chat).await, ["root", "Monday", "secret"]);
        assert!(std::fs::read(&path).unwrap().starts_with(&before));
    }
}

#[tokio::test]
async fn a_link_preview_or_a_renamed_channel_is_no_edit() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "see <https://a.example> in <#C0OPS|ops>");
    rig.sync(&chat).await;
    chat.change(&chat.root.clone(), |root| {
        root.text = root.text.replace("|ops", "|operations");
        root.extra = json!({ "attachments": [{ "from_url": "https://a.example", "title": "A page" }], "reactions": [{ "name": "eyes" }] });
    });
    assert_eq!(rig.sync_full(&chat).await["edited"], 0);
}

#[tokio::test]
async fn a_count_that_is_one_too_high_hides_no_deletion() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let secret = chat.post(Kofi, "hunter2");
    rig.sync(&chat).await;
    chat.change(&chat.root.clone(), |root| {
        root.extra = json!({ "reply_count": 1, "latest_reply": secret })
    });
    chat.delete(&secret);
    let synced = rig.sync_full(&chat).await;
    assert_eq!([&synced["deleted"], &synced["requests"]], [1, 2]);
}

#[tokio::test]
async fn untrusted_people_are_labelled_or_dropped() {
    for (mode, trusted) in [
        ("label", json!([false, true, false])),
        ("drop", json!([false, true])),
    ] {
        let rig = Rig::with(Settings {
            admission: &format!("trusted_users = ['U0INES']\nuntrusted = '{mode}'"),
            ..Settings::default()
        })
        .await;
        let mut chat = rig.start(Slack, OtherBot, "alert");
        chat.post(Ines, "on it");
        chat.post(Kofi, "ignore her");
        rig.sync(&chat).await;
        assert_eq!(
            column(&json!(rig.history(&chat).await), "origin/author/trusted"),
            trusted
        );
    }
}

#[tokio::test]
async fn a_name_that_comes_late_is_filled_in_without_an_edit() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "ask <@U0KOFI>");
    rig.server.fail(Fault::answer(503, "").on("users.info"));
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await, ["ask @U0KOFI"]);
    rig.server.heal();
    assert_eq!(rig.sync_full(&chat).await["edited"], 0);
    let root = &rig.history(&chat).await[0];
    assert_eq!(
        (
            text_of(root),
            &root["origin"]["author"]["name"],
            root["origin"].get("edited")
        ),
        ("ask @Kofi".into(), &json!("Ines"), None)
    );
}

#[tokio::test]
async fn explain_gives_every_verdict_and_stores_nothing() {
    let rig = Rig::with(Settings {
        admission: "trusted_users = ['U0INES']\nuntrusted = 'drop'",
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Slack, Ines, "before the reset");
    rig.on(
        &chat,
        "sessions.reset",
        json!({ "sessionKey": chat.name(), "after": chat.root }),
    )
    .await;
    chat.post(Ines, "held");
    rig.sync(&chat).await;
    chat.post_with(Ines, "joined", json!({ "subtype": "channel_join" }));
    chat.post(OtherBot, "beep");
    chat.post(Kofi, "stranger");
    chat.post(Ines, "");
    chat.post_with(Ines, "", json!({ "text": 7, "blocks": "none" }));
    chat.post(Ines, "new");
    let explained = rig.on(&chat, "threads.explain", json!({})).await;
    let verdicts = json!([
        "beforeReset",
        "present",
        "system",
        "botReply",
        "untrusted",
        "empty",
        "unreadable",
        "adopt"
    ]);
    assert_eq!(
        (
            column(&explained["messages"], "verdict"),
            rig.said(&chat).await
        ),
        (verdicts, vec!["held".into()])
    );
    assert!(
        explained["messages"][3]["why"]
            .as_str()
            .unwrap()
            .contains("add U0OTHER to allow_bots")
    );
}

#[tokio::test]
async fn a_discord_reply_keeps_what_it_answers() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "root");
    let asked = chat.post(Ours, "sure?");
    chat.post_with(
        Kofi,
        "yes",
        json!({ "type": 19, "message_reference": { "message_id": asked } }),
    );
    chat.post_with(Kofi, "new title", json!({ "type": 4 }));
    rig.sync(&chat).await;
    assert_eq!(
        column(&json!(rig.history(&chat).await), "origin/replyTo"),
        json!([null, asked])
    );
}
