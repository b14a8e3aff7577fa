//! `tickwire::net`'s blocking sockets.

use std::io::{self, ErrorKind, IoSlice, Read, Write};

use tickwire::net::{Shutdown, SocketOptions, TcpListener, TcpStream};
use tickwire::time::Instant;
use tickwire::{Error, EventLoopGroup, Result, thread};
use tickwire_sim::Sim;
use tickwire_suite::*;

fn pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind_with(LOOPBACK, &Peer::small_buffers())?;
    let near = TcpStream::connect_with(listener.local_addr()?, PATIENCE, &Peer::small_buffers())?;
    let (far, address) = listener.accept()?;
    assert_eq!((address, far.peer_addr()?), (near.local_addr()?, address));
    Ok((near, far))
}

#[apply(on_both)]
fn one_thread_can_read_while_another_writes_more_than_the_buffers_hold() -> Result<()> {
    let (near, far) = pair()?;
    let echo = thread::spawn(move || io::copy(&mut &far, &mut &far));
    let mut writer = near.try_clone()?;
    let writer = thread::spawn(move || {
        writer.write_all(&pattern(1 << 20))?;
        writer.shutdown(Shutdown::Write)
    });
    let mut echoed = Vec::new();
    (&near).read_to_end(&mut echoed)?;
    assert!(echoed == pattern(1 << 20));
    writer.join().unwrap()?;
    assert_eq!(echo.join().unwrap()?, 1 << 20);
    Ok(())
}

#[apply(on_both)]
fn a_read_takes_no_more_than_its_buffer_and_an_empty_one_does_not_wait() -> Result<()> {
    let (mut near, mut far) = pair()?;
    assert_eq!(far.read(&mut [])?, 0);
    assert!(near.write_vectored(&[IoSlice::new(b"x"); 5000])? > 0);
    assert_eq!(far.read(&mut [0])?, 1);
    Ok(())
}

#[apply(on_both)]
fn reads_writes_and_accepts_time_out_never_early_and_can_be_tried_again() -> Result<()> {
    fn times_out<T>(what: &str, call: impl FnOnce() -> io::Result<T>) {
        let start = Instant::now();
        let error = call().err().expect("it did not time out");
        assert!(start.elapsed() >= ms(20));
        let message = format!("timed out after 20ms waiting for {what}");
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::TimedOut, message));
    }
    let (mut near, mut far) = pair()?;
    near.set_read_timeout(Some(ms(20)))?;
    near.set_write_timeout(Some(ms(20)))?;
    times_out("bytes to read", || near.read(&mut [0]));
    times_out("room to write", || near.write_all(&pattern(4 << 20)));
    times_out("a connection to accept", || TcpListener::bind(LOOPBACK)?.accept_timeout(ms(20)));
    assert_eq!(near.set_read_timeout(Some(ms(0))).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(near.try_clone()?.read_timeout()?, Some(ms(20)));
    near.set_read_timeout(None)?;
    far.write_all(b"!")?;
    assert_eq!(near.read(&mut [0])?, 1);
    Ok(())
}

#[apply(on_both)]
fn a_shutdown_ends_the_waits_of_other_threads() -> Result<()> {
    let (near, _far) = pair()?;
    let (mut reader, mut writer) = (near.try_clone()?, near.try_clone()?);
    let reader = thread::spawn(move || reader.read(&mut [0]));
    let writer = thread::spawn(move || writer.write_all(&pattern(4 << 20)));
    thread::sleep(ms(10));
    near.shutdown(Shutdown::Both)?;
    assert_eq!(reader.join().unwrap()?, 0);
    assert_eq!(writer.join().unwrap().unwrap_err().kind(), ErrorKind::BrokenPipe);
    Ok(())
}

#[apply(on_both)]
fn several_threads_can_accept_from_one_listener() -> Result<()> {
    let listener = TcpListener::bind(LOOPBACK)?;
    let acceptors = [(); 3].map(|()| {
        let listener = listener.try_clone().unwrap();
        thread::spawn(move || listener.incoming().next().unwrap()?.write_all(b"hello"))
    });
    (0..3)
        .try_for_each(|_| Peer::connect(listener.local_addr()?).map(|p| p.expect_last("hello")))?;
    Ok(acceptors.into_iter().try_for_each(|acceptor| acceptor.join().unwrap())?)
}

#[apply(on_both)]
fn options_are_set_and_a_close_can_be_a_reset() -> Result<()> {
    let listener = TcpListener::bind(LOOPBACK)?;
    let nagle = SocketOptions { no_delay: false, ..SocketOptions::default() };
    let near = TcpStream::connect_with(listener.local_addr()?, PATIENCE, &nagle)?;
    let mut far = listener.accept()?.0;
    assert_eq!((near.options()?.no_delay, far.options()?.no_delay), (false, true));
    near.reset_on_close()?;
    drop(near);
    assert_eq!(far.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    let taken = TcpListener::bind(listener.local_addr()?).unwrap_err();
    assert_eq!(taken.kind(), ErrorKind::AddrInUse);
    assert!(taken.to_string().starts_with(&format!("cannot bind {}: ", listener.local_addr()?)));
    Ok(())
}

#[apply(on_both)]
fn calls_that_could_block_are_refused_on_a_loop_that_serves_sockets() -> Result<()> {
    let refusals = || {
        let (listener, (mut near, mut far)) = (TcpListener::bind(LOOPBACK)?, pair()?);
        let (address, _waiting) =
            (listener.local_addr()?, TcpStream::connect(listener.local_addr()?)?);
        far.write_all(b"ready")?;
        io::Result::Ok(move || {
            let _open = (far, _waiting);
            let outcomes = [
                TcpListener::bind(LOOPBACK).err(),
                TcpStream::connect(address).err(),
                listener.accept().err(),
                near.read(&mut [0]).err(),
                near.write(b"x").err(),
            ];
            outcomes.map(|error| error.map(|error| Error::from(error).kind()))
        })
    };
    let (io, tasks) = (EventLoopGroup::new(1)?, EventLoopGroup::builder().tasks_only().build()?);
    let refused = Some(tickwire::ErrorKind::WouldBlockLoop);
    assert_eq!(io.next().submit(refusals()?).wait()?, [refused; 5]);
    assert_eq!(tasks.next().submit(refusals()?).wait()?, [None; 5]);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn a_connect_shares_its_time_among_the_addresses_and_names_its_failure(sim: &Sim) -> Result<()> {
    let listen =
        || Ok(TcpListener::bind("0.0.0.0:7000")?.incoming().try_for_each(|s| s.map(drop))?);
    sim.host("silent", listen);
    sim.host("alive", listen);
    sim.isolate("silent");
    sim.set_records("both", [sim.address("silent"), sim.address("alive")]);
    sim.exact(ms(0));
    let stream = TcpStream::connect_timeout("both:7000", secs(10))?;
    assert_eq!((stream.local_addr()?.ip(), sim.elapsed()), (sim.address("test"), secs(5)));

    let silence = TcpStream::connect("silent:7000").unwrap_err();
    assert_eq!(silence.to_string(), "cannot connect to silent:7000: timed out after 30s");
    assert_eq!((silence.kind(), sim.elapsed()), (ErrorKind::TimedOut, secs(35)));
    assert_eq!(TcpStream::connect("alive:1").unwrap_err().kind(), ErrorKind::ConnectionRefused);
    sim.kill("alive");
    Ok(())
}
