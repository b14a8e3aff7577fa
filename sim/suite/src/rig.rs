//! Servers and channels that many tests start from.

use std::any::Any;
use std::marker::PhantomData;

use tickwire::{
    Channel, ChannelLimits, Client, Context, EventLoopGroup, Handler, Pipeline, Result, Server,
    UserEvent,
};

use crate::{LOOPBACK, Peer, PeerListener, Transcript};

/// Sends back each message.
pub fn echo<T: 'static>(p: Pipeline<'_, T>) -> Pipeline<'_, T> {
    p.on_read(|ctx, message| {
        ctx.send(message);
        Ok(())
    })
}

/// A server on loopback that sends back its bytes.
pub fn echo_server(group: &EventLoopGroup) -> Result<Server> {
    Server::builder(group).pipeline(echo).bind(LOOPBACK).wait()
}

/// Makes a connection to an echo server, and checks that it is served.
#[track_caller]
pub fn served(server: &Server) -> Result<Peer> {
    let peer = Peer::connect(server.local_addr())?;
    peer.send("ping\n")?;
    peer.expect("ping\n");
    Ok(peer)
}

/// One channel on a loop of its own, and the raw peer at its other end. Both have small buffers.
#[derive(Debug)]
pub struct Rig<Out> {
    /// The other end. It is dropped first, so that the group's shutdown does not wait for it.
    pub peer: Peer,
    /// The channel.
    pub channel: Channel<Out>,
    /// The transcript that the closure which built the pipeline was given.
    pub seen: Transcript,
    /// The channel's group, of one loop.
    pub group: EventLoopGroup,
}

/// A closure that builds the pipeline of a [`Rig`].
pub trait Stages<In, Out>:
    for<'a> Fn(Pipeline<'a>, &Transcript) -> Pipeline<'a, In, Out> + Send + Sync + 'static
{
}

impl<In, Out, F> Stages<In, Out> for F where
    F: for<'a> Fn(Pipeline<'a>, &Transcript) -> Pipeline<'a, In, Out> + Send + Sync + 'static
{
}

impl<Out: 'static> Rig<Out> {
    /// A channel that a server has accepted.
    pub fn accepted<In: 'static>(stages: impl Stages<In, Out>) -> Result<Self> {
        Self::accepted_with(ChannelLimits::default(), stages)
    }

    /// As [`accepted`](Self::accepted), with limits.
    pub fn accepted_with<In: 'static>(
        limits: ChannelLimits,
        stages: impl Stages<In, Out>,
    ) -> Result<Self> {
        let (group, seen, handles) =
            (EventLoopGroup::new(1)?, Transcript::new(), Transcript::default());
        let (theirs, sink) = (seen.clone(), handles.clone());
        let server = Server::builder(&group)
            .options(Peer::small_buffers())
            .limits(limits)
            .pipeline(move |p| stages(p, &theirs).handler(Top(sink.clone(), PhantomData)));
        let server = server.bind(LOOPBACK).wait()?;
        let peer = Peer::connect_with(server.local_addr(), &Peer::small_buffers())?;
        let channel = handles.next();
        server.close().wait()?;
        Ok(Self { peer, channel, seen, group })
    }

    /// A channel that a client has connected.
    pub fn connected<In: 'static>(stages: impl Stages<In, Out>) -> Result<Self> {
        let (group, seen) = (EventLoopGroup::new(1)?, Transcript::new());
        let listener = PeerListener::bind_with(LOOPBACK, &Peer::small_buffers())?;
        let theirs = seen.clone();
        let client = Client::builder(&group).options(Peer::small_buffers());
        let connect = client.pipeline(move |p| stages(p, &theirs)).connect(listener.address());
        Ok(Self { channel: connect.wait()?, peer: listener.accept()?, seen, group })
    }

    /// Runs `task` in a callback of an accepted channel's last handler, and waits for its value.
    #[track_caller]
    pub fn in_context<R: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Context<Top<Out>>) -> R + Send + 'static,
    ) -> R {
        let value = Transcript::default();
        let sink = value.clone();
        let task: Task<Top<Out>> = Box::new(move |ctx| sink.push(task(ctx)));
        self.channel.fire(Errand(Box::new(task)));
        value.next()
    }
}

/// Waits until the channel's loop has run what was queued before.
pub fn settle<T>(channel: &Channel<T>) -> Result<()> {
    channel.event_loop().submit(|| ()).wait()
}

/// The last handler of a [`Rig`]. It gives the test its handle and runs its errands.
#[derive(Debug)]
pub struct Top<In, Out = In>(Transcript<Channel<Out>>, PhantomData<In>);

/// The event that carries a [`Task`] to the top, which no [`Recorder`](crate::Recorder) notes.
pub(crate) struct Errand(Box<dyn Any + Send>);

type Task<H> = Box<dyn FnOnce(&mut Context<H>) + Send>;

impl<In: 'static, Out: 'static> Handler for Top<In, Out> {
    type In = In;
    type Out = Out;

    fn added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.0.push(ctx.channel());
        Ok(())
    }

    fn user_event(&mut self, ctx: &mut Context<Self>, event: UserEvent) -> Result<()> {
        if let Ok(Errand(task)) = event.downcast() {
            task.downcast::<Task<Self>>().expect("the pipeline reads what it writes")(ctx);
        }
        Ok(())
    }
}
