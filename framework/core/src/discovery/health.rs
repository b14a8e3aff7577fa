//! Whether one member is in service or set aside, and when it is tried again.

use crate::time::{Backoff, Instant};

#[derive(Debug, Default)]
pub(super) struct Health {
    /// Counts the verdicts that changed anything. Calls that were in flight together fail together,
    /// and a late reply says nothing of the present, so only a call of this round is heard.
    round: u64,
    aside: Option<Aside>,
}

#[derive(Debug)]
struct Aside {
    failures: u64,
    until: Instant,
    on_trial: bool,
}

/// What a call was picked under.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    round: u64,
    is_trial: bool,
}

impl Health {
    pub(super) fn is_set_aside(&self) -> bool {
        self.aside.is_some()
    }

    /// Admits any call to a member in service, and one at a time once a backoff has run out.
    pub(super) fn admit(&mut self, now: impl FnOnce() -> Instant) -> Option<Ticket> {
        if let Some(aside) = &mut self.aside {
            if aside.on_trial || now() < aside.until {
                return None;
            }
            aside.on_trial = true;
        }
        Some(Ticket { round: self.round, is_trial: self.is_set_aside() })
    }

    /// Admits a call that has nowhere better to go.
    pub(super) fn last_resort(&self) -> Ticket {
        Ticket { round: self.round, is_trial: false }
    }

    /// True if that puts the member back in service.
    pub(super) fn succeeded(&mut self, ticket: Ticket) -> bool {
        let restored = ticket.round == self.round && self.aside.take().is_some();
        self.round += u64::from(restored);
        restored
    }

    /// True if that takes the member out of service.
    pub(super) fn failed(&mut self, ticket: Ticket, backoff: &Backoff, now: Instant) -> bool {
        let was_in_service = !self.is_set_aside();
        // A busy client's last resorts would otherwise run the backoff up to its cap at once.
        if ticket.round != self.round || !(was_in_service || ticket.is_trial) {
            return false;
        }
        let failures = self.aside.as_ref().map_or(0, |aside| aside.failures);
        let until = backoff.delay(failures).map_or(Instant::NEVER, |delay| now + delay);
        self.aside = Some(Aside { failures: failures + 1, until, on_trial: false });
        self.round += 1;
        was_in_service
    }

    /// A trial that ends with no verdict makes way for another.
    pub(super) fn abandoned(&mut self, ticket: Ticket) {
        if let Some(aside) = &mut self.aside
            && ticket.is_trial
            && ticket.round == self.round
        {
            aside.on_trial = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const BACKOFF: Backoff = Backoff::exponential(Duration::from_secs(1), Duration::from_secs(60));

    fn at(seconds: u64) -> Instant {
        Instant::from_nanos(seconds * 1_000_000_000)
    }

    fn failed_at_zero() -> Health {
        let mut health = Health::default();
        let ticket = health.admit(|| at(0)).unwrap();
        assert!(health.failed(ticket, &BACKOFF, at(0)));
        health
    }

    #[test]
    fn each_failed_trial_doubles_the_wait_and_a_success_ends_it() {
        let mut health = failed_at_zero();
        let mut trials = Vec::new();
        for second in 0..15 {
            if let Some(ticket) = health.admit(|| at(second)) {
                trials.push(second);
                assert!(!health.failed(ticket, &BACKOFF, at(second)));
            }
        }
        assert_eq!(trials, [1, 3, 7]);
        let trial = health.admit(|| at(15)).unwrap();
        assert!(health.succeeded(trial));
        assert!(!health.is_set_aside());
    }

    #[test]
    fn there_is_one_trial_at_a_time() {
        let mut health = failed_at_zero();
        let trial = health.admit(|| at(1)).unwrap();
        assert!(health.admit(|| at(50)).is_none());
        health.abandoned(trial);
        assert!(health.admit(|| at(50)).is_some());
    }

    #[test]
    fn calls_from_before_a_failure_change_nothing() {
        let mut health = Health::default();
        let [first, second, third] = [(); 3].map(|()| health.admit(|| at(0)).unwrap());
        assert!(health.failed(first, &BACKOFF, at(0)));
        assert!(!health.failed(second, &BACKOFF, at(0)));
        assert!(!health.succeeded(third));
        assert!(health.admit(|| at(0)).is_none());
        assert!(health.admit(|| at(1)).is_some());
    }

    #[test]
    fn a_last_resort_can_restore_a_member_but_not_prolong_its_wait() {
        let mut health = failed_at_zero();
        health.failed(health.last_resort(), &BACKOFF, at(0));
        assert!(health.admit(|| at(1)).is_some());
        assert!(health.succeeded(health.last_resort()));
    }
}
