//! The CPU time that `ringlimit serve` takes for a request, beside nginx with two `limit_req` zones.
//!
//! ```text
//! cargo build --release -p ringlimit-harness
//! cargo run --release -p ringlimit-benches --no-default-features --features proxy --bin proxy_cpu [ROUNDS]
//! ```
//!
//! It needs Linux, nginx and wrk. Each server has one thread and keeps its connections to the same
//! upstream. They take turns in short rounds, and each is compared with nginx in its own round.

use anyhow::{Context, Result, ensure};
use ringlimit_benches::servers::{KEY, Server, quartiles};
use std::{env, process::Command};

const POLICY: &str = "[ip]\nlimit = 10000000\n[[tiers]]\nmin_spend = 0\nrpm = 10000000";
const GATEWAY_RECIPE: &str = include_str!("../../../docs/recipes/nginx.conf");

/// Asks the first server for a second, and gives the microseconds that all took for a request.
fn measure(servers: &[&Server], headers: &[&str]) -> Result<f64> {
    let cpu = || -> Result<f64> { servers.iter().map(|it| it.cpu_nanoseconds()).sum() };
    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", "-c32", "-d1s", "-H"]);
    wrk.arg(format!("Authorization: Bearer {KEY}"));
    wrk.args(headers.iter().flat_map(|header| ["-H", header]));
    wrk.arg(format!("http://{}/orders", servers[0].address));
    let before = cpu()?;
    let report = String::from_utf8(wrk.output().context("cannot run wrk")?.stdout)?;
    let taken = cpu()? - before;
    ensure!(!report.contains("Non-2xx"), "some were refused: {report}");
    let (start, _) = report.split_once(" requests in").context(report.clone())?;
    let requests: f64 = start.rsplit(' ').next().unwrap_or_default().parse()?;
    Ok(taken / requests / 1000.0)
}

fn main() -> Result<()> {
    let rounds: usize = env::args().nth(1).map_or(Ok(15), |text| text.parse())?;
    let upstream = Server::nginx(r#"server { listen 80; return 200 '{"ok": true}'; }"#)?;
    let api = format!(
        "upstream api {{ server {}; keepalive 64; keepalive_requests 100000000; }}",
        upstream.address
    );
    let to_api =
        r#"proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";"#;
    let nginx = Server::nginx(&format!(
        "{api}
         limit_req_zone $binary_remote_addr zone=addresses:1m rate=1000000r/s;
         limit_req_zone $http_authorization zone=keys:1m rate=1000000r/s;
         server {{ listen 80; location / {{
             limit_req zone=addresses burst=100000 nodelay;
             limit_req zone=keys burst=100000 nodelay;
             proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
             {to_api}
         }} }}"
    ))?;
    let proxy = Server::ringlimit(POLICY, &format!("--upstream http://{}", upstream.address))?;
    let decider = Server::ringlimit(POLICY, "--decide nginx --trusted-proxy 127.0.0.1")?;
    let recipe = GATEWAY_RECIPE
        .replace("127.0.0.1:8080", &decider.address)
        .replace("proxy_pass http://127.0.0.1:3000;", to_api);
    let gateway = Server::nginx(&(api + &recipe))?;
    let question = [
        "X-Original-Method: GET",
        "X-Original-URI: /orders",
        "X-Forwarded-For: 203.0.113.7",
    ];
    let rows: [(&str, &[&Server], &[&str]); 4] = [
        ("nginx with two `limit_req` zones", &[&nginx], &[]),
        ("`serve --upstream`", &[&proxy], &[]),
        ("`serve --decide nginx`, alone", &[&decider], &question),
        ("nginx and `serve --decide`", &[&gateway, &decider], &[]),
    ];

    let round = |_| -> Result<Vec<f64>> { rows.iter().map(|row| measure(row.1, row.2)).collect() };
    let times = (0..rounds.max(1)).map(round).collect::<Result<Vec<_>>>()?;
    println!("| Server | CPU for a request, µs | Against nginx (quartiles) |\n|---|---|---|");
    for (row, (name, ..)) in rows.iter().enumerate() {
        let [_, time, _] = quartiles(times.iter().map(|round| round[row]));
        let [low, ratio, high] = quartiles(times.iter().map(|round| round[row] / round[0]));
        println!("| {name} | {time:.1} | {ratio:.2} ({low:.2} to {high:.2}) |");
    }
    Ok(())
}
