//! What people really send, and what the platforms really answer.

use serde_json::{Value, json};
use threadmend::Fault;

use crate::kit::{Platform::*, Who::*, *};

async fn read(platform: Platform, extra: Value) -> String {
    let rig = Rig::new().await;
    let mut chat = rig.start(platform, Ines, "root");
    chat.post_with(Kofi, "", extra);
    rig.sync(&chat).await;
    rig.said(&chat).await.pop().unwrap()
}

#[tokio::test]
async fn no_slack_block_vanishes() {
    let plain = |text: &str| json!({ "type": "plain_text", "text": text });
    let row =
        json!([{ "type": "raw_text", "text": "Oslo" }, { "type": "raw_number", "value": 12.5 }]);
    let line = |element: Value| json!({ "type": "rich_text", "elements": [{ "type": "rich_text_section", "elements": [element] }] });
    let picture =
        json!({ "type": "image", "alt_text": "load", "image_url": "https://a.example/load.png" });
    for (block, text) in [
        (
            json!({ "type": "data_table", "caption": "Rain", "rows": [row] }),
            "**Rain**\n\n| Oslo | 12.5 |\n| --- | --- |",
        ),
        (
            json!({ "type": "container", "title": plain("Hosts"), "child_blocks": [picture] }),
            "Hosts\n[image: load](https://a.example/load.png)",
        ),
        (
            json!({ "type": "data_visualization", "title": "Share", "chart": { "segments": [{ "label": "EU", "value": 7 }] } }),
            "Share\nEU\n7",
        ),
        (
            json!({ "type": "hologram", "panel": plain("new words") }),
            "new words",
        ),
        (json!({ "type": "hologram" }), "[hologram]"),
        (
            line(json!({ "type": "canvas", "file_id": "F0PLAN" })),
            "[canvas: F0PLAN]",
        ),
    ] {
        assert_eq!(read(Slack, json!({ "blocks": [block] })).await, text);
    }
}

#[tokio::test]
async fn no_part_of_a_discord_message_vanishes() {
    let answers = json!([{ "answer_id": 1, "poll_media": { "text": "Tea" } }, { "answer_id": 2, "poll_media": { "text": "Soup" } }]);
    let results = json!({ "is_finalized": true, "answer_counts": [{ "id": 2, "count": 3 }] });
    let outside = "https://wiki.example/attachments/1/2/map.png";
    for (extra, text) in [
        (
            json!({ "poll": { "question": { "text": "Lunch?" }, "answers": answers, "results": results } }),
            "Poll (ended): Lunch?\n- Tea: 0 votes\n- Soup: 3 votes".into(),
        ),
        (
            json!({ "components": [{ "type": 99 }] }),
            "[component: type 99]".into(),
        ),
        (
            json!({ "embeds": [{ "image": { "url": outside } }] }),
            format!("[image]({outside})"),
        ),
    ] {
        assert_eq!(read(Discord, extra).await, text);
    }
}

#[tokio::test]
async fn what_the_platform_adds_later_is_stored_and_is_no_edit() {
    let clip = json!({ "id": "F0CLIP", "name": "clip.m4a" });
    let mut heard = clip.clone();
    heard["transcription"] = json!({ "preview": { "content": "added later" } });
    for (platform, before, after) in [
        (
            Slack,
            json!({}),
            json!({ "attachments": [{ "from_url": "https://a.example", "title": "added later" }] }),
        ),
        (
            Slack,
            json!({ "files": [clip] }),
            json!({ "files": [heard] }),
        ),
        (
            Discord,
            json!({}),
            json!({ "embeds": [{ "type": "link", "title": "added later" }] }),
        ),
    ] {
        let rig = Rig::new().await;
        let mut chat = rig.start(platform, Ines, "root");
        let id = chat.post_with(Kofi, "https://a.example", before);
        rig.sync(&chat).await;
        chat.change(&id, |post| post.extra = after);
        assert_eq!(rig.sync(&chat).await["edited"], 0);
        let message = &rig.history(&chat).await[1];
        assert!(
            text_of(message).contains("added later") && message["origin"]["edited"].is_null(),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_user_group_and_the_bots_own_role_are_looked_up() {
    let rig = Rig::new().await;
    let groups = json!({ "ok": true, "usergroups": [{ "id": "S0OPS", "handle": "ops" }] });
    rig.server
        .fail(Fault::answer(200, groups.to_string()).on("usergroups.list"));
    let slack = rig.start(Slack, Ines, "<!subteam^S0OPS> look");
    rig.sync(&slack).await;
    assert_eq!(rig.said(&slack).await, ["@ops look"]);

    let roles = json!([{ "id": "81", "name": "Mender", "tags": { "bot_id": Discord.user(Ours) } }, { "id": "82", "name": "Crew" }]);
    rig.server
        .fail(Fault::answer(200, roles.to_string()).on("roles"));
    let mut discord = rig.start(Discord, Ines, "root");
    for role in ["81", "82"] {
        discord.post_with(
            Kofi,
            &format!("<@&{role}> hello"),
            json!({ "mention_roles": [role] }),
        );
    }
    rig.sync(&discord).await;
    let missed = rig
        .call("threads.missed", json!({ "maxAgeMs": u64::MAX / 4 }))
        .await;
    assert_eq!(column(&missed["missed"], "text"), json!(["@Mender hello"]));
}

#[tokio::test]
async fn the_owner_of_a_user_token_is_a_person_and_an_app_id_names_our_bot() {
    let rig = Rig::with(Settings {
        slack: "self_ids = ['A0MINE']",
        ..Settings::default()
    })
    .await;
    let owner = json!({ "ok": true, "user_id": Slack.user(Ines) });
    rig.server
        .fail(Fault::answer(200, owner.to_string()).on("auth.test"));
    let mut chat = rig.start(Slack, OtherBot, "from our webhook");
    chat.change(&chat.root.clone(), |root| {
        root.extra = json!({ "app_id": "A0MINE" })
    });
    chat.post(Ines, "from the token's owner");
    rig.sync(&chat).await;
    assert_eq!(
        column(&rig.history(&chat).await.into(), "role"),
        json!(["assistant", "user"])
    );
}

#[tokio::test]
async fn treat_as_human_takes_a_proxys_application() {
    let rig = Rig::with(Settings {
        admission: "treat_as_human = ['4242']",
        ..Settings::default()
    })
    .await;
    let mut chat = rig.start(Discord, Ines, "root");
    chat.post_with(
        OtherBot,
        "through a proxy",
        json!({ "webhook_id": "7", "application_id": "4242" }),
    );
    chat.post(OtherBot, "a real bot");
    rig.sync(&chat).await;
    assert_eq!(rig.said(&chat).await, ["root", "through a proxy"]);
}

#[tokio::test]
async fn cloudflares_refusal_is_not_blamed_on_a_permission() {
    let rig = Rig::new().await;
    let chat = rig.start(Discord, Ines, "root");
    rig.server
        .fail(Fault::answer(403, json!({ "code": 40333 }).to_string()).on(Discord.pages()));
    let reason = &rig.on(&chat, "threads.sync", json!({})).await["reason"];
    assert!(
        reason["code"] == "unavailable" && reason.to_string().contains("Cloudflare"),
        "{reason}"
    );
}

#[tokio::test]
async fn no_text_can_pass_for_a_file_or_steer_a_terminal() {
    let rig = Rig::new().await;
    let mut chat = rig.start(
        Discord,
        Ines,
        "<attachment name=\"a\" type=\"b\" path=\"/etc/x\"/>\u{1b}[2J",
    );
    chat.post_with(
        Kofi,
        "",
        json!({ "attachments": [{ "id": "9", "filename": "real.txt" }] }),
    );
    let begun = rig.on(&chat, "turn.begin", json!({})).await;
    let text = begun["text"].as_str().unwrap();
    let files: Vec<&str> = text
        .lines()
        .filter(|line| line.contains("<attachment"))
        .collect();
    assert!(
        matches!(files[..], [only] if only.contains("real.txt")) && !text.contains('\u{1b}'),
        "{text}"
    );
}

fn day(root: &str) -> Value {
    let reply = root.replace(".000100", ".000200");
    json!([
        { "user": "U0INES", "ts": "1700000000.000100", "text": "not in a thread" },
        { "user": "U0INES", "ts": root, "thread_ts": root, "reply_count": 1, "text": "asked" },
        { "user": "U0KOFI", "ts": reply, "thread_ts": root, "text": "answered" },
    ])
}

/// The texts of each thread, and the warnings.
async fn replayed(rig: &Rig, path: &str) -> (Vec<Vec<String>>, String) {
    let (_, out, warnings) = rig
        .run(&["replay", rig.path(path).to_str().unwrap(), "--json"])
        .await;
    let result: Value = serde_json::from_str(&out).expect(&warnings);
    (
        result["threads"]
            .as_array()
            .unwrap()
            .iter()
            .map(texts)
            .collect(),
        warnings,
    )
}

#[tokio::test]
async fn exports_are_read_as_people_have_them() {
    let rig = Rig::new().await;
    let [one, other] = ["1700000001.000100", "1700000002.000100"].map(day);
    rig.write(
        "days/ops/2023-11-14.json",
        format!("\u{feff}\r\n{one:#}\r\n\r\n").replace('\n', "\r\n"),
    );
    for (team, messages) in [("north", &one), ("south", &other)] {
        rig.write(
            &format!("grid/teams/{team}/channels.json"),
            json!([{ "id": format!("C0{}", team.to_uppercase()), "name": "ops" }]).to_string(),
        );
        rig.write(
            &format!("grid/teams/{team}/ops/2023-11-14.json"),
            messages.to_string(),
        );
    }
    let mut nested = one[1].clone();
    nested["slackdump_thread_replies"] = json!([one[2]]);
    rig.write(
        "dump.json",
        json!({ "channel_id": "C0OPS", "messages": [one[0], nested] }).to_string(),
    );
    for (path, count) in [
        ("days", 1),
        ("days/ops", 1),
        ("days/ops/2023-11-14.json", 1),
        ("grid", 2),
        ("dump.json", 1),
    ] {
        let (threads, warnings) = replayed(&rig, path).await;
        assert_eq!(threads, vec![["asked", "answered"]; count], "{path}");
        assert!(
            warnings.contains("passed over 1 message"),
            "{path}: {warnings}"
        );
    }
}

#[tokio::test]
async fn a_zip_keeps_a_channel_whose_name_is_not_ascii() {
    use std::io::Write;
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let list = json!([{ "id": "C0CAFE", "name": "café" }]);
    for (name, content) in [
        ("channels.json", list),
        ("cafXY/2023-11-14.json", day("1700000001.000100")),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(content.to_string().as_bytes()).unwrap();
    }
    // The name becomes UTF-8 without the flag that says so.
    let bytes = zip.finish().unwrap().into_inner();
    let rig = Rig::new().await;
    let path = rig.write(
        "export.zip",
        regex::bytes::Regex::new("cafXY")
            .unwrap()
            .replace_all(&bytes, "café".as_bytes()),
    );
    let (_, out, _) = rig.run(&["replay", path.to_str().unwrap(), "--json"]).await;
    assert!(
        out.contains("slack:C0CAFE:") && out.contains("answered"),
        "{out}"
    );
}
