//! Keeps disk and CPU work off the async runtime.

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
