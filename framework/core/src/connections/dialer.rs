//! How a pool or a reconnecting client gets a channel.

use crate::net::Address;
use crate::sync::Mutex;
use crate::{Channel, Client, Error, ErrorKind, EventLoop, Promise, Result, unwind};

type Connect<Out> = Box<dyn FnMut() -> Promise<Channel<Out>> + Send>;

pub(super) struct Dialer<Out> {
    connect: Mutex<Option<Connect<Out>>>,
    /// Why no attempt could ever succeed.
    flaw: Option<Error>,
}

impl<Out: 'static> Dialer<Out> {
    pub(super) fn new(connect: impl FnMut() -> Promise<Channel<Out>> + Send + 'static) -> Self {
        Self { connect: Mutex::new(Some(Box::new(connect))), flaw: None }
    }

    pub(super) fn to(client: &Client<Out>, address: Address) -> Self {
        let flaw = address.check().err();
        let client = client.clone();
        Self { flaw, ..Self::new(move || client.connect(&address)) }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.flaw.clone().map_or(Ok(()), Err)
    }

    /// Starts an attempt. If it cannot, the failed promise is of `home`.
    pub(super) fn dial(&self, home: &EventLoop) -> Promise<Channel<Out>> {
        let attempt = match &mut *self.connect.lock() {
            Some(connect) => unwind::logged("the closure that connects", connect),
            None => Err(Error::new(ErrorKind::Closed, "its owner has been dropped")),
        };
        attempt.unwrap_or_else(|error| home.completed(Err(error)))
    }

    /// Drops the closure on this thread. It holds a client, and so a group, whose last handle must
    /// not be left to one of its own loops: nobody would then wait for the shutdown.
    pub(super) fn release(&self) {
        let connect = self.connect.lock().take();
        drop(connect);
    }
}
