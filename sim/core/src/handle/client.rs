//! Hosts that run once and give a result.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use tickwire::platform::Wait;
use tickwire::{Error, ErrorKind, Result};

use super::Sim;
use crate::world::NEVER;
use crate::world::host::HostId;
use crate::world::threads::blocking;
use crate::world::verdict::Cause;

/// The result of a host that runs once. If this is dropped, an error of the host fails the run.
#[must_use = "the run ends when the test returns, so wait for the client"]
pub struct ClientHandle<T> {
    sim: Sim,
    host: HostId,
    result: Rc<Cell<Option<Result<T>>>>,
}

impl Sim {
    /// Adds a host that runs `main` once. Its process ends when `main` returns.
    #[track_caller]
    pub fn client<T: 'static>(
        &self,
        name: &str,
        main: impl FnOnce() -> Result<T> + 'static,
    ) -> ClientHandle<T> {
        let host = self.ask(|world| world.add_host(name, None));
        let result = Rc::new(Cell::new(None));
        let slot = Rc::downgrade(&result);
        let run = move || {
            let outcome = main();
            let Some(slot) = slot.upgrade() else { return outcome.map(drop) };
            slot.set(Some(outcome));
            Ok(())
        };
        self.ask(|world| {
            world.start_process(host, run);
            Ok(())
        });
        ClientHandle { sim: *self, host, result }
    }

    /// Blocks until the host's process has ended, by its own return or otherwise.
    #[track_caller]
    pub fn wait_for_exit(&self, host: &str) {
        wait_for_exit(self.ask(|world| world.names.host(host)), Wait::new("a host to exit"));
    }
}

fn wait_for_exit(host: HostId, wait: Wait) {
    let mut watched = None;
    blocking::wait_until(NEVER, wait, |world| {
        let host = &mut world.hosts[host];
        // It may have been restarted by the time that this thread runs.
        let ended = host.process.is_none()
            || *watched.get_or_insert(host.stats.starts) != host.stats.starts;
        if !ended {
            host.watchers.push(world.scheduler.running);
        }
        ended
    });
}

impl<T> ClientHandle<T> {
    /// Blocks until the client has ended, and gives what it returned, or an error if it was killed.
    #[track_caller]
    pub fn wait(self) -> Result<T> {
        let name = self.sim.ask(|world| Ok(world.hosts[self.host].name.clone()));
        wait_for_exit(self.host, Wait::new("a client to finish"));
        self.result.take().unwrap_or_else(|| {
            Err(Error::new(ErrorKind::Abandoned, format!("client {name} ended without a result")))
        })
    }

    /// Whether the client has ended.
    pub fn is_finished(&self) -> bool {
        self.sim.ask(|world| Ok(world.hosts[self.host].process.is_none()))
    }
}

impl<T> Drop for ClientHandle<T> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.result.take() {
            let message = format!("the host returned an error: {error}");
            self.sim.0.with(|world| {
                if !world.running().killed {
                    world.fail_on(self.host, "main".into(), Cause::Error, message);
                }
            });
        }
    }
}

impl<T> fmt::Debug for ClientHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientHandle").field("host", &self.host).finish_non_exhaustive()
    }
}
