//! Traffic with the mix of a real web server's log: most clients come once or twice, and most
//! requests are a client's first in a new second.
//!
//! The shares are those of `apache_access.log` in Rootly AI Labs' logs-dataset.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};
use std::{
    collections::{HashMap, VecDeque},
    net::{IpAddr, Ipv4Addr},
    ops::RangeInclusive,
};

/// Two minutes, in which a limiter fills up. They are not measured.
pub const WARM_UP: usize = 120;
/// Longer than any visit, so that the traffic is in full swing from its first second.
const LEAD: usize = 1000;

/// A kind of visit: how common it is, in how many seconds it makes requests, the seconds from
/// one of those to the next, and the chance that a request is followed by another at once.
struct Kind(u32, RangeInclusive<u32>, RangeInclusive<usize>, f64);

const KINDS: [Kind; 8] = [
    Kind(1000, 1..=1, 1..=1, 0.07),
    Kind(157, 2..=3, 1..=13, 0.22),
    Kind(69, 4..=7, 1..=12, 0.28),
    Kind(12, 8..=14, 1..=12, 0.2),
    Kind(3, 15..=35, 2..=14, 0.2),
    Kind(20, 15..=35, 1..=9, 0.2),
    Kind(8, 70..=110, 1..=5, 0.17),
    Kind(7, 70..=130, 1..=2, 0.17),
];

/// The addresses of each second's requests. Every visit has an address of its own.
pub fn generate(per_second: usize, seconds: usize) -> Vec<Vec<IpAddr>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let kinds = Vec::from_iter((KINDS.iter()).flat_map(|kind| (0..kind.0).map(move |_| kind)));
    let (mut traffic, mut client) = (vec![Vec::new(); 2 * LEAD + seconds], 0u32);
    for start in 0..LEAD + seconds {
        let mut requests = 0;
        while requests < per_second {
            let Kind(_, busy, gap, again) = kinds[rng.random_range(0..kinds.len())];
            // An odd factor scatters the addresses, and repeats none.
            client += 1;
            let address = IpAddr::from(Ipv4Addr::from_bits(client.wrapping_mul(0x9e37_79b1)));
            let mut second = start;
            for _ in 0..rng.random_range(busy.clone()) {
                let count = (1..).find(|_| !rng.random_bool(*again)).unwrap_or(1);
                if second >= LEAD {
                    traffic[second].extend(std::iter::repeat_n(address, count));
                }
                requests += count;
                second += rng.random_range(gap.clone());
            }
        }
    }
    let mut traffic = Vec::from_iter(traffic.drain(LEAD..LEAD + seconds));
    traffic.iter_mut().for_each(|it| it.shuffle(&mut rng));
    traffic
}

/// Fails unless each share of the traffic is within 3 points of the log's.
pub fn check_mix(traffic: &[Vec<IpAddr>]) -> anyhow::Result<()> {
    // For each request: the seconds in its client's window before it, and after it.
    let (mut windows, mut requests) = (HashMap::<IpAddr, VecDeque<usize>>::new(), Vec::new());
    for (second, addresses) in traffic.iter().enumerate() {
        for &address in addresses {
            let window = windows.entry(address).or_default();
            window.retain(|&earlier| second < earlier + 60);
            let before = window.len();
            window.extend((window.back() != Some(&second)).then_some(second));
            requests.extend((second >= WARM_UP).then_some((before, window.len())));
        }
    }
    let counts = |&&second: &&usize| second + 60 >= traffic.len();
    let clients = windows.values().map(|it| it.iter().filter(counts).count());
    let clients = Vec::from_iter(clients.filter(|&seconds| seconds > 0));

    let percent = |some: usize, all: usize| 100.0 * some as f64 / all as f64;
    let share = |is_one: &dyn Fn(usize, usize) -> bool| {
        let some = requests.iter().filter(|it| is_one(it.0, it.1));
        percent(some.count(), requests.len())
    };
    let within = |most| share(&|_, after| after <= most);
    let sparse = clients.iter().filter(|&&seconds| seconds <= 3).count();
    let shares = [
        ("into an empty window", 27.0, share(&|it, _| it == 0)),
        ("in a new second", 56.0, share(&|a, b| a > 0 && b > a)),
        ("in the same second", 17.0, share(&|a, b| a == b)),
        ("in a window of 1 second", 30.0, within(1)),
        ("in one of up to 3", 43.0, within(3)),
        ("in one of up to 6", 53.0, within(6)),
        ("in one of up to 12", 65.0, within(12)),
        ("in one of up to 30", 87.0, within(30)),
        ("of sparse clients", 87.0, percent(sparse, clients.len())),
    ];
    let close = (shares.iter()).all(|(_, real, ours)| (real - ours).abs() <= 3.0);
    anyhow::ensure!(close, "the mix is not the log's: {shares:.1?}");
    Ok(())
}
