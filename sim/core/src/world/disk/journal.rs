//! The creates, renames and removals that no sync of a directory has stored yet.
//!
//! A power cut keeps or undoes each one whole. Those that touch one name keep their order, and
//! others need not, as on btrfs. A move between directories keeps its order with all, so that no
//! file is left in a directory that was never made.

use std::collections::VecDeque;
use std::ffi::OsString;

use super::Survivors;
use super::tree::{Node, Place};
use crate::world::choices::Choices;

/// Beyond this many, the oldest are stored.
const MOST_UNSYNCED: usize = 4096;

#[derive(Default)]
pub(super) struct Journal {
    changes: VecDeque<Change>,
    made: u64,
}

struct Change {
    number: u64,
    edits: Vec<(Entry, Option<Node>)>,
    /// What the trace calls it.
    what: String,
}

#[derive(PartialEq)]
struct Entry {
    directory: Node,
    name: OsString,
}

impl Change {
    fn touches(&self, directory: &Node) -> bool {
        self.edits.iter().any(|(entry, _)| entry.directory == *directory)
    }

    fn is_barrier(&self) -> bool {
        self.edits.iter().any(|(entry, _)| entry.directory != self.edits[0].0.directory)
    }

    fn store(&self) {
        for (Entry { directory, name }, node) in &self.edits {
            match node {
                Some(node) => directory.entries().stored.insert(name.clone(), node.clone()),
                None => directory.entries().stored.remove(name),
            };
        }
    }
}

impl Journal {
    /// Points each place at its node, or at none, in one step.
    pub(super) fn change(&mut self, edits: &[(&Place<'_>, Option<Node>)], what: String) {
        let edits = edits.iter().map(|(place, node)| {
            let (directory, name) = (place.directory().clone(), place.name.to_owned());
            match node {
                Some(node) => directory.entries().seen.insert(name.clone(), node.clone()),
                None => directory.entries().seen.remove(&name),
            };
            (Entry { directory, name }, node.clone())
        });
        self.changes.push_back(Change { number: self.made, edits: edits.collect(), what });
        self.made += 1;
        if self.changes.len() > MOST_UNSYNCED {
            self.changes.pop_front().inspect(Change::store);
        }
    }

    /// What a sync that begins now must store.
    pub(super) fn mark(&self) -> u64 {
        self.made
    }

    /// Stores the changes to `directory` from before `mark`, and those that they must follow.
    pub(super) fn store(&mut self, directory: &Node, mark: u64) {
        let wanted = |change: &Change| change.number < mark && change.touches(directory);
        let Some(last) = self.changes.iter().rposition(wanted) else { return };
        let barrier = self.changes.range(..=last).rfind(|it| it.is_barrier()).map(|it| it.number);
        self.changes.retain(|change| {
            let due = wanted(change) || Some(change.number) <= barrier;
            if due {
                change.store();
            }
            !due
        });
    }

    /// Stores some of the changes, and describes the rest.
    pub(super) fn crash(&mut self, choices: &mut Choices, loses_all: bool) -> Vec<String> {
        let survivors = Survivors::draw(choices, self.changes.len(), loses_all);
        let (mut undone, mut frozen, mut stopped) = (Vec::new(), Vec::new(), false);
        for (place, change) in self.changes.drain(..).enumerate() {
            let follows_undone = stopped
                || (change.is_barrier() && !undone.is_empty())
                || change.edits.iter().any(|(entry, _)| frozen.contains(entry));
            if survivors.keeps(choices, place) && !follows_undone {
                change.store();
            } else {
                stopped |= change.is_barrier();
                frozen.extend(change.edits.into_iter().map(|(entry, _)| entry));
                undone.push(change.what);
            }
        }
        undone
    }
}

// Until a move is stored, two directories can each hold the other, and would never be freed.
impl Drop for Journal {
    fn drop(&mut self) {
        self.changes.iter().for_each(Change::store);
    }
}
