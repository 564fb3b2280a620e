//! Downloads.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::header,
    response::{IntoResponse, Redirect},
};
use serde_json::{Value, json};

use crate::kit::{Platform::*, Who::*, *};

/// Serves files, and logs each path and whether a token came with it.
struct Host {
    url: String,
    log: Arc<Mutex<Vec<(String, bool)>>>,
}

impl Host {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            log: Arc::default(),
        };
        let log = host.log.clone();
        let answer = async move |request: Request| {
            let mut log = log.lock().unwrap();
            log.push((
                request.uri().path().to_owned(),
                request.headers().contains_key(header::AUTHORIZATION),
            ));
            match request.uri().path() {
                "/redirect" => Redirect::to(request.uri().query().unwrap()).into_response(),
                "/endless" => Body::from_stream(futures::stream::repeat_with(|| {
                    Ok::<_, std::io::Error>("x".repeat(99))
                }))
                .into_response(),
                "/sign-in" | "/canvas" => axum::response::Html("<html>").into_response(),
                "/flaky" if log.len() == 1 => axum::http::StatusCode::BAD_GATEWAY.into_response(),
                path => format!("content of {path}").into_response(),
            }
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        host
    }

    fn take_log(&self) -> Vec<(String, bool)> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    fn slack_file(&self, path: &str) -> Value {
        json!({ "id": path, "name": "deploy.log", "mimetype": "text/plain", "size": 1, "url_private": format!("{}{path}", self.url) })
    }
}

async fn rig_for(hosts: &[&Host], files: &str) -> Rig {
    let origins = format!(
        "file_origins = {}",
        json!(hosts.iter().map(|host| &host.url).collect::<Vec<_>>())
    );
    Rig::with(Settings {
        slack: &origins,
        discord: &origins,
        files,
        ..Settings::default()
    })
    .await
}

async fn attachments(rig: &Rig, chat: &Chat) -> Vec<Value> {
    rig.history(chat).await.last().unwrap()["content"]
        .as_array()
        .unwrap()
        .clone()
}

#[tokio::test]
async fn a_file_is_stored_once_and_only_slack_gets_a_token() {
    let host = Host::start().await;
    let rig = rig_for(&[&host], "").await;
    let discord_file =
        json!({ "id": "7", "filename": "deploy.log", "url": format!("{}/a?hm=1", host.url) });
    for (platform, extra) in [
        (Slack, json!({ "files": [host.slack_file("/a")] })),
        (Discord, json!({ "attachments": [discord_file] })),
    ] {
        let mut chat = rig.start(platform, Ines, "root");
        chat.post_with(Kofi, "", extra);
        rig.sync(&chat).await;
        rig.sync_full(&chat).await;
        let file = &attachments(&rig, &chat).await[0];
        assert_eq!(rig.stored(&file["path"]).await, b"content of /a");
        assert_eq!(
            (host.take_log(), &file["sizeBytes"]),
            (vec![("/a".into(), platform == Slack)], &json!(13))
        );
    }
    assert_eq!(rig.files_with("content of /a").len(), 1);
}

#[tokio::test]
async fn redirects_and_the_token_stay_within_file_origins() {
    let (home, allowed, other) = (
        Host::start().await,
        Host::start().await,
        Host::start().await,
    );
    let rig = rig_for(&[&home, &allowed], "").await;
    let mut chat = rig.start(Slack, Ines, "root");
    let via_home = |host: &Host| home.slack_file(&format!("/redirect?{}/b", host.url));
    chat.post_with(
        Kofi,
        "",
        json!({ "files": [via_home(&allowed), via_home(&other), other.slack_file("/c")] }),
    );
    rig.sync(&chat).await;
    let stored: Vec<bool> = attachments(&rig, &chat)
        .await
        .iter()
        .map(|file| file["path"].is_string())
        .collect();
    assert_eq!(
        (stored, allowed.take_log(), other.take_log()),
        (vec![true, false, false], vec![("/b".into(), true)], vec![])
    );
    let why = attachments(&rig, &chat).await[1]["unavailable"].to_string();
    assert!(why.contains("files:read"), "{why}");
}

#[tokio::test]
async fn an_oversize_file_or_a_sign_in_page_is_not_stored() {
    let host = Host::start().await;
    let rig = rig_for(&[&host], "max_bytes = 1000").await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.post_with(
        Kofi,
        "",
        json!({ "files": [host.slack_file("/endless"), host.slack_file("/sign-in")] }),
    );
    rig.sync(&chat).await;
    let reasons = column(&json!(attachments(&rig, &chat).await), "unavailable").to_string();
    assert!(
        reasons.contains("max_bytes") && reasons.contains("files:read"),
        "{reasons}"
    );
    assert_eq!(files_under(&rig.path("data/files")).len(), 0);
}

#[tokio::test]
async fn a_failed_download_is_tried_again_by_a_full_walk_and_is_no_edit() {
    let host = Host::start().await;
    let rig = rig_for(&[&host], "").await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.post_with(Kofi, "", json!({ "files": [host.slack_file("/flaky")] }));
    let batch = rig.on(&chat, "turn.begin", json!({})).await;
    assert!(
        batch["text"]
            .as_str()
            .unwrap()
            .contains(r#"unavailable="the download was answered with 502"#),
        "{batch}"
    );
    rig.on(&chat, "turn.commit", json!({ "batchId": batch["batchId"] }))
        .await;
    assert_eq!(rig.sync_full(&chat).await["edited"], 0);
    assert!(attachments(&rig, &chat).await[0]["path"].is_string());
    assert_eq!(rig.on(&chat, "turn.begin", json!({})).await["text"], "");
}

#[tokio::test]
async fn with_downloads_off_only_the_reference_is_kept() {
    let host = Host::start().await;
    let rig = rig_for(&[&host], "download = false").await;
    let mut chat = rig.start(Slack, Ines, "root");
    chat.post_with(Kofi, "", json!({ "files": [host.slack_file("/a")] }));
    rig.sync(&chat).await;
    let expected = json!({ "type": "attachment", "name": "deploy.log", "mediaType": "text/plain", "sizeBytes": 1, "unavailable": "downloads are turned off" });
    assert_eq!(
        (attachments(&rig, &chat).await, host.take_log()),
        (vec![expected], vec![])
    );
}

#[tokio::test]
async fn a_purge_keeps_the_files_that_another_session_refers_to() {
    let host = Host::start().await;
    let rig = rig_for(&[&host], "").await;
    let (mut doomed, mut kept) = (
        rig.start(Slack, Ines, "doomed"),
        rig.start(Slack, Ines, "kept"),
    );
    doomed.post_with(
        Kofi,
        "",
        json!({ "files": [host.slack_file("/own"), host.slack_file("/shared")] }),
    );
    kept.post_with(Kofi, "", json!({ "files": [host.slack_file("/shared")] }));
    rig.sync(&doomed).await;
    rig.sync(&kept).await;
    assert_eq!(
        rig.call("sessions.purge", json!({ "sessionKey": doomed.name() }))
            .await,
        json!({ "transcripts": 1, "files": 1 })
    );
    assert_eq!(
        [
            rig.files_with("content of /own").len(),
            rig.files_with("content of /shared").len()
        ],
        [0, 1]
    );
}

#[tokio::test]
async fn a_canvas_is_a_web_page_and_is_stored() {
    let host = Host::start().await;
    let rig = rig_for(&[&host], "").await;
    let mut canvas = host.slack_file("/canvas");
    canvas["mimetype"] = "application/vnd.slack-docs".into();
    let mut chat = rig.start(Slack, Ines, "root");
    chat.post_with(Kofi, "", json!({ "files": [canvas] }));
    rig.sync(&chat).await;
    assert!(attachments(&rig, &chat).await[0]["path"].is_string());
}

#[tokio::test]
async fn a_file_that_only_a_component_shows_is_an_attachment() {
    let host = Host::start().await;
    let rig = rig_for(&[&host], "").await;
    let mut chat = rig.start(Discord, Ines, "root");
    let file = json!({ "url": format!("{}/attachments/5/6/trace.txt?hm=1", host.url) });
    chat.post_with(
        Kofi,
        "",
        json!({ "components": [{ "type": 17, "components": [{ "type": 13, "file": file }] }] }),
    );
    rig.sync(&chat).await;
    let block = &attachments(&rig, &chat).await[1];
    assert!(
        block["name"] == "trace.txt" && block["path"].is_string(),
        "{block}"
    );
}
