//! The I/O traits of `futures-io`, and of tokio.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::Stream;

impl Stream {
    /// Hands `fill` up to `room` bytes, and returns their number.
    #[inline]
    fn poll_copy(
        &mut self,
        context: &Context<'_>,
        room: usize,
        fill: impl FnOnce(&[u8]),
    ) -> Poll<Result<usize>> {
        if room == 0 {
            return Poll::Ready(Ok(0));
        }
        let input = ready!(self.poll_input(context))?;
        let count = input.len().min(room);
        fill(&input[..count]);
        self.consume_input(count);
        Poll::Ready(Ok(count))
    }
}

/// The methods that the two families of traits have in common.
macro_rules! shared_methods {
    (buffered) => {
        #[inline]
        fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<&[u8]>> {
            self.get_mut().poll_input(cx)
        }

        #[inline]
        fn consume(self: Pin<&mut Self>, count: usize) {
            self.get_mut().consume_input(count);
        }
    };
    (write, $close:ident) => {
        #[inline]
        fn poll_write(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<Result<usize>> {
            self.get_mut().poll_output(cx, &[IoSlice::new(bytes)])
        }

        #[inline]
        fn poll_write_vectored(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            parts: &[IoSlice<'_>],
        ) -> Poll<Result<usize>> {
            self.get_mut().poll_output(cx, parts)
        }

        fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
            self.get_mut().poll_flushed(cx)
        }

        fn $close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
            self.get_mut().poll_closed(cx)
        }
    };
}

impl futures_io::AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Result<usize>> {
        self.get_mut()
            .poll_copy(cx, buffer.len(), |bytes| buffer[..bytes.len()].copy_from_slice(bytes))
    }
}

impl futures_io::AsyncBufRead for Stream {
    shared_methods!(buffered);
}

impl futures_io::AsyncWrite for Stream {
    shared_methods!(write, poll_close);
}

#[cfg(feature = "tokio")]
impl tokio::io::AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut tokio::io::ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        self.get_mut()
            .poll_copy(cx, buffer.remaining(), |bytes| buffer.put_slice(bytes))
            .map_ok(drop)
    }
}

#[cfg(feature = "tokio")]
impl tokio::io::AsyncBufRead for Stream {
    shared_methods!(buffered);
}

#[cfg(feature = "tokio")]
impl tokio::io::AsyncWrite for Stream {
    shared_methods!(write, poll_shutdown);

    fn is_write_vectored(&self) -> bool {
        true
    }
}
