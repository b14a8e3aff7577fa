//! A fixed set of event loops.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::blocking::BlockingPool;
use super::lifecycle::{Lifecycle, ShutdownDelay};
use super::runner::{Runner, WAKE_TOKEN};
use super::{EventLoop, Identity};
use crate::inbox::{Duty, Inbox};
use crate::promise::Promise;
use crate::sync::atomic::{AtomicUsize, Ordering};
use crate::{Error, ErrorKind, Result, platform, thread};

/// A fixed set of [`EventLoop`]s, each on a thread of its own.
///
/// Handles can be cloned; servers and clients hold one. Dropping the last shuts the group down
/// gracefully and, unless that happens on an event loop, waits for it. So a `main` that returns
/// has sent what it owes.
///
/// A pipeline that holds a handle to its own group, as a proxy's [`Client`](crate::Client) does,
/// keeps the group running until [`shutdown`](Self::shutdown). So the first handle, which `new` or
/// `build` returned, also waits when it is dropped during a shutdown, whatever clones are left.
///
/// ```
/// let group = tickwire::EventLoopGroup::new(2)?;
/// let turns: Vec<_> = (0..3).map(|_| group.next().index()).collect();
/// assert_eq!(turns, [0, 1, 0]);
/// group.shutdown().wait()?;
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct EventLoopGroup {
    owner: Arc<Owner>,
    /// Whether this is the handle that `build` returned.
    is_first: bool,
}

pub(super) struct Owner {
    lifecycle: Arc<Lifecycle>,
    shutdown_timeout: Duration,
}

/// A group's loops and whose turn it is. It does not keep them running.
pub(crate) struct Rota {
    pub(crate) loops: Vec<EventLoop>,
    handed_out: AtomicUsize,
}

impl Rota {
    pub(crate) fn next(&self) -> &EventLoop {
        &self.loops[self.handed_out.fetch_add(1, Ordering::Relaxed) % self.loops.len()]
    }
}

/// The settings of an [`EventLoopGroup`].
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupBuilder {
    name: String,
    threads: Option<usize>,
    duty: Duty,
    max_tasks: usize,
    max_timers: usize,
    max_blocking_threads: usize,
    pub(super) stall_warning: Duration,
    shutdown_timeout: Duration,
}

impl EventLoopGroup {
    /// Starts `threads` loops with the default settings.
    pub fn new(threads: usize) -> Result<Self> {
        Self::builder().threads(threads).build()
    }

    /// A group with a loop for each core, and the default settings.
    pub fn builder() -> GroupBuilder {
        GroupBuilder {
            name: "loop".into(),
            threads: None,
            duty: Duty::Sockets,
            max_tasks: 1 << 24,
            max_timers: 1 << 24,
            max_blocking_threads: 64,
            stall_warning: Duration::from_secs(1),
            shutdown_timeout: Duration::from_secs(15),
        }
    }

    /// The next loop, in turn.
    pub fn next(&self) -> &EventLoop {
        self.rota().next()
    }

    /// All of its loops.
    pub fn loops(&self) -> &[EventLoop] {
        &self.rota().loops
    }

    /// Begins a graceful shutdown, and returns [`terminated`](Self::terminated). A second request
    /// changes nothing.
    ///
    /// Listeners close, handlers are told, each channel closes once it owes nothing, and tasks run
    /// until none is left. Timers and futures that belong to no channel are then dropped. At the
    /// [timeout](GroupBuilder::shutdown_timeout) the remaining channels are aborted and new tasks
    /// are refused; the accepted ones have 100 ms more to start.
    pub fn shutdown(&self) -> Promise<()> {
        self.shutdown_within(self.owner.shutdown_timeout)
    }

    /// As [`shutdown`](Self::shutdown), with a timeout of its own.
    pub fn shutdown_within(&self, timeout: Duration) -> Promise<()> {
        self.owner.lifecycle.shut_down(timeout);
        self.terminated()
    }

    /// Has a shutdown wait, serving as usual, until the guard is dropped or half of its timeout
    /// has passed. That is the time to leave a registry or a load balancer: start on
    /// [`ShutdownDelay::requested`], and drop the guard once clients have moved away.
    pub fn delay_shutdown(&self) -> ShutdownDelay {
        ShutdownDelay::new(&self.owner.lifecycle)
    }

    /// Succeeds when a shutdown begins, after any [delay](Self::delay_shutdown).
    pub fn shutting_down(&self) -> Promise<()> {
        self.owner.lifecycle.shutting_down.clone()
    }

    /// Finishes as the last act of the group's last thread, when every descriptor is closed. It
    /// fails if the timeout cut anything short, and says what.
    pub fn terminated(&self) -> Promise<()> {
        self.owner.lifecycle.terminated.clone()
    }

    pub(crate) fn rota(&self) -> &Arc<Rota> {
        &self.owner.lifecycle.rota
    }
}

impl Owner {
    pub(super) fn handle(self: Arc<Self>) -> EventLoopGroup {
        EventLoopGroup { owner: self, is_first: false }
    }
}

impl Clone for EventLoopGroup {
    fn clone(&self) -> Self {
        self.owner.clone().handle()
    }
}

impl Drop for EventLoopGroup {
    fn drop(&mut self) {
        let lifecycle = &self.owner.lifecycle;
        if self.is_first && !platform::is_killed() && lifecycle.has_begun() {
            lifecycle.join();
        }
    }
}

impl PartialEq for EventLoopGroup {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.owner, &other.owner)
    }
}

impl Eq for EventLoopGroup {}

impl<'a> IntoIterator for &'a EventLoopGroup {
    type Item = &'a EventLoop;
    type IntoIter = std::slice::Iter<'a, EventLoop>;

    fn into_iter(self) -> Self::IntoIter {
        self.loops().iter()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !platform::is_killed() {
            self.lifecycle.shut_down(self.shutdown_timeout);
            self.lifecycle.join();
        }
    }
}

impl GroupBuilder {
    /// Threads are named this, a dash and their index. `loop` by default.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The number of loops. The platform's core count by default.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Makes loops that serve no socket and hold no descriptor, for offloaded handlers and other
    /// slow work. Their tasks may wait for the promises of other loops.
    pub fn tasks_only(self) -> Self {
        Self { duty: Duty::Tasks, ..self }
    }

    /// Makes loops that serve sockets, but whose handlers may block, with no stall warning. That
    /// holds up every channel and timer of the loop, so it suits only a server with
    /// [`one_connection_per_loop`](crate::ServerBuilder::one_connection_per_loop).
    pub fn may_block(self) -> Self {
        Self { duty: Duty::OneSocket, stall_warning: Duration::MAX, ..self }
    }

    /// How many of users' tasks may wait on each loop; a further one is refused. Writes,
    /// listeners, wake-ups, cancels and closes do not count. 16,777,216 by default.
    pub fn max_tasks(self, max_tasks: usize) -> Self {
        Self { max_tasks, ..self }
    }

    /// How many timers each loop may hold before it refuses a user's. 16,777,216 by default.
    pub fn max_timers(self, max_timers: usize) -> Self {
        Self { max_timers, ..self }
    }

    /// How many blocking calls and name look-ups may run at once. 64 by default.
    pub fn max_blocking_threads(self, max_blocking_threads: usize) -> Self {
        Self { max_blocking_threads, ..self }
    }

    /// A loop that a channel, its timers or its tasks held for this long logs a warning
    /// afterwards. 1 s by default.
    pub fn stall_warning(self, stall_warning: Duration) -> Self {
        Self { stall_warning, ..self }
    }

    /// How long a graceful shutdown may take. 15 s by default.
    pub fn shutdown_timeout(self, shutdown_timeout: Duration) -> Self {
        Self { shutdown_timeout, ..self }
    }

    /// Starts the loops.
    pub fn build(self) -> Result<EventLoopGroup> {
        let threads = self.threads.unwrap_or_else(|| thread::available_parallelism().get());
        let counts = [
            ("threads", threads),
            ("max_tasks", self.max_tasks),
            ("max_blocking_threads", self.max_blocking_threads),
        ];
        if let Some((setting, _)) = counts.iter().find(|(_, count)| *count == 0) {
            let message = format!("an event loop group's {setting} must be at least 1");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let owner = Arc::new_cyclic(|owner| Owner {
            lifecycle: Arc::new(Lifecycle::new(self.rota(threads, owner))),
            shutdown_timeout: self.shutdown_timeout,
        });
        let group = EventLoopGroup { owner, is_first: true };
        let (lifecycle, settings) = (&group.owner.lifecycle, Arc::new(self));
        for (index, event_loop) in group.loops().iter().enumerate() {
            if let Err(error) = settings.start(lifecycle, event_loop) {
                for unstarted in &group.loops()[index..] {
                    unstarted.inbox().close();
                    lifecycle.loop_ended(Ok(()));
                }
                return Err(error.context(format_args!("cannot start {}", event_loop.name())));
            }
        }
        Ok(group)
    }

    pub(super) fn rota(&self, threads: usize, owner: &Weak<Owner>) -> Rota {
        let pool = BlockingPool::new(&self.name, self.max_blocking_threads, self.max_tasks);
        let blocking = Arc::new(pool);
        let identity = |index| {
            let name = format!("{}-{index}", self.name);
            let inbox = Inbox::new(name, self.duty, self.max_tasks, self.max_timers);
            let (group, blocking) = (owner.clone(), blocking.clone());
            EventLoop(Arc::new(Identity {
                inbox: Arc::new(inbox),
                counters: Default::default(),
                index,
                group,
                blocking,
            }))
        };
        Rota { loops: (0..threads).map(identity).collect(), handed_out: AtomicUsize::new(0) }
    }

    fn start(self: &Arc<Self>, lifecycle: &Arc<Lifecycle>, event_loop: &EventLoop) -> Result<()> {
        let does_io = self.duty != Duty::Tasks;
        let mut poller = does_io.then(|| platform::current().network.poller()).transpose()?;
        if let Some(poller) = &mut poller {
            event_loop.inbox().set_waker(poller.waker(WAKE_TOKEN)?);
        }
        let (settings, served) = (self.clone(), event_loop.clone());
        lifecycle.start(event_loop, move || Runner::new(served, poller, &settings).run())
    }
}

impl fmt::Debug for EventLoopGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EventLoopGroup").field(&self.loops()).finish()
    }
}
