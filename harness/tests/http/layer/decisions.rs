//! The order of the layers, the headers, and what a host can change.

use crate::support::{Connection, Host, Request, echo, get, known_keys, post, race, still_limiter};
use axum::{Router, routing};
use http::{HeaderName, HeaderValue, StatusCode};
use ringlimit::{Caller, Layer, http::RateLimitLayer};
use serde_json::json;
use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

const TWO_A_MINUTE: &str = "[[tiers]]\nmin_spend = \"0\"\nrpm = 2";

#[test]
fn a_refusal_names_its_layer_and_wait_and_never_reaches_the_handler() {
    let (limiter, clock) = still_limiter(TWO_A_MINUTE);
    let handled = Arc::new(AtomicUsize::new(0));
    let count = handled.clone();
    let handler = async move || {
        (
            StatusCode::IM_A_TEAPOT,
            count.fetch_add(1, Relaxed).to_string(),
        )
    };
    let host = Host::of(Router::new().fallback(handler).layer(known_keys(&limiter)));
    let ask = || get("/").key("k1").to(host.at);

    let first = ask();
    assert_eq!((first.status, &*first.limits()), (418, "2 1 60 0 tier - -"));
    clock.set(Duration::from_millis(59_700));
    assert_eq!(ask().limits(), "2 0 1 0 tier - -");
    let refused = ask();
    assert_eq!(refused.status, 429);
    assert_eq!(refused.limits(), "2 0 1 0 tier api_requests_per_minute 1");
    assert_eq!(refused.json()["denied_by"], "api_requests_per_minute");
    assert_eq!(refused.json()["retry_after"], 1);
    assert_eq!(handled.load(Relaxed), 2);

    limiter.account("acme").set_override(Some(0)).unwrap();
    let endless = ask();
    assert_eq!(
        endless.limits(),
        "0 0 60 0 custom api_requests_per_minute -"
    );
    assert_eq!(endless.json()["retry_after"], json!(null));
}

#[test]
fn a_missing_or_unknown_key_is_a_401_that_costs_its_address() {
    let (limiter, _) = still_limiter("[ip]\nlimit = 3");
    let host = Host::behind(known_keys(&limiter));
    let basic = get("/").header("Authorization", "Basic k1");
    for (request, error) in [
        (get("/?key=k1"), ""),
        (get("/").key("guess"), r#", error="invalid_token""#),
        (basic, ""),
    ] {
        let reply = request.to(host.at);
        assert_eq!((reply.status, &*reply.limits()), (401, "- - - - - - -"));
        let challenge = format!(r#"Bearer realm="api"{error}"#);
        assert_eq!(reply.header("WWW-Authenticate"), Some(&*challenge));
    }
    assert_eq!(get("/").key("k1").to(host.at).limits(), "3 0 60 - - ip 60");
}

#[test]
fn racing_requests_on_two_keys_admit_exactly_the_limit() {
    let host = Host::behind(known_keys(&still_limiter("").0));
    let lanes = ["k1", "k2"].repeat(8).into_iter();
    let lanes = Vec::from_iter(lanes.map(|key| (host.at, get("/").key(key))));
    assert_eq!(race(&lanes, 25), (120, 280));
}

#[test]
fn request_20001_from_one_address_is_refused_without_a_key_lookup() {
    let lookups = Arc::new(AtomicUsize::new(0));
    let count = lookups.clone();
    let host = Host::behind(RateLimitLayer::new(still_limiter("").0, move |_| {
        count.fetch_add(1, Relaxed);
        Caller::unknown()
    }));
    let guess = get("/").key("guess");
    let mut connection = Connection::open(host.at);
    for _ in 0..200 {
        connection.write(guess.bytes().repeat(100));
        (0..100).for_each(|_| assert_eq!(connection.reply().unwrap().status, 401));
    }
    assert_eq!(connection.ask(&guess).limits(), "20000 0 60 - - ip 60");
    assert_eq!(lookups.load(Relaxed), 20_000);
}

#[test]
fn clones_for_two_routes_share_one_window_and_one_count() {
    let layer = known_keys(&still_limiter(TWO_A_MINUTE).0);
    let route = |layer| routing::get(async || "").layer(layer);
    let other = layer.clone().action(|_| Some("cancel"));
    let app = Router::new().route("/a", route(layer.clone()));
    let host = Host::of(app.route("/b", route(other)));
    let statuses = ["/a", "/b", "/a", "/b"].map(|path| get(path).key("k1").to(host.at).status);
    assert_eq!(statuses, [200, 200, 429, 429]);
    assert_eq!(layer.counters().admitted(), 2);
    assert_eq!(layer.counters().denied(Layer::Account), 2);
}

#[test]
fn a_resolver_brings_spend_and_override_and_resets_neither_by_silence() {
    let layer = RateLimitLayer::new_async(still_limiter("").0, |call| {
        let key = call.key().map(str::to_owned);
        async move {
            tokio::task::yield_now().await;
            let acme = Caller::named("acme");
            Ok(match key.as_deref() {
                None => Caller::anonymous(),
                Some("spend") => acme.with_spend("50".parse().unwrap()),
                Some("raise") => acme.with_override(Some(u32::MAX)),
                Some("clear") => acme.with_override(None),
                Some("down") => return Err("the database is down"),
                Some("hang") => std::future::pending().await,
                Some(_) => acme,
            })
        }
    });
    let host = Host::behind(layer.clone().timeout(Duration::from_millis(100)));
    for (key, status, limits) in [
        ("plain", 200, "120 119 60 0 tier - -"),
        ("spend", 200, "600 598 60 2 tier - -"),
        ("plain", 200, "600 597 60 2 tier - -"),
        ("raise", 200, "10000000 9999996 60 2 custom - -"),
        ("plain", 200, "10000000 9999995 60 2 custom - -"),
        ("clear", 200, "600 594 60 2 tier - -"),
        ("down", 503, "- - - - - - 1"),
        ("hang", 503, "- - - - - - 1"),
        ("", 200, "20000 19991 60 - - - -"),
    ] {
        let reply = get("/").key(key).to(host.at);
        assert_eq!((reply.status, &*reply.limits()), (status, limits), "{key}");
    }
    assert_eq!(layer.counters().unavailable(), 2);
}

#[test]
fn a_host_supplies_its_own_key_header_action_cost_and_refusal() {
    let layer = known_keys(&still_limiter("").0)
        .key_header(HeaderName::from_static("x-token"))
        .action(|call| call.head().uri.path().strip_prefix('/'))
        .cost(|call| call.action().map_or(1, |_| 20))
        .refusal_body(HeaderValue::from_static("text/plain"), |refusal| {
            format!("{} for {:?} s", refusal.code(), refusal.retry_after())
        });
    let host = Host::behind(layer);
    let ask = |path| get(path).key("a-jwt").header("X-Token", "k1").to(host.at);
    assert_eq!(ask("/cancel").limits(), "120 100 60 0 tier - -");
    let refused = ask("/cancel");
    assert_eq!(refused.limits(), "30 10 60 0 tier action 60");
    assert_eq!(refused.text, "rate_limited for Some(60) s");
    assert_eq!(refused.header("Content-Type"), Some("text/plain"));
    assert_eq!(ask("/list").limits(), "120 80 60 0 tier - -");
}

#[test]
fn the_ip_layer_works_alone_and_passes_over_the_exempt() {
    let two_keys = get("/").key("a").header("X-API-Key", "b");
    for (policy, limits) in [
        ("[ip]\nlimit = 5", "5 4 60 - - - -"),
        ("[ip]\nexempt = [\"127.0.0.1\"]", "- - - - - - -"),
    ] {
        let host = Host::behind(RateLimitLayer::ip_only(still_limiter(policy).0));
        let reply = two_keys.to(host.at);
        assert_eq!((reply.status, &*reply.limits()), (200, limits));
    }
}

#[test]
fn a_preflight_meets_the_ip_layer_only() {
    let host = Host::behind(known_keys(&still_limiter("").0));
    let options = Request::new("OPTIONS", "/orders").header("Origin", "https://app.example");
    let preflight = options
        .clone()
        .header("Access-Control-Request-Method", "POST");
    assert_eq!(preflight.to(host.at).limits(), "20000 19999 60 - - - -");
    assert_eq!(options.to(host.at).status, 401);
    assert_eq!(preflight.clone().body("a=1").to(host.at).status, 401);
    assert_eq!(
        preflight.key("k1").to(host.at).limits(),
        "120 119 60 0 tier - -"
    );
}

#[test]
fn a_public_prefix_cannot_be_climbed_out_of() {
    let host = Host::behind(
        known_keys(&still_limiter("").0)
            .public("/docs")
            .public("/img/"),
    );
    let public = "/docs /docs/ /docs/a.b/..c?x=/../ /docs/100%25 /img/a /docs/.well-known";
    for path in public.split(' ') {
        assert_eq!(get(path).to(host.at).status, 200, "{path}");
    }
    let private = "/ /docs-admin /img //docs /x/docs /docs/../x /docs/./x /docs/.. /docs/%2e%2E/x \
                   /docs/.%2e/x /docs/..%2fx /docs/..%5cx /docs/..\\x /docs/..;a/x /docs/..%20/x \
                   /docs/%252e%252e/x /docs/%2525252525252e%2e/x /docs/..%00/x";
    for path in private.split(' ') {
        assert_eq!(get(path).to(host.at).status, 401, "{path}");
    }
}

#[test]
fn shadow_mode_counts_refusals_and_passes_them_on_whole() {
    let (limiter, _) = still_limiter(&format!("[ip]\nlimit = 5\n{TWO_A_MINUTE}"));
    let layer = known_keys(&limiter)
        .parameters(true)
        .max_body(4)
        .shadow(true);
    let host = Host::of(echo().layer(layer.clone()));
    let large = Request::new("POST", "/").header("Content-Type", "application/json");
    let keyed = get("/").key("k1");
    for (request, shadowed, account, body) in [
        (
            get("/?key=k1&action=account_status"),
            None,
            Some("acme"),
            "",
        ),
        (get("/").key("guess"), Some(401), None, ""),
        (
            large.key("k1").chunks(&["[1,", "2,", "3]"]),
            Some(413),
            Some("acme"),
            "[1,2,3]",
        ),
        (keyed.clone(), None, Some("acme"), ""),
        (keyed, Some(429), Some("acme"), ""),
        (
            post("/", "text/json", "{").key("k1"),
            Some(429),
            Some("acme"),
            "{",
        ),
    ] {
        let reply = request.to(host.at);
        assert_eq!((reply.status, &*reply.limits()), (200, "- - - - - - -"));
        let seen = reply.json();
        let seen = json!([seen["shadowed"], seen["account"], seen["body"]]);
        assert_eq!(seen, json!([shadowed, account, body]));
    }
    let counted = layer.counters();
    let denied = [Layer::Ip, Layer::Account, Layer::Action].map(|layer| counted.denied(layer));
    let others = [
        counted.admitted(),
        counted.unauthorized(),
        counted.invalid(),
    ];
    assert_eq!((denied, others), ([1, 1, 0], [2, 1, 1]));
}

/// The layer has a shorter path for a resolver that does not wait.
#[test]
fn a_resolver_that_waits_gets_the_same_answers_as_one_that_does_not() {
    fn resolve(key: Option<&str>) -> Caller {
        match key {
            None => Caller::anonymous(),
            Some("k1") => Caller::named("acme"),
            Some("down") => Caller::unavailable(),
            Some(_) => Caller::unknown(),
        }
    }
    let limiter = || still_limiter(&format!("[ip]\nlimit = 7\n{TWO_A_MINUTE}")).0;
    let layers = [
        RateLimitLayer::new(limiter(), |call| resolve(call.key())),
        RateLimitLayer::new_async(limiter(), |call| std::future::ready(resolve(call.key()))),
    ];
    let requests = [
        get("/"),
        get("/").key("guess"),
        get("/").key("down"),
        get("/").key("k1").header("X-API-Key", "k2"),
        get("/").key("k1"),
        get("/").key("k1"),
        get("/").key("k1"),
        get("/"),
    ];
    let [at_once, waiting] = layers.map(|layer| {
        let host = Host::behind(layer);
        let replies = requests.each_ref().map(|request| request.to(host.at));
        replies.map(|reply| {
            let (body, limits) = (reply.json(), reply.limits());
            let told = ["account", "address", "denied_by"].map(|field| body[field].clone());
            (reply.status, limits, told)
        })
    });
    assert_eq!(at_once, waiting);
    assert_eq!(
        at_once.map(|(status, ..)| status),
        [200, 401, 503, 400, 200, 200, 429, 429]
    );
}
