//! Keeps disk and CPU work off the async runtime.

use std::{panic::resume_unwind, thread::ScopedJoinHandle};

use crate::error::{Error, Result};

/// Work on fewer bytes than this takes less time than handing it to another thread.
const SMALL_BYTES: usize = 64 << 10;

/// Runs `work` on a thread that may block, inside the caller's tracing span.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    let done = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    done.map_err(Error::unexpected)?
}

/// [`blocking`], for work whose time grows with a number of bytes.
pub async fn blocking_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= SMALL_BYTES {
        work()
    } else {
        blocking(work).await
    }
}

/// Maps a list on threads of its own, each of which gets at least `least_each` items.
///
/// Use it in place of rayon while holding a lock, or for work that takes one. Rayon's few threads
/// are shared, and if they all wait for a lock whose holder waits for them, the process hangs.
pub fn map_on_threads<T: Sync, U: Send>(
    items: &[T],
    least_each: usize,
    map: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let threads = (items.len() / least_each).clamp(1, rayon::current_num_threads());
    let mut shares = items.chunks(items.len().div_ceil(threads).max(1));
    let map_share = &|share: &[T]| share.iter().map(&map).collect::<Vec<U>>();
    std::thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares
            .map(|share| scope.spawn(move || map_share(share)))
            .collect();
        let mut mapped = map_share(own);
        mapped.extend(others.into_iter().flat_map(joined));
        mapped
    })
}

/// A thread's result. Its panic becomes the caller's.
pub fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_any_length_is_mapped_whole_and_in_order() {
        for len in 0..20 {
            let numbers: Vec<usize> = (0..len).collect();
            assert_eq!(map_on_threads(&numbers, 2, |&number| number), numbers);
        }
    }
}
