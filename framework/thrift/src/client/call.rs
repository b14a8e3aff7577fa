//! One call, as its caller sees it.

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::{EventLoop, Promise};

use super::Owner;
use super::job::{Job, Order, Received};
use crate::body::{Answer, Returns, Throws};
use crate::transport::{Encoding, Envelope};
use crate::{Error, Method, Result};

/// A call that is ready to be made: [`wait`](Self::wait) for it on a plain thread, `.await` it on
/// any executor, or [`start`](Self::start) it and collect the reply later.
#[must_use = "nothing is sent until the call is waited for, awaited or started"]
pub struct Call<T, E = Infallible> {
    owner: Arc<Owner>,
    order: Order,
    message: tickwire::Result<Vec<u8>>,
    decode: Decoder<T, E>,
}

/// A call in progress. [`wait`](Self::wait) for it, or `.await` it. Dropping it does not stop the
/// call.
pub struct Reply<T, E = Infallible> {
    promise: Promise<Result<Received>>,
    method: &'static Method,
    decode: Decoder<T, E>,
    owner: Arc<Owner>,
}

/// Replies are decoded by their callers, which keeps large ones off the loop.
type Decoder<T, E> = fn(Received, &Method, &Encoding) -> Result<T, E>;

/// The first call on a connection.
pub(super) struct Login {
    pub(super) message: Bytes,
    /// Judges the reply. A oneway call has none.
    pub(super) check: Option<Box<dyn FnOnce(Envelope) -> tickwire::Result<()> + Send>>,
}

impl<T: Returns, E> Call<T, E> {
    pub(super) fn new<const ID: i16>(
        owner: Arc<Owner>,
        method: &'static Method,
        seqid: i32,
        message: tickwire::Result<Vec<u8>>,
    ) -> Self
    where
        E: Throws<ID>,
    {
        let timeout = owner.engine.settings.timeout;
        let order = Order { method, seqid, timeout, is_idempotent: false };
        Self { owner, order, message, decode: decode::<ID, T, E> }
    }
}

impl<T, E> Call<T, E> {
    /// How long this call may take in all, from its start, in place of the client's
    /// [`timeout`](super::ClientBuilder::timeout).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.order.timeout = timeout;
        self
    }

    /// Says that it is safe to run more than once. It is then sent again, twice at most, if its
    /// connection is lost before the reply. Without this, only a call that has not run is.
    pub fn idempotent(mut self) -> Self {
        self.order.is_idempotent = true;
        self
    }

    /// Makes the call, and blocks until it has ended. On a loop that must not block, it fails and
    /// sends nothing.
    #[track_caller]
    pub fn wait(self) -> Result<T, E> {
        if EventLoop::current().is_some() {
            // Where waiting is refused, that is so even for a promise that has finished.
            self.owner.engine.home.completed(Ok(())).wait().map_err(Error::NotRun)?;
        }
        self.start().wait()
    }

    /// Makes the call without waiting, so that many can be in flight at once.
    pub fn start(self) -> Reply<T, E> {
        let Self { owner, order, message, decode } = self;
        let promise = Job::start(&owner.engine, order, message);
        Reply { promise, method: order.method, decode, owner }
    }

    pub(super) fn into_login(self) -> tickwire::Result<Login>
    where
        T: 'static,
        E: std::error::Error + Send + Sync + 'static,
    {
        let (method, decode) = (self.order.method, self.decode);
        let encoding = self.owner.engine.settings.encoding;
        let check = move |reply| {
            decode(Received::of(reply, method, &encoding)?, method, &encoding)?;
            Ok(())
        };
        let check = (!method.oneway).then(|| Box::new(check) as _);
        Ok(Login { message: self.message?.into(), check })
    }
}

impl<T, E> Reply<T, E> {
    /// Blocks until the call has ended. It fails on a loop that must not block.
    #[track_caller]
    pub fn wait(self) -> Result<T, E> {
        let received = self.promise.wait()?.map_err(Error::widen)?;
        (self.decode)(received, self.method, &self.owner.engine.settings.encoding)
    }

    /// Whether the call has ended.
    pub fn is_done(&self) -> bool {
        self.promise.is_done()
    }
}

fn decode<const ID: i16, T: Returns, E: Throws<ID>>(
    received: Received,
    method: &Method,
    encoding: &Encoding,
) -> Result<T, E> {
    let answer: Answer<ID, T, E> = match &received.body {
        Some(body) => encoding.decode(body).map_err(|cause| cause.context(method))?,
        None => Answer { returned: None, thrown: None },
    };
    answer.into_result(received.threw)
}

impl<T, E> IntoFuture for Call<T, E> {
    type Output = Result<T, E>;
    type IntoFuture = Reply<T, E>;

    fn into_future(self) -> Reply<T, E> {
        self.start()
    }
}

impl<T, E> Future for Reply<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T, E>> {
        Pin::new(&mut self.promise).poll(context).map(|ended| {
            let received = ended?.map_err(Error::widen)?;
            (self.decode)(received, self.method, &self.owner.engine.settings.encoding)
        })
    }
}

impl<T, E> fmt::Debug for Call<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({})", self.order.method)
    }
}

impl<T, E> fmt::Debug for Reply<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reply({})", self.method)
    }
}
