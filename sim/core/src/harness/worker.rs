//! A worker: the test binary started again, to run one test's seeds one at a time.
//!
//! Runs in one process meet on its locks and statics. A worker can also be blamed for its seed when
//! it dies, and replaced when it has leaked. Its standard input is a socket to the test.

use std::io::{self, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::thread::{self, JoinHandle};
use std::{env, fmt};

use serde::de::DeserializeOwned;

use super::TestName;
use super::service::{self, Request};

/// Says which of its test's sweeps a worker serves, counted from zero.
pub(super) const VARIABLE: &str = "TICKWIRE_WORKER";

/// How much of a worker's latest output is kept.
const KEPT_OUTPUT: usize = 8 << 10;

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
        match worker.listen() {
            Some(()) => Ok(worker),
            None => Err(format!(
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

    /// The first answer to a request. `None` means that the worker has died.
    pub(super) fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Option<T> {
        service::send(self.socket.get_ref(), request).ok()?;
        self.listen()
    }

    pub(super) fn listen<T: DeserializeOwned>(&mut self) -> Option<T> {
        service::receive(&mut self.socket)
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
