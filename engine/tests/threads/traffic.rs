//! Random requests to all three layers of a tiny limiter, under a clock that the callers push.

use crate::{
    ledger::{Entry, Fact, Ledger},
    park::{self, Place},
};
use ringlimit::{Account, Clock, Decision, Layer, Limiter, Money, Policy, Usage};
use std::{
    net::{IpAddr, Ipv6Addr},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst, fence},
    },
    time::Duration,
};

const IP_LIMIT: u32 = 100;
const ACCOUNT_LIMIT: u32 = 120;
/// The first is mostly full. The second mostly has room, so its charges get given back.
const ACTIONS: [(&str, u32); 2] = [("cancel", 10), ("export", 60)];
const ACCOUNTS: usize = 2;
/// They take turns, a few at a time, so each finds its slot taken when it comes back.
const ADDRESSES: usize = 96;
/// Enough for the addresses of one minute, and those of threads that have stalled.
const CEILING: usize = 24;

/// An index into the ledgers: addresses, then each account followed by its actions.
pub type Log = Vec<(usize, Entry)>;

#[derive(Clone, Default)]
pub struct Seconds(Arc<AtomicU64>);

impl Seconds {
    /// Ordered against the relaxed accesses of the call that it brackets.
    pub fn read(&self) -> u64 {
        fence(SeqCst);
        self.0.load(SeqCst)
    }

    pub fn advance(&self, seconds: u64) {
        self.0.fetch_add(seconds, SeqCst);
    }
}

impl Clock for Seconds {
    fn now(&self) -> Duration {
        let now = Duration::from_secs(self.0.load(SeqCst));
        park::pass(Place::Clock);
        now
    }
}

/// A seeded linear congruential generator.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }
}

fn address(index: usize) -> IpAddr {
    match index % 2 {
        0 => [198, 51, 100, index as u8].into(),
        _ => Ipv6Addr::from_bits((index as u128 % 3) << 64 | index as u128).into(),
    }
}

fn account_ledger(account: usize) -> usize {
    ADDRESSES + account * (1 + ACTIONS.len())
}

/// Clones share everything.
#[derive(Clone)]
pub struct Traffic {
    limiter: Limiter,
    clock: Seconds,
    accounts: [Account; ACCOUNTS],
    span: u64,
}

impl Traffic {
    pub fn new(strict: bool) -> Traffic {
        let policy = Policy::builder()
            .strict(strict)
            .ipv6_prefix(128)
            .ip_limit(IP_LIMIT)
            .tiers([(Money::ZERO, ACCOUNT_LIMIT)])
            .actions(ACTIONS);
        let clock = Seconds::default();
        let builder = Limiter::builder().policy(policy.build().unwrap());
        let builder = builder.max_addresses(CEILING).clock(clock.clone());
        let limiter = builder.build().unwrap();
        Traffic {
            accounts: std::array::from_fn(|index| limiter.account(&index.to_string())),
            limiter,
            clock,
            span: 60 + u64::from(strict),
        }
    }

    pub fn advance(&self, seconds: u64) {
        self.clock.advance(seconds);
    }

    /// Makes one request and logs what it shows. Now and then it moves the clock first.
    pub fn decide(&self, dice: &mut Dice, log: &mut Log) {
        match dice.below(20_000) {
            0 => self.advance(59 + dice.below(4) as u64),
            1..1500 => self.advance(1),
            _ => {}
        }
        let first = self.clock.read();
        let client = (first as usize / 10 + dice.below(4)) % ADDRESSES;
        let (account, action) = (dice.below(ACCOUNTS + 1), dice.below(ACTIONS.len() + 1));
        let cost = [1, 1, 1, 3][dice.below(4)];
        let name = ACTIONS.get(action).map(|&(name, _)| name);
        let decision = match self.accounts.get(account) {
            None => self.limiter.check_ip(address(client)),
            Some(account) => match self.limiter.admit_ip(address(client)) {
                Err(refusal) => refusal,
                Ok(admitted) => {
                    park::pass(Place::KeyLookup);
                    admitted.charge(account, name, cost.into())
                }
            },
        };
        let last = self.clock.read();

        let mut note = |ledger, fact| log.push((ledger, Entry { first, last, fact }));
        let action = name.map(|_| account_ledger(account) + 1 + action);
        let reported = match (decision.denied_by(), decision.tier()) {
            (Some(Layer::Action), _) => action.unwrap(),
            (_, Some(_)) => account_ledger(account),
            (_, None) => client,
        };
        note(reported, Fact::Used(used(decision) as u32));
        match decision.denied_by() {
            Some(Layer::Ip) => return note(client, Fact::Refused(1)),
            Some(layer) => {
                note(reported, Fact::Refused(cost));
                if let Some(action) = action.filter(|_| layer == Layer::Account) {
                    note(action, Fact::GivenBack(cost));
                }
            }
            None if reported == client => {}
            None => {
                for ledger in action.into_iter().chain([reported]) {
                    note(ledger, Fact::Charged(cost));
                }
            }
        }
        note(client, Fact::Charged(1));
    }

    /// Changes no limit, but makes every decision work its terms out again.
    pub fn administer(&self, dice: &mut Dice) {
        let account = &self.accounts[dice.below(ACCOUNTS)];
        match dice.below(4) {
            0 => self.limiter.set_policy(self.limiter.policy()).unwrap(),
            1 => account.set_override(Some(ACCOUNT_LIMIT)).unwrap(),
            2 => account.set_override(None).unwrap(),
            _ => account.set_spend(Money::MAX),
        }
    }

    /// The name and state of each window, in the order of the ledgers.
    fn windows(&self) -> Vec<(String, Usage)> {
        let look = |at: IpAddr| (at.to_string(), self.limiter.address_usage(at).unwrap());
        let mut windows: Vec<_> = (0..ADDRESSES).map(address).map(look).collect();
        for account in &self.accounts {
            windows.push((format!("{account:?}"), account.status().usage()));
            windows.extend(ACTIONS.map(|(action, _)| {
                let usage = account.action_usage(action).unwrap();
                (format!("{action} of {account:?}"), usage)
            }));
        }
        windows
    }
}

fn used(decision: Decision) -> u64 {
    decision.limit().unwrap() - decision.remaining().unwrap()
}

/// The ledgers of all the windows of one [`Traffic`].
pub struct Auditor {
    ledgers: Vec<Ledger>,
    audited_until: u64,
    /// For addresses, accounts and actions: how many requests each admitted and refused.
    totals: [[u64; 2]; 3],
}

impl Auditor {
    pub fn new(traffic: &Traffic) -> Auditor {
        let ledger = |(name, usage): (String, Usage)| Ledger {
            name,
            limit: usage.limit() as u32,
            span: traffic.span,
            entries: Vec::new(),
        };
        Auditor {
            ledgers: traffic.windows().into_iter().map(ledger).collect(),
            audited_until: 0,
            totals: Default::default(),
        }
    }

    /// Checks the logs of a round, which lasts over a minute. No decision may be under way.
    pub fn audit(&mut self, traffic: &Traffic, logs: impl IntoIterator<Item = Log>) {
        for (ledger, entry) in logs.into_iter().flatten() {
            let layer = match ledger.checked_sub(ADDRESSES) {
                None => 0,
                Some(index) => 1 + usize::from(index % (1 + ACTIONS.len()) > 0),
            };
            match entry.fact {
                Fact::Charged(_) => self.totals[layer][0] += 1,
                Fact::Refused(_) => self.totals[layer][1] += 1,
                _ => {}
            }
            self.ledgers[ledger].entries.push(entry);
        }
        // In a second of its own, a look must show all that was charged and nothing else.
        traffic.advance(1);
        assert_eq!(traffic.limiter.overflowed_requests(), 0);
        let now = traffic.clock.read();
        let windows = self.ledgers.iter_mut().zip(traffic.windows());
        for (ledger, (_, usage)) in windows {
            assert!(usage.used() <= usage.limit(), "{}", ledger.name);
            ledger.entries.push(Entry {
                first: now,
                last: now,
                fact: Fact::Used(usage.used() as u32),
            });
            ledger.audit(self.audited_until..now + 1);
        }
        traffic.advance(1);
        self.audited_until = now + 1;
    }

    /// Panics unless each layer both admitted and refused.
    pub fn assert_coverage(&self) {
        let totals = self.totals;
        println!("admitted and refused, by layer: {totals:?}");
        assert!(totals.as_flattened().iter().all(|&total| total > 100));
    }
}
