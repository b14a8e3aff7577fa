//! The waits under std's `Mutex`, `RwLock`, `Condvar` and `Once`.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tickwire::platform::Wait;

use super::interpose::{fail_with, kernel};
use crate::world::threads::{ThreadKey, blocking};
use crate::world::{NEVER, Time, World, with};

/// The states of std's parker while its thread waits, and after an unpark.
const PARKED: u32 = u32::MAX;
const NOTIFIED: u32 = 1;

/// How long a real thread is given to release a process-wide lock. It is in parts, since a signal
/// may cut one short.
const REAL_WAITS: u32 = 10;
const REAL_WAIT: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 25_000_000 };

#[derive(Default)]
pub(in crate::world) struct Futexes {
    /// Oldest first.
    waiters: Vec<Waiter>,
    /// Statics that no real thread released, and which are therefore the run's own.
    simulated: BTreeSet<usize>,
    /// Whether no real thread of this process takes locks during the run.
    pub(in crate::world) alone: bool,
}

struct Waiter {
    address: usize,
    expected: u32,
    thread: ThreadKey,
}

/// Blocks while `word` holds `expected`, until a wake or the monotonic reading `until`.
pub(super) fn wait(word: &AtomicU32, expected: u32, until: Option<Time>) -> c_int {
    let address = word.as_ptr().addr();
    // Simulated threads share the OS thread's parkers, so one would take another's wake-up.
    if expected == PARKED && is_stds_parker(word) {
        refuse(
            "std::sync::mpsc and std::thread::park cannot be simulated",
            "Use tickwire::sync::mpsc, or tickwire::thread::park.",
        );
    }
    if super::os_thread::is_thread_local(address) {
        refuse(
            "a wait on a thread-local, as in parking_lot's locks, cannot be simulated",
            "Use the locks of tickwire::sync or std::sync.",
        );
    }
    if until.is_none() && wait_for_real_thread(address, expected) {
        return 0;
    }
    blocking::step_without_unwinding();
    if word.load(Ordering::SeqCst) != expected {
        return fail_with(libc::EAGAIN);
    }
    let thread = with(|world| {
        let thread = world.scheduler.running;
        world.futexes.waiters.push(Waiter { address, expected, thread });
        thread
    });
    let is_woken =
        |world: &mut World| world.futexes.waiters.iter().all(|waiter| waiter.thread != thread);
    // It may take a wake with it, which the others then need.
    let on_kill = |world: &mut World| {
        world.wake_futex(address, usize::MAX);
    };
    let wait = Wait::new("a std lock or condition variable");
    blocking::wait_without_unwinding(until.unwrap_or(NEVER), wait, is_woken, on_kill);
    let timed_out = with(|world| {
        world.futexes.waiters.extract_if(.., |waiter| waiter.thread == thread).count() > 0
    });
    if timed_out { fail_with(libc::ETIMEDOUT) } else { 0 }
}

fn refuse(what: &str, advice: &str) -> ! {
    with(|world| world.refuse(what, advice));
    blocking::abandon()
}

/// A write-locked `RwLock` with both kinds of waiters reads as a parker does. An unpark tells them
/// apart.
#[cold]
fn is_stds_parker(word: &AtomicU32) -> bool {
    std::thread::current().unpark();
    let is_parker = word.load(Ordering::SeqCst) == NOTIFIED;
    // This takes the token back, without a wait.
    std::thread::park_timeout(Duration::ZERO);
    is_parker
}

/// A static lock, such as stdout's, may be held by another test's thread. To run other simulated
/// threads meanwhile would let that test change this one's schedule.
fn wait_for_real_thread(address: usize, expected: u32) -> bool {
    let is_own =
        |world: &mut World| world.futexes.alone || world.futexes.simulated.contains(&address);
    if !super::is_in_executable(address) || with(is_own) {
        return false;
    }
    let operation = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    let timeout = std::ptr::from_ref(&REAL_WAIT).expose_provenance();
    for _ in 0..REAL_WAITS {
        let result =
            kernel(libc::SYS_futex, [address, operation, expected as usize, timeout, 0, 0]);
        if result == 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN) {
            return true;
        }
    }
    with(|world| world.futexes.simulated.insert(address));
    false
}

impl World {
    /// Wakes up to `most` of the word's waiters, and says how many.
    pub(super) fn wake_futex(&mut self, address: usize, most: usize) -> usize {
        let woken =
            self.futexes.waiters.extract_if(.., |waiter| waiter.address == address).take(most);
        woken.map(|waiter| self.scheduler.wake(waiter.thread)).count()
    }

    /// Wakes those whose word has changed, since a real thread's wake goes to the kernel alone.
    /// Says whether there were any.
    pub(in crate::world) fn recheck_futexes(&mut self) -> bool {
        let changed = |waiter: &mut Waiter| {
            // SAFETY: a listed thread is inside its wait, which the word outlives.
            unsafe { AtomicU32::from_ptr(waiter.address as _) }.load(Ordering::SeqCst)
                != waiter.expected
        };
        self.futexes
            .waiters
            .extract_if(.., changed)
            .map(|waiter| self.scheduler.wake(waiter.thread))
            .count()
            > 0
    }
}
