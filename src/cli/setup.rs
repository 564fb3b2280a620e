//! `init`, `doctor`, `link`, `completions` and `man`.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_mangen::Man;
use serde_json::json;

use super::{
    args::Cli,
    client::{Client, Remote},
    output::{BAD, BOLD, GOOD, Report, styled},
};
use crate::{
    api::doctor::Diagnosis,
    config::{self, Config, Env},
    core::text::printable_line,
    disk,
    error::{Error, Result},
    platforms::Outcome,
};

pub fn init(chosen: Option<PathBuf>) -> Result<Report> {
    let flag = chosen
        .as_ref()
        .map(|path| format!(" --config {}", path.display()))
        .unwrap_or_default();
    let path = chosen.or_else(|| Some(Config::default_path(&Env::of_process())?.path));
    let path =
        path.ok_or_else(|| Error::invalid("there is no config folder; name a file with --config"))?;
    if path.exists() {
        return Err(Error::conflict(format!(
            "{} exists and is left as it is; edit it, or name another file with --config",
            path.display()
        )));
    }
    disk::replace_file(&path, config::EXAMPLE.as_bytes())?;
    let text = format!(
        "Wrote {}. Next:\n  \
         1. Set SLACK_BOT_TOKEN or DISCORD_BOT_TOKEN to your bot's token.\n     \
         For Matrix, set MATRIX_ACCESS_TOKEN, and base_url under [[matrix]] in the file.\n  \
         2. To follow whole channels, list them as `channels` in the file.\n  \
         3. Check the set-up:  threadmend doctor{flag}\n  \
         4. Start the daemon:  threadmend run{flag}\n",
        path.display()
    );
    Ok(Report::new(&json!({ "path": path }), text))
}

pub async fn link(daemon: &Remote) -> Result<Report> {
    let link = daemon.sign_in_link().await?;
    Ok(Report::new(
        &json!({ "link": link }),
        format!("{}\n", printable_line(&link)),
    ))
}

pub async fn doctor(client: &Client) -> Result<Report> {
    let diagnosis: Diagnosis = client.call("setup.check", json!({})).await?;
    let mut text = String::new();
    for check in &diagnosis.checks {
        text += &(styled(BOLD, &check.subject) + "\n");
        for finding in &check.findings {
            let mark = match finding.outcome {
                Outcome::Fine => styled(GOOD, "ok   "),
                Outcome::Note => styled(BOLD, "note "),
                Outcome::Skipped => styled(BOLD, "skip "),
                Outcome::Wrong => styled(BAD, "WRONG"),
            };
            text += &format!("  {mark} {}\n", printable_line(&finding.message));
        }
    }
    Ok(Report::new(&diagnosis, text).succeeded(diagnosis.ok))
}

pub fn completions(shell: clap_complete::Shell) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "threadmend", &mut script);
    Report::text(String::from_utf8_lossy(&script).into_owned())
}

/// One page, with a section for each command.
pub fn man_page() -> Result<Report> {
    let render = || -> std::io::Result<Vec<u8>> {
        let (mut page, main) = (Vec::new(), Man::new(Cli::command()));
        main.render_title(&mut page)?;
        main.render_name_section(&mut page)?;
        main.render_synopsis_section(&mut page)?;
        main.render_options_section(&mut page)?;
        for command in Cli::command().get_subcommands() {
            let (man, mut sections) = (
                Man::new(
                    command
                        .clone()
                        .bin_name(format!("threadmend {}", command.get_name())),
                ),
                Vec::new(),
            );
            man.render_synopsis_section(&mut sections)?;
            man.render_description_section(&mut sections)?;
            man.render_options_section(&mut sections)?;
            man.render_extra_section(&mut sections)?;
            page.extend(
                format!(".SH \"THREADMEND {}\"\n", command.get_name().to_uppercase()).bytes(),
            );
            page.extend(
                String::from_utf8_lossy(&sections)
                    .lines()
                    .flat_map(|line| [if line.starts_with(".SH") { ".PP" } else { line }, "\n"])
                    .collect::<String>()
                    .bytes(),
            );
        }
        Ok(page)
    };
    Ok(Report::text(
        String::from_utf8_lossy(&render().map_err(Error::unexpected)?).into_owned(),
    ))
}
