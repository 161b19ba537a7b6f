//! The layer and its settings.

use super::{
    Call, Counters, Event, LimitCounters, RateLimit, Refusal, Tickets, Windows,
    config::{Config, Parameters, Resolver},
};
use crate::{Caller, Error, Limit, Network, Policy};
use http::{Extensions, HeaderName, HeaderValue};
use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

/// Limits a service by a policy, and sets the rate-limit headers.
///
/// The address is charged before a body is read or a key looked up. A request that is refused
/// never reaches the service. Clones share their windows and counters, whatever is set on them, so
/// a request that passes two of them is charged twice. For one route's cost, use a
/// [`Route`](crate::Route) or [`cost`](Self::cost).
///
/// The service gets its body as a [`Body`](super::Body), and an [`Admission`](super::Admission)
/// among the extensions.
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

    /// As [`new`](Self::new), for a resolver that waits, say on a database. The future cannot
    /// borrow the call, so copy what it needs before the `async` block.
    ///
    /// Past the [`timeout`](Self::timeout) it is unavailable.
    ///
    /// ```
    /// use ringlimit::{Caller, Limiter, Money, http::RateLimitLayer};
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

    /// A layer that reads no key. Requests meet the IP layer and the named limits. None of
    /// those may be by the account. To limit an action here, write a limit by `address` for it.
    pub fn ip_only(windows: impl Into<Windows>) -> Self {
        Self::assemble(windows.into(), Resolver::Nobody)
    }

    pub(super) fn assemble(windows: Windows, resolver: Resolver) -> Self {
        Self(Arc::new(Config::new(windows, resolver)))
    }

    pub(super) fn config(&self) -> &Config {
        &self.0
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        let config = Arc::make_mut(&mut self.0);
        config.suited = Default::default();
        change(config);
        self
    }

    /// Also reads the `key` and `action` parameters, from the query and from a form, JSON or
    /// multipart body, and answers `action=account_status` itself.
    ///
    /// Unless this is set, only the parameters that the policy names are read, and a body is
    /// searched only if a limit or the route needs one. With `false`, not even those are.
    ///
    /// | Searched | For |
    /// |---|---|
    /// | the query, `application/x-www-form-urlencoded` | pairs, separated by `&` or `;` |
    /// | `*/json`, `*+json` | members of the top-level object; a list gives each item |
    /// | `multipart/form-data` | parts |
    ///
    /// Names are trimmed and compared without ASCII case, and `action[]` or `action[0]` is
    /// `action`. An empty value is none. Two different values are a 400, as is a body that does not
    /// parse, in which a lenient back end might still find one. A body that is compressed, or in a
    /// charset such as UTF-16, is a 415. Other types stream through, as do gRPC's and Connect's
    /// framed JSON.
    pub fn parameters(self, on: bool) -> Self {
        let parameters = if on {
            Parameters::All
        } else {
            Parameters::None
        };
        self.with(|config| config.parameters = parameters)
    }

    /// As [`parameters(true)`](Self::parameters) under a policy without routes. One with routes
    /// describes a REST API, whose parameters are its own. Then `key` is read only if no header
    /// holds a key, and `action` only if the policy [asks for it](Policy::reads_action_parameter)
    /// and the request's route gives none. This is what `ringlimit serve` does.
    pub fn parameters_as_needed(self) -> Self {
        self.with(|config| config.parameters = Parameters::AsNeeded)
    }

    /// With `false`, a parameter named `key` belongs to the API and is no API key.
    pub fn key_parameter(self, on: bool) -> Self {
        self.with(|config| config.key_parameter = on)
    }

    /// Asks the resolver before a body is searched, wherever the body cannot change the key, so
    /// that a wrong key buffers nothing. The resolver then does not see an action in the body.
    /// Off unless set.
    pub fn key_before_body(self, on: bool) -> Self {
        self.with(|config| config.key_before_body = on)
    }

    /// The most bytes that all searched bodies hold together, until their handlers drop them.
    /// Past it, a 503. Unless set it is 64 MiB, or 16 times [`max_body`](Self::max_body) if that
    /// is more.
    ///
    /// So that a flood leaves room for others, a body above 64 KiB gets room only while half
    /// of the total is free, and a smaller one while a quarter is. With a good
    /// [key before the body](Self::key_before_body), a large body needs only an eighth to be
    /// free, and a smaller one may use it all.
    pub fn max_buffered(self, bytes: usize) -> Self {
        self.with(|config| config.max_buffered = Some(bytes))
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
    /// `Forwarded`, or any that holds an address or a list of them. All its lines are read, and
    /// ports, brackets, quotes and zones are passed over.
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
    /// paths below it: `/docs/a`, but not `/docs-admin`. A path with dot segments is never public,
    /// also as `%2e%2e`, `..%2f`, `..\` or `..;`.
    ///
    /// A CORS preflight is always treated so: `OPTIONS` with `Origin` and
    /// `Access-Control-Request-Method`, and with no body, `Authorization` or `X-API-Key`.
    pub fn public(self, prefix: impl Into<String>) -> Self {
        self.with(|config| config.public.push(prefix.into()))
    }

    /// Names a request's action, in place of the `action` parameter.
    ///
    /// ```
    /// # use ringlimit::{Caller, Limiter, http::RateLimitLayer};
    /// # let limit = RateLimitLayer::new(Limiter::default(), |_| Caller::unknown());
    /// let limit = limit.action(|call| (call.head().method == "DELETE").then_some("cancel"));
    /// ```
    pub fn action(
        self,
        name: impl for<'a> Fn(Call<'a>) -> Option<&'a str> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| config.action = Some(Arc::new(name)))
    }

    /// What a request costs, unless its route sets that: 1 unless set, and at least 1.
    pub fn cost(self, cost: impl Fn(Call<'_>) -> u64 + Send + Sync + 'static) -> Self {
        self.with(|config| config.cost = Some(Arc::new(cost)))
    }

    /// Gives each request an attribute, in place of the policy's source for it.
    ///
    /// ```
    /// # use ringlimit::{Limiter, http::RateLimitLayer};
    /// # let limit = RateLimitLayer::ip_only(Limiter::default());
    /// #[derive(Clone)]
    /// struct Tenant(String);
    ///
    /// let limit = limit.attribute("tenant", |call| {
    ///     call.head().extensions.get::<Tenant>().map(|tenant| tenant.0.clone())
    /// });
    /// ```
    pub fn attribute<V: AsRef<str>>(
        self,
        name: &str,
        value: impl Fn(Call<'_>) -> Option<V> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| {
            config.attributes.retain(|(known, _)| known != name);
            let hook = move |call: Call<'_>| value(call).map(|value| value.as_ref().into());
            config.attributes.push((name.into(), Arc::new(hook)));
        })
    }

    /// Gives each request an amount to reserve, unless its route sets that one.
    pub fn amount(
        self,
        name: &str,
        amount: impl Fn(Call<'_>) -> Option<u64> + Send + Sync + 'static,
    ) -> Self {
        self.with(|config| {
            config.amounts.retain(|(known, _)| known != name);
            config.amounts.push((name.into(), Arc::new(amount)));
        })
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

    /// For a service that a gateway asks about requests which it carries itself. No body is read,
    /// `account_status` is not answered, and each refusal has its HTTP status, for gRPC too.
    /// The policy may have no `param:` attribute.
    pub fn decide_only(self, on: bool) -> Self {
        self.with(|config| config.decide_only = on)
    }

    /// Is told of each request as soon as it is decided, whatever the outcome. It must not block.
    pub fn on_decision(self, hook: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.with(|config| config.on_decision = Some(Arc::new(hook)))
    }

    /// Is told of each settlement that the layer makes: the request's [`Event::id`], and the true amounts.
    /// It must not block.
    pub fn on_settlement(self, hook: impl Fn(u64, &[(&str, u64)]) + Send + Sync + 'static) -> Self {
        self.with(|config| config.on_settlement = Some(Arc::new(hook)))
    }

    /// Checks that this layer can give each limit of a policy its account, its attributes and its
    /// amount. Under one that fails, every request gets a 500 with the same message. So call this
    /// at start-up and before a swap, once all hooks are set.
    ///
    /// ```
    /// use ringlimit::{Limit, Limiter, Policy, http::RateLimitLayer};
    ///
    /// let by_ip = Limit::new("burst", 5, std::time::Duration::from_secs(1)).by(["ip"]);
    /// let policy = Policy::builder().limit(by_ip).build()?;
    /// let error = RateLimitLayer::ip_only(Limiter::default()).check(&policy).unwrap_err();
    /// assert!(error.to_string().contains(r#"The client is "address""#));
    /// # Ok::<(), ringlimit::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first limit that could never apply, and how to mend it.
    pub fn check(&self, policy: &Policy) -> Result<(), Error> {
        self.0.check(policy)
    }

    /// Gives a ticket to each request that reserves an amount or holds a place in flight. Under
    /// [`decide_only`](Self::decide_only), its places are then held until the ticket is settled,
    /// or for their limits' `max_hold`.
    pub fn tickets(self, tickets: Tickets) -> Self {
        self.with(|config| config.tickets = Some(tickets))
    }

    /// The requests so far, by outcome.
    pub fn counters(&self) -> Counters {
        self.0.tally.read()
    }

    /// The requests so far of each named limit that is in force or has counted any, by name.
    pub fn limit_counters(&self) -> Vec<LimitCounters> {
        let in_force = self.0.windows.in_force();
        let names = in_force.policy().limits().iter().map(Limit::name_id);
        self.0.tally.read_limits(names.collect())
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
            .field("shadow", &self.0.shadow)
            .finish_non_exhaustive()
    }
}
