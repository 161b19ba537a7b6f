//! The keyed layer as middleware for [actix-web](https://docs.rs/actix-web). Start at
//! [`KeyedMiddleware`].

mod body;
mod headers;
mod service;

pub use body::Body;
pub use service::{Keyed, KeyedFuture};

use super::{
    Refusal,
    keyed::{
        gate::{Gate, Head, KeyedBy},
        settings::keyed_settings,
    },
};
use crate::KeyedLimiter;
use actix_web::{
    body::EitherBody,
    dev::{Service, ServiceRequest, ServiceResponse, Transform},
    http::header::{HeaderName, HeaderValue},
};
use std::{
    fmt,
    future::{Ready, ready},
    net::IpAddr,
    sync::Arc,
};

/// How actix names the threads of its workers, in an actix system and on a plain tokio runtime.
const WORKER_THREADS: [&str; 2] = ["actix-rt|system:", "actix-server worker"];

/// Limits an app, a scope or a resource as [`KeyedLayer`](super::KeyedLayer) limits a tower service.
///
/// ```no_run
/// use actix_web::{App, HttpServer, web};
/// use ringlimit::{Quota, http::actix::KeyedMiddleware};
///
/// # async fn serve() -> std::io::Result<()> {
/// let limit = KeyedMiddleware::per_ip(Quota::per_second(10).burst(50));
/// let app = move || App::new().wrap(limit.clone()).route("/", web::get().to(async || "hello"));
/// HttpServer::new(app).bind("127.0.0.1:3000")?.run().await
/// # }
/// ```
///
/// # Panics
/// actix runs the closure of `HttpServer::new` once for each worker, so a limiter that was made
/// there would admit its quota once for each. The constructors therefore panic if they are given
/// quotas on a worker's thread. Make the middleware or its [`KeyedLimiter`] outside, and clone it.
#[derive(Clone, Debug)]
#[must_use]
pub struct KeyedMiddleware(Arc<Gate<ServiceRequest>>);

impl KeyedMiddleware {
    #[track_caller]
    fn new(
        quotas: impl TryInto<KeyedLimiter, Error: fmt::Display>,
        by: KeyedBy<ServiceRequest>,
    ) -> Self {
        let gate = Gate::new(quotas, by);
        let is_worker = |name: &str| WORKER_THREADS.iter().any(|it| name.starts_with(it));
        assert!(
            gate.limiter.has_clones() || !std::thread::current().name().is_some_and(is_worker),
            "each actix worker would count by itself: make the KeyedMiddleware before \
             HttpServer::new, and clone it in the closure"
        );
        KeyedMiddleware(Arc::new(gate))
    }

    keyed_settings!(ServiceRequest);

    /// Writes the body of every refusal, as
    /// [`KeyedLayer::refusal_body`](super::KeyedLayer::refusal_body) does.
    pub fn refusal_body(
        mut self,
        content_type: HeaderValue,
        write: impl Fn(&Refusal) -> String + Send + Sync + 'static,
    ) -> Self {
        let content_type = http::HeaderValue::from_bytes(content_type.as_bytes());
        let content_type = content_type.expect(headers::SAME_SYNTAX);
        Arc::make_mut(&mut self.0).refusal_body = Some((content_type, Arc::new(write)));
        self
    }
}

impl<S, B> Transform<S, ServiceRequest> for KeyedMiddleware
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>>,
{
    type Response = ServiceResponse<EitherBody<Body<B>>>;
    type Error = S::Error;
    type Transform = Keyed<S>;
    type InitError = ();
    type Future = Ready<Result<Keyed<S>, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        let gate = self.0.clone();
        ready(Ok(Keyed { inner, gate }))
    }
}

impl Head for ServiceRequest {
    type Name = HeaderName;

    fn name(name: &http::HeaderName) -> HeaderName {
        headers::name(name.as_str())
    }

    #[inline]
    fn lines(&self, name: &HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.headers().get_all(name).map(HeaderValue::as_bytes)
    }

    #[inline]
    fn peer(&self) -> Option<IpAddr> {
        self.peer_addr().map(|peer| peer.ip())
    }
}
