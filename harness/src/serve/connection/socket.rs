//! A connection as hyper sees it. It lets hyper's buffers grow only under a lease, and gives up
//! on a peer that does not read.

use super::{Activity, Lease, Memory, Stall, frames::Frames, weight};
use axum::body::Bytes;
use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

/// hyper's first buffer. It doubles whenever a read fills it.
const FIRST_BUFFER: usize = 8 << 10;
/// hyper takes in every HTTP/2 request that it can read before it hands one over, so reading
/// pauses after this much.
const HTTP2_TURN: usize = 16 << 10;
/// How long the upstream's answer may take to be read once it has stopped taking the request.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub(in crate::serve) struct Socket<S> {
    stream: S,
    /// Read before hyper began.
    unread: Bytes,
    activity: Arc<Activity>,
    memory: &'static Memory,
    grown: Option<Lease>,
    /// Reads are kept short, for want of memory.
    is_narrowed: bool,
    writing: Stall,
    has_written: bool,
    peer: Peer,
    /// Looks for the end of what the peer sends, and takes nothing.
    has_ended: fn(&S, &mut Context<'_>) -> bool,
}

enum Peer {
    Client { head_bytes: usize },
    Http2Client { frames: Frames, turn_bytes: usize },
    Upstream { has_hung_up: bool },
}

impl<S> Socket<S> {
    pub(in crate::serve) fn to_upstream(
        stream: S,
        activity: Arc<Activity>,
        memory: &'static Memory,
        timeout: Duration,
    ) -> Self {
        Socket {
            stream,
            unread: Bytes::new(),
            activity,
            memory,
            grown: None,
            is_narrowed: false,
            writing: Stall::new(timeout),
            has_written: false,
            peer: Peer::Upstream { has_hung_up: false },
            has_ended: |_, _| false,
        }
    }

    pub(super) fn to_client(
        stream: S,
        unread: Bytes,
        activity: Arc<Activity>,
        memory: &'static Memory,
        timeout: Duration,
    ) -> Self {
        let peer = match activity.is_http1.get() {
            true => Peer::Client { head_bytes: 0 },
            false => Peer::Http2Client {
                frames: Frames::new(),
                turn_bytes: 0,
            },
        };
        Socket {
            unread,
            peer,
            ..Socket::to_upstream(stream, activity, memory, timeout)
        }
    }

    pub(super) fn into_stream(self) -> S {
        self.stream
    }

    /// A body can do with small buffers, but a head must fit whole.
    fn make_room(&mut self, bytes: &[u8]) -> io::Result<()> {
        let read = bytes.len();
        if let Peer::Http2Client { frames, turn_bytes } = &mut self.peer {
            *turn_bytes += read;
            frames.pass(bytes);
            let lease = self.grown.take();
            if frames.is_in_long_head {
                let lease = lease.or_else(|| self.memory.take(weight::LONG_HEAD));
                self.grown = Some(lease.ok_or(io::ErrorKind::OutOfMemory)?);
            }
        }
        if !self.activity.is_http1.get() {
            return Ok(());
        }
        if let (Peer::Client { head_bytes }, None) = (&mut self.peer, &self.grown) {
            let is_head = self.activity.is_idle();
            *head_bytes = if is_head { *head_bytes + read } else { 0 };
            if *head_bytes > FIRST_BUFFER {
                let lease = self.memory.take(weight::GROWN);
                self.grown = Some(lease.ok_or(io::ErrorKind::OutOfMemory)?);
            }
        }
        if read >= FIRST_BUFFER {
            self.grown = (self.grown.take()).or_else(|| self.memory.take_spare(weight::GROWN));
            self.is_narrowed = self.grown.is_none() || !self.memory.has_spare();
        }
        Ok(())
    }

    /// An upstream may answer early, say with a 413, and hang up. hyper would report the failed
    /// write and leave the answer unread, so the failure is held back for a moment.
    fn written<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut result: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let (Poll::Ready(Err(_)), Peer::Upstream { has_hung_up }) = (&result, &mut self.peer) {
            if !std::mem::replace(has_hung_up, true) {
                self.writing = Stall::new(LAST_WORDS);
            }
            result = Poll::Pending;
        }
        if self.activity.is_blocked.set(result.is_pending()) && result.is_ready() {
            cx.waker().wake_by_ref();
        }
        self.writing.watch(cx, result).map(Result::flatten)
    }
}

impl Socket<TcpStream> {
    /// hyper does not read while it waits for an answer, so the socket has to look by itself.
    pub(super) fn noticing_hang_ups(mut self) -> Self {
        self.has_ended = |stream, cx| {
            let peeked = stream.poll_peek(cx, &mut ReadBuf::new(&mut [0]));
            matches!(peeked, Poll::Ready(Ok(0) | Err(_)))
        };
        self
    }
}

impl<S: AsyncRead + Unpin> Socket<S> {
    fn read(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if !self.unread.is_empty() {
            let length = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread.split_to(length));
            return Poll::Ready(Ok(()));
        }
        if let Peer::Http2Client { turn_bytes, .. } = &mut self.peer
            && *turn_bytes >= HTTP2_TURN
        {
            *turn_bytes = 0;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if !self.is_narrowed {
            return Pin::new(&mut self.stream).poll_read(cx, buffer);
        }
        let length = buffer.remaining().min(FIRST_BUFFER - 1);
        let mut part = ReadBuf::new(buffer.initialize_unfilled_to(length));
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut part))?;
        let read = part.filled().len();
        buffer.advance(read);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = self.read(cx, buffer);
        self.activity.is_starved.set(read.is_pending());
        ready!(read)?;
        Poll::Ready(self.make_room(&buffer.filled()[before..]))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Socket<S> {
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
        if let Peer::Client { head_bytes } = &mut self.peer {
            *head_bytes = 0;
        }
        self.has_written = true;
        let stream = Pin::new(&mut self.stream);
        let result = match slices {
            // The kernel's path for one buffer is shorter.
            [bytes] => stream.poll_write(cx, bytes),
            _ => stream.poll_write_vectored(cx, slices),
        };
        self.written(cx, result)
    }

    /// Told no at its start, HTTP/2 gathers frames of up to 1 KiB in one write, and otherwise
    /// writes each from 256 bytes on its own. It asks again for each write of a larger frame.
    fn is_write_vectored(&self) -> bool {
        self.has_written || !matches!(self.peer, Peer::Http2Client { .. })
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes each time that it is woken.
        if self.activity.ends_on_hang_up.get() && (self.has_ended)(&self.stream, cx) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let result = Pin::new(&mut self.stream).poll_flush(cx);
        self.activity.is_unflushed.set(result.is_pending());
        self.written(cx, result)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
