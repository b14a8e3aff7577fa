//! What the store may hold, given what it has been asked and what it has answered. It outlives crashes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use tickwire::bytes::Bytes;

#[derive(Default)]
pub(super) struct Oracle {
    /// By queue and id.
    tasks: BTreeMap<(String, String), Belief>,
    bodies_made: u64,
    pub(super) phase: Phase,
    /// The sum of the clock's steps back.
    pub(super) stepped_back: Duration,
    pub(super) is_draining: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Opening,
    Serving,
    Closing,
}

#[derive(Debug, Default)]
struct Belief {
    acknowledged: Holding,
    /// After a change that was asked for and not acknowledged.
    possible: Option<Holding>,
}

/// All that there is under one id.
#[derive(Clone, Debug, Default)]
pub(super) struct Holding {
    pub(super) pending: Option<Pending>,
    /// Their bodies, oldest first.
    pub(super) dead: Vec<Bytes>,
}

#[derive(Clone, Debug)]
pub(super) struct Pending {
    /// No two tasks have the same.
    pub(super) body: Bytes,
    /// Unless the store chose it.
    pub(super) due: Option<SystemTime>,
    /// There can have been more: a claim is not acknowledged as durable.
    pub(super) attempts: u32,
}

impl Oracle {
    /// Bodies sort in the order made. Some span several sectors, and some have a sector of zeros.
    pub(super) fn fresh_body(&mut self, padding: usize) -> Bytes {
        self.bodies_made += 1;
        let mut body = format!("{:06}", self.bodies_made).into_bytes();
        body.resize(body.len() + padding, self.bodies_made as u8 % 4);
        body.into()
    }

    pub(super) fn holding(&mut self, queue: &str, id: &str) -> Holding {
        let belief = self.belief(queue, id);
        assert!(belief.possible.is_none(), "the test must first find out about {id}");
        belief.acknowledged.clone()
    }

    /// A change is about to be asked for.
    pub(super) fn intend(&mut self, queue: &str, id: &str, after: Holding) {
        self.belief(queue, id).possible = Some(after);
    }

    /// The store has answered that it made the change, or that it did not.
    pub(super) fn conclude(&mut self, queue: &str, id: &str, is_made: bool) {
        let belief = self.belief(queue, id);
        if let Some(after) = belief.possible.take().filter(|_| is_made) {
            belief.acknowledged = after;
        }
    }

    /// The store has listed this. Like any answer, that must hold through later crashes.
    pub(super) fn audit(&mut self, queue: &str, id: &str, found: Holding) {
        let belief = self.belief(queue, id);
        let mut allowed = std::slice::from_ref(&belief.acknowledged).iter().chain(&belief.possible);
        let Some(matched) = allowed.find(|allowed| allowed.admits(&found)) else {
            panic!("{id} of {queue} is\n{found:?}\nbut should be\n{belief:?}");
        };
        let attempts = matched.pending.as_ref().map_or(0, |task| task.attempts);
        let pending = found.pending.map(|task| Pending { attempts, ..task });
        *belief = Belief { acknowledged: Holding { pending, ..found }, possible: None };
    }

    pub(super) fn expect_empty(&self) {
        for (name, Belief { acknowledged, possible }) in &self.tasks {
            let is_empty = acknowledged.admits(&Holding::default()) && possible.is_none();
            assert!(is_empty, "{name:?} was never finished: {acknowledged:?}");
        }
    }

    fn belief(&mut self, queue: &str, id: &str) -> &mut Belief {
        self.tasks.entry((queue.into(), id.into())).or_default()
    }
}

impl Holding {
    fn admits(&self, found: &Self) -> bool {
        self.dead == found.dead
            && match (&self.pending, &found.pending) {
                (Some(expected), Some(found)) => expected.admits(found),
                (expected, found) => expected.is_none() && found.is_none(),
            }
    }
}

impl Pending {
    pub(super) fn admits(&self, found: &Self) -> bool {
        self.body == found.body
            && (self.due.is_none() || self.due == found.due)
            && self.attempts <= found.attempts
    }
}
