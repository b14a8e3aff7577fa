//! The simulated world: threads, hosts, their disks and the network between them.
//!
//! A run has one [`World`], on an OS thread of its own. Simulated threads reach it through
//! [`with`], and must not switch, call users' code or drop users' values while they hold it.
//!
//! A new part of the world adds its state to [`World`], what it does later to
//! [`Action`], its decisions to [`Class`](choices::Class), its events to
//! [`EventKind`], its faults to [`Fault`](fault::Fault) and [`Family`](chaos::Family), and its end
//! to [`World::end_process`] and [`World::cut_power`].

mod agenda;
pub(crate) mod chaos;
pub(crate) mod choices;
mod clock;
pub(crate) mod disk;
pub(crate) mod driver;
pub(crate) mod fault;
pub(crate) mod host;
pub(crate) mod link;
#[cfg(glibc)]
pub(crate) mod linux;
mod logs;
pub(crate) mod marks;
pub(crate) mod names;
mod narration;
pub(crate) mod panics;
mod platform;
mod poller;
pub(crate) mod storm;
pub(crate) mod tally;
mod tcp;
pub(crate) mod threads;
pub(crate) mod trace;
pub(crate) mod udp;
mod unix;
pub(crate) mod verdict;
pub(crate) mod wire;

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use slotmap::SlotMap;

use agenda::{Action, Agenda};
use choices::{Choices, Record};
use driver::Detail;
use host::{Host, HostId};
use trace::{EventKind, Tracer};

/// Nanoseconds since the run began, or a span of them.
pub(crate) type Time = u64;

pub(crate) const NEVER: Time = Time::MAX;
pub(crate) const MICROSECOND: Time = 1_000;
pub(crate) const MILLISECOND: Time = 1_000_000;
pub(crate) const SECOND: Time = 1_000_000_000;

#[inline]
pub(crate) fn nanos(duration: Duration) -> Time {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

/// What a run may use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) steps: u64,
    pub(crate) time: Time,
    pub(crate) stack_size: usize,
    /// How long a thread may run between two steps.
    #[cfg_attr(not(glibc), expect(dead_code))]
    pub(crate) real_time: Duration,
}

pub(crate) struct World {
    pub(crate) id: RunId,
    pub(crate) now: Time,
    pub(crate) limits: Limits,
    agenda: Agenda,
    pub(crate) choices: Choices,
    pub(crate) tracer: Tracer,
    pub(crate) scheduler: threads::Scheduler,
    pub(crate) hosts: Vec<Host>,
    /// The time of day at which the run began, since 1970.
    epoch: Time,
    pub(crate) names: names::Names,
    pub(crate) links: link::Links,
    pub(crate) tcp: tcp::Tcp,
    udp: udp::Udp,
    pub(crate) unix: unix::Unix,
    pub(crate) disks: disk::Disks,
    pollers: SlotMap<poller::PollerKey, poller::Poller>,
    storm: storm::Storm,
    pub(crate) marks: marks::Marks,
    tally: tally::Tally,
    /// Whether the trace is to say where in the source each preemption falls.
    #[cfg_attr(not(glibc), expect(dead_code))]
    explains: bool,
    pub(crate) panics: panics::Panics,
    spans: logs::Spans,
    #[cfg(interpose)]
    futexes: linux::futex::Futexes,
    verdict: Option<verdict::Verdict>,
}

/// Tells a run's handles from those that a static has kept from an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RunId(u32);

thread_local! {
    // With no destructor to register, an access is a plain load.
    static WORLD: RefCell<Option<ManuallyDrop<Box<World>>>> = const { RefCell::new(None) };
}

/// Calls `visit` with this thread's world.
#[inline(always)]
pub(crate) fn with<T>(visit: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| {
        visit(world.as_mut().expect("a simulation can be used only from its own threads"))
    })
}

/// As [`with`], unless this thread has no world or is inside it already.
#[inline(always)]
pub(crate) fn try_with<T>(visit: impl FnOnce(&mut World) -> T) -> Option<T> {
    WORLD.with(|world| Some(visit(world.try_borrow_mut().ok()?.as_mut()?)))
}

impl RunId {
    /// As [`with`], if this run is the one in progress.
    #[inline(always)]
    pub(crate) fn with<T>(self, visit: impl FnOnce(&mut World) -> T) -> Option<T> {
        try_with(|world| (world.id == self).then(|| visit(world))).flatten()
    }
}

impl World {
    fn new(record: &Record, detail: Detail, limits: Limits) -> Self {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let mut choices = Choices::new(record, detail >= Detail::Story);
        Self {
            id: RunId(RUNS.fetch_add(1, Ordering::Relaxed)),
            now: 0,
            limits,
            agenda: Agenda::new(),
            scheduler: threads::Scheduler::new(&mut choices),
            hosts: Vec::new(),
            epoch: clock::draw_epoch(&mut choices),
            names: names::Names::default(),
            links: link::Links::default(),
            tcp: tcp::Tcp::new(&mut choices),
            udp: udp::Udp::default(),
            unix: unix::Unix::default(),
            disks: disk::Disks::default(),
            pollers: SlotMap::with_key(),
            storm: storm::Storm::new(record),
            marks: marks::Marks::default(),
            tally: tally::Tally::default(),
            explains: detail == Detail::Places,
            panics: panics::Panics::default(),
            spans: logs::Spans::default(),
            #[cfg(interpose)]
            futexes: linux::futex::Futexes::default(),
            verdict: None,
            choices,
            tracer: Tracer::new(detail >= Detail::Trace),
        }
    }

    /// Makes this the calling OS thread's world while `body` runs.
    fn install(self, body: impl FnOnce()) -> Box<Self> {
        WORLD.set(Some(ManuallyDrop::new(Box::new(self))));
        tickwire::platform::enter(&platform::PLATFORM, body);
        ManuallyDrop::into_inner(WORLD.take().expect("the world was installed above"))
    }

    #[inline(always)]
    pub(crate) fn emit(&mut self, host: HostId, kind: EventKind) {
        self.tracer.emit(self.now, host, self.scheduler.running_number, kind, &[]);
    }

    /// Emits an event that carries text or a payload.
    #[inline(always)]
    pub(crate) fn emit_with(&mut self, host: HostId, kind: EventKind, data: &[u8]) {
        self.tracer.emit(self.now, host, self.scheduler.running_number, kind, data);
    }

    #[inline(always)]
    fn advance_to(&mut self, time: Time) {
        (self.now, self.choices.now) = (time, time);
    }

    /// Does everything on the agenda whose time has come.
    #[inline]
    fn catch_up(&mut self) {
        // What the world does by itself belongs to no thread.
        let running = std::mem::take(&mut self.scheduler.running_number);
        while let Some(action) = self.agenda.pop_due(self.now) {
            match action {
                Action::Alarm(thread) => self.ring_alarm(thread),
                Action::Release(host) => self.release_held(host),
                Action::Tcp(end, signal, value) => self.tcp_signal(end, signal, value),
                Action::Udp(step) => self.udp_step(step),
                Action::Chaos(step) => self.storm_step(step),
            }
        }
        self.scheduler.running_number = running;
    }
}
