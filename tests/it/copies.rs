//! What is known of a message holds for every copy of it (I14).

use serde_json::{Value, json};

use crate::kit::{Platform::*, Who::*, *};

/// The history of every session, and every archive.
async fn everything(rig: &Rig) -> String {
    let mut shown = vec![rig.call("sessions.list", json!({})).await];
    for session in shown[0]["sessions"].as_array().unwrap().clone() {
        shown.push(
            rig.call("chat.history", json!({ "sessionKey": session["key"] }))
                .await,
        );
    }
    let archived = rig.call("sessions.archived.list", json!({})).await;
    for name in column(&archived["archived"], "archivedFileName")
        .as_array()
        .unwrap()
    {
        shown.push(
            rig.call(
                "sessions.archived.read",
                json!({ "archivedFileName": name }),
            )
            .await,
        );
    }
    json!(shown).to_string()
}

async fn heard(rig: &Rig, chat: &mut Chat, mut params: Value) -> String {
    params["trigger"] = chat.post(Ines, "well?").into();
    params["format"] = "openai".into();
    rig.on(chat, "turn.begin", params).await["conversation"].to_string()
}

fn answer(text: &str, id: &str) -> Value {
    json!({ "turns": [{ "role": "assistant", "content": text, "messageId": id }] })
}

#[tokio::test]
async fn one_sessions_read_tells_the_other_sessions_and_both_kinds_of_archive() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let [secret, typo] = ["hunter2", "my pin is hunter3"].map(|text| chat.post(Kofi, text));
        for key in ["idle", "deleted", "reset", &chat.name()] {
            rig.on(&chat, "threads.sync", json!({ "sessionKey": key }))
                .await;
        }
        rig.call("sessions.delete", json!({ "sessionKey": "deleted" }))
            .await;
        rig.call(
            "sessions.reset",
            json!({ "sessionKey": "reset", "after": typo }),
        )
        .await;
        chat.delete(&secret);
        chat.edit(&typo, "my pin is private");
        rig.sync(&chat).await;

        let shown = everything(&rig).await;
        assert_eq!(
            [
                shown.matches("hunter").count(),
                shown.matches("private").count()
            ],
            [0, 4],
            "{platform:?}"
        );
    }
}

#[tokio::test]
async fn a_full_walk_covers_a_root_that_only_an_archive_holds() {
    for platform in [Slack, Discord] {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Kofi, "hunter2");
        let command = chat.post(Ines, "reset");
        rig.sync(&chat).await;
        rig.call(
            "sessions.reset",
            json!({ "sessionKey": chat.name(), "after": command }),
        )
        .await;
        chat.delete(&chat.root.clone());
        rig.sync_full(&chat).await;
        assert!(!everything(&rig).await.contains("hunter2"), "{platform:?}");
    }
}

#[tokio::test]
async fn an_answer_that_no_read_has_listed_is_deleted_only_if_the_bot_names_all_its_posts() {
    for own_posts in [true, false] {
        let rig = Rig::new().await;
        let mut chat = rig.start(Slack, Ines, "the password?");
        let params = json!({ "ownPosts": own_posts });
        rig.on(&chat, "turn.begin", params.clone()).await;
        let post = chat.post(Ours, "hunter2");
        rig.on(&chat, "turn.commit", answer("hunter2", &post)).await;
        chat.delete(&post);
        assert_eq!(
            heard(&rig, &mut chat, params).await.contains("hunter2"),
            !own_posts
        );
    }
}

#[tokio::test]
async fn a_turn_with_a_format_finds_an_old_edit_in_its_one_request() {
    let rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let day = chat.post(Kofi, "due on Friday");
    chat.fill(200);
    rig.sync(&chat).await;
    chat.edit(&day, "due on Monday");
    assert_eq!(rig.sync(&chat).await["edited"], 0);

    assert_eq!(rig.requests("conversations.replies"), 2);
    assert!(heard(&rig, &mut chat, json!({})).await.contains("Monday"));
    assert_eq!(rig.requests("conversations.replies"), 1);
}

#[tokio::test]
async fn a_recorded_post_is_corrected_by_a_commit_and_by_a_later_edit_but_not_by_streaming() {
    let mut rig = Rig::new().await;
    let mut chat = rig.start(Slack, Ines, "deploy it");
    let post = chat.post(Ours, "deploy: running");
    rig.on(&chat, "turn.commit", answer("deploy: running", &post))
        .await;
    chat.edit(&post, "deploy: *running*");
    assert!(
        heard(&rig, &mut chat, json!({}))
            .await
            .contains("deploy: running")
    );

    for recorded in [1, 0] {
        let committed = rig
            .on(&chat, "turn.commit", answer("deploy: failed", &post))
            .await;
        assert_eq!(committed["recorded"], recorded);
    }
    rig.restart().await;
    let told = heard(&rig, &mut chat, json!({})).await;
    assert!(
        told.contains("deploy: failed") && !told.contains("running"),
        "{told}"
    );

    let in_a_minute = format!("{}.000000", jiff::Timestamp::now().as_second() + 60);
    chat.change(&post, |post| {
        post.text = "deploy: rolled back".into();
        post.extra = json!({ "edited": { "ts": in_a_minute } });
    });
    assert!(
        heard(&rig, &mut chat, json!({}))
            .await
            .contains("deploy: rolled back")
    );
    assert_eq!(rig.said(&chat).await[1], "deploy: rolled back");
}

#[tokio::test]
async fn a_restored_backup_shows_nothing_that_was_erased_since() {
    let mut rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Kofi, "I live in Elm Street");
    rig.sync(&chat).await;
    mirror(&rig.path("data/agents"), &rig.path("backup"));
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;

    for method in ["turn.begin", "recall.search"] {
        std::fs::remove_dir_all(rig.path("data/agents")).unwrap();
        mirror(&rig.path("backup"), &rig.path("data/agents"));
        rig.restart().await;
        rig.server.fail(threadmend::Fault::answer(403, ""));
        let params = match method {
            "turn.begin" => json!({ "thread": chat.name() }),
            _ => json!({ "query": "live in" }),
        };
        assert!(
            !rig.call(method, params).await.to_string().contains("Elm"),
            "{method}"
        );
    }
}

#[tokio::test]
async fn an_answer_that_no_read_has_listed_is_deleted_in_an_archive_too() {
    for platform in [Slack, Discord] {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "the password?");
        let batch = rig
            .on(
                &chat,
                "turn.begin",
                json!({ "trigger": chat.root, "ownPosts": true }),
            )
            .await;
        let post = chat.post(Ours, "hunter2");
        let turns = json!([{ "role": "assistant", "content": "hunter2", "messageId": post }]);
        rig.on(
            &chat,
            "turn.commit",
            json!({ "batchId": batch["batchId"], "turns": turns }),
        )
        .await;
        chat.delete(&post);
        rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
            .await;
        rig.sync_full(&chat).await;
        let family = json!({ "sessionKey": chat.name(), "includeFamily": true });
        assert_eq!(
            texts(&rig.call("chat.history", family).await),
            ["the password?", ""]
        );
    }
}

#[tokio::test]
async fn a_full_walk_asks_for_an_old_message_that_was_adopted_for_a_reply() {
    let rig = Rig::new().await;
    let mut chat = rig.channel(Discord);
    let old = chat.post(Kofi, "hunter2");
    chat.fill(130);
    chat.reply(Ines, "this?", &old);
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await[0], "hunter2");
    chat.edit(&old, "clean");
    rig.sync_full(&chat).await;
    assert_eq!(rig.said(&chat).await[0], "clean");
}

#[tokio::test]
async fn the_key_of_a_deleted_session_is_not_given_to_another_thread() {
    let rig = Rig::new().await;
    let [first, second] = [Slack, Discord].map(|platform| rig.start(platform, Ines, "root"));
    let key = json!({ "sessionKey": "key" });
    rig.on(&first, "turn.begin", key.clone()).await;
    rig.call("sessions.delete", key).await;
    let params = json!({ "thread": second.name(), "sessionKey": "key", "includeFamily": true });
    let refused = rig.attempt("turn.begin", params).await;
    assert_eq!(refused.unwrap_err().code(), threadmend::ErrorCode::Conflict);
}

#[tokio::test]
async fn a_correction_that_is_committed_after_a_reset_reaches_the_archive() {
    for platform in PLATFORMS {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "deploy");
        let post = chat.post(Ours, "it is running");
        rig.on(&chat, "turn.commit", answer("it is running", &post))
            .await;
        rig.call("sessions.reset", json!({ "sessionKey": chat.name() }))
            .await;
        rig.on(&chat, "turn.commit", answer("it has failed", &post))
            .await;
        let shown = everything(&rig).await;
        assert!(
            !shown.contains("it is running") && shown.contains("it has failed"),
            "{platform:?}: {shown}"
        );
    }
}

#[tokio::test]
async fn a_transcript_that_is_written_over_while_we_run_shows_nothing_erased() {
    let rig = Rig::on_folder().await;
    let mut chat = rig.start(Slack, Kofi, "the secret word");
    let path = rig.transcript(&rig.sync(&chat).await);
    let backup = std::fs::read(&path).unwrap();
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;
    assert!(!everything(&rig).await.contains("secret word"));

    std::fs::write(&path, &backup).unwrap();
    assert!(!everything(&rig).await.contains("secret word"));
    std::fs::write(&path, &backup).unwrap();
    assert!(
        !heard(&rig, &mut chat, json!({}))
            .await
            .contains("secret word")
    );
}

#[tokio::test]
async fn a_restored_download_of_an_erased_message_is_not_served() {
    let rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Kofi, "see the file");
    let path = rig.transcript(&rig.sync(&chat).await);
    let hash = "ab".repeat(32);
    let file = json!({ "type": "attachment", "name": "a.txt", "mediaType": "text/plain", "path": format!("files/{hash}") });
    let stored = std::fs::read_to_string(&path).unwrap();
    let backup = stored.replace(r#""content":["#, &format!(r#""content":[{file},"#));
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;
    let daemon = rig.daemon().await;
    daemon.ready().await;

    rig.write(&format!("data/files/{hash}"), "the secret word");
    assert_eq!(daemon.get(&format!("/files/{hash}")).await.status(), 200);
    std::fs::write(&path, backup).unwrap();
    assert_eq!(daemon.get(&format!("/files/{hash}")).await.status(), 404);
}

#[tokio::test]
async fn what_was_answered_before_an_earlier_releases_reset_stays_answered() {
    let mut rig = Rig::on_folder().await;
    let mut chat = rig.start(Slack, Ines, "root");
    let asked = chat.post(Ines, "drop the table");
    rig.take_turn(&chat, json!({ "trigger": asked })).await;
    let reset = rig
        .call("sessions.reset", json!({ "sessionKey": chat.name() }))
        .await;
    rig.restart().await;

    // That release wrote only the header, and without this field.
    let path = rig.transcript(&reset);
    let stored = std::fs::read_to_string(&path).unwrap();
    let header = stored
        .lines()
        .next()
        .unwrap()
        .replace(r#","hasEarlierAnswers":true"#, "");
    assert!(!header.contains("hasEarlierAnswers"));
    std::fs::write(&path, header + "\n").unwrap();

    let again = rig
        .on(
            &chat,
            "turn.begin",
            json!({ "trigger": asked, "claimMs": 60000 }),
        )
        .await;
    assert_eq!(again["claim"], "answered");
}

#[tokio::test]
async fn the_index_can_be_the_first_to_meet_a_restored_backup() {
    let rig = Rig::on_folder().await;
    let chat = rig.start(Slack, Kofi, "my address");
    rig.sync(&chat).await;
    mirror(&rig.path("data/agents"), &rig.path("backup"));
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;
    mirror(&rig.path("backup"), &rig.path("data/agents"));
    assert_eq!(rig.run(&["index"]).await.0, 0);
    assert_eq!(rig.files_with("my address"), [] as [std::path::PathBuf; 0]);
}
