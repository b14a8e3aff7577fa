//! Writes the timeline pages and packet captures that `interop/viewers` opens, into a directory.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use tickwire::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use tickwire::{Error, Result, thread};
use tickwire_sim::{Run, Sim, Simulation};
use tickwire_zoo::BUGS;

/// Text that would run, or end the page's data, if it were ever taken for markup.
const HOSTILE: &str =
    "</script><img src=x onerror='document.title=`owned`'><!--<script>\"&amp;\u{202e}\u{2028}";

fn main() -> Result<()> {
    let directory = std::env::args_os().nth(1).map(PathBuf::from);
    let directory = directory.ok_or_else(|| Error::other("usage: view_samples DIRECTORY"))?;
    let page = |name: &str, title: &str, run: Run| {
        let page = run.trace.unwrap_or_default().timeline_page(title, run.result.as_ref().err());
        std::fs::write(directory.join(name).with_extension("html"), page)
    };
    let capture = |name: &str, run: &Run| {
        let trace = run.trace.as_ref().expect("the run was recorded");
        std::fs::write(directory.join(name).with_extension("pcapng"), trace.capture())
    };

    for bug in BUGS {
        let simulation = Simulation::new(|sim| (bug.run)(sim, false));
        let failure = simulation.sweep(0..1000).failure.ok_or_else(|| Error::other(bug.name))?;
        let run = simulation.record(failure.seed);
        capture(&format!("zoo-{}", bug.name), &run)?;
        if bug.name == "crossed_replies" {
            page("shrunk", bug.name, simulation.replay(&simulation.shrink(&failure).record))?;
        }
        page(&format!("zoo-{}", bug.name), bug.name, run)?;
    }
    page("story", "a lost reply", Simulation::new(story).record(0))?;
    page("hostile", HOSTILE, Simulation::new(hostile).record(0))?;
    page("large", "many events", Simulation::new(large).record(0))?;
    page("empty", "nothing", Simulation::new(|_| Ok(())).record(0))?;
    for seed in 0..3 {
        let run = Simulation::new(traffic).record(seed);
        capture(&format!("traffic-{seed}"), &run)?;
        run.unwrap();
    }
    Ok(())
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn echo() -> Result<()> {
    for mut stream in TcpListener::bind("0.0.0.0:4000")?.incoming().flatten() {
        let worker = thread::Builder::new().name("worker");
        worker.spawn(move || std::io::copy(&mut stream.try_clone()?, &mut stream))?;
    }
    Ok(())
}

fn ask(stream: &mut TcpStream, request: &[u8]) -> Result<()> {
    stream.write_all(request)?;
    Ok(stream.read_exact(&mut vec![0; request.len()])?)
}

fn connect_to_echo(sim: &Sim) -> Result<TcpStream> {
    sim.exact(ms(5));
    sim.host("server", echo);
    Ok(TcpStream::connect("server:4000")?)
}

/// The same timeline on every seed: an answer, a partition that heals, and a power cut.
fn story(sim: &Sim) -> Result<()> {
    let mut stream = connect_to_echo(sim)?;
    ask(&mut stream, b"first")?;
    sim.partition("test", "server");
    stream.write_all(b"second")?;
    thread::sleep(ms(100));
    sim.heal("test", "server");
    stream.read_exact(&mut [0; 6])?;
    sim.note("halfway");
    sim.power_cut("server");
    stream.set_read_timeout(Some(ms(60_000)))?;
    ask(&mut stream, b"third")
}

fn hostile(sim: &Sim) -> Result<()> {
    let mut stream = connect_to_echo(sim)?;
    ask(&mut stream, HOSTILE.as_bytes())?;
    ask(&mut stream, &Vec::from_iter(0..=255))?;
    ask(&mut stream, &vec![b'z'; 100_000])?;
    let sim = *sim;
    let _ = thread::Builder::new().name(HOSTILE).spawn(move || sim.note(HOSTILE))?.join();
    Err(Error::other(HOSTILE))
}

fn large(sim: &Sim) -> Result<()> {
    sim.exact(ms(5));
    sim.host("server", echo);
    let clients = Vec::from_iter((0..12).map(|client| {
        sim.client(&format!("client-{client}"), move || {
            let mut stream = TcpStream::connect("server:4000")?;
            (0..1500).try_for_each(|n| ask(&mut stream, format!("<{client} {n}>").as_bytes()))
        })
    }));
    clients.into_iter().try_for_each(|client| client.wait())
}

/// Byte `n` is `n % period`.
fn pattern(length: usize, period: u8) -> Vec<u8> {
    (0..period).cycle().take(length).collect()
}

/// One kind of traffic on each port. Requests have a period of 251, and replies of 241.
fn traffic(sim: &Sim) -> Result<()> {
    for (name, port, length) in
        [("v4", 4001, 1_500_000), ("v6", 4002, 200_000), ("lossy", 4003, 100_000)]
    {
        let replier = sim.client(name, move || reply(&TcpListener::bind(("::", port))?));
        let ip = if name == "v6" { sim.address_v6(name) } else { sim.address(name) };
        if name == "lossy" {
            sim.set_loss("test", name, 0.3);
            sim.set_loss(name, "test", 0.3);
        }
        request((ip, port).into(), length)?;
        replier.wait()?;
    }

    // Two hosts use one port of their loopbacks at once.
    let local = |name, ip: IpAddr| {
        sim.client(name, move || {
            let listener = TcpListener::bind((ip, 4004))?;
            thread::spawn(move || reply(&listener));
            request((ip, 4004).into(), 1000)
        })
    };
    let [lo4, lo6] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    for client in [local("a", lo4), local("b", lo4), local("c", lo6), local("d", lo6)] {
        client.wait()?;
    }

    assert!(TcpStream::connect("v4:4005").is_err());
    sim.host("rude", || {
        let (mut stream, _) = TcpListener::bind("0.0.0.0:4006")?.accept()?;
        stream.read_exact(&mut [0; 10])?;
        Ok(stream.reset_on_close()?)
    });
    assert!(ask(&mut TcpStream::connect("rude:4006")?, &pattern(10, 251)).is_err());

    sim.host("mirror", || {
        let (socket, mut buffer) = (UdpSocket::bind("[::]:4007")?, vec![0; 65_536]);
        loop {
            let (length, peer) = socket.recv_from(&mut buffer)?;
            socket.send_to(&pattern(length, 241), peer)?;
        }
    });
    for (ip, longest) in [(sim.address("mirror"), 65_507), (sim.address_v6("mirror"), 65_527)] {
        let socket = UdpSocket::bind("[::]:0")?;
        for length in [1, 1000, longest] {
            socket.send_to(&pattern(length, 251), (ip, 4007))?;
            socket.recv(&mut vec![0; longest])?;
        }
        socket.connect((ip, 4008))?;
        socket.send(b"anyone?")?;
        assert!(socket.recv(&mut [0; 8]).is_err());
    }
    Ok(())
}

fn request(server: SocketAddr, length: usize) -> Result<()> {
    let (mut stream, mut answer) = (TcpStream::connect_timeout(server, ms(600_000))?, Vec::new());
    stream.write_all(&pattern(length, 251))?;
    stream.shutdown(Shutdown::Write)?;
    stream.read_to_end(&mut answer)?;
    assert!(answer == pattern(length, 241));
    Ok(())
}

fn reply(listener: &TcpListener) -> Result<()> {
    let (mut stream, _) = listener.accept()?;
    let length = stream.read_to_end(&mut Vec::new())?;
    Ok(stream.write_all(&pattern(length, 241))?)
}
