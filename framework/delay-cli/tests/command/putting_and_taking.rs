//! `put` and `take`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::rig::{BINARY, Ended, Rig, bare, field, finish, numbered, start};

#[test]
fn tasks_come_when_they_are_due_and_only_once() {
    let (rig, start) = (Rig::new(), Instant::now());
    let input = r#"{"id":"a1","delay":"300ms","body":"text"}
        {"id":"a2","at":"2020-01-01T08:00:00+08:00","body":"张三 \"x\"\n"}
        {"id":"a3","delay":"1h","body":""}"#;
    assert_eq!(rig.put(input).ok(), "a1\na2\na3\n");
    let expected = r#"{"id":"a2","body":"张三 \"x\"\n","attempt":1}
{"id":"a1","body":"text","attempt":1}
"#;
    assert_eq!(rig.run("take --count 2").ok(), expected);
    assert!(start.elapsed() >= Duration::from_millis(300));
    assert_eq!(rig.run("take --idle 50ms").ok(), "");
    assert_eq!(rig.listed(), ["a3"]);
}

#[test]
fn take_claims_no_more_than_its_count_and_idles_only_with_nothing_due() {
    let rig = Rig::new();
    finish(&mut rig.command("put --in-flight 7"), numbered(600).as_bytes()).ok();
    assert_eq!(rig.run("take --count 0").ok(), "");
    assert_eq!(rig.run("take --count 3").field("id"), ["0", "1", "2"]);
    assert_eq!(rig.run("take --idle 0s").field("attempt"), ["1"; 597]);
}

#[test]
fn an_id_is_printed_while_the_input_stays_open() {
    let rig = Rig::new();
    let mut put = rig.command("put").spawn().unwrap();
    let (mut input, mut ids) = (put.stdin.take().unwrap(), lines(&mut put));
    input.write_all(b"{\"id\":\"a\",\"body\":\"\"}\n\n{\"id\":\"b\",").unwrap();
    assert_eq!(ids.next().unwrap(), "a");
    input.write_all(b"\"body\":\"\"}\n").unwrap();
    assert_eq!(ids.next().unwrap(), "b");
    drop(input);
    Ended::of(put).ok();
}

#[test]
fn a_duplicate_changes_nothing_and_is_remarked() {
    let rig = Rig::new();
    let put = rig.put("{\"id\":\"a\",\"body\":\"first\"}\n{\"id\":\"a\",\"body\":\"second\"}\n");
    assert_eq!((put.code, &*put.stdout), (Some(0), "a\na\n"));
    assert_eq!(
        put.stderr,
        "tickwire-delay: line 2: \"a\" is pending already, and stays as it was\n"
    );
    assert_eq!(rig.run("take --idle 0s").field("body"), ["first"]);
}

#[test]
fn odd_ids_binary_bodies_and_windows_files_go_through() {
    let rig = Rig::new();
    let input = "\u{feff}{\"id\":\"a\\nb\",\"body_base64\":\"AP8=\"}\r\n \r\n{\"body\":\"no id\"}";
    let put = rig.put(input);
    let ids: Vec<_> = put.ok().lines().collect();
    assert_eq!((ids[0], ids[1].len()), (r#""a\nb""#, 32));
    let expected = format!(
        "{{\"id\":\"a\\nb\",\"body_base64\":\"AP8=\",\"attempt\":1}}\n\
         {{\"id\":\"{}\",\"body\":\"no id\",\"attempt\":1}}\n",
        ids[1]
    );
    assert_eq!(rig.run("take --count 2").ok(), expected);
    assert_eq!(rig.put(&expected).ok(), put.ok());
}

#[test]
fn a_queues_name_is_no_path_and_the_store_can_come_from_the_environment() {
    let rig = Rig::new();
    let run = |command, input: &str| {
        let arguments = ["--queue", "../../escape", command];
        finish(bare().env("TICKWIRE_DELAY_STORE", &rig.store).args(arguments), input.as_bytes())
    };
    run("put", r#"{"id":"../a","body":""}"#).ok();
    assert_eq!(run("list", "").field("id"), ["../a"]);
    assert!(rig.listed().is_empty());
    assert_eq!(std::fs::read_dir(rig.scratch.path()).unwrap().count(), 1);
}

#[test]
fn an_output_that_cannot_be_written_loses_no_task_and_costs_no_attempt() {
    let rig = Rig::new();
    rig.put(numbered(10)).ok();
    // Not a pipe: a process that another test is starting could hold its other end for a moment.
    let (broken, _peer) = UnixStream::pair().unwrap();
    broken.shutdown(Shutdown::Write).unwrap();
    let full = File::options().write(true).open("/dev/full").unwrap();
    let read_only = File::open("/dev/null").unwrap();
    for output in [Stdio::from(OwnedFd::from(broken)), full.into(), read_only.into()] {
        let take = finish(rig.command("take --idle 0s").stdout(output), b"");
        assert!(take.error().starts_with("cannot write to standard output: "), "{take:?}");
    }
    let script = r#"exec "$0" --store "$1" take --idle 0s --queue q >&-"#;
    let mut closed = Command::new("sh");
    closed
        .args(["-c", script, BINARY])
        .arg(&rig.store)
        .stdin(Stdio::piped())
        .stderr(Stdio::piped());
    assert_eq!(finish(&mut closed, b"").error(), "standard output is closed");
    assert_eq!(rig.run("take --idle 0s").field("attempt"), ["1"; 10]);
}

#[test]
fn a_slow_reader_keeps_its_leases() {
    let rig = Rig::new();
    rig.put(numbered(1000)).ok();
    let take = rig.command("take --idle 0s --lease 900ms").spawn().unwrap();
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(Ended::of(take).field("attempt"), ["1"; 1000]);
}

#[test]
fn kills_of_the_producer_and_of_the_consumer_lose_no_printed_id() {
    let rig = Rig::new();
    let put = start(&mut rig.command("put --in-flight 50"), numbered(50_000).as_bytes());
    let acknowledged = kill_after(put, 2000);
    assert!(acknowledged.len() < 50_000, "the kill came too late");
    let mut taken = Vec::new();
    for _ in 0..2 {
        taken.extend(kill_after(rig.command("take").spawn().unwrap(), 300));
    }
    taken.extend(rig.run("take --idle 0s").stdout.lines().map(String::from));
    let distinct: BTreeSet<_> = taken.iter().map(|line| field(line, "id")).collect();
    assert!(acknowledged.iter().all(|id| distinct.contains(id)));
    assert!(taken.len() <= distinct.len() + 2 * 256, "a kill repeats at most one batch");
    assert!(rig.listed().is_empty());
}

fn lines(child: &mut Child) -> impl Iterator<Item = String> + use<> {
    BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap)
}

/// Kills it once it has printed `count` lines, and returns all the whole lines that it printed.
fn kill_after(mut child: Child, count: usize) -> Vec<String> {
    let (mut output, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    (0..count).for_each(|_| assert!(output.read_line(&mut text).unwrap() > 0));
    child.kill().unwrap();
    child.wait().unwrap();
    output.read_to_string(&mut text).unwrap();
    text.split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
        .map(String::from)
        .collect()
}
