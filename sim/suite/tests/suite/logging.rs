//! The logging handler.

use std::fmt;

use tickwire::handlers::Logging;
use tickwire::testing::TestChannel;
use tickwire::{Error, Pipeline, Result};
use tickwire_suite::*;
use tracing::Level;

/// The handler's records, without the channel that each names.
fn records(logs: &Logs) -> Vec<String> {
    let shorten = |line: &String| {
        let (level, rest) = line.split_once(" channel ")?;
        (!level.ends_with("closing")).then_some(format!("{level} {}", rest.split_once(": ")?.1))
    };
    logs.containing("channel").iter().filter_map(shorten).collect()
}

#[tickwire_sim::test(seeds = 1)]
fn every_event_is_logged_and_passed_on() -> Result<()> {
    let logs = Logs::capture();
    let mut channel: TestChannel<u8> = TestChannel::new(|p| p.handler(Logging::debug()));
    channel.receive(1);
    channel.send(2);
    channel.handle().fire(true);
    channel.set_writable(false);
    channel.set_writable(true);
    channel.handle().shutdown_output();
    channel.end_input();
    assert_eq!((channel.take_forwarded(), channel.take_sent()), (vec![1], vec![2]));
    assert_eq!((channel.take_events().len(), channel.is_closed()), (1, true));
    let expected = "added, active, read 1, read complete, write 2, flush, user event bool, \
                    unwritable, writable, shutdown output, input closed, close, inactive, removed";
    assert_eq!(records(&logs).join(", ").replace("DEBUG ", ""), expected);
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn a_dump_shows_control_bytes_as_dots_and_stops_at_its_limit() -> Result<()> {
    let (logs, logging) = (Logs::capture(), Logging::hex().max_shown(18).level(Level::INFO));
    let mut channel = TestChannel::new(|p: Pipeline| p.handler(logging.label("wire")));
    channel.receive(b"\x1b[2J\r\nERROR forged\xff and more"[..].into());
    let dump = "INFO read 28 bytes, of which the first 18\n\
        00000000  1b 5b 32 4a 0d 0a 45 52  52 4f 52 20 66 6f 72 67  |.[2J..ERROR forg|\n\
        00000010  65 64                                             |ed| label=\"wire\"";
    assert_eq!(records(&logs)[2], dump);

    TestChannel::new(|p: Pipeline| p.handler(Logging::hex())).receive(pattern(1 << 20));
    assert_eq!(logs.containing("of which the first 1024")[0].lines().count(), 1 + 64);
    Ok(())
}

/// A message whose `Debug` form is the peer's own text, without end.
struct Raw(&'static str);

impl fmt::Debug for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        std::iter::repeat(self.0).try_for_each(|text| f.write_str(text))
    }
}

#[tickwire_sim::test(seeds = 1)]
fn text_from_a_peer_stays_on_one_bounded_line() -> Result<()> {
    let logs = Logs::capture();
    let mut channel: TestChannel<Raw> = TestChannel::new(|p| {
        p.handler(Logging::debug().max_shown(24))
            .on_read(|_, Raw(text)| Err(Error::other(text)))
            .handler(Logging::debug())
    });
    channel.receive(Raw("张\n\x1b[0m\u{202e}"));
    assert_eq!(channel.take_errors().len(), 1);
    let read = r"DEBUG read 张\n\u{1b}[0m\u{202e}张...";
    assert_eq!(records(&logs)[4..6], [read, r"DEBUG error: 张\n\u{1b}[0m\u{202e}"]);
    Ok(())
}

#[apply(on_mio)]
fn nothing_is_formatted_while_nobody_listens() -> Result<()> {
    struct Costly;
    impl fmt::Debug for Costly {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            panic!("it was formatted")
        }
    }
    let mut channel: TestChannel<Costly> = TestChannel::new(|p| p.handler(Logging::debug()));
    channel.receive(Costly);
    assert_eq!(channel.take_forwarded().len(), 1);
    Ok(())
}
