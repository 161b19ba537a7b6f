//! Where keys end up, and the work that takes. No decision shows this, but speed and memory rest
//! on it.

use super::{buckets::Buckets, *};
use crate::{
    ManualClock,
    meter::rolling::{Ticks, WindowRequest},
    sync::size::BATCH_RECORDS,
    time::{source::ClockChoice, timer::Grain},
    value::address::Address,
};
use std::{cell::Cell, ops::Range, sync::Arc, time::Duration};

/// With windows of a minute.
struct Subject {
    table: Table,
    clock: ManualClock,
    timer: Arc<Timer>,
}

fn key(number: u32) -> Key {
    // In no order, as hashes and real addresses are.
    let mixed = number.wrapping_mul(0x85eb_ca6b);
    Key::of_ipv4((mixed ^ mixed >> 15).wrapping_mul(0xc2b2_ae35))
}

impl Subject {
    fn new(ceiling: usize) -> Subject {
        let clock = ManualClock::new();
        Subject {
            table: Table::new(
                [Metering::Rolling(Ticks::of_minute(false))],
                Sizing::as_needed(ceiling),
            ),
            timer: Timer::started(ClockChoice::of(clock.clone())),
            clock,
        }
    }

    fn pause(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    fn request(&self) -> WindowRequest {
        let now = self.timer.read(Grain::Second);
        Ticks::of_minute(false).request(now, 1 << 31, 1)
    }

    /// Gives what the key has then used.
    fn charge(&self, key: Key) -> u32 {
        let (answer, _) = self.table.charge(key, 0, self.request(), &self.timer);
        answer.used()
    }

    fn used(&self, key: Key) -> u32 {
        self.table.look(key, 0, self.request()).used()
    }

    fn bring(&self, new_keys: Range<u32>) {
        new_keys.for_each(|number| assert_eq!(self.charge(key(number)), 1));
    }

    fn cost_of_a_miss(&self) -> f64 {
        self.table.index.buckets().unwrap().cost_of_a_miss()
    }
}

#[test]
fn every_key_is_found_at_each_step_of_the_growth() {
    let subject = Subject::new(3000);
    for newest in 0..3000 {
        subject.bring(newest..newest + 1);
        let some = (newest % 16..=newest).step_by(16);
        assert!(some.map(key).all(|key| subject.used(key) == 1));
    }
    assert_eq!(subject.table.records.used(), 3000);
}

#[test]
fn one_new_key_enters_one_batch_at_most_while_the_index_grows() {
    const KEYS: u32 = 100_000;
    let (index, scatter) = (Index::new(KEYS, 0), Scatter::new());
    let mut entered = 0;
    for number in 0..KEYS {
        let reads = Cell::new(0);
        index.insert(scatter.hash(key(number)), number, |old| {
            reads.set(reads.get() + 1);
            (old <= number).then(|| scatter.hash(key(old)))
        });
        assert!(reads.get() <= BATCH_RECORDS, "{reads:?} for key {number}");
        entered += reads.get();
    }
    // Each size takes the records of the one before, once.
    assert!((KEYS / 2..KEYS + 100).contains(&entered), "{entered}");
    let find = |number| {
        (index.buckets()?).find(scatter.hash(key(number)), |it| (it == number).then_some(it))
    };
    assert!((0..KEYS).all(|number| find(number).is_some()));
}

#[test]
fn buckets_that_overflow_and_drain_are_as_new() {
    let (buckets, scatter) = (Buckets::with_room_for(3000), Scatter::new());
    let hash = |number| scatter.hash(key(number));
    (0..3500).for_each(|number| buckets.insert(hash(number), number));
    assert!(buckets.cost_of_a_miss() > 2.0);
    for number in (0..3500).map(|it| it * 1003 % 3500) {
        assert!(
            buckets
                .find(hash(number), |it| (it == number).then_some(it))
                .is_some()
        );
        buckets.remove(hash(number), number, true);
    }
    assert_eq!(buckets.cost_of_a_miss(), 1.0);
}

#[test]
fn after_a_flood_and_a_long_pause_a_miss_comes_to_cost_one_bucket() {
    let subject = Subject::new(10_000);
    for second in 0..180 {
        subject.bring(second * 250..(second + 1) * 250);
        subject.pause(1);
    }
    assert!(subject.cost_of_a_miss() > 3.0);
    subject.pause(86_400);
    // New keys do the work, and need to be as many as the records.
    for first in (50_000..65_000).step_by(100) {
        subject.bring(first..first + 100);
        subject.pause(60);
    }
    let cost = subject.cost_of_a_miss();
    assert!(cost < 1.1, "{cost}");
}

#[test]
fn memory_levels_off_beside_a_long_run_of_busy_keys() {
    const BUSY: u32 = 4000;
    const NEW_EACH_ROUND: u32 = 500;
    let subject = Subject::new(1_000_000);
    let mut records = Vec::new();
    for round in 0..120 {
        (0..BUSY).for_each(|number| _ = subject.charge(key(number)));
        let first = BUSY + round * NEW_EACH_ROUND;
        subject.bring(first..first + NEW_EACH_ROUND);
        subject.pause(59);
        records.push(subject.table.records.used());
    }
    let (halfway, last) = (records[59], records[119]);
    assert!(last < (BUSY + 2 * NEW_EACH_ROUND) * 5 / 4, "{last}");
    assert!(last - halfway < 30, "from {halfway} to {last}");
}

#[test]
fn keys_that_share_a_half_are_told_apart() {
    let subject = Subject::new(10);
    let keys = [(1, 2), (1, 3), (0, 2)].map(|(low, high)| Key { low, high });
    for (times, key) in (1..).zip(keys) {
        (0..times).for_each(|_| _ = subject.charge(key));
    }
    assert_eq!(keys.map(|key| subject.used(key)), [1, 2, 3]);
}

#[test]
fn every_address_comes_back_from_its_record() {
    let (subject, hasher) = (Subject::new(1), StableHasher::new());
    let addresses = ["0.0.0.0", "255.254.0.1", "255.255.0.1", "2001:db8::", "::"];
    // Each takes the record of the one before it, with whatever that left behind.
    for address in addresses.map(|text| text.parse().unwrap()) {
        subject.charge(hasher.address_key(&address, Address::mask(64)));
        let found = subject.table.contents(0, |_, _| Some(()));
        let found = found.map(|(key, _)| key.to_address().unwrap().whole());
        assert!(found.eq([Address::new(&address).whole()]));
        subject.pause(60);
    }
    assert_eq!(subject.table.records.used(), 1);
}

#[test]
fn a_record_is_reused_when_its_last_charge_has_left_and_no_sooner() {
    for (pause, records) in [(59, 2), (60, 1)] {
        let subject = Subject::new(10);
        subject.bring(0..1);
        subject.pause(pause);
        subject.bring(1..2);
        assert_eq!(subject.table.records.used(), records);
    }
}

#[test]
fn a_key_is_not_evicted_for_records_that_stalled_threads_hold() {
    let subject = Subject::new(1);
    subject.bring(0..1);
    let claim = || subject.table.claim(0, &subject.timer);
    assert_eq!(std::iter::from_fn(claim).count(), SPARE_RECORDS as usize);
    assert_eq!((subject.used(key(0)), subject.table.evictions()), (1, 0));
}

#[test]
fn a_quota_that_was_dropped_keeps_no_key_in_its_table() {
    use crate::{KeyedLimiter, Quota};
    let clock = ManualClock::new();
    let builder = KeyedLimiter::builder().clock(clock.clone()).max_keys(100);
    let builder = builder
        .quota(Quota::per_minute(1))
        .quota(Quota::per_hour(9));
    let limiter = builder.build().unwrap();
    limiter.set_quotas([Quota::per_minute(1)]).unwrap();
    for minute in 0..10 {
        assert!((0..100).all(|key| limiter.check(&(minute, key)).is_ok()));
        assert!((0..100).all(|key| limiter.check(&(minute, key)).is_err()));
        clock.advance(Duration::from_secs(60));
    }
    assert_eq!(limiter.overflowed_requests(), 0);
}
