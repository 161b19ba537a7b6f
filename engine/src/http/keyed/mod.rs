//! The layer for a [`KeyedLimiter`], which needs no policy.

pub(super) mod gate;
mod service;
pub(super) mod settings;

pub use service::{Keyed, KeyedFuture};

use super::{Refusal, peer};
use crate::KeyedLimiter;
use gate::{Gate, Head, KeyedBy};
use http::{HeaderName, HeaderValue, request::Parts};
use std::{fmt, net::IpAddr, sync::Arc};

/// Limits a service by address, by a header, by any key, or as a whole.
///
/// ```no_run
/// # #[cfg(feature = "axum")] {
/// use axum::{Router, routing::get};
/// use ringlimit::{Quota, http::KeyedLayer};
/// use std::net::SocketAddr;
///
/// # async fn serve(listener: tokio::net::TcpListener) -> std::io::Result<()> {
/// let app = Router::new()
///     .route("/", get(async || "hello"))
///     .layer(KeyedLayer::per_ip(Quota::per_second(10).burst(50)));
/// axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await
/// # }}
/// ```
///
/// Each layer counts by itself, and its clones share its counts. A request that is refused never
/// reaches the service. Under a quota of [requests in flight](crate::Quota::in_flight), a request
/// holds its place until the answer's body ends, the client goes, or the service fails.
///
/// An answer that already has limit headers, as from a layer further in, keeps them.
#[derive(Clone, Debug)]
#[must_use]
pub struct KeyedLayer(Arc<Gate<Parts>>);

impl KeyedLayer {
    #[track_caller]
    fn new(quotas: impl TryInto<KeyedLimiter, Error: fmt::Display>, by: KeyedBy<Parts>) -> Self {
        KeyedLayer(Arc::new(Gate::new(quotas, by)))
    }

    settings::keyed_settings!(Parts);

    /// Writes the body of every refusal but gRPC's. The status and the headers stay the layer's.
    ///
    /// ```
    /// # use ringlimit::{Quota, http::KeyedLayer};
    /// let text = http::HeaderValue::from_static("text/plain");
    /// let limit = KeyedLayer::per_ip(Quota::per_minute(60)).refusal_body(text, |refusal| {
    ///     match (refusal.limit(), refusal.retry_after()) {
    ///         (Some(limit), Some(wait)) => format!("{limit} a minute; come back in {wait} s"),
    ///         _ => refusal.message().to_owned(),
    ///     }
    /// });
    /// ```
    pub fn refusal_body(
        mut self,
        content_type: HeaderValue,
        write: impl Fn(&Refusal) -> String + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.0).refusal_body = Some((content_type, Arc::new(write)));
        self
    }
}

impl<S> tower_layer::Layer<S> for KeyedLayer {
    type Service = Keyed<S>;

    fn layer(&self, inner: S) -> Keyed<S> {
        let gate = self.0.clone();
        Keyed { inner, gate }
    }
}

impl Head for Parts {
    type Name = HeaderName;

    fn name(name: &HeaderName) -> HeaderName {
        name.clone()
    }

    #[inline]
    fn lines(&self, name: &HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
        let lines = self.headers.get_all(name);
        lines.into_iter().map(HeaderValue::as_bytes)
    }

    #[inline]
    fn peer(&self) -> Option<IpAddr> {
        peer::find(&self.extensions)
    }
}
