//! Each error names its cause, and destroys nothing.

use std::fs;
use std::path::PathBuf;

use tickwire_delay::MAX_BODY;

use crate::rig::{Rig, bare, finish, numbered};

#[test]
fn a_bad_line_is_named_and_the_lines_before_it_stay_put() {
    let body = |len| format!(r#"{{"body":"{}"}}"#, "x".repeat(len));
    let (too_big, too_long) = (body(MAX_BODY + 1), body(8 * MAX_BODY));
    let cases: [(&[u8], &str); _] = [
        (br#"{"id":"x","body":"#, "EOF while parsing a value at column 17"),
        (br#"{"body":""} {"body":""}"#, "trailing characters at column 13"),
        (br#"["x","1s",null,""]"#, "expected an object like"),
        (b"{\"body\":\"\xe9\"}", "it is not UTF-8"),
        (br#"{"id":"x"}"#, r#"it has no "body""#),
        (br#"{"body":{"a":1}}"#, r#""body" must be a string"#),
        (br#"{"body":"","body":""}"#, "duplicate field `body`"),
        (br#"{"body_base64":"?"}"#, r#""body_base64": "#),
        (br#"{"body":"","dealy":"3s"}"#, "unknown field `dealy`"),
        (br#"{"body":"","delay":3}"#, r#""delay" must be a string, with a unit"#),
        (br#"{"body":"","delay":"3"}"#, r#""delay": expected a duration like 3s"#),
        (br#"{"body":"","delay":"-3s"}"#, r#""delay": expected a duration like 3s"#),
        (br#"{"body":"","delay":"5000years"}"#, "the delay is more than 1,000 years"),
        (br#"{"body":"","at":"2030-01-01T00:00:00"}"#, r#""at": expected an RFC 3339 time"#),
        (br#"{"body":"","at":"2030-01-01T00:00:00Z","delay":"1s"}"#, r#"it has both "delay" and"#),
        (br#"{"body":"","id":""}"#, "the id is empty"),
        (too_big.as_bytes(), "the body has 1048577 bytes, and the limit is 1048576"),
        (too_long.as_bytes(), "it has over 8388608 bytes; a body's limit is 1048576"),
    ];
    for (line, cause) in cases {
        let rig = Rig::new();
        let put =
            rig.put([numbered(2).as_bytes(), b"\n", line, b"\n{\"body\":\"later\"}\n"].concat());
        assert!(put.error().starts_with(&format!("line 4: {cause}")), "{put:?}");
        assert_eq!(put.stdout, "0\n1\n");
        assert_eq!(rig.listed(), ["0", "1"]);
    }
}

#[test]
fn a_locked_directory_is_refused_until_its_holder_ends() {
    let rig = Rig::new();
    rig.put(numbered(1)).ok();
    let holder = rig.open();
    let cause = "it is locked: one process at a time can have a directory open";
    expect_refusal(&rig, cause);
    holder.store().close().wait().unwrap();
    assert_eq!(rig.listed(), ["0"]);
}

#[test]
fn a_newer_format_is_refused() {
    let rig = Rig::new();
    rig.put(numbered(1)).ok();
    change(rig.store.join("manifest"), |bytes| bytes[8] = 2);
    expect_refusal(&rig, "it has format 2, which is newer than format 1");
}

#[test]
fn a_damaged_log_is_refused() {
    let rig = Rig::new();
    rig.put(numbered(3)).ok();
    change(rig.store.join("00000000000000000001.seg"), |bytes| bytes[300] ^= 1);
    let cause = "the log is damaged: 00000000000000000001.seg has no valid record at byte 243";
    expect_refusal(&rig, cause);
}

#[test]
fn a_mistyped_store_is_not_taken_for_an_empty_one() {
    let rig = Rig::new();
    assert!(rig.run("stats").error().starts_with("there is no store in "));
    for location in
        ["", "http://localhost/tasks", "redis:/localhost", "AMQP:localhost", "localhost:6379"]
    {
        let arguments = ["--store", location, "put", "--queue", "q"];
        finish(bare().current_dir(rig.scratch.path()).args(arguments), b"").error();
    }
    assert_eq!(fs::read_dir(rig.scratch.path()).unwrap().count(), 0);
    fs::write(&rig.store, "a file").unwrap();
    assert!(rig.put("").error().starts_with("cannot open the store in "));
}

#[test]
fn no_error_repeats_a_password() {
    let url = "rediz://user:hunter2@localhost/0";
    let option = format!("--stor={url}");
    let misplaced: [&[&str]; _] = [
        &[url, "stats"],
        &["stats", url],
        &[&option, "stats"],
        &["take", "--count", url],
        &["--store", url, "stats"],
        &["--store", url, "stats", "--queue", "q"],
    ];
    for arguments in misplaced {
        let ended = finish(bare().args(arguments), b"");
        assert!(ended.code != Some(0) && !ended.stderr.contains("hunter2"), "{ended:?}");
    }
    let help = finish(bare().env("TICKWIRE_DELAY_STORE", url).arg("--help"), b"");
    assert!(!help.ok().contains("hunter2"));
}

fn change(path: PathBuf, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn expect_refusal(rig: &Rig, cause: &str) {
    let files = || {
        let paths = fs::read_dir(&rig.store).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (fs::read(&path).unwrap(), path)).collect::<Vec<_>>()
    };
    let (before, expected) =
        (files(), format!("cannot open the store in {:?}: {cause}", rig.store));
    for ended in [rig.put(numbered(5)), rig.run("take --idle 0s"), rig.run("stats")] {
        assert!(ended.error().starts_with(&expected) && ended.stdout.is_empty(), "{ended:?}");
    }
    assert!(files() == before);
}
