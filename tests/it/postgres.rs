//! Several daemons on one database. The other modules' tests run there too, if
//! `THREADMEND_TEST_STORE` is set.

use std::{collections::BTreeMap, fs, path::Path};

use reqwest::Method;
use serde_json::{Value, json};

use crate::kit::{Platform::*, Who::*, *};

async fn daemon_in(rig: &Rig, folder: &str) -> Daemon {
    assert!(rig.database.is_some(), "set THREADMEND_TEST_STORE");
    let mut command = rig.command(&["run"]);
    command.env("THREADMEND_DATA_DIR", rig.path(folder));
    let daemon = Daemon::spawn(command).await;
    daemon.ready().await;
    daemon
}

async fn holder_of_slack(asked: &Daemon) -> Value {
    let listed = asked.call("accounts.list", json!({})).await;
    let mut accounts = listed["accounts"].as_array().unwrap().iter();
    accounts
        .find(|account| account["platform"] == "slack")
        .unwrap()["heldBy"]
        .clone()
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn daemons_that_start_at_once_share_calls_and_sign_ins_and_hand_over_at_sigterm() {
    let rig = Rig::new().await;
    let (mut holder, mut other) = tokio::join!(daemon_in(&rig, "one"), daemon_in(&rig, "two"));
    if holder_of_slack(&other).await == other.url {
        std::mem::swap(&mut holder, &mut other);
    }
    let mut chat = rig.start(Slack, Ines, "root");
    let asked = chat.post(Ines, &format!("{} hello?", Slack.mention()));
    assert_eq!(
        column(
            &other.call("threads.missed", json!({})).await["missed"],
            "messageId"
        ),
        json!([asked])
    );
    let begin = json!({ "thread": chat.name(), "trigger": asked, "claimMs": 60_000, "upToNow": true, "format": "openai" });
    let batch = other.call("turn.begin", begin.clone()).await;
    assert_eq!(
        (&batch["claim"], texts(&batch)),
        (&json!("granted"), vec!["root".to_owned()])
    );
    assert_eq!(
        rig.call("turn.begin", begin.clone()).await["claim"],
        "duplicate"
    );
    chat.post(Kofi, "me too");
    let refresh = json!({ "thread": chat.name(), "batchId": batch["batchId"], "read": true });
    assert!(
        other.call("turn.refresh", refresh).await["conversation"]
            .to_string()
            .contains("me too")
    );
    assert_eq!(
        other.call("threads.list", json!({})).await["threads"][0]["status"],
        "complete"
    );
    for command in ["status", "doctor"] {
        assert!(
            rig.run(&[command])
                .await
                .1
                .contains(&format!("{} holds", holder.url)),
            "{command}"
        );
    }
    let metrics = other.get("/metrics").await.text().await.unwrap();
    assert!(
        metrics.contains("account_held{account=\"slack@default\"} 0"),
        "{metrics}"
    );

    let signed_in = holder
        .request(Method::POST, "/sign-in")
        .form(&[("token", READ_TOKEN)])
        .send()
        .await
        .unwrap();
    let cookie = signed_in.headers()["set-cookie"]
        .to_str()
        .unwrap()
        .split(';')
        .next()
        .unwrap()
        .to_owned();
    assert_eq!(holder.stop("TERM").await.0, Some(0));
    assert_eq!(
        rig.database
            .as_ref()
            .unwrap()
            .run("SELECT url FROM threadmend_daemons"),
        [other.url.as_str()]
    );
    assert_eq!(other.call("turn.begin", begin).await["claim"], "duplicate");
    assert_eq!(
        other
            .request(Method::GET, "/threads")
            .header("cookie", cookie)
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
}

/// The daemons are real processes, so a seed fixes what is done to them and not the timing.
#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn each_question_gets_one_answer_through_kills_pauses_and_wiped_disks() {
    let rig = Rig::new().await;
    let mut rng = fastrand::Rng::with_seed(how_many("POSTGRES_SEED", 1));
    let (mut victim, mut survivor) = (daemon_in(&rig, "0").await, daemon_in(&rig, "1").await);
    let mut chat = rig.start(Slack, Ines, "root");
    let mut expected = vec!["root".to_owned()];
    let mut faults = ["KILL", "STOP", "TERM"].repeat(how_many("POSTGRES_ROUNDS", 1) as usize);
    rng.shuffle(&mut faults);
    for (round, fault) in faults.into_iter().enumerate() {
        let (question, answer) = (format!("question {round}"), format!("answer {round}"));
        let trigger = chat.post(Ines, &question);
        let begin = |call: &str| json!({ "thread": chat.name(), "trigger": trigger, "claimMs": 600_000, "callId": call });
        // The fault strikes the holder, at some point of a call that has been passed on to it.
        let strike = async {
            tokio::time::sleep(std::time::Duration::from_millis(rng.u64(..30))).await;
            victim.signal(fault).await;
        };
        let (one, two, ()) = tokio::join!(
            survivor.call("turn.begin", begin("a")),
            survivor.call("turn.begin", begin("b")),
            strike
        );
        let granted: Vec<&Value> = [&one, &two]
            .into_iter()
            .filter(|batch| batch["claim"] == "granted")
            .collect();
        assert_eq!(granted.len(), 1, "{fault}: {one} {two}");
        let again = begin("c");
        let turns = json!([{ "role": "assistant", "content": answer, "messageId": chat.post(Ours, &answer) }]);
        survivor
            .call(
                "turn.commit",
                json!({ "thread": chat.name(), "batchId": granted[0]["batchId"], "turns": turns }),
            )
            .await;
        assert_eq!(
            survivor.call("turn.begin", again.clone()).await["claim"],
            "answered"
        );
        expected.extend([question, answer]);

        let back = match fault {
            "STOP" => {
                victim.signal("CONT").await;
                victim
            }
            _ => daemon_in(&rig, &format!("fresh {round}")).await,
        };
        assert_eq!(back.call("turn.begin", again).await["claim"], "answered");
        assert_eq!(
            texts(
                &back
                    .call("chat.history", json!({ "sessionKey": chat.name() }))
                    .await
            ),
            expected
        );
        (victim, survivor) = (survivor, back);
    }
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn an_erasure_reaches_the_cache_of_a_daemon_that_runs_and_of_one_that_was_down() {
    let rig = Rig::new().await;
    rig.sync(&rig.start(Slack, Kofi, "i live at elm street"))
        .await;
    let holds_it = |folder: &str| {
        let holds = |path| {
            String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains("elm street")
        };
        files_under(&rig.path(folder)).into_iter().any(holds)
    };
    for folder in ["up", "down"] {
        rig.command(&["index"])
            .env("THREADMEND_DATA_DIR", rig.path(folder))
            .output()
            .await
            .unwrap();
        assert!(holds_it(folder));
    }
    let _up = daemon_in(&rig, "up").await;
    let erased = rig
        .call(
            "users.erase",
            json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
        )
        .await;
    assert!(
        erased["unreached"].to_string().contains("write-ahead log")
            && rig.files_with("elm street").is_empty()
    );
    eventually("the running daemon has cleared its cache", async || {
        !holds_it("up")
    })
    .await;
    let _down = daemon_in(&rig, "down").await;
    assert!(!holds_it("down"));
}

#[tokio::test]
#[ignore = "it needs PostgreSQL"]
async fn a_newer_schema_is_refused_and_no_error_has_the_password() {
    let rig = Rig::new().await;
    rig.call("sessions.list", json!({})).await;
    rig.database
        .as_ref()
        .unwrap()
        .run("UPDATE threadmend_store SET schema = 99");
    assert!(
        rig.attempt("sessions.list", json!({}))
            .await
            .unwrap_err()
            .to_string()
            .contains("upgrade threadmend")
    );
    let (status, _, log) = rig.run(&["run"]).await;
    assert!(status == 1 && log.contains("schema 99"), "{log}");

    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    for url in [
        format!("postgres://me:hunter2@{closed}/db"),
        format!("postgres://127.0.0.1:1/hunter2@{closed}/db"),
    ] {
        let output = rig
            .command(&["run", "--json"])
            .env("THREADMEND_STORE", url)
            .output()
            .await
            .unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            printed.contains("store") && !printed.contains("hunter2"),
            "{printed}"
        );
    }
}

fn stored_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = ["agents/main/sessions", "files", "accounts", "erased"]
        .map(|part| files_under(&folder.join(part)))
        .concat();
    let read = |path: &Path| {
        (
            path.strip_prefix(folder).unwrap().display().to_string(),
            fs::read(path).unwrap(),
        )
    };
    files
        .iter()
        .map(|path| read(path))
        .filter(|(name, _)| !name.ends_with(".lock"))
        .collect()
}

/// Without PostgreSQL it copies into a folder.
#[tokio::test]
async fn a_store_goes_in_and_comes_out_byte_for_byte_and_a_copy_that_was_cut_goes_on() {
    let old = Rig::on_folder().await;
    mirror(&fixture("formats/9da8f95/store"), &old.path("data"));
    old.call(
        "accounts.put",
        json!({ "platform": "slack", "name": "acme", "token": "t" }),
    )
    .await;
    let chat = old.start(Slack, Ines, "root");
    let odd = format!(
        r#"{{"thread":"{}","turns":[{{"role":"assistant","content":"nul \u0000 half \ud83d {}"}}]}}"#,
        chat.name(),
        "x".repeat(100_000)
    );
    let committed: Value =
        serde_json::from_str(&old.run(&["call", "turn.commit", "--params", &odd]).await.1).unwrap();
    let torn = [
        fs::read(old.transcript(&committed)).unwrap(),
        b"{\"type\":\"mess".to_vec(),
    ]
    .concat();
    fs::write(old.transcript(&committed), torn).unwrap();
    old.write(
        "data/files/large",
        (0..900_000_u32).map(|byte| byte as u8).collect::<Vec<_>>(),
    );

    let (rig, source) = (Rig::new().await, old.path("data").display().to_string());
    let obstacle = old.path("data/files/obstacle");
    fs::create_dir(&obstacle).unwrap();
    assert_eq!(rig.run(&["import", &source]).await.0, 1);
    assert!(rig.run(&["run"]).await.2.contains("unfinished copy"));
    fs::remove_dir(obstacle).unwrap();
    assert_eq!(rig.run(&["import", &source]).await.0, 0);
    assert!(
        rig.run(&["import", &source])
            .await
            .2
            .contains("is not empty")
    );
    assert_eq!(rig.run(&["export", "out"]).await.0, 0);
    assert!(stored_in(&rig.path("out")) == stored_in(&old.path("data")));

    assert_eq!(rig.said(&chat).await, old.said(&chat).await);
    assert!(
        rig.call("accounts.list", json!({}))
            .await
            .to_string()
            .contains("acme")
    );
    rig.server
        .play(threadmend::Recording::parse(chat.recording().to_string().as_bytes()).unwrap());
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await.len(), 2);
}
