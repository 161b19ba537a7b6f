//! The hot paths whose instructions are counted.
//!
//! The common ones run on the system's clock, so that its cost counts, and with few clients, so
//! that the seconds which happen to pass add next to nothing.

use ringlimit::{Decision, Limiter, MAX_LIMIT, ManualClock, Money, Policy};
use std::{
    hint::black_box,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

pub const DECISIONS: u32 = 100_000;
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
}

/// valgrind counts only inside the function of this name.
#[inline(never)]
fn counted(decide: impl Fn(u32) -> Decision) -> u32 {
    (0..DECISIONS)
        .map(|turn| u32::from(black_box(decide(black_box(turn))).is_admitted()))
        .sum()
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
        _ => builder.build()?,
    };
    let account = limiter.account("acme");
    let three_layers =
        |turn, action| limiter.check(v4(turn % CLIENTS), black_box(action), || Some(&account));
    let admitted = match path {
        Path::Flood => counted(|_| limiter.check_ip(v4(1))),
        Path::Ipv4 => counted(|turn| limiter.check_ip(v4(turn % CLIENTS))),
        Path::Ipv6 => counted(|turn| limiter.check_ip(v6(turn % CLIENTS))),
        Path::Account => counted(|turn| three_layers(turn, None)),
        Path::Action => counted(|turn| three_layers(turn, Some("cancel"))),
        Path::AccountByName => counted(|turn| {
            limiter.check(v4(turn % CLIENTS), None, || {
                limiter.find_account(black_box("acme"))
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
    };
    let as_meant = if path == Path::Flood {
        admitted < DECISIONS / 100
    } else {
        admitted == DECISIONS
    };
    anyhow::ensure!(as_meant, "{path:?} admitted {admitted} of {DECISIONS}");
    Ok(())
}
