//! One HTTP/2 connection, whose answers are read only when a test asks.

use super::PATIENCE;
use axum::body::Body;
use http::{Request, Response, request::Builder};
use http_body_util::BodyExt;
use hyper::{body::Incoming, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use std::net::SocketAddr;
use tokio::{net::TcpStream, runtime::Handle, task::JoinHandle, time::timeout};

pub struct Http2 {
    sender: http2::SendRequest<Body>,
    runtime: Handle,
}

impl Http2 {
    pub fn open(runtime: &Handle, server: SocketAddr) -> Http2 {
        let sender = runtime.block_on(async {
            let stream = TcpStream::connect(server).await.unwrap();
            stream.set_nodelay(true).unwrap();
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder
                .max_header_list_size(1 << 20)
                .initial_stream_window_size(1 << 16);
            let builder = builder.initial_connection_window_size(1 << 30);
            let (sender, connection) = builder.handshake(TokioIo::new(stream)).await.unwrap();
            tokio::spawn(connection);
            sender
        });
        let runtime = runtime.clone();
        Http2 { sender, runtime }
    }

    /// A request with the key `k1`.
    pub fn request(method: &str, path: &str) -> Builder {
        let request = Request::builder().method(method);
        (request.uri(format!("http://api.example{path}"))).header("x-api-key", "k1")
    }

    pub fn start(
        &mut self,
        request: Builder,
        body: Body,
    ) -> JoinHandle<hyper::Result<Response<Incoming>>> {
        self.runtime
            .spawn(self.sender.send_request(request.body(body).unwrap()))
    }

    #[track_caller]
    pub fn ask(&mut self, request: Builder) -> Response<Incoming> {
        let answer = self.start(request, Body::empty());
        let answer = self
            .runtime
            .block_on(async { timeout(PATIENCE, answer).await });
        answer.unwrap().unwrap().unwrap()
    }

    #[track_caller]
    pub fn json(&mut self, request: Builder) -> Value {
        let body = self.ask(request).collect();
        serde_json::from_slice(&self.runtime.block_on(body).unwrap().to_bytes()).unwrap()
    }
}
