//! The layer, called as a service with no socket. The harness tests it over HTTP.

use crate::{swaps::closed_and_keyed, without_tiers::without_tiers};
use axum::{Router, body::Body, extract::ConnectInfo, response::Response};
use ringlimit::{Caller, Limiter, http::RateLimitLayer};
use serde_json::{Value, json};
use std::net::SocketAddr;
use tower_service::Service;

async fn get(layer: &RateLimitLayer, target: &str) -> Response {
    let peer = ConnectInfo(SocketAddr::from(([192, 0, 2, 1], 1)));
    let request = http::Request::get(target).extension(peer);
    let mut app = Router::new().fallback(async || ()).layer(layer.clone());
    app.call(request.body(Body::empty()).unwrap())
        .await
        .unwrap()
}

#[tokio::test]
async fn a_swap_between_routing_and_charging_holds_from_the_next_request() {
    let layers: [fn(Limiter) -> RateLimitLayer; 2] = [
        |limiter| RateLimitLayer::new(limiter, |_| Caller::unknown()),
        |limiter| RateLimitLayer::new_async(limiter, |_| async { Caller::unknown() }),
    ];
    for layer in layers {
        let [closed, keyed] = closed_and_keyed();
        let limiter = Limiter::new(closed);
        let layer = layer(limiter.clone()).cost(move |_| {
            limiter.set_policy(keyed.clone()).unwrap();
            1
        });
        assert_eq!(get(&layer, "/x").await.status(), 429);
        assert_eq!(get(&layer, "/x").await.status(), 401);
    }
}

#[tokio::test]
async fn the_status_object_has_no_limit_without_a_source() {
    let limiter = Limiter::new(without_tiers().build().unwrap());
    let acme = limiter.account("acme");
    let layer = RateLimitLayer::new(limiter, |_| Caller::named("acme")).parameters(true);
    let status = async || {
        let body = get(&layer, "/?action=account_status").await.into_body();
        let body = axum::body::to_bytes(body, 1000).await.unwrap();
        let mut object: Value = serde_json::from_slice(&body).unwrap();
        let windows = object.as_object_mut().unwrap().remove("windows").unwrap();
        assert_eq!(windows.as_array().unwrap().len(), acme.windows().len());
        let stored = ringlimit::http::status_json("acme", acme.status());
        assert_eq!(object, stored);
        json!(["tier", "requests_per_minute", "source", "remaining"].map(|it| &object[it]))
    };
    assert_eq!(status().await, json!([null, null, null, null]));
    acme.set_plan(Some("slow")).unwrap();
    assert_eq!(status().await, json!([null, 3, "plan", 2]));
}
