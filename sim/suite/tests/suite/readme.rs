//! The README's program is the `shout` example, whose test `cargo test` runs.

#[test]
fn the_readme_shows_the_shout_example() {
    let (_, program) = include_str!("../../examples/shout.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../../../README.md").contains(&format!("```rust\n{program}```")));
}
