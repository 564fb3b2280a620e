//! What all accounts share.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use reqwest::{Client, redirect};
use tokio::sync::Semaphore;

use super::transport::deepest_cause;
use crate::{cache::Cache, metrics::Metrics};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS_PER_HOST: usize = 32;
/// The requests under way at once, over all accounts. Each takes a file descriptor, so further ones
/// wait.
const MOST_REQUESTS: usize = 192;
/// The same for downloads, which take two descriptors each.
pub const MOST_DOWNLOADS: usize = 48;

pub struct SharedByAccounts {
    pub cache: Arc<Cache>,
    pub metrics: Arc<Metrics>,
    pub(super) requests: Semaphore,
    pub(super) downloads: Arc<Semaphore>,
    /// One pool of connections serves any number of accounts.
    client: OnceLock<Result<Client, String>>,
    /// For accounts on loopback. It uses no proxy.
    loopback_client: OnceLock<Result<Client, String>>,
    /// For `http:` on loopback. It loads no certificates, which saves a command some milliseconds.
    plain_client: OnceLock<Result<Client, String>>,
}

impl SharedByAccounts {
    pub fn new(cache: Arc<Cache>, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self {
            cache,
            metrics,
            requests: Semaphore::new(MOST_REQUESTS),
            downloads: Arc::new(Semaphore::new(MOST_DOWNLOADS)),
            client: OnceLock::new(),
            loopback_client: OnceLock::new(),
            plain_client: OnceLock::new(),
        })
    }

    /// No client follows a redirect, so a token goes only where we send it.
    pub(super) fn client(&self, is_loopback: bool, url: &str) -> &Result<Client, String> {
        let builder = || {
            Client::builder()
                .redirect(redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_max_idle_per_host(IDLE_CONNECTIONS_PER_HOST)
                .user_agent(concat!("threadmend/", env!("CARGO_PKG_VERSION")))
        };
        match is_loopback {
            true if url.starts_with("http:") => self.plain_client.get_or_init(|| {
                builder()
                    .no_proxy()
                    .tls_built_in_root_certs(false)
                    .build()
                    .map_err(deepest_cause)
            }),
            true => self
                .loopback_client
                .get_or_init(|| builder().no_proxy().build().map_err(deepest_cause)),
            false => self
                .client
                .get_or_init(|| builder().build().map_err(deepest_cause)),
        }
    }
}
