//! Accounts by name: readers that take no lock, against the writers of their shard.

use super::{Race, Saw, limiter};
use crate::{Limiter, Policy};
use Saw::{Count, Done, Used};

/// The first places of a shard take six values.
fn with_accounts<const N: u32>() -> Limiter {
    let limiter = limiter(Policy::default(), 1);
    for number in 0..N {
        limiter.account(&number.to_string());
    }
    limiter
}

fn charge(limiter: &Limiter, name: &str) -> Saw {
    (limiter.check(None, None, || Some(limiter.account(name)))).into()
}

fn used(limiter: &Limiter, name: &str) -> Saw {
    limiter.account(name).status().usage().into()
}

fn finds(limiter: &Limiter, name: &str) -> Saw {
    Count(limiter.borrow_account(name).is_some().into())
}

fn make(limiter: &Limiter, name: &str) -> Saw {
    limiter.account(name);
    Done
}

#[test]
fn two_makers_of_one_account_get_the_same() {
    for setup in [with_accounts::<0>, with_accounts::<1>] {
        Race {
            setup,
            threads: vec![vec![|l| charge(l, "new")], vec![|l| charge(l, "new")]],
            then: vec![|l| used(l, "new")],
        }
        .assert_atomic(|seen| seen[2] == Used(2));
    }
}

#[test]
fn an_account_is_found_while_its_shard_is_rebuilt() {
    Race {
        setup: with_accounts::<6>,
        threads: vec![
            vec![|l| finds(l, "new"), |l| finds(l, "5")],
            vec![|l| make(l, "new")],
        ],
        then: vec![|l| finds(l, "new")],
    }
    .assert_atomic(|seen| seen[1] == Count(1) && seen[3] == Count(1));
}

#[test]
fn removing_one_account_and_making_another_lose_neither_change() {
    for setup in [with_accounts::<1>, with_accounts::<3>] {
        Race {
            setup,
            threads: vec![
                vec![|l| Count(l.remove_account("0").into())],
                vec![|l| make(l, "new"), |l| finds(l, "0")],
            ],
            then: vec![|l| finds(l, "0"), |l| finds(l, "new")],
        }
        .assert_atomic(|seen| seen[3..] == [Count(0), Count(1)]);
    }
}
