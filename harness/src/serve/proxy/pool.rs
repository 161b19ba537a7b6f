//! Connections to the upstream. Each carries one request at a time, in HTTP/2 too, so that a
//! caller who stops reading holds up nobody else. Each thread keeps its own idle ones.

use super::bodies::Upload;
use crate::{
    net::{self, Connector, LONGEST_IDLE, Protocol},
    serve::connection::{
        Activity, Lease, MAX_HEAD_BYTES, MAX_HEADER_LIST, MAX_HEADERS, Memory, STREAM_SEND_BUFFER,
        STREAM_WINDOW, Socket,
    },
};
use axum::BoxError;
use http::{Request, Response, Uri};
use http_body::Body;
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};
use tower::ServiceExt;

/// So many idle connections a thread may keep without a lease.
const ALWAYS_KEPT: usize = 32;

thread_local! {
    /// By protocol, the oldest first.
    static IDLE: RefCell<[VecDeque<Idle>; 2]> = RefCell::default();
    static IS_SWEPT: Cell<bool> = const { Cell::new(false) };
}

struct Idle {
    connection: Connection,
    since: Instant,
    _lease: Option<Lease>,
}

pub(super) struct Pool {
    upstream: Uri,
    /// By protocol.
    connectors: [Connector; 2],
    /// Of one connection, in KiB.
    weight: u32,
    memory: &'static Memory,
    timeout: Duration,
}

pub(super) struct Connection {
    sender: Sender,
    activity: Arc<Activity>,
    weight: u32,
    memory: &'static Memory,
}

enum Sender {
    Http1(http1::SendRequest<Upload>),
    Http2(http2::SendRequest<Upload>),
}

impl Pool {
    pub(super) fn new(
        upstream: &Uri,
        weight: u32,
        memory: &'static Memory,
        timeout: Duration,
    ) -> anyhow::Result<Pool> {
        let connector = |protocol| net::connector(upstream, protocol);
        Ok(Pool {
            upstream: upstream.clone(),
            connectors: [connector(Protocol::Http1)?, connector(Protocol::Http2)?],
            weight,
            memory,
            timeout,
        })
    }

    /// An upstream may close an idle connection just as a request is sent on it. The request
    /// then goes out once more, on a new one, if it was not sent or is safe to repeat.
    pub(super) async fn send(
        &self,
        protocol: Protocol,
        mut request: Request<Upload>,
    ) -> Result<(Response<Incoming>, Connection), BoxError> {
        if let Some(mut connection) = take_idle(protocol) {
            let copy = copy_if_safe(&request);
            let mut failure = match connection.send(request).await {
                Ok(response) => return Ok((response, connection)),
                Err(failure) => failure,
            };
            let copy = copy.filter(|_| !failure.error().is_parse());
            request = (failure.take_message().or(copy)).ok_or_else(|| failure.into_error())?;
        }
        let mut connection = Box::pin(self.connect(protocol)).await?;
        let response = connection.send(request).await;
        Ok((response.map_err(TrySendError::into_error)?, connection))
    }

    /// A connection's own errors reach its request.
    async fn connect(&self, protocol: Protocol) -> Result<Connection, BoxError> {
        let connector = self.connectors[protocol as usize].clone();
        let stream = TokioIo::new(connector.oneshot(self.upstream.clone()).await?);
        let activity = Activity::new(protocol == Protocol::Http1);
        let socket = Socket::to_upstream(stream, activity.clone(), self.memory, self.timeout);
        let sender = if protocol == Protocol::Http1 {
            let (sender, connection) = http1::Builder::new()
                .max_buf_size(MAX_HEAD_BYTES)
                .max_headers(MAX_HEADERS)
                .handshake(TokioIo::new(socket))
                .await?;
            tokio::spawn(connection.with_upgrades());
            Sender::Http1(sender)
        } else {
            let (sender, connection) = http2::Builder::new(TokioExecutor::new())
                .max_header_list_size(MAX_HEADER_LIST)
                .initial_stream_window_size(STREAM_WINDOW)
                .max_send_buf_size(STREAM_SEND_BUFFER)
                .handshake(TokioIo::new(socket))
                .await?;
            tokio::spawn(connection);
            Sender::Http2(sender)
        };
        Ok(Connection {
            sender,
            activity,
            weight: self.weight,
            memory: self.memory,
        })
    }
}

impl Connection {
    async fn send(
        &mut self,
        mut request: Request<Upload>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        if !request.body().is_end_stream() {
            request.body_mut().underway = Some(self.activity.underway());
        }
        match &mut self.sender {
            Sender::Http1(sender) => sender.try_send_request(request).await,
            Sender::Http2(sender) => Box::pin(sender.try_send_request(request)).await,
        }
    }

    fn is_ready(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(sender) => sender.is_ready(),
        }
    }

    /// Its answer has ended. It is kept, unless the request's body is still on its way.
    pub(super) fn release(self) {
        if !self.activity.is_idle() {
            return;
        }
        let protocol = match self.sender {
            Sender::Http1(_) => Protocol::Http1,
            Sender::Http2(_) => Protocol::Http2,
        };
        IDLE.with_borrow_mut(|idle| {
            let idle = &mut idle[protocol as usize];
            let needs_lease = idle.len() >= ALWAYS_KEPT;
            let lease = needs_lease
                .then(|| self.memory.take_spare(self.weight))
                .flatten();
            if lease.is_some() || !needs_lease {
                idle.push_back(Idle {
                    connection: self,
                    since: Instant::now(),
                    _lease: lease,
                });
            }
        });
        if !IS_SWEPT.replace(true) {
            tokio::spawn(sweep());
        }
    }
}

/// The one used last, so that those of a burst grow old.
fn take_idle(protocol: Protocol) -> Option<Connection> {
    IDLE.with_borrow_mut(|idle| {
        let newest_first = std::iter::from_fn(|| idle[protocol as usize].pop_back());
        newest_first
            .map(|idle| idle.connection)
            .find(Connection::is_ready)
    })
}

async fn sweep() {
    const PAUSE: Duration = Duration::from_millis(250);
    loop {
        tokio::time::sleep(PAUSE).await;
        IDLE.with_borrow_mut(|idle| {
            for idle in idle {
                idle.retain(|idle| idle.since.elapsed() < LONGEST_IDLE - PAUSE);
            }
        });
    }
}

fn copy_if_safe(request: &Request<Upload>) -> Option<Request<Upload>> {
    (request.method().is_safe() && request.body().is_end_stream()).then(|| {
        let mut copy = Request::new(Upload::default());
        *copy.method_mut() = request.method().clone();
        *copy.uri_mut() = request.uri().clone();
        *copy.version_mut() = request.version();
        *copy.headers_mut() = request.headers().clone();
        copy
    })
}
