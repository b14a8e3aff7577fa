//! Sockets straight from the platform, so that tests see each call's own result.

use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::time::Duration;

use tickwire::Result;
use tickwire::platform::{self, Direction, Listener, SocketOptions, Source, Stream, Wait};
use tickwire::sync::mpsc;
use tickwire::thread;
use tickwire_sim::{Failure, Sim, Simulation};

pub(crate) const PORT: u16 = 7000;

pub(crate) fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn forever() -> Result<()> {
    loop {
        thread::park();
    }
}

pub(crate) fn failure_of(body: impl Fn(&Sim) -> Result<()> + Send + Sync + 'static) -> Failure {
    Simulation::new(body).run(0).result.unwrap_err()
}

pub(crate) fn kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

fn blocking<T>(
    source: &dyn Source,
    direction: Direction,
    mut call: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                source.wait(direction, None, Wait::new("a socket"))?;
            }
            result => return result,
        }
    }
}

pub(crate) fn listen_with(options: &SocketOptions) -> io::Result<Box<dyn Listener>> {
    platform::current().network.listen(([0, 0, 0, 0], PORT).into(), options)
}

pub(crate) fn listen() -> io::Result<Box<dyn Listener>> {
    listen_with(&SocketOptions::default())
}

pub(crate) fn accept(listener: &dyn Listener) -> io::Result<Wire> {
    blocking(listener, Direction::Read, || listener.accept()).map(|(stream, _)| Wire(stream))
}

pub(crate) fn echo() -> Result<()> {
    let listener = listen()?;
    loop {
        let Ok(wire) = accept(&*listener) else {
            thread::sleep(ms(100));
            continue;
        };
        thread::spawn(move || {
            while let Ok(bytes) = wire.receive()
                && !bytes.is_empty()
                && wire.send(&bytes).is_ok()
            {}
        });
    }
}

/// The test's end and the host `server`'s end of a connection, 1 ms apart on an exact timeline.
pub(crate) fn pair_with(sim: &Sim, options: SocketOptions) -> Result<(Wire, Wire)> {
    sim.exact(ms(1));
    let (accepted, taken) = mpsc::channel();
    let theirs = options.clone();
    sim.host("server", move || {
        let listener = listen_with(&theirs)?;
        loop {
            let _ = accepted.send(accept(&*listener)?);
        }
    });
    let near = Wire::start((sim.address("server"), PORT).into(), &options)?.established()?;
    Ok((near, taken.recv().unwrap()))
}

pub(crate) fn pair(sim: &Sim) -> Result<(Wire, Wire)> {
    pair_with(sim, SocketOptions::default())
}

pub(crate) struct Wire(pub(crate) Box<dyn Stream>);

impl Wire {
    pub(crate) fn start(address: SocketAddr, options: &SocketOptions) -> io::Result<Self> {
        platform::current().network.connect(address, options).map(Self)
    }

    pub(crate) fn connect(host: &str) -> io::Result<Self> {
        let ip = platform::current().network.resolve(host)?[0];
        Self::start((ip, PORT).into(), &SocketOptions::default())?.established()
    }

    pub(crate) fn established(self) -> io::Result<Self> {
        blocking(&*self.0, Direction::Write, || match self.0.take_error()? {
            Some(error) => Err(error),
            None => self.0.peer_addr().map_err(|_| ErrorKind::WouldBlock.into()),
        })?;
        Ok(self)
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&[IoSlice::new(bytes)])
    }

    pub(crate) fn read(&self, most: usize) -> io::Result<Vec<u8>> {
        let mut buffer = Vec::with_capacity(most);
        self.0.read(&mut buffer).map(|_| buffer)
    }

    pub(crate) fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[blocking(&*self.0, Direction::Write, || self.write(bytes))?..];
        }
        Ok(())
    }

    pub(crate) fn receive(&self) -> io::Result<Vec<u8>> {
        blocking(&*self.0, Direction::Read, || self.read(64 << 10))
    }

    pub(crate) fn receive_exactly(&self, count: usize) -> io::Result<Vec<u8>> {
        let mut all = Vec::new();
        while all.len() < count {
            match self.receive()? {
                bytes if bytes.is_empty() => return Err(ErrorKind::UnexpectedEof.into()),
                bytes => all.extend(bytes),
            }
        }
        Ok(all)
    }

    /// Writes until both socket buffers are full, and says how much that took.
    pub(crate) fn fill(&self) -> usize {
        let mut total = 0;
        while let Ok(count) = self.write(&vec![7; 1 << 20]) {
            total += count;
            thread::sleep(ms(10));
        }
        total
    }
}
