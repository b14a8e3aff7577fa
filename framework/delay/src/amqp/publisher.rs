//! The future that publishes one queue's messages, until the broker has confirmed each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use amq_protocol::protocol::{AMQPClass, basic, confirm};
use tickwire::sync::Mutex;
use tickwire::time::Instant;
use tickwire::{Error, Result, sometimes};

use super::Shared;
use super::message::Message;
use super::router::Event;
use super::session::{Session, is_final, unexpected};
use super::topology::{Errand, Names, Part};
use crate::remote::{Lane, PAUSE};

/// The most messages and bytes that wait for a confirm.
const WINDOW: usize = 1024;
const WINDOW_BYTES: usize = 16 << 20;

type Done = Box<dyn FnOnce(Result<()>) + Send>;

/// Messages to publish. `done` hears of the first failure, or else of the last confirm.
pub(super) struct Parcel {
    pub(super) messages: Vec<Message>,
    pub(super) errand: Errand,
    pub(super) done: Done,
}

struct Entry {
    message: Message,
    errand: Errand,
    since: Instant,
    was_sent: bool,
    /// How many of its parcel are unconfirmed.
    tally: Arc<Mutex<(usize, Option<Done>)>>,
}

struct Publisher {
    shared: Arc<Shared>,
    names: Arc<Names>,
    open: Option<Open>,
    waiting: VecDeque<Entry>,
    unconfirmed: BTreeMap<u64, Entry>,
    unconfirmed_bytes: usize,
    last_confirm: Instant,
    /// The last failure since then, and when to try again.
    setback: Option<(Error, Instant)>,
}

struct Open {
    session: Session,
    declared: BTreeSet<Part>,
    last_tag: u64,
}

pub(super) async fn serve(shared: Arc<Shared>, names: Arc<Names>, mut lane: Lane<Parcel>) {
    let (open, waiting, unconfirmed, unconfirmed_bytes, setback) = Default::default();
    let last_confirm = Instant::now();
    let mut publisher = Publisher {
        shared,
        names,
        open,
        waiting,
        unconfirmed,
        unconfirmed_bytes,
        last_confirm,
        setback,
    };
    loop {
        lane.take().into_iter().for_each(|parcel| publisher.add(parcel));
        if let Err(error) = publisher.advance().await {
            publisher.start_over(error);
        }
        let Some(deadline) = publisher.expire().or_else(|| lane.rest()) else { return };
        let session = publisher.open.as_ref().map(|open| &open.session);
        lane.wait(deadline, |context| session.is_some_and(|session| session.has_news(context)))
            .await;
    }
}

impl Publisher {
    fn add(&mut self, Parcel { messages, errand, done }: Parcel) {
        let (since, tally) = (Instant::now(), Arc::new(Mutex::new((messages.len(), Some(done)))));
        let entry =
            |message| Entry { message, errand, since, was_sent: false, tally: tally.clone() };
        self.waiting.extend(messages.into_iter().map(entry));
    }

    async fn advance(&mut self) -> Result<()> {
        while let Some(event) = self.open.as_mut().and_then(|open| open.session.next_event()) {
            self.hear(event)?;
        }
        if self.waiting.is_empty()
            || self.setback.as_ref().is_some_and(|(_, next_try)| Instant::now() < *next_try)
        {
            return Ok(());
        }
        let Self { shared, names, .. } = self;
        let open = match &mut self.open {
            Some(open) => open,
            none => none.insert(Open::new(shared, names).await?),
        };
        while self.unconfirmed.len() < WINDOW
            && self.unconfirmed_bytes < WINDOW_BYTES
            && !open.session.is_blocked()
            && let Some(entry) = self.waiting.front()
        {
            let route = shared.topology.route(names, &entry.message, entry.errand);
            if !open.declared.contains(&route.needs) {
                // That takes time, so the route is then worked out afresh.
                open.declare(shared, names, route.needs).await?;
                continue;
            }
            let Some(mut entry) = self.waiting.pop_front() else { break };
            let Message { body, .. } = &entry.message;
            if let Err(error) =
                open.session.publish(route.publish, entry.message.properties(route.x_delay), body)
            {
                entry.finish(Err(error));
                continue;
            }
            self.unconfirmed_bytes += body.len();
            (entry.since, entry.was_sent) = (entry.start(self.last_confirm), true);
            open.last_tag += 1;
            self.unconfirmed.insert(open.last_tag, entry);
        }
        open.session.flush();
        Ok(())
    }

    fn hear(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Method(AMQPClass::Basic(basic::AMQPMethod::Ack(ack))) => {
                (self.last_confirm, self.setback) = (Instant::now(), None);
                self.take(ack.delivery_tag, ack.multiple)?
                    .into_iter()
                    .for_each(|entry| entry.finish(Ok(())));
            }
            Event::Method(AMQPClass::Basic(basic::AMQPMethod::Nack(nack))) => {
                sometimes!("RabbitMQ turns a message down");
                let refused = self.take(nack.delivery_tag, nack.multiple)?;
                self.send_again(
                    refused,
                    Error::other("the broker turned the message down; is a queue full?"),
                );
            }
            // The confirm that follows it does not mean that the message is kept.
            Event::Content(_) => {
                return Err(Error::other("the message was returned, since its queue is gone"));
            }
            Event::Ended(cause) => return Err(cause),
            Event::Method(_) => return Err(unexpected()),
        }
        Ok(())
    }

    /// The messages that a confirm is about.
    fn take(&mut self, tag: u64, multiple: bool) -> Result<Vec<Entry>> {
        if self.open.as_ref().is_none_or(|open| tag > open.last_tag) {
            return Err(unexpected());
        }
        let tags = if multiple { 0..=tag } else { tag..=tag };
        let entries: Vec<_> =
            self.unconfirmed.extract_if(tags, |_, _| true).map(|(_, entry)| entry).collect();
        self.unconfirmed_bytes -=
            entries.iter().map(|entry| entry.message.body.len()).sum::<usize>();
        Ok(entries)
    }

    fn send_again(&mut self, entries: Vec<Entry>, cause: Error) {
        entries.into_iter().rev().for_each(|entry| self.waiting.push_front(entry));
        self.setback = Some((cause, Instant::now() + PAUSE));
    }

    /// Ends the session. A message that the broker has and did not confirm will be there twice.
    fn start_over(&mut self, cause: Error) {
        sometimes!(!self.unconfirmed.is_empty(), "an unconfirmed message is published again");
        (self.open, self.unconfirmed_bytes) = (None, 0);
        let unconfirmed = std::mem::take(&mut self.unconfirmed).into_values().collect();
        self.send_again(unconfirmed, cause.clone());
        if is_final(&self.shared.publishing, &cause) {
            let error = cause.context(&self.shared.publishing.endpoint);
            self.waiting.drain(..).for_each(|entry| entry.fail(error.clone()));
            self.setback = None;
        }
    }

    /// Fails the messages whose time is up. Returns when to come back, if any is left.
    fn expire(&mut self) -> Option<Instant> {
        let (link, now, last_confirm) =
            (&self.shared.publishing, Instant::now(), self.last_confirm);
        let deadline = |entry: &Entry| entry.start(last_confirm) + link.endpoint.timeout;
        let cause = || match (&self.open, &self.setback) {
            (Some(open), _) if open.session.is_blocked() => open.session.silence(),
            (_, Some((cause, _))) => cause.clone(),
            _ => Error::other("the broker has not confirmed the message"),
        };
        while let Some(first) =
            self.unconfirmed.first_entry().filter(|first| deadline(first.get()) <= now)
        {
            self.unconfirmed_bytes -= first.get().message.body.len();
            first.remove().fail(link.gave_up(&cause()));
        }
        while let Some(entry) = self.waiting.pop_front_if(|entry| deadline(entry) <= now) {
            entry.fail(link.gave_up(&cause()));
        }
        let oldest = self.unconfirmed.values().next().into_iter().chain(self.waiting.front());
        let next_try = (!self.waiting.is_empty()).then(|| now + PAUSE);
        oldest.map(deadline).chain(next_try).min()
    }
}

impl Open {
    async fn new(shared: &Shared, names: &Names) -> Result<Self> {
        let mut session = shared.topology.open(&shared.publishing, names).await?;
        session
            .call(AMQPClass::Confirm(confirm::AMQPMethod::Select(confirm::Select {
                nowait: false,
            })))
            .await?;
        Ok(Self { session, declared: [Part::Nothing].into(), last_tag: 0 })
    }

    /// Declares the first thing that `part` still lacks.
    async fn declare(&mut self, shared: &Shared, names: &Names, mut part: Part) -> Result<()> {
        while let Some(below) = part.below().filter(|below| !self.declared.contains(below)) {
            part = below;
        }
        shared.topology.declare(&mut self.session, names, part).await?;
        self.declared.insert(part);
        Ok(())
    }
}

impl Entry {
    /// When its wait for the broker began. Time behind messages that were confirmed does not count.
    fn start(&self, last_confirm: Instant) -> Instant {
        if self.was_sent { self.since } else { self.since.max(last_confirm) }
    }

    fn fail(self, error: Error) {
        let error = if self.was_sent { error.context("the outcome is unknown") } else { error };
        self.finish(Err(error));
    }

    fn finish(self, result: Result<()>) {
        let mut tally = self.tally.lock();
        tally.0 -= 1;
        let is_over = tally.0 == 0 || result.is_err();
        let done = tally.1.take_if(|_| is_over);
        drop(tally);
        done.into_iter().for_each(|done| done(result.clone()));
    }
}
