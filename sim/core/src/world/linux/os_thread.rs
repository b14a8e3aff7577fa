//! The fresh OS thread of a run.
//!
//! std's threads map and unmap a stack for signals, and return their own stack's pages to the
//! kernel. That costs as much as a short run, so these borrow both stacks from the pool.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::{io, mem, ptr};

use libc::c_void;

use super::watchdog;
use crate::world::threads::Stack;

/// Only the scheduler runs on it, but it also holds the thread-locals of the whole program.
const STACK: usize = 8 << 20;

/// Where a signal's handler runs after a stack overflow.
const SIGNAL_STACK: usize = 64 << 10;

thread_local! {
    /// Where the calling thread's own stack begins.
    static LOWEST: Cell<usize> = const { Cell::new(0) };
}

struct Job<'a> {
    lowest: usize,
    body: &'a mut (dyn FnMut() + Send),
    signal_stack: libc::stack_t,
}

/// Runs `body` on a new OS thread, and waits for that to end. A panic ends only the thread.
pub(crate) fn run_on_fresh_thread(mut body: impl FnMut() + Send) -> io::Result<()> {
    let (stack, signal_stack) = (Stack::new(STACK)?, Stack::new(SIGNAL_STACK)?);
    let mut job = Job {
        lowest: stack.lowest().addr(),
        body: &mut body,
        signal_stack: libc::stack_t {
            ss_sp: signal_stack.lowest(),
            ss_flags: 0,
            ss_size: SIGNAL_STACK,
        },
    };
    let mut thread = 0;
    // SAFETY: the attributes are initialised before use. The job and both stacks are not touched
    // again until the thread has been joined.
    let errno = unsafe {
        let mut attributes = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstack(&mut attributes, stack.lowest(), STACK);
        let errno = libc::pthread_create(&mut thread, &attributes, start, (&raw mut job).cast());
        libc::pthread_attr_destroy(&mut attributes);
        errno
    };
    if errno != 0 {
        return Err(io::Error::from_raw_os_error(errno));
    }
    // SAFETY: the thread has just been made, and nothing else joins it.
    unsafe { watchdog::join_watched(thread) };
    stack.recycle();
    signal_stack.recycle();
    Ok(())
}

/// Whether `address` is that of one of the calling run's thread-locals.
#[cfg(interpose)]
pub(super) fn is_thread_local(address: usize) -> bool {
    // glibc puts them at the top of the stack that it is given.
    let lowest = LOWEST.get();
    (lowest..lowest + STACK).contains(&address)
}

extern "C" fn start(job: *mut c_void) -> *mut c_void {
    // SAFETY: this is the job above, which outlives the thread and is its alone.
    let job = unsafe { &mut *job.cast::<Job<'_>>() };
    // SAFETY: that stack outlives the thread too.
    unsafe { libc::sigaltstack(&job.signal_stack, ptr::null_mut()) };
    LOWEST.set(job.lowest);
    let _ = panic::catch_unwind(AssertUnwindSafe(&mut job.body));
    ptr::null_mut()
}
