//! Every kind of table, at its ceiling and far past it.

use crate::rig::limit;
use ringlimit::{Caller, KeyedLimiter, Limiter, ManualClock, Policy, Quota, Report, Request};
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::Range,
    time::Duration,
};

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// The manual's recipe: by user and address, and ten times as many by address.
    Logins,
    Addresses,
    OneQuota,
    /// The other is a loose one, which comes first.
    TwoQuotas,
}

const KINDS: [Kind; 4] = [
    Kind::Logins,
    Kind::Addresses,
    Kind::OneQuota,
    Kind::TwoQuotas,
];

/// Keys by number, under one limit whose period has 60 ticks.
struct Table {
    kind: Kind,
    limiter: Limiter,
    keyed: KeyedLimiter,
    clock: ManualClock,
}

fn address(key: u32) -> IpAddr {
    Ipv4Addr::from_bits(key).into()
}

impl Table {
    fn new(kind: Kind, most: u32, ceiling: u32) -> Table {
        let (clock, ceiling) = (ManualClock::new(), ceiling as usize);
        let login = |name, most| limit(name, most, 900).actions(["login"]).max_keys(ceiling);
        let policy = match kind {
            Kind::Logins => Policy::builder()
                .limit(
                    login("login", most.into())
                        .by(["user", "address"])
                        .required(true),
                )
                .limit(login("login-address", u64::from(10 * most)).by(["address"])),
            _ => Policy::builder().ip_limit(most),
        };
        let limiter = Limiter::builder().policy(policy.build().unwrap());
        let keyed = match kind {
            Kind::TwoQuotas => {
                KeyedLimiter::builder().quota(Quota::per_second(u64::from(1000 * most)))
            }
            _ => KeyedLimiter::builder(),
        };
        let keyed = keyed
            .quota(Quota::per_minute(most.into()))
            .max_keys(ceiling);
        Table {
            limiter: (limiter.max_addresses(ceiling).clock(clock.clone()).build()).unwrap(),
            keyed: keyed.clock(clock.clone()).build().unwrap(),
            kind,
            clock,
        }
    }

    fn advance(&self, ticks: u32) {
        let tick = if matches!(self.kind, Kind::Logins) {
            15
        } else {
            1
        };
        self.clock.advance(Duration::from_secs(tick) * ticks);
    }

    /// Ten names share a prefix.
    fn login(&self, key: u32, cost: u32) -> Report {
        let (name, prefix) = (key.to_string(), u128::from(key / 10 + 1) << 64);
        let attributes = [("user", &*name)];
        let request = Request::new().address(IpAddr::from(Ipv6Addr::from_bits(prefix)));
        let request = request.action("login").cost(cost.into());
        (self.limiter).decide(&request.attributes(&attributes), Caller::anonymous)
    }

    /// What the key has used afterwards, by the decision. `None` if it is refused.
    fn charge(&self, key: u32, cost: u32) -> Option<u32> {
        match self.kind {
            Kind::Logins => {
                let report = Some(self.login(key, cost)).filter(Report::is_admitted)?;
                report.limits().next().map(|(_, usage)| usage.used() as u32)
            }
            Kind::Addresses => {
                (1..cost).for_each(|_| _ = self.limiter.check_ip(address(key)));
                let last = self.limiter.check_ip(address(key));
                last.is_admitted()
                    .then_some((last.limit()? - last.remaining()?) as u32)
            }
            _ => Some(self.keyed.check_n(&key, cost.into()).ok()?.used() as u32),
        }
    }

    fn look(&self, key: u32) -> u64 {
        match self.kind {
            Kind::Logins => self.login(key, u32::MAX).limits().next().unwrap().1.used(),
            Kind::Addresses => self.limiter.address_usage(address(key)).unwrap().used(),
            _ => self.keyed.usage(&key).used(),
        }
    }

    /// False if this kind has no way to.
    fn clear(&self, key: u32) -> bool {
        match self.kind {
            Kind::Logins => return false,
            Kind::Addresses => self.limiter.clear_address(address(key)),
            _ => self.keyed.clear(&key),
        }
        true
    }

    fn evictions(&self) -> u64 {
        match self.kind {
            Kind::Logins => self.limiter.limit_overflowed_requests("login").unwrap(),
            Kind::Addresses => self.limiter.overflowed_requests(),
            _ => self.keyed.overflowed_requests(),
        }
    }

    #[track_caller]
    fn assert_charges(&self, keys: Range<u32>, cost: u32, used: Option<u32>) {
        for key in keys {
            assert_eq!(self.charge(key, cost), used, "{:?}: key {key}", self.kind);
        }
    }
}

/// With fewer than a thousand keys of each sort, "under 0.1%" means none.
fn assert_survives_flood(kind: Kind, most: u32, ceiling: u32, flood: impl Fn(&Table, Range<u32>)) {
    let (table, full) = (Table::new(kind, most, ceiling), 0..ceiling / 2 - 1);
    table.assert_charges(full.clone(), most, Some(most));
    assert_eq!(table.evictions(), 0);
    for wave in 1..=10 {
        flood(&table, wave * ceiling..(wave + 1) * ceiling);
    }
    assert!(table.evictions() > u64::from(8 * ceiling), "{kind:?}");

    for newcomer in 11 * ceiling..11 * ceiling + ceiling / 2 {
        assert_eq!(table.look(newcomer), 0, "{kind:?}");
        assert_eq!(table.charge(newcomer, 1), Some(1), "{kind:?}");
        assert_eq!(table.look(newcomer), 1, "{kind:?}");
    }
    table.assert_charges(full.clone(), 1, None);
    assert!(
        full.clone().all(|key| table.look(key) == u64::from(most)),
        "{kind:?}"
    );

    // Whether or not a key of the flood is still there, a look tells what a decision will.
    for key in (10 * ceiling..11 * ceiling).step_by(3) {
        let used = table.look(key);
        assert_eq!(table.charge(key, 1), Some(used as u32 + 1), "{kind:?}");
    }
    let newcomer = 12 * ceiling;
    for key in [full.start, newcomer] {
        if table.clear(key) {
            assert_eq!(table.look(key), 0, "{kind:?}");
            assert_eq!(table.charge(key, most), Some(most), "{kind:?}");
            assert_eq!(table.charge(key, 1), None, "{kind:?}");
        }
    }

    // Once all that has expired, the table holds its ceiling again.
    let evictions = table.evictions();
    table.advance(60);
    for used in [1, 2] {
        table.assert_charges(13 * ceiling..14 * ceiling, 1, Some(used));
    }
    assert_eq!(table.evictions(), evictions, "{kind:?}");
}

#[test]
fn a_flood_of_keys_that_came_once_locks_out_nobody_and_frees_nobody() {
    for kind in KINDS {
        assert_survives_flood(kind, 5, 1900, |table, keys| {
            table.assert_charges(keys, 1, Some(1));
        });
    }
}

#[test]
fn no_key_inherits_the_large_costs_of_a_flood() {
    for kind in KINDS {
        assert_survives_flood(kind, 200, 100, |table, keys| {
            table.assert_charges(keys, 130, Some(130));
            table.advance(1);
        });
    }
}

#[test]
fn no_key_inherits_the_ticks_of_a_flood() {
    for kind in KINDS {
        assert_survives_flood(kind, 20, 200, |table, keys| {
            table.assert_charges(keys.clone(), 2, Some(2));
            for _ in 0..4 {
                table.advance(1);
                for key in keys.clone() {
                    let used = table.look(key);
                    assert_eq!(table.charge(key, 2), Some(used as u32 + 2), "{kind:?}");
                    assert!(used <= 8, "{kind:?}: {used}");
                }
            }
        });
    }
}

/// The busy keys came first, so their records lie in one run, which is longer than any sweep.
#[test]
fn below_the_ceiling_nothing_that_counts_is_forgotten() {
    const CEILING: u32 = 2000;
    for (kind, busy) in KINDS.into_iter().flat_map(|it| [(it, 1000), (it, 1900)]) {
        let (table, passing) = (Table::new(kind, 5, CEILING), CEILING - busy);
        table.assert_charges(0..busy, 1, Some(1));
        table.advance(30);
        for round in 1..=(3 * CEILING / passing).min(20) {
            let crowd = CEILING + round * passing..CEILING + (round + 1) * passing;
            for used in [1, 2] {
                table.assert_charges(0..busy, 1, Some(2));
                table.assert_charges(crowd.clone(), 1, Some(used));
                table.advance(30);
            }
            // Its second charge expires too.
            table.assert_charges(0..busy, 1, Some(2));
            table.advance(30);
        }
        assert_eq!(table.evictions(), 0, "{kind:?}");
    }
}
