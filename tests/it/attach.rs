//! The daemon that a client starts for itself.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::kit::{Platform::*, Who::*, *};

/// Stands for a bot's process.
fn bot() -> Child {
    Command::new("sleep")
        .arg("600")
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

fn without_tokens(rig: &Rig, args: &[&str]) -> Command {
    let mut command = rig.command(args);
    command
        .env_remove("THREADMEND_TOKEN")
        .env_remove("THREADMEND_READ_TOKEN");
    command
}

fn attaching(rig: &Rig, bot: &Child) -> Command {
    let pid = bot.id().unwrap().to_string();
    without_tokens(
        rig,
        &["attach", "--json", "--linger", "0s", "--client", &pid],
    )
}

async fn result_of(command: &mut Command) -> Value {
    serde_json::from_slice(&command.output().await.unwrap().stdout).unwrap()
}

fn http() -> reqwest::Client {
    let client = reqwest::Client::builder().no_proxy();
    client
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}

async fn serves(attached: &Value) -> bool {
    let url = format!("{}/v1/sessions.list", attached["url"].as_str().unwrap());
    let request = http()
        .post(url)
        .bearer_auth(attached["token"].as_str().unwrap());
    request
        .json(&json!({}))
        .send()
        .await
        .is_ok_and(|answer| answer.status() == 200)
}

fn notice(rig: &Rig) -> Value {
    serde_json::from_slice(&fs::read(rig.path("data/daemon.json")).unwrap()).unwrap()
}

#[tokio::test]
async fn clients_share_one_daemon_which_comes_back_after_a_kill_and_ends_with_the_last() {
    let rig = Rig::new().await;
    let mut bots = [bot(), bot(), bot()];
    let attach = async |bot| result_of(&mut attaching(&rig, bot)).await;
    let all = futures::future::join_all(bots.iter().map(attach)).await;
    assert_eq!(
        all.iter()
            .filter(|attached| attached["started"] == true)
            .count(),
        1,
        "{all:?}"
    );
    assert!(
        all.iter().all(|attached| attached["url"] == all[0]["url"]),
        "{all:?}"
    );

    let kill = format!("kill -9 {}", notice(&rig)["pid"]);
    Command::new("sh")
        .args(["-c", &kill])
        .status()
        .await
        .unwrap();
    eventually("it is dead", async || !serves(&all[0]).await).await;
    let again = result_of(attaching(&rig, &bots[0]).arg("--rejoin")).await;
    bots[0].kill().await.unwrap();
    bots[1].kill().await.unwrap();
    assert!(again["started"] == true && serves(&again).await);
    bots[2].kill().await.unwrap();
    eventually("it has ended", async || !serves(&again).await).await;
}

#[tokio::test]
async fn only_a_daemon_that_a_client_started_is_replaced_and_never_under_another_bot() {
    let rig = Rig::new().await;
    let (mut first, second) = (bot(), bot());
    let pretend_other_release = || {
        let mut notice = notice(&rig);
        notice["build"] = "0.0.1".into();
        rig.write("data/daemon.json", notice.to_string());
    };
    result_of(&mut attaching(&rig, &first)).await;
    let operators = Daemon::spawn(without_tokens(&rig, &["run"])).await;
    pretend_other_release();
    let attached = result_of(&mut attaching(&rig, &first)).await;
    assert!(attached["url"] == operators.url && serves(&attached).await);
    operators.stop("TERM").await;

    assert_eq!(
        result_of(&mut attaching(&rig, &first)).await["started"],
        true
    );
    pretend_other_release();
    assert_eq!(
        result_of(attaching(&rig, &first).arg("--rejoin")).await["started"],
        false
    );
    assert_eq!(
        result_of(&mut attaching(&rig, &first)).await["started"],
        true
    );

    let mut other_bot = attaching(&rig, &second);
    other_bot.env("SLACK_BOT_TOKEN", "another-token");
    assert!(
        result_of(&mut other_bot).await["error"]["message"]
            .to_string()
            .contains("THREADMEND_DATA_DIR")
    );
    first.kill().await.unwrap();
    assert_eq!(result_of(&mut other_bot).await["started"], true);
}

#[tokio::test]
async fn a_start_that_fails_names_the_cause_and_the_cure() {
    let (rig, bot) = (Rig::on_folder().await, bot());
    let refusal =
        async |command: &mut Command| result_of(command).await["error"]["message"].to_string();
    let mut no_token = attaching(&rig, &bot);
    for variable in [
        "SLACK_BOT_TOKEN",
        "DISCORD_BOT_TOKEN",
        "MATRIX_ACCESS_TOKEN",
    ] {
        no_token.env_remove(variable);
    }
    assert!(refusal(&mut no_token).await.contains("set SLACK_BOT_TOKEN"));
    let under_a_file = rig.write("file", "").join("data");
    assert!(
        refusal(attaching(&rig, &bot).env("THREADMEND_DATA_DIR", under_a_file))
            .await
            .contains("THREADMEND_DATA_DIR")
    );
    // Only the daemon reads this.
    fs::create_dir_all(rig.path("data/read-token")).unwrap();
    assert!(
        refusal(&mut attaching(&rig, &bot))
            .await
            .contains("read-token")
    );
    fs::remove_dir(rig.path("data/read-token")).unwrap();
    let _operators = rig.daemon().await;
    assert!(
        refusal(&mut attaching(&rig, &bot))
            .await
            .contains("set THREADMEND_TOKEN")
    );
}

#[tokio::test]
async fn commands_with_no_tokens_use_that_daemon_and_a_link_signs_in_once() {
    let (rig, bot) = (Rig::on_folder().await, bot());
    let chat = rig.start(Slack, Ines, "root");
    result_of(&mut attaching(&rig, &bot)).await;
    let bare = async |args: &[&str]| {
        result_of(
            without_tokens(&rig, args)
                .arg("--json")
                .env_remove("SLACK_BOT_TOKEN"),
        )
        .await
    };
    assert_eq!(
        bare(&["sync", &chat.name()])
            .await
            .to_string()
            .matches("\"complete\"")
            .count(),
        1
    );
    assert_eq!(bare(&["status"]).await["running"], true);
    let doctor = bare(&["doctor"]).await.to_string();
    assert!(
        doctor.contains("slack@default") && !doctor.contains("SLACK_BOT_TOKEN"),
        "{doctor}"
    );

    let link = bare(&["link"]).await["link"].as_str().unwrap().to_owned();
    let follow = async || http().get(&link).send().await.unwrap();
    assert!(follow().await.headers().contains_key("set-cookie"));
    assert_eq!(follow().await.status(), 401);
    let mode = fs::metadata(rig.path("data/daemon.log"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o077, 0);
}
