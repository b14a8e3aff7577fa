//! Peers that do not speak ZooKeeper's protocol, or break it.

use std::io::{Read, Write};

use tickwire::net::{TcpListener, TcpStream};
use tickwire::{EventLoopGroup, Result};
use tickwire_sim::Sim;
use tickwire_suite::{LOOPBACK, Logs, ms, secs};
use tickwire_zookeeper::stand_in::Ensemble;
use tickwire_zookeeper::{Code, State, ZooKeeper};

/// A frame of 4-byte words.
fn frame(words: &[i32]) -> Vec<u8> {
    [words.len() as i32 * 4].iter().chain(words).flat_map(|word| word.to_be_bytes()).collect()
}

/// Grants session 7 for 9 s.
fn welcome() -> Vec<u8> {
    frame(&[0, 9000, 0, 7, 16, 0, 0, 0, 0])
}

/// A client that has been answered with `script`, and the server's end of its connection.
fn answered_with(script: &[u8]) -> Result<(ZooKeeper, TcpStream)> {
    let listener = TcpListener::bind(LOOPBACK)?;
    let builder = ZooKeeper::builder(&listener.local_addr()?.to_string()).digest("ann", "secret");
    let client = builder.start(&EventLoopGroup::new(1)?)?;
    let (mut stream, _) = listener.accept()?;
    stream.write_all(script)?;
    Ok((client, stream))
}

#[tickwire_sim::test(seeds = 3)]
fn a_server_that_breaks_the_protocol_costs_the_connection_and_is_named() -> Result<()> {
    let after_welcome = |words| [welcome(), frame(words)].concat();
    for (script, why) in [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec(), "the reply to the handshake is no frame"),
        (frame(&[0]), "a frame ends inside a field"),
        (frame(&[0, 0, 0, 0, 0]), "the reply to the handshake makes no sense"),
        (after_welcome(&[5, 0, 0, 0]), "a reply with xid 5 is out of turn"),
        (after_welcome(&[-1, 0, 0, 0, 9, 3, 0]), "9 is no event"),
        (Vec::new(), "did not answer the handshake"),
    ] {
        let (logs, (_client, _stream)) = (Logs::capture(), answered_with(&script)?);
        let line = logs.wait_for("disconnected");
        assert!(line.contains(why), "{line}");
    }
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn a_refused_login_stops_the_client() -> Result<()> {
    let (client, _stream) = answered_with(&[welcome(), frame(&[-4, 0, 0, -115])].concat())?;
    let _ = client.closed().wait();
    assert!(matches!(client.state(), State::Closed(_)));
    assert_eq!(Code::of(&client.sync().wait().unwrap_err()), Some(Code::AuthFailed));
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn pings_come_after_a_third_of_the_timeout_and_the_end_after_two(sim: &Sim) -> Result<()> {
    let (_client, mut stream) = answered_with(&welcome())?;
    let mut greeting_and_login = [0; 49 + 40];
    stream.read_exact(&mut greeting_and_login)?;
    assert!(greeting_and_login.ends_with(b"digest\0\0\0\x0aann:secret"));
    let mut ping = [0; 12];
    stream.read_exact(&mut ping)?;
    assert_eq!(ping[..], frame(&[-2, 11]));
    assert!((secs(3)..secs(3) + ms(10)).contains(&sim.elapsed()));
    let _ = stream.read_to_end(&mut Vec::new());
    assert!((secs(6)..secs(6) + ms(10)).contains(&sim.elapsed()));
    Ok(())
}

#[tickwire_sim::test(seeds = 3)]
fn the_stand_in_hangs_up_on_rubbish_and_goes_on() -> Result<()> {
    let ensemble = Ensemble::new(LOOPBACK)?;
    let server = ensemble.start(0)?;
    for rubbish in [&b"ruok"[..], &frame(&[1, 2]), &1_048_576_i32.to_be_bytes()] {
        let mut stream = TcpStream::connect(server.local_addr())?;
        stream.write_all(rubbish)?;
        assert_eq!(stream.read(&mut [0])?, 0);
    }
    let client = ZooKeeper::builder(&ensemble.connect_string()).start(&EventLoopGroup::new(1)?)?;
    client.sync().wait()
}
