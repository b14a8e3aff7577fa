//! One server's connections: carrying out what their ledger decides.
//!
//! The framework's own pool lends each connection to one user at a time, and so cannot pipeline.

use std::sync::Arc;

use tickwire::net::Address;
use tickwire::sync::Mutex;
use tickwire::thread::catch_panic;
use tickwire::time::Instant;
use tickwire::{Error, ErrorKind, EventLoop, Promise, Result, Timer};

use super::Client;
use super::builder::Settings;
use super::engine::Engine;
use super::job::{Attempt, Ending};
use super::ledger::{Ledger, State, Step};
use super::link::Link;
use crate::transport::Messages;

pub(super) struct Pool {
    pub(super) address: Address,
    pub(super) settings: Arc<Settings>,
    home: EventLoop,
    books: Mutex<Books>,
}

struct Books {
    ledger: Ledger,
    /// One timer serves every deadline, so a call that ends in time costs none.
    alarm: Option<(Instant, Timer)>,
    watches_membership: bool,
}

impl Pool {
    pub(super) fn new(address: Address, settings: Arc<Settings>, home: EventLoop) -> Arc<Self> {
        let ledger = Ledger::new(settings.clone());
        let books = Mutex::new(Books { ledger, alarm: None, watches_membership: false });
        Arc::new(Self { address, settings, home, books })
    }

    pub(super) fn submit(self: &Arc<Self>, attempt: Attempt) {
        let withdrawn = self.change(|books| {
            let is_first = !std::mem::replace(&mut books.watches_membership, true);
            let withdrawn = is_first.then(|| attempt.pick.withdrawn());
            books.ledger.submit(attempt);
            withdrawn
        });
        if let Some(withdrawn) = withdrawn {
            let pool = Arc::downgrade(self);
            withdrawn.finally(move |_| {
                pool.upgrade().map(|pool| pool.update(|ledger| ledger.enter(State::Withdrawn)));
            });
        }
    }

    /// Closes each connection once no call needs it, and returns the promises that they have.
    pub(super) fn wind_down(self: &Arc<Self>) -> Vec<Promise<()>> {
        self.update(|ledger| ledger.enter(State::WindingDown))
    }

    pub(super) fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut Ledger) -> R) -> R {
        self.change(|books| change(&mut books.ledger))
    }

    fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut Books) -> R) -> R {
        let mut books = self.books.lock();
        let result = change(&mut books);
        books.ledger.advance();
        self.set_alarm(&mut books);
        // Nearly always there is one step or none, and the list keeps its memory.
        let first = books.ledger.steps.pop_front();
        let others: Vec<_> = books.ledger.steps.drain(..).collect();
        drop(books);
        first.into_iter().chain(others).for_each(|step| self.take(step));
        result
    }

    fn take(self: &Arc<Self>, step: Step) {
        match step {
            Step::End(attempt, ending) => attempt.end(ending, &self.address),
            Step::Connect(engine) => {
                let pool = self.clone();
                let connecting = self.connect(engine);
                connecting.unwrap_or_else(|cause| self.home.completed(Err(cause))).finally(
                    move |end| {
                        // From a success on, the link reports.
                        if let Err(cause) = end {
                            pool.update(|ledger| ledger.connect_failed(&cause));
                        }
                    },
                );
            }
            Step::Watch(id, seqid, write) => {
                let pool = self.clone();
                write.finally(move |written| {
                    // A write fails only with its connection.
                    if written.is_ok() {
                        pool.update(|ledger| ledger.settle(id, seqid, Ending::Written));
                    }
                });
            }
        }
    }

    fn connect(self: &Arc<Self>, engine: Arc<Engine>) -> Result<Promise<tickwire::Channel>> {
        let gone = || Error::new(ErrorKind::Shutdown, "the client has been dropped");
        let (group, settings) = (self.home.group().ok_or_else(gone)?, &self.settings);
        let login = settings.login.as_ref().map(|make| {
            catch_panic("the closure that logs in", || make(Client::of(engine, group.clone())))?
        });
        let (pool, login, encoding) = (self.clone(), login.transpose()?, settings.encoding);
        let client = tickwire::Client::builder(&group)
            .options(settings.options.clone())
            .connect_timeout(settings.connect_timeout);
        Ok(client.connect_with(group.next(), &self.address, move |stream| {
            #[cfg(feature = "tls")]
            let stream = match &pool.settings.tls {
                Some(tls) => stream.tls(tls),
                None => stream,
            };
            stream.codec(Messages::new(encoding)).handler(Link::new(pool, login))
        }))
    }

    fn set_alarm(self: &Arc<Self>, books: &mut Books) {
        let due = books.ledger.next_check;
        if due >= books.alarm.as_ref().map_or(Instant::NEVER, |(set, _)| *set) {
            return;
        }
        let pool = Arc::downgrade(self);
        let timer = self.home.execute_after(due - Instant::now(), move || {
            let Some(pool) = pool.upgrade() else { return };
            pool.change(|books| {
                books.alarm.take().map(|(_, timer)| timer.cancel());
                books.ledger.check(Instant::now());
            });
        });
        // A loop that refuses has shut down, which ends the connections and so their calls.
        if let Ok(timer) = timer {
            books.alarm.replace((due, timer)).map(|(_, later)| later.cancel());
        }
    }
}
