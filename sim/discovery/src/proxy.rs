//! A go-between that stages faults for any ZooKeeper server, and shares no code with the client.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use tickwire::net::{Shutdown, TcpListener, TcpStream};
use tickwire::sync::Mutex;
use tickwire::{Result, thread};
use tickwire_suite::LOOPBACK;

/// The numbers of operations.
#[allow(missing_docs)]
pub mod op {
    pub const CREATE: i32 = 1;
    pub const DELETE: i32 = 2;
    pub const READ: i32 = 4;
    pub const LIST: i32 = 8;
    pub const SYNC: i32 = 9;
    pub const PING: i32 = 11;
    pub const AUTH: i32 = 100;
    pub const SET_WATCHES: i32 = 101;
    pub const CLOSE: i32 = -11;
}

/// Passes frames between clients and one server. Clones share it.
#[derive(Clone, Debug)]
pub struct Proxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    server: SocketAddr,
    is_blocked: bool,
    is_mute: bool,
    streams: Vec<TcpStream>,
    operations: Vec<i32>,
    doomed_request: Option<i32>,
    doomed_reply: Option<i32>,
    doomed_xid: Option<i32>,
    /// The session and password in the last reply to a handshake.
    ticket: Vec<u8>,
}

impl Proxy {
    /// Starts to pass frames to `server`, until the test ends.
    pub fn start(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(LOOPBACK)?;
        let (is_blocked, is_mute, streams, operations, ticket) = Default::default();
        let (doomed_request, doomed_reply, doomed_xid) = Default::default();
        let state = State {
            server,
            is_blocked,
            is_mute,
            streams,
            operations,
            doomed_request,
            doomed_reply,
            doomed_xid,
            ticket,
        };
        let proxy = Self { address: listener.local_addr()?, state: Arc::new(Mutex::new(state)) };
        let theirs = proxy.clone();
        thread::spawn(move || {
            while let Ok((client, _)) = listener.accept() {
                let _ = theirs.join(client);
            }
        });
        Ok(proxy)
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Ends every connection, and hangs up on new ones.
    pub fn block(&self) {
        let mut state = self.state.lock();
        state.is_blocked = true;
        state.cut();
    }

    /// Drops whatever the server sends.
    pub fn mute(&self) {
        self.state.lock().is_mute = true;
    }

    /// Ends a [`block`](Self::block) or [`mute`](Self::mute).
    pub fn restore(&self) {
        let mut state = self.state.lock();
        (state.is_blocked, state.is_mute) = (false, false);
    }

    /// Ends every connection, and has new ones go to `server`.
    pub fn switch_to(&self, server: SocketAddr) {
        let mut state = self.state.lock();
        state.server = server;
        state.cut();
    }

    /// Ends the connection in place of passing on the next request for `operation`.
    pub fn lose_request(&self, operation: i32) {
        self.state.lock().doomed_request = Some(operation);
    }

    /// Ends the connection in place of passing on the reply to the next request for `operation`.
    pub fn lose_reply(&self, operation: i32) {
        self.state.lock().doomed_reply = Some(operation);
    }

    /// The operations that have been asked for since the last call, in order.
    pub fn take_operations(&self) -> Vec<i32> {
        std::mem::take(&mut self.state.lock().operations)
    }

    /// [`block`](Self::block)s, and ends the last session behind its client's back.
    pub fn end_session(&self) -> Result<()> {
        self.block();
        let state = self.state.lock();
        let mut stream = TcpStream::connect(state.server)?;
        let greeting = [&[0; 12][..], &10_000_i32.to_be_bytes(), &state.ticket, &[0]].concat();
        for frame in [greeting, [1, op::CLOSE].map(i32::to_be_bytes).concat()] {
            write_frame(&mut stream, &frame)?;
            read_frame(&mut stream)?;
        }
        // Events can come before the reply. The server hangs up after it.
        while read_frame(&mut stream).is_ok() {}
        Ok(())
    }

    fn join(&self, client: TcpStream) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.is_blocked {
            return Ok(());
        }
        let server = TcpStream::connect(state.server)?;
        state.streams.extend([client.try_clone()?, server.try_clone()?]);
        self.pass(client.try_clone()?, server.try_clone()?, State::screen_request);
        self.pass(server, client, State::screen_reply);
        Ok(())
    }

    /// `screen` is told whether a frame is the first, and says whether to pass it on.
    fn pass(
        &self,
        mut from: TcpStream,
        mut to: TcpStream,
        screen: fn(&mut State, &[u8], bool) -> bool,
    ) {
        let state = self.state.clone();
        thread::spawn(move || {
            let mut is_first = true;
            while let Ok(frame) = read_frame(&mut from) {
                let passes = screen(&mut state.lock(), &frame, std::mem::take(&mut is_first));
                if passes && write_frame(&mut to, &frame).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}

impl State {
    fn cut(&mut self) {
        self.streams.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    fn screen_request(&mut self, frame: &[u8], is_first: bool) -> bool {
        if is_first {
            return true;
        }
        let operation = word(frame, 1);
        self.operations.push(operation);
        if self.doomed_reply.take_if(|it| *it == operation).is_some() {
            self.doomed_xid = Some(word(frame, 0));
        }
        self.doomed_request.take_if(|it| *it == operation).map(|_| self.cut()).is_none()
    }

    fn screen_reply(&mut self, frame: &[u8], is_first: bool) -> bool {
        if is_first {
            self.ticket = frame[8..36].to_vec();
        } else if self.doomed_xid.take_if(|it| *it == word(frame, 0)).is_some() {
            self.cut();
            return false;
        }
        !self.is_mute
    }
}

fn word(frame: &[u8], index: usize) -> i32 {
    i32::from_be_bytes(frame.as_chunks().0[index])
}

fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

fn write_frame(stream: &mut TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}
