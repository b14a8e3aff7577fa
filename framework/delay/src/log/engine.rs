//! The log's thread: it applies requests, syncs once for all that have come, and then answers them.

use std::time::Duration;

use tickwire::time::{Instant, wall_clock};
use tickwire::{Completer, Error, ErrorKind, Result, sometimes};

use super::claims::Claims;
use super::compaction::Compactor;
use super::ledger::Ledger;
use super::mailbox::{Answer, Mailbox, Request};
use crate::Put;

/// The longest that a batch is held back for more requests.
const MAX_GATHERING: Duration = Duration::from_millis(1);

pub(super) struct Engine<'a> {
    mailbox: &'a Mailbox,
    ledger: Ledger,
    claims: Claims,
    compactor: Compactor,
    /// The answers that wait for the next sync.
    unanswered: Vec<Unanswered>,
    /// Callers who have just been answered tend to ask again at once. A sync for the first of them
    /// would make the others wait for two. So the next batch waits until it is as large as the
    /// callers' last, for at most as long as a sync takes.
    expected: usize,
    gather_until: Instant,
}

enum Unanswered {
    Put(Completer<Put>, Result<Put>),
    Other(Answer),
}

impl<'a> Engine<'a> {
    pub(super) fn new(mailbox: &'a Mailbox, ledger: Ledger) -> Self {
        Self {
            mailbox,
            ledger,
            claims: Claims::default(),
            compactor: Compactor::default(),
            unanswered: Vec::new(),
            expected: 0,
            gather_until: Instant::ORIGIN,
        }
    }

    /// Serves until the mailbox closes or the log stops. The directory is free when it returns.
    pub(super) fn run(mut self) -> Result<()> {
        let served = self.serve();
        let error = served.as_ref().err().map_or_else(closed, stopped);
        if served.is_err() {
            sometimes!("the log stops after a failed write or sync");
            tracing::error!("{error}");
        }
        self.mailbox.abandon(&error);
        self.answer(&served);
        self.claims.fail_all(&error);
        served?;
        self.compactor.finish(&mut self.ledger);
        self.ledger.log.close()
    }

    fn serve(&mut self) -> Result<()> {
        let (mut requests, mut deadline) = (Vec::new(), Instant::ORIGIN);
        while self.mailbox.receive(&mut requests, self.still_wanted(), deadline) {
            self.apply(&mut requests);
            let now = Instant::now();
            self.ledger.expire_leases(now);
            let next_due = self.claims.serve(&mut self.ledger);
            let has_gathered = now >= self.gather_until;
            if self.unanswered.is_empty() {
                if has_gathered {
                    self.ledger.log.prove()?;
                }
            } else if has_gathered || self.unanswered.len() >= self.expected {
                self.commit()?;
            }
            deadline = next_due.min(self.ledger.leases.next_end());
            if self.unanswered.is_empty() {
                if self.compactor.deadline(&self.ledger) <= now {
                    self.compactor.step(&mut self.ledger);
                }
                deadline = deadline.min(self.compactor.deadline(&self.ledger));
            }
            if !self.unanswered.is_empty() || self.ledger.log.owes_proof() {
                deadline = deadline.min(self.gather_until);
            }
            self.ledger.log.check()?;
        }
        self.ledger.log.sync()
    }

    /// How many more requests are worth waking for.
    fn still_wanted(&self) -> usize {
        match self.unanswered.len() {
            0 => 1,
            have => self.expected - have,
        }
    }

    fn apply(&mut self, requests: &mut Vec<Request>) {
        // Read after the requests were taken, so that no delay starts before its put did.
        let now = wall_clock();
        for request in requests.drain(..) {
            match request {
                Request::Put(queue, task, completer) => {
                    if completer.commit() {
                        let put = self.ledger.put(&queue, task, now);
                        self.unanswered.push(Unanswered::Put(completer, put));
                    }
                }
                Request::Claim(queue, claim) => self.claims.add(queue, claim),
                Request::Other(operation) => {
                    let answer = operation.run(Ok(&mut self.ledger));
                    self.unanswered.extend(answer.map(Unanswered::Other));
                }
            }
        }
    }

    fn commit(&mut self) -> Result<()> {
        let start = Instant::now();
        self.ledger.log.sync()?;
        let end = Instant::now();
        self.gather_until = end + (end - start).min(MAX_GATHERING);
        self.expected = self.unanswered.len() + self.mailbox.len();
        self.answer(&Ok(()));
        Ok(())
    }

    fn answer(&mut self, synced: &Result<()>) {
        for unanswered in self.unanswered.drain(..) {
            match unanswered {
                Unanswered::Put(completer, put) => _ = completer.complete(synced.clone().and(put)),
                Unanswered::Other(answer) => answer(synced.clone()),
            }
        }
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the store is closed")
}

pub(super) fn stopped(cause: &Error) -> Error {
    let message = format!("the store has stopped, and must be opened again: {cause}");
    Error::new(ErrorKind::Closed, message)
}
