//! Decisions a second through Redis, beside a bare `INCR` through the same client.
//!
//! It starts its own `redis-server` on loopback. The client has one thread and one connection.

use anyhow::{Result, ensure};
use clap::Parser;
use redis::{AsyncConnectionConfig, IntoConnectionInfo, aio::MultiplexedConnection};
use ringlimit::{Caller, MAX_LIMIT, Money, Policy, Request, redis::RedisStore, store::Import};
use ringlimit_benches::redis_server::Redis;
use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
    time::{Duration, Instant},
};

const CLIENTS: u32 = 1000;
const DEADLINE: Duration = Duration::from_secs(10);

/// Measures the Redis store beside a bare INCR, on a server of its own
#[derive(Parser)]
struct Args {
    /// Requests in each round of each workload
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1000..=1_000_000))]
    requests: u32,
    /// Rounds, of which the median is shown
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=50))]
    rounds: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Workload {
    Incr,
    Address,
    Account,
    Both,
    StoredKey,
}

const WORKLOADS: [(Workload, &str); 5] = [
    (Workload::Incr, "bare `INCR`"),
    (Workload::Address, "address alone"),
    (Workload::Account, "account alone"),
    (Workload::Both, "address, account"),
    (Workload::StoredKey, "address, stored key, account, action"),
];

struct Client {
    server: Redis,
    store: RedisStore,
    bare: MultiplexedConnection,
    /// Each is the name of an account, its key, and a counter for `INCR`.
    names: Vec<String>,
}

impl Client {
    async fn connect(server: Redis) -> Result<Client> {
        let url = &server.url();
        let tiers = Policy::default();
        let policy = Policy::builder()
            .ip_limit(MAX_LIMIT)
            .tiers(tiers.tiers().map(|(minimum, _)| (minimum, MAX_LIMIT)))
            .actions([("cancel", MAX_LIMIT)]);
        let store = RedisStore::builder(url).policy(policy.build()?);
        let store = store.deadline(DEADLINE).connect().await?;
        let names: Vec<_> = (0..CLIENTS).map(|n| format!("customer-{n}")).collect();
        let mut import = Import::new();
        for name in &names {
            import.add(name, Some(name), Some(spend()), None)?;
        }
        store.import(&import).await?;
        // The store's own settings.
        let tcp = redis::io::tcp::TcpSettings::default().set_nodelay(true);
        let info = format!("{url}?protocol=resp3").into_connection_info()?;
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(Some(DEADLINE))
            .set_pipeline_buffer_size(1024);
        let bare = redis::Client::open(info.set_tcp_settings(tcp))?;
        let bare = bare.get_multiplexed_async_connection_with_config(&config);
        let bare = bare.await?;
        Ok(Client {
            server,
            store,
            bare,
            names,
        })
    }

    async fn request(&self, workload: Workload, number: u32) -> Result<()> {
        let client = number % CLIENTS;
        let name = &self.names[client as usize];
        if workload == Workload::Incr {
            let mut bare = self.bare.clone();
            return Ok(redis::cmd("INCR").arg(name).exec_async(&mut bare).await?);
        }
        let address = IpAddr::from(Ipv4Addr::from_bits(0x0a00_0000 + client));
        let request = Request::new().address((workload != Workload::Account).then_some(address));
        let (request, caller) = match workload {
            Workload::Address => (request, Caller::anonymous()),
            Workload::StoredKey => (request.action("cancel"), Caller::stored_key(name)),
            _ => (request, Caller::named(name).with_spend(spend())),
        };
        let report = self.store.decide(&request, caller).await?;
        ensure!(report.is_admitted(), "{report:?}");
        Ok(())
    }
}

fn spend() -> Money {
    "120".parse().expect("an amount")
}

/// Requests a second, p99 in microseconds, and the server's microseconds of CPU a request.
async fn round(
    client: &Arc<Client>,
    workload: Workload,
    in_flight: u32,
    requests: u32,
) -> Result<[f64; 3]> {
    let (cpu, started) = (client.server.cpu_seconds(), Instant::now());
    let mut callers = tokio::task::JoinSet::new();
    for first in 0..in_flight {
        let client = client.clone();
        callers.spawn(async move {
            let mut latencies = Vec::new();
            for number in (first..requests).step_by(in_flight as usize) {
                let sent = Instant::now();
                client.request(workload, number).await?;
                latencies.push(sent.elapsed());
            }
            anyhow::Ok(latencies)
        });
    }
    let latencies: Result<Vec<_>> = callers.join_all().await.into_iter().collect();
    let seconds = started.elapsed().as_secs_f64();
    let cpu = client.server.cpu_seconds() - cpu;
    let mut latencies = latencies?.concat();
    latencies.sort();
    let p99 = latencies[latencies.len() * 99 / 100].as_secs_f64();
    let requests = f64::from(requests);
    Ok([requests / seconds, p99 * 1e6, cpu * 1e6 / requests])
}

fn median(rounds: &[[f64; 3]], figure: usize) -> f64 {
    let mut values: Vec<f64> = rounds.iter().map(|round| round[figure]).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let client = Arc::new(Client::connect(Redis::single()).await?);
    println!("| Request | In flight | A second | Of `INCR` | p99, µs | Server CPU, µs |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (in_flight, requests) in [(1, args.requests / 5), (128, args.requests)] {
        let mut results = WORKLOADS.map(|_| Vec::new());
        for _ in 0..args.rounds {
            round(&client, Workload::StoredKey, in_flight, CLIENTS).await?;
            client.server.fill_windows(1);
            for ((workload, _), rounds) in WORKLOADS.iter().zip(&mut results) {
                rounds.push(round(&client, *workload, in_flight, requests).await?);
            }
        }
        for ((_, label), rounds) in WORKLOADS.iter().zip(&results) {
            let [rate, p99, cpu] = [0, 1, 2].map(|figure| median(rounds, figure));
            let share = rate / median(&results[0], 0);
            println!("| {label} | {in_flight} | {rate:.0} | {share:.2} | {p99:.0} | {cpu:.1} |");
        }
    }
    Ok(())
}
