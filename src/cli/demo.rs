//! `demo`.

use std::net::SocketAddr;

use secrecy::ExposeSecret;
use serde_json::json;

use super::{
    output::{self, BOLD, Report, styled},
    threads::verdict_style,
};
use crate::{
    api::Threadmend,
    core::Verdict,
    core::text::count,
    daemon,
    error::Result,
    platforms,
    replay::demo::{Demo, Story},
    server::Tokens,
};

pub async fn demo(serve_at: Option<SocketAddr>, as_json: bool) -> Result<Report> {
    let mut demo = Demo::new().await?;
    let story = demo.tell().await?;
    let Some(listen) = serve_at else {
        return Ok(Report::new(&story, narrate(&story)).succeeded(story.history_is_same));
    };
    demo.furnish().await?;
    demo.config.server.listen = listen;
    // The page shows the quota, which a replay has none of.
    for account in &mut demo.config.accounts {
        account.config.requests_per_minute = platforms::require(account.config.dialect.key)?
            .profile()
            .requests_per_minute;
    }
    let announce = |address, tokens: &Tokens| {
        // It guards only the demo's made-up threads, and dies with them.
        let (url, token) = (format!("http://{address}/"), tokens.read.expose_secret());
        let text = format!(
            "Open {url} and sign in with this token:\n{token}\nCtrl-C stops the demo and removes its data.\n"
        );
        Report::new(&json!({ "url": url, "token": token }), text)
            .print(as_json)
            .ok();
    };
    daemon::run(
        Threadmend::new(demo.config.clone()),
        daemon::Launcher::Operator,
        announce,
    )
    .await
    .map(|()| Report::nothing().and_then_remove(demo.scratch))
}

fn narrate(story: &Story) -> String {
    let rows = story.first_sight.messages.iter().map(|row| {
        let fate = if row.verdict == Verdict::Adopt {
            "adopted"
        } else {
            "left out"
        };
        (
            verdict_style(row.verdict),
            [
                row.author.name.clone(),
                row.preview.clone(),
                format!("{fate}: {}", row.why),
            ],
        )
    });
    let indent = |text: &str| {
        text.lines()
            .map(|line| format!("   {line}\n"))
            .collect::<String>()
    };
    let step = |text: &str| styled(BOLD, text) + "\n";
    let (pages, messages) = (
        count(story.pages_after_restart, "page"),
        count(story.history_len, "message"),
    );
    let sameness = if story.history_is_same {
        "the same"
    } else {
        "DIFFERENT"
    };
    [
        step("1. The bot, Mender, starts a Slack thread by itself, and later answers in it."),
        indent(&output::table(["AUTHOR", "MESSAGE", "VERDICT"], rows)),
        "\n".into(),
        step("2. It goes down, people keep talking, and it restarts when Kofi asks what is left to do."),
        indent(&format!("turn.begin read {pages} and gives the model:\n\n{}", story.recovered)),
        "\n".into(),
        step("3. A bot with no store of its own asks for the whole conversation instead."),
        indent(&output::conversation(&story.conversation)),
        "\n".into(),
        step("4. The cache is deleted, and the thread is read again from its start."),
        indent(&format!("Adopted: {}. The history is {sameness}: {messages}.", story.adopted_without_cache)),
        "\nNext: `threadmend demo --serve` shows the web page, and `threadmend init` sets up your own bot.\n".into(),
    ]
    .concat()
}
