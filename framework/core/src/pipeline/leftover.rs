//! The stage that keeps a removed codec's input until the channel may read again.

use bytes::Bytes;

use super::splice::Undecoded;
use super::{AnyLink, Down, Event, Link, Stage, StageId, Visit};
use crate::channel::Core;

/// Once it has handed that on, everything passes straight through.
pub(super) struct Leftover {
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
        core.undecoded |= !self.input.is_empty();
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
        if let Visit::Resume = visit {
            self.hand_on(core, down);
        }
        self.next.visit(core, down, visit);
        if let Visit::Remove { undecoded, .. } = visit {
            let Undecoded { bytes, then_end } = std::mem::take(&mut self.input);
            undecoded.bytes.unsplit(bytes);
            undecoded.then_end |= then_end;
        }
    }

    fn id(&self) -> StageId {
        self.id
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        Some(&mut self.next)
    }
}
