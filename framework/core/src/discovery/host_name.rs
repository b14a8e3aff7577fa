//! The addresses behind a name.

use std::time::Duration;

use super::{Following, Observer, Source, Update};
use crate::future::{sleep, spawn_blocking};
use crate::net::Address;
use crate::time::Backoff;
use crate::{Error, ErrorKind, EventLoop, Promise, Result};

/// A [`Source`] whose members are the addresses of a host name, looked up from time to time.
///
/// After a look-up that fails, the last list stands, and the next look-up comes sooner. A numeric
/// address is a list of one. TLS to a member asks for the name and verifies it, not the address.
#[derive(Clone, Debug)]
#[must_use]
pub struct HostName {
    address: Address,
    refresh: Duration,
}

struct CancelOnDrop(Promise<()>);

impl HostName {
    /// A source of the addresses of `"HOST:PORT"`.
    pub fn new(address: impl Into<Address>) -> Self {
        Self { address: address.into(), refresh: Duration::from_secs(30) }
    }

    /// The time from the end of one look-up to the next. 30 s by default, since the system's
    /// resolver does not say how long a record lives.
    pub fn refresh(self, refresh: Duration) -> Self {
        Self { refresh, ..self }
    }

    async fn keep_looking(self, mut observer: Observer) {
        let retries = Backoff::exponential(Duration::from_millis(250), self.refresh);
        let mut failures = 0;
        loop {
            let address = self.address.clone();
            let pause = match spawn_blocking(move || address.members()).await.flatten() {
                Ok(members) => {
                    observer(Update::Members(members));
                    failures = 0;
                    None
                }
                Err(error) => {
                    observer(Update::Unreachable(error));
                    failures += 1;
                    retries.delay(failures - 1)
                }
            };
            sleep(pause.unwrap_or(self.refresh)).await;
        }
    }
}

impl Source for HostName {
    fn follow(&self, event_loop: &EventLoop, mut observer: Observer) -> Result<Following> {
        if self.refresh.is_zero() {
            return Err(Error::new(ErrorKind::InvalidInput, "refresh cannot be zero"));
        }
        if self.address.host_name().is_none() {
            observer(Update::Members(self.address.members()?));
            return Ok(Following::new(()));
        }
        let looking = event_loop.spawn(self.clone().keep_looking(observer));
        looking.cause().map_or_else(|| Ok(Following::new(CancelOnDrop(looking))), Err)
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
