//! Running this binary's ignored tests as a user would run theirs.

use std::env;
use std::process::Command;

/// Runs one of this binary's tests, and gives whether it passed, and what it printed.
pub(crate) fn run(test: &str, variables: &[(&str, &str)]) -> (bool, String) {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", test, "--include-ignored", "--nocapture"])
        .env_clear()
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
pub(crate) fn fails(test: &str, variables: &[(&str, &str)], expected: &[&str]) -> String {
    let (passed, output) = run(test, variables);
    assert!(!passed && expected.iter().all(|text| output.contains(text)), "{output}");
    output
}

#[track_caller]
pub(crate) fn passes(test: &str, variables: &[(&str, &str)], expected: &[&str]) -> String {
    let (passed, output) = run(test, variables);
    assert!(passed && expected.iter().all(|text| output.contains(text)), "{output}");
    output
}

/// The word that follows `label`.
#[track_caller]
pub(crate) fn word_after<'a>(output: &'a str, label: &str) -> &'a str {
    let (_, rest) = output.split_once(label).unwrap_or_else(|| panic!("no {label:?} in {output}"));
    rest.split_whitespace().next().unwrap()
}
