//! Servers inside the test: a host that embeds the layer, or an upstream.

use axum::{Json, Router, body::to_bytes, extract::Request};
use ringlimit::{
    Limiter, ManualClock, Policy,
    http::{Admission, RateLimitLayer},
};
use serde_json::{Map, Value, json};
use std::net::SocketAddr;
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
};

pub struct Host {
    pub at: SocketAddr,
    pub runtime: Runtime,
}

impl Host {
    pub fn run<F>(serve: impl FnOnce(TcpListener) -> F) -> Host
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let at = listener.local_addr().unwrap();
        runtime.spawn(serve(listener));
        Host { at, runtime }
    }

    pub fn of(app: Router) -> Host {
        let app = app.into_make_service_with_connect_info::<SocketAddr>();
        Host::run(|listener| axum::serve(listener, app).into_future())
    }

    /// [`echo`] behind this layer.
    pub fn behind(layer: RateLimitLayer) -> Host {
        Host::of(echo().layer(layer))
    }

    /// Closes every connection at once.
    pub fn hanging_up() -> Host {
        Host::run(async |listener| while listener.accept().await.is_ok() {})
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.at)
    }
}

/// Answers with the request as it arrived.
pub fn echo() -> Router {
    Router::new().fallback(async |request: Request| {
        let (head, body) = request.into_parts();
        let lines = |name| {
            head.headers
                .get_all(name)
                .iter()
                .map(|line| String::from_utf8_lossy(line.as_bytes()))
        };
        let header = |name| Value::from(Vec::from_iter(lines(name)).join("\n"));
        let headers = Map::from_iter(
            head.headers
                .keys()
                .map(|name| (name.to_string(), header(name))),
        );
        let admission = head.extensions.get::<Admission>();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        Json(json!({
            "method": head.method.as_str(),
            "target": head.uri.to_string(),
            "headers": headers,
            "body": String::from_utf8_lossy(&body),
            "account": admission.and_then(Admission::account),
            "address": admission.map(Admission::address),
            "shadowed": admission.and_then(Admission::shadowed).map(|it| it.status().as_u16()),
        }))
    })
}

/// A limiter whose clock stands still until the test moves it.
pub fn still_limiter(policy: &str) -> (Limiter, ManualClock) {
    let clock = ManualClock::new();
    let policy = Policy::from_toml(policy).unwrap();
    let limiter = Limiter::builder().policy(policy).clock(clock.clone());
    (limiter.build().unwrap(), clock)
}

/// A layer for which every key that begins with `k` is the account `acme`'s.
pub fn known_keys(limiter: &Limiter) -> RateLimitLayer {
    let acme = limiter.account("acme");
    RateLimitLayer::new(limiter.clone(), move |call| {
        call.key()?.starts_with('k').then(|| acme.clone())
    })
}
