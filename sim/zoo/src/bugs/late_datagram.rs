//! A late UDP answer is taken for the next query's. Reported in pi-hole/FTL#2978.

use std::io;

use tickwire::Result;
use tickwire::net::UdpSocket;
use tickwire_sim::{Chaos, Sim};

use crate::scenery::{LISTEN, secs};

pub(super) const SYMPTOM: &str = "a name resolved to another's address";

fn address_of(name: u8) -> u8 {
    100 + name
}

/// A query is an id and a name. Its answer is that id and an address.
fn serve() -> Result<()> {
    let (socket, mut query) = (UdpSocket::bind(LISTEN)?, [0; 2]);
    loop {
        let (_, client) = socket.recv_from(&mut query)?;
        socket.send_to(&[query[0], address_of(query[1])], client)?;
    }
}

fn resolve(socket: &UdpSocket, id: u8, name: u8, fixed: bool) -> io::Result<u8> {
    socket.send(&[id, name])?;
    let mut answer = [0; 2];
    loop {
        socket.recv(&mut answer)?;
        if !fixed || answer[0] == id {
            return Ok(answer[1]);
        }
    }
}

pub(super) fn run(sim: &Sim, fixed: bool) -> Result<()> {
    sim.host("server", serve);
    let server = (sim.address("server"), 7000);
    let app = sim.client("app", move || {
        let socket = UdpSocket::bind("0.0.0.0:0")?;
        socket.connect(server)?;
        socket.set_read_timeout(Some(secs(1)))?;
        for (id, name) in (1..).zip(0..20) {
            if let Ok(address) = resolve(&socket, id, name, fixed) {
                assert_eq!(address, address_of(name), "{SYMPTOM}");
            }
        }
        Ok(())
    });
    sim.chaos(Chaos::default());
    app.wait()
}
