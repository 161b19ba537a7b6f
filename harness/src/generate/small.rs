//! Short random traces under tiny limits, in which a few records reach every rule.

use super::{Rng, rng};
use crate::record::{Caller, Event, MAX_COST, Op, Record, Request};
use rand::RngExt;
use ringlimit::{Money, Policy};
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

const ACTIONS: [&str; 2] = ["cancel", "export"];
const SPELLINGS: [&str; 5] = ["cancel", "cancel", " CANCEL", "export", "status"];
const AMOUNTS: [&str; 4] = ["0.00000001", "0.99999999", "1", "2"];

/// The shape of a short random trace.
#[derive(Clone, Copy, Debug)]
pub struct SmallTrace {
    /// Distinct clients, up to 256. Each comes in several spellings.
    pub addresses: u32,
    pub accounts: u32,
    /// Times run from 0 to below this.
    pub seconds: u64,
    pub events: usize,
    /// Limits go up to this, and costs and repeats a little above.
    pub max_limit: u32,
    /// Whether to mix in keys, spending, overrides and policy swaps.
    pub operations: bool,
}

impl Default for SmallTrace {
    fn default() -> Self {
        SmallTrace {
            addresses: 3,
            accounts: 2,
            seconds: 200,
            events: 100,
            max_limit: 8,
            operations: true,
        }
    }
}

impl SmallTrace {
    /// A policy to start with, strict for about half the seeds, and records in time order.
    pub fn generate(&self, seed: u64) -> (Policy, Vec<Record>) {
        let rng = &mut rng(seed);
        let strict = rng.random();
        let policy = self.policy(strict, rng);
        let mut times: Vec<Duration> = (0..self.events).map(|_| self.time(rng)).collect();
        times.sort();
        let record = |t| {
            let event = if self.operations && rng.random_ratio(1, 4) {
                Event::Op(self.op(strict, rng))
            } else {
                Event::Request(self.request(rng))
            };
            Record { t, event }
        };
        (policy, times.into_iter().map(record).collect())
    }

    fn time(&self, rng: &mut Rng) -> Duration {
        let anywhere = rng.random_range(0..1_000_000_000);
        let nanos = pick(&[0, 999_999_999, anywhere], rng);
        Duration::new(rng.random_range(0..self.seconds), nanos)
    }

    fn limit(&self, rng: &mut Rng) -> u32 {
        if rng.random_ratio(1, 20) {
            0
        } else {
            rng.random_range(1..=self.max_limit)
        }
    }

    fn policy(&self, strict: bool, rng: &mut Rng) -> Policy {
        let exempt = rng.random_ratio(1, 5).then_some("192.0.2.0");
        let tiers = ["0", "1", "2"].map(|minimum| (money(minimum), self.limit(rng)));
        let actions = ACTIONS.map(|name| {
            rng.random_ratio(3, 4)
                .then(|| (name, self.limit(rng).div_ceil(2)))
        });
        let policy = Policy::builder()
            .strict(strict)
            .ip_limit(self.limit(rng))
            .exempt(exempt.map(|range| range.parse().expect("a fixed address")))
            .tiers(tiers)
            .actions(actions.into_iter().flatten());
        policy.build().expect("max_limit is a valid limit")
    }

    fn account(&self, rng: &mut Rng) -> String {
        format!("a{}", rng.random_range(0..self.accounts))
    }

    fn key(&self, rng: &mut Rng) -> String {
        format!("k{}", rng.random_range(0..=self.accounts))
    }

    fn address(&self, rng: &mut Rng) -> IpAddr {
        let client = rng.random_range(0..self.addresses) as u8;
        let v4 = Ipv4Addr::new(192, 0, 2, client);
        if client % 3 == 2 {
            Ipv6Addr::new(0x2001, 0xdb8, 0, client.into(), 0, 0, 0, rng.random()).into()
        } else if rng.random_ratio(1, 5) {
            v4.to_ipv6_mapped().into()
        } else {
            v4.into()
        }
    }

    fn request(&self, rng: &mut Rng) -> Request {
        Request {
            ip: (self.addresses > 0 && rng.random_ratio(4, 5)).then(|| self.address(rng)),
            caller: match rng.random_range(0..10) {
                _ if self.accounts == 0 => Caller::Anonymous,
                0 => Caller::Anonymous,
                1..=3 => Caller::Key(self.key(rng)),
                _ => Caller::Account(self.account(rng)),
            },
            action: rng.random_ratio(1, 2).then(|| pick(&SPELLINGS, rng).into()),
            cost: match rng.random_range(0..40) {
                0 => MAX_COST,
                1..=8 => rng.random_range(1..=self.max_limit + 1).into(),
                _ => 1,
            },
            repeat: match rng.random_range(0..4) {
                0 => rng.random_range(1..=self.max_limit + 1),
                _ => 1,
            },
            ..Request::default()
        }
    }

    fn op(&self, strict: bool, rng: &mut Rng) -> Op {
        if self.accounts == 0 || rng.random_ratio(1, 6) {
            // Now and then, a swap that must be refused.
            let strict = strict != rng.random_ratio(1, 10);
            return Op::Policy(self.policy(strict, rng).into());
        }
        let (account, key) = (self.account(rng), self.key(rng));
        let amount = money(pick(&AMOUNTS, rng));
        match rng.random_range(0..8) {
            0..=2 => Op::Key { key, account },
            3 => Op::Revoke { key },
            4..=5 => Op::Spend { account, amount },
            6 => Op::Refund { account, amount },
            _ => Op::Override {
                account,
                rpm: rng.random_ratio(2, 3).then(|| self.limit(rng)),
                until: None,
            },
        }
    }
}

fn pick<T: Copy>(choices: &[T], rng: &mut Rng) -> T {
    choices[rng.random_range(0..choices.len())]
}

pub(super) fn money(amount: &str) -> Money {
    amount.parse().expect("a fixed amount")
}
