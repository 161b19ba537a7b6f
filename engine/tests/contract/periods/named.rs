//! Named limits as the model's subject. A key is an account, and an attribute of the same name.

use super::scenario::{Charge, Subject, plain};
use crate::model::quotas::{Counted, Key, Quotas, Said};
use ringlimit::{
    Limit, Limiter, MAX_LIMIT, ManualClock, Money, Policy, Report, Request, Reservation,
};
use std::{cmp::Reverse, time::Duration};

pub struct Named(Limiter);

/// The others count in a table.
fn is_by_account(counted: &Counted) -> bool {
    counted.period.0 / 60 % 2 == counted.period.0 % 2
}

/// A limit that comes back may find its old usage, so each has a name of its own.
fn name(counted: &Counted) -> String {
    format!("limit-{}", counted.serial)
}

fn policy(model: &Quotas) -> Policy {
    let limit = |it: &Counted| {
        let by = if is_by_account(it) { "account" } else { "user" };
        let limit = Limit::new(&name(it), it.limit.into(), it.period.length());
        limit.by([by]).counts("tokens").max_keys(1)
    };
    let policy = Policy::builder().strict(model.all[0].period.1);
    let policy = policy.tiers([(Money::ZERO, MAX_LIMIT)]);
    let policy = (model.all.iter()).fold(policy, |policy, it| policy.limit(limit(it)));
    policy.build().unwrap()
}

impl Named {
    fn decide(&self, key: Key, tokens: u64, said: &[Said]) -> Report {
        let key = key.to_string();
        let (attributes, amounts) = ([("user", &*key)], [("tokens", tokens)]);
        let request = Request::new().attributes(&attributes).amounts(&amounts);
        let report = self.0.decide(&request, || self.0.account(&key));
        let seen = Vec::from_iter(report.limits().map(|(_, usage)| plain(usage)));
        assert_eq!(seen, Vec::from_iter(said.iter().map(|said| said.usage)));
        report
    }
}

impl Subject for Named {
    type Reservation = Reservation;
    const HAS_ONE_MODE: bool = true;

    fn new(model: &Quotas, clock: ManualClock) -> Named {
        let builder = Limiter::builder().policy(policy(model));
        Named(builder.clock(clock).build().unwrap())
    }

    fn replace(&self, model: &Quotas) {
        self.0.set_policy(policy(model)).unwrap();
    }

    fn charge(&self, charge: Charge, model: &Quotas, said: &[Said]) -> Option<Reservation> {
        let mut report = self.decide(charge.key, charge.cost, said);
        let retry_after = report.decision().retry_after().map_or(u64::MAX, u64::from);
        let seen = report.denied_by().map(|name| (retry_after, name.into()));

        let seconds = |wait: Duration| match wait {
            Duration::MAX => u64::MAX,
            _ => wait.as_millis().div_ceil(1000) as u64,
        };
        let refusals = (said.iter().zip(&model.all))
            .filter_map(|(said, counted)| Some((seconds(said.wait?), name(counted))));
        let longest = refusals.min_by_key(|&(seconds, _)| Reverse(seconds));
        assert_eq!(seen, longest, "{charge:?} at {:?}", model.now);
        report.take_reservation().filter(|_| charge.reserves)
    }

    fn settle(&self, reservation: Reservation, amount: u64) {
        reservation.settle(&[("tokens", amount)]);
    }

    fn compare(&self, key: Key, model: &Quotas) {
        assert!(!self.decide(key, !0, &model.look(key, 1)).is_admitted());
    }

    fn clear(&self, key: Key, model: &mut Quotas) {
        self.0.account(&key.to_string()).clear().unwrap();
        model.clear(key, is_by_account);
    }

    fn set_own_limit(&self, _: Key, _: Option<u32>, _: &mut Quotas) {}
}
