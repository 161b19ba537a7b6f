//! The latency of single decisions: while addresses churn, and at exactly the limit.

use clap::{Parser, ValueEnum};
use hdrhistogram::Histogram;
use ringlimit_benches::{
    limiters::{Contender, Limiter, Limits, Setup, Visitor, name, ours::Ringlimit},
    traffic,
};
use std::{
    any::Any,
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

const KEYS: usize = 1_000_000;

#[derive(Parser)]
enum Args {
    /// From an empty limiter to a million addresses, while ringlimit's policy is swapped every
    /// millisecond. Each address comes four times, spread over the next 100,000 arrivals.
    Churn {
        /// How many fresh limiters of each kind are timed, in turn
        #[arg(long, default_value_t = 3)]
        rounds: usize,
        /// Keys of 32 bytes in a KeyedLimiter, in place of addresses
        #[arg(long)]
        keyed: bool,
    },
    /// One address at exactly 20,000 a minute. Fails if ringlimit refuses it.
    Paced {
        #[arg(long, default_value_t = 75)]
        seconds: u32,
    },
}

struct Latencies(Histogram<u64>);

impl Latencies {
    fn new() -> Latencies {
        Latencies(Histogram::new_with_max(60_000_000_000, 3).expect("valid bounds"))
    }

    /// The figure includes one reading of the stopwatch.
    fn time(&mut self, decide: impl FnOnce() -> bool) -> bool {
        let start = Instant::now();
        let admitted = decide();
        self.0.saturating_record(start.elapsed().as_nanos() as u64);
        admitted
    }

    fn print_heading() {
        println!(
            "{:<15}{:>11}{:>11}{:>11}{:>11}{:>11}",
            "ns", "p50", "p99", "p99.9", "p99.99", "max"
        );
    }

    fn print(&self, label: &str) {
        let cells = [50.0, 99.0, 99.9, 99.99, 100.0]
            .map(|share| format!("{:>11}", self.0.value_at_percentile(share)));
        println!("{label:<15}{}", cells.concat());
    }
}

struct Churn<'a> {
    /// One of these two is empty.
    addresses: &'a [IpAddr],
    texts: &'a [String],
    latencies: &'a mut Latencies,
}

impl Visitor for Churn<'_> {
    type Output = ();

    fn visit<C: Contender + 'static>(self) {
        let limiter = C::new(Setup {
            text_keys: self.texts.len(),
            ..Setup::for_addresses(self.addresses.len(), Limits::ROOMY)
        });
        let (any, done) = (&limiter as &dyn Any, AtomicBool::new(false));
        let ours = (any.downcast_ref().map(|it: &Ringlimit<false>| &it.limiter))
            .or(any.downcast_ref().map(|it: &Ringlimit<true>| &it.limiter));
        thread::scope(|scope| {
            // Peers cannot change their limit, but they get the same waking neighbour.
            scope.spawn(|| {
                for limit in [20_000, 30_000]
                    .into_iter()
                    .cycle()
                    .take_while(|_| !done.load(Relaxed))
                {
                    if let Some(ours) = ours {
                        ours.set_policy(Limits::all(limit).policy())
                            .expect("only limits change");
                    }
                    thread::sleep(Duration::from_millis(1));
                }
            });
            let visits = (0..KEYS)
                .flat_map(|newest| [0, 100, 10_000, 100_000].map(|ago| newest.checked_sub(ago)));
            let refused = visits
                .flatten()
                .filter(|&at| !match self.texts.get(at) {
                    Some(text) => self.latencies.time(|| limiter.text(text)),
                    None => self.latencies.time(|| limiter.address(self.addresses[at])),
                })
                .count();
            done.store(true, Relaxed);
            assert_eq!(refused, 0);
        });
        // Freed memory would spare the next limiter its page faults.
        std::mem::forget(limiter);
    }
}

fn churn(rounds: usize, keyed: bool) {
    let (addresses, texts) = match keyed {
        true => (
            Vec::new(),
            Vec::from_iter((0..KEYS).map(|key| format!("{key:032}"))),
        ),
        false => (traffic::addresses(KEYS), Vec::new()),
    };
    let mut results: Vec<_> = Limiter::value_variants()
        .iter()
        .map(|&limiter| (limiter, Latencies::new()))
        .collect();
    for _ in 0..rounds {
        for (limiter, latencies) in &mut results {
            limiter.accept(Churn {
                addresses: &addresses,
                texts: &texts,
                latencies,
            });
        }
    }
    Latencies::print_heading();
    for (limiter, latencies) in results {
        latencies.print(&name(limiter));
    }
}

fn paced(seconds: u32) -> anyhow::Result<()> {
    const LIMIT: u32 = 20_000;
    let minute = Duration::from_secs(60);
    let (limiter, ip) = (
        Ringlimit::<false>::new(Setup::for_addresses(1, Limits::all(LIMIT))),
        traffic::addresses(1)[0],
    );
    let (mut latencies, mut decided, mut refused) = (Latencies::new(), Vec::new(), 0);
    let start = Instant::now();
    for request in 0..seconds.saturating_mul(LIMIT) / 60 {
        // A request that was late holds back its successor a minute on, or the client would
        // itself be over the limit.
        let due = match request.checked_sub(LIMIT) {
            Some(earlier) => decided[earlier as usize] + minute,
            None => start + minute / LIMIT * request,
        };
        while Instant::now() < due {}
        refused += u32::from(!latencies.time(|| limiter.address(ip)));
        decided.push(Instant::now());
    }
    Latencies::print_heading();
    latencies.print("ringlimit");
    println!("{} requests, {refused} refused", decided.len());
    anyhow::ensure!(refused == 0, "a client within its limit was refused");
    Ok(())
}

fn main() -> anyhow::Result<()> {
    match Args::parse() {
        Args::Churn { rounds, keyed } => churn(rounds, keyed),
        Args::Paced { seconds } => paced(seconds)?,
    }
    Ok(())
}
