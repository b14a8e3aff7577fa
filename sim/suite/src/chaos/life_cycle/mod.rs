//! Channels on which handlers and threads do whatever the seed draws, at both ends.

mod frames;
mod party;

use std::time::Duration;

use tickwire::handlers::{Idle, ReadTimeout, WriteTimeout};
use tickwire::net::SocketOptions;
use tickwire::{
    Channel, ChannelLimits, Client, Edit, EventLoopGroup, Pipeline, Promise, Result, Server, thread,
};
use tickwire_sim::Sim;

use super::{Seen, dawdle, expect_idle_server, keep_alive, magnitude, pick, start_harassed_server};
use crate::{ON_PURPOSE, ms, secs};
use frames::{Books, Flow, Writer};
use party::{Party, Relay, codec};

/// How one host builds its channels.
#[derive(Clone)]
struct Setup {
    sim: Sim,
    books: Books,
    limits: ChannelLimits,
    options: SocketOptions,
    times_out: bool,
    offloads_relay: bool,
    offloads_party: bool,
}

impl Setup {
    fn draw(sim: &Sim, books: &Books) -> Self {
        let high_water = pick(sim, &[64 << 10, 100]);
        let limits = ChannelLimits {
            high_water,
            low_water: high_water / 2,
            max_pending: pick(sim, &[64 << 20, 64 << 20, 64 << 10]),
            stall_timeout: pick(sim, &[secs(300), ms(200)]),
            drain_timeout: pick(sim, &[secs(30), secs(30), ms(100)]),
        };
        let buffer = || pick(sim, &[None, Some(4096)]);
        let options =
            SocketOptions { send_buffer: buffer(), receive_buffer: buffer(), ..keep_alive() };
        let (offloads_relay, offloads_party) = (sim.chance(0.3), sim.chance(0.4));
        Self {
            sim: *sim,
            books: books.clone(),
            limits,
            options,
            times_out: sim.chance(0.2),
            offloads_relay,
            offloads_party,
        }
    }

    /// The groups for sockets and for offloaded stages.
    fn groups() -> Result<[EventLoopGroup; 2]> {
        let slow = EventLoopGroup::builder().name("slow").threads(2).tasks_only().build()?;
        Ok([EventLoopGroup::new(2)?, slow])
    }

    fn stages<'a>(&self, mut p: Pipeline<'a>, slow: &EventLoopGroup) -> Pipeline<'a> {
        let is_at_home = !self.offloads_relay && !self.offloads_party;
        let party = Party::new(self.sim, &self.books, &p, is_at_home);
        if self.times_out {
            p = p.handler(WriteTimeout::new(ms(200))).handler(ReadTimeout::new(ms(400)));
            p = p.handler(Idle::new().all(ms(100)));
        }
        p = codec(p);
        if self.offloads_relay {
            p = p.offload(slow, |p| p.handler(Relay));
        }
        match self.offloads_party {
            true => p.offload(slow, |p| p.handler(party).named("party")),
            false => p.handler(party).named("party"),
        }
    }

    fn serve(&self, max_connections: usize) -> Result<()> {
        let ([workers, slow], setup) = (Self::groups()?, self.clone());
        workers.shutdown_on_signal()?;
        let server =
            Server::builder(&workers).limits(self.limits.clone()).options(self.options.clone());
        let server =
            server.max_connections(max_connections).pipeline(move |p| setup.stages(p, &slow));
        server.bind("0.0.0.0:7000").wait()?.closed().wait()
    }

    /// Makes a few connections at once, and may shut a group down under them.
    fn visit(&self) -> Result<()> {
        let (sim, groups) = (self.sim, Self::groups()?);
        let (setup, slow, at_rest) =
            (self.clone(), groups[1].clone(), sim.stats("client").descriptors);
        let client =
            Client::builder(&groups[0]).limits(self.limits.clone()).options(self.options.clone());
        let client = client.connect_timeout(secs(2)).pipeline(move |p| setup.stages(p, &slow));
        let users = Vec::from_iter((0..sim.random(1..4)).map(|_| {
            let (client, books) = (client.clone(), self.books.clone());
            thread::spawn(move || {
                let connect = client.connect("server:7000");
                if sim.chance(0.1) {
                    thread::sleep(ms(magnitude(&sim, 5)));
                    connect.cancel();
                }
                connect.wait().map(|channel| use_channel(sim, &books, &channel))
            })
        }));
        if sim.chance(0.3) {
            thread::sleep(ms(magnitude(&sim, 9)));
            groups[pick(&sim, &[0, 0, 1])]
                .shutdown_within(pick(&sim, &[secs(15), ms(50), Duration::ZERO]));
        }
        // Under chaos a connect may fail.
        users.into_iter().for_each(|user| drop(user.join().unwrap()));
        sim.calm();
        sim.eventually("every socket is closed", secs(15), move || {
            sim.stats("client").descriptors <= at_rest
        });
        Ok(())
    }
}

/// Has two threads work on the channel, closes it, and sees that it owes nobody anything.
fn use_channel(sim: Sim, books: &Books, channel: &Channel) {
    let flow = books.flow(channel.local_addr(), channel.peer_addr());
    let (other, theirs) = (Writer::new(3, flow.clone()), channel.clone());
    let other = thread::spawn(move || meddle(sim, other, &theirs));
    let (mut taken, mut others) = meddle(sim, Writer::new(2, flow.clone()), channel);
    if sim.chance(0.5) {
        let flows = [flow.clone(), books.flow(channel.peer_addr(), channel.local_addr())];
        await_delivery(sim, channel.clone(), taken.last().cloned(), flows);
    }
    let outcome = channel.close().wait();
    assert!(!channel.is_open() && channel.send("late".into()).is_err());
    let (more_taken, more_others) = other.join().unwrap();
    taken.extend(more_taken);
    others.extend(more_others);
    let is_orderly = outcome.is_ok() && !flow.with(|flow| flow.is_cut);
    for write in taken {
        let written = write.wait();
        assert!(
            written.is_ok() || !is_orderly,
            "an orderly close has dropped a write: {written:?}"
        );
    }
    // One that never finishes ends the run as a deadlock.
    others.into_iter().for_each(|promise| drop(promise.wait()));
}

/// A connection that stays open gets everything through, both ways, with no close to help it.
fn await_delivery(sim: Sim, channel: Channel, last: Option<Promise<()>>, flows: [Seen<Flow>; 2]) {
    channel.flush();
    sim.eventually("an open channel delivers", secs(1500), move || {
        let is_whole = flows.iter().all(|flow| flow.with(|flow| flow.is_whole()));
        !channel.is_open() || (is_whole && last.as_ref().is_none_or(Promise::is_done))
    });
}

/// Gives the promises of the writes that an open channel took, and all its other promises.
fn meddle(sim: Sim, mut writer: Writer, channel: &Channel) -> (Vec<Promise<()>>, Vec<Promise<()>>) {
    let (mut taken, mut others) = (Vec::new(), Vec::new());
    for _ in 0..sim.random(0..16) {
        match sim.random(0..40) {
            way @ 0..24 => {
                let write = if way < 20 { Channel::send_watched } else { Channel::write_watched };
                writer.write(&sim, |frame| write(channel, frame));
                taken.extend(writer.writes.last().filter(|_| channel.is_open()).cloned());
            }
            24..27 => channel.flush(),
            27..30 => others.push(channel.writable()),
            30..34 => channel.fire(()),
            34..37 => others.push(channel.edit(Edit::replace("codec", codec))),
            37 => others.push(channel.close()),
            way => {
                writer.flow.with(|flow| flow.is_cut = true);
                if way == 38 { channel.shutdown_output() } else { others.push(channel.abort()) }
            }
        }
        dawdle(&sim);
    }
    others.extend(writer.writes);
    (taken, others)
}

/// Under writes, pauses, live edits, offloading, closes and shutdowns from either end: events come
/// in their order, frames arrive whole with no hole, an orderly end loses nothing, every promise
/// finishes, and no socket is left.
pub fn channel_life_cycle(sim: &Sim) -> Result<()> {
    sim.expect_panic(ON_PURPOSE);
    let books = Books::default();
    let [server, client] = [(); 2].map(|()| Setup::draw(sim, &books));
    let max_connections = pick(sim, &[100, 100, 2]);
    let (idle, chaos) = start_harassed_server(sim, move || server.serve(max_connections));
    let client = sim.client("client", move || client.visit());
    sim.chaos(chaos.calm_after(secs(120)));
    client.wait()?;
    expect_idle_server(sim, idle);
    Ok(())
}
