//! The two ends of offloaded stages, on the other loop.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{Falling, Lane};
use crate::channel::{Control, Core, Halt, Transport, weight};
use crate::pipeline::{Command, Down, Event, Inbound, Stage};
use crate::sync::atomic::Ordering;
use crate::{Message, Receipt, sometimes};

/// The bottom of the offloaded stages.
pub(super) struct Landing<In, Out> {
    lane: Arc<Lane>,
    /// Input that waits for word of an error, or for the peer. Its messages still count as backlog.
    held: VecDeque<Inbound<In>>,
    writes: PhantomData<fn(Out)>,
}

impl<In: Message, Out: Message> Landing<In, Out> {
    pub(super) fn new(lane: Arc<Lane>) -> Self {
        Self { lane, held: VecDeque::new(), writes: PhantomData }
    }

    /// Stops the input until the channel would read. Stopping the socket is not enough: the replies
    /// to a backlog of small requests can pass the hard cap.
    fn throttle(&self, core: &mut Core) {
        if !core.is_halted_by(Halt::Throttled) {
            core.set_halt(Halt::Throttled, true);
            let lane = self.lane.clone();
            self.lane.channel.control(Control::WhenUnthrottled(Box::new(move || {
                lane.away.clone().inbox().push(move || drop(lane.deliver(Control::Unthrottle)));
            })));
        }
    }

    fn must_wait(&self, core: &Core, input: &Inbound<In>) -> bool {
        match input {
            Inbound::Event(Event::Writability(_)) => false,
            _ if core.is_halted_by(Halt::InDoubt) || !self.held.is_empty() => true,
            Inbound::Message(_) | Inbound::Event(Event::Marker(_)) => {
                (core.is_halted_by(Halt::Throttled) || core.undecoded)
                    && !core.is_halted_by(Halt::Closing)
            }
            Inbound::Event(_) => false,
        }
    }

    /// Takes a message off the backlog, and drops it if a handler here has closed the channel.
    fn release(&self, core: &Core, input: Inbound<In>) -> Option<Inbound<In>> {
        let Inbound::Message(message) = &input else { return Some(input) };
        let weight = weight(message);
        let before = self.lane.backlog.fetch_sub(weight, Ordering::Relaxed);
        let half = self.lane.full_at / 2;
        if before > half && before - weight <= half {
            self.lane.give_back(Falling::<Out>::Room, 0, |_, _| ());
        }
        Some(input).filter(|_| !core.is_halted_by(Halt::Closing))
    }
}

impl<In: Message, Out: Message> Down<Out> for Landing<In, Out> {
    fn write(&mut self, core: &mut Core, message: Out, receipt: Receipt) {
        let weight = weight(&message);
        if let Err(overflow) = self.lane.channel.admit(weight) {
            return core.turn_down(receipt, overflow);
        }
        core.note_write();
        self.lane.give_back(Falling::Write(message, receipt), weight, |write, channel| {
            if let Falling::Write(_, receipt) = write {
                channel.turn_away(receipt);
            }
        });
        if self.lane.throttles && !self.lane.channel.is_writable() {
            self.throttle(core);
        }
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        match command {
            Command::Relieve | Command::Probe => {}
            Command::StartTls => core.refuse_tls(),
            _ => self.lane.give_back(Falling::<Out>::Command(command), 0, |_, _| ()),
        }
    }
}

impl<In: Message, Out: Message> Transport for Landing<In, Out> {
    type In = In;
    type Out = Out;

    const READS_PER_TURN: usize = 64;

    fn admit(&mut self, core: &mut Core, input: Inbound<In>) -> Option<Inbound<In>> {
        if self.must_wait(core, &input) {
            sometimes!(
                core.is_halted_by(Halt::InDoubt),
                "offloaded input waits for word of an error"
            );
            sometimes!(
                core.is_halted_by(Halt::Throttled),
                "offloaded input waits for the peer to read"
            );
            self.held.push_back(input);
            return None;
        }
        self.release(core, input)
    }

    fn receive(&mut self, core: &mut Core) -> Option<Inbound<In>> {
        let input = self.held.pop_front()?;
        self.release(core, input)
    }

    fn has_work(&self, core: &Core) -> bool {
        core.may_read() && !self.held.is_empty()
    }
}

/// The top of the offloaded stages.
pub(super) struct WayBack<In, Out>(pub(super) Arc<Lane>, pub(super) PhantomData<fn(In) -> Out>);

impl<In: Send + 'static, Out> Stage<In, Out> for WayBack<In, Out> {
    fn read(&mut self, _: &mut Core, _: &mut dyn Down<Out>, message: In) {
        self.0.give_back(Inbound::Message(message), 0, |_, _| ());
    }

    fn event(&mut self, core: &mut Core, _: &mut dyn Down<Out>, event: Event) {
        if let Event::Error(_) = event {
            core.set_in_doubt(true);
        }
        // The bridge has passed the others on itself.
        if !matches!(event, Event::Start | Event::Stop | Event::Writability(_)) {
            self.0.give_back(Inbound::<In>::Event(event), 0, |event, channel| {
                if let Inbound::Event(Event::Error(error)) = event {
                    tracing::info!(channel = %channel.endpoints.id, "{} has closed: {error}", channel.endpoints);
                }
            });
        }
    }
}
