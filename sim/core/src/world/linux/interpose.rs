//! Answering for libc on simulated threads, so that ordinary Rust stays deterministic.
//!
//! A function defined in the executable takes the place of libc's. Each one here forwards to libc
//! unless its caller is a simulated thread outside the simulator's own code.
//!
//! None of them may unwind, since std assumes that they cannot. A thread that is killed while it
//! waits in one is abandoned.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_long, c_uint, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::Duration;

use libc::{clockid_t, timespec};
use tickwire::platform::Wait;

use super::futex;
use crate::world::threads::{self, blocking};
use crate::world::{SECOND, Time, World, nanos, try_with, with};

/// Calls libc's own function of this name, whose signature is that of the calling one.
macro_rules! forward {
    (@type_of $argument:ident) => { _ };
    ($name:literal $(, $argument:ident)*) => {{
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        // SAFETY: the types and the arguments are those that our own caller meant for libc.
        unsafe {
            let function: unsafe extern "C" fn($(forward!(@type_of $argument)),*) -> _ =
                std::mem::transmute(next(&NEXT, $name));
            function($($argument),*)
        }
    }};
}

pub(super) use forward;

/// Takes no lock, since locks call these functions.
pub(super) fn next(cache: &AtomicPtr<c_void>, name: &CStr) -> *mut c_void {
    let mut function = cache.load(Ordering::Relaxed);
    if function.is_null() {
        // SAFETY: the name ends in NUL.
        function = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
        assert!(!function.is_null(), "libc has no {name:?}");
        cache.store(function, Ordering::Relaxed);
    }
    function
}

thread_local! {
    /// Set by each call that is forwarded, for the self-test.
    static REACHED: Cell<bool> = const { Cell::new(false) };
}

/// Whether this call is the simulator's to answer.
#[inline]
pub(super) fn is_ours() -> bool {
    REACHED.set(true);
    threads::is_simulated() && try_with(|_| ()).is_some()
}

/// Panics unless std, and crates that look `getrandom` up by name, do reach these functions.
pub(super) fn self_test() {
    static PASSED: Once = Once::new();
    PASSED.call_once(|| {
        REACHED.set(false);
        std::hint::black_box(std::time::Instant::now());
        // SAFETY: the name ends in NUL.
        let by_name = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"getrandom".as_ptr()) };
        assert!(
            REACHED.get() && super::is_in_executable(by_name.addr()),
            "the simulator's libc functions are not in effect, so std's clocks and randomness \
             would be real; link tickwire-sim into the executable, or turn off its feature `interpose`"
        );
    });
}

pub(super) fn fail_with(errno: c_int) -> c_int {
    // SAFETY: libc gives a valid pointer to the calling thread's errno.
    unsafe { *libc::__errno_location() = errno };
    -1
}

fn span(time: &timespec) -> Time {
    nanos(Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec.clamp(0, 999_999_999) as u32))
}

impl World {
    /// Running takes no time, so the CPU clocks get the monotonic one, like any other.
    fn read_clock(&self, clock: clockid_t) -> Time {
        match clock {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => {
                self.local_wall()
            }
            _ => self.local_now(),
        }
    }

    /// The monotonic reading at which a timeout ends: a span, or else a reading of `absolute`.
    fn end_of(&self, timeout: &timespec, absolute: Option<clockid_t>) -> Time {
        let passed = absolute.map_or(0, |clock| self.read_clock(clock));
        self.local_now().saturating_add(span(timeout).saturating_sub(passed))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, flags: c_uint) -> isize {
    if !is_ours() {
        return forward!(c"getrandom", buffer, length, flags);
    }
    if length > 0 {
        // SAFETY: the caller gives `length` writable bytes, which are initialised first.
        let bytes = unsafe {
            buffer.cast::<u8>().write_bytes(0, length);
            std::slice::from_raw_parts_mut(buffer.cast(), length)
        };
        with(|world| world.choices.fill(bytes));
    }
    length as isize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    if !is_ours() {
        return forward!(c"clock_gettime", clock, time);
    }
    blocking::step_if_spinning();
    let now = with(|world| world.read_clock(clock));
    // SAFETY: the caller gives a writable `timespec`.
    unsafe { time.write(timespec { tv_sec: (now / SECOND) as _, tv_nsec: (now % SECOND) as _ }) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(
    clock: clockid_t,
    flags: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    if !is_ours() {
        return forward!(c"clock_nanosleep", clock, flags, time, left);
    }
    let absolute = (flags & libc::TIMER_ABSTIME != 0).then_some(clock);
    // SAFETY: the caller gives a readable `timespec`.
    let until = with(|world| world.end_of(unsafe { &*time }, absolute));
    blocking::step_without_unwinding();
    blocking::wait_without_unwinding(
        until,
        Wait::new("std::thread::sleep to end"),
        |_| false,
        |_| (),
    );
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
    if !is_ours() {
        return forward!(c"nanosleep", time, left);
    }
    // SAFETY: the arguments mean the same there.
    unsafe { clock_nanosleep(libc::CLOCK_MONOTONIC, 0, time, left) }
}

#[unsafe(no_mangle)]
extern "C" fn sched_yield() -> c_int {
    if !is_ours() {
        return forward!(c"sched_yield");
    }
    blocking::step_without_unwinding();
    0
}

/// The real system call.
pub(super) fn kernel(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    forward!(c"syscall", number, a, b, c, d, e, f)
}

/// libc's is variadic, but on the supported processors integers are passed alike either way.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    if !is_ours() {
        return kernel(number, [a, b, c, d, e, f]);
    }
    if number == libc::SYS_getrandom {
        // SAFETY: the arguments mean the same there.
        return unsafe { getrandom(a as _, b, c as _) } as c_long;
    }
    let operation = b as c_int;
    match (number, operation & libc::FUTEX_CMD_MASK) {
        (libc::SYS_futex, command @ (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET)) => {
            let clock = match operation & libc::FUTEX_CLOCK_REALTIME {
                0 => libc::CLOCK_MONOTONIC,
                _ => libc::CLOCK_REALTIME,
            };
            let absolute = (command == libc::FUTEX_WAIT_BITSET).then_some(clock);
            // SAFETY: a wait is given an aligned word that outlives it, and a timeout or null.
            let (word, timeout) = unsafe { (&*(a as *const _), (d as *const timespec).as_ref()) };
            futex::wait(
                word,
                c as u32,
                timeout.map(|timeout| with(|world| world.end_of(timeout, absolute))),
            )
            .into()
        }
        (libc::SYS_futex, libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET) => {
            // Real threads may be waiting there too.
            let simulated = with(|world| world.wake_futex(a, c as u32 as usize));
            kernel(number, [a, b, c, d, e, f]).max(0) + simulated as c_long
        }
        _ => kernel(number, [a, b, c, d, e, f]),
    }
}
