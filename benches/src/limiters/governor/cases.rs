//! governor under any case. It reports what remains, as ringlimit does.
//!
//! It does less than ringlimit: a quota keeps its charge when a later one refuses, and an
//! estimate is never settled.

use super::{Settings, quota, store};
use crate::{
    cases::{Call, Case, Features, MINUTE, ROOMY_QUOTA, TOKENS},
    limiters::{
        api_key, key_table,
        quotas::{AnyKey, Library, Quotas, addresses, by_address, by_key, network},
    },
    timing::Runner,
    traffic::{ROUTES, Request, Traffic, path},
};
use governor::{
    InsufficientCapacity, RateLimiter,
    middleware::{StateInformationMiddleware, StateSnapshot},
    state::{InMemoryState, NotKeyed, keyed::DashMapStateStore},
};
use std::{hint::black_box, marker::PhantomData, num::NonZeroU32, sync::Arc, time::Duration};

type Over<K, Store, S> = RateLimiter<K, Store, <S as Settings>::Clock, StateInformationMiddleware>;
type Direct<S> = Over<NotKeyed, InMemoryState, S>;
type ByKey<K, S> = Over<K, DashMapStateStore<K, <S as Settings>::Hasher>, S>;

/// A limiter for each quota.
struct Keyed<K: AnyKey, S: Settings>(Vec<ByKey<K, S>>);
struct Unkeyed<S: Settings>(Vec<Direct<S>>);
struct Governor<S>(PhantomData<S>);

impl<S: Settings> Library for Governor<S> {
    type Keyed<K: AnyKey> = Keyed<K, S>;
    type Unkeyed = Unkeyed<S>;
}

#[inline(always)]
fn admitted<E>(result: Result<StateSnapshot, E>) -> bool {
    black_box(result.map(|state| state.remaining_burst_capacity())).is_ok()
}

#[inline(always)]
fn admitted_n<E>(
    cost: u32,
    check: impl FnOnce(NonZeroU32) -> Result<Result<StateSnapshot, E>, InsufficientCapacity>,
) -> bool {
    NonZeroU32::new(cost).is_some_and(|cost| check(cost).is_ok_and(admitted))
}

fn direct<S: Settings>((limit, period): (u32, Duration)) -> Direct<S> {
    RateLimiter::new(quota(limit, period), InMemoryState::default(), S::clock())
}

impl<K: AnyKey, S: Settings> Quotas<K> for Keyed<K, S> {
    fn new(quotas: &[(u32, Duration)], keys: usize) -> Self {
        let limiter = |&(limit, period): &_| {
            RateLimiter::new(quota(limit, period), store::<K, S>(keys), S::clock())
        };
        Keyed(quotas.iter().map(limiter).collect())
    }

    #[inline(always)]
    fn check(&self, key: &K) -> bool {
        self.0.iter().all(|it| admitted(it.check_key(key)))
    }

    #[inline(always)]
    fn check_n(&self, key: &K, cost: u32) -> bool {
        (self.0.iter()).all(|it| admitted_n(cost, |cost| it.check_key_n(key, cost)))
    }
}

impl<S: Settings> Quotas<()> for Unkeyed<S> {
    fn new(quotas: &[(u32, Duration)], _: usize) -> Self {
        Unkeyed(quotas.iter().copied().map(direct::<S>).collect())
    }

    #[inline(always)]
    fn check(&self, (): &()) -> bool {
        self.0.iter().all(|it| admitted(it.check()))
    }

    #[inline(always)]
    fn check_n(&self, (): &(), cost: u32) -> bool {
        (self.0.iter()).all(|it| admitted_n(cost, |cost| it.check_n(cost)))
    }
}

/// An account's own limiters. They need no lookup, and can have its plan's limits.
struct Account<S: Settings> {
    requests: Direct<S>,
    quotas: Unkeyed<S>,
    tokens: Option<Direct<S>>,
}

pub fn runner<S: Settings>(case: &Case, traffic: &Traffic) -> Box<dyn Runner> {
    let has = match case.call {
        Call::Decide(has) => has,
        Call::CheckIp => return by_address::<Governor<S>>(case, traffic),
        call if call.is_keyed() => return by_key::<Governor<S>>(case, traffic),
        _ => Features::default(),
    };
    let (by_network, key) = (addresses::<Governor<S>>(case), case.key);
    let address = move |r: &Request| by_network.check(&network(r.address(key)));
    let (accounts, per_minute) = (case.accounts(), (case.account_limit(), MINUTE));
    if case.call == Call::CheckAccountById {
        let ids = key_table(accounts, |number| number.to_string());
        let by_id = Keyed::<String, S>::new(&[per_minute], accounts);
        return traffic.requests.runner(move |r| {
            address(r) && (ids.get(&api_key(r.account.into()))).is_some_and(|id| by_id.check(id))
        });
    }
    let (of_account, of_user) = match key.text_length() {
        None => (case.quotas(), Vec::new()),
        Some(_) => (Vec::new(), case.quotas()),
    };
    let handles = key_table(accounts, |_| {
        Arc::new(Account::<S> {
            requests: direct::<S>(per_minute),
            quotas: Unkeyed::new(&of_account, 1),
            tokens: has.settling.then(|| direct::<S>((ROOMY_QUOTA, MINUTE))),
        })
    });
    let by_user = Keyed::<String, S>::new(&of_user, case.keys);
    let mut router = matchit::Router::new();
    for route in 0..ROUTES {
        let inserted = router.insert(path(route, "{id}"), ("POST", TOKENS.0));
        inserted.expect("the patterns differ");
    }
    let (texts, paths) = (traffic.texts.clone(), traffic.paths.clone());
    traffic.requests.runner(move |r| {
        let tokens = match has.routes.then(|| router.at(&paths[usize::from(r.route)])) {
            None => TOKENS.0,
            Some(Ok(route)) if route.value.0 == black_box("POST") => route.value.1,
            Some(_) => return false,
        };
        let charge = |limiter: &Direct<S>, cost| admitted_n(cost, |cost| limiter.check_n(cost));
        let cost = r.cost.into();
        address(r)
            && handles.get(&api_key(r.account.into())).is_some_and(|it| {
                (texts.get(r.client as usize)).is_none_or(|user| by_user.check_n(user, cost))
                    && it.quotas.check_n(&(), cost)
                    && (it.tokens.as_ref()).is_none_or(|limiter| charge(limiter, tokens))
                    && charge(&it.requests, cost)
            })
    })
}
