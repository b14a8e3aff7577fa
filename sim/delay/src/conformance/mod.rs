//! The conformance suite. [`conformance_tests`](crate::conformance_tests) makes a test of each check.
//!
//! A check must pass on a loaded machine, so only in the simulator does it bound how late a task is.
//! Where a store lacks an [ability](tickwire_delay::Abilities), the check is that it says so.

mod dead;
mod editing;
mod leases;
mod putting;
mod workers;

use std::fmt::Debug;
use std::time::Duration;

pub use dead::*;
pub use editing::*;
pub use leases::*;
pub use putting::*;
use tickwire::time::wall_clock;
use tickwire::{EventLoopGroup, Result};
use tickwire_delay::{Delivery, Listed, Queue, Refusal, State, Store};
use tickwire_suite::{PATIENCE, eventually};
pub use workers::*;

/// A lease or a delay that no check outlasts.
const LONG: Duration = Duration::from_secs(600);

/// A store under test, for one check.
#[derive(Debug)]
pub struct Subject {
    store: Store,
    location: String,
    prefix: String,
    unit: Duration,
    group: EventLoopGroup,
}

impl Subject {
    /// Opens the store. The check's queues have names that begin with `prefix`, and must be empty.
    /// It waits in multiples of `unit`, which must be well above the store's precision.
    pub fn open(location: &str, prefix: &str, unit: Duration) -> Result<Self> {
        let group = EventLoopGroup::new(1)?;
        let store = Store::open(&group, location).wait()?;
        Ok(Self { store, location: location.into(), prefix: prefix.into(), unit, group })
    }

    fn queue(&self) -> Result<Queue> {
        self.queue_named("")
    }

    fn queue_named(&self, suffix: &str) -> Result<Queue> {
        self.store.queue(&format!("{}{suffix}", self.prefix))
    }

    /// Closes the store, and gives its queue from a new opening.
    fn reopen(&self) -> Result<Queue> {
        self.store.close().wait()?;
        Store::open(&self.group, &self.location).wait()?.queue(&self.prefix)
    }

    /// Fails if a task comes within two units.
    #[track_caller]
    fn expect_none(&self, queue: &Queue) -> Result<()> {
        let tasks = queue.claim_within(10, LONG, 2 * self.unit).wait()?;
        assert!(tasks.is_empty(), "expected no task, but got {tasks:?}");
        Ok(())
    }
}

/// Claims `count` tasks, none of which may be early.
#[track_caller]
fn take(queue: &Queue, count: usize, lease: Duration) -> Result<Vec<Delivery>> {
    let mut tasks = Vec::new();
    while tasks.len() < count {
        let wanted = count - tasks.len();
        let batch = queue.claim_within(wanted, lease, PATIENCE).wait()?;
        assert!(!batch.is_empty(), "waited in vain for {count} tasks, and got {tasks:?}");
        assert!(batch.len() <= wanted, "asked for {wanted} tasks, and got {batch:?}");
        assert!(batch.iter().all(|task| task.due() <= wall_clock()), "early: {batch:?}");
        tasks.extend(batch);
    }
    Ok(tasks)
}

#[track_caller]
fn take_one(queue: &Queue) -> Result<Delivery> {
    Ok(take(queue, 1, LONG)?.remove(0))
}

fn ids(tasks: &[Delivery]) -> Vec<&str> {
    tasks.iter().map(Delivery::id).collect()
}

/// Every task in `state`, read in pages of `page`.
fn list(queue: &Queue, state: State, page: usize) -> Result<Vec<Listed>> {
    let (mut tasks, mut after) = (Vec::new(), None);
    loop {
        let listed = queue.list(state, after, page).wait()?;
        assert!(listed.tasks.len() <= page);
        tasks.extend(listed.tasks);
        after = listed.next;
        if after.is_none() {
            return Ok(tasks);
        }
    }
}

/// Waits for the counts of delayed, due, leased and dead tasks, as far as the store knows them.
#[track_caller]
fn expect_counts(queue: &Queue, [delayed, due, leased, dead]: [u64; 4]) {
    eventually(&format!("the counts are {:?}", [delayed, due, leased, dead]), || {
        let stats = queue.stats().wait().expect("the store gives its counts");
        (stats.due, stats.dead) == (due, dead)
            && stats.delayed.is_none_or(|count| count == delayed)
            && stats.leased.is_none_or(|count| count == leased)
    });
}

#[track_caller]
fn expect_stale(result: Result<()>) {
    assert_eq!(
        result.map_err(|error| Refusal::of(&error).ok_or(error)),
        Err(Ok(Refusal::StaleLease))
    );
}

#[track_caller]
fn expect_unsupported<T: Debug>(result: Result<T>) {
    let error = result.expect_err("a store must not pretend");
    assert!(matches!(Refusal::of(&error), Some(Refusal::Unsupported { .. })), "{error:?}");
}

/// Calls the macro `$mount` with the name of each check, a `fn(&Subject) -> Result<()>` of
/// [`conformance`](crate::conformance).
#[macro_export]
macro_rules! conformance_tests {
    ($mount:ident) => {
        $mount!(a_task_comes_once_it_is_due_and_is_gone_after_its_ack);
        $mount!(a_waiting_consumer_wakes_for_a_task_that_is_put_ahead_of_the_rest);
        $mount!(a_due_time_can_be_absolute_or_past);
        $mount!(a_put_can_be_waited_for_listened_to_or_awaited);
        $mount!(tasks_without_ids_get_distinct_ones);
        $mount!(a_backlog_comes_in_bounded_batches);
        $mount!(rival_consumers_get_each_task_once);
        $mount!(names_ids_and_bodies_stay_data);
        $mount!(what_is_past_a_limit_is_refused_and_the_limit_itself_is_not);
        $mount!(tasks_outlive_the_opening_that_put_them);
        $mount!(a_closed_store_fails_waiting_claims_and_later_calls);
        $mount!(a_task_returns_when_its_lease_runs_out_and_the_stale_lease_can_do_nothing);
        $mount!(a_renewed_lease_keeps_its_task);
        $mount!(a_lease_ends_only_once);
        $mount!(a_retry_waits_and_counts_and_a_release_does_neither);
        $mount!(a_cancelled_claim_takes_no_task);
        $mount!(a_pending_id_is_put_only_once);
        $mount!(a_cancelled_task_never_comes);
        $mount!(a_rescheduled_task_comes_at_its_new_time);
        $mount!(pending_tasks_are_listed_in_pages_and_counted);
        $mount!(a_dead_task_is_listed_and_can_be_requeued);
        $mount!(a_dead_task_does_not_block_its_id);
        $mount!(dead_tasks_are_requeued_or_discarded_singly_or_together);
        $mount!(a_worker_handles_tasks_on_all_of_its_threads);
        $mount!(a_worker_retries_with_backoff_until_the_task_is_dead);
        $mount!(a_handler_can_panic_or_choose_the_outcome);
        $mount!(a_worker_renews_the_lease_of_a_slow_handler);
        $mount!(a_task_whose_leases_all_ran_out_is_dead);
        $mount!(a_stop_finishes_the_running_task_and_gives_back_the_rest);
        $mount!(a_worker_stops_when_its_store_closes);
    };
}
