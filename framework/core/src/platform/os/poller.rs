//! mio's poller, and `poll(2)` for one blocking socket.

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use mio::net::{TcpListener, TcpStream, UdpSocket};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::AsFd;

use crate::platform::{Direction, Event, Poller, Readiness, Source, Wait};
use crate::time::Instant;

/// The most events that one poll reports. The kernel keeps the rest for the next.
const EVENTS_PER_POLL: usize = 1024;

/// Some systems take a timeout as 32 bits of milliseconds. Returning early is always allowed.
const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

pub(super) struct MioPoller {
    poll: mio::Poll,
    events: mio::Events,
}

impl MioPoller {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { poll: mio::Poll::new()?, events: mio::Events::with_capacity(EVENTS_PER_POLL) })
    }
}

impl Poller for MioPoller {
    fn poll(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        self.poll.poll(&mut self.events, timeout.map(|timeout| timeout.min(LONGEST_WAIT)))?;
        events.extend(self.events.iter().map(|event| {
            let when = |set, readiness| if set { readiness } else { Readiness::NONE };
            let readiness = when(event.is_readable(), Readiness::READABLE)
                | when(event.is_writable(), Readiness::WRITABLE)
                | when(event.is_read_closed(), Readiness::READ_CLOSED)
                | when(event.is_write_closed(), Readiness::WRITE_CLOSED)
                | when(event.is_error(), Readiness::ERROR);
            Event { token: event.token().0, readiness }
        }));
        Ok(())
    }

    fn waker(&mut self, token: usize) -> io::Result<Waker> {
        Ok(Arc::new(MioWaker(mio::Waker::new(self.poll.registry(), mio::Token(token))?)).into())
    }
}

struct MioWaker(mio::Waker);

impl Wake for MioWaker {
    fn wake(self: Arc<Self>) {
        if let Err(error) = self.0.wake() {
            tracing::error!(%error, "cannot wake an event loop");
        }
    }
}

macro_rules! impl_source {
    ($($socket:ty),*) => {$(
        impl Source for $socket {
            fn register(&mut self, poller: &mut dyn Poller, token: usize) -> io::Result<()> {
                register(self, poller, token)
            }

            fn wait(&self, way: Direction, deadline: Option<Instant>, _: Wait) -> io::Result<()> {
                wait(self, way, deadline)
            }

            fn local_addr(&self) -> io::Result<SocketAddr> {
                Self::local_addr(self)
            }
        }
    )*};
}

impl_source!(TcpListener, TcpStream, UdpSocket);

pub(super) fn register(
    source: &mut impl mio::event::Source,
    poller: &mut dyn Poller,
    token: usize,
) -> io::Result<()> {
    let poller: &MioPoller = (poller as &dyn Any)
        .downcast_ref()
        .ok_or_else(|| io::Error::other("a real socket cannot join another platform's poller"))?;
    let both = mio::Interest::READABLE | mio::Interest::WRITABLE;
    poller.poll.registry().register(source, mio::Token(token), both)
}

pub(super) fn wait(
    socket: &impl AsFd,
    direction: Direction,
    deadline: Option<Instant>,
) -> io::Result<()> {
    let flags = match direction {
        Direction::Read => PollFlags::IN,
        Direction::Write => PollFlags::OUT,
    };
    let left = deadline.map(|deadline| (deadline - Instant::now()).min(LONGEST_WAIT));
    let timeout = left.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
    match rustix::event::poll(&mut [PollFd::new(socket, flags)], timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
