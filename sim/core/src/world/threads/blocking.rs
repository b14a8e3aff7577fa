//! What a simulated thread calls to give way, to wait, and to die.

use std::panic;

use tickwire::platform::Wait;

use super::fiber::{self, Turn};
use super::watch;
use crate::world::{NEVER, Time, World, with};

/// A killed thread that calls the platform this often is in a loop that it will never leave.
const PATIENCE: u32 = 10_000_000;

/// A wait counts as this many calls.
const WAIT_WEIGHT: u32 = 1000;

/// How many calls a killed thread may make to finish the poll of a future.
const REPRIEVE: u32 = 10_000;

/// The payload of the unwind that ends a killed thread.
struct Killed;

/// A point where another thread may run.
#[inline(always)]
pub(crate) fn preempt() {
    if with(World::preemptible_step) {
        give_way(true);
    }
}

/// The slow path of a step.
#[inline(never)]
pub(in crate::world) fn give_way(preemptible: bool) {
    let just_killed = is_killed_giving_way(preemptible);
    let must_die = |world: &mut World| match &mut world.running_mut().reprieve {
        None => just_killed,
        Some(calls) => {
            *calls = calls.saturating_sub(1);
            *calls == 0
        }
    };
    if with(|world| world.scheduler.dying && must_die(world)) {
        die();
    }
}

pub(in crate::world) fn set_polling(is_polling: bool) {
    let is_killed = with(|world| {
        world.running_mut().reprieve = is_polling.then_some(REPRIEVE);
        world.scheduler.dying
    });
    if is_killed {
        die();
    }
}

/// Switches if the schedule says so, and says whether the thread has just been killed.
#[inline(always)]
fn is_killed_giving_way(preemptible: bool) -> bool {
    if with(|world| world.scheduler.watch.mask != 0)
        && let Some(killed) = watch::at_step(preemptible)
    {
        return killed;
    }
    let (was_dying, switch, dying) = with(|world| {
        let was_dying = world.scheduler.dying;
        (was_dying, !was_dying && world.should_switch(preemptible), world.scheduler.dying)
    });
    if was_dying {
        linger(1);
        return false;
    }
    dying || (switch && suspend())
}

pub(in crate::world) fn yield_now() {
    preempt();
    let dying = with(|world| world.scheduler.dying);
    if dying {
        die();
    } else if !with(|world| world.is_unwinding() || world.scheduler.watch.is_looking) {
        with(|world| {
            world.scheduler.fall_behind();
            world.requeue_running();
        });
        if suspend() {
            die();
        }
    }
}

/// Switches away from a thread that is blocked or queued, and says whether it was killed since.
#[inline(always)]
pub(in crate::world) fn suspend() -> bool {
    fiber::leave(Turn::Suspended)
}

/// Blocks once, unless `ready` holds, until the thread is woken or `deadline` has passed. Says
/// whether the thread is killed, which the caller must act on.
#[inline(always)]
pub(in crate::world) fn block_unless(
    deadline: Time,
    wait: Wait,
    ready: impl FnOnce(&mut World) -> bool,
) -> bool {
    let verdict = with(|world| {
        if world.scheduler.dying {
            return Some(true);
        }
        if ready(world) || deadline <= world.now {
            return Some(false);
        }
        world.block(deadline, wait);
        None
    });
    verdict.unwrap_or_else(suspend)
}

/// Blocks until `done` holds or `deadline` has passed. Whoever makes it hold must wake the thread.
pub(crate) fn wait_until(deadline: Time, wait: Wait, mut done: impl FnMut(&mut World) -> bool) {
    let mut over = false;
    while !over {
        let killed = block_unless(deadline, wait, |world| {
            over = done(world) || deadline <= world.now;
            over
        });
        if killed {
            return die();
        }
    }
}

#[inline(always)]
pub(in crate::world) fn park(deadline: Time, wait: Wait) {
    if is_killed_parking(deadline, wait) {
        die();
    }
}

#[inline(always)]
fn is_killed_parking(deadline: Time, wait: Wait) -> bool {
    if with(World::step) {
        give_way(false);
    }
    let take_token = |world: &mut World| std::mem::take(&mut world.running_mut().unparked);
    let killed = block_unless(deadline, wait, take_token);
    if !killed {
        with(take_token);
    }
    killed
}

/// A killed thread's destructors need their locks, so it waits for the holder like any other.
pub(in crate::world) fn park_for_lock(wait: Wait) {
    if with(|world| world.scheduler.watch.is_looking) {
        watch::skip_turn();
    }
    if !with(|world| world.scheduler.dying) {
        if is_killed_parking(NEVER, wait) && with(|world| world.running().reprieve.is_none()) {
            die();
        }
        return;
    }
    with(|world| world.block(NEVER, wait));
    suspend();
}

/// Unwinds a killed thread, or returns if it is unwinding already.
#[cold]
#[inline(always)]
pub(crate) fn die() {
    if !is_unwinding() {
        panic::resume_unwind(Box::new(Killed));
    }
}

#[cold]
#[inline(never)]
fn is_unwinding() -> bool {
    linger(WAIT_WEIGHT);
    with(|world| std::mem::replace(&mut world.running_mut().unwinding, true))
        && std::thread::panicking()
}

fn linger(calls: u32) {
    let calls = with(|world| {
        let thread = world.running_mut();
        thread.calls_since_killed += calls;
        thread.calls_since_killed
    });
    if calls > PATIENCE {
        abandon();
    }
}

/// Stops the running thread for good, without unwinding it.
pub(in crate::world) fn abandon() -> ! {
    with(World::note_unwind);
    fiber::leave(Turn::Abandoned);
    unreachable!("an abandoned thread is never resumed")
}

/// A step for a caller that must not unwind. If it is killed here, it is abandoned.
#[cfg(interpose)]
pub(in crate::world) fn step_without_unwinding() {
    if with(World::step) && is_killed_giving_way(false) {
        abandon();
    }
}

/// For a reading of std's clock, which is a step only in a spin. Libraries read it with a
/// thread-local borrowed, as hyper does for its `Date`, and the next thread would share that.
#[cfg(interpose)]
pub(in crate::world) fn step_if_spinning() {
    const READINGS_OF_A_SPIN: u32 = 1000;
    let is_spinning = with(|world| {
        let (steps, (step, readings)) = (world.scheduler.steps, world.scheduler.clock_readings);
        let readings = if step == steps { READINGS_OF_A_SPIN.min(readings + 1) } else { 0 };
        let is_spinning = readings == READINGS_OF_A_SPIN;
        world.scheduler.clock_readings = (steps + u64::from(is_spinning), readings);
        is_spinning
    });
    if is_spinning {
        step_without_unwinding();
    }
}

/// As [`wait_until`], to a reading of the host's clock, for a caller that must not unwind. If it is
/// killed meanwhile, it calls `on_kill` and is abandoned.
#[cfg(interpose)]
pub(in crate::world) fn wait_without_unwinding(
    until: Time,
    wait: Wait,
    mut done: impl FnMut(&mut World) -> bool,
    on_kill: impl FnOnce(&mut World),
) {
    // A destructor's sleep returns at once, but it does need its locks.
    let was_dying = with(|world| world.scheduler.dying);
    if was_dying && until != NEVER {
        return linger(WAIT_WEIGHT);
    }
    let mut must_wait = |world: &mut World| {
        let deadline = world.when_local(until);
        let waits = !done(world) && deadline > world.now;
        if waits {
            world.block(deadline, wait);
        }
        waits
    };
    while with(&mut must_wait) {
        if suspend() && !was_dying {
            with(on_kill);
            abandon();
        }
    }
}
