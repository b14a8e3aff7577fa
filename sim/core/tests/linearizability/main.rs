//! The check of recorded histories.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use tickwire::net::{TcpListener, TcpStream};
use tickwire::sync::{Arc, Mutex};
use tickwire::{Error, Result, thread};
use tickwire_sim::{Cause, Chaos, History, Model, Sim, Simulation};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Register(u64);

#[derive(Clone, Copy, Debug)]
enum Op {
    Get,
    Set(u64),
    Add(u64),
}

impl Model for Register {
    type Input = Op;
    type Output = u64;

    fn apply(&mut self, op: &Op) -> u64 {
        self.0 = match *op {
            Op::Get => self.0,
            Op::Set(value) => value,
            Op::Add(more) => self.0 + more,
        };
        self.0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Table(BTreeMap<u64, Register>);

impl Model for Table {
    type Input = (u64, Op);
    type Output = u64;

    fn apply(&mut self, (key, op): &(u64, Op)) -> u64 {
        self.0.entry(*key).or_default().apply(op)
    }

    fn key((key, _): &(u64, Op)) -> Option<String> {
        Some(key.to_string())
    }
}

/// The complaint about the history that `script` makes, if there is one.
fn complaint(script: impl Fn(&History<Register>) + Send + Sync + 'static) -> Option<String> {
    let simulation = Simulation::new(move |sim| {
        let history = sim.history(Register(0)).search_limit(20_000);
        script(&history);
        history.check();
        Ok(())
    });
    let failure = simulation.run(0).result.err()?;
    assert_eq!(failure.cause, Cause::Check, "{failure}");
    Some(failure.message)
}

#[test]
fn a_stale_read_is_explained() {
    let message = complaint(|history| {
        let _timed_out = history.call(Op::Set(1));
        thread::sleep(SECOND);
        history.call(Op::Get).returned(1);
        history.call(Op::Set(2)).returned(2);
        let read = history.call(Op::Get);
        thread::sleep(SECOND);
        read.returned(1);
    });
    let expected = "\
the history is not linearizable
No order fits 4 calls, 1 of them with no answer.
The longest that does has 3, and ends:
  0.000000 s onwards  test/main  Set(1), with no answer
  1.000000 to 1.000000 s  test/main  Get -> 1
  1.000000 to 1.000000 s  test/main  Set(2) -> 2
The state is then Register(2), and one of these must come next:
  1.000000 to 2.000000 s  test/main  Get -> 1, but the model gives 2";
    assert_eq!(message.unwrap(), expected);
}

#[test]
fn a_call_with_no_answer_takes_effect_late_or_never_and_a_refused_one_never() {
    let reads = |is_refused: bool, values: &'static [u64]| {
        complaint(move |history| {
            let call = history.call(Op::Add(1));
            if is_refused {
                call.had_no_effect();
            }
            values.iter().for_each(|value| history.call(Op::Get).returned(*value));
        })
        .is_none()
    };
    assert!(reads(false, &[]) && reads(false, &[0, 0]) && reads(false, &[0, 1]));
    assert!(!reads(false, &[1, 0]) && !reads(false, &[1, 2]) && !reads(true, &[1]));
    assert_eq!(complaint(|_| ()), None);
}

#[test]
fn many_calls_with_no_answer_do_not_blow_the_search_up() {
    let message = complaint(|history| {
        for value in 1..=20 {
            drop([history.call(Op::Set(value)), history.call(Op::Get)]);
        }
        history.call(Op::Get).returned(7);
        history.call(Op::Get).returned(21);
    });
    assert!(message.unwrap().starts_with("the history is not linearizable"));
}

#[test]
fn a_search_that_passes_its_limit_fails_and_says_so() {
    let message = complaint(|history| {
        (0..30).for_each(|bit| drop(history.call(Op::Add(2 << bit))));
        history.call(Op::Get).returned(1);
    });
    assert!(message.unwrap().contains("20000 steps (search_limit) did not settle 31 calls"));
}

/// A call's input, its start, and its end with its answer.
type Entry = (Op, usize, Option<(usize, u64)>);

/// Tries every order.
fn some_order_fits(state: &Register, left: &[Entry]) -> bool {
    let first_end = left.iter().filter_map(|(.., end)| Some(end.as_ref()?.0)).min();
    let Some(first_end) = first_end else { return true };
    left.iter().enumerate().any(|(place, (op, start, end))| {
        let mut state = state.clone();
        let output = state.apply(op);
        *start < first_end
            && end.is_none_or(|(_, told)| told == output)
            && some_order_fits(&state, &[&left[..place], &left[place + 1..]].concat())
    })
}

#[test]
fn the_verdict_is_that_of_trying_every_order() {
    let mut verdicts = [0, 0];
    for seed in 0..1500 {
        let expected = Arc::new(std::sync::OnceLock::new());
        let theirs = expected.clone();
        let simulation = Simulation::new(move |sim| {
            let history = sim.history(Register(0));
            let (mut entries, mut open) = (Vec::<Entry>::new(), Vec::new());
            for moment in 0..11 {
                if open.is_empty() || sim.chance(0.6) {
                    let op =
                        [Op::Get, Op::Set(sim.random(0..3)), Op::Add(1)][sim.random(0..3) as usize];
                    open.push((entries.len(), history.call(op)));
                    entries.push((op, moment, None));
                } else {
                    let (place, call) = open.remove(sim.random(0..open.len() as u64) as usize);
                    let told = if let Op::Set(value) = entries[place].0 {
                        value
                    } else {
                        sim.random(0..4)
                    };
                    call.returned(told);
                    entries[place].2 = Some((moment, told));
                }
            }
            theirs.get_or_init(|| some_order_fits(&Register(0), &entries));
            history.check();
            Ok(())
        });
        let passed = simulation.record(seed).result.is_ok();
        assert_eq!(Some(&passed), expected.get(), "seed {seed}");
        verdicts[usize::from(passed)] += 1;
    }
    assert!(verdicts.iter().all(|count| *count > 200), "{verdicts:?}");
}

/// Takes lines of a key and an amount to add.
fn serve() -> Result<()> {
    let table = Arc::new(Mutex::new(Table::default()));
    for stream in TcpListener::bind("0.0.0.0:4000")?.incoming().flatten() {
        let table = table.clone();
        thread::spawn(move || -> Option<()> {
            let line = BufReader::new(&stream).lines().next()?.ok()?;
            let (key, more) = line.strip_suffix('.')?.split_once(' ')?;
            let sum = table.lock().apply(&(key.parse().ok()?, Op::Add(more.parse().ok()?)));
            writeln!(&stream, "{sum}.").ok()
        });
    }
    Ok(())
}

fn add(key: u64, more: u64) -> Result<u64> {
    let stream = TcpStream::connect_timeout("server:4000", SECOND)?;
    stream.set_read_timeout(Some(SECOND))?;
    writeln!(&stream, "{key} {more}.")?;
    let line = BufReader::new(&stream).lines().next().transpose()?.unwrap_or_default();
    line.strip_suffix('.').and_then(|sum| sum.parse().ok()).ok_or_else(|| Error::other("cut short"))
}

/// Clients that may crash in the middle of a call. A retry is a bug, since an add is not idempotent.
fn counters(sim: &Sim, retries: bool) -> Result<()> {
    let (sim, history) = (*sim, sim.history(Table::default()));
    sim.host("server", serve);
    for name in ["a", "b", "c"] {
        let history = history.clone();
        sim.host(name, move || {
            loop {
                let (key, more) = (sim.random(0..4), sim.random(0..2));
                let call = history.call((key, Op::Add(more)));
                match add(key, more)
                    .or_else(|error| if retries { add(key, more) } else { Err(error) })
                {
                    Ok(sum) => call.returned(sum),
                    Err(_) => thread::sleep(SECOND),
                }
                thread::sleep(SECOND / 5);
            }
        });
    }
    sim.chaos(Chaos::default().crash(["a", "b", "c"]));
    thread::sleep(5 * SECOND);
    history.check();
    Ok(())
}

#[tickwire_sim::test]
fn a_correct_service_is_linearizable_under_chaos(sim: &Sim) -> Result<()> {
    counters(sim, false)
}

#[test]
fn a_sweep_finds_a_retry_that_adds_twice() {
    let failure = Simulation::new(|sim| counters(sim, true)).sweep(0..200).failure.unwrap();
    assert!(failure.message.starts_with("the history is not linearizable"), "{failure}");
    assert!(failure.message.contains("on the key"), "{failure}");
}
