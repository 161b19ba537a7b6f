//! What the layer costs an axum hello-world, beside tower-governor.
//!
//! `cargo run --release -p ringlimit-benches --no-default-features --features http --bin http_overhead [ROUNDS]`
//!
//! One thread serves and one asks, over loopback. The apps take turns in short rounds, and each is
//! compared with the bare server of its own round, so that drift in the machine cancels out.

use axum::{
    Router,
    http::{HeaderName, HeaderValue},
    response::Response,
    routing::get,
};
use ringlimit::{Account, Limiter, MAX_LIMIT, Policy, http::RateLimitLayer};
use rustix::time::{ClockId, clock_gettime};
use std::{
    error::Error,
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
};
use tower::util::MapResponseLayer;
use tower_governor::{GovernorLayer, governor::GovernorConfigBuilder};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CONNECTIONS: usize = 32;
/// The limit of the highest tier.
const REQUESTS_PER_ROUND: usize = 2400;
const HELLO: &str = "Hello, World!";
const KEY: &str = "rl_0123456789abcdef0123456789abcdef0123456789abcdef";

#[allow(
    clippy::declare_interior_mutable_const,
    reason = "each use wants a copy"
)]
const HEADERS: [(HeaderName, HeaderValue); 5] = [
    header("x-ratelimit-limit", "2400"),
    header("x-ratelimit-remaining", "1200"),
    header("x-ratelimit-reset", "60"),
    header("x-ratelimit-tier", "6"),
    header("x-ratelimit-source", "tier"),
];

const fn header(name: &'static str, value: &'static str) -> (HeaderName, HeaderValue) {
    (
        HeaderName::from_static(name),
        HeaderValue::from_static(value),
    )
}

/// Shows what the five headers cost, and axum's own price for a layer.
fn constants_in_a_layer() -> Router {
    hello().layer(MapResponseLayer::new(|mut response: Response| {
        for (name, value) in HEADERS {
            response.headers_mut().insert(name, value);
        }
        response
    }))
}

fn hello() -> Router {
    Router::new().route("/", get(async || HELLO))
}

/// The address, a key lookup and an account of the highest tier.
fn ringlimit(custom: Option<u32>) -> Result<(Router, Account)> {
    let limiter = Limiter::new(Policy::builder().ip_limit(MAX_LIMIT).build()?);
    let account = limiter.account("acme");
    account.set_spend("2500".parse()?);
    account.set_override(custom)?;
    let keys = foldhash::HashMap::from_iter([(KEY, account.clone())]);
    let layer = RateLimitLayer::new(limiter, move |call| keys.get(call.key()?).cloned());
    Ok((hello().layer(layer), account))
}

/// The work that tower-governor does: the address alone, here with three headers.
fn ringlimit_by_address() -> Result<Router> {
    let limiter = Limiter::new(Policy::builder().ip_limit(MAX_LIMIT).build()?);
    Ok(hello().layer(RateLimitLayer::ip_only(limiter)))
}

/// The address alone, with its two headers.
fn tower_governor() -> Result<Router> {
    let mut builder = GovernorConfigBuilder::default();
    let mut builder = builder
        .per_nanosecond(1000)
        .burst_size(MAX_LIMIT)
        .use_headers();
    let config = builder.finish().ok_or("no quota")?;
    Ok(hello().layer(GovernorLayer::new(config)))
}

struct App {
    name: &'static str,
    connections: Vec<TcpStream>,
    rounds: Vec<Round>,
}

#[derive(Clone, Copy)]
struct Round {
    elapsed: Duration,
    server_cpu: Duration,
}

impl App {
    fn start(server: &Runtime, name: &'static str, router: Router) -> Result<App> {
        let listener = server.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        server.spawn(axum::serve(listener, service).into_future());
        let connections = (0..CONNECTIONS).map(|_| {
            let connection = TcpStream::connect(address)?;
            connection.set_nonblocking(true).map(|()| connection)
        });
        Ok(App {
            name,
            connections: connections.collect::<std::io::Result<_>>()?,
            rounds: Vec::new(),
        })
    }

    /// Each connection has one request under way at all times; none is pipelined.
    fn run_round(&mut self, server: &Runtime) -> Result<Round> {
        let request = format!("GET / HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {KEY}\r\n\r\n");
        let (cpu, start) = (cpu_time(server)?, Instant::now());
        for turn in 0..REQUESTS_PER_ROUND + CONNECTIONS {
            let connection = &mut self.connections[turn % CONNECTIONS];
            if turn >= CONNECTIONS {
                read_hello(connection)?;
            }
            if turn < REQUESTS_PER_ROUND {
                connection.write_all(request.as_bytes())?;
            }
        }
        Ok(Round {
            elapsed: start.elapsed(),
            server_cpu: cpu_time(server)? - cpu,
        })
    }

    /// The quartiles over all rounds of this app's speed, as a share of the other's.
    fn share_of(&self, other: &App, time: impl Fn(&Round) -> Duration) -> String {
        let pairs = other.rounds.iter().zip(&self.rounds);
        let shares = pairs.map(|(theirs, ours)| time(theirs).div_duration_f64(time(ours)));
        let [low, median, high] = quartiles(shares).map(|share| 100.0 * share);
        format!("{median:.1}% ({low:.1} to {high:.1})")
    }

    fn seconds_per_request(&self, time: impl Fn(&Round) -> Duration) -> f64 {
        let [_, median, _] = quartiles(self.rounds.iter().map(|round| time(round).as_secs_f64()));
        median / REQUESTS_PER_ROUND as f64
    }
}

fn read_hello(connection: &mut TcpStream) -> Result<()> {
    let (mut answer, mut length) = ([0; 512], 0);
    while !answer[..length].ends_with(HELLO.as_bytes()) {
        let read = match connection.read(&mut answer[length..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                linger();
                continue;
            }
            read => read?,
        };
        length += read;
        if read == 0 || !answer.starts_with(b"HTTP/1.1 200") {
            return Err(format!("no hello: {}", answer[..length].escape_ascii()).into());
        }
    }
    Ok(())
}

/// Waits awake and away from the socket. The server would pay for waking a client that slept, as
/// it does for no remote one, and the slower it is the more often.
fn linger() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(50) {
        std::hint::spin_loop();
    }
}

/// Of the server's one thread, with the kernel's work for it.
fn cpu_time(server: &Runtime) -> Result<Duration> {
    let read = server.spawn(async { clock_gettime(ClockId::ThreadCPUTime) });
    Ok(server.block_on(read)?.try_into()?)
}

fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

fn main() -> Result<()> {
    let rounds = std::env::args().nth(1).map(|rounds| rounds.parse());
    let rounds: usize = rounds.unwrap_or(Ok(200))?;
    let server = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let (by_tier, account) = ringlimit(None)?;
    let (by_override, _) = ringlimit(Some(MAX_LIMIT))?;
    let mut apps = [
        App::start(&server, "bare", hello())?,
        App::start(&server, "five constant headers", constants_in_a_layer())?,
        App::start(&server, "ringlimit, address and account", by_tier)?,
        App::start(&server, "the same, with a limit of 8 digits", by_override)?,
        App::start(&server, "ringlimit, address alone", ringlimit_by_address()?)?,
        App::start(&server, "tower-governor, address alone", tower_governor()?)?,
    ];
    for app in &mut apps {
        app.run_round(&server)?;
    }
    for round in 0..rounds.max(1) {
        account.clear()?;
        for turn in 0..apps.len() {
            let app = &mut apps[(round + turn) % apps.len()];
            let measured = app.run_round(&server)?;
            app.rounds.push(measured);
        }
    }
    println!("| App | Requests a second | Throughput kept | Server CPU, µs | Kept by CPU time |");
    println!("|---|---|---|---|---|");
    for app in &apps {
        println!(
            "| {} | {:.0} | {} | {:.2} | {} |",
            app.name,
            1.0 / app.seconds_per_request(|round| round.elapsed),
            app.share_of(&apps[0], |round| round.elapsed),
            1e6 * app.seconds_per_request(|round| round.server_cpu),
            app.share_of(&apps[0], |round| round.server_cpu),
        );
    }
    let [_, _, ours @ .., governor] = &apps;
    println!();
    for app in ours {
        println!(
            "{}: {} of tower-governor's throughput, and by CPU time {}",
            app.name,
            app.share_of(governor, |round| round.elapsed),
            app.share_of(governor, |round| round.server_cpu),
        );
    }
    Ok(())
}
