//! Programs that work the framework hard under every fault, and check its guarantees.
//!
//! Each is the body of a simulation, for tests, long sweeps and fuzz targets alike. Between them
//! they reach every `sometimes!` of the `tickwire` crate.

mod datagrams;
mod life_cycle;
mod pool;
mod reconnecting;
mod streams;
mod tasks;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tickwire::codec::{LengthField, Utf8};
use tickwire::handlers::ReadTimeout;
use tickwire::net::{KeepAlive, SocketOptions};
use tickwire::{EventLoopGroup, Pipeline, Result, Server, thread};
use tickwire_sim::{Chaos, Family, Sim};

pub use datagrams::datagrams;
pub use life_cycle::channel_life_cycle;
pub use pool::{pool, pool_and_idle_closes};
pub use reconnecting::reconnecting_client;
pub use streams::streams;
pub use tasks::tasks_and_timers;

use crate::{ms, secs};

/// What a check has seen, on any hosts. Using it is no step, so it neither hides a race nor makes one.
#[derive(Default)]
struct Seen<T>(Arc<Mutex<T>>);

impl<T> Seen<T> {
    /// `visit` must take no step either.
    fn with<R>(&self, visit: impl FnOnce(&mut T) -> R) -> R {
        visit(&mut self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner))
    }
}

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// One of `choices`, of which the first should be the simplest.
fn pick<T: Copy>(sim: &Sim, choices: &[T]) -> T {
    choices[sim.random(0..choices.len() as u64) as usize]
}

/// A number below `2^bits`, as likely to be small as large.
fn magnitude(sim: &Sim, bits: u64) -> u64 {
    sim.random(0..1 << sim.random(0..bits + 1))
}

/// Mostly no time at all, so that threads race.
fn dawdle(sim: &Sim) {
    if sim.chance(0.4) {
        thread::sleep(ms(magnitude(sim, 8)));
    }
}

/// Keep-alive, or a channel whose peer has vanished would stay for ever.
fn keep_alive() -> SocketOptions {
    let keep_alive = Some(KeepAlive { idle: secs(60), interval: secs(10), probes: 3 });
    SocketOptions { keep_alive, ..SocketOptions::default() }
}

/// Starts the host `server`, which may also crash, be terminated and run out of descriptors. Gives
/// how many descriptors it has when idle, and that chaos.
fn start_harassed_server(sim: &Sim, serve: impl Fn() -> Result<()> + 'static) -> (usize, Chaos) {
    sim.host("server", move || {
        // Out of descriptors, it cannot even start.
        while serve().is_err() {
            thread::sleep(secs(1));
        }
        Ok(())
    });
    thread::sleep(secs(1));
    let chaos = Chaos::default().crash(["server"]).on(Family::Terminate, ["server"]);
    (sim.stats("server").descriptors, chaos.on(Family::Descriptors, ["server"]))
}

/// Ends the chaos, and waits for the server to be rid of every connection.
fn expect_idle_server(sim: &Sim, idle: usize) {
    sim.calm();
    // TCP gives up on a peer that has vanished after 925 s.
    thread::sleep(secs(1200));
    assert_eq!(sim.stats("server").descriptors, idle, "the server has leaked a socket");
}

const STORM: Duration = secs(60);

/// Not lines, since a last line that a crash has cut short counts as one.
fn texts(p: Pipeline<'_>) -> Pipeline<'_, String> {
    p.codec(LengthField::new(64)).convert(Utf8)
}

/// Notes each text, and sends it back. It closes a connection that has been idle for two seconds.
fn serve_texts(heard: &Seen<Vec<String>>) -> Result<()> {
    let (group, heard) = (EventLoopGroup::new(1)?, heard.clone());
    let server = Server::builder(&group).pipeline(move |p| {
        let heard = heard.clone();
        texts(p.handler(ReadTimeout::new(secs(2)))).on_read(move |ctx, text| {
            ctx.send(if text == "PING" { "PONG".into() } else { text.clone() });
            heard.with(|heard| heard.push(text));
            Ok(())
        })
    });
    server.bind("0.0.0.0:7000").wait()?.closed().wait()
}

/// Starts that server and a minute of chaos. Gives the texts that it hears, over all its restarts.
fn start_storm(sim: &Sim) -> Seen<Vec<String>> {
    let heard = Seen::default();
    let theirs = heard.clone();
    sim.host("server", move || serve_texts(&theirs));
    let chaos = Chaos::default().crash(["server"]).with(Family::StaleRecords);
    sim.chaos(chaos.calm_after(STORM));
    heard
}
