//! What is on the disk: the format, the store that an earlier version wrote, damage, and torn tails.

use std::path::Path;
use std::time::UNIX_EPOCH;

use tickwire::{EventLoopGroup, Result, fs};
use tickwire_delay::{Listed, LogOptions, State, Store, Task};
use tickwire_delay_sim::image::{Image, Standing};
use tickwire_sim::Sim;
use tickwire_suite::{Logs, apply, ms, on_mio, secs};

use crate::scratch::Scratch;

/// Never change these files: every later version must open them. A new format adds a directory.
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1");

fn describe(task: &Listed) -> String {
    let Listed { id, body, attempts, reason, .. } = task;
    let due = task.due.duration_since(UNIX_EPOCH).unwrap().as_millis();
    format!("{id} {body:?} due {due}, attempts {attempts}, {reason:?}")
}

/// Opens it in a directory of its own, on the simulated disk.
fn open(image: &Image) -> Result<Vec<String>> {
    let dir = format!("/tmp/{}", tickwire::random::u64());
    Ok(image.open(Path::new(&dir))?.into_iter().map(|task| task.id).collect())
}

#[track_caller]
fn expect_damage(image: &Image, how: &str) {
    let error = open(image).unwrap_err().to_string();
    assert!(error.contains("the log is damaged: ") && error.contains(how), "{error}");
}

/// Two segments, with all but the last record proven.
fn sample() -> Image {
    let mut image = Image::default();
    image.put("a", b"one").synced().put("b", b"two").begin_segment();
    image.put("c", b"three").synced().remove(1).put("d", b"four").synced();
    image
}

#[apply(on_mio)]
fn the_store_of_format_1_opens_with_all_of_its_tasks() -> Result<()> {
    let scratch = Scratch::new();
    fs::create_dir(&scratch.path)?;
    for entry in fs::read_dir(FIXTURE)?.flatten() {
        fs::write(scratch.path.join(entry.file_name()), fs::read(entry.path())?)?;
    }
    let store = Store::open(&EventLoopGroup::new(1)?, &scratch.path).wait()?;
    let list = |queue, state| -> Result<Vec<String>> {
        Ok(store.queue(queue)?.list(state, None, 100).wait()?.tasks.iter().map(describe).collect())
    };
    let expected = [
        r#"leased b"held" due 1000, attempts 1, None"#,
        r#"requeued b"back" due 2000, attempts 0, None"#,
        r#"retried b"again" due 32503680000000, attempts 1, None"#,
        r#"carried b"\0\xff" due 32503680000001, attempts 0, None"#,
    ];
    assert_eq!(list("rides", State::Waiting)?, expected);
    assert_eq!(
        list("rides", State::Dead)?,
        [r#"dead b"lost" due 0, attempts 1, Some("no driver")"#]
    );
    assert_eq!(list("短信", State::Waiting)?.len(), 10);
    let rides = store.queue("rides")?;
    assert!(rides.put(Task::new("").id("carried")).wait()?.is_duplicate);
    assert_eq!(rides.claim(1, secs(60)).wait()?[0].attempt(), 2);
    Ok(())
}

/// How the fixture was made. It has every kind of record, and has been compacted.
#[test]
#[ignore = "writes a fixture, to the directory that FIXTURE names"]
fn write_a_fixture() -> Result<()> {
    let (dir, options) =
        (std::env::var("FIXTURE").unwrap(), LogOptions::default().segment_size(512));
    let store = Store::open_log(&EventLoopGroup::new(1)?, dir, options).wait()?;
    let (rides, far) = (store.queue("rides")?, UNIX_EPOCH + secs(32_503_680_000));
    rides.put(Task::new(&b"\0\xff"[..]).id("carried").due(far + ms(1))).wait()?;
    let take = |id, body: &'static str, due| {
        rides.put(Task::new(body).id(id).due(UNIX_EPOCH + ms(due))).wait()?;
        rides.claim(1, secs(60)).wait().map(|mut tasks| tasks.remove(0))
    };
    (0..10).try_for_each(|_| take("done", "finished", 0)?.ack().wait())?;
    store.queue("短信")?.put_all(vec![Task::new("你好".repeat(10)).due(far); 10]).wait()?;
    take("dead", "lost", 0)?.bury("no driver").wait()?;
    take("retried", "again", 0)?.retry(far).wait()?;
    take("requeued", "back", 0)?.bury("a mistake").wait()?;
    take("leased", "held", 1000)?;
    rides.requeue("requeued").wait()?;
    rides.reschedule("requeued", UNIX_EPOCH + ms(2000)).wait()?;
    rides.put(Task::new("").id("cancelled")).wait()?;
    rides.cancel("cancelled").wait()?;
    store.close().wait()
}

#[tickwire_sim::test(seeds = 1)]
fn records_mean_what_the_manual_says() -> Result<()> {
    let (mut image, standing) =
        (Image::default(), |number, due, attempts| Standing { number, due, attempts });
    image.put("a", b"1").put("b", b"2").put("c", b"3").put("d", b"4").begin_segment();
    image.update(standing(1, 7, 2)).remove(2).remove(99).update(standing(98, 0, 0));
    image.task(standing(3, 5, 1), "c", Some("why"), b"3").put("c", b"5");
    image.task(standing(4, 5, 1), "d", Some("why"), b"4").update(standing(4, 9, 0));
    let expected = [
        r#"c b"5" due 0, attempts 0, None"#,
        r#"a b"1" due 7, attempts 2, None"#,
        r#"d b"4" due 9, attempts 0, None"#,
        r#"c b"3" due 5, attempts 1, Some("why")"#,
    ];
    assert_eq!(
        image.open("/tmp/tasks".as_ref())?.iter().map(describe).collect::<Vec<_>>(),
        expected
    );
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_change_to_any_byte_is_refused_but_in_the_last_proof() -> Result<()> {
    for (name, bytes) in &sample().files {
        for at in 0..bytes.len() {
            let mut image = sample();
            image.files.get_mut(name).unwrap()[at] ^= 0x10;
            match *name == Image::segment(4) && at >= bytes.len() - 17 {
                true => assert_eq!(open(&image)?, ["b", "c", "d"]),
                false => drop(open(&image).expect_err(&format!("byte {at} of {name}"))),
            }
        }
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_torn_tail_is_cut_off_even_with_whole_records_after_its_hole() -> Result<()> {
    let (logs, start) = (Logs::capture(), sample().tail().len());
    let mut whole = sample();
    whole.put("e", b"five").put("f", b"six");
    let end_of_e = start + 47;
    for len in start..whole.tail().len() {
        let mut image = whole.clone();
        image.tail().truncate(len);
        assert_eq!(open(&image)?.len(), if len < end_of_e { 3 } else { 4 });
    }
    whole.tail()[start + 20..end_of_e].fill(0);
    assert_eq!(open(&whole)?, ["b", "c", "d"]);
    logs.wait_for(&format!("a write that a crash tore is cut off, from byte {start} of"));
    expect_damage(whole.synced(), &format!("4.seg has no valid record at byte {start}"));
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_missing_shortened_or_foreign_file_is_refused() -> Result<()> {
    let changed = |change: &dyn Fn(&mut Image)| {
        let mut image = sample();
        image.begin_segment().put("e", b"");
        change(&mut image);
        image
    };
    for first in [1, 4, 9] {
        let name = Image::segment(first);
        expect_damage(&changed(&|it| _ = it.files.remove(&name)), &format!("{name} is missing"));
    }
    let cut = |it: &mut Image| it.files.get_mut(&Image::segment(1)).unwrap().truncate(46);
    expect_damage(&changed(&cut), "1.seg is cut short");
    expect_damage(&changed(&|it| _ = it.files.remove("manifest")), "the manifest is missing");
    let manifest =
        |bytes: Vec<u8>| changed(&|it| _ = it.files.insert("manifest".into(), bytes.clone()));
    expect_damage(&manifest(Vec::new()), "the manifest is missing");
    expect_damage(&manifest("a shopping list".into()), "is not that of a task log");
    expect_damage(&manifest(sample().files["manifest"].clone()), "9.seg is not part of the log");
    expect_damage(sample().record(77, b"?"), "4.seg has no valid record");
    expect_damage(sample().put("b", b"twin"), "two pending tasks of \"q\" have one id");
    Ok(())
}

#[tickwire_sim::test(seeds = 5)]
fn damage_to_the_last_batch_is_not_taken_for_a_torn_write_after_a_kill(sim: &Sim) -> Result<()> {
    let open = || Store::open(&EventLoopGroup::new(1)?, "/tmp/tasks").wait();
    sim.host("store", move || {
        if !fs::exists("/tmp/tasks")? {
            let queue = open()?.queue("q")?;
            queue.put(Task::new("precious")).wait()?;
            tickwire::thread::sleep(secs(3600));
        }
        fs::File::options()
            .write(true)
            .open("/tmp/tasks/00000000000000000001.seg")?
            .write_all_at(b"?", 50)?;
        assert!(open().unwrap_err().to_string().contains("has no valid record at byte 0"));
        Ok(())
    });
    tickwire::thread::sleep(secs(10));
    sim.restart("store");
    sim.wait_for_exit("store");
    Ok(())
}
