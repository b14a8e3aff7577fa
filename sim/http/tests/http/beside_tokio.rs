//! Promises, channels, streams and groups, used from inside a tokio program.

use tickwire::bytes::Bytes;
use tickwire::stream::{Listener, Stream};
use tickwire::{Client, ErrorKind, EventLoopGroup, Result};
use tickwire_http_tests::service::GREETING;
use tickwire_http_tests::{Protocol, fetch, serve_example};
use tickwire_hyper::Connector;
use tickwire_suite::{LOOPBACK, PATIENCE, Peer, PeerListener, ms, pattern, secs};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Builder;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// Runs a test as a task of each kind of runtime.
fn on_tokio<F: Future<Output = Result<()>> + Send + 'static>(test: impl Fn() -> F) {
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = builder.enable_all().build().unwrap();
        // In a task of its own, so that the timeout's wake-up cannot stand in for a lost one.
        let task = runtime.spawn(test());
        runtime.block_on(async { timeout(PATIENCE, task).await }).unwrap().unwrap().unwrap();
    }
}

#[test]
fn each_side_can_await_the_other() {
    on_tokio(async || {
        let group = EventLoopGroup::new(1)?;
        assert_eq!(group.next().schedule(ms(2), || 6).map(|n| n * 7).await?, 42);
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let task = tokio::spawn(async { tokio::time::sleep(ms(2)).await });
        let heard = group.next().spawn(async { (task.await.is_ok(), receiver.await) });
        sender.send("from tokio").unwrap();
        assert_eq!(heard.await?, (true, Ok("from tokio")));
        Ok(())
    });
}

#[test]
fn a_dropped_promise_goes_on_unless_it_is_to_be_cancelled_on_drop() {
    on_tokio(async || {
        let group = EventLoopGroup::new(1)?;
        let ((completer, promise), timer) =
            (group.next().promise(), group.next().schedule(secs(3600), || ()));
        assert!(timeout(ms(2), promise.clone()).await.is_err());
        assert!(completer.succeed(1));
        assert_eq!(promise.await?, 1);

        let task = tokio::spawn(timer.clone().cancel_on_drop());
        task.abort();
        assert_eq!(timer.await.unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(group.next().submit(|| 2).cancel_on_drop().await?, 2);
        Ok(())
    });
}

#[test]
fn a_producer_that_awaits_writable_keeps_the_queue_short() {
    on_tokio(async || {
        let group = EventLoopGroup::new(1)?;
        let listener = PeerListener::bind_with(LOOPBACK, &Peer::small_buffers())?;
        let client = Client::builder(&group).options(Peer::small_buffers()).pipeline(|p| p);
        let channel = client.connect(listener.address()).await?;
        let reader =
            spawn_blocking(move || listener.accept().unwrap().expect_last(pattern(2 << 20)));
        for piece in pattern(2 << 20).chunks(10_000) {
            channel.writable().await?;
            channel.send(Bytes::copy_from_slice(piece))?;
            assert!(channel.pending_bytes() < 128 << 10);
        }
        channel.close().await?;
        assert_eq!(channel.writable().await.unwrap_err().kind(), ErrorKind::Closed);
        reader.await.unwrap();
        Ok(())
    });
}

#[test]
fn a_group_that_is_dropped_in_a_task_first_sends_what_it_owes() {
    on_tokio(async || {
        let (group, listener) = (EventLoopGroup::new(2)?, PeerListener::bind(LOOPBACK)?);
        let channel = Client::builder(&group).pipeline(|p| p).connect(listener.address()).await?;
        let reader =
            spawn_blocking(move || listener.accept().unwrap().expect_last(pattern(1 << 20)));
        channel.send(pattern(1 << 20))?;
        let (terminated, timer) = (group.terminated(), group.next().schedule(secs(3600), || ()));
        drop(group);
        assert!(terminated.is_success());
        assert_eq!(timer.await.unwrap_err().kind(), ErrorKind::Shutdown);
        reader.await.unwrap();
        Ok(())
    });
}

#[test]
fn streams_have_tokios_traits_and_an_awaited_shutdown_lets_tasks_finish_with_them() {
    on_tokio(async || {
        let group = EventLoopGroup::new(2)?;
        let mut listener = Listener::bind(&group, LOOPBACK).await?;
        let stream = Stream::connect(&group, listener.local_addr()).await?;
        let (mut input, mut output) = tokio::io::split(listener.accept().await?);
        tokio::spawn(async move { tokio::io::copy(&mut input, &mut output).await });
        let ((mut reader, mut writer), mut echoed) = (tokio::io::split(stream), vec![0; 1 << 20]);
        let sent = tokio::spawn(async move { writer.write_all(&pattern(1 << 20)).await });
        reader.read_exact(&mut echoed).await?;
        assert!(echoed == pattern(1 << 20));
        sent.await.unwrap()?;
        tokio::spawn(async move { reader.read_u8().await });
        group.shutdown().await
    });
}

#[test]
fn hypers_client_on_our_loops_can_be_awaited() {
    on_tokio(async || {
        let group = EventLoopGroup::new(1)?;
        let uri = format!("http://{}/", serve_example(&group, LOOPBACK)?.local_addr());
        for protocol in Protocol::ALL {
            let client = protocol.client(Connector::new(&group));
            assert_eq!(fetch(&client, &uri, None).await?.body(), GREETING);
        }
        Ok(())
    });
}
