//! A client's connection, which gives up on a client that does not read, and closes gently.

use super::stall::Stall;
use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

/// A closing connection is drained until it has been quiet for this long, or for at most
/// [`LONGEST_DRAIN`]. Unread bytes would reset it, and a client that is still uploading would
/// lose the 413 or 429 that it was sent.
const QUIET: Duration = Duration::from_millis(500);
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

pub(super) struct Socket {
    stream: TcpStream,
    writing: Stall,
    draining: Option<(Instant, Stall)>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, timeout: Duration) -> Socket {
        // It fails only on a connection that is already gone.
        let _ = stream.set_nodelay(true);
        Socket {
            stream,
            writing: Stall::new(timeout),
            draining: None,
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.writing.watch(cx, written).map(Result::flatten)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Socket {
            stream, draining, ..
        } = self.get_mut();
        if draining.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        }
        let (began, quiet) = draining.get_or_insert_with(|| (Instant::now(), Stall::new(QUIET)));
        let mut bytes = [0; 16 << 10];
        while began.elapsed() < LONGEST_DRAIN {
            let mut buffer = ReadBuf::new(&mut bytes);
            let read = Pin::new(&mut *stream).poll_read(cx, &mut buffer);
            if ready!(quiet.watch(cx, read)).flatten().is_err() || buffer.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
