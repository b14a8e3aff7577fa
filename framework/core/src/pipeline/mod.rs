//! Typed pipelines: the stages between a socket and the application.

mod backlog;
mod codec_stage;
mod context;
mod edit;
mod errands;
mod handler;
mod handler_stage;
mod leftover;
mod offload;
mod splice;
mod stage;

use std::any::Any;
use std::fmt;
use std::net::SocketAddr;

use bytes::Bytes;
#[cfg(feature = "tls")]
pub(crate) use codec_stage::write_encoded;
use codec_stage::{CodecStage, ConverterStage};
pub use context::Context;
pub use edit::Edit;
pub use handler::{Handler, OnRead, UserEvent};
use handler_stage::HandlerStage;
pub(crate) use splice::Edits;
pub(crate) use stage::{
    AnyLink, Command, Down, Entering, Event, Inbound, Link, Stage, StageId, Visit,
};

use crate::channel::Core;
use crate::codec::{Codec, Converter};
use crate::net::UnixPeer;
use crate::{Result, unwind};

/// A pipeline under construction, from the socket towards the application. So far it ends at a
/// point where `In` travels up and `Out` travels down.
///
/// Handlers keep those types; codecs and converters change them. A stage whose types do not meet
/// its neighbour's is a compile error:
///
/// ```compile_fail,E0271
/// # use tickwire::{Handler, Pipeline};
/// # struct Shout;
/// # impl Handler for Shout { type In = String; type Out = String; }
/// fn stages(p: Pipeline) {
///     p.handler(Shout); // expected `Bytes`, found `String`: a codec is missing
/// }
/// ```
///
/// ```
/// # use tickwire::{Handler, Pipeline, codec::Lines};
/// # struct Shout;
/// # impl Handler for Shout { type In = String; type Out = String; }
/// fn stages(p: Pipeline) -> Pipeline<String> {
///     p.codec(Lines::new(8192)).handler(Shout).named("shout")
/// }
/// ```
pub struct Pipeline<'a, In = Bytes, Out = In> {
    core: &'a mut Core,
    end: &'a mut Link<In, Out>,
    last: Option<StageId>,
}

impl<'a, In: 'static, Out: 'static> Pipeline<'a, In, Out> {
    /// Adds a handler.
    pub fn handler<H: Handler<In = In, Out = Out>>(self, handler: H) -> Self {
        let id = self.core.new_stage_id();
        self.attach(HandlerStage::new(id, handler))
    }

    /// Adds a handler that only reads, written as a closure.
    pub fn on_read(
        self,
        read: impl FnMut(&mut Context<OnRead<In, Out>>, In) -> Result<()> + 'static,
    ) -> Self {
        self.handler(OnRead(Box::new(read)))
    }

    /// Adds a converter, which changes each message's type.
    pub fn convert<C>(self, converter: C) -> Pipeline<'a, C::In, C::Out>
    where
        C: Converter<WireIn = In, WireOut = Out>,
    {
        let id = self.core.new_stage_id();
        self.attach(ConverterStage::new(id, converter))
    }

    /// Names the stage added last, for [`Edit`]s. A name that is taken is an error on the channel.
    pub fn named(self, name: &'static str) -> Self {
        self.core.name_stage(self.last, name);
        self
    }

    /// This end's address.
    pub fn local_addr(&self) -> SocketAddr {
        self.core.endpoints.local
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> SocketAddr {
        self.core.endpoints.peer
    }

    /// The path and the peer's user, if this is a Unix socket. Both of its addresses are then `0.0.0.0:0`.
    pub fn unix_peer(&self) -> Option<&UnixPeer> {
        self.core.endpoints.unix.as_deref()
    }

    pub(crate) fn core(&mut self) -> &mut Core {
        self.core
    }

    /// Shows whatever passes every stage to `tap`, which hands back the events to act on.
    pub(crate) fn tap(self, tap: impl FnMut(Inbound<In>) -> Option<Event> + 'static) {
        self.end.0 = Box::new(stage::Tap(tap));
    }

    /// Adds a stage of the framework's own, which keeps the types.
    #[cfg(feature = "tls")]
    pub(crate) fn stage<S: Stage<In, Out> + 'static>(
        self,
        make: impl FnOnce(&mut Core, StageId) -> S,
    ) -> Self {
        let id = self.core.new_stage_id();
        let stage = make(self.core, id);
        self.attach(stage)
    }

    fn attach<NextIn: 'static, NextOut: 'static>(
        self,
        stage: impl Stage<In, Out> + 'static,
    ) -> Pipeline<'a, NextIn, NextOut> {
        let last = Some(stage.id());
        self.end.0 = Box::new(stage);
        let next = self.end.next().and_then(|next| (next as &mut dyn Any).downcast_mut());
        Pipeline { core: self.core, end: next.expect("the stage leads on"), last }
    }
}

impl<'a> Pipeline<'a> {
    /// Adds a codec, which cuts the byte stream into messages.
    pub fn codec<C: Codec>(self, codec: C) -> Pipeline<'a, C::In, C::Out> {
        let id = self.core.new_stage_id();
        self.attach(CodecStage::new(id, codec))
    }
}

impl<In: 'static, Out: 'static> Link<In, Out> {
    /// The stages that a user's closure adds, or its panic.
    pub(crate) fn build(core: &mut Core, add: impl FnOnce(Pipeline<'_, In, Out>)) -> Result<Self> {
        let mut link = Self::default();
        unwind::contain("the closure that builds a pipeline", || {
            add(Pipeline { core, end: &mut link, last: None });
            Ok(())
        })?;
        Ok(link)
    }
}

impl<In, Out> fmt::Debug for Pipeline<'_, In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline({})", self.core.endpoints)
    }
}
