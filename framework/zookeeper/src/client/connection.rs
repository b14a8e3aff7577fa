//! The pipeline of one connection to one server.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tickwire::bytes::Bytes;
use tickwire::codec::LengthField;
use tickwire::handlers::{Beat, Heartbeat};
use tickwire::time::Instant;
use tickwire::{Context, Edit, Error, ErrorKind, Handler, Hold, Pipeline, Result};

use super::protocol::Outcome;
use super::{Shared, State};
use crate::wire::{Request, corrupt, xid};

const FRAMES: &str = "frames";

struct Connection {
    shared: Arc<Shared>,
    /// When the session must be in use.
    deadline: Instant,
    is_welcomed: bool,
    /// Keeps the channel open in a shutdown, until the session's close is answered.
    _hold: Option<Hold>,
}

pub(super) fn stages(
    pipeline: Pipeline<'_>,
    shared: Arc<Shared>,
    deadline: Instant,
) -> Pipeline<'_> {
    let frames = LengthField::new(shared.settings.max_reply);
    let connection = Connection { shared, deadline, is_welcomed: false, _hold: None };
    pipeline.codec(frames).named(FRAMES).handler(connection)
}

/// Pings after a third of the timeout, and gives up after two, which leaves one to find another
/// server in.
fn heartbeat(timeout: Duration) -> Heartbeat<Bytes> {
    let ping = Request::Ping {}.frame(xid::PING).freeze();
    Heartbeat::custom(move || ping.clone(), Beat::Other)
        .interval(timeout / 3)
        .timeout(timeout * 2 / 3)
}

impl Handler for Connection {
    type In = Bytes;
    type Out = Bytes;

    fn active(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        ctx.schedule_timeout(self.deadline - Instant::now(), |this, _| match this.shared.state() {
            State::Connected(_) => Ok(()),
            _ => Err(Error::new(ErrorKind::TimedOut, "the server did not answer the handshake")),
        });
        let channel = ctx.channel();
        self.shared.update(|protocol| protocol.opened(channel))
    }

    fn read(&mut self, ctx: &mut Context<Self>, frame: Bytes) -> Result<()> {
        match self.shared.update(|protocol| protocol.receive(frame))? {
            Outcome::Nothing => {}
            Outcome::Granted(timeout) => {
                self.is_welcomed = true;
                let add = Edit::insert_above(FRAMES, move |p| p.handler(heartbeat(timeout)));
                ctx.edit(add);
            }
            Outcome::Over => ctx.close(),
        }
        Ok(())
    }

    fn input_closed(&mut self, _: &mut Context<Self>) -> Result<()> {
        let message = match self.is_welcomed {
            true => "the server closed the connection",
            false => {
                "the server hung up on the handshake: it has no quorum, is behind this client, or \
                 has too many connections"
            }
        };
        Err(io::Error::new(io::ErrorKind::UnexpectedEof, message).into())
    }

    fn shutting_down(&mut self, ctx: &mut Context<Self>) -> Result<()> {
        if self.shared.update(|protocol| protocol.close()) {
            self._hold = Some(ctx.hold());
        }
        Ok(())
    }

    fn error(&mut self, ctx: &mut Context<Self>, mut error: Error) -> Result<()> {
        if error.kind() == ErrorKind::FrameTooLong {
            if self.is_welcomed {
                let limit = self.shared.settings.max_reply;
                let message = format!("a reply exceeds the limit of {limit} bytes (max_reply)");
                error = Error::new(ErrorKind::FrameTooLong, message);
                self.shared.update(|protocol| protocol.oversized(&error));
            } else {
                error = corrupt("the reply to the handshake is no frame");
            }
        }
        ctx.abort_with(error);
        Ok(())
    }
}
