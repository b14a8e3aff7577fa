//! Each codec, in a real pipeline, against a model that sees the whole stream at once.

mod length_field;
mod separated;
mod simple;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub use length_field::LengthField;
pub use separated::{ByteLines, Delimited, Lines};
pub use simple::{FixedLength, Utf8Stream};
use tickwire::bytes::{Bytes, BytesMut};
use tickwire::codec::{Codec, Output};
use tickwire::testing::TestChannel;
use tickwire::{Context, Error, ErrorKind, Handler, Pipeline, Result};

/// A frame, or the error in its place.
pub type Item = Result<Vec<u8>, ErrorKind>;

/// A codec's settings, and what they should make of a stream.
pub trait Model {
    /// The real codec.
    type Codec: Codec<In: AsRef<[u8]>, Out: Message>;

    /// A new codec, unless it refuses these settings.
    fn codec(&self) -> Option<Self::Codec>;

    /// What a whole stream holds.
    fn read(&self, stream: &[u8]) -> Vec<Item>;

    /// What the peer reads when `message` is written, or `None` if writing must refuse it.
    fn echo(&self, message: &[u8]) -> Option<Item>;

    /// The most bytes that the decoder may keep while it waits for more.
    fn most_held(&self) -> usize;

    /// Removes the differences between two readings that mean nothing.
    fn normalize(items: Vec<Item>) -> Vec<Item> {
        items
    }

    /// Checks what is read from `stream`, when it arrives in pieces of these `sizes` and a last one.
    fn check_reading(&self, stream: &[u8], sizes: &[u8]) {
        if let Some(items) = decode(self, stream, sizes) {
            assert_eq!(Self::normalize(items), Self::normalize(self.read(stream)), "in {sizes:?}");
        }
    }

    /// Checks that each message is refused or comes back, as [`echo`](Self::echo) says.
    fn check_round_trip(&self, messages: &[Vec<u8>], sizes: &[u8]) {
        let Some(mut codec) = self.codec() else { return };
        let (mut stream, mut expected) = (Vec::new(), Vec::new());
        for bytes in messages {
            let Some(message) = Message::from_bytes(bytes) else { continue };
            let (mut output, echo) = (Output::default(), self.echo(bytes));
            let written = codec.encode(message, &mut output);
            assert_eq!(written.is_ok(), echo.is_some(), "writing {bytes:?} gave {written:?}");
            if let Some(echo) = echo {
                stream.extend(output.into_bytes());
                expected.push(echo);
            }
        }
        let items = decode(self, &stream, sizes).expect("the settings were accepted before");
        assert_eq!(Self::normalize(items), Self::normalize(expected), "read from {stream:?}");
    }
}

/// What a codec writes.
pub trait Message: Sized {
    /// The message with these bytes, if there is one.
    fn from_bytes(bytes: &[u8]) -> Option<Self>;
}

impl Message for Bytes {
    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self::copy_from_slice(bytes))
    }
}

impl Message for String {
    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::from_utf8(bytes.to_vec()).ok()
    }
}

/// Small limits are the ones that a stream can reach. The largest stands for no limit at all.
fn limit(setting: u8) -> usize {
    if setting == u8::MAX { usize::MAX } else { setting.into() }
}

fn decode<M: Model + ?Sized>(model: &M, mut stream: &[u8], sizes: &[u8]) -> Option<Vec<Item>> {
    let (held, items) = (Rc::new(Cell::new(0)), Rc::new(RefCell::new(Vec::new())));
    let codec = Metered { codec: model.codec()?, held: held.clone() };
    let mut channel = TestChannel::new(|p: Pipeline| p.codec(codec).handler(Reader(items.clone())));
    for size in sizes.iter().map(|size| usize::from(*size)).chain([usize::MAX]) {
        let piece = stream.split_off(..size.min(stream.len())).expect("it is in range");
        if !piece.is_empty() {
            channel.receive(Bytes::copy_from_slice(piece));
        }
    }
    channel.end_input();
    assert!(channel.is_closed(), "the end of input has not got through");
    assert!(held.get() <= model.most_held(), "the decoder held {} bytes", held.get());
    Some(items.take())
}

/// Notes the most that a decoder has kept.
struct Metered<C> {
    codec: C,
    held: Rc<Cell<usize>>,
}

impl<C: Codec<In: AsRef<[u8]>>> Codec for Metered<C> {
    type In = Vec<u8>;
    type Out = ();

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Vec<u8>>> {
        let frame = self.codec.decode(input)?;
        if frame.is_none() {
            self.held.update(|held| held.max(input.len()));
        }
        Ok(frame.map(|frame| frame.as_ref().to_vec()))
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Vec<u8>>> {
        Ok(self.codec.decode_eof(input)?.map(|frame| frame.as_ref().to_vec()))
    }

    fn encode(&mut self, (): (), _: &mut Output) -> Result<()> {
        Ok(())
    }
}

/// Takes every frame and every error.
struct Reader(Rc<RefCell<Vec<Item>>>);

impl Handler for Reader {
    type In = Vec<u8>;
    type Out = ();

    fn read(&mut self, _: &mut Context<Self>, frame: Vec<u8>) -> Result<()> {
        self.0.borrow_mut().push(Ok(frame));
        Ok(())
    }

    fn error(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        self.0.borrow_mut().push(Err(error.kind()));
        Ok(())
    }
}
