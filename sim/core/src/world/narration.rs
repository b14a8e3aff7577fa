//! Events in plain words.

use std::fmt;
use std::time::Duration;

use super::fault::Fault;
use super::trace::{Event, EventKind, Trace};

impl Trace {
    /// One line of the timeline: when, where and what.
    pub fn line(&self, event: &Event) -> String {
        let mut place = self.host_name(event.host).to_owned();
        if let Some(thread) = self.thread_name(event.thread) {
            place = format!("{place}/{thread}");
        }
        let (seconds, micros) = (event.at.as_secs(), event.at.subsec_micros());
        format!("{seconds:>5}.{micros:06} s  {place:<22} {}", self.describe(event))
    }

    /// What an event is, without its time or place.
    pub fn describe(&self, event: &Event) -> String {
        use EventKind::*;
        let text = String::from_utf8_lossy(&event.data);
        match event.kind {
            Started => "starts".into(),
            Exited => "exits".into(),
            Spawned { .. } => format!("starts thread {text}"),
            Finished => "ends".into(),
            Preempted => format!("is preempted{text}"),
            Buggified => format!("takes the rare path {text:?}"),
            Panicked => format!("panics: {text}"),
            Fault(fault) => self.describe_fault(fault),
            Calm => "chaos ends".into(),
            Note | Log => text.into(),
            Resolved { addresses } => format!("looks up {text}: {addresses} found"),
            Listening { address } => format!("listens on {address}"),
            StoppedListening { address } => format!("stops listening on {address}"),
            Connecting { connection, to, .. } => format!("#{connection} connects to {to}"),
            ListeningAtPath => format!("listens on unix:{text}"),
            ConnectedToPath { connection } => format!("#{connection} connects to unix:{text}"),
            Connected { connection } => format!("#{connection} is connected"),
            Accepted { connection } => format!("#{connection} is accepted"),
            Wrote { connection, bytes } => {
                let more = if bytes as usize > event.data.len() { "..." } else { "" };
                format!("#{connection} writes {bytes} B \"{}\"{more}", event.data.escape_ascii())
            }
            Arrived { connection, bytes } => format!("#{connection} receives {bytes} B"),
            EndArrived { connection } => format!("#{connection} receives the end of the stream"),
            Read { connection, bytes } => format!("#{connection} reads {bytes} B"),
            ShutDown { connection } => format!("#{connection} shuts down writing"),
            Closed { connection } => format!("#{connection} is closed"),
            Lost { connection } => format!("#{connection} loses a packet"),
            Udp(udp) => udp.describe(&event.data),
            Disk(disk) => disk.describe(&event.data),
            Broken { connection, error } => format!("#{connection} fails: {error}"),
        }
    }

    fn describe_fault(&self, fault: Fault) -> String {
        use Fault::*;
        let name = |host| self.host_name(host);
        let link = |from, to| format!("the link from {} to {}", name(from), name(to));
        match fault {
            Kill(host) => format!("{} is killed", name(host)),
            PowerCut(host) => format!("power cut on {}", name(host)),
            Terminate(host) => format!("{} is asked to terminate", name(host)),
            Restart(host) => format!("{} is restarted", name(host)),
            Pause(host) => format!("{} is paused", name(host)),
            Resume(host) => format!("{} is resumed", name(host)),
            Stall(host, thread, time) => {
                let thread = self.thread_name(thread).unwrap_or_default();
                format!("thread {thread} of {} stalls for {time:?}", name(host))
            }
            LimitDescriptors(host, limit) => format!("{} may open {limit} descriptors", name(host)),
            Spurious(host) => format!("the sockets of {} are reported ready", name(host)),
            Interrupt(host) => format!("the polls of {} are interrupted", name(host)),
            StepClock(host, nanos) => {
                let way = if nanos < 0 { "back" } else { "forward" };
                let step = Duration::from_nanos(nanos.unsigned_abs());
                format!("the wall clock of {} steps {way} by {step:?}", name(host))
            }
            Drift(host, ppm) => format!("the clocks of {} drift by {ppm} ppm", name(host)),
            DelayLookups(host, time) => format!("look-ups on {} take {time:?}", name(host)),
            FailLookups(host) => format!("look-ups on {} fail", name(host)),
            StaleRecords(host) => format!("look-ups on {} give a stale address first", name(host)),
            RestoreLookups(host) => format!("look-ups on {} work again", name(host)),
            Partition(a, b) => format!("partition between {} and {}", name(a), name(b)),
            PartitionOneWay(from, to) => format!("{} is cut", link(from, to)),
            Heal(a, b) => format!("{} and {} are joined again", name(a), name(b)),
            Isolate(host) => format!("{} is cut off from all others", name(host)),
            Rejoin(host) => format!("{} is back on the network", name(host)),
            Clog(from, to, time) => format!("{} is clogged for {time:?}", link(from, to)),
            Loss(from, to, ppm) => {
                format!("{} loses {}% of packets", link(from, to), f64::from(ppm) / 1e4)
            }
            Bandwidth(from, to, Some(rate)) => {
                format!("{} carries {rate} bytes a second", link(from, to))
            }
            Bandwidth(from, to, None) => {
                format!("{} has no limit on its bandwidth", link(from, to))
            }
            Duplicate(from, to, ppm) => {
                format!("{} repeats {}% of datagrams", link(from, to), f64::from(ppm) / 1e4)
            }
            Reorder(from, to, ppm, _) => {
                format!("{} holds back {}% of datagrams", link(from, to), f64::from(ppm) / 1e4)
            }
            Disk(host, fault) => fault.describe(name(host)),
            Reset(a, b) => format!("connections between {} and {} are reset", name(a), name(b)),
        }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.omitted > 0 {
            writeln!(f, "({} earlier events were not kept)", self.omitted)?;
        }
        self.events().try_for_each(|event| writeln!(f, "{}", self.line(event)))
    }
}
