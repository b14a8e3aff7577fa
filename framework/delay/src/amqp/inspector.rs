//! The future that serves an operator: it counts a queue's tasks, and goes through its dead ones.
//!
//! AMQP cannot look at a message without taking it. So the dead are taken, unacked, and then put
//! back. While that lasts, nobody else sees them.

use std::sync::Arc;
use std::time::Duration;

use amq_protocol::protocol::AMQPClass::Basic;
use amq_protocol::protocol::basic::{self, AMQPMethod};
use tickwire::future::sleep;
use tickwire::time::Instant;
use tickwire::{Error, Result};

use super::message::Message;
use super::router::Event;
use super::session::{Session, is_final, unexpected};
use super::topology::{Errand, Names};
use super::{Shared, declare};
use crate::backend::QueueName;
use crate::remote::{Call, Lane, PAUSE};
use crate::task::from_millis;
use crate::{Cursor, Due, Listed, Page, Stats};

/// The bytes of bodies after which a page, or a batch to requeue, is full.
const MAX_BYTES: usize = 8 << 20;
const BATCH: usize = 256;

/// How long a listing keeps its place for the next page. After that it must skip to it.
const LINGER: Duration = Duration::from_secs(1);

pub(super) enum Request {
    Stats(Call<Stats>),
    ListDead {
        skip: u64,
        max: usize,
        call: Call<Page>,
    },
    /// Removes the dead tasks with this id, or all, and counts them.
    Sweep {
        id: Option<String>,
        requeues: bool,
        call: Call<u64>,
    },
}

struct Inspector {
    shared: Arc<Shared>,
    queue: QueueName,
    names: Arc<Names>,
    listing: Option<Walk>,
}

/// One pass through the dead tasks that were there at its start.
struct Walk {
    session: Session,
    queue: String,
    total: u64,
    taken: u64,
    acked: u64,
}

pub(super) async fn serve(shared: Arc<Shared>, names: Arc<Names>, mut lane: Lane<Request>) {
    let mut inspector = Inspector { shared, queue: lane.queue.clone(), names, listing: None };
    let mut last_use = Instant::now();
    loop {
        for request in lane.take() {
            inspector.handle(request).await;
            last_use = Instant::now();
        }
        if lane.is_closing() || last_use.elapsed() >= LINGER {
            inspector.end_listing().await;
        }
        let lingering = inspector.listing.as_ref().map(|_| last_use + LINGER);
        let Some(deadline) = lingering.or_else(|| lane.rest()) else { return };
        lane.wait(deadline, |_| false).await;
    }
}

impl Inspector {
    async fn handle(&mut self, request: Request) {
        if !matches!((&request, &self.listing), (Request::ListDead { skip, .. }, Some(walk)) if walk.taken == *skip)
        {
            self.end_listing().await;
        }
        match request {
            Request::Stats(call) => {
                let stats = self.stats(call.since).await;
                call.answer(stats);
            }
            Request::ListDead { skip, max, call } => {
                let page = self.list(skip, max, call.since).await;
                call.answer(page);
            }
            Request::Sweep { id, requeues, call } => {
                let count = self.sweep(id.as_deref(), requeues, call.since).await;
                call.answer(count);
            }
        }
    }

    /// A session and the length of `queue`, unless there is no such queue.
    async fn look_up(&self, queue: &str, since: Instant) -> Result<Option<(Session, u64)>> {
        let link = &self.shared.consuming;
        loop {
            let attempt = async {
                let mut session = Session::open(link).await?;
                Ok::<_, Error>(
                    declare::count(&mut session, queue).await?.map(|count| (session, count)),
                )
            };
            match attempt.await {
                Ok(found) => return Ok(found),
                Err(error) if is_final(link, &error) => return Err(error.context(&link.endpoint)),
                Err(error) if since.elapsed() >= link.endpoint.timeout => {
                    return Err(link.gave_up(&error));
                }
                Err(_) => sleep(PAUSE).await,
            }
        }
    }

    async fn stats(&self, since: Instant) -> Result<Stats> {
        let due = self.look_up(&self.names.queue, since).await?.map_or(0, |(_, count)| count);
        let dead = self.look_up(&self.names.dead, since).await?.map_or(0, |(_, count)| count);
        Ok(Stats { delayed: None, due, leased: None, dead })
    }

    async fn walk(&self, since: Instant) -> Result<Option<Walk>> {
        let queue = self.names.dead.clone();
        let found = self.look_up(&queue, since).await?;
        Ok(found.map(|(session, total)| Walk { session, queue, total, taken: 0, acked: 0 }))
    }

    async fn list(&mut self, skip: u64, max: usize, since: Instant) -> Result<Page> {
        let walk =
            if self.listing.is_some() { self.listing.take() } else { self.walk(since).await? };
        let Some(mut walk) = walk else { return Ok(Page::default()) };
        let (mut page, mut bytes) = (Page::default(), 0);
        while page.tasks.len() < max
            && bytes < MAX_BYTES
            && let Some((_, Message { id, body, due, attempts, reason, .. })) = walk.next().await?
        {
            if walk.taken > skip {
                bytes += body.len();
                page.tasks.push(Listed { id, body, due: from_millis(due), attempts, reason });
            }
        }
        if walk.taken < walk.total {
            page.next = Some(Cursor(walk.taken.to_string().into()));
            self.listing = Some(walk);
        } else {
            walk.finish().await?;
        }
        Ok(page)
    }

    async fn end_listing(&mut self) {
        if let Some(walk) = self.listing.take() {
            // If the session is lost, the broker puts the messages back by itself.
            let _ = walk.finish().await;
        }
    }

    async fn sweep(&self, id: Option<&str>, requeues: bool, since: Instant) -> Result<u64> {
        let Some(mut walk) = self.walk(since).await? else { return Ok(0) };
        while walk.taken < walk.total {
            let (mut tags, mut copies, mut bytes) = (Vec::new(), Vec::new(), 0);
            while tags.len() < BATCH
                && bytes < MAX_BYTES
                && let Some((tag, mut message)) = walk.next().await?
            {
                if id.is_none_or(|id| id == message.id) {
                    (message.attempts, message.reason) = (0, None);
                    message.set_due(Due::NOW);
                    bytes += message.body.len();
                    tags.push(tag);
                    copies.push(message);
                }
            }
            if requeues && !copies.is_empty() {
                let (completer, confirmed) = self.shared.home.promise();
                let done = |result| _ = completer.complete(result);
                self.shared.publish(&self.queue, &self.names, copies, Errand::Again, done);
                confirmed.await?;
            }
            tags.into_iter().try_for_each(|tag| walk.ack(tag))?;
        }
        let count = walk.acked;
        walk.finish().await.map(|()| count)
    }
}

impl Walk {
    async fn next(&mut self) -> Result<Option<(u64, Message)>> {
        let next = if self.taken < self.total { self.get().await? } else { None };
        match next {
            Some(_) => self.taken += 1,
            None => self.total = self.taken,
        }
        Ok(next)
    }

    async fn get(&mut self) -> Result<Option<(u64, Message)>> {
        let get = basic::Get { queue: self.queue.as_str().into(), no_ack: false };
        let Event::Content(content) = self.session.call(Basic(AMQPMethod::Get(get))).await? else {
            return Ok(None);
        };
        let AMQPMethod::GetOk(got) = content.method else { return Err(unexpected()) };
        Ok(Some((got.delivery_tag, Message::received(&content.properties, content.body))))
    }

    fn ack(&mut self, delivery_tag: u64) -> Result<()> {
        self.acked += 1;
        self.session.write_basic(AMQPMethod::Ack(basic::Ack { delivery_tag, multiple: false }))
    }

    /// Puts back what was not acked, and waits a moment for the queue to show it again.
    async fn finish(mut self) -> Result<()> {
        // A get goes through the queue's log, behind the acks. The broker can be holding some of
        // those back until the first has.
        for _ in 0..if self.acked > 0 { 2 } else { 0 } {
            self.get().await?;
        }
        let nack = basic::Nack { delivery_tag: 0, multiple: true, requeue: true };
        self.session.write_basic(AMQPMethod::Nack(nack))?;
        let deadline = Instant::now() + LINGER;
        while declare::count(&mut self.session, &self.queue)
            .await?
            .is_some_and(|count| count < self.total - self.acked)
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }
}
