//! The CPU time that `ringlimit serve` takes for a question, beside bare servers that read the
//! same question and decide nothing.
//!
//! ```text
//! cargo build --release -p ringlimit-harness
//! cargo run --release -p ringlimit-benches --no-default-features --features questions --bin decision_cpu [ROUNDS]
//! ```
//!
//! It needs Linux. Each server has one thread, and is asked about 1,000 accounts and addresses, 32
//! questions at a time. They take turns in short rounds, and each is compared with the bare server
//! of its own round.

mod bare;
mod load;
#[path = "../../../../harness/src/envoy/messages.rs"]
#[allow(dead_code)]
mod messages;

use anyhow::Result;
use load::Protocol;
use ringlimit_benches::servers::{Server, free_address, quartiles};
use std::{env, process::Command};
use tempfile::TempDir;

const POLICY: &str = r#"
ip = { limit = 10000000 }
tiers = [{ min_spend = 0, rpm = 10000000 }]
routes = [{ path = "/orders/{id}", action = "order" }]
limits = [
    { name = "tenant", limit = 1000000000, per = "1h", by = ["tenant"] },
    { name = "tokens", limit = 1000000000, per = "1m", by = ["account"], counts = "tokens" },
]
"#;

fn start_bare(name: &str) -> Result<Server> {
    let (mut command, address) = (Command::new(env::current_exe()?), free_address()?);
    command.args([name, &address]);
    Server::start(command, address, TempDir::new()?)
}

/// The microseconds that the server takes for a question.
fn measure(server: &Server, protocol: Protocol, with_amount: bool) -> Result<f64> {
    let before = server.cpu_nanoseconds()?;
    let asked = load::run(&server.address, protocol, with_amount)?;
    Ok((server.cpu_nanoseconds()? - before) / asked as f64 / 1000.0)
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    if let [name, address] = &arguments[..] {
        return bare::serve(name, address);
    }
    let rounds: usize = arguments.first().map_or(Ok(15), |text| text.parse())?;
    println!(
        "| Question | Bare server, µs | ringlimit, µs | Ratio (quartiles) |\n|---|---|---|---|"
    );
    for (protocol, bare, family) in [
        (Protocol::Json, "axum", "api"),
        (Protocol::Grpc, "tonic", "envoy-rls"),
    ] {
        let flags = format!("--decide {family} --trusted-proxy 127.0.0.1");
        let servers = [start_bare(bare)?, Server::ringlimit(POLICY, &flags)?];
        for (with_amount, note) in [(false, ""), (true, ", with a ticket")] {
            let round = |_| -> Result<[f64; 2]> {
                let [bare, ours] = servers
                    .each_ref()
                    .map(|it| measure(it, protocol, with_amount));
                Ok([bare?, ours?])
            };
            let times = (0..rounds.max(1)).map(round).collect::<Result<Vec<_>>>()?;
            let [theirs, ours] = [0, 1].map(|at| quartiles(times.iter().map(|it| it[at]))[1]);
            let [low, ratio, high] = quartiles(times.iter().map(|[bare, ours]| ours / bare));
            println!(
                "| `--decide {family}`{note}, beside {bare} | {theirs:.1} | {ours:.1} | \
                 {ratio:.2} ({low:.2} to {high:.2}) |"
            );
        }
    }
    Ok(())
}
