//! Routes: from a method and a path to everything else.

use crate::rig::{Rig, limit};
use ringlimit::{Caller, Policy, Request, Route};

fn policy(routes: impl IntoIterator<Item = Route>) -> Policy {
    let builder = routes
        .into_iter()
        .fold(Policy::builder(), |it, route| it.route(route));
    builder.build().unwrap()
}

/// The route's place, with `+` if the request is public and `!` if it is ambiguous.
fn matched(policy: &Policy, method: &str, path: &str) -> String {
    let request = Request::new().method(method).path(path);
    let resolved = policy.resolve(&request);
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

fn attribute(policy: &Policy, path: &str) -> String {
    let request = Request::new().path(path);
    let mut attributes = policy.resolve(&request).attributes();
    attributes.pop().unwrap_or_default().1
}

#[test]
fn a_catch_all_gives_way_to_the_route_that_the_other_reading_meets() {
    let catch_alls = [
        Route::new("/*"),
        Route::new("/*").methods(["GET"]).action("other"),
        Route::new("/*").public(true),
        Route::new("/v1/*"),
    ];
    for catch_all in catch_alls {
        let policy = policy([
            Route::new("/v1/models/{model}/run"),
            Route::new("/v1/login").public(true),
            Route::new("/v1/models/a/b/run"),
            catch_all,
        ]);
        assert_all(&policy, "0", "/v1/models/org%2Fbig/run /v1/models/./run");
        assert_eq!(attribute(&policy, "/v1/models/org%2Fbig/run"), "org/big");
        assert_all(&policy, "1", "/v1/x/../login /v1/./login /v1/%2Flogin");
        assert_all(&policy, "2!", "/v1/models/a%2Fb/run");
    }
}

#[test]
fn no_spelling_leads_round_what_a_wider_route_charges() {
    let cheap = || Route::new("/files/{name}").public(true);
    let climbing = "/files/..%2Fexport /files/%2e%2e%2fexport /files/..;x%2Fexport /files/..";
    let charging = policy([cheap(), Route::new("/*").cost(50)]);
    assert_all(
        &charging,
        "1!",
        "/files/..%2Fexport /files/%2e%2e%2fexport /files/..",
    );
    let free = policy([cheap(), Route::new("/*").public(true)]);
    assert_all(&free, "0", climbing);
    let below = policy([cheap(), Route::new("/files/*").cost(50)]);
    assert_all(&below, "1!", "/files/a%2Fcontent");
}

#[test]
fn text_may_follow_an_attribute() {
    let policy = policy([
        Route::new("/models/{model}:generate").public(true),
        Route::new("/models/{model}:stream/{part}.json"),
        Route::new("/models/{model}é+"),
        Route::new("/models/{model}"),
    ]);
    for (path, right, value) in [
        ("/models/big:generate?a=b", "0+", "big"),
        ("/models/a:generate:generate", "0+", "a:generate"),
        ("/models/b%69g%3AGenerat%65;v=1", "0", "big"),
        ("/models/org%2Fbig:generate", "0", "org/big"),
        ("/models/big:stream/7.json", "1", "7"),
        ("/models/é%C3%A9%2B", "2", "é"),
        ("/models/:generate", "3", ":generate"),
        ("/models/big:generated", "3", "big:generated"),
        ("/models/big:stream/.json", "-", ""),
    ] {
        assert_eq!(matched(&policy, "GET", path), right, "{path}");
        assert_eq!(attribute(&policy, path), value, "{path}");
    }
}

#[test]
fn another_routers_way_to_name_a_segment_is_refused_with_ours() {
    for path in ["/users/<id>", "/users/<int:id>/x", "/users/:id", "/{a}.{b}"] {
        let error = Policy::builder().route(Route::new(path)).build();
        assert!(error.unwrap_err().to_string().contains("{name}"), "{path}");
    }
}

#[test]
fn uncommon_methods_are_told_apart() {
    let policy = policy([
        Route::new("/a").methods(["PURGE"]),
        Route::new("/a").methods(["link", "PUT"]),
        Route::new("/a"),
    ]);
    let found = ["purge", "LINK", "put", "MOVE", "HEAD", ""].map(|it| matched(&policy, it, "/a"));
    assert_eq!(found, ["0", "1", "1", "2", "2", "2"]);
}

#[test]
fn every_byte_of_a_segment_counts_at_every_length() {
    let text = "abcdefghijklmnopqrstuvwxyz";
    for length in 1..=text.len() {
        let path = format!("/{}", &text[..length]);
        let policy = policy([Route::new(&path)]);
        let upper = path.to_uppercase();
        assert_all(&policy, "0", &format!("{path} {upper}/ {path}?a {path};a"));
        assert_all(&policy, "-", &format!("{path}a {path}\0 {path}/a"));
        for at in 1..=length {
            let (before, after) = (&path[..at], &path[at + 1..]);
            assert_all(&policy, "-", &format!("{before}_{after} {before}+{after}"));
        }
    }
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
        let resolved = policy.resolve(&request);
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

#[test]
fn an_ambiguous_path_is_refused_after_the_address_and_before_the_key() {
    let policy = Policy::builder()
        .ip_limit(2)
        .limit(crate::rig::limit("all", 1, 60));
    let rig = crate::rig::Rig::new(policy.route(Route::new("/a/b")).route(Route::new("/{one}")));
    let request = Request::new().address(crate::rig::ip("192.0.2.1"));
    let ambiguous =
        || (rig.limiter).decide(&request.path("/a%2Fb"), || -> Caller { unreachable!() });
    let report = ambiguous();
    assert_eq!(
        report.decision().outcome(),
        ringlimit::Outcome::AmbiguousPath
    );
    assert_eq!((report.status(), report.headers().count()), (400, 0));
    assert!(rig.decide(request.path("/a/b")).is_admitted());
    assert_eq!(ambiguous().denied_by(), Some("ip"));
}
