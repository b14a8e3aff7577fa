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

use loom::model::Builder;
use loom::sync::atomic::{AtomicUsize, Ordering};

/// How often an execution may switch away from a thread that could go on.
const PREEMPTIONS: usize = 2;

/// A scenario with fewer executions than this gets one preemption more, at about ten times the cost.
const SMALL: usize = 4000;

/// The distinct logs of a scenario.
pub type Orders = BTreeSet<Vec<String>>;

/// Runs `scenario` once for each execution that loom finds, with up to two preemptions, or three if
/// it is small. `LOOM_MAX_PREEMPTIONS` sets one bound for all.
///
/// A lost wake-up leaves every thread blocked, which loom reports as a deadlock. A scenario can
/// start three threads, event loops included. It should note what it sees and assert nothing, since
/// a loop would contain the panic.
pub fn explore(scenario: impl Fn(&Log) + Clone + Send + Sync + 'static) -> Orders {
    let chosen = Builder::new().preemption_bound;
    let mut bound = chosen.unwrap_or(PREEMPTIONS);
    let mut logs = executions(bound, scenario.clone());
    if chosen.is_none() && logs.len() < SMALL {
        bound += 1;
        logs = executions(bound, scenario);
    }
    eprint!("[{} executions, {bound} preemptions] ", logs.len());
    logs.into_iter().collect()
}

fn executions(
    preemptions: usize,
    scenario: impl Fn(&Log) + Clone + Send + Sync + 'static,
) -> Vec<Vec<String>> {
    let mut model = Builder::new();
    model.preemption_bound = Some(preemptions);
    let logs = Arc::new(Mutex::new(Vec::new()));
    let found = logs.clone();
    tickwire::platform::enter(&backend::PLATFORM, || {
        model.check(move || {
            let (scenario, log) = (scenario.clone(), Log::default());
            let notes = log.notes.clone();
            backend::run(move || scenario(&log));
            found.lock().unwrap().push(std::mem::take(&mut *notes.lock().unwrap()));
        });
    });
    std::mem::take(&mut *logs.lock().unwrap())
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
