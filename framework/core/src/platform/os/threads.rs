//! std's threads.

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};
use std::task::{Wake, Waker};
use std::{io, thread};

use super::Os;
use crate::platform::{Clock, Join, ProcessState, Spawner, Wait};
use crate::time::Instant;

impl Spawner for Os {
    fn spawn(
        &self,
        name: &str,
        stack_size: Option<usize>,
        body: Box<dyn FnOnce() + Send>,
    ) -> io::Result<Box<dyn Join>> {
        let mut builder = thread::Builder::new().name(name.to_owned());
        if let Some(size) = stack_size {
            builder = builder.stack_size(size);
        }
        Ok(Box::new(builder.spawn(body)?))
    }

    fn unparker(&self) -> Waker {
        Arc::new(Unparker(thread::current())).into()
    }

    fn park(&self, deadline: Option<Instant>, _: Wait) {
        match deadline {
            Some(deadline) => thread::park_timeout(deadline - self.now()),
            None => thread::park(),
        }
    }

    fn yield_now(&self) {
        thread::yield_now();
    }

    fn cores(&self) -> NonZeroUsize {
        thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
    }

    fn process(&self) -> Arc<ProcessState> {
        static PROCESS: LazyLock<Arc<ProcessState>> = LazyLock::new(Arc::default);
        PROCESS.clone()
    }
}

impl Join for thread::JoinHandle<()> {
    fn join(self: Box<Self>, _: Wait) {
        // The body has caught its own panic, and handed it to whoever joins.
        let _ = (*self).join();
    }
}

struct Unparker(thread::Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
