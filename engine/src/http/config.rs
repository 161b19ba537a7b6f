//! What is set on a layer.

use super::{
    BoxFuture, Call, Event, Refusal, Tickets, Windows, budget::Budget, counters::Tally,
    peer::Proxies, supply::Suited,
};
use crate::Caller;
use http::{Extensions, HeaderName, HeaderValue};
use smol_str::SmolStr;
use std::{net::IpAddr, sync::Arc, time::Duration};

type Hook<T> = Arc<dyn Fn(Call<'_>) -> T + Send + Sync>;
type ActionHook = Arc<dyn for<'a> Fn(Call<'a>) -> Option<&'a str> + Send + Sync>;
type PeerHook = Arc<dyn Fn(&Extensions) -> Option<IpAddr> + Send + Sync>;
type RefusalHook = Arc<dyn Fn(&Refusal) -> String + Send + Sync>;
type DecisionHook = Arc<dyn Fn(&Event<'_>) + Send + Sync>;
pub(super) type SettlementHook = Arc<dyn Fn(u64, &[(&str, u64)]) + Send + Sync>;

#[derive(Clone)]
pub(super) enum Resolver {
    /// Every request is anonymous.
    Nobody,
    Sync(Hook<Caller>),
    Async(Hook<BoxFuture<'static, Caller>>),
    /// The shared store holds the keys.
    #[cfg(feature = "redis")]
    Store(crate::redis::RedisStore),
}

impl Resolver {
    /// Whether it runs the host's code, which the IP layer must guard.
    #[inline]
    pub(super) fn is_hosts(&self) -> bool {
        matches!(self, Resolver::Sync(_) | Resolver::Async(_))
    }
}

/// Which parameters are read from the query and the body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parameters {
    None,
    /// Those that the policy's attributes name.
    Attributes,
    /// `key` and `action` too, as far as a policy with routes needs them.
    AsNeeded,
    /// `key` and `action` too.
    All,
}

#[derive(Clone)]
pub(super) struct Config {
    pub(super) windows: Windows,
    pub(super) resolver: Resolver,
    pub(super) proxies: Proxies,
    pub(super) peer: Option<PeerHook>,
    pub(super) public: Vec<String>,
    pub(super) key_header: Option<HeaderName>,
    pub(super) key_parameter: bool,
    pub(super) key_before_body: bool,
    pub(super) parameters: Parameters,
    pub(super) max_body: usize,
    pub(super) max_buffered: Option<usize>,
    pub(super) timeout: Duration,
    pub(super) action: Option<ActionHook>,
    pub(super) cost: Option<Hook<u64>>,
    pub(super) attributes: Vec<(SmolStr, Hook<Option<SmolStr>>)>,
    pub(super) amounts: Vec<(SmolStr, Hook<Option<u64>>)>,
    pub(super) refusal_body: Option<(HeaderValue, RefusalHook)>,
    pub(super) on_decision: Option<DecisionHook>,
    pub(super) on_settlement: Option<SettlementHook>,
    pub(super) tickets: Option<Tickets>,
    pub(super) shadow: bool,
    pub(super) decide_only: bool,
    pub(super) tally: Arc<Tally>,
    pub(super) budget: Arc<Budget>,
    pub(super) suited: Suited,
}

impl Config {
    pub(super) fn new(windows: Windows, resolver: Resolver) -> Config {
        Config {
            windows,
            resolver,
            proxies: Proxies::default(),
            peer: None,
            public: Vec::new(),
            key_header: None,
            key_parameter: true,
            key_before_body: false,
            parameters: Parameters::Attributes,
            max_body: 1 << 20,
            max_buffered: None,
            timeout: Duration::from_secs(30),
            action: None,
            cost: None,
            attributes: Vec::new(),
            amounts: Vec::new(),
            refusal_body: None,
            on_decision: None,
            on_settlement: None,
            tickets: None,
            shadow: false,
            decide_only: false,
            tally: Arc::new(Tally::new()),
            budget: Arc::default(),
            suited: Suited::default(),
        }
    }

    #[inline]
    pub(super) async fn resolve(&self, call: Call<'_>) -> Caller {
        match &self.resolver {
            Resolver::Nobody => Caller::anonymous(),
            Resolver::Sync(resolve) => resolve(call),
            Resolver::Async(resolve) => {
                let answer = tokio::time::timeout(self.timeout, resolve(call));
                answer.await.unwrap_or_else(|_| Caller::unavailable())
            }
            #[cfg(feature = "redis")]
            Resolver::Store(_) => call.key.map_or_else(Caller::unknown, Caller::stored_key),
        }
    }

    pub(super) fn max_buffered(&self) -> usize {
        let room_for_some = self.max_body.saturating_mul(16);
        self.max_buffered.unwrap_or(room_for_some.max(64 << 20))
    }

    /// Has the refusal of a large body name the limit.
    pub(super) fn with_size(&self, refusal: Refusal) -> Refusal {
        let message = || {
            format!(
                "{} of {} bytes, which --max-body or the layer's max_body sets",
                refusal.message(),
                self.max_body
            )
        };
        match refusal == Refusal::LARGE_BODY {
            true => refusal.saying(&message()),
            false => refusal,
        }
    }

    /// Whether the host's code has a say in what a request is.
    pub(super) fn has_hooks(&self) -> bool {
        self.action.is_some()
            || self.cost.is_some()
            || !self.attributes.is_empty()
            || !self.amounts.is_empty()
    }
}
