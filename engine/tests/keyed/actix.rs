//! The middleware for actix-web, on real servers with several workers.

use crate::{
    limiter,
    servers::{Server, wait_until},
};
use actix_web::{
    App, HttpResponse, HttpServer,
    body::{BodySize, MessageBody},
    http::header::HeaderValue,
    web::{self, Bytes},
};
use ringlimit::{
    HeaderStyle, KeyedLimiter, Quota,
    http::{KeyedLayer, actix::KeyedMiddleware},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll, ready},
    thread,
    time::Duration,
};

const WORKERS: usize = 4;

/// A body that goes on until the client leaves.
struct Endless(tokio::time::Interval);

impl MessageBody for Endless {
    type Error = Infallible;

    fn size(&self) -> BodySize {
        BodySize::Stream
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Infallible>>> {
        ready!(self.0.poll_tick(cx));
        Poll::Ready(Some(Ok("more".into())))
    }
}

/// `/` answers with the name of the worker.
fn serve(middleware: impl Fn() -> KeyedMiddleware + Clone + Send + 'static) -> Server {
    let app = move || {
        let endless = || Endless(tokio::time::interval(Duration::from_millis(10)));
        App::new()
            .wrap(middleware())
            .route(
                "/",
                web::to(async || format!("{:?}", thread::current().id())),
            )
            .route(
                "/endless",
                web::to(move || async move { HttpResponse::Ok().body(endless()) }),
            )
    };
    Server::actix(move |listener| {
        Ok(HttpServer::new(app)
            .workers(WORKERS)
            .listen(listener)?
            .run())
    })
}

#[test]
fn all_workers_share_one_count() {
    let cloned = KeyedMiddleware::per_ip(Quota::per_hour(20));
    let limiter = KeyedLimiter::new(Quota::per_hour(20)).unwrap();
    let servers = [
        serve(move || cloned.clone()),
        serve(move || KeyedMiddleware::per_ip(limiter.clone())),
    ];
    for server in &servers {
        let answers = thread::scope(|scope| {
            let client = || [(); 10].map(|()| server.ask("GET", "/", &[]));
            [client; 4]
                .map(|it| scope.spawn(it))
                .map(|it| it.join().unwrap())
        });
        let admitted = answers
            .into_iter()
            .flatten()
            .filter(|it| it.status() == 200);
        let workers = Vec::from_iter(admitted.map(|it| it.into_body().read_to_string().unwrap()));
        assert_eq!(workers.len(), 20);
        assert!(BTreeSet::from_iter(workers).len() > 1);
    }
}

#[test]
fn a_limiter_for_each_worker_is_refused() {
    let (told, heard) = std::sync::mpsc::channel();
    let _server = serve(move || {
        let made = std::panic::catch_unwind(|| KeyedMiddleware::per_ip(Quota::per_hour(1)));
        let message = made.err().and_then(|it| it.downcast_ref::<&str>().copied());
        let _ = told.send(message);
        let (limiter, _) = limiter(&[Quota::per_hour(1)]);
        KeyedMiddleware::global(limiter.clone())
    });
    let message = heard.recv().unwrap().expect("it panics");
    assert!(message.contains("before HttpServer::new"), "{message}");
}

#[test]
fn a_place_is_held_until_the_body_ends_or_the_client_goes() {
    let middleware = KeyedMiddleware::global(Quota::in_flight(2));
    let limiter = middleware.limiter().clone();
    let server = serve(move || middleware.clone());
    let streams = [(); 2].map(|()| server.ask("GET", "/endless", &[]));
    assert!(streams.iter().all(|it| it.status() == 200));
    assert_eq!(server.ask("GET", "/", &[]).status(), 429);
    drop(streams);
    wait_until("the places are free", || limiter.usage(&()).used() == 0);
    for method in ["GET", "HEAD"].repeat(3) {
        let answer = server.ask(method, "/", &[]);
        assert_eq!(answer.headers()["x-ratelimit-remaining"], "1");
        answer.into_body().read_to_vec().unwrap();
        wait_until("the place is free", || limiter.usage(&()).used() == 0);
    }
}

#[test]
fn it_answers_as_the_tower_layer_does() {
    use HeaderStyle::{Ietf, Sdk, XRateLimit};

    macro_rules! set_up {
        ($middleware:ident) => {
            $middleware::per_header(
                limiter(&[Quota::per_minute(1), Quota::per_day(20_000)]).0,
                "x-user",
            )
            .trusted_proxies(["127.0.0.1".parse().unwrap()])
            .client_header("x-real-ip")
            .ipv6_prefix(48)
            .header_styles([XRateLimit, Ietf, Sdk])
        };
    }
    let middleware = set_up!(KeyedMiddleware);
    let app = axum::Router::new()
        .fallback(async || "")
        .layer(set_up!(KeyedLayer));
    let [actix, axum] = [serve(move || middleware.clone()), Server::axum(app)];
    let requests: [(_, &[_], _); 8] = [
        ("GET", &[("x-user", "a")], 200),
        ("GET", &[("x-user", "a")], 429),
        ("HEAD", &[("x-user", "a")], 429),
        ("GET", &[("x-user", "A")], 200),
        ("GET", &[("x-user", "b"), ("x-user", "c")], 400),
        ("GET", &[("x-real-ip", "2001:db8:0:1::1")], 200),
        ("GET", &[("x-real-ip", "2001:db8:0:2::1")], 429),
        ("GET", &[], 200),
    ];
    for (method, headers, status) in requests {
        let [actix, axum] = [&actix, &axum].map(|server| {
            let (head, mut body) = server.ask(method, "/", headers).into_parts();
            assert_eq!(head.status, status, "{headers:?}");
            let is_ours =
                |name: &str| name != "date" && (status != 200 || name.contains("ratelimit"));
            let lines = head
                .headers
                .iter()
                .map(|(name, value)| (name.to_string(), value.clone()));
            let lines = BTreeMap::from_iter(lines.filter(|(name, _)| is_ours(name)));
            (
                lines,
                (status != 200).then(|| body.read_to_string().unwrap()),
            )
        });
        assert_eq!(actix, axum);
    }
}

#[test]
fn a_closure_gives_the_key_and_another_the_refusal() {
    let (limiter, _) = limiter(&[Quota::per_minute(1)]);
    let middleware = KeyedMiddleware::per_key(limiter, |request| {
        request.query_string().parse::<u32>().ok()
    });
    let middleware = middleware.refusal_body(HeaderValue::from_static("text/plain"), |refusal| {
        format!("{:?} {:?}", refusal.limit(), refusal.retry_after())
    });
    let server = serve(move || middleware.clone());
    let [first, other, refused] = ["/?1", "/?2", "/?1"].map(|path| server.ask("GET", path, &[]));
    assert_eq!(
        [&first, &other, &refused].map(|it| it.status()),
        [200, 200, 429]
    );
    assert_eq!(refused.headers()["content-type"], "text/plain");
    assert_eq!(
        refused.into_body().read_to_string().unwrap(),
        "Some(1) Some(60)"
    );
}
