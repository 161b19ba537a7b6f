//! Three nodes on one Redis: ringlimit's two ways of counting, beside Limitador's.
//!
//! Each run starts its own `redis-server` on loopback. The nodes share one thread, and each has a
//! connection of its own. Each account has one key and one address.

mod nodes;

use anyhow::{Result, ensure};
use clap::Parser;
use nodes::{Customer, KINDS, Kind, Limits, Node};
use ringlimit::MAX_LIMIT;
use ringlimit_benches::redis_server::Redis;
use std::{
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};
use tokio::{runtime::Builder, task::JoinSet};

/// The built-in limits of an address and of the top tier.
const BUILT_IN: Limits = Limits {
    address: 20_000,
    account: 2400,
};
/// Half of the top tier's limit.
const A_SECOND: u32 = 20;
const IN_FLIGHT: usize = 128;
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
}

struct Fleet {
    nodes: Vec<Node>,
    customers: Vec<Customer>,
    server: Redis,
}

impl Fleet {
    /// Every node has met every customer.
    async fn start(kind: Kind, limits: Limits, accounts: u32) -> Result<Arc<Fleet>> {
        let (server, customers) = (
            Redis::single(),
            Vec::from_iter((0..accounts).map(Customer::new)),
        );
        let nodes = nodes::start(kind, &server.url(), limits, &customers).await?;
        for customer in &customers {
            for node in &nodes {
                ensure!(node.admits(customer).await?);
            }
        }
        Ok(Arc::new(Fleet {
            nodes,
            customers,
            server,
        }))
    }

    /// The customers take turns, and each one's requests go round the nodes.
    async fn request(&self, number: usize) -> Result<bool> {
        let (round, customer) = (number / self.customers.len(), number % self.customers.len());
        self.nodes[(round + customer) % self.nodes.len()]
            .admits(&self.customers[customer])
            .await
    }

    /// Sends at half the limit, whether or not earlier requests have been answered. Gives each
    /// request's time, and how many were decided without waiting for anything.
    async fn steady(self: &Arc<Self>, length: Duration) -> Result<(Vec<Duration>, usize)> {
        let rate = f64::from(A_SECOND) * self.customers.len() as f64;
        let (mut times, mut waiting, mut sent) = (Vec::new(), JoinSet::new(), 0);
        let started = Instant::now();
        while started.elapsed() < length {
            let due = (started.elapsed().as_secs_f64() * rate) as usize;
            // Past a second's backlog, the machine cannot offer this rate.
            for _ in 0..(due - sent)
                .min((rate as usize).saturating_sub(waiting.len()))
                .min(500)
            {
                let fleet = self.clone();
                let mut request = Box::pin(async move { fleet.request(sent).await });
                let began = Instant::now();
                match request
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                {
                    Poll::Ready(admitted) => times.push((began.elapsed(), admitted?, true)),
                    Poll::Pending => {
                        drop(waiting.spawn(async move { (request.await, began.elapsed()) }))
                    }
                }
                sent += 1;
            }
            tokio::time::sleep(Duration::from_micros(1)).await;
            while let Some(answered) = waiting.try_join_next() {
                let (admitted, time) = answered?;
                times.push((time, admitted?, false));
            }
        }
        for (admitted, time) in waiting.join_all().await {
            times.push((time, admitted?, false));
        }
        ensure!(
            times.iter().all(|it| it.1),
            "a client within its limit was refused"
        );
        let local = times.iter().filter(|it| it.2).count();
        Ok((times.into_iter().map(|it| it.0).collect(), local))
    }

    /// Sends as fast as it is answered. Gives how many requests each customer had admitted.
    async fn flat_out(self: &Arc<Self>, length: Duration) -> Result<Vec<u32>> {
        let (started, mut callers) = (Instant::now(), JoinSet::new());
        for first in 0..IN_FLIGHT {
            let fleet = self.clone();
            callers.spawn(async move {
                let mut admitted = vec![0; fleet.customers.len()];
                let mut numbers = (first..).step_by(IN_FLIGHT);
                while started.elapsed() < length {
                    for number in numbers.by_ref().take(8) {
                        admitted[number % fleet.customers.len()] +=
                            u32::from(fleet.request(number).await?);
                    }
                    // A node that never waits would keep its own batches from being sent.
                    tokio::task::yield_now().await;
                }
                anyhow::Ok(admitted)
            });
        }
        let mut sums = vec![0; self.customers.len()];
        for admitted in callers.join_all().await {
            sums.iter_mut()
                .zip(admitted?)
                .for_each(|(sum, count)| *sum += count);
        }
        Ok(sums)
    }
}

/// Requests a second, the share that is local, the median and p99 in microseconds, and Redis's
/// microseconds of CPU a request.
async fn steady(kind: Kind, args: &Args) -> Result<[f64; 5]> {
    let fleet = Fleet::start(kind, BUILT_IN, args.accounts).await?;
    fleet.server.fill_windows(A_SECOND);
    fleet.steady(2 * SECOND).await?;
    let (cpu, started) = (fleet.server.cpu_seconds(), Instant::now());
    let (mut times, local) = fleet.steady(args.seconds * SECOND).await?;
    let (seconds, requests) = (started.elapsed().as_secs_f64(), times.len() as f64);
    let cpu = fleet.server.cpu_seconds() - cpu;
    times.sort();
    let [median, p99] =
        [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e6);
    Ok([
        requests / seconds,
        local as f64 / requests,
        median,
        p99,
        cpu * 1e6 / requests,
    ])
}

/// Requests a second, under limits that nobody reaches.
async fn throughput(kind: Kind, args: &Args) -> Result<f64> {
    let limits = Limits {
        address: MAX_LIMIT,
        account: MAX_LIMIT,
    };
    let fleet = Fleet::start(kind, limits, args.accounts).await?;
    fleet.server.fill_windows(A_SECOND);
    let started = Instant::now();
    let admitted: u32 = fleet.flat_out(3 * SECOND).await?.into_iter().sum();
    Ok(f64::from(admitted) / started.elapsed().as_secs_f64())
}

/// The most that one of three flooding accounts gets admitted. No window ends meanwhile.
async fn most_admitted(kind: Kind) -> Result<u32> {
    let fleet = Fleet::start(
        kind,
        Limits {
            address: MAX_LIMIT,
            ..BUILT_IN
        },
        3,
    )
    .await?;
    let most = fleet
        .flat_out(3 * SECOND)
        .await?
        .into_iter()
        .max()
        .unwrap_or(0);
    Ok(most + fleet.nodes.len() as u32)
}

/// Each run has a runtime of its own, whose end stops the nodes' background work.
fn alone<T>(run: impl Future<Output = Result<T>>) -> Result<T> {
    Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(run)
}

fn main() -> Result<()> {
    let args = Args::parse();
    println!(
        "| Limiter | Steady, a second | With no round trip | Median, µs | p99, µs | Redis CPU, µs | Flat out, a second | Most admitted of 2,400 |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (kind, name) in KINDS {
        let [rate, local, median, p99, cpu] = alone(steady(kind, &args))?;
        let (flat_out, most) = (alone(throughput(kind, &args))?, alone(most_admitted(kind))?);
        let local = 100.0 * local;
        println!(
            "| {name} | {rate:.0} | {local:.1}% | {median:.2} | {p99:.1} | {cpu:.2} | {flat_out:.0} | {most} |"
        );
    }
    Ok(())
}
