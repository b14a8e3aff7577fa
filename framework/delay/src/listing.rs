//! What an operator sees of a queue.

use std::time::SystemTime;

use tickwire::bytes::Bytes;

/// Where a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is not due yet, or nobody has claimed it.
    Waiting,
    /// A consumer holds it.
    Leased,
    /// It has been given up on, and stays until it is requeued or discarded.
    Dead,
}

/// A task in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// Its id.
    pub id: String,
    /// Its body.
    pub body: Bytes,
    /// When it is or was last due.
    pub due: SystemTime,
    /// How many times it has been delivered.
    pub attempts: u32,
    /// Why it is dead, if it is.
    pub reason: Option<String>,
}

/// Part of a listing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// Its tasks. There can be fewer than were asked for though more follow.
    pub tasks: Vec<Listed>,
    /// Where the next page starts, unless this one is known to be the last.
    pub next: Option<Cursor>,
}

/// A place in a listing, good for the open store that gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor(pub(crate) Bytes);

/// How many tasks a queue has. A count that the store cannot know is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Those that are not due yet.
    pub delayed: Option<u64>,
    /// Those that are due, and wait for a consumer.
    pub due: u64,
    /// Those that a consumer holds.
    pub leased: Option<u64>,
    /// Those that have been given up on.
    pub dead: u64,
}

/// What a requeue did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requeued {
    /// The dead tasks that are now due.
    pub requeued: u64,
    /// Those that stay dead, because a task with the same id is pending.
    pub blocked: u64,
}
