//! Three nodes on one Redis: ringlimit's two ways of counting, beside Limitador's and trypema's.
//!
//! Each run starts its own `redis-server` on loopback. The nodes share one thread, and each has a
//! connection of its own. Each account has one key and one address.

mod nodes;
mod traffic;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use nodes::{Kind, Limits};
use ringlimit::MAX_LIMIT;
use rustix::time::{ClockId, clock_gettime};
use std::time::{Duration, Instant};
use tokio::runtime::Builder;
use traffic::{A_SECOND, Fleet};

/// The built-in limits of an address and of the top tier.
const BUILT_IN: Limits = Limits {
    address: 20_000,
    account: 2400,
    daily: None,
};
/// The requests a minute of a large account.
const LARGE: u32 = 100_000;
const SECOND: Duration = Duration::from_secs(1);

/// Measures a fleet of three nodes, on a Redis server of its own
#[derive(Parser)]
struct Args {
    /// Accounts, each of which sends 20 requests a second in the steady run
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=5000))]
    accounts: u32,
    /// The length of the steady run. From 60 it includes each node's reading its accounts again
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u32).range(1..=120))]
    seconds: u32,
    /// Only these limiters
    #[arg(long, value_delimiter = ',')]
    only: Vec<Kind>,
    /// Only these runs
    #[arg(long, value_delimiter = ',')]
    runs: Vec<Run>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Run {
    Steady,
    FlatOut,
    Flood,
}

impl Run {
    fn title(self) -> &'static str {
        match self {
            Run::Steady => "Each account sends half of its 2,400 requests a minute",
            Run::FlatOut => "Accounts with 100,000 a minute send as fast as they are answered",
            Run::Flood => "One account with 2,400 a minute floods",
        }
    }

    fn columns(self) -> &'static [&'static str] {
        match self {
            Run::Steady => &[
                "Requests a second",
                "With no round trip, %",
                "Median, µs",
                "p99, µs",
                "p99.9, µs",
                "Redis CPU, µs",
            ],
            Run::FlatOut => &["Requests a second", "The nodes' CPU, ns", "Redis CPU, ns"],
            Run::Flood => &[
                "Admitted",
                "Refusals a second",
                "The nodes' CPU, ns",
                "Scripts a second for a node",
                "The same when idle",
            ],
        }
    }
}

/// What has been used up to some moment.
struct Stopwatch<'a> {
    fleet: &'a Fleet,
    redis_cpu: f64,
    scripts: u64,
    own_cpu: f64,
    started: Instant,
}

struct Used {
    seconds: f64,
    own_cpu: f64,
    redis_cpu: f64,
    /// A second, for each node.
    scripts: f64,
}

fn own_cpu() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn scripts(fleet: &Fleet) -> u64 {
    fleet.server.calls("evalsha") + fleet.server.calls("eval")
}

impl Stopwatch<'_> {
    fn start(fleet: &Fleet) -> Stopwatch<'_> {
        Stopwatch {
            fleet,
            scripts: scripts(fleet),
            redis_cpu: fleet.server.cpu_seconds(),
            own_cpu: own_cpu(),
            started: Instant::now(),
        }
    }

    fn stop(self) -> Used {
        let (fleet, seconds) = (self.fleet, self.started.elapsed().as_secs_f64());
        Used {
            seconds,
            own_cpu: own_cpu() - self.own_cpu,
            redis_cpu: fleet.server.cpu_seconds() - self.redis_cpu,
            scripts: (scripts(fleet) - self.scripts) as f64 / seconds / fleet.nodes.len() as f64,
        }
    }
}

async fn steady(kind: Kind, limits: Limits, args: &Args) -> Result<Vec<f64>> {
    let fleet = Fleet::start(kind, limits, args.accounts).await?;
    fleet.server.fill_windows(A_SECOND);
    fleet.steady(2 * SECOND).await?;
    let stopwatch = Stopwatch::start(&fleet);
    let (mut times, local) = fleet.steady(args.seconds * SECOND).await?;
    let (used, requests) = (stopwatch.stop(), times.len() as f64);
    times.sort();
    let micros = |thousandths: usize| times[times.len() * thousandths / 1000].as_secs_f64() * 1e6;
    Ok(vec![
        requests / used.seconds,
        100.0 * local as f64 / requests,
        micros(500),
        micros(990),
        micros(999),
        used.redis_cpu * 1e6 / requests,
    ])
}

/// It stops at half of the limit.
async fn flat_out(kind: Kind, limits: Limits, args: &Args) -> Result<Vec<f64>> {
    let limits = Limits {
        address: MAX_LIMIT,
        account: LARGE,
        ..limits
    };
    let fleet = Fleet::start(kind, limits, args.accounts).await?;
    fleet.server.fill_windows(A_SECOND);
    let stopwatch = Stopwatch::start(&fleet);
    let (sent, admitted) = fleet.flat_out(3 * SECOND, LARGE as usize / 2).await?;
    let (used, requests) = (stopwatch.stop(), sent as f64);
    ensure!(
        admitted.iter().sum::<u32>() as usize == sent,
        "a client within its limit was refused"
    );
    Ok(vec![
        requests / used.seconds,
        used.own_cpu * 1e9 / requests,
        used.redis_cpu * 1e9 / requests,
    ])
}

/// The first two seconds spend the limits, and the rest is measured. No window ends meanwhile.
async fn flood(kind: Kind, limits: Limits) -> Result<Vec<f64>> {
    let fleet = Fleet::start(kind, limits, 1).await?;
    let stopwatch = Stopwatch::start(&fleet);
    tokio::time::sleep(3 * SECOND).await;
    let idle = stopwatch.stop();
    let (_, early) = fleet.flat_out(2 * SECOND, usize::MAX).await?;
    let stopwatch = Stopwatch::start(&fleet);
    let (sent, late) = fleet.flat_out(3 * SECOND, usize::MAX).await?;
    let used = stopwatch.stop();
    Ok(vec![
        f64::from(fleet.nodes.len() as u32 + early[0] + late[0]),
        (sent - late[0] as usize) as f64 / used.seconds,
        used.own_cpu * 1e9 / sent as f64,
        used.scripts,
        idle.scripts,
    ])
}

/// Each run has a runtime of its own, whose end stops the nodes' background work.
fn measure(run: Run, kind: Kind, limits: Limits, args: &Args) -> Result<Vec<f64>> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    match run {
        Run::Steady => runtime.block_on(steady(kind, limits, args)),
        Run::FlatOut => runtime.block_on(flat_out(kind, limits, args)),
        Run::Flood => runtime.block_on(flood(kind, limits)),
    }
}

/// All, unless some are named.
fn chosen<T: ValueEnum>(named: &[T]) -> &[T] {
    match named {
        [] => T::value_variants(),
        named => named,
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    for &run in chosen(&args.runs) {
        let columns = run.columns();
        println!("{}. CPU time is for one request.\n", run.title());
        println!("| Limiter | Named limit | {} |", columns.join(" | "));
        println!("|---|---|{}", "--:|".repeat(columns.len()));
        for (daily, named) in [(None, "none"), (Some(10_000_000), "daily")] {
            for &kind in chosen(&args.only) {
                let figures = measure(run, kind, Limits { daily, ..BUILT_IN }, &args)?;
                let cell = |it: &f64| format!(" {it:.*} |", if *it < 100.0 { 2 } else { 0 });
                let cells: String = figures.iter().map(cell).collect();
                println!("| {} | {named} |{cells}", kind.name());
            }
        }
        println!();
    }
    Ok(())
}
