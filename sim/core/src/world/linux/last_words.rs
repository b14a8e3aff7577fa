//! Naming the seed when a run takes the whole process down.

use std::cell::Cell;
use std::io::Write;
use std::sync::OnceLock;

use libc::{c_int, c_void};

use crate::world::threads;

const FATAL: [c_int; 2] = [libc::SIGSEGV, libc::SIGABRT];

/// The actions that ours replaced.
static EARLIER: OnceLock<[libc::sigaction; 2]> = OnceLock::new();

thread_local! {
    static SEED: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn arm(seed: u64) {
    SEED.set(seed);
    EARLIER.get_or_init(|| FATAL.map(|signal| super::handle(signal, libc::SA_ONSTACK, on_fatal)));
}

extern "C" fn on_fatal(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    let is_abort = signal == libc::SIGABRT;
    if threads::is_simulated() {
        let what = if is_abort {
            "aborted the process"
        } else {
            "hit a segmentation fault, most likely a stack overflow (stack_size)"
        };
        let mut line = [0; 160];
        let mut room = &mut line[..];
        let _ = writeln!(room, "seed {}: a simulated thread {what}", SEED.get());
        let unused = room.len();
        // SAFETY: the bytes are ours, and `write` may be called in a handler.
        unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len() - unused) };
    }
    // The fault repeats on return, and an abort is raised again, for the earlier action to meet.
    // SAFETY: that action came from `sigaction`, and all zeros is the default one.
    unsafe {
        let earlier = EARLIER.get().map_or(std::mem::zeroed(), |all| all[usize::from(is_abort)]);
        libc::sigaction(signal, &earlier, std::ptr::null_mut());
        if is_abort {
            libc::raise(signal);
        }
    }
}
