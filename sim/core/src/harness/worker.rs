//! A worker: the test binary started again, to run one test's seeds one at a time.
//!
//! Runs in one process meet on its locks and statics. A worker can also be blamed for its seed when
//! it dies, and replaced when it has leaked. Its standard input is a socket to the test.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{self, Child, Command};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{env, fmt};

use super::{Simulation, TestName, divergence};
use crate::world::choices::Feed;
use crate::world::driver::Plan;
use crate::world::{nanos, threads};

/// Says which of its test's sweeps a worker serves, counted from zero.
pub(super) const VARIABLE: &str = "TICKWIRE_WORKER";

/// Each abandoned thread keeps a stack mapped, and what lies on it.
const MOST_ABANDONED: usize = 1000;

/// How much of a worker's latest output is kept.
const KEPT_OUTPUT: usize = 8 << 10;

/// What a worker says of one run.
#[derive(Debug)]
pub(super) struct Reply {
    pub(super) digest: u64,
    pub(super) elapsed: Duration,
    /// Whether the worker has leaked enough to be replaced.
    pub(super) worn: bool,
    /// Empty if the run passed.
    pub(super) report: String,
    /// Empty unless the run was recorded.
    pub(super) timeline: String,
}

impl Reply {
    pub(super) fn passed(&self) -> bool {
        self.report.is_empty()
    }

    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        (self.digest, self.passed()) == (other.digest, other.passed())
    }

    fn encode(&self) -> String {
        let Self { digest, elapsed, worn, report, timeline } = self;
        let numbers =
            [*digest, nanos(*elapsed), (*worn).into(), report.len() as u64, timeline.len() as u64];
        format!("{}\n{report}{timeline}", numbers.map(|number| number.to_string()).join(" "))
    }

    fn decode(input: &mut impl BufRead) -> Option<Self> {
        let [digest, elapsed, worn, report, timeline] = read_numbers(input)?;
        let mut text = |length| io::read_to_string(input.by_ref().take(length)).ok();
        let elapsed = Duration::from_nanos(elapsed);
        Some(Self {
            digest,
            elapsed,
            worn: worn != 0,
            report: text(report)?,
            timeline: text(timeline)?,
        })
    }
}

fn read_numbers<const N: usize>(input: &mut impl BufRead) -> Option<[u64; N]> {
    let line = input.lines().next()?.ok()?;
    line.split(' ').map(|word| word.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn socket_to_test() -> io::Result<UnixStream> {
    io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from)
}

/// Whether this process has a worker's socket.
pub(super) fn is_connected() -> bool {
    socket_to_test().is_ok_and(|socket| socket.peer_addr().is_ok())
}

/// The worker's side: answers until the test hangs up.
pub(super) fn serve(simulation: &Simulation) -> ! {
    let mut socket = BufReader::new(socket_to_test().expect("a worker has a standard input"));
    let mut answer = "0\n".to_owned();
    while socket.get_mut().write_all(answer.as_bytes()).is_ok()
        && let Some([seed, recording]) = read_numbers(&mut socket)
    {
        let run = simulation
            .execute(Plan { alone: true, ..simulation.plan(Feed::Seed(seed), recording != 0) });
        let reply = Reply {
            digest: run.digest,
            elapsed: run.elapsed,
            worn: threads::abandoned() > MOST_ABANDONED,
            report: run.result.err().map(|failure| failure.to_string()).unwrap_or_default(),
            timeline: run.trace.as_ref().map(divergence::timeline).unwrap_or_default(),
        };
        answer = reply.encode();
    }
    process::exit(0)
}

/// The test's side.
pub(super) struct Worker {
    child: Child,
    socket: BufReader<UnixStream>,
    output: Option<JoinHandle<Vec<u8>>>,
}

/// How a worker ended, and the last that it printed.
pub(super) struct Remains {
    status: String,
    pub(super) output: String,
}

impl Worker {
    /// Starts a worker for the test's sweep of this number.
    pub(super) fn start(name: TestName, sweep: u32) -> Result<Self, String> {
        let mut worker = Self::spawn(name, sweep)
            .map_err(|error| format!("cannot start a worker process: {error}"))?;
        match read_numbers(&mut worker.socket) {
            Some([0]) => Ok(worker),
            _ => Err(format!(
                "the test {} was started again as a worker, and did not reach its sweep: {}",
                name.path(),
                worker.finish()
            )),
        }
    }

    fn spawn(name: TestName, sweep: u32) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let (printed, printing) = io::pipe()?;
        let child = Command::new(env::current_exe()?)
            .args([
                "--exact",
                &name.path(),
                "--include-ignored",
                "--nocapture",
                "--quiet",
                "--test-threads=1",
            ])
            .env(VARIABLE, sweep.to_string())
            .stdin(OwnedFd::from(theirs))
            .stdout(printing.try_clone()?)
            .stderr(printing)
            .spawn()?;
        let output = thread::Builder::new().spawn(move || tail(printed))?;
        Ok(Self { child, socket: BufReader::new(ours), output: Some(output) })
    }

    /// Runs a seed. `None` means that the worker has died.
    pub(super) fn run(&mut self, seed: u64, recording: bool) -> Option<Reply> {
        let request = format!("{seed} {}\n", u8::from(recording));
        self.socket.get_mut().write_all(request.as_bytes()).ok()?;
        Reply::decode(&mut self.socket)
    }

    /// Hangs up, and waits for the worker to exit.
    pub(super) fn finish(&mut self) -> Remains {
        let _ = self.socket.get_ref().shutdown(std::net::Shutdown::Both);
        let status =
            self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let output = self.output.take().and_then(|output| output.join().ok()).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        Remains {
            status,
            output: output.trim().trim_start_matches("running 1 test").trim().to_owned(),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.finish();
    }
}

fn tail(mut input: impl Read) -> Vec<u8> {
    let mut kept = Vec::new();
    while let Ok(1..) = input.by_ref().take(KEPT_OUTPUT as u64).read_to_end(&mut kept) {
        kept.drain(..kept.len().saturating_sub(KEPT_OUTPUT));
    }
    kept
}

impl fmt::Display for Remains {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "the process ended with {}", self.status)?;
        self.output.lines().try_for_each(|line| writeln!(f, "  {line}"))
    }
}
