//! A policy that changes in the middle of a request, and one that has no tiers.

use crate::{on_both, patient, servers::Redis};
use ringlimit::{
    Caller, Limit, Outcome, Plan, Policy, Request, Route, Source,
    redis::{Counting, RedisStore},
};
use std::time::Duration;

on_both!(
    without_tiers_only_an_override_or_a_plan_brings_the_account_layer,
    an_ambiguous_path_is_refused_after_its_address_is_charged,
);
#[cfg(feature = "axum")]
on_both!(a_swap_between_routing_and_charging_holds_from_the_next_request);

const MINUTE: Duration = Duration::from_secs(60);

async fn without_tiers_only_an_override_or_a_plan_brings_the_account_layer(redis: Redis) {
    let policy = (Policy::builder().tiers([]))
        .limit(Limit::new("hourly", 400, 60 * MINUTE).by(["account"]))
        .limit(Limit::new("all", 100_000, 60 * MINUTE))
        .plan(Plan::new("slow").rpm(3));
    let policy = policy.build().unwrap();
    for (name, counting) in [("a", Counting::Exact), ("b", Counting::LocalFirst)] {
        let store = patient(&redis.url()).policy(policy.clone());
        let store = store.counting(counting).connect().await.unwrap();
        store.add_key(name, name).await.unwrap();
        let decide = async || {
            let report = store
                .decide(&Request::new(), Caller::stored_key(name))
                .await;
            report.unwrap().decision()
        };
        let admitted = async |requests| {
            let mut admitted = 0;
            for _ in 0..requests {
                admitted += u32::from(decide().await.is_admitted());
            }
            admitted
        };
        let first = decide().await;
        assert_eq!(
            (first.remaining(), first.tier(), first.source()),
            (Some(399), None, None)
        );
        assert_eq!(admitted(299).await, 299);
        let status = store.status(name).await.unwrap();
        assert_eq!((status.source(), status.usage().used()), (None, 0));

        store.set_plan(name, Some("slow")).await.unwrap();
        assert_eq!(admitted(5).await, 3);
        store.set_override(name, Some(5)).await.unwrap();
        let custom = decide().await;
        assert_eq!(
            (custom.remaining(), custom.source()),
            (Some(1), Some(Source::Custom))
        );

        store.set_plan(name, None).await.unwrap();
        store.set_override(name, None).await.unwrap();
        assert_eq!(admitted(10).await, 10);
        assert_eq!(store.status(name).await.unwrap().usage().used(), 4);
        assert_eq!(admitted(100).await, 400 - 314);
        assert_eq!(decide().await.denied_by_name(), Some("hourly"));
        let is_local = store.counters().decided_locally() > 0;
        assert_eq!(is_local, counting == Counting::LocalFirst);
    }
}

async fn under(redis: &Redis, policy: Policy) -> RedisStore {
    let store = patient(&redis.url()).policy(policy);
    store
        .on_outage(ringlimit::redis::OnOutage::Local)
        .connect()
        .await
        .unwrap()
}

async fn an_ambiguous_path_is_refused_after_its_address_is_charged(redis: Redis) {
    let policy = Policy::builder().ip_limit(1).route(Route::new("/a/b"));
    let store = under(&redis, policy.route(Route::new("/{one}")).build().unwrap()).await;
    let request = Request::new().address(std::net::IpAddr::from([192, 0, 2, 1]));
    let decide = async || {
        store
            .decide(&request.path("/a%2Fb"), Caller::named("acme"))
            .await
    };
    assert_eq!(
        decide().await.unwrap().decision().outcome(),
        Outcome::AmbiguousPath
    );
    assert_eq!(decide().await.unwrap().denied_by(), Some("ip"));
}

/// Neither policy admits `/x` without a key, also while the node decides alone.
#[cfg(feature = "axum")]
async fn a_swap_between_routing_and_charging_holds_from_the_next_request(mut redis: Redis) {
    use axum::{Router, body::Body, extract::ConnectInfo};
    use tower_service::Service;

    let closed = Policy::builder()
        .route(Route::new("/x").action("x").public(true))
        .limit(Limit::new("closed", 0, MINUTE).actions(["x"]));
    let closed = closed.build().unwrap();
    let store = under(&redis, closed.clone()).await;
    let swapping = store.clone();
    let layer = store.layer().cost(move |_| {
        let keyed = Policy::builder().route(Route::new("/x"));
        swapping.set_policy(keyed.build().unwrap()).unwrap();
        1
    });
    let mut app = Router::new().fallback(async || ()).layer(layer);
    let mut status = async || {
        let peer = ConnectInfo(std::net::SocketAddr::from(([192, 0, 2, 1], 1)));
        let request = http::Request::get("/x").extension(peer).body(Body::empty());
        app.call(request.unwrap()).await.unwrap().status()
    };
    assert_eq!([status().await, status().await], [429, 401]);
    redis.stop();
    store.set_policy(closed).unwrap();
    assert_eq!([status().await, status().await], [503, 401]);
}
