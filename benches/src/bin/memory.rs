//! Bytes asked of the allocator, per address and per account, and over an hour of churn.

use clap::ValueEnum;
use ringlimit::ManualClock;
use ringlimit_benches::{
    limiters::{Contender, Limiter, Limits, Visitor, name},
    workload::api_keys,
};
use ringlimit_harness::generate;
use std::{net::Ipv4Addr, thread, time::Duration};

const MILLION: usize = 1_000_000;
const ACCOUNTS: usize = 100_000;

/// The bytes that `work` leaves allocated.
fn held(work: impl FnOnce()) -> i64 {
    allocation_counter::measure(work).bytes_current
}

/// Bytes an account, after requests in two seconds.
struct PerAccount;

impl Visitor for PerAccount {
    type Output = i64;

    fn visit<C: Contender + 'static>(self) -> i64 {
        let (keys, ip) = (api_keys(ACCOUNTS), Ipv4Addr::LOCALHOST.into());
        let limiter = C::new(Limits::ROOMY, &keys);
        let visit_all = || assert!(keys.iter().all(|key| limiter.three_layers(ip, key, None)));
        let first = held(visit_all);
        thread::sleep(Duration::from_secs(1));
        (first + held(visit_all)) / ACCOUNTS as i64
    }
}

/// Bytes an address at a million: seen once, and seen again in a later second.
struct PerAddress;

impl Visitor for PerAddress {
    type Output = [f64; 2];

    fn visit<C: Contender + 'static>(self) -> [f64; 2] {
        let (addresses, mut limiter) = (generate::addresses(MILLION, 1), None);
        let empty = held(|| limiter = Some(C::new(Limits::ROOMY, &[])));
        let limiter = limiter.expect("just made");
        let visit_all = || assert!(addresses.iter().all(|&ip| limiter.address(ip)));
        let once = empty + held(visit_all);
        thread::sleep(Duration::from_secs(1));
        [once, once + held(visit_all)].map(|bytes| bytes as f64 / MILLION as f64)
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
    let mut empty = None;
    println!(
        "an empty ringlimit: {} bytes",
        held(|| empty = Some(ringlimit::Limiter::default()))
    );
    let limiter = empty.expect("just made");
    let idle = held(|| (0..ACCOUNTS).for_each(|id| drop(limiter.account(&id.to_string()))))
        / ACCOUNTS as i64;
    println!("an account that has needed no ring: {idle} bytes");

    println!(
        "{:<15}{:>14}{:>14}{:>14}",
        "bytes", "address once", "busy address", "busy account"
    );
    for &limiter in Limiter::value_variants() {
        let [once, busy] = limiter.accept(PerAddress);
        // A peer makes an account's state at its first request, and ringlimit beforehand.
        let account = limiter.accept(PerAccount)
            + if limiter == Limiter::Ringlimit {
                idle
            } else {
                0
            };
        println!("{:<15}{once:>14.1}{busy:>14.1}{account:>14}", name(limiter));
    }

    churn(MILLION, MILLION, 1, 60)?;
    churn(100_000, 98_000, 2, 60)?;
    churn(100_000, MILLION, 2, 6)
}
