//! A blocking connect to one silent host holds a lock that the others need. Reported in
//! ZOOKEEPER-3756.

use std::collections::BTreeMap;
use std::io;

use tickwire::net::TcpStream;
use tickwire::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tickwire::sync::{Arc, Mutex};
use tickwire::{Result, thread};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::blocking::{self, Connection};
use crate::scenery::secs;

pub(super) const SYMPTOM: &str = "heartbeats to a connected peer were held up";

const PEERS: [&str; 2] = ["b", "c"];
/// After this many seconds a follower takes its leader for dead.
const ELECTION_TIMEOUT: u64 = 25;

#[derive(Default)]
struct Leader {
    links: Mutex<BTreeMap<&'static str, Connection>>,
    /// The seconds for which the process has run. A pause of all of it is not the program's fault.
    uptime: AtomicU64,
}

impl Leader {
    fn heartbeat(&self, peer: &'static str, fixed: bool) -> io::Result<()> {
        let began = self.uptime.load(SeqCst);
        let mut links = Some(self.links.lock());
        let link = links.as_mut().and_then(|links| links.remove(peer));
        let waited = self.uptime.load(SeqCst) - began;
        assert!(link.is_none() || waited < ELECTION_TIMEOUT, "{SYMPTOM} for {waited} s");
        if fixed {
            links = None;
        }
        let connect = || Connection::with_patience(TcpStream::connect((peer, 7000))?, secs(2));
        let mut link = link.map_or_else(connect, Ok)?;
        drop(links);
        link.ask("alive")?;
        self.links.lock().insert(peer, link);
        Ok(())
    }
}

fn lead(fixed: bool) -> Result<()> {
    let leader = Arc::new(Leader::default());
    for peer in PEERS {
        let leader = leader.clone();
        thread::Builder::new().name(format!("to-{peer}")).spawn(move || {
            loop {
                // The next heartbeat connects afresh.
                let _ = leader.heartbeat(peer, fixed);
                thread::sleep(secs(1));
            }
        })?;
    }
    while leader.uptime.fetch_add(1, SeqCst) < 90 {
        thread::sleep(secs(1));
    }
    Ok(())
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    for peer in PEERS {
        sim.host(peer, blocking::echo);
    }
    let leader = sim.client("leader", move || lead(fixed));
    sim.chaos(Chaos::default());
    leader.wait()
}
