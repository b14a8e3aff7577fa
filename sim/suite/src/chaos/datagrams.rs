//! Bursts of datagrams to an echo server and back.

use std::collections::BTreeSet;

use tickwire::bytes::Bytes;
use tickwire::net::UdpOptions;
use tickwire::{
    ChannelLimits, Context, Datagram, Error, ErrorKind, EventLoopGroup, Handler, Result, Udp,
    thread,
};
use tickwire_sim::{Chaos, Family, Sim};

use super::{Seen, dawdle, magnitude, pick};
use crate::{echo, pattern, secs};

/// The longest that the client takes. It sends longer ones too, and some that no network takes.
const LONGEST: usize = 20_000;

fn serve(offloads: bool) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let slow = EventLoopGroup::builder().name("slow").threads(1).tasks_only().build()?;
    let udp = Udp::builder(&group)
        .pipeline(move |p| if offloads { p.offload(&slow, echo) } else { echo(p) });
    udp.bind("0.0.0.0:7000").wait()?.closed().wait()
}

/// A datagram is a stretch of the pattern that starts at its own length, so any damage shows.
fn payload(pattern: &Bytes, length: usize) -> Bytes {
    pattern.slice(length..2 * length)
}

struct Echoes {
    pattern: Bytes,
    lengths: Seen<BTreeSet<usize>>,
}

impl Handler for Echoes {
    type In = Datagram;
    type Out = Datagram;

    fn read(&mut self, ctx: &mut Context<Self>, echo: Datagram) -> Result<()> {
        let length = echo.payload.len();
        assert!(echo.payload == payload(&self.pattern, length), "a datagram is damaged");
        assert!(length <= LONGEST && echo.peer == ctx.peer_addr(), "a datagram is not ours");
        self.lengths.with(|lengths| lengths.insert(length));
        Ok(())
    }

    fn error(&mut self, _: &mut Context<Self>, error: Error) -> Result<()> {
        let refused = ErrorKind::Io(std::io::ErrorKind::ConnectionRefused);
        assert!([refused, ErrorKind::FrameTooLong].contains(&error.kind()), "{error:?}");
        Ok(())
    }
}

fn send_bursts(sim: Sim) -> Result<()> {
    let (pattern, echoed) = (pattern(1 << 18), Seen::<BTreeSet<usize>>::default());
    let (theirs, lengths) = (pattern.clone(), echoed.clone());
    let limits =
        ChannelLimits { max_pending: pick(&sim, &[64 << 20, 64 << 10]), ..Default::default() };
    let options = UdpOptions { send_buffer: pick(&sim, &[None, Some(4096)]), ..Default::default() };
    let udp = Udp::builder(&EventLoopGroup::new(1)?).limits(limits).options(options);
    let udp = udp
        .max_datagram(LONGEST)
        .pipeline(move |p| p.handler(Echoes { pattern: theirs.clone(), lengths: lengths.clone() }));
    let channel = udp.connect((sim.address("server"), 7000)).wait()?;
    let send = |length| {
        channel.send_watched(Datagram::new(channel.peer_addr(), payload(&pattern, length)))
    };
    let mut sends = Vec::new();
    for _ in 0..40 {
        let length = 1 + magnitude(&sim, 17) as usize;
        sends.push((length, send(length)));
        dawdle(&sim);
    }
    sim.calm();
    thread::sleep(secs(600));
    let mut sent = BTreeSet::from([0]);
    for (length, send) in sends {
        match send.result().expect("a send has not finished") {
            Ok(()) => drop(sent.insert(length)),
            Err(error) => {
                assert!(length > 65_507 || error.kind() == ErrorKind::Overloaded, "{error}")
            }
        }
    }
    assert!(channel.is_writable() && channel.pending_bytes() == 0, "an error has stuck");
    let (last, theirs) = (send(0), echoed.clone());
    sim.eventually("an echo comes", secs(1), move || theirs.with(|lengths| lengths.contains(&0)));
    assert!(echoed.with(|lengths| lengths.is_subset(&sent)), "a failed send has arrived");
    last.wait()?;
    // A close sends what is queued.
    let last = send(0);
    channel.close().wait()?;
    last.wait()
}

/// A datagram arrives whole or not at all, every send finishes, and an error costs one datagram.
pub fn datagrams(sim: &Sim) -> Result<()> {
    let (sim, offloads) = (*sim, sim.chance(0.5));
    sim.host("server", move || serve(offloads));
    let client = sim.client("client", move || send_bursts(sim));
    sim.chaos(Chaos::default().crash(["server"]).with(Family::Bandwidth));
    client.wait()
}
