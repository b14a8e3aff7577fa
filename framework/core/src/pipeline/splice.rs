//! Carrying out a change to a live pipeline.
//!
//! A stage can be replaced only while it is off the stack. So each link, when its stages return,
//! makes the oldest edit if that lies at or above it, and otherwise leaves it for a link below.
//! Decoders stop meanwhile.

use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use super::edit::Stages;
use super::leftover::Leftover;
use super::{AnyLink, Down, Event, Link, StageId, Visit};
use crate::channel::{Core, Halt, Phase};
use crate::{Completer, Error, ErrorKind, Result};

/// A channel's names for its stages, and the edits that wait.
#[derive(Default)]
pub(crate) struct Edits {
    names: Vec<(&'static str, StageId)>,
    /// Offloaded stages, which may have messages on their way at any time.
    pinned: Vec<StageId>,
    waiting: VecDeque<(Change<dyn Stages>, Completer<()>)>,
    /// The callbacks of one edit can ask for the next, which must wait.
    busy: bool,
}

pub(crate) struct Change<S: ?Sized> {
    pub(super) place: Place<Anchor>,
    pub(super) stages: Option<Box<S>>,
}

#[derive(Clone, Copy)]
pub(super) enum Place<A> {
    Below(A),
    Above(A),
    /// Above a stage that is about to go, whose name is free from now on.
    Succeeding(A),
    Instead(A, A),
}

#[derive(Clone, Copy)]
pub(super) enum Anchor {
    Name(&'static str),
    Stage(StageId),
}

/// An edit on its way up to its place.
pub(crate) struct Splice {
    place: Place<StageId>,
    passed: Cell<Option<StageId>>,
    stages: Option<Box<dyn Stages>>,
    outcome: Option<Result<()>>,
}

/// The input that removed codecs had not handed on.
#[derive(Default)]
pub(crate) struct Undecoded {
    pub(super) bytes: BytesMut,
    pub(super) then_end: bool,
}

impl Undecoded {
    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty() && !self.then_end
    }

    pub(super) fn append(&mut self, later: Self) {
        self.bytes.unsplit(later.bytes);
        self.then_end |= later.then_end;
    }
}

fn misfit(message: String) -> Error {
    Error::new(ErrorKind::InvalidInput, message).context("cannot edit the pipeline")
}

impl Core {
    pub(crate) fn queue_edit(&mut self, change: Change<dyn Stages>, completer: Completer<()>) {
        self.extras().edits.waiting.push_back((change, completer));
        self.set_halt(Halt::Editing, true);
    }

    pub(super) fn pin_stage(&mut self, stage: StageId) {
        self.extras().edits.pinned.push(stage);
    }

    pub(super) fn name_stage(&mut self, stage: Option<StageId>, name: &'static str) {
        let names = &mut self.extras().edits.names;
        let problem = match stage {
            None => "follows no stage",
            Some(_) if names.iter().any(|(taken, _)| *taken == name) => "is taken",
            Some(stage) => return names.push((name, stage)),
        };
        self.report(Error::new(ErrorKind::InvalidInput, format!("the name {name:?} {problem}")));
    }
}

impl Edits {
    pub(crate) fn has_offloaded_stages(&self) -> bool {
        !self.pinned.is_empty()
    }

    /// Whether stages that are being built are for a live pipeline.
    #[cfg(feature = "tls")]
    pub(crate) fn is_busy(&self) -> bool {
        self.busy
    }

    fn locate(&self, place: Place<Anchor>) -> Result<Place<StageId>> {
        let find = |anchor| match anchor {
            Anchor::Stage(id) => Ok(id),
            Anchor::Name(name) => match self.names.iter().find(|(known, _)| *known == name) {
                Some((_, id)) => Ok(*id),
                None => Err(misfit(format!("no stage is named {name:?}"))),
            },
        };
        Ok(match place {
            Place::Below(stage) => Place::Below(find(stage)?),
            Place::Above(stage) => Place::Above(find(stage)?),
            Place::Succeeding(stage) => Place::Succeeding(find(stage)?),
            Place::Instead(first, last) => Place::Instead(find(first)?, find(last)?),
        })
    }
}

impl Splice {
    /// Whether the link that leads to `stage` is the place. Links are asked in order.
    pub(super) fn arrives_at(&self, stage: StageId) -> bool {
        match self.place {
            Place::Below(first) | Place::Instead(first, _) => first == stage,
            Place::Above(below) | Place::Succeeding(below) => {
                self.passed.replace(Some(stage)) == Some(below)
            }
        }
    }
}

impl<In: 'static, Out: 'static> Link<In, Out> {
    #[cold]
    pub(super) fn edit_from_here(&mut self, core: &mut Core, down: &mut dyn Down<Out>) {
        if !core.extras().edits.busy {
            self.make_edits(core, down, false);
        }
    }

    #[cold]
    pub(crate) fn edit_from_head(&mut self, core: &mut Core, down: &mut dyn Down<Out>) {
        self.make_edits(core, down, true);
    }

    fn make_edits(&mut self, core: &mut Core, down: &mut dyn Down<Out>, at_head: bool) {
        core.extras().edits.busy = true;
        while let Some((change, completer)) = core.extras().edits.waiting.pop_front() {
            // Undecoded bytes are held back until the last edit has been made.
            let more = !core.extras().edits.waiting.is_empty();
            core.set_halt(Halt::Editing, more);
            let Change { place, mut stages } = change;
            let outcome = match core.extras().edits.locate(place) {
                _ if core.phase == Phase::Closed => Some(Err(core.refusal())),
                Ok(place) => {
                    let mut splice =
                        Splice { place, passed: Cell::new(down.handler()), stages, outcome: None };
                    self.visit(core, down, &mut Visit::Splice(&mut splice));
                    stages = splice.stages;
                    splice.outcome
                }
                Err(error) => Some(Err(error)),
            };
            match outcome {
                Some(Err(error)) if !completer.is_watched() && core.phase != Phase::Closed => {
                    core.report(error);
                }
                Some(outcome) => _ = completer.complete(outcome),
                // A handler that had been removed asked to be removed.
                None if at_head => _ = completer.succeed(()),
                None => {
                    core.extras().edits.waiting.push_front((Change { place, stages }, completer));
                    break;
                }
            }
        }
        let edits = &mut core.extras().edits;
        edits.busy = false;
        let more = !edits.waiting.is_empty();
        core.set_halt(Halt::Editing, more);
    }

    pub(super) fn splice(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<Out>,
        splice: &mut Splice,
    ) {
        let last = match splice.place {
            Place::Instead(_, last) => Some(last),
            Place::Below(_) | Place::Above(_) => None,
            Place::Succeeding(old) => {
                core.extras().edits.names.retain(|(_, stage)| *stage != old);
                None
            }
        };
        splice.outcome = Some(self.replace_through(core, down, last, splice.stages.take()));
    }

    /// Puts `stages` in the place of those from here through `last`.
    fn replace_through(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<Out>,
        last: Option<StageId>,
        stages: Option<Box<dyn Stages>>,
    ) -> Result<()> {
        let mut doomed = Vec::new();
        let start = ((self as &dyn Any).type_id(), self.types());
        let rest = skip_through(self, last, |stage| doomed.push(stage))?;
        let end = ((&*rest as &dyn Any).type_id(), rest.types());
        let offered =
            stages.as_ref().map_or([start.clone(), start.clone()], |stages| stages.ends());
        for (side, needed, offered) in
            [("lower", &start, &offered[0]), ("upper", &end, &offered[1])]
        {
            if needed.0 != offered.0 {
                return Err(misfit(format!(
                    "its {side} end needs {}, not {}",
                    needed.1, offered.1
                )));
            }
        }

        if core.extras().edits.pinned.iter().any(|stage| doomed.contains(stage)) {
            return Err(misfit("offloaded stages cannot be removed as a whole".into()));
        }

        // The new stages may use the names of the old.
        let names = core.extras().edits.names.clone();
        core.extras().edits.names.retain(|(_, stage)| !doomed.contains(stage));
        let mut fresh = Self::default();
        if let Some(Err(error)) = stages.map(|stages| stages.build(core, &mut fresh)) {
            core.extras().edits.names = names;
            return Err(error);
        }

        let mut undecoded = Undecoded::default();
        if let Some(last) = last {
            self.visit(core, down, &mut Visit::Remove { last, undecoded: &mut undecoded });
        }
        tail_of(&mut fresh).swap(skip_through(self, last, drop)?);
        *self = fresh;
        self.event(core, down, Event::Start);
        self.take_over(core, down, undecoded)
    }

    fn take_over(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<Out>,
        input: Undecoded,
    ) -> Result<()> {
        if !input.is_empty()
            && !core.may_read()
            && let Some(link) = (self as &mut dyn Any).downcast_mut::<Link<Bytes, Bytes>>()
        {
            let (id, next) = (core.new_stage_id(), std::mem::take(link));
            link.0 = Box::new(Leftover { id, input, next });
            core.undecoded = true;
            return Ok(());
        }
        let count = input.bytes.len();
        if count > 0 {
            let mut bytes: Option<Bytes> = Some(input.bytes.freeze());
            let Some(message) = (&mut bytes as &mut dyn Any).downcast_mut().and_then(Option::take)
            else {
                let error = misfit(format!("no stage can take over {count} undecoded bytes"));
                core.close(Some(error.clone()));
                return Err(error);
            };
            self.read(core, down, message);
        }
        if input.then_end {
            self.event(core, down, Event::InputClosed);
        }
        Ok(())
    }
}

/// The link above `last`, or `link` itself. Each stage on the way is shown to `pass`.
fn skip_through(
    mut link: &mut dyn AnyLink,
    last: Option<StageId>,
    mut pass: impl FnMut(StageId),
) -> Result<&mut dyn AnyLink> {
    let Some(last) = last else { return Ok(link) };
    loop {
        let stage = link.id();
        pass(stage);
        link = link
            .next()
            .ok_or_else(|| misfit("the range's last stage is below its first".into()))?;
        if stage == last {
            return Ok(link);
        }
    }
}

fn tail_of(link: &mut dyn AnyLink) -> &mut dyn AnyLink {
    match link.id() {
        StageId::TAIL => link,
        _ => tail_of(link.next().expect("only the tail leads nowhere")),
    }
}
