//! Finding the members of a service, and spreading calls over them.
//!
//! A [`Source`] says which addresses a service has: a [`Fixed`] list, a [`HostName`], or a registry
//! such as the one in `tickwire-zookeeper`. A [`Balancer`] follows a source, and picks a member for
//! each call. Neither knows the protocol that the members speak.

mod balancer;
mod fixed;
mod health;
mod host_name;
mod member;
mod roster;

use std::fmt;

pub use balancer::{Balancer, BalancerBuilder};
pub use fixed::Fixed;
pub use host_name::HostName;
pub use member::{Member, Pick};

use crate::net::Address;
use crate::{Error, EventLoop, Result};

/// Says which addresses a service has, now and as they change.
pub trait Source {
    /// Calls `observer` with each [`Update`], in order, until the guard is dropped.
    ///
    /// It must not block. The observer can be called on any thread, and inside this call.
    /// `event_loop` is there for a source that needs timers. An error means that the source's
    /// settings can never work.
    fn follow(&self, event_loop: &EventLoop, observer: Observer) -> Result<Following>;
}

/// Hears from a [`Source`]. It must not block.
pub type Observer = Box<dyn FnMut(Update) + Send>;

/// What a [`Source`] has to say. The last list stands until the next one, whatever comes between.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Update {
    /// Every member, in any order. An address that is listed twice is one member.
    Members(Vec<Address>),
    /// The source is out of reach for now, and is being tried again.
    Unreachable(Error),
    /// The source cannot answer until somebody steps in, as with a wrong password.
    Failed(Error),
}

/// Keeps a [`Source`] reporting, until it is dropped.
#[must_use = "the source stops reporting when this is dropped"]
pub struct Following {
    _guard: Box<dyn Send + Sync>,
}

impl Following {
    /// Holds `guard`, whose drop stops the source.
    pub fn new(guard: impl Send + Sync + 'static) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

impl<S: Source + ?Sized> Source for &S {
    fn follow(&self, event_loop: &EventLoop, observer: Observer) -> Result<Following> {
        (**self).follow(event_loop, observer)
    }
}

impl<S: Source + ?Sized> Source for Box<S> {
    fn follow(&self, event_loop: &EventLoop, observer: Observer) -> Result<Following> {
        (**self).follow(event_loop, observer)
    }
}

impl fmt::Debug for Following {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Following").finish_non_exhaustive()
    }
}
