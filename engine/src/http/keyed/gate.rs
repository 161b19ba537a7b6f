//! Finds a request's key and charges it, for any web framework.

use crate::{
    Decision, HeaderStyle, KeyedLimiter, KeyedReservation, Layer, Policy,
    http::{Refusal, peer::Proxies, reply::RefusalBody},
    table::Key,
    value::{address::Address, style::Styles},
    wire::forwarded::Client,
};
use http::HeaderName;
use std::{fmt, hash::Hash, net::IpAddr, sync::Arc};

/// Hashed with the address of a request that lacks its key, so that no key can stand for it.
const WITHOUT_KEY: &[u8] = b"\xff without a key";

/// A request's head, in the types of its framework.
pub(in crate::http) trait Head {
    type Name: Clone + fmt::Debug;

    fn name(name: &HeaderName) -> Self::Name;
    fn lines(&self, name: &Self::Name) -> impl DoubleEndedIterator<Item = &[u8]>;
    fn peer(&self) -> Option<IpAddr>;
}

type KeyHook<H> = Arc<dyn Fn(&KeyedLimiter, &H) -> Option<Key> + Send + Sync>;
type PeerHook<H> = Arc<dyn Fn(&H) -> Option<IpAddr> + Send + Sync>;

pub(in crate::http) enum KeyedBy<H: Head> {
    Address,
    Header(H::Name),
    Closure(KeyHook<H>),
    Nothing,
}

impl<H: Head> KeyedBy<H> {
    #[track_caller]
    pub(in crate::http) fn header(name: &str) -> Self {
        KeyedBy::Header(H::name(&header_name(name)))
    }

    pub(in crate::http) fn closure<K: Hash>(
        find: impl Fn(&H) -> Option<K> + Send + Sync + 'static,
    ) -> Self {
        KeyedBy::Closure(Arc::new(move |limiter, head| {
            find(head).map(|key| limiter.key_of(&key))
        }))
    }
}

#[track_caller]
fn header_name(name: &str) -> HeaderName {
    match HeaderName::try_from(name) {
        Ok(name) => name,
        Err(_) => panic!("{name:?} is not the name of a header"),
    }
}

/// The settings of a keyed layer, and its limiter.
pub(in crate::http) struct Gate<H: Head> {
    pub(in crate::http) limiter: KeyedLimiter,
    keyed_by: Arc<KeyedBy<H>>,
    pub(in crate::http) peer: Option<PeerHook<H>>,
    pub(in crate::http) proxies: Proxies,
    /// That of `proxies`, in the framework's type.
    client_header: H::Name,
    ipv6_prefix: u8,
    pub(in crate::http) styles: Styles,
    pub(in crate::http) refusal_body: Option<RefusalBody>,
}

/// What an answer owes to the request that was admitted.
pub(in crate::http) struct Admitted {
    pub(in crate::http) decision: Decision,
    /// Holds the request's place, under a quota of requests in flight.
    pub(in crate::http) place: Option<Box<KeyedReservation>>,
}

/// The limit headers of an answer to a request that was admitted.
pub(in crate::http) enum Sent {
    Nothing,
    /// The values of [`USUAL_NAMES`], which are all that the default style has to say.
    Usual([u64; 3]),
    /// All of the decision's, unless the answer has a header of this name.
    Unless(&'static str),
}

pub(in crate::http) const USUAL_NAMES: [&str; 3] = [
    "x-ratelimit-limit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
];

impl Admitted {
    #[inline]
    pub(in crate::http) fn sent(&self) -> Sent {
        let styles = self.decision.styles();
        let (is_plain, is_ietf) = (
            styles.has(HeaderStyle::XRateLimit),
            styles.has(HeaderStyle::Ietf),
        );
        match (self.decision.usage(), is_plain, is_ietf) {
            (Some(it), true, false) => Sent::Usual([it.limit(), it.remaining(), it.reset()]),
            (_, true, _) => Sent::Unless(USUAL_NAMES[0]),
            (_, false, true) => Sent::Unless("ratelimit"),
            (_, false, false) => Sent::Nothing,
        }
    }
}

impl<H: Head> Gate<H> {
    #[track_caller]
    pub(in crate::http) fn new(
        quotas: impl TryInto<KeyedLimiter, Error: fmt::Display>,
        keyed_by: KeyedBy<H>,
    ) -> Self {
        let limiter = match quotas.try_into() {
            Ok(limiter) => limiter,
            Err(error) => panic!("the rate limit is not valid: {error}"),
        };
        let proxies = Proxies::default();
        Gate {
            limiter,
            keyed_by: Arc::new(keyed_by),
            peer: None,
            client_header: H::name(&proxies.header),
            proxies,
            ipv6_prefix: Policy::default().ipv6_prefix(),
            styles: Styles::default(),
            refusal_body: None,
        }
    }

    #[track_caller]
    pub(in crate::http) fn set_client_header(&mut self, name: &str) {
        self.proxies.header = header_name(name);
        self.client_header = H::name(&self.proxies.header);
    }

    #[track_caller]
    pub(in crate::http) fn set_ipv6_prefix(&mut self, bits: u8) {
        // A policy knows which prefixes are valid.
        match Policy::builder().ipv6_prefix(bits).build() {
            Ok(_) => self.ipv6_prefix = bits,
            Err(error) => panic!("{error}"),
        }
    }

    #[inline]
    pub(in crate::http) fn decide(&self, head: &H) -> Result<Admitted, Refusal> {
        let limiter = &self.limiter;
        let own_key = match &*self.keyed_by {
            KeyedBy::Address => None,
            KeyedBy::Header(name) => self.key_in_header(head, name)?,
            KeyedBy::Closure(find) => find(limiter, head),
            KeyedBy::Nothing => Some(limiter.key_of(&())),
        };
        let (key, layer) = match (own_key, &*self.keyed_by) {
            (Some(key), _) => (key, Layer::Limit),
            (None, KeyedBy::Address) => (limiter.key_of(&self.client(head)?), Layer::Ip),
            (None, _) => (
                limiter.key_of(&(WITHOUT_KEY, self.client(head)?)),
                Layer::Ip,
            ),
        };
        let (decision, place) = limiter.decide(key, layer);
        let decision = decision.with_styles(self.styles);
        match Refusal::unless_admitted(decision) {
            Some(refusal) => Err(refusal),
            None => Ok(Admitted { decision, place }),
        }
    }

    /// Two different values are refused, since the handler might read the one that is not charged.
    fn key_in_header(&self, head: &H, name: &H::Name) -> Result<Option<Key>, Refusal> {
        let mut values = head.lines(name).map(<[u8]>::trim_ascii);
        let Some(value) = values.find(|value| !value.is_empty()) else {
            return Ok(None);
        };
        if values.any(|other| !other.is_empty() && other != value) {
            return Err(Refusal::TWO_KEYS);
        }
        // As text, so that the host can name the key to the limiter.
        Ok(Some(match str::from_utf8(value) {
            Ok(text) => self.limiter.key_of(text),
            Err(_) => self.limiter.key_of(value),
        }))
    }

    /// The address that stands for the client's whole IPv6 prefix.
    #[inline]
    fn client(&self, head: &H) -> Result<IpAddr, Refusal> {
        let peer = match &self.peer {
            Some(find) => find(head),
            None => head.peer(),
        };
        let Some(peer) = peer else {
            return Err(Refusal::NO_PEER);
        };
        let client = match self.proxies.trusted.is_empty() {
            true => peer,
            false => self.behind_proxies(peer, head),
        };
        Ok(match client {
            IpAddr::V4(_) => client,
            IpAddr::V6(_) => Address::new(&client).client(self.ipv6_prefix),
        })
    }

    #[inline(never)]
    fn behind_proxies(&self, peer: IpAddr, head: &H) -> IpAddr {
        let (Client::At(client) | Client::Behind(client)) =
            (self.proxies).client_among(peer, || head.lines(&self.client_header));
        client
    }
}

impl<H: Head> Clone for Gate<H> {
    fn clone(&self) -> Self {
        Gate {
            limiter: self.limiter.clone(),
            keyed_by: self.keyed_by.clone(),
            peer: self.peer.clone(),
            proxies: self.proxies.clone(),
            client_header: self.client_header.clone(),
            refusal_body: self.refusal_body.clone(),
            ..*self
        }
    }
}

impl<H: Head> fmt::Debug for Gate<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("limiter", &self.limiter)
            .field("proxies", &self.proxies)
            .finish_non_exhaustive()
    }
}
