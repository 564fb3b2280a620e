//! Conversations outside threads.

use serde_json::json;

use crate::kit::{Platform::*, Who::*, *};

async fn small_windows() -> Rig {
    Rig::with(Settings {
        sync: "window = 3\ncatch_up = 5",
        ..Settings::default()
    })
    .await
}

fn post_all(channel: &mut Chat, texts: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    texts
        .into_iter()
        .map(|text| channel.post(Ines, &text.to_string()))
        .collect()
}

#[tokio::test]
async fn a_session_takes_a_window_and_never_reaches_further_back() {
    for platform in PLATFORMS {
        let mut rig = small_windows().await;
        let mut channel = rig.channel(platform);
        post_all(&mut channel, 0..9);
        rig.sync(&channel).await;
        rig.drop_cache().await;
        channel.post(Ours, "our own reply");
        channel.post(OtherBot, "an alert");
        rig.sync_full(&channel).await;
        assert_eq!(rig.said(&channel).await, ["6", "7", "8", "an alert"]);
    }
}

#[tokio::test]
async fn a_catch_up_is_bounded_and_its_gap_is_told_until_a_commit() {
    for platform in PLATFORMS {
        let mut rig = small_windows().await;
        let mut channel = rig.channel(platform);
        let first = post_all(&mut channel, ["first"]).remove(0);
        rig.take_turn(&channel, json!({})).await;
        post_all(&mut channel, 0..20);
        channel.edit(&first, "edited");
        rig.sync(&channel).await;
        rig.drop_cache().await;
        let batch = rig.take_turn(&channel, json!({ "format": "openai" })).await;
        assert_eq!(texts(&batch), ["edited", "15", "16", "17", "18", "19"]);
        assert_eq!(
            [&batch["status"], &batch["gap"]],
            [&json!("complete"), &json!(true)]
        );
        assert!(
            batch["conversation"]
                .to_string()
                .contains("were never read")
        );
        assert_eq!(rig.take_turn(&channel, json!({})).await["gap"], false);
    }
}

#[tokio::test]
async fn a_chain_of_replies_is_adopted_up_to_25_and_our_post_is_only_quoted() {
    for platform in [Discord, Matrix] {
        let rig = small_windows().await;
        let mut channel = rig.channel(platform);
        let mut last = channel.post(Ines, "link 0");
        for number in 1..40 {
            last = channel.reply(Kofi, &format!("link {number}"), &last);
        }
        let ours = channel.reply(Ours, "our answer", &last);
        post_all(&mut channel, ["noise"; 5]);
        let trigger = channel.reply(Ines, "why?", &ours);
        let batch = rig
            .on(&channel, "turn.begin", json!({ "trigger": trigger }))
            .await;
        let links: Vec<String> = (16..40).map(|number| format!("link {number}")).collect();
        assert_eq!(texts(&batch), [links, vec!["noise".into(); 2]].concat());
        assert!(
            batch["text"]
                .as_str()
                .unwrap()
                .contains(">our answer</quoted>")
        );
        // The rest ask who we are, what the channel is, for its members, its successor, its page and three names.
        assert!(rig.server.take_requests().len() <= 25 + 8);
    }
}

#[tokio::test]
async fn a_lead_in_is_adopted_once_and_stands_before_the_root() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut channel = rig.channel(platform);
        channel.post(Ines, "too early");
        channel.post(OtherBot, "the disk is full");
        channel.post(Ours, "shall I look?");
        let thread = rig.start(platform, Kofi, "what about the above?");
        let expected = ["the disk is full", "shall I look?", "what about the above?"];
        assert_eq!(
            texts(&rig.take_turn(&thread, json!({ "leadIn": 2 })).await),
            expected
        );
        rig.take_turn(&thread, json!({ "leadIn": 3 })).await;
        rig.sync_full(&thread).await;
        assert_eq!(rig.said(&thread).await, expected);
    }
}

#[tokio::test]
async fn own_posts_reach_back_over_what_a_channel_session_has_read() {
    let rig = Rig::with(Settings {
        sync: "window = 200",
        ..Settings::default()
    })
    .await;
    let mut channel = rig.channel(Slack);
    channel.post(Ours, "from before");
    post_all(&mut channel, 0..60);
    rig.sync(&channel).await;
    assert_eq!(
        texts(
            &rig.on(&channel, "turn.begin", json!({ "ownPosts": true }))
                .await
        )[0],
        "from before"
    );
}

#[tokio::test]
async fn a_missing_scope_is_forbidden_and_named() {
    let rig = Rig::new().await;
    let refusal = json!({ "ok": false, "error": "missing_scope", "needed": "im:history" });
    rig.server
        .fail(threadmend::Fault::answer(200, refusal.to_string()).on("history"));
    let reason = &rig
        .call("threads.sync", json!({ "thread": "slack:D0INES" }))
        .await["reason"];
    assert!(
        reason["code"] == "forbidden" && reason["message"].as_str().unwrap().contains("im:history"),
        "{reason}"
    );
}

#[tokio::test]
async fn a_message_from_a_read_that_was_cut_short_is_found_deleted_by_the_next() {
    let mut rig = Rig::with(Settings {
        sync: "window = 200",
        ..Settings::default()
    })
    .await;
    let mut channel = rig.channel(Discord);
    let newest = post_all(&mut channel, 0..150).remove(149);
    rig.server
        .fail(threadmend::Fault::answer(500, "").on("/messages").after(1));
    assert_eq!(
        rig.on(&channel, "threads.sync", json!({})).await["status"],
        "partial"
    );
    rig.server.heal();
    rig.drop_cache().await;
    channel.delete(&newest);
    assert_eq!(rig.sync(&channel).await["deleted"], 1);
}

#[tokio::test]
async fn an_event_reaches_a_message_of_a_chain_from_before_the_window() {
    let rig = small_windows().await;
    let mut channel = rig.channel(Discord);
    let (day, secret) = (channel.post(Ines, "Friday"), channel.post(Ines, "hunter2"));
    post_all(&mut channel, ["noise"; 5]);
    channel.reply(Kofi, "then?", &day);
    channel.reply(Kofi, "oops", &secret);
    rig.sync(&channel).await;

    channel.edit(&day, "Monday");
    channel.delete(&secret);
    let ids = json!({ "t": "MESSAGE_DELETE_BULK", "d": { "channel_id": Discord.channel(), "ids": [day, secret] } });
    rig.call(
        "events.push",
        json!({ "platform": "discord", "event": ids }),
    )
    .await;
    let said = rig.said(&channel).await;
    assert!(
        said[0] == "Monday" && !said.contains(&"hunter2".to_owned()),
        "{said:?}"
    );
}
