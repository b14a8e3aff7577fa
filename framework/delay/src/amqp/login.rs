//! A connection to RabbitMQ: its pipeline, and its handshake.

use std::time::Duration;

use amq_protocol::frame::{AMQPFrame, ProtocolVersion};
use amq_protocol::protocol::AMQPClass::Connection;
use amq_protocol::protocol::connection::{AMQPMethod, Close, Open, StartOk, TuneOk};
use amq_protocol::types::{AMQPValue, ShortString};
use tickwire::bytes::Bytes;
use tickwire::handlers::{Beat, Heartbeat};
use tickwire::{Channel, Error, Pipeline, Result};

use super::frames::{FrameCodec, Frames, violation};
use super::router::{Complaint, Event, Router};
use super::session::{Session, unexpected};
use super::table::{table, text};
use crate::remote::Secret;

/// The frame sizes that we agree to. The lower is the protocol's minimum.
const FRAME_SIZES: std::ops::RangeInclusive<u32> = 4096..=128 << 10;

pub(super) struct Login {
    pub(super) user: String,
    pub(super) password: Secret,
    pub(super) virtual_host: ShortString,
    pub(super) patience: Duration,
}

impl Login {
    /// In seconds. The broker can be silent for this long, and gives up on us after twice this.
    fn heartbeat(&self) -> u16 {
        (self.patience.as_secs() / 2).clamp(1, 60) as u16
    }

    pub(super) fn stages<'a>(&self, pipeline: Pipeline<'a>) -> Pipeline<'a, AMQPFrame, Bytes> {
        let period = Duration::from_secs(self.heartbeat().into());
        let heartbeat = Heartbeat::custom(|| Frames::of(&AMQPFrame::Heartbeat), Beat::Other);
        let heartbeat = heartbeat.timeout(self.patience.max(2 * period)).interval(period / 2);
        pipeline.codec(FrameCodec).handler(heartbeat).handler(Router::default())
    }

    pub(super) async fn run(&self, wire: Channel<Bytes>) -> Result<()> {
        let mut session = Session::zero(wire.clone(), 2 * self.patience)?;
        let _ = wire.send(Frames::of(&AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1())));
        let Event::Method(Connection(AMQPMethod::Start(start))) = session.reply().await? else {
            return Err(unexpected());
        };
        if !start.mechanisms.as_bytes().split(|&byte| byte == b' ').any(|name| name == b"PLAIN") {
            return Err(Error::other("it does not take a user and a password (PLAIN)"));
        }
        session.write(Connection(AMQPMethod::StartOk(self.start_ok())))?;
        let Event::Method(Connection(AMQPMethod::Tune(tune))) =
            session.reply().await.map_err(refused)?
        else {
            return Err(unexpected());
        };
        // Zero stands for no limit.
        let channel_max = if tune.channel_max == 0 { u16::MAX } else { tune.channel_max };
        let frame_max = match tune.frame_max {
            0 => *FRAME_SIZES.end(),
            size if size < *FRAME_SIZES.start() => {
                return Err(violation("its frame_max is too small"));
            }
            size => size.min(*FRAME_SIZES.end()),
        };
        {
            let mut routes = session.routes.lock();
            (routes.channel_max, routes.frame_max) = (channel_max, frame_max as usize);
        }
        let tune_ok = TuneOk { channel_max, frame_max, heartbeat: self.heartbeat() };
        session.write(Connection(AMQPMethod::TuneOk(tune_ok)))?;
        let open = Open { virtual_host: self.virtual_host.clone() };
        session.call(Connection(AMQPMethod::Open(open))).await.map(drop)
    }

    fn start_ok(&self) -> StartOk {
        let abilities = [
            "authentication_failure_close",
            "basic.nack",
            "connection.blocked",
            "consumer_cancel_notify",
            "publisher_confirms",
        ];
        let abilities = table(abilities.map(|ability| (ability, AMQPValue::Boolean(true))));
        StartOk {
            client_properties: table([
                ("product", text("tickwire-delay")),
                ("version", text(env!("CARGO_PKG_VERSION"))),
                ("capabilities", abilities.into()),
            ]),
            mechanism: "PLAIN".into(),
            response: [&[][..], self.user.as_bytes(), &self.password.0].join(&0).into(),
            locale: "en_US".into(),
        }
    }
}

/// Ends a connection in good order, so that the broker deals with all that was sent before.
pub(super) async fn log_out(wire: Channel<Bytes>) -> Result<()> {
    let mut session = Session::zero(wire, Duration::MAX)?;
    if session.is_blocked() {
        return Ok(());
    }
    let close = Close { reply_code: 200, ..Default::default() };
    session.call(Connection(AMQPMethod::Close(close))).await.map(drop)
}

fn refused(error: Error) -> Error {
    match Complaint::of(&error).map(|complaint| complaint.code) {
        Some(Complaint::ACCESS_REFUSED) => {
            Error::other("authentication failed: wrong user or password")
        }
        Some(code) => Error::other(format!("authentication failed with code {code}")),
        None => error,
    }
}
