//! The commands for people, and MCP.

use std::process::Stdio;

use serde_json::{Value, json};
use threadmend::{Fault, Paging};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::kit::{Platform::*, Who::*, *};

#[tokio::test]
async fn the_demo_runs_the_main_job_in_one_screen() {
    let rig = Rig::new().await;
    let (status, shown, log) = rig.run(&["demo"]).await;
    assert_eq!(
        (
            status,
            log.as_str(),
            shown.matches("left out").count(),
            rig.requests("")
        ),
        (0, "", 2, 0)
    );
    assert!(
        shown.lines().count() <= 40
            && shown.contains("assistant\n       api-1, api-2")
            && shown.contains("I renewed it")
            && shown.contains("The history is the same"),
        "{shown}"
    );
}

#[tokio::test]
async fn init_writes_a_config_once_and_help_comes_in_every_form() {
    let rig = Rig::new().await;
    let args = ["init", "--config", "new/config.toml"];
    assert!(
        rig.run(&args)
            .await
            .1
            .contains("threadmend doctor --config new/config.toml")
    );
    assert_eq!(
        (
            rig.run(&args).await.0,
            rig.run(&["agents", "--config", "new/config.toml"]).await.0
        ),
        (1, 0)
    );
    assert!(
        rig.run(&["completions", "zsh"])
            .await
            .1
            .contains("--anonymize")
    );
    assert!(rig.run(&["man"]).await.1.contains("THREADMEND REPLAY"));
}

#[tokio::test]
async fn exit_statuses_tell_success_failure_and_wrong_usage() {
    let rig = Rig::new().await;
    let name = rig.start(Slack, Ines, "root").name();
    for (args, expected) in [
        (&["sync", &name][..], 0),
        (&["sync", &name, "slack:C0OPS:1.000001"], 1),
        (&["sync", "general"], 2),
        (&["explain", &name], 0),
        (&["status"], 0),
        (&["reset", &name], 0),
        (&["delete", &name], 0),
        (&["history", &name], 1),
        (&["purge", &name], 0),
    ] {
        assert_eq!(rig.run(args).await.0, expected, "{args:?}");
    }
    for (level, expected) in [("", 0), (" debug ", 0), ("loud", 2)] {
        assert_eq!(
            rig.command(&["agents"])
                .env("THREADMEND_LOG", level)
                .output()
                .await
                .unwrap()
                .status
                .code(),
            Some(expected)
        );
    }
    let (status, printed, _) = rig.run(&["call", "threads.sync", "--params", "{"]).await;
    assert_eq!(
        (
            status,
            &serde_json::from_str::<Value>(&printed).unwrap()["error"]["code"]
        ),
        (1, &json!("invalid_params"))
    );
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let rig = Rig::new().await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = rig
        .command(&["agents"])
        .stdout(writer)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
        .wait_with_output()
        .await
        .unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[tokio::test]
async fn doctor_names_each_fault_with_its_cure() {
    let rig = Rig::on_folder_with(Settings {
        slack: "channels = ['C0OPS']",
        discord: "channels = ['20']",
        ..Settings::default()
    })
    .await;
    rig.start(Slack, Ines, "root").fill(20);
    rig.start(Discord, Ines, "root");
    let (status, shown, _) = rig.run(&["doctor"]).await;
    assert!(
        status == 0 && shown.contains("U0OURS") && shown.contains("can read 20"),
        "{shown}"
    );
    let refusal =
        |error: &str| Fault::answer(200, json!({ "ok": false, "error": error }).to_string());
    for (fault, cure) in [
        (refusal("invalid_auth").on("auth.test"), "$SLACK_BOT_TOKEN"),
        (
            refusal("not_in_channel").on("history"),
            "invite the bot to C0OPS",
        ),
        (
            Fault::answer(200, r#"{"id":"13","flags":0}"#).on("applications/@me"),
            "Message Content Intent",
        ),
        (
            Fault::answer(403, "{}").on("archived/public"),
            "Read Message History",
        ),
    ] {
        rig.server.fail(fault);
        let (status, shown, _) = rig.run(&["doctor"]).await;
        assert!(
            status == 1 && shown.matches("WRONG").count() == 1 && shown.contains(cure),
            "{shown}"
        );
        rig.server.heal();
    }
    rig.server.set_paging(Paging::of(15));
    assert!(
        rig.run(&["doctor"])
            .await
            .1
            .contains("WRONG Slack seems to allow one request a minute")
    );
}

#[tokio::test]
async fn mcp_results_are_bounded_and_confined_to_one_agent() {
    let rig = Rig::new().await;
    let chat = rig.start(Slack, Ines, "root");
    let turns: Vec<Value> = (0..50)
        .map(|number| json!({ "role": "assistant", "content": format!("{number} {}", "word ".repeat(2000)) }))
        .collect();
    rig.on(&chat, "turn.commit", json!({ "turns": turns }))
        .await;
    rig.write(
        "openclaw/agents/other/sessions/a.jsonl",
        r#"{"type":"message","message":{"role":"user","content":"private"}}"#,
    );

    let mut server = rig
        .command(&["mcp", "--agent", "main", "--all"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) = (
        server.stdin.take().unwrap(),
        BufReader::new(server.stdout.take().unwrap()).lines(),
    );
    let mut ask = async |method: &str, params: Value| {
        let then = if method == "initialize" {
            "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n"
        } else {
            ""
        };
        input
            .write_all(
                format!(
                    "{}\n{then}",
                    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
                )
                .as_bytes(),
            )
            .await
            .unwrap();
        serde_json::from_str::<Value>(&output.next_line().await.unwrap().unwrap()).unwrap()["result"].take()
    };
    ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } })).await;
    let mut tool = async |name: &str, arguments: Value| {
        let text = ask(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        )
        .await["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned();
        (text.len(), serde_json::from_str::<Value>(&text).unwrap())
    };
    let (size, history) = tool("sessions_history", json!({ "sessionKey": chat.name() })).await;
    assert!(
        size < 50_000
            && history["truncated"].is_string()
            && history["before"].is_string()
            && texts(&history).last().unwrap().starts_with("49 ")
    );
    assert_eq!(
        tool("sessions_search", json!({ "query": "private" }))
            .await
            .1["total"],
        0
    );
    assert_eq!(
        tool(
            "sessions_search",
            json!({ "query": "private", "agent": "other" })
        )
        .await
        .1["error"]["code"],
        "forbidden"
    );
}
