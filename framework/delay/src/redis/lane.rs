//! The future that serves one queue. It has one call in flight, and what arrives meanwhile shares
//! the next, and so one sync of the server's log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tickwire::time::Instant;
use tickwire::{Result, sometimes};

use super::Shared;
use super::backlog::{Backlog, Run};
use super::connection::unexpected;
use super::hints::Subscription;
use super::script::{Answer, Answers, Batch};
use super::steps::{Step, whole_millis_up};
use crate::backend::Claimed;
use crate::remote::{Claim, Lane, closed};

/// The most claims in one call.
const MAX_CLAIMS: usize = 64;

/// Those in one call give up together, so their waits for the server must begin this close together.
const COHORT: Duration = Duration::from_millis(200);

/// Callers who have just been answered tend to call again, and if the first of them started a call,
/// the rest would need a second sync. So after a round trip that is slow beside the timer's tick, the
/// next call waits a moment for them.
const SLOW_TRIP: Duration = Duration::from_millis(2);
const GATHERING: Duration = Duration::from_micros(500);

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
    steps: Backlog,
    claims: VecDeque<Claim>,
    /// When to ask again on behalf of the claims.
    next_look: Instant,
    last_reply: Option<Instant>,
    /// How many more calls the last reply is likely to bring.
    expected: usize,
    subscription: Option<Subscription>,
}

pub(super) async fn serve(shared: Arc<Shared>, mut lane: Lane<Post>) {
    let base = shared.keys.base(&lane.queue);
    let (steps, claims, last_reply, expected, subscription) = Default::default();
    let next_look = Instant::now();
    let mut server =
        Server { shared, base, steps, claims, next_look, last_reply, expected, subscription };
    loop {
        server.receive(&mut lane);
        let is_looking = !server.claims.is_empty() && Instant::now() >= server.next_look;
        if is_looking || server.steps.oldest().is_some() {
            if let Some(end) = server.end_of_gathering() {
                lane.wait(end, |_| false).await;
                continue;
            }
            server.exchange(&lane).await;
        }
        let deadline = match (server.steps.oldest().is_none(), server.claims.is_empty()) {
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
                Post::Step(step) => {
                    self.count_in(step.since);
                    self.steps.push(step);
                }
                Post::Claim(claim) => {
                    self.count_in(claim.call.since);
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

    fn count_in(&mut self, since: Instant) {
        let is_reaction = self.last_reply.is_some_and(|last_reply| since >= last_reply);
        self.expected = self.expected.saturating_sub(is_reaction.into());
    }

    fn end_of_gathering(&self) -> Option<Instant> {
        let end = self.last_reply? + GATHERING;
        (self.expected > 0 && !self.steps.is_behind() && Instant::now() < end).then_some(end)
    }

    async fn exchange(&mut self, lane: &Lane<Post>) {
        // Time behind calls that the server has answered is not time spent waiting for the server.
        let oldest = self.steps.oldest().unwrap_or_else(Instant::now);
        let start = self.last_reply.map_or(oldest, |last_reply| oldest.max(last_reply));
        let latest = start + COHORT;
        let runs = self.steps.next_runs(latest);
        let mut batch = Batch::default();
        for run in &runs {
            batch.is_read = run[0].name == "list";
            batch.steps.word(run[0].name).number(run.iter().map(|step| step.items).sum::<usize>());
            run.iter().for_each(|step| _ = batch.steps.append(&step.fields));
        }
        let cohort = self.claims.iter().take_while(|claim| claim.call.since <= latest);
        let asking = if batch.is_read { 0 } else { cohort.take(MAX_CLAIMS).count() };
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

        let steps_since = runs.iter().flatten().map(|step| step.since);
        let claims_since = claims.iter().map(|claim| claim.call.since);
        let since = steps_since.chain(claims_since).fold(start, Instant::max);
        let script = &self.shared.script;
        let deadline = since + script.link.endpoint.timeout;
        let has_steps = !runs.is_empty();
        let is_wanted = || has_steps || (!lane.is_closing() && claims.iter().any(Claim::is_wanted));
        let sent = Instant::now();
        match script.call(&self.base, &batch, deadline, is_wanted).await {
            Ok(answers) => {
                let is_slow = sent.elapsed() >= SLOW_TRIP;
                self.expected = if is_slow { reactions(&runs, &answers) } else { 0 };
                self.distribute(answers, runs, claims, lane.is_closing());
            }
            Err(error) => {
                runs.into_iter().flatten().for_each(|step| _ = (step.then)(Err(error.clone())));
                claims.into_iter().for_each(|claim| claim.call.answer(Err(error.clone())));
            }
        }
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
                tasks.iter().for_each(|task| self.steps.push(Step::give_back(task)));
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
            if let Some(rest) = (step.then)(share) {
                self.steps.resume(rest);
            }
        }
    }
}

/// A put is followed by another, and a claim by a settlement of each task and another claim.
fn reactions(runs: &[Run], answers: &Answers) -> usize {
    let puts = runs.iter().filter(|run| run[0].name == "put").map(Vec::len);
    let served = answers.steps[runs.len()..].iter().filter(|claim| !claim.tasks.is_empty());
    puts.chain(served.map(|claim| claim.tasks.len() + 1)).sum()
}
