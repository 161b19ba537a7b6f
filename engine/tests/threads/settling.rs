//! Threads reserve and settle under two limits, while the clock races and the limits are set anew.
//! Every window is audited, in the keyed limiter and as named limits.

use crate::{
    ledger::{Entry, Fact, Ledger},
    traffic::{Dice, Log, Seconds},
};
use ringlimit::{
    KeyedLimiter, KeyedReservation, Limit, Limiter, MAX_LIMIT, Money, Policy, Quota, Report,
    Request, Reservation,
};
use std::{array, sync::Barrier, thread, time::Duration};

const THREADS: u64 = 8;
/// Requests of each thread between audits.
const ROUND: u64 = 2500;
/// The period in seconds, and the limit in units. The first is charged first.
const LIMITS: [(u64, u64); 2] = [(7, 16), (60, 60)];
/// They take turns, a few at a time. The table has room for all, but hands their slots around.
const KEYS: usize = 40;
const CEILING: usize = 28;

trait Subject: Sync {
    type Reservation;

    fn new(limits: [(Duration, u64); 2], strict: bool, clock: Seconds) -> Self;
    /// An error tells which limit refused.
    fn reserve(&self, key: usize, amount: u64) -> Result<Self::Reservation, usize>;
    fn settle(reservation: Self::Reservation, amount: u64);
    fn used(&self, key: usize) -> [u64; 2];
    /// Takes the steps of a change, but to the same limits.
    fn administer(&self, key: usize, dice: &mut Dice);
    fn overflowed(&self) -> u64;
}

impl Subject for KeyedLimiter {
    type Reservation = KeyedReservation;

    fn new(limits: [(Duration, u64); 2], strict: bool, clock: Seconds) -> Self {
        let quotas = limits.map(|(period, limit)| Quota::new(limit, period));
        let [short, long] = quotas.map(|quota| if strict { quota.strict() } else { quota });
        let builder = KeyedLimiter::builder().quota(short).quota(long);
        builder.max_keys(CEILING).clock(clock).build().unwrap()
    }

    fn reserve(&self, key: usize, amount: u64) -> Result<KeyedReservation, usize> {
        let reserved = KeyedLimiter::reserve(self, &key, amount);
        reserved.map_err(|refused| usize::from(refused.period().as_secs() == LIMITS[1].0))
    }

    fn settle(reservation: KeyedReservation, amount: u64) {
        reservation.settle(amount);
    }

    fn used(&self, key: usize) -> [u64; 2] {
        let usages = self.usages(&key);
        array::from_fn(|limit| usages[limit].used())
    }

    fn administer(&self, key: usize, dice: &mut Dice) {
        let quota = self.quotas()[dice.below(2)];
        match dice.below(3) {
            0 => self.set_quotas(self.quotas()).unwrap(),
            1 => self.set_key_quota(&key, quota).unwrap(),
            _ => self.remove_key_quota(&key, quota.period()),
        }
    }

    fn overflowed(&self) -> u64 {
        self.overflowed_requests()
    }
}

/// The short limit counts in the account, and the long one in a table.
struct Named(Limiter);

impl Named {
    fn decide(&self, key: usize, tokens: u64) -> Report {
        let key = key.to_string();
        let (attributes, amounts) = ([("user", &*key)], [("tokens", tokens)]);
        let request = Request::new().attributes(&attributes).amounts(&amounts);
        self.0.decide(&request, || self.0.account(&key))
    }
}

impl Subject for Named {
    type Reservation = Reservation;

    fn new([short, long]: [(Duration, u64); 2], strict: bool, clock: Seconds) -> Self {
        let limit = |name, (period, most), by| {
            let limit = Limit::new(name, most, period).by([by]);
            limit.counts("tokens").max_keys(CEILING)
        };
        let policy = Policy::builder()
            .strict(strict)
            .tiers([(Money::ZERO, MAX_LIMIT)])
            .limit(limit("short", short, "account"))
            .limit(limit("long", long, "user"));
        let builder = Limiter::builder().policy(policy.build().unwrap());
        Named(builder.clock(clock).build().unwrap())
    }

    fn reserve(&self, key: usize, amount: u64) -> Result<Reservation, usize> {
        let mut report = self.decide(key, amount);
        let reservation = report.take_reservation();
        reservation.ok_or_else(|| usize::from(report.denied_by() == Some("long")))
    }

    fn settle(reservation: Reservation, amount: u64) {
        reservation.settle(&[("tokens", amount)]);
    }

    /// An amount that never fits shows the windows, and charges nothing.
    fn used(&self, key: usize) -> [u64; 2] {
        let report = self.decide(key, u64::MAX);
        array::from_fn(|limit| report.limits().nth(limit).unwrap().1.used())
    }

    fn administer(&self, _: usize, _: &mut Dice) {
        self.0.set_policy(self.0.policy()).unwrap();
    }

    fn overflowed(&self) -> u64 {
        self.0.limit_overflowed_requests("long").unwrap()
    }
}

/// A reservation, and the seconds before and after the call that made it.
struct Open<S: Subject> {
    reservation: S::Reservation,
    key: usize,
    amount: u64,
    during: (u64, u64),
}

/// One thread. A key's ledgers are next to each other, in the order of [`LIMITS`].
struct Client<'a, S: Subject> {
    subject: &'a S,
    clock: &'a Seconds,
    unit: u64,
    dice: Dice,
    open: Vec<Open<S>>,
    log: Log,
}

impl<S: Subject> Client<'_, S> {
    fn timed<T>(&self, call: impl FnOnce(&S) -> T) -> (T, (u64, u64)) {
        let (first, result) = (self.clock.read(), call(self.subject));
        (result, (first, self.clock.read()))
    }

    fn note(&mut self, key: usize, limit: usize, (first, last): (u64, u64), fact: Fact) {
        let entry = Entry { first, last, fact };
        self.log.push((2 * key + limit, entry));
    }

    fn amount(&mut self, most_units: usize) -> u64 {
        self.dice.below(most_units * self.unit as usize) as u64
    }

    fn reserve(&mut self, key: usize) {
        let amount = 1 + self.amount(3);
        match self.timed(|subject| subject.reserve(key, amount)) {
            (Ok(reservation), during) => self.open.push(Open {
                reservation,
                key,
                amount,
                during,
            }),
            (Err(limit), during) => {
                self.note(key, limit, during, Fact::Refused(amount as u32));
                self.note(key, 0, during, Fact::GivenBack(amount as u32));
            }
        }
    }

    fn settle_one(&mut self) {
        let open = self.open.swap_remove(self.dice.below(self.open.len()));
        let amount = self.amount(4);
        let ((), during) = self.timed(|_| S::settle(open.reservation, amount));
        let kept = amount.min(open.amount);
        for limit in 0..2 {
            let (held, freed) = ((open.during.0, during.1), open.amount - kept);
            self.note(open.key, limit, open.during, Fact::Charged(kept as u32));
            self.note(open.key, limit, held, Fact::GivenBack(freed as u32));
            self.note(
                open.key,
                limit,
                during,
                Fact::Excess((amount - kept) as u32),
            );
        }
    }

    fn look(&mut self, key: usize) {
        let (used, during) = self.timed(|subject| subject.used(key));
        for (limit, used) in used.into_iter().enumerate() {
            self.note(key, limit, during, Fact::Used(used as u32));
        }
    }

    fn run(mut self) -> Log {
        for _ in 0..ROUND {
            let key = (self.clock.read() as usize / 20 + self.dice.below(3)) % KEYS;
            match self.dice.below(2000) {
                0 => self.clock.advance(59 + self.dice.below(4) as u64),
                1..300 => self.clock.advance(1),
                300..500 => self.look(key),
                500..520 => self.subject.administer(key, &mut self.dice),
                _ => {}
            }
            self.reserve(key);
            while self.open.len() > self.dice.below(30) {
                self.settle_one();
            }
        }
        while !self.open.is_empty() {
            self.settle_one();
        }
        self.log
    }
}

fn stress<S: Subject>(requests: u64, unit: u64, strict: bool) {
    let (clock, start) = (&Seconds::default(), &Barrier::new(THREADS as usize));
    let limits = LIMITS.map(|(seconds, units)| (Duration::from_secs(seconds), units * unit));
    let subject = &S::new(limits, strict, clock.clone());
    let mut ledgers = Vec::from_iter((0..2 * KEYS).map(|at| Ledger {
        name: format!("key {}, limit {}, unit {unit}", at / 2, at % 2),
        limit: (limits[at % 2].1) as u32,
        span: LIMITS[at % 2].0 + u64::from(strict),
        entries: Vec::new(),
    }));
    let client = |seed| Client {
        subject,
        clock,
        unit,
        dice: Dice(seed),
        open: Vec::new(),
        log: Log::new(),
    };
    let race = |seed| {
        start.wait();
        client(seed).run()
    };
    let mut refusals = [0; 2];
    for round in 0..requests.div_ceil(THREADS * ROUND) {
        let began = clock.read();
        let logs = thread::scope(|scope| {
            let seeds = round * THREADS..(round + 1) * THREADS;
            let racers = Vec::from_iter(seeds.map(|seed| scope.spawn(move || race(seed))));
            Vec::from_iter(racers.into_iter().map(|racer| racer.join().unwrap()))
        });
        // In a second of its own, a look must show all that was settled and nothing else.
        clock.advance(1);
        let mut auditor = client(0);
        (0..KEYS).for_each(|key| auditor.look(key));
        clock.advance(1);

        assert_eq!(subject.overflowed(), 0);
        for (at, entry) in logs.into_iter().flatten().chain(auditor.log) {
            refusals[at % 2] += u64::from(matches!(entry.fact, Fact::Refused(_)));
            ledgers[at].entries.push(entry);
        }
        for ledger in &mut ledgers {
            ledger.audit(began..clock.read());
        }
    }
    let often = requests / 100..requests / 2;
    assert!(refusals.iter().all(|it| often.contains(it)), "{refusals:?}");
}

/// With amounts that start inside a window's head, and with amounts that need a wide ring.
fn stress_each_form<S: Subject>(requests: u64) {
    stress::<S>(requests / 2, 1, false);
    stress::<S>(requests / 2, 30_000, true);
}

#[test]
fn racing_reservations_pass_no_quota_and_lose_no_settlement() {
    stress_each_form::<KeyedLimiter>(120_000);
}

#[test]
fn racing_reservations_pass_no_named_limit_and_lose_no_settlement() {
    stress_each_form::<Named>(80_000);
}

#[test]
#[ignore = "long: 100 million reservations; use --release"]
fn a_hundred_million_reservations_pass_no_limit_and_lose_no_settlement() {
    stress_each_form::<KeyedLimiter>(50_000_000);
    stress_each_form::<Named>(50_000_000);
}
