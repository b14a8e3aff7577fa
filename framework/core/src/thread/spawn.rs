//! Starting and joining threads.

use std::any::Any;
use std::sync::Arc;
use std::{fmt, io};

use super::Thread;
use crate::platform::{self, Join, Wait, with_thread_state};
use crate::sync::Mutex;
use crate::unwind;

/// Starts a thread.
///
/// # Panics
///
/// If the system refuses another thread. [`Builder::spawn`] returns that as an error.
pub fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().spawn(body).expect("cannot start a thread")
}

/// Starts a thread with a name or a stack size.
#[derive(Debug, Default)]
#[must_use]
pub struct Builder {
    name: Option<String>,
    stack_size: Option<usize>,
}

impl Builder {
    /// A thread with no name and the platform's stack size.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the thread, for logs, panics and the simulator's reports.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the stack size in bytes.
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Starts the thread.
    pub fn spawn<T: Send + 'static>(
        self,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        if self.name.as_ref().is_some_and(|name| name.contains('\0')) {
            let message = "a thread's name cannot hold a NUL character";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let thread = Thread::new(self.name);
        let outcome = Arc::new(Mutex::new(None));
        let run = {
            let (thread, outcome) = (thread.clone(), outcome.clone());
            move || {
                with_thread_state(|state| drop(state.thread.set(thread)));
                let result = unwind::catch(body);
                *outcome.lock() = Some(result);
            }
        };
        let name = thread.name().unwrap_or("thread");
        let native = platform::current().spawner.spawn(name, self.stack_size, Box::new(run))?;
        Ok(JoinHandle { thread, outcome, native })
    }
}

/// The right to wait for a thread and take its result. Dropping it lets the thread run on.
pub struct JoinHandle<T> {
    thread: Thread,
    outcome: Arc<Mutex<Option<std::thread::Result<T>>>>,
    native: Box<dyn Join>,
}

impl<T: 'static> JoinHandle<T> {
    /// Blocks until the thread has ended, and returns its value or its panic.
    #[track_caller]
    pub fn join(self) -> std::thread::Result<T> {
        self.native.join(Wait::new("a thread to end"));
        self.outcome.lock().take().unwrap_or_else(|| {
            // Only a simulated kill gets here. Destructors often unwrap this, and a panic during
            // the kill's unwind would abort the process, so succeed where there is no value to give.
            let nothing: Box<dyn Any> = Box::new(());
            nothing
                .downcast()
                .map(|unit| *unit)
                .map_err(|_| Box::new("the thread's host was killed") as _)
        })
    }

    /// Whether the thread's function has returned.
    pub fn is_finished(&self) -> bool {
        self.outcome.lock().is_some()
    }

    /// The thread.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JoinHandle").field(&self.thread).finish()
    }
}
