//! Offloads, pauses, edits, late replies and backpressure together, ended in each way.

use tickwire::codec::Lines;
use tickwire::{ChannelLimits, Context, Edit, EventLoopGroup, Handler, Pipeline, Result, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

fn lines(p: Pipeline<'_>) -> Pipeline<'_, String> {
    p.codec(Lines::new(64)).named("lines")
}

/// Echoes each line in a way that the seed picks.
struct Fickle {
    sim: Sim,
    handled: Transcript,
    can_reach_codec: bool,
}

impl Handler for Fickle {
    type In = String;
    type Out = String;

    fn read(&mut self, ctx: &mut Context<Self>, line: String) -> Result<()> {
        self.handled.note(&line);
        while self.can_reach_codec && self.sim.chance(0.4) {
            ctx.edit(Edit::replace("lines", lines));
        }
        if self.sim.chance(0.1) {
            ctx.pause_reading();
            ctx.schedule(ms(2), |_, ctx| {
                ctx.resume_reading();
                Ok(())
            });
        }
        let reply = |line| {
            |_: &mut Self, ctx: &mut Context<Self>| {
                ctx.send(line);
                Ok(())
            }
        };
        match self.sim.random(0..5) {
            0 => ctx.execute(reply(line)),
            1 => drop(ctx.schedule(ms(self.sim.random(0..4)), reply(line))),
            2 => {
                let (hold, channel) = (ctx.hold(), ctx.channel());
                thread::spawn(move || channel.send(line).map(|()| drop(hold)).unwrap());
            }
            _ => ctx.send(line),
        }
        Ok(())
    }
}

#[tickwire_sim::test(seeds = 500)]
fn requests_are_handled_in_order_and_each_is_answered_before_the_end(sim: &Sim) -> Result<()> {
    let slow = EventLoopGroup::builder().threads(2).tasks_only().build()?;
    let (sim, group, shape) = (*sim, slow.clone(), sim.random(0..6));
    let mark = if sim.chance(0.5) { 1 } else { 32 << 10 };
    let limits = ChannelLimits { low_water: mark, high_water: mark, ..ChannelLimits::default() };
    let rig = Rig::accepted_with(limits, move |p, seen| {
        let app = Fickle { sim, handled: seen.clone(), can_reach_codec: shape < 3 };
        match shape {
            0 => lines(p).handler(app),
            1 => p.offload(&group, |p| lines(p).handler(app)),
            2 => lines(p.offload(&group, |p| p)).handler(app),
            3 => lines(p).offload(&group, |p| p.handler(app)),
            4 => p.offload(&group, lines).handler(app),
            _ => p.offload(&group, lines).offload(&group, |p| p.handler(app)),
        }
    })?;
    let requests: Vec<_> = (0..sim.random(1..30)).map(|n| format!("{n:02}")).collect();
    let stopped = [None, Some(&rig.group), (shape > 0).then_some(&slow)][sim.random(0..3) as usize];
    let stop_at = sim.random(0..requests.len() as u64) as usize;
    for (index, request) in requests.iter().enumerate() {
        // It fails once the shutdown has closed the channel.
        let _ = rig.peer.send(format!("{request}\n"));
        if sim.chance(0.3) {
            thread::sleep(ms(sim.random(0..3)));
        }
        stopped.filter(|_| index == stop_at).map(EventLoopGroup::shutdown);
    }
    if stopped.is_none() {
        rig.peer.finish()?;
    }
    let mut received = Vec::new();
    while let Ok(line) = rig.peer.receive(3)
        && !line.is_empty()
    {
        received.push(String::from_utf8_lossy(&line[..2]).into_owned());
    }
    rig.channel.closed().wait()?;
    assert!(sim.elapsed() < secs(5), "it ended only at a deadline");
    received.sort();
    let handled = rig.seen.drain();
    assert_eq!(handled, requests[..stopped.map_or(requests.len(), |_| handled.len())]);
    assert_eq!(received, handled);
    Ok(())
}
