//! The address table, through the public API. A ceiling of 1 gives one line of two slots, and a
//! ceiling of 2 gives two levels of one line.

use super::{Race, Saw, admitted, at, limiter};
use crate::{Limiter, Policy};
use Saw::{Admitted, Count, Done, Used};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// From here on, clients have keys with tails, whose two halves both differ.
const LONG: u16 = 100;

fn address(client: u16) -> IpAddr {
    match client {
        ..LONG => Ipv4Addr::from_bits(client.into()).into(),
        _ => Ipv6Addr::new(0x2001, 0xdb8, client / 2, 0, 0, 0, 0, client % 2).into(),
    }
}

/// With these clients charged in second 0.
fn table(ceiling: usize, limit: u32, clients: &[u16]) -> Limiter {
    with_prefix(64, ceiling, limit, clients)
}

fn with_prefix(bits: u8, ceiling: usize, limit: u32, clients: &[u16]) -> Limiter {
    let limiter = limiter(
        Policy::builder()
            .ip_limit(limit)
            .ipv6_prefix(bits)
            .build()
            .unwrap(),
        ceiling,
    );
    assert!(
        clients
            .iter()
            .all(|&client| limiter.check_ip(address(client)).is_admitted())
    );
    limiter
}

/// One line, with nothing in it that still counts in second 2.
fn emptied() -> Limiter {
    let limiter = table(1, 1, &[B]);
    at(2);
    assert_eq!(tracked(&limiter), Count(0));
    limiter
}

fn check(limiter: &Limiter, second: u64, client: u16) -> Saw {
    at(second);
    limiter.check_ip(address(client)).into()
}

fn used(limiter: &Limiter, client: u16) -> Saw {
    limiter.address_usage(address(client)).unwrap().into()
}

fn tracked(limiter: &Limiter) -> Saw {
    Count(limiter.tracked_addresses() as u64)
}

fn overflowed(limiter: &Limiter) -> Saw {
    Count(limiter.overflowed_requests())
}

const A: u16 = 2;
const B: u16 = 4;
const C: u16 = 6;
const D: u16 = 8;

const LAST: Saw = Admitted { remaining: 0 };

#[test]
fn two_first_sights_of_one_address_share_a_window() {
    Race {
        setup: emptied,
        threads: vec![vec![|l| check(l, 2, A)], vec![|l| check(l, 2, A)]],
        then: vec![tracked, overflowed],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[2..] == [Count(1), Count(0)]);
}

#[test]
fn first_sights_in_different_seconds_choose_different_slots() {
    // In second 1 only the second slot is free; in second 2 the first is too.
    Race {
        setup: || table(1, 1, &[B]),
        threads: vec![vec![|l| check(l, 1, A)], vec![|l| check(l, 2, A)]],
        then: vec![|l| check(l, 2, A), overflowed],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[3] == Count(0));
}

#[test]
fn first_sights_of_two_addresses_both_find_room() {
    Race {
        setup: || table(2, 1, &[C]),
        threads: vec![vec![|l| check(l, 0, A)], vec![|l| check(l, 0, B)]],
        then: vec![
            |l| used(l, A),
            |l| used(l, B),
            |l| used(l, C),
            tracked,
            overflowed,
        ],
    }
    .assert_outcomes(&[[LAST, LAST, Used(1), Used(1), Used(1), Count(3), Count(0)]]);
}

#[test]
fn reclamation_meets_a_charge() {
    // A's reading is a second behind. If it charges in time its slot still counts; if not, it
    // starts afresh. Neither charge may land in the other's window.
    Race {
        setup: || table(1, 3, &[A]),
        threads: vec![vec![|l| check(l, 1, A)], vec![|l| check(l, 2, B)]],
        then: vec![|l| used(l, A), |l| used(l, B), tracked, overflowed],
    }
    .assert_atomic(|seen| {
        seen[1] == Admitted { remaining: 2 } && seen[2..] == [Used(1), Used(1), Count(2), Count(0)]
    });
}

/// Two charges give the new owner a head that takes a third in one swap.
#[test]
fn an_old_owner_does_not_charge_a_busy_new_one() {
    Race {
        setup: || table(1, 3, &[A]),
        threads: vec![vec![|l| check(l, 1, A)], vec![|l| check(l, 2, B); 2]],
        then: vec![|l| used(l, A), |l| used(l, B)],
    }
    .assert_atomic(|seen| seen[3..] == [Used(1), Used(2)]);
}

/// The old owner was full. The reader is two seconds behind, so if it saw the new key beside the
/// old head, it would take that for a full window.
fn take_over<const OLD: u16, const NEW: u16>() {
    Race {
        setup: || with_prefix(128, 1, 2, &[OLD, OLD]),
        threads: vec![vec![|l| used(l, NEW)], vec![|l| check(l, 2, NEW)]],
        then: vec![|l| used(l, OLD), overflowed],
    }
    .assert_atomic(|seen| seen[0] <= Used(1) && seen[2..] == [Used(0), Count(0)]);
}

#[test]
fn a_new_owner_is_not_refused_for_an_old_one_with_another_word() {
    take_over::<B, A>();
    take_over::<LONG, A>();
    take_over::<A, LONG>();
}

#[test]
fn a_new_owner_is_not_refused_for_an_old_one_with_another_tail() {
    take_over::<{ LONG + 1 }, LONG>();
    take_over::<{ LONG + 2 }, LONG>();
}

/// Between the two writes, the slot holds the low half of the new key and the high half of the
/// old, which together are the reader's key.
#[test]
fn a_tail_that_is_half_written_passes_for_no_third_key() {
    Race {
        setup: || with_prefix(128, 1, 2, &[LONG, LONG]),
        threads: vec![
            vec![|l| check(l, 1, LONG + 1)],
            vec![|l| check(l, 2, LONG + 3)],
        ],
        then: vec![|l| used(l, LONG + 3), overflowed],
    }
    .assert_only(|seen| seen[0] == Admitted { remaining: 1 } && seen[2..] == [Used(1), Count(0)]);
}

#[test]
fn a_tail_that_is_half_written_takes_no_third_keys_give_back() {
    let setup = || {
        let limiter = with_prefix(128, 1, 2, &[LONG]);
        check(&limiter, 1, LONG + 1);
        limiter
    };
    let clear = |limiter: &Limiter| {
        limiter.clear_address(address(LONG + 1));
        Done
    };
    Race {
        setup,
        threads: vec![vec![clear], vec![|l| check(l, 2, LONG + 3)]],
        then: vec![|l| used(l, LONG + 1), |l| used(l, LONG + 3)],
    }
    .assert_only(|seen| seen[2..] == [Used(0), Used(1)]);
}

#[test]
fn an_evicted_address_starts_again_no_earlier_than_its_eviction() {
    // A is full until second 2. Admitted in second 1, it would pass its limit, and that charge
    // would be gone in second 3.
    Race {
        setup: || table(1, 1, &[A]),
        threads: vec![vec![|l| check(l, 1, A)], vec![|l| check(l, 2, B)]],
        then: vec![|l| check(l, 3, A)],
    }
    .assert_atomic(|seen| seen[0] != seen[2]);
}

/// `A` asks once more while `B` makes three requests. If its old counts hold, it has `LEFT` left.
fn inherit<const LEFT: u32>(setup: fn() -> Limiter, new_owner: fn(&Limiter) -> Saw) {
    Race {
        setup,
        threads: vec![vec![|l| check(l, 2, A)], vec![new_owner]],
        then: vec![|l| check(l, 4, B), overflowed],
    }
    .assert_always(|seen| {
        let left = |remaining| Admitted { remaining };
        [left(LEFT), left(8)].contains(&seen[0]) && seen[1..] == [left(6), left(5), Count(0)]
    });
}

#[test]
fn a_new_owner_inherits_a_ring_but_nothing_in_it() {
    let setup = || {
        let limiter = table(1, 9, &[A, A]);
        check(&limiter, 1, A);
        limiter
    };
    let burst = |limiter: &Limiter| {
        let _ = [3, 3].map(|second| check(limiter, second, B));
        check(limiter, 4, B)
    };
    inherit::<7>(setup, burst);
}

#[test]
fn a_new_owner_inherits_nothing_of_a_log() {
    let setup = || {
        let limiter = table(1, 9, &[A]);
        let _ = [1, 1].map(|second| check(&limiter, second, A));
        limiter
    };
    let steady = |limiter: &Limiter| {
        let _ = [3, 4].map(|second| check(limiter, second, B));
        check(limiter, 4, B)
    };
    inherit::<6>(setup, steady);
}

#[test]
fn an_address_is_found_in_a_level_that_has_just_opened() {
    Race {
        setup: || table(2, 1, &[C, D]),
        threads: vec![vec![|l| check(l, 0, A)], vec![|l| check(l, 0, A)]],
        then: vec![tracked, overflowed],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[2..] == [Count(3), Count(0)]);
}

#[test]
fn at_the_ceiling_one_address_gets_the_last_slot() {
    Race {
        setup: || table(1, 2, &[C]),
        threads: vec![vec![|l| check(l, 0, A)], vec![|l| check(l, 0, B)]],
        then: vec![|l| used(l, A), |l| used(l, B), |l| used(l, C), overflowed],
    }
    .assert_atomic(|seen| seen[2] != seen[3] && seen[4..] == [Used(1), Count(1)]);
}

#[test]
fn past_the_ceiling_nothing_that_counts_is_evicted() {
    Race {
        setup: || table(1, 1, &[C, D]),
        threads: vec![vec![|l| check(l, 1, A)], vec![|l| check(l, 1, B)]],
        then: vec![|l| used(l, C), |l| used(l, D), overflowed],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[2..] == [Used(1), Used(1), Count(2)]);
}

#[test]
fn clearing_an_address_meets_a_charge() {
    let clear = |limiter: &Limiter| {
        limiter.clear_address(address(A));
        Done
    };
    Race {
        setup: || table(1, 3, &[A]),
        threads: vec![vec![|l| check(l, 1, A)], vec![clear]],
        then: vec![|l| check(l, 1, A), |l| check(l, 2, A), overflowed],
    }
    // The racing charge comes after the clear, goes with it, or meets the old one and stays.
    .assert_outcomes(&[[2, 1, 0], [1, 2, 1], [1, 1, 0]].map(|left| {
        let [racing, next, last] = left.map(|remaining| Admitted { remaining });
        [racing, Done, next, last, Count(0)]
    }));
}
