//! Keeps this daemon on the roster of a shared store, and takes the accounts that nobody holds.

use std::{net::SocketAddr, sync::mpsc, time::Duration};

use crate::{
    api::Threadmend,
    error::{Error, Result},
    roster::Member,
    server::new_secret,
};

const RENEW_EVERY: Duration = Duration::from_secs(1);

/// The renewals end when this is dropped.
pub struct Membership {
    _stop: mpsc::Sender<()>,
}

/// None if the store takes only one daemon. It blocks.
pub fn join(threadmend: &Threadmend, address: SocketAddr) -> Result<Option<Membership>> {
    let advertised = threadmend.config().server.advertise.clone();
    let is_unreachable = advertised.is_none() && address.ip().is_unspecified();
    let us = Member {
        id: uuid::Uuid::new_v4().simple().to_string(),
        url: advertised.unwrap_or_else(|| format!("http://{address}")),
        secret: new_secret().into(),
    };
    if !threadmend.parts.accounts.holders.join(us) {
        return Ok(None);
    }
    if is_unreachable {
        return Err(Error::invalid(format!(
            "the store's other daemons cannot reach this one at {address}; set advertise under [server], \
             or THREADMEND_ADVERTISE, to a URL such as http://10.0.0.7:{}",
            address.port()
        )));
    }
    renew(threadmend)?;
    let (threadmend, (stop, stopped)) = (threadmend.clone(), mpsc::channel());
    // It has a thread of its own, so that a busy daemon is not taken for dead.
    let keep_renewing = move || {
        let mut was_failing = false;
        while stopped.recv_timeout(RENEW_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
            let renewed = renew(&threadmend);
            match (&renewed, was_failing) {
                (Err(error), false) => {
                    tracing::error!("calls fail until the store is back: {error}")
                }
                (Ok(()), true) => tracing::info!("the store is back"),
                _ => {}
            }
            was_failing = renewed.is_err();
        }
    };
    std::thread::Builder::new()
        .spawn(keep_renewing)
        .map_err(Error::unexpected)?;
    Ok(Some(Membership { _stop: stop }))
}

fn renew(threadmend: &Threadmend) -> Result<()> {
    let accounts = &threadmend.parts.accounts;
    let wanted: Vec<String> = accounts
        .in_use()
        .iter()
        .map(|source| source.account().label())
        .collect();
    accounts.holders.renew(&wanted)
}
