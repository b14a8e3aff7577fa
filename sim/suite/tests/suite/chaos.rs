//! Whole services under every family of fault.

use tickwire::bytes::Bytes;
use tickwire::codec::LengthField;
use tickwire::net::{KeepAlive, SocketOptions};
use tickwire::{Client, Context, EventLoopGroup, Handler, Result, Server, thread};
use tickwire_sim::{Chaos, Family, Sim, Simulation};
use tickwire_suite::dictation::{Build, dictate, serve};
use tickwire_suite::*;

const STREAM: usize = 200_000;

/// Checks that what it reads is the start of the pattern, with no hole and nothing twice.
struct Verify {
    rest: Bytes,
    /// Told how much never came.
    missing: Option<Transcript<usize>>,
}

impl Handler for Verify {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, ctx: &mut Context<Self>, bytes: Bytes) -> Result<()> {
        let at = STREAM - self.rest.len();
        assert!(self.rest.starts_with(&bytes), "the stream is damaged after byte {at}");
        self.rest = self.rest.slice(bytes.len()..);
        ctx.forward(bytes);
        Ok(())
    }

    fn input_closed(&mut self, _: &mut Context<Self>) -> Result<()> {
        // A server can die in mid-stream. No client does, so its end must never be a false one.
        assert!(self.missing.is_some() || self.rest.is_empty(), "a cut stream ended in order");
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.missing.iter().for_each(|missing| missing.push(self.rest.len()));
        Ok(())
    }
}

/// Keep-alive, or a channel whose peer has vanished would stay for ever.
fn options() -> SocketOptions {
    let keep_alive = Some(KeepAlive { idle: secs(60), interval: secs(10), probes: 3 });
    SocketOptions { keep_alive, ..SocketOptions::default() }
}

fn verifying_echo(stream: &Bytes, offload: bool) -> Result<()> {
    let (workers, stream) = (EventLoopGroup::new(2)?, stream.clone());
    let slow = EventLoopGroup::builder().name("slow").threads(1).tasks_only().build()?;
    workers.shutdown_on_signal()?;
    let server = Server::builder(&workers).options(options()).pipeline(move |p| {
        let (p, verify) =
            (p.codec(LengthField::new(STREAM)), Verify { rest: stream.clone(), missing: None });
        if offload {
            p.offload(&slow, |p| echo(p.handler(verify)))
        } else {
            echo(p.handler(verify))
        }
    });
    server.bind("0.0.0.0:7000").wait()?.closed().wait()
}

/// Sends the stream in frames of drawn sizes, until all of it has come back on one connection.
fn stream_until_echoed(sim: Sim, stream: Bytes) -> Result<()> {
    let (group, missing) = (EventLoopGroup::new(1)?, Transcript::default());
    let (rest, sink) = (stream.clone(), missing.clone());
    let client = Client::builder(&group).options(options()).pipeline(move |p| {
        p.codec(LengthField::new(STREAM))
            .handler(Verify { rest: rest.clone(), missing: Some(sink.clone()) })
    });
    let attempt = || -> Result<()> {
        let (channel, mut unsent) = (client.connect("server:7000").wait()?, stream.clone());
        while !unsent.is_empty() && channel.writable().wait().is_ok() {
            let size = sim.random(0..1 << sim.random(4..18)) as usize;
            let _ = channel.send(unsent.split_to(size.min(unsent.len())));
        }
        channel.shutdown_output();
        channel.closed().wait()
    };
    loop {
        let outcome = attempt();
        if missing.drain() == [0] && outcome.is_ok() {
            return Ok(());
        }
        thread::sleep(ms(500));
    }
}

#[tickwire_sim::test(seeds = 150, time_limit = secs(3 * 3600))]
fn streams_stay_intact_under_chaos_recover_after_it_and_leak_nothing(sim: &Sim) -> Result<()> {
    let (sim, stream, offload) = (*sim, pattern(STREAM), sim.chance(0.5));
    let theirs = stream.clone();
    sim.host("server", move || {
        // Out of descriptors, it cannot even start.
        while verifying_echo(&theirs, offload).is_err() {
            thread::sleep(secs(1));
        }
        Ok(())
    });
    thread::sleep(secs(1));
    let idle = sim.stats("server").descriptors;
    let clients = ["a", "b"].map(|name| {
        let stream = stream.clone();
        sim.client(name, move || stream_until_echoed(sim, stream))
    });
    let chaos = Chaos::default().crash(["server"]).on(Family::Terminate, ["server"]);
    sim.chaos(chaos.on(Family::Descriptors, ["server"]).calm_after(secs(600)));
    clients.into_iter().try_for_each(|client| client.wait())?;
    sim.calm();
    thread::sleep(secs(1200));
    assert_eq!(sim.stats("server").descriptors, idle);
    Ok(())
}

fn dictation(sim: &Sim, build: Build) -> Result<()> {
    sim.host("server", move || serve("0.0.0.0:7000", build)?.closed().wait());
    let client = sim.client("ann", || dictate("server:7000", "ann", "one word at a time"));
    sim.chaos(Chaos::default().crash(["server"]).calm_after(secs(60)));
    client.wait().map(drop)
}

#[tickwire_sim::test]
fn the_tours_service_outlives_crashes_and_partitions(sim: &Sim) -> Result<()> {
    dictation(sim, Build::Correct)
}

#[test]
fn a_sweep_finds_the_tours_planted_bug() {
    let sweep = Simulation::new(|sim| dictation(sim, Build::WithPlantedBug)).sweep(0..100);
    assert!(sweep.failure.expect("no seed found it").message.contains("but the server wrote"));
}

#[apply(on_both)]
#[seeds(5)]
fn the_tours_service_runs_over_loopback() -> Result<()> {
    let server = serve(LOOPBACK, Build::Correct)?;
    dictate(&server.local_addr().to_string(), "ann", "one word at a time")?;
    let peer = Peer::connect(server.local_addr())?;
    peer.send("ann 0 again\n")?;
    peer.expect("one word at a time\n");
    Ok(())
}
