//! What the simulator does below Rust's standard library, which it can do on Linux with glibc.

#![allow(unsafe_code)]

#[cfg(interpose)]
pub(super) mod futex;
#[cfg(interpose)]
mod interpose;
mod last_words;
mod os_thread;
mod place;
#[cfg(interpose)]
mod refusals;
mod watchdog;

use std::sync::Once;

pub(crate) use last_words::exit_if_output_is_stuck;
pub(crate) use os_thread::run_on_fresh_thread;
pub(super) use place::callers_place;

use super::driver::Plan;

/// Readies the calling OS thread for a run.
pub(super) fn prepare(plan: &Plan) {
    #[cfg(interpose)]
    interpose::self_test();
    keep_freed_memory();
    last_words::arm(plan.record.seed());
    watchdog::arm(plan.limits.real_time);
}

/// Each run frees all that it took, which glibc would hand back to the kernel for the next run to
/// fault in again. Freeing one large block raises its threshold for that to twice the block's size;
/// see `M_MMAP_THRESHOLD` in mallopt(3).
fn keep_freed_memory() {
    static RAISED: Once = Once::new();
    RAISED.call_once(|| drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20))));
}

/// Makes `handler` the handler of `signal`, and gives the action that it replaces.
fn handle(
    signal: libc::c_int,
    flags: libc::c_int,
    handler: extern "C" fn(libc::c_int, *mut libc::siginfo_t, *mut libc::c_void),
) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and `SA_SIGINFO` matches the handler's signature.
    unsafe {
        let [mut action, mut replaced]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | flags;
        libc::sigaction(signal, &action, &mut replaced);
        replaced
    }
}

/// Whether `address` lies in the program's own code or statics.
fn is_in_executable(address: usize) -> bool {
    unsafe extern "C" {
        // The linker puts these at the two ends of the executable.
        static __executable_start: u8;
        static _end: u8;
    }
    ((&raw const __executable_start).addr()..(&raw const _end).addr()).contains(&address)
}
