//! Turns that run for a while: recorded steps, refreshes, several askers, actions and approvals.

use serde_json::{Value, json};
use threadmend::ErrorCode;

use crate::kit::{Platform::*, Who::*, *};

fn call(id: &str) -> Value {
    json!({ "role": "assistant", "content": [{ "type": "tool_use", "id": id, "name": "refund", "input": { "order": id } }] })
}

fn result(id: &str, text: &str) -> Value {
    json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": text }] })
}

fn with(mut params: Value, more: Value) -> Value {
    params
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    params
}

async fn begin(rig: &Rig, params: Value) -> Value {
    let usual = json!({ "format": "anthropic", "ownPosts": true, "claimMs": 60_000, "upToNow": true, "deadlineMs": 60_000 });
    rig.call("turn.begin", with(usual, params)).await
}

async fn claim(rig: &Rig, chat: &Chat, trigger: &str) -> Value {
    begin(rig, json!({ "thread": chat.name(), "trigger": trigger })).await
}

async fn act(rig: &Rig, chat: &Chat, event: &Value) -> Value {
    begin(
        rig,
        json!({ "platform": chat.platform.key(), "event": event }),
    )
    .await
}

fn of(batch: &Value, more: Value) -> Value {
    with(
        json!({ "thread": batch["thread"], "batchId": batch["batchId"] }),
        more,
    )
}

fn record(batch: &Value, index: usize, turns: &[Value]) -> Value {
    of(
        batch,
        json!({ "index": index, "turns": turns, "format": "anthropic" }),
    )
}

async fn answer(rig: &Rig, chat: &mut Chat, batch: &Value, steps: &[Value], text: &str) -> String {
    let post = chat.post(Ours, text);
    let turns = [
        steps,
        &[json!({ "role": "assistant", "content": text, "messageId": post })],
    ]
    .concat();
    rig.call(
        "turn.commit",
        of(batch, json!({ "turns": turns, "format": "anthropic" })),
    )
    .await;
    post
}

fn heard(batch: &Value) -> String {
    batch["conversation"].to_string()
}

#[track_caller]
fn assert_in_order(batch: &Value, parts: &[&str]) {
    let heard = heard(batch);
    let places: Option<Vec<usize>> = parts.iter().map(|part| heard.find(part)).collect();
    assert!(
        places.is_some_and(|places| places.is_sorted()),
        "{parts:?} in {heard}"
    );
}

fn slack_click(chat: &Chat, on: &str, who: Who) -> Value {
    let button =
        json!({ "text": { "text": "Pay" }, "value": "order-12", "action_ts": "1990000000.000001" });
    json!({
        "type": "block_actions", "user": { "id": Slack.user(who) }, "channel": { "id": Slack.channel() }, "token": "click-secret",
        "container": { "message_ts": on, "thread_ts": chat.root }, "actions": [button],
    })
}

#[tokio::test]
async fn a_turn_answers_its_askers_later_messages_and_nobody_elses() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Kofi, "root");
        let asked = ["deploy", "stop"].map(|text| chat.post(Ines, text));
        let mentions = json!({ "mentions": [{ "id": platform.user(Ours) }] });
        let other = chat.post_with(
            Kofi,
            &format!("{} and lunch?", platform.mention()),
            mentions,
        );
        let batch = claim(&rig, &chat, &asked[0]).await;
        assert_eq!(batch["covers"], json!(asked));
        assert_in_order(
            &batch,
            &["deploy", "stop", "and lunch?", "[Now answer Ines"],
        );
        assert_eq!(claim(&rig, &chat, &asked[1]).await["claim"], "duplicate");
        answer(&rig, &mut chat, &batch, &[], "stopped").await;

        let missed = rig.call("threads.missed", json!({})).await;
        assert_eq!(column(&missed["missed"], "messageId"), json!([other]));
        rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
            .await;
        assert_eq!(claim(&rig, &chat, &asked[1]).await["claim"], "answered");
        assert_eq!(claim(&rig, &chat, &other).await["claim"], "granted");
    }
}

#[tokio::test]
async fn recorded_steps_outlive_a_crash_and_stand_in_the_order_of_their_attempts() {
    for platform in PLATFORMS {
        let mut rig = Rig::on_folder().await;
        let mut chat = rig.start(platform, Ines, "refund both");
        let first = claim(&rig, &chat, &chat.root).await;
        for _ in 0..2 {
            rig.call(
                "turn.record",
                record(&first, 0, &[call("a"), result("a", "one paid")]),
            )
            .await;
        }
        rig.call("turn.record", record(&first, 2, &[call("cut-off")]))
            .await;
        rig.drop_cache().await;

        let retry = claim(&rig, &chat, &chat.root).await;
        assert_eq!(
            (&retry["resumed"], &retry["pending"]),
            (&json!(true), &json!([]))
        );
        assert_in_order(
            &retry,
            &[
                "refund both",
                "one paid",
                "cut-off",
                "not known whether",
                "was interrupted",
            ],
        );
        answer(
            &rig,
            &mut chat,
            &retry,
            &[call("b"), result("b", "two paid")],
            "done",
        )
        .await;

        let turns = rig
            .call("turns.list", json!({ "sessionKey": chat.name() }))
            .await;
        assert_eq!(turns["total"], 1);
        let shown = json!({ "sessionKey": chat.name(), "turnId": turns["turns"][0]["turnId"] });
        assert_eq!(
            rig.call("turns.show", shown).await["conversation"],
            retry["conversation"]
        );
        let thanks = chat.post(Ines, "thanks");
        let next = claim(&rig, &chat, &thanks).await;
        assert_in_order(
            &next,
            &["refund both", "one paid", "two paid", "done", "thanks"],
        );
        assert_eq!(heard(&next).matches("one paid").count(), 1);
    }
}

#[tokio::test]
async fn a_step_out_of_order_or_a_result_without_a_call_is_refused_and_costs_nothing() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "go");
    let batch = claim(&rig, &chat, &chat.root).await;
    rig.call("turn.record", record(&batch, 0, &[call("a")]))
        .await;
    for (index, turn, code) in [
        (0, call("other"), ErrorCode::Conflict),
        (2, call("b"), ErrorCode::Conflict),
        (1, result("b", "stray"), ErrorCode::InvalidParams),
    ] {
        let refused = rig
            .attempt("turn.record", record(&batch, index, &[turn]))
            .await;
        assert_eq!(refused.unwrap_err().code(), code);
    }
    rig.call("turn.record", record(&batch, 1, &[result("a", "paid")]))
        .await;
    assert_eq!(rig.history(&chat).await.len(), 3);
}

#[tokio::test]
async fn a_refresh_reads_only_for_news_and_replaces_its_batch_also_across_a_restart() {
    for platform in PLATFORMS {
        let mut rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let asked = chat.post(Ines, "migrate");
        let old = claim(&rig, &chat, &asked).await;
        rig.call(
            "turn.record",
            record(&old, 0, &[call("a"), result("a", "one moved")]),
        )
        .await;
        rig.server.take_requests();
        assert_eq!(
            rig.call("turn.refresh", of(&old, json!({}))).await,
            json!({ "changed": false })
        );
        assert!(rig.server.take_requests().is_empty());

        let stop = chat.post(Ines, "stop!");
        chat.edit(&asked, "migrate slowly");
        let waiting = begin(
            &rig,
            json!({ "thread": chat.name(), "trigger": stop, "deadlineMs": 1 }),
        )
        .await;
        assert_eq!(waiting["claim"], "busy");
        rig.call("turn.refresh", of(&old, json!({}))).await;
        rig.restart().await;
        let new = rig.call("turn.refresh", of(&old, json!({}))).await;
        assert_eq!(
            (&new["triggerChange"], &new["resumed"]),
            (&json!("edited"), &json!(false))
        );
        assert_in_order(&new, &["migrate slowly", "one moved", "stop!"]);
        let stale = rig.attempt("turn.commit", of(&old, json!({}))).await;
        assert_eq!(stale.unwrap_err().code(), ErrorCode::Conflict);

        answer(&rig, &mut chat, &new, &[], "stopped").await;
        assert_eq!(claim(&rig, &chat, &stop).await["claim"], "answered");
    }
}

#[tokio::test]
async fn a_burst_is_answered_once_after_one_read() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let ids = ["book a room", "for six"].map(|text| chat.post(Ines, text));
    let settle = |id| {
        begin(
            &rig,
            json!({ "platform": "slack", "event": chat.event(id), "settleMs": 500 }),
        )
    };
    let batches = futures::future::join_all(ids.iter().map(|id| settle(id))).await;
    let granted: Vec<&Value> = batches
        .iter()
        .filter(|batch| batch["claim"] == "granted")
        .collect();
    assert_eq!((granted.len(), rig.requests(Slack.pages())), (1, 1));
    assert_eq!(granted[0]["covers"], json!([chat.root, ids[0], ids[1]]));
}

#[tokio::test]
async fn a_click_sees_the_pending_call_and_no_other_step_and_its_result_is_the_askers() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "refund order 12");
    let batch = claim(&rig, &chat, &chat.root).await;
    let steps = [call("a"), result("a", "her balance"), call("b")];
    let card = answer(&rig, &mut chat, &batch, &steps, "May I?").await;

    let click = slack_click(&chat, &card, Kofi);
    let approval = act(&rig, &chat, &click).await;
    assert_eq!(
        approval["pending"],
        json!([{ "id": "b", "name": "refund", "input": { "order": "b" } }])
    );
    assert_in_order(&approval, &["May I?", "Kofi", "Pay (order-12)"]);
    rig.call("turn.record", record(&approval, 0, &[result("b", "R-77")]))
        .await;
    let approval = rig.call("turn.refresh", of(&approval, json!({}))).await;
    assert!(heard(&approval).contains("R-77") && !heard(&approval).contains("her balance"));
    answer(&rig, &mut chat, &approval, &[], "Paid.").await;

    rig.sync_full(&chat).await;
    assert_eq!(act(&rig, &chat, &click).await["claim"], "answered");
    assert!(rig.files_with("click-secret").is_empty());
    let history = rig.history(&chat).await;
    let stored = history
        .iter()
        .find(|message| text_of(message) == "Pay (order-12)");
    assert_eq!(
        stored.unwrap()["origin"]["action"],
        json!({ "kind": "click", "on": card })
    );
    for (who, sees) in [(Kofi, false), (Ines, true)] {
        let trigger = chat.post(who, "and now?");
        let later = claim(&rig, &chat, &trigger).await;
        assert_eq!(
            (heard(&later).contains("R-77"), &later["pending"]),
            (sees, &json!([]))
        );
        rig.call("turn.commit", of(&later, json!({}))).await;
    }
}

#[tokio::test]
async fn a_command_and_its_unposted_answer_are_its_askers_and_go_with_their_erasure() {
    let rig = Rig::new().await;
    let mut chat = rig.channel(Slack);
    chat.post(Kofi, "morning");
    let command = json!({ "command": "/ask", "text": "how do I resign?", "channel_id": Slack.channel(), "user_id": Slack.user(Ines), "trigger_id": "1" });
    let batch = act(&rig, &chat, &command).await;
    let turns = json!([{ "role": "assistant", "content": "To resign, write a letter." }]);
    rig.call("turn.commit", of(&batch, json!({ "turns": turns })))
        .await;
    for (who, times) in [(Kofi, 0), (Ines, 2)] {
        let trigger = chat.post(who, "news?");
        let later = claim(&rig, &chat, &trigger).await;
        assert_eq!(heard(&later).matches("resign").count(), times);
        assert!(!later["text"].as_str().unwrap().contains("resign"));
        rig.call("turn.commit", of(&later, json!({}))).await;
    }
    let erasure = json!({ "platform": "slack", "userId": Slack.user(Ines) });
    rig.call("users.erase", erasure).await;
    assert!(rig.files_with("resign").is_empty());
}

#[tokio::test]
async fn a_reaction_starts_a_turn_in_its_messages_thread_unless_it_is_ours() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let on = chat.post(Ours, "Shall I?");
        let reaction = |who| {
            let (user, channel) = (platform.user(who), platform.channel());
            match platform {
                Slack => {
                    json!({ "type": "reaction_added", "user": user, "reaction": "ok", "item": { "channel": channel, "ts": on } })
                }
                Discord => {
                    json!({ "user_id": user, "channel_id": chat.root, "message_id": on, "emoji": { "id": "5", "name": "ok" } })
                }
                Matrix => json!({
                    "type": "m.reaction", "event_id": format!("$by{}", user.len()), "room_id": channel, "sender": user,
                    "origin_server_ts": jiff::Timestamp::now().as_millisecond(), "content": { "m.relates_to": { "event_id": on, "key": ":ok:" } },
                }),
            }
        };
        assert_eq!(act(&rig, &chat, &reaction(Ours)).await["claim"], "answered");
        let batch = act(&rig, &chat, &reaction(Kofi)).await;
        assert_eq!(batch["thread"], chat.name());
        assert_in_order(&batch, &["Shall I?", "reaction", ":ok:"]);
        rig.sync_full(&chat).await;
        assert_eq!(rig.said(&chat).await.last().unwrap(), ":ok:");
    }
}

#[tokio::test]
async fn an_action_without_a_place_is_refused() {
    let rig = Rig::new().await;
    let in_a_modal =
        json!({ "type": "block_actions", "user": { "id": "U1" }, "container": { "type": "view" } });
    let refused = rig
        .attempt(
            "turn.begin",
            json!({ "platform": "slack", "event": in_a_modal }),
        )
        .await;
    assert!(refused.unwrap_err().to_string().contains("lacks a channel"));
}

#[tokio::test]
async fn a_thread_begins_with_the_turn_that_answered_its_root_in_the_channel() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "how full is db-2?");
        let channel = format!("{}:{}", platform.key(), platform.channel());
        let batch = begin(
            &rig,
            json!({ "thread": channel, "event": chat.event(&chat.root) }),
        )
        .await;
        answer(
            &rig,
            &mut chat,
            &batch,
            &[call("a"), result("a", "97 percent")],
            "nearly full",
        )
        .await;

        assert_eq!(claim(&rig, &chat, &chat.root).await["claim"], "answered");
        let trigger = chat.post(Ines, "exactly?");
        let next = claim(&rig, &chat, &trigger).await;
        assert_in_order(
            &next,
            &["how full", "97 percent", "nearly full", "exactly?"],
        );
        assert_eq!(heard(&next).matches("nearly full").count(), 1);
        let erasure = json!({ "platform": platform.key(), "userId": platform.user(Ines) });
        rig.call("users.erase", erasure).await;
        assert!(rig.files_with("97 percent").is_empty());
    }
}

#[tokio::test]
async fn an_approved_call_keeps_its_result_through_a_namesake_a_cut_and_the_approvers_erasure() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "refund me");
    let hers = claim(&rig, &chat, &chat.root).await;
    let card = answer(&rig, &mut chat, &hers, &[call("a")], "May I?").await;
    let trigger = chat.post(Kofi, "and me");
    let his = claim(&rig, &chat, &trigger).await;
    answer(&rig, &mut chat, &his, &[call("a")], "And for you?").await;
    chat.fill(200);

    let click =
        json!({ "platform": "slack", "event": slack_click(&chat, &card, Kofi), "maxChars": 4000 });
    let approval = begin(&rig, click).await;
    rig.call("turn.record", record(&approval, 0, &[result("a", "R-77")]))
        .await;
    let approval = rig.call("turn.refresh", of(&approval, json!({}))).await;
    assert!(approval["dropped"] != 0 && heard(&approval).contains("R-77"));
    assert_eq!(column(&approval["pending"], "id"), json!(["a_2"]));
    rig.call("turn.commit", of(&approval, json!({}))).await;

    let erasure = json!({ "platform": "slack", "userId": Slack.user(Kofi) });
    rig.call("users.erase", erasure).await;
    let trigger = chat.post(Ines, "paid?");
    let later = claim(&rig, &chat, &trigger).await;
    assert_eq!(
        (heard(&later).contains("R-77"), &later["pending"]),
        (true, &json!([]))
    );
}

#[tokio::test]
async fn a_call_that_a_thread_has_taken_along_is_pending_only_there() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "refund me");
        let channel = format!("{}:{}", platform.key(), platform.channel());
        let in_channel = json!({ "thread": channel, "event": chat.event(&chat.root) });
        let batch = begin(&rig, in_channel.clone()).await;
        answer(&rig, &mut chat, &batch, &[call("a")], "May I?").await;
        let pending_in_channel =
            async || rig.call("turn.begin", in_channel.clone()).await["pending"].take();
        assert_eq!(column(&pending_in_channel().await, "id"), json!(["a"]));

        let trigger = chat.post(Ines, "yes");
        let in_thread = claim(&rig, &chat, &trigger).await;
        assert_eq!(column(&in_thread["pending"], "id"), json!(["a"]));
        assert_eq!(pending_in_channel().await, json!([]));
    }
}

#[tokio::test]
async fn a_refresh_whose_read_fails_says_why() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "go");
    let batch = claim(&rig, &chat, &chat.root).await;
    rig.server
        .fail(threadmend::Fault::answer(404, "").on("replies"));
    let refreshed = rig
        .call("turn.refresh", of(&batch, json!({ "read": true })))
        .await;
    assert!(refreshed["changed"] == false && refreshed["reason"]["code"].is_string());
}

#[tokio::test]
async fn a_refresh_keeps_a_trigger_that_is_another_bots_reply() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let alert = chat.post(OtherBot, "disk is full");
    let batch = act(&rig, &chat, &chat.event(&alert)).await;
    chat.post(Kofi, "only on db7");
    let refreshed = rig
        .call("turn.refresh", of(&batch, json!({ "read": true })))
        .await;
    for part in ["disk is full", "only on db7"] {
        assert!(heard(&refreshed).contains(part), "{refreshed}");
    }
}

#[tokio::test]
async fn a_result_whose_call_was_erased_during_the_turn_is_dropped_and_the_answer_stays() {
    for is_a_click in [false, true] {
        let rig = Rig::new().await;
        let mut chat = rig.start(Slack, Ines, "refund order 12");
        let mut batch = claim(&rig, &chat, &chat.root).await;
        if is_a_click {
            let card = answer(&rig, &mut chat, &batch, &[call("b")], "May I?").await;
            batch = act(&rig, &chat, &slack_click(&chat, &card, Kofi)).await;
        } else {
            rig.call("turn.record", record(&batch, 0, &[call("b")]))
                .await;
        }
        rig.call(
            "users.erase",
            json!({ "platform": "slack", "userId": Slack.user(Ines) }),
        )
        .await;
        answer(&rig, &mut chat, &batch, &[result("b", "R-77")], "Paid.").await;
        assert!(rig.files_with("R-77").is_empty());
        assert!(rig.said(&chat).await.contains(&"Paid.".to_owned()));
    }
}
