//! Passing a request to the upstream, and its answer back.

mod bodies;
mod hop;
mod pool;

use super::{
    answer::Failure,
    connection::{Capacity, Lease, Receiving, weight},
    headers::{set_account, set_ticket},
    stderr::Throttle,
};
use crate::net::{Protocol, causes};
use axum::{BoxError, body::Body};
use bodies::{Download, Turn, Upload};
use http::{
    HeaderValue, Method, Request, Response, StatusCode, Uri, Version,
    header::{
        CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, EXPECT, HOST, TE, TRANSFER_ENCODING,
        UPGRADE,
    },
    request::Parts,
    uri::{Authority, Scheme},
};
use http_body::Body as _;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use pool::Pool;
use ringlimit::{Places, http::Admission};
use std::{net::SocketAddr, time::Duration};
use tokio::io::copy_bidirectional_with_sizes;

pub(super) type Admitted = Request<ringlimit::http::Body<Receiving>>;

/// Marks a response as the upstream's.
#[derive(Clone)]
pub(super) struct Relayed;

pub(super) struct Proxy {
    upstream: Uri,
    pool: Pool,
    capacity: &'static Capacity,
    timeout: Duration,
    failures: Throttle,
}

/// What an HTTP/1 connection to this upstream can hold, in KiB.
pub(super) fn connection_weight(upstream: &Uri) -> u32 {
    weight::UPSTREAM + u32::from(upstream.scheme() == Some(&Scheme::HTTPS)) * weight::TLS
}

impl Proxy {
    pub(super) fn new(
        upstream: &Uri,
        capacity: &'static Capacity,
        timeout: Duration,
    ) -> anyhow::Result<Proxy> {
        Ok(Proxy {
            upstream: upstream.clone(),
            pool: Pool::new(
                upstream,
                connection_weight(upstream),
                capacity.memory,
                timeout,
            )?,
            capacity,
            timeout,
            failures: Throttle::default(),
        })
    }

    pub(super) async fn forward(&self, request: Admitted) -> Result<Response<Body>, Failure> {
        let (mut head, body) = request.into_parts();
        let websocket = take_websocket(&mut head);
        let protocol = if is_grpc(&head) {
            Protocol::Http2
        } else {
            Protocol::Http1
        };
        // The request's own lease covers one HTTP/1 connection to the upstream.
        let lease = match protocol {
            Protocol::Http2 => {
                let stream = self.capacity.wait_for(weight::STREAM + weight::WINDOW);
                Some(Box::pin(stream).await?)
            }
            Protocol::Http1 if websocket.is_some() => Some(self.tunnel_lease()?),
            Protocol::Http1 => None,
        };
        rewrite_headers(&mut head, websocket.is_some());
        self.aim(&mut head, protocol)?;
        if protocol == Protocol::Http1 {
            to_http1(&mut head, body.size_hint().exact().is_some());
        }
        let admission: Option<Admission> =
            websocket.as_ref().and_then(|_| head.extensions.remove());
        head.extensions.clear();

        let (body, mut progress) = Upload::new(body);
        let answer = tokio::select! {
            biased;
            answer = self.pool.send(protocol, Request::from_parts(head, body)) => Some(answer),
            () = progress.stalled(self.timeout) => None,
        };
        let (mut response, connection) = match (answer, progress.turn()) {
            (Some(Ok(answer)), _) => answer,
            (Some(Err(error)), Turn::Client) if is_clients_fault(&error) => {
                return Err(Failure::bad_request("the body was cut short"));
            }
            (Some(Err(error)), _) => return Err(self.bad_gateway(&causes(&*error))),
            (None, Turn::Client) => return Err(Failure::slow_body()),
            (None, Turn::Upstream) => {
                let message = "the upstream did not answer in time";
                self.failures.warn(|| message.into());
                return Err(Failure::new(StatusCode::GATEWAY_TIMEOUT, message));
            }
        };
        *response.version_mut() = Version::HTTP_11;
        response.extensions_mut().insert(Relayed);
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            hop::remove_hop_by_hop(response.headers_mut());
            let download = |body| Download::new(body, connection, lease, self.timeout);
            return Ok(response.map(download).map(Body::new));
        }
        let is_websocket = hop::lists(response.headers(), UPGRADE, "websocket");
        let Some((client, lease)) = websocket.zip(lease).filter(|_| is_websocket) else {
            return Err(self.bad_gateway("it switched to a protocol that was not asked for"));
        };
        hop::remove_hop_by_hop(response.headers_mut());
        hop::set_websocket(response.headers_mut());
        let places = admission.and_then(|admission| admission.take_places());
        tokio::spawn(tunnel(
            client,
            hyper::upgrade::on(&mut response),
            (lease, places),
        ));
        Ok(response.map(|_| Body::empty()))
    }

    fn tunnel_lease(&self) -> Result<Lease, Failure> {
        let kib = connection_weight(&self.upstream) - weight::UPSTREAM + weight::TUNNEL;
        (self.capacity.memory.take(kib)).ok_or_else(|| self.capacity.overloaded())
    }

    /// HTTP/1 names the host in a header, and HTTP/2 in the target. It is the one that the
    /// client named, though the request goes to the upstream whatever that is.
    fn aim(&self, head: &mut Parts, protocol: Protocol) -> Result<(), Failure> {
        if head.method == Method::CONNECT {
            let message = "CONNECT is not passed on";
            return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, message));
        }
        let no_path = || Failure::bad_request("the request has no path");
        let path = head.uri.path_and_query().cloned().ok_or_else(no_path)?;
        if protocol == Protocol::Http2 {
            let host = head.headers.remove(HOST);
            let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
            let mut target = self.upstream.clone().into_parts();
            (target.authority, target.path_and_query) = (host.or(target.authority), Some(path));
            head.uri = Uri::from_parts(target).map_err(|_| no_path())?;
            return Ok(());
        }
        head.uri = path.into();
        if !head.headers.contains_key(HOST) {
            let host = self.upstream.authority().map_or("", Authority::as_str);
            (head.headers).insert(HOST, host.parse().expect("an authority is visible ASCII"));
        }
        Ok(())
    }

    /// The cause goes to the log, and not to the client.
    fn bad_gateway(&self, cause: &str) -> Failure {
        (self.failures).warn(|| format!("the upstream failed: {cause}"));
        Failure::new(StatusCode::BAD_GATEWAY, "the upstream failed")
    }
}

/// To hyper's client, an error of the body that it was given is its user's.
fn is_clients_fault(error: &BoxError) -> bool {
    error.downcast_ref().is_some_and(hyper::Error::is_user)
}

/// No other upgrade is passed on: a tunnel to HTTP/2 would carry requests past the limiter.
fn take_websocket(head: &mut Parts) -> Option<OnUpgrade> {
    let is_asked = hop::lists(&head.headers, UPGRADE, "websocket")
        && hop::lists(&head.headers, CONNECTION, "upgrade");
    is_asked.then(|| head.extensions.remove())?
}

async fn tunnel(client: OnUpgrade, upstream: OnUpgrade, _held: (Lease, Option<Places>)) {
    const BUFFER: usize = 4 << 10;
    if let Ok((client, upstream)) = tokio::try_join!(client, upstream) {
        let (mut client, mut upstream) = (TokioIo::new(client), TokioIo::new(upstream));
        // Either side learns of an error when its connection closes.
        let _ = copy_bidirectional_with_sizes(&mut client, &mut upstream, BUFFER, BUFFER).await;
    }
}

fn is_grpc(head: &Parts) -> bool {
    head.version == Version::HTTP_2
        && head
            .headers
            .get(CONTENT_TYPE)
            .map(HeaderValue::as_bytes)
            .is_some_and(|name| {
                name == b"application/grpc" || name.starts_with(b"application/grpc+")
            })
}

fn rewrite_headers(head: &mut Parts, is_websocket: bool) {
    let headers = &mut head.headers;
    let admission = head.extensions.get::<Admission>();
    // The upstream may settle in one, whether or not the client takes them.
    let takes_trailers =
        hop::lists(headers, TE, "trailers") || admission.is_some_and(Admission::has_reserved);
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
    if let Some(account) = admission.and_then(Admission::account) {
        set_account(headers, account);
    }
    set_ticket(headers, admission);
}

/// HTTP/2 splits cookies, and frames bodies without a header.
fn to_http1(head: &mut Parts, has_known_length: bool) {
    let headers = &mut head.headers;
    let cookies = Vec::from_iter(headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes));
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
