//! Stages that run on another group.
//!
//! On the channel's own loop a `Bridge` stands in their place. On the other loop they are the
//! pipeline of a second connection, whose bottom and top both lead back to the bridge. Each
//! crossing is a task, so each direction keeps its order.
//!
//! An error that no handler takes stops the reading at once. So when one leaves the offloaded
//! stages, their input waits until the bridge says that a later handler has taken it.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use super::{
    AnyLink, Command, Down, Entering, Event, Inbound, Link, Pipeline, Stage, StageId, Visit,
};
use crate::channel::{Connection, Control, Core, Halt, Phase, Shared, Transport, weight};
use crate::event_loop::{Call, Key, Local};
use crate::sync::atomic::{AtomicUsize, Ordering};
use crate::{EventLoop, EventLoopGroup, Message, Receipt};

/// Reading pauses while more than this many bytes wait for the other loop.
const FULL_BACKLOG: usize = 256 << 10;
const ROOM_AGAIN: usize = FULL_BACKLOG / 2;

/// What the two loops share.
struct Lane {
    channel: Arc<Shared>,
    bridge: StageId,
    away: EventLoop,
    /// Set, and read, on the other loop.
    key: OnceLock<Key>,
    backlog: AtomicUsize,
    /// Whether the channel stops reading while its peer does not.
    throttles: bool,
}

/// What comes back to the bridge.
struct Returning<T> {
    bridge: StageId,
    cargo: T,
}

enum Falling<Out> {
    Write(Out, Receipt),
    Command(Command),
    Room,
}

impl<'a, In: Message, Out: Message> Pipeline<'a, In, Out> {
    /// Adds stages that run on a loop of `group`, so that slow or blocking handlers delay no I/O.
    /// Use a [`tasks_only`](crate::GroupBuilder::tasks_only) group.
    ///
    /// A channel keeps one loop of the group, and its events keep their order. Reading pauses while
    /// more than 256 KiB of messages wait there. Those stay there while an accepted channel's peer
    /// does not read, but are delivered even after a [`pause_reading`](super::Context::pause_reading).
    /// The stages can edit one another, but no edit reaches across, or removes them as a whole. One
    /// `offload` can follow another, but one inside another fails the channel.
    ///
    /// ```
    /// # use tickwire::{EventLoopGroup, Server, codec::Lines};
    /// # fn look_up(key: String) -> String { key }
    /// let workers = EventLoopGroup::new(2)?;
    /// let slow = EventLoopGroup::builder().name("slow").threads(8).tasks_only().build()?;
    /// let server = Server::builder(&workers).pipeline(move |p| {
    ///     p.codec(Lines::new(8192)).offload(&slow, |p| {
    ///         p.on_read(|ctx, key| {
    ///             ctx.send(look_up(key));
    ///             Ok(())
    ///         })
    ///     })
    /// });
    /// # Ok::<(), tickwire::Error>(())
    /// ```
    pub fn offload<NextIn: Send + 'static, NextOut: Message>(
        self,
        group: &EventLoopGroup,
        stages: impl FnOnce(Pipeline<'_, In, Out>) -> Pipeline<'_, NextIn, NextOut> + Send + 'static,
    ) -> Pipeline<'a, NextIn, NextOut> {
        assert!(
            self.core.principal().is_none(),
            "offloaded stages cannot offload again; put one `offload` after the other"
        );
        let (guard, bridge) = (self.core.closed_guard().clone(), self.core.new_stage_id());
        self.core.pin_stage(bridge);
        let (channel, away) = (guard.shared.clone(), group.next().clone());
        let (key, backlog) = Default::default();
        let throttles = self.core.is_accepted();
        let lane = Arc::new(Lane { channel, bridge, away, key, backlog, throttles });
        let far = lane.clone();
        let settle_in = move || {
            let local = Local::of_task();
            let started = local.add_driver(|key| {
                far.key.get_or_init(|| key);
                let mut core = Core::offloaded(local.clone(), key, guard);
                let chain = Link::build(&mut core, |pipeline| {
                    stages(pipeline).end.0 = Box::new(WayBack(far.clone(), PhantomData));
                })?;
                let bottom = Landing::<In, Out>::new(far.clone());
                Ok((Box::new(Connection::new(core, bottom, chain)) as _, ()))
            });
            if let Err(error) = started {
                far.channel.control(Control::Abort(Some(error)));
            }
        };
        let (settle_in, _group) = (Some(Box::new(settle_in) as _), group.clone());
        let next = Link::<NextIn, NextOut>::default();
        self.attach(Bridge { lane, settle_in, _group, full: false, closed_above: false, next })
    }
}

impl Lane {
    /// Has `task` run on the other loop. If that has gone, the channel cannot go on.
    fn cross(self: &Arc<Self>, core: &mut Core, task: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let lane = self.clone();
        if !self.away.inbox().push(move || task(&lane)) {
            core.abort(Some(self.away.inbox().gone()));
        }
    }

    fn send<R: Send + 'static>(self: &Arc<Self>, core: &mut Core, request: R) {
        self.cross(core, |lane| drop(lane.deliver(request)));
    }

    /// On the other loop, offers `request` to the stages. Hands it back if they have gone.
    fn deliver<R: 'static>(&self, request: R) -> Option<R> {
        let mut request = Some(request);
        if let Some(&key) = self.key.get() {
            Local::of_task().drive(key, Call::Request(&mut request));
        }
        request
    }

    /// Sends `cargo` to the bridge. It counts as `weight` pending bytes until it gets there.
    fn give_back<T: Send + 'static>(&self, cargo: T, weight: usize, unclaimed: fn(T, &Shared)) {
        let (channel, returning) = (self.channel.clone(), Returning { bridge: self.bridge, cargo });
        self.channel.event_loop.inbox().push(move || {
            channel.arrived(weight);
            if let Some(returning) = channel.deliver(returning) {
                unclaimed(returning.cargo, &channel);
            }
        });
    }
}

struct Bridge<NextIn, NextOut> {
    lane: Arc<Lane>,
    settle_in: Option<Box<dyn FnOnce() + Send>>,
    _group: EventLoopGroup,
    full: bool,
    /// A stage above has closed the channel, so what is still on its way there is dropped.
    closed_above: bool,
    next: Link<NextIn, NextOut>,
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
        if self.lane.backlog.fetch_add(weight, Ordering::Relaxed) + weight > FULL_BACKLOG {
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
            Some(Falling::Room) if self.lane.backlog.load(Ordering::Relaxed) > ROOM_AGAIN => {}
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
        if let Err(overflow) = self.0.channel.admit(weight) {
            return core.turn_down(receipt, overflow);
        }
        self.0.cross(core, move |lane| {
            if let Some(write) = lane.deliver(Entering { message, receipt, send: false }) {
                write.receipt.complete(Err(lane.channel.refusal()));
            }
            // Behind whatever the stages made of it, so that the count never shows a gap.
            lane.give_back((), weight, |(), _| ());
        });
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        match command {
            Command::Relieve | Command::Probe => self.1.command(core, command),
            _ => self.0.send(core, Control::Command(command)),
        }
    }
}

/// The bottom of the offloaded stages.
struct Landing<In, Out> {
    lane: Arc<Lane>,
    /// Input that waits for word of an error, or for the peer. Its messages still count as backlog.
    held: VecDeque<Inbound<In>>,
    writes: PhantomData<fn(Out)>,
}

impl<In: Message, Out: Message> Landing<In, Out> {
    fn new(lane: Arc<Lane>) -> Self {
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
        if before > ROOM_AGAIN && before - weight <= ROOM_AGAIN {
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

    fn command(&mut self, _: &mut Core, command: Command) {
        if !matches!(command, Command::Relieve | Command::Probe) {
            self.lane.give_back(Falling::<Out>::Command(command), 0, |_, _| ());
        }
    }
}

impl<In: Message, Out: Message> Transport for Landing<In, Out> {
    type In = In;
    type Out = Out;

    const READS_PER_TURN: usize = 64;

    fn admit(&mut self, core: &mut Core, input: Inbound<In>) -> Option<Inbound<In>> {
        if self.must_wait(core, &input) {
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
struct WayBack<In, Out>(Arc<Lane>, PhantomData<fn(In) -> Out>);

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
                    tracing::info!("{} has closed: {error}", channel.endpoints);
                }
            });
        }
    }
}
