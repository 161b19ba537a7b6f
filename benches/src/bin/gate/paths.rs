//! The hot paths whose instructions are counted.
//!
//! The common ones run on the system's clock, so that its cost counts, and with few clients, so
//! that the seconds which happen to pass add next to nothing.

use ringlimit::{
    Decision, KeyedLimiter, Limiter, MAX_LIMIT, ManualClock, Money, Policy, Quota, Resets,
};
use ringlimit_benches::{
    instructions::{self, TURNS},
    policies::{Sections, Trial},
    visits::{self, WARM_UP},
};
use std::{
    array,
    hint::black_box,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

const CLIENTS: u32 = 16;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    clap::ValueEnum,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Path {
    Flood,
    Ipv4,
    Ipv6,
    Account,
    Action,
    AccountByName,
    FirstSight,
    NewSecond,
    Visits,
    TextKey,
    Request,
    UnmetLimits,
    AccountLimit,
    TextLimit,
    Routes20,
    Routes2000,
    IntegerKey,
    Cost,
    Reserve,
    TwoQuotas,
    Plan,
    Settling,
    PaidApi,
    Bucket,
    Calendar,
    InFlight,
}

fn counted<T: Outcome>(decide: impl Fn(u32) -> T) -> u32 {
    instructions::counted(decide, T::is_admitted)
}

trait Outcome {
    fn is_admitted(&self) -> bool;
}

impl Outcome for Decision {
    fn is_admitted(&self) -> bool {
        Decision::is_admitted(self)
    }
}

impl Outcome for bool {
    fn is_admitted(&self) -> bool {
        *self
    }
}

impl<T, E> Outcome for Result<T, E> {
    fn is_admitted(&self) -> bool {
        self.is_ok()
    }
}

/// The comparison's `visits` at a tenth of its rate, once the limiter has filled up.
fn count_visits(limiter: &Limiter, clock: &ManualClock) -> u32 {
    let traffic = visits::generate(1000, WARM_UP + 110);
    let requests = Vec::from_iter(traffic.iter().flat_map(|second| {
        let last = (1..).map(|count| count == second.len());
        second.iter().copied().zip(last)
    }));
    let decide = |&(address, ends_second): &(IpAddr, bool)| {
        let decision = limiter.check_ip(address);
        if ends_second {
            clock.advance(Duration::from_secs(1));
        }
        decision
    };
    let (warm_up, rest) = requests.split_at(requests.len() - TURNS as usize);
    warm_up.iter().for_each(|request| _ = decide(request));
    counted(|turn| decide(&rest[turn as usize]))
}

/// A whole `Request`, under a policy with these sections.
fn count_requests(fill: impl FnOnce(&mut Sections)) -> anyhow::Result<u32> {
    let mut sections = Sections::default();
    fill(&mut sections);
    // With time passing, the one account's window would widen or not by the machine's speed.
    let trial = Trial::new(sections, Limiter::builder().clock(ManualClock::new()))?;
    Ok(match sections.settling {
        true => counted(|turn| trial.decide_and_settle(turn)),
        false => counted(|turn| trial.decide(turn)),
    })
}

/// With a roomy quota for each period, in seconds.
fn keyed(periods: &[u64]) -> Result<KeyedLimiter, ringlimit::Error> {
    let quota = |&seconds| Quota::new(MAX_LIMIT.into(), Duration::from_secs(seconds));
    let builder = (periods.iter().map(quota)).fold(KeyedLimiter::builder(), |it, q| it.quota(q));
    // Tenths of a second pass too quickly here to be left to chance.
    builder.ticking_clock().build()
}

/// As [`Path::IntegerKey`], under another kind of quota.
fn count_kind(quota: Quota) -> Result<u32, ringlimit::Error> {
    let keyed = KeyedLimiter::builder()
        .quota(quota)
        .ticking_clock()
        .build()?;
    Ok(counted(|turn| keyed.check(&u64::from(turn % CLIENTS))))
}

/// With time passing, large costs would widen a window or not by the machine's speed.
fn keyed_for_costs() -> Result<KeyedLimiter, ringlimit::Error> {
    let builder = KeyedLimiter::builder().quota(Quota::per_minute(MAX_LIMIT.into()));
    builder.clock(ManualClock::new()).build()
}

fn v4(client: u32) -> IpAddr {
    black_box(Ipv4Addr::from_bits(client).into())
}

fn v6(client: u32) -> IpAddr {
    black_box(Ipv6Addr::new(0x2001, 0xdb8, 0, client as u16, 0, 0, 0, 1).into())
}

pub fn run(path: Path) -> anyhow::Result<()> {
    let ip_limit = if path == Path::Flood { 1 } else { MAX_LIMIT };
    let policy = Policy::builder()
        .ip_limit(ip_limit)
        .tiers([(Money::ZERO, MAX_LIMIT)])
        .actions([("cancel", MAX_LIMIT)]);
    let (builder, clock) = (
        Limiter::builder().policy(policy.build()?),
        ManualClock::new(),
    );
    let limiter = match path {
        Path::FirstSight | Path::NewSecond => builder.clock(clock.clone()).build()?,
        Path::Visits => {
            let tuned = builder.max_addresses(25_000).preallocate();
            tuned.clock(clock.clone()).build()?
        }
        _ => builder.build()?,
    };
    // Several, as one alone might count enough in a second to change its form in mid-run.
    let names: [String; CLIENTS as usize] = array::from_fn(|client| format!("ac{client:02}"));
    let accounts = names.each_ref().map(|name| limiter.account(name));
    let three_layers = |turn, action| {
        let account = &accounts[(turn % CLIENTS) as usize];
        limiter.check(v4(turn % CLIENTS), black_box(action), || Some(account))
    };
    let admitted = match path {
        Path::Flood => counted(|_| limiter.check_ip(v4(1))),
        Path::Ipv4 => counted(|turn| limiter.check_ip(v4(turn % CLIENTS))),
        Path::Ipv6 => counted(|turn| limiter.check_ip(v6(turn % CLIENTS))),
        Path::Account => counted(|turn| three_layers(turn, None)),
        Path::Action => counted(|turn| three_layers(turn, Some("cancel"))),
        Path::AccountByName => counted(|turn| {
            limiter.check(v4(turn % CLIENTS), None, || {
                limiter.find_account(black_box(&names[(turn % CLIENTS) as usize]))
            })
        }),
        // Few enough a minute that they stay in the first level, whatever the hash's key.
        Path::FirstSight => counted(|turn| {
            clock.set(Duration::from_secs((turn / 100).into()));
            limiter.check_ip(v4(turn))
        }),
        Path::NewSecond => counted(|turn| {
            clock.set(Duration::from_secs((turn / CLIENTS).into()));
            limiter.check_ip(v4(turn % CLIENTS))
        }),
        Path::Visits => count_visits(&limiter, &clock),
        Path::TextKey => {
            let keyed = keyed(&[60])?;
            let keys = Vec::from_iter((0..CLIENTS).map(|client| format!("{client:032}")));
            counted(|turn| keyed.check(keys[(turn % CLIENTS) as usize].as_str()))
        }
        Path::Request => count_requests(|_| ())?,
        Path::UnmetLimits => count_requests(|policy| policy.unmet = 100)?,
        Path::AccountLimit => count_requests(|policy| policy.by_account = 1)?,
        Path::TextLimit => count_requests(|policy| policy.by_text = 1)?,
        Path::Routes20 => count_requests(|policy| policy.routes = 20)?,
        Path::Routes2000 => count_requests(|policy| policy.routes = 2000)?,
        Path::IntegerKey => {
            let keyed = keyed(&[60])?;
            counted(|turn| keyed.check(&u64::from(turn % CLIENTS)))
        }
        Path::Cost => {
            let keyed = keyed_for_costs()?;
            counted(|turn| keyed.check_n(&u64::from(turn % CLIENTS), black_box(300)))
        }
        Path::Reserve => {
            let keyed = keyed_for_costs()?;
            let reserve = |turn| keyed.reserve(&u64::from(turn % CLIENTS), black_box(400));
            counted(|turn| reserve(turn).map(|it| it.settle(black_box(150))))
        }
        Path::TwoQuotas => {
            let keyed = keyed(&[60, 86_400])?;
            counted(|turn| keyed.check(&u64::from(turn % CLIENTS)))
        }
        Path::Bucket => count_kind(Quota::per_second(1_000_000).burst(MAX_LIMIT.into()))?,
        Path::Calendar => count_kind(Quota::calendar(MAX_LIMIT.into(), Resets::Year))?,
        Path::InFlight => count_kind(Quota::in_flight(1))?,
        Path::Plan => count_requests(|policy| (policy.plan, policy.by_account) = (true, 1))?,
        Path::Settling => count_requests(|policy| policy.settling = true)?,
        Path::PaidApi => count_requests(|policy| {
            (policy.routes, policy.by_account) = (20, 1);
            (policy.plan, policy.settling) = (true, true);
        })?,
    };
    let as_meant = if path == Path::Flood {
        admitted < TURNS / 100
    } else {
        admitted == TURNS
    };
    anyhow::ensure!(as_meant, "{path:?} admitted {admitted} of {TURNS}");
    Ok(())
}
