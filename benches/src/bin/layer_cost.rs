//! The instructions that limiting by address adds to a request, beside tower-governor.
//!
//! `cargo run --release -p ringlimit-benches --no-default-features --features http --bin layer_cost`

use anyhow::{Context as _, ensure};
use axum::{
    body::Body,
    extract::ConnectInfo,
    http::{HeaderName, HeaderValue, Request, Response},
};
use clap::{Parser, ValueEnum};
use ringlimit::{Limiter, Policy, http::RateLimitLayer};
use ringlimit_benches::instructions::{TURNS, counted, per_turn};
use std::{
    convert::Infallible,
    future::{Ready, ready},
    hint::black_box,
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    task::{Context, Poll, Waker},
    time::Duration,
};
use tower::{Layer, Service, service_fn};
use tower_governor::{GovernorLayer, governor::GovernorConfigBuilder};

const CLIENTS: u32 = 16;
const LIMIT: u32 = 20_000;
const HEADERS: [&str; 3] = [
    "x-ratelimit-limit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
];

/// Counts under valgrind, on a tower service with no socket.
#[derive(Parser)]
struct Args {
    /// Run one service; this is what valgrind is given
    #[arg(long, hide = true)]
    run: Option<App>,
}

#[derive(Clone, Copy, ValueEnum)]
enum App {
    Bare,
    Ringlimit,
    Governor,
    GovernorWithReset,
}

fn hello<B>(request: Request<B>) -> Ready<Result<Response<Body>, Infallible>> {
    drop(black_box(request));
    ready(Ok(Response::new(Body::empty())))
}

/// tower-governor has no such header. A constant is the least that it could cost, and
/// setting it first spares the map of headers from growing.
fn hello_with_reset<B>(request: Request<B>) -> Ready<Result<Response<Body>, Infallible>> {
    let Ok(mut response) = hello(request).into_inner();
    let name = const { HeaderName::from_static(HEADERS[2]) };
    let value = const { HeaderValue::from_static("60") };
    response.headers_mut().insert(name, value);
    ready(Ok(response))
}

/// Fails unless every request is admitted, and the first has exactly these headers.
fn serve<S, B>(mut service: S, headers: &[&str]) -> anyhow::Result<()>
where
    S: Service<Request<Body>, Response = Response<B>, Error = Infallible>,
{
    let mut context = Context::from_waker(Waker::noop());
    let mut ask = |turn: u32| {
        let peer = SocketAddr::from((Ipv4Addr::from_bits(0xcb00_7100 + turn % CLIENTS), 4000));
        let mut request = Request::new(Body::empty());
        request.extensions_mut().insert(ConnectInfo(peer));
        service.poll_ready(&mut context).is_ready().then_some(())?;
        match pin!(service.call(black_box(request))).poll(&mut context) {
            Poll::Ready(Ok(response)) => Some(response),
            Poll::Pending => None,
        }
    };
    let first = ask(0).context("the service waits")?;
    let mut names = Vec::from_iter(first.headers().keys().map(HeaderName::as_str));
    names.sort_unstable();
    ensure!(names == headers, "the headers are {names:?}");
    let admitted = counted(ask, |it| it.as_ref().is_some_and(|it| it.status() == 200));
    ensure!(admitted == TURNS, "admitted {admitted} of {TURNS}");
    Ok(())
}

fn run(app: App) -> anyhow::Result<()> {
    let governor = || {
        let mut builder = GovernorConfigBuilder::default();
        let steady = builder.period(Duration::from_secs(60) / LIMIT);
        let config = steady.burst_size(LIMIT).use_headers().finish();
        config.map(GovernorLayer::new).context("no quota")
    };
    match app {
        App::Bare => serve(service_fn(hello), &[]),
        App::Ringlimit => {
            let limiter = Limiter::new(Policy::builder().ip_limit(LIMIT as _).build()?);
            let layer = RateLimitLayer::ip_only(limiter);
            serve(layer.layer(service_fn(hello)), &HEADERS)
        }
        App::Governor => serve(governor()?.layer(service_fn(hello)), &HEADERS[..2]),
        App::GovernorWithReset => serve(governor()?.layer(service_fn(hello_with_reset)), &HEADERS),
    }
}

fn main() -> anyhow::Result<()> {
    if let Some(app) = Args::parse().run {
        return run(app);
    }
    let bare = per_turn(App::Bare)?;
    println!("Instructions added to a request, which takes {bare:.0} in the bare service");
    for (name, app) in [
        ("ringlimit, three headers", App::Ringlimit),
        ("tower-governor, the same three", App::GovernorWithReset),
        ("tower-governor, its own two", App::Governor),
    ] {
        println!("{name:<32}{:>6.0}", per_turn(app)? - bare);
    }
    Ok(())
}
