//! Accepting streams one at a time.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::mem::{replace, take};
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Stream;
use super::pipe::Waiter;
use crate::net::Address;
use crate::sync::Mutex;
use crate::{Error, ErrorKind, EventLoopGroup, Pipeline, Promise, Result, Server, ServerBuilder};

/// With this many streams waiting to be taken, further connections stay in the kernel's backlog.
const MAX_WAITING: usize = 64;

/// A [`Server`] whose connections are taken as [`Stream`]s, by any thread or executor.
///
/// They go to the group's loops in turn; spawn each one's task on its
/// [`event_loop`](Stream::event_loop). The server pauses while 64 wait to be taken. Dropping the
/// listener closes it, and those that wait. [`Pipeline::stream`] serves streams with no such queue.
pub struct Listener {
    server: Server,
    queue: Arc<Mutex<Queue>>,
}

#[derive(Default)]
struct Queue {
    streams: VecDeque<Stream>,
    taker: Waiter,
    /// It keeps its groups running, so it is here only while the listener lives.
    server: Option<Server>,
    paused: bool,
    closed: bool,
    dropped: bool,
}

impl Listener {
    /// Listens as a [`Server`] with the default settings does, and keeps `group` running.
    #[must_use = "a failure to bind shows only in the promise"]
    pub fn bind(group: &EventLoopGroup, address: impl Into<Address>) -> Promise<Self> {
        Self::bind_with(Server::builder(group), address, |p| p)
    }

    /// Listens with the settings of `server`, and with `stages` below each stream.
    #[must_use = "a failure to bind shows only in the promise"]
    pub fn bind_with(
        server: ServerBuilder,
        address: impl Into<Address>,
        stages: impl Fn(Pipeline<'_>) -> Pipeline<'_> + Send + Sync + 'static,
    ) -> Promise<Self> {
        let queue = Arc::<Mutex<Queue>>::default();
        let arrivals = queue.clone();
        let server = server.pipeline(move |p| {
            let queue = arrivals.clone();
            stages(p).stream(move |stream| Queue::add(&queue, stream))
        });
        server.bind(address).map(|server| {
            queue.lock().server = Some(server.clone());
            let watcher = Arc::downgrade(&queue);
            server.closed().finally(move |_| _ = watcher.upgrade().inspect(|it| Queue::close(it)));
            Self { server, queue }
        })
    }

    /// The next connection. If the future is dropped, none is lost.
    ///
    /// It fails only with [`ErrorKind::Closed`], once the server has closed or its group has begun
    /// to shut down, and none is left. Running out of descriptors is no error: the server waits.
    pub async fn accept(&mut self) -> Result<Stream> {
        poll_fn(|context| self.poll_accept(context)).await
    }

    /// As [`accept`](Self::accept), for a future written by hand.
    pub fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<Result<Stream>> {
        let mut queue = self.queue.lock();
        if let Some(stream) = queue.streams.pop_front() {
            if queue.streams.len() <= MAX_WAITING / 2 && take(&mut queue.paused) {
                self.server.resume_accepting();
            }
            drop(queue);
            stream.set_unclaimed(false);
            return Poll::Ready(Ok(stream));
        }
        if queue.closed {
            let message = format!("the listener on {} has closed", self.server.address());
            return Poll::Ready(Err(Error::new(ErrorKind::Closed, message)));
        }
        queue.taker.set(context);
        Poll::Pending
    }

    /// The address that it listens on, with the real port if zero was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.server.local_addr()
    }

    /// Its server, which has the path of a Unix socket. A clone can close it from elsewhere.
    pub fn server(&self) -> &Server {
        &self.server
    }
}

impl Queue {
    fn add(this: &Mutex<Self>, stream: Stream) {
        stream.set_unclaimed(true);
        let mut guard = this.lock();
        let queue = &mut *guard;
        if queue.dropped {
            return;
        }
        queue.streams.push_back(stream);
        if let Some(server) = queue.server.as_ref().filter(|_| queue.streams.len() >= MAX_WAITING)
            && !replace(&mut queue.paused, true)
        {
            server.pause_accepting();
        }
        let taker = queue.taker.take();
        drop(guard);
        taker.wake();
    }

    fn close(this: &Mutex<Self>) {
        let mut queue = this.lock();
        queue.closed = true;
        let taker = queue.taker.take();
        drop(queue);
        taker.wake();
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.server.close();
        let mut queue = self.queue.lock();
        queue.dropped = true;
        let _left = (take(&mut queue.streams), queue.server.take());
        drop(queue);
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listener").field(&self.server).finish()
    }
}
