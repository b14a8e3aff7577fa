//! The future that serves one queue. It has one call in flight, and what arrives meanwhile shares
//! the next, and so one sync of the server's log.

use std::collections::VecDeque;
use std::sync::Arc;

use tickwire::time::Instant;
use tickwire::{Result, sometimes};

use super::Shared;
use super::connection::unexpected;
use super::hints::Subscription;
use super::script::{Answer, Answers, Batch};
use super::steps::{MAX_BYTES, MAX_ITEMS, Step, whole_millis_up};
use crate::backend::Claimed;
use crate::remote::{Claim, Lane, closed};

/// The most claims in one call.
const MAX_CLAIMS: usize = 64;

pub(super) enum Post {
    Step(Step),
    Claim(Claim),
    /// A task may be due sooner than was known.
    Hint,
}

struct Server {
    shared: Arc<Shared>,
    /// What the queue's keys begin with, and the channel of its hints.
    base: String,
    steps: VecDeque<Step>,
    claims: VecDeque<Claim>,
    /// When to ask again on behalf of the claims.
    next_look: Instant,
    last_reply: Option<Instant>,
    subscription: Option<Subscription>,
}

/// Steps that go to the script as one.
type Run = Vec<Step>;

pub(super) async fn serve(shared: Arc<Shared>, mut lane: Lane<Post>) {
    let base = shared.keys.base(&lane.queue);
    let (steps, claims, last_reply, subscription) = Default::default();
    let next_look = Instant::now();
    let mut server = Server { shared, base, steps, claims, next_look, last_reply, subscription };
    loop {
        server.receive(&mut lane);
        let is_looking = !server.claims.is_empty() && Instant::now() >= server.next_look;
        if is_looking || !server.steps.is_empty() {
            server.exchange(&lane).await;
        }
        let deadline = match (server.steps.is_empty(), server.claims.is_empty()) {
            (false, _) => Instant::now(),
            (true, false) => server.next_look,
            (true, true) => match lane.rest() {
                Some(deadline) => deadline,
                None => return,
            },
        };
        lane.wait(deadline, |_| false).await;
    }
}

impl Server {
    fn receive(&mut self, lane: &mut Lane<Post>) {
        for post in lane.take() {
            match post {
                Post::Step(step) => self.steps.push_back(step),
                Post::Claim(claim) => {
                    lane.watch(&claim);
                    self.claims.push_back(claim);
                    self.next_look = Instant::now();
                }
                Post::Hint => self.next_look = Instant::now(),
            }
        }
        self.claims.retain(Claim::is_wanted);
        if lane.is_closing() {
            self.claims.drain(..).for_each(|claim| claim.call.answer(Err(closed())));
        }
    }

    async fn exchange(&mut self, lane: &Lane<Post>) {
        let runs = self.next_runs();
        let mut batch = Batch::default();
        for run in &runs {
            batch.is_read = run[0].name == "list";
            batch.steps.word(run[0].name).number(run.iter().map(|step| step.items).sum::<usize>());
            run.iter().for_each(|step| _ = batch.steps.append(&step.fields));
        }
        let asking = if batch.is_read { 0 } else { self.claims.len().min(MAX_CLAIMS) };
        let claims: Vec<_> = self.claims.drain(..asking).collect();
        for claim in &claims {
            batch
                .steps
                .word("claim")
                .word("1")
                .number(claim.max)
                .number(whole_millis_up(claim.lease));
        }
        batch.step_count = runs.len() + claims.len();

        // Time behind calls that the server has answered is not time spent waiting for the server.
        let since = runs.first().map_or_else(Instant::now, |run| run[0].since);
        let since = self.last_reply.map_or(since, |last_reply| since.max(last_reply));
        let script = &self.shared.script;
        let deadline = since + script.link.endpoint.timeout;
        let has_steps = !runs.is_empty();
        let is_wanted = || has_steps || (!lane.is_closing() && claims.iter().any(Claim::is_wanted));
        match script.call(&self.base, &batch, deadline, is_wanted).await {
            Ok(answers) => self.distribute(answers, runs, claims, lane.is_closing()),
            Err(error) => {
                runs.into_iter().flatten().for_each(|step| _ = (step.then)(Err(error.clone())));
                claims.into_iter().for_each(|claim| claim.call.answer(Err(error.clone())));
            }
        }
    }

    /// The steps for one call, in order. A listing has a call to itself.
    fn next_runs(&mut self) -> Vec<Run> {
        let (mut runs, mut items, mut bytes) = (Vec::<Run>::new(), 0, 0);
        while let Some(step) = self.steps.pop_front_if(|step| {
            let fits = items + step.items <= MAX_ITEMS && bytes + step.fields.size() <= MAX_BYTES;
            runs.is_empty() || (fits && step.name != "list" && runs[0][0].name != "list")
        }) {
            (items, bytes) = (items + step.items, bytes + step.fields.size());
            match runs.last_mut() {
                Some(run) if run[0].name == step.name && step.gives_verdicts() => run.push(step),
                _ => runs.push(vec![step]),
            }
        }
        runs
    }

    fn distribute(
        &mut self,
        answers: Answers,
        runs: Vec<Run>,
        claims: Vec<Claim>,
        is_closing: bool,
    ) {
        let Answers { token, next_due, steps } = answers;
        let (now, poll) = (Instant::now(), self.shared.poll);
        self.last_reply = Some(now);
        self.next_look = now + next_due.map_or(poll, |wait| wait.min(poll));
        let mut answers = steps.into_iter();
        for (run, answer) in runs.into_iter().zip(&mut answers) {
            self.answer_run(run, answer);
        }
        let mut unserved = Vec::new();
        for (claim, answer) in claims.into_iter().zip(answers) {
            let lease = |task: crate::Listed| Claimed {
                id: task.id,
                body: task.body,
                attempt: task.attempts,
                due: task.due,
                token,
            };
            let tasks: Vec<_> = answer.tasks.into_iter().map(lease).collect();
            if tasks.is_empty() {
                unserved.push(claim);
            } else if tasks.len() > claim.max {
                claim.call.answer(Err(unexpected()));
            } else if !is_closing && claim.call.completer.commit() {
                claim.call.answer(Ok(tasks));
            } else {
                sometimes!("a Redis claim is withdrawn while it is in flight");
                self.steps.extend(tasks.iter().map(Step::give_back));
                claim.call.answer(Err(closed()));
            }
        }
        unserved.into_iter().rev().for_each(|claim| self.claims.push_front(claim));
        if is_closing {
            self.next_look = now;
        } else if !self.claims.is_empty() && self.subscription.is_none() {
            self.subscription = Some(Subscription::start(&self.shared, &self.base));
        }
    }

    fn answer_run(&mut self, run: Run, mut answer: Answer) {
        let items: usize = run.iter().map(|step| step.items).sum();
        let is_whole = answer.outcome.len() == items;
        for step in run {
            let share: Result<Answer> = match step.gives_verdicts() {
                true if !is_whole => Err(unexpected()),
                true => {
                    Ok(Answer { outcome: answer.outcome.split_to(step.items), tasks: Vec::new() })
                }
                false => Ok(std::mem::take(&mut answer)),
            };
            match (step.then)(share) {
                // The rest of a put keeps its place before later calls.
                Some(rest) if rest.gives_verdicts() => self.steps.push_front(rest),
                rest => self.steps.extend(rest),
            }
        }
    }
}
