//! The text of PDF and DOCX files, read by the program in a process of its own.

use std::io::Write;

use axum::{Router, routing::get};
use serde_json::{Value, json};

use crate::kit::{Platform::*, Who::*, *};

/// A PDF of one page with these drawing instructions.
fn pdf(instructions: Vec<u8>) -> Vec<u8> {
    use lopdf::{Document, Stream, dictionary};
    let mut document = Document::with_version("1.5");
    let pages = document.new_object_id();
    let font = dictionary! { "Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica" };
    let resources = dictionary! { "Font" => dictionary! { "F1" => document.add_object(font) } };
    let contents = document.add_object(Stream::new(dictionary! {}, instructions));
    let page = document.add_object(
        dictionary! { "Type" => "Page", "Parent" => pages, "Contents" => contents, "Resources" => resources },
    );
    let tree = dictionary! { "Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1 };
    document.objects.insert(pages, tree.into());
    let catalog = document.add_object(dictionary! { "Type" => "Catalog", "Pages" => pages });
    document.trailer.set("Root", catalog);
    document.compress();
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

fn docx(text: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file(
        "word/document.xml",
        zip::write::SimpleFileOptions::default(),
    )
    .unwrap();
    write!(zip, "<w:document><w:p><w:t>{text}</w:t></w:p></w:document>").unwrap();
    zip.finish().unwrap().into_inner()
}

/// Kofi posts the files, and the program takes a turn for that post.
async fn turn_with(files: Vec<(&str, Vec<u8>)>, params: Value) -> (Rig, Value) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = format!("http://{}", listener.local_addr().unwrap());
    let (mut router, mut listed) = (Router::new(), Vec::new());
    for (name, bytes) in files {
        listed.push(json!({ "id": name, "name": name, "url_private": format!("{host}/{name}") }));
        router = router.route(&format!("/{name}"), get(async move || bytes));
    }
    tokio::spawn(axum::serve(listener, router).into_future());

    let slack = &format!("file_origins = ['{host}']");
    let rig = Rig::with(Settings {
        slack,
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Slack, Ines, "root");
    let trigger = chat.post_with(Kofi, "see", json!({ "files": listed }));
    let mut all = json!({ "thread": chat.name(), "trigger": trigger, "deadlineMs": 60_000 });
    all.as_object_mut()
        .unwrap()
        .extend(params.as_object().unwrap().clone());
    let (status, printed, errors) = rig
        .run(&["call", "turn.begin", "--params", &all.to_string()])
        .await;
    assert_eq!(status, 0, "{errors}");
    (rig, serde_json::from_str(&printed).unwrap())
}

#[tokio::test]
async fn documents_are_inline_or_named_and_their_text_is_erased_with_them() {
    let lease = pdf(b"BT /F1 12 Tf (the deposit is 940) Tj ET".to_vec());
    let files = vec![
        ("torn.pdf", lease[..200].to_vec()),
        ("scan.pdf", pdf(b"0 0 m 9 9 l S".to_vec())),
        ("lease.pdf", lease),
        ("minutes.docx", docx("we meet on Tuesday")),
        ("sales.csv", "north,1\n".repeat(9000).into()),
    ];
    let (rig, batch) = turn_with(files, json!({ "format": "openai" })).await;
    let heard = batch["conversation"][0]["content"][0]["text"]
        .as_str()
        .unwrap();
    for part in [
        "name=\"torn.pdf\" type=\"application/octet-stream\"/>",
        "name=\"scan.pdf\" type=\"application/octet-stream\"/>",
        ">\nthe deposit is 940\n</attachment>",
        ">\nwe meet on Tuesday\n</attachment>",
        "north,1\n[cut: the rest did not fit]\n</attachment>",
    ] {
        assert!(heard.contains(part), "{part} is not in {}", &heard[..600]);
    }
    assert_eq!(heard.matches("north,1").count(), 4096);

    assert_eq!(rig.files_with("we meet on Tuesday").len(), 1);
    rig.call(
        "users.erase",
        json!({ "platform": "slack", "userId": Slack.user(Kofi) }),
    )
    .await;
    assert!(rig.files_with("we meet on Tuesday").is_empty());
}

#[tokio::test]
async fn a_bot_that_takes_no_conversation_gets_the_triggers_files() {
    let (rig, batch) = turn_with(vec![("notes.txt", b"hello".to_vec())], json!({})).await;
    assert_eq!(
        rig.stored(&batch["triggerFiles"][0]["path"]).await,
        b"hello"
    );
}
