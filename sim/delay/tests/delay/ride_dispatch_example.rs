//! The `ride_dispatch` example, as a program.

#![cfg(unix)]

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tickwire::{EventLoopGroup, Result};
use tickwire_delay::{State, Store};

use crate::scratch::Scratch;

struct Dispatcher(Child, Lines<BufReader<ChildStdout>>);

impl Dispatcher {
    fn start(store: &Scratch, arguments: &str) -> Result<Self> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ride-dispatch-example"));
        command.arg(&store.path).args(["--every", "20"]).args(arguments.split(' '));
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Ok(Self(child, lines))
    }

    fn await_line(&mut self, text: &str) -> String {
        self.1
            .by_ref()
            .take(2000)
            .map(|line| line.unwrap())
            .find(|line| line.contains(text))
            .expect(text)
    }
}

/// It sends SIGKILL.
impl Drop for Dispatcher {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn orders_outlive_kill_9_and_are_dispatched_once() -> Result<()> {
    let store = Scratch::new();
    Dispatcher::start(&store, "--order ann --order bo")?.await_line("bo: search 3 finds no driver");

    let mut second = Dispatcher::start(&store, "--order ann")?;
    assert_eq!(second.await_line("ann"), "ann: ordered already");
    let search = second.await_line("bo: search");
    assert!(search.split(' ').nth(2).unwrap().parse::<u32>().unwrap() > 3, "{search}");
    drop(second);

    let mut third = Dispatcher::start(&store, "--driver kim --driver kim --driver kim")?;
    let mut rides = [(); 2].map(|()| third.await_line("drives"));
    rides.sort();
    assert_eq!(rides, ["ann: kim drives to the airport", "bo: kim drives to the airport"]);
    kill_process(Pid::from_child(&third.0), Signal::TERM).unwrap();
    assert!(third.0.wait()?.success() && third.1.next().is_none());

    let rides = Store::open(&EventLoopGroup::new(1)?, &store.path).wait()?.queue("rides")?;
    assert_eq!(rides.list(State::Waiting, None, 10).wait()?.tasks, []);
    Ok(())
}
