//! `tickwire::thread` and `tickwire::sync`, which must behave alike on both backends.

use tickwire::sync::atomic::{AtomicU32, Ordering};
use tickwire::sync::mpsc::{self, RecvError, RecvTimeoutError, TryRecvError, TrySendError};
use tickwire::sync::{Arc, Condvar, Mutex, RwLock};
use tickwire::time::Instant;
use tickwire::{Result, thread};
use tickwire_sim::{Sim, Simulation};
use tickwire_suite::*;

/// Runs `work` on three threads, and returns what they shared.
fn on_three_threads<T: Send + Sync + 'static>(shared: T, work: fn(&T)) -> T {
    let shared = Arc::new(shared);
    let threads = [(); 3].map(|()| {
        let shared = shared.clone();
        thread::spawn(move || work(&shared))
    });
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    Arc::into_inner(shared).unwrap()
}

#[apply(on_both)]
fn a_thread_has_a_name_and_an_id_and_join_gives_its_value_or_its_panic() -> Result<()> {
    let handle = thread::Builder::new().name("worker").spawn(thread::current)?;
    let id = handle.thread().id();
    eventually("it has finished", || handle.is_finished());
    let seen_inside = handle.join().unwrap();
    assert_eq!((seen_inside.name(), seen_inside.id()), (Some("worker"), id));
    assert_ne!(thread::current().id(), id);

    let payload = thread::spawn(panic_on_purpose::<()>).join().unwrap_err();
    assert_eq!(payload.downcast_ref::<String>().unwrap(), ON_PURPOSE);
    assert!(thread::Builder::new().name("a\0b").spawn(|| ()).is_err());
    Ok(())
}

#[apply(on_both)]
fn an_unpark_is_kept_for_the_next_park_and_cuts_no_sleep_short() -> Result<()> {
    let start = Instant::now();
    thread::current().unpark();
    thread::sleep(ms(5));
    assert!(start.elapsed() >= ms(5));
    thread::park();
    thread::park_timeout(ms(5));
    assert!(start.elapsed() >= ms(10));

    let parked = thread::spawn(thread::park);
    parked.thread().unpark();
    parked.join().unwrap();
    Ok(())
}

#[apply(on_both)]
fn a_mutex_and_a_write_lock_exclude_others_even_across_a_yield() -> Result<()> {
    let (mutex, lock) = on_three_threads((Mutex::new(0), RwLock::new(0)), |(mutex, lock)| {
        let slow_increment = |count: &mut u32| *count = (*count + 1, thread::yield_now()).0;
        for _ in 0..10 {
            slow_increment(&mut mutex.lock());
            slow_increment(&mut lock.write());
            assert!(*lock.read() > 0);
        }
    });
    assert_eq!((mutex.into_inner(), lock.into_inner()), (30, 30));
    Ok(())
}

#[apply(on_both)]
fn readers_share_a_lock() -> Result<()> {
    on_three_threads((RwLock::new(()), Gate::new()), |(lock, gate)| {
        let _reading = lock.read();
        let gate = gate.clone();
        let theirs = gate.clone();
        let arriving = thread::spawn(move || theirs.pass());
        gate.await_arrivals(3);
        gate.open();
        arriving.join().unwrap();
    });
    Ok(())
}

#[apply(on_both)]
fn a_panic_releases_a_lock_and_does_not_poison_it() -> Result<()> {
    let mutex = Arc::new(Mutex::new(0));
    let theirs = mutex.clone();
    let holder = thread::spawn(move || {
        let mut guard = theirs.lock();
        *guard = 7;
        assert!(theirs.try_lock().is_none());
        panic_on_purpose::<()>();
    });
    assert!(holder.join().is_err());
    assert_eq!(mutex.try_lock().as_deref(), Some(&7));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_condvar_wakes_the_oldest_waiter_or_all_and_times_out_exactly(sim: &Sim) {
    let (shared, seen) = (Arc::new((Mutex::new(()), Condvar::new())), Transcript::default());
    for (n, patience) in [(1, 100), (2, 5), (3, 100), (4, 100)] {
        let (sim, shared, seen) = (*sim, shared.clone(), seen.clone());
        thread::spawn(move || {
            let (_guard, result) = shared.1.wait_timeout(shared.0.lock(), secs(patience));
            seen.push((n, result.timed_out(), sim.elapsed().as_secs()));
        });
        thread::sleep(secs(1));
    }
    shared.1.notify_one();
    seen.expect([(1, false, 4), (2, true, 6)]);
    shared.1.notify_all();
    let mut rest = seen.take(2);
    rest.sort();
    assert_eq!(rest, [(3, false, 6), (4, false, 6)]);
}

#[apply(on_both)]
#[seeds(50)]
fn a_bounded_queue_keeps_each_senders_order_and_ends_with_the_last_sender() -> Result<()> {
    let (sender, receiver) = mpsc::sync_channel(2);
    for who in 0..3 {
        let sender = sender.clone();
        thread::spawn(move || (0..10).for_each(|n| sender.send((who, n)).unwrap()));
    }
    drop(sender);
    let mut received: Vec<_> = receiver.iter().collect();
    received.sort_by_key(|(who, _)| *who);
    assert_eq!(received, (0..30).map(|n| (n / 10, n % 10)).collect::<Vec<_>>());
    assert_eq!(
        (receiver.recv(), receiver.try_recv()),
        (Err(RecvError), Err(TryRecvError::Disconnected))
    );
    Ok(())
}

#[apply(on_both)]
fn a_full_queue_refuses_or_blocks_until_its_receiver_has_gone() -> Result<()> {
    let (sender, receiver) = mpsc::sync_channel(1);
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    assert_eq!(receiver.recv_timeout(ms(2)), Err(RecvTimeoutError::Timeout));
    assert_eq!([1, 2].map(|n| sender.try_send(n)), [Ok(()), Err(TrySendError::Full(2))]);
    let blocked = thread::spawn(move || sender.send(3));
    thread::sleep(ms(2));
    assert!(!blocked.is_finished());
    drop(receiver);
    assert_eq!(blocked.join().unwrap(), Err(mpsc::SendError(3)));
    Ok(())
}

#[apply(on_both)]
fn atomic_updates_lose_nothing() -> Result<()> {
    let count = on_three_threads(AtomicU32::new(0), |count| {
        for _ in 0..10 {
            count.fetch_add(1, Ordering::Relaxed);
            count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| Some(n + 100)).unwrap();
        }
    });
    assert_eq!(count.into_inner(), 3030);
    Ok(())
}

#[test]
fn a_sweep_finds_the_update_that_a_load_and_a_store_can_lose() {
    let simulation = Simulation::new(|_| {
        let racy = |n: &AtomicU32| n.store(n.load(Ordering::SeqCst) + 1, Ordering::SeqCst);
        Ok(on_three_threads(AtomicU32::new(0), racy).into_inner())
    });
    let totals: Vec<_> = (0..200).map(|seed| simulation.run(seed).unwrap()).collect();
    assert!(totals.contains(&3) && totals.contains(&2), "{totals:?}");
}
