use super::*;
use crate::{Caller, Limit, Limiter, Policy, Report, Request, decide::without_waiting};

const HOLD: Duration = Duration::from_secs(7200);

fn rig(max_bytes: usize) -> (Limiter, Tickets) {
    let tokens = Limit::new("tokens", 1000, Duration::from_secs(86_400)).counts("tokens");
    let streams = Limit::in_flight("streams", 1).max_hold(HOLD);
    let policy = Policy::builder()
        .limit(tokens.by(["account"]))
        .limit(streams.by(["account"]));
    let limiter = Limiter::new(policy.build().unwrap());
    let tickets = Tickets::new(limiter.clone(), 7, max_bytes).unwrap();
    (limiter, tickets)
}

fn admit(
    (limiter, tickets): &(Limiter, Tickets),
    name: &str,
    is_handed_over: bool,
) -> (String, Report) {
    let request = Request::new().amounts(&[("tokens", 400)]);
    let mut report = limiter.decide(&request, || Caller::named(name));
    let holder = Holder {
        report: &mut report,
        address: None,
        is_handed_over,
    };
    (tickets.issue(holder).unwrap().as_str().into(), report)
}

/// Tokens and places.
fn used(limiter: &Limiter) -> [u64; 2] {
    let request = Request::new().amounts(&[("tokens", 5000)]);
    let refused = limiter.decide(&request, || Caller::named("acme"));
    let used = Vec::from_iter(refused.limits().map(|(_, usage)| usage.used()));
    used.try_into().unwrap()
}

#[test]
fn a_ticket_is_unknown_after_an_hour_and_its_place_is_held_to_its_own_end() {
    let rig @ (limiter, tickets) = &rig(1 << 20);
    let (ticket, _) = admit(rig, "acme", true);
    let late = tickets.redeem(
        &ticket,
        Some(&[("tokens", 0)]),
        SystemTime::now() + LIFETIME,
    );
    assert_eq!(without_waiting(late), Settled::Unknown);
    tickets.sweep(Instant::now() + LIFETIME);
    assert_eq!((used(limiter), tickets.open()), ([400, 1], 1));
    tickets.sweep(Instant::now() + HOLD);
    assert_eq!((used(limiter), tickets.open()), ([400, 0], 0));
}

#[test]
fn an_answer_still_settles_and_holds_its_place_once_its_ticket_is_forgotten() {
    let rig @ (limiter, tickets) = &rig(1);
    let (ticket, mut report) = admit(rig, "acme", false);
    drop(admit(rig, "globex", false));
    let settled = without_waiting(tickets.settle(&ticket, &[("tokens", 0)]));
    assert_eq!((settled, tickets.forgotten()), (Settled::Unknown, 1));
    drop(report.take_reservation().unwrap().settle(&[("tokens", 9)]));
    assert_eq!(used(limiter), [9, 1]);
    drop(report);
    assert_eq!(used(limiter), [9, 0]);
}

#[test]
fn an_answer_that_ends_after_its_ticket_changes_nothing() {
    let rig @ (limiter, tickets) = &rig(1 << 20);
    let (ticket, mut report) = admit(rig, "acme", false);
    let settled = without_waiting(tickets.settle(&ticket, &[("tokens", 5)]));
    assert!(matches!(
        settled,
        Settled::Now {
            issuer: 7,
            id: Some(_)
        }
    ));
    let _next = admit(rig, "acme", false);
    drop(report.take_reservation().unwrap().settle(&[("tokens", 0)]));
    drop(report);
    assert_eq!(used(limiter), [405, 1]);
}
