//! Bytes asked of the allocator, per key, address and account, and over an hour of churn.

use clap::ValueEnum;
use ringlimit::{KeyedLimiter, ManualClock, Quota};
use ringlimit_benches::{
    limiters::{Contender, Limiter, Limits, Setup, Visitor, api_key, name},
    traffic,
};
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

const MILLION: usize = 1_000_000;
const ACCOUNTS: usize = 100_000;

/// The bytes that `work` leaves allocated.
fn held(work: impl FnOnce()) -> i64 {
    allocation_counter::measure(work).bytes_current
}

/// Bytes for each of a million addresses, and each of 100,000 accounts found by id, after one
/// request. The accounts include the host's tables of keys, which are alike for all limiters.
struct OneRequest;

impl Visitor for OneRequest {
    type Output = [f64; 2];

    fn visit<C: Contender + 'static>(self) -> [f64; 2] {
        let addresses = traffic::addresses(MILLION);
        let for_addresses = Setup::for_addresses(MILLION, Limits::ROOMY);
        let for_accounts = Setup {
            accounts: ACCOUNTS,
            ..Setup::for_addresses(1, Limits::ROOMY)
        };
        [
            per_key(
                MILLION,
                || C::new(for_addresses),
                |it, at| it.address(addresses[at as usize]),
            ),
            per_key(
                ACCOUNTS,
                || C::new(for_accounts),
                |it, at| it.three_layers_by_id(addresses[0], &api_key(at as usize), None),
            ),
        ]
    }
}

/// ringlimit's bytes for each of a million addresses, which make `requests` in each of `seconds`.
fn per_address(seconds: u32, requests: u32) -> f64 {
    let (addresses, clock, mut kept) = (traffic::addresses(MILLION), ManualClock::new(), None);
    let bytes = held(|| {
        let builder = ringlimit::Limiter::builder().clock(clock.clone());
        let limiter = kept.insert(builder.build().expect("valid settings"));
        for _ in 0..seconds {
            for &ip in &addresses {
                assert!((0..requests).all(|_| limiter.check_ip(ip).is_admitted()));
            }
            clock.advance(Duration::from_secs(1));
        }
    });
    bytes as f64 / MILLION as f64
}

/// The bytes of a limiter, for each of its keys after one request.
fn per_key<L>(keys: usize, make: impl FnOnce() -> L, decide: impl Fn(&L, u32) -> bool) -> f64 {
    let mut kept = None;
    let bytes = held(|| {
        let limiter = kept.insert(make());
        assert!((0..keys as u32).all(|key| decide(limiter, key)));
    });
    bytes as f64 / keys as f64
}

/// With the defaults, but on a clock that stands still, so that no key expires.
fn keys_that_came_once() {
    let keyed = || {
        let builder = KeyedLimiter::builder().quota(Quota::per_minute(100));
        builder
            .clock(ManualClock::new())
            .build()
            .expect("valid settings")
    };
    let by_address = |keys, address: fn(u32) -> IpAddr| {
        let builder = || ringlimit::Limiter::builder().clock(ManualClock::new());
        let limiter = || builder().build().expect("valid settings");
        per_key(keys, limiter, |it, key| {
            it.check_ip(address(key)).is_admitted()
        })
    };
    let ipv4 = |key: u32| Ipv4Addr::from_bits(key).into();
    let ipv6 = |key: u32| Ipv6Addr::from_bits((0x2001_0db8 << 32 | u128::from(key)) << 64).into();
    println!(
        "{:<16}{:>14}{:>14}{:>14}{:>14}",
        "came once", "integer", "text", "IPv4", "IPv6 prefix"
    );
    for keys in [10_000, 100_000, MILLION] {
        let bytes = [
            per_key(keys, keyed, |it, key| it.check(&u64::from(key)).is_ok()),
            per_key(keys, keyed, |it, key| {
                it.check(&format!("{key:032}")).is_ok()
            }),
            by_address(keys, ipv4),
            by_address(keys, ipv6),
        ];
        println!(
            "{keys:<16}{}",
            bytes.map(|it| format!("{it:>14.1}")).concat()
        );
    }
}

/// New addresses every second, each seen in `visits` seconds in a row.
fn churn(ceiling: usize, per_minute: usize, visits: u32, minutes: u32) -> anyhow::Result<()> {
    let (clock, mut limiter) = (ManualClock::new(), None);
    let mut bytes = held(|| {
        limiter = Some(
            ringlimit::Limiter::builder()
                .max_addresses(ceiling)
                .clock(clock.clone())
                .build(),
        )
    });
    let (limiter, per_second) = (limiter.expect("just made")?, per_minute as u32 / 60);
    print!(
        "ceiling {ceiling}, {per_minute} a minute, each in {visits} s; bytes per address of the ceiling:"
    );
    for minute in 1..=minutes {
        bytes += held(|| {
            for second in (minute - 1) * 60..minute * 60 {
                clock.set(Duration::from_secs(second.into()));
                for client in
                    (second + 1).saturating_sub(visits) * per_second..(second + 1) * per_second
                {
                    let _ = limiter.check_ip(Some(Ipv4Addr::from_bits(client).into()));
                }
            }
        });
        if [1, 2, minutes / 2, minutes].contains(&minute) {
            print!(" {:.1} at minute {minute};", bytes as f64 / ceiling as f64);
        }
    }
    println!(
        " {} of {} requests found no room",
        limiter.overflowed_requests(),
        per_second * 60 * minutes * visits
    );
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let mut keyed = None;
    let bytes = held(|| keyed = Some(KeyedLimiter::new(Quota::per_minute(100))));
    println!("an empty KeyedLimiter: {bytes} bytes");
    let mut empty = None;
    println!(
        "an empty Limiter: {} bytes",
        held(|| empty = Some(ringlimit::Limiter::default()))
    );
    let limiter = empty.expect("just made");
    let idle = held(|| (0..ACCOUNTS).for_each(|id| drop(limiter.account(&id.to_string()))))
        / ACCOUNTS as i64;
    println!("an account that has needed no ring: {idle} bytes");
    keys_that_came_once();
    for (seconds, requests) in [(3, 2), (62, 3), (5, 70)] {
        let bytes = per_address(seconds, requests);
        println!("an address with {requests} requests in each of {seconds} s: {bytes:.1} bytes");
    }

    println!("{:<16}{:>14}{:>14}", "bytes", "address", "account");
    for &limiter in Limiter::value_variants() {
        let [address, account] = limiter.accept(OneRequest);
        println!("{:<16}{address:>14.1}{account:>14.1}", name(limiter));
    }

    churn(MILLION, MILLION, 1, 60)?;
    churn(100_000, 98_000, 2, 60)?;
    churn(100_000, MILLION, 2, 6)
}
