//! Whatever was committed or posted, the model's API takes the conversation (I12), and the model is
//! not misled by it. `tests/models` checks random sessions against each provider's rules.

use serde_json::{Value, json};
use threadmend::ErrorCode;

use crate::kit::{Platform::*, Who::*, *};

fn call(id: &str) -> Value {
    json!({ "role": "assistant", "content": [{ "type": "tool_use", "id": id, "name": "look", "input": {} }] })
}

fn result(id: &str, content: impl Into<Value>) -> Value {
    let content: Value = content.into();
    json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": content }] })
}

/// Ines says something, and the bot begins a turn for that.
async fn ask(rig: &Rig, chat: &mut Chat, text: &str, mut params: Value) -> Value {
    params["trigger"] = chat.post(Ines, text).into();
    params["format"] = params.get("format").cloned().unwrap_or("anthropic".into());
    rig.on(chat, "turn.begin", params).await
}

async fn answer(rig: &Rig, chat: &mut Chat, batch: &Value, mut turns: Vec<Value>) {
    turns.push(
        json!({ "role": "assistant", "content": "done", "messageId": chat.post(Ours, "done") }),
    );
    let params = json!({ "batchId": batch["batchId"], "format": "anthropic", "turns": turns });
    rig.on(chat, "turn.commit", params).await;
}

fn heard(batch: &Value) -> String {
    batch["conversation"].to_string()
}

/// Each call as its id, and each result as its call's id and its text.
fn tools_in(batch: &Value) -> Vec<String> {
    let messages = batch["conversation"].as_array().unwrap().iter();
    let blocks = messages
        .filter_map(|message| message["content"].as_array())
        .flatten();
    let describe = |block: &Value| match block["type"].as_str()? {
        "tool_use" => Some(block["id"].as_str()?.to_owned()),
        "tool_result" => Some(format!(
            "{}: {}",
            block["tool_use_id"].as_str()?,
            block["content"].as_str()?
        )),
        _ => None,
    };
    blocks.filter_map(describe).collect()
}

#[tokio::test]
async fn a_repeated_id_is_renamed_and_a_late_result_stands_after_its_call() {
    let mut rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let batch = ask(&rig, &mut chat, "go", json!({})).await;
    answer(
        &rig,
        &mut chat,
        &batch,
        vec![call("a"), result("a", "first"), call("a")],
    )
    .await;

    let batch = ask(&rig, &mut chat, "approved", json!({})).await;
    let unknown = "a_2: [No result was recorded, so it is not known whether this call ran.]";
    assert_eq!(tools_in(&batch), ["a", "a: first", "a_2", unknown]);
    answer(&rig, &mut chat, &batch, vec![result("a_2", "second")]).await;

    rig.drop_cache().await;
    let batch = ask(&rig, &mut chat, "and?", json!({})).await;
    assert_eq!(tools_in(&batch), ["a", "a: first", "a_2", "a_2: second"]);
    let again =
        json!({ "thread": chat.name(), "format": "anthropic", "turns": [result("a", "third")] });
    let error = rig.attempt("turn.commit", again).await.unwrap_err();
    assert!(
        error.to_string().contains("answers no open call"),
        "{error}"
    );
}

#[tokio::test]
async fn reasoning_comes_back_only_when_it_is_asked_for_and_the_phase_always() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let format = "openai-responses";
    let batch = ask(&rig, &mut chat, "go", json!({ "format": format })).await;
    let said = |id, phase| {
        let content = json!([{ "type": "output_text", "text": phase, "annotations": [] }]);
        json!({ "type": "message", "id": id, "role": "assistant", "phase": phase, "content": content })
    };
    let reasoning = |id| json!({ "type": "reasoning", "id": id, "summary": [] });
    let turns = [
        reasoning("rs_1"),
        said("msg_1", "commentary"),
        said("msg_2", "final_answer"),
        reasoning("rs_2"),
    ];
    let commit = json!({ "batchId": batch["batchId"], "format": format, "turns": turns });
    rig.on(&chat, "turn.commit", commit).await;

    let answers = |batch: Value| {
        let items = batch["conversation"].as_array().unwrap();
        items[1..items.len() - 1].to_vec()
    };
    let plain = ["commentary", "final_answer"]
        .map(|phase| json!({ "role": "assistant", "content": phase, "phase": phase }));
    assert_eq!(
        answers(ask(&rig, &mut chat, "and?", json!({ "format": format })).await),
        plain
    );
    let keeping = json!({ "format": format, "keepReasoning": true });
    assert_eq!(
        answers(ask(&rig, &mut chat, "and?", keeping).await),
        turns[..3]
    );
}

#[tokio::test]
async fn elements_have_times_and_the_ids_of_those_whom_they_mention() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let id = platform.user(Kofi);
        let link = format!(r#"ask <a href="https://matrix.to/#/{id}">Kofi</a>"#);
        match platform {
            Matrix => chat.post_with(Ines, "ask Kofi", json!({ "content": { "format": "org.matrix.custom.html", "formatted_body": link } })),
            _ => chat.post(Ines, &format!("ask <@{id}>")),
        };
        let batch = ask(&rig, &mut chat, "well?", json!({})).await;
        let [block] = &batch["conversation"][0]["content"].as_array().unwrap()[..] else {
            panic!("neighbouring elements are one block: {batch}");
        };
        let text = block["text"].as_str().unwrap();
        assert_eq!(text.matches(" time=\"").count(), 1, "{text}");
        assert!(text.contains(&format!("={id}\">ask @")), "{text}");
    }
}

#[tokio::test]
async fn other_bots_replies_are_counted_without_their_text_until_they_are_deleted() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let replies =
            ["build 812 failed", "build 813 failed"].map(|text| chat.post(OtherBot, text));
        let told = heard(&ask(&rig, &mut chat, "why?", json!({})).await);
        assert!(
            told.contains("[Not shown: 2 messages from other bots: "),
            "{told}"
        );
        assert!(rig.files_with("812 failed").is_empty());

        chat.delete(&replies[0]);
        let told = heard(&ask(&rig, &mut chat, "and now?", json!({})).await);
        assert!(told.contains("[Not shown: 1 message from"), "{told}");
    }
}

#[tokio::test]
async fn a_cut_empties_old_results_before_it_gives_up_what_people_said() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Kofi, "root");
    let budget = json!({ "maxChars": 10_000 });
    for round in 0..8 {
        let batch = ask(&rig, &mut chat, &format!("wish {round}."), budget.clone()).await;
        let page = format!("page {round}. {}", "flour ".repeat(300));
        answer(&rig, &mut chat, &batch, vec![call("a"), result("a", page)]).await;
    }
    let batch = ask(&rig, &mut chat, "the list?", budget).await;
    let has = |part| heard(&batch).contains(part);
    assert_eq!(
        ["wish 0.", "page 0.", "page 7."].map(has),
        [true, false, true]
    );
    assert_eq!(batch["dropped"], 0);
}

#[tokio::test]
async fn what_went_for_one_large_trigger_is_counted_and_comes_back() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Kofi, "root");
    let budget = json!({ "maxChars": 10_000 });
    for round in 0..10 {
        let batch = ask(
            &rig,
            &mut chat,
            &format!("fact {round}. {}", "x".repeat(300)),
            budget.clone(),
        )
        .await;
        answer(&rig, &mut chat, &batch, Vec::new()).await;
    }
    let batch = ask(&rig, &mut chat, &"log ".repeat(2400), budget.clone()).await;
    assert_eq!([&batch["dropped"], &batch["omitted"]], [19, 0]);
    answer(&rig, &mut chat, &batch, Vec::new()).await;
    let listed = rig
        .call("turns.list", json!({ "sessionKey": chat.name() }))
        .await;
    assert_eq!(listed["turns"][0]["dropped"], 19);

    let batch = ask(&rig, &mut chat, "what came first?", budget).await;
    assert!(heard(&batch).contains("fact 0."));
}

#[tokio::test]
async fn a_turn_that_nests_too_deep_is_refused_and_odd_arguments_stay_text() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    let mut deep = call("a");
    deep["content"][0]["input"] = serde_json::from_str(&nested(70)).unwrap();
    let refused = rig
        .attempt(
            "turn.commit",
            json!({ "thread": chat.name(), "turns": [deep] }),
        )
        .await;
    assert_eq!(refused.unwrap_err().code(), ErrorCode::InvalidParams);

    let many = format!(r#"{{"a":[{}0]}}"#, "0,".repeat(60_000));
    for arguments in [
        nested(126),
        many,
        r#"{"$serde_json::private::RawValue":"x"}"#.into(),
    ] {
        let call = json!({ "id": "a", "type": "function", "function": { "name": "f", "arguments": arguments } });
        let turns = json!([{ "role": "assistant", "tool_calls": [call] }]);
        rig.on(
            &chat,
            "turn.commit",
            json!({ "format": "openai", "turns": turns }),
        )
        .await;
    }
    let batch = ask(&rig, &mut chat, "next", json!({})).await;
    assert_eq!(tools_in(&batch).len(), 6);
    assert_eq!(rig.history(&chat).await.len(), 5);
}

#[tokio::test]
async fn a_session_that_an_earlier_release_let_be_poisoned_opens_and_can_be_erased() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(126), "}".repeat(126));
    for poison in [&*deep, r#"{"$serde_json::private::RawValue":"x"}"#] {
        let mut rig = Rig::on_folder().await;
        let mut chat = rig.start(Slack, Kofi, "root");
        let batch = ask(&rig, &mut chat, "go", json!({})).await;
        answer(
            &rig,
            &mut chat,
            &batch,
            vec![call("a"), result("a", "found")],
        )
        .await;
        let path = rig.transcript(&rig.sync(&chat).await);
        let stored = std::fs::read_to_string(&path).unwrap();
        std::fs::write(
            &path,
            stored.replace(r#""input":{}"#, &format!(r#""input":{poison}"#)),
        )
        .unwrap();
        rig.restart().await;

        assert_eq!(
            tools_in(&ask(&rig, &mut chat, "next", json!({})).await),
            ["a", "a: found"]
        );
        assert_eq!(rig.history(&chat).await.len(), 6);
        rig.call(
            "users.erase",
            json!({ "platform": "slack", "userId": Slack.user(Ines) }),
        )
        .await;
        assert_eq!(rig.said(&chat).await, ["root", "done"]);
    }
}
