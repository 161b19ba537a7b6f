//! Named limits through the layer: where attributes and amounts come from, and settling.

use crate::support::{Host, Reply, Request, echo, get, known_keys, post, still_limiter};
use axum::{Extension, Router, routing};
use http::HeaderMap;
use ringlimit::{
    Caller, Limiter,
    http::{Admission, Call, RateLimitLayer},
};
use std::sync::mpsc;

const FORM: &str = "application/x-www-form-urlencoded";

const BY_USER: &str = r#"
limits = [{ name = "user", limit = 1, per = "1h", by = ["user"], actions = ["login"] }]
routes = [
    { path = "/login", action = "login", public = true },
    { path = "/as/{user}", action = "login" },
    { path = "/files/*" },
]
"#;

const TOKENS: &str = r#"
limits = [{ name = "tokens", limit = 5000, per = "1m", by = ["account"], counts = "tokens" }]
routes = [{ path = "/chat", amounts = { tokens = 1000 } }]
"#;

fn outcome(reply: Reply) -> String {
    let limit = reply.header("X-RateLimit-DeniedBy");
    limit.map_or(reply.status.to_string(), str::to_owned)
}

#[track_caller]
fn assert_outcomes<const N: usize>(layer: RateLimitLayer, steps: [(Request, &str); N]) {
    let host = Host::behind(layer);
    let right = steps.each_ref().map(|(_, right)| *right);
    assert_eq!(
        steps.map(|(request, _)| outcome(request.to(host.at))),
        right
    );
}

fn by_user(source: &str) -> RateLimitLayer {
    known_keys(&still_limiter(&format!("{BY_USER}attributes.user = '{source}'")).0)
}

fn tokens_used(limiter: &Limiter) -> u64 {
    let usage = limiter.account("acme").limit_usage("tokens");
    usage.unwrap().used()
}

#[test]
fn a_parameter_is_one_attribute_wherever_it_stands() {
    let part = "--B\r\nContent-Disposition: form-data; name=name\r\n\r\nal\r\n--B--";
    let json = |body| post("/login", "application/json", body);
    assert_outcomes(
        by_user("param:name"),
        [
            (get("/login?name=al"), "200"),
            (post("/login", FORM, "Name=+AL"), "user"),
            (json(r#"{"name": "al"}"#), "user"),
            (
                post("/login", "multipart/form-data; boundary=B", part),
                "user",
            ),
            (get("/as/%61l?name=bo").key("k1"), "user"),
            (post("/login?name=bo", FORM, "name=al"), "400"),
            (post("/login?name=bo", FORM, "name=BO"), "200"),
            (json(r#"{"name": 7}"#), "200"),
            (json(r#"{"name": "7"}"#), "user"),
            // No limit needs this body, so it is not searched.
            (post("/files", "application/json", "{").key("k1"), "200"),
        ],
    );
}

#[test]
fn a_header_is_an_attribute_and_two_values_are_a_400() {
    let login = |user| get("/login").header("X-User", user);
    assert_outcomes(
        by_user("header:X-User"),
        [
            (login("al"), "200"),
            (get("/login").header("x_user", "AL"), "user"),
            (login("bo").header("X-User", "al"), "400"),
            (login("bo").header("X-User", "bo"), "200"),
            (login(""), "200"),
            (login(""), "200"),
        ],
    );
}

#[test]
fn an_attribute_from_the_host_replaces_the_clients() {
    let session = |call: Call| call.head().headers.get("cookie").map(|_| "al");
    let login = |user| get("/login").header("X-User", user).header("Cookie", "s");
    assert_outcomes(
        by_user("header:X-User").attribute("user", session),
        [(login("bo"), "200"), (login("cy"), "user")],
    );
}

#[test]
fn only_a_plain_spelling_is_public_and_two_routes_are_a_400() {
    assert_outcomes(
        by_user("param:name"),
        [
            (get("/login/?name=al").key("guess"), "200"),
            (get("/LOGIN?name=bo"), "401"),
            (get("/LOGIN?name=al").key("k1"), "user"),
            (get("/files/../login").key("k1"), "400"),
        ],
    );
}

#[test]
fn an_action_without_an_account_is_limited_by_address() {
    let policy =
        "[[limits]]\nname='cancels'\nlimit=1\nper='1m'\nby=['address']\nactions=['cancel']";
    for layer in [
        RateLimitLayer::ip_only(still_limiter(policy).0),
        RateLimitLayer::new(still_limiter(policy).0, |_| Caller::anonymous()),
    ] {
        let cancel = || Request::new("DELETE", "/");
        assert_outcomes(
            layer.action(|call| (call.head().method == "DELETE").then_some("cancel")),
            [(cancel(), "200"), (cancel(), "cancels"), (get("/"), "200")],
        );
    }
}

#[test]
fn an_amount_from_the_host_is_reserved_unless_the_route_sets_it() {
    let (limiter, _) = still_limiter(TOKENS);
    let host = Host::of(echo().layer(known_keys(&limiter).amount("tokens", |_| Some(30))));
    for (path, used) in [("/", 30), ("/chat", 1030)] {
        assert_eq!(get(path).key("k1").to(host.at).status, 200);
        assert_eq!(tokens_used(&limiter), used);
    }
}

#[test]
fn a_handler_settles_by_a_header_that_the_client_never_sees() {
    let (limiter, _) = still_limiter(TOKENS);
    let app = Router::new()
        .fallback(async |headers: HeaderMap| [("X-RateLimit-Settle", headers["x-used"].clone())]);
    let host = Host::of(app.layer(known_keys(&limiter)));
    for (path, settled, used) in [
        ("/chat", "tokens=50", 50),
        ("/chat", "failures=1 , tokens = 0", 50),
        ("/chat", "tokens=-5", 1050),
        ("/chat", "tokens", 2050),
        ("/", "tokens=700", 2050),
        ("/chat", "tokens=6000", 8050),
    ] {
        let reply = get(path).key("k1").header("X-Used", settled).to(host.at);
        let seen = (reply.status, reply.header("X-RateLimit-Settle"));
        assert_eq!(
            (seen, tokens_used(&limiter)),
            ((200, None), used),
            "{settled}"
        );
    }
    assert_eq!(outcome(get("/chat").key("k1").to(host.at)), "tokens");
}

#[test]
fn a_handler_that_holds_the_reservation_settles_after_its_answer_and_only_once() {
    let (limiter, _) = still_limiter(TOKENS);
    let (keep, kept) = mpsc::channel();
    let chat = async move |Extension(admission): Extension<Admission>| {
        keep.send(admission.take_reservation().unwrap()).unwrap();
        assert!(admission.take_reservation().is_none());
        [("X-RateLimit-Settle", "tokens=1")]
    };
    let app = Router::new().route("/chat", routing::get(chat));
    let host = Host::of(app.layer(known_keys(&limiter)));
    assert_eq!(get("/chat").key("k1").to(host.at).status, 200);
    assert_eq!(tokens_used(&limiter), 1000);
    kept.recv().unwrap().settle(&[("tokens", 70)]);
    assert_eq!(tokens_used(&limiter), 70);
}
