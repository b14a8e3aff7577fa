//! The lanes of the timeline: one for each host's system, and one for each of its threads.

use std::collections::BTreeMap;

use crate::{Event, EventKind, Fault, HostId, Trace};

pub(super) struct Lanes<'a> {
    trace: &'a Trace,
    /// Each lane's host and thread name. The hosts' own lanes come first, and have none.
    pub(super) all: Vec<(HostId, Option<&'a str>)>,
    /// The lanes of live threads, by host and number.
    taken: BTreeMap<(HostId, u32), usize>,
    /// A thread takes over the lane of one of its name that has ended, as after a restart.
    free: BTreeMap<(HostId, Option<&'a str>), Vec<usize>>,
}

impl<'a> Lanes<'a> {
    pub(super) fn new(trace: &'a Trace) -> Self {
        let all = HostId::all(trace.hosts.len()).map(|host| (host, None)).collect();
        Self { trace, all, taken: BTreeMap::new(), free: BTreeMap::new() }
    }

    /// The lane of what `thread` does on `host`. What it causes on another host is that system's.
    pub(super) fn of(&mut self, host: HostId, thread: u32) -> usize {
        if self.trace.homes.get(&thread) != Some(&host) {
            return host.index();
        }
        let label = (host, self.trace.thread_name(thread));
        *self.taken.entry((host, thread)).or_insert_with(|| {
            self.free.get_mut(&label).and_then(Vec::pop).unwrap_or_else(|| {
                self.all.push(label);
                self.all.len() - 1
            })
        })
    }

    /// The lane of the next event.
    pub(super) fn follow(&mut self, event: &Event) -> usize {
        let (host, thread) = (event.host, event.thread);
        let lane = match event.kind {
            EventKind::Fault(Fault::Stall(host, thread, _)) => self.of(host, thread),
            _ => self.of(host, thread),
        };
        match event.kind {
            // Even a thread that does nothing to be seen has its lane.
            EventKind::Spawned { thread } => drop(self.of(host, thread)),
            EventKind::Finished => self.release(host, thread, thread),
            EventKind::Started => self.release(host, 0, u32::MAX),
            _ => {}
        }
        lane
    }

    /// The lane of the host's thread of this name that was last to begin, or else the host's own.
    pub(super) fn named(&self, host: &str, thread: &str) -> usize {
        let host = HostId::at(self.trace.hosts.iter().position(|name| name == host).unwrap_or(0));
        let mut lanes = self.taken.values().rev().copied().chain(0..self.all.len());
        lanes.find(|lane| self.all[*lane] == (host, Some(thread))).unwrap_or(host.index())
    }

    fn release(&mut self, host: HostId, first: u32, last: u32) {
        for (_, lane) in self.taken.extract_if((host, first)..=(host, last), |_, _| true) {
            self.free.entry(self.all[lane]).or_default().push(lane);
        }
    }
}
