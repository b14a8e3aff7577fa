//! A handler that checks the order of its events, and answers them with whatever the seed draws.

use tickwire::bytes::Bytes;
use tickwire::codec::LengthField;
use tickwire::{Context, Edit, Error, Handler, Pipeline, Result, UserEvent, future};
use tickwire_sim::Sim;

use super::frames::{Books, Flow, LONGEST_FRAME, Writer};
use crate::chaos::{Seen, magnitude};
use crate::{ON_PURPOSE, ms};

/// The events that come at most once, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) enum Stage {
    #[default]
    Made,
    Added,
    Active,
    InputClosed,
    Inactive,
    Removed,
}

pub(super) struct Party {
    sim: Sim,
    writer: Writer,
    by_handle: Writer,
    incoming: Seen<Flow>,
    stage: Seen<Stage>,
    acts_left: u32,
    is_reading: bool,
    is_writable: bool,
    is_paused: bool,
    has_relay: bool,
    /// Whether it shares the codec's loop, so that its edits and pauses reach that at once.
    is_at_home: bool,
}

/// A stage that passes everything on.
pub(super) struct Relay;

impl Handler for Relay {
    type In = Bytes;
    type Out = Bytes;
}

/// A stage that leaves with the first frame that it passes on.
struct Visitor;

impl Handler for Visitor {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, ctx: &mut Context<Self>, frame: Bytes) -> Result<()> {
        ctx.remove();
        ctx.forward(frame);
        Ok(())
    }
}

pub(super) fn codec(p: Pipeline<'_>) -> Pipeline<'_> {
    p.codec(LengthField::new(LONGEST_FRAME)).named("codec")
}

impl Party {
    pub(super) fn new(sim: Sim, books: &Books, p: &Pipeline<'_>, is_at_home: bool) -> Self {
        let outgoing = books.flow(p.local_addr(), p.peer_addr());
        Self {
            sim,
            writer: Writer::new(0, outgoing.clone()),
            by_handle: Writer::new(1, outgoing),
            incoming: books.flow(p.peer_addr(), p.local_addr()),
            stage: Seen::default(),
            acts_left: 20,
            is_reading: false,
            is_writable: true,
            is_paused: false,
            has_relay: false,
            is_at_home,
        }
    }

    fn advance(&mut self, from: &[Stage], to: Stage) {
        let before = self.stage.with(|stage| std::mem::replace(stage, to));
        assert!(from.contains(&before), "{to:?} has come after {before:?}");
    }

    #[track_caller]
    fn expect_live(&self) {
        let stage = self.stage.with(|stage| *stage);
        assert!(matches!(stage, Stage::Active | Stage::InputClosed), "a callback when {stage:?}");
    }

    fn act(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.expect_live();
        while self.acts_left > 0 && self.sim.chance(0.6) {
            self.acts_left -= 1;
            if self.sim.chance(0.04) { self.end(ctx)? } else { self.go_on(ctx) }
        }
        Ok(())
    }

    fn go_on(&mut self, ctx: &mut Context<Self>) {
        let (sim, delay) = (self.sim, || ms(magnitude(&self.sim, 9)));
        match sim.random(0..15) {
            0..4 => self.writer.write(&sim, |frame| ctx.send_watched(frame)),
            4 => self.by_handle.write(&sim, |frame| ctx.channel().send_watched(frame)),
            5 => self.writer.write(&sim, |frame| ctx.write_watched(frame)),
            6 => ctx.flush(),
            7 => ctx.execute(Self::act),
            8 => drop(ctx.schedule(delay(), Self::act)),
            9 => drop(ctx.spawn(future::sleep(delay()), |party, ctx, ()| party.act(ctx))),
            10 if !self.is_paused => {
                ctx.schedule(delay(), |party, ctx| {
                    party.is_paused = false;
                    ctx.resume_reading();
                    Ok(())
                });
                self.is_paused = true;
                ctx.pause_reading();
            }
            11 => {
                self.has_relay = !self.has_relay;
                ctx.edit(match self.has_relay {
                    true => Edit::insert_below("party", |p| p.handler(Relay).named("relay")),
                    false => Edit::remove("relay"),
                });
            }
            12 if self.is_at_home => ctx.edit(Edit::replace("codec", codec)),
            13 => ctx.edit(Edit::insert_below("party", |p| p.handler(Visitor))),
            _ => {
                let hold = ctx.hold();
                let _ = ctx.event_loop().execute_after(delay(), || drop(hold));
            }
        }
    }

    fn end(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        let way = self.sim.random(0..5);
        self.writer.flow.with(|flow| flow.is_cut |= way >= 3);
        match way {
            0 => ctx.close(),
            1 => return Err(Error::other(ON_PURPOSE)),
            2 => panic!("{ON_PURPOSE}"),
            3 => ctx.shutdown_output(),
            _ => ctx.abort(),
        }
        Ok(())
    }
}

impl Handler for Party {
    type In = Bytes;
    type Out = Bytes;

    fn added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.advance(&[Stage::Made], Stage::Added);
        let stage = self.stage.clone();
        ctx.channel().closed().finally(move |_| {
            assert_eq!(stage.with(|stage| *stage), Stage::Removed, "the channel has closed");
        });
        if self.sim.chance(0.2) {
            ctx.keep_half_open();
        }
        Ok(())
    }

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.advance(&[Stage::Added], Stage::Active);
        self.act(ctx)
    }

    fn read(&mut self, ctx: &mut Context<Self>, frame: Bytes) -> Result<()> {
        self.advance(&[Stage::Active], Stage::Active);
        assert!(!(self.is_paused && self.is_at_home), "a frame has come during a pause");
        self.incoming.with(|flow| flow.receive(&frame));
        self.is_reading = true;
        self.act(ctx)
    }

    fn read_complete(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.is_reading = false;
        self.act(ctx)
    }

    fn writability_changed(&mut self, ctx: &mut Context<Self>, writable: bool) -> Result<()> {
        assert_ne!(std::mem::replace(&mut self.is_writable, writable), writable);
        self.act(ctx)
    }

    fn user_event(&mut self, ctx: &mut Context<Self>, _: UserEvent) -> Result<()> {
        self.act(ctx)
    }

    fn shutting_down(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.act(ctx)
    }

    fn input_closed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.advance(&[Stage::Active], Stage::InputClosed);
        // One that has begun to close drops its input.
        if ctx.is_open() {
            self.incoming.with(Flow::end);
        }
        ctx.schedule_timeout(ms(1000), |_, ctx| {
            ctx.close();
            Ok(())
        });
        self.act(ctx)
    }

    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        self.expect_live();
        if !self.sim.chance(0.3) {
            ctx.forward_error(error);
        }
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.advance(&[Stage::Active, Stage::InputClosed], Stage::Inactive);
        assert!(!self.is_reading, "a batch of reads has had no end");
        Ok(())
    }

    fn removed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.advance(&[Stage::Inactive], Stage::Removed);
        Ok(())
    }
}
