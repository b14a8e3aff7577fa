//! Disks: their faults, and what crashes leave of them.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::rc::Rc;

use tickwire::Result;
use tickwire::fs::{self, File};
use tickwire::sync::{Mutex, mpsc};
use tickwire::thread::{self, sleep};
use tickwire_sim::{Chaos, DiskFault, EventKind, Family, Fault, Record, Sim, Simulation};

use crate::wire::*;

const IO_ERROR: &str = "Input/output error (os error 5)";

/// Runs `before` on the host `db`, crashes it, and gives what `after` finds at the restart.
fn across<T: 'static>(
    sim: &Sim,
    crash: fn(&Sim, &str),
    before: impl Fn() -> io::Result<()> + 'static,
    after: impl Fn() -> io::Result<T> + 'static,
) -> T {
    let ((done, finished), sim) = (mpsc::channel(), *sim);
    sim.host("db", move || {
        let first = sim.stats("db").starts == 1;
        let _ = done.send(if first { before().map(|()| None)? } else { Some(after()?) });
        forever()
    });
    finished.recv().unwrap();
    crash(&sim, "db");
    sim.restart("db");
    finished.recv().unwrap().unwrap()
}

/// Every state that a power cut leaves after `before`, over many seeds.
fn aftermaths(before: fn() -> io::Result<()>) -> Vec<String> {
    let simulation =
        Simulation::new(move |sim| Ok(across(sim, Sim::power_cut, before, || tree("/tmp"))));
    Vec::from_iter((0..400).map(|seed| simulation.run(seed).unwrap()).collect::<BTreeSet<_>>())
}

/// As in `a=xy d(b=.z)`, with the first byte of each sector, and a dot for zero.
fn tree(path: &str) -> io::Result<String> {
    let mut parts = Vec::new();
    for entry in fs::read_dir(path)? {
        let (entry, path) = entry.map(|it| (it.file_name(), it.path().display().to_string()))?;
        parts.push(if fs::metadata(&path)?.is_dir() {
            format!("{}({})", entry.display(), tree(&path)?)
        } else {
            let firsts = fs::read(path)?.into_iter().step_by(512).map(char::from);
            format!("{}={}", entry.display(), firsts.collect::<String>().replace('\0', "."))
        });
    }
    parts.sort();
    Ok(parts.join(" "))
}

fn sectors(letters: &str) -> Vec<u8> {
    letters.bytes().flat_map(|letter| [letter; 512]).collect()
}

fn synced(path: &str, letters: &str) -> io::Result<File> {
    let mut file = File::create(path)?;
    file.write_all(&sectors(letters))?;
    file.sync_all().map(|()| file)
}

fn durable(letters: &str) -> io::Result<File> {
    let file = synced("/tmp/a", letters)?;
    fs::sync_dir("/tmp").map(|()| file)
}

fn failure<T>(result: io::Result<T>) -> String {
    result.err().unwrap().to_string().rsplit(": ").next().unwrap().into()
}

#[tickwire_sim::test(seeds = 20)]
fn a_kill_keeps_what_was_not_synced(sim: &Sim) {
    let write = || fs::write("/tmp/a", sectors("xy"));
    assert_eq!(across(sim, Sim::kill, write, || tree("/tmp")), "a=xy");
}

#[tickwire_sim::test(seeds = 20)]
fn what_a_kill_keeps_a_later_power_cut_can_still_take(sim: &Sim) {
    let kill_then_cut = |sim: &Sim, host: &str| {
        sim.kill(host);
        sim.power_cut_losing_all(host);
    };
    let append = || durable("x")?.write_all(&sectors("y"));
    assert_eq!(across(sim, kill_then_cut, append, || tree("/tmp")), "a=x");
}

#[test]
fn a_power_cut_keeps_any_subset_of_overwritten_sectors() {
    let states = aftermaths(|| durable("ooo")?.write_all_at(&sectors("nnn"), 0));
    let all = ["nnn", "nno", "non", "noo", "onn", "ono", "oon", "ooo"];
    assert_eq!(states, all.map(|state| format!("a={state}")));
}

#[test]
fn a_power_cut_can_shorten_an_append_or_leave_a_hole_in_it() {
    let states = aftermaths(|| durable("o")?.write_all(&sectors("xy")));
    assert_eq!(states, ["a=o", "a=o.", "a=o..", "a=o.y", "a=ox", "a=ox.", "a=oxy"]);
}

#[test]
fn a_sector_can_be_left_as_any_of_its_unsynced_writes() {
    let states = aftermaths(|| {
        let file = durable("o")?;
        ["1", "2"].into_iter().try_for_each(|letter| file.write_all_at(&sectors(letter), 0))
    });
    assert_eq!(states, ["a=1", "a=2", "a=o"]);
}

#[test]
fn an_unsynced_cut_is_kept_or_undone_whole() {
    assert_eq!(aftermaths(|| durable("xyz")?.set_len(512)), ["a=x", "a=xyz"]);
}

#[test]
fn a_name_is_safe_only_once_its_directory_is_synced() {
    assert_eq!(aftermaths(|| synced("/tmp/a", "x").map(drop)), ["", "a=x"]);
    assert_eq!(aftermaths(|| durable("x").map(drop)), ["a=x"]);
    assert_eq!(aftermaths(|| durable("x").and_then(|_| fs::remove_file("/tmp/a"))), ["", "a=x"]);
    let in_new_directory = || {
        fs::create_dir("/tmp/d")?;
        synced("/tmp/d/a", "x").and_then(|_| fs::sync_dir("/tmp/d"))
    };
    assert_eq!(aftermaths(in_new_directory), ["", "d(a=x)"]);
}

#[test]
fn a_rename_is_whole_but_safe_only_with_both_syncs() {
    fn replace() -> io::Result<()> {
        durable("o")?;
        synced("/tmp/b", "n").and_then(|_| fs::rename("/tmp/b", "/tmp/a"))
    }
    assert_eq!(aftermaths(replace), ["a=n", "a=o", "a=o b=n"]);
    assert_eq!(aftermaths(|| replace().and_then(|()| fs::sync_dir("/tmp"))), ["a=n"]);
    let with_unsynced_bytes = || {
        fs::write("/tmp/b", sectors("n"))?;
        fs::rename("/tmp/b", "/tmp/a").and_then(|()| fs::sync_dir("/tmp"))
    };
    assert_eq!(aftermaths(with_unsynced_bytes), ["a=", "a=.", "a=n"]);
}

#[test]
fn a_move_between_directories_never_loses_the_file() {
    let states = aftermaths(|| {
        durable("x")?;
        fs::create_dir("/tmp/d").and_then(|()| fs::rename("/tmp/a", "/tmp/d/a"))
    });
    assert_eq!(states, ["a=x", "a=x d()", "d(a=x)"]);
}

#[tickwire_sim::test(seeds = 1)]
fn a_sync_does_not_cover_what_is_written_while_it_runs(sim: &Sim) {
    sim.exact(ms(10));
    let race = || {
        let (file, other) = (durable("")?, File::options().append(true).open("/tmp/a")?);
        file.write_all_at(&sectors("x"), 0)?;
        let syncing = thread::spawn(move || file.sync_data());
        sleep(ms(5));
        (&other).write_all(&sectors("y")).and(syncing.join().unwrap())
    };
    assert_eq!(across(sim, Sim::power_cut_losing_all, race, || tree("/tmp")), "a=x");
}

#[tickwire_sim::test(seeds = 20)]
fn a_failed_sync_loses_its_sectors_though_a_retry_succeeds(sim: &Sim) {
    let sim = *sim;
    let retry = move || {
        let (file, bystander) = (durable("oo")?, File::open("/tmp/a")?);
        file.write_all_at(&sectors("n"), 0)?;
        sim.fail_disk_syncs("db");
        assert_eq!([file.sync_data(), fs::sync_dir("/tmp")].map(failure), [IO_ERROR; 2]);
        sim.restore_disk("db");
        assert_eq!(failure(bystander.sync_data()), IO_ERROR);
        file.write_all_at(&sectors("m"), 512)?;
        assert_eq!(tree("/tmp")?, "a=nm");
        file.sync_data()
    };
    assert_eq!(across(&sim, Sim::power_cut, retry, || tree("/tmp")), "a=om");
}

#[tickwire_sim::test(seeds = 1)]
fn failed_reads_and_writes_change_nothing(sim: &Sim) -> Result<()> {
    let file = durable("o")?;
    sim.fail_disk_writes("test");
    let changes = [
        file.write_all_at(b"n", 0),
        file.set_len(0),
        fs::create_dir("/tmp/d"),
        fs::rename("/tmp/a", "/tmp/b"),
        fs::remove_file("/tmp/a"),
    ];
    assert_eq!(changes.map(failure), [IO_ERROR; 5]);
    assert_eq!(tree("/tmp")?, "a=o");
    sim.fail_disk_reads("test");
    assert_eq!([failure(fs::read("/tmp/a")), failure(fs::read_dir("/tmp"))], [IO_ERROR; 2]);
    sim.restore_disk("test");
    file.write_all_at(b"n", 0)?;
    assert_eq!(tree("/tmp")?, "a=n");
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_full_disk_cuts_a_write_short_until_space_is_freed(sim: &Sim) -> Result<()> {
    let (old, mut file) = (durable("o")?, File::create("/tmp/b")?);
    sim.fill_disk("test", 1024);
    assert_eq!(file.write(&sectors("xyz"))?, 1024);
    assert_eq!(kind(file.write(b"z")), Some(ErrorKind::StorageFull));
    assert_eq!(kind(File::create("/tmp/c")), Some(ErrorKind::StorageFull));
    file.write_all_at(b"w", 0)?;
    fs::remove_file("/tmp/a")?;
    assert_eq!(kind(file.write(b"z")), Some(ErrorKind::StorageFull), "it is still open");
    drop(old);
    assert_eq!(file.write(&sectors("zz"))?, 512);
    sim.free_disk("test");
    file.write_all(b"!")?;
    assert_eq!(tree("/tmp")?, "b=wyz!");
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_slow_disk_delays_each_call(sim: &Sim) -> Result<()> {
    sim.exact(ms(3));
    let file = synced("/a", "x")?;
    assert_eq!(sim.elapsed(), ms(3));
    sim.delay_disk("test", secs(1));
    file.write_all_at(b"y", 0).and_then(|()| file.sync_data())?;
    assert_eq!(sim.elapsed(), ms(2006));
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_process_takes_its_locks_and_descriptors_with_it(sim: &Sim) {
    let hold = || {
        let (file, second) = (File::create("/lock")?, File::open("/lock")?);
        file.lock()?;
        std::mem::forget(file);
        thread::spawn(move || second.lock());
        sleep(ms(1));
        Ok(())
    };
    across(sim, Sim::kill, hold, || Ok(File::open("/lock")?.try_lock()?));
    assert_eq!(sim.stats("db").descriptors, 0);
    assert_eq!(fs::exists("/lock").ok(), Some(false), "each host has its own disk");
    sim.set_descriptor_limit("test", 0);
    assert_eq!(failure(File::create("/a")), "Too many open files (os error 24)");
}

#[tickwire_sim::test(seeds = 20)]
fn the_destructors_of_a_killed_process_write_nothing(sim: &Sim) {
    let buffer = || {
        let mut writer = io::BufWriter::new(File::create("/tmp/a")?);
        writer.write_all(b"x")?;
        thread::spawn(move || (forever(), writer));
        sleep(ms(1));
        Ok(())
    };
    assert_eq!(across(sim, Sim::kill, buffer, || tree("/tmp")), "a=");
}

#[test]
fn a_directory_is_listed_in_a_drawn_order() {
    let simulation = Simulation::new(|_| {
        ["/tmp/a", "/tmp/b", "/tmp/c"].into_iter().try_for_each(fs::create_dir)?;
        Ok(fs::read_dir("/tmp")?.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>())
    });
    assert_eq!((0..50).map(|seed| simulation.run(seed).unwrap()).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
fn the_trace_tells_what_a_power_cut_took() {
    let simulation = Simulation::new(|sim| {
        let write = || durable("")?.write_all(b"hello").and(fs::rename("/tmp/a", "/tmp/b"));
        across(sim, Sim::power_cut_losing_all, write, || Ok(()));
        Ok(())
    });
    let trace = simulation.record(0).trace.unwrap();
    let on_disk = trace.events().filter(|event| matches!(event.kind, EventKind::Disk(_)));
    assert_eq!(
        on_disk.map(|event| trace.describe(event)).collect::<Vec<_>>(),
        [
            "creates /tmp/a",
            "syncs /tmp/a",
            "opens /tmp",
            "syncs /tmp",
            "writes 5 B at 0 of /tmp/a \"hello\"",
            "renames /tmp/a to /tmp/b",
            "loses the rename of /tmp/a to /tmp/b, as its directory was not synced",
            "loses 1 unsynced sector of /tmp/a: 5 B before, 0 B now",
        ]
    );
}

#[test]
fn a_record_of_zeros_keeps_everything() {
    let write = || fs::write("/tmp/a", sectors("xy"));
    let simulation =
        Simulation::new(move |sim| Ok(across(sim, Sim::power_cut, write, || tree("/tmp"))));
    assert_eq!(simulation.replay(&Record::default()).unwrap(), "a=xy");
}

/// A counter that is replaced by rename, and must never go back on what it has acknowledged.
fn counter(chaos: Chaos, syncs_directory: bool) -> Simulation {
    Simulation::new(move |sim| {
        let acknowledged = Rc::new(Mutex::new(0));
        let theirs = acknowledged.clone();
        let step = move || -> io::Result<()> {
            let stored = if fs::exists("/n")? { fs::read("/n")?[0] } else { 0 };
            assert!(stored >= *theirs.lock(), "an acknowledged count was lost");
            let mut file = File::create("/n.new")?;
            file.write_all(&[stored.saturating_add(1)]).and_then(|()| file.sync_data())?;
            fs::rename("/n.new", "/n")?;
            if syncs_directory {
                fs::sync_dir("/")?;
            }
            *theirs.lock() = stored.saturating_add(1);
            Ok(())
        };
        sim.host("db", move || {
            loop {
                sleep(if step().is_ok() { ms(10) } else { ms(500) });
            }
        });
        sim.chaos(chaos.clone().calm_after(secs(60)));
        while *acknowledged.lock() < 20 {
            sleep(ms(100));
        }
        Ok(())
    })
}

#[test]
fn chaos_finds_a_missing_directory_sync_and_passes_its_fix() {
    let chaos = Chaos::default().crash(["db"]).with(Family::FullDisk).with(Family::DiskError);
    let failure = counter(chaos.clone(), false).sweep(0..100).failure.unwrap();
    assert!(failure.to_string().contains("an acknowledged count was lost"));
    let fixed = counter(chaos, true);
    assert_eq!(fixed.sweep(0..300).unwrap().passed, 300);
    for seed in 0..20 {
        let run = fixed.record(seed);
        assert_eq!(fixed.replay(&run.record.unwrap()).trace, run.trace);
    }
}

#[test]
fn each_family_draws_its_own_disk_faults() {
    for (family, expected) in [
        (Family::SlowDisk, "Delay"),
        (Family::FullDisk, "Fill Free"),
        (Family::DiskError, "FailReads FailSyncs FailWrites Restore"),
    ] {
        let simulation = counter(Chaos::none().with(family), true);
        let name = |fault: DiskFault| format!("{fault:?}").split('(').next().unwrap().to_owned();
        let mut names = BTreeSet::new();
        for trace in (0..40).map(|seed| simulation.record(seed).trace.unwrap()) {
            names.extend(trace.events().filter_map(|event| match event.kind {
                EventKind::Fault(Fault::Disk(_, fault)) => Some(name(fault)),
                _ => None,
            }));
        }
        assert_eq!(Vec::from_iter(names).join(" "), expected);
    }
}
