//! Ending a run whose thread never calls the platform again.
//!
//! Whoever waits for a long run pokes its OS thread with a signal. The handler runs on the stuck
//! thread's own stack, so it can tell the place, and then leaves that stack for good.

use std::cell::Cell;
use std::sync::Once;
use std::time::{Duration, SystemTime};

use libc::{c_int, c_void};

use crate::world::threads::{self, blocking};
use crate::world::try_with;

/// Programs ignore it by default, and debuggers pass it on in silence.
const POKE: c_int = libc::SIGURG;

/// Pokes are counted, not timed, so that a stop in a debugger counts as one.
const INTERVAL: Duration = Duration::from_millis(100);

/// Leaving a thread inside libc could leave the allocator locked. One that is found there this many
/// more times is waiting in a system call.
const POKES_IN_LIBC: u128 = 20;

thread_local! {
    static LIMIT: Cell<Duration> = const { Cell::new(Duration::MAX) };
    /// The step count at the last poke, and how many pokes in a row have seen it.
    static SEEN: Cell<(u64, u128)> = const { Cell::new((0, 0)) };
}

pub(super) fn arm(limit: Duration) {
    LIMIT.set(limit);
}

/// Waits for the OS thread of a run.
///
/// # Safety
///
/// The thread must be joinable, and nothing else may join it.
pub(super) unsafe fn join_watched(thread: libc::pthread_t) {
    static HANDLER: Once = Once::new();
    loop {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let until = now + INTERVAL;
        let until =
            libc::timespec { tv_sec: until.as_secs() as _, tv_nsec: until.subsec_nanos() as _ };
        // SAFETY: the thread is ours to join, and has not been joined.
        if unsafe { libc::pthread_timedjoin_np(thread, std::ptr::null_mut(), &until) }
            != libc::ETIMEDOUT
        {
            return;
        }
        HANDLER.call_once(|| {
            super::handle(POKE, libc::SA_RESTART, on_poke);
        });
        // SAFETY: as above.
        unsafe { libc::pthread_kill(thread, POKE) };
    }
}

extern "C" fn on_poke(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    if !threads::is_simulated() {
        return;
    }
    // Nothing is written to the world unless the count has stood still, and so nobody is in it.
    let Some(steps) = try_with(|world| world.scheduler.steps) else { return };
    let pokes = match SEEN.get() {
        (seen, pokes) if seen == steps => pokes + 1,
        _ => 0,
    };
    SEEN.set((steps, pokes));
    let limit = LIMIT.get();
    let Some(overdue) = pokes.checked_sub(limit.as_nanos().div_ceil(INTERVAL.as_nanos()).max(1))
    else {
        return;
    };
    // SAFETY: a handler with `SA_SIGINFO` is given the context that it interrupted.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext };
    #[cfg(target_arch = "x86_64")]
    let instruction = registers.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    let instruction = registers.pc as usize;
    if !super::is_in_executable(instruction) && overdue < POKES_IN_LIBC {
        return;
    }
    try_with(|world| {
        world.refuse(
            &format!("a thread went on for {limit:?} of real time with no call to the platform"),
            "A loop that waits must use tickwire::sync or tickwire::thread, or no other thread can run. \
             For a long computation, raise real_time_limit.",
        );
    });
    SEEN.set((0, 0));
    // SAFETY: the set is initialised before use. The handler never returns to unblock its signal.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, POKE);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut());
    }
    blocking::abandon();
}
