//! The stage that runs a [`Handler`].

use std::any::type_name;

use super::backlog::{Life, Operation, Seat, Step};
use super::context::Order;
use super::errands::Errand;
use super::{AnyLink, Command, Context, Down, Event, Handler, Link, Stage, StageId, Visit};
use crate::channel::Core;
use crate::{Completer, Error, Receipt, Result, unwind};

pub(super) struct HandlerStage<H: Handler> {
    handler: H,
    seat: Seat<H::In, H::Out>,
    next: Link<H::In, H::Out>,
}

/// The way down through a handler's outbound callbacks.
struct Through<'a, H: Handler> {
    handler: &'a mut H,
    seat: &'a mut Seat<H::In, H::Out>,
    down: &'a mut dyn Down<H::Out>,
}

impl<H: Handler> HandlerStage<H> {
    pub(super) fn new(id: StageId, handler: H) -> Self {
        Self { handler, seat: Seat::new(id), next: Link::default() }
    }

    /// Lends `go` the stages above and the way down from there.
    #[inline(always)]
    fn above<R>(
        &mut self,
        down: &mut dyn Down<H::Out>,
        go: impl FnOnce(&mut Link<H::In, H::Out>, &mut Through<'_, H>) -> R,
    ) -> R {
        go(&mut self.next, &mut Through { handler: &mut self.handler, seat: &mut self.seat, down })
    }

    /// Runs an inbound callback and everything that it has asked for.
    #[inline(always)]
    fn attempt(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<H::Out>,
        callback: impl FnOnce(&mut H, &mut Context<H>) -> Result<()>,
    ) -> Result<()> {
        let mut ctx = Context::new(core, down, &mut self.seat, Order::Direct);
        let outcome = unwind::contain(type_name::<H>(), || callback(&mut self.handler, &mut ctx));
        if let Some(message) = ctx.first {
            self.above(down, |next, through| {
                next.edit_if_asked(core, through);
                next.read(core, through, message);
            });
        }
        self.catch_up(core, down);
        outcome
    }

    #[inline(always)]
    fn call(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<H::Out>,
        callback: impl FnOnce(&mut H, &mut Context<H>) -> Result<()>,
    ) {
        if let Err(error) = self.attempt(core, down, callback) {
            self.fail(core, down, error);
        }
    }

    /// As [`call`](Self::call), compiled once for all the rare callbacks.
    fn notify(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<H::Out>,
        callback: &mut dyn FnMut(&mut H, &mut Context<H>) -> Result<()>,
    ) {
        self.call(core, down, callback);
    }

    #[cold]
    fn fail(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>, error: Error) {
        let outcome = match self.seat.life {
            Life::Removed => Err(error),
            _ => self.attempt(core, down, |handler, ctx| handler.error(ctx, error)),
        };
        if let Err(error) = outcome {
            self.pass_on(core, down, Event::Error(error));
        }
    }

    fn pass_on(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>, event: Event) {
        self.above(down, |next, through| next.event(core, through, event));
        self.catch_up(core, down);
    }

    #[inline(always)]
    fn catch_up(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>) {
        if self.seat.has_backlog() {
            self.work_off_backlog(core, down);
        }
    }

    fn work_off_backlog(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>) {
        while let Some(step) = self.seat.next_step() {
            match step {
                Step::Up(input) => self.above(down, |next, through| {
                    next.edit_if_asked(core, through);
                    next.pass(core, through, input);
                }),
                Step::Edit(change) => core.queue_edit(*change, Completer::NONE),
                Step::Down(operation) => self.seat.perform(core, down, operation),
                Step::Fail(error) => self.fail(core, down, error),
            }
        }
    }

    /// What it forwards, or fails with, waits until the stages above have started too.
    fn start(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>) {
        self.seat.life = Life::Active;
        let mut through = Through { handler: &mut self.handler, seat: &mut self.seat, down };
        through.call(core, H::added);
        through.call(core, H::active);
    }

    #[inline]
    fn complete_reads(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>) {
        if std::mem::take(&mut self.seat.has_read) {
            self.call(core, down, H::read_complete);
        }
    }

    #[inline]
    fn flush_sends(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>) {
        if std::mem::take(&mut self.seat.has_sent) {
            down.command(core, Command::FlushBatch);
        }
    }

    fn remove(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>) {
        self.complete_reads(core, down);
        self.seat.life = Life::Removed;
        self.notify(core, down, &mut H::removed);
        self.flush_sends(core, down);
    }
}

impl<H: Handler> Stage<H::In, H::Out> for HandlerStage<H> {
    fn read(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>, message: H::In) {
        if self.seat.life >= Life::Inactive {
            return self.next.read(core, down, message);
        }
        (self.seat.has_read, core.batch_open) = (true, true);
        self.call(core, down, |handler, ctx| handler.read(ctx, message));
    }

    fn event(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>, event: Event) {
        match event {
            _ if self.seat.life == Life::Removed => return self.next.event(core, down, event),
            Event::Error(error) => return self.fail(core, down, error),
            Event::User(event) => return self.call(core, down, |h, ctx| h.user_event(ctx, event)),
            Event::Start if self.seat.life == Life::New => self.start(core, down),
            Event::Start | Event::Marker(_) => {}
            Event::Writability(writable) => {
                self.notify(core, down, &mut |h, ctx| h.writability_changed(ctx, writable));
            }
            Event::Shutdown => self.notify(core, down, &mut H::shutting_down),
            Event::InputClosed => {
                self.complete_reads(core, down);
                self.notify(core, down, &mut H::input_closed);
            }
            Event::Stop => {
                self.complete_reads(core, down);
                self.seat.life = Life::Inactive;
                self.notify(core, down, &mut H::inactive);
                self.pass_on(core, down, Event::Stop);
                return self.remove(core, down);
            }
        }
        self.pass_on(core, down, event);
    }

    fn visit(&mut self, core: &mut Core, down: &mut dyn Down<H::Out>, visit: &mut Visit<'_>) {
        match visit {
            Visit::EndBatch => {
                self.complete_reads(core, down);
                self.above(down, |next, through| next.visit(core, through, visit));
                self.flush_sends(core, down);
            }
            Visit::Errand { stage, errand, outcome } if *stage == self.seat.id => {
                let errand: &mut Errand<H> = errand.downcast_mut().expect("it is this handler's");
                **outcome = self.attempt(core, down, errand);
                if let Err(error) = outcome {
                    self.fail(core, down, error.clone());
                }
            }
            Visit::Remove { last, .. } => {
                if *last != self.seat.id {
                    self.above(down, |next, through| next.visit(core, through, visit));
                    self.catch_up(core, down);
                }
                self.remove(core, down);
                core.cancel_jobs(Some(self.seat.id));
            }
            _ => self.above(down, |next, through| next.visit(core, through, visit)),
        }
        self.catch_up(core, down);
    }

    fn id(&self) -> StageId {
        self.seat.id
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        Some(&mut self.next)
    }
}

impl<H: Handler> Through<'_, H> {
    #[inline(always)]
    fn call(
        &mut self,
        core: &mut Core,
        callback: impl FnOnce(&mut H, &mut Context<H>) -> Result<()>,
    ) {
        let mut ctx = Context::new(core, self.down, self.seat, Order::UpperStagesWait);
        if let Err(error) = unwind::contain(type_name::<H>(), || callback(self.handler, &mut ctx)) {
            self.seat.defer(Step::Fail(error));
        }
    }

    /// A callback that fails must not leave the channel to wait for its drain deadline.
    fn close(&mut self, core: &mut Core) {
        let mut returned = false;
        self.call(core, |handler, ctx| handler.close(ctx).inspect(|()| returned = true));
        if !returned {
            self.seat.perform(core, self.down, Operation::Command(Command::Close));
        }
    }
}

impl<H: Handler> Down<H::Out> for Through<'_, H> {
    fn write(&mut self, core: &mut Core, message: H::Out, receipt: Receipt) {
        match self.seat.life {
            Life::Removed => self.down.write(core, message, receipt),
            _ => self.call(core, |handler, ctx| handler.write(ctx, message, receipt)),
        }
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        match command {
            _ if self.seat.life == Life::Removed => self.down.command(core, command),
            Command::Flush | Command::FlushBatch => self.call(core, H::flush),
            Command::Close => self.close(core),
            Command::ShutdownOutput => self.call(core, H::shutdown_output),
            Command::Relieve | Command::Probe | Command::StartTls | Command::EndInput => {
                self.down.command(core, command);
            }
        }
    }

    fn handler(&self) -> Option<StageId> {
        Some(self.seat.id)
    }
}
