//! Unix sockets. The scripts at the end hold the simulator's model to the kernel, call by call.

use std::io::{self, IoSlice, Read, Write};
use std::net::Shutdown;
use std::path::PathBuf;
use std::time::Duration;

use tickwire::codec::Lines;
use tickwire::net::{SocketOptions, TcpListener, TcpStream};
use tickwire::platform::{self, Poller, Readiness, Stream};
use tickwire::{Client, ErrorKind, EventLoopGroup, Result, Server, Udp, thread};
use tickwire_sim::{Chaos, Sim};
use tickwire_suite::{Transcript, apply, echo, ms, on_both, on_mio, pattern, secs};

fn fresh_path() -> PathBuf {
    format!("/tmp/tickwire-{:x}.sock", tickwire::random::u64()).into()
}

#[apply(on_both)]
fn a_server_and_a_client_talk_at_a_path_or_an_abstract_name() -> Result<()> {
    let group = EventLoopGroup::new(2)?;
    for path in [fresh_path(), format!("@{}", fresh_path().display()).into()] {
        let server = Server::builder(&group).pipeline(|p| {
            p.codec(Lines::new(100)).on_read(|ctx, line| {
                let peer = ctx.unix_peer().unwrap().clone();
                ctx.send(format!("{line} at {} by {:?}", peer.path.display(), peer.user));
                Ok(())
            })
        });
        let server = server.bind(format!("unix:{}", path.display())).wait()?;
        assert_eq!(server.address().path(), Some(&*path));
        let seen = Transcript::new();
        let theirs = seen.clone();
        let connect = Client::builder(&group).connect_with(group.next(), server.address(), |p| {
            p.codec(Lines::new(200)).on_read(move |_, line| {
                theirs.note(line);
                Ok(())
            })
        });
        let channel = connect.wait()?;
        channel.send("hello".into())?;
        let user = if platform::is_entered() { 1000 } else { rustix::process::getuid().as_raw() };
        seen.expect([format!("hello at {} by Some({user})", path.display())]);
        assert_eq!(channel.unix_peer().unwrap().user, Some(user));
        assert!(format!("{channel:?}").contains(&format!("at unix:{}", path.display())));
        channel.close().wait()?;
    }
    Ok(())
}

#[apply(on_both)]
fn a_long_stream_arrives_whole_through_backpressure_and_a_half_close() -> Result<()> {
    let (group, bytes) = (EventLoopGroup::new(1)?, pattern(2 << 20));
    let server = Server::builder(&group).pipeline(echo).bind(fresh_path()).wait()?;
    let mut stream = TcpStream::connect(server.address())?;
    let (mut writing, sent) = (stream.try_clone()?, bytes.clone());
    let writer = thread::spawn(move || {
        writing.write_all(&sent).and_then(|()| writing.shutdown(Shutdown::Write))
    });
    let mut echoed = Vec::new();
    stream.read_to_end(&mut echoed)?;
    assert!(echoed == bytes);
    Ok(writer.join().unwrap()?)
}

#[apply(on_both)]
fn a_path_is_taken_while_its_server_lives_and_gone_after() -> Result<()> {
    let (group, path) = (EventLoopGroup::new(1)?, fresh_path());
    let bind = || Server::builder(&group).pipeline(echo).bind(&path).wait();
    let server = bind()?;
    let error = bind().unwrap_err();
    assert!(
        error.to_string().starts_with(&format!("cannot bind unix:{}: Address", path.display()))
    );
    TcpStream::connect(&path)?;
    server.close().wait()?;
    let error = Client::builder(&group).pipeline(|p| p).connect(&path).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io(io::ErrorKind::NotFound));
    assert!(error.to_string().starts_with(&format!("cannot connect to unix:{}: ", path.display())));
    Ok(())
}

#[apply(on_both)]
fn a_path_that_is_too_long_or_given_to_udp_is_refused() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let longest = format!("{:x<107}", fresh_path().display());
    TcpListener::bind(format!("unix:{longest}"))?;
    let error = TcpListener::bind(format!("unix:{longest}x")).unwrap_err();
    assert!(error.to_string().ends_with("path must be shorter than SUN_LEN"), "{error}");
    let error = Udp::builder(&group).pipeline(|p| p).bind(fresh_path()).wait().unwrap_err();
    assert!(error.to_string().ends_with("is a Unix socket, where an IP address is needed"));
    Ok(())
}

#[apply(on_both)]
fn a_connect_waits_for_room_in_the_backlog() -> Result<()> {
    let (group, path) = (EventLoopGroup::new(1)?, fresh_path());
    let listener =
        TcpListener::bind_with(&path, &SocketOptions { backlog: 0, ..Default::default() })?;
    let _first = TcpStream::connect(&path)?;
    let hasty = Client::builder(&group).connect_timeout(ms(20)).pipeline(|p| p);
    assert_eq!(hasty.connect(&path).wait().unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(
        TcpStream::connect_timeout(&path, ms(20)).unwrap_err().kind(),
        io::ErrorKind::TimedOut
    );

    let channel = Client::builder(&group).pipeline(|p| p).connect(&path);
    let blocking = thread::spawn(move || TcpStream::connect(path).map(drop));
    for _ in 0..3 {
        listener.accept()?;
    }
    channel.wait()?;
    Ok(blocking.join().unwrap()?)
}

#[apply(on_mio)]
fn only_a_dead_socket_is_replaced_and_only_our_own_is_removed() -> Result<()> {
    let path = fresh_path();
    std::fs::write(&path, "precious")?;
    assert_eq!(TcpListener::bind(&path).unwrap_err().kind(), io::ErrorKind::AddrInUse);
    assert_eq!(std::fs::read(&path)?, b"precious");
    std::fs::remove_file(&path)?;

    drop(std::os::unix::net::UnixListener::bind(&path)?);
    let no_reuse = SocketOptions { reuse_address: false, ..Default::default() };
    assert!(TcpListener::bind_with(&path, &no_reuse).is_err());
    let old = TcpListener::bind(&path)?;
    std::fs::remove_file(&path)?;
    let new = TcpListener::bind(&path)?;
    drop(old);
    TcpStream::connect(&path)?;
    drop(new);
    assert!(!path.exists());
    Ok(())
}

#[tickwire_sim::test]
fn a_neighbour_outlives_crashes_of_the_server(sim: &Sim) -> Result<()> {
    const PATH: &str = "unix:/run/echo.sock";
    sim.host("server", || {
        Server::builder(&EventLoopGroup::new(1)?).pipeline(echo).bind(PATH).wait()?.closed().wait()
    });
    thread::sleep(ms(1));
    assert_eq!(TcpStream::connect(PATH).unwrap_err().kind(), io::ErrorKind::NotFound);
    sim.share_unix_sockets("test", "server");
    sim.kill("server");
    assert_eq!(TcpStream::connect(PATH).unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    sim.restart("server");
    sim.chaos(Chaos::default().crash(["server"]).calm_after(secs(30)));
    for round in 0..20 {
        let ask = || -> io::Result<[u8; 100]> {
            let (mut stream, mut reply) = (TcpStream::connect(PATH)?, [0; 100]);
            stream.write_all(&[round; 100])?;
            stream.read_exact(&mut reply).map(|()| reply)
        };
        let reply = std::iter::repeat_with(|| ask().inspect_err(|_| thread::sleep(secs(1))))
            .flatten()
            .next();
        assert_eq!(reply, Some([round; 100]));
    }
    assert!(sim.elapsed() < secs(60));
    Ok(())
}

/// One end, straight from the platform.
struct Raw(Box<dyn Stream>, Box<dyn Poller>);

impl Raw {
    fn new(mut stream: Box<dyn Stream>) -> io::Result<Self> {
        let mut poller = platform::current().network.poller()?;
        stream.register(&mut *poller, 0)?;
        Ok(Self(stream, poller))
    }

    fn pair() -> io::Result<[Self; 2]> {
        let (network, path, options) =
            (platform::current().network, fresh_path(), Default::default());
        let listener = network.listen_unix(&path, &options)?;
        let mut pair =
            [Self::new(network.connect_unix(&path, &options)?)?, Self::new(listener.accept()?.0)?];
        assert_eq!(pair.each_mut().map(Self::edge), [Readiness::WRITABLE; 2]);
        Ok(pair)
    }

    fn edge(&mut self) -> Readiness {
        let mut events = Vec::new();
        self.1.poll(&mut events, Some(Duration::ZERO)).unwrap();
        events.first().map_or(Readiness::NONE, |event| event.readiness)
    }

    fn write(&self, bytes: &[u8]) -> Result<usize, io::ErrorKind> {
        self.0.write(&[IoSlice::new(bytes)]).map_err(|error| error.kind())
    }

    fn read(&self) -> Result<usize, io::ErrorKind> {
        self.0.read(&mut Vec::with_capacity(4 << 20)).map_err(|error| error.kind())
    }
}

fn all(flags: &[Readiness]) -> Readiness {
    flags.iter().fold(Readiness::NONE, |all, flag| all | *flag)
}

const HUNG_UP: [Readiness; 4] =
    [Readiness::READABLE, Readiness::WRITABLE, Readiness::READ_CLOSED, Readiness::WRITE_CLOSED];

#[apply(on_both)]
fn after_a_close_the_peer_reads_to_the_end_and_cannot_write() -> Result<()> {
    let [a, mut b] = Raw::pair()?;
    assert_eq!(a.write(b"x"), Ok(1));
    drop(a);
    assert_eq!(b.edge(), all(&HUNG_UP));
    assert_eq!([b.write(b"x"), b.read(), b.read()], [Err(io::ErrorKind::BrokenPipe), Ok(1), Ok(0)]);
    Ok(())
}

#[apply(on_both)]
fn a_close_with_unread_input_loses_no_output_and_is_one_reset() -> Result<()> {
    let [a, mut b] = Raw::pair()?;
    assert_eq!([a.write(b"x"), b.write(b"y")], [Ok(1); 2]);
    drop(a);
    assert_eq!(b.edge(), all(&HUNG_UP) | Readiness::ERROR);
    assert_eq!(b.write(b"x"), Err(io::ErrorKind::BrokenPipe));
    assert_eq!([b.read(), b.read(), b.read()], [Ok(1), Err(io::ErrorKind::ConnectionReset), Ok(0)]);
    Ok(())
}

#[apply(on_both)]
fn a_shutdown_ends_one_direction_at_both_ends() -> Result<()> {
    let [a, mut b] = Raw::pair()?;
    a.0.shutdown(Shutdown::Write)?;
    assert_eq!(b.edge(), all(&HUNG_UP[..3]));
    assert_eq!([b.read(), b.write(b"x"), a.read()], [Ok(0), Ok(1), Ok(1)]);
    assert_eq!(
        [a.write(b"x"), a.read()],
        [Err(io::ErrorKind::BrokenPipe), Err(io::ErrorKind::WouldBlock)]
    );
    a.0.shutdown(Shutdown::Read)?;
    assert_eq!([b.write(b"x"), a.read()], [Err(io::ErrorKind::BrokenPipe), Ok(0)]);
    Ok(())
}

#[apply(on_both)]
fn a_full_socket_gets_an_edge_once_it_is_drained() -> Result<()> {
    let [mut a, b] = Raw::pair()?;
    let sent: usize = std::iter::from_fn(|| a.write(&[0; 8192]).ok()).sum();
    assert_eq!((a.write(b"x"), a.edge()), (Err(io::ErrorKind::WouldBlock), Readiness::NONE));
    assert_eq!((b.read(), a.edge()), (Ok(sent), Readiness::WRITABLE));
    Ok(())
}

#[apply(on_both)]
fn a_listener_that_closes_resets_those_who_wait() -> Result<()> {
    let (network, path, options) = (platform::current().network, fresh_path(), Default::default());
    let listener = network.listen_unix(&path, &options)?;
    let waiting = Raw::new(network.connect_unix(&path, &options)?)?;
    drop(listener);
    assert_eq!([waiting.read(), waiting.read()], [Err(io::ErrorKind::ConnectionReset), Ok(0)]);
    Ok(())
}
