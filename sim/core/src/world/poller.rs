//! An edge-triggered poller, as epoll is.
//!
//! An edge queues its source once. Readiness is worked out at the poll, so a source that has been
//! drained since is not reported.

use std::collections::VecDeque;
use std::io;

use slotmap::{SlotMap, new_key_type};
use tickwire::platform::{Event, Readiness};

use super::host::HostId;
use super::tcp::{EndKey, ListenerKey, Tcp};
use super::threads::{Scheduler, ThreadKey};
use super::udp::{Udp, UdpKey};
use super::unix::{Unix, UnixKey};
use super::{Time, World};

/// As on the OS backend. The rest wait for the next poll.
const EVENTS_PER_POLL: usize = 1024;

new_key_type! { pub(super) struct PollerKey; }

pub(super) struct Poller {
    host: HostId,
    edges: VecDeque<Source>,
    sleeper: Option<ThreadKey>,
    waker_token: Option<usize>,
    woken: bool,
    interrupted: bool,
}

/// Something that can be ready.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Stream(EndKey),
    Listener(ListenerKey),
    Udp(UdpKey),
    Unix(UnixKey),
}

impl Source {
    /// Its watch and its readiness, if it is still open.
    #[inline(always)]
    fn inspect<'a>(
        self,
        tcp: &'a mut Tcp,
        udp: &'a mut Udp,
        unix: &'a mut Unix,
        now: Time,
    ) -> Option<(&'a mut Watch, Readiness)> {
        match self {
            Self::Stream(key) => tcp.inspect_stream(key, now),
            Self::Listener(key) => tcp.inspect_listener(key),
            Self::Udp(key) => udp.inspect(key),
            Self::Unix(key) => unix.inspect(key),
        }
    }
}

/// Who wants to hear of a source's edges.
#[derive(Default)]
pub(super) struct Watch {
    registration: Option<(PollerKey, usize)>,
    queued: bool,
    spurious: bool,
    /// Threads that block on the source itself.
    waiters: Vec<ThreadKey>,
}

impl Watch {
    /// Reports an edge of `source`, whose watch this is.
    #[inline(always)]
    pub(super) fn edge(
        &mut self,
        source: Source,
        pollers: &mut SlotMap<PollerKey, Poller>,
        scheduler: &mut Scheduler,
    ) {
        if !self.waiters.is_empty() {
            self.wake_waiters(scheduler);
        }
        if !self.queued
            && let Some((key, _)) = self.registration
            && let Some(poller) = pollers.get_mut(key)
        {
            self.queued = true;
            poller.edges.push_back(source);
            poller.rouse(scheduler);
        }
    }

    #[inline(never)]
    fn wake_waiters(&mut self, scheduler: &mut Scheduler) {
        self.waiters.drain(..).for_each(|waiter| scheduler.wake(waiter));
    }
}

impl Poller {
    #[inline]
    fn rouse(&mut self, scheduler: &mut Scheduler) {
        if let Some(sleeper) = self.sleeper.take() {
            scheduler.wake(sleeper);
        }
    }
}

pub(super) fn bad_descriptor() -> io::Error {
    io::Error::from_raw_os_error(libc::EBADF)
}

impl World {
    pub(super) fn open_poller(&mut self) -> io::Result<PollerKey> {
        let host = self.scheduler.running_host;
        self.hosts[host].open_descriptor()?;
        let edges = VecDeque::new();
        let poller = Poller {
            host,
            edges,
            sleeper: None,
            waker_token: None,
            woken: false,
            interrupted: false,
        };
        let key = self.pollers.insert(poller);
        self.hosts[host].pollers.push(key);
        Ok(key)
    }

    /// The waker's descriptor is counted for as long as its poller's.
    pub(super) fn open_waker(&mut self, key: PollerKey, token: usize) -> io::Result<()> {
        let poller = self.pollers.get_mut(key).ok_or_else(bad_descriptor)?;
        self.hosts[poller.host].open_descriptor()?;
        poller.waker_token = Some(token);
        Ok(())
    }

    pub(super) fn close_poller(&mut self, key: PollerKey) {
        let Some(poller) = self.pollers.remove(key) else { return };
        let host = &mut self.hosts[poller.host];
        host.pollers.retain(|other| *other != key);
        host.close_descriptor();
        if poller.waker_token.is_some() {
            host.close_descriptor();
        }
    }

    pub(super) fn close_pollers(&mut self, host: HostId) {
        for key in self.hosts[host].pollers.drain(..) {
            self.pollers.remove(key);
        }
    }

    pub(super) fn wake_poller(&mut self, key: PollerKey) {
        let Some(poller) = self.pollers.get_mut(key) else { return };
        self.hosts[poller.host].stats.wakeups += 1;
        poller.woken = true;
        poller.rouse(&mut self.scheduler);
    }

    pub(super) fn register(
        &mut self,
        source: Source,
        key: PollerKey,
        token: usize,
    ) -> io::Result<()> {
        let (watch, readiness) = source
            .inspect(&mut self.tcp, &mut self.udp, &mut self.unix, self.now)
            .ok_or_else(bad_descriptor)?;
        if watch.registration.is_some() {
            return Err(io::Error::from_raw_os_error(libc::EEXIST));
        }
        watch.registration = Some((key, token));
        if readiness != Readiness::NONE {
            watch.edge(source, &mut self.pollers, &mut self.scheduler);
        }
        Ok(())
    }

    /// Whether `source` is closed or has any of `wanted`. If not, its next edge wakes the running thread.
    pub(super) fn is_ready_or_watch(&mut self, source: Source, wanted: Readiness) -> bool {
        let Some((watch, readiness)) =
            source.inspect(&mut self.tcp, &mut self.udp, &mut self.unix, self.now)
        else {
            return true;
        };
        let ready = readiness.intersects(wanted | Readiness::ERROR | Readiness::WRITE_CLOSED);
        if !ready && !watch.waiters.contains(&self.scheduler.running) {
            watch.waiters.push(self.scheduler.running);
        }
        ready
    }

    /// The result of a poll, or `None` if it goes on. The next edge then wakes the running thread.
    #[inline(always)]
    pub(super) fn try_poll(
        &mut self,
        key: PollerKey,
        events: &mut Vec<Event>,
        expired: bool,
    ) -> Option<io::Result<()>> {
        let Some(poller) = self.pollers.get_mut(key) else { return Some(Err(bad_descriptor())) };
        let before = events.len();
        if let Some(token) = poller.waker_token.filter(|_| poller.woken) {
            poller.woken = false;
            events.push(Event { token, readiness: Readiness::READABLE });
        }
        while events.len() - before < EVENTS_PER_POLL
            && let Some(source) = poller.edges.pop_front()
        {
            let Some((watch, mut readiness)) =
                source.inspect(&mut self.tcp, &mut self.udp, &mut self.unix, self.now)
            else {
                continue;
            };
            watch.queued = false;
            if std::mem::take(&mut watch.spurious) {
                readiness |= Readiness::READABLE | Readiness::WRITABLE;
            }
            if let Some((_, token)) = watch.registration.filter(|_| readiness != Readiness::NONE) {
                events.push(Event { token, readiness });
            }
        }
        let empty = events.len() == before;
        if empty && !expired && !poller.interrupted {
            poller.sleeper = Some(self.scheduler.running);
            return None;
        }
        poller.sleeper = None;
        self.hosts[poller.host].stats.polls += 1;
        if std::mem::take(&mut poller.interrupted) && empty {
            return Some(Err(io::Error::from_raw_os_error(libc::EINTR)));
        }
        Some(Ok(()))
    }

    pub(super) fn interrupt_polls(&mut self, host: HostId) {
        for key in &self.hosts[host].pollers {
            let poller = &mut self.pollers[*key];
            poller.interrupted = true;
            poller.rouse(&mut self.scheduler);
        }
    }

    pub(super) fn report_spuriously(&mut self, host: HostId) {
        let udp = self.udp.sockets_of(host).into_iter().map(Source::Udp);
        for source in
            self.hosts[host].ports.sources().into_iter().chain(udp).chain(self.unix.sources(host))
        {
            if let Some((watch, _)) =
                source.inspect(&mut self.tcp, &mut self.udp, &mut self.unix, self.now)
            {
                watch.spurious = true;
                watch.edge(source, &mut self.pollers, &mut self.scheduler);
            }
        }
    }
}
