//! Scenarios: who saw what and when, as a snapshot.

use std::fmt::Write;
use std::time::Duration;

use tickwire::time::Instant;
use tickwire::{Result, platform};
use tickwire_sim::{Sim, Simulation, TestName};

use crate::{Transcript, run_on_mio};

/// How many times faster than its script a scenario runs on mio.
const SPEED_ON_MIO: f64 = 50.0;

const SEEDS: u64 = 50;

/// The events of a scenario, with their times. Clones share it.
#[derive(Clone, Debug)]
pub struct Timeline {
    sim: Option<Sim>,
    events: Transcript<(Duration, String)>,
    start: Instant,
}

impl Timeline {
    fn new(sim: Option<Sim>) -> Self {
        Self { sim, events: Transcript::default(), start: Instant::now() }
    }

    /// A duration of the script: as it says in the simulator, and scaled down on mio.
    pub fn seconds(&self, seconds: f64) -> Duration {
        let speed = if platform::is_entered() { 1.0 } else { SPEED_ON_MIO };
        Duration::from_secs_f64(seconds / speed)
    }

    /// Adds an event. Events must follow from one another, so that their order is fixed.
    pub fn note(&self, event: impl ToString) {
        let at = self.sim.map_or_else(|| self.start.elapsed(), |sim| sim.elapsed());
        self.events.push((at, event.to_string()));
    }

    /// The simulator, for the faults that mio must stage in another way.
    pub fn sim(&self) -> Option<Sim> {
        self.sim
    }
}

/// A script whose timeline is a snapshot. [`scenario`](crate::scenario) makes tests of one.
#[derive(Clone, Copy, Debug)]
pub struct Scenario(pub fn(&Timeline) -> Result<()>);

impl Scenario {
    /// Checks the first seed against `snapshots/scenario__NAME.snap`, and the others against that.
    pub fn check_in_simulation(self, name: &str, test: TestName) {
        let first = render(&self.first_seed());
        insta::with_settings!({
            snapshot_path => concat!(env!("CARGO_MANIFEST_DIR"), "/../../snapshots"),
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, { insta::assert_snapshot!(format!("scenario__{name}"), first) });
        let same = move |sim: &Sim| {
            let this = render(&self.play(Some(*sim))?);
            assert!(this == first, "this seed gave\n{this}\nbut the first gave\n{first}");
            Ok(())
        };
        Simulation::new(same).seeds(SEEDS).test(test);
    }

    /// Checks that mio gives the simulator's events in the same order.
    pub fn check_on_mio(self, path: &str) {
        run_on_mio(path, || {
            let order = |events: Vec<_>| events.into_iter().map(|(_, e)| e).collect::<Vec<_>>();
            assert_eq!(order(self.play(None)?), order(self.first_seed()));
            Ok(())
        });
    }

    fn first_seed(self) -> Vec<(Duration, String)> {
        Simulation::new(move |sim| self.play(Some(*sim))).run(0).unwrap()
    }

    fn play(self, sim: Option<Sim>) -> Result<Vec<(Duration, String)>> {
        let timeline = Timeline::new(sim);
        self.0(&timeline)?;
        Ok(timeline.events.drain())
    }
}

/// Times are to a tenth of a second, which hides the rounding up to an event loop's tick.
fn render(events: &[(Duration, String)]) -> String {
    events.iter().fold(String::new(), |mut text, (at, event)| {
        let _ = writeln!(text, "{:5.1} s  {event}", at.as_secs_f64());
        text
    })
}

/// With [`apply`](crate::apply), mounts a `fn name(timeline: &Timeline) -> Result<()>` as the tests
/// `name::sim` and `name::mio`; see [`Scenario`].
#[macro_export]
macro_rules! scenario {
    ($(#[$meta:meta])* fn $name:ident($($argument:tt)*) -> $result:ty $body:block) => {
        $(#[$meta])*
        fn $name($($argument)*) -> $result $body

        mod $name {
            #[test]
            fn mio() {
                $crate::Scenario(super::$name).check_on_mio(concat!(module_path!(), "::mio"));
            }

            #[test]
            fn sim() {
                $crate::Scenario(super::$name)
                    .check_in_simulation(stringify!($name), ::tickwire_sim::test_name!(sim));
            }
        }
    };
}
