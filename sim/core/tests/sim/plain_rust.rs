//! Code that knows nothing of Tickwire: what is simulated all the same, and what is refused.

use std::collections::{BTreeSet, HashSet};
use std::io::{IoSlice, Write};
use std::net::{TcpListener, ToSocketAddrs, UdpSocket};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex, RwLock, mpsc};
use std::time::{Instant, SystemTime};

use tickwire::thread::{self, sleep};
use tickwire::{Result, time};
use tickwire_sim::{Cause, Sim, Simulation};

use crate::wire::*;

fn follows_the_seed<T: Ord + Send + 'static>(draw: fn() -> T) {
    let simulation = Simulation::new(move |_| Ok(draw()));
    let draws = || (0..5).map(|seed| simulation.run(seed).unwrap()).collect::<Vec<_>>();
    assert!(draws() == draws());
    assert_eq!(BTreeSet::from_iter(draws()).len(), 5);
}

#[test]
fn the_order_of_a_hash_map_follows_the_seed() {
    follows_the_seed(|| Vec::from_iter((0..30).collect::<HashSet<u8>>()));
}

#[test]
fn rand_follows_the_seed() {
    follows_the_seed(rand::random::<u64>);
}

#[test]
fn the_date_follows_the_seed() {
    follows_the_seed(SystemTime::now);
}

#[tickwire_sim::test(seeds = 5)]
fn stds_clocks_and_sleep_are_on_simulated_time(sim: &Sim) {
    let (instant, wall) = (Instant::now(), SystemTime::now());
    assert_eq!(wall, time::wall_clock());
    let other = thread::spawn(move || (sleep(secs(1)), instant.elapsed()).1);
    std::thread::sleep(secs(86_400));
    assert_eq!([instant.elapsed(), wall.elapsed().unwrap(), sim.elapsed()], [secs(86_400); 3]);
    assert_eq!(other.join().unwrap(), secs(1));
    while instant.elapsed() < secs(86_401) {}
}

#[tickwire_sim::test]
fn a_std_mutex_can_be_held_across_a_write(sim: &Sim) -> Result<()> {
    sim.host("server", echo);
    let wire = Arc::new(Mutex::new(Wire::connect("server")?));
    let callers = [1, 2, 3].map(|byte| {
        let wire = wire.clone();
        thread::spawn(move || {
            let wire = wire.lock().unwrap();
            wire.send(&[byte; 10]).unwrap();
            assert_eq!(wire.receive_exactly(10).unwrap(), [byte; 10]);
        })
    });
    callers.into_iter().for_each(|caller| caller.join().unwrap());
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn stds_condition_variables_and_read_write_locks_work(sim: &Sim) {
    let shared = Arc::new((Mutex::new(()), Condvar::new(), RwLock::new(0)));
    let (mutex, changed, value) = &*shared;
    let (guard, wait) = changed.wait_timeout(mutex.lock().unwrap(), secs(5)).unwrap();
    assert_eq!((wait.timed_out(), sim.elapsed()), (true, secs(5)));
    let theirs = shared.clone();
    thread::spawn(move || {
        let mut value = theirs.2.write().unwrap();
        drop(theirs.0.lock());
        theirs.1.notify_one();
        sleep(secs(2));
        *value = 7;
    });
    drop(changed.wait(guard));
    assert_eq!((*value.read().unwrap(), sim.elapsed()), (7, secs(7)));
}

#[tickwire_sim::test(seeds = 5)]
fn a_reader_can_wait_behind_two_writers(sim: &Sim) {
    let lock = Arc::new(RwLock::new(0));
    let (guard, writers, readers) = (lock.write().unwrap(), lock.clone(), lock.clone());
    thread::spawn(move || *writers.write().unwrap() = 7);
    sleep(secs(1));
    let reader = thread::spawn(move || *readers.read().unwrap());
    sleep(secs(1));
    drop(guard);
    assert_eq!((reader.join().unwrap(), sim.elapsed()), (7, secs(2)));
}

#[test]
fn stds_sleep_is_a_step() {
    let simulation = Simulation::<()>::new(|_| {
        loop {
            std::thread::sleep(ms(1))
        }
    });
    assert_eq!(simulation.step_limit(5000).run(0).result.unwrap_err().cause, Cause::StepLimit);
}

#[tickwire_sim::test(seeds = 1500)]
fn a_host_can_be_killed_inside_a_std_wait(sim: &Sim) {
    let lock = Arc::new(Mutex::new(()));
    let (guard, theirs) = (lock.lock().unwrap(), lock.clone());
    sim.host("server", move || {
        thread::spawn(|| {
            std::thread::sleep(secs(2));
            unreachable!("it ran after the kill")
        });
        let _guard = theirs.lock();
        unreachable!("it ran after the kill")
    });
    sleep(secs(1));
    sim.kill("server");
    drop(guard);
    sleep(secs(2));
    assert!(lock.try_lock().is_ok());
}

#[tickwire_sim::test(seeds = 10, step_limit = 2_000_000)]
fn a_destructor_that_waits_for_ever_disturbs_no_other_thread(sim: &Sim) {
    struct Locker(Arc<Mutex<()>>);
    impl Drop for Locker {
        fn drop(&mut self) {
            drop(self.0.lock());
        }
    }
    sim.host("stuck", || {
        let locker = Locker(Arc::default());
        let lock = locker.0.clone();
        // It is abandoned with the lock, so the other's unwind never ends.
        thread::spawn(move || drop((lock.lock(), std::thread::sleep(secs(9)))));
        forever()
    });
    sleep(secs(1));
    sim.kill("stuck");
    let outlived = Arc::new(AtomicBool::new(false));
    let flag = outlived.clone();
    sim.host("later", move || {
        sleep(secs(9));
        flag.store(true, Ordering::SeqCst);
        Ok(())
    });
    sleep(secs(1));
    sim.kill("later");
    let other = thread::spawn(|| ());
    while !other.is_finished() {
        thread::yield_now();
    }
    sleep(secs(1));
    assert!(!outlived.load(Ordering::SeqCst));
}

#[test]
fn simulated_threads_can_contend_for_a_static_lock() {
    static LOCK: Mutex<()> = Mutex::new(());
    let simulation = Simulation::new(|sim| {
        let hold = || {
            let _guard = LOCK.lock();
            sleep(secs(1));
        };
        let other = thread::spawn(hold);
        hold();
        other.join().unwrap();
        Ok(sim.elapsed())
    });
    assert_eq!(simulation.run(0).unwrap(), secs(2));
}

#[test]
fn a_static_lock_that_a_real_thread_holds_takes_no_simulated_time() {
    static LOCK: Mutex<()> = Mutex::new(());
    static WANTED: AtomicBool = AtomicBool::new(false);
    let guard = LOCK.lock().unwrap();
    let simulation = Simulation::new(|sim| {
        thread::spawn(|| sleep(secs(9)));
        WANTED.store(true, Ordering::SeqCst);
        drop(LOCK.lock());
        Ok(sim.elapsed())
    });
    let run = std::thread::spawn(move || simulation.run(0).unwrap());
    while !WANTED.load(Ordering::SeqCst) {
        std::thread::yield_now();
    }
    std::thread::sleep(ms(5));
    drop(guard);
    assert_eq!(run.join().unwrap(), secs(0));
}

#[test]
fn real_time_threads_and_sockets_are_untouched_while_a_run_is_in_progress() {
    let [started, finished] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let flags = (started.clone(), finished.clone());
    let simulation = Simulation::new(move |_| {
        flags.0.store(true, Ordering::SeqCst);
        while !flags.1.load(Ordering::SeqCst) {}
        Ok(())
    });
    let run = std::thread::spawn(move || simulation.run(0).unwrap());
    while !started.load(Ordering::SeqCst) {
        std::thread::yield_now();
    }
    let start = Instant::now();
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        (std::thread::sleep(ms(20)), sender.send(TcpListener::bind("127.0.0.1:0")))
    });
    assert!(receiver.recv().unwrap().is_ok() && start.elapsed() >= ms(20));
    assert_ne!(rand::random::<u64>(), rand::random::<u64>());
    finished.store(true, Ordering::SeqCst);
    run.join().unwrap();
}

#[track_caller]
fn is_refused(misdeed: fn(), replacement: &str) {
    let simulation =
        Simulation::new(move |sim| sim.client("culprit", move || (misdeed(), Ok(())).1).wait());
    let failure = simulation.real_time_limit(ms(200)).run(0).result.unwrap_err();
    assert_eq!((failure.cause, &*failure.host), (Cause::Unsupported, "culprit"));
    assert!(failure.message.contains(replacement), "{failure}");
    // An optimised build may have folded the frame away, or have no line numbers.
    assert!(
        failure.message.contains("tests/sim/plain_rust.rs:") || !cfg!(debug_assertions),
        "{failure}"
    );
}

#[test]
fn a_real_thread_is_refused_even_if_the_error_is_ignored() {
    is_refused(|| drop(std::thread::spawn(|| ())), "tickwire::thread::spawn");
    is_refused(|| drop(std::thread::Builder::new().spawn(|| ())), "tickwire::thread::spawn");
}

#[test]
fn a_wait_on_stds_channel_or_parker_is_refused() {
    let receive = || {
        let (_sender, receiver) = mpsc::channel();
        receiver.recv().unwrap()
    };
    is_refused(receive, "tickwire::sync::mpsc");
    is_refused(std_park, "tickwire::thread::park");
}

fn std_park() {
    std::thread::park();
}

#[test]
fn a_real_socket_or_look_up_is_refused() {
    is_refused(|| drop(TcpListener::bind("127.0.0.1:0")), "tickwire::net");
    is_refused(|| drop("localhost:1".to_socket_addrs()), "tickwire::net::resolve");
}

#[test]
fn a_wait_on_a_thread_local_is_refused() {
    thread_local!(static PARKER: Condvar = const { Condvar::new() });
    let park = || PARKER.with(|parker| drop(parker.wait(Mutex::new(()).lock().unwrap())));
    is_refused(park, "parking_lot");
}

#[test]
fn a_socket_pair_or_a_socket_from_before_the_run_is_refused() {
    static SOCKET: LazyLock<UdpSocket> = LazyLock::new(|| UdpSocket::bind("127.0.0.1:0").unwrap());
    SOCKET.connect(SOCKET.local_addr().unwrap()).unwrap();
    is_refused(|| drop(SOCKET.send(b"x")), "tickwire::net");
    is_refused(|| drop(SOCKET.recv_from(&mut [0])), "tickwire::net");
    is_refused(|| drop(UnixStream::pair()), "tickwire::net");
    static PAIR: LazyLock<(UnixStream, UnixStream)> = LazyLock::new(|| UnixStream::pair().unwrap());
    LazyLock::force(&PAIR);
    is_refused(|| drop((&PAIR.0).write_vectored(&[IoSlice::new(b"x")])), "tickwire::net");
}

#[test]
#[allow(unsafe_code)]
fn a_real_poller_is_refused() {
    // SAFETY: it takes no pointer.
    is_refused(|| _ = unsafe { libc::epoll_create1(0) }, "tickwire::EventLoopGroup");
}

#[test]
fn an_endless_loop_is_refused() {
    fn spin() {
        static NEVER: AtomicBool = AtomicBool::new(false);
        while !NEVER.load(Ordering::SeqCst) {
            std::hint::spin_loop();
        }
    }
    is_refused(spin, "real_time_limit");
}

#[tickwire_sim::test]
fn a_kill_in_the_middle_of_a_poll_poisons_no_lock(sim: &Sim) {
    let lock = Arc::new(Mutex::new(0));
    let theirs = lock.clone();
    sim.host("server", move || {
        let (group, lock) = (tickwire::EventLoopGroup::new(1)?, theirs.clone());
        let gate = Arc::new(tickwire::sync::Mutex::new(()));
        let (_shut, gate) = (gate.lock(), gate.clone());
        let poll = group.next().spawn(async move {
            {
                let mut progress = lock.lock().unwrap();
                drop(gate.lock());
                *progress = 1;
            }
            tickwire::future::sleep(ms(1)).await;
            *lock.lock().unwrap() = 2;
        });
        poll.wait()
    });
    sleep(ms(500));
    assert!(lock.try_lock().is_err());
    sim.kill("server");
    sleep(secs(2));
    assert_eq!(*lock.lock().unwrap(), 1);
}
