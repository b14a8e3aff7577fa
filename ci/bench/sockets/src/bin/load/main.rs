//! Closed-loop load for an echo or key-value server, with every byte of every reply checked.
//!
//! It never sleeps and is in no epoll set: it visits its connections in turn with non-blocking calls. So a round
//! trip costs it less than it costs any server, and the server's writes have nobody to wake.

mod tls;

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};
use sockets::kv;

/// How long a server may take to deliver what it owes once the load has stopped.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Parser)]
struct Args {
    address: SocketAddr,
    #[arg(long)]
    connections: usize,
    /// Bytes of payload in a message, at least 8.
    #[arg(long, value_parser = clap::value_parser!(u32).range(8..))]
    size: u32,
    /// Messages that a connection sends together, and then waits for.
    #[arg(long, default_value_t = 1)]
    in_flight: usize,
    /// Put a length before each message.
    #[arg(long)]
    frames: bool,
    /// Make each message this Thrift call, with a key of its own and a value of `size` bytes.
    #[arg(long)]
    call: Option<Call>,
    /// Speak TLS.
    #[arg(long)]
    tls: bool,
    /// Make a new connection for each batch.
    #[arg(long)]
    reconnect: bool,
    #[arg(long)]
    seconds: f64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Call {
    Get,
    Set,
}

struct Connection<Stream> {
    stream: Stream,
    batch: Vec<u8>,
    /// What must come back, unless that is the batch itself.
    replies: Option<Vec<u8>>,
    sent: usize,
    received: usize,
}

fn main() -> io::Result<()> {
    let args = Args::parse();
    if args.tls {
        let config = tls::config();
        run(&args, |socket| tls::Secured::new(socket, config.clone()))
    } else {
        run(&args, Ok)
    }
}

fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn run<Stream: Read + Write>(
    args: &Args,
    wrap: impl Fn(TcpStream) -> io::Result<Stream>,
) -> io::Result<()> {
    let ready = |socket: TcpStream| socket.set_nonblocking(true).and_then(|()| wrap(socket));
    let header = if args.frames { &args.size.to_be_bytes()[..] } else { &[] };
    let message_size = header.len() + args.size as usize;
    let message: Vec<u8> =
        header.iter().copied().chain((0..args.size).map(|offset| (offset % 251) as u8)).collect();
    let mut connections = Vec::new();
    for index in 0..args.connections {
        let (mut stream, first_key) = (connect(args.address)?, index * args.in_flight);
        let (batch, replies) = match args.call {
            Some(call) => calls(&mut stream, call, first_key, args)?,
            None => (message.repeat(args.in_flight), None),
        };
        connections.push(Connection::new(ready(stream)?, batch, replies));
    }

    let mut reply = vec![0; connections[0].expected().len() + 1];
    if args.tls {
        // One exchange before the clock starts, so that no first handshake is timed.
        let start = Instant::now();
        for connection in &mut connections {
            (connection.sent, connection.received) = (0, 0);
            while !connection.advance(&mut reply)? {
                if start.elapsed() > PATIENCE {
                    return Err(io::Error::new(ErrorKind::TimedOut, "the server does not answer"));
                }
            }
        }
    }
    let mut messages = 0_u64;
    let duration = Duration::from_secs_f64(args.seconds);
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        let mut waiting = false;
        for connection in &mut connections {
            if connection.advance(&mut reply)? && elapsed < duration {
                // A serial number in each message exposes replies that are stale, swapped or out of order.
                if let Some(replies) = &mut connection.replies {
                    number_calls(&mut connection.batch, messages, args.in_flight);
                    number_calls(replies, messages, args.in_flight);
                    messages += args.in_flight as u64;
                } else {
                    for message in connection.batch.chunks_exact_mut(message_size) {
                        messages += 1;
                        message[header.len()..][..8].copy_from_slice(&messages.to_le_bytes());
                    }
                }
                if args.reconnect {
                    connection.stream = ready(connect(args.address)?)?;
                }
                (connection.sent, connection.received) = (0, 0);
                connection.write()?;
            }
            waiting |= !connection.is_answered();
        }
        if !waiting {
            break;
        }
        if elapsed > duration + PATIENCE {
            return Err(io::Error::new(ErrorKind::TimedOut, "the server stopped answering"));
        }
    }
    println!(
        r#"{{"units":{messages},"units_per_s":{:.1}}}"#,
        messages as f64 / start.elapsed().as_secs_f64()
    );
    Ok(())
}

/// Stores a value under each of a connection's keys, and returns its batch of calls and their replies.
fn calls(
    stream: &mut TcpStream,
    call: Call,
    first_key: usize,
    args: &Args,
) -> io::Result<(Vec<u8>, Option<Vec<u8>>)> {
    let [mut gets, mut values, mut sets, mut acknowledgements] = Default::default();
    for key in (first_key..).take(args.in_flight).map(|key| format!("{key:016}").into_bytes()) {
        let value: Vec<u8> = key.iter().copied().cycle().take(args.size as usize).collect();
        kv::get(&key, &value, &mut gets, &mut values);
        kv::set(&key, &value, &mut sets, &mut acknowledgements);
    }
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(&sets)?;
    stream.read_exact(&mut vec![0; acknowledgements.len()])?;
    Ok(match call {
        Call::Get => (gets, Some(values)),
        Call::Set => (sets, Some(acknowledgements)),
    })
}

fn number_calls(frames: &mut [u8], first: u64, count: usize) {
    for (frame, seqid) in frames.chunks_exact_mut(frames.len() / count).zip(first..) {
        frame[kv::SEQID_AT..][..4].copy_from_slice(&(seqid as u32).to_be_bytes());
    }
}

impl<Stream: Read + Write> Connection<Stream> {
    fn new(stream: Stream, batch: Vec<u8>, replies: Option<Vec<u8>>) -> Self {
        let received = replies.as_ref().unwrap_or(&batch).len();
        Self { stream, sent: batch.len(), received, batch, replies }
    }

    /// What may have come back by now.
    fn expected(&self) -> &[u8] {
        self.replies.as_deref().unwrap_or(&self.batch[..self.sent])
    }

    fn is_answered(&self) -> bool {
        self.received == self.replies.as_ref().unwrap_or(&self.batch).len()
    }

    /// Moves the batch along, and says whether all of it has come back.
    fn advance(&mut self, reply: &mut [u8]) -> io::Result<bool> {
        self.write()?;
        match self.stream.read(reply) {
            Ok(0) => {
                return Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "the server closed a connection",
                ));
            }
            Ok(count) if self.expected()[self.received..].starts_with(&reply[..count]) => {
                self.received += count
            }
            Ok(_) => {
                return Err(io::Error::new(
                    ErrorKind::InvalidData,
                    "a reply is not the one for its request",
                ));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(self.is_answered())
    }

    fn write(&mut self) -> io::Result<()> {
        if self.sent < self.batch.len() {
            match self.stream.write(&self.batch[self.sent..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => self.sent += result?,
            }
        }
        Ok(())
    }
}
