//! The server shuts the socket after a short write, with the rest of the reply still buffered.
//! Reported in hyperium/hyper#4022.

use std::io::{self, Read, Write};

use tickwire::Result;
use tickwire::net::{Shutdown, TcpStream};
use tickwire_sim::{Chaos, Sim};

use crate::scenery::blocking::{Connection, serve};
use crate::scenery::{SERVER, secs};

pub(super) const SYMPTOM: &str = "a reply ended in order but short";

struct Output<'a> {
    socket: &'a TcpStream,
    buffered: Vec<u8>,
}

impl Output<'_> {
    /// Hands the socket what it will take, and says whether that was all.
    fn flush(&mut self) -> io::Result<bool> {
        let count = self.socket.write(&self.buffered)?;
        self.buffered.drain(..count);
        Ok(self.buffered.is_empty())
    }

    fn finish(mut self, fixed: bool) -> io::Result<()> {
        while !self.flush()? && fixed {}
        self.socket.shutdown(Shutdown::Write)
    }
}

fn fetch(size: u64) -> io::Result<Vec<u8>> {
    let (mut connection, mut reply) = (Connection::open(SERVER, secs(30))?, Vec::new());
    connection.send(&size.to_string())?;
    connection.0.read_to_end(&mut reply)?;
    Ok(reply)
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    let sim = *sim;
    sim.host("server", move || {
        serve(move |connection, size| {
            let buffered = vec![b'x'; size.parse().map_err(io::Error::other)?];
            Output { socket: connection.0.get_ref(), buffered }.finish(fixed)
        })
    });
    let app = sim.client("app", move || {
        for _ in 0..5 {
            let size = sim.random(1..1 << sim.random(6..18));
            // Under chaos a fetch may fail, so long as it says so.
            if let Ok(reply) = fetch(size) {
                assert!(reply.len() as u64 == size, "{SYMPTOM}: {} of {size} bytes", reply.len());
            }
        }
        Ok(())
    });
    sim.chaos(Chaos::default());
    app.wait()
}
