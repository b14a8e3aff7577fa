//! Servers, subscribers and an ensemble under every fault at once.

use std::cell::RefCell;
use std::rc::Rc;

use tickwire::{ErrorKind, EventLoopGroup, Result, thread};
use tickwire_discovery_tests::Follower;
use tickwire_sim::{Chaos, Family, Sim};
use tickwire_suite::{ms, secs};
use tickwire_zookeeper::stand_in::Ensemble;
use tickwire_zookeeper::{Format, ZooKeeper};

use crate::world::{self, CONNECT, KEEPERS, PATH};

const SERVERS: [(&str, Format); 3] =
    [("kv1", Format::Curator), ("kv2", Format::Serverset), ("kv3", Format::Serverset)];
const SUBSCRIBERS: [&str; 2] = ["web1", "web2"];

/// A host's latest list, for the test to look at.
type Seen = Rc<RefCell<Option<Vec<String>>>>;

fn subscribe(seen: &Seen) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let zookeeper = ZooKeeper::builder(CONNECT).start(&group)?;
    let follower = Follower::start(zookeeper.members(PATH), &group)?;
    loop {
        let latest = follower.latest();
        seen.replace(latest);
        thread::sleep(secs(1));
    }
}

/// A host that has run only once can have left no node behind, so it must never have two.
fn assert_none_shows_twice(sim: &Sim, ensemble: &Ensemble) {
    let nodes = ensemble.children(PATH).into_iter();
    let data: Vec<_> = nodes.filter_map(|name| ensemble.data(&format!("{PATH}/{name}"))).collect();
    for (host, _) in SERVERS {
        let quoted = format!("\"{}\"", sim.address(host));
        let count = data.iter().filter(|it| String::from_utf8_lossy(it).contains(&quoted)).count();
        assert!(count as u64 <= sim.stats(host).starts, "{host} has {count} nodes");
    }
}

#[tickwire_sim::test(seeds = 12)]
fn once_things_are_calm_every_view_is_the_live_servers(sim: &Sim) -> Result<()> {
    let (ensemble, hosts) = (world::ensemble(sim)?, SERVERS.map(|(host, _)| host));
    for (host, format) in SERVERS {
        // A signal can come while it starts, and a shutdown under chaos can run out of time.
        sim.host(host, move || match world::serve(format) {
            Err(error) if matches!(error.kind(), ErrorKind::Shutdown | ErrorKind::TimedOut) => {
                Ok(())
            }
            outcome => outcome,
        });
    }
    let views = SUBSCRIBERS.map(|host| {
        let seen = Seen::default();
        let theirs = seen.clone();
        sim.host(host, move || subscribe(&theirs));
        seen
    });
    let crashing = KEEPERS.iter().chain(&hosts).chain(&SUBSCRIBERS).copied();
    let chaos = Chaos::default().crash(crashing).on(Family::Terminate, hosts);
    sim.chaos(chaos.with(Family::StaleRecords).longest_outage(secs(30)));

    for _ in 0..40 {
        thread::sleep(ms(sim.random(1..2000)));
        assert_none_shows_twice(sim, &ensemble);
        let sessions = ensemble.sessions();
        if sim.chance(0.05) && !sessions.is_empty() {
            ensemble.expire(sessions[sim.random(0..sessions.len() as u64) as usize]);
        } else if sim.chance(0.01) {
            ensemble.wipe();
        }
    }
    sim.calm();
    for host in hosts {
        if sim.chance(0.25) {
            sim.power_cut(host);
        }
    }

    // Clogs run out, then a silent server is left, the dead expire, and the grace ends.
    thread::sleep(secs(60));
    let live = hosts.iter().filter(|host| sim.is_running(host));
    let mut live: Vec<_> = live.map(|host| world::address_of(sim, host)).collect();
    live.sort();
    assert_eq!(ensemble.children(PATH).len(), live.len());
    for view in views {
        assert_eq!(view.borrow().as_ref(), Some(&live));
    }
    Ok(())
}
