//! The operator's subcommands.

use std::time::Duration;

use crate::rig::{Ended, Rig, numbered};

const THREE: &str = r#"{"id":"late","at":"2999-01-01T00:00:00.0001Z","body":"b"}
    {"id":"soon","at":"2998-01-01T00:00:00-01:00","body":"a"}
    {"id":"due","at":"2020-01-01T00:00:00Z","body":"c"}"#;

/// Buries the first `count` tasks that are due.
fn bury(rig: &Rig, count: usize) {
    let queue = rig.open();
    for task in queue.claim(count, Duration::from_secs(600)).wait().unwrap() {
        task.bury("no driver").wait().unwrap();
    }
    queue.store().close().wait().unwrap();
}

#[test]
fn list_and_stats_show_each_state_and_change_nothing() {
    let rig = Rig::new();
    rig.put(THREE).ok();
    assert_eq!(
        rig.run("stats").ok(),
        "{\"pending\":3,\"delayed\":2,\"due\":1,\"leased\":0,\"dead\":0}\n"
    );
    bury(&rig, 1);
    let expected = r#"{"id":"soon","state":"waiting","at":"2998-01-01T01:00:00.000Z","attempts":0,"body":"a"}
{"id":"late","state":"waiting","at":"2999-01-01T00:00:00.001Z","attempts":0,"body":"b"}
{"id":"due","state":"dead","at":"2020-01-01T00:00:00.000Z","attempts":1,"reason":"no driver","body":"c"}
"#;
    assert_eq!(rig.run("list").ok(), expected);
    assert_eq!(rig.run("list --state dead").field("id"), ["due"]);
    assert_eq!(rig.run("list --limit 1").field("id"), ["soon"]);
    assert_eq!(rig.run("stats").field("dead"), ["1"]);
}

#[test]
fn a_long_listing_can_be_put_elsewhere_or_cut_short() {
    let (rig, copy) = (Rig::new(), Rig::new());
    rig.put(numbered(2500)).ok();
    let listing = rig.run("list");
    assert_eq!(copy.put(listing.ok()).ok().lines().count(), 2500);
    assert!(copy.run("list").ok() == listing.ok());
    let mut list = rig.command("list").spawn().unwrap();
    drop(list.stdout.take());
    Ended::of(list).ok();
}

#[test]
fn cancel_removes_the_tasks_that_it_finds_and_names_the_rest() {
    let rig = Rig::new();
    rig.put(THREE).ok();
    assert_eq!(rig.run("cancel due").ok(), "due\n");
    let partly = rig.run("cancel due late other");
    assert_eq!(partly.stdout, "late\n");
    assert_eq!(partly.error(), r#"no pending task has the id "due" or "other""#);
    assert_eq!(rig.listed(), ["soon"]);
}

#[test]
fn reschedule_moves_a_task_either_way() {
    let rig = Rig::new();
    rig.put(THREE).ok();
    assert_eq!(rig.run("reschedule due --at 3000-01-01T00:00:00Z").ok(), "due\n");
    assert_eq!(rig.run("reschedule late --delay 20ms").ok(), "late\n");
    assert_eq!(rig.run("take --count 1").field("id"), ["late"]);
    assert_eq!(rig.listed(), ["soon", "due"]);
    assert_eq!(
        rig.run("reschedule late --delay 1s").error(),
        r#"no pending task has the id "late""#
    );
    assert_eq!(rig.run("reschedule soon").code, Some(2));
}

#[test]
fn requeue_and_discard_go_by_id_or_take_all() {
    let rig = Rig::new();
    rig.put(numbered(5)).ok();
    bury(&rig, 5);
    assert_eq!((rig.run("requeue").code, rig.run("discard 0 --all").code), (Some(2), Some(2)));
    assert_eq!(rig.run("requeue 3").field("requeued"), ["1"]);
    assert_eq!(rig.run("requeue 3").error(), r#"no dead task has the id "3""#);
    assert_eq!(rig.run("discard 4").ok(), "{\"discarded\":1}\n");
    rig.put(numbered(1)).ok();
    let blocked = rig.run("requeue --all");
    assert_eq!(blocked.stdout, "{\"requeued\":2,\"blocked\":1}\n");
    assert_eq!(blocked.error(), "1 stayed dead, as a task with the same id is pending");
    assert_eq!(rig.run("discard --all").field("discarded"), ["1"]);
    assert_eq!(rig.run("take --idle 0s").field("id"), ["3", "0", "1", "2"]);
}
