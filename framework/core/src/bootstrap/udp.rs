//! UDP channels.

use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::{resolve_then, shutting_down};
use crate::channel::{Connection, Core, Endpoints, LONGEST_DATAGRAM, Role, UdpTransport};
use crate::event_loop::Local;
use crate::net::{Address, UdpOptions, first_that_works};
use crate::pipeline::{Event, Inbound, Link};
use crate::platform::{self, DatagramSocket};
use crate::time::Instant;
use crate::{
    Channel, ChannelLimits, Completer, Datagram, Error, EventLoopGroup, Pipeline, Promise, Result,
};

/// Any stranger can cause an error, so a channel logs at most one in this time.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

/// Makes UDP channels whose pipelines accept `Out`. It can be cloned, and keeps its group running.
///
/// One channel is one socket, and serves every peer. An error costs one datagram: the handlers hear
/// of it, it is logged if none takes it, and the channel stays open. So does a write past
/// [`max_pending`](ChannelLimits::max_pending). While flushed datagrams keep the channel
/// unwritable, it stops reading.
///
/// ```
/// use tickwire::codec::{Payload, Utf8};
/// use tickwire::{Datagram, EventLoopGroup, Udp};
///
/// let group = EventLoopGroup::new(1)?;
/// let shout = Udp::builder(&group).pipeline(|p| {
///     p.convert(Payload(Utf8)).on_read(|ctx, datagram| {
///         ctx.send(Datagram::new(datagram.peer, datagram.payload.to_uppercase()));
///         Ok(())
///     })
/// });
/// let channel = shout.bind("127.0.0.1:0").wait()?;
/// println!("listening on {}", channel.local_addr());
/// channel.close().wait()?;
/// # Ok::<(), tickwire::Error>(())
/// ```
pub struct Udp<Out = Datagram> {
    settings: UdpBuilder,
    stages: Arc<Stages>,
    accepts: PhantomData<fn(Out)>,
}

/// The settings of a [`Udp`]. [`pipeline`](Self::pipeline) comes last.
#[derive(Clone, Debug)]
#[must_use]
pub struct UdpBuilder {
    group: EventLoopGroup,
    options: UdpOptions,
    limits: Arc<ChannelLimits>,
    max_datagram: usize,
}

type Stages = dyn Fn(Pipeline<'_, Datagram>) + Send + Sync;

type Open = fn(SocketAddr, &UdpOptions) -> io::Result<Box<dyn DatagramSocket>>;

impl Udp {
    /// Channels that go to the loops of `group` in turn.
    pub fn builder(group: &EventLoopGroup) -> UdpBuilder {
        let (options, limits) = Default::default();
        UdpBuilder { group: group.clone(), options, limits, max_datagram: LONGEST_DATAGRAM }
    }
}

impl UdpBuilder {
    /// The options of each socket.
    pub fn options(self, options: UdpOptions) -> Self {
        Self { options, ..self }
    }

    /// The bounds on each channel. A queued datagram counts for at least 64 bytes, and
    /// `stall_timeout` does not apply.
    pub fn limits(self, limits: ChannelLimits) -> Self {
        Self { limits: Arc::new(limits), ..self }
    }

    /// The longest datagram that is delivered. A longer one is dropped whole, with an error of the
    /// kind [`FrameTooLong`](crate::ErrorKind::FrameTooLong). By default every datagram fits.
    pub fn max_datagram(self, max_datagram: usize) -> Self {
        Self { max_datagram, ..self }
    }

    /// Sets the closure that builds each channel's pipeline, on that channel's loop.
    pub fn pipeline<In: 'static, Out: 'static>(
        self,
        stages: impl Fn(Pipeline<'_, Datagram>) -> Pipeline<'_, In, Out> + Send + Sync + 'static,
    ) -> Udp<Out> {
        let stages =
            Arc::new(move |pipeline: Pipeline<'_, Datagram>| end_with_log(stages(pipeline)));
        Udp { settings: self, stages, accepts: PhantomData }
    }
}

impl<Out: 'static> Udp<Out> {
    /// Binds the first of the addresses that can be bound. The channel hears anyone, and its
    /// `peer_addr` is the unspecified address with port zero.
    ///
    /// The promise succeeds just before the handlers turn active. An error names the address.
    #[must_use = "a failure to bind shows only in the promise"]
    pub fn bind(&self, address: impl Into<Address>) -> Promise<Channel<Out>> {
        self.open("bind", address.into(), bind)
    }

    /// Binds a free port, and hears only the first of the addresses that it has a route to. Nothing
    /// is sent. When a datagram finds no socket there, the handlers may get a refusal as an error.
    #[must_use = "a failure to connect shows only in the promise"]
    pub fn connect(&self, address: impl Into<Address>) -> Promise<Channel<Out>> {
        self.open("connect to", address.into(), |peer, options| {
            bind(anywhere(peer), options).and_then(|socket| socket.connect(peer).map(|()| socket))
        })
    }

    fn open(&self, verb: &'static str, address: Address, open: Open) -> Promise<Channel<Out>> {
        let (this, event_loop) = (self.clone(), self.settings.group.next());
        let (mut completer, promise) = event_loop.promise();
        let _ = resolve_then(event_loop, address.clone(), Address::resolve, move |local, found| {
            if completer.commit()
                && let Err(error) =
                    found.and_then(|to| this.start(&local, &to, open, &mut completer))
            {
                completer.fail(error.context(format_args!("cannot {verb} {address}")));
            }
        });
        promise
    }

    fn start(
        &self,
        local: &Rc<Local>,
        addresses: &[SocketAddr],
        open: Open,
        completer: &mut Completer<Channel<Out>>,
    ) -> Result<()> {
        let UdpBuilder { options, limits, max_datagram, .. } = &self.settings;
        limits.check()?;
        local.event_loop.check_does_io()?;
        if local.is_shutting_down() {
            return Err(shutting_down());
        }
        let mut socket = first_that_works(addresses, |address| open(address, options))?;
        let address = socket.local_addr()?;
        let endpoints = Endpoints::new(address, socket.peer_addr().unwrap_or(anywhere(address)));
        local.add_driver::<_, Error>(|key| {
            local.register(&mut *socket, key)?;
            let mut core =
                Core::new(local.clone(), key, endpoints, limits.clone(), Role::Datagrams);
            let chain = Link::build(&mut core, &*self.stages)?;
            completer.take().succeed(Channel::new(core.shared().clone()));
            Ok((
                Box::new(Connection::new(core, UdpTransport::new(socket, *max_datagram), chain)),
                (),
            ))
        })
    }
}

fn bind(address: SocketAddr, options: &UdpOptions) -> io::Result<Box<dyn DatagramSocket>> {
    platform::current().network.bind_udp(address, options)
}

/// The unspecified address of the same family.
fn anywhere(like: SocketAddr) -> SocketAddr {
    let ip: IpAddr =
        if like.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    SocketAddr::new(ip, 0)
}

/// Logs the errors that no handler takes, which would otherwise close the channel.
fn end_with_log<In: 'static, Out: 'static>(pipeline: Pipeline<'_, In, Out>) {
    let (address, mut quiet_until, mut unlogged) = (pipeline.local_addr(), Instant::ORIGIN, 0_u64);
    pipeline.tap(move |inbound| match inbound {
        Inbound::Event(Event::Error(error)) => {
            let now = Instant::now();
            if now < quiet_until {
                unlogged += 1;
            } else {
                quiet_until = now + LOG_INTERVAL;
                match std::mem::take(&mut unlogged) {
                    0 => tracing::warn!("UDP on {address}: {error}"),
                    more => {
                        tracing::warn!("UDP on {address}: {error} (after {more} unlogged errors)")
                    }
                }
            }
            None
        }
        Inbound::Event(event) => Some(event),
        Inbound::Message(_) => {
            tracing::debug!("UDP on {address}: no handler took a {}", std::any::type_name::<In>());
            None
        }
    });
}

impl<Out> Clone for Udp<Out> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), stages: self.stages.clone(), accepts: PhantomData }
    }
}

impl<Out> fmt::Debug for Udp<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Udp").field("group", &self.settings.group).finish_non_exhaustive()
    }
}
