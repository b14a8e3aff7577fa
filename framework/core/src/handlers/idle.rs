//! Idle detection.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::silence::{Silence, look_at};
use crate::{Context, Handler, Result};

/// Fires an [`IdleEvent`] at the handlers above after each period in which no byte has moved. It
/// closes nothing.
///
/// The three periods are independent, and each is off until it is set. A zero period is an error on
/// the channel.
///
/// ```
/// # use std::time::Duration;
/// # use tickwire::{Pipeline, testing::TestChannel};
/// use tickwire::handlers::{Idle, IdleEvent, IdleKind};
///
/// let minute = Duration::from_secs(60);
/// let mut channel = TestChannel::new(|p: Pipeline| p.handler(Idle::new().reader(minute)));
/// channel.advance(minute);
/// let event = IdleEvent { kind: IdleKind::Reader, first: true };
/// assert_eq!(channel.take_events()[0].downcast_ref(), Some(&event));
/// ```
#[must_use]
pub struct Idle<In, Out = In> {
    /// In the order of [`KINDS`].
    silences: [Option<Silence>; 3],
    passes: PhantomData<fn(In, Out)>,
}

/// The user event of [`Idle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdleEvent {
    /// Which period has passed.
    pub kind: IdleKind,
    /// Whether it is the first of its kind since the last activity.
    pub first: bool,
}

/// The direction in which nothing has moved. Events that fall due together come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleKind {
    /// No byte has arrived.
    Reader,
    /// No byte has left.
    Writer,
    /// Neither.
    All,
}

const KINDS: [IdleKind; 3] = [IdleKind::Reader, IdleKind::Writer, IdleKind::All];

impl<In: 'static, Out: 'static> Idle<In, Out> {
    /// It watches nothing yet.
    pub fn new() -> Self {
        Self { silences: [None; 3], passes: PhantomData }
    }

    /// Fires [`IdleKind::Reader`] after each `period` in which no byte has arrived.
    pub fn reader(self, period: Duration) -> Self {
        self.with(IdleKind::Reader, period)
    }

    /// Fires [`IdleKind::Writer`] after each `period` in which no byte has left.
    pub fn writer(self, period: Duration) -> Self {
        self.with(IdleKind::Writer, period)
    }

    /// Fires [`IdleKind::All`] after each `period` in which no byte has moved either way.
    pub fn all(self, period: Duration) -> Self {
        self.with(IdleKind::All, period)
    }

    fn with(mut self, kind: IdleKind, period: Duration) -> Self {
        self.silences[kind as usize] = Some(Silence::new(period));
        self
    }

    fn look(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if !ctx.is_open() {
            return Ok(());
        }
        let activity = ctx.activity();
        for (kind, silence) in KINDS.into_iter().zip(&mut self.silences) {
            let last = match kind {
                IdleKind::Reader => activity.last_read,
                IdleKind::Writer => activity.last_write,
                IdleKind::All => activity.last_read.max(activity.last_write),
            };
            if let Some(silence) = silence
                && silence.has_rung(last)
            {
                ctx.fire(IdleEvent { kind, first: silence.rings == 1 });
            }
        }
        if let Some(due) = self.silences.iter().flatten().map(|silence| silence.due).min() {
            look_at(ctx, due, Self::look);
        }
        Ok(())
    }
}

impl<In: 'static, Out: 'static> Handler for Idle<In, Out> {
    type In = In;
    type Out = Out;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        self.silences.iter_mut().flatten().try_for_each(|s| s.start("an idle period"))?;
        self.look(ctx)
    }
}

impl<In: 'static, Out: 'static> Default for Idle<In, Out> {
    fn default() -> Self {
        Self::new()
    }
}

impl<In, Out> fmt::Debug for Idle<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [reader, writer, all] = self.silences.map(|silence| Some(silence?.period));
        let mut debug = f.debug_struct("Idle");
        debug.field("reader", &reader).field("writer", &writer).field("all", &all).finish()
    }
}
