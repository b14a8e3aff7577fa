//! Runs Tickwire's own loops, promises and queues under loom, which tries their threads'
//! interleavings and the stale reads that the memory model allows.
//!
//! The crate is empty unless it is built with `--cfg loom`, as `ci/loom` does.

#![cfg(loom)]

mod backend;
mod clock;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use loom::sync::atomic::{AtomicUsize, Ordering};

/// How often one execution may switch away from a thread that could go on, unless
/// `LOOM_MAX_PREEMPTIONS` says otherwise.
const PREEMPTIONS: usize = 3;

/// The distinct logs of a scenario.
pub type Orders = BTreeSet<Vec<String>>;

/// Runs `scenario` once for each execution that loom finds.
///
/// A lost wake-up leaves every thread blocked, which loom reports as a deadlock. A scenario can
/// start three threads, event loops included. It should note what it sees and assert nothing, since
/// a loop would contain the panic.
pub fn explore(scenario: impl Fn(&Log) + Send + Sync + 'static) -> Orders {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS);
    let (scenario, orders) = (Arc::new(scenario), Arc::new(Mutex::new(Vec::new())));
    let found = orders.clone();
    tickwire::platform::enter(&backend::PLATFORM, || {
        model.check(move || {
            let (scenario, log) = (scenario.clone(), Log::default());
            let notes = log.notes.clone();
            backend::run(move || scenario(&log));
            found.lock().unwrap().push(std::mem::take(&mut *notes.lock().unwrap()));
        });
    });
    let orders = std::mem::take(&mut *orders.lock().unwrap());
    eprint!("{} executions ", orders.len());
    orders.into_iter().collect()
}

/// What the threads of one execution saw, in order.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// Has loom try notes in either order. It is relaxed, and loom does not see the lock below, so
    /// that taking notes adds no synchronisation that could hide a race.
    turn: Arc<AtomicUsize>,
    notes: Arc<Mutex<Vec<String>>>,
}

impl Log {
    /// Adds a note.
    pub fn note(&self, note: impl Display) {
        self.turn.fetch_add(1, Ordering::Relaxed);
        self.notes.lock().unwrap().push(note.to_string());
    }

    /// A task that adds a note.
    pub fn task(&self, note: &'static str) -> impl FnOnce() + Send + use<> {
        let log = self.clone();
        move || log.note(note)
    }
}
