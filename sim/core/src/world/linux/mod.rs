//! What the simulator does below Rust's standard library, which it can do on Linux with glibc.

#![allow(unsafe_code)]

#[cfg(interpose)]
pub(super) mod futex;
#[cfg(interpose)]
mod interpose;
mod last_words;
mod place;
mod watchdog;

pub(crate) use watchdog::join_watched;

use super::driver::Plan;

/// Readies the calling OS thread for a run.
pub(super) fn prepare(plan: &Plan) {
    #[cfg(interpose)]
    interpose::self_test();
    last_words::arm(plan.feed.seed());
    watchdog::arm(plan.limits.real_time);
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
