//! The handler that sorts a connection's frames into the mailboxes of its AMQP channels.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, io};

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, BasicProperties, basic, channel, connection};
use tickwire::bytes::Bytes;
use tickwire::sync::Mutex;
use tickwire::{Context, Error, ErrorKind, Handler, Result, sometimes};

use super::frames::{Frames, violation};
use crate::remote::Mailbox;

/// The largest message that a broker takes by default. Other producers can pass our own limit.
const MAX_MESSAGE: u64 = 128 << 20;

/// More than prefetch and the window of confirms can explain.
const MAX_UNREAD: usize = 1 << 14;

/// What arrives on an AMQP channel.
pub(super) enum Event {
    Method(AMQPClass),
    /// A `deliver`, a `get-ok` or a `return`.
    Content(Box<Content>),
    /// The channel or its connection has ended.
    Ended(Error),
}

pub(super) struct Content {
    pub(super) method: basic::AMQPMethod,
    pub(super) properties: BasicProperties,
    pub(super) body: Vec<u8>,
}

/// What the handler shares with a connection's sessions. It is an attribute of the connection.
#[derive(Default)]
pub(super) struct Routes {
    pub(super) channels: BTreeMap<u16, Route>,
    pub(super) channel_max: u16,
    pub(super) frame_max: usize,
    /// Why the broker has stopped reading, if it has.
    pub(super) blocked: Option<String>,
    pub(super) failure: Option<Error>,
}

pub(super) enum Route {
    Open(Arc<Mailbox<Event>>),
    /// The session answers when it is dropped, which puts the answer behind all that it has sent.
    ClosedByBroker,
    /// We have asked to close it, and its number is taken until the broker agrees.
    Closing,
}

/// The reason that a broker gave for closing a channel or a connection.
#[derive(Debug)]
pub(super) struct Complaint {
    pub(super) code: u16,
    pub(super) text: String,
}

#[derive(Default)]
pub(super) struct Router {
    routes: Arc<Mutex<Routes>>,
    /// The message that has begun on each channel, and its size once that is known.
    unfinished: BTreeMap<u16, (Box<Content>, Option<u64>)>,
}

impl Handler for Router {
    type In = AMQPFrame;
    type Out = Bytes;

    fn added(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.set_attribute(self.routes.clone());
        Ok(())
    }

    fn read(&mut self, ctx: &mut Context<Self>, frame: AMQPFrame) -> Result<()> {
        frame.validate().map_err(|_| violation("a frame is on the wrong channel"))?;
        let out_of_turn = || violation("the frames of a message are out of order");
        let id = frame.channel_id();
        match frame {
            AMQPFrame::Heartbeat | AMQPFrame::InvalidHeartbeat(_) => return Ok(()),
            AMQPFrame::ProtocolHeader(_) => return Err(violation("it does not have AMQP 0-9-1")),
            AMQPFrame::Method(..) if self.unfinished.contains_key(&id) => return Err(out_of_turn()),
            AMQPFrame::Method(_, method) => return self.method(ctx, id, method),
            AMQPFrame::Header(_, header) => match self.unfinished.get_mut(&id) {
                Some(_) if header.body_size > MAX_MESSAGE => {
                    let size = header.body_size;
                    return Err(violation(format!(
                        "a message has {size} bytes, and the limit is {MAX_MESSAGE}"
                    )));
                }
                Some((content, size @ None)) => {
                    (content.properties, *size) = (header.properties, Some(header.body_size));
                }
                _ => return Err(out_of_turn()),
            },
            AMQPFrame::Body(_, part) => match self.unfinished.get_mut(&id) {
                Some((content, Some(size)))
                    if (content.body.len() + part.len()) as u64 <= *size =>
                {
                    content.body.extend(part);
                }
                _ => return Err(out_of_turn()),
            },
        }
        let (content, size) = &self.unfinished[&id];
        if *size == Some(content.body.len() as u64)
            && let Some((content, _)) = self.unfinished.remove(&id)
        {
            self.deliver(id, Event::Content(content))?;
        }
        Ok(())
    }

    fn input_closed(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.end(lost());
        Ok(())
    }

    fn error(&mut self, ctx: &mut Context<Self>, error: Error) -> Result<()> {
        if self.end(error.clone()) {
            ctx.abort_with(error);
        }
        Ok(())
    }

    fn inactive(&mut self, _: &mut Context<Self>) -> Result<()> {
        self.end(lost());
        Ok(())
    }
}

impl Router {
    fn method(&mut self, ctx: &mut Context<Self>, id: u16, method: AMQPClass) -> Result<()> {
        use basic::AMQPMethod::{Deliver, GetOk, Return};
        match method {
            AMQPClass::Connection(connection::AMQPMethod::Close(close)) => {
                let answer = connection::AMQPMethod::CloseOk(connection::CloseOk {});
                ctx.write(Frames::of(&AMQPFrame::Method(0, AMQPClass::Connection(answer))));
                ctx.flush();
                // Until the connection is tuned, the broker is answering our password, and can quote it.
                let is_logging_in = self.routes.lock().frame_max == 0;
                let text = if is_logging_in { "to the login" } else { close.reply_text.as_str() };
                Err(Complaint::error(close.reply_code, text))
            }

            AMQPClass::Connection(connection::AMQPMethod::Blocked(blocked)) => {
                let reason = blocked.reason.as_str().escape_debug().to_string();
                tracing::warn!("RabbitMQ at {} has blocked publishers: {reason}", ctx.peer_addr());
                self.routes.lock().blocked = Some(reason);
                Ok(())
            }
            AMQPClass::Connection(connection::AMQPMethod::Unblocked(_)) => {
                let mut routes = self.routes.lock();
                routes.blocked = None;
                routes.mailboxes().for_each(Mailbox::ring);
                Ok(())
            }
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                self.closed_by_broker(
                    ctx,
                    id,
                    Complaint::error(close.reply_code, close.reply_text.as_str()),
                );
                Ok(())
            }
            AMQPClass::Channel(channel::AMQPMethod::CloseOk(_)) => {
                let mut routes = self.routes.lock();
                if matches!(routes.channels.get(&id), Some(Route::Closing)) {
                    routes.channels.remove(&id);
                }
                Ok(())
            }
            AMQPClass::Basic(method @ (Deliver(_) | GetOk(_) | Return(_))) => {
                if !self.routes.lock().channels.contains_key(&id) {
                    return Err(not_open());
                }
                let content = Content { method, properties: Default::default(), body: Vec::new() };
                self.unfinished.insert(id, (Box::new(content), None));
                Ok(())
            }
            method => self.deliver(id, Event::Method(method)),
        }
    }

    fn closed_by_broker(&self, ctx: &mut Context<Self>, id: u16, complaint: Error) {
        match self.routes.lock().channels.get_mut(&id) {
            Some(route @ Route::Open(_)) => {
                if let Route::Open(mailbox) = std::mem::replace(route, Route::ClosedByBroker) {
                    mailbox.push(Event::Ended(complaint));
                }
            }
            Some(Route::Closing) => {
                sometimes!("both ends close an AMQP channel at once");
                // Through the handle, to stay behind our own close, which may still be queued.
                let _ = ctx
                    .channel()
                    .send(channel_frame(id, channel::AMQPMethod::CloseOk(channel::CloseOk {})));
            }
            Some(Route::ClosedByBroker) | None => {}
        }
    }

    fn deliver(&self, id: u16, event: Event) -> Result<()> {
        match self.routes.lock().channels.get(&id) {
            Some(Route::Open(mailbox)) if mailbox.len() >= MAX_UNREAD => return Err(flood()),
            Some(Route::Open(mailbox)) => mailbox.push(event),
            Some(Route::Closing | Route::ClosedByBroker) => {}
            None => return Err(not_open()),
        }
        Ok(())
    }

    /// Ends every session. False if that has been done.
    fn end(&self, cause: Error) -> bool {
        let mut routes = self.routes.lock();
        let is_first = routes.failure.is_none();
        if is_first {
            routes.mailboxes().for_each(|mailbox| mailbox.push(Event::Ended(cause.clone())));
            routes.failure = Some(cause);
        }
        is_first
    }
}

impl Routes {
    fn mailboxes(&self) -> impl Iterator<Item = &Mailbox<Event>> {
        self.channels.values().filter_map(|route| match route {
            Route::Open(mailbox) => Some(&**mailbox),
            _ => None,
        })
    }
}

impl Complaint {
    pub(super) const ACCESS_REFUSED: u16 = 403;
    pub(super) const NOT_FOUND: u16 = 404;
    pub(super) const NOT_ALLOWED: u16 = 530;
    const PRECONDITION_FAILED: u16 = 406;
    const COMMAND_INVALID: u16 = 503;
    const NOT_IMPLEMENTED: u16 = 540;

    fn error(code: u16, text: &str) -> Error {
        let text = text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
        Error::other(Self { code, text })
    }

    pub(super) fn of(error: &Error) -> Option<&Self> {
        error.downcast_ref()
    }

    /// Whether the same request would only meet it again.
    pub(super) fn is_final(&self) -> bool {
        matches!(
            self.code,
            Self::ACCESS_REFUSED
                | Self::PRECONDITION_FAILED
                | Self::COMMAND_INVALID
                | Self::NOT_ALLOWED
                | Self::NOT_IMPLEMENTED
        )
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the broker says {} {}", self.code, self.text)
    }
}

impl std::error::Error for Complaint {}

pub(super) fn channel_frame(id: u16, method: channel::AMQPMethod) -> Bytes {
    Frames::of(&AMQPFrame::Method(id, AMQPClass::Channel(method)))
}

pub(super) fn flood() -> Error {
    violation("it sends more than was asked for")
}

fn not_open() -> Error {
    violation("a frame is on a channel that is not open")
}

fn lost() -> Error {
    Error::new(ErrorKind::Io(io::ErrorKind::ConnectionAborted), "the connection was closed")
}
