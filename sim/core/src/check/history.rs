//! Recording what clients asked and were told, to check it against a model.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::search;
use crate::Sim;

/// How a service would behave if it took one call at a time. A value is one state of it.
pub trait Model: Clone + Debug + Eq + Hash + Send + Sync + 'static {
    /// What a client asks.
    type Input: Clone + Debug + Send + Sync;
    /// What it is told.
    type Output: Clone + Debug + PartialEq + Send + Sync;

    /// Carries out one call.
    fn apply(&mut self, input: &Self::Input) -> Self::Output;

    /// The part of the state that a call concerns, if no call concerns two. Each part's calls are
    /// then checked apart, which is far quicker.
    fn key(_input: &Self::Input) -> Option<String> {
        None
    }
}

/// The calls that clients have made, on any hosts and threads. Clones share them.
///
/// [`Sim::history`] makes one. It needs the feature `linearizability`.
#[derive(Clone, Debug)]
pub struct History<M: Model> {
    sim: Sim,
    first: M,
    search_limit: u64,
    log: Arc<Mutex<Log<M>>>,
}

/// A call in progress. If it is dropped, as after a timeout or by a crash, its outcome is unknown:
/// it may take effect at any later time, or never.
#[derive(Debug)]
#[must_use = "a dropped call has an unknown outcome"]
pub struct Call<M: Model> {
    history: History<M>,
    /// None for a killed thread's, which nobody hears.
    place: Option<usize>,
}

#[derive(Debug)]
struct Log<M: Model> {
    /// None for one that had no effect.
    operations: Vec<Option<Operation<M>>>,
    moments: i64,
}

#[derive(Clone, Debug)]
pub(super) struct Operation<M: Model> {
    pub(super) input: M::Input,
    pub(super) called: Moment,
    pub(super) returned: Option<(Moment, M::Output)>,
    caller: String,
}

/// Many things happen at one simulated time, so their order is kept too.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moment {
    pub(super) order: i64,
    at: Duration,
}

impl Sim {
    /// An empty history of a service whose state is now `first`.
    pub fn history<M: Model>(&self, first: M) -> History<M> {
        let log = Arc::new(Mutex::new(Log { operations: Vec::new(), moments: 0 }));
        History { sim: *self, first, search_limit: 1_000_000, log }
    }
}

impl<M: Model> History<M> {
    /// How many steps of the model a [`check`](Self::check) may try for each key. A million by
    /// default.
    #[must_use]
    pub fn search_limit(self, search_limit: u64) -> Self {
        Self { search_limit, ..self }
    }

    /// Notes that the calling thread is about to ask for `input`.
    #[track_caller]
    pub fn call(&self, input: M::Input) -> Call<M> {
        let place = self.note(format!("calls {input:?}")).map(|(called, caller)| {
            let operations = &mut self.log().operations;
            operations.push(Some(Operation { input, called, returned: None, caller }));
            operations.len() - 1
        });
        Call { history: self.clone(), place }
    }

    /// Fails the run unless the calls so far are linearizable: each takes effect at one instant
    /// between its start and its return, and the model, given them in that order, answers alike.
    ///
    /// A search that passes its [limit](Self::search_limit) fails the run too.
    #[track_caller]
    pub fn check(&self) {
        let operations = self.log().operations.clone();
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for operation in operations.into_iter().flatten() {
            parts.entry(M::key(&operation.input)).or_default().push(operation);
        }
        for (key, operations) in parts {
            let key = key.map(|key| format!(" on the key {key:?}")).unwrap_or_default();
            if let Err(complaint) = search::check(&self.first, operations, self.search_limit, &key)
            {
                return self.sim.fail_check(complaint);
            }
        }
    }

    /// Puts `text` in the timeline, and gives the moment and the thread, unless that is killed.
    #[track_caller]
    fn note(&self, text: String) -> Option<(Moment, String)> {
        self.sim.note(text);
        let caller = self.sim.ask(|world| {
            let thread = world.running();
            Ok((!thread.killed)
                .then(|| format!("{}/{}", world.hosts[thread.host].name, thread.name)))
        })?;
        let mut log = self.log();
        log.moments += 1;
        Some((Moment { order: log.moments, at: self.sim.elapsed() }, caller))
    }

    /// std's lock, since taking it must be no step of the run.
    fn log(&self) -> MutexGuard<'_, Log<M>> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<M: Model> Call<M> {
    /// Notes the answer.
    #[track_caller]
    pub fn returned(self, output: M::Output) {
        if let Some((place, (moment, _))) =
            self.place.zip(self.history.note(format!("is told {output:?}")))
            && let Some(operation) = &mut self.history.log().operations[place]
        {
            operation.returned = Some((moment, output));
        }
    }

    /// Notes that the call is certain to have had no effect, as when its connect was refused.
    #[track_caller]
    pub fn had_no_effect(self) {
        if let Some((place, _)) = self.place.zip(self.history.note("its call has no effect".into()))
        {
            self.history.log().operations[place] = None;
        }
    }
}

impl<M: Model> fmt::Display for Operation<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input, called, caller, .. } = self;
        let start = called.at.as_secs_f64();
        match &self.returned {
            Some((Moment { at, .. }, output)) => {
                let end = at.as_secs_f64();
                write!(f, "{start:.6} to {end:.6} s  {caller}  {input:?} -> {output:?}")
            }
            None => write!(f, "{start:.6} s onwards  {caller}  {input:?}, with no answer"),
        }
    }
}
