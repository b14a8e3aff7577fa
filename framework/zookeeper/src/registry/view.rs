//! What a subscriber knows of a service's members.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use tickwire::Error;
use tickwire::net::Address;

use super::entry::Entry;

#[derive(Default)]
pub(super) struct View {
    children: BTreeMap<String, Child>,
    /// How many children give each address. A server that has crashed and come back has two.
    addresses: BTreeMap<Address, usize>,
    /// Members from before an outage, which may have to register again and not have done so yet.
    awaited: BTreeSet<Address>,
    has_changed: bool,
}

pub(super) enum Child {
    Member(Entry),
    Garbled,
    /// It may not be read, and so cannot be watched.
    Denied(Error),
}

impl Child {
    fn serving(&self) -> Option<&Address> {
        match self {
            Self::Member(entry) if entry.takes_calls => Some(&entry.address),
            _ => None,
        }
    }
}

impl View {
    pub(super) fn list(&self) -> Vec<Address> {
        let missing = self.awaited.iter().filter(|it| !self.addresses.contains_key(it));
        self.addresses.keys().chain(missing).cloned().collect()
    }

    /// Whether the list has changed since the last call.
    pub(super) fn take_change(&mut self) -> bool {
        mem::take(&mut self.has_changed)
    }

    pub(super) fn is_denied(&self, name: &str) -> bool {
        matches!(self.children.get(name), Some(Child::Denied(_)))
    }

    /// The reason, if there is no member and some child may not be read.
    pub(super) fn denial(&self) -> Option<&Error> {
        if !self.addresses.is_empty() {
            return None;
        }
        self.children.values().find_map(|child| match child {
            Child::Denied(error) => Some(error),
            _ => None,
        })
    }

    pub(super) fn insert(&mut self, name: String, child: Child) {
        if let Child::Member(entry) = &child {
            let was_awaited = self.awaited.remove(&entry.address);
            self.has_changed |= was_awaited && !self.addresses.contains_key(&entry.address);
        }
        if let Some(address) = child.serving() {
            let count = self.addresses.entry(address.clone()).or_default();
            self.has_changed |= *count == 0;
            *count += 1;
        }
        self.remove(&name);
        self.children.insert(name, child);
    }

    pub(super) fn remove(&mut self, name: &str) {
        let child = self.children.remove(name);
        if let Some(address) = child.as_ref().and_then(Child::serving)
            && let Some(count) = self.addresses.get_mut(address)
        {
            *count -= 1;
            if *count == 0 {
                self.addresses.remove(address);
                self.has_changed |= !self.awaited.contains(address);
            }
        }
    }

    /// Forgets the children that are not in `listing`, and returns those that have to be read.
    pub(super) fn align(&mut self, mut listing: Vec<String>) -> Vec<String> {
        listing.sort_unstable();
        let mut known = self.children.iter().peekable();
        let mut gone = Vec::new();
        listing.retain(|name| {
            while let Some((missing, _)) = known.next_if(|(known, _)| *known < name) {
                gone.push(missing.clone());
            }
            let child = known.next_if(|(known, _)| *known == name);
            child.is_none_or(|(_, child)| matches!(child, Child::Denied(_)))
        });
        gone.extend(known.map(|(missing, _)| missing.clone()));
        gone.iter().for_each(|name| self.remove(name));
        listing
    }

    /// Keeps each member listed until its node is read again, or until [`give_up`](Self::give_up).
    pub(super) fn hold(&mut self) {
        self.awaited.extend(self.addresses.keys().cloned());
    }

    /// Holds the members, and forgets every child.
    pub(super) fn start_again(&mut self) {
        self.hold();
        self.children.clear();
        self.addresses.clear();
    }

    pub(super) fn is_awaiting(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub(super) fn give_up(&mut self) {
        let awaited = mem::take(&mut self.awaited);
        self.has_changed |= awaited.iter().any(|it| !self.addresses.contains_key(it));
    }
}
