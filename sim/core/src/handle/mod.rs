//! The test's handle on its world.

mod client;
mod datagrams;
mod disks;
mod faults;
#[cfg(feature = "proptest")]
mod inputs;

use std::fmt::Display;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;
use std::time::Duration;

pub use client::ClientHandle;

use crate::world::choices::{Class, Odds};
use crate::world::host::{Main, Stats};
use crate::world::link::Latency;
use crate::world::threads::blocking;
use crate::world::trace::EventKind;
use crate::world::{self, RunId, World, names, nanos};

/// The world of one run: its hosts, its network and its faults.
///
/// The test's body is itself a simulated thread, on the host `"test"`, and the run ends when it
/// returns. A `Sim` can be copied into hosts and threads. No other thread runs during one of its
/// calls, so settings made right after [`host`](Self::host) are in place before the host starts.
///
/// # Panics
///
/// Every method panics, and so fails the run, on a host name that does not exist or a value that
/// makes no sense.
#[derive(Clone, Copy, Debug)]
pub struct Sim(RunId);

impl Sim {
    pub(crate) fn current() -> Self {
        Self(world::with(|world| world.id))
    }

    /// Adds a host and starts `main` on it, now and at each restart.
    ///
    /// Its process ends when `main` returns, with every thread and socket. An error fails the run.
    #[track_caller]
    pub fn host(&self, name: &str, main: impl Fn() -> tickwire::Result<()> + 'static) {
        let main: Main = Rc::new(main);
        self.change(|world| {
            let host = world.add_host(name, Some(&main))?;
            world.start_host(host);
            Ok(())
        });
    }

    /// Whether the host's process is running.
    #[track_caller]
    pub fn is_running(&self, host: &str) -> bool {
        self.ask(|world| Ok(world.hosts[world.names.host(host)?].process.is_some()))
    }

    /// What the host has open, and how many calls it has made.
    #[track_caller]
    pub fn stats(&self, host: &str) -> Stats {
        self.ask(|world| {
            let host = &world.hosts[world.names.host(host)?];
            Ok(Stats { threads: host.threads.len(), ..host.stats })
        })
    }

    /// Sets the core count that the host reports. It is 2 by default.
    #[track_caller]
    pub fn set_cores(&self, host: &str, cores: usize) {
        self.change(|world| {
            let host = world.names.host(host)?;
            world.hosts[host].cores =
                NonZeroUsize::new(cores).ok_or("a host needs at least one core")?;
            Ok(())
        });
    }

    /// Has `host` see the Unix sockets of `other` in place of its own, as two processes of one
    /// machine do. They share nothing else.
    #[track_caller]
    pub fn share_unix_sockets(&self, host: &str, other: &str) {
        self.change(|world| {
            let (host, other) = (world.names.host(host)?, world.names.host(other)?);
            let machine = world.unix.machines.get(&other).copied().unwrap_or(other);
            world.unix.machines.insert(host, machine);
            Ok(())
        });
    }

    /// The host's IPv4 address, which its name resolves to.
    #[track_caller]
    pub fn address(&self, host: &str) -> IpAddr {
        self.ask(|world| world.names.host(host).map(names::v4_address))
    }

    /// The host's IPv6 address.
    #[track_caller]
    pub fn address_v6(&self, host: &str) -> IpAddr {
        self.ask(|world| world.names.host(host).map(names::v6_address))
    }

    /// Makes `name`, a host's or any other, resolve to `addresses`. With none, look-ups fail.
    #[track_caller]
    pub fn set_records(&self, name: &str, addresses: impl IntoIterator<Item = IpAddr>) {
        let addresses = addresses.into_iter().collect();
        self.change(|world| {
            world.names.set_records(name, addresses);
            Ok(())
        });
    }

    /// Takes chance out of the run, for a timeline that is the same on every seed.
    ///
    /// Every packet between hosts takes `latency`, nothing is split, socket buffers hold 256 KiB,
    /// no `buggify!` fires, and each thread runs until it blocks, in the order in which they became
    /// ready. A sync takes `latency` too, and other calls on a disk take no time.
    #[track_caller]
    pub fn exact(&self, latency: Duration) {
        self.set_latency(latency..=latency);
        self.change(|world| {
            world.scheduler.run_in_order();
            world.tcp.make_plain();
            world.marks.make_exact();
            world.disks.make_exact(nanos(latency));
            Ok(())
        });
    }

    /// Makes one-way latency uniform over `range`. By default it is 1 to 10 ms, and up to 100 ms
    /// for one packet in 256. Loopback takes no time.
    #[track_caller]
    pub fn set_latency(&self, range: RangeInclusive<Duration>) {
        self.change(|world| uniform(range).map(|latency| world.links.latency = latency));
    }

    /// As [`set_latency`](Self::set_latency), for packets from one host to another.
    #[track_caller]
    pub fn set_link_latency(&self, from: &str, to: &str, range: RangeInclusive<Duration>) {
        self.change(|world| {
            let ((from, to), latency) = (faults::link(world, from, to)?, uniform(range)?);
            world.links.edit(from, to, |link| link.latency = Some(latency));
            Ok(())
        });
    }

    /// Limits what one host can send to another, over all connections. There is no limit by default.
    #[track_caller]
    pub fn set_bandwidth(&self, from: &str, to: &str, bytes_per_second: u64) {
        self.change(|world| {
            let (from, to) = faults::link(world, from, to)?;
            if bytes_per_second == 0 {
                return Err("a bandwidth of zero carries nothing; use `partition`".into());
            }
            world.links.edit(from, to, |link| link.bandwidth = Some(bytes_per_second));
            Ok(())
        });
    }

    /// The run's seed.
    #[track_caller]
    pub fn seed(&self) -> u64 {
        self.ask(|world| Ok(world.choices.seed()))
    }

    /// The simulated time since the run began. It is the same on every host.
    #[track_caller]
    pub fn elapsed(&self) -> Duration {
        self.ask(|world| Ok(Duration::from_nanos(world.now)))
    }

    /// A number from `range`, for the test's own workload. Make its start the simplest case.
    #[track_caller]
    pub fn random(&self, range: Range<u64>) -> u64 {
        self.count_draw();
        self.ask(|world| match range.is_empty() {
            true => Err(format!("cannot draw a number from the empty range {range:?}")),
            false => {
                Ok(range.start + world.choices.up_to(Class::Workload, range.end - range.start - 1))
            }
        })
    }

    /// True with the given probability, for the test's own workload.
    #[track_caller]
    pub fn chance(&self, probability: f64) -> bool {
        self.count_draw();
        self.ask(|world| Ok(world.choices.chance(Class::Workload, Odds::new(probability)?)))
    }

    /// Puts a remark in the trace, and so in the digest and in reports.
    #[track_caller]
    pub fn note(&self, text: impl Display) {
        let text = text.to_string();
        self.change(|world| {
            world.emit_with(world.scheduler.running_host, EventKind::Note, text.as_bytes());
            Ok(())
        });
    }

    /// Lets panics whose message contains `text` pass quietly. Any other panic fails the run, even
    /// one that an event loop contains.
    #[track_caller]
    pub fn expect_panic(&self, text: &str) {
        self.change(|world| {
            world.panics.expected.push(text.to_owned());
            Ok(())
        });
    }

    /// The messages of the expected panics so far.
    #[track_caller]
    pub fn panics(&self) -> Vec<String> {
        self.ask(|world| Ok(world.panics.seen.clone()))
    }

    #[track_caller]
    pub(crate) fn ask<T>(&self, visit: impl FnOnce(&mut World) -> Result<T, String>) -> T {
        match self.0.with(visit) {
            Some(Ok(value)) => value,
            Some(Err(message)) => panic!("{message}"),
            None => panic!("a `Sim` can be used only during its run, and by simulated threads"),
        }
    }

    /// A loop that draws until it likes the answer never ends on a shrunk record's zeros.
    #[track_caller]
    fn count_draw(&self) {
        self.change(|world| {
            world.scheduler.steps += 1;
            world.check_step_limit();
            Ok(())
        });
    }

    /// Changes the world, unless the caller has been killed. The change itself may kill it.
    #[track_caller]
    pub(crate) fn change(&self, visit: impl FnOnce(&mut World) -> Result<(), String>) {
        let killed = self.ask(|world| {
            if world.running().killed {
                return Ok(false);
            }
            visit(world).map(|()| world.running().killed)
        });
        if killed {
            blocking::die();
        }
    }
}

fn uniform(range: RangeInclusive<Duration>) -> Result<Latency, String> {
    if range.is_empty() {
        return Err(format!("the range of latencies {range:?} is empty"));
    }
    Ok(Latency { least: nanos(*range.start()), most: nanos(*range.end()), tail: Odds::NEVER })
}
