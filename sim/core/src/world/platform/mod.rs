//! The world as a Tickwire platform.

mod datagrams;
mod files;
mod sockets;
mod unix;

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, SystemTime};

use tickwire::platform::{
    Clock, Entropy, Explorer, Join, Mark, Platform, ProcessState, Signals, Spawner, Wait,
};
use tickwire::time::Instant;

use super::threads::{Stack, ThreadKey, blocking};
use super::{NEVER, RunId, Time, World, with};

pub(super) static PLATFORM: Platform = Platform {
    clock: &Simulated,
    spawner: &Simulated,
    network: &Simulated,
    disk: &Simulated,
    entropy: &Simulated,
    signals: &Simulated,
    explorer: &Simulated,
};

struct Simulated;

/// The world's time of a deadline on the running thread's host.
fn when(deadline: Option<Instant>) -> Time {
    deadline.map_or(NEVER, |deadline| with(|world| world.when_local(deadline.as_nanos())))
}

impl Clock for Simulated {
    fn now(&self) -> Instant {
        // A step, so that time passes for a thread that spins on the clock.
        let now = with(|world| (!world.step()).then(|| world.local_now()));
        Instant::from_nanos(now.unwrap_or_else(|| {
            blocking::give_way(false);
            with(|world| world.local_now())
        }))
    }

    fn wall(&self) -> SystemTime {
        self.now();
        SystemTime::UNIX_EPOCH + Duration::from_nanos(with(|world| world.local_wall()))
    }
}

impl Entropy for Simulated {
    fn fill(&self, bytes: &mut [u8]) {
        with(|world| world.choices.fill(bytes));
    }
}

impl Explorer for Simulated {
    fn fires(&self, mark: &'static Mark) -> bool {
        with(|world| world.fires(mark))
    }

    fn reached(&self, mark: &'static Mark) {
        with(|world| world.reach(mark));
    }
}

impl Signals for Simulated {
    fn on_termination(&self, handler: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let unused = with(|world| {
            if world.scheduler.dying {
                return Some(handler);
            }
            let slot = &mut world.hosts[world.scheduler.running_host].termination;
            *slot = Some(match slot.take() {
                Some(earlier) => Box::new(|| {
                    tickwire::thread::spawn(earlier);
                    handler();
                }),
                None => handler,
            });
            None
        });
        drop(unused);
        Ok(())
    }
}

impl Spawner for Simulated {
    fn spawn(
        &self,
        name: &str,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Box<dyn Join>> {
        // The world's own work runs on this stack too, so it is never made smaller.
        let stack = with(|world| Stack::new(world.limits.stack_size.max(stack_size.unwrap_or(0))))?;
        let thread = with(|world| {
            let host = world.scheduler.running_host;
            let process = world.hosts[host].process.clone().filter(|_| !world.scheduler.dying);
            ThreadHandle(world.id, world.spawn(host, name, stack, process, body))
        });
        blocking::preempt();
        Ok(Box::new(thread))
    }

    fn unparker(&self) -> Waker {
        with(|world| {
            // A watcher never waits, and must not have the thread that it runs on woken.
            if world.scheduler.watch.is_looking {
                return Waker::noop().clone();
            }
            let handle = ThreadHandle(world.id, world.scheduler.running);
            world.running_mut().unparker.get_or_insert_with(|| Arc::new(handle).into()).clone()
        })
    }

    fn park(&self, deadline: Option<Instant>, wait: Wait) {
        blocking::park(when(deadline), wait);
    }

    fn park_for_lock(&self, wait: Wait) {
        blocking::park_for_lock(wait);
    }

    fn yield_now(&self) {
        blocking::yield_now();
    }

    fn preempt(&self) {
        blocking::preempt();
    }

    fn is_killed(&self) -> bool {
        with(|world| world.scheduler.dying)
    }

    fn set_polling(&self, is_polling: bool) {
        blocking::set_polling(is_polling);
    }

    fn cores(&self) -> NonZeroUsize {
        with(|world| world.hosts[world.scheduler.running_host].cores)
    }

    fn process(&self) -> Arc<ProcessState> {
        with(|world| world.running().process.clone()).unwrap_or_default()
    }
}

struct ThreadHandle(RunId, ThreadKey);

impl Wake for ThreadHandle {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.with(|world| world.scheduler.unpark(self.1));
    }
}

impl Join for ThreadHandle {
    fn join(self: Box<Self>, wait: Wait) {
        let Self(run, thread) = *self;
        if run.with(|_| ()).is_some() {
            blocking::wait_until(NEVER, wait, |world: &mut World| !world.watch_thread(thread));
        }
    }
}
