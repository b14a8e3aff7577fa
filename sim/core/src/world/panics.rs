//! Panics on simulated threads. Any that the test does not expect ends the run where it happens.

use std::panic::{self, PanicHookInfo};
use std::sync::Once;

use super::trace::EventKind;
use super::verdict::Cause;
use super::{World, threads, try_with};

#[derive(Default)]
pub(crate) struct Panics {
    /// A panic is expected if its message contains one of these.
    pub(crate) expected: Vec<String>,
    /// The messages of the expected panics so far.
    pub(crate) seen: Vec<String>,
    /// Whether an unexpected panic also goes to the process's own hook, for its backtrace.
    pub(crate) loud: bool,
    /// The first panic of a killed thread that was unwinding, which is likely to abort the process.
    pub(super) in_destructor: Option<String>,
}

pub(super) fn install_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(wrap_hook);
}

fn wrap_hook() {
    let hook = Hook { outer: panic::take_hook() };
    panic::set_hook(Box::new(move |info| hook.call(info)));
}

/// The simulator's hook, in front of the process's own.
struct Hook {
    outer: Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>,
}

impl Hook {
    fn call(&self, info: &PanicHookInfo<'_>) {
        let handled =
            threads::is_simulated() && try_with(|world| world.on_panic(info)) == Some(true);
        if !handled {
            (self.outer)(info);
        }
    }
}

// Many a `main` sets a hook of its own. That drops this one, and panics would then pass unseen.
impl Drop for Hook {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            wrap_hook();
        }
    }
}

impl World {
    /// Says whether the panic needs no printing.
    fn on_panic(&mut self, info: &PanicHookInfo<'_>) -> bool {
        let thread = self.running_mut();
        let (host, killed) = (thread.host, thread.killed);
        // A second panic in an unwind may abort the process, and then nothing else would tell why.
        let nested = std::mem::replace(&mut thread.unwinding, true) && killed;
        let message = info.payload_as_str().unwrap_or("a panic with no message");
        let place = info.location().map(|place| format!(" at {place}")).unwrap_or_default();
        if killed {
            if nested {
                self.panics.in_destructor.get_or_insert_with(|| {
                    format!("a killed thread's destructor panicked{place}:\n{message}")
                });
            }
            return !nested;
        }
        self.emit_with(host, EventKind::Panicked, message.as_bytes());
        if self.panics.expected.iter().any(|expected| message.contains(expected)) {
            self.panics.seen.push(message.to_owned());
            return true;
        }
        self.fail(Cause::Panic, format!("panicked{place}:\n{message}"));
        !self.panics.loud
    }
}
