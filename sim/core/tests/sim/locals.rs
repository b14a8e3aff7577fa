//! What belongs to a simulated thread or host: storage, and logs.

use std::cell::Cell;

use tickwire::Result;
use tickwire::sync::{HostLocal, Mutex, mpsc};
use tickwire::thread::{self, ThreadLocal, sleep};
use tickwire_sim::{EventKind, Sim, Simulation};
use tracing::{Span, info, info_span};

use crate::wire::*;

#[tickwire_sim::test(seeds = 20)]
fn each_simulated_thread_has_its_own_thread_local() {
    static MINE: ThreadLocal<Cell<u64>> = ThreadLocal::new(Cell::default);
    let threads = [1, 2].map(|value| {
        thread::spawn(move || {
            let first = MINE.with(|mine| mine.replace(value));
            sleep(secs(1));
            (first, MINE.with(Cell::get))
        })
    });
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [(0, 1), (0, 2)]);
}

#[tickwire_sim::test(seeds = 20)]
fn a_host_local_is_shared_by_one_process_and_lost_with_it(sim: &Sim) {
    static COUNT: HostLocal<Mutex<u32>> = HostLocal::new(Mutex::default);
    let (report, reports) = mpsc::channel();
    let main = move || -> Result<()> {
        let bump = || *COUNT.get().lock() += 1;
        let other = thread::spawn(bump);
        bump();
        other.join().unwrap();
        report.send(*COUNT.get().lock()).unwrap();
        forever()
    };
    sim.host("a", main.clone());
    sim.host("b", main);
    sleep(secs(1));
    sim.restart("a");
    assert_eq!(reports.iter().take(3).collect::<Vec<_>>(), [2, 2, 2]);
}

#[test]
fn logs_carry_their_host_and_time_and_spans_stay_with_their_thread() {
    let simulation = Simulation::new(|sim| {
        let clients = [("a", 2), ("b", 1)].map(|(name, nap)| {
            sim.client(name, move || {
                let _outer = info_span!("session", user = name).entered();
                sleep(secs(nap));
                let inner = info_span!(parent: Span::current(), "request", id = nap);
                inner.in_scope(|| info!(bytes = 5, "served"));
                Ok(())
            })
        });
        clients.into_iter().try_for_each(|client| client.wait())
    });
    let trace = simulation.record(0).trace.unwrap();
    let logs = trace.events().filter(|event| event.kind == EventKind::Log);
    let words = |event| trace.line(event).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        logs.map(words).collect::<Vec<_>>(),
        [
            r#"1.000000 s b/main INFO session{user="b"}: request{id=1}: served bytes=5"#,
            r#"2.000000 s a/main INFO session{user="a"}: request{id=2}: served bytes=5"#,
        ]
    );
}
