//! The stages that change types: a [`Codec`] on a byte stream, and a [`Converter`] of messages.

use std::any::type_name;

use bytes::{Bytes, BytesMut};

use super::{AnyLink, Command, Down, Event, Link, Stage, StageId, Visit};
use crate::channel::Core;
use crate::codec::{Codec, Converter, Output};
use crate::{Error, ErrorKind, Receipt, Result, sometimes, unwind};

pub(super) struct CodecStage<C: Codec> {
    codec: C,
    id: StageId,
    stream: Stream,
    /// Bytes that make no frame yet, or whose frames are held back.
    input: BytesMut,
    next: Link<C::In, C::Out>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stream {
    Flowing,
    /// The end of input waits behind the frames.
    Ending,
    Over,
}

/// The way down through a codec.
struct Encode<'a, C> {
    codec: &'a mut C,
    down: &'a mut dyn Down<Bytes>,
    onto_socket: bool,
}

impl<C: Codec> CodecStage<C> {
    pub(super) fn new(id: StageId, codec: C) -> Self {
        Self { codec, id, stream: Stream::Flowing, input: BytesMut::new(), next: Link::default() }
    }

    /// Hands over one frame at a time, so that a pause or an edit takes effect on the next.
    fn decode(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>) {
        let Self { codec, stream, input, next, .. } = self;
        let mut encode = Encode::new(codec, down);
        let held = input.len();
        while *stream != Stream::Over {
            if !core.may_read() {
                core.undecoded = true;
                break;
            }
            let before = input.len();
            let decoded =
                unwind::contain(type_name::<C>(), || match encode.codec.decode(input)? {
                    None if *stream == Stream::Ending && !core.is_truncated() => {
                        encode.codec.decode_eof(input)
                    }
                    frame => Ok(frame),
                });
            match decoded {
                Ok(Some(frame)) => next.read(core, &mut encode, frame),
                Ok(None) if *stream == Stream::Ending => {
                    *stream = Stream::Over;
                    next.event(core, &mut encode, Event::InputClosed);
                }
                Ok(None) => break,
                Err(error) => {
                    let stuck = input.len() == before || error.kind() == ErrorKind::Panicked;
                    next.event(core, &mut encode, Event::Error(error.clone()));
                    if stuck {
                        *stream = Stream::Over;
                        core.close(Some(error));
                    }
                }
            }
        }
        // A few bytes must not keep the whole of the buffer that they arrived in.
        if input.is_empty() || *stream == Stream::Over {
            *input = BytesMut::new();
        } else if input.len() < held / 2 {
            *input = BytesMut::from(&input[..]);
        }
    }
}

impl<C: Codec> Stage<Bytes, Bytes> for CodecStage<C> {
    fn read(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, bytes: Bytes) {
        if self.input.is_empty() {
            self.input = bytes.into();
        } else {
            self.input.extend_from_slice(&bytes);
        }
        self.decode(core, down);
    }

    fn event(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, event: Event) {
        match event {
            Event::InputClosed if self.stream == Stream::Flowing => {
                self.stream = Stream::Ending;
                self.decode(core, down);
            }
            event => self.next.event(core, &mut Encode::new(&mut self.codec, down), event),
        }
    }

    fn visit(&mut self, core: &mut Core, down: &mut dyn Down<Bytes>, visit: &mut Visit<'_>) {
        match visit {
            Visit::Resume => self.decode(core, down),
            Visit::Discard(count) if !self.input.is_empty() => {
                **count += std::mem::take(&mut self.input).len();
                self.stream = Stream::Over;
            }
            _ => {}
        }
        if !matches!(visit, Visit::Remove { last, .. } if *last == self.id) {
            self.next.visit(core, &mut Encode::new(&mut self.codec, down), visit);
        }
        if let Visit::Remove { undecoded, .. } = visit {
            sometimes!(!self.input.is_empty(), "a codec is removed with input undecoded");
            sometimes!(
                self.stream == Stream::Ending,
                "a codec is removed before it has passed the end on"
            );
            undecoded.bytes.unsplit(std::mem::take(&mut self.input));
            undecoded.then_end |= self.stream == Stream::Ending;
        }
    }

    fn id(&self) -> StageId {
        self.id
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        Some(&mut self.next)
    }
}

impl<'a, C: Codec> Encode<'a, C> {
    #[inline]
    fn new(codec: &'a mut C, down: &'a mut dyn Down<Bytes>) -> Self {
        Self { codec, onto_socket: down.is_socket(), down }
    }

    #[inline(never)]
    fn write_to_a_stage(&mut self, core: &mut Core, message: C::Out, receipt: Receipt) {
        let mut output = Output::default();
        let encoded = unwind::contain(type_name::<C>(), || self.codec.encode(message, &mut output));
        write_or_fail(core, self.down, encoded.map(|()| output.into_bytes()), receipt);
    }
}

impl<C: Codec> Down<C::Out> for Encode<'_, C> {
    fn write(&mut self, core: &mut Core, message: C::Out, receipt: Receipt) {
        if !self.onto_socket {
            return self.write_to_a_stage(core, message, receipt);
        }
        let codec = &mut *self.codec;
        let encode = |output: &mut Output| {
            unwind::contain(type_name::<C>(), || codec.encode(message, output))
        };
        if core.queue_write(receipt, encode) {
            self.down.command(core, Command::Relieve);
        }
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        self.down.command(core, command);
    }
}

/// Writes what `encode` puts out: straight into the channel's queue, if the socket comes next.
#[cfg(feature = "tls")]
#[inline]
pub(crate) fn write_encoded(
    core: &mut Core,
    down: &mut dyn Down<Bytes>,
    receipt: Receipt,
    encode: impl FnOnce(&mut Output) -> Result<()>,
) {
    if !down.is_socket() {
        let mut output = Output::default();
        let encoded = encode(&mut output);
        write_or_fail(core, down, encoded.map(|()| output.into_bytes()), receipt);
    } else if core.queue_write(receipt, encode) {
        down.command(core, Command::Relieve);
    }
}

fn write_or_fail<T>(
    core: &mut Core,
    down: &mut dyn Down<T>,
    message: Result<T, Error>,
    receipt: Receipt,
) {
    match message {
        Ok(message) => down.write(core, message, receipt),
        Err(error) => core.fail_write(receipt, error),
    }
}

pub(super) struct ConverterStage<C: Converter> {
    converter: C,
    id: StageId,
    next: Link<C::In, C::Out>,
}

/// The way down through a converter.
struct Convert<'a, C: Converter>(&'a mut C, &'a mut dyn Down<C::WireOut>);

impl<C: Converter> ConverterStage<C> {
    pub(super) fn new(id: StageId, converter: C) -> Self {
        Self { converter, id, next: Link::default() }
    }
}

impl<C: Converter> Stage<C::WireIn, C::WireOut> for ConverterStage<C> {
    fn read(&mut self, core: &mut Core, down: &mut dyn Down<C::WireOut>, message: C::WireIn) {
        match unwind::contain(type_name::<C>(), || self.converter.decode(message)) {
            Ok(message) => self.next.read(core, &mut Convert(&mut self.converter, down), message),
            Err(error) => self.event(core, down, Event::Error(error)),
        }
    }

    fn event(&mut self, core: &mut Core, down: &mut dyn Down<C::WireOut>, event: Event) {
        self.next.event(core, &mut Convert(&mut self.converter, down), event);
    }

    fn visit(&mut self, core: &mut Core, down: &mut dyn Down<C::WireOut>, visit: &mut Visit<'_>) {
        if !matches!(visit, Visit::Remove { last, .. } if *last == self.id) {
            self.next.visit(core, &mut Convert(&mut self.converter, down), visit);
        }
    }

    fn id(&self) -> StageId {
        self.id
    }

    fn next(&mut self) -> Option<&mut dyn AnyLink> {
        Some(&mut self.next)
    }
}

impl<C: Converter> Down<C::Out> for Convert<'_, C> {
    fn write(&mut self, core: &mut Core, message: C::Out, receipt: Receipt) {
        let encoded = unwind::contain(type_name::<C>(), || self.0.encode(message));
        write_or_fail(core, self.1, encoded, receipt);
    }

    fn command(&mut self, core: &mut Core, command: Command) {
        self.1.command(core, command);
    }
}
