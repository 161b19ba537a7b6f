//! Routes: from a method and a path to everything else.

use crate::rig::{Rig, limit};
use ringlimit::{Caller, Policy, Request, Route, internal::Resolved};

fn policy(routes: impl IntoIterator<Item = Route>) -> Policy {
    let builder = routes
        .into_iter()
        .fold(Policy::builder(), |it, route| it.route(route));
    builder.build().unwrap()
}

/// The route's place, with `+` if the request is public and `!` if it is ambiguous.
fn matched(policy: &Policy, method: &str, path: &str) -> String {
    let request = Request::new().method(method).path(path);
    let resolved = Resolved::new(policy, &request);
    let mark = |is: bool, mark| if is { mark } else { "" };
    let place = resolved.route().map_or("-".into(), |at| at.to_string());
    place + mark(resolved.is_public(), "+") + mark(resolved.is_ambiguous(), "!")
}

#[track_caller]
fn assert_all(policy: &Policy, right: &str, paths: &str) {
    for path in paths.split(' ') {
        assert_eq!(matched(policy, "GET", path), right, "{path}");
    }
}

#[test]
fn the_first_route_that_matches_holds() {
    let policy = policy([
        Route::new("/orders/{id}").methods(["delete"]),
        Route::new("/orders/all").methods(["GET", "DELETE"]),
        Route::new("/orders/*"),
    ]);
    assert_eq!(matched(&policy, "Delete", "/orders/all"), "0");
    assert_eq!(matched(&policy, "HEAD", "/orders/all?x=/"), "1");
    assert_eq!(matched(&policy, "POST", "/orders/all"), "2");
    assert_all(&policy, "2", "/orders /orders/ /orders/7/items");
    assert_all(&policy, "-", "/ /order /ordersx * ");
}

#[test]
fn other_spellings_meet_the_route_but_are_not_public() {
    let policy = policy([
        Route::new("/auth/login").public(true),
        Route::new("/docs/*").public(true),
    ]);
    assert_all(
        &policy,
        "0+",
        "/auth/login /auth/login/ /auth/login?next=/../x",
    );
    assert_all(
        &policy,
        "0",
        "/AUTH/Login //auth//login /auth/login// /auth/%6cogin /auth%2flogin /auth;v=1/login;x \
         /x/../auth/./login /x/%2e%2e/auth/login /../auth/login",
    );
    assert_all(&policy, "1+", "/docs /docs/a%20b /docs/.well-known");
    assert_all(
        &policy,
        "1",
        "/docs/../admin /docs/a%2Fb /docs/%2541 /docs/a\\b /docs/a%5cb /docs/a;b /docs/%0a",
    );
    assert_all(&policy, "-", "/auth/%256cogin /auth/login.json");
    assert_all(&policy, "0!", "/docs/../auth/login");
}

#[test]
fn what_a_route_sets_replaces_what_the_request_brought_name_by_name() {
    let route = Route::new("/users/{user}")
        .action("Read")
        .cost(2)
        .amount("tokens", 7);
    let policy = policy([route]);
    let request = (Request::new().action("write").cost(9))
        .attributes(&[("user", "bob"), ("tenant", "t")])
        .amounts(&[("tokens", 1), ("rows", 3)]);
    for (path, user) in [
        ("/users/%20Al%C3%A9;x", "Alé"),
        ("/users/a%2Fb", "a/b"),
        ("/users/%ff", "\u{fffd}"),
    ] {
        let request = request.path(path);
        let resolved = Resolved::new(&policy, &request);
        assert_eq!((resolved.action(), resolved.cost()), (Some("read"), 2));
        assert_eq!(
            resolved.attributes(),
            [("tenant".into(), "t".into()), ("user".into(), user.into())]
        );
        assert_eq!(
            resolved.amounts(),
            [("rows".into(), 3), ("tokens".into(), 7)]
        );
    }
}

#[test]
fn a_route_gives_the_action_and_cost_without_any_named_limit() {
    let rig = Rig::new(Policy::builder().route(Route::new("/cancel").action("cancel").cost(30)));
    let ask = || rig.decide(Request::new().path("/cancel"));
    assert_eq!(ask().decision().remaining(), Some(90));
    assert_eq!(ask().denied_by(), Some("action"));
}

#[test]
fn a_public_route_asks_for_no_key_and_meets_its_limits() {
    let policy = Policy::builder().route(Route::new("/login").action("login").public(true));
    let rig = Rig::new(policy.limit(limit("login", 1, 60).actions(["login"])));
    let never = || -> Caller { panic!("the key was looked up") };
    let report = rig.limiter.decide(&Request::new().path("/login"), never);
    assert_eq!((report.status(), report.account()), (200, None));
    let misspelled = Request::new().path("/LOGIN");
    assert_eq!(
        rig.limiter.decide(&misspelled, Caller::unknown).status(),
        401
    );
    assert_eq!(rig.decide(misspelled).denied_by(), Some("login"));
}

#[test]
fn each_of_ten_thousand_routes_is_found() {
    let policy = policy((0..10_000).map(|at| Route::new(&format!("/v{}/r{at}/{{id}}", at % 7))));
    for at in 0..10_000 {
        assert_eq!(
            matched(&policy, "GET", &format!("/v{}/r{at}/x", at % 7)),
            at.to_string()
        );
    }
}
