//! One member of a balancer, and one call's use of it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::health::{Health, Ticket};
use crate::net::Address;
use crate::sync::Mutex;
use crate::time::{Backoff, Instant};
use crate::{Error, Promise};

/// An address that a [`Balancer`](super::Balancer) picks from, and the `T` kept for it.
pub struct Member<T> {
    pub(super) address: Address,
    pub(super) state: T,
    pub(super) backoff: Backoff,
    pub(super) health: Mutex<Health>,
    pub(super) withdrawn: Promise<()>,
}

/// The [`Member`] chosen for one call. Say how the call went with [`succeeded`](Self::succeeded)
/// or [`failed`](Self::failed); dropping it says nothing.
#[must_use]
pub struct Pick<T> {
    member: Arc<Member<T>>,
    ticket: Option<Ticket>,
}

impl<T> Member<T> {
    /// Where it is.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// What was made for it when it joined, such as a pool. That is dropped once the member is
    /// withdrawn and no call is using it.
    pub fn state(&self) -> &T {
        &self.state
    }

    /// Whether it has failed, and not succeeded since.
    pub fn is_set_aside(&self) -> bool {
        self.health.lock().is_set_aside()
    }

    /// Succeeds once the source no longer lists it, or the balancer is dropped. If the address
    /// returns, it is a new member.
    pub fn withdrawn(&self) -> Promise<()> {
        self.withdrawn.clone()
    }

    /// Whether it has been [`withdrawn`](Self::withdrawn).
    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.is_done()
    }
}

impl<T> Pick<T> {
    pub(super) fn new(member: &Arc<Member<T>>, ticket: Ticket) -> Self {
        Self { member: member.clone(), ticket: Some(ticket) }
    }

    /// The member answered, if only with an error of the application's. That puts it back in
    /// service if it was set aside.
    pub fn succeeded(mut self) {
        if self.ticket.take().is_some_and(|ticket| self.health.lock().succeeded(ticket)) {
            tracing::info!("{} is back in service", self.address);
        }
    }

    /// The member could not be reached, or did not answer. That sets it aside.
    pub fn failed(mut self, cause: &Error) {
        let Some(ticket) = self.ticket.take() else { return };
        if self.health.lock().failed(ticket, &self.backoff, Instant::now()) {
            tracing::warn!("{} is set aside: {cause}", self.address);
        }
    }
}

impl<T> Deref for Pick<T> {
    type Target = Member<T>;

    fn deref(&self) -> &Member<T> {
        &self.member
    }
}

impl<T> Drop for Pick<T> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.health.lock().abandoned(ticket);
        }
    }
}

impl<T> fmt::Debug for Member<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Member({})", self.address)
    }
}

impl<T> fmt::Debug for Pick<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pick({})", self.address)
    }
}
