//! What the codecs' targets share.

use arbitrary::Arbitrary;
use tickwire_models::codec::Model;

/// A codec's settings, and bytes for it.
#[derive(Arbitrary, Debug)]
pub struct CodecCase<'a, M> {
    model: M,
    /// The lengths of the reads.
    sizes: &'a [u8],
    /// The lengths of the messages to write, which are cut from the stream too.
    lengths: &'a [u8],
    stream: &'a [u8],
}

impl<M: Model> CodecCase<'_, M> {
    /// Reads the stream, and writes it and reads it back. Panics where the model disagrees.
    pub fn check(self) {
        let Self { model, sizes, lengths, mut stream } = self;
        model.check_reading(stream, sizes);
        let messages = lengths.iter().filter_map(|&length| stream.split_off(..usize::from(length)));
        model.check_round_trip(&messages.map(Vec::from).collect::<Vec<_>>(), sizes);
    }
}
