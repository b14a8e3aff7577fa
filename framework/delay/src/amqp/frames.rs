//! AMQP 0-9-1 frames on a channel's byte stream. `amq-protocol` parses and writes each one, and
//! refuses tables that are nested more than 64 deep before it recurses.

use amq_protocol::frame::{self, AMQPContentHeader, AMQPFrame, FRAME_OVERHEAD, WriteContext};
use amq_protocol::protocol::constants::FRAME_HEADER;
use amq_protocol::protocol::{AMQPClass, BasicProperties};
use tickwire::bytes::{Buf, Bytes, BytesMut};
use tickwire::codec::{Codec, Output};
use tickwire::{Error, ErrorKind, Result};

use crate::limits::invalid;

/// A message's headers are never split, so a frame can be larger than was agreed.
const MAX_FRAME: u64 = 1 << 20;

const BASIC_CLASS: u16 = 60;

/// Decodes frames, and passes on those that are already encoded.
pub(super) struct FrameCodec;

/// Frames to send.
#[derive(Default)]
pub(super) struct Frames(Vec<u8>);

impl Codec for FrameCodec {
    type In = AMQPFrame;
    type Out = Bytes;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<AMQPFrame>> {
        let length = match frame::frame_len(&input[..]) {
            Ok(length) if length > MAX_FRAME => {
                return Err(violation(format!(
                    "a frame has {length} bytes, and the limit is {MAX_FRAME}"
                )));
            }
            Ok(length) if length <= input.len() as u64 => length as usize,
            _ => return Ok(None),
        };
        let frame = match frame::parse_frame(&input[..length]) {
            Ok((_, frame)) => frame,
            Err(_) => {
                bare_header(&input[..length]).ok_or_else(|| violation("a frame is malformed"))?
            }
        };
        input.advance(length);
        Ok(Some(frame))
    }

    fn encode(&mut self, frames: Bytes, output: &mut Output) -> Result<()> {
        output.put(frames);
        Ok(())
    }
}

/// A message's header without its properties. The broker passes on whatever a producer wrote there,
/// so a message whose properties cannot be read would otherwise end every connection in turn.
fn bare_header(mut frame: &[u8]) -> Option<AMQPFrame> {
    let (kind, channel) = (frame.try_get_u8().ok()?, frame.try_get_u16().ok()?);
    let (_length, class_id) = (frame.try_get_u32().ok()?, frame.try_get_u16().ok()?);
    let (_weight, body_size) = (frame.try_get_u16().ok()?, frame.try_get_u64().ok()?);
    (kind == FRAME_HEADER && frame.last() == Some(&0xCE)).then(|| {
        tracing::warn!("a message's properties cannot be read, so it is delivered without them");
        let properties = BasicProperties::default();
        AMQPFrame::Header(channel, AMQPContentHeader { class_id, body_size, properties })
    })
}

impl Frames {
    pub(super) fn of(frame: &AMQPFrame) -> Bytes {
        let mut frames = Self::default();
        frames.push(frame).expect("a frame with none of the caller's text can be written");
        frames.take()
    }

    pub(super) fn method(&mut self, channel: u16, method: AMQPClass) -> Result<()> {
        self.push(&AMQPFrame::Method(channel, method))
    }

    /// A method with a message, in frames of at most `frame_max` bytes. It adds all or none.
    pub(super) fn content(
        &mut self,
        channel: u16,
        method: AMQPClass,
        properties: BasicProperties,
        body: &[u8],
        frame_max: usize,
    ) -> Result<()> {
        let (mut head, body_size) = (Self::default(), body.len() as u64);
        head.method(channel, method)?;
        let start = head.0.len();
        let header = AMQPContentHeader { class_id: BASIC_CLASS, body_size, properties };
        head.push(&AMQPFrame::Header(channel, header))?;
        if head.0.len() - start > frame_max {
            return Err(invalid(format!("the headers pass the broker's frame_max of {frame_max}")));
        }
        self.0.append(&mut head.0);
        let mut parts = body.chunks(frame_max - FRAME_OVERHEAD);
        parts.try_for_each(|part| self.push(&AMQPFrame::Body(channel, part.into())))
    }

    fn push(&mut self, frame: &AMQPFrame) -> Result<()> {
        let written = frame::gen_frame(frame)(WriteContext::from(Vec::with_capacity(256)));
        let written =
            written.map_err(|_| invalid("a name or a header cannot be written in AMQP"))?;
        self.0.extend_from_slice(&written.write);
        Ok(())
    }

    pub(super) fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.0).into()
    }
}

pub(super) fn violation(problem: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::CorruptFrame,
        format!("the server does not speak as RabbitMQ does: {problem}"),
    )
}
