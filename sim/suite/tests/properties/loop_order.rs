//! Random programs of execute, schedule, cancel, listen and complete, on a simulated loop and on a
//! model of one: a queue, and a sorted list of timers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use tickwire::time::Instant;
use tickwire::{Completer, ErrorKind, EventLoop, EventLoopGroup, ListenerId, Promise, thread};
use tickwire_sim::Simulation;

/// Promises and listeners are named by how many were made after them.
#[derive(Clone, Debug)]
enum Action {
    Execute(Body),
    Submit(Body),
    /// In microseconds, and never zero: a timer that is due at once has no set place among tasks.
    Schedule(u64, Body),
    Promise,
    Complete(usize),
    Abandon(usize),
    Cancel(usize),
    Listen(usize, Body),
    Unlisten(usize),
}

type Body = Vec<Action>;
type Outcome = Result<(), ErrorKind>;

/// Each action gets a number when it is taken, so two transcripts part at the first wrong order.
#[derive(Debug, PartialEq)]
enum Entry {
    Runs { action: usize, millisecond: u64 },
    Hears { action: usize, outcome: Outcome },
    Answer { action: usize, answer: bool },
}

fn named(back: usize, count: usize) -> Option<usize> {
    (0..count).rev().cycle().nth(back)
}

fn body(depth: u32) -> BoxedStrategy<Body> {
    let Some(depth) = depth.checked_sub(1) else { return Just(Vec::new()).boxed() };
    let (inner, name) = (body(depth), || 0..3usize);
    let delay = prop_oneof![(1..4u64).prop_map(|ms| ms * 1000), 1..3000u64, 1..200_000u64];
    let action = prop_oneof![
        2 => inner.clone().prop_map(Action::Execute),
        2 => inner.clone().prop_map(Action::Submit),
        4 => (delay, inner.clone()).prop_map(|(delay, body)| Action::Schedule(delay, body)),
        2 => Just(Action::Promise),
        2 => name().prop_map(Action::Complete),
        1 => name().prop_map(Action::Abandon),
        2 => (0..8usize).prop_map(Action::Cancel),
        6 => (name(), inner).prop_map(|(promise, body)| Action::Listen(promise, body)),
        1 => name().prop_map(Action::Unlisten),
    ];
    vec(action, 0..3 + 3 * depth as usize).boxed()
}

/// A program's state on the real loop. Its lock is held across every call, so a task or listener
/// that ran inside one would deadlock.
struct Real {
    event_loop: EventLoop,
    start: Instant,
    actions: usize,
    promises: Vec<(Promise<()>, Option<Completer<()>>)>,
    listeners: Vec<(usize, ListenerId)>,
    transcript: Vec<Entry>,
}

impl Real {
    fn perform(shared: &Arc<Mutex<Self>>, body: Body) {
        let mut this = shared.lock().unwrap();
        for action in body {
            this.actions += 1;
            if let Some(answer) = this.take(shared, action) {
                let action = this.actions;
                this.transcript.push(Entry::Answer { action, answer });
            }
        }
    }

    fn take(&mut self, shared: &Arc<Mutex<Self>>, step: Action) -> Option<bool> {
        let (shared, action, start, count) =
            (shared.clone(), self.actions, self.start, self.promises.len());
        let run = move |entry, body| {
            shared.lock().unwrap().transcript.push(entry);
            Self::perform(&shared, body);
        };
        let runs = move || Entry::Runs { action, millisecond: start.elapsed().as_millis() as u64 };
        match step {
            Action::Execute(body) => self.event_loop.execute(move || run(runs(), body)).unwrap(),
            Action::Submit(body) => {
                self.promises.push((self.event_loop.submit(move || run(runs(), body)), None));
            }
            Action::Schedule(delay, body) => {
                let (delay, task) = (Duration::from_micros(delay), move || run(runs(), body));
                self.promises.push((self.event_loop.schedule(delay, task), None));
            }
            Action::Promise => {
                let (completer, promise) = self.event_loop.promise();
                self.promises.push((promise, Some(completer)));
            }
            Action::Complete(back) => {
                return Some(self.promises[named(back, count)?].1.take()?.succeed(()));
            }
            Action::Abandon(back) => self.promises[named(back, count)?].1 = None,
            Action::Cancel(back) => return Some(self.promises[named(back, count)?].0.cancel()),
            Action::Listen(back, body) => {
                let promise = named(back, count)?;
                let listener = self.promises[promise].0.listen(move |result| {
                    run(Entry::Hears { action, outcome: result.map_err(|e| e.kind()) }, body);
                });
                self.listeners.push((promise, listener));
            }
            Action::Unlisten(back) => {
                let (promise, listener) = self.listeners[named(back, self.listeners.len())?];
                return Some(self.promises[promise].0.remove_listener(listener));
            }
        }
        None
    }
}

#[derive(Default)]
struct Model {
    millisecond: u64,
    actions: usize,
    queue: VecDeque<Job>,
    /// By deadline in microseconds, and then by action.
    timers: BTreeMap<(u64, usize), Job>,
    promises: Vec<ModelPromise>,
    /// Each with its promise and its action.
    listeners: Vec<(usize, usize)>,
    transcript: Vec<Entry>,
}

enum Job {
    Task { action: usize, body: Body, promise: Option<usize> },
    Notify(usize),
}

#[derive(Default)]
struct ModelPromise {
    outcome: Option<Outcome>,
    has_completer: bool,
    started: bool,
    listeners: BTreeMap<usize, Body>,
    notifying: bool,
}

impl Model {
    fn run(mut self, program: Body) -> Vec<Entry> {
        self.perform(program);
        loop {
            while let Some(job) = self.queue.pop_front() {
                self.run_job(job);
            }
            let Some((deadline, _)) = self.timers.keys().next() else { return self.transcript };
            self.millisecond = deadline.div_ceil(1000);
            let later = self.timers.split_off(&(self.millisecond * 1000 + 1, 0));
            for timer in std::mem::replace(&mut self.timers, later).into_values() {
                self.run_job(timer);
            }
        }
    }

    fn run_job(&mut self, job: Job) {
        match job {
            Job::Task { promise: Some(at), .. } if self.promises[at].outcome.is_some() => {}
            Job::Task { action, body, promise } => {
                promise.inspect(|&at| self.promises[at].started = true);
                self.transcript.push(Entry::Runs { action, millisecond: self.millisecond });
                self.perform(body);
                promise.map(|at| self.finish(at, Ok(())));
            }
            // A listener that is added while the last one runs takes a new place in the queue.
            Job::Notify(at) => loop {
                let promise = &mut self.promises[at];
                let (next, outcome) = (promise.listeners.pop_first(), promise.outcome.unwrap());
                let more = !promise.listeners.is_empty();
                promise.notifying = more;
                if let Some((action, body)) = next {
                    self.transcript.push(Entry::Hears { action, outcome });
                    self.perform(body);
                }
                if !more {
                    break;
                }
            },
        }
    }

    fn perform(&mut self, body: Body) {
        for action in body {
            self.actions += 1;
            if let Some(answer) = self.take(action) {
                self.transcript.push(Entry::Answer { action: self.actions, answer });
            }
        }
    }

    fn take(&mut self, step: Action) -> Option<bool> {
        let (action, count) = (self.actions, self.promises.len());
        match step {
            Action::Execute(body) => {
                self.queue.push_back(Job::Task { action, body, promise: None })
            }
            Action::Submit(body) => {
                self.promises.push(ModelPromise::default());
                self.queue.push_back(Job::Task { action, body, promise: Some(count) });
            }
            Action::Schedule(delay, body) => {
                self.promises.push(ModelPromise::default());
                let timer = Job::Task { action, body, promise: Some(count) };
                self.timers.insert((self.millisecond * 1000 + delay, action), timer);
            }
            Action::Promise => {
                self.promises.push(ModelPromise { has_completer: true, ..Default::default() });
            }
            Action::Complete(back) => return self.complete(named(back, count)?, Ok(())),
            Action::Abandon(back) => {
                _ = self.complete(named(back, count)?, Err(ErrorKind::Abandoned))
            }
            Action::Cancel(back) => {
                let at = named(back, count)?;
                return Some(
                    !self.promises[at].started && self.finish(at, Err(ErrorKind::Cancelled)),
                );
            }
            Action::Listen(back, body) => {
                let at = named(back, count)?;
                self.promises[at].listeners.insert(action, body);
                self.listeners.push((at, action));
                self.notify(at);
            }
            Action::Unlisten(back) => {
                let (at, listener) = self.listeners[named(back, self.listeners.len())?];
                return Some(self.promises[at].listeners.remove(&listener).is_some());
            }
        }
        None
    }

    fn complete(&mut self, at: usize, outcome: Outcome) -> Option<bool> {
        std::mem::take(&mut self.promises[at].has_completer).then(|| self.finish(at, outcome))
    }

    fn finish(&mut self, at: usize, outcome: Outcome) -> bool {
        let first = self.promises[at].outcome.is_none();
        self.promises[at].outcome.get_or_insert(outcome);
        self.notify(at);
        first
    }

    fn notify(&mut self, at: usize) {
        let promise = &mut self.promises[at];
        if promise.outcome.is_some() && !promise.listeners.is_empty() && !promise.notifying {
            promise.notifying = true;
            self.queue.push_back(Job::Notify(at));
        }
    }
}

fn simulate(program: Body, from_the_loop: bool, tasks_only: bool, seed: u64) -> Vec<Entry> {
    let simulation = Simulation::new(move |sim| {
        sim.exact(Duration::ZERO);
        let settings = EventLoopGroup::builder().threads(1);
        let group = if tasks_only { settings.tasks_only() } else { settings }.build()?;
        let (actions, promises, listeners, transcript) = Default::default();
        let (event_loop, start) = (group.next().clone(), Instant::now());
        let real = Real { event_loop, start, actions, promises, listeners, transcript };
        let real = Arc::new(Mutex::new(real));
        let (shared, program) = (real.clone(), program.clone());
        match from_the_loop {
            true => group.next().execute(move || Real::perform(&shared, program))?,
            false => Real::perform(&shared, program),
        }
        thread::sleep(Duration::from_secs(1));
        let mut real = real.lock().unwrap();
        // Listeners that are left hold the program's state, which holds them.
        for (promise, listener) in &real.listeners {
            real.promises[*promise].0.remove_listener(*listener);
        }
        Ok(std::mem::take(&mut real.transcript))
    });
    simulation.run(seed).unwrap()
}

proptest! {
    #![proptest_config(crate::cases(400))]

    #[test]
    fn tasks_timers_and_listeners_run_in_the_models_order(
        program in body(4),
        from_the_loop: bool,
        tasks_only: bool,
        seed: u64,
    ) {
        let expected = Model::default().run(program.clone());
        prop_assert_eq!(simulate(program, from_the_loop, tasks_only, seed), expected);
    }
}
