//! hyper's I/O traits.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_io::{AsyncBufRead, AsyncWrite};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use tickwire::stream::Stream;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A [`Stream`] as hyper reads and writes it.
///
/// hyper flushes after every message. A stream sends without being asked, and finishes sending when
/// it is dropped, so that flush does not wait here. The messages of one batch then share a system
/// call.
#[derive(Debug)]
pub struct Io {
    stream: Stream,
    /// How much of the HTTP/2 preface is held back, until the input is known to be that or not.
    preface: Option<usize>,
}

impl Io {
    /// Wraps `stream`.
    pub fn new(stream: Stream) -> Self {
        Self { stream, preface: Some(0) }
    }

    /// The stream.
    pub fn into_inner(self) -> Stream {
        self.stream
    }

    #[inline]
    fn stream(self: Pin<&mut Self>) -> Pin<&mut Stream> {
        Pin::new(&mut self.get_mut().stream)
    }

    /// `hyper-util` takes an HTTP/2 preface that comes in pieces for a bad HTTP/1 request. This
    /// waits until the rest is at hand, or the input differs, and gives the bytes that it took.
    fn poll_preface(&mut self, context: &mut Context<'_>) -> Poll<Result<&'static [u8]>> {
        while let Some(held) = self.preface {
            let input = ready!(Pin::new(&mut self.stream).poll_fill_buf(context))?;
            let count = input.len();
            if count == 0
                || held + count >= HTTP2_PREFACE.len()
                || !HTTP2_PREFACE[held..].starts_with(input)
            {
                self.preface = None;
                return Poll::Ready(Ok(&HTTP2_PREFACE[..held]));
            }
            Pin::new(&mut self.stream).consume(count);
            self.preface = Some(held + count);
        }
        Poll::Ready(Ok(&[]))
    }
}

impl Read for Io {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<Result<()>> {
        // hyper's first read has room for kilobytes.
        if self.preface.is_some() {
            buffer.put_slice(ready!(self.poll_preface(context))?);
        }
        let input = ready!(self.as_mut().stream().poll_fill_buf(context))?;
        let count = input.len().min(buffer.remaining());
        buffer.put_slice(&input[..count]);
        self.stream().consume(count);
        Poll::Ready(Ok(()))
    }
}

impl Write for Io {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        self.stream().poll_write(context, bytes)
    }

    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        self.stream().poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.stream().poll_close(context)
    }
}

impl Connection for Io {
    fn connected(&self) -> Connected {
        #[cfg(feature = "tls")]
        if let Some(session) = self.stream.channel().attribute::<tickwire::tls::Session>()
            && session.alpn() == Some(b"h2")
        {
            return Connected::new().negotiated_h2();
        }
        Connected::new()
    }
}
