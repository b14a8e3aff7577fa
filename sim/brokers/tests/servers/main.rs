//! The stores on real servers, whose URLs are in `REDIS_URL` and `RABBITMQ_URL`.

mod both;
mod proxy;
mod rabbitmq;
mod redis;

use std::time::Duration;

use tickwire::{EventLoopGroup, Result};
use tickwire_delay::{Delivery, Queue, Store};
use tickwire_suite::{PATIENCE, secs};

/// A lease or a delay that no test outlasts.
const LONG: Duration = secs(600);

fn url(variable: &str) -> String {
    std::env::var(variable)
        .unwrap_or_else(|_| panic!("{variable} is not set; run ci/interop delay"))
}

/// A name that no earlier run has used.
fn fresh_name() -> String {
    format!("test-{:016x}", tickwire::random::u64())
}

fn open(url: &str, queue: &str) -> Result<Queue> {
    Store::open(&EventLoopGroup::new(1)?, url).wait()?.queue(queue)
}

#[track_caller]
fn take(queue: &Queue, count: usize, lease: Duration) -> Result<Vec<Delivery>> {
    let mut tasks = Vec::new();
    while tasks.len() < count {
        let batch = queue.claim_within(count - tasks.len(), lease, PATIENCE).wait()?;
        assert!(!batch.is_empty(), "only {} of {count} tasks came", tasks.len());
        tasks.extend(batch);
    }
    Ok(tasks)
}

/// Makes a test of each check of the conformance suite, and of each in [`both`].
macro_rules! on_server {
    ($variable:literal, $unit:expr) => {
        macro_rules! conforms {
            ($check:ident) => {
                tickwire_suite::on_mio! {
                    fn $check() -> tickwire::Result<()> {
                        use tickwire_delay_sim::conformance;
                        let (url, name) = ($crate::url($variable), $crate::fresh_name());
                        conformance::$check(&conformance::Subject::open(&url, &name, $unit)?)
                    }
                }
            };
        }
        tickwire_delay_sim::conformance_tests!(conforms);

        macro_rules! passes {
            ($check:ident) => {
                #[test]
                fn $check() -> tickwire::Result<()> {
                    $crate::both::$check(&$crate::url($variable))
                }
            };
        }
        passes!(a_listener_on_a_named_queue_gets_a_message_after_three_seconds);
        passes!(no_task_is_lost_or_early_while_connections_are_cut);
        passes!(a_silent_server_is_left_for_a_new_connection);
        passes!(a_delay_of_centuries_is_accepted);
        passes!(hundreds_of_dead_tasks_are_listed_and_requeued);
        passes!(bodies_beyond_one_batch_are_put_and_claimed);
    };
}
use on_server;

/// The suite's third store, so that one run covers all.
mod embedded {
    use tickwire_delay_sim::conformance::{self, Subject};

    macro_rules! conforms {
        ($check:ident) => {
            tickwire_suite::on_mio! {
                fn $check() -> tickwire::Result<()> {
                    let (dir, unit) = (tempfile::tempdir()?, tickwire_suite::ms(15));
                    conformance::$check(&Subject::open(dir.path().to_str().unwrap(), "q", unit)?)
                }
            }
        };
    }
    tickwire_delay_sim::conformance_tests!(conforms);
}
