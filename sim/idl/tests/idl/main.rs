//! The Thrift compiler and the wire protocols.

mod apache;
mod bad_bytes;
mod bad_idl;
mod files;
mod generated;
mod limits;
mod scanner;
mod tree;
mod values;

use proptest::test_runner::{Config, RngSeed};
use tickwire_thrift::wire::Protocol;

const PROTOCOLS: [Protocol; 2] = [Protocol::Binary, Protocol::Compact];

/// `PROPTEST_RNG_SEED` and `PROPTEST_CASES` replace the seed and the count.
fn seeded(cases: u32) -> Config {
    let fixed = Config { cases, rng_seed: RngSeed::Fixed(1), ..Config::default() };
    Config { failure_persistence: None, ..proptest::test_runner::contextualize_config(fixed) }
}

fn snapshot(name: &str, text: &str) {
    insta::with_settings!({
        snapshot_path => concat!(env!("CARGO_MANIFEST_DIR"), "/../../snapshots"),
        prepend_module_to_snapshot => false,
        omit_expression => true,
    }, { insta::assert_snapshot!(format!("thrift__{name}"), text) });
}
