//! The traffic that `ringlimit simulate` offers. Rates are chosen for the built-in policy.

use super::{
    script::{Script, random_key},
    small::money,
};
use crate::record::{Caller, Op, Record, Request};
use rand::RngExt;
use std::{net::Ipv6Addr, ops::Range};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Scenario {
    /// A day of 40 customers, with a batch job, a flood, key guessing and a cancel storm
    #[default]
    MixedDay,
    /// One address at 20,000 requests a minute, then above
    Flood,
    /// One address tries a new key with each request
    KeyGuessing,
    /// One account spreads its requests over 50 keys and addresses
    ManyKeys,
    /// An account cancels far faster than 30 a minute, beside its other work
    CancelStorm,
    /// Deliveries, a refund and an override move an account's limit under load
    TierChanges,
    /// Full bursts just before, at and after the window's edge
    WindowEdge,
    /// A million addresses in a minute, one request each
    RotatingAddresses,
}

impl Scenario {
    /// The scenario's records, in time order.
    pub fn generate(self, seed: u64) -> Vec<Record> {
        let mut script = Script::new(seed);
        let draw = match self {
            Scenario::MixedDay => mixed_day,
            Scenario::Flood => flood,
            Scenario::KeyGuessing => key_guessing,
            Scenario::ManyKeys => many_keys,
            Scenario::CancelStorm => cancel_storm,
            Scenario::TierChanges => tier_changes,
            Scenario::WindowEdge => window_edge,
            Scenario::RotatingAddresses => rotating_addresses,
        };
        draw(&mut script);
        script.finish()
    }
}

fn with_action(request: &Request, action: &str) -> Request {
    Request {
        action: Some(action.into()),
        ..request.clone()
    }
}

/// A customer who keeps within every limit, and so shows that others' refusals spare it.
fn bystander(script: &mut Script, seconds: Range<u64>) {
    let request = script.customer("bystander", "0");
    script.pace(seconds, 90, &request);
}

fn mixed_day(script: &mut Script) {
    const SPENDS: [&str; 10] = [
        "0", "0", "0", "4.20", "12", "30", "75", "240", "600", "1200",
    ];
    const LOAD_BY_HOUR: [u64; 24] = [
        3, 2, 2, 2, 2, 3, 4, 6, 8, 10, 11, 12, 11, 12, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3,
    ];
    let customers: Vec<Request> = (0..36)
        .map(|n| script.customer(&format!("customer-{:02}", n + 1), SPENDS[n % SPENDS.len()]))
        .collect();
    for (hour, load) in (0..).zip(LOAD_BY_HOUR) {
        script.scatter_with(hour * HOUR..(hour + 1) * HOUR, load * 5, |rng| Request {
            repeat: rng.random_range(1..=12),
            ..customers[rng.random_range(0..customers.len())].clone()
        });
    }

    let batch = script.customer("night-batch", "55");
    script.pace(2 * HOUR..3 * HOUR, 900, &batch);

    let newcomer = script.customer("newcomer", "0");
    script.pace(9 * HOUR..11 * HOUR, 280, &newcomer);
    script.spend(10 * HOUR, "newcomer", "25");

    let trader = script.customer("trader", "2600");
    script.pace(13 * HOUR..15 * HOUR, 240, &trader);
    let cancel = with_action(&trader, "cancel");
    script.pace(14 * HOUR..14 * HOUR + 30 * MINUTE, 420, &cancel);

    let partner = script.customer("partner", "100");
    let (account, rpm) = ("partner".into(), Some(5000));
    script.op(
        0,
        Op::Override {
            account,
            rpm,
            until: None,
        },
    );
    script.pace(17 * HOUR..17 * HOUR + 10 * MINUTE, 1500, &partner);

    let guesser = script.visitor();
    script.scatter_with(6 * HOUR..6 * HOUR + 20 * MINUTE, 300, |rng| Request {
        caller: Caller::Key(random_key(rng)),
        ..guesser.clone()
    });

    let flooder = script.visitor();
    script.pace(20 * HOUR..20 * HOUR + 50, 48_000, &flooder);
}

fn flood(script: &mut Script) {
    let flooder = script.visitor();
    script.pace(0..3 * MINUTE, 20_000, &flooder);
    script.pace(3 * MINUTE..6 * MINUTE, 30_000, &flooder);
    bystander(script, 0..6 * MINUTE);
}

fn key_guessing(script: &mut Script) {
    let guesser = script.visitor();
    script.scatter_with(0..3 * MINUTE, 30_000, |rng| Request {
        caller: Caller::Key(random_key(rng)),
        ..guesser.clone()
    });
    bystander(script, 0..3 * MINUTE);
}

fn many_keys(script: &mut Script) {
    script.spend(0, "key-ring", "10");
    for _ in 0..50 {
        let client = script.client_of("key-ring");
        script.scatter(0..5 * MINUTE, 20, &client);
    }
    bystander(script, 0..5 * MINUTE);
}

fn cancel_storm(script: &mut Script) {
    let trader = script.customer("trader", "100");
    script.scatter(0..5 * MINUTE, 400, &with_action(&trader, "status"));
    script.scatter(MINUTE..4 * MINUTE, 1500, &with_action(&trader, "cancel"));
    bystander(script, 0..5 * MINUTE);
}

fn tier_changes(script: &mut Script) {
    let grower = script.customer("grower", "0");
    script.scatter(0..12 * MINUTE, 800, &grower);
    script.spend(2 * MINUTE, "grower", "10");
    script.spend(4 * MINUTE, "grower", "40");
    script.spend(6 * MINUTE, "grower", "50");
    let (account, amount) = ("grower".into(), money("60"));
    script.op(8 * MINUTE, Op::Refund { account, amount });
    let (account, rpm) = ("grower".into(), Some(5000));
    script.op(
        10 * MINUTE,
        Op::Override {
            account,
            rpm,
            until: None,
        },
    );
    bystander(script, 0..12 * MINUTE);
}

fn window_edge(script: &mut Script) {
    // In milliseconds: where in its second the first burst falls, and the gap to the next.
    let clients = [
        ("too-early", 0, 59_900),
        ("across-the-edge", 900, 59_100),
        ("on-the-minute", 0, 60_000),
        ("a-second-late", 0, 61_000),
    ];
    for (account, first, gap) in clients {
        let burst = Request {
            repeat: 120,
            ..script.customer(account, "0")
        };
        let start = script.rng.random_range(0..20) * 1000 + first;
        for round in [start, start + 3 * MINUTE * 1000] {
            script.request(round, burst.clone());
            script.request(round + gap, burst.clone());
        }
    }
}

fn rotating_addresses(script: &mut Script) {
    // An odd step visits each /64 of the documentation range once.
    let (mut network, step) = (0u32, script.rng.random::<u32>() | 1);
    script.scatter_with(0..MINUTE, 1_000_000, |_| {
        network = network.wrapping_add(step);
        let bits = 0x2001_0db8 << 96 | u128::from(network) << 64 | 1;
        Request {
            ip: Some(Ipv6Addr::from_bits(bits).into()),
            ..Request::default()
        }
    });
    bystander(script, 0..MINUTE);
}
