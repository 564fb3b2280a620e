//! Finds what needs a person: in the settings, the accounts, the data folder and the cache.

use std::{cmp::Reverse, collections::HashSet, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Threadmend, erasure::NoParams};
use crate::{
    clock,
    core::{
        ThreadRef,
        text::{count, quoted},
    },
    disk,
    error::{Error, Result},
    http::{Context, Priority},
    platforms::{self, Finding, Source},
    transcript::SessionFile,
};

const TIME_FOR_AN_ACCOUNT: Duration = Duration::from_mins(5);
/// Of each kind of trouble, this many cases are named.
const MOST_NAMED: usize = 10;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub ok: bool,
    pub checks: Vec<Check>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub subject: String,
    pub findings: Vec<Finding>,
}

impl Check {
    fn new(subject: &str, findings: Result<Vec<Finding>>) -> Self {
        let findings = findings.unwrap_or_else(|error| vec![Finding::wrong(error.to_string())]);
        Self {
            subject: subject.into(),
            findings,
        }
    }
}

impl Threadmend {
    pub(crate) async fn doctor(&self, _: NoParams) -> Result<Diagnosis> {
        let idle = self
            .config()
            .idle_settings()
            .into_iter()
            .map(Finding::wrong)
            .collect();
        let mut checks = vec![Check::new("settings", Ok(idle))];
        if let Err(error) = self.catch_up().await {
            checks.push(Check::new("accounts", Err(error)));
        }
        for (name, error) in self.parts.accounts.broken() {
            checks.push(Check::new(&name.to_string(), Err(error)));
        }
        for source in self.parts.accounts.in_use() {
            checks.push(Check::new(
                &source.account().label(),
                Ok(self.examine_account(&*source).await),
            ));
        }
        if self.parts.accounts.in_use().is_empty() {
            let variables = platforms::each(|platform| platform.profile().token_env, " or ");
            let advice = format!("there is no account; set {variables}, or run `threadmend init`");
            checks.push(Check::new("accounts", Err(Error::invalid(advice))));
        }
        checks.push(Check::new(
            "data folder",
            self.blocking(Self::examine_data_folder).await,
        ));
        checks.push(Check::new("daemons", Ok(self.examine_daemons().await)));
        checks.push(Check::new(
            "threads",
            self.blocking(Self::examine_threads).await,
        ));
        checks.push(Check::new(
            "cache",
            self.blocking(Self::examine_cache).await,
        ));
        checks.retain(|check| !check.findings.is_empty());
        let mut findings = checks.iter().flat_map(|check| &check.findings);
        Ok(Diagnosis {
            ok: findings.all(|finding| finding.ok),
            checks,
        })
    }

    async fn examine_account(&self, source: &dyn Source) -> Vec<Finding> {
        // The check of the data folder reports it if this fails.
        let files = self
            .parts
            .store
            .look(|catalog| catalog.all_active().cloned().collect::<Vec<_>>())
            .await;
        let mut files = files.unwrap_or_default();
        files.sort_by_key(|file| Reverse(file.header.created()));
        let threads: Vec<ThreadRef> = files
            .iter()
            .map(|file| file.header.thread.clone())
            .filter(|thread| source.account().owns(thread))
            .collect();
        let cx = Context::new(Priority::Waiting, TIME_FOR_AN_ACCOUNT);
        let mut findings = source.examine(&threads, &cx).await;
        // A token that is refused has its finding already, and is not tried again.
        if findings.first().is_some_and(|signed_in| signed_in.ok)
            && let Ok(identity) = source.identity(&cx).await
        {
            let admission = &self.config().admission;
            for (key, ids) in [
                ("allow_bots", &admission.allow_bots),
                ("treat_as_human", &admission.treat_as_human),
            ] {
                let ours = ids.iter().filter(|id| identity.has(id));
                findings.extend(ours.map(|id| Finding::wrong(format!("admission.{key} names {id}, which is our own bot, and no setting admits that; remove it, and see ownPosts"))));
            }
        }
        findings
    }

    async fn examine_daemons(&self) -> Vec<Finding> {
        let assignments = self.parts.accounts.holders.assignments();
        let mut findings = Vec::new();
        for member in &assignments.members {
            let held = assignments
                .holdings
                .iter()
                .filter(|(_, holding)| holding.member.id == member.id);
            let held: Vec<&str> = held.map(|(account, _)| account.as_str()).collect();
            let named = held[..held.len().min(MOST_NAMED)].join(", ");
            findings.push(match self.reach(member).await {
                Ok(()) => Finding::fine(
                    format!(
                        "{} holds {}: {named}",
                        member.url,
                        count(held.len(), "account")
                    )
                    .trim_end_matches([':', ' ']),
                ),
                Err(error) => Finding::wrong(error.to_string()),
            });
        }
        findings
    }

    fn examine_data_folder(&self) -> Result<Vec<Finding>> {
        let (folder, store) = (&self.config().data_dir, &self.parts.store);
        disk::probe(folder)?;
        let mut troubles = store.examine()?;
        self.parts.eraser.erasures()?;
        let (sessions, files) = store.catalog(|catalog| {
            troubles.extend(catalog.unusable().map(|(_, error)| error.to_string()));
            let foreign = catalog.foreign().iter().map(|name| store.path_of(name));
            troubles.extend(foreign.map(|path| {
                format!(
                    "{} is not one of our transcripts; move it away",
                    path.display()
                )
            }));
            (
                catalog.all_active().count(),
                catalog
                    .families()
                    .flatten()
                    .cloned()
                    .collect::<Vec<Arc<SessionFile>>>(),
            )
        })?;
        troubles.extend(files.iter().filter_map(|file| self.trouble_in(file)));
        let fine = Finding::fine(format!(
            "{} is writable, and has {sessions} active session(s)",
            self.parts.storage.name()
        ));
        Ok([fine].into_iter().chain(first_few(troubles)).collect())
    }

    fn trouble_in(&self, file: &SessionFile) -> Option<String> {
        match self.parts.store.open_file(file) {
            Err(error) => Some(error.to_string()),
            Ok(session) => (session.damaged_lines() > 0).then(|| {
                let (path, count) = (session.path().display(), session.damaged_lines());
                format!("{path} has {count} damaged line(s), which are skipped; mend or remove them, or restore it from a backup")
            }),
        }
    }

    /// The sessions whose last sync failed for a cause that will not pass by itself.
    fn examine_threads(&self) -> Result<Vec<Finding>> {
        let files: Vec<Arc<SessionFile>> = self
            .parts
            .store
            .catalog(|catalog| catalog.all_active().cloned().collect())?;
        let followed_since =
            clock::now() - crate::core::time::millis(self.config().sync.follow_for);
        let mut troubles = Vec::new();
        let mut missing_accounts = HashSet::new();
        let headers = files.iter().map(|file| &file.header);
        let syncs = self
            .syncer
            .last_syncs(headers.clone().map(|header| header.id.as_str()));
        for (header, last) in headers.zip(syncs) {
            if let Err(error) = self.parts.accounts.of(&header.thread) {
                if missing_accounts.insert(error.to_string()) {
                    troubles.push(format!("{} cannot be synced: {error}", header.thread));
                }
                continue;
            }
            let Some(last) = last.filter(|last| last.active_at >= followed_since) else {
                continue;
            };
            if let Some(reason) = last
                .reason
                .as_ref()
                .filter(|reason| !reason.code.is_passing() || last.failures > 3)
            {
                let (key, since) = (
                    quoted(header.session_key.as_str()),
                    clock::local_minute(last.failing_since.unwrap_or(last.synced_at)),
                );
                troubles.push(format!("the session {key} has failed since {since}: {reason}; sync it once that is mended, or delete it"));
            }
        }
        troubles.sort();
        Ok(first_few(troubles).collect())
    }

    fn examine_cache(&self) -> Result<Vec<Finding>> {
        let cache = &self.parts.cache;
        Ok(vec![match cache.check() {
            Ok(()) => Finding::fine(format!("{} is sound", cache.path().display())),
            Err(error) => Finding::wrong(format!(
                "{error}; stop threadmend and delete the cache folder, which loses nothing"
            )),
        }])
    }
}

fn first_few(troubles: Vec<String>) -> impl Iterator<Item = Finding> {
    let rest = troubles
        .len()
        .checked_sub(MOST_NAMED)
        .filter(|&rest| rest > 0);
    troubles
        .into_iter()
        .take(MOST_NAMED)
        .chain(rest.map(|rest| format!("and {rest} more")))
        .map(Finding::wrong)
}
