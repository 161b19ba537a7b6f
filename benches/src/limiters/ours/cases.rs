//! ringlimit under any case.

use super::{LEAST_ROOM, tune};
use crate::{
    cases::{Call, Case, Features, Group, MINUTE, ROOMY_QUOTA, TOKENS},
    limiters::{
        api_key, key_table,
        quotas::{AnyKey, Library, Quotas, by_key},
    },
    timing::Runner,
    traffic::{self, ROUTES, Traffic, path},
};
use ringlimit::{KeyedLimiter, Limit, Limiter, Money, Plan, Policy, Quota, Request, Resets, Route};
use std::{hash::Hash, hint::black_box, time::Duration};

const PLANS: [&str; 2] = ["basic", "pro"];

struct Keyed<const TUNED: bool>(KeyedLimiter);

impl<const TUNED: bool> Library for Keyed<TUNED> {
    type Keyed<K: AnyKey> = Self;
    type Unkeyed = Self;
}

impl<const TUNED: bool> Keyed<TUNED> {
    fn with(group: Group, quotas: &[(u32, Duration)], keys: usize) -> Self {
        let mut builder = KeyedLimiter::builder();
        for &(limit, period) in quotas {
            let limit = limit.into();
            builder = builder.quota(match group {
                Group::Bucket => Quota::new(limit, period).burst(limit),
                Group::Calendar => Quota::calendar(limit, Resets::Day),
                Group::InFlight => Quota::in_flight(limit),
                _ => Quota::new(limit, period),
            });
        }
        if TUNED {
            let sized = builder.max_keys(keys.max(LEAST_ROOM));
            builder = sized.preallocate().ticking_clock();
        }
        Keyed(builder.build().expect("valid settings"))
    }
}

impl<K: Hash, const TUNED: bool> Quotas<K> for Keyed<TUNED> {
    fn new(quotas: &[(u32, Duration)], keys: usize) -> Self {
        Keyed::with(Group::Other, quotas, keys)
    }

    fn of_case(case: &Case) -> Self {
        Keyed::with(case.group, &case.quotas(), case.keys)
    }

    #[inline(always)]
    fn check(&self, key: &K) -> bool {
        black_box(self.0.check(key).map(|usage| usage.remaining())).is_ok()
    }

    #[inline(always)]
    fn check_n(&self, key: &K, cost: u32) -> bool {
        let usage = self.0.check_n(key, cost.into());
        black_box(usage.map(|usage| usage.remaining())).is_ok()
    }

    #[inline(always)]
    fn reserve(&self, key: &K, cost: u32) -> bool {
        let reserved = self.0.reserve(key, cost.into()).map(|reservation| {
            black_box(reservation.usage().remaining());
            reservation.settle((cost / 2).into());
        });
        black_box(reserved).is_ok()
    }
}

fn policy(case: &Case, has: Features, tuned: bool) -> Policy {
    // What a plan sets is otherwise 0, so a plan that did not hold would show as refusals.
    let unless_planned = |limit: u32| if has.plans { 0 } else { limit };
    let mut policy = Policy::builder()
        .ip_limit(case.ip_limit() as _)
        .tiers([(Money::ZERO, unless_planned(case.account_limit()) as _)]);
    let mut plans = PLANS.map(|name| Plan::new(name).rpm(case.account_limit() as _));
    for (at, (limit, period)) in case.quotas().into_iter().enumerate() {
        let name = format!("quota-{at}");
        policy = policy.limit(if case.key.text_length().is_none() {
            plans = plans.map(|plan| plan.limit(&name, limit as _));
            Limit::new(&name, unless_planned(limit) as _, period).by(["account"])
        } else if tuned {
            let by_user = Limit::new(&name, limit as _, period).by(["user"]);
            by_user.max_keys(case.keys.max(LEAST_ROOM))
        } else {
            Limit::new(&name, limit as _, period).by(["user"])
        });
    }
    if has.settling {
        let tokens = Limit::new("tokens", ROOMY_QUOTA as _, MINUTE);
        policy = policy.limit(tokens.by(["account"]).counts("tokens"));
    }
    for route in (0..ROUTES).filter(|_| has.routes) {
        let route = Route::new(&path(route, "{id}")).methods(["POST"]);
        policy = policy.route(match has.settling {
            true => route.amount("tokens", TOKENS.0.into()),
            false => route,
        });
    }
    for plan in plans.into_iter().filter(|_| has.plans) {
        policy = policy.plan(plan);
    }
    policy.build().expect("the limits are in range")
}

pub fn runner(case: &Case, traffic: &Traffic, tuned: bool) -> Box<dyn Runner> {
    let has = match case.call {
        Call::Decide(has) => has,
        call if call.is_keyed() && tuned => return by_key::<Keyed<true>>(case, traffic),
        call if call.is_keyed() => return by_key::<Keyed<false>>(case, traffic),
        _ => Features::default(),
    };
    let builder = Limiter::builder().policy(policy(case, has, tuned));
    let limiter = tune(builder, tuned.then_some(case.keys)).build();
    let limiter = limiter.expect("valid settings");
    let (accounts, key, requests) = (case.accounts(), case.key, &traffic.requests);
    let handles = key_table(accounts, |number| {
        let account = limiter.account(&number.to_string());
        let plan = has.plans.then_some(PLANS[number % PLANS.len()]);
        account.set_plan(plan).expect("the policy has the plan");
        account
    });
    let api_key = move |r: &traffic::Request| api_key(r.account.into());
    match case.call {
        Call::CheckIp => {
            requests.runner(move |r| black_box(limiter.check_ip(r.address(key))).is_admitted())
        }
        Call::CheckAccount => requests.runner(move |r| {
            let find = || handles.get(&api_key(r));
            black_box(limiter.check(r.address(key), None, find)).is_admitted()
        }),
        Call::CheckAccountById => {
            let ids = key_table(accounts, |number| number.to_string());
            requests.runner(move |r| {
                let find = || limiter.borrow_account(ids.get(&api_key(r))?);
                black_box(limiter.check(r.address(key), None, find)).is_admitted()
            })
        }
        _ => {
            let (texts, paths) = (traffic.texts.clone(), traffic.paths.clone());
            let tokens = [("tokens", TOKENS.0.into())];
            requests.runner(move |r| {
                let user = texts.get(r.client as usize).map(|it| ("user", it.as_str()));
                let mut request = Request::new()
                    .address(r.address(key))
                    .cost(r.cost.into())
                    .attributes(user.as_slice());
                if has.routes {
                    request = request.method("POST").path(&*paths[usize::from(r.route)]);
                } else if has.settling {
                    request = request.amounts(&tokens);
                }
                let mut report = limiter.decide(&request, || handles.get(&api_key(r)));
                let admitted = black_box(&report).is_admitted();
                if admitted && has.settling {
                    let reservation = report.take_reservation().expect("tokens were reserved");
                    reservation.settle(&[("tokens", TOKENS.1.into())]);
                }
                admitted
            })
        }
    }
}
