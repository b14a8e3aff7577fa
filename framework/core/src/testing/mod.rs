//! Testing handlers and codecs with no socket, thread or real time.

mod manual;

use std::cell::RefCell;
use std::fmt;
use std::io;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use manual::World;

use crate::channel::{Connection, Control, Core, Endpoints, Recorder, Role, Shared, Wire};
use crate::event_loop::{Call, Key, Runner};
use crate::pipeline::{Event, Inbound, Link};
use crate::platform::Readiness;
use crate::time::Instant;
use crate::{Channel, Error, Message, Pipeline, UserEvent};

/// A pipeline on its own, for unit tests. The test plays the peer at one end and the application
/// at the other, and moves the clock.
///
/// `In` and `Out` are the types at the peer's end, which need not be bytes, and `AppIn` and
/// `AppOut` those at the application's. Every call runs the channel until it has nothing left to
/// do. Nothing runs between calls, so ask a promise for its [`result`](crate::Promise::result),
/// and do not wait for it.
///
/// ```
/// use tickwire::Pipeline;
/// use tickwire::codec::Lines;
/// use tickwire::testing::TestChannel;
///
/// let mut channel = TestChannel::new(|p: Pipeline| p.codec(Lines::new(80)));
/// channel.receive("one\r\ntw".into());
/// assert_eq!(channel.take_forwarded(), ["one"]);
/// channel.send("three".into());
/// assert_eq!(channel.take_sent(), ["three\n"]);
/// ```
pub struct TestChannel<In = Bytes, Out = In, AppIn = In, AppOut = Out> {
    world: World,
    runner: Option<Runner>,
    key: Key,
    shared: Arc<Shared>,
    handle: Channel<AppOut>,
    wire: Rc<RefCell<Wire<In, Out>>>,
    arrivals: Rc<RefCell<Arrivals<AppIn>>>,
    stuck: bool,
}

/// What has passed every stage.
struct Arrivals<In> {
    messages: Vec<In>,
    events: Vec<UserEvent>,
    errors: Vec<Error>,
}

impl<In: 'static, Out: 'static, AppIn: 'static, AppOut: 'static>
    TestChannel<In, Out, AppIn, AppOut>
{
    /// Builds the pipeline, and makes it active.
    ///
    /// # Panics
    ///
    /// If `stages` does.
    pub fn new(stages: impl FnOnce(Pipeline<'_, In, Out>) -> Pipeline<'_, AppIn, AppOut>) -> Self {
        let arrivals = Arrivals { messages: Vec::new(), events: Vec::new(), errors: Vec::new() };
        let (arrivals, recorder) = (Rc::new(RefCell::new(arrivals)), Recorder::new());
        let (wire, seen) = (recorder.wire.clone(), arrivals.clone());
        let mut world = World::new();
        let (runner, started) = world.enter(|| {
            let runner = Runner::by_hand("test");
            let started = runner.local.add_driver(|key| {
                let ends = Endpoints::new(
                    (Ipv4Addr::LOCALHOST, 1).into(),
                    (Ipv4Addr::LOCALHOST, 2).into(),
                );
                let local = runner.local.clone();
                let mut core = Core::new(local, key, ends, Arc::default(), Role::Connected);
                let tap = move |input| seen.borrow_mut().record(input);
                let chain = Link::build(&mut core, |pipeline| stages(pipeline).tap(tap))?;
                let shared = core.shared().clone();
                Ok((Box::new(Connection::new(core, recorder, chain)) as _, (key, shared)))
            });
            (started.is_ok().then_some(runner), started)
        });
        let (key, shared) = started.unwrap_or_else(|error: Error| panic!("{error}"));
        let handle = Channel::new(shared.clone());
        let mut channel = Self { world, runner, key, shared, handle, wire, arrivals, stuck: false };
        channel.run();
        channel
    }

    /// A message arrives from the peer, as a batch of its own. If reading is paused, it waits.
    pub fn receive(&mut self, message: In) {
        self.arrive(Inbound::Message(message));
    }

    /// The peer ends its stream.
    pub fn end_input(&mut self) {
        self.arrive(Inbound::Event(Event::InputClosed));
    }

    /// The peer resets the connection.
    pub fn reset(&mut self) {
        self.arrive(Inbound::Event(Event::Error(
            io::Error::from(io::ErrorKind::ConnectionReset).into(),
        )));
    }

    /// The application writes and flushes. A failure shows in [`take_errors`](Self::take_errors).
    pub fn send(&mut self, message: AppOut)
    where
        AppOut: Message,
    {
        let refusal = self.handle.send(message).err();
        self.arrivals.borrow_mut().errors.extend(refusal);
        self.run();
    }

    /// Makes the channel unwritable, as if the peer had stopped reading, or writable again.
    pub fn set_writable(&mut self, writable: bool) {
        let ballast = self.shared.limits.high_water + 1;
        match (std::mem::replace(&mut self.stuck, !writable), writable) {
            (false, false) => drop(self.shared.admit(ballast)),
            (true, true) => self.shared.withdraw(ballast),
            _ => {}
        }
        self.shared.control(Control::Settle);
        self.run();
    }

    /// The loop begins a graceful shutdown.
    pub fn shut_down(&mut self) {
        self.shared.control(Control::Shutdown);
        self.run();
    }

    /// Moves the clock on, running each timer at its time.
    pub fn advance(&mut self, duration: Duration) {
        let end = self.world.now + duration;
        self.run();
        while let Some(next) =
            self.with_runner(|runner| runner.next_deadline()).filter(|at| *at <= end)
        {
            self.world.now = self.world.now.max(next);
            self.run();
        }
        self.world.now = self.world.now.max(end);
    }

    /// How far the clock has moved.
    pub fn elapsed(&self) -> Duration {
        self.world.now - Instant::ORIGIN
    }

    /// The channel's handle. What is done through it happens at the next call here.
    pub fn handle(&self) -> &Channel<AppOut> {
        &self.handle
    }

    /// Runs what is queued.
    pub fn run(&mut self) {
        self.with_runner(Runner::run_until_idle);
    }

    /// Takes what has been flushed to the peer.
    pub fn take_sent(&mut self) -> Vec<Out> {
        self.run();
        std::mem::take(&mut self.wire.borrow_mut().sent)
    }

    /// Takes the messages that have passed every stage.
    pub fn take_forwarded(&mut self) -> Vec<AppIn> {
        self.run();
        std::mem::take(&mut self.arrivals.borrow_mut().messages)
    }

    /// Takes the user events that have passed every stage.
    pub fn take_events(&mut self) -> Vec<UserEvent> {
        self.run();
        std::mem::take(&mut self.arrivals.borrow_mut().events)
    }

    /// Takes the errors that no handler took. As in production, the first has closed the channel.
    pub fn take_errors(&mut self) -> Vec<Error> {
        self.run();
        std::mem::take(&mut self.arrivals.borrow_mut().errors)
    }

    /// Whether the channel has closed, and its handlers have been removed.
    pub fn is_closed(&mut self) -> bool {
        self.run();
        self.handle.closed().is_done()
    }

    fn arrive(&mut self, input: Inbound<In>) {
        self.run();
        self.wire.borrow_mut().arriving.push_back(input);
        let key = self.key;
        self.with_runner(|runner| runner.local.drive(key, Call::Ready(Readiness::READABLE)));
        self.run();
    }

    fn with_runner<T>(&mut self, act: impl FnOnce(&mut Runner) -> T) -> T {
        self.world.enter(|| act(self.runner.as_mut().expect("it is there until the drop")))
    }
}

impl<In> Arrivals<In> {
    /// Keeps what a test can ask for, and hands back what the channel acts on.
    fn record(&mut self, input: Inbound<In>) -> Option<Event> {
        match input {
            Inbound::Message(message) => self.messages.push(message),
            Inbound::Event(Event::User(event)) => self.events.push(event),
            Inbound::Event(event) => {
                if let Event::Error(error) = &event {
                    self.errors.push(error.clone());
                }
                return Some(event);
            }
        }
        None
    }
}

impl<In, Out, AppIn, AppOut> Drop for TestChannel<In, Out, AppIn, AppOut> {
    fn drop(&mut self) {
        self.world.enter(|| self.runner = None);
    }
}

impl<In, Out, AppIn, AppOut> fmt::Debug for TestChannel<In, Out, AppIn, AppOut> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestChannel").field("now", &self.world.now).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Context, ErrorKind, Handler, Result};

    const SECOND: Duration = Duration::from_secs(1);

    /// Doubles each number a second later, and tells the peer of changes in writability.
    struct Doubler;

    impl Handler for Doubler {
        type In = u32;
        type Out = u32;

        fn read(&mut self, ctx: &mut Context<Self>, number: u32) -> Result<()> {
            ctx.schedule(SECOND, move |_, ctx| {
                ctx.send(number.checked_mul(2).ok_or_else(|| Error::other("too large"))?);
                Ok(())
            });
            Ok(())
        }

        fn writability_changed(&mut self, ctx: &mut Context<Self>, writable: bool) -> Result<()> {
            ctx.fire(writable);
            Ok(())
        }
    }

    fn doubler() -> TestChannel<u32> {
        TestChannel::new(|p| p.handler(Doubler))
    }

    #[test]
    fn timers_run_when_the_clock_is_moved_and_each_channel_has_its_own() {
        let (mut channel, mut other) = (doubler(), doubler());
        channel.receive(21);
        other.receive(1);
        channel.advance(SECOND - Duration::from_millis(1));
        assert_eq!(channel.take_sent(), []);
        channel.advance(Duration::from_millis(1));
        assert_eq!((channel.take_sent(), channel.elapsed()), (vec![42], SECOND));
        assert_eq!((other.take_sent(), other.elapsed()), (vec![], Duration::ZERO));
    }

    #[test]
    fn the_end_of_input_closes_the_channel_once_it_owes_nothing() {
        let mut channel = doubler();
        channel.receive(4);
        channel.end_input();
        assert!(!channel.is_closed());
        channel.advance(SECOND);
        assert_eq!(channel.take_sent(), [8]);
        assert!(channel.is_closed());
    }

    #[test]
    fn an_error_that_no_handler_takes_is_kept_and_closes_the_channel() {
        let mut channel = doubler();
        channel.receive(u32::MAX);
        channel.advance(SECOND);
        assert_eq!(channel.take_errors(), [Error::other("too large")]);
        assert!(channel.is_closed());
        channel.send(1);
        assert_eq!(channel.take_errors(), [Error::other("too large")]);
    }

    #[test]
    fn a_reset_is_an_error_and_a_close() {
        let mut channel = doubler();
        channel.reset();
        let kinds: Vec<_> = channel.take_errors().iter().map(Error::kind).collect();
        assert_eq!(kinds, [ErrorKind::Io(io::ErrorKind::ConnectionReset)]);
        assert!(channel.is_closed());
    }

    #[test]
    fn handlers_hear_each_change_of_writability() {
        let mut channel = doubler();
        for writable in [true, false, false, true] {
            channel.set_writable(writable);
        }
        let heard: Vec<bool> =
            channel.take_events().into_iter().flat_map(UserEvent::downcast).collect();
        assert_eq!(heard, [false, true]);
    }
}
