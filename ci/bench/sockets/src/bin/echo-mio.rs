//! The floor: an echo or key-value server that is nothing but a mio loop, with one read and one write for each event.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::SocketAddr,
};

use clap::{Parser, ValueEnum};
use mio::{
    Events, Interest, Poll, Token,
    net::{TcpListener, TcpStream},
};
use slab::Slab;
use sockets::{HEADER, MAX_FRAME, READ_SIZE, kv::Store};

const LISTENER: Token = Token(usize::MAX);

#[derive(Parser)]
struct Args {
    address: SocketAddr,
    #[arg(long)]
    mode: Mode,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    Bytes,
    Frames,
    Kv,
}

struct Connection {
    stream: TcpStream,
    partial_frame: Vec<u8>,
    unsent: Vec<u8>,
}

/// Buffers that all connections share.
struct Scratch {
    input: Vec<u8>,
    output: Vec<u8>,
    store: Store,
}

fn main() -> io::Result<()> {
    let Args { address, mode } = Args::parse();
    let mut poll = Poll::new()?;
    let mut listener = TcpListener::from_std(sockets::listen(address)?);
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut events = Events::with_capacity(1024);
    let mut connections = Slab::new();
    let mut scratch =
        Scratch { input: vec![0; READ_SIZE], output: Vec::new(), store: Store::default() };
    loop {
        unless_blocked(poll.poll(&mut events, None))?;
        for event in &events {
            let Token(key) = event.token();
            if event.token() == LISTENER {
                while let Some((mut stream, _)) = unless_blocked(listener.accept())? {
                    stream.set_nodelay(true)?;
                    let token = Token(connections.vacant_key());
                    poll.registry().register(
                        &mut stream,
                        token,
                        Interest::READABLE | Interest::WRITABLE,
                    )?;
                    connections.insert(Connection {
                        stream,
                        partial_frame: Vec::new(),
                        unsent: Vec::new(),
                    });
                }
            } else if connections[key].serve(mode, &mut scratch).is_err() || event.is_read_closed()
            {
                connections.remove(key);
            }
        }
    }
}

impl Connection {
    fn serve(&mut self, mode: Mode, scratch: &mut Scratch) -> io::Result<()> {
        if !self.unsent.is_empty() {
            let unsent = std::mem::take(&mut self.unsent);
            self.send(&unsent)?;
        }
        while self.unsent.is_empty()
            && let Some(count @ 1..) = unless_blocked(self.stream.read(&mut scratch.input))?
        {
            let input = &scratch.input[..count];
            match mode {
                Mode::Bytes => self.send(input)?,
                Mode::Frames => {
                    scratch.output.clear();
                    self.answer(input, |payload| {
                        scratch.output.extend_from_slice(&(payload.len() as u32).to_be_bytes());
                        scratch.output.extend_from_slice(payload);
                        Ok(())
                    })?;
                    self.send(&scratch.output)?;
                }
                Mode::Kv => {
                    scratch.output.clear();
                    self.answer(input, |call| scratch.store.answer(call, &mut scratch.output))?;
                    self.send(&scratch.output)?;
                }
            }
            // A short read emptied the socket, and more data will raise a new event.
            if count < READ_SIZE {
                break;
            }
        }
        Ok(())
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let sent = unless_blocked(self.stream.write(bytes))?.unwrap_or(0);
        self.unsent.extend_from_slice(&bytes[sent..]);
        Ok(())
    }

    fn answer(
        &mut self,
        input: &[u8],
        reply: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.partial_frame.is_empty() {
            self.partial_frame.extend_from_slice(&input[each_frame(input, reply)?..]);
        } else {
            self.partial_frame.extend_from_slice(input);
            let used = each_frame(&self.partial_frame, reply)?;
            self.partial_frame.drain(..used);
        }
        Ok(())
    }
}

/// Hands over the payload of each whole frame. Returns how much of the input that used.
fn each_frame(input: &[u8], mut reply: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<usize> {
    let mut rest = input;
    while let Some((header, body)) = rest.split_first_chunk::<HEADER>() {
        let length = u32::from_be_bytes(*header) as usize;
        if length > MAX_FRAME {
            return Err(ErrorKind::InvalidData.into());
        }
        let Some((payload, after)) = body.split_at_checked(length) else { break };
        reply(payload)?;
        rest = after;
    }
    Ok(input.len() - rest.len())
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}
