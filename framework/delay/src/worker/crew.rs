//! What a worker's threads share: the order to stop, and the leases to renew.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tickwire::sync::{Condvar, Mutex};
use tickwire::{Promise, Result};

use crate::Delivery;
use crate::backend::Claimed;

#[derive(Default)]
pub(super) struct Crew {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    members: BTreeMap<usize, Hands>,
    joined: usize,
    /// Once it is stopping, why.
    ending: Option<Result<()>>,
}

#[derive(Default)]
struct Hands {
    /// Kept so that a stop can cancel it.
    claim: Option<Promise<Vec<Claimed>>>,
    /// The tasks that are not settled, the running one first.
    tasks: VecDeque<Arc<Delivery>>,
}

/// One thread's place in the crew, which it leaves when this is dropped.
pub(super) struct Member {
    pub(super) crew: Arc<Crew>,
    number: usize,
}

impl Crew {
    pub(super) fn join(self: &Arc<Self>) -> Member {
        let mut state = self.state.lock();
        let number = state.joined;
        state.joined += 1;
        state.members.insert(number, Hands::default());
        Member { crew: self.clone(), number }
    }

    /// Has every member finish. The first reason stands.
    pub(super) fn stop(&self, reason: Result<()>) {
        let mut state = self.state.lock();
        state.ending.get_or_insert(reason);
        let claims: Vec<_> = state.members.values_mut().filter_map(|it| it.claim.take()).collect();
        drop(state);
        self.changed.notify_all();
        claims.iter().for_each(|claim| _ = claim.cancel());
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.state.lock().ending.is_some()
    }

    /// Sleeps, unless the crew is told to stop.
    pub(super) fn rest(&self, time: Duration) {
        drop(self.changed.wait_timeout_while(self.state.lock(), time, |it| it.ending.is_none()));
    }

    /// Renews the members' leases until the last has left, and returns why they stopped.
    pub(super) fn keep(&self, lease: Duration) -> Result<()> {
        let mut renewals: Vec<Promise<()>> = Vec::new();
        loop {
            let is_staffed = |state: &mut State| !state.members.is_empty();
            let (state, _) =
                self.changed.wait_timeout_while(self.state.lock(), lease / 3, is_staffed);
            if state.members.is_empty() {
                return state.ending.clone().unwrap_or(Ok(()));
            }
            let held: Vec<_> = state.members.values().flat_map(|it| it.tasks.clone()).collect();
            drop(state);
            // A store that is not answering gets no more. A failure is left for the settlement to
            // report, since a renewal also fails when its task has just been settled.
            if renewals.iter().all(Promise::is_done) {
                renewals = held.iter().map(|task| task.renew(lease)).collect();
            }
        }
    }
}

impl Member {
    /// Waits for a claim, which a stop cancels.
    pub(super) fn await_claim(&self, claim: Promise<Vec<Claimed>>) -> Result<Vec<Claimed>> {
        self.hands(|hands| hands.claim = Some(claim.clone()));
        if self.crew.is_stopping() {
            claim.cancel();
        }
        let claimed = claim.wait();
        self.hands(|hands| hands.claim.take());
        claimed
    }

    /// Has these tasks' leases renewed, until each in turn is [let go](Self::let_go).
    pub(super) fn hold(&self, tasks: &[Arc<Delivery>]) {
        self.hands(|hands| hands.tasks.extend(tasks.iter().cloned()));
    }

    pub(super) fn let_go(&self) {
        self.hands(|hands| hands.tasks.pop_front());
    }

    fn hands<T>(&self, change: impl FnOnce(&mut Hands) -> T) -> T {
        change(self.crew.state.lock().members.entry(self.number).or_default())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _hands = self.crew.state.lock().members.remove(&self.number);
        self.crew.changed.notify_all();
    }
}
