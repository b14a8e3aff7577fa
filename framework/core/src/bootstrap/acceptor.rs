//! The driver of a listening socket.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::{Recipe, shutting_down};
use crate::channel::{Endpoints, Role, Socket};
use crate::event_loop::{Call, Driver, Key, Life, Local, Rota};
use crate::net::{Address, Target};
use crate::platform::{Listener, Readiness, Stream};
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::time::{Instant, WheelKey};
use crate::{
    Completer, EventLoop, EventLoopGroup, ListenerId, Promise, Result, buggify, net, platform,
    sometimes,
};

const ACCEPTS_PER_TURN: usize = 64;

/// Out of descriptors, a connection stays in the backlog, and room brings no new edge.
const RETRY_AFTER: Duration = Duration::from_millis(50);

const RETRY: u64 = 0;
const LAST_CALL: u64 = 1;

/// Trouble that lasts is logged this often.
const WARN_EVERY: Duration = Duration::from_secs(10);

/// Which connections a server takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Admission {
    pub(super) max_connections: usize,
    pub(super) one_per_loop: bool,
}

/// What a server's handles and connections share with its acceptor.
pub(super) struct Listening {
    pub(super) address: SocketAddr,
    path: Option<PathBuf>,
    pub(super) closed: Promise<()>,
    boss: EventLoop,
    key: Key,
    connections: AtomicUsize,
    paused: AtomicBool,
    /// The indices of the loops that have no connection, if each is to have only one.
    vacant: Option<Mutex<Vec<usize>>>,
}

/// One connection's share of its server's cap.
pub(crate) struct Seat(Arc<Listening>);

pub(super) struct Acceptor {
    /// Closed before the promise says so.
    listener: Option<Box<dyn Listener>>,
    closed: Completer<()>,
    listening: Arc<Listening>,
    local: Rc<Local>,
    workers: Arc<Rota>,
    workers_stopping: (Promise<()>, ListenerId),
    recipe: Arc<Recipe>,
    max_connections: usize,
    again_requested: bool,
    retry: Option<WheelKey>,
    next_warning: Instant,
}

impl Listening {
    pub(super) fn place(&self) -> Address {
        self.path.as_ref().map_or(self.address.into(), Address::from)
    }

    pub(super) fn close(&self) {
        self.call(|| Call::Shutdown);
    }

    pub(super) fn close_after_backlog(&self) {
        self.call(|| Call::Tagged(LAST_CALL));
    }

    pub(super) fn set_paused(&self, paused: bool) {
        if self.paused.swap(paused, Ordering::Relaxed) && !paused {
            self.call(|| Call::Ready(Readiness::NONE));
        }
    }

    fn call(&self, call: fn() -> Call<'static>) {
        let key = self.key;
        self.boss.inbox().push(move || Local::of_task().drive(key, call()));
    }

    pub(super) fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Ordering::Relaxed);
        if let Some(vacant) = self.0.vacant.as_ref().filter(|_| !platform::is_killed())
            && let Some(event_loop) = EventLoop::current()
        {
            vacant.lock().push(event_loop.index());
            self.0.call(|| Call::Ready(Readiness::NONE));
        }
    }
}

impl Acceptor {
    pub(super) fn start(
        local: &Rc<Local>,
        targets: &[Target],
        workers: &EventLoopGroup,
        recipe: Arc<Recipe>,
        Admission { max_connections, one_per_loop }: Admission,
    ) -> Result<Arc<Listening>> {
        recipe.limits.check()?;
        workers.loops().iter().try_for_each(EventLoop::check_does_io)?;
        if local.is_shutting_down() || workers.shutting_down().is_done() {
            return Err(shutting_down());
        }
        let mut listener = net::listen(targets, &recipe.options)?;
        let address = listener.local_addr()?;
        let path = if let [Target::Unix(path)] = targets { Some(path.clone()) } else { None };
        local.add_driver(|key| {
            local.register(&mut *listener, key)?;
            let (completer, closed) = Promise::committed(local.inbox());
            let (boss, connections) = (local.event_loop.clone(), AtomicUsize::new(0));
            let vacant =
                one_per_loop.then(|| Mutex::new((0..workers.loops().len()).rev().collect()));
            let paused = AtomicBool::new(false);
            let listening = Arc::new(Listening {
                address,
                path,
                closed,
                boss,
                key,
                connections,
                paused,
                vacant,
            });
            let (stopping, server) = (workers.shutting_down(), listening.clone());
            let listener_id = stopping.listen(move |_| server.close());
            let acceptor = Self {
                listener: Some(listener),
                closed: completer,
                listening: listening.clone(),
                local: local.clone(),
                workers: workers.rota().clone(),
                workers_stopping: (stopping, listener_id),
                recipe,
                max_connections,
                again_requested: false,
                retry: None,
                next_warning: Instant::ORIGIN,
            };
            Ok((Box::new(acceptor) as _, listening))
        })
    }

    fn accept(&mut self) {
        if buggify!("an accept fails") {
            return self.retry_later(&io::ErrorKind::OutOfMemory.into());
        }
        let most =
            if buggify!("a listener's turn ends after one accept") { 1 } else { ACCEPTS_PER_TURN };
        for _ in 0..most {
            // The seat that is freed next calls again, as does the end of a pause.
            let is_full = self.listening.vacant.as_ref().is_some_and(|v| v.lock().is_empty());
            if is_full || self.listening.paused.load(Ordering::Relaxed) || !self.accept_one() {
                return;
            }
        }
        if !std::mem::replace(&mut self.again_requested, true) {
            self.local.drive_again(self.listening.key);
        }
    }

    /// Says whether there may be another.
    fn accept_one(&mut self) -> bool {
        let Some(listener) = &self.listener else { return false };
        match listener.accept() {
            Ok((stream, peer)) => self.hand_over(stream, peer),
            Err(error) => match error.kind() {
                io::ErrorKind::WouldBlock => return false,
                // These concern one connection, or none.
                io::ErrorKind::ConnectionAborted
                | io::ErrorKind::ConnectionReset
                | io::ErrorKind::Interrupted => {}
                _ => {
                    sometimes!("a listener runs out of descriptors");
                    self.retry_later(&error);
                    return false;
                }
            },
        }
        true
    }

    fn retry_later(&mut self, error: &io::Error) {
        self.warn(format_args!("cannot accept, and will keep trying: {error}"));
        self.retry =
            Some(self.local.add_alarm(Instant::now() + RETRY_AFTER, self.listening.key, RETRY));
    }

    fn warn(&mut self, trouble: fmt::Arguments<'_>) {
        let now = Instant::now();
        if now >= self.next_warning {
            self.next_warning = now + WARN_EVERY;
            tracing::warn!("{self} {trouble}");
        }
    }

    fn hand_over(&mut self, stream: Box<dyn Stream>, peer: SocketAddr) {
        let limit = self.max_connections;
        if self.listening.connections() >= limit {
            sometimes!("a server refuses a connection beyond its cap");
            let _ = stream.reset_on_close();
            return self.warn(format_args!("refuses connections beyond {limit} (max_connections)"));
        }
        self.listening.connections.fetch_add(1, Ordering::Relaxed);
        let (seat, recipe) = (Seat(self.listening.clone()), self.recipe.clone());
        let vacant = self.listening.vacant.as_ref().and_then(|vacant| vacant.lock().pop());
        let worker = vacant.and_then(|index| self.workers.loops.get(index));
        worker.unwrap_or_else(|| self.workers.next()).inbox().push(move || {
            if let Err(error) = serve(stream, peer, seat, &recipe) {
                tracing::warn!("cannot serve a connection from {peer}: {error}");
            }
        });
    }
}

fn serve(mut stream: Box<dyn Stream>, peer: SocketAddr, seat: Seat, recipe: &Recipe) -> Result<()> {
    let local = Local::of_task();
    let bound = seat.0.address;
    let address = if bound.ip().is_unspecified() { stream.local_addr()? } else { bound };
    local.add_driver(|key| {
        local.register(&mut *stream, key)?;
        let (core, chain) = recipe.assemble(
            &local,
            key,
            Endpoints::of(&*stream, address, peer)?,
            Role::Accepted,
        )?;
        let socket = Socket::new(stream, Readiness::NONE, Some(seat));
        Ok((socket.into_driver(core, chain), ()))
    })
}

impl Driver for Acceptor {
    fn run(&mut self, call: Call<'_>) -> Life {
        match call {
            Call::Shutdown | Call::Abort(_) => return Life::Finished,
            Call::Again => self.again_requested = false,
            Call::Tagged(LAST_CALL) => {
                // Linux queues one more than the backlog. Later arrivals must not put the close off.
                (0..=self.recipe.options.backlog)
                    .all(|_| self.retry.is_none() && self.accept_one());
                return Life::Finished;
            }
            Call::Tagged(_) => self.retry = None,
            Call::Ready(_) => {}
            Call::Start | Call::EndOfBatch | Call::Request(_) | Call::Write(..) => {
                return Life::Alive;
            }
        }
        if self.retry.is_none() {
            self.accept();
        }
        Life::Alive
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        self.listener = None;
        self.retry.and_then(|retry| self.local.remove_alarm(retry));
        self.workers_stopping.0.remove_listener(self.workers_stopping.1);
        self.closed.take().succeed(());
    }
}

impl fmt::Display for Acceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the listener on {}", self.listening.place())
    }
}
