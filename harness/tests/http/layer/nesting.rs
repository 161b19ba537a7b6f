//! One layer inside another, and what a single route can have without that.

use crate::support::{Host, echo, get, known_keys, still_limiter};
use ringlimit::http::RateLimitLayer;
use std::net::Ipv4Addr;

const ONE_A_MINUTE: &str = "[ip]\nlimit = 1";

#[test]
fn an_inner_layer_by_address_keeps_the_account_and_reports_its_own_refusal() {
    let inner = RateLimitLayer::ip_only(still_limiter(ONE_A_MINUTE).0);
    let host = Host::of(echo().layer(inner).layer(known_keys(&still_limiter("").0)));
    let [admitted, refused] = [(); 2].map(|()| get("/").key("k1").to(host.at));
    assert_eq!(admitted.json()["account"], "acme");
    assert_eq!(admitted.limits(), "120 119 60 0 tier - -");
    assert_eq!(
        (refused.status, &*refused.limits()),
        (429, "1 0 60 - - ip 60")
    );
}

#[test]
fn an_outer_layer_by_address_leaves_the_answers_of_an_inner_one_alone() {
    let inner = known_keys(&still_limiter("[[tiers]]\nmin_spend = 0\nrpm = 1").0);
    let outer = RateLimitLayer::ip_only(still_limiter("").0);
    let host = Host::of(echo().layer(inner).layer(outer));
    for (key, status, limits) in [
        ("k1", 200, "1 0 60 0 tier - -"),
        ("k1", 429, "1 0 60 0 tier api_requests_per_minute 60"),
        ("guess", 401, "- - - - - - -"),
    ] {
        let reply = get("/").key(key).to(host.at);
        assert_eq!((reply.status, &*reply.limits()), (status, limits));
    }
}

#[test]
fn a_route_costs_10_and_its_address_once() {
    let (by_policy, _) = still_limiter("[[routes]]\npath = '/export'\ncost = 10");
    let (by_hook, _) = still_limiter("");
    let hooked = known_keys(&by_hook).cost(|call| match call.head().uri.path() {
        "/export" => 10,
        _ => 1,
    });
    for (layer, limiter) in [(known_keys(&by_policy), &by_policy), (hooked, &by_hook)] {
        let host = Host::behind(layer);
        for (path, remaining) in [("/export", "110"), ("/", "109")] {
            let reply = get(path).key("k1").to(host.at);
            assert_eq!(reply.header("X-RateLimit-Remaining"), Some(remaining));
        }
        let address = limiter.address_usage(Ipv4Addr::LOCALHOST.into());
        assert_eq!(address.unwrap().used(), 2);
    }
}
