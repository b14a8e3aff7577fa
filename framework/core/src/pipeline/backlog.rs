//! What a handler has asked for and must wait until its callback has returned.

use std::collections::VecDeque;

use super::edit::Stages;
use super::splice::Change;
use super::{Command, Down, Inbound, StageId};
use crate::channel::Core;
use crate::{Error, Receipt};

/// A backlog that has grown past this is freed once it is empty.
const KEEP_STEPS: usize = 8;

/// A handler's place in its pipeline.
pub(super) struct Seat<In, Out> {
    pub(super) id: StageId,
    pub(super) life: Life,
    /// It has read something in this batch.
    pub(super) has_read: bool,
    /// It has sent something in this batch.
    pub(super) has_sent: bool,
    #[expect(clippy::box_collection, reason = "most handlers never need one")]
    backlog: Option<Box<VecDeque<Step<In, Out>>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Life {
    New,
    Active,
    Inactive,
    Removed,
}

pub(super) enum Step<In, Out> {
    Up(Inbound<In>),
    Down(Operation<Out>),
    Edit(Box<Change<dyn Stages>>),
    /// An outbound callback has failed.
    Fail(Error),
}

pub(super) enum Operation<Out> {
    Write(Out, Receipt),
    Send(Out, Receipt),
    Command(Command),
}

impl<In, Out> Seat<In, Out> {
    pub(super) fn new(id: StageId) -> Self {
        Self { id, life: Life::New, has_read: false, has_sent: false, backlog: None }
    }

    #[cold]
    pub(super) fn defer(&mut self, step: Step<In, Out>) {
        self.backlog.get_or_insert_default().push_back(step);
    }

    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        self.backlog.as_ref().is_some_and(|steps| !steps.is_empty())
    }

    pub(super) fn next_step(&mut self) -> Option<Step<In, Out>> {
        let step = self.backlog.as_mut()?.pop_front();
        self.backlog.take_if(|steps| steps.is_empty() && steps.capacity() > KEEP_STEPS);
        step
    }

    #[inline(always)]
    pub(super) fn perform(
        &mut self,
        core: &mut Core,
        down: &mut dyn Down<Out>,
        operation: Operation<Out>,
    ) {
        match operation {
            Operation::Write(message, receipt) => down.write(core, message, receipt),
            Operation::Send(message, receipt) => {
                self.has_sent = true;
                core.note_send();
                down.write(core, message, receipt);
            }
            Operation::Command(Command::Close) if !core.begin_close(self.id) => {}
            Operation::Command(command) => down.command(core, command),
        }
    }
}
