//! Clients.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::Recipe;
use super::connector::Connector;
use crate::net::{Address, SocketOptions};
use crate::sync::Mutex;
use crate::{Channel, ChannelLimits, EventLoop, EventLoopGroup, Pipeline, Promise};

/// Makes connections whose pipelines accept `Out`. It can be cloned, and keeps its group running.
///
/// ```
/// # use tickwire::codec::Lines;
/// # use tickwire::{Client, EventLoopGroup, Server};
/// # let group = EventLoopGroup::new(1)?;
/// # let server = Server::builder(&group).pipeline(|p| p).bind("127.0.0.1:0").wait()?;
/// let client = Client::builder(&group).pipeline(|p| p.codec(Lines::new(8192)));
/// let channel = client.connect(server.local_addr()).wait()?;
/// channel.send("hello".into())?;
/// channel.close().wait()?;
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct Client<Out = Bytes> {
    group: EventLoopGroup,
    connect_timeout: Duration,
    recipe: Arc<Recipe>,
    accepts: PhantomData<fn(Out)>,
}

/// The settings of a [`Client`]. [`pipeline`](Self::pipeline) or
/// [`connect_with`](Self::connect_with) comes last.
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    group: EventLoopGroup,
    options: SocketOptions,
    limits: ChannelLimits,
    connect_timeout: Duration,
}

impl Client {
    /// A client whose channels go to the loops of `group` in turn.
    pub fn builder(group: &EventLoopGroup) -> ClientBuilder {
        ClientBuilder {
            group: group.clone(),
            options: SocketOptions::default(),
            limits: ChannelLimits::default(),
            connect_timeout: Duration::from_secs(30),
        }
    }
}

impl ClientBuilder {
    /// The options of each connection.
    pub fn options(self, options: SocketOptions) -> Self {
        Self { options, ..self }
    }

    /// The bounds on each channel.
    pub fn limits(self, limits: ChannelLimits) -> Self {
        Self { limits, ..self }
    }

    /// How long a connect may take in all, with the look-up of its name. 30 s by default.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Sets the closure that builds each channel's pipeline, on that channel's loop, once it has
    /// connected.
    pub fn pipeline<In, Out>(
        self,
        stages: impl Fn(Pipeline<'_>) -> Pipeline<'_, In, Out> + Send + Sync + 'static,
    ) -> Client<Out> {
        let Self { group, options, limits, connect_timeout } = self;
        let recipe = Recipe::new(options, limits, stages);
        Client { group, connect_timeout, recipe, accepts: PhantomData }
    }

    /// Makes one connection on `event_loop`, whose pipeline can own state that is its alone.
    /// Otherwise it is as [`Client::connect`].
    ///
    /// ```
    /// # use tickwire::codec::Lines;
    /// # use tickwire::{Client, EventLoopGroup, Server};
    /// # let group = EventLoopGroup::new(1)?;
    /// # let server = Server::builder(&group).pipeline(|p| p).bind("127.0.0.1:0").wait()?;
    /// let lines = Lines::new(8192);
    /// let connect = Client::builder(&group)
    ///     .connect_with(group.next(), server.local_addr(), move |p| p.codec(lines));
    /// connect.wait()?.send("hello".into())?;
    /// # Ok::<(), tickwire::Error>(())
    /// ```
    #[must_use = "a failure to connect shows only in the promise"]
    pub fn connect_with<In, Out: 'static>(
        &self,
        event_loop: &EventLoop,
        address: impl Into<Address>,
        stages: impl FnOnce(Pipeline<'_>) -> Pipeline<'_, In, Out> + Send + 'static,
    ) -> Promise<Channel<Out>> {
        let stages = Mutex::new(Some(stages));
        let client = self.clone().pipeline(move |pipeline| {
            let stages = stages.lock().take();
            stages.expect("one connect builds one pipeline")(pipeline)
        });
        client.connect_on(event_loop, address)
    }
}

impl<Out: 'static> Client<Out> {
    /// Connects on the group's next loop.
    ///
    /// A host name is looked up off the loop. Each address is tried in turn, with an equal share
    /// of the time that is left. The promise can be cancelled until it succeeds, which is just
    /// before the handlers turn active. An error names the address and the cause.
    #[must_use = "a failure to connect shows only in the promise"]
    pub fn connect(&self, address: impl Into<Address>) -> Promise<Channel<Out>> {
        self.connect_on(self.group.next(), address)
    }

    /// As [`connect`](Self::connect), on a given loop: a proxy keeps both of its ends on one.
    #[must_use = "a failure to connect shows only in the promise"]
    pub fn connect_on(
        &self,
        event_loop: &EventLoop,
        address: impl Into<Address>,
    ) -> Promise<Channel<Out>> {
        Connector::start(event_loop, address.into(), self.recipe.clone(), self.connect_timeout)
    }

    /// Its group.
    pub fn group(&self) -> &EventLoopGroup {
        &self.group
    }
}

impl<Out> Clone for Client<Out> {
    fn clone(&self) -> Self {
        Self { group: self.group.clone(), recipe: self.recipe.clone(), ..*self }
    }
}

impl<Out> fmt::Debug for Client<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("group", &self.group).finish_non_exhaustive()
    }
}
