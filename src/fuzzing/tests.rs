use std::{fmt::Write, path::Path};

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;

use super::*;

const OUR_TRANSCRIPT: &str = include_str!(
    "../../tests/formats/1/store/agents/main/sessions/1ed6a1b3-0a13-4d8a-8ee2-c6ddba87466a.jsonl"
);

/// Renders each message of `tests/messages/<platform>.json`, and compares them with the snapshot
/// beside it.
fn check_snapshot(platform: &str, render: fn(&str) -> Option<String>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/messages");
    let messages: Value =
        serde_json::from_slice(&std::fs::read(folder.join(format!("{platform}.json"))).unwrap())
            .unwrap();
    let mut rendered = String::new();
    for (name, message) in messages.as_object().unwrap() {
        writeln!(
            rendered,
            "=== {name}\n{}\n",
            render(&message.to_string()).unwrap()
        )
        .unwrap();
    }
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(platform, rendered);
    });
}

#[test]
fn slack_messages_read_as_a_person_sees_them() {
    check_snapshot("slack", slack_message);
}

#[test]
fn discord_messages_read_as_a_person_sees_them() {
    check_snapshot("discord", discord_message);
}

#[test]
fn matrix_messages_read_as_a_person_sees_them() {
    check_snapshot("matrix", matrix_message);
}

#[test]
fn html_of_any_depth_is_rendered_or_gives_way_to_the_plain_body() {
    let rendered = |tag: &str, depth: usize| {
        let content = serde_json::json!({ "format": "org.matrix.custom.html", "body": "plain", "formatted_body": tag.repeat(depth) + "deep" });
        matrix_message(
            &serde_json::json!({ "type": "m.room.message", "content": content }).to_string(),
        )
        .unwrap()
    };
    for tag in ["<blockquote>", "<span>", "<ul><li>", "<table><td>"] {
        assert!(rendered(tag, 3).contains("deep"), "{tag}");
        assert!(rendered(tag, 1000).contains("nested too deeply"), "{tag}");
        assert_eq!(rendered(tag, 20_000), "plain");
    }
}

#[test]
fn a_matrix_link_with_an_empty_id_is_only_a_link() {
    for ids in ["//!room", "!room///", "$event//?via=example.org"] {
        let link = format!("https://matrix.to/#/{ids}");
        let content = serde_json::json!({
            "format": "org.matrix.custom.html",
            "formatted_body": format!("<a href='{link}'>here</a>"),
        });
        let event = serde_json::json!({ "type": "m.room.message", "content": content });
        assert_eq!(
            matrix_message(&event.to_string()),
            Some(format!("[here]({link})"))
        );
    }
}

#[test]
fn unclosed_markup_and_deep_nesting_are_rendered_in_linear_space() {
    let nested = (0..60).fold(r#"{"text":"x"}"#.to_owned(), |inner, _| {
        format!(r#"{{"is_share":true,"attachments":[{inner}]}}"#)
    });
    assert!(slack_message(&nested).is_some());
    for markup in ["<", "*a ", "`", "<@", "```a"] {
        let text = Value::from(markup.repeat(20_000));
        let message = format!(
            r#"{{"text":{text},"content":{text},"blocks":[{{"type":"section","text":"other"}}]}}"#
        );
        assert!(
            slack_message(&message)
                .zip(discord_message(&message))
                .is_some()
        );
    }
}

/// JSON of any shape, made of the platforms' own field names and words so that it reaches deep into
/// the readers.
fn any_json() -> impl Strategy<Value = Value> {
    let keys = "(type|text|blocks|elements|attachments|files|fields|rows|is_share|message_blocks|message|style|indent|url|title|timestamp|\
                content|embeds|components|accessory|items|message_snapshots|poll|mentions|author|id|parentId|role|origin|data|messages|ts)";
    let words = "(rich_text|rich_text_list|section|table|image|date|mrkdwn|message|leaf|reset|user|1.5|7|<@U0INES>|<!date\\^9\\^\\{time}>|<t:1>|[*`<|>&é\n ]){0,3}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (0..20).prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        words.prop_map(Value::from)
    ];
    leaf.prop_recursive(6, 64, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((keys, inner), 0..7).prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_json_fails_a_reader(value in any_json()) {
        let json = value.to_string();
        prop_assert_eq!([slack_message(&json).is_some(), discord_message(&json).is_some(), matrix_message(&json).is_some()], [value.is_object(); 3]);
        recording(json.as_bytes());
        event(&json);
        model_turns(&json);
        let lines: String = value.as_array().into_iter().flatten().map(|line| format!("{line}\n")).collect();
        transcript(lines.as_bytes());
        transcript(format!("{OUR_TRANSCRIPT}{lines}").as_bytes());
    }

    #[test]
    fn no_text_fails_a_name_or_time_parser(text in "(slack|discord|matrix|https://a.slack.com/archives/|https://matrix.to/#/|[!$%@:./p0-9CdmoT é-]){0,20}") {
        thread_name(&text);
        time_word(&text);
    }
}
