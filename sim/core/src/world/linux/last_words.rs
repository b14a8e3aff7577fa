//! Naming the seed when a run takes the whole process down.

use std::cell::Cell;
use std::io::Write;
use std::sync::{OnceLock, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

use libc::{c_int, c_void};

use crate::world::{threads, try_with};

const FATAL: [c_int; 2] = [libc::SIGSEGV, libc::SIGABRT];

/// The exit status of a test binary in which a test has failed.
const FAILED: c_int = 101;

/// How long another test's thread is given to finish printing.
const LONGEST_PRINT: Duration = Duration::from_secs(3);

/// The actions that ours replaced.
static EARLIER: OnceLock<[libc::sigaction; 2]> = OnceLock::new();

thread_local! {
    static SEED: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn arm(seed: u64) {
    SEED.set(seed);
    EARLIER.get_or_init(|| {
        // SAFETY: the function lives as long as the process.
        unsafe { libc::atexit(on_exit) };
        FATAL.map(|signal| super::handle(signal, libc::SA_ONSTACK, on_fatal))
    });
}

/// A thread that was abandoned while it printed keeps std's lock on that stream, and the test
/// harness would wait for it for ever. If so, this ends the process with `report`.
pub(crate) fn exit_if_output_is_stuck(report: &dyn fmt::Display) {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        drop(io::stdout().lock());
        drop(io::stderr().lock());
        sender.send(())
    });
    if receiver.recv_timeout(LONGEST_PRINT).is_err() {
        say(format!("\n{report}\nThat thread was printing, so no test can go on.\n"));
        std::process::exit(FAILED);
    }
}

/// Writes to standard error, with no lock and no allocation.
fn say(text: impl AsRef<[u8]>) {
    let text = text.as_ref();
    // SAFETY: the bytes are ours, and `write` may be called in a handler.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

/// Names the seed, and what had gone wrong in its run, which will now get no report.
fn announce(what: &str) {
    let mut line = [0; 160];
    let mut room = &mut line[..];
    let _ = writeln!(room, "seed {}: a simulated thread {what}", SEED.get());
    let unused = room.len();
    say(&line[..line.len() - unused]);
    try_with(|world| {
        let problem = world.verdict.as_ref().and_then(|verdict| verdict.problem.as_ref());
        let messages = problem.map(|problem| &problem.message).into_iter();
        for message in messages.chain(&world.panics.in_destructor) {
            say(message);
            say("\n");
        }
    });
}

/// An exit with status zero would otherwise pass this test, and skip all the others.
extern "C" fn on_exit() {
    if threads::is_simulated() {
        let advice = "Return from the host's function, which ends its process.";
        try_with(|world| world.refuse("std::process::exit cannot be simulated", advice));
        announce("exited the process");
        // SAFETY: it may be called at any time.
        unsafe { libc::_exit(FAILED) };
    }
}

extern "C" fn on_fatal(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    let is_abort = signal == libc::SIGABRT;
    if threads::is_simulated() {
        announce(if is_abort {
            "aborted the process"
        } else {
            "hit a segmentation fault, most likely a stack overflow (stack_size)"
        });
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
