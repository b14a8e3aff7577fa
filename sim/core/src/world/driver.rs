//! Runs a world from its first thread to its last.

use super::choices::Record;
use super::host::HostId;
use super::threads::{Fiber, Turn};

use super::verdict::{Cause, Verdict};
use super::{Limits, World, logs, panics, with};

/// How to run.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) record: Record,
    pub(crate) limits: Limits,
    pub(crate) detail: Detail,
    /// Let a panic print itself, with its backtrace.
    pub(crate) loud: bool,
    /// No other thread of the process takes locks meanwhile.
    #[cfg_attr(not(glibc), expect(dead_code))]
    pub(crate) alone: bool,
}

/// How much is kept of a run. Each level adds to the one before, and none changes the run.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Detail {
    Digest,
    /// What was decided.
    Story,
    /// Every event.
    Trace,
    /// The line of source of each preemption, which takes a backtrace.
    Places,
}

/// Runs `test` as the main thread of the host "test". The calling OS thread must be a fresh one.
pub(crate) fn run(plan: Plan, test: impl FnOnce() -> tickwire::Result<()> + 'static) -> Verdict {
    panics::install_hook();
    #[cfg(glibc)]
    super::linux::prepare(&plan);
    let _logs = logs::capture();
    let mut world = World::new(&plan.record, plan.detail, plan.limits);
    world.panics.loud = plan.loud;
    #[cfg(interpose)]
    {
        world.futexes.alone = plan.alone;
    }
    world.add_host("test", None).expect("the first name is free");
    world.start_process(HostId::TEST, move || {
        let result = test();
        super::threads::watch::look();
        with(|world| match result.as_ref() {
            Ok(()) => world.end(None),
            Err(error) => world.fail(Cause::Error, format!("the test returned an error: {error}")),
        });
        Ok(())
    });
    let mut world = world.install(|| {
        take_turns();
        // What the hosts' functions captured may use the platform as it drops, so a thread does it.
        with(World::bury_mains);
        take_turns();
        with(World::abandon_threads);
    });
    world.verdict.take().expect("turns stop only at a verdict")
}

fn take_turns() {
    let mut suspended: Option<Box<Fiber>> = None;
    while let Some((mut fiber, killed)) = with(|world| world.next_turn(suspended.take())) {
        match fiber.resume(killed) {
            Turn::Suspended => suspended = Some(fiber),
            Turn::Finished | Turn::Abandoned => {
                with(World::retire_running);
                fiber.release();
            }
        }
    }
}
