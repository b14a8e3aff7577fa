//! A pipeline as a list of stages that call one another.

use std::collections::VecDeque;
use std::mem::take;

use super::{Action, Call, Change, Effects, NAMES, Script, Step};

/// Places count from the socket. Place `n` is the gap below stage `n`.
#[derive(Default)]
pub(super) struct Model {
    stages: Vec<Stage>,
    handlers: usize,
    edits: VecDeque<Change>,
    paused: bool,

    frames: VecDeque<u8>,
    unflushed: Vec<u32>,
    effects: Effects,
}

struct Stage {
    number: usize,
    name: Option<&'static str>,
    script: Script,
    has_read: bool,
    has_sent: bool,
}

impl Model {
    pub(super) fn new(scripts: &[Script]) -> Self {
        let mut model = Self::default();
        for (place, script) in scripts.iter().enumerate() {
            model.add(place, Some(NAMES[place]), script.clone());
        }
        model
    }

    pub(super) fn has_a_read_waiting(&self) -> bool {
        !self.frames.is_empty()
    }

    pub(super) fn take(&mut self, step: Step) -> Effects {
        let handle_has_sent = matches!(step, Step::Send(_));
        match step {
            Step::Receive(bytes) => self.frames.extend(bytes),
            Step::Send(message) => self.write(self.stages.len(), message),
            Step::Resume => self.paused = false,
            Step::Edit(change) => self.edits.push_back(change),
        }
        self.make_edits(0);
        while !self.paused
            && let Some(frame) = self.frames.pop_front()
        {
            self.read(0, frame.into());
        }
        (0..self.stages.len()).for_each(|stage| self.complete_reads(stage));
        if handle_has_sent {
            self.flush(self.stages.len());
        }
        (0..self.stages.len()).rev().for_each(|stage| self.flush_sends(stage));
        take(&mut self.effects)
    }

    fn read(&mut self, place: usize, message: u32) {
        self.make_edits(place);
        match self.stages.get_mut(place) {
            None => self.effects.reached_the_application.push(message),
            Some(stage) => {
                stage.has_read = true;
                self.effects.calls.push(Call::Read(stage.number, message));
                self.act(place, true, message);
            }
        }
        self.make_edits(place);
    }

    fn write(&mut self, place: usize, message: u32) {
        let Some(below) = place.checked_sub(1) else { return self.unflushed.push(message) };
        self.effects.calls.push(Call::Write(self.stages[below].number, message));
        self.act(below, false, message);
    }

    fn flush(&mut self, place: usize) {
        let passed = self.stages[..place].iter().rev();
        self.effects.calls.extend(passed.map(|stage| Call::Flush(stage.number)));
        self.effects.reached_the_peer.append(&mut self.unflushed);
    }

    fn act(&mut self, stage: usize, inbound: bool, message: u32) {
        for (action, message) in self.stages[stage].script.actions(inbound, message) {
            match action {
                Action::Forward => self.read(stage + 1, message),
                Action::Write => self.write(stage, message),
                Action::Send => {
                    self.stages[stage].has_sent = true;
                    self.write(stage, message);
                }
                Action::Flush => self.flush(stage),
                Action::Pause => self.paused = true,
                Action::Edit(change) => self.edits.push_back(change),
            }
        }
    }

    fn complete_reads(&mut self, stage: usize) {
        if take(&mut self.stages[stage].has_read) {
            self.effects.calls.push(Call::ReadComplete(self.stages[stage].number));
        }
    }

    fn flush_sends(&mut self, stage: usize) {
        if take(&mut self.stages[stage].has_sent) {
            self.flush(stage);
        }
    }

    /// Makes edits in the order asked, up to one that lies among the `running` stages.
    fn make_edits(&mut self, running: usize) {
        while let Some(change) = self.edits.pop_front() {
            let (Change::Remove(name)
            | Change::Replace(name, _)
            | Change::InsertBelow(name, _)
            | Change::InsertAbove(name, _)) = change;
            let Some(stage) = self.stages.iter().position(|stage| stage.name == Some(name)) else {
                self.effects.failed_edits += 1;
                continue;
            };
            let place = stage + usize::from(matches!(change, Change::InsertAbove(..)));
            match change {
                _ if place < running => return self.edits.push_front(change),
                Change::Remove(_) => self.remove(place),
                Change::Replace(name, script) => {
                    self.remove(place);
                    self.add(place, Some(name), script);
                }
                Change::InsertBelow(_, script) | Change::InsertAbove(_, script) => {
                    self.add(place, None, script);
                }
            }
        }
    }

    fn add(&mut self, place: usize, name: Option<&'static str>, script: Script) {
        self.handlers += 1;
        let stage = Stage { number: self.handlers, name, script, has_read: false, has_sent: false };
        self.stages.insert(place, stage);
        self.effects.calls.push(Call::Added(self.handlers));
    }

    fn remove(&mut self, stage: usize) {
        self.complete_reads(stage);
        self.effects.calls.push(Call::Removed(self.stages[stage].number));
        self.flush_sends(stage);
        self.stages.remove(stage);
    }
}
