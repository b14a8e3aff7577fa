//! Recording what a source says.

use std::sync::Arc;

use tickwire::discovery::{Following, Source, Update};
use tickwire::sync::Mutex;
use tickwire::{Error, EventLoopGroup, Result};
use tickwire_suite::eventually;

/// Follows a source, and keeps every update.
#[derive(Debug)]
pub struct Follower {
    updates: Arc<Mutex<Vec<Update>>>,
    _following: Following,
}

impl Follower {
    /// Starts to follow.
    pub fn start(source: impl Source, group: &EventLoopGroup) -> Result<Self> {
        let updates = Arc::new(Mutex::new(Vec::new()));
        let theirs = updates.clone();
        let _following = source.follow(group.next(), Box::new(move |it| theirs.lock().push(it)))?;
        Ok(Self { updates, _following })
    }

    /// Every list so far, each in order of its text.
    pub fn lists(&self) -> Vec<Vec<String>> {
        self.updates.lock().iter().filter_map(list).collect()
    }

    /// The last list.
    pub fn latest(&self) -> Option<Vec<String>> {
        self.updates.lock().iter().rev().find_map(list)
    }

    /// Waits until the last list is `expected`.
    #[track_caller]
    pub fn expect(&self, expected: &[&str]) {
        eventually(&format!("the members are {expected:?}"), || {
            self.latest().is_some_and(|members| members == expected)
        });
    }

    /// Waits until the last update is a complaint, and returns it.
    #[track_caller]
    pub fn complaint(&self) -> Error {
        let mut complaint = None;
        eventually("the source complains", || {
            if let Some(Update::Unreachable(it) | Update::Failed(it)) = self.updates.lock().last() {
                complaint = Some(it.clone());
            }
            complaint.is_some()
        });
        complaint.expect("it has complained")
    }
}

fn list(update: &Update) -> Option<Vec<String>> {
    let Update::Members(members) = update else { return None };
    let mut members: Vec<_> = members.iter().map(ToString::to_string).collect();
    members.sort();
    Some(members)
}
