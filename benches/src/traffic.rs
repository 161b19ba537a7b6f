//! The clients of a case, and their requests.

use crate::{
    cases::{Case, Key, Spread},
    timing::Requests,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};
use std::{
    collections::HashSet,
    iter::repeat_with,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

pub const ROUTES: u8 = 20;

/// Small, so that reading the requests takes little of the cache from the limiter.
#[derive(Clone, Copy)]
pub struct Request {
    pub client: u32,
    pub account: u16,
    pub cost: u16,
    pub route: u8,
}

impl Request {
    /// An odd factor scatters the clients, and repeats none.
    #[inline(always)]
    pub fn integer(&self) -> u64 {
        (u64::from(self.client) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    #[inline(always)]
    pub fn address(&self, key: Key) -> IpAddr {
        let bits = self.integer() as u32;
        let prefix = 0x2001_0db8 << 32 | u128::from(bits);
        std::hint::black_box(match key {
            Key::Ipv6 => Ipv6Addr::from_bits(prefix << 64 | 1).into(),
            _ => Ipv4Addr::from_bits(bits).into(),
        })
    }
}

pub struct Traffic {
    pub requests: Requests<Request>,
    /// One for each client, if the case's key is text.
    pub texts: Arc<[String]>,
    /// One for each route.
    pub paths: Arc<[String]>,
}

impl Traffic {
    pub fn new(case: &Case) -> Traffic {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let (keys, (least, most)) = (case.keys as u32, case.cost.bounds());
        let request = |client, rng: &mut Xoshiro256PlusPlus| Request {
            client,
            account: (client % case.accounts().max(1) as u32) as u16,
            cost: rng.random_range(least..=most),
            route: rng.random_range(0..ROUTES),
        };
        let mut every_key = Vec::from_iter((0..keys).map(|client| request(client, &mut rng)));
        let text = |it| Some(text(Request::integer(it), case.key.text_length()?));
        let texts = every_key.iter().filter_map(text).collect();
        // At the least cost, they can fill a limit so that no other request fits.
        every_key.iter_mut().for_each(|it| it.cost = least);
        // The popular keys must not be the first that a table meets.
        every_key.shuffle(&mut rng);
        let draws = repeat_with(|| {
            let client = match case.spread {
                // A density of 1/x from 0.5 to keys + 0.5, rounded to a rank.
                Spread::Skewed => {
                    let x = 0.5 * f64::from(2 * keys + 1).powf(rng.random());
                    (x.round() as u32).clamp(1, keys) - 1
                }
                _ => rng.random_range(0..keys),
            };
            request(client, &mut rng)
        });
        let length = (6 * case.keys).clamp(1 << 14, 3_000_000);
        Traffic {
            requests: Requests::new(every_key, length, draws),
            texts,
            paths: (0..ROUTES).map(|route| path(route, "12345")).collect(),
        }
    }
}

/// Distinct for integers that differ in their low 48 bits.
fn text(integer: u64, length: usize) -> String {
    format!("{:0length$x}", integer & 0xffff_ffff_ffff)
}

/// The path of a route, or with `{id}` its pattern.
pub fn path(route: u8, id: &str) -> String {
    format!("/v1/resource-{route:02}/{id}/items")
}

/// `count` distinct IPv4 addresses, in random order.
pub fn addresses(count: usize) -> Vec<IpAddr> {
    let (mut rng, mut seen) = (Xoshiro256PlusPlus::seed_from_u64(1), HashSet::new());
    let distinct = repeat_with(|| rng.random::<u32>()).filter(|&bits| seen.insert(bits));
    let address = |bits| IpAddr::from(Ipv4Addr::from_bits(bits));
    distinct.take(count).map(address).collect()
}
