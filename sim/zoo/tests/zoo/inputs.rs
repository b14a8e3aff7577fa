//! Generated inputs, which shrink together with the faults.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use tickwire::{Result, fs, thread};
use tickwire_sim::proptest::collection::vec;
use tickwire_sim::proptest::prelude::{Strategy, any};
use tickwire_sim::{Chaos, Failure, Family, Sim, Simulation};

use crate::PATIENCE;

fn shrunk(body: fn(&Sim) -> Result<()>) -> Failure {
    let simulation = Simulation::new(body).shrink_time(PATIENCE);
    let shrunk = simulation.shrink(&simulation.sweep(0..1000).failure.expect("some seed fails"));
    let replayed = simulation.replay(&shrunk.record.to_string().parse().unwrap());
    assert_eq!(replayed.result.unwrap_err().inputs, shrunk.inputs);
    shrunk
}

#[tickwire_sim::test]
fn arguments_are_generated(
    sim: &Sim,
    #[strategy(vec(5..9_u8, 1..4))] mut sizes: Vec<u8>,
    flag: bool,
) {
    sizes.retain(|size| (5..9).contains(size));
    assert!((1..4).contains(&sizes.len()));
    sim.note(flag);
}

#[test]
fn each_seed_has_its_own_inputs_and_keeps_them() {
    let simulation =
        Simulation::new(|sim| Ok([sim.draw("a", any::<u64>()), sim.draw("b", any::<u64>())]));
    let drawn = || (0..20).flat_map(|seed| simulation.run(seed).unwrap());
    assert_eq!(BTreeSet::from_iter(drawn()).len(), 40);
    assert!(drawn().eq(drawn()));
}

/// It takes a large record, and a disk that is full just then.
#[test]
fn inputs_and_faults_shrink_together() {
    let failure = shrunk(|sim| {
        let sizes = sim.draw("sizes", vec(0..2000_usize, 0..40));
        sim.chaos(Chaos::default().with(Family::FullDisk));
        let writer = sim.client("writer", move || {
            let mut file = fs::File::create("log")?;
            for size in sizes {
                thread::sleep(Duration::from_millis(5));
                let written = file.write_all(&vec![0; size]);
                assert!(written.is_ok() || size < 1500, "a large record is lost");
            }
            Ok(())
        });
        writer.wait()
    });
    assert_eq!(failure.inputs, ["sizes = [1500]"]);
    assert_eq!((failure.drawn_faults, failure.preemptions), (1, 0));
    assert!(failure.to_string().contains("inputs:\n  sizes = [1500]\n"), "{failure}");
}

#[test]
fn a_generated_plan_of_faults_shrinks_too() {
    let failure = shrunk(|sim| {
        let host = (0..3_usize).prop_map(|host| ["a", "b", "c"][host]);
        let (plan, _unused) =
            (sim.draw("restarts", vec(host, 0..30)), sim.draw("unused", any::<u32>()));
        for name in ["a", "b", "c"] {
            sim.host(name, || Ok(()));
        }
        plan.iter().for_each(|host| sim.restart(host));
        assert!(sim.stats("c").starts < 3);
        Ok(())
    });
    assert_eq!(failure.inputs, [r#"restarts = ["c", "c"]"#, "unused = 0"]);
}
