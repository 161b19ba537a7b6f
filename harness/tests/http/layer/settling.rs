//! What an answer settles: by its header, by its status, or by failing.

use crate::support::{Host, get, known_keys, still_limiter};
use axum::{Router, body::Body, extract::ConnectInfo};
use http::{HeaderMap, Request, Response, StatusCode};
use ringlimit::{Limiter, Policy};
use std::{future::ready, net::SocketAddr};
use tower::{Layer, ServiceExt, service_fn};

const POLICY: &str = r#"
tiers = []
routes = [
    { path = "/chat", amounts = { tokens = 4000 } },
    { path = "/kind", amounts = { tokens = 4000 }, refund_on = ["4XX", "504", 500] },
    { path = "/harsh", amounts = { tokens = 4000 }, refund_on = [] },
]
[[limits]]
name = "tokens"
limit = 10000
per = "1h"
by = ["account"]
counts = "tokens"
headers = true
"#;

/// Gives what the account has used, and clears it.
fn take_used(limiter: &Limiter) -> u64 {
    let acme = limiter.account("acme");
    let used = acme.limit_usage("tokens").unwrap().used();
    acme.clear().unwrap();
    used
}

#[test]
fn an_answer_settles_by_its_header_or_else_by_its_status_and_shows_what_remains() {
    let (limiter, _) = still_limiter(POLICY);
    let app = Router::new().fallback(async |headers: HeaderMap| {
        let status = StatusCode::from_bytes(headers["x-status"].as_bytes()).unwrap();
        (status, [("X-RateLimit-Settle", headers["x-used"].clone())])
    });
    let layer = known_keys(&limiter);
    let host = Host::of(app.layer(layer.clone()));
    for (path, status, header, used, is_mistake) in [
        ("/chat", "200", "tokens=50", 50, false),
        ("/chat", "200", "Tokens=50.0", 50, false),
        ("/chat", "200", "TOKENS=49.2, failures=0", 50, false),
        ("/chat", "200", "tokens=1.2e4", 12000, false),
        ("/chat", "200", "token=50", 4000, true),
        ("/chat", "200", "tokens=None", 4000, true),
        ("/chat", "200", "tokens=inf", 4000, true),
        ("/chat", "200", "", 4000, false),
        ("/chat", "500", "", 0, false),
        ("/chat", "502", "", 0, false),
        ("/chat", "503", "tokens=None", 0, true),
        ("/chat", "503", "tokens=7", 7, false),
        ("/chat", "504", "", 4000, false),
        ("/chat", "404", "", 4000, false),
        ("/kind", "404", "", 0, false),
        ("/kind", "504", "", 0, false),
        ("/kind", "502", "", 4000, false),
        ("/harsh", "500", "", 4000, false),
    ] {
        let mistakes = layer.counters().unreadable_settlements();
        let request = get(path).key("k1").header("X-Status", status);
        let reply = request.header("X-Used", header).to(host.at);
        let case = format!("{path} {status} {header}");
        assert_eq!(take_used(&limiter), used, "{case}");
        let remaining = 10_000u32.saturating_sub(used as u32).to_string();
        for name in ["X-RateLimit-Remaining-tokens", "X-RateLimit-Remaining"] {
            assert_eq!(reply.header(name), Some(&*remaining), "{case}");
        }
        let counted = layer.counters().unreadable_settlements() - mistakes;
        assert_eq!(counted, u64::from(is_mistake), "{case}");
    }
}

#[tokio::test]
async fn a_handler_that_panics_or_gives_an_error_counts_as_a_500() {
    let (limiter, _) = still_limiter(POLICY);
    for (path, used) in [("/chat", 0), ("/harsh", 4000)] {
        for failure in ["in call", "in poll", "error"] {
            let handler = service_fn(move |_| {
                assert_ne!(failure, "in call");
                async move {
                    assert_ne!(failure, "in poll");
                    ready(Err::<Response<Body>, _>("no connection")).await
                }
            });
            let peer = ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 1)));
            let request = Request::get(path).header("Authorization", "Bearer k1");
            let request = request.extension(peer).body(Body::empty()).unwrap();
            let service = known_keys(&limiter).layer(handler);
            let ended = tokio::spawn(service.oneshot(request)).await;
            assert!(!matches!(ended, Ok(Ok(_))), "{failure}");
            assert_eq!(take_used(&limiter), used, "{path} {failure}");
        }
    }
}

#[test]
fn a_file_keeps_refund_on_and_names_what_is_no_status() {
    let policy = Policy::from_toml(POLICY).unwrap();
    assert!(policy.to_toml().contains(r#""4xx""#));
    assert_eq!(Policy::from_toml(&policy.to_toml()).unwrap(), policy);
    for wrong in ["600", "99", "-1", "70000", "'6xx'", "'50x'", "5.5"] {
        let text = format!("[[routes]]\npath = '/'\nrefund_on = [{wrong}]");
        let message = Policy::from_toml(&text).unwrap_err().to_string();
        let is_clear = message.starts_with("line 3: ") && message.contains("100 to 599");
        assert!(is_clear, "{message}");
    }
}
