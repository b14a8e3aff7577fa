//! A protocol that changes its codec, pauses and replaces its handler on the word of its own frames.

use proptest::collection::vec;
use proptest::prelude::*;
use tickwire::bytes::Bytes;
use tickwire::codec::FixedLength;
use tickwire::testing::TestChannel;
use tickwire::{Context, Edit, ErrorKind, Handler, Pipeline, Result};

/// What a frame asks for, in the bits of its first byte.
#[derive(Clone, Copy)]
struct Orders(u8);

impl Orders {
    fn next_length(self) -> Option<usize> {
        Some(usize::from(self.0 & 3)).filter(|length| *length > 0)
    }

    fn pause(self) -> bool {
        self.0 & 4 != 0
    }

    fn new_handler(self) -> bool {
        self.0 & 8 != 0
    }
}

struct Obedient;

impl Handler for Obedient {
    type In = Bytes;
    type Out = Bytes;

    fn read(&mut self, ctx: &mut Context<Self>, frame: Bytes) -> Result<()> {
        let orders = Orders(frame[0]);
        if let Some(length) = orders.next_length() {
            let codec = FixedLength::new(length);
            ctx.edit(Edit::replace("codec", move |p: Pipeline| p.codec(codec).named("codec")));
        }
        ctx.forward(frame);
        if orders.new_handler() {
            ctx.replace(|p| p.handler(Obedient));
        }
        if orders.pause() {
            ctx.pause_reading();
        }
        Ok(())
    }
}

/// The frames between one pause and the next, and whether bytes are left at the end.
fn runs_of_frames(mut stream: &[u8]) -> (Vec<Vec<&[u8]>>, bool) {
    let (mut runs, mut length) = (vec![Vec::new()], 1);
    while let Some(frame) = stream.split_off(..length) {
        runs.last_mut().unwrap().push(frame);
        length = Orders(frame[0]).next_length().unwrap_or(length);
        runs.extend(Orders(frame[0]).pause().then(Vec::new));
    }
    (runs, !stream.is_empty())
}

proptest! {
    #![proptest_config(crate::cases(500))]

    #[test]
    fn a_switch_or_a_pause_takes_effect_on_the_very_next_frame(
        reads in vec(vec(any::<u8>(), 1..12), 0..6),
    ) {
        let mut channel = TestChannel::new(|p: Pipeline| {
            p.codec(FixedLength::new(1)).named("codec").handler(Obedient)
        });
        reads.iter().for_each(|read| channel.receive(read.clone().into()));
        channel.end_input();
        let stream = reads.concat();
        let (runs, truncated) = runs_of_frames(&stream);
        for run in runs {
            prop_assert_eq!(channel.take_forwarded(), run);
            channel.handle().resume_reading();
        }
        let errors: Vec<_> = channel.take_errors().iter().map(|error| error.kind()).collect();
        prop_assert_eq!(errors, Vec::from_iter(truncated.then_some(ErrorKind::TruncatedFrame)));
        prop_assert!(channel.is_closed());
    }
}
