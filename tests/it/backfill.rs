//! The admission rule, the watermark and the transcript, on both platforms.

use std::{fs, io::Write, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use threadmend::{ErrorCode, Paging};

use threadmend::Fault;

use crate::kit::{Platform::*, Who::*, *};

#[tokio::test]
async fn our_root_is_adopted_and_bot_replies_are_not() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ours, "rotate the keys");
        for (who, text) in [(Ines, "which?"), (Ours, "staging"), (OtherBot, "beep")] {
            chat.post(who, text);
        }
        assert_eq!(rig.sync(&chat).await["skipped"], json!({ "botReply": 2 }));
        let history = json!(rig.history(&chat).await);
        assert_eq!(column(&history, "role"), json!(["assistant", "user"]));
        assert_eq!(
            history[1]["origin"]["author"],
            json!({ "id": platform.user(Ines), "name": "Ines", "kind": "human", "trusted": true })
        );
    }
}

#[tokio::test]
async fn no_setting_admits_our_own_replies() {
    for platform in PLATFORMS {
        let mut rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        chat.post(OtherBot, "build passed");
        chat.post(Ours, "echo");
        rig.sync(&chat).await;
        let ids = json!([platform.user(Ours), platform.user(OtherBot)]);
        rig.configure(Settings {
            admission: &format!(
                "allow_bots = {ids}\ntreat_as_human = {ids}\ntrusted_users = {ids}"
            ),
            ..Settings::default()
        })
        .await;
        rig.sync(&chat).await;
        assert_eq!(rig.said(&chat).await, ["root", "build passed"]);
    }
}

#[tokio::test]
async fn a_sound_watermark_fetches_only_what_is_new() {
    for platform in PLATFORMS {
        let mut rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        chat.fill(30);
        rig.server.set_paging(Paging::of(5));
        rig.sync(&chat).await;
        rig.restart().await;
        chat.post(Kofi, "one more");
        rig.server.take_requests();
        assert_eq!(
            (
                rig.sync(&chat).await["adopted"].clone(),
                rig.requests(platform.pages())
            ),
            (json!(1), 1)
        );
    }
}

#[tokio::test]
async fn a_damaged_cache_is_set_aside_and_rebuilt() {
    let mut rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    rig.sync(&chat).await;
    rig.drop_cache().await;
    rig.write("data/cache/threadmend.db", "no database ".repeat(999));
    chat.post(Kofi, "later");
    let (status, _, log) = rig.run(&["sync", &chat.name()]).await;
    assert_eq!((status, rig.said(&chat).await), (0, chat.expected()));
    assert!(
        log.contains("set aside") && rig.path("data/cache/threadmend.db.damaged").exists(),
        "{log}"
    );
}

#[tokio::test]
async fn transcripts_restored_from_backup_are_completed() {
    let rig = Rig::on_folder().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let path = rig.transcript(&rig.sync(&chat).await);
    let backup = fs::read(&path).unwrap();
    let heard = chat.post(Kofi, "recorded after the backup");
    rig.on(
        &chat,
        "turn.commit",
        json!({ "turns": [{ "role": "user", "content": "recorded after the backup", "messageId": heard }] }),
    )
    .await;
    rig.sync(&chat).await;
    fs::write(&path, backup).unwrap();
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await, chat.expected());
}

#[tokio::test]
async fn a_count_that_does_not_add_up_brings_a_full_walk() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let gone = chat.post(Kofi, "soon gone");
        // It is then further back than any catch-up reads.
        chat.fill(150);
        rig.sync(&chat).await;
        chat.delete(&gone);
        chat.post(Kofi, "in its place");
        assert_eq!(rig.sync(&chat).await["deleted"], 1);
    }
}

#[tokio::test]
async fn a_reply_names_its_thread_under_any_key() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let reply = format!("slack:C0OPS:{}", chat.post(Kofi, "reply"));
    for key in [Value::Null, json!("mine"), json!("mine")] {
        assert_eq!(
            rig.call(
                "threads.sync",
                json!({ "thread": reply, "sessionKey": key })
            )
            .await["thread"],
            chat.name()
        );
    }
    let other = rig.start(Slack, Ines, "other");
    let refusal = rig
        .attempt(
            "threads.sync",
            json!({ "thread": other.name(), "sessionKey": "mine" }),
        )
        .await
        .unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::Conflict);
}

#[tokio::test]
async fn a_second_account_has_its_own_name_and_token() {
    let mut rig = Rig::new().await;
    let second = format!(
        "[[slack]]\nname = 'acme'\ntoken_env = 'ACME_TOKEN'\nbase_url = '{}'",
        rig.server.url()
    );
    rig.configure(Settings {
        slack: &second,
        ..Settings::default()
    })
    .await;
    let name = rig.start(Slack, Ines, "root").name();
    let result = rig
        .call(
            "threads.sync",
            json!({ "thread": name.replace("slack:", "slack@acme:") }),
        )
        .await;
    assert_eq!(
        result["reason"],
        json!({ "code": "auth", "message": "$ACME_TOKEN is not set; set it to the Slack token" })
    );
    let unknown = rig
        .attempt(
            "threads.sync",
            json!({ "thread": name.replace("slack:", "slack@nobody:") }),
        )
        .await;
    assert_eq!(unknown.unwrap_err().code(), ErrorCode::InvalidParams);
}

#[tokio::test]
async fn a_discord_dm_has_no_root_and_a_forum_is_no_thread() {
    let rig = Rig::new().await;
    let mut dm = rig.start(Discord, Ines, "");
    (dm.channel, dm.posts) = (json!({ "type": 1, "parent_id": null }), Vec::new());
    dm.post(Ours, "hello");
    dm.post(Ines, "hi");
    rig.sync(&dm).await;
    assert_eq!(rig.said(&dm).await, ["hi"]);
    rig.server
        .fail(Fault::answer(200, r#"{"id":"20","type":15}"#).on("/channels/20"));
    assert_eq!(
        rig.call("threads.sync", json!({ "thread": "discord:20" }))
            .await["reason"]["code"],
        "not_a_thread"
    );
}

#[tokio::test]
async fn a_torn_line_is_set_aside_and_a_bad_line_stays() {
    let rig = Rig::on_folder().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let path = rig.transcript(&rig.sync(&chat).await);
    fs::OpenOptions::new()
        .append(true)
        .open(&path)
        .unwrap()
        .write_all(b"bad line\n{\"type\":\"message\",\"torn")
        .unwrap();
    chat.post(Kofi, "after the crash");
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await, chat.expected());
    assert_eq!(rig.files_with("bad line"), std::slice::from_ref(&path));
    assert!(matches!(&rig.files_with("\"torn")[..], [aside] if *aside != path));
}

#[tokio::test]
async fn a_message_whose_line_is_damaged_is_adopted_again() {
    let mut rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Ines, "root");
    let path = rig.transcript(&rig.sync(&chat).await);
    fs::write(
        &path,
        fs::read_to_string(&path)
            .unwrap()
            .replace(r#""type":"message""#, r#""type":"Message""#),
    )
    .unwrap();
    rig.restart().await;
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await, ["root"]);
}

#[tokio::test]
async fn a_transcript_saved_by_an_editor_reads_as_a_clean_one() {
    let mut rig = Rig::on_folder().await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.post(Kofi, "last line");
    let path = rig.transcript(&rig.sync(&chat).await);
    fs::write(
        &path,
        format!(
            "\u{feff}{}",
            fs::read_to_string(&path)
                .unwrap()
                .trim_end()
                .replace('\n', " \r\n\r\n")
        ),
    )
    .unwrap();
    rig.restart().await;
    chat.post(Kofi, "later");
    assert_eq!(rig.sync(&chat).await["adopted"], 1);
    assert_eq!(rig.said(&chat).await, chat.expected());
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let mut rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Ines, "root");
    let path = rig.transcript(&rig.sync(&chat).await);
    let newer =
        fs::read_to_string(&path)
            .unwrap()
            .replacen("\"threadmend\":1", "\"threadmend\":2", 1)
            + "torn";
    fs::write(&path, &newer).unwrap();
    rig.restart().await;
    for (method, field) in [
        ("threads.sync", "thread"),
        ("turn.commit", "thread"),
        ("chat.history", "sessionKey"),
        ("sessions.reset", "sessionKey"),
    ] {
        let refusal = rig
            .attempt(method, json!({ field: chat.name() }))
            .await
            .unwrap_err();
        assert!(
            refusal.to_string().contains("upgrade threadmend"),
            "{method}: {refusal}"
        );
    }
    assert_eq!(
        (
            files_under(path.parent().unwrap()).len(),
            fs::read_to_string(&path).unwrap()
        ),
        (1, newer)
    );
}

#[tokio::test]
async fn the_data_folder_is_private_and_holds_no_token() {
    let rig = Rig::new().await;
    rig.on(
        &rig.start(Slack, Ines, "root"),
        "threads.sync",
        json!({ "sessionKey": "../../escape" }),
    )
    .await;
    rig.run(&["index"]).await;
    let files = files_under(&rig.path("data"));
    assert!(files.len() > 3 && rig.files_with(PLATFORM_TOKEN).is_empty());
    for file in files {
        let modes = [&*file, file.parent().unwrap()]
            .map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(
            (modes, file.to_string_lossy().contains("escape")),
            ([0o600, 0o700], false),
            "{file:?}"
        );
    }
}

#[tokio::test]
async fn racing_processes_leave_each_message_once() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Discord, Ines, "root");
    chat.fill(60);
    rig.server.set_paging(Paging::of(5));
    let name = chat.name();
    let args = ["sync", name.as_str()];
    let racers = futures::future::join_all((0..4).map(|_| rig.run(&args))).await;
    assert!(
        racers
            .iter()
            .all(|(status, _, log)| *status == 0 && log.is_empty()),
        "{racers:?}"
    );
    assert_eq!(
        (rig.said(&chat).await, rig.files_with("note 59").len()),
        (chat.expected(), 1)
    );
}
