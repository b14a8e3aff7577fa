//! The platform on loom's threads. It has a clock and pollers, but no socket. Files, signals and
//! entropy are left to the operating system, and no scenario uses them.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::task::{Wake, Waker};
use std::time::{Duration, SystemTime};

use loom::sync::Notify;
use loom::sync::atomic::{AtomicBool, Ordering};
use tickwire::platform::{
    self, DatagramSocket, Event, Join, Listener, Network, Platform, Poller, ProcessState,
    Readiness, SocketOptions, Spawner, Stream, UdpOptions, Wait,
};
use tickwire::time::Instant;

use crate::clock::Clock;

/// In words. loom's default is too small to print a panic.
const STACK_SIZE: usize = 1 << 15;

pub(crate) static PLATFORM: LazyLock<Platform> = LazyLock::new(|| Platform {
    clock: &Loom,
    spawner: &Loom,
    network: &Loom,
    ..*platform::current()
});

struct Loom;

/// What the threads of one execution share.
struct World {
    clock: Clock,
    process: Arc<ProcessState>,
    threads: Cell<usize>,
}

std::thread_local! {
    /// loom runs all of its threads on one OS thread.
    static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) };
}

loom::thread_local! {
    static PARKER: Arc<Parker> = Arc::default();
}

fn world() -> Rc<World> {
    WORLD.with_borrow(Clone::clone).expect("the platform is used inside an execution")
}

/// Runs `main` on a new thread, and keeps the clock until every thread has ended.
pub(crate) fn run(main: impl FnOnce() + Send + 'static) {
    let (process, threads) = Default::default();
    WORLD.set(Some(Rc::new(World { clock: Clock::new(), process, threads })));
    Loom.spawn("main", None, Box::new(main)).expect("loom has room for a second thread");
    world().clock.run();
    WORLD.take();
}

/// Keeps a wake-up until it is taken. loom also tries ending one wait without any.
#[derive(Default)]
struct Parker(Notify);

impl Parker {
    fn park(self: &Arc<Self>, deadline: Option<Instant>) {
        if let Some(deadline) = deadline {
            world().clock.wake_at(deadline, self.clone().into());
        }
        self.0.wait();
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

impl platform::Clock for Loom {
    fn now(&self) -> Instant {
        world().clock.now()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + (self.now() - Instant::ORIGIN)
    }
}

impl Spawner for Loom {
    fn spawn(
        &self,
        _: &str,
        _: Option<usize>,
        body: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Box<dyn Join>> {
        world().threads.update(|count| count + 1);
        let thread = loom::thread::Builder::new().stack_size(STACK_SIZE).spawn(|| {
            body();
            let world = world();
            world.threads.update(|count| count - 1);
            if world.threads.get() == 0 {
                world.clock.stop();
            }
        })?;
        Ok(Box::new(Started(thread)))
    }

    fn unparker(&self) -> Waker {
        PARKER.with(Arc::clone).into()
    }

    fn park(&self, deadline: Option<Instant>, _: Wait) {
        PARKER.with(Arc::clone).park(deadline);
    }

    fn yield_now(&self) {
        loom::thread::yield_now();
    }

    fn cores(&self) -> NonZeroUsize {
        NonZeroUsize::MIN
    }

    fn process(&self) -> Arc<ProcessState> {
        world().process.clone()
    }
}

struct Started(loom::thread::JoinHandle<()>);

impl Join for Started {
    fn join(self: Box<Self>, _: Wait) {
        self.0.join().expect("loom ends the execution at a panic");
    }
}

/// A poller with nothing registered but its waker.
#[derive(Default)]
struct BarePoller {
    bell: Arc<Bell>,
    token: usize,
}

#[derive(Default)]
struct Bell {
    rung: AtomicBool,
    parker: Arc<Parker>,
}

impl Poller for BarePoller {
    fn poll(&mut self, events: &mut Vec<Event>, timeout: Option<Duration>) -> io::Result<()> {
        if timeout != Some(Duration::ZERO) {
            self.bell.parker.park(timeout.map(|timeout| Instant::now() + timeout));
        }
        if self.bell.rung.swap(false, Ordering::Relaxed) {
            events.push(Event { token: self.token, readiness: Readiness::READABLE });
        }
        Ok(())
    }

    fn waker(&mut self, token: usize) -> io::Result<Waker> {
        self.token = token;
        Ok(self.bell.clone().into())
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.rung.swap(true, Ordering::Relaxed);
        self.parker.0.notify();
    }
}

impl Network for Loom {
    fn poller(&self) -> io::Result<Box<dyn Poller>> {
        Ok(Box::<BarePoller>::default())
    }

    fn listen(&self, _: SocketAddr, _: &SocketOptions) -> io::Result<Box<dyn Listener>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn connect(&self, _: SocketAddr, _: &SocketOptions) -> io::Result<Box<dyn Stream>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn bind_udp(&self, _: SocketAddr, _: &UdpOptions) -> io::Result<Box<dyn DatagramSocket>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn interface_addresses(&self) -> io::Result<Vec<IpAddr>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
