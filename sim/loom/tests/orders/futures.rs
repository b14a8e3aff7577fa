//! Waking and cancelling a loop's futures from other threads.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::{Poll, Waker};

use tickwire::sync::atomic::{AtomicU8, Ordering};
use tickwire::thread;

use crate::{check, on_a_loop, outcome};

/// The second wake-up may find a poll queued and queue none, so it takes no lock. Only the waker's
/// own ordering then shows that poll what was written before.
#[test]
fn a_poll_sees_what_was_written_before_a_wake_up_that_it_shares() {
    let orders = on_a_loop(|event_loop, log| {
        let count = Arc::new(AtomicU8::new(0));
        let (hand_over, waker) = event_loop.promise::<Waker>();
        let (mut hand_over, seen, log) = (Some(hand_over), count.clone(), log.clone());
        let future = event_loop.spawn(poll_fn(move |context| {
            let count = seen.load(Ordering::Relaxed);
            log.note(format_args!("sees {count}"));
            hand_over.take().map(|hand_over| hand_over.succeed(context.waker().clone()));
            if count == 2 { Poll::Ready(()) } else { Poll::Pending }
        }));
        let waker = waker.wait().unwrap();
        for _ in 0..2 {
            count.fetch_add(1, Ordering::Relaxed);
            waker.wake_by_ref();
        }
        future.wait().unwrap();
    });
    check(orders, |order| order.runs(&["sees 0", "sees 2"]));
}

#[test]
fn a_future_is_woken_by_a_promise_that_another_thread_completes() {
    let orders = on_a_loop(|event_loop, log| {
        let (completer, promise) = event_loop.promise();
        let future = event_loop.spawn(promise);
        let other = thread::spawn(move || completer.succeed(7));
        log.note(future.wait().unwrap().unwrap());
        other.join().unwrap();
    });
    check(orders, |order| order.0 == ["7"]);
}

#[test]
fn a_cancelled_future_is_dropped_whether_or_not_it_has_started() {
    let orders = on_a_loop(|event_loop, log| {
        let ((captured, dropped), starts) = (event_loop.promise::<()>(), log.task("starts"));
        let future = event_loop.spawn(async move {
            let _captured = captured;
            starts();
            pending::<()>().await;
        });
        let cancelled = future.cancel();
        log.note(format_args!("cancel {cancelled}, {}", outcome(dropped.wait())));
    });
    check(orders, |order| order.has("cancel true, Abandoned"));
}
