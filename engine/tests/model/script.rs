//! Turns any bytes into operations that meet each other often: few clients, low limits, and
//! times around a window's edge. The property tests and the fuzzer share it.

use super::{
    Driver,
    op::{Caller, DOLLAR, Op, Request, Rules},
};
use std::{net::IpAddr, time::Duration};

const MAX: u32 = ringlimit::MAX_LIMIT;
const LIMITS: [u32; 13] = [3, 0, 1, 2, 4, 5, 7, 10, 20, 45, 100, 200_000, MAX];
const AMOUNTS: [u64; 6] = [DOLLAR, 0, 1, DOLLAR - 1, 2 * DOLLAR, i64::MAX as u64];
const ACTIONS: [&str; 6] = ["cancel", "export", " CanCel\t", "a", "b", "c"];
/// A limiter's time stops after 101 years.
const LAST_JUMP: Duration = Duration::from_secs(1 << 29);

/// Several spellings of one client, neighbours at each prefix length, and look-alikes.
const ADDRESSES: [&str; 14] = [
    "203.0.113.7",
    "::ffff:203.0.113.7",
    "64:ff9b::203.0.113.7",
    "::203.0.113.7",
    "203.0.113.8",
    "10.1.2.3",
    "::ffff:10.1.2.3",
    "0.0.0.0",
    "::",
    "2001:db8::1",
    "2001:db8::2",
    "2001:db8::1:0:0:1",
    "2001:db8:0:1::1",
    "2001:db8:1::1",
];

/// Makes each choice with one byte. Once they run out it takes the first option.
struct Dice<'a>(std::slice::Iter<'a, u8>);

impl Dice<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next().map_or(0, |&byte| usize::from(byte) % bound)
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    fn account(&mut self) -> String {
        self.pick(&["acme", "acme", "acme", "Acme"]).into()
    }

    fn address(&mut self) -> IpAddr {
        match self.below(2 * ADDRESSES.len() + 4) {
            index if index < ADDRESSES.len() => ADDRESSES[index].parse().unwrap(),
            index if index % 4 == 0 => crowd_member(self.below(64)),
            _ => ADDRESSES[0].parse().unwrap(),
        }
    }

    fn request(&mut self) -> Request {
        let caller = match self.below(12) {
            0..8 => Caller::Account(self.account()),
            8 => Caller::UnknownKey,
            9 => Caller::Removed(self.account()),
            _ => Caller::Anonymous,
        };
        let has_address = caller == Caller::Anonymous || self.below(2) == 1;
        let highest = u64::from(MAX);
        let rare_costs = [0, 5, 20, highest - 1, highest, highest + 1, 1 << 32, !0];
        Request {
            caller,
            address: has_address.then(|| self.address()),
            action: match self.below(4) {
                0 => None,
                1 => Some(self.pick(&ACTIONS).into()),
                _ => Some(ACTIONS[0].into()),
            },
            cost: match self.below(8) {
                0..5 => 1,
                5 => 2,
                6 => 3,
                _ if self.below(2) == 0 => self.pick(&rare_costs),
                // Around the most that fits in half a word of a ring.
                _ => 0xfffd + self.below(5) as u64,
            },
        }
    }

    fn pause(&mut self) -> Duration {
        match self.below(16) {
            0..5 => Duration::from_secs(1),
            5..8 => Duration::from_millis(self.pick(&[300, 1, 700, 999, 1500])),
            8..13 => Duration::from_secs(self.below(30) as u64),
            13 | 14 => Duration::from_secs(self.pick(&[58, 59, 60, 61, 62, 122])),
            _ => Duration::from_secs(self.pick(&[64, 61 << 8, 1 << 16, 1 << 24, 1 << 31])),
        }
    }

    /// Keeps what a swap must not change.
    fn successor(&mut self, first: &Rules) -> Rules {
        let ranges = [
            ("10.0.0.0", 8),
            ("2001:db8::1", 128),
            ("203.0.113.7", 32),
            ("::", 0),
        ];
        let range = |(address, length): (&str, u8)| (address.parse().unwrap(), length);
        let limited = self.pick(&[
            &["cancel"][..],
            &["export", " CANCEL"],
            &["a", "b", "c", "cancel", "export"],
            &["export"],
            &[],
        ]);
        Rules {
            ip_limit: self.pick(&LIMITS),
            exempt: Vec::from_iter(ranges.get(self.below(10)).copied().map(range)),
            tiers: (0..=self.below(3) as u64)
                .map(|tier| (tier * DOLLAR, self.pick(&LIMITS)))
                .collect(),
            actions: (limited.iter())
                .map(|name| (name.to_string(), self.pick(&LIMITS)))
                .collect(),
            ..first.clone()
        }
    }

    fn rare(&mut self, first: &Rules) -> Op {
        match self.below(16) {
            0 => Op::Deliver(self.account(), self.pick(&AMOUNTS)),
            1 => Op::Refund(self.account(), self.pick(&AMOUNTS)),
            2 => Op::SetSpend(self.account(), self.pick(&AMOUNTS)),
            3 | 4 => Op::Override(self.account(), Some(self.pick(&LIMITS))),
            5 => Op::Override(self.account(), self.pick(&[None, None, Some(MAX + 1)])),
            6 => Op::ClearAccount(self.account()),
            7 => Op::RemoveAccount(self.account()),
            8 => Op::ClearAddress(self.address()),
            9..12 => Op::SwapPolicy(self.successor(first)),
            12 => Op::SwapPolicy(self.rules()),
            13 => Op::StepBack(self.pause()),
            14 => Op::LookAtAction(self.account(), self.pick(&ACTIONS).into()),
            _ => Op::CountAddresses,
        }
    }

    fn rules(&mut self) -> Rules {
        let fixed = Rules {
            strict: self.pick(&[false, true]),
            ipv6_prefix: self.pick(&[64, 128, 48, 65, 80, 127, 0]),
            ..Rules::default()
        };
        self.successor(&fixed)
    }

    fn scene(&mut self, first: &Rules) -> Vec<Op> {
        match self.below(64) {
            0..20 => vec![Op::Request(self.request())],
            20..26 => vec![Op::Request(self.request()); self.below(8)],
            26..38 => vec![Op::Advance(self.pause()), Op::Request(self.request())],
            38..46 => vec![Op::Advance(self.pause())],
            46..61 => vec![self.rare(first)],
            // A client that keeps coming, for long enough to turn a ring.
            61 | 62 => {
                let pause = Op::Advance(Duration::from_secs(self.pick(&[1, 2, 7, 20])));
                let visit = [pause, Op::Request(self.request())];
                let visits = 2 * self.below(80);
                visit.into_iter().cycle().take(visits).collect()
            }
            // More addresses than a tiny table holds.
            _ => (self.below(64)..)
                .take(self.below(32))
                .map(|member| {
                    Op::Request(Request {
                        address: Some(crowd_member(member % 64)),
                        caller: Caller::Anonymous,
                        action: None,
                        cost: 1,
                    })
                })
                .collect(),
        }
    }
}

fn crowd_member(member: usize) -> IpAddr {
    match member as u8 {
        even if even % 2 == 0 => [198, 51, 100, even].into(),
        odd => [0x2001, 0xdb8, 0xffff, (odd / 8).into(), 0, 0, 0, odd.into()].into(),
    }
}

/// A limiter's settings, and what then happens to it.
#[derive(Clone, Debug)]
pub struct Script {
    rules: Rules,
    ceiling: usize,
    ops: Vec<Op>,
}

impl Script {
    /// Enough for the choices of one scene, or of the settings.
    pub const SCENE_BYTES: usize = 16;

    pub fn from_bytes(bytes: &[u8]) -> Script {
        let mut scenes = (bytes.chunks(Self::SCENE_BYTES)).map(|scene| Dice(scene.iter()));
        let mut settings = scenes.next().unwrap_or(Dice([].iter()));
        let ceiling = settings.pick(&[1, 1, 16, 200]);
        let rules = settings.rules();
        let ops = scenes.flat_map(|mut dice| dice.scene(&rules)).collect();
        Script {
            rules,
            ceiling,
            ops,
        }
    }

    /// Panics where the engine and the model differ.
    pub fn run(&self) -> Driver {
        let mut driver = Driver::new(&self.rules, self.ceiling);
        for op in &self.ops {
            let is_jump = matches!(op, Op::Advance(by) if by.as_secs() >= 1 << 24);
            if !is_jump || driver.model.now() < LAST_JUMP {
                driver.apply(op);
            }
        }
        driver.apply(&Op::CountAddresses);
        driver
    }
}
