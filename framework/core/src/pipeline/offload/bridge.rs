//! What stands for offloaded stages on the channel's own loop.

use std::sync::Arc;

use super::{Falling, Lane, Returning};
use crate::channel::{Control, Core, Halt, Phase, weight};
use crate::pipeline::{
    AnyLink, Command, Down, Entering, Event, Inbound, Link, Stage, StageId, Visit,
};
use crate::sync::atomic::Ordering;
use crate::{EventLoopGroup, Message, Receipt, sometimes};

pub(super) struct Bridge<NextIn, NextOut> {
    pub(super) lane: Arc<Lane>,
    pub(super) settle_in: Option<Box<dyn FnOnce() + Send>>,
    pub(super) _group: EventLoopGroup,
    pub(super) full: bool,
    /// A stage above has closed the channel, so what is still on its way there is dropped.
    pub(super) closed_above: bool,
    pub(super) next: Link<NextIn, NextOut>,
}

/// The way down from above the bridge, which leads through the offloaded stages.
struct Across<'a, Out>(&'a Arc<Lane>, &'a mut dyn Down<Out>);

impl<NextIn: 'static, NextOut: Message> Bridge<NextIn, NextOut> {
    fn set_full(&mut self, core: &mut Core, full: bool) {
        if std::mem::replace(&mut self.full, full) != full {
            let count = &mut core.extras().full_backlogs;
            *count = if full { *count + 1 } else { *count - 1 };
            let any = *count > 0;
            core.set_halt(Halt::Backlogged, any);
        }
    }

    /// Lends `go` the stages above and the way down from there, and notes it if they close.
    fn above<Out>(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<Out>,
        go: impl FnOnce(&mut Link<NextIn, NextOut>, &mut Core, &mut Across<'_, Out>),
    ) {
        let before = core.extras().close_requests;
        go(&mut self.next, core, &mut Across(&self.lane, down));
        self.closed_above |= core.extras().close_requests != before;
    }

    /// Passes on what has left the offloaded stages.
    fn pass_up<Out>(&mut self, core: &mut Core, down: &mut dyn Down<Out>, input: Inbound<NextIn>) {
        if self.closed_above && matches!(input, Inbound::Message(_)) {
            sometimes!("a message comes back from offloaded stages after a close");
            return;
        }
        let is_error = matches!(input, Inbound::Event(Event::Error(_)));
        self.above(core, down, |next, core, across| next.pass(core, across, input));
        if is_error {
            let lane = self.lane.clone();
            let verdict = Event::Marker(Box::new(move |core| {
                if core.is_open() {
                    lane.send(core, Control::ErrorTaken);
                }
            }));
            self.above(core, down, |next, core, across| next.event(core, across, verdict));
        }
    }

    fn claim<T: 'static>(&self, visit: &mut Visit<'_>) -> Option<T> {
        let Visit::Offer(offer) = visit else { return None };
        let offer: &mut Option<Returning<T>> = offer.downcast_mut()?;
        let cargo = offer.take_if(|returning| returning.bridge == self.lane.bridge)?.cargo;
        *visit = Visit::Done;
        Some(cargo)
    }
}

impl<In: Message, Out: Message, NextIn: 'static, NextOut: Message> Stage<In, Out>
    for Bridge<NextIn, NextOut>
{
    fn read(&mut self, core: &mut Core, _: &mut dyn Down<Out>, message: In) {
        let weight = weight(&message);
        if self.lane.backlog.fetch_add(weight, Ordering::Relaxed) + weight > self.lane.full_at {
            sometimes!("a backlog of offloaded reads stops the socket");
            self.set_full(core, true);
        }
        self.lane.send(core, Inbound::Message(message));
    }

    fn event(&mut self, core: &mut Core, down: &mut dyn Down<Out>, event: Event) {
        let Self { lane, settle_in, .. } = self;
        let send = |core: &mut Core, event| lane.send(core, Inbound::<In>::Event(event));
        match &event {
            Event::Start => {
                if let Some(settle_in) = settle_in.take() {
                    lane.cross(core, |_| settle_in());
                }
            }
            Event::Stop => lane.send(core, Control::Stop),
            Event::Writability(writable) => send(core, Event::Writability(*writable)),
            // There is no time left for this one to come back.
            Event::Error(error) if core.phase == Phase::Closed => {
                lane.send(core, Control::LastError(error.clone()))
            }
            // If nobody takes it, the stages below must have read nothing since.
            Event::Error(_) => {
                core.set_in_doubt(true);
                send(core, event);
                return send(core, Event::Marker(Box::new(|core| core.set_in_doubt(false))));
            }
            _ => return send(core, event),
        }
        self.above(core, down, |next, core, across| next.event(core, across, event));
    }

    fn visit(&mut self, core: &mut Core, down: &mut dyn Down<Out>, visit: &mut Visit<'_>) {
        if let Some(input) = self.claim::<Inbound<NextIn>>(visit) {
            return self.pass_up(core, down, input);
        }
        match self.claim::<Falling<Out>>(visit) {
            Some(Falling::Write(message, receipt)) => down.write(core, message, receipt),
            Some(Falling::Command(Command::Close)) if !core.begin_close(self.lane.bridge) => {}
            Some(Falling::Command(command)) => down.command(core, command),
            // If it has filled since, there will be another such notice.
            Some(Falling::Room)
                if self.lane.backlog.load(Ordering::Relaxed) > self.lane.full_at / 2 =>
            {
                sometimes!("a backlog fills again before word of room arrives");
            }
            Some(Falling::Room) => self.set_full(core, false),
            // A close that only passes the stages above was asked for elsewhere, behind their input.
            None if matches!(visit, Visit::Command { .. }) => {
                self.next.visit(core, &mut Across(&self.lane, down), visit)
            }
            None => self.above(core, down, |next, core, across| next.visit(core, across, visit)),
        }
    }

    fn id(&self) -> StageId {
        self.lane.bridge
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        Some(&mut self.next)
    }
}

impl<Out, NextOut: Message> Down<NextOut> for Across<'_, Out> {
    fn write(&mut self, core: &mut Core, message: NextOut, receipt: Receipt) {
        let weight = weight(&message);
        // A write from another thread still counts as queued here, and must not count against itself.
        core.publish_queue();
        if let Err(overflow) = self.0.channel.admit(weight) {
            return core.turn_down(receipt, overflow);
        }
        self.0.cross(core, move |lane| {
            lane.channel.counted_twice.fetch_add(weight, Ordering::SeqCst);
            if let Some(write) = lane.deliver(Entering { message, receipt, send: false }) {
                write.receipt.complete(Err(lane.channel.refusal()));
            }
            // Behind whatever the stages made of it, so that the count never shows a gap.
            lane.give_back(weight, weight, |weight, channel| {
                channel.counted_twice.fetch_sub(weight, Ordering::SeqCst);
            });
        });
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        match command {
            Command::Relieve | Command::Probe => self.1.command(core, command),
            Command::StartTls => core.refuse_tls(),
            _ => self.0.send(core, Control::Command(command)),
        }
    }
}
