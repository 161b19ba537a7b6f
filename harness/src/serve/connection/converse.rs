//! One client's connection, from its first byte to its last.
//!
//! hyper's buffers are too large for ten thousand connections to keep. So an HTTP/1 connection
//! has them only under a lease, and between requests it rests as a bare socket.

use super::{
    Activity, Capacity, Lease, MAX_HEAD_BYTES, MAX_HEADERS, Receiving, Socket,
    activity::Sending,
    watch::{TICK, Watch},
    weight,
};
use axum::{
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use http::{HeaderValue, Request, StatusCode, header::CONNECTION};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use std::{
    convert::Infallible, future::poll_fn, net::SocketAddr, pin::Pin, sync::Arc, task::Poll,
    time::Duration,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep_until, timeout, timeout_at},
};

/// How HTTP/2 begins, and no request of HTTP/1.
const HTTP2: &[u8] = b"PRI ";
/// A closing connection is drained until it has been quiet for a tick, or for this long. Unread
/// bytes would reset it, and a client that is still uploading would lose its 413 or 429.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);
const BUSY: &str = "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\
                    content-type: application/json\r\ncontent-length: 53\r\n\r\n\
                    {\"error\":\"overloaded\",\"message\":\"the server is full\"}";

/// What a listener serves. The peer's `SocketAddr` is among the request's extensions.
pub(in crate::serve) trait App: Send + Sync + 'static {
    fn answer(&'static self, request: Request<Receiving>) -> impl Future<Output = Response> + Send;
}

pub(super) struct Conversation<A: 'static> {
    pub(super) peer: SocketAddr,
    pub(super) app: &'static A,
    pub(super) capacity: &'static Capacity,
    pub(super) stopping: watch::Receiver<()>,
}

/// An HTTP/1 connection without buffers.
pub(super) struct Resting {
    stream: TcpStream,
    /// The beginning of its next head.
    head: Bytes,
    /// When that must be whole.
    deadline: Instant,
    _lease: Option<Lease>,
}

pub(super) enum Next {
    Rest(Resting),
    Drain(TcpStream),
    End,
}

impl<A: App> Conversation<A> {
    /// The parts that need buffers are boxed, so that a resting connection stays small.
    pub(super) async fn hold(mut self, stream: std::net::TcpStream, has_seat: bool) {
        let Ok(mut stream) = TcpStream::from_std(stream) else {
            return;
        };
        if !has_seat {
            // Nothing bounds the number of these, so they do not linger.
            let _ = stream.try_read(&mut [0; 4 << 10]);
            let _ = timeout(TICK, stream.write_all(BUSY.as_bytes())).await;
            return;
        }
        // It fails only on a connection that is already gone.
        let _ = stream.set_nodelay(true);
        let deadline = Instant::now() + self.capacity.timeout;
        let mut first = [0; HTTP2.len()];
        if !self.rest(stream.read_exact(&mut first), deadline).await {
            return;
        }
        let head = Bytes::copy_from_slice(&first);
        let mut next = match first == HTTP2 {
            true => Box::pin(self.speak_http2(stream, head)).await,
            false => {
                self.speak_http1(Resting {
                    stream,
                    head,
                    deadline,
                    _lease: None,
                })
                .await
            }
        };
        loop {
            next = match next {
                Next::Rest(resting)
                    if self.rest(resting.stream.readable(), resting.deadline).await =>
                {
                    self.speak_http1(resting).await
                }
                Next::Drain(stream) => return drain(stream).await,
                _ => return,
            };
        }
    }

    /// Whether the client sent something before the connection had to close.
    async fn rest<T>(
        &mut self,
        sent: impl Future<Output = std::io::Result<T>>,
        deadline: Instant,
    ) -> bool {
        tokio::select! {
            biased;
            sent = sent => sent.is_ok() && Instant::now() < deadline,
            () = sleep_until(deadline) => false,
            () = self.capacity.crowded.notified() => false,
            _ = self.stopping.changed() => false,
        }
    }

    async fn speak_http1(&self, mut resting: Resting) -> Next {
        let capacity = self.capacity;
        let kib = weight::CLIENT + capacity.upstream_weight;
        let Some(_lease) = capacity.memory.wait_for(kib).await else {
            capacity.count_shed("--max-memory");
            let _ = timeout(TICK, resting.stream.write_all(BUSY.as_bytes())).await;
            return Next::Drain(resting.stream);
        };
        Box::pin(self.speak_http1_with_buffers(resting)).await
    }

    async fn speak_http1_with_buffers(&self, resting: Resting) -> Next {
        let Capacity {
            memory, timeout, ..
        } = *self.capacity;
        let (activity, mut deadline) = (Activity::new(true), resting.deadline);
        let socket = Socket::to_client(
            resting.stream,
            resting.head,
            activity.clone(),
            memory,
            timeout,
        );
        let mut connection = http1::Builder::new()
            .half_close(true)
            .max_buf_size(MAX_HEAD_BYTES)
            .max_headers(MAX_HEADERS)
            .header_read_timeout(None)
            .serve_connection(
                TokioIo::new(socket.noticing_hang_ups()),
                service_fn(|request| self.answer(&activity, request)),
            )
            .with_upgrades();
        let mut watch = Watch::new(self.capacity, &activity);
        let has_ended = loop {
            // An error here is the client's to report.
            let step = poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
                Poll::Ready(_) => Poll::Ready(Some(true)),
                _ if activity.is_between_requests() && memory.is_tight() => {
                    Poll::Ready(Some(false))
                }
                _ => watch.ticks.poll_tick(cx).map(|_| None),
            });
            let step = step.await;
            let was_used = activity.was_used.set(!activity.is_idle());
            if was_used {
                deadline = Instant::now() + timeout;
            }
            match step {
                Some(has_ended) => break has_ended,
                None if !was_used && activity.is_between_requests() => break false,
                None if Instant::now() >= deadline && !activity.is_blocked.get() => {
                    return Next::End;
                }
                None if watch.must_close() => return Next::End,
                None if self.is_stopping() => Pin::new(&mut connection).graceful_shutdown(),
                None => {}
            }
        };
        let Some(parts) = connection.into_parts() else {
            // It has become a WebSocket.
            activity.is_http1.set(false);
            return Next::End;
        };
        let stream = parts.io.into_inner().into_stream();
        if has_ended {
            return Next::Drain(stream);
        }
        let lease = match parts.read_buf.len().div_ceil(1 << 10) as u32 {
            small @ ..=2 => self.capacity.heads.take(small),
            large => self.capacity.heads.take_spare(large),
        };
        if lease.is_none() && !parts.read_buf.is_empty() {
            self.capacity.count_shed("--max-memory");
            return Next::End;
        }
        // A copy, since the original keeps hyper's whole buffer.
        let head = Bytes::copy_from_slice(&parts.read_buf);
        Next::Rest(Resting {
            stream,
            head,
            deadline,
            _lease: lease,
        })
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.has_changed().unwrap_or(true)
    }

    fn answer(
        &self,
        activity: &Arc<Activity>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<Sending<Body>>, Infallible>> + Send + use<A> {
        let lease = self.capacity.lease_for(request.headers());
        let (mut head, body) = request.into_parts();
        let (body, unanswered) = activity.begin(body);
        head.extensions.insert(self.peer);
        let (app, capacity) = (self.app, self.capacity);
        async move {
            let (mut response, lease) = match lease {
                Ok(lease) => (app.answer(Request::from_parts(head, body)).await, lease),
                Err(failure) => (failure.into_response(), None),
            };
            if capacity.is_draining() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
                (response.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok(response.map(|body| unanswered.answer(body, lease)))
        }
    }
}

async fn drain(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let end = Instant::now() + LONGEST_DRAIN;
    while let Ok(Ok(())) = timeout_at(end.min(Instant::now() + TICK), stream.readable()).await {
        // A statement of its own keeps the buffer out of every connection's task.
        let read = stream.try_read(&mut [0; 16 << 10]);
        match read {
            Ok(1..) if Instant::now() < end => tokio::task::consume_budget().await,
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}
