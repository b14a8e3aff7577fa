//! Long streams through an echo server that comes and goes.

use tickwire::bytes::Bytes;
use tickwire::codec::LengthField;
use tickwire::{Client, Context, EventLoopGroup, Handler, Result, Server, thread};
use tickwire_sim::Sim;

use super::{expect_idle_server, keep_alive, start_harassed_server};
use crate::{Transcript, echo, ms, pattern, secs};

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
        // A connect that times out just as it succeeds ends before its first byte.
        let is_all_or_nothing = [0, STREAM].contains(&self.rest.len());
        assert!(self.missing.is_some() || is_all_or_nothing, "a cut stream ended in order");
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.missing.iter().for_each(|missing| missing.push(self.rest.len()));
        Ok(())
    }
}

fn verifying_echo(stream: &Bytes, offload: bool) -> Result<()> {
    let (workers, stream) = (EventLoopGroup::new(2)?, stream.clone());
    let slow = EventLoopGroup::builder().name("slow").threads(1).tasks_only().build()?;
    workers.shutdown_on_signal()?;
    let server = Server::builder(&workers).options(keep_alive()).pipeline(move |p| {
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
    let client = Client::builder(&group).options(keep_alive()).pipeline(move |p| {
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

/// Streams stay intact under chaos, get through once it ends, and leak nothing.
pub fn streams(sim: &Sim) -> Result<()> {
    let (sim, stream, offload) = (*sim, pattern(STREAM), sim.chance(0.5));
    let theirs = stream.clone();
    let (idle, chaos) = start_harassed_server(&sim, move || verifying_echo(&theirs, offload));
    let clients = ["a", "b"].map(|name| {
        let stream = stream.clone();
        sim.client(name, move || stream_until_echoed(sim, stream))
    });
    sim.chaos(chaos.calm_after(secs(600)));
    clients.into_iter().try_for_each(|client| client.wait())?;
    expect_idle_server(&sim, idle);
    Ok(())
}
