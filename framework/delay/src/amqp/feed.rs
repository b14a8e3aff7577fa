//! A session that consumes from one queue: its subscription, and its acks.
//!
//! The broker counts a delivery whether or not anyone was given the task. So the prefetch follows
//! what claims ask for, and a message that nobody claims is published again with its count as it was.

use std::collections::VecDeque;

use amq_protocol::protocol::AMQPClass::Basic;
use amq_protocol::protocol::basic::{self, AMQPMethod};
use tickwire::time::Instant;
use tickwire::{Error, Result, random};

use super::holdings::Holdings;
use super::message::Message;
use super::router::{Content, Event, flood};
use super::session::{Session, unexpected};
use super::table::number_in;
use crate::Refusal;
use crate::remote::Call;

/// The most that claims are taken to ask for, and the largest prefetch.
const MAX_DEMAND: usize = 256;
const MAX_PREFETCH: usize = 1024;

/// An ack lets the broker send another message, which nobody may want. So the first few times, the
/// subscription is cancelled before it. That is too slow for a consumer that has shown it goes on.
const CAREFUL_ROUNDS: u32 = 8;

/// The broker holds acks back from 32 on.
const NEVER_HELD_BACK: usize = 16;

pub(super) struct Feed {
    pub(super) session: Session,
    pub(super) holdings: Holdings,
    /// Tells this session's delivery tags from those of every other.
    nonce: u64,
    subscription: Option<Subscription>,
    careful_rounds: u32,
    has_subscribed: bool,
    acks: Vec<u64>,
    /// How many acks and rejects have been sent since the last request that the queue answered.
    unanswered: usize,
    /// The calls that succeed once those acks have arrived.
    acked: Vec<Call<()>>,
    /// The same for the acks before each `qos` that has no reply yet. An ack has none of its own.
    arriving: VecDeque<(Instant, Vec<Call<()>>)>,
}

struct Subscription {
    number: u64,
    prefetch: usize,
}

impl Feed {
    pub(super) fn new(session: Session) -> Self {
        let (holdings, subscription, careful_rounds, acks, acked, arriving) = Default::default();
        let (nonce, has_subscribed, unanswered) = (random::u64(), false, 0);
        Self {
            session,
            holdings,
            nonce,
            subscription,
            careful_rounds,
            has_subscribed,
            acks,
            unanswered,
            acked,
            arriving,
        }
    }

    pub(super) fn has_subscribed(&self) -> bool {
        self.has_subscribed
    }

    pub(super) fn token(&self, tag: u64) -> u128 {
        u128::from(self.nonce) << 64 | u128::from(tag)
    }

    /// The tag in a token, if it is of this session.
    pub(super) fn tag(&self, token: u128) -> Option<u64> {
        (token >> 64 == self.nonce.into()).then_some(token as u64)
    }

    /// Takes in what has arrived. Returns the messages whose last delivery the broker has not
    /// counted, with that done. They must be published again for the count to be kept.
    pub(super) fn receive(&mut self) -> Result<Vec<u64>> {
        let mut recounted = Vec::new();
        while let Some(event) = self.session.next_event() {
            match event {
                Event::Content(content) => recounted.extend(self.hold(*content)?),
                Event::Method(Basic(AMQPMethod::QosOk(_))) => {
                    let (_, calls) = self.arriving.pop_front().ok_or_else(unexpected)?;
                    calls.into_iter().for_each(|call| call.answer(Ok(())));
                }
                Event::Method(Basic(AMQPMethod::Cancel(_))) => {
                    return Err(Error::other(
                        "the broker has cancelled the consumer; was the queue deleted?",
                    ));
                }
                Event::Ended(cause) => return Err(cause),
                Event::Method(_) => return Err(unexpected()),
            }
        }
        Ok(recounted)
    }

    fn hold(&mut self, Content { method, properties, body }: Content) -> Result<Option<u64>> {
        let (tag, redelivered, subscription) = match method {
            AMQPMethod::Deliver(it) => (
                it.delivery_tag,
                it.redelivered,
                it.consumer_tag.as_str().parse().map_err(|_| unexpected())?,
            ),
            AMQPMethod::GetOk(it) => (it.delivery_tag, it.redelivered, 0),
            _ => return Err(unexpected()),
        };
        let mut message = Message::received(&properties, body);
        // A classic queue says only that there has been a delivery before.
        let earlier = match redelivered {
            true => properties
                .headers()
                .as_ref()
                .and_then(|headers| number_in(headers, "x-delivery-count")),
            false => Some(0),
        };
        message.attempts =
            message.attempts.saturating_add(earlier.unwrap_or(1).try_into().unwrap_or(u32::MAX));

        if self.holdings.spare() > 16 * MAX_PREFETCH
            || !self.holdings.add(tag, message, subscription)
        {
            return Err(flood());
        }
        if earlier.is_some() {
            self.holdings.offer(tag);
        }
        Ok(earlier.is_none().then_some(tag))
    }

    /// Acks a message at the next [`send_acks`](Self::send_acks).
    pub(super) fn ack(&mut self, tag: u64, call: Option<Call<()>>) {
        self.holdings.remove(tag);
        self.acks.push(tag);
        self.acked.extend(call);
    }

    /// Returns a message to the head of its queue, which counts the delivery.
    pub(super) fn reject(&mut self, tag: u64) -> Result<()> {
        self.unanswered += 1;
        self.holdings.remove(tag);
        self.session
            .write_basic(AMQPMethod::Reject(basic::Reject { delivery_tag: tag, requeue: true }))
    }

    pub(super) async fn send_acks(&mut self) -> Result<()> {
        if self.acks.is_empty() {
            return Ok(());
        }
        if self.subscription.is_some() && self.careful_rounds < CAREFUL_ROUNDS {
            self.careful_rounds += 1;
            self.cancel().await?;
        }
        // One ack can stand for all those below the lowest tag that is still held.
        self.acks.sort_unstable();
        let lowest_held = self.holdings.lowest_tag().unwrap_or(u64::MAX);
        let together = self.acks.partition_point(|&tag| tag < lowest_held);
        for (index, &delivery_tag) in self.acks.iter().enumerate().skip(together.saturating_sub(1))
        {
            self.session.write_basic(AMQPMethod::Ack(basic::Ack {
                delivery_tag,
                multiple: index < together,
            }))?;
        }
        self.unanswered += self.acks.len() - together.saturating_sub(1);
        self.acks.clear();
        self.set_prefetch(
            self.subscription.as_ref().map_or(1, |subscription| subscription.prefetch),
        )
    }

    /// It holds for later subscriptions alone.
    fn set_prefetch(&mut self, prefetch: usize) -> Result<()> {
        self.arriving.push_back((Instant::now(), std::mem::take(&mut self.acked)));
        self.session.write_basic(AMQPMethod::Qos(basic::Qos {
            prefetch_count: prefetch as u16,
            global: false,
        }))
    }

    /// How many more messages than are claimed the broker may send.
    pub(super) fn credit(&self) -> usize {
        let prefetch = self.subscription.as_ref().map_or(0, |subscription| subscription.prefetch);
        prefetch.saturating_sub(self.holdings.claimed_on_credit())
    }

    /// Takes a step towards a subscription that can meet `demand`.
    pub(super) async fn subscribe(&mut self, queue: &str, demand: usize) -> Result<()> {
        let demand = demand.min(MAX_DEMAND);
        if 2 * self.credit() >= demand {
            return Ok(());
        }
        self.cancel().await?;
        if self.session.has_backlog() {
            // What came before the cancel may meet the demand, and brings the caller back.
            return Ok(());
        }
        let overlap = if self.careful_rounds < CAREFUL_ROUNDS { 0 } else { self.holdings.leased() };
        let (number, prefetch) =
            (self.holdings.next_subscription(), MAX_PREFETCH.min(demand + overlap));
        self.set_prefetch(prefetch)?;
        let consumer_tag = number.to_string().into();
        let consume = basic::Consume { queue: queue.into(), consumer_tag, ..Default::default() };
        self.session.call(Basic(AMQPMethod::Consume(consume))).await?;
        (self.subscription, self.has_subscribed) = (Some(Subscription { number, prefetch }), true);
        Ok(())
    }

    /// Cancels the subscription of a consumer that has stopped claiming.
    pub(super) async fn rest(&mut self) -> Result<()> {
        self.careful_rounds = 0;
        self.cancel().await
    }

    async fn cancel(&mut self) -> Result<()> {
        let Some(subscription) = self.subscription.take() else { return Ok(()) };
        let cancel =
            basic::Cancel { consumer_tag: subscription.number.to_string().into(), nowait: false };
        self.unanswered = 0;
        self.session.call(Basic(AMQPMethod::Cancel(cancel))).await.map(drop)
    }

    /// Makes the session safe to end. A broker that has many acks on their way to a quorum queue holds
    /// further ones back, and 3.10 forgets those at a close. They are through once the queue has
    /// answered a later request. A message that comes of it is left unclaimed.
    pub(super) async fn see_acks_through(&mut self, queue: &str) -> Result<()> {
        if std::mem::take(&mut self.unanswered) < NEVER_HELD_BACK {
            return Ok(());
        }
        let get = basic::Get { queue: queue.into(), no_ack: false };
        if let Event::Content(content) = self.session.call(Basic(AMQPMethod::Get(get))).await? {
            self.session.put_back(Event::Content(content));
        }
        Ok(())
    }

    /// When the oldest ack that may not have arrived was sent.
    pub(super) fn oldest_ack(&self) -> Option<Instant> {
        self.arriving.front().map(|&(since, _)| since)
    }

    /// Whether it waits for nothing, and holds nothing but leases.
    pub(super) fn is_settled(&self) -> bool {
        let Self { holdings, acks, arriving, session, .. } = self;
        holdings.unclaimed() + holdings.in_transit() + acks.len() + arriving.len() == 0
            && !session.has_backlog()
    }

    /// Ends the session, which returns every message to the queue.
    pub(super) fn abandon(self, cause: &Error) {
        let calls = self.arriving.into_iter().flat_map(|(_, calls)| calls).chain(self.acked);
        calls.for_each(|call| call.answer(Err(lost_lease(cause))));
    }
}

/// The error of a settlement that its session did not outlast. As after any stale lease, the task
/// can come again.
pub(super) fn lost_lease(cause: &dyn std::fmt::Display) -> Error {
    Error::from(Refusal::StaleLease).context(format_args!("the broker did not answer ({cause})"))
}
