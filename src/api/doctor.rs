//! Checks each account, the data folder and the cache.

use std::{os::unix::fs::PermissionsExt, time::Duration};

use serde::Serialize;

use super::Threadmend;
use crate::{
    channels::{Call, Finding, Priority},
    disk,
    error::{IoContext, Result},
};

#[derive(Serialize)]
pub struct Diagnosis {
    pub ok: bool,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub subject: String,
    pub findings: Vec<Finding>,
}

impl Threadmend {
    pub(crate) async fn doctor(&self) -> Diagnosis {
        let threads = self.backfill.store.look(|catalog| {
            catalog
                .all_active()
                .map(|file| file.header.thread.clone())
                .collect::<Vec<_>>()
        });
        let threads = threads.await.unwrap_or_default();
        let mut checks = Vec::new();
        for channel in self
            .backfill
            .channels
            .all()
            .iter()
            .filter(|channel| channel.transport().is_in_use())
        {
            let account = channel.account();
            let own = threads.iter().filter(|thread| {
                thread.platform() == account.platform && *thread.account == account.name
            });
            let call = Call::new(Priority::Waiting, Duration::from_mins(5));
            checks.push(Check {
                subject: account.label(),
                findings: channel
                    .examine(own.max_by_key(|thread| thread.root), &call)
                    .await,
            });
        }
        if checks.is_empty() {
            let finding = Finding::wrong(
                "there is no account; set SLACK_BOT_TOKEN or DISCORD_BOT_TOKEN, or run `threadmend init`",
            );
            checks.push(Check {
                subject: "accounts".into(),
                findings: vec![finding],
            });
        }
        let findings = self
            .read(Self::examine_data_folder)
            .await
            .unwrap_or_else(|error| vec![Finding::wrong(error.to_string())]);
        checks.push(Check {
            subject: "data folder".into(),
            findings,
        });
        let cache = &self.backfill.cache;
        let finding = match cache.check().await {
            Ok(()) => Finding::fine(format!("{} is sound", cache.path().display())),
            Err(error) => Finding::wrong(format!(
                "{error}; stop threadmend and delete the cache folder, which loses nothing"
            )),
        };
        checks.push(Check {
            subject: "cache".into(),
            findings: vec![finding],
        });
        Diagnosis {
            ok: checks
                .iter()
                .flat_map(|check| &check.findings)
                .all(|finding| finding.ok),
            checks,
        }
    }

    fn examine_data_folder(&self) -> Result<Vec<Finding>> {
        let (folder, store) = (&self.config().data_dir, &self.backfill.store);
        for folder in [folder.as_path(), store.folder()] {
            disk::create_folder(folder)?;
            let probe = tempfile::tempfile_in(folder).cannot("write in", folder)?;
            disk::write(&probe, folder, b"probe").and_then(|()| disk::sync(&probe, folder))?;
        }
        let (sessions, troubles) =
            store.catalog(|catalog| (catalog.all_active().count(), catalog.troubles()))?;
        let mut findings = vec![Finding::fine(format!(
            "{} is writable, and has {sessions} active session(s)",
            folder.display()
        ))];
        if store
            .folder()
            .metadata()
            .cannot("read", store.folder())?
            .permissions()
            .mode()
            & 0o077
            != 0
        {
            findings.push(Finding::wrong(format!(
                "others may read the transcripts; run chmod 700 {}",
                store.folder().display()
            )));
        }
        findings.extend(troubles.into_iter().map(Finding::wrong));
        Ok(findings)
    }
}
