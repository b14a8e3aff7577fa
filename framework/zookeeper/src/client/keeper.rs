//! Going from server to server, for as long as the client lives.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tickwire::future::{sleep, spawn_blocking};
use tickwire::net::{self, Address};
use tickwire::time::{Backoff, Instant};
use tickwire::{Client, Error, ErrorKind, Promise, Result, random};

use super::{Shared, connection, protocol};

/// A connection that lasts this long starts the backoff afresh.
const STABLE: Duration = Duration::from_secs(1);

/// However it ends, even unstarted, it stops the client.
struct Keeper {
    shared: Arc<Shared>,
    /// The rounds of all servers since a connection last held.
    rounds: u64,
}

struct Server {
    address: Address,
    /// What the last look-up that worked has found.
    known: Vec<SocketAddr>,
}

pub(super) fn start(shared: &Arc<Shared>) -> Promise<()> {
    let mut keeper = Keeper { shared: shared.clone(), rounds: 0 };
    shared.home.spawn(async move {
        let cause = keeper.run().await;
        keeper.shared.stop(cause);
    })
}

impl Keeper {
    async fn run(&mut self) -> Error {
        let backoff = Backoff::exponential(Duration::from_millis(50), STABLE).jitter(0.5);
        let addresses = self.shared.settings.servers.iter().cloned();
        let mut servers: Vec<_> =
            addresses.map(|address| Server { address, known: vec![] }).collect();
        shuffle(&mut servers);
        loop {
            for server in &mut servers {
                if let Err(end) = self.visit(server).await {
                    return end;
                }
            }
            sleep(backoff.delay(self.rounds).unwrap_or(STABLE)).await;
            self.rounds += 1;
        }
    }

    /// Uses each of a server's addresses for as long as it works. An error ends the client.
    async fn visit(&mut self, server: &mut Server) -> Result<()> {
        if let Err(error) = server.look_up(self.patience()).await
            && server.known.is_empty()
        {
            return self.lost(error);
        }
        for &address in &server.known {
            let cause = self.connect_and_serve(address).await.err();
            self.lost(cause.unwrap_or_else(protocol::closed))?;
        }
        Ok(())
    }

    async fn connect_and_serve(&mut self, address: SocketAddr) -> Result<()> {
        let (shared, patience) = (self.shared.clone(), self.patience());
        let (home, start) = (&self.shared.home, Instant::now());
        // The group is held only for this call, or it could never lose its last handle.
        let connect = Client::builder(&home.group().ok_or_else(protocol::closed)?)
            .connect_timeout(patience)
            .connect_with(home, address, move |p| connection::stages(p, shared, start + patience));
        let ending = connect.await?.closed().await;
        let timed_out = ending.as_ref().is_err_and(|it| it.kind() == ErrorKind::TimedOut);
        if ending.is_ok() || start.elapsed() >= STABLE && !timed_out {
            self.rounds = 0;
        }
        ending.map_err(|error| error.context(address))
    }

    fn lost(&self, cause: Error) -> Result<()> {
        let is_ending = self.shared.update(|protocol| {
            protocol.lost(cause.clone());
            protocol.is_ending()
        });
        let is_hopeless = matches!(cause.kind(), ErrorKind::Shutdown | ErrorKind::InvalidInput);
        if is_ending || is_hopeless { Err(cause) } else { Ok(()) }
    }

    /// How long one server may take, so that a silent one does not use up the session's time.
    fn patience(&self) -> Duration {
        let timeout = self.shared.update(|protocol| protocol.timeout());
        (timeout / self.shared.settings.servers.len().max(3) as u32).max(Duration::from_secs(1))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.shared.stop(protocol::closed());
    }
}

impl Server {
    async fn look_up(&mut self, patience: Duration) -> Result<()> {
        if self.address.host_name().is_none() && !self.known.is_empty() {
            return Ok(());
        }
        let address = self.address.clone();
        let lookup = spawn_blocking(move || net::resolve(address));
        // With nothing to fall back on, a slow answer is better than none.
        self.known =
            if self.known.is_empty() { lookup } else { lookup.timeout(patience) }.await??;
        shuffle(&mut self.known);
        Ok(())
    }
}

/// Spreads clients over the servers.
fn shuffle<T>(items: &mut [T]) {
    for last in (1..items.len()).rev() {
        items.swap(last, random::below(last as u64 + 1) as usize);
    }
}
