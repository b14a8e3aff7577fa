//! Running a script on both backends.

use std::fmt::{Debug, Write};
use std::io;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use tickwire::thread::sleep;
use tickwire_sim::{Sim, Simulation};

/// The pause after each call on the kernel, in successive attempts. Loopback delivers a packet
/// within the call that sends it, unless a busy kernel puts that off. So a difference counts once
/// it has outlasted these.
const PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::ZERO, Duration::from_millis(1), Duration::from_millis(25)];

/// A call that can be made on either backend.
pub(crate) trait Call: Clone + Debug + Send + Sync + 'static {
    /// What the calls of one script share.
    type Bench;

    /// `sim` is there in the simulator.
    fn prepare(sim: Option<Sim>) -> io::Result<Self::Bench>;

    /// Makes the call, and puts its result in words that hold on any machine.
    fn make(&self, bench: &mut Self::Bench) -> io::Result<String>;

    /// Whether it affects the whole process.
    fn is_exclusive(&self) -> bool {
        false
    }
}

pub(crate) fn ok<T>(_: T) -> String {
    "ok".into()
}

pub(crate) fn name(error: &io::Error) -> String {
    match (format!("{:?}", error.kind()), error.raw_os_error()) {
        (_, Some(libc::EBADF)) => "EBADF".into(),
        (_, Some(libc::EMFILE)) => "EMFILE".into(),
        (_, Some(libc::EMSGSIZE)) => "EMSGSIZE".into(),
        (_, Some(libc::EDESTADDRREQ)) => "EDESTADDRREQ".into(),
        (kind, _) if kind == "Uncategorized" => error.to_string(),
        (kind, _) => kind,
    }
}

fn run<C: Call>(calls: &[C], sim: Option<Sim>, pause: Duration) -> io::Result<Vec<String>> {
    let mut bench = C::prepare(sim)?;
    let make = |call: &C| {
        let answer = call.make(&mut bench).unwrap_or_else(|error| name(&error));
        sleep(pause);
        answer
    };
    Ok(calls.iter().map(make).collect())
}

fn simulate<C: Call>(calls: &[C]) -> Vec<String> {
    let calls = calls.to_vec();
    let simulation = Simulation::new(move |sim| {
        sim.exact(Duration::ZERO);
        Ok(run(&calls, Some(*sim), Duration::from_millis(1))?)
    });
    simulation.run(0).unwrap()
}

/// The answers of both backends, or a table of where they part.
pub(crate) fn compare<C: Call>(calls: &[C]) -> Result<Vec<String>, String> {
    static PROCESS: RwLock<()> = RwLock::new(());
    let (_alone, _sharing);
    if calls.iter().any(C::is_exclusive) {
        _alone = PROCESS.write().unwrap_or_else(PoisonError::into_inner);
    } else {
        _sharing = PROCESS.read().unwrap_or_else(PoisonError::into_inner);
    }
    let (simulated, mut real) = (simulate(calls), Vec::new());
    for pause in PAUSES {
        real = run(calls, None, pause).expect("the kernel's side can be set up");
        if real == simulated {
            return Ok(real);
        }
    }
    Err(table(calls, ("the kernel", &real), ("the simulator", &simulated)))
}

/// Both backends must give each call the answer that stands beside it.
#[track_caller]
pub(crate) fn check<C: Call>(parts: &[&[(C, &str)]]) {
    let script = parts.iter().copied().flatten();
    let (calls, expected): (Vec<_>, Vec<_>) =
        script.map(|(call, answer)| (call.clone(), answer.to_string())).unzip();
    let answers = compare(&calls).unwrap_or_else(|table| panic!("{table}"));
    assert!(
        answers == expected,
        "{}",
        table(&calls, ("both", &answers), ("the script", &expected))
    );
}

fn table<C: Call>(calls: &[C], left: (&str, &[String]), right: (&str, &[String])) -> String {
    let mut table = format!("\n  {:<40} {:<32} {}\n", "", left.0, right.0);
    for ((call, left), right) in calls.iter().zip(left.1).zip(right.1) {
        let (mark, call) = (if left == right { ' ' } else { '>' }, format!("{call:?}"));
        writeln!(table, "{mark} {call:<40} {left:<32} {right}").unwrap();
    }
    table
}
