//! Asking for a change to a live pipeline.

use std::any::{Any, TypeId, type_name};
use std::fmt;

use super::splice::{Anchor, Change, Place};
use super::{AnyLink, Context, Handler, Link, Pipeline};
use crate::Result;
use crate::channel::Core;

/// A change to a live pipeline, for [`Context::edit`] or [`Channel::edit`](crate::Channel::edit).
/// Stages are found by the names given to [`Pipeline::named`].
///
/// An edit keeps the types at both of its ends, so that handles stay valid. One that does not, or
/// that names no stage, changes nothing and is an error. Bytes that a removed codec had not decoded
/// go on to whatever takes its place.
///
/// ```
/// # use tickwire::codec::{LengthField, Utf8};
/// # use tickwire::{Edit, Pipeline};
/// // From lines to length-prefixed text. The handlers above go on seeing strings.
/// Edit::replace("lines", |p: Pipeline| p.codec(LengthField::new(1 << 20)).convert(Utf8));
/// ```
#[must_use]
pub struct Edit(Change<dyn Stages + Send>);

/// A closure that adds stages, with its types hidden.
pub(crate) trait Stages {
    /// The link types that it starts from and ends at, each with its description.
    fn ends(&self) -> [(TypeId, String); 2];

    /// Builds the stages into `empty`, which has the type that it starts from.
    fn build(self: Box<Self>, core: &mut Core, empty: &mut dyn AnyLink) -> Result<()>;
}

/// Stands for the four types of a closure's pipelines.
type Ends<A, B, C, D> = fn(A, B) -> (C, D);

struct Typed<F, Types>(F, std::marker::PhantomData<Types>);

impl<F, A: 'static, B: 'static, C: 'static, D: 'static> Stages for Typed<F, Ends<A, B, C, D>>
where
    F: FnOnce(Pipeline<'_, A, B>) -> Pipeline<'_, C, D>,
{
    fn ends(&self) -> [(TypeId, String); 2] {
        [
            (TypeId::of::<Link<A, B>>(), describe_types::<A, B>()),
            (TypeId::of::<Link<C, D>>(), describe_types::<C, D>()),
        ]
    }

    fn build(self: Box<Self>, core: &mut Core, empty: &mut dyn AnyLink) -> Result<()> {
        empty.swap(&mut Link::build(core, |pipeline| _ = (self.0)(pipeline))?);
        Ok(())
    }
}

fn typed<F, A: Any, B: Any, C: Any, D: Any>(stages: F) -> Box<Typed<F, Ends<A, B, C, D>>>
where
    F: FnOnce(Pipeline<'_, A, B>) -> Pipeline<'_, C, D>,
{
    Box::new(Typed(stages, std::marker::PhantomData))
}

pub(super) fn describe_types<In, Out>() -> String {
    format!("{} in and {} out", type_name::<In>(), type_name::<Out>())
}

impl Edit {
    /// Removes a stage.
    pub fn remove(name: &'static str) -> Self {
        let stage = Anchor::Name(name);
        Self(Change { place: Place::Instead(stage, stage), stages: None })
    }

    /// Puts new stages in the place of one.
    pub fn replace<A: Any, B: Any, C: Any, D: Any>(
        name: &'static str,
        stages: impl FnOnce(Pipeline<'_, A, B>) -> Pipeline<'_, C, D> + Send + 'static,
    ) -> Self {
        Self::replace_range(name, name, stages)
    }

    /// Puts new stages in the place of `first`, `last` and all between.
    pub fn replace_range<A: Any, B: Any, C: Any, D: Any>(
        first: &'static str,
        last: &'static str,
        stages: impl FnOnce(Pipeline<'_, A, B>) -> Pipeline<'_, C, D> + Send + 'static,
    ) -> Self {
        let place = Place::Instead(Anchor::Name(first), Anchor::Name(last));
        Self(Change { place, stages: Some(typed(stages)) })
    }

    /// Adds stages on the socket's side of one.
    pub fn insert_below<In: Any, Out: Any>(
        name: &'static str,
        stages: impl FnOnce(Pipeline<'_, In, Out>) -> Pipeline<'_, In, Out> + Send + 'static,
    ) -> Self {
        Self(Change { place: Place::Below(Anchor::Name(name)), stages: Some(typed(stages)) })
    }

    /// Adds stages on the application's side of one.
    pub fn insert_above<In: Any, Out: Any>(
        name: &'static str,
        stages: impl FnOnce(Pipeline<'_, In, Out>) -> Pipeline<'_, In, Out> + Send + 'static,
    ) -> Self {
        Self(Change { place: Place::Above(Anchor::Name(name)), stages: Some(typed(stages)) })
    }

    /// Adds stages at the application's end.
    pub fn append<In: Any, Out: Any>(
        stages: impl FnOnce(Pipeline<'_, In, Out>) -> Pipeline<'_, In, Out> + Send + 'static,
    ) -> Self {
        let place = Place::Below(Anchor::Stage(super::StageId::TAIL));
        Self(Change { place, stages: Some(typed(stages)) })
    }
}

impl From<Edit> for Change<dyn Stages> {
    fn from(Edit(Change { place, stages }): Edit) -> Self {
        Self { place, stages: stages.map(|stages| stages as Box<dyn Stages>) }
    }
}

/// Edits are made in the order asked, and before a decoder hands over its next frame. One above this
/// handler keeps its place among the callback's forwards: a message forwarded after it meets the new
/// stages, and one forwarded before it the old.
///
/// An edit of this handler, or below it, waits until the stages from there up have returned, and
/// later edits wait behind it. So the callback's writes still pass the old stages.
impl<H: Handler> Context<'_, H> {
    /// Changes the pipeline. If the edit does not fit, the error callbacks are told.
    pub fn edit(&mut self, edit: Edit) {
        self.ask_for(edit.into());
    }

    /// Removes this handler.
    pub fn remove(&mut self) {
        let me = Anchor::Stage(self.seat.id);
        self.ask_for(Change { place: Place::Instead(me, me), stages: None });
    }

    /// Puts new stages in the place of this handler. What it forwards from now on meets them, so a
    /// handler that has told the protocol from a first message can hand that message over.
    pub fn replace(
        &mut self,
        stages: impl FnOnce(Pipeline<'_, H::In, H::Out>) -> Pipeline<'_, H::In, H::Out> + 'static,
    ) {
        let me = Anchor::Stage(self.seat.id);
        self.ask_for(Change { place: Place::Succeeding(me), stages: Some(typed(stages) as _) });
        self.remove();
    }
}

impl fmt::Debug for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edit").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestChannel;

    #[test]
    fn an_edit_keeps_its_place_among_the_forwards() {
        let mut channel = TestChannel::new(|p: Pipeline<u32>| {
            let p = p.on_read(|ctx, _| {
                let times_ten = |ctx: &mut Context<_>, number| {
                    ctx.forward(number * 10);
                    Ok(())
                };
                ctx.edit(Edit::insert_above("first", move |p: Pipeline<u32>| {
                    p.on_read(times_ten).named("ten")
                }));
                ctx.forward(1);
                ctx.forward(2);
                ctx.edit(Edit::remove("ten"));
                ctx.forward(3);
                Ok(())
            });
            p.named("first")
        });
        channel.receive(0);
        assert_eq!(channel.take_forwarded(), [10, 20, 3]);
    }

    #[test]
    fn a_message_forwarded_after_a_replacement_meets_it_under_the_old_name() {
        let mut channel = TestChannel::new(|p: Pipeline<u32>| {
            let sniffer = p.on_read(|ctx, first| {
                let add_first = move |ctx: &mut Context<_>, number| {
                    ctx.forward(number + first);
                    Ok(())
                };
                ctx.replace(move |p| p.on_read(add_first).named("protocol"));
                ctx.forward(first);
                Ok(())
            });
            sniffer.named("protocol")
        });
        channel.receive(100);
        channel.receive(1);
        let removal = channel.handle().edit(Edit::remove("protocol"));
        channel.receive(2);
        assert_eq!(channel.take_forwarded(), [200, 101, 2]);
        assert_eq!((removal.result(), channel.take_errors()), (Some(Ok(())), vec![]));
    }
}
