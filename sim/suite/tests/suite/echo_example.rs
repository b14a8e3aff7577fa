//! The `echo` example, as a program.

#![cfg(unix)]

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tickwire::Result;
use tickwire_suite::*;

struct Echo {
    process: Child,
    address: SocketAddr,
}

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_echo-example"));
    command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

impl Echo {
    fn start(options: &[&str]) -> Result<Self> {
        let (mut process, mut line) = (command(&[LOOPBACK]).args(options).spawn()?, String::new());
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut line)?;
        let address = line.strip_prefix("listening on ").and_then(|rest| rest.strip_suffix('\n'));
        Ok(Self { address: address.expect(&line).parse().expect(&line), process })
    }

    /// Sends `request` and the end of the stream, and returns all that comes back.
    fn exchange(&self, request: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        let peer = Peer::connect(self.address)?;
        peer.send(request)?;
        // The server may have closed already.
        let _ = peer.finish();
        peer.receive_all()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Its exit code, and what it has logged.
    fn wait(mut self) -> Result<(Option<i32>, String)> {
        eventually("the server has exited", || self.process.try_wait().unwrap().is_some());
        let mut log = String::new();
        self.process.stderr.as_mut().unwrap().read_to_string(&mut log)?;
        Ok((self.process.wait()?.code(), log))
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn frame(size: usize) -> Vec<u8> {
    [&(size as u32).to_be_bytes(), &pattern(size)[..]].concat()
}

#[test]
fn it_says_where_it_listens_and_echoes_bytes_by_default() -> Result<()> {
    let echo = Echo::start(&[])?;
    assert!(echo.address.ip().is_loopback() && echo.address.port() != 0);
    assert_eq!(echo.exchange(b"\xff\0no ending")?, b"\xff\0no ending");
    let (peer, bytes) = (Peer::connect(echo.address)?, pattern(4 << 20));
    bytes.chunks(50_000).try_for_each(|piece| peer.send(piece).map(|()| peer.expect(piece)))
}

#[test]
fn it_echoes_frames_of_up_to_16_mib() -> Result<()> {
    let echo = Echo::start(&["--mode", "frames", "--threads", "2"])?;
    let frames = [frame(0), frame(5), frame(16 << 20)].concat();
    assert!(echo.exchange(&frames)? == frames);
    let too_long = [frame(5), ((16u32 << 20) + 1).to_be_bytes().to_vec()].concat();
    assert_eq!(echo.exchange(too_long)?, frame(5));
    assert_eq!(echo.exchange(frame(1))?, frame(1));
    echo.signal(Signal::INT);
    let (code, log) = echo.wait()?;
    assert!(code == Some(0) && log.contains("(max_frame)"), "{code:?}: {log}");
    Ok(())
}

#[test]
fn it_echoes_lines_of_up_to_8192_bytes_with_lf() -> Result<()> {
    let (echo, longest) = (Echo::start(&["--mode", "lines", "--threads", "1"])?, "x".repeat(8192));
    assert_eq!(echo.exchange("a\r\n\n张三\nlast")?, "a\n\n张三\nlast\n".as_bytes());
    assert_eq!(echo.exchange(format!("{longest}\r\n"))?, format!("{longest}\n").as_bytes());
    assert_eq!(echo.exchange(format!("before\n{longest}x\nafter\n"))?, b"before\n");
    assert_eq!(echo.exchange(b"before\n\xff\nafter\n")?, b"before\n");
    echo.signal(Signal::TERM);
    let (_, log) = echo.wait()?;
    assert!(log.contains("limit of 8192 bytes") && log.contains("not valid UTF-8"), "{log}");
    Ok(())
}

#[test]
fn a_port_in_use_and_bad_arguments_are_errors_that_name_the_cause() -> Result<()> {
    let taken = PeerListener::bind(LOOPBACK)?;
    let address = taken.address().to_string();
    let cases: [(&[&str], _, _); 4] = [
        (&[&address], 1, format!("echo: cannot bind {address}: Address already in use")),
        (&["7000"], 1, "write HOST:PORT".into()),
        (&[LOOPBACK, "--threads", "0"], 2, "--threads".into()),
        (&[LOOPBACK, "--mode", "words"], 2, "bytes, frames, lines".into()),
    ];
    for (arguments, code, cause) in cases {
        let output = command(arguments).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(complaint.contains(&cause), "{complaint}");
        assert_eq!((output.status.code(), output.stdout), (Some(code), Vec::new()));
    }
    Ok(())
}

/// A server that has been sent SIGTERM, and a peer to which it owes all but a byte of `request`.
fn terminated_while_owing(request: &[u8]) -> Result<(Echo, Peer)> {
    let echo = Echo::start(&["--mode", "frames"])?;
    let peer = Peer::connect(echo.address)?;
    let idle = Peer::connect(echo.address)?;
    idle.send(frame(1))?;
    idle.expect(frame(1));
    peer.send(request)?;
    peer.expect(&request[..1]);
    echo.signal(Signal::TERM);
    idle.expect_last("");
    eventually("it has stopped accepting", || Peer::connect(echo.address).is_err());
    Ok((echo, peer))
}

#[test]
fn on_sigterm_it_stops_accepting_delivers_what_it_owes_and_exits_0() -> Result<()> {
    let request = frame(8 << 20);
    let (echo, peer) = terminated_while_owing(&request)?;
    peer.expect_last(&request[1..]);
    assert_eq!(echo.wait()?, (Some(0), String::new()));
    Ok(())
}

#[test]
fn a_second_signal_ends_it_at_once() -> Result<()> {
    let (echo, _peer) = terminated_while_owing(&frame(8 << 20))?;
    echo.signal(Signal::TERM);
    assert_eq!(echo.wait()?.0, None, "it was not ended by the signal");
    Ok(())
}
