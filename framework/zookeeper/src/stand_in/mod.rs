//! Servers that speak ZooKeeper's protocol, for tests and simulations.
//!
//! An [`Ensemble`] stands for the servers' disks and for their agreement on the order of writes,
//! which is why they must share a process or a simulation. Everything else goes over the network,
//! so each server can be a simulated host that crashes, pauses or is cut off.
//!
//! ```
//! use tickwire_zookeeper::stand_in::Ensemble;
//! use tickwire_zookeeper::{Mode, ZooKeeper};
//!
//! let ensemble = Ensemble::new("127.0.0.1:0")?;
//! let _server = ensemble.start(0)?;
//! let group = tickwire::EventLoopGroup::new(1)?;
//! let zookeeper = ZooKeeper::builder(&ensemble.connect_string()).start(&group)?;
//! zookeeper.create("/motto", "hello", Mode::Ephemeral).wait()?;
//! assert_eq!(ensemble.children("/"), ["motto", "zookeeper"]);
//! # Ok::<(), tickwire::Error>(())
//! ```
//!
//! | Modelled | Left out |
//! |---|---|
//! | The operations of this crate's client, with watches and digest credentials | Transactions, containers, persistent watches, other access schemes, quotas |
//! | Sessions that move and expire; a new leader gives each its whole timeout again | Read-only mode, observers, reconfiguration |
//! | Elections. A server with no leader hangs up, and so does one that is behind its client | The loss of a write that a leader has taken |
//! | Followers whose reads lag | A write's wait for the quorum: a server takes writes until it notices that it is cut off |

mod expiry;
mod ledger;
mod quorum;
mod replica;
mod requests;
mod server;
mod tree;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use ledger::SharedLedger;
pub use server::StandIn;
use tickwire::bytes::Bytes;
use tickwire::net::Address;
use tickwire::{Error, ErrorKind, Result, thread};
use tree::{Change, Tree};

use crate::SessionId;
use crate::connect_string::ConnectString;

/// The servers of one stand-in ensemble, and all that they store. Clones share it.
///
/// A test can look at what is stored, and tamper with it, from anywhere and in no simulated time.
#[derive(Clone)]
pub struct Ensemble {
    addresses: Arc<[Address]>,
    ledger: SharedLedger,
    tick: Duration,
    session_timeouts: RangeInclusive<Duration>,
}

/// An [`Ensemble`]'s nodes and sessions at one moment.
#[derive(Clone)]
pub struct Backup(Tree);

impl Ensemble {
    /// An empty ensemble with a server for each of `addresses`, as in `zk1:2181,zk2:2181,zk3:2181`.
    /// None is running yet. A server with port 0 keeps the port of its first start.
    pub fn new(addresses: &str) -> Result<Self> {
        let ConnectString { servers, chroot } = ConnectString::parse(addresses)?;
        if !chroot.is_empty() || servers.len() > 255 {
            let message = "an ensemble has up to 255 addresses, and no chroot";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self {
            ledger: SharedLedger::new(servers.len()),
            addresses: servers.into(),
            tick: Duration::from_millis(250),
            session_timeouts: Duration::from_millis(500)..=Duration::from_secs(40),
        })
    }

    /// How often servers signal to each other and look for expired sessions. One that is silent for
    /// six ticks counts as gone. 250 ms by default.
    #[must_use]
    pub fn tick(self, tick: Duration) -> Self {
        Self { tick, ..self }
    }

    /// The session timeouts that are granted. From 500 ms to 40 s by default.
    #[must_use]
    pub fn session_timeouts(self, session_timeouts: RangeInclusive<Duration>) -> Self {
        Self { session_timeouts, ..self }
    }

    /// Starts server number `index`, from zero, on a thread of its own. It blocks until it listens.
    pub fn start(&self, index: usize) -> Result<StandIn> {
        self.check(index)?;
        StandIn::start(self, index)
    }

    /// Runs server number `index` for ever, as the `main` of a simulated host. A start that fails,
    /// as a look-up can under chaos, is logged and tried again.
    pub fn run(&self, index: usize) -> Result<()> {
        self.check(index)?;
        loop {
            match StandIn::start(self, index) {
                Ok(server) => return server.wait(),
                Err(error) => tracing::warn!("the stand-in ZooKeeper cannot start: {error}"),
            }
            thread::sleep(self.tick);
        }
    }

    /// What to give a client.
    pub fn connect_string(&self) -> String {
        let addresses = (0..self.addresses.len()).map(|index| self.address(index).to_string());
        addresses.collect::<Vec<_>>().join(",")
    }

    /// The number of the server that leads, or that last did if the others have not missed it yet.
    pub fn leader(&self) -> Option<usize> {
        self.ledger.with(|ledger| ledger.term.leader)
    }

    /// The names of a node's children, in order; none if there is no such node.
    pub fn children(&self, path: &str) -> Vec<String> {
        self.ledger
            .with(|ledger| ledger.head.node(path).map(|it| it.children()).unwrap_or_default())
    }

    /// A node's data.
    pub fn data(&self, path: &str) -> Option<Bytes> {
        self.ledger.with(|ledger| ledger.head.node(path).ok().map(|node| node.data.clone()))
    }

    /// The sessions that are open.
    pub fn sessions(&self) -> Vec<SessionId> {
        self.ledger.with(|ledger| ledger.head.sessions.keys().copied().collect())
    }

    /// Ends a session as if it had timed out. The servers learn of it within a tick.
    pub fn expire(&self, session: SessionId) {
        self.ledger.with(|ledger| drop(ledger.commit(Change::Close(session))));
    }

    /// Loses every node and session, as if the servers were started again on empty disks.
    pub fn wipe(&self) {
        self.restore(Backup(Tree::new()));
    }

    /// A copy of what is stored.
    pub fn backup(&self) -> Backup {
        Backup(self.ledger.with(|ledger| ledger.head.clone()))
    }

    /// Goes back to `backup`, as if the servers were started again from it.
    pub fn restore(&self, backup: Backup) {
        self.ledger.with(|ledger| ledger.restore(backup.0));
    }

    fn address(&self, index: usize) -> Address {
        let given = &self.addresses[index];
        let bound = self.ledger.with(|ledger| ledger.posts[index]);
        bound.filter(|_| given.host_name().is_none()).map_or(given.clone(), |it| it.clients.into())
    }

    fn check(&self, index: usize) -> Result<()> {
        let (count, timeouts) = (self.addresses.len(), &self.session_timeouts);
        let flaw = if index >= count {
            format!("an ensemble of {count} has no server number {index}")
        } else if self.tick.is_zero() {
            "tick cannot be zero".into()
        } else if timeouts.is_empty() || timeouts.start().as_millis() == 0 {
            "session_timeouts is a range from at least 1 ms".into()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidInput, flaw))
    }
}

impl fmt::Debug for Ensemble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ensemble").field(&self.connect_string()).finish()
    }
}

impl fmt::Debug for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backup").field("zxid", &self.0.zxid).finish_non_exhaustive()
    }
}
