//! The layer and its settings.

use super::{
    BoxFuture, Call, Caller, Counters, RateLimit, Refusal, Windows, counters::Tally,
    forwarded::Proxies,
};
use crate::Network;
use http::{Extensions, HeaderName, HeaderValue};
use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

type Hook<T> = Arc<dyn Fn(Call<'_>) -> T + Send + Sync>;
type ActionHook = Arc<dyn for<'a> Fn(Call<'a>) -> Option<&'a str> + Send + Sync>;
type PeerHook = Arc<dyn Fn(&Extensions) -> Option<IpAddr> + Send + Sync>;
type RefusalHook = Arc<dyn Fn(&Refusal) -> String + Send + Sync>;

#[derive(Clone)]
pub(super) enum Resolver {
    /// Every request is anonymous.
    Nobody,
    Sync(Hook<Caller>),
    Async(Hook<BoxFuture<'static, Caller>>),
    /// The shared store holds the keys.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Store,
}

#[derive(Clone)]
pub(super) struct Config {
    pub(super) windows: Windows,
    pub(super) resolver: Resolver,
    pub(super) proxies: Proxies,
    pub(super) peer: Option<PeerHook>,
    pub(super) public: Vec<String>,
    pub(super) key_header: Option<HeaderName>,
    pub(super) parameters: bool,
    pub(super) max_body: usize,
    pub(super) timeout: Duration,
    pub(super) action: Option<ActionHook>,
    pub(super) cost: Option<Hook<u64>>,
    pub(super) refusal_body: Option<(HeaderValue, RefusalHook)>,
    pub(super) shadow: bool,
    pub(super) tally: Arc<Tally>,
}

/// Limits a service by address, account and action, and sets the rate-limit headers.
///
/// The address is charged before a body is read or a key looked up. A request that is refused
/// never reaches the service. Clones share their windows and counters, whatever is set on them.
///
/// ```no_run
/// # #[cfg(feature = "axum")] {
/// use axum::{Router, routing::get};
/// use ringlimit::{Limiter, http::RateLimitLayer};
/// use std::{collections::HashMap, net::SocketAddr};
///
/// # async fn serve(listener: tokio::net::TcpListener) -> std::io::Result<()> {
/// let limiter = Limiter::default();
/// let keys = HashMap::from([("secret", limiter.account("acme"))]);
/// let limit = RateLimitLayer::new(limiter, move |call| keys.get(call.key()?).cloned());
/// let app = Router::new().route("/", get(async || "hello")).layer(limit);
/// axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await
/// # }}
/// ```
#[derive(Clone)]
#[must_use]
pub struct RateLimitLayer(Arc<Config>);

impl RateLimitLayer {
    /// A layer that asks `resolve` whose request this is. It must not block.
    ///
    /// The key is read from `Authorization: Bearer` or `X-API-Key`. The resolver is asked about
    /// requests without one too, so it can answer [`Caller::anonymous`] or go by a session.
    pub fn new<C: Into<Caller>>(
        windows: impl Into<Windows>,
        resolve: impl Fn(Call<'_>) -> C + Send + Sync + 'static,
    ) -> Self {
        let resolver = Resolver::Sync(Arc::new(move |call| resolve(call).into()));
        Self::assemble(windows.into(), resolver)
    }

    /// As [`new`](Self::new), for a resolver that waits, say on a database. It copies what it
    /// needs of the call into its future. Past the [`timeout`](Self::timeout) it is unavailable.
    ///
    /// ```
    /// use ringlimit::{Limiter, Money, http::{Caller, RateLimitLayer}};
    /// # async fn find_customer(key: &str) -> std::io::Result<Option<(String, Money)>> { Ok(None) }
    ///
    /// let limit = RateLimitLayer::new_async(Limiter::default(), |call| {
    ///     let key = call.key().map(str::to_owned);
    ///     async move {
    ///         let Some(key) = key else { return Caller::unknown() };
    ///         match find_customer(&key).await {
    ///             Ok(Some((name, spend))) => Caller::named(name).with_spend(spend),
    ///             Ok(None) => Caller::unknown(),
    ///             Err(_) => Caller::unavailable(),
    ///         }
    ///     }
    /// });
    /// ```
    pub fn new_async<F>(
        windows: impl Into<Windows>,
        resolve: impl Fn(Call<'_>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Into<Caller>> + Send + 'static,
    {
        let resolver = Resolver::Async(Arc::new(move |call| {
            let answer = resolve(call);
            Box::pin(async move { answer.await.into() })
        }));
        Self::assemble(windows.into(), resolver)
    }

    /// A layer that limits by address alone, and reads no key.
    pub fn ip_only(windows: impl Into<Windows>) -> Self {
        Self::assemble(windows.into(), Resolver::Nobody)
    }

    pub(super) fn assemble(windows: Windows, resolver: Resolver) -> Self {
        Self(Arc::new(Config {
            windows,
            resolver,
            proxies: Proxies::default(),
            peer: None,
            public: Vec::new(),
            key_header: None,
            parameters: false,
            max_body: 1 << 20,
            timeout: Duration::from_secs(30),
            action: None,
            cost: None,
            refusal_body: None,
            shadow: false,
            tally: Arc::new(Tally::new()),
        }))
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Also reads the `key` and `action` parameters, from the query and from a form, JSON or
    /// multipart body, and answers `action=account_status` itself. Off unless set.
    pub fn parameters(self, on: bool) -> Self {
        self.with(|config| config.parameters = on)
    }

    /// The largest body that is searched for parameters: 1 MiB unless set. Above it, a 413.
    pub fn max_body(self, bytes: usize) -> Self {
        self.with(|config| config.max_body = bytes)
    }

    /// How long a body that is searched may take (then a 408), and how long an asynchronous
    /// resolver (then a 503): 30 s each unless set. Both run on tokio's timer.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.timeout = timeout)
    }

    /// Reads the key from this header, in place of `Authorization` and `X-API-Key`.
    pub fn key_header(self, name: HeaderName) -> Self {
        self.with(|config| config.key_header = Some(name))
    }

    /// Adds proxies whose forwarding header is believed. There are none unless set.
    pub fn trusted_proxies(self, ranges: impl IntoIterator<Item = Network>) -> Self {
        self.with(|config| config.proxies.trusted.extend(ranges))
    }

    /// The one forwarding header that is read: `X-Forwarded-For` unless set. It may be
    /// `Forwarded`, or any that holds an address or a list of them.
    pub fn client_header(self, name: HeaderName) -> Self {
        self.with(|config| config.proxies.header = name)
    }

    /// Finds the peer's address where the layer would not, as on a Unix socket. `None` is a 500.
    pub fn peer(
        self,
        find: impl Fn(&Extensions) -> Option<IpAddr> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.peer = Some(Arc::new(find)))
    }

    /// Adds a path, such as `/docs`, that needs no key and meets the IP layer only, with all
    /// paths below it. A path with dot segments is never public.
    pub fn public(self, prefix: impl Into<String>) -> Self {
        self.with(|config| config.public.push(prefix.into()))
    }

    /// Names a request's action, in place of the `action` parameter.
    ///
    /// ```
    /// # use ringlimit::{Limiter, http::{Caller, RateLimitLayer}};
    /// # let limit = RateLimitLayer::new(Limiter::default(), |_| Caller::unknown());
    /// let limit = limit.action(|call| (call.head().method == "DELETE").then_some("cancel"));
    /// ```
    pub fn action(
        self,
        name: impl for<'a> Fn(Call<'a>) -> Option<&'a str> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.action = Some(Arc::new(name)))
    }

    /// What a request costs its account and action: 1 unless set, and at least 1.
    pub fn cost(self, cost: impl Fn(Call<'_>) -> u64 + Send + Sync + 'static) -> Self {
        self.with(|config| config.cost = Some(Arc::new(cost)))
    }

    /// Writes the body of every refusal but gRPC's. The status and the headers stay the layer's.
    pub fn refusal_body(
        self,
        content_type: HeaderValue,
        write: impl Fn(&Refusal) -> String + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.refusal_body = Some((content_type, Arc::new(write))))
    }

    /// Counts as usual, but passes every request on, **those with unknown keys too**, and sets
    /// no headers. [`counters`](Self::counters) and [`Admission`](super::Admission) tell what
    /// would have been refused.
    pub fn shadow(self, on: bool) -> Self {
        self.with(|config| config.shadow = on)
    }

    /// The requests so far, by outcome.
    pub fn counters(&self) -> Counters {
        self.0.tally.read()
    }
}

impl<S> tower_layer::Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit {
            inner,
            config: self.0.clone(),
        }
    }
}

impl fmt::Debug for RateLimitLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitLayer")
            .field("windows", &self.0.windows)
            .field("proxies", &self.0.proxies)
            .field("public", &self.0.public)
            .field("parameters", &self.0.parameters)
            .field("shadow", &self.0.shadow)
            .finish_non_exhaustive()
    }
}
