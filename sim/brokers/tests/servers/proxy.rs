//! A relay between a store and its server, which can lose what passes through it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub(crate) struct Proxy {
    /// The server's URL, with the proxy's address.
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    connections: Vec<Connection>,
    /// Each trap springs at the first request that has this text.
    trap: Option<(&'static str, Trap)>,
    sprung: usize,
    withheld: Option<(TcpStream, Vec<u8>)>,
}

struct Connection {
    client: TcpStream,
    is_silent: bool,
    loses_reply: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Trap {
    /// The server gets the request, and its reply ends the connection.
    LoseReply,
    /// The connection ends, and the server gets the request at [`Proxy::deliver_withheld`].
    Withhold,
}

impl Proxy {
    pub(crate) fn before(url: &str) -> Self {
        let (scheme, rest) = url.split_once("://").unwrap();
        let address = rest.split(['/', '?']).next().unwrap().rsplit('@').next().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!(
            "{scheme}://{}",
            rest.replace(&address, &listener.local_addr().unwrap().to_string())
        );
        let state = Arc::new(Mutex::new(State::default()));
        let theirs = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().map(Result::unwrap) {
                relay(&theirs, client, TcpStream::connect(&address).unwrap());
            }
        });
        Self { url, state }
    }

    pub(crate) fn set_trap(&self, text: &'static str, trap: Trap) {
        self.state.lock().unwrap().trap = Some((text, trap));
    }

    pub(crate) fn traps_sprung(&self) -> usize {
        self.state.lock().unwrap().sprung
    }

    /// Returns the start of the server's reply.
    pub(crate) fn deliver_withheld(&self) -> String {
        let (mut server, request) = self.state.lock().unwrap().withheld.take().unwrap();
        server.write_all(&request).unwrap();
        let mut reply = [0; 256];
        let length = server.read(&mut reply).unwrap();
        String::from_utf8_lossy(&reply[..length]).into()
    }

    /// Ends every connection.
    pub(crate) fn cut(&self) {
        let state = self.state.lock().unwrap();
        state.connections.iter().for_each(|it| drop(it.client.shutdown(Shutdown::Both)));
    }

    /// The connections so far carry nothing more, and stay open.
    pub(crate) fn silence(&self) {
        self.state.lock().unwrap().connections.iter_mut().for_each(|it| it.is_silent = true);
    }
}

fn relay(state: &Arc<Mutex<State>>, client: TcpStream, server: TcpStream) {
    let copy = |stream: &TcpStream| stream.try_clone().unwrap();
    [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
    let mut locked = state.lock().unwrap();
    let number = locked.connections.len();
    locked.connections.push(Connection {
        client: copy(&client),
        is_silent: false,
        loses_reply: false,
    });
    for (from, to, is_request) in [(copy(&client), copy(&server), true), (server, client, false)] {
        let state = state.clone();
        thread::spawn(move || pump(&state, number, from, to, is_request));
    }
}

fn pump(
    state: &Mutex<State>,
    number: usize,
    mut from: TcpStream,
    mut to: TcpStream,
    is_request: bool,
) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes = &buffer[..length];
        let mut state = state.lock().unwrap();
        let trap = state
            .trap
            .take_if(|(text, _)| is_request && String::from_utf8_lossy(bytes).contains(*text));
        state.sprung += usize::from(trap.is_some());
        match trap {
            Some((_, Trap::LoseReply)) => state.connections[number].loses_reply = true,
            Some((_, Trap::Withhold)) => {
                // On a connection of its own, which outlives this one.
                state.withheld =
                    Some((TcpStream::connect(to.peer_addr().unwrap()).unwrap(), bytes.into()));
                break;
            }
            None => {}
        }
        let Connection { is_silent, loses_reply, .. } = state.connections[number];
        drop(state);
        if (loses_reply && !is_request) || (!is_silent && to.write_all(bytes).is_err()) {
            break;
        }
    }
    if !state.lock().unwrap().connections[number].is_silent {
        [from, to].iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}
