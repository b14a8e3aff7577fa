//! The future that serves one queue's claims and leases.
//!
//! A message cannot be changed. To retry, release or bury a task, a copy is published, and the
//! original is acked once that is confirmed. A crash between the two leaves both.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tickwire::time::Instant;
use tickwire::{Error, Result, sometimes};

use super::Shared;
use super::feed::{Feed, lost_lease};
use super::message::Message;
use super::session::is_final;
use super::topology::{Errand, Names, Part};
use crate::Refusal;
use crate::backend::{Claimed, QueueName, Settlement};
use crate::remote::{Call, Claim, Lane, PAUSE, closed};
use crate::task::from_millis;

/// How long after the last claim or settlement messages are kept from other consumers.
const LINGER: Duration = Duration::from_millis(100);

/// A message that is this early waits here. One that is earlier is delayed again.
const MAX_HOLD: Duration = Duration::from_millis(20);

/// How long a message stays here if its copy fails, so that it does not come straight back.
const COOL_OFF: Duration = Duration::from_secs(1);

pub(super) enum Post {
    Claim(Claim),
    Renew {
        token: u128,
        lease: Duration,
        call: Call<()>,
    },
    Settle {
        token: u128,
        how: Settlement,
        call: Call<()>,
    },
    /// The copy of a message has been confirmed, or has failed. A caller's lease had this end.
    Copied {
        token: u128,
        result: Result<()>,
        caller: Option<(Call<()>, Instant)>,
    },
}

struct Consumer {
    shared: Arc<Shared>,
    queue: QueueName,
    names: Arc<Names>,
    feed: Option<Feed>,
    claims: VecDeque<Claim>,
    last_use: Instant,
    /// Since when claims have had no subscription, and when to try again.
    outage: Option<(Instant, Instant)>,
}

pub(super) async fn serve(shared: Arc<Shared>, names: Arc<Names>, mut lane: Lane<Post>) {
    let (queue, last_use) = (lane.queue.clone(), Instant::now());
    let (feed, claims, outage) = Default::default();
    let mut consumer = Consumer { shared, queue, names, feed, claims, last_use, outage };
    loop {
        let is_closing = lane.is_closing();
        for post in lane.take() {
            if let Post::Claim(claim) = &post {
                lane.watch(claim);
            }
            consumer.handle(post);
        }
        if is_closing {
            consumer.claims.drain(..).for_each(|claim| claim.call.answer(Err(closed())));
        }
        if let Err(error) = consumer.advance(is_closing).await {
            consumer.start_over(error);
        }
        let deadline = match consumer.next_deadline(is_closing) {
            Some(deadline) => deadline,
            // A close that began during this turn is dealt with in the next.
            None if lane.is_closing() != is_closing => continue,
            None => match lane.rest() {
                Some(deadline) => deadline,
                None => return,
            },
        };
        let session = consumer.feed.as_ref().map(|feed| &feed.session);
        lane.wait(deadline, |context| session.is_some_and(|session| session.has_news(context)))
            .await;
    }
}

impl Consumer {
    fn handle(&mut self, post: Post) {
        match post {
            Post::Claim(claim) => self.claims.push_back(claim),
            Post::Renew { token, lease, call } => match self.end_lease(token, call.since) {
                Some((feed, tag, _)) => {
                    feed.holdings.lease(tag, Instant::now() + lease);
                    call.answer(Ok(()));
                }
                None => call.answer(Err(Refusal::StaleLease.into())),
            },
            Post::Settle { token, how, call } => self.settle(token, how, call),
            Post::Copied { token, result, caller } => self.copied(token, result, caller),
        }
    }

    /// Ends the lease with this token, if it was good at `time`.
    fn end_lease(&mut self, token: u128, time: Instant) -> Option<(&mut Feed, u64, Instant)> {
        let feed = self.feed.as_mut()?;
        let tag = feed.tag(token)?;
        let end = feed.holdings.end_lease(tag)?;
        if end <= time {
            feed.holdings.lease(tag, end);
            return None;
        }
        Some((feed, tag, end))
    }

    fn settle(&mut self, token: u128, how: Settlement, call: Call<()>) {
        self.last_use = Instant::now();
        let shared = self.shared.clone();
        let Some((feed, tag, end)) = self.end_lease(token, call.since) else {
            return call.answer(Err(Refusal::StaleLease.into()));
        };
        if let Settlement::Ack = how {
            return feed.ack(tag, Some(call));
        }
        let mut copy = feed.holdings.message(tag).clone();
        copy.attempts =
            copy.attempts.saturating_add(u32::from(!matches!(how, Settlement::Release)));
        let errand = if matches!(how, Settlement::Bury(_)) { Errand::Bury } else { Errand::Again };
        match how {
            Settlement::Retry(due) => copy.set_due(due),
            Settlement::Bury(reason) => copy.reason = Some(reason),
            Settlement::Ack | Settlement::Release => {}
        }
        match shared.topology.check(&copy) {
            Ok(()) => self.replace(token, copy, errand, Some((call, end))),
            Err(error) => self.copied(token, Err(error), Some((call, end))),
        }
    }

    /// Publishes `copy`, to take the place of a message that is held.
    fn replace(
        &self,
        token: u128,
        copy: Message,
        errand: Errand,
        caller: Option<(Call<()>, Instant)>,
    ) {
        let (shared, queue, names) = (self.shared.clone(), self.queue.clone(), self.names.clone());
        self.shared.publish(&self.queue, &self.names, vec![copy], errand, move |result| {
            shared.consume(&queue, &names, Post::Copied { token, result, caller });
        });
    }

    /// Publishes a message that nobody has been given again, as it is.
    fn send_back(&self, tag: u64) {
        if let Some(feed) = &self.feed {
            self.replace(feed.token(tag), feed.holdings.message(tag).clone(), Errand::Again, None);
        }
    }

    fn copied(&mut self, token: u128, result: Result<()>, caller: Option<(Call<()>, Instant)>) {
        let held = self.feed.as_mut().and_then(|feed| Some((feed.tag(token)?, feed)));
        let (call, lease_end) = caller.unzip();
        let error = match (held, result) {
            (Some((tag, feed)), Ok(())) => return feed.ack(tag, call),
            (Some((tag, feed)), Err(error)) => {
                feed.holdings.lease(tag, lease_end.unwrap_or_else(|| Instant::now() + COOL_OFF));
                error
            }
            (None, _) => lost_lease(&"the connection was lost"),
        };
        match call {
            Some(call) => call.answer(Err(error)),
            None => tracing::warn!("cannot hand a task back to {:?}: {error}", self.queue),
        }
    }

    async fn advance(&mut self, is_closing: bool) -> Result<()> {
        let now = Instant::now();
        if !self.claims.is_empty() {
            self.last_use = now;
        }
        self.claims.retain(Claim::is_wanted);
        if self.claims.is_empty() {
            self.outage = None;
        } else if self.feed.is_none() && self.outage.is_none_or(|(_, next_try)| now >= next_try) {
            let Shared { topology, consuming, .. } = &*self.shared;
            let mut session = topology.open(consuming, &self.names).await?;
            // Or the broker would log an error at each count of the dead.
            topology.declare(&mut session, &self.names, Part::Dead).await?;
            self.feed = Some(Feed::new(session));
        }
        let Some(feed) = &mut self.feed else { return Ok(()) };
        let recounted = feed.receive()?;
        while let Some((_, tag)) = feed.holdings.first_lease().filter(|&(end, _)| end <= now) {
            sometimes!("a lease on RabbitMQ runs out");
            feed.reject(tag)?;
        }
        recounted.into_iter().for_each(|tag| self.send_back(tag));
        self.serve_claims();
        let is_unwanted = self.claims.is_empty() && (is_closing || now >= self.last_use + LINGER);
        while let Some(tag) = self
            .feed
            .as_mut()
            .filter(|_| is_unwanted)
            .and_then(|feed| feed.holdings.pop_unclaimed())
        {
            sometimes!("a message that nobody claims is handed back");
            self.send_back(tag);
        }
        self.adjust_feed(is_unwanted, is_closing).await
    }

    async fn adjust_feed(&mut self, is_unwanted: bool, is_closing: bool) -> Result<()> {
        let Some(feed) = &mut self.feed else { return Ok(()) };
        if feed
            .oldest_ack()
            .is_some_and(|since| since.elapsed() >= self.shared.consuming.endpoint.timeout)
        {
            return Err(feed.session.silence());
        }
        if is_unwanted && feed.credit() > 0 {
            feed.rest().await?;
        }
        feed.send_acks().await?;
        // Some can have been cancelled during those waits.
        self.claims.retain(Claim::is_wanted);
        if !self.claims.is_empty() && feed.holdings.unclaimed() == 0 {
            feed.subscribe(&self.names.queue, self.claims.iter().map(|claim| claim.max).sum())
                .await?;
            self.outage = None;
        }
        if is_closing && feed.is_settled() {
            feed.see_acks_through(&self.names.queue).await?;
        }
        feed.session.flush();
        Ok(())
    }

    fn serve_claims(&mut self) {
        while self.has_due_message()
            && let Some(claim) = self.claims.pop_front()
        {
            if !claim.call.completer.commit() {
                continue;
            }
            let (mut tasks, end) = (Vec::new(), Instant::now() + claim.lease);
            while (tasks.is_empty() || (tasks.len() < claim.max && self.has_due_message()))
                && let Some(feed) = &mut self.feed
                && let Some(tag) = feed.holdings.pop_unclaimed()
            {
                feed.holdings.lease(tag, end);
                let Message { id, body, due, attempts, .. } = feed.holdings.message(tag);
                let (attempt, due, token) =
                    (attempts.saturating_add(1), from_millis(*due), feed.token(tag));
                tasks.push(Claimed { id: id.clone(), body: body.clone(), attempt, due, token });
            }
            claim.call.answer(Ok(tasks));
        }
    }

    /// Whether the first unclaimed message is due, once those that are far from it have been sent
    /// back. The broker's timers know nothing of our clock, or of a delay that they cannot hold.
    fn has_due_message(&mut self) -> bool {
        while let Some(feed) = &mut self.feed
            && let Some(time_left) = feed.holdings.first_unclaimed().map(Message::time_left)
        {
            if time_left <= MAX_HOLD {
                return time_left.is_zero();
            }
            sometimes!("RabbitMQ delivers a task early");
            feed.holdings.pop_unclaimed().into_iter().for_each(|tag| self.send_back(tag));
        }
        false
    }

    /// Ends the session, whose leases go stale. Claims wait for the next, until their time is up.
    fn start_over(&mut self, cause: Error) {
        let (link, now) = (&self.shared.consuming, Instant::now());
        let was_consuming =
            self.outage.is_none() && self.feed.as_ref().is_some_and(Feed::has_subscribed);
        if was_consuming {
            tracing::warn!("{}: the leases of {:?} have ended: {cause}", link.endpoint, self.queue);
        }
        self.feed.take().into_iter().for_each(|feed| feed.abandon(&cause));
        let since = self.outage.map_or(now, |(since, _)| since);
        // A consumer that held a message too long is closed with the code of a final error.
        let is_final = !was_consuming && is_final(link, &cause);
        let error = if is_final { cause.context(&link.endpoint) } else { link.gave_up(&cause) };
        let is_up = |claim: &Claim| now >= since.max(claim.call.since) + link.endpoint.timeout;
        while let Some(claim) = self.claims.pop_front_if(|claim| is_final || is_up(claim)) {
            claim.call.answer(Err(error.clone()));
        }
        self.outage = (!self.claims.is_empty()).then_some((since, now + PAUSE));
    }

    /// When there is something to do without news, or `None` if the lane can end.
    fn next_deadline(&self, is_closing: bool) -> Option<Instant> {
        let Some(feed) = &self.feed else {
            return self.outage.filter(|_| !self.claims.is_empty()).map(|(_, next_try)| next_try);
        };
        let (now, holdings) = (Instant::now(), &feed.holdings);
        let has_spare = feed.credit() > 0 || holdings.unclaimed() > 0;
        let is_busy = !self.claims.is_empty() || !feed.is_settled();
        let deadlines = [
            holdings.first_lease().filter(|_| !is_closing).map(|(end, _)| end),
            holdings
                .first_unclaimed()
                .filter(|_| !self.claims.is_empty())
                .map(|first| now + first.time_left()),
            (has_spare && self.claims.is_empty())
                .then(|| if is_closing { now } else { self.last_use + LINGER }),
            feed.oldest_ack().map(|since| since + self.shared.consuming.endpoint.timeout),
            is_busy.then(|| now + Duration::from_secs(3600)),
        ];
        deadlines.into_iter().flatten().min()
    }
}
