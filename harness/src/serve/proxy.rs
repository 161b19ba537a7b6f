//! Passing a request to the upstream, and its answer back.

use super::{
    answer::Failure,
    hop,
    log::Throttle,
    stall::{Download, Stall, Turn, Upload},
};
use crate::net::{self, Client, Protocol, causes};
use axum::body::Body;
use http::{
    HeaderValue, Method, Request, Response, StatusCode, Uri, Version,
    header::{
        CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, EXPECT, HOST, TE, TRANSFER_ENCODING,
        UPGRADE,
    },
    request::Parts,
};
use http_body::Body as _;
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use ringlimit::http::Admission;
use std::{net::SocketAddr, time::Duration};

pub(super) type Admitted = Request<ringlimit::http::Body<Incoming>>;

/// Marks a response as the upstream's.
#[derive(Clone)]
pub(super) struct Relayed;

pub(super) struct Proxy {
    upstream: Uri,
    http1: Client<Upload>,
    grpc: Client<Upload>,
    timeout: Duration,
    failures: Throttle,
}

impl Proxy {
    pub(super) fn new(upstream: &Uri, timeout: Duration) -> anyhow::Result<Proxy> {
        Ok(Proxy {
            upstream: upstream.clone(),
            http1: net::client(upstream, Protocol::Http1)?,
            grpc: net::client(upstream, Protocol::Http2)?,
            timeout,
            failures: Throttle::default(),
        })
    }

    pub(super) async fn forward(&self, request: Admitted) -> Result<Response<Body>, Failure> {
        let (mut head, body) = request.into_parts();
        let websocket = take_websocket(&mut head);
        let is_grpc = is_grpc(&head);
        rewrite_headers(&mut head, websocket.is_some());
        if !is_grpc {
            to_http1(&mut head, body.size_hint().exact().is_some());
        }
        head.uri = self.target(&head)?;
        head.extensions.clear();

        let client = if is_grpc { &self.grpc } else { &self.http1 };
        let (body, mut progress) = Upload::new(body);
        let answer = tokio::select! {
            answer = client.request(Request::from_parts(head, body)) => Some(answer),
            () = progress.stalled(self.timeout) => None,
        };
        match (answer, progress.turn()) {
            (Some(Ok(response)), _) => self.relay(response, websocket),
            (Some(Err(error)), Turn::Client) if is_clients_fault(&error) => {
                Err(Failure::bad_request("the body was cut short"))
            }
            (Some(Err(error)), _) => Err(self.bad_gateway(&causes(&error))),
            (None, Turn::Client) => Err(Failure::slow_body()),
            (None, Turn::Upstream) => {
                let message = "the upstream did not answer in time";
                self.failures.warn(|| message.into());
                Err(Failure::new(StatusCode::GATEWAY_TIMEOUT, message))
            }
        }
    }

    /// Always on the upstream, whatever host the request line names.
    fn target(&self, head: &Parts) -> Result<Uri, Failure> {
        if head.method == Method::CONNECT {
            let message = "CONNECT is not passed on";
            return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, message));
        }
        let mut target = self.upstream.clone().into_parts();
        target.path_and_query = head.uri.path_and_query().cloned();
        Uri::from_parts(target).map_err(|_| Failure::bad_request("the request has no path"))
    }

    fn relay(
        &self,
        mut response: Response<Incoming>,
        websocket: Option<OnUpgrade>,
    ) -> Result<Response<Body>, Failure> {
        let is_websocket = hop::lists(response.headers(), UPGRADE, "websocket");
        hop::remove_hop_by_hop(response.headers_mut());
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let Some(client) = websocket.filter(|_| is_websocket) else {
                return Err(self.bad_gateway("it switched to a protocol that was not asked for"));
            };
            hop::set_websocket(response.headers_mut());
            tokio::spawn(tunnel(client, hyper::upgrade::on(&mut response)));
        }
        *response.version_mut() = Version::HTTP_11;
        response.extensions_mut().insert(Relayed);
        let stall = Stall::new(self.timeout);
        Ok(response.map(|body| Body::new(Download { body, stall })))
    }

    /// The cause goes to the log, and not to the client.
    fn bad_gateway(&self, cause: &str) -> Failure {
        (self.failures).warn(|| format!("the upstream failed: {cause}"));
        Failure::new(StatusCode::BAD_GATEWAY, "the upstream failed")
    }
}

/// To hyper's client, an error of the body that it was given is its user's.
fn is_clients_fault(error: &hyper_util::client::legacy::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    cause.is_some_and(hyper::Error::is_user)
}

/// No other upgrade is passed on: a tunnel to HTTP/2 would carry requests past the limiter.
fn take_websocket(head: &mut Parts) -> Option<OnUpgrade> {
    let is_asked = hop::lists(&head.headers, CONNECTION, "upgrade")
        && hop::lists(&head.headers, UPGRADE, "websocket");
    head.extensions.remove().filter(|_| is_asked)
}

async fn tunnel(client: OnUpgrade, upstream: OnUpgrade) {
    if let Ok((client, upstream)) = tokio::try_join!(client, upstream) {
        let (mut client, mut upstream) = (TokioIo::new(client), TokioIo::new(upstream));
        // Either side learns of an error when its connection closes.
        let _ = tokio::io::copy_bidirectional(&mut client, &mut upstream).await;
    }
}

fn is_grpc(head: &Parts) -> bool {
    let content_type = head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    head.version == Version::HTTP_2
        && content_type.is_some_and(|name| {
            name == b"application/grpc" || name.starts_with(b"application/grpc+")
        })
}

fn rewrite_headers(head: &mut Parts, is_websocket: bool) {
    let headers = &mut head.headers;
    let takes_trailers = hop::lists(headers, TE, "trailers");
    hop::remove_hop_by_hop(headers);
    hop::remove_forgeries(headers);
    // hyper has answered it, or will when the body is read.
    headers.remove(EXPECT);
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if is_websocket {
        hop::set_websocket(headers);
    }
    if let Some(peer) = head.extensions.get::<SocketAddr>() {
        hop::append_peer(headers, peer.ip());
    }
    if let Some(account) = head.extensions.get().and_then(Admission::account) {
        hop::set_account(headers, account);
    }
}

/// HTTP/2 keeps the host in the URI, splits cookies, and frames bodies without a header.
fn to_http1(head: &mut Parts, has_known_length: bool) {
    let headers = &mut head.headers;
    if let Some(host) = (head.uri.authority()).and_then(|host| host.as_str().parse().ok()) {
        headers.entry(HOST).or_insert(host);
    }
    let cookies: Vec<_> = headers
        .get_all(COOKIE)
        .iter()
        .map(HeaderValue::as_bytes)
        .collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
    if !has_known_length && !headers.contains_key(CONTENT_LENGTH) {
        (headers.entry(TRANSFER_ENCODING)).or_insert(HeaderValue::from_static("chunked"));
    }
    head.version = Version::HTTP_11;
}
