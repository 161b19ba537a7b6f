//! A fleet on real Redis servers: `serve --redis`, and hosts that share only their windows.

#[path = "../../../engine/tests/redis/servers.rs"]
pub mod servers;

use crate::{
    serve::admin::{check_keys, check_ledger, check_lists, check_override, entry},
    serve::limits::{self, check_logins, check_plans_and_windows, check_settling},
    serve::manual::check_metrics,
    support::{Host, PATIENCE, Server, command, echo, get, post, race, wait_until},
};
use ringlimit::{Caller, Limiter, http::RateLimitLayer, redis::RedisStore};
use servers::Redis;

const DEFAULTS: &str = "strict = false";

/// With a deadline that a busy machine does not miss.
pub fn node(redis: &Redis, policy: &str, flags: &[&str]) -> Server {
    let store = ["--redis", &redis.url(), "--redis-deadline", "30s"];
    Server::with_policy(policy, &[&store, flags].concat())
}

#[test]
#[ignore = "needs redis-server"]
fn the_admin_routes_answer_as_on_sqlite() {
    for redis in [Redis::single(), Redis::cluster()] {
        let server = node(&redis, DEFAULTS, &[]);
        check_keys(&server);
        check_ledger(&server);
        check_override(&server);
        check_lists(&server);
        assert!(!server.file("ringlimit.db").exists());
    }
}

#[test]
#[ignore = "needs redis-server"]
fn three_nodes_racing_on_one_account_admit_exactly_its_limit() {
    for redis in [Redis::single(), Redis::cluster()] {
        let nodes = [(); 3].map(|()| node(&redis, DEFAULTS, &[]).with_key());
        nodes[0].manage("POST", "/accounts/acme/keys", r#"{"key": "k2"}"#);
        let lanes =
            |node: &Server| ["k1", "k2", "k1", "k2"].map(|key| (node.at, get("/").key(key)));
        assert_eq!(
            race(&Vec::from_iter(nodes.iter().flat_map(lanes)), 35),
            (120, 300)
        );
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_change_on_one_node_holds_on_another_from_the_next_request() {
    let redis = Redis::cluster();
    let (first, second) = (node(&redis, DEFAULTS, &[]), node(&redis, DEFAULTS, &[]));
    let issued = first
        .manage("POST", "/accounts/acme/keys", r#"{"key": "k1"}"#)
        .json();
    let ask = || post("/", "application/json", r#"{"key": "k1"}"#).to(second.at);
    assert_eq!(ask().header("X-RateLimit-Limit"), Some("120"));
    first.manage(
        "POST",
        "/accounts/acme/ledger",
        &entry("1", "delivery", "10"),
    );
    assert_eq!(ask().header("X-RateLimit-Limit"), Some("300"));
    first.manage(
        "DELETE",
        &format!("/keys/{}", issued["id"].as_str().unwrap()),
        "",
    );
    assert_eq!(ask().status, 401);
}

#[test]
#[ignore = "needs redis-server"]
fn a_request_costs_one_script() {
    let redis = Redis::single();
    let server = node(&redis, DEFAULTS, &[]).with_key();
    get("/?key=k1").to(server.at);
    let scripts = || redis.calls("evalsha") + redis.calls("eval");
    // The status takes one more, for the windows that its own request does not meet.
    for (action, remaining, cost) in [("cancel", "118", 1), ("account_status", "117", 2)] {
        let before = scripts();
        let reply = get(&format!("/?key=k1&action={action}")).to(server.at);
        let seen = (reply.header("X-RateLimit-Remaining"), scripts() - before);
        assert_eq!(seen, (Some(remaining), cost));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn named_limits_answer_as_on_sqlite() {
    let upstream = limits::settling();
    for redis in [Redis::single(), Redis::cluster()] {
        for counting in ["exact", "local-first"] {
            let flags = format!(
                "--counting {counting} --upstream {} --redis-prefix",
                upstream.url()
            );
            let checks = [check_logins, check_settling, check_plans_and_windows];
            for (number, check) in checks.into_iter().enumerate() {
                let flags = format!("{flags} {counting}{number}");
                check(&node(&redis, limits::POLICY, &Vec::from_iter(flags.split(' '))).with_key());
            }
        }
    }
}

#[test]
#[cfg(unix)]
#[ignore = "needs redis-server"]
fn a_local_first_node_decides_by_itself_and_sends_what_is_left_as_it_stops() {
    let (redis, policy) = (Redis::single(), "tiers = [{ min_spend = 0, rpm = 100000 }]");
    let exact = node(&redis, policy, &[]).with_key();
    let mut local = node(&redis, policy, &["--counting", "local-first"]);
    assert_eq!(race(&[(local.at, get("/").key("k1"))], 200), (200, 0));
    assert!(local.metric("local_steps_total") > 0);
    assert_eq!(local.metric(r#"redis_steps_total{reason="exact"}"#), 0);
    local.stop();
    assert_eq!(exact.status_of("acme")["remaining"], 99_800);
}

#[test]
#[ignore = "needs redis-server"]
fn the_manual_lists_every_metric() {
    let redis = Redis::single();
    check_metrics(&["--redis", &redis.url(), "--redis-deadline", "30s"]);
}

#[test]
#[ignore = "needs redis-server"]
fn fleets_with_two_prefixes_share_nothing() {
    let redis = Redis::single();
    let [one, same, other] =
        ["a", "a", "b"].map(|name| node(&redis, DEFAULTS, &["--redis-prefix", name]));
    let nodes = [one.with_key(), same, other];
    assert_eq!(
        nodes.map(|node| get("/").key("k1").to(node.at).status),
        [200, 200, 401]
    );
}

#[test]
#[ignore = "needs redis-server"]
fn a_full_redis_is_unhealthy_and_says_why() {
    let redis = Redis::single();
    let server = node(&redis, DEFAULTS, &[]).with_key();
    redis.cli(&["config", "set", "maxmemory", "1"]);
    assert_eq!(get("/").key("k1").to(server.at).status, 503);
    assert_eq!(get("/healthz").to(server.admin).status, 503);
    server.wait_for_warning("memory");
}

#[test]
#[ignore = "needs redis-server"]
fn shadow_mode_names_the_account_of_a_refused_address() {
    let (redis, upstream) = (Redis::single(), Host::of(echo()));
    let flags = ["--shadow", "--upstream", &upstream.url()];
    let server = node(&redis, "[ip]\nlimit = 0", &flags).with_key();
    let seen = get("/").key("k1").to(server.at).json();
    assert_eq!(seen["headers"]["x-account-id"], "acme");
    assert_eq!(server.status_of("acme")["remaining"], 120);
}

#[test]
#[ignore = "needs redis-server"]
fn an_outage_is_a_503_or_is_decided_locally_and_ends_without_a_restart() {
    let redis = Redis::single();
    let _patient = node(&redis, DEFAULTS, &[]).with_key();
    let refusing = Server::start(&["--redis", &redis.url()]);
    let local = Server::start(&["--redis", &redis.url(), "--on-outage", "local"]);
    let ask = |server: &Server, key| get("/").key(key).to(server.at);
    wait_until("the key has been seen", || ask(&local, "k1").status == 200);

    redis.freeze();
    let refused = ask(&refusing, "k1");
    assert_eq!(
        (refused.status, refused.header("Retry-After")),
        (503, Some("1"))
    );
    assert_eq!(
        [ask(&local, "k1").status, ask(&local, "new").status],
        [200, 503]
    );
    assert!(local.metric("outage_decisions_total") > 0);
    let health = [&refusing, &local].map(|server| get("/healthz").to(server.admin).status);
    assert_eq!(health, [503, 200]);
    assert_eq!(local.manage("POST", "/accounts/acme/keys", "").status, 503);

    redis.thaw();
    wait_until("it has recovered", || ask(&refusing, "k1").status == 200);
    wait_until("it is healthy", || {
        get("/healthz").to(refusing.admin).status == 200
    });
}

#[test]
#[ignore = "needs redis-server"]
fn start_up_warns_of_settings_and_never_shows_the_password() {
    let redis = Redis::single();
    assert!(node(&redis, DEFAULTS, &[]).log().contains("appendonly"));
    let url = redis.url().replace("//", "//nobody:secret@");
    let refused = command("serve").args(["--redis", &url]).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(!String::from_utf8_lossy(&refused.stderr).contains("secret"));
}

#[test]
#[ignore = "needs redis-server"]
fn the_handle_of_a_removed_account_is_a_401() {
    let (redis, accounts) = (Redis::single(), Limiter::default());
    let handle = accounts.account("acme");
    let store = RedisStore::builder(&redis.url()).deadline(PATIENCE);
    let host = Host::run(async |listener| {
        let layer = RateLimitLayer::new(store.connect().await.unwrap(), move |_| handle.clone());
        let app = echo().layer(layer);
        let app = app.into_make_service_with_connect_info::<std::net::SocketAddr>();
        axum::serve(listener, app).await
    });
    assert_eq!(get("/").to(host.at).status, 200);
    assert!(accounts.remove_account("acme"));
    assert_eq!(get("/").to(host.at).status, 401);
}

#[test]
#[ignore = "needs redis-server"]
fn hosts_with_their_own_billing_share_only_the_windows() {
    let redis = Redis::single();
    let handle = Limiter::default().account("acme");
    handle.set_spend("10".parse().unwrap());
    let named = Caller::named("acme").with_spend("10".parse().unwrap());
    let hosts = [named, handle.into()].map(|caller| {
        let store = RedisStore::builder(&redis.url()).deadline(PATIENCE);
        Host::run(async |listener| {
            let resolve = move |_: ringlimit::http::Call| std::future::ready(caller.clone());
            let layer = RateLimitLayer::new_async(store.connect().await.unwrap(), resolve);
            let app = echo().layer(layer.parameters(true));
            let app = app.into_make_service_with_connect_info::<std::net::SocketAddr>();
            axum::serve(listener, app).await
        })
    });
    for (host, remaining) in hosts.iter().zip([299, 298]) {
        let status = get("/?action=account_status").to(host.at).json();
        assert_eq!(status["lifetime_spend"], "10.00000000");
        assert_eq!(status["remaining"], remaining);
    }
}
