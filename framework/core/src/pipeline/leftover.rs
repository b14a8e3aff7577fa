//! The stage that keeps a removed codec's input until the channel may read again.

use bytes::Bytes;

use super::splice::Undecoded;
use super::{AnyLink, Down, Event, Link, Stage, StageId, Visit};
use crate::channel::Core;

/// Once it has handed that on, everything passes straight through.
pub(crate) struct Leftover {
    pub(super) id: StageId,
    pub(super) input: Undecoded,
    pub(super) next: Link<Bytes, Bytes>,
}

impl Leftover {
    fn hand_on(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>) {
        if !self.input.bytes.is_empty() && core.may_read() {
            self.next.read(core, down, std::mem::take(&mut self.input.bytes).freeze());
        }
        if self.input.then_end && core.may_read() {
            self.input.then_end = false;
            self.next.event(core, down, Event::InputClosed);
        }
        self.absorb_successors();
        core.undecoded |= !self.input.is_empty();
    }

    /// Takes the place of the leftovers that later edits have put right above this one, so that a
    /// protocol that keeps switching does not grow its pipeline. Their bytes arrived first.
    fn absorb_successors(&mut self) {
        while let Some(Self { input, next, .. }) = self.next.0.as_leftover() {
            let (mut input, next) = (std::mem::take(input), std::mem::take(next));
            input.append(std::mem::take(&mut self.input));
            (self.input, self.next) = (input, next);
        }
    }
}

impl Stage<Bytes, Bytes> for Leftover {
    fn read(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, bytes: Bytes) {
        if self.input.is_empty() {
            return self.next.read(core, down, bytes);
        }
        self.input.bytes.extend_from_slice(&bytes);
        self.hand_on(core, down);
    }

    fn event(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, event: Event) {
        match event {
            Event::InputClosed if !self.input.is_empty() => {
                self.input.then_end = true;
                self.hand_on(core, down);
            }
            event => self.next.event(core, down, event),
        }
    }

    fn visit(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, visit: &mut Visit<'_>) {
        match visit {
            Visit::Resume => self.hand_on(core, down),
            Visit::Discard(count) => **count += std::mem::take(&mut self.input.bytes).len(),
            _ => {}
        }
        self.next.visit(core, down, visit);
        if let Visit::Remove { undecoded, .. } = visit {
            undecoded.append(std::mem::take(&mut self.input));
        }
    }

    fn as_leftover(&mut self) -> Option<&mut Self> {
        Some(self)
    }

    fn id(&self) -> StageId {
        self.id
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        Some(&mut self.next)
    }
}
