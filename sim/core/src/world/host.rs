//! Hosts. Each runs one process at a time, which ends when its main function returns.

use std::io;
use std::num::NonZeroUsize;
use std::ops::{Index, IndexMut};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;

use tickwire::platform::ProcessState;

use super::clock::Clock;
use super::poller::PollerKey;
use super::threads::{Stack, ThreadKey};
use super::trace::EventKind;
use super::verdict::Cause;
use super::{World, names, tcp, with};

/// Linux's usual hard limit.
const DESCRIPTOR_LIMIT: u32 = 1 << 20;

/// A host of a run, in the order of their creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(u32);

/// What a host has now, and what it has done since the run began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Live threads, the main one included.
    pub threads: usize,
    /// Open sockets, files, pollers and pollers' wakers.
    pub descriptors: usize,
    /// How often its process has started.
    pub starts: u64,
    /// Calls to a poller that have returned. A loop that sleeps adds none.
    pub polls: u64,
    /// Calls to a poller's waker.
    pub wakeups: u64,
    /// Read calls on sockets, those that would block included.
    pub reads: u64,
    /// Write calls on sockets, likewise.
    pub writes: u64,
    /// Accept calls, likewise.
    pub accepts: u64,
}

pub(crate) type Main = Rc<dyn Fn() -> tickwire::Result<()>>;

pub(crate) struct Host {
    pub(crate) name: String,
    /// What runs at each start. A client and the test have none, and run once.
    pub(crate) main: Option<Main>,
    pub(crate) process: Option<Arc<ProcessState>>,
    pub(crate) threads: Vec<ThreadKey>,
    /// Threads that wait for the process to end.
    pub(crate) watchers: Vec<ThreadKey>,
    /// What handles the next request to terminate.
    pub(super) termination: Option<Box<dyn FnOnce() + Send>>,
    pub(super) powered: bool,
    pub(super) paused: bool,
    pub(crate) cores: NonZeroUsize,
    pub(super) descriptor_limit: u32,
    /// Whether a call has failed at that limit.
    pub(super) has_run_out: bool,
    pub(super) clock: Clock,
    pub(super) resolver: names::Resolver,
    pub(super) pollers: Vec<PollerKey>,
    pub(super) ports: tcp::Ports,
    pub(crate) stats: Stats,
}

impl HostId {
    /// The host that runs the test's body.
    pub(crate) const TEST: Self = Self(0);

    /// Its place among the hosts.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub(crate) fn at(index: usize) -> Self {
        Self(index as u32)
    }

    pub(crate) fn all(count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(Self::at)
    }
}

impl Index<HostId> for Vec<Host> {
    type Output = Host;

    #[inline(always)]
    fn index(&self, host: HostId) -> &Host {
        &self.as_slice()[host.index()]
    }
}

impl IndexMut<HostId> for Vec<Host> {
    #[inline(always)]
    fn index_mut(&mut self, host: HostId) -> &mut Host {
        &mut self.as_mut_slice()[host.index()]
    }
}

impl Host {
    pub(super) fn open_descriptor(&mut self) -> io::Result<()> {
        if self.stats.descriptors >= self.descriptor_limit as usize {
            self.has_run_out = true;
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        self.stats.descriptors += 1;
        Ok(())
    }

    pub(super) fn close_descriptor(&mut self) {
        self.stats.descriptors -= 1;
    }
}

impl World {
    pub(crate) fn add_host(&mut self, name: &str, main: Option<&Main>) -> Result<HostId, String> {
        let id = HostId::at(self.hosts.len());
        self.names.add_host(name, id)?;
        self.scheduler.add_host();
        self.hosts.push(Host {
            name: name.to_owned(),
            main: main.cloned(),
            process: None,
            threads: Vec::new(),
            watchers: Vec::new(),
            termination: None,
            powered: true,
            paused: false,
            cores: NonZeroUsize::new(2).expect("two is not zero"),
            descriptor_limit: DESCRIPTOR_LIMIT,
            has_run_out: false,
            clock: Clock::draw(&mut self.choices, self.epoch),
            resolver: names::Resolver::default(),
            pollers: Vec::new(),
            ports: tcp::Ports::default(),
            stats: Stats::default(),
        });
        Ok(id)
    }

    /// Runs the host's main function, after a boot if it has no power.
    pub(crate) fn start_host(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        if !std::mem::replace(&mut host.powered, true) {
            host.clock.reboot(self.now);
        }
        if let Some(main) = host.main.clone() {
            self.start_process(id, move || main());
        }
    }

    pub(crate) fn start_process(
        &mut self,
        id: HostId,
        main: impl FnOnce() -> tickwire::Result<()> + 'static,
    ) {
        if self.verdict.is_none() {
            self.hosts[id].process = Some(Arc::default());
        }
        self.hosts[id].stats.starts += 1;
        let running = std::mem::take(&mut self.scheduler.running_number);
        self.emit(id, EventKind::Started);
        self.spawn_on(id, "main", move || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(main));
            super::threads::watch::look();
            let problem = match &outcome {
                Ok(Ok(())) => None,
                Ok(Err(error)) => {
                    Some((Cause::Error, format!("the host returned an error: {error}")))
                }
                Err(_) if id == HostId::TEST => {
                    Some((Cause::Panic, "the test's own thread panicked".into()))
                }
                // The hook has seen no panic that the test expects, so this one went round it.
                Err(_) if with(|world| world.panics.seen.is_empty()) => {
                    Some((Cause::Panic, "the host's function unwound".into()))
                }
                Err(_) => None,
            };
            with(|world| match problem {
                _ if world.scheduler.dying => {}
                Some((cause, message)) => world.fail(cause, message),
                None => {
                    world.emit(id, EventKind::Exited);
                    world.end_process(id);
                }
            });
        });
        self.scheduler.running_number = running;
    }

    /// Starts a thread that the program did not ask for, and so cannot be told has failed.
    fn spawn_on(&mut self, id: HostId, name: &str, body: impl FnOnce() + 'static) {
        match Stack::new(self.limits.stack_size) {
            Ok(stack) => drop(self.spawn(id, name, stack, self.hosts[id].process.clone(), body)),
            Err(error) => {
                // Users' values may not drop while the world is held.
                std::mem::forget(body);
                let message = format!(
                    "cannot map a stack of {} bytes (stack_size): {error}",
                    self.limits.stack_size
                );
                self.fail_on(id, name.into(), Cause::Unsupported, message);
            }
        }
    }

    /// Ends the host's process. The system closes its descriptors, and only then do its threads
    /// unwind, so nothing that their destructors do can be seen.
    pub(super) fn end_process(&mut self, id: HostId) {
        if self.hosts[id].process.is_none() {
            return;
        }
        self.close_sockets(id);
        self.close_udp_sockets(id);
        self.close_unix_sockets(id);
        self.close_files(id);
        self.close_pollers(id);
        self.kill_threads(id);
        let host = &mut self.hosts[id];
        (host.stats.descriptors, host.paused) = (0, false);
        host.watchers.drain(..).for_each(|watcher| self.scheduler.wake(watcher));
        if let Some(handler) = host.termination.take() {
            self.spawn_on(id, "termination", handler);
        }
    }

    /// As [`Self::end_process`], but the system is gone too, and tells nobody.
    pub(super) fn cut_power(&mut self, id: HostId) {
        self.hosts[id].powered = false;
        self.forget_connections(id);
        self.end_process(id);
        self.crash_disk(id);
    }

    pub(crate) fn handles_termination(&self, id: HostId) -> bool {
        self.hosts[id].termination.is_some()
    }

    pub(super) fn request_termination(&mut self, id: HostId) {
        match self.hosts[id].termination.take() {
            Some(handler) => self.spawn_on(id, "termination", handler),
            None => self.end_process(id),
        }
    }

    /// After the run, hands users' functions to a killed thread, which drops them.
    pub(super) fn bury_mains(&mut self) {
        let remains: Vec<_> =
            self.hosts.iter_mut().map(|host| (host.main.take(), host.termination.take())).collect();
        let watchers = std::mem::take(&mut self.scheduler.watch).watchers;
        self.spawn_on(HostId::TEST, "cleanup", move || drop((remains, watchers)));
    }
}
