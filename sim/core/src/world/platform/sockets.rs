//! The handles that a program holds on simulated sockets and pollers.

use std::any::Any;
use std::io::{self, IoSlice};
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use tickwire::platform::{
    DatagramSocket, Direction, Event, Listener, Network, Poller, Readiness, SocketOptions, Source,
    Stream, UdpOptions, Wait,
};
use tickwire::time::Instant;

use super::unix::UnixHandle;
use super::{Simulated, when};
use crate::world::poller::{self, PollerKey, bad_descriptor};
use crate::world::tcp::{EndKey, ListenerKey};
use crate::world::threads::blocking;
use crate::world::{NEVER, RunId, World, names, nanos, with};

/// Makes a system call: another thread may run first, and a killed process has no descriptors.
#[inline(always)]
pub(super) fn call<T>(run: RunId, body: impl FnOnce(&mut World) -> io::Result<T>) -> io::Result<T> {
    // A killed thread's every step takes the slow path.
    match run.with(World::preemptible_step) {
        Some(false) => {}
        Some(true) => pause_before_call()?,
        None => return Err(outside_run()),
    }
    with(body)
}

#[inline(never)]
fn pause_before_call() -> io::Result<()> {
    blocking::give_way(true);
    if with(|world| world.scheduler.dying) { Err(bad_descriptor()) } else { Ok(()) }
}

#[cold]
fn outside_run() -> io::Error {
    io::Error::other("a simulated socket or file was used outside its run")
}

/// Closes a descriptor. It never unwinds, since it is called from destructors.
pub(super) fn close(run: RunId, body: impl FnOnce(&mut World)) {
    run.with(|world| {
        if world.verdict.is_none() {
            body(world);
        }
    });
}

/// The checks that Linux makes on the keep-alive options.
fn check(options: &SocketOptions) -> io::Result<()> {
    let seconds = |time: Duration| (1..=32767).contains(&time.as_secs());
    if options.keep_alive.is_some_and(|it| {
        !seconds(it.idle) || !seconds(it.interval) || !(1..=127).contains(&it.probes)
    }) {
        let error = io::Error::from_raw_os_error(libc::EINVAL);
        return Err(io::Error::new(error.kind(), format!("socket option keep_alive: {error}")));
    }
    Ok(())
}

impl Network for Simulated {
    fn poller(&self) -> io::Result<Box<dyn Poller>> {
        let run = with(|world| world.id);
        Ok(Box::new(PollerHandle(run, call(run, World::open_poller)?)))
    }

    fn listen(
        &self,
        address: SocketAddr,
        options: &SocketOptions,
    ) -> io::Result<Box<dyn Listener>> {
        check(options)?;
        let run = with(|world| world.id);
        let (key, local) = call(run, |world| world.listen(address, options))?;
        Ok(Box::new(ListenerHandle { run, key, local }))
    }

    fn connect(&self, address: SocketAddr, options: &SocketOptions) -> io::Result<Box<dyn Stream>> {
        check(options)?;
        let run = with(|world| world.id);
        let (key, local) = call(run, |world| world.connect(address, options))?;
        Ok(Box::new(StreamHandle { run, key, local }))
    }

    fn listen_unix(&self, path: &Path, options: &SocketOptions) -> io::Result<Box<dyn Listener>> {
        Ok(UnixHandle::open(path, options, World::listen_unix)?)
    }

    fn connect_unix(&self, path: &Path, options: &SocketOptions) -> io::Result<Box<dyn Stream>> {
        Ok(UnixHandle::open(path, options, World::connect_unix)?)
    }

    fn bind_udp(
        &self,
        address: SocketAddr,
        options: &UdpOptions,
    ) -> io::Result<Box<dyn DatagramSocket>> {
        super::datagrams::bind(address, options)
    }

    fn interface_addresses(&self) -> io::Result<Vec<IpAddr>> {
        let host = with(|world| world.scheduler.running_host);
        Ok(vec![names::v4_address(host), names::v6_address(host)])
    }

    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        if let Ok(address) = host.parse() {
            return Ok(vec![address]);
        }
        blocking::preempt();
        let answered = with(|world| {
            let host = world.scheduler.running_host;
            world.now.saturating_add(world.hosts[host].resolver.delay)
        });
        blocking::wait_until(answered, Wait::new("a name look-up"), |_| false);
        with(|world| world.look_up(host))
    }
}

struct PollerHandle(RunId, PollerKey);

struct WakerHandle(RunId, PollerKey);

impl Poller for PollerHandle {
    fn poll(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        let Self(run, key) = *self;
        let mut until = NEVER;
        let mut outcome = call(run, |world| {
            if let Some(timeout) = timeout {
                until = world.local_now().saturating_add(nanos(timeout));
            }
            Ok(world.poll_or_block(key, events, until))
        })?;
        loop {
            if let Some(result) = outcome {
                return result;
            }
            if blocking::suspend() {
                // An event loop returns at this, which costs far less than an unwind.
                return Err(bad_descriptor());
            }
            outcome = with(|world| world.poll_or_block(key, events, until));
        }
    }

    fn waker(&mut self, token: usize) -> io::Result<Waker> {
        call(self.0, |world| world.open_waker(self.1, token))?;
        Ok(Arc::new(WakerHandle(self.0, self.1)).into())
    }
}

impl World {
    /// `until` is a reading of the host's own clock.
    #[inline(always)]
    fn poll_or_block(
        &mut self,
        key: PollerKey,
        events: &mut Vec<Event>,
        until: u64,
    ) -> Option<io::Result<()>> {
        let deadline = if until == NEVER { NEVER } else { self.when_local(until) };
        let outcome = self.try_poll(key, events, deadline <= self.now);
        if outcome.is_none() {
            self.block(deadline, Wait::new("I/O or a task"));
        }
        outcome
    }
}

impl Drop for PollerHandle {
    fn drop(&mut self) {
        close(self.0, |world| world.close_poller(self.1));
    }
}

impl Wake for WakerHandle {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let _ = call(self.0, |world| {
            world.wake_poller(self.1);
            Ok(())
        });
    }
}

struct ListenerHandle {
    run: RunId,
    key: ListenerKey,
    local: SocketAddr,
}

struct StreamHandle {
    run: RunId,
    key: EndKey,
    local: SocketAddr,
}

pub(super) fn register(
    run: RunId,
    source: poller::Source,
    poller: &dyn Poller,
    token: usize,
) -> io::Result<()> {
    match (poller as &dyn Any).downcast_ref() {
        Some(&PollerHandle(other, key)) if other == run => {
            call(run, |world| world.register(source, key, token))
        }
        _ => Err(io::Error::other("a simulated socket cannot join another platform's poller")),
    }
}

pub(super) fn wait_for(
    run: RunId,
    source: poller::Source,
    direction: Direction,
    deadline: Option<Instant>,
    wait: Wait,
) -> io::Result<()> {
    // A killed thread goes on to the wait, which unwinds it.
    call(run, |_| Ok(())).or_else(|error| run.with(|_| ()).ok_or(error))?;
    let wanted = match direction {
        Direction::Read => Readiness::READABLE,
        Direction::Write => Readiness::WRITABLE,
    };
    if blocking::block_unless(when(deadline), wait, |world| world.is_ready_or_watch(source, wanted))
    {
        blocking::die();
        return Err(bad_descriptor());
    }
    Ok(())
}

macro_rules! impl_source {
    ($handle:ident, $source:ident, $close:ident) => {
        impl Source for $handle {
            fn register(&mut self, poller: &mut dyn Poller, token: usize) -> io::Result<()> {
                register(self.run, poller::Source::$source(self.key), poller, token)
            }

            fn wait(&self, way: Direction, until: Option<Instant>, wait: Wait) -> io::Result<()> {
                wait_for(self.run, poller::Source::$source(self.key), way, until, wait)
            }

            fn local_addr(&self) -> io::Result<SocketAddr> {
                Ok(self.local)
            }
        }

        impl Drop for $handle {
            fn drop(&mut self) {
                close(self.run, |world| world.$close(self.key));
            }
        }
    };
}

impl_source!(ListenerHandle, Listener, close_listener);
impl_source!(StreamHandle, Stream, close);

impl Listener for ListenerHandle {
    fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let (key, local, remote) = call(self.run, |world| world.accept(self.key))?;
        Ok((Box::new(StreamHandle { run: self.run, key, local }), remote))
    }
}

impl Stream for StreamHandle {
    fn read(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        call(self.run, |world| world.read(self.key, buffer))
    }

    fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        call(self.run, |world| world.write(self.key, parts))
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        call(self.run, |world| world.shutdown(self.key, how))
    }

    fn reset_on_close(&self) -> io::Result<()> {
        call(self.run, |world| world.tcp.reset_on_close(self.key))
    }

    fn unacknowledged(&self) -> Option<usize> {
        call(self.run, |world| world.tcp.unacknowledged(self.key, world.now)).ok()
    }

    fn take_error(&self) -> io::Result<Option<io::Error>> {
        call(self.run, |world| world.tcp.take_error(self.key))
    }

    fn peer_addr(&self) -> io::Result<SocketAddr> {
        call(self.run, |world| world.tcp.peer_addr(self.key))
    }

    fn options(&self) -> io::Result<SocketOptions> {
        call(self.run, |world| world.tcp.options(self.key))
    }
}
