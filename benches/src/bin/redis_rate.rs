//! Decisions a second through Redis, beside a bare `INCR` through the same client.
//!
//! It starts its own `redis-server` on loopback. The client has one thread and one connection.

#[path = "../../../engine/tests/redis/servers.rs"]
mod servers;

use anyhow::{Result, ensure};
use clap::Parser;
use redis::{AsyncConnectionConfig, IntoConnectionInfo, aio::MultiplexedConnection};
use ringlimit::{
    MAX_LIMIT, Money, Policy,
    redis::{HostAccount, RedisStore},
    store::Import,
};
use std::{
    net::Ipv4Addr,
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

/// Gives every window a charge in each of the last 59 seconds, which is its largest size.
const FILL_WINDOWS: &str = "
local now, window = redis.call('TIME')[1], struct.pack('<I4d', 59, 0)
for age = 58, 0, -1 do window = window .. struct.pack('<I4I4', now - age, 1) end
for _, key in ipairs(redis.call('KEYS', 'ringlimit:*')) do
  if redis.call('TTL', key) > 0 then redis.call('SET', key, window, 'EX', 64) end
end";

struct Client {
    store: RedisStore,
    bare: MultiplexedConnection,
    /// Each is the name of an account, its key, and a counter for `INCR`.
    names: Vec<String>,
}

impl Client {
    async fn connect(url: &str) -> Result<Client> {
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
        Ok(Client { store, bare, names })
    }

    async fn request(&self, workload: Workload, number: u32) -> Result<()> {
        let client = number % CLIENTS;
        let name = &self.names[client as usize];
        if workload == Workload::Incr {
            let mut bare = self.bare.clone();
            return Ok(redis::cmd("INCR").arg(name).exec_async(&mut bare).await?);
        }
        let address = Ipv4Addr::from_bits(0x0a00_0000 + client).into();
        let address = (workload != Workload::Account).then_some(address);
        let admitted = self.store.admit_ip(address, Some(name.as_bytes())).await?;
        let admitted = admitted.map_err(|refusal| anyhow::anyhow!("{refusal:?}"))?;
        let decision = match workload {
            Workload::Address => Some(admitted.anonymous()),
            Workload::StoredKey => {
                let charged = admitted.charge_key(name, Some("cancel"), 1).await?;
                charged.map(|charged| charged.decision())
            }
            _ => {
                let account = HostAccount::new(name).with_spend(spend());
                Some(admitted.charge(account, None, 1).await?.decision())
            }
        };
        ensure!(decision.is_some_and(|it| it.is_admitted()), "{decision:?}");
        Ok(())
    }

    async fn server_cpu_seconds(&self) -> Result<f64> {
        let mut bare = self.bare.clone();
        let info: redis::InfoDict = redis::cmd("INFO").arg("cpu").query_async(&mut bare).await?;
        let parts = ["used_cpu_sys", "used_cpu_user"].into_iter();
        Ok(parts.filter_map(|part| info.get::<f64>(part)).sum())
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
    let (cpu, started) = (client.server_cpu_seconds().await?, Instant::now());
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
    let cpu = client.server_cpu_seconds().await? - cpu;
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
    let server = servers::Redis::single();
    let client = Arc::new(Client::connect(&server.url()).await?);
    println!("| Request | In flight | A second | Of `INCR` | p99, µs | Server CPU, µs |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (in_flight, requests) in [(1, args.requests / 5), (128, args.requests)] {
        let mut results = WORKLOADS.map(|_| Vec::new());
        for _ in 0..args.rounds {
            round(&client, Workload::StoredKey, in_flight, CLIENTS).await?;
            ensure!(server.cli(&["EVAL", FILL_WINDOWS, "0"]).is_empty());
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
