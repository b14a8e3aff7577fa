//! Random programs and inputs, each against a model. The seed is fixed, so every run tries the same
//! cases; `PROPTEST_RNG_SEED` and `PROPTEST_CASES` try others.

mod backoff;
mod codecs;
mod delay_queue;
mod loop_order;
mod pipelines;
mod wheel;

use proptest::test_runner::{Config, RngSeed, contextualize_config};

fn cases(cases: u32) -> Config {
    let seeded = Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(cases) };
    contextualize_config(Config { failure_persistence: None, max_shrink_iters: 20_000, ..seeded })
}
