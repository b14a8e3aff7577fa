//! A handler that writes down what it sees.

use std::fmt::{self, Debug};
use std::marker::PhantomData;

use tickwire::{Context, Error, Handler, Receipt, Result, UserEvent};

use crate::Transcript;
use crate::rig::Errand;

/// Notes each inbound event in a [`Transcript`], and passes everything on.
///
/// The lines are `active`, `read "text"`, `writable false`, `input_closed`, `shutting_down`,
/// `event u32`, `error FrameTooLong` and `inactive`.
pub struct Recorder<T> {
    transcript: Transcript,
    prefix: String,
    membership: bool,
    batches: bool,
    outbound: bool,
    takes_errors: bool,
    messages: PhantomData<fn(T)>,
}

impl<T> Recorder<T> {
    /// A recorder that adds to `transcript`.
    pub fn new(transcript: &Transcript) -> Self {
        let (prefix, membership, batches, outbound, takes_errors, messages) = Default::default();
        let transcript = transcript.clone();
        Self { transcript, prefix, membership, batches, outbound, takes_errors, messages }
    }

    /// Starts each line with `name: `.
    pub fn named(self, name: &str) -> Self {
        Self { prefix: format!("{name}: "), ..self }
    }

    /// Notes `added` and `removed` too.
    pub fn with_membership(self) -> Self {
        Self { membership: true, ..self }
    }

    /// Notes `read_complete` too. Where a batch ends depends on how the bytes were split.
    pub fn with_batches(self) -> Self {
        Self { batches: true, ..self }
    }

    /// Notes `write "text"`, `flush`, `shutdown_output` and `close` too.
    pub fn with_outbound(self) -> Self {
        Self { outbound: true, ..self }
    }

    /// Takes errors, so that they do not close the channel.
    pub fn taking_errors(self) -> Self {
        Self { takes_errors: true, ..self }
    }

    fn note(&self, wanted: bool, event: impl fmt::Display) -> Result<()> {
        if wanted {
            self.transcript.note(format_args!("{}{event}", self.prefix));
        }
        Ok(())
    }
}

impl<T: Debug + 'static> Handler for Recorder<T> {
    type In = T;
    type Out = T;

    fn added(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.note(self.membership, "added")
    }

    fn active(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.note(true, "active")
    }

    fn read(&mut self, ctx: &mut Context<Self>, message: T) -> Result<()> {
        self.note(true, format_args!("read {message:?}")).map(|()| ctx.forward(message))
    }

    fn read_complete(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.note(self.batches, "read_complete")
    }

    fn writability_changed(&mut self, _: &mut Context<Self>, writable: bool) -> Result<()> {
        self.note(true, format_args!("writable {writable}"))
    }

    fn input_closed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.note(true, "input_closed")
    }

    fn shutting_down(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.note(true, "shutting_down")
    }

    fn user_event(&mut self, ctx: &mut Context<Self>, event: UserEvent) -> Result<()> {
        let name = event.type_name().rsplit("::").next().unwrap_or_default();
        let wanted = event.downcast_ref::<Errand>().is_none();
        self.note(wanted, format_args!("event {name}")).map(|()| ctx.forward_event(event))
    }

    fn error(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        self.note(true, format_args!("error {:?}", error.kind()))?;
        if self.takes_errors { Ok(()) } else { Err(error) }
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.note(true, "inactive")
    }

    fn removed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.note(self.membership, "removed")
    }

    fn write(&mut self, ctx: &mut Context<Self>, message: T, receipt: Receipt) -> Result<()> {
        self.note(self.outbound, format_args!("write {message:?}"))
            .map(|()| ctx.write_with(message, receipt))
    }

    fn flush(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.note(self.outbound, "flush").map(|()| ctx.flush())
    }

    fn shutdown_output(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.note(self.outbound, "shutdown_output").map(|()| ctx.shutdown_output())
    }

    fn close(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.note(self.outbound, "close").map(|()| ctx.close())
    }
}

impl<T> Debug for Recorder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recorder").field(&self.prefix).finish()
    }
}
