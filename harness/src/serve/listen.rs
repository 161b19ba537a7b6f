//! Accepting connections, and ending those that are idle or are told to stop.

use super::{flow::Flow, log::Throttle, socket::Socket};
use anyhow::{Context, Result};
use axum::{BoxError, body::Bytes};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    time::sleep,
};
use tower::{Service, ServiceExt};

/// What a listener can serve.
pub(super) trait App:
    Service<Request<Incoming>, Response = Response<Self::Body>, Error = Infallible, Future: Send>
    + Clone
    + Send
    + Sync
    + 'static
{
    type Body: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static;
}

impl<S, B> App for S
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
    S: Clone + Send + Sync + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Body = B;
}

pub(super) struct Listener {
    socket: TcpListener,
    timeout: Duration,
}

impl Listener {
    /// A bare port, or `:port`, is on loopback.
    pub(super) async fn bind(flag: &str, address: &str, timeout: Duration) -> Result<Listener> {
        let socket = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => TcpListener::bind(("127.0.0.1", port)).await,
            Err(_) => TcpListener::bind(address).await,
        };
        let socket = socket.with_context(|| format!("{flag}: cannot listen on {address}"))?;
        Ok(Listener { socket, timeout })
    }

    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Each connection holds a clone of `stopping`, so its sender can wait for the last.
    pub(super) async fn serve(self, app: impl App, mut stopping: watch::Receiver<()>) {
        let failures = Throttle::default();
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                _ = stopping.changed() => return,
            };
            match accepted {
                Ok((stream, peer)) => {
                    let (app, stopping) = (app.clone(), stopping.clone());
                    tokio::spawn(converse(stream, peer, app, self.timeout, stopping));
                }
                Err(error) => {
                    // Mostly the process is out of files, until some connection ends.
                    failures.warn(|| format!("cannot accept a connection: {error}"));
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }
}

async fn converse(
    stream: TcpStream,
    peer: SocketAddr,
    app: impl App,
    timeout: Duration,
    mut stopping: watch::Receiver<()>,
) {
    // Relaxed: only this task touches it.
    let was_used = AtomicBool::new(false);
    let flow = Arc::new(Flow::default());
    let service = service_fn(|mut request: Request<Incoming>| {
        was_used.store(true, Relaxed);
        request.extensions_mut().insert(peer);
        let (app, flow) = (app.clone(), flow.clone());
        async move {
            let unanswered = flow.begin(request.version());
            let Ok(response) = app.oneshot(request).await;
            drop(unanswered);
            Ok::<_, Infallible>(response.map(|body| body.inspect_frame(move |_| flow.moved())))
        }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    (builder.http1().timer(TokioTimer::new())).header_read_timeout(timeout);
    (builder.http2().timer(TokioTimer::new()))
        .keep_alive_interval(timeout)
        .keep_alive_timeout(timeout);
    let socket = TokioIo::new(Socket::new(stream, timeout));
    let mut connection = pin!(builder.serve_connection_with_upgrades(socket, service));
    // hyper's own timeout covers neither the bytes that tell the HTTP version, nor HTTP/2.
    let idle = async {
        sleep(timeout).await;
        while was_used.swap(false, Relaxed) {
            sleep(timeout).await;
        }
    };
    tokio::select! {
        // An error here is the client's to report.
        _ = &mut connection => return,
        () = idle => {}
        _ = stopping.changed() => {}
    }
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        _ = connection => {}
        () = flow.stuck(timeout) => {}
    }
}
