//! Where addresses end up. No decision shows this, but speed and memory rest on it.

use super::*;
use crate::{ManualClock, value::address::Address};
use std::net::Ipv6Addr;

const ASK: Ask = Ask {
    now: 1,
    span: 60,
    limit: 9,
    cost: 1,
};

fn key(number: u128) -> Key {
    Key::new(
        Address::new(&Ipv6Addr::from_bits((number << 64) + number).into()),
        128,
    )
}

fn fill(table: &Table, numbers: std::ops::Range<u128>) {
    let timer = Timer::new(Some(Box::new(ManualClock::new())));
    for number in numbers {
        assert_eq!(table.charge(key(number), ASK, &timer).usage().used(), 1);
    }
}

#[test]
fn levels_grow_fourfold_and_the_last_takes_the_rest() {
    let ends = |ceiling| {
        Level::all(ceiling)
            .iter()
            .map(|level| level.end())
            .collect::<Vec<_>>()
    };
    assert_eq!(ends(1), [5]);
    assert_eq!(ends(81_915), [81_919]);
    assert_eq!(ends(81_916), [16_384, 81_920]);
    assert_eq!(ends(344_059), [16_384, 344_063]);
    assert_eq!(ends(1_000_000), [16_384, 81_920, 1_000_004]);
}

#[test]
fn probes_lengthen_and_wrap_within_their_level() {
    let level = Level::all(1_000_000)[1];
    assert!(
        level
            .probes(0)
            .take(5)
            .eq([16_384, 16_385, 16_387, 16_390, 16_394])
    );
    assert!(level.probes(u64::MAX).take(3).eq([81_919, 16_384, 16_386]));
    assert_eq!(level.probes(0).count(), PROBES);
}

#[test]
fn a_tiny_level_is_walked_whole() {
    assert!(Level::all(1)[0].probes(u64::MAX).eq([4, 0, 1, 2, 3]));
    assert!(Level::all(28)[0].probes(0).eq(0..32));
}

#[test]
fn nine_in_ten_addresses_are_found_at_the_first_attempt() {
    let table = Table::new(1_000_000);
    fill(&table, 0..4000);
    let at_home =
        (0..4000).filter_map(|number| table.guess(key(number))?.try_charge(key(number), ASK));
    assert!(
        at_home
            .filter(|verdict| verdict.usage().used() == 2)
            .count()
            > 3600
    );
}

#[test]
fn the_next_level_opens_before_one_is_crowded_and_then_takes_every_newcomer() {
    let table = Table::new(1_000_000);
    let mut count = 0;
    while table.newest() == table.levels[0] {
        fill(&table, count..count + 1);
        count += 1;
    }
    assert!((4000..23_000).contains(&count), "{count}");

    fill(&table, count..count + 100);
    for key in (count..count + 100).map(key) {
        let (slot, _) = table.search(key, key.hash(&table.hasher)).unwrap();
        assert!((16_384..81_920).contains(&(slot.number / LINE_SLOTS)));
    }
}

#[test]
fn a_slot_is_claimed_again_only_when_no_head_can_repeat() {
    let chunk = Chunk::boxed();
    let [slot, _] = chunk.slots(0);
    assert!(slot.claim(key(1), 5, 60));
    assert!(!slot.claim(key(2), 500, 60), "pending");
    slot.abandon();
    assert!(!slot.claim(key(2), 4, 60) && slot.claim(key(2), 5, 60));
    slot.activate(5);
    assert!(slot.vacate(slot.head_for(key(2)).unwrap()));
    assert!(!slot.claim(key(2), 5, 60) && slot.claim(key(2), 6, 60));
}

#[test]
fn a_first_sight_activates_the_slot_of_a_winner_that_has_stalled() {
    let table = Table::new(1000);
    let hash = key(1).hash(&table.hasher);
    let slot = table.claim(key(1), hash, 1, 60).unwrap();
    let claim = Claim {
        second: 1,
        slot: slot.number as u32,
    };
    assert!(table.gates[hash as usize % GATES].pass(None, claim));
    fill(&table, 1..2);
    assert_eq!(slot.head_for(key(1)).map(Head::sum), Some(1));
}
