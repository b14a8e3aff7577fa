//! A balancer's members, and whose turn it is.

use std::io;
use std::sync::Arc;

use super::{Member, Pick};
use crate::net::Address;
use crate::time::Instant;
use crate::{Completer, Error, ErrorKind, Result, random};

/// A member, and what tells it that it is withdrawn.
pub(super) type Seat<T> = (Arc<Member<T>>, Completer<()>);

pub(super) struct Roster<T> {
    /// In order of address.
    seats: Vec<Seat<T>>,
    next: usize,
    pub(super) has_list: bool,
    /// What the source has complained of since its last list.
    pub(super) trouble: Option<Error>,
    pub(super) has_failed: bool,
    pub(super) waiters: Vec<Completer<()>>,
}

impl<T> Roster<T> {
    pub(super) fn new() -> Self {
        let (seats, trouble, waiters) = Default::default();
        Self { seats, next: 0, has_list: false, trouble, has_failed: false, waiters }
    }

    pub(super) fn members(&self) -> Vec<Arc<Member<T>>> {
        self.seats.iter().map(|(member, _)| member.clone()).collect()
    }

    /// Those of the sorted `addresses` that are not members.
    pub(super) fn strangers(&self, addresses: &[Address]) -> Vec<Address> {
        let mut known = self.seats.iter().map(|(member, _)| &member.address).peekable();
        let is_new = |address: &&Address| {
            while known.next_if(|known| known < address).is_some() {}
            known.peek() != Some(address)
        };
        addresses.iter().filter(is_new).cloned().collect()
    }

    /// Adds `joiners`, and returns the members that are not among the sorted `addresses`.
    pub(super) fn replace(&mut self, addresses: &[Address], joiners: Vec<Seat<T>>) -> Vec<Seat<T>> {
        let mut listed = addresses.iter().peekable();
        let has_left = |(member, _): &mut Seat<T>| {
            while listed.next_if(|listed| **listed < member.address).is_some() {}
            listed.peek() != Some(&&member.address)
        };
        let leavers = self.seats.extract_if(.., has_left).collect();
        let was_empty = self.seats.is_empty();
        self.seats.extend(joiners);
        self.seats.sort_by(|(a, _), (b, _)| a.address.cmp(&b.address));
        if was_empty && self.seats.len() > 1 {
            // Or every client would send its first call to the same member.
            self.next = random::below(self.seats.len() as u64) as usize;
        }
        (self.has_list, self.trouble, self.has_failed) = (true, None, false);
        leavers
    }

    pub(super) fn pick(&mut self, except: &[Address]) -> Result<Pick<T>> {
        let count = self.seats.len();
        let mut turns = (self.next..self.next + count)
            .map(|turn| (turn % count, &self.seats[turn % count].0))
            .filter(|(_, member)| !except.contains(&member.address));
        let mut now = None;
        let admitted = turns.clone().find_map(|(index, member)| {
            let ticket = member.health.lock().admit(|| *now.get_or_insert_with(Instant::now))?;
            Some((index, member, ticket))
        });
        let chosen = admitted.or_else(|| {
            turns.next().map(|(index, member)| (index, member, member.health.lock().last_resort()))
        });
        let (index, member, ticket) = chosen.ok_or_else(|| self.nobody())?;
        let pick = Pick::new(member, ticket);
        self.next = index + 1;
        Ok(pick)
    }

    fn nobody(&self) -> Error {
        let message = match (self.has_list, self.seats.len()) {
            (false, _) => "the service's members are not known yet",
            (true, 0) => "the service has no members",
            (true, _) => "every member of the service has been tried",
        };
        self.with_trouble(Error::new(ErrorKind::Io(io::ErrorKind::NotConnected), message))
    }

    pub(super) fn with_trouble(&self, error: Error) -> Error {
        match &self.trouble {
            Some(trouble) => Error::new(error.kind(), format!("{error}: {trouble}")),
            None => error,
        }
    }
}
