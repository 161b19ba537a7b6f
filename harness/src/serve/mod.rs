//! `ringlimit serve`: the tower layer in a ready server.
//!
//! A request comes in through `connection`, is made ready by `front` and `gateway`, is decided by
//! one of the `layers`, and goes out through `proxy`. `questions` takes the place of `front` where a
//! request is only described. Clients have threads of their own, so that nothing on the `admin` port
//! holds them up.

mod admin;
mod answer;
mod args;
mod connection;
mod front;
mod gateway;
mod given;
mod headers;
mod key_service;
mod layers;
mod lines;
mod metrics;
mod metrics_page;
mod policy;
mod policy_watch;
mod proxy;
mod questions;
mod readiness;
mod report;
mod signals;
mod stderr;
mod store;
mod tickets;
mod window_file;

pub use args::Args;

use anyhow::Result;
use connection::{Capacity, Listener, Workers, raise_file_limit};
use front::Front;
use gateway::Family;
use layers::Layers;
use metrics::Metrics;
use policy_watch::PolicyWatch;
use proxy::Proxy;
use questions::{Api, Questions, RateLimitService};
use readiness::Readiness;
use report::{Observer, warn_of_overflow};
use signals::{Signal, Signals};
use std::{
    io::{self, Write},
    num::NonZero,
    sync::Arc,
    thread,
};
use store::Store;
use tokio::{runtime::Builder, sync::watch, task::spawn_blocking};

/// Room on the admin port, which no flood on the other one can take.
const ADMIN_CONNECTIONS: usize = 4096;
const ADMIN_BYTES: usize = 64 << 20;
/// Open files for all but clients and the upstream.
const OTHER_FILES: usize = 256;

impl Args {
    pub fn run(self) -> Result<()> {
        self.check()?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let served = runtime.block_on(serve(Arc::new(self)));
        runtime.shutdown_background();
        stderr::LINES.flush();
        served
    }
}

async fn serve(args: Arc<Args>) -> Result<()> {
    let mut signals = Signals::new()?;
    let mut policy_watch = PolicyWatch::new(args.policy.clone().filter(|_| args.watch_policy));
    let (policy, policy_hash) = policy::load(&args)?;
    let capacity = client_capacity(&args);
    let proxy = (args.upstream.as_ref()).map(|url| Proxy::new(url, capacity, args.timeout));
    let proxy = proxy.transpose()?;
    // Clients can queue while the store opens. But in a deploy, the old process may still have
    // the ports, which it gives up before the database.
    let listeners = match bind(&args).await {
        Err(error) if is_in_use(&error) && args.redis.is_none() && args.db.exists() => None,
        bound => Some(bound?),
    };
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let workers = Workers::start(args.threads.map_or(cores, |threads| threads.get().into()))?;
    let observer = Observer::new(&args, &policy)?;
    // Connections to Redis live on the thread that opens them.
    let store = tokio::select! {
        store = workers.first().spawn(Store::open(args.clone(), policy)) => store??,
        () = signals.stop() => return Ok(()),
    };
    let (clients, operators) = match listeners {
        Some(listeners) => listeners,
        None => bind(&args).await?,
    };

    let layers = Layers::new(&args, &store, capacity.memory, observer)?;
    let metrics = Arc::new(Metrics::new(
        layers.clone(),
        store.clone(),
        capacity,
        observer,
        args.shadow,
        policy_hash,
    ));
    tokio::spawn(report::warn_of_unreadable_settlements(layers.clone()));
    let givens = layers.givens;
    let tickets = layers.desk.tickets.clone();
    if args.gives_tickets() {
        tickets.prepare().await;
        tokio::spawn(tickets.maintain());
    }
    let readiness = Readiness::new(&args, store.clone(), capacity);
    let admin = admin::routes(
        &args,
        store.clone(),
        metrics.clone(),
        observer,
        readiness.clone(),
        workers.clone(),
        &layers,
    );
    tokio::spawn(warn_of_overflow(store.clone()));
    if args.shadow {
        stderr::warn("in shadow mode every request is passed on, those with unknown keys too");
    }
    announce(&args, &clients, &operators)?;

    let (stop, stopping) = watch::channel(());
    let admin_capacity = Capacity::new(ADMIN_CONNECTIONS, ADMIN_BYTES, 0, args.timeout);
    let questions = || Questions::new(&args, layers.clone(), capacity, &metrics);
    match args.decide {
        Some(Family::Api) => clients.serve(Api(questions()), capacity, &workers, stopping.clone()),
        Some(Family::EnvoyRls) => {
            let service = RateLimitService::new(questions(), store.clone(), readiness);
            clients.serve(service, capacity, &workers, stopping.clone())
        }
        _ => {
            let front = Front::new(&args, layers, proxy, metrics.clone());
            clients.serve(front, capacity, &workers, stopping.clone())
        }
    }?;
    operators.serve(admin, admin_capacity, &Workers::here(), stopping)?;
    loop {
        let log = tokio::select! {
            signal = signals.next() => match signal {
                Signal::Reload => observer.log.as_ref(),
                Signal::Stop => break,
            },
            () = policy_watch.replaced() => None,
        };
        let (args, store, metrics) = (args.clone(), store.clone(), metrics.clone());
        let reload = move || {
            if let Some(log) = log {
                log.open_again();
            }
            policy::reload(&args, &store, &metrics);
        };
        spawn_blocking(reload).await?;
    }
    capacity.begin_to_drain();
    if !args.drain.is_zero() {
        stderr::note(&format!("draining for {:?}", args.drain));
        let _ = tokio::time::timeout(args.drain, signals.stop()).await;
    }
    stderr::note("stopping once running requests have finished");
    stop.send_replace(());
    tokio::select! {
        () = stop.closed() => {}
        () = signals.stop() => {}
        () = tokio::time::sleep(args.timeout) => stderr::warn("some requests were cut off"),
    }
    givens.save().await;
    let closed = store.close().await;
    if let Some(log) = &observer.log {
        log.lines.flush();
    }
    if let Err(error) = closed {
        // The caller would wait for ever to say this, if standard error is full.
        stderr::note(&format!("error: {error}"));
        stderr::LINES.flush();
        std::process::exit(2);
    }
    Ok(())
}

/// For clients, and for operators.
async fn bind(args: &Args) -> Result<(Listener, Listener)> {
    let clients = Listener::bind("--listen", &args.listen).await?;
    Ok((clients, Listener::bind("--admin", &args.admin).await?))
}

fn is_in_use(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::AddrInUse)
}

/// A client is only taken in if there is a file left for its request to the upstream.
fn client_capacity(args: &Args) -> &'static Capacity {
    let bytes = (args.max_memory << 20) - layers::body_share(args);
    let upstream_weight = args.upstream.as_ref().map_or(0, proxy::connection_weight);
    let mut connections = args.max_connections;
    if let Some(files) = raise_file_limit().and_then(|files| usize::try_from(files).ok()) {
        let usable = files.saturating_sub(OTHER_FILES).max(files / 2);
        let upstream = Capacity::most_requests(bytes, upstream_weight).min(usable / 2);
        let room = usable - if args.upstream.is_some() { upstream } else { 0 };
        if room < connections {
            stderr::warn(&format!(
                "the system allows {files} open files, which is room for {room} connections"
            ));
            connections = room;
        }
    }
    Capacity::new(connections, bytes, upstream_weight, args.timeout)
}

fn announce(args: &Args, clients: &Listener, operators: &Listener) -> io::Result<()> {
    let lines = [
        format!("listening on http://{}", clients.address()?),
        format!("admin on http://{}", operators.address()?),
    ];
    if args.logs_to_stdout() {
        lines.iter().for_each(|line| stderr::note(line));
    } else {
        stderr::LINES.flush();
        // Nobody may be reading, and that is no reason to stop.
        let _ = writeln!(io::stdout(), "{}", lines.join("\n"));
    }
    Ok(())
}
