//! What the stages of a pipeline have in common.
//!
//! Each stage owns the next one towards the application, and is lent the way back to the socket as
//! a [`Down`]. A stage calls the next only after its own callback has returned, and then lends
//! itself as part of that way. So no stage is ever re-entered, and the compiler checks it.

use std::any::Any;
use std::marker::PhantomData;
use std::num::NonZeroU32;

use super::UserEvent;
use super::leftover::Leftover;
use super::splice::{Splice, Undecoded};
use crate::channel::{Core, Halt, Receipt};
use crate::{Blame, Error, ErrorKind, Result, TlsFailure};

/// Names a stage within its channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StageId(NonZeroU32);

impl StageId {
    /// The end of the pipeline, above every stage of the user's.
    pub(crate) const TAIL: Self = Self(NonZeroU32::MAX);

    pub(crate) fn nth(count: u32) -> Self {
        Self(NonZeroU32::MIN.saturating_add(count % (u32::MAX - 1)))
    }
}

/// What travels towards the application.
pub(crate) enum Inbound<In> {
    Message(In),
    Event(Event),
}

pub(crate) enum Event {
    Start,
    Writability(bool),
    InputClosed,
    Shutdown,
    User(UserEvent),
    Error(Error),
    /// No handler sees this. It follows what went before it through any offloaded stages, and is
    /// called at the application's end.
    Marker(Box<dyn FnOnce(&mut Core) + Send>),
    Stop,
}

/// What travels towards the socket, other than a write.
#[derive(Clone, Copy)]
pub(crate) enum Command {
    Flush,
    /// The flush that ends a batch of sends. The socket puts off its system call until the stages
    /// have returned: the kernel wipes the processor's return stack, so depth there costs time.
    FlushBatch,
    Close,
    ShutdownOutput,
    /// The queue is past its high water mark. No handler sees this.
    Relieve,
    /// Bring the channel's activity up to date. No handler sees this.
    Probe,
    /// For a TLS stage that passes plain text so far. No handler sees this.
    #[cfg_attr(not(feature = "tls"), expect(dead_code))]
    StartTls,
    /// The peer has said in the stream that it has finished, so the socket need not wait to be told.
    /// No handler sees this.
    #[cfg_attr(not(feature = "tls"), expect(dead_code))]
    EndInput,
}

/// A write that enters at the last point where the pipeline accepts its type.
pub(crate) struct Entering<Out> {
    pub(crate) message: Out,
    pub(crate) receipt: Receipt,
    pub(crate) send: bool,
}

/// A walk up the stages that runs no callback on the way. Whoever serves it marks it `Done`.
pub(crate) enum Visit<'a> {
    /// Run a job's closure on its handler.
    Errand {
        stage: StageId,
        errand: &'a mut dyn Any,
        outcome: &'a mut Result<()>,
    },
    /// An `Option` of an [`Entering`] write, or of something for an offloaded stage.
    Offer(&'a mut dyn Any),
    Command {
        below: StageId,
        command: Command,
    },
    /// Decode what was held back.
    Resume,
    /// End the batch of reads on the way up, and flush what was sent on the way down.
    EndBatch,
    Splice(&'a mut Splice),
    /// Tell the stages up to `last` that they are removed, and collect their undecoded bytes.
    Remove {
        last: StageId,
        undecoded: &'a mut Undecoded,
    },
    /// Drop the bytes that decoders hold, and count them. A decoder that held any decodes no more.
    #[cfg_attr(not(feature = "tls"), expect(dead_code))]
    Discard(&'a mut usize),
    Done,
}

/// The way to the socket from some point.
pub(crate) trait Down<Out> {
    fn write(&mut self, core: &mut Core, message: Out, receipt: Receipt);

    fn command(&mut self, core: &mut Core, command: Command);

    /// Whether bytes can go straight into the core's queue.
    fn is_socket(&self) -> bool {
        false
    }

    /// The handler that the way starts at, if it starts at one.
    fn handler(&self) -> Option<StageId> {
        None
    }
}

/// A stage that receives `In` from below, and hands `Out` down.
pub(crate) trait Stage<In, Out> {
    fn read(&mut self, core: &mut Core, down: &mut dyn Down<Out>, message: In);

    fn event(&mut self, core: &mut Core, down: &mut dyn Down<Out>, event: Event);

    // The defaults are those of a tail.

    #[inline]
    fn visit(&mut self, core: &mut Core, down: &mut dyn Down<Out>, visit: &mut Visit<'_>) {
        if matches!(visit, Visit::EndBatch) && std::mem::take(&mut core.sent_from_tail) {
            down.command(core, Command::FlushBatch);
        }
    }

    fn id(&self) -> StageId {
        StageId::TAIL
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        None
    }

    fn as_leftover(&mut self) -> Option<&mut Leftover> {
        None
    }
}

/// The rest of a pipeline, from a point where `In` travels up and `Out` down.
pub(crate) struct Link<In, Out>(pub(super) Box<dyn Stage<In, Out>>);

/// A [`Link`] of any types.
pub(crate) trait AnyLink: Any {
    fn id(&self) -> StageId;

    fn next(&mut self) -> Option<&mut dyn AnyLink>;

    /// Exchanges the rest of two pipelines, which must have the same types here.
    fn swap(&mut self, other: &mut dyn AnyLink);

    fn types(&self) -> String;
}

impl<In: 'static, Out: 'static> Link<In, Out> {
    #[inline]
    pub(crate) fn read(&mut self, core: &mut Core, down: &mut dyn Down<Out>, message: In) {
        self.0.read(core, down, message);
        self.edit_if_asked(core, down);
    }

    pub(crate) fn event(&mut self, core: &mut Core, down: &mut dyn Down<Out>, event: Event) {
        self.0.event(core, down, event);
        self.edit_if_asked(core, down);
    }

    pub(crate) fn has_one_stage(&mut self) -> bool {
        self.0.next().is_some_and(|next| next.id() == StageId::TAIL)
    }

    #[inline]
    pub(crate) fn pass(&mut self, core: &mut Core, down: &mut dyn Down<Out>, input: Inbound<In>) {
        match input {
            Inbound::Message(message) => self.read(core, down, message),
            Inbound::Event(event) => self.event(core, down, event),
        }
    }

    #[inline]
    pub(crate) fn visit(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<Out>,
        visit: &mut Visit<'_>,
    ) {
        match visit {
            Visit::EndBatch | Visit::Resume => self.0.visit(core, down, visit),
            _ => self.visit_with_a_goal(core, down, visit),
        }
    }

    fn visit_with_a_goal(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<Out>,
        visit: &mut Visit<'_>,
    ) {
        match visit {
            Visit::Splice(splice) if splice.arrives_at(self.id()) => {
                self.splice(core, down, splice)
            }
            Visit::Command { below, command } if *below == self.id() => {
                down.command(core, *command)
            }
            _ => {
                self.0.visit(core, down, visit);
                match visit {
                    Visit::Offer(offer) => match offer.downcast_mut().and_then(Option::take) {
                        Some(write) => Self::enter(core, down, write),
                        None => return,
                    },
                    // The stage that asked for it has been removed since.
                    Visit::Command { command, .. } => down.command(core, *command),
                    _ => return,
                }
            }
        }
        *visit = Visit::Done;
    }

    fn enter(core: &mut Core, down: &mut dyn Down<Out>, write: Entering<Out>) {
        if write.send {
            core.note_send();
            core.sent_from_tail = true;
        }
        down.write(core, write.message, write.receipt);
    }

    #[inline]
    pub(super) fn edit_if_asked(&mut self, core: &mut Core, down: &mut dyn Down<Out>) {
        if core.is_halted_by(Halt::Editing) {
            self.edit_from_here(core, down);
        }
    }
}

impl<In: 'static, Out: 'static> Default for Link<In, Out> {
    fn default() -> Self {
        Self(Box::new(Tail(PhantomData)))
    }
}

impl<In: 'static, Out: 'static> AnyLink for Link<In, Out> {
    fn id(&self) -> StageId {
        self.0.id()
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        self.0.next()
    }

    fn swap(&mut self, other: &mut dyn AnyLink) {
        std::mem::swap(self, (other as &mut dyn Any).downcast_mut().expect("types were compared"));
    }

    fn types(&self) -> String {
        super::edit::describe_types::<In, Out>()
    }
}

/// Where whatever no handler took ends up.
struct Tail<In, Out>(PhantomData<fn(In) -> Out>);

impl<In, Out> Stage<In, Out> for Tail<In, Out> {
    fn read(&mut self, core: &mut Core, _: &mut dyn Down<Out>, _: In) {
        tracing::debug!(channel = %core.endpoints.id, "{}: no handler took a {}", core.endpoints, std::any::type_name::<In>());
    }

    fn event(&mut self, core: &mut Core, _: &mut dyn Down<Out>, event: Event) {
        match event {
            Event::InputClosed => core.end_input(),
            Event::Shutdown => core.begin_shutdown(),
            Event::Marker(arrived) => arrived(core),
            Event::Error(error) => {
                // Peers vanish all the time; anything else deserves a look.
                let lost = matches!(error.kind(), ErrorKind::Io(_)) && error.blame() == Blame::Peer;
                let ended = [ErrorKind::Closed, ErrorKind::Tls(TlsFailure::Truncated)];
                if lost || ended.contains(&error.kind()) {
                    tracing::info!(channel = %core.endpoints.id, "closing {}: {error}", core.endpoints);
                } else {
                    tracing::warn!(channel = %core.endpoints.id, "closing {}: {error}", core.endpoints);
                }
                core.close(Some(error));
            }
            Event::Start | Event::Writability(_) | Event::User(_) | Event::Stop => {}
        }
    }
}

/// A tail that first shows everything to a closure, which hands back the events to act on.
pub(super) struct Tap<F>(pub(super) F);

impl<In, Out, F: FnMut(Inbound<In>) -> Option<Event>> Stage<In, Out> for Tap<F> {
    fn read(&mut self, _: &mut Core, _: &mut dyn Down<Out>, message: In) {
        (self.0)(Inbound::Message(message));
    }

    fn event(&mut self, core: &mut Core, down: &mut dyn Down<Out>, event: Event) {
        if let Some(event) = (self.0)(Inbound::Event(event)) {
            Tail::<In, Out>(PhantomData).event(core, down, event);
        }
    }
}
