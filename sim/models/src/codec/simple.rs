//! The codecs that search for nothing.

use std::num::NonZeroU8;

use tickwire::{ErrorKind, codec};

use super::{Item, Model};

/// The model of [`codec::FixedLength`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct FixedLength(pub NonZeroU8);

impl FixedLength {
    fn length(self) -> usize {
        self.0.get().into()
    }
}

impl Model for FixedLength {
    type Codec = codec::FixedLength;

    fn codec(&self) -> Option<Self::Codec> {
        Some(codec::FixedLength::new(self.length()))
    }

    fn read(&self, stream: &[u8]) -> Vec<Item> {
        let item = |frame| self.echo(frame).unwrap_or(Err(ErrorKind::TruncatedFrame));
        stream.chunks(self.length()).map(item).collect()
    }

    fn echo(&self, message: &[u8]) -> Option<Item> {
        (message.len() == self.length()).then(|| Ok(message.to_vec()))
    }

    fn most_held(&self) -> usize {
        self.length() - 1
    }
}

/// The model of [`codec::Utf8Stream`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Utf8Stream;

impl Model for Utf8Stream {
    type Codec = codec::Utf8Stream;

    fn codec(&self) -> Option<Self::Codec> {
        Some(codec::Utf8Stream)
    }

    fn read(&self, stream: &[u8]) -> Vec<Item> {
        let mut items = Vec::new();
        let mut chunks = stream.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            items.push(Ok(chunk.valid().into()));
            if let [first, ..] = chunk.invalid() {
                let starts_a_character = (0xc2..=0xf4).contains(first);
                items.push(Err(match starts_a_character && chunks.peek().is_none() {
                    true => ErrorKind::TruncatedFrame,
                    false => ErrorKind::InvalidUtf8,
                }));
            }
        }
        items
    }

    fn echo(&self, message: &[u8]) -> Option<Item> {
        Some(Ok(message.to_vec()))
    }

    fn most_held(&self) -> usize {
        3
    }

    /// Text comes in pieces that end wherever a read did.
    fn normalize(items: Vec<Item>) -> Vec<Item> {
        let bytes = |item: Item| match item {
            Ok(text) => text.into_iter().map(|byte| Ok(vec![byte])).collect(),
            error => vec![error],
        };
        items.into_iter().flat_map(bytes).collect()
    }
}
