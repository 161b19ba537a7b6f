//! The limiters that a fleet can be made of. Each limits the address and the account of a key.

use anyhow::Result;
use limitador_redis::{
    AsyncRateLimiter,
    limit::{Limit, Namespace},
    storage::{
        AsyncCounterStorage,
        redis::{AsyncRedisStorage, CachedRedisStorageBuilder},
    },
};
use ringlimit::{
    Account, Caller, Limiter, Money, Policy, Request,
    redis::{Counting, RedisStore},
    store::Import,
};
use std::{
    collections::HashMap,
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::Duration,
};
use trypema::{
    BucketSize, RateLimit, RateLimitDecision, RateLimiterBuilder, WindowSize,
    hybrid::HybridRateLimiterProvider, redis::RedisKey,
};

/// So that a busy machine makes a request slow, and does not fail it.
const DEADLINE: Duration = Duration::from_secs(10);
const DAY: u64 = 86_400;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Kind {
    InProcess,
    Exact,
    LocalFirst,
    Limitador,
    LimitadorCached,
    Trypema,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::InProcess => "ringlimit in one process",
            Kind::Exact => "ringlimit `exact`",
            Kind::LocalFirst => "ringlimit `local-first`",
            Kind::Limitador => "Limitador `redis`",
            Kind::LimitadorCached => "Limitador `redis_cached`",
            Kind::Trypema => "trypema `hybrid`",
        }
    }
}

pub struct Customer {
    pub account: String,
    key: String,
    address: IpAddr,
    /// trypema takes only text, and is spared the work of writing it.
    address_as_key: RedisKey,
}

impl Customer {
    pub fn new(number: u32) -> Customer {
        let address = IpAddr::from(Ipv4Addr::from_bits(0x0a00_0000 + number));
        Customer {
            account: format!("customer-{number}"),
            key: format!("rl_{number:048x}"),
            address,
            address_as_key: RedisKey::try_from(address.to_string()).expect("it has no colon"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// Requests a minute.
    pub address: u32,
    pub account: u32,
    /// A named limit on an account's requests in a day.
    pub daily: Option<u32>,
}

impl Limits {
    /// What each is by, its limit and its period in seconds. The address comes first.
    fn all(self) -> impl Iterator<Item = (&'static str, u32, u64)> {
        let daily = self.daily.map(|limit| ("account", limit, DAY));
        [("client", self.address, 60), ("account", self.account, 60)]
            .into_iter()
            .chain(daily)
    }
}

pub enum Node {
    InProcess(Limiter, HashMap<String, Account>),
    Redis(RedisStore),
    /// It is handed the account, since it keeps no keys.
    Limitador(AsyncRateLimiter, Namespace),
    /// A provider for each limit, and the account of each key.
    Trypema(
        Vec<(Arc<HybridRateLimiterProvider>, RateLimit)>,
        HashMap<String, RedisKey>,
    ),
}

/// Three nodes, or the one process.
pub async fn start(
    kind: Kind,
    url: &str,
    limits: Limits,
    customers: &[Customer],
) -> Result<Vec<Node>> {
    let spend: Money = "2500".parse()?;
    let lower_tiers = Policy::default().tiers().take(6).collect::<Vec<_>>();
    let tiers = lower_tiers.into_iter().chain([(spend, limits.account)]);
    let mut policy = Policy::builder().ip_limit(limits.address).tiers(tiers);
    if let Some(limit) = limits.daily {
        let daily = ringlimit::Limit::new("daily", limit.into(), Duration::from_secs(DAY));
        policy = policy.limit(daily.by(["account"]));
    }
    let policy = policy.build()?;
    if kind == Kind::InProcess {
        let limiter = Limiter::new(policy);
        let keys = customers
            .iter()
            .map(|it| (it.key.clone(), limiter.account(&it.account)));
        let keys: HashMap<_, _> = keys.collect();
        keys.values().for_each(|account| account.set_spend(spend));
        return Ok(vec![Node::InProcess(limiter, keys)]);
    }
    let builder = RedisStore::builder(url).policy(policy).deadline(DEADLINE);
    let mut import = Import::new();
    for Customer { account, key, .. } in customers {
        import.add(account, Some(key), Some(spend), None)?;
    }
    builder.clone().connect().await?.import(&import).await?;
    let mut nodes = Vec::new();
    for _ in 0..3 {
        let store = |counting| builder.clone().counting(counting).connect();
        nodes.push(match kind {
            Kind::Exact => Node::Redis(store(Counting::Exact).await?),
            Kind::LocalFirst => Node::Redis(store(Counting::LocalFirst).await?),
            Kind::Limitador => limitador(AsyncRedisStorage::new(url).await?, limits),
            Kind::Trypema => trypema(url, limits, customers).await?,
            _ => {
                // Room for every counter. It flushes each second.
                let counters = 4 * customers.len() + 100;
                let cached = CachedRedisStorageBuilder::new(url).response_timeout(DEADLINE);
                limitador(cached.max_cached_counters(counters).build().await?, limits)
            }
        });
    }
    Ok(nodes)
}

fn limitador(storage: impl AsyncCounterStorage + 'static, limits: Limits) -> Node {
    let limiter = AsyncRateLimiter::new_with_storage(Box::new(storage));
    let namespace = Namespace::from("api");
    for (variable, limit, seconds) in limits.all() {
        let always: [&str; 0] = [];
        limiter.add_limit(Limit::new("api", limit.into(), seconds, always, [variable]));
    }
    Node::Limitador(limiter, namespace)
}

/// It keeps its default of a sync every 10 ms. Its buckets are as long as ringlimit's ticks.
async fn trypema(url: &str, limits: Limits, customers: &[Customer]) -> Result<Node> {
    let connection = redis::Client::open(url)?;
    let patient = redis::aio::ConnectionManagerConfig::new().set_response_timeout(Some(DEADLINE));
    let connection = connection
        .get_connection_manager_with_config(patient)
        .await?;
    let mut providers = Vec::new();
    for (variable, limit, seconds) in limits.all() {
        let provider = HybridRateLimiterProvider::builder(connection.clone())
            .prefix(RedisKey::try_from(format!("{variable}-{seconds}"))?)
            .window_size(WindowSize::seconds_or_panic(seconds))
            .bucket_size(BucketSize::milliseconds_or_panic(seconds * 1000 / 60));
        // It multiplies by the period again, and rounds down.
        let rate = RateLimit::per_second((f64::from(limit) + 0.5) / seconds as f64)?;
        providers.push((provider.build()?, rate));
    }
    let account = |it: &Customer| Ok((it.key.clone(), RedisKey::try_from(&*it.account)?));
    let accounts = customers.iter().map(account).collect::<Result<_>>()?;
    Ok(Node::Trypema(providers, accounts))
}

impl Node {
    pub async fn admits(&self, customer: &Customer) -> Result<bool> {
        let request = Request::new().address(customer.address);
        Ok(match self {
            Node::InProcess(limiter, keys) => limiter
                .decide(&request, || keys.get(&customer.key))
                .is_admitted(),
            Node::Redis(store) => store
                .decide(&request, Caller::stored_key(&customer.key))
                .await?
                .is_admitted(),
            Node::Limitador(limiter, namespace) => {
                let values = [
                    ("client", customer.address.to_string()),
                    ("account", customer.account.clone()),
                ];
                let context = HashMap::from(values.map(|(name, value)| (name.to_owned(), value)));
                !limiter
                    .check_rate_limited_and_update(namespace, &context, 1, false)
                    .await?
                    .limited
            }
            Node::Trypema(providers, accounts) => {
                let (client, account) = (&customer.address_as_key, &accounts[&customer.key]);
                for ((provider, rate), key) in providers.iter().zip([client, account, account]) {
                    let decision = provider.absolute().inc(key, rate, 1).await?;
                    if !matches!(decision, RateLimitDecision::Allowed) {
                        return Ok(false);
                    }
                }
                true
            }
        })
    }
}
