//! The paid-API example, with the layer embedded and behind `serve`.

#[path = "../../../engine/examples/paid_api/api.rs"]
mod api;

use crate::{
    redis::{node, servers::Redis},
    support::{Connection, Host, PATIENCE, Request, Server, get, post},
};
use jiff::{Timestamp, ToSpan, tz::Offset};
use ringlimit::{Caller, Limiter, ManualClock, Policy, http::RateLimitLayer, redis::RedisStore};
use std::{net::SocketAddr, time::Duration};

/// Each request, with its status, what refused it, and what is left of the bucket and the month.
type Visit = Vec<(Request, String)>;

fn chat(key: &str, tokens: usize) -> Request {
    post("/chat", "text/plain", "a".repeat(tokens)).key(key)
}

fn login(user: &str, password: &str) -> Request {
    let form = format!("username={user}&password={password}");
    post("/login", "application/x-www-form-urlencoded", form)
}

/// Two chats are under way, and have yet to send their prompts.
fn with_two_streams(server: SocketAddr) {
    let open = |()| {
        let slow = chat("key-1", 50).header("Expect", "100-continue").bytes();
        let mut client = Connection::open(server);
        client.write(&slow[..slow.len() - 50]);
        assert_eq!(client.head().unwrap().status, 100);
        client
    };
    let streams = [(); 2].map(open);
    pay(
        vec![(chat("key-1", 1), "429 streams 18 3000".into())],
        server,
    );
    for mut client in streams {
        client.write("a".repeat(50));
        assert!(
            client
                .reply()
                .unwrap()
                .text
                .ends_with("{\"tokens\":50}}\n\n")
        );
    }
}

/// A stream's headers come before its usage, so they show the 1,000 tokens that it reserved.
fn before_the_restart(server: SocketAddr) {
    with_two_streams(server);
    let mut visit = vec![
        (chat("key-1", 900), "200 - 17 3900".into()),
        (chat("key-1", 3100), "200 - 16 3000".into()),
        (chat("key-1", 1), "429 monthly 16 900".into()),
        (chat("key-2", 5000), "200 - 39 4999999000".into()),
        (chat("key-3", 1), "401 - - -".into()),
    ];
    let models = |left| (get("/models").key("key-1"), format!("200 - {left} -"));
    visit.extend((1..16).rev().map(models));
    visit.extend(vec![(login("alice", "demo"), "200 - - -".into()); 6]);
    visit.extend(vec![(login("alice", "wrong"), "403 - - -".into()); 5]);
    pay(visit, server);
}

fn after_the_restart(server: SocketAddr) {
    let visit = vec![
        (chat("key-1", 1), "429 monthly 1 900".into()),
        (get("/models").key("key-1"), "200 - 0 -".into()),
        (get("/models").key("key-1"), "429 requests 0 -".into()),
        (chat("key-2", 1), "200 - 38 4999994000".into()),
        (login("alice", "demo"), "429 login - -".into()),
        (login("bob", "demo"), "200 - - -".into()),
    ];
    pay(visit, server);
}

#[track_caller]
fn pay(visit: Visit, server: SocketAddr) {
    for (turn, (request, expected)) in visit.into_iter().enumerate() {
        let reply = request.to(server);
        let refuser = reply.header("X-RateLimit-DeniedBy").unwrap_or("-");
        let left = |limit| reply.header(&format!("X-RateLimit-Remaining-{limit}"));
        let [bucket, month] = ["requests", "monthly"].map(|limit| left(limit).unwrap_or("-"));
        let seen = format!("{} {refuser} {bucket} {month}", reply.status);
        assert_eq!(seen, expected, "request {turn}: {reply:?}");
        assert_eq!(reply.header("X-RateLimit-Settle"), None);
    }
}

/// The wait that a spent quota asks for, in seconds.
fn wait_for_tokens(server: SocketAddr) -> u64 {
    let refused = chat("key-1", 1).to(server);
    refused.header("Retry-After").unwrap().parse().unwrap()
}

/// `run` starts the API anew for each visit. The clock begins on 1 January 1970.
fn until_the_month_ends(clock: &ManualClock, run: impl Fn(&dyn Fn(SocketAddr))) {
    const FEBRUARY: u64 = 31 * 86_400;
    run(&before_the_restart);
    run(&after_the_restart);
    run(&|server| {
        clock.advance(Duration::from_secs(FEBRUARY - 1));
        assert_eq!(wait_for_tokens(server), 1);
    });
    clock.advance(Duration::from_secs(1));
    run(&|server| pay(vec![(chat("key-1", 1), "200 - 19 4000".into())], server));
}

#[test]
fn embedded_it_keeps_its_quota_across_a_restart_until_the_month_ends() {
    let (home, clock) = (tempfile::tempdir().unwrap(), ManualClock::new());
    let windows = home.path().join("windows");
    until_the_month_ends(&clock, |visit| {
        let builder = Limiter::builder().clock(clock.clone());
        let (app, limiter) = api::limited(builder, &windows).unwrap();
        visit(Host::of(app).at);
        api::save(&limiter, &windows).unwrap();
    });
}

/// `serve` follows Redis's own clock, so the month's end is shown through the layer that it uses.
#[test]
#[ignore = "needs redis-server"]
fn on_redis_it_keeps_its_quota_until_the_month_ends() {
    let (redis, clock) = (Redis::single(), ManualClock::new());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    until_the_month_ends(&clock, |visit| {
        let store =
            RedisStore::builder(&redis.url()).policy(Policy::from_toml(api::POLICY).unwrap());
        let store = store.clock(clock.clone()).deadline(PATIENCE).connect();
        let layer = RateLimitLayer::new(runtime.block_on(store).unwrap(), |call| {
            let &(_, account, plan) = api::CUSTOMERS.iter().find(|it| Some(it.0) == call.key())?;
            Some(Caller::named(account).with_plan(Some(plan)))
        });
        visit(Host::of(api::routes().layer(layer)).at);
    });
}

fn behind(start: impl Fn(&[&str]) -> Server, more_flags: &[&str]) {
    let upstream = Host::of(api::routes());
    let flags = ["--upstream", &upstream.url()];
    let mut old = start(&flags);
    for (key, account, plan) in api::CUSTOMERS {
        let (key, plan) = (
            format!(r#"{{"key": "{key}"}}"#),
            format!(r#"{{"plan": "{plan}"}}"#),
        );
        old.manage("POST", &format!("/accounts/{account}/keys"), &key);
        old.manage("PUT", &format!("/accounts/{account}/plan"), &plan);
    }
    before_the_restart(old.at);
    old.stop();
    let new = old.successor(&[&flags, more_flags].concat());
    after_the_restart(new.at);

    let (wait, now) = (wait_for_tokens(new.at), Timestamp::now());
    let month = Offset::UTC.to_datetime(now).date().first_of_month();
    let end = Offset::UTC
        .to_timestamp((month + 1.month()).into())
        .unwrap();
    assert!(
        wait.abs_diff(end.duration_since(now).as_secs() as u64) < 60,
        "{wait}"
    );
}

#[test]
fn behind_serve_it_gives_the_same_answers() {
    behind(|flags| Server::with_policy(api::POLICY, flags), &[]);
}

#[test]
#[ignore = "needs redis-server"]
fn behind_serve_on_redis_it_gives_the_same_answers() {
    for redis in [Redis::single(), Redis::cluster()] {
        let store = ["--redis", &redis.url(), "--redis-deadline", "30s"];
        behind(|flags| node(&redis, api::POLICY, flags), &store);
    }
}
