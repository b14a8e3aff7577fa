//! Calls on TCP and UDP sockets that share one edge-triggered poller.
//!
//! Each script has loopback addresses of its own, and holds its ports on 127.0.0.1 too, so that no
//! other program can bind them on every interface. A port that it closes is closed for certain.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::net::{Ipv4Addr, Shutdown, SocketAddr};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickwire::platform::{
    self, DatagramSocket, Listener, Poller, Readiness, SocketOptions, Stream, UdpOptions,
};
use tickwire::thread::{park, sleep};
use tickwire::time::Instant;
use tickwire_sim::Sim;

use crate::comparison::{Call, name, ok};

/// The place of the listener. Streams and UDP sockets have those below it.
pub(crate) const LISTENER: usize = 9;

const PATIENCE: Duration = Duration::from_secs(30);

const FLAGS: [(Readiness, &str); 5] = [
    (Readiness::READABLE, "in"),
    (Readiness::WRITABLE, "out"),
    (Readiness::READ_CLOSED, "rdhup"),
    (Readiness::WRITE_CLOSED, "hup"),
    (Readiness::ERROR, "err"),
];

/// The first number is the place of a socket. The UDP socket at a place has that place's address.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// Reaches the same IPv4 addresses through IPv6 sockets from now on.
    UseV6,
    Listen {
        reuse: bool,
        backlog: u32,
    },
    Connect(usize),
    Accept(usize),
    Write(usize, usize),
    Read(usize, usize),
    Shut(usize, Shutdown),
    /// Closes with linger zero.
    Abort(usize),
    /// The buffer sizes that a stream reports.
    Buffers(usize),
    /// Writes until both buffers are full.
    Fill(usize),
    /// Reads at the first place until it has all that the second wrote, or meets an end.
    Drain(usize, usize),
    /// Binds with the least receive buffer if `small`.
    Bind {
        at: usize,
        small: bool,
    },
    Aim(usize, usize),
    Send(usize, Option<usize>, usize),
    Receive(usize, usize),
    Close(usize),
    TakeError(usize),
    Peer(usize),
    /// Every edge since the last poll.
    Poll,
    /// Polls, and forgets the edges.
    Forget,
    /// Polls until the place has an edge with this flag.
    Await(usize, &'static str),
    /// Whether descriptors can be opened.
    Descriptors(bool),
    /// Starts a process that connects, and then does nothing.
    Spawn,
    Kill,
}

enum Socket {
    Listener(Box<dyn Listener>),
    /// With how many bytes it has written and read.
    Stream(Box<dyn Stream>, usize, usize),
    Udp(Box<dyn DatagramSocket>),
}

pub(crate) struct Bench {
    sim: Option<Sim>,
    poller: Box<dyn Poller>,
    sockets: BTreeMap<usize, Socket>,
    first_ip: u32,
    is_v6: bool,
    guards: (Box<dyn Listener>, Box<dyn DatagramSocket>),
    child: Option<Child>,
    limit: Rlimit,
}

/// Bytes in which a lost or repeated stretch shows.
fn pattern(from: usize, count: usize) -> Vec<u8> {
    let (period, skip) = (Vec::from_iter(0..251), from % 251);
    period.repeat(count / 251 + 2)[skip..][..count].into()
}

fn options() -> SocketOptions {
    SocketOptions {
        send_buffer: Some(64 << 10),
        receive_buffer: Some(64 << 10),
        ..Default::default()
    }
}

fn absent() -> io::Error {
    ErrorKind::NotFound.into()
}

impl Call for Op {
    type Bench = Bench;

    fn prepare(sim: Option<Sim>) -> io::Result<Bench> {
        let (network, any) = (platform::current().network, (Ipv4Addr::LOCALHOST, 0).into());
        let exclusive = SocketOptions { reuse_address: false, ..Default::default() };
        Ok(Bench {
            sim,
            poller: network.poller()?,
            sockets: BTreeMap::new(),
            first_ip: 127 << 24 | (1 + tickwire::random::below(0xf_fffe) as u32) << 4,
            is_v6: false,
            guards: (
                network.listen(any, &exclusive)?,
                network.bind_udp(any, &UdpOptions::default())?,
            ),
            child: None,
            limit: getrlimit(Resource::Nofile),
        })
    }

    fn is_exclusive(&self) -> bool {
        matches!(self, Self::Descriptors(_) | Self::Spawn)
    }

    fn make(&self, bench: &mut Bench) -> io::Result<String> {
        let network = platform::current().network;
        match *self {
            Self::UseV6 => Ok(ok(std::mem::replace(&mut bench.is_v6, true))),
            Self::Listen { reuse, backlog } => {
                let options = SocketOptions { reuse_address: reuse, backlog, ..options() };
                bench.put(
                    LISTENER,
                    Socket::Listener(network.listen(bench.tcp_address()?, &options)?),
                )
            }
            Self::Connect(at) => bench
                .put(at, Socket::Stream(network.connect(bench.tcp_address()?, &options())?, 0, 0)),
            Self::Accept(at) => match bench.sockets.get(&LISTENER) {
                Some(Socket::Listener(it)) => bench.put(at, Socket::Stream(it.accept()?.0, 0, 0)),
                _ => Err(absent()),
            },
            Self::Write(at, count) => bench.write(at, count).map(|count| count.to_string()),
            Self::Read(at, most) => bench.read(at, most).map(|count| count.to_string()),
            Self::Shut(at, how) => bench.shut(at, how),
            Self::Abort(at) => {
                bench.stream(at)?.0.reset_on_close()?;
                Self::Close(at).make(bench)
            }
            Self::Buffers(at) => {
                let options = bench.stream(at)?.0.options()?;
                Ok(format!("{:?}", options.send_buffer.zip(options.receive_buffer)))
            }
            Self::Fill(at) => bench.fill(at),
            Self::Drain(at, writer) => bench.drain(at, writer),
            Self::Bind { at, small } => {
                let options =
                    UdpOptions { receive_buffer: small.then_some(1), ..Default::default() };
                bench.put(at, Socket::Udp(network.bind_udp(bench.udp_address(at)?, &options)?))
            }
            Self::Aim(at, to) => bench.udp(at)?.connect(bench.udp_address(to)?).map(ok),
            Self::Send(at, to, count) => {
                let to = to.map(|to| bench.udp_address(to)).transpose()?;
                bench.udp(at)?.send(&pattern(count, count), to).map(ok)
            }
            Self::Receive(at, room) => {
                let mut buffer = vec![0; room];
                let (length, from) = bench.udp(at)?.receive(&mut buffer)?;
                assert!(buffer.starts_with(&pattern(length, length.min(room))));
                Ok(format!("{length} from {}", bench.place_of(from)))
            }
            Self::Close(at) => bench.sockets.remove(&at).map(ok).ok_or_else(absent),
            Self::TakeError(at) => {
                let error = match bench.sockets.get(&at) {
                    Some(Socket::Udp(socket)) => socket.take_error()?,
                    _ => bench.stream(at)?.0.take_error()?,
                };
                Ok(error.as_ref().map_or("none".into(), name))
            }
            Self::Peer(at) => match bench.sockets.get(&at) {
                Some(Socket::Udp(socket)) => Ok(bench.place_of(socket.peer_addr()?)),
                _ => bench.stream(at)?.0.peer_addr().map(ok),
            },
            Self::Poll => {
                let edges = bench.poll()?;
                let edges = edges.iter().map(|(at, flags)| format!("{at}: {}", flags.join(" ")));
                Ok(edges.collect::<Vec<_>>().join(", "))
            }
            Self::Forget => bench.poll().map(ok),
            Self::Await(at, flag) => bench.patiently(|bench| {
                let flags = bench.poll()?.remove(&at).unwrap_or_default();
                Ok(flags.contains(&flag).then(|| flags.join(" ")))
            }),
            Self::Descriptors(free) => bench.allow_descriptors(free).map(ok),
            Self::Spawn => bench.spawn().map(ok),
            Self::Kill => bench.kill().map(ok),
        }
    }
}

impl Bench {
    fn address(&self, place: usize, port: u16) -> SocketAddr {
        let ip = Ipv4Addr::from_bits(self.first_ip + place as u32);
        if self.is_v6 { (ip.to_ipv6_mapped(), port).into() } else { (ip, port).into() }
    }

    fn tcp_address(&self) -> io::Result<SocketAddr> {
        let port = self.guards.0.local_addr()?.port();
        // A simulated process has a host of its own, which cannot reach this one's loopback.
        Ok(match self.sim.map(|sim| sim.address("test")) {
            Some(std::net::IpAddr::V4(ip)) if self.is_v6 => (ip.to_ipv6_mapped(), port).into(),
            Some(ip) => (ip, port).into(),
            None => self.address(LISTENER, port),
        })
    }

    fn udp_address(&self, place: usize) -> io::Result<SocketAddr> {
        Ok(self.address(place, self.guards.1.local_addr()?.port()))
    }

    fn place_of(&self, address: SocketAddr) -> String {
        let place = (0..LISTENER).find(|place| self.udp_address(*place).ok() == Some(address));
        place.map_or_else(|| address.to_string(), |place| place.to_string())
    }

    /// Registers a socket, and closes the one that had its place.
    fn put(&mut self, at: usize, mut socket: Socket) -> io::Result<String> {
        match &mut socket {
            Socket::Listener(source) => source.register(&mut *self.poller, at)?,
            Socket::Stream(source, ..) => source.register(&mut *self.poller, at)?,
            Socket::Udp(source) => source.register(&mut *self.poller, at)?,
        }
        Ok(ok(self.sockets.insert(at, socket)))
    }

    fn stream(&mut self, at: usize) -> io::Result<(&dyn Stream, &mut usize, &mut usize)> {
        match self.sockets.get_mut(&at) {
            Some(Socket::Stream(stream, written, read)) => Ok((&**stream, written, read)),
            _ => Err(absent()),
        }
    }

    fn udp(&self, at: usize) -> io::Result<&dyn DatagramSocket> {
        match self.sockets.get(&at) {
            Some(Socket::Udp(socket)) => Ok(&**socket),
            _ => Err(absent()),
        }
    }

    fn write(&mut self, at: usize, count: usize) -> io::Result<usize> {
        let (stream, written, _) = self.stream(at)?;
        stream.write(&[IoSlice::new(&pattern(*written, count))]).inspect(|count| *written += count)
    }

    fn read(&mut self, at: usize, most: usize) -> io::Result<usize> {
        let ((stream, _, read), mut buffer) = (self.stream(at)?, Vec::with_capacity(most));
        stream.read(&mut buffer)?;
        assert!(buffer == pattern(*read, buffer.len()), "the stream has a hole");
        *read += buffer.len();
        Ok(buffer.len())
    }

    /// The acknowledgement of the end of the stream brings an edge, and Linux delays it by up to
    /// 40 ms. So this waits for it, unless it is stuck behind a full buffer.
    fn shut(&mut self, at: usize, how: Shutdown) -> io::Result<String> {
        self.stream(at)?.0.shutdown(how)?;
        self.patiently(|bench| {
            let stream = bench.stream(at)?.0;
            let is_due = how != Shutdown::Read
                && stream.peer_addr().is_ok()
                && matches!(stream.unacknowledged(), Some(1..32_768));
            Ok((!is_due).then(|| ok(())))
        })
    }

    /// It is full once a delayed acknowledgement has had time to make room, and has made none.
    fn fill(&mut self, at: usize) -> io::Result<String> {
        let mut short = false;
        for _ in 0..100 {
            let before = *self.stream(at)?.1;
            while let Ok(count) = self.write(at, 50_000) {
                short |= count < 50_000;
            }
            if *self.stream(at)?.1 == before {
                break;
            }
            sleep(Duration::from_millis(60));
        }
        // Each buffer has 128 KiB, less what the kernel's bookkeeping takes.
        let size = if (128 << 10..384 << 10).contains(self.stream(at)?.1) { "both" } else { "odd" };
        Ok(format!("fills {size} buffers{}", if short { ", with a short write" } else { "" }))
    }

    fn drain(&mut self, at: usize, writer: usize) -> io::Result<String> {
        let written = self.stream(writer).map(|it| *it.1).ok();
        self.patiently(|bench| {
            let before = *bench.stream(at)?.2;
            let some = if before > 0 { "some" } else { "nothing" };
            Ok(match bench.read(at, 1 << 20) {
                Ok(0) => Some(format!("{some}, then the end")),
                Ok(count) => (Some(before + count) == written).then(|| "all".into()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                Err(error) => Some(format!("{some}, then {}", name(&error))),
            })
        })
    }

    fn poll(&mut self) -> io::Result<BTreeMap<usize, Vec<&'static str>>> {
        let mut events = Vec::new();
        self.poller.poll(&mut events, Some(Duration::ZERO))?;
        let flags =
            |set: Readiness| FLAGS.iter().filter(move |it| set.intersects(it.0)).map(|it| it.1);
        Ok(events.iter().map(|event| (event.token, flags(event.readiness).collect())).collect())
    }

    fn patiently(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> io::Result<Option<String>>,
    ) -> io::Result<String> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match attempt(self)? {
                Some(answer) => return Ok(answer),
                None => sleep(Duration::from_millis(2)),
            }
        }
        Err(ErrorKind::TimedOut.into())
    }

    fn allow_descriptors(&mut self, free: bool) -> io::Result<()> {
        match self.sim {
            Some(sim) => sim.set_descriptor_limit("test", if free { 1024 } else { 0 }),
            None if free => setrlimit(Resource::Nofile, self.limit)?,
            None => setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..self.limit })?,
        }
        Ok(())
    }

    fn spawn(&mut self) -> io::Result<()> {
        let address = self.tcp_address()?;
        let Some(sim) = self.sim else {
            let socket = OwnedFd::from(std::net::TcpStream::connect(address)?);
            self.child = Some(Command::new("sleep").arg("120").stdin(socket).spawn()?);
            return Ok(());
        };
        sim.host("child", move || {
            let _socket = tickwire::net::TcpStream::connect(address)?;
            loop {
                park();
            }
        });
        Ok(())
    }

    fn kill(&mut self) -> io::Result<()> {
        self.sim.inspect(|sim| sim.kill("child"));
        self.child.take().map_or(Ok(()), |mut child| child.kill().and(child.wait().map(drop)))
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // Thousands of scripts must not leave the machine's ports in TIME_WAIT.
        for at in 0..LISTENER {
            let _ = self.stream(at).and_then(|it| it.0.reset_on_close());
        }
        if self.sim.is_none() {
            let _ = self.kill();
        }
    }
}
