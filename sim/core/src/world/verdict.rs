//! How a run ends.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::chaos::Family;
use super::choices::Story;
use super::host::HostId;
use super::tally::Tally;
use super::trace::Trace;
use super::{Time, World};

/// Why a run failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// A thread panicked, and the test did not expect it.
    Panic,
    /// The test, a host, or a client that nobody waited for returned an error.
    Error,
    /// An invariant, an `eventually` or the check of a history failed.
    Check,
    /// Every thread was waiting, and nothing was going to wake one.
    Deadlock,
    /// The run used up its simulated time.
    TimeLimit,
    /// The run used up its steps.
    StepLimit,
    /// The program did something that cannot be simulated.
    Unsupported,
    /// Two runs of one seed differed.
    Nondeterminism,
}

/// What one thread was doing when a run got stuck.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waiting {
    /// The thread's host.
    pub host: String,
    /// The thread's name.
    pub thread: String,
    /// Its state in words, such as "waits for a mutex at src/pool.rs:40:9".
    pub state: String,
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} {}", self.host, self.thread, self.state)
    }
}

pub(crate) struct Problem {
    pub(crate) cause: Cause,
    pub(crate) message: String,
    pub(crate) host: String,
    pub(crate) thread: String,
    pub(crate) waiting: Vec<Waiting>,
}

/// The run as it stood when it ended. Tearing the world down is no part of it.
pub(crate) struct Verdict {
    pub(crate) problem: Option<Problem>,
    pub(crate) elapsed: Duration,
    pub(crate) digest: u64,
    pub(crate) tally: Tally,
    pub(crate) story: Option<Box<Story>>,
    pub(crate) trace: Option<Box<Trace>>,
}

impl World {
    /// Ends the run, and blames the running thread.
    #[cold]
    pub(crate) fn fail(&mut self, cause: Cause, message: String) {
        let thread = self.running();
        let (host, thread) = (thread.host, thread.name.clone());
        self.fail_on(host, thread, cause, message);
    }

    #[cold]
    pub(crate) fn fail_on(&mut self, host: HostId, thread: String, cause: Cause, message: String) {
        let stuck = matches!(cause, Cause::Deadlock | Cause::TimeLimit | Cause::StepLimit);
        let waiting = if stuck { self.waiting_threads() } else { Vec::new() };
        let host = self.hosts[host].name.clone();
        self.end(Some(Problem { cause, message, host, thread, waiting }));
    }

    /// Ends a run in which nothing will happen before the time limit.
    #[cold]
    pub(super) fn fail_idle(&mut self, last_turn: Time) {
        let (cause, message) = if self.is_any_thread_due() {
            let limit = Duration::from_nanos(self.limits.time);
            self.now = self.limits.time;
            (
                Cause::TimeLimit,
                format!("still running after {limit:?} of simulated time (time_limit)"),
            )
        } else {
            self.now = last_turn;
            (Cause::Deadlock, "deadlock: every thread waits, and nothing will wake one".into())
        };
        self.fail_on(HostId::TEST, "main".into(), cause, message);
    }

    /// Ends the run, unless it has ended already, and kills every thread.
    pub(crate) fn end(&mut self, problem: Option<Problem>) {
        if self.verdict.is_some() {
            return;
        }
        let mut trace = self.tracer.trace.take();
        if let Some(trace) = &mut trace {
            trace.hosts = self.hosts.iter().map(|host| host.name.clone()).collect();
        }
        let (elapsed, digest) = (Duration::from_nanos(self.now), self.tracer.digest());
        let story = self.choices.take_story(self.storm.activity.total(), self.scheduler.steps);
        let mut tally = std::mem::take(&mut self.tally);
        if self.links.has_clogged {
            tally.feel(Family::Clog);
        }
        if self.links.has_throttled {
            tally.feel(Family::Bandwidth);
        }
        if self.hosts.iter().any(|host| host.has_run_out) {
            tally.feel(Family::Descriptors);
        }
        self.verdict = Some(Verdict { problem, elapsed, digest, tally, story, trace });
        self.agenda.clear();
        for host in HostId::all(self.hosts.len()) {
            self.kill_threads(host);
        }
    }
}
