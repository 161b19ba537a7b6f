//! Where keys end up. No decision shows this, but speed and memory rest on it.

use super::{levels::Level, memory::Lines, *};
use crate::{
    ManualClock,
    sync::size::{EARLY_PROBES, LINE_SLOTS, PROBES},
    time::timer::TimeSource,
    value::{address::Address, period::Period},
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
    Key::of_hash((number << 72) + number)
}

fn timer() -> std::sync::Arc<Timer> {
    Timer::unstarted(TimeSource::of(ManualClock::new()), None).started()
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
    assert_eq!(ends(81_280), [44_031]);
    assert_eq!(ends(81_281), [11_008, 44_032]);
    assert_eq!(ends(995_791), [11_008, 539_391]);
    assert_eq!(ends(1_000_000), [11_008, 143_104, 541_671]);
}

#[test]
fn probes_lengthen_and_wrap_within_their_level() {
    let level = Level::growing(1_000_000)[1];
    assert!(
        level
            .probes(0)
            .take(5)
            .eq([11_008, 11_009, 11_011, 11_014, 11_018])
    );
    assert!(level.probes(u64::MAX).take(3).eq([143_103, 11_008, 11_010]));
    assert_eq!(level.probes(0).count(), PROBES);
}

#[test]
fn a_tiny_level_is_walked_whole() {
    assert!(Level::growing(1)[0].probes(u64::MAX).eq([4, 0, 1, 2, 3]));
    assert!(Level::growing(51)[0].probes(0).eq(0..32));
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
        let table = Table::new(keys, ticks, 16_000, Memory::UpFront);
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
        assert!((11_008..143_104).contains(&(slot.number() / LINE_SLOTS)));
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
fn a_key_that_is_far_from_room_in_the_last_level_goes_to_an_older_one() {
    let (table, timer) = (table(100_000), timer());
    let [first, last] = table.slots.levels[..] else {
        panic!("two levels")
    };
    fill(&table, 0..30_000);
    assert_eq!(table.slots.newest(), last);
    let is_neighbour = |key: &Key| last.home(table.place(*key)) == last.first();
    let neighbours = (30_000..).map(key).filter(is_neighbour);
    let in_first = neighbours
        .take(EARLY_PROBES * LINE_SLOTS + 2)
        .filter(|&key| {
            table.charge(key, at(61), &timer);
            let (slot, _) = table.slots.search(key, table.place(key)).unwrap();
            slot.line.number < first.end()
        });
    assert_eq!(in_first.count(), 2);
}

#[test]
fn keys_with_one_word_are_told_apart_by_each_half_of_their_tails() {
    let tails = [[1, 2], [1, 3], [0, 2]].map(Some);
    let keys = tails.map(|tail| Key { tail, ..key(0) });
    let lines = Lines::new(1, Memory::AsNeeded);
    let line = lines.get_or_make(0);
    for (slot, key) in line.slots().zip(keys) {
        assert!(line.find(key).is_none() && slot.claim(key, REQUEST));
        slot.activate(REQUEST.now);
    }
    assert_eq!(keys.map(|key| line.find(key).unwrap().0.place), [0, 1, 2]);
}

#[test]
fn every_address_comes_back_from_its_slot() {
    let (table, timer) = (table(1), timer());
    let addresses = ["0.0.0.0", "255.254.0.1", "255.255.0.1", "2001:db8::", "::"];
    let addresses = addresses.map(|text| Address::new(&text.parse().unwrap()));
    // Each takes the slot of one before it, with whatever that left behind.
    for (turn, address) in (1..100).zip(addresses.into_iter().cycle()) {
        let request = at(turn * 60);
        table.charge(Key::of_address(address, 64), request, &timer);
        let found = table.contents(request).map(|(key, _)| key.to_address());
        assert!(found.map(Address::whole).eq([address.whole()]));
    }
}

#[test]
fn a_slot_is_claimed_again_only_when_no_swap_of_its_owner_can_succeed() {
    let lines = Lines::new(1, Memory::AsNeeded);
    let slot = lines.get_or_make(0).slot(0);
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
    assert!(gate.pass(gate.latest(), Claim::new(1, slot.number())));
    fill(&table, 1..2);
    assert_eq!(slot.head_for(key(1)), Some(Head::first(1, 1)));
}
