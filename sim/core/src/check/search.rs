//! The search for an order of a history's calls, by Porcupine.
//!
//! Porcupine's own time limit and partial orders need real threads, and a real clock would make a
//! run depend on the machine. So the model given to it counts its steps, and keeps the trail.

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::history::{Model, Operation};

/// How many calls a complaint lists, of those that fit and of those that do not.
const SHOWN: usize = 6;

/// After this many tries the search takes a step of the run, or it could be taken for a hang.
const TRIES_PER_STEP: u64 = 4096;

struct Search<M: Model> {
    first: M,
    operations: Vec<Operation<M>>,
    /// How many of those have an answer.
    answered: usize,
    limit: u64,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    tries: u64,
    /// Each operation that fitted, with the entry of the one before it.
    trail: Vec<(usize, Option<usize>)>,
    /// The most answers that one order has explained, and its last entry.
    best: (usize, Option<usize>),
}

/// Where an order of operations has led. Only the state tells two of them apart.
#[derive(Clone, Debug)]
struct Node<M> {
    /// None at the start, which Porcupine must be able to make from nothing.
    state: Option<M>,
    /// The state before the last operation, if that has no answer.
    without_last: Option<M>,
    answered: usize,
    entry: Option<usize>,
}

#[derive(Clone)]
struct Step<M: Model>(Arc<Search<M>>, usize);

#[derive(Clone)]
struct Adapter<M>(PhantomData<M>);

/// The error is the report. `scope` says which calls these are.
pub(super) fn check<M: Model>(
    first: &M,
    operations: Vec<Operation<M>>,
    limit: u64,
    scope: &str,
) -> Result<(), String> {
    let answered = operations.iter().filter(|operation| operation.returned.is_some()).count();
    let (first, progress) = (first.clone(), Mutex::default());
    let search = Arc::new(Search { first, operations, answered, limit, progress });
    let history =
        search.operations.iter().enumerate().map(|(place, operation)| porcupine_rs::Operation::<
            Adapter<M>,
        > {
            client_id: None,
            call_time: operation.called.order,
            return_time: return_order(operation),
            op: Step(search.clone(), place),
            metadata: None,
        });
    if porcupine_rs::check_operations(&history.collect::<Vec<_>>()) {
        return Ok(());
    }
    let (count, unanswered) = (search.operations.len(), search.operations.len() - answered);
    let scope = format!("{count} calls{scope}, {unanswered} of them with no answer");
    if search.progress().tries > limit {
        return Err(format!(
            "the history is too hard to check\n{limit} steps (search_limit) did not settle {scope}.\n\
             Make fewer calls at once, or give the model a `key`."
        ));
    }
    let explanation = search.explain().unwrap_or_default();
    Err(format!("the history is not linearizable\nNo order fits {scope}.{explanation}"))
}

/// One with no answer can come after all others, which is as good as never.
fn return_order<M: Model>(operation: &Operation<M>) -> i64 {
    operation.returned.as_ref().map_or(i64::MAX, |(moment, _)| moment.order)
}

impl<M: Model> Search<M> {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state after an operation, if the model gives its answer.
    fn after(&self, state: &M, place: usize) -> Option<M> {
        let (Operation { input, returned, .. }, mut state) =
            (&self.operations[place], state.clone());
        let output = state.apply(input);
        returned.as_ref().is_none_or(|(_, told)| *told == output).then_some(state)
    }

    fn step(&self, node: &Node<M>, place: usize) -> Option<Node<M>> {
        if node.answered == self.answered {
            return Some(node.clone());
        }
        self.spend()?;
        let before = node.state.as_ref().unwrap_or(&self.first);
        let state = self.after(before, place)?;
        // An operation with no answer is worth placing only where it makes a difference. Without
        // these two rules, each would double the search.
        let is_answered = self.operations[place].returned.is_some();
        let overwrites = |without: &M| self.after(without, place).as_ref() == Some(&state);
        if (!is_answered && state == *before) || node.without_last.as_ref().is_some_and(overwrites)
        {
            return None;
        }
        let (answered, mut progress) = (node.answered + usize::from(is_answered), self.progress());
        let entry = Some(progress.trail.len());
        progress.trail.push((place, node.entry));
        if answered > progress.best.0 {
            progress.best = (answered, entry);
        }
        let without_last = (!is_answered).then(|| before.clone());
        Some(Node { state: Some(state), without_last, answered, entry })
    }

    /// Counts a try. Past the limit nothing fits, so the search soon ends.
    fn spend(&self) -> Option<()> {
        let mut progress = self.progress();
        progress.tries += 1;
        let tries = progress.tries;
        drop(progress);
        if tries.is_multiple_of(TRIES_PER_STEP) {
            tickwire::time::Instant::now();
        }
        (tries <= self.limit).then_some(())
    }

    /// The end of the order that explains the most answers, and why nothing can follow it.
    fn explain(&self) -> Result<String, fmt::Error> {
        let progress = std::mem::take(&mut *self.progress());
        let entries = std::iter::successors(progress.best.1, |entry| progress.trail[*entry].1);
        let mut order: Vec<_> = entries.map(|entry| progress.trail[entry].0).collect();
        order.reverse();
        let mut left: Vec<_> = self.operations.iter().map(Some).collect();
        let (mut state, mut text) = (self.first.clone(), String::new());
        for place in &order {
            state.apply(&self.operations[*place].input);
            left[*place] = None;
        }
        if !order.is_empty() {
            write!(text, "\nThe longest that does has {}, and ends:", order.len())?;
        }
        for place in &order[order.len().saturating_sub(SHOWN)..] {
            write!(text, "\n  {}", self.operations[*place])?;
        }
        write!(text, "\nThe state is then {state:?}, and one of these must come next:")?;
        let left = || left.iter().flatten().filter(|operation| operation.returned.is_some());
        let first_return = left().map(|operation| return_order(operation)).min();
        for next in left().filter(|next| Some(next.called.order) < first_return).take(SHOWN) {
            write!(text, "\n  {next}, but the model gives {:?}", state.clone().apply(&next.input))?;
        }
        Ok(text)
    }
}

impl<M: Model> porcupine_rs::Model for Adapter<M> {
    type State = Node<M>;
    type Op = Step<M>;
    type Metadata = ();

    fn init() -> Node<M> {
        Node { state: None, without_last: None, answered: 0, entry: None }
    }

    fn step(node: &Node<M>, Step(search, place): &Step<M>) -> (bool, Node<M>) {
        search.step(node, *place).map_or_else(|| (false, Self::init()), |next| (true, next))
    }
}

impl<M: Model> PartialEq for Node<M> {
    fn eq(&self, other: &Self) -> bool {
        self.state == other.state
    }
}

impl<M: Model> Eq for Node<M> {}

impl<M: Model> Hash for Node<M> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.state.hash(hasher);
    }
}

impl<M: Model> fmt::Debug for Step<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.operations[self.1].fmt(f)
    }
}
