//! How a thread begins and ends.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use tickwire::platform::{ProcessState, ThreadState};

use super::{Fiber, Stack, State, Strategy, Thread, ThreadKey};
use crate::world::host::HostId;
use crate::world::trace::EventKind;
use crate::world::{NEVER, World, with};

impl World {
    /// Starts a thread in the host's process. If that has ended, the thread only drops `body`.
    pub(in crate::world) fn spawn(
        &mut self,
        host: HostId,
        name: &str,
        stack: Stack,
        process: Option<Arc<ProcessState>>,
        body: impl FnOnce() + 'static,
    ) -> ThreadKey {
        self.scheduler.spawned += 1;
        let (number, killed) = (self.scheduler.spawned, process.is_none());
        if let Some(trace) = &mut self.tracer.trace {
            trace.threads.push(name.to_owned());
        }
        let key = self.scheduler.threads.insert(Thread {
            number,
            name: name.to_owned(),
            host,
            process,
            fiber: Some(Fiber::new(stack, |killed| live(body, killed))),
            state: State::Runnable,
            priority: Strategy::first_priority(&self.choices, number),
            deadline: NEVER,
            alarms: Vec::new(),
            unparked: false,
            unparker: None,
            joiner: None,
            stalled_until: 0,
            killed,
            unwinding: false,
            calls_since_killed: 0,
            reprieve: None,
            spans: Vec::new(),
        });
        if killed {
            self.scheduler.doomed.push_back(key);
        } else {
            self.emit_with(host, EventKind::Spawned { thread: number }, name.as_bytes());
            self.hosts[host].threads.push(key);
            self.scheduler.enqueue(key, host);
        }
        key
    }

    /// Ends the host's process as far as its threads go. They unwind before anything else runs.
    pub(in crate::world) fn kill_threads(&mut self, host: HostId) {
        self.hosts[host].process = None;
        let scheduler = &mut self.scheduler;
        for key in self.hosts[host].threads.drain(..) {
            let thread = &mut scheduler.threads[key];
            (thread.killed, thread.state) = (true, State::Runnable);
            if thread.fiber.is_some() {
                scheduler.doomed.push_back(key);
            } else {
                (scheduler.dying, scheduler.next_check) = (true, 0);
            }
        }
        if self.verdict.is_some() {
            scheduler.ready.clear();
        } else if std::mem::take(&mut scheduler.rivals[host.index()]) > 0 {
            scheduler.ready.retain(|key| !scheduler.threads[*key].killed);
        }
    }

    pub(in crate::world) fn retire_running(&mut self) {
        let key = self.scheduler.running;
        let thread = self.scheduler.threads.remove(key).expect("the running thread exists");
        if !thread.killed {
            self.emit(thread.host, EventKind::Finished);
            self.hosts[thread.host].threads.retain(|other| *other != key);
        }
        if let Some(joiner) = thread.joiner {
            self.scheduler.wake(joiner);
        }
        // Only an abandoned thread still has its share of the process, whose values may not drop here.
        std::mem::forget(thread.process);
    }

    /// Gives up on killed threads that wait for a lock that nobody will release.
    pub(in crate::world) fn abandon_threads(&mut self) {
        for (_, thread) in self.scheduler.threads.drain() {
            thread.fiber.into_iter().for_each(Fiber::release);
            std::mem::forget(thread.process);
        }
    }

    /// Whether the thread has yet to end. If so, its end wakes the running thread.
    pub(in crate::world) fn watch_thread(&mut self, key: ThreadKey) -> bool {
        let running = self.scheduler.running;
        self.scheduler.threads.get_mut(key).map(|thread| thread.joiner = Some(running)).is_some()
    }
}

fn live(body: impl FnOnce(), killed: bool) {
    // The panic hook has dealt with any panic, and a kill ends here.
    contain(|| if killed { drop(body) } else { body() });
    super::watch::look();
    contain(|| ThreadState::default().swap());
    contain(|| drop(with(|world| world.running_mut().process.take())));
    // Those destructors may have made the thread new storage.
    contain(|| ThreadState::default().swap());
}

#[inline(always)]
fn contain(body: impl FnOnce()) {
    drop(panic::catch_unwind(AssertUnwindSafe(body)));
}
