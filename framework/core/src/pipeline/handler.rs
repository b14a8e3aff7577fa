//! The trait that applications implement.

use std::any::{Any, type_name};
use std::fmt;

use super::Context;
use crate::{Error, Receipt, Result};

/// A stage of a pipeline that reacts to a channel's events. Implement the callbacks that you want.
///
/// A handler belongs to one channel and runs on its loop, one callback at a time, so it has
/// `&mut self` and need not be `Send`. It must not block. It sees [`added`](Self::added),
/// [`active`](Self::active), batches of [`read`](Self::read)s each ended by
/// [`read_complete`](Self::read_complete), [`inactive`](Self::inactive) and
/// [`removed`](Self::removed).
///
/// Messages, errors, user events and outbound operations are the handler's to keep or pass on, and
/// by default it passes them on. Every other callback is a notice that all handlers get, whatever
/// this one does. An error or a panic in any callback goes to [`error`](Self::error).
///
/// ```
/// use tickwire::{Context, Handler, Result};
///
/// struct Shout;
///
/// impl Handler for Shout {
///     type In = String;
///     type Out = String;
///
///     fn read(&mut self, ctx: &mut Context<Self>, line: String) -> Result<()> {
///         ctx.send(line.to_uppercase());
///         Ok(())
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait Handler: Sized + 'static {
    /// What it reads from the stage below, and forwards to the one above.
    type In: 'static;
    /// What it writes to the stage below, and is given by the one above.
    type Out: 'static;

    /// It has joined the pipeline.
    fn added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    /// The channel is connected. A handler that joins a live channel gets this too.
    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    /// A message has arrived.
    fn read(&mut self, ctx: &mut Context<Self>, message: Self::In) -> Result<()> {
        ctx.forward(message);
        Ok(())
    }

    /// The reads that arrived together are over. It follows only a batch in which this handler
    /// read something.
    fn read_complete(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    /// The channel has crossed a water mark of its [`ChannelLimits`](crate::ChannelLimits). Each
    /// change is told once, in order; [`Context::is_writable`] says how things stand now.
    fn writability_changed(&mut self, ctx: &mut Context<Self>, writable: bool) -> Result<()> {
        Ok(())
    }

    /// The peer will send no more. The channel closes once it owes nothing, unless a handler has
    /// called [`Context::keep_half_open`].
    fn input_closed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    /// The loop is shutting down. The channel closes once it owes nothing.
    fn shutting_down(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    /// A stage below, or a [`Channel`](crate::Channel) handle, has fired an event.
    fn user_event(&mut self, ctx: &mut Context<Self>, event: UserEvent) -> Result<()> {
        ctx.forward_event(event);
        Ok(())
    }

    /// Something has failed: this handler, a stage below, the socket, or a write that nobody
    /// watches. Return `Ok` to take the error, or an error to pass up. One that no handler takes
    /// is logged, and closes the channel.
    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        Err(error)
    }

    /// The channel has closed.
    fn inactive(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    /// It has left the pipeline, after a close or by an edit. This is its last callback.
    fn removed(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        Ok(())
    }

    /// A stage above, or a handle, has written a message.
    fn write(
        &mut self,
        ctx: &mut Context<Self>,
        message: Self::Out,
        receipt: Receipt,
    ) -> Result<()> {
        ctx.write_with(message, receipt);
        Ok(())
    }

    /// A stage above, or a handle, has flushed.
    fn flush(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.flush();
        Ok(())
    }

    /// The output is being shut. This is the last chance to write.
    fn shutdown_output(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.shutdown_output();
        Ok(())
    }

    /// The channel is being closed. This is the last chance to write. A handler can pass the close
    /// on later, but not past the [`drain_timeout`](crate::ChannelLimits::drain_timeout).
    fn close(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.close();
        Ok(())
    }
}

/// A value of any type that travels up a pipeline beside its messages.
pub struct UserEvent {
    value: Box<dyn Any + Send>,
    type_name: &'static str,
}

impl UserEvent {
    /// Wraps `value`.
    pub fn new<E: Any + Send>(value: E) -> Self {
        Self { value: Box::new(value), type_name: type_name::<E>() }
    }

    /// The value, if it is an `E`.
    pub fn downcast_ref<E: Any>(&self) -> Option<&E> {
        self.value.downcast_ref()
    }

    /// The value if it is an `E`, and otherwise the event back.
    pub fn downcast<E: Any>(self) -> Result<E, Self> {
        self.value.downcast().map(|value| *value).map_err(|value| Self { value, ..self })
    }

    /// The name of the value's type, for logs.
    pub fn type_name(&self) -> &'static str {
        self.type_name
    }
}

impl fmt::Debug for UserEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UserEvent({})", self.type_name)
    }
}

type ReadFn<In, Out> = dyn FnMut(&mut Context<OnRead<In, Out>>, In) -> Result<()>;

/// The handler that [`Pipeline::on_read`](super::Pipeline::on_read) makes of a closure.
pub struct OnRead<In: 'static, Out: 'static>(pub(super) Box<ReadFn<In, Out>>);

impl<In, Out> Handler for OnRead<In, Out> {
    type In = In;
    type Out = Out;

    fn read(&mut self, ctx: &mut Context<Self>, message: In) -> Result<()> {
        (self.0)(ctx, message)
    }
}

impl<In, Out> fmt::Debug for OnRead<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OnRead")
    }
}
