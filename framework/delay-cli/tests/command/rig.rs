//! Running the binary on a store of its own.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tickwire::EventLoopGroup;
use tickwire_delay::{Queue, Store};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_tickwire-delay");

pub(crate) struct Rig {
    pub(crate) scratch: TempDir,
    pub(crate) store: PathBuf,
}

#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        Self { store: scratch.path().join("tasks"), scratch }
    }

    /// `arguments` are split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = bare();
        command.arg("--store").arg(&self.store).args(arguments.split(' ')).args(["--queue", "q"]);
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Ended {
        finish(&mut self.command(arguments), b"")
    }

    pub(crate) fn put(&self, input: impl AsRef<[u8]>) -> Ended {
        finish(&mut self.command("put"), input.as_ref())
    }

    /// The ids that `list` prints.
    pub(crate) fn listed(&self) -> Vec<String> {
        self.run("list").field("id")
    }

    /// The queue through the library, which holds the lock until it is dropped.
    pub(crate) fn open(&self) -> Queue {
        let group = EventLoopGroup::new(1).unwrap();
        Store::open(&group, &self.store).wait().unwrap().queue("q").unwrap()
    }
}

impl Ended {
    pub(crate) fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// What it printed, given that it succeeded with nothing to remark.
    #[track_caller]
    pub(crate) fn ok(&self) -> &str {
        assert!(self.code == Some(0) && self.stderr.is_empty(), "{self:?}");
        &self.stdout
    }

    /// Its message, given that it failed.
    #[track_caller]
    pub(crate) fn error(&self) -> &str {
        assert_eq!(self.code, Some(1), "{self:?}");
        self.stderr.trim_start_matches("tickwire-delay: ").trim_end()
    }

    #[track_caller]
    pub(crate) fn field(&self, name: &str) -> Vec<String> {
        self.ok().lines().map(|line| field(line, name)).collect()
    }
}

pub(crate) fn field(line: &str, name: &str) -> String {
    let value = &serde_json::from_str::<Value>(line).unwrap()[name];
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub(crate) fn bare() -> Command {
    let mut command = Command::new(BINARY);
    command.env_remove("TICKWIRE_DELAY_STORE");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub(crate) fn finish(command: &mut Command, input: &[u8]) -> Ended {
    Ended::of(start(command, input))
}

/// Starts it, and feeds it `input` for as long as it reads.
pub(crate) fn start(command: &mut Command, input: &[u8]) -> Child {
    let mut child = command.spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    child
}

/// Tasks that are due now, with the ids `0` and up.
pub(crate) fn numbered(count: usize) -> String {
    (0..count).map(|n| format!("{{\"id\":\"{n}\",\"body\":\"{n:0200}\"}}\n")).collect()
}
