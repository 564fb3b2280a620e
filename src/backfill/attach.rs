//! Downloads the files of messages that are already stored, and appends what became of each.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;

use super::{
    admit::Rules,
    merge::{self, Fetch, FileState},
    sync::{Run, Stop},
};
use crate::{
    channels::{FileRef, Post},
    transcript::Ledger,
};

const AT_ONCE: usize = 4;
const TIME_FOR_ONE: Duration = Duration::from_mins(10);
/// Results are stored after this many messages, so that a crash loses few downloads.
const BATCH: usize = 16;

pub(super) async fn download(run: &mut Run<'_>, posts: Vec<(Post, Fetch)>) -> Result<(), Stop> {
    for batch in posts.chunks(BATCH) {
        let (channel, files) = (run.channel.clone(), run.backfill.files.clone());
        let batch = batch.to_vec();
        let wanted = {
            let (batch, channel) = (batch.clone(), channel.clone());
            let is_wanted = move |file: &FileRef, ledger: &Ledger| {
                ledger.stored_file(&file.id).is_none() && channel.transport().file_url(file).is_ok()
            };
            let find = move |_: Rules, ledger: &Ledger| {
                let files = batch
                    .into_iter()
                    .flat_map(|(post, _)| post.files)
                    .filter(|file| is_wanted(file, ledger));
                Ok((
                    Vec::new(),
                    files
                        .map(|file| (file.id.clone(), file))
                        .collect::<HashMap<_, _>>(),
                ))
            };
            run.write(find).await?
        };
        let (folder, call) = (files.folder(), run.call);
        let fetch = |(id, file): (String, FileRef)| {
            let (channel, folder) = (&channel, &folder);
            async move {
                (
                    id,
                    channel
                        .transport()
                        .download(&file, folder, &call.within(TIME_FOR_ONE))
                        .await,
                )
            }
        };
        let downloads: Vec<_> = futures::stream::iter(wanted)
            .map(fetch)
            .buffer_unordered(AT_ONCE)
            .collect()
            .await;

        // The lock must last until the entries are written, or a purge could take a file that is about to be referred to.
        let lock = Arc::new(Mutex::new(None));
        let held = lock.clone();
        let store = move |rules: Rules, ledger: &Ledger| {
            *held.lock() = Some(files.lock()?);
            let keep = |download| files.keep(download).map_err(|error| error.to_string());
            let results: HashMap<_, _> = downloads
                .into_iter()
                .map(|(id, download)| (id, download.and_then(keep)))
                .collect();
            let state = |file: &FileRef| match results.get(&file.id) {
                Some(Ok(stored)) => FileState::Stored(stored.clone()),
                Some(Err(why)) => FileState::Unavailable(why.clone()),
                None => channel
                    .transport()
                    .file_url(file)
                    .map_or_else(FileState::Unavailable, |_| FileState::Wanted),
            };
            let completions = batch
                .into_iter()
                .flat_map(|(post, fetch)| merge::completion(rules, ledger, &post, fetch, state));
            Ok((completions.collect(), ()))
        };
        run.write(store).await?;
        drop(lock);
    }
    Ok(())
}
