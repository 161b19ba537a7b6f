//! The paid-API example, with the layer embedded and behind `serve`.

#[path = "../../../engine/examples/paid_api/api.rs"]
mod api;

use crate::support::{Host, Request, Server, get, post};
use std::net::SocketAddr;

/// Each request, with its status, what refused it, and what is left of the day and the tokens.
type Visit = Vec<(Request, String)>;

fn chat(key: &str, words: usize) -> Request {
    post("/chat", "text/plain", "word ".repeat(words)).key(key)
}

fn login(user: &str, password: &str) -> Request {
    let form = format!("username={user}&password={password}");
    post("/login", "application/x-www-form-urlencoded", form)
}

fn before_the_restart() -> Visit {
    let mut visit = vec![
        (chat("key-1", 900), "200 - 99 4100".into()),
        (chat("key-1", 200), "200 - 98 3900".into()),
        (chat("key-1", 1), "429 tokens 98 3900".into()),
        (chat("key-2", 5000), "200 - 99999 995000".into()),
        (chat("key-3", 1), "401 - - -".into()),
    ];
    let models = |left| (get("/models").key("key-1"), format!("200 - {left} -"));
    visit.extend((1..98).rev().map(models));
    visit.extend(vec![(login("alice", "demo"), "200 - - -".into()); 6]);
    visit.extend(vec![(login("alice", "wrong"), "403 - - -".into()); 5]);
    visit
}

fn after_the_restart() -> Visit {
    vec![
        (chat("key-1", 1), "429 tokens 1 3900".into()),
        (get("/models").key("key-1"), "200 - 0 -".into()),
        (get("/models").key("key-1"), "429 daily 0 -".into()),
        (chat("key-2", 1), "200 - 99998 994999".into()),
        (login("alice", "demo"), "429 login - -".into()),
        (login("bob", "demo"), "200 - - -".into()),
    ]
}

#[track_caller]
fn pay(visit: Visit, server: SocketAddr) {
    for (turn, (request, expected)) in visit.into_iter().enumerate() {
        let reply = request.to(server);
        let refuser = match reply.status {
            429 => reply.json()["denied_by"].as_str().unwrap().to_owned(),
            _ => "-".into(),
        };
        let left = |limit| reply.header(&format!("X-RateLimit-Remaining-{limit}"));
        let [day, tokens] = ["daily", "tokens"].map(|limit| left(limit).unwrap_or("-"));
        let seen = format!("{} {refuser} {day} {tokens}", reply.status);
        assert_eq!(seen, expected, "request {turn}: {reply:?}");
        assert_eq!(reply.header("X-RateLimit-Settle"), None);
    }
}

#[test]
fn embedded_it_keeps_its_quotas_across_a_restart() {
    let home = tempfile::tempdir().unwrap();
    let windows = home.path().join("windows");
    for visit in [before_the_restart(), after_the_restart()] {
        let (app, limiter) = api::limited(&windows).unwrap();
        pay(visit, Host::of(app).at);
        api::save(&limiter, &windows).unwrap();
    }
}

#[test]
fn behind_serve_it_gives_the_same_answers() {
    let upstream = Host::of(api::routes());
    let flags = ["--upstream", &upstream.url()];
    let mut old = Server::with_policy(api::POLICY, &flags);
    for (key, account, plan) in api::CUSTOMERS {
        let (key, plan) = (
            format!(r#"{{"key": "{key}"}}"#),
            format!(r#"{{"plan": "{plan}"}}"#),
        );
        old.manage("POST", &format!("/accounts/{account}/keys"), &key);
        old.manage("PUT", &format!("/accounts/{account}/plan"), &plan);
    }
    pay(before_the_restart(), old.at);
    old.stop();
    pay(after_the_restart(), old.successor(&flags).at);
}
