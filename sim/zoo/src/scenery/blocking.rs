//! Lines over blocking sockets, with a thread for each connection.

use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use tickwire::net::{TcpListener, TcpStream};
use tickwire::sync::Arc;
use tickwire::{Result, thread};

use super::{LISTEN, SERVER, secs};

pub(crate) struct Connection(pub(crate) BufReader<TcpStream>);

impl Connection {
    /// Connects within `patience`, which also bounds each read.
    pub(crate) fn open(address: &str, patience: Duration) -> io::Result<Self> {
        Self::with_patience(TcpStream::connect_timeout(address, patience)?, patience)
    }

    pub(crate) fn with_patience(stream: TcpStream, patience: Duration) -> io::Result<Self> {
        stream.set_read_timeout(Some(patience))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub(crate) fn send(&mut self, line: &str) -> io::Result<()> {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes())
    }

    pub(crate) fn receive(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        (line.pop() == Some('\n')).then_some(line).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    pub(crate) fn ask(&mut self, request: &str) -> io::Result<String> {
        self.send(request)?;
        self.receive()
    }
}

/// Gives each request to `answer`, until that or its connection fails.
pub(crate) fn serve(
    answer: impl Fn(&mut Connection, &str) -> io::Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let answer = Arc::new(answer);
    for stream in TcpListener::bind(LISTEN)?.incoming().flatten() {
        let answer = answer.clone();
        thread::spawn(move || -> io::Result<()> {
            let mut connection = Connection(BufReader::new(stream));
            loop {
                let request = connection.receive()?;
                answer(&mut connection, &request)?;
            }
        });
    }
    Ok(())
}

/// Answers each line with itself.
pub(crate) fn echo() -> Result<()> {
    serve(Connection::send)
}

/// A client whose requests are all safe to repeat.
#[derive(Default)]
pub(crate) struct Persistent(Option<Connection>);

impl Persistent {
    /// Asks until it has an answer, on a new connection after each failure.
    pub(crate) fn ask(&mut self, request: &str) -> String {
        loop {
            match self.ask_once(request, secs(5)) {
                Ok(answer) => return answer,
                Err(_) => thread::sleep(secs(1)),
            }
        }
    }

    pub(crate) fn ask_once(&mut self, request: &str, patience: Duration) -> io::Result<String> {
        let mut connection =
            self.0.take().map_or_else(|| Connection::open(SERVER, patience), Ok)?;
        let answer = connection.ask(request)?;
        self.0 = Some(connection);
        Ok(answer)
    }
}
