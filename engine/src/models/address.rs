//! The address's step as `check` takes it. No key is known, so an admission shows as unauthorized.

use super::{Race, Saw, at, in_two_passes, limiter};
use crate::{Account, Layer, Limiter, Policy};
use Saw::{Denied, Done, Unauthorized, Used};
use std::net::{IpAddr, Ipv4Addr};

const CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1));

/// With a limit of 3. Two requests make the window a busy one.
fn after<const REQUESTS: usize>() -> Limiter {
    let limiter = limiter(Policy::builder().ip_limit(3).build().unwrap(), 1);
    for _ in 0..REQUESTS {
        assert_eq!(check(&limiter), Unauthorized);
    }
    limiter
}

fn check(limiter: &Limiter) -> Saw {
    limiter.check(CLIENT, None, || None::<Account>).into()
}

fn check_at<const SECOND: u64>(limiter: &Limiter) -> Saw {
    at(SECOND);
    check(limiter)
}

fn used_at<const SECOND: u64>(limiter: &Limiter) -> Saw {
    at(SECOND);
    limiter.address_usage(CLIENT).unwrap().into()
}

#[test]
fn one_request_gets_the_last_room_of_a_busy_address() {
    Race {
        setup: after::<2>,
        threads: vec![vec![check], vec![check]],
        then: vec![used_at::<0>],
    }
    .assert_outcomes(&[
        [Unauthorized, Denied(Layer::Ip), Used(3)],
        [Denied(Layer::Ip), Unauthorized, Used(3)],
    ]);
}

/// What still counts at second 2 was charged at second 1. A late charge may land there too.
#[test]
fn the_last_room_of_a_busy_address_is_raced_for_across_a_roll() {
    Race {
        setup: after::<2>,
        threads: vec![vec![check], vec![check_at::<1>]],
        then: vec![used_at::<1>, used_at::<2>],
    }
    .assert_outcomes(&[
        [Unauthorized, Denied(Layer::Ip), Used(3), Used(0)],
        [Unauthorized, Denied(Layer::Ip), Used(3), Used(1)],
        [Denied(Layer::Ip), Unauthorized, Used(3), Used(1)],
    ]);
}

#[test]
fn an_address_is_not_held_to_the_limit_of_a_policy_that_exempts_it() {
    let exempt_and_close = |limiter: &Limiter| {
        let policy = Policy::builder().exempt(["10.0.0.0/8".parse().unwrap()]);
        (limiter.set_policy(policy.ip_limit(0).build().unwrap())).unwrap();
        Done
    };
    for setup in [after::<0>, after::<1>, after::<2>] {
        Race {
            setup,
            threads: vec![vec![check], vec![exempt_and_close]],
            then: vec![],
        }
        .assert_outcomes(&[[Unauthorized, Done]]);
    }
}

/// Two charges give the new owner a head that takes a third in one attempt.
#[test]
fn a_check_that_stalls_does_not_charge_its_records_new_owner() {
    in_two_passes();
    const NEW_OWNER: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2));
    let takes_over = |limiter: &Limiter| {
        at(2);
        limiter.check(NEW_OWNER, None, || None::<Account>).into()
    };
    Race {
        setup: after::<1>,
        threads: vec![vec![check_at::<1>], vec![takes_over; 2]],
        then: vec![|it| it.address_usage(NEW_OWNER).unwrap().into()],
    }
    .assert_outcomes(&[[Unauthorized, Unauthorized, Unauthorized, Used(2)]]);
}
