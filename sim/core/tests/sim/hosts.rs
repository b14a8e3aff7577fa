//! Processes, host faults and clocks.

use std::cell::Cell;
use std::io::ErrorKind::*;
use std::rc::Rc;

use tickwire::sync::{Arc, Mutex, mpsc};
use tickwire::thread::{self, sleep};
use tickwire::time::{Instant, wall_clock};
use tickwire::{Result, platform};
use tickwire_sim::{Sim, Simulation};

use crate::wire::*;

pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[tickwire_sim::test(seeds = 1)]
fn a_kill_sends_the_end_of_the_stream(sim: &Sim) -> Result<()> {
    let (near, _far) = pair(sim)?;
    sim.kill("server");
    assert_eq!(near.receive()?, b"");
    assert_eq!(kind(Wire::connect("server")), Some(ConnectionRefused));
    sim.restart("server");
    Wire::connect("server")?;
    assert_eq!(sim.stats("server").starts, 2);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_kill_with_unread_data_sends_a_reset(sim: &Sim) -> Result<()> {
    let (near, _far) = pair(sim)?;
    near.send(b"unread")?;
    sleep(ms(5));
    sim.kill("server");
    assert_eq!(kind(near.receive()), Some(ConnectionReset));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_kill_is_not_heard_across_a_partition(sim: &Sim) -> Result<()> {
    let (near, _far) = pair(sim)?;
    sim.partition("test", "server");
    sim.kill("server");
    sleep(secs(10));
    assert_eq!(kind(near.read(1)), Some(WouldBlock));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_power_cut_is_silent_and_after_the_boot_a_write_draws_a_reset(sim: &Sim) -> Result<()> {
    let (near, _far) = pair(sim)?;
    sim.power_cut("server");
    sleep(secs(10));
    sim.restart("server");
    sleep(secs(10));
    assert_eq!(kind(near.read(1)), Some(WouldBlock));
    near.send(b"x")?;
    assert_eq!(kind(near.receive()), Some(ConnectionReset));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_killed_hosts_destructors_run_but_reach_nobody(sim: &Sim) -> Result<()> {
    let dropped = Rc::new(Cell::new(false));
    let flag = dropped.clone();
    sim.host("server", move || {
        let wire = accept(&*listen()?)?;
        let _goodbye = OnDrop(|| {
            sleep(secs(1));
            flag.set(wire.send(b"goodbye").is_err());
        });
        forever()
    });
    let wire = Wire::connect("server")?;
    sleep(secs(1));
    sim.kill("server");
    assert_eq!((wire.receive()?, dropped.get()), (Vec::new(), true));
    Ok(())
}

#[tickwire_sim::test]
fn a_killed_threads_destructor_gets_a_lock_that_another_held(sim: &Sim) {
    let shared = Arc::new(Mutex::new(0));
    let theirs = shared.clone();
    sim.host("server", move || {
        let _count = OnDrop(|| *theirs.lock() += 1);
        let held = theirs.clone();
        thread::spawn(move || (held.lock(), forever()).1);
        forever()
    });
    sleep(ms(1));
    sim.kill("server");
    sleep(ms(1));
    assert_eq!((*shared.lock(), std::thread::panicking()), (1, false));
}

#[tickwire_sim::test(seeds = 10)]
fn a_killed_threads_destructor_can_unwrap_a_join(sim: &Sim) {
    let joined = Rc::new(Cell::new(false));
    let flag = joined.clone();
    sim.host("server", move || {
        let mut worker = Some(thread::spawn(thread::park));
        let _pool = OnDrop(|| {
            worker.take().unwrap().join().unwrap();
            flag.set(true);
        });
        forever()
    });
    sleep(ms(1));
    sim.kill("server");
    sleep(ms(1));
    assert!(joined.get());
}

#[tickwire_sim::test(seeds = 10)]
fn a_process_ends_with_its_main_function(sim: &Sim) -> Result<()> {
    let client = sim.client("client", || {
        thread::spawn(echo);
        sleep(secs(1));
        Ok(thread::available_parallelism().get())
    });
    sim.set_cores("client", 7);
    sleep(ms(1));
    let counts = || (sim.stats("client").threads, sim.stats("client").descriptors);
    assert_eq!(counts(), (2, 1));
    assert_eq!((client.wait()?, counts()), (7, (0, 0)));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_request_to_terminate_calls_the_handler_or_else_kills(sim: &Sim) {
    sim.host("careless", forever);
    sim.host("careful", || {
        let (stop, stopped) = mpsc::channel();
        platform::current().signals.on_termination(Box::new(move || stop.send(()).unwrap()))?;
        stopped.recv().unwrap();
        sleep(secs(3));
        Ok(())
    });
    sleep(secs(1));
    sim.terminate("careless");
    sim.terminate("careful");
    assert_eq!((sim.is_running("careless"), sim.is_running("careful")), (false, true));
    sim.wait_for_exit("careful");
    assert_eq!(sim.elapsed(), secs(4));
}

#[tickwire_sim::test(seeds = 1)]
fn a_paused_hosts_system_still_connects_and_acknowledges(sim: &Sim) -> Result<()> {
    sim.host("server", echo);
    sleep(ms(1));
    sim.pause("server");
    let wire = Wire::connect("server")?;
    wire.send(b"x")?;
    sleep(secs(60));
    assert_eq!((wire.0.unacknowledged(), kind(wire.read(1))), (Some(0), Some(WouldBlock)));
    sim.resume("server");
    assert_eq!(wire.receive()?, b"x");
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_stall_holds_one_thread_alone(sim: &Sim) -> Result<()> {
    let sim = *sim;
    let client = sim.client("client", move || {
        let nap = move || (sleep(secs(1)), sim.elapsed()).1;
        let slow = thread::Builder::new().name("slow").spawn(nap)?;
        Ok((nap(), slow.join().unwrap()))
    });
    sleep(ms(500));
    sim.stall("client", "slow", secs(5));
    assert_eq!(client.wait()?, (secs(1), ms(5500)));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_wall_clock_steps_either_way_and_the_monotonic_one_does_not(sim: &Sim) {
    let (wall, instant) = (wall_clock(), Instant::now());
    sim.step_clock_back("test", secs(60));
    assert_eq!(wall_clock(), wall - secs(60));
    sim.step_clock_forward("test", secs(100));
    assert_eq!((wall_clock(), Instant::now()), (wall + secs(40), instant));
}

#[tickwire_sim::test(seeds = 10)]
fn a_drifting_clock_wakes_sleepers_by_its_own_time(sim: &Sim) {
    sim.set_drift("test", 250_000);
    let start = Instant::now();
    sleep(secs(10));
    assert_eq!((start.elapsed(), sim.elapsed()), (secs(10), secs(8)));
}

#[test]
fn uptimes_run_from_seconds_to_years() {
    let simulation = Simulation::new(|_| Ok(Instant::now() - Instant::ORIGIN));
    let uptimes: Vec<_> = (0..100).map(|seed| simulation.run(seed).unwrap()).collect();
    assert!(uptimes.iter().any(|uptime| *uptime < secs(60)));
    assert!(uptimes.iter().any(|uptime| *uptime > secs(365 * 86_400)));
}
