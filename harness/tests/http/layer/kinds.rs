//! Shadows, styles of header and blocked addresses, as the layer shows them.

use super::frameworks::call_grpc;
use crate::support::{Host, Server, echo, get, known_keys, still_limiter};
use ringlimit::http::RateLimitLayer;
use std::sync::mpsc;

const STYLED: &str = r#"
tiers = []
header_styles = ["ietf", "sdk"]
limits = [
    { name = "daily", limit = 1, per = "1d", by = ["account"] },
    { name = "streams", limit = 4, in_flight = true, by = ["account"], headers = true },
]
"#;

#[test]
fn a_shadow_refuses_nothing_and_reaches_the_event_and_the_counters() {
    let policy = "limits = [{ name = 'trial', limit = 1, per = '1h', by = [], shadow = true }]";
    let (tell, told) = mpsc::channel();
    let layer = known_keys(&still_limiter(policy).0).on_decision(move |event| {
        tell.send(Vec::from_iter(event.report().would_deny()))
            .unwrap();
    });
    let host = Host::behind(layer.clone());
    for would_deny in [&[][..], &["trial"], &["trial"]] {
        assert_eq!(get("/").key("k1").to(host.at).status, 200);
        assert_eq!(told.recv().unwrap(), would_deny);
    }
    let trial = layer.limit_counters()[0];
    assert_eq!(
        (
            trial.would_deny(),
            trial.denied(),
            layer.counters().admitted()
        ),
        (2, 0, 3)
    );
}

#[test]
fn admissions_and_refusals_have_the_policys_styles_also_through_an_outer_layer() {
    let outer =
        "header_styles = ['ietf']\nlimits = [{ name = 'all', limit = 9, per = '1s', by = [] }]";
    let outer = RateLimitLayer::ip_only(still_limiter(outer).0);
    let inner = known_keys(&still_limiter(STYLED).0);
    let host = Host::of(echo().layer(inner).layer(outer));
    let [admitted, refused] = [(); 2].map(|()| get("/").key("k1").to(host.at));
    let policies = r#""daily";q=1;w=86400, "streams";q=4;qu="concurrent-requests""#;
    assert_eq!(admitted.header("RateLimit-Policy"), Some(policies));
    assert_eq!(
        admitted.header("RateLimit"),
        Some(r#""daily";r=0;t=86400, "streams";r=3"#)
    );
    assert_eq!(refused.header("RateLimit-Policy"), Some(policies));
    assert_eq!(refused.limits(), "- - - - - - 86400");
    let for_sdks = ["retry-after-ms", "x-should-retry"].map(|name| refused.header(name));
    assert_eq!(for_sdks, [Some("86400000"), Some("false")]);
}

#[test]
fn scripts_can_read_every_style() {
    let server = Server::with_policy(STYLED, &["--allow-origin", "*"]).with_key();
    let ask = || {
        get("/")
            .key("k1")
            .header("Origin", "https://app.example")
            .to(server.at)
    };
    let [_, refused] = [ask(), ask()];
    let exposed = Vec::from_iter(
        refused
            .header("Access-Control-Expose-Headers")
            .unwrap()
            .split(", "),
    );
    for name in [
        "ratelimit",
        "ratelimit-policy",
        "retry-after-ms",
        "x-should-retry",
    ] {
        assert!(
            exposed.iter().any(|it| it.eq_ignore_ascii_case(name)),
            "{exposed:?}"
        );
    }
}

#[test]
fn a_blocked_address_gets_a_403_even_on_a_public_path() {
    let layer = known_keys(&still_limiter("ip.blocked = ['127.0.0.0/8']").0).public("/docs");
    let host = Host::behind(layer.clone());
    for path in ["/", "/docs"] {
        let reply = get(path).key("k1").to(host.at);
        assert_eq!((reply.status, &*reply.limits()), (403, "- - - - - - -"));
        assert_eq!(reply.json()["error"], "blocked");
    }
    assert_eq!(
        call_grpc(&host, host.at, "k1").code(),
        tonic::Code::PermissionDenied
    );
    assert_eq!(
        (layer.counters().blocked(), layer.counters().invalid()),
        (3, 0)
    );
}
