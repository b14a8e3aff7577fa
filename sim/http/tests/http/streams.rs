//! Reading and writing a stream, from its loop and from other threads.

use std::io::{self, IoSlice};

use futures_util::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, FutureExt};
use tickwire::bytes::Bytes;
use tickwire::future::{self, timeout};
use tickwire::stream::{Listener, Stream};
use tickwire::{
    ChannelLimits, Client, Error, ErrorKind, EventLoop, EventLoopGroup, Result, Server, thread,
};
use tickwire_http_tests::block_on;
use tickwire_sim::{Chaos, Family, Sim};
use tickwire_suite::{LOOPBACK, Peer, PeerListener, apply, ms, on_both, pattern, secs};

/// Far more than the stream's and the kernel's small buffers hold.
const PLENTY: usize = 2 << 20;

/// An accepted stream, and its peer. Both have small buffers.
pub(crate) fn pair(group: &EventLoopGroup) -> Result<(Stream, Peer)> {
    let server = Server::builder(group).options(Peer::small_buffers());
    let mut listener = Listener::bind_with(server, LOOPBACK, |p| p).wait()?;
    let peer = Peer::connect_with(listener.local_addr(), &Peer::small_buffers())?;
    Ok((block_on(listener.accept())?, peer))
}

pub(crate) fn read_to_end(stream: &mut Stream) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    block_on(stream.read_to_end(&mut bytes))?;
    Ok(bytes)
}

/// Writes until a write waits for a tenth of a second, abandons that one, and says how much went.
async fn write_until_stuck(stream: &mut Stream, bytes: &[u8]) -> Result<usize> {
    let mut written = 0;
    while written < bytes.len()
        && let Ok(count) = timeout(ms(100), stream.write(&bytes[written..])).await
    {
        written += count?;
    }
    Ok(written)
}

fn stuck(group: &EventLoopGroup, mut stream: Stream) -> Result<(Stream, usize)> {
    let write = async { Ok((write_until_stuck(&mut stream, &pattern(PLENTY)).await?, stream)) };
    group.next().spawn(write).wait()?.map(|(written, stream)| (stream, written))
}

/// Sends `bytes` to an echo server while it reads them back.
pub(crate) async fn round_trip(
    stream: impl futures_util::AsyncRead + futures_util::AsyncWrite,
    bytes: Bytes,
) -> Result<()> {
    let ((mut reader, mut writer), mut echoed) = (stream.split(), Vec::new());
    let write = async {
        writer.write_all(&bytes).await?;
        writer.close().await
    };
    futures_util::future::try_join(write, reader.read_to_end(&mut echoed)).await?;
    assert!(echoed == bytes, "{} bytes came back for {}", echoed.len(), bytes.len());
    Ok(())
}

pub(crate) async fn echo(
    stream: impl futures_util::AsyncRead + futures_util::AsyncWrite,
) -> Result<()> {
    let (reader, mut writer) = stream.split();
    futures_util::io::copy(reader, &mut writer).await?;
    Ok(writer.close().await?)
}

fn echo_server(group: &EventLoopGroup, address: &str) -> Result<Server> {
    let server =
        Server::builder(group).pipeline(|p| p.stream(|stream| _ = future::spawn(echo(stream))));
    server.bind(address).wait()
}

#[apply(on_both)]
fn bytes_come_back_whole_on_its_own_loop_another_loop_and_a_plain_thread() -> Result<()> {
    let (group, other) = (EventLoopGroup::new(2)?, EventLoopGroup::new(1)?);
    let server = echo_server(&group, LOOPBACK)?;
    let connect = || Stream::connect(&group, server.local_addr()).wait();
    let (first, bytes) = (connect()?, pattern(400_000));
    assert_eq!(first.peer_addr(), server.local_addr());
    let own = first.event_loop().clone().spawn(round_trip(first, bytes.clone()));
    let foreign = other.next().spawn(round_trip(connect()?, bytes.clone()));
    block_on(round_trip(connect()?, bytes))?;
    own.wait().and(foreign.wait())?
}

#[apply(on_both)]
fn writes_need_no_flush_and_lines_can_be_read_with_no_further_buffer() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    let parts = ["one ", "", "two\n"].map(|part| IoSlice::new(part.as_bytes()));
    assert_eq!(block_on(stream.write_vectored(&parts))?, 8);
    peer.expect("one two\n");
    assert_eq!((block_on(stream.read(&mut []))?, block_on(stream.write(&[]))?), (0, 0));
    peer.send("three\nfour\n")?;
    let mut line = String::new();
    block_on(stream.read_line(&mut line))?;
    assert_eq!(line, "three\n");
    Ok(())
}

#[tickwire_sim::test(seeds = 1)]
fn the_writes_of_one_batch_share_a_system_call(sim: &Sim) -> Result<()> {
    sim.exact(ms(1));
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    let before = sim.stats("test").writes;
    group.next().spawn(async move {
        for _ in 0..100 {
            stream.write_all(b"x").await?;
        }
        Result::<()>::Ok(())
    });
    peer.expect_last("x".repeat(100));
    assert_eq!(sim.stats("test").writes - before, 1);
    Ok(())
}

#[tickwire_sim::test(seeds = 20)]
fn small_and_large_writes_keep_their_order_and_a_fast_writer_gives_way(sim: &Sim) -> Result<()> {
    let (group, listener, sim) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?, *sim);
    let mut stream = Stream::connect(&group, listener.address()).wait()?;
    let writer = group.next().spawn(async move {
        let (mut rest, other) = (pattern(PLENTY), EventLoop::current().unwrap().submit(|| ()));
        while !rest.is_empty() {
            let size = [20_000, 100_000, 3][sim.random(0..3) as usize];
            stream.write_all(&rest.split_to(rest.len().min(size))).await?;
        }
        Result::<_>::Ok(other.is_done())
    });
    listener.accept()?.expect_last(pattern(PLENTY));
    assert!(writer.wait()??);
    Ok(())
}

#[apply(on_both)]
fn a_writer_waits_for_a_peer_that_does_not_read_and_an_abandoned_write_sends_nothing() -> Result<()>
{
    let group = EventLoopGroup::new(1)?;
    let (stream, peer) = pair(&group)?;
    let (mut stream, written) = stuck(&group, stream)?;
    assert!(written < 512 << 10, "it took {written} bytes");
    let rest = group.next().spawn(async move { stream.write_all(b"the end").await });
    peer.expect_last([&pattern(written)[..], b"the end"].concat());
    Ok(rest.wait()??)
}

#[apply(on_both)]
fn a_stream_that_is_not_read_holds_its_peer_up_and_then_loses_nothing() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    let sent = peer.send_until_stuck(&pattern(PLENTY))?;
    assert!(sent < 512 << 10, "it took {sent} bytes");
    peer.finish()?;
    assert!(read_to_end(&mut stream)? == pattern(sent));
    Ok(())
}

#[apply(on_both)]
fn reading_goes_on_while_writing_is_stuck() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (stream, peer) = pair(&group)?;
    let (mut stream, _) = stuck(&group, stream)?;
    let reader = thread::spawn(move || read_to_end(&mut stream));
    peer.send(pattern(600_000))?;
    peer.finish()?;
    assert!(reader.join().unwrap()? == pattern(600_000));
    Ok(())
}

#[apply(on_both)]
fn an_abandoned_read_loses_nothing_and_the_next_reader_is_woken() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    assert!(stream.read(&mut [0; 8]).now_or_never().is_none());
    let reader = thread::spawn(move || read_to_end(&mut stream));
    peer.send("late")?;
    peer.finish()?;
    assert_eq!(reader.join().unwrap()?, b"late");
    Ok(())
}

#[apply(on_both)]
fn a_flush_waits_for_the_kernel_even_after_one_was_abandoned() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    block_on(stream.write_all(b"first"))?;
    let _ = stream.flush().now_or_never();
    let (mut stream, written) = stuck(&group, stream)?;
    let (waited, mut stream) =
        group.next().spawn(async { (timeout(ms(20), stream.flush()).await, stream) }).wait()?;
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::TimedOut);
    let flusher = thread::spawn(move || Ok(block_on(stream.flush())?));
    peer.expect_last([b"first", &pattern(written)[..]].concat());
    flusher.join().unwrap()
}

#[apply(on_both)]
fn after_closing_it_can_still_read_but_not_write() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    block_on(stream.write_all(b"question"))?;
    block_on(stream.close())?;
    block_on(stream.close())?;
    peer.expect_last("question");
    assert_eq!(block_on(stream.write(b"more")).unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    peer.send("answer")?;
    drop(peer);
    // The socket is gone before the application reads.
    stream.channel().closed().wait()?;
    assert_eq!(read_to_end(&mut stream)?, b"answer");
    assert_eq!(read_to_end(&mut stream)?, b"");
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn after_the_peers_end_it_can_write_for_as_long_as_it_likes() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    peer.finish()?;
    assert_eq!(read_to_end(&mut stream)?, b"");
    thread::sleep(secs(3600));
    block_on(stream.write_all(b"answer"))?;
    drop(stream);
    peer.expect_last("answer");
    Ok(())
}

#[apply(on_both)]
fn a_drop_sends_what_was_written_in_spite_of_unread_input() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (stream, peer) = pair(&group)?;
    peer.send_until_stuck(&pattern(PLENTY))?;
    let (stream, written) = stuck(&group, stream)?;
    drop(stream);
    peer.expect_last(pattern(written));
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_drop_gives_up_on_a_peer_that_never_reads(sim: &Sim) -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (stream, peer) = pair(&group)?;
    let (closed, start) = (stuck(&group, stream)?.0.channel().closed(), sim.elapsed());
    assert!(closed.wait().unwrap_err().to_string().contains("(drain_timeout)"));
    assert_eq!((sim.elapsed() - start).as_secs(), 30);
    peer.expect_reset();
    Ok(())
}

#[tickwire_sim::test(seeds = 10)]
fn a_write_to_a_peer_that_never_reads_fails_at_the_stall_timeout() -> Result<()> {
    let (group, listener) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?);
    let limits = ChannelLimits { stall_timeout: secs(5), ..ChannelLimits::default() };
    let client = Client::builder(&group).limits(limits);
    let mut stream =
        Stream::connect_with(&client, group.next(), listener.address(), |p| p).wait()?;
    let error = block_on(stream.write_all(&pattern(2 * PLENTY))).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    assert!(error.to_string().contains("(stall_timeout)"), "{error}");
    Ok(())
}

#[apply(on_both)]
fn a_reset_is_an_error_for_reads_writes_and_flushes_and_never_the_end() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (stream, peer) = pair(&group)?;
    peer.send("last words")?;
    let (mut stream, _) = stuck(&group, stream)?;
    assert_eq!(block_on(stream.fill_buf())?.first(), Some(&b'l'));
    peer.reset()?;
    let mut heard = Vec::new();
    let errors = [
        block_on(stream.flush()),
        block_on(stream.flush()),
        block_on(stream.write_all(b"more")),
        block_on(stream.close()),
        block_on(stream.read_to_end(&mut heard)).map(drop),
    ];
    assert_eq!(errors.map(|it| it.unwrap_err().kind()), [io::ErrorKind::ConnectionReset; 5]);
    assert_eq!(heard, b"last words");
    Ok(())
}

#[apply(on_both)]
fn an_abort_through_its_channel_wakes_a_reader() -> Result<()> {
    let group = EventLoopGroup::new(1)?;
    let (mut stream, peer) = pair(&group)?;
    let channel = stream.channel().clone();
    let reader = thread::spawn(move || read_to_end(&mut stream));
    channel.abort().wait()?;
    let error = reader.join().unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Closed);
    assert!(error.to_string().ends_with("was aborted"), "{error}");
    peer.expect_reset();
    Ok(())
}

#[apply(on_both)]
fn an_error_of_a_stage_below_reaches_the_reader_after_the_bytes_before_it() -> Result<()> {
    let (group, listener) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?);
    let connect =
        Stream::connect_with(&Client::builder(&group), group.next(), listener.address(), |p| {
            p.on_read(|ctx, _| {
                ctx.forward(Bytes::new());
                ctx.forward("fine".into());
                Err(Error::new(ErrorKind::CorruptFrame, "not fine"))
            })
        });
    let (mut stream, peer, mut heard) = (connect.wait()?, listener.accept()?, Vec::new());
    peer.send("x")?;
    let error = Error::from(block_on(stream.read_to_end(&mut heard)).unwrap_err());
    assert_eq!(
        (&heard[..], error),
        (&b"fine"[..], Error::new(ErrorKind::CorruptFrame, "not fine"))
    );
    Ok(())
}

#[apply(on_both)]
fn a_connect_fails_with_its_cause_and_a_stream_that_nobody_takes_is_closed() -> Result<()> {
    let (group, listener) = (EventLoopGroup::new(1)?, PeerListener::bind(LOOPBACK)?);
    let error = Stream::connect(&group, "no port").wait().unwrap_err();
    assert!(error.to_string().contains("it has no port"), "{error}");
    drop(Stream::connect(&group, listener.address()));
    listener.accept()?.expect_last("");
    Ok(())
}

#[tickwire_sim::test]
fn under_chaos_an_echo_is_whole_or_an_error(sim: &Sim) -> Result<()> {
    sim.host("server", || echo_server(&EventLoopGroup::new(2)?, "0.0.0.0:7000")?.closed().wait());
    let client = sim.client("client", || {
        let group = EventLoopGroup::new(2)?;
        loop {
            let connect = Stream::connect(&group, "server:7000");
            let attempt = async { round_trip(connect.await?, pattern(200_000)).await };
            match group.next().spawn(timeout(secs(600), attempt)).wait()?.flatten() {
                Ok(()) => return Ok(()),
                Err(_) => thread::sleep(secs(1)),
            }
        }
    });
    // A kill would look like an early end of the stream.
    sim.chaos(Chaos::default().on(Family::PowerCut, ["server"]).calm_after(secs(30)));
    client.wait()
}
