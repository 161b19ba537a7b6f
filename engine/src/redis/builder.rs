//! The settings of a Redis store, and its first contact with the server.

use super::{
    Counting, OnOutage, RedisStore, Shared,
    ceiling::Ceiling,
    clock::StoreClock,
    counting::{assume::SeenRecords, batch::Batches, rules::StorePolicy},
    join::Joining,
    link::Link,
    names::Names,
    outage::Standby,
    places::Keeper,
    seen::SeenKeys,
    warnings::{Listener, Warnings},
};
use crate::{Clock, Limiter, Policy, policy::DEFAULT_CEILING, store::StoreError};
use arc_swap::ArcSwap;
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo, ProtocolVersion, TlsCertificates,
    io::tcp::TcpSettings,
};
use std::{
    fmt,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

const WRITES_IN_FLIGHT: usize = 16;
const LONGEST_DEADLINE: Duration = Duration::from_secs(3600);

/// Makes a [`RedisStore`], from [`RedisStore::builder`].
#[derive(Clone)]
#[must_use]
pub struct RedisStoreBuilder {
    url: String,
    policy: Policy,
    counting: Counting,
    on_outage: OnOutage,
    deadline: Duration,
    max_addresses: usize,
    prefix: String,
    clock: StoreClock,
    certificates: TlsCertificates,
    listener: Option<Listener>,
    joins_fleet: bool,
    joins_later: bool,
    is_stored_first: bool,
}

impl RedisStoreBuilder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            policy: Policy::default(),
            counting: Counting::default(),
            on_outage: OnOutage::default(),
            deadline: Duration::from_millis(250),
            max_addresses: DEFAULT_CEILING,
            prefix: "ringlimit".to_owned(),
            clock: StoreClock::default(),
            certificates: TlsCertificates {
                client_tls: None,
                root_cert: None,
            },
            listener: None,
            joins_fleet: true,
            joins_later: false,
            is_stored_first: false,
        }
    }

    /// The policy to start with. Give every node of a fleet the same.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Whether every request is put to Redis, as it is unless set.
    pub fn counting(self, counting: Counting) -> Self {
        Self { counting, ..self }
    }

    /// What becomes of requests that Redis does not decide: they are refused unless set.
    pub fn on_outage(self, on_outage: OnOutage) -> Self {
        Self { on_outage, ..self }
    }

    /// How long each call to Redis may take, from 1 ms to an hour: 250 ms unless set.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// The ceiling of addresses in Redis: a million unless set. Well past it, or when Redis is
    /// short of memory, each node counts new addresses by itself. It is also the
    /// [ceiling](crate::LimiterBuilder::max_addresses) of the node's tables for that and for
    /// [`OnOutage::Local`].
    pub fn max_addresses(mut self, max_addresses: usize) -> Self {
        self.max_addresses = max_addresses;
        self
    }

    /// What the names of all Redis keys begin with: `ringlimit` unless set. Stores with different
    /// prefixes share nothing.
    pub fn prefix(self, prefix: &str) -> Self {
        let prefix = prefix.to_owned();
        Self { prefix, ..self }
    }

    /// Counts by this clock in place of Redis's, for tests and replays. Give such a store a
    /// [prefix](Self::prefix) of its own, and [delete](RedisStore::delete_all) its data afterwards:
    /// its windows stay in Redis for a week of real time, however far the clock has moved.
    ///
    /// Its reading is also the Unix time of calendars and ends, and under it a place in flight never
    /// lapses. It may read up to 136 years. It cannot be combined with [`Counting::LocalFirst`].
    pub fn clock(self, clock: impl Clock) -> Self {
        let clock = StoreClock::of_host(clock);
        Self { clock, ..self }
    }

    /// Hears why calls to Redis fail, for the host's log. It gets the same text at most once in
    /// 10 s, and must not block.
    pub fn on_warning(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.listener = Some(Arc::new(AssertUnwindSafe(Box::new(listener))));
        self
    }

    /// For a program that manages accounts and decides no requests. Its `strict` and
    /// `ipv6_prefix` need not be the fleet's.
    pub fn for_administration(mut self) -> Self {
        self.joins_fleet = false;
        self
    }

    /// Lets [`connect`](Self::connect) succeed while Redis is down. The store then begins in an
    /// [outage](Self::on_outage), and joins when it can. A server that answers and refuses the
    /// store, say for its password, is still an error.
    pub fn join_later(mut self, joins_later: bool) -> Self {
        self.joins_later = joins_later;
        self
    }

    /// Puts an account's stored override, plan, own limits and billing day before those that a
    /// [`Caller`](crate::Caller) brings, as where support's writes must hold over a key service.
    /// Unless set, what is brought comes first. Spend that is brought always does.
    pub fn stored_first(mut self, is_stored_first: bool) -> Self {
        self.is_stored_first = is_stored_first;
        self
    }

    /// The authorities to trust for a `rediss://` URL, as PEM, in place of the system's.
    pub fn root_certificates(mut self, pem: &[u8]) -> Self {
        self.certificates.root_cert = Some(pem.to_vec());
        self
    }

    /// A certificate and its private key, as PEM, for servers that ask their clients for one.
    pub fn client_certificate(mut self, certificate: &[u8], key: &[u8]) -> Self {
        self.certificates.client_tls = Some(ClientTlsConfig {
            client_cert: certificate.to_vec(),
            client_key: key.to_vec(),
        });
        self
    }

    /// Connects, on the current tokio runtime, which needs its I/O and time drivers.
    ///
    /// # Errors
    /// If a setting is invalid, the server cannot be reached or refuses the password, it is older
    /// than Redis 6.2, its data has a newer format, or running nodes have another `strict` or
    /// `ipv6_prefix`. See also [`join_later`](Self::join_later).
    pub async fn connect(self) -> Result<RedisStore, StoreError> {
        if !(Duration::from_millis(1)..=LONGEST_DEADLINE).contains(&self.deadline) {
            return Err(StoreError::invalid("a deadline is from 1 ms to an hour"));
        }
        if self.counting == Counting::LocalFirst && !self.clock.is_real_time() {
            return Err(StoreError::invalid(
                "local-first counting runs in real time, so it cannot have a clock of the host's",
            ));
        }
        // A limiter knows which ceilings are valid.
        Limiter::builder()
            .max_addresses(self.max_addresses)
            .build()?;
        let names = Names::new(self.prefix)?;
        let standby = match self.on_outage {
            OnOutage::Refuse => None,
            OnOutage::Local => {
                let limiter = self
                    .clock
                    .lend_to(Limiter::builder().policy(self.policy.clone()));
                Some(Standby::new(
                    limiter.max_addresses(self.max_addresses).build()?,
                ))
            }
        };
        let client = client(&self.url, self.certificates)?;
        let rules = StorePolicy::new(self.policy, self.is_stored_first);
        let link = Arc::new(Link::new(client, Warnings::new(self.listener), self.clock));
        let store = Arc::new(Shared {
            batches: Batches::new(link.clone(), self.deadline),
            places: Keeper::new(link.clone(), names.clone(), self.deadline),
            link,
            names,
            deadline: self.deadline,
            rules: ArcSwap::from_pointee(rules),
            swapping: Mutex::new(()),
            keys: SeenKeys::new(),
            records: SeenRecords::new(),
            writes: tokio::sync::Semaphore::new(WRITES_IN_FLIGHT),
            runtime: tokio::runtime::Handle::current(),
            settling: tokio::sync::watch::Sender::new(()),
            counts: Default::default(),
            ceiling: Ceiling::new(self.max_addresses),
            standby,
            batch_sender: OnceLock::new(),
        });
        let joining = Joining {
            counting: self.counting,
            decides: self.joins_fleet,
        };
        match store.try_to_join(joining).await {
            Err(error) if self.joins_later && error.may_pass() => {
                store.join_in_background(joining, error);
            }
            joined => joined?,
        }
        Ok(RedisStore(store))
    }
}

fn client(url: &str, certificates: TlsCertificates) -> Result<Client, StoreError> {
    // The message leaves the URL out, because it may hold a password.
    let info = url.into_connection_info().map_err(|_| {
        StoreError::invalid(
            "the Redis URL is not of the form redis://[USER:PASSWORD@]HOST[:PORT][/DB], \
             or rediss://... for TLS; percent-encode any other signs in a password",
        )
    })?;
    // Only under RESP3 does the client report a connection that closes while idle.
    let settings = info.redis_settings().clone();
    let info = info
        .set_redis_settings(settings.set_protocol(ProtocolVersion::RESP3))
        .set_tcp_settings(TcpSettings::default().set_nodelay(true));
    if let ConnectionAddr::TcpTls { .. } = info.addr() {
        // rustls panics if a program has two providers and has chosen none. A choice made stands.
        #[allow(
            deprecated,
            reason = "the other provider needs a large C library built"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
    }
    let client = match (&certificates.root_cert, &certificates.client_tls) {
        (None, None) => Client::open(info),
        _ => Client::build_with_tls(info, certificates),
    };
    client.map_err(|error| StoreError::invalid(format!("the TLS settings are invalid: {error}")))
}

impl fmt::Debug for RedisStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStoreBuilder")
            .field("counting", &self.counting)
            .field("on_outage", &self.on_outage)
            .field("deadline", &self.deadline)
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}
