//! One AMQP channel, here called a session, since a channel is the connection that carries it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, BasicProperties, basic, channel};
use tickwire::bytes::Bytes;
use tickwire::sync::Mutex;
use tickwire::time::Instant;
use tickwire::{Channel, Error, ErrorKind, Result};

use super::frames::{Frames, violation};
use super::router::{Complaint, Event, Route, Routes, channel_frame, flood};
use crate::remote::{Link, Mailbox, until};

/// How many events may pile up behind a request that has no reply yet.
const MAX_BACKLOG: usize = 1 << 14;

/// After any error it must be dropped, which closes it, and so returns its unacked messages.
pub(super) struct Session {
    wire: Channel<Bytes>,
    pub(super) routes: Arc<Mutex<Routes>>,
    id: u16,
    mailbox: Arc<Mailbox<Event>>,
    /// Events that came before a reply, and those that came with it.
    backlog: VecDeque<Event>,
    unsent: Frames,
    /// How long a reply may take.
    timeout: Duration,
}

impl Session {
    /// Opens one on the link's connection. It fails after a moment if there is none.
    pub(super) async fn open(link: &Link<Bytes>) -> Result<Self> {
        let mut session = Self::on(link.channel().await?, link.endpoint.timeout, |routes| {
            (1..=routes.channel_max).find(|id| !routes.channels.contains_key(id))
        })?;
        session.call(AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {}))).await?;
        Ok(session)
    }

    /// The connection's own, for the login.
    pub(super) fn zero(wire: Channel<Bytes>, timeout: Duration) -> Result<Self> {
        Self::on(wire, timeout, |_| Some(0))
    }

    fn on(
        wire: Channel<Bytes>,
        timeout: Duration,
        pick: impl FnOnce(&Routes) -> Option<u16>,
    ) -> Result<Self> {
        let routes: Arc<Mutex<Routes>> = wire.attribute().expect("the router has set the routes");
        let mut table = routes.lock();
        table.failure.clone().map_or(Ok(()), Err)?;
        let id = pick(&table).ok_or_else(|| {
            Error::new(ErrorKind::Overloaded, "too many queues are in use at once (channel_max)")
        })?;
        let mailbox = Arc::new(Mailbox::new());
        table.channels.insert(id, Route::Open(mailbox.clone()));
        drop(table);
        let (backlog, unsent) = Default::default();
        Ok(Self { wire, routes, id, mailbox, backlog, unsent, timeout })
    }

    /// Queues a method for the next flush.
    pub(super) fn write(&mut self, method: AMQPClass) -> Result<()> {
        self.unsent.method(self.id, method)
    }

    pub(super) fn write_basic(&mut self, method: basic::AMQPMethod) -> Result<()> {
        self.write(AMQPClass::Basic(method))
    }

    /// Queues a message for the next flush. After an error from this, the session is still good.
    pub(super) fn publish(
        &mut self,
        publish: basic::Publish,
        properties: BasicProperties,
        body: &[u8],
    ) -> Result<()> {
        let (method, frame_max) =
            (basic::AMQPMethod::Publish(publish), self.routes.lock().frame_max);
        self.unsent.content(self.id, AMQPClass::Basic(method), properties, body, frame_max)
    }

    pub(super) fn flush(&mut self) {
        let frames = self.unsent.take();
        if !frames.is_empty() {
            // A connection that refuses is ending, and the cause arrives as an event.
            let _ = self.wire.send(frames);
        }
    }

    /// Sends a request, and waits for its reply.
    pub(super) async fn call(&mut self, request: AMQPClass) -> Result<Event> {
        let (class, method) = (request.get_amqp_class_id(), request.get_amqp_method_id());
        self.write(request)?;
        let reply = self.reply().await?;
        let fits = match &reply {
            Event::Method(AMQPClass::Basic(basic::AMQPMethod::GetEmpty(_))) | Event::Content(_) => {
                (class, method) == (60, 70)
            }
            Event::Method(reply) => {
                (reply.get_amqp_class_id(), reply.get_amqp_method_id()) == (class, method + 1)
            }
            Event::Ended(_) => false,
        };
        if fits { Ok(reply) } else { Err(unexpected()) }
    }

    /// Flushes, and waits for the next event that answers a request. The others are kept.
    pub(super) async fn reply(&mut self) -> Result<Event> {
        self.flush();
        let deadline = Instant::now() + self.timeout;
        loop {
            self.backlog.extend(self.mailbox.take());
            match self.backlog.iter().position(is_reply).and_then(|at| self.backlog.remove(at)) {
                Some(Event::Ended(cause)) => return Err(cause),
                Some(reply) => return Ok(reply),
                None if self.backlog.len() > MAX_BACKLOG => return Err(flood()),
                None if Instant::now() >= deadline => return Err(self.silence()),
                None => until(deadline, |context| self.mailbox.has_news(context)).await,
            }
        }
    }

    /// The next event that has arrived.
    pub(super) fn next_event(&mut self) -> Option<Event> {
        if self.backlog.is_empty() {
            self.backlog = self.mailbox.take();
        }
        self.backlog.pop_front()
    }

    /// Leaves a reply for [`next_event`](Self::next_event), before any other call is made.
    pub(super) fn put_back(&mut self, reply: Event) {
        self.backlog.push_back(reply);
    }

    /// Whether events were kept while a reply was awaited.
    pub(super) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub(super) fn has_news(&self, context: &Context<'_>) -> bool {
        self.has_backlog() || self.mailbox.has_news(context)
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.routes.lock().blocked.is_some()
    }

    /// Why nothing has come back, as far as is known.
    pub(super) fn silence(&self) -> Error {
        let message = match &self.routes.lock().blocked {
            Some(reason) => format!("the broker has blocked publishers ({reason})"),
            None => "the broker has not answered".into(),
        };
        Error::new(ErrorKind::TimedOut, message)
    }
}

/// `qos-ok` is none, since consumers use it to learn that their acks have arrived.
fn is_reply(event: &Event) -> bool {
    use basic::AMQPMethod::{Ack, Cancel, GetOk, Nack, QosOk};
    match event {
        Event::Method(AMQPClass::Basic(Ack(_) | Nack(_) | Cancel(_) | QosOk(_))) => false,
        Event::Content(content) => matches!(content.method, GetOk(_)),
        Event::Method(_) | Event::Ended(_) => true,
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut routes = self.routes.lock();
        let last_word = match routes.channels.remove(&self.id) {
            _ if self.id == 0 => return,
            Some(Route::ClosedByBroker) => channel::AMQPMethod::CloseOk(channel::CloseOk {}),
            _ => {
                routes.channels.insert(self.id, Route::Closing);
                channel::AMQPMethod::Close(channel::Close { reply_code: 200, ..Default::default() })
            }
        };
        drop(routes);
        let _ = self.wire.send(channel_frame(self.id, last_word));
    }
}

/// Whether trying again on a new session is of no use.
pub(super) fn is_final(link: &Link<Bytes>, error: &Error) -> bool {
    link.is_closed()
        || error.kind() == ErrorKind::InvalidInput
        || Complaint::of(error).is_some_and(Complaint::is_final)
}

pub(super) fn unexpected() -> Error {
    violation("a reply does not fit its request")
}
