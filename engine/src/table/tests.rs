//! Where keys end up. No decision shows this, but speed and memory rest on it.

use super::{levels::Level, memory::Lines, *};
use crate::{
    ManualClock,
    sync::size::{LINE_SLOTS, PROBES},
    time::timer::TimeSource,
    value::period::Period,
};

const REQUEST: WindowRequest = at(1);

const fn at(now: u32) -> WindowRequest {
    WindowRequest {
        now,
        span: 60,
        limit: 9,
        cost: 1,
    }
}

fn key(number: u128) -> Key {
    Key::of_hash((number << 64) + number)
}

fn timer() -> Timer {
    Timer::new(TimeSource::of(ManualClock::new())).unwrap()
}

fn table(ceiling: usize) -> Table {
    Table::new(
        Keys::Any,
        timer().ticks(Period::MINUTE, false),
        ceiling,
        Memory::AsNeeded,
    )
}

fn used(answer: WindowAnswer) -> u32 {
    answer.of_seconds().usage().used()
}

fn fill(table: &Table, numbers: std::ops::Range<u128>) {
    let timer = timer();
    for number in numbers {
        assert_eq!(used(table.charge(key(number), REQUEST, &timer)), 1);
    }
}

#[test]
fn levels_grow_twelvefold_and_the_last_takes_the_rest() {
    let ends = |ceiling| {
        Level::growing(ceiling)
            .iter()
            .map(|level| level.end())
            .collect::<Vec<_>>()
    };
    assert_eq!(ends(1), [5]);
    assert_eq!(ends(65_531), [65_535]);
    assert_eq!(ends(65_532), [16_384, 65_536]);
    assert_eq!(ends(802_811), [16_384, 802_815]);
    assert_eq!(ends(1_000_000), [16_384, 212_992, 1_000_004]);
}

#[test]
fn probes_lengthen_and_wrap_within_their_level() {
    let level = Level::growing(1_000_000)[1];
    assert!(
        level
            .probes(0)
            .take(5)
            .eq([16_384, 16_385, 16_387, 16_390, 16_394])
    );
    assert!(level.probes(u64::MAX).take(3).eq([212_991, 16_384, 16_386]));
    assert_eq!(level.probes(0).count(), PROBES);
}

#[test]
fn a_tiny_level_is_walked_whole() {
    assert!(Level::growing(1)[0].probes(u64::MAX).eq([4, 0, 1, 2, 3]));
    assert!(Level::growing(28)[0].probes(0).eq(0..32));
}

#[test]
fn nine_in_ten_addresses_are_found_at_the_first_attempt() {
    let table = table(1_000_000);
    fill(&table, 0..4000);
    let at_home = (0..4000).filter_map(|number| table.try_charge(key(number), REQUEST, identity));
    assert!(at_home.filter(|&answer| used(answer) == 2).count() > 3600);
}

#[test]
fn a_table_that_is_taken_up_front_looks_first_where_it_puts_a_key() {
    for keys in [Keys::Any, Keys::SecretHashes] {
        let (timer, hasher) = (timer(), FastHasher::new());
        let ticks = timer.ticks(Period::MINUTE, false);
        let table = Table::new(keys, ticks, 16_000, Memory::UpFront { tails: false });
        let at_home = (0..4000).map(|number| hasher.key(&number)).filter(|&key| {
            table.charge(key, REQUEST, &timer);
            table.try_charge(key, REQUEST, used) == Some(2)
        });
        assert!(at_home.count() > 3800);
    }
}

#[test]
fn the_next_level_opens_before_one_is_crowded_and_then_takes_every_newcomer() {
    let table = table(1_000_000);
    let mut count = 0;
    while table.slots.newest() == table.slots.levels[0] {
        fill(&table, count..count + 1);
        count += 1;
    }
    assert!((17_000..23_000).contains(&count), "{count}");

    fill(&table, count..count + 100);
    for key in (count..count + 100).map(key) {
        let (slot, _) = table.slots.search(key, table.place(key)).unwrap();
        assert!((16_384..212_992).contains(&(slot.number / LINE_SLOTS)));
    }
}

#[test]
fn an_unlucky_key_opens_no_level_while_the_newest_is_roomy() {
    let (table, timer) = (table(1_000_000), timer());
    let first = table.slots.levels[0];
    let neighbours = (0..)
        .map(key)
        .filter(|&key| first.home(table.place(key)) == 0);
    let neighbours = Vec::from_iter(neighbours.take(PROBES * LINE_SLOTS + 1));
    let (last, others) = neighbours.split_last().unwrap();
    for &key in others {
        table.charge(key, REQUEST, &timer);
    }
    assert_eq!(table.slots.newest(), first);

    // This one has nowhere else to go.
    table.charge(*last, REQUEST, &timer);
    assert_eq!(table.slots.newest(), table.slots.levels[1]);
    assert!((neighbours.iter()).all(|&key| used(table.look(key, REQUEST)) == 1));
}

#[test]
fn a_slot_is_claimed_again_only_when_no_swap_of_its_owner_can_succeed() {
    let lines = Lines::new(1, Memory::AsNeeded);
    let [slot, _] = lines.get_or_make(0).slots();
    assert!(slot.claim(key(1), at(5)));
    assert!(!slot.claim(key(2), at(500)), "pending");
    slot.abandon(5);
    assert!(!slot.claim(key(2), at(4)) && slot.claim(key(2), at(5)));
    slot.activate(5);
    assert!(!slot.claim(key(3), at(64)) && slot.claim(key(3), at(65)));
}

#[test]
fn a_new_key_activates_the_slot_of_a_winner_that_has_stalled() {
    let table = table(1000);
    let hash = table.place(key(1));
    let (slot, gate) = (
        table.slots.claim(key(1), hash, REQUEST).unwrap(),
        table.gate(hash),
    );
    assert!(gate.pass(gate.latest(), Claim::new(1, slot.number)));
    fill(&table, 1..2);
    assert_eq!(slot.head_for(key(1)).map(Head::count), Some(1));
}
