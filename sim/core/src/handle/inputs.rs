//! Inputs from proptest's strategies.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::Sim;
use crate::world::choices::{Class, Input};

impl Sim {
    /// A value from `strategy`, which shrinks together with the run's faults. Reports show it as
    /// `name`. The arguments of a [`#[tickwire_sim::test]`](crate::test) come from here.
    ///
    /// ```
    /// # use tickwire_sim::{Simulation, proptest::collection::vec};
    /// let simulation = Simulation::new(|sim| {
    ///     let sizes = sim.draw("sizes", vec(0..1000, 0..20));
    ///     assert!(sizes.iter().all(|size| *size < 700), "too large");
    ///     Ok(())
    /// });
    /// let failure = simulation.shrink(&simulation.sweep(0..100).failure.unwrap());
    /// assert_eq!(failure.inputs, ["sizes = [700]"]);
    /// ```
    #[track_caller]
    pub fn draw<S: Strategy>(&self, name: &str, strategy: S) -> S::Value {
        let (key, noted) = self.ask(|world| {
            let key = world.choices.up_to(Class::Input, u64::MAX);
            let noted = world.choices.story().map(|story| {
                let place = story.inputs.len();
                story.inputs.push(Input { shown: String::new(), moved: false });
                (place, story.background.moves.get(place).cloned().unwrap_or_default())
            });
            Ok((key, noted))
        });
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &key.to_le_bytes().repeat(4));
        let mut tree =
            match strategy.new_tree(&mut TestRunner::new_with_rng(Config::default(), random)) {
                Ok(tree) => tree,
                Err(reason) => panic!("cannot generate {name}: {reason}"),
            };
        let Some((place, moves)) = noted else { return tree.current() };
        // A tree cannot be kept from one run to the next, so each run retraces the way down it.
        let moved =
            moves.iter().all(|simpler| if *simpler { tree.simplify() } else { tree.complicate() });
        let value = tree.current();
        let shown = format!("{name} = {value:?}");
        self.ask(|world| {
            if let Some(story) = world.choices.story() {
                story.inputs[place] = Input { shown, moved };
            }
            Ok(())
        });
        value
    }
}
