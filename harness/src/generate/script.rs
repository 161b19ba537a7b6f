//! The strokes from which scenarios are drawn.

use super::{Rng, rng, small::money};
use crate::record::{Caller, Event, Op, Record, Request};
use rand::RngExt;
use std::{
    net::{IpAddr, Ipv4Addr},
    ops::Range,
    time::Duration,
};

/// Traffic in the making, in no order yet.
pub(super) struct Script {
    pub(super) rng: Rng,
    records: Vec<Record>,
    addresses: u32,
}

impl Script {
    pub(super) fn new(seed: u64) -> Script {
        Script {
            rng: rng(seed),
            records: Vec::new(),
            addresses: 0,
        }
    }

    /// Gives each request a duration, for limits on requests in flight. One in twenty is slow.
    pub(super) fn finish(mut self) -> Vec<Record> {
        self.records.sort_by_key(|record| record.t);
        for record in &mut self.records {
            if let Event::Request(request) = &mut record.event {
                let longest = if self.rng.random_ratio(1, 20) {
                    5000
                } else {
                    300
                };
                request.details.duration =
                    Duration::from_millis(self.rng.random_range(20..longest));
            }
        }
        self.records
    }

    pub(super) fn op(&mut self, second: u64, op: Op) {
        self.records.push(Record {
            t: Duration::from_secs(second),
            event: Event::Op(op),
        });
    }

    pub(super) fn request(&mut self, millisecond: u64, request: Request) {
        self.records.push(Record {
            t: Duration::from_millis(millisecond),
            event: Event::Request(request),
        });
    }

    /// A request with no key, from a new address in the range that is reserved for benchmarks.
    pub(super) fn visitor(&mut self) -> Request {
        self.addresses += 1;
        let bits = Ipv4Addr::new(198, 18, 0, 0).to_bits() + self.addresses;
        Request {
            ip: Some(IpAddr::from(Ipv4Addr::from_bits(bits))),
            ..Request::default()
        }
    }

    pub(super) fn spend(&mut self, second: u64, account: &str, amount: &str) {
        let (account, amount) = (account.into(), money(amount));
        self.op(second, Op::Spend { account, amount });
    }

    /// Issues the account one more key, and gives a request with it from a new address.
    pub(super) fn client_of(&mut self, account: &str) -> Request {
        let key = random_key(&mut self.rng);
        let caller = Caller::Key(key.clone());
        let account = account.into();
        self.op(0, Op::Key { key, account });
        Request {
            caller,
            ..self.visitor()
        }
    }

    /// Opens an account that has spent this much, and gives a request of its first client.
    pub(super) fn customer(&mut self, account: &str, spend: &str) -> Request {
        self.spend(0, account, spend);
        self.client_of(account)
    }

    /// Makes requests at random times, at this mean rate.
    pub(super) fn scatter_with(
        &mut self,
        seconds: Range<u64>,
        per_minute: u64,
        mut make: impl FnMut(&mut Rng) -> Request,
    ) {
        for _ in 0..(seconds.end - seconds.start) * per_minute / 60 {
            let millisecond = self
                .rng
                .random_range(seconds.start * 1000..seconds.end * 1000);
            let request = make(&mut self.rng);
            self.request(millisecond, request);
        }
    }

    pub(super) fn scatter(&mut self, seconds: Range<u64>, per_minute: u64, request: &Request) {
        self.scatter_with(seconds, per_minute, |_| request.clone());
    }

    /// Makes one burst a second, so that every 60 of them hold exactly `per_minute` requests.
    pub(super) fn pace(&mut self, seconds: Range<u64>, per_minute: u64, request: &Request) {
        for second in seconds {
            let repeat = ((second + 1) * per_minute / 60 - second * per_minute / 60) as u32;
            let millisecond = second * 1000 + self.rng.random_range(0..1000);
            let request = request.clone();
            if repeat > 0 {
                self.request(millisecond, Request { repeat, ..request });
            }
        }
    }
}

pub(super) fn random_key(rng: &mut Rng) -> String {
    format!("key-{:016x}", rng.random::<u64>())
}
