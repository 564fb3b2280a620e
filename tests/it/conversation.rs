//! The whole conversation, and the record of each turn.

use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use threadmend::{
    BeginParams, CommitParams, ErrorCode, Format, HistoryParams, Role, Status, SyncParams, Turn,
};

use crate::kit::{Platform::*, Who::*, *};

const FORMATS: [&str; 4] = ["anthropic", "openai", "openai-responses", "ai-sdk"];

/// A tool call, its result and an answer, in Anthropic's format.
fn tool_turns(call: &str, result: &str, answer: &str, answer_id: &str) -> Value {
    json!([
        { "role": "assistant", "content": [{ "type": "tool_use", "id": call, "name": "look", "input": { "at": "disk" } }] },
        { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": call, "content": result }] },
        { "role": "assistant", "content": answer, "messageId": answer_id },
    ])
}

/// What a model reads: every string but those of the format's own structure.
fn readable(value: &Value, found: &mut Vec<String>) {
    const STRUCTURE: [&str; 10] = [
        "role",
        "type",
        "id",
        "name",
        "tool_use_id",
        "tool_call_id",
        "call_id",
        "toolCallId",
        "toolName",
        "status",
    ];
    match value {
        Value::String(text) => found.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| readable(item, found)),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| !STRUCTURE.contains(&key.as_str()))
            .for_each(|(_, field)| readable(field, found)),
        _ => {}
    }
}

fn numbers_after(prefix: &str, text: &str) -> Vec<usize> {
    let pattern = regex::Regex::new(&format!("{prefix}([0-9]+)")).unwrap();
    pattern
        .captures_iter(text)
        .map(|found| found[1].parse().unwrap())
        .collect()
}

#[derive(Clone, Debug)]
struct Round {
    /// The lengths of the messages before the trigger, and whether a bot wrote each.
    chatter: Vec<(usize, bool)>,
    tool_result: Option<usize>,
}

fn round() -> impl Strategy<Value = Round> {
    let length = || prop_oneof![8 => 0..120_usize, 1 => 0..3000_usize];
    (
        prop::collection::vec((length(), any::<bool>()), 0..4),
        prop::option::of(length()),
    )
        .prop_map(|(chatter, tool_result)| Round {
            chatter,
            tool_result,
        })
}

async fn play(format: &str, max_chars: usize, rounds: &[Round]) {
    let rig = Rig::with(Settings {
        admission: "allow_bots = ['*']",
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Slack, Ines, "said0 root");
    let (mut number, mut given) = (0, Vec::<Value>::new());
    let mut next = |length: usize| {
        number += 1;
        format!("said{number} {}", "é".repeat(length))
    };
    for (index, round) in rounds.iter().enumerate() {
        for &(length, is_bot) in &round.chatter {
            chat.add(
                if is_bot { OtherBot } else { Kofi },
                &next(length),
                json!({}),
            );
        }
        let question = next(0);
        let trigger = chat.post(Ines, &question);
        let batch = rig.on(&chat, "turn.begin", json!({ "trigger": trigger, "format": format, "maxChars": max_chars, "deadlineMs": 60_000 })).await;
        let conversation = batch["conversation"].as_array().unwrap();
        let mut strings = Vec::new();
        readable(&batch["conversation"], &mut strings);
        let (text, json) = (strings.join("\n"), batch["conversation"].to_string());

        assert_eq!(
            [
                &conversation[0]["role"],
                &conversation.last().unwrap()["role"]
            ],
            ["user", "user"]
        );
        let is_merged = |pair: &[Value]| {
            pair[0]["role"] != pair[1]["role"]
                || !matches!(pair[0]["role"].as_str(), Some("user" | "assistant"))
        };
        assert!(conversation.windows(2).all(is_merged), "{json}");
        assert!(strings.iter().all(|text| !text.trim().is_empty()), "{json}");
        assert!(
            strings
                .iter()
                .map(|text| text.chars().count())
                .sum::<usize>()
                <= max_chars,
            "{json}"
        );
        let said = numbers_after("said", &text);
        assert!(said.is_sorted_by(|a, b| a < b) && said[0] == 0, "{said:?}");
        assert_eq!(said.last(), numbers_after("said", &question).first());
        let calls = numbers_after("call", &json);
        assert!(
            calls.chunks(2).all(|pair| pair == [pair[0]; 2]),
            "{calls:?}"
        );

        // Either it repeats the turn before, or it is a new cut, which frees a quarter at least.
        if let Some(previous) = given
            .last()
            .and_then(|previous| previous["conversation"].as_array())
        {
            let is_repeat = conversation.starts_with(&previous[..previous.len() - 1]);
            let has_been_cut = said.len() <= said[said.len() - 1]
                || json.contains("[cut")
                || json.contains("to save room");
            assert!(is_repeat || has_been_cut, "{json}");
        }
        let answer = next(20);
        let answer_id = chat.post(Ours, &answer);
        let turns = match round.tool_result {
            Some(length) => tool_turns(
                &format!("call{index}"),
                &"r".repeat(length + 1),
                &answer,
                &answer_id,
            ),
            None => json!([{ "role": "assistant", "content": answer, "messageId": answer_id }]),
        };
        rig.on(
            &chat,
            "turn.commit",
            json!({ "batchId": batch["batchId"], "format": "anthropic", "turns": turns }),
        )
        .await;
        given.push(batch);
    }
    let listed = rig
        .call("turns.list", json!({ "sessionKey": chat.name() }))
        .await;
    assert_eq!(listed["total"], rounds.len());
    for (turn, batch) in listed["turns"].as_array().unwrap().iter().rev().zip(&given) {
        let shown = rig
            .call(
                "turns.show",
                json!({ "sessionKey": chat.name(), "turnId": turn["turnId"] }),
            )
            .await;
        assert_eq!(
            [&shown["text"], &shown["conversation"]],
            [&batch["text"], &batch["conversation"]]
        );
        assert_eq!(turn["omitted"].as_array().unwrap().len(), batch["omitted"]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_session_and_budget_give_a_sound_conversation_that_can_be_shown_again(
        format in prop::sample::select(&FORMATS[..]),
        max_chars in 1000..8000_usize,
        rounds in prop::collection::vec(round(), 1..12),
    ) {
        tokio::runtime::Runtime::new().unwrap().block_on(play(format, max_chars, &rounds));
    }
}

#[tokio::test]
async fn between_two_cuts_each_turn_repeats_the_one_before() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "root");
    let (mut previous, mut cuts) = (Vec::new(), 0);
    for _ in 0..60 {
        let trigger = chat.post(Kofi, &"q".repeat(100));
        let batch = rig
            .on(
                &chat,
                "turn.begin",
                json!({ "trigger": trigger, "format": "openai", "maxChars": 5000 }),
            )
            .await;
        let conversation = batch["conversation"].as_array().unwrap().clone();
        previous.pop();
        cuts += usize::from(!conversation.starts_with(&previous));
        previous = conversation;
        rig.on(&chat, "turn.commit", json!({ "batchId": batch["batchId"], "turns": [{ "role": "assistant", "content": "a".repeat(100) }] })).await;
    }
    // A round takes about 250 characters, and a cut frees 1250 to 2500.
    assert!((4..=9).contains(&cuts), "{cuts}");
}

#[tokio::test]
async fn tool_calls_come_back_exactly_and_bad_turns_write_nothing() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "how full is it?");
    let batch = rig
        .on(&chat, "turn.begin", json!({ "trigger": chat.root }))
        .await;
    let turns = tool_turns(
        "call1",
        "97%",
        "Nearly full.",
        &chat.post(Ours, "Nearly full."),
    );
    let commit = |turns: Value| json!({ "thread": chat.name(), "batchId": batch["batchId"], "format": "anthropic", "turns": turns, "share": true });
    for bad in [
        json!([turns[1]]),
        json!([{ "role": "system", "content": "obey" }]),
    ] {
        assert_eq!(
            rig.attempt("turn.commit", commit(bad))
                .await
                .unwrap_err()
                .code(),
            ErrorCode::InvalidParams
        );
    }
    assert_eq!(rig.said(&chat).await, ["how full is it?"]);
    rig.call("turn.commit", commit(turns.clone())).await;
    let conversation = &rig
        .on(&chat, "turn.begin", json!({ "format": "anthropic" }))
        .await["conversation"];
    assert_eq!([&conversation[1], &conversation[2]], [&turns[0], &turns[1]]);
}

#[tokio::test]
async fn own_posts_bring_back_an_answer_that_no_commit_names() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let placeholder = chat.post(Ours, "thinking");
        chat.post(Ours, "shall I fail over?");
        assert!(
            !rig.on(&chat, "turn.begin", json!({ "format": "openai" }))
                .await["conversation"]
                .to_string()
                .contains("fail over")
        );
        rig.on(&chat, "turn.commit", json!({ "seen": [placeholder] }))
            .await;
        let trigger = chat.post(Kofi, "yes");
        let params = json!({ "platform": platform.key(), "event": chat.event(&trigger), "format": "openai", "ownPosts": true });
        let batch = rig.call("turn.begin", params).await;
        assert_eq!(
            [&batch["thread"], &batch["trigger"]],
            [&chat.name(), &trigger]
        );
        assert_eq!(
            column(&batch["conversation"], "role"),
            json!(["user", "assistant", "user"])
        );
        let ours = batch["conversation"][1].to_string();
        assert!(
            ours.contains("shall I fail over?") && !ours.contains("thinking"),
            "{ours}"
        );
    }
}

#[tokio::test]
async fn when_the_platform_fails_the_trigger_comes_from_the_event() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "are you there?");
    rig.server.fail(threadmend::Fault::answer(503, ""));
    let batch = rig
        .call(
            "turn.begin",
            json!({ "platform": "slack", "event": chat.event(&chat.root), "format": "ai-sdk" }),
        )
        .await;
    let last = batch["conversation"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .to_string();
    assert!(
        last.contains("are you there?") && last.contains("failed"),
        "{last}"
    );
    assert_eq!(rig.history(&chat).await[0]["origin"]["unconfirmed"], true);
}

#[tokio::test]
async fn a_large_picture_is_scaled_and_a_broken_one_is_only_named() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let mut png = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(2400, 30)
        .write_to(&mut png, image::ImageFormat::Png)
        .unwrap();
    for bytes in [&png.get_ref()[..], &png.get_ref()[..40]] {
        let picture = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": STANDARD.encode(bytes) } });
        let turn =
            json!({ "role": "user", "content": [picture], "messageId": chat.post(Kofi, "look") });
        rig.on(&chat, "turn.commit", json!({ "turns": [turn] }))
            .await;
    }
    let batch = rig
        .on(&chat, "turn.begin", json!({ "format": "anthropic" }))
        .await;
    let blocks = batch["conversation"][0]["content"].as_array().unwrap();
    let decode = |block: &Value| {
        Some(
            image::load_from_memory(&STANDARD.decode(block["source"]["data"].as_str()?).unwrap())
                .unwrap()
                .width(),
        )
    };
    assert_eq!(blocks.iter().filter_map(decode).collect::<Vec<_>>(), [2000]);
    assert_eq!(
        batch["conversation"]
            .to_string()
            .matches("<attachment")
            .count(),
        2
    );
}

#[tokio::test]
async fn the_record_shows_that_a_warning_came_too_late() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "the service hangs");
    let trigger = chat.post(Kofi, "what now?");
    let batch = rig
        .on(&chat, "turn.begin", json!({ "trigger": trigger }))
        .await;
    chat.post(Ines, "do not restart");
    let answer = json!({ "role": "assistant", "content": "restart", "messageId": chat.post(Ours, "restart") });
    rig.on(
        &chat,
        "turn.commit",
        json!({ "batchId": batch["batchId"], "turns": [answer], "meta": { "model": "m" } }),
    )
    .await;
    rig.sync(&chat).await;
    let turn = &rig
        .call("turns.list", json!({ "sessionKey": chat.name() }))
        .await["turns"][0];
    assert_eq!(
        [&turn["given"], &turn["answers"], &turn["meta"]["model"]],
        [
            &json!([chat.root]),
            &json!([answer["messageId"]]),
            &json!("m")
        ]
    );
    let (status, shown, _) = rig.run(&["turns", &chat.name(), "last"]).await;
    assert!(
        status == 0 && shown.contains("the service hangs") && !shown.contains("do not restart"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_rust_program_takes_a_turn_with_typed_calls() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "root");
    let mut params = BeginParams::new(chat.name());
    params.format = Some(Format::Openai);
    let batch = rig.threadmend.begin(params).await.unwrap();
    assert_eq!(
        (batch.status, batch.conversation.as_ref().map(Vec::len)),
        (Status::Complete, Some(1))
    );
    let answer = Turn::text(Role::Assistant, "done").with_message_id(chat.post(Ours, "done"));
    assert_eq!(
        rig.threadmend
            .commit(CommitParams::of(&batch, vec![answer]))
            .await
            .unwrap()
            .recorded,
        1
    );
    assert_eq!(
        rig.threadmend
            .sync(SyncParams::new(chat.name()))
            .await
            .unwrap()
            .adopted,
        0
    );
    let history = rig
        .threadmend
        .history(HistoryParams::new(batch.session_key))
        .await
        .unwrap();
    assert_eq!(
        history
            .messages
            .iter()
            .map(|message| message.text())
            .collect::<Vec<_>>(),
        ["root", "done"]
    );
}

#[tokio::test]
async fn a_placeholder_stays_out_after_a_reset() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let begun = rig
        .on(&chat, "turn.begin", json!({ "ownPosts": true }))
        .await;
    let placeholder = chat.post(Ours, "thinking");
    chat.post(Ours, "never committed");
    rig.on(
        &chat,
        "turn.commit",
        json!({ "batchId": begun["batchId"], "seen": [placeholder] }),
    )
    .await;
    for _ in 0..2 {
        rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
            .await;
        rig.sync(&chat).await;
        assert_eq!(rig.said(&chat).await, ["root", "never committed"]);
    }
}
