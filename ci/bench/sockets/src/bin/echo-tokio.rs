//! Echo servers on tokio's single-threaded runtime, one task for each connection.

use std::{
    cell::RefCell,
    io::{self, ErrorKind},
    net::SocketAddr,
};

use bytes::BytesMut;
use clap::{Parser, ValueEnum};
use futures_util::{FutureExt, SinkExt, StreamExt, TryStreamExt};
use sockets::{MAX_FRAME, READ_SIZE};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::codec::{Decoder, Encoder, Framed, LengthDelimitedCodec};

#[derive(Parser)]
struct Args {
    address: SocketAddr,
    #[arg(long)]
    mode: Mode,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Bytes, with a buffer for each connection.
    Bytes,
    /// Bytes, with one buffer for all connections.
    SharedBuffer,
    /// Frames, with `LengthDelimitedCodec` driven by hand.
    Frames,
    /// Frames, with `Framed`.
    Framed,
}

fn main() -> io::Result<()> {
    let Args { address, mode } = Args::parse();
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::from_std(sockets::listen(address)?)?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            // Spawned apart, so that a task is only as large as its own mode needs.
            match mode {
                Mode::Bytes => tokio::spawn(bytes(stream)),
                Mode::SharedBuffer => tokio::spawn(shared_buffer(stream)),
                Mode::Frames => tokio::spawn(frames(stream)),
                Mode::Framed => tokio::spawn(framed(stream)),
            };
        }
    })
}

async fn bytes(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(READ_SIZE);
    while stream.read_buf(&mut buffer).await? > 0 {
        stream.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}

async fn shared_buffer(mut stream: TcpStream) -> io::Result<()> {
    thread_local! {
        static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]);
    }
    loop {
        // Unlike `readable`, this keeps no waiter inside the task.
        std::future::poll_fn(|cx| stream.poll_read_ready(cx)).await?;
        let unsent = BUFFER.with_borrow_mut(|buffer| {
            let count = match stream.try_read(buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Vec::new()),
                other => other?,
            };
            // A lasting failure comes up again in `write_all`.
            let sent = stream.try_write(&buffer[..count]).unwrap_or(0);
            io::Result::Ok(buffer[sent..count].to_vec())
        })?;
        stream.write_all(&unsent).await?;
    }
}

async fn frames(mut stream: TcpStream) -> io::Result<()> {
    let mut codec = codec();
    let mut input = BytesMut::with_capacity(READ_SIZE);
    let mut output = BytesMut::with_capacity(READ_SIZE);
    while stream.read_buf(&mut input).await? > 0 {
        while let Some(frame) = codec.decode(&mut input)? {
            codec.encode(frame.freeze(), &mut output)?;
        }
        stream.write_all(&output).await?;
        output.clear();
        // With every frame dropped, this rewinds to the start of the buffer, which is still in cache.
        input.reserve(READ_SIZE);
    }
    Ok(())
}

async fn framed(stream: TcpStream) -> io::Result<()> {
    let mut framed = Framed::with_capacity(stream, codec(), READ_SIZE);
    // Flushing only when no frame is ready makes one write for each batch.
    while let Some(first) = framed.try_next().await? {
        framed.feed(first.freeze()).await?;
        while let Some(Some(frame)) = framed.next().now_or_never() {
            framed.feed(frame?.freeze()).await?;
        }
        SinkExt::<bytes::Bytes>::flush(&mut framed).await?;
    }
    Ok(())
}

fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME).new_codec()
}
