//! Bytes on their way out.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

/// Below this size, copying a buffer is cheaper than keeping it as a part of its own.
const WORTH_SHARING: usize = 4 << 10;

/// Copied bytes are cut into parts of about this size, so that sent ones can be freed.
const PART_SIZE: usize = 128 << 10;

/// Where a [`Codec`](crate::codec::Codec) puts the bytes of a message. Next to the socket, this is
/// the channel's own queue.
#[derive(Debug, Default)]
pub struct Output {
    parts: VecDeque<Bytes>,
    in_parts: usize,
    /// Follows the parts.
    tail: Vec<u8>,
    /// How much of the tail has been sent. Zero while there are parts.
    tail_sent: usize,
}

impl Output {
    /// Appends a copy of `bytes`.
    #[inline]
    pub fn put_slice(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    /// Appends `bytes`, with no copy if they are large.
    #[inline(always)]
    pub fn put(&mut self, bytes: Bytes) {
        if bytes.len() < WORTH_SHARING {
            self.put_slice(&bytes);
        } else {
            self.share(bytes);
        }
    }

    #[cold]
    fn share(&mut self, bytes: Bytes) {
        self.seal();
        self.push_part(bytes);
    }

    /// How many bytes it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.in_parts + self.tail.len() - self.tail_sent
    }

    /// Whether it holds none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// All of its bytes in one buffer.
    pub fn into_bytes(mut self) -> Bytes {
        match self.parts.len() {
            0 => Bytes::from(self.tail).slice(self.tail_sent..),
            1 if self.tail.is_empty() => self.parts.pop_front().unwrap_or_default(),
            _ => self.slices().collect::<Vec<_>>().concat().into(),
        }
    }

    /// Lends `write` room for `most` bytes, and appends as many as it says that it has written.
    #[cfg(feature = "tls")]
    pub(crate) fn fill<E>(
        &mut self,
        most: usize,
        write: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        let start = self.tail.len();
        self.tail.resize(start + most, 0);
        let written = write(&mut self.tail[start..]);
        self.tail.truncate(start + written.as_ref().map_or(0, |count| *count));
        written.map(drop)
    }

    /// Takes back everything after the first `len` bytes.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.tail.truncate(self.tail_sent + len.saturating_sub(self.in_parts));
        while self.in_parts > len
            && let Some(mut last) = self.parts.pop_back()
        {
            self.in_parts -= last.len();
            last.truncate(len.saturating_sub(self.in_parts));
            self.push_part(last);
        }
    }

    /// Keeps a long queue from growing, and being freed, as one allocation.
    pub(super) fn cut_long_tail(&mut self) {
        if self.tail.len() >= PART_SIZE {
            self.seal();
        }
    }

    /// The first `limit` bytes, if they lie in one piece.
    #[inline]
    pub(super) fn contiguous(&self, limit: usize) -> Option<&[u8]> {
        self.parts.front().map_or(&self.tail[self.tail_sent..], |part| part).get(..limit)
    }

    /// Points `slices` at as many of the first `limit` bytes as they can cover. Returns how many
    /// it used.
    pub(super) fn gather<'a>(&'a self, mut limit: usize, slices: &mut [IoSlice<'a>]) -> usize {
        let mut used = 0;
        for (slot, bytes) in slices.iter_mut().zip(self.slices()) {
            *slot = IoSlice::new(&bytes[..bytes.len().min(limit)]);
            limit -= slot.len();
            used += 1;
            if limit == 0 {
                break;
            }
        }
        used
    }

    /// Forgets the first `count` bytes.
    #[inline]
    pub(super) fn advance(&mut self, mut count: usize) {
        while let Some(first) = self.parts.front_mut() {
            let taken = count.min(first.len());
            self.in_parts -= taken;
            count -= taken;
            if taken < first.len() {
                return first.advance(taken);
            }
            self.parts.pop_front();
        }
        self.tail_sent += count;
        if self.tail_sent == self.tail.len() {
            self.tail.clear();
            self.tail_sent = 0;
        } else if self.tail_sent >= PART_SIZE {
            // A short queue that never empties would otherwise keep all that it had ever sent.
            self.seal();
        }
    }

    /// Whether an empty output is small enough to keep for the next writer.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.tail.capacity() <= 2 * PART_SIZE && self.parts.capacity() <= 1024
    }

    fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.parts.iter().map(|part| &part[..]).chain([&self.tail[self.tail_sent..]])
    }

    fn push_part(&mut self, part: Bytes) {
        if !part.is_empty() {
            self.in_parts += part.len();
            self.parts.push_back(part);
        }
    }

    /// Makes the tail a part. A short one is copied, or a few bytes would keep all of its room.
    fn seal(&mut self) {
        let sent = std::mem::take(&mut self.tail_sent);
        let part = if 2 * (self.tail.len() - sent) > self.tail.capacity() {
            Bytes::from(std::mem::take(&mut self.tail)).slice(sent..)
        } else {
            Bytes::copy_from_slice(&self.tail[sent..])
        };
        self.tail.clear();
        self.push_part(part);
    }
}

/// For serializers that write to an `io::Write`. It never fails.
impl std::io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.put_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_short_queue_that_never_empties_frees_what_it_has_sent() {
        let mut output = Output::default();
        output.put_slice(&[0; 1000]);
        for _ in 0..10_000 {
            output.put_slice(&[0; 1000]);
            output.advance(1000);
            assert!(output.tail.capacity() <= 2 * PART_SIZE);
        }
        assert_eq!(output.len(), 1000);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_holds_what_a_plain_vector_would(
            steps in prop::collection::vec((0..5u8, prop_oneof![0..40usize, 0..70_000usize]), 0..30),
        ) {
            let (mut output, mut model) = (Output::default(), Vec::new());
            let pattern: Bytes = (0..=250u8).cycle().take(70_100).collect();
            for (index, (step, size)) in steps.into_iter().enumerate() {
                let (bytes, some) = (pattern.slice(index..index + size), size.min(model.len()));
                match step {
                    0 => { model.extend_from_slice(&bytes); output.put_slice(&bytes) }
                    1 => { model.extend_from_slice(&bytes); output.put(bytes) }
                    2 => { model.drain(..some); output.advance(some) }
                    3 => { model.truncate(model.len() - some); output.truncate(model.len()) }
                    _ => output.cut_long_tail(),
                }
                prop_assert_eq!(output.len(), model.len());
                let mut slices = [IoSlice::new(&[]); 64];
                let limit = size.min(model.len());
                let used = output.gather(limit, &mut slices);
                let gathered: Vec<&[u8]> = slices[..used].iter().map(|slice| &**slice).collect();
                prop_assert!(gathered.concat() == model[..limit]);
                prop_assert!(output.contiguous(limit).is_none_or(|bytes| bytes == &model[..limit]));
            }
            prop_assert!(output.into_bytes() == model);
        }
    }
}
