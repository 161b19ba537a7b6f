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
    time::Duration,
};

/// So that a busy machine makes a request slow, and does not fail it.
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    InProcess,
    Exact,
    LocalFirst,
    Limitador,
    LimitadorCached,
}

pub const KINDS: [(Kind, &str); 5] = [
    (Kind::InProcess, "ringlimit in one process"),
    (Kind::Exact, "ringlimit `exact`"),
    (Kind::LocalFirst, "ringlimit `local-first`"),
    (Kind::Limitador, "Limitador `redis`"),
    (Kind::LimitadorCached, "Limitador `redis_cached`"),
];

pub struct Customer {
    pub account: String,
    key: String,
    address: IpAddr,
}

impl Customer {
    pub fn new(number: u32) -> Customer {
        Customer {
            account: format!("customer-{number}"),
            key: format!("rl_{number:048x}"),
            address: Ipv4Addr::from_bits(0x0a00_0000 + number).into(),
        }
    }
}

/// Requests a minute.
#[derive(Clone, Copy)]
pub struct Limits {
    pub address: u32,
    pub account: u32,
}

pub enum Node {
    InProcess(Limiter, HashMap<String, Account>),
    Redis(RedisStore),
    /// It is handed the account, since it keeps no keys.
    Limitador(AsyncRateLimiter, Namespace),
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
    let policy = Policy::builder()
        .ip_limit(limits.address)
        .tiers(tiers)
        .build()?;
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
    for (variable, limit) in [("client", limits.address), ("account", limits.account)] {
        let always: [&str; 0] = [];
        limiter.add_limit(Limit::new("api", limit.into(), 60, always, [variable]));
    }
    Node::Limitador(limiter, namespace)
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
        })
    }
}
