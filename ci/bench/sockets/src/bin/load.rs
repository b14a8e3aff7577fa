//! Closed-loop load for an echo server, with every reply compared to its request.
//!
//! It never sleeps and is in no epoll set: it visits its connections in turn with non-blocking calls. So a round
//! trip costs it less than it costs any server, and the server's writes have nobody to wake.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use clap::Parser;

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
    #[arg(long)]
    seconds: f64,
}

struct Connection {
    stream: TcpStream,
    batch: Vec<u8>,
    sent: usize,
    received: usize,
}

fn main() -> io::Result<()> {
    let args = Args::parse();
    let header = if args.frames { &args.size.to_be_bytes()[..] } else { &[] };
    let message_size = header.len() + args.size as usize;
    let message: Vec<u8> =
        header.iter().copied().chain((0..args.size).map(|offset| (offset % 251) as u8)).collect();
    let mut connections = Vec::new();
    for _ in 0..args.connections {
        connections.push(Connection::open(args.address, message.repeat(args.in_flight))?);
    }

    let mut reply = vec![0; message_size * args.in_flight + 1];
    let mut messages = 0_u64;
    let duration = Duration::from_secs_f64(args.seconds);
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        let mut waiting = false;
        for connection in &mut connections {
            if connection.advance(&mut reply)? && elapsed < duration {
                // A serial number in each message exposes replies that are stale, swapped or out of order.
                for message in connection.batch.chunks_exact_mut(message_size) {
                    messages += 1;
                    message[header.len()..][..8].copy_from_slice(&messages.to_le_bytes());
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

impl Connection {
    fn open(address: SocketAddr, batch: Vec<u8>) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Self { stream, sent: batch.len(), received: batch.len(), batch })
    }

    fn is_answered(&self) -> bool {
        self.received == self.batch.len()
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
            Ok(count) if self.batch[self.received..self.sent].starts_with(&reply[..count]) => {
                self.received += count
            }
            Ok(_) => {
                return Err(io::Error::new(
                    ErrorKind::InvalidData,
                    "a reply differs from its request",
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
