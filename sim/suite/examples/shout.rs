//! The README's program and its test.

use tickwire::codec::Lines;
use tickwire::{Context, EventLoopGroup, Handler, Result, Server};

struct Shout;

impl Handler for Shout {
    type In = String;
    type Out = String;

    fn read(&mut self, ctx: &mut Context<Self>, line: String) -> Result<()> {
        ctx.send(line.to_uppercase());
        Ok(())
    }
}

fn main() -> Result<()> {
    let workers = EventLoopGroup::new(2)?;
    let server = Server::builder(&workers)
        .pipeline(|p| p.codec(Lines::new(8192)).handler(Shout))
        .bind("0.0.0.0:7000")
        .wait()?;
    println!("listening on {}", server.local_addr());
    server.closed().wait()
}

#[cfg(test)]
#[tickwire_sim::test(seeds = 1000)]
fn a_client_that_retries_outlives_crashes(sim: &tickwire_sim::Sim) -> Result<()> {
    use std::io::{Read, Write};
    use std::time::Duration;

    let shout = || -> Result<[u8; 6]> {
        let (mut stream, mut reply) = (tickwire::net::TcpStream::connect("server:7000")?, [0; 6]);
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.write_all(b"hello\n")?;
        stream.read_exact(&mut reply)?;
        Ok(reply)
    };
    sim.host("server", main); // runs again after each crash
    sim.chaos(tickwire_sim::Chaos::default().crash(["server"]));
    loop {
        match shout() {
            Ok(reply) => break assert_eq!(&reply, b"HELLO\n"),
            Err(_) => tickwire::thread::sleep(Duration::from_secs(1)), // in simulated time
        }
    }
    Ok(())
}
