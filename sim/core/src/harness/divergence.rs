//! Two runs of one seed that differ.

use crate::{EventKind, Trace};

/// The events that the digest covers, a line each.
pub(super) fn timeline(trace: &Trace) -> String {
    let hashed = trace.events().filter(|event| event.kind != EventKind::Log);
    hashed.map(|event| trace.line(event).replace('\n', " ") + "\n").collect()
}

/// Says that the runs differ, and where the first two of `timelines` that are unlike do.
pub(super) fn describe(timelines: &[&str]) -> String {
    let mut text = "two runs of this seed differed, so it cannot be replayed\n".to_owned();
    if let Some([one, other]) = timelines.array_windows().find(|[one, other]| one != other) {
        let place = one.lines().zip(other.lines()).take_while(|(one, other)| one == other).count();
        let [one, other] =
            [one, other].map(|run| run.lines().nth(place).unwrap_or("  (the run ends)"));
        text += &format!("the first difference is at event {}:\n{one}\n{other}\n", place + 1);
    }
    text + "Look for state that outlives a run, such as a static, and for real I/O or addresses.\n\
            tickwire::sync::HostLocal and tickwire::thread::ThreadLocal start afresh in each run.\n\
            A lazy static that builds a HashMap shifts the order of other maps in the run that fills it."
}
