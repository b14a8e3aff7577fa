//! Closed-loop HTTP/1.1 load, with every response's status and body checked. As the echo servers'
//! load does, it visits its connections in turn and never sleeps.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use clap::Parser;
use memchr::memmem::Finder;

/// How long a server may take to deliver what it owes once the load has stopped.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_HEAD: usize = 1024;

#[derive(Parser)]
struct Args {
    address: SocketAddr,
    #[arg(long)]
    connections: usize,
    /// Bytes in a response's body.
    #[arg(long)]
    size: usize,
    #[arg(long)]
    seconds: f64,
}

struct Connection {
    stream: TcpStream,
    response: Vec<u8>,
    received: usize,
    waiting: bool,
}

fn main() -> io::Result<()> {
    let args = Args::parse();
    let request = format!("GET /{} HTTP/1.1\r\nhost: {}\r\n\r\n", args.size, args.address);
    let (body, end_of_head) = (&http_servers::PAGE[..args.size], Finder::new("\r\n\r\n"));
    let mut connections = Vec::new();
    for _ in 0..args.connections {
        let stream = TcpStream::connect(args.address)?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let response = vec![0; MAX_HEAD + args.size];
        connections.push(Connection { stream, response, received: 0, waiting: false });
    }

    let (mut requests, duration) = (0_u64, Duration::from_secs_f64(args.seconds));
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        for connection in &mut connections {
            connection.advance(&end_of_head, body)?;
            if !connection.waiting && elapsed < duration {
                // The socket is empty, so this much fits.
                connection.stream.write_all(request.as_bytes())?;
                (connection.received, connection.waiting) = (0, true);
                requests += 1;
            }
        }
        if connections.iter().all(|connection| !connection.waiting) {
            break;
        }
        if elapsed > duration + PATIENCE {
            return Err(io::Error::new(ErrorKind::TimedOut, "the server stopped answering"));
        }
    }
    let rate = requests as f64 / start.elapsed().as_secs_f64();
    println!(r#"{{"units":{requests},"units_per_s":{rate:.1}}}"#);
    Ok(())
}

impl Connection {
    /// Reads what has come, and checks the response once it is whole.
    fn advance(&mut self, end_of_head: &Finder, body: &[u8]) -> io::Result<()> {
        match self.stream.read(&mut self.response[self.received..]) {
            Ok(0) => {
                return Err(io::Error::other("the server closed a connection, or sent too much"));
            }
            Ok(count) => self.received += count,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            Err(error) => return Err(error),
        }
        let response = &self.response[..self.received];
        if let Some(received) = end_of_head.find(response).map(|at| &response[at + 4..])
            && received.len() >= body.len()
        {
            if !response.starts_with(b"HTTP/1.1 200 OK\r\n") || received != body {
                return Err(io::Error::new(ErrorKind::InvalidData, "a response is wrong"));
            }
            self.waiting = false;
        }
        Ok(())
    }
}
