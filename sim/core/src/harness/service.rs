//! What a [worker](super::worker) does for its test. They exchange lines of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Failure, Run, Simulation, Sweep, divergence};
use crate::Record;
use crate::world::driver::Detail;
use crate::world::threads;

/// Each abandoned thread keeps a stack mapped, and what lies on it.
const MOST_ABANDONED: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Runs a seed, and counts it if it passes. The answer is a [`Swept`].
    Sweep { seed: u64, twice: bool },
    /// The answer is the [`Sweep`] of the seeds that have passed.
    Totals,
    /// The answer is an [`Outcome`], with no timeline.
    Run(Record),
    /// The answer is an [`Outcome`].
    Trace(Record),
    /// Runs a failure for its report, and saves its views at this stem. The answer is an [`Outcome`].
    Explain(Record, PathBuf),
    /// The answers are a [`Shrunk`](super::shrink::Shrunk) for each gain, and then `None`.
    Shrink(Box<Failure>),
    /// Runs a kept failure. The answer is a [`Revisit`](super::regressions::Revisit).
    Revisit(Record),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Swept {
    Passed,
    /// It passed, and the worker has leaked enough to be replaced.
    WornOut,
    /// It failed, or its runs differed.
    Suspect(Vec<Outcome>),
}

/// What a worker says of one run.
#[derive(Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) digest: u64,
    pub(super) failure: Option<Failure>,
    pub(super) lead_up: u64,
    pub(super) timeline: String,
}

impl Outcome {
    pub(super) fn of(run: Run) -> Self {
        Self {
            digest: run.digest,
            failure: run.result.err(),
            lead_up: run.story.and_then(|story| story.lead_up).unwrap_or(0),
            timeline: run.trace.as_ref().map(divergence::timeline).unwrap_or_default(),
        }
    }

    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        (self.digest, self.failure.is_some()) == (other.digest, other.failure.is_some())
    }
}

pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

pub(super) fn receive<T: DeserializeOwned>(socket: &mut impl BufRead) -> Option<T> {
    serde_json::from_str(&socket.lines().next()?.ok()?).ok()
}

fn socket_to_test() -> io::Result<UnixStream> {
    io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from)
}

/// Whether this process has a worker's socket.
pub(super) fn is_connected() -> bool {
    socket_to_test().is_ok_and(|socket| socket.peer_addr().is_ok())
}

/// Answers until the test hangs up.
pub(super) fn serve(mut simulation: Simulation) -> ! {
    simulation.alone = true;
    let socket = socket_to_test().expect("a worker has a standard input");
    let (mut requests, mut totals) = (BufReader::new(&socket), Sweep::default());
    let mut answered = send(&socket, &());
    while answered.is_ok()
        && let Some(request) = receive(&mut requests)
    {
        answered = simulation.answer(request, &socket, &mut totals);
    }
    process::exit(0)
}

impl Simulation {
    fn answer(&self, request: Request, socket: &UnixStream, totals: &mut Sweep) -> io::Result<()> {
        let outcome = |record, detail| Outcome::of(self.execute(self.plan(record, detail)));
        match &request {
            Request::Sweep { seed, twice } => send(socket, &self.sweep_one(*seed, *twice, totals)),
            Request::Totals => send(socket, totals),
            Request::Run(record) => send(socket, &outcome(record, Detail::Digest)),
            Request::Trace(record) => send(socket, &outcome(record, Detail::Trace)),
            Request::Explain(record, stem) => {
                let mut run = self.execute(self.explanation(record));
                run.save_for_report(stem);
                run.trace = None;
                send(socket, &Outcome::of(run))
            }
            Request::Shrink(failure) => {
                // The test keeps the latest, in case a later attempt takes this process down.
                let last = self.shrink_with(failure, &mut |gain| drop(send(socket, &Some(gain))));
                send(socket, &Some(last))?;
                send(socket, &None::<()>)
            }
            Request::Revisit(record) => send(socket, &self.revisit(record)),
        }
    }

    fn sweep_one(&self, seed: u64, twice: bool, totals: &mut Sweep) -> Swept {
        let run = || self.execute(self.plan(&seed.into(), Detail::Digest));
        let first = run();
        let second = (twice && first.result.is_ok()).then(run);
        let agrees = |second: &Run| second.result.is_ok() && second.digest == first.digest;
        if first.result.is_err() || !second.as_ref().is_none_or(agrees) {
            return Swept::Suspect([first].into_iter().chain(second).map(Outcome::of).collect());
        }
        totals.count(seed, &first);
        if threads::abandoned() > MOST_ABANDONED { Swept::WornOut } else { Swept::Passed }
    }
}

impl Run {
    /// Saves the views, and has the failure say where they are, or why they are not.
    pub(super) fn save_for_report(&mut self, stem: &std::path::Path) -> String {
        let place = match self.save(stem) {
            Ok(page) => page.display().to_string(),
            Err(error) => format!("cannot write {}.html: {error}", stem.display()),
        };
        if let Err(failure) = &mut self.result {
            failure.timeline = Some(place.clone());
        }
        place
    }
}
