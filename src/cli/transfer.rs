//! `export` and `import`. All of it blocks.

use std::path::Path;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::output::Report;
use crate::{
    api::{Threadmend, transfer},
    core::text::count,
    daemon,
    error::{Error, IoContext, Result},
    transcript::{DataFolder, Storage},
};

pub fn export(threadmend: &Threadmend, folder: &Path) -> Result<Report> {
    copy(&*threadmend.parts.storage, &unused(folder)?)
}

pub fn import(threadmend: &Threadmend, folder: &Path) -> Result<Report> {
    let holders = &threadmend.parts.accounts.holders;
    holders.renew(&[])?;
    if daemon::is_running(&threadmend.config().data_dir)
        || !holders.assignments().members.is_empty()
    {
        return Err(in_use(threadmend.parts.storage.name()));
    }
    copy(&unused(folder)?, &*threadmend.parts.storage)
}

fn in_use(store: impl std::fmt::Display) -> Error {
    Error::conflict(format!("a daemon is running on {store}; stop it first"))
}

fn unused(folder: &Path) -> Result<DataFolder> {
    if daemon::is_running(folder) {
        return Err(in_use(folder.display()));
    }
    Ok(DataFolder::new(
        &std::path::absolute(folder).cannot("resolve", folder)?,
    ))
}

/// The bar draws itself only on a terminal.
fn copy(from: &dyn Storage, to: &dyn Storage) -> Result<Report> {
    let style = ProgressStyle::with_template("{spinner} {wide_bar} {bytes}/{total_bytes}");
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let copied = transfer::copy(from, to, &|done, all| {
        bar.inc(done);
        bar.set_length(all.max(bar.position()));
    });
    bar.finish_and_clear();
    let copied = copied?;
    let text = format!(
        "Copied {}, {}, to {}.\n",
        count(copied.files, "file"),
        HumanBytes(copied.bytes),
        to.name()
    );
    Ok(Report::new(&copied, text))
}
