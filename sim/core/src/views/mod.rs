//! Ways to look at a recorded run: a page for a browser, and a capture for Wireshark.

mod capture;
mod lanes;
mod outages;
mod payloads;
mod rows;
mod timeline;

use crate::{Failure, Trace};

impl Trace {
    /// The run as one HTML page that needs no other file: a lane for each host and thread, arrows
    /// for messages, and marks for faults, logs and the `failure`, whose report it also shows.
    ///
    /// It has the latest 250,000 events and messages, and every kept fault before those.
    pub fn timeline_page(&self, title: &str, failure: Option<&Failure>) -> String {
        timeline::page(self, title, failure)
    }

    /// The run's packets as a pcapng file, each stamped with the simulated time of its send.
    ///
    /// It has the latest 2^20 packets. Those from before the latest 64 MiB of payload have only
    /// their headers.
    pub fn capture(&self) -> Vec<u8> {
        capture::pcapng(self)
    }
}
