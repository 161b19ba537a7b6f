//! The instructions that `ringlimit serve` takes to pass a request on, beside another build of it.
//!
//! ```text
//! cargo build --release -p ringlimit-harness
//! cargo run --release -p ringlimit-benches --no-default-features --features proxy --bin proxy_instructions [OTHER]
//! ```
//!
//! It needs valgrind, and counts requests on one connection that has been warmed up.

use anyhow::{Result, ensure};
use ringlimit_benches::{exchange::Upstream, servers::Server};
use std::{env, fs, path::Path};

const REQUESTS: u32 = 3000;
const PLAIN: &str = "ip.limit = 10000000\ntiers = [{ min_spend = 0, rpm = 10000000 }]\n";
const ROUTES: &str = r#"
limits = [{ name = "login", limit = 5, per = "1m", by = ["user"], actions = ["login"] }]
attributes.user = "param:username"
routes = [{ path = "/login", action = "login" }, { path = "/orders/{id}" }, { path = "/*" }]
"#;
const ANSWER: &str = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\
                      Content-Length: 13\r\n\r\n{\"ok\": true}\n";

fn count(program: &Path, policy: &str, body: &str) -> Result<f64> {
    let upstream = Upstream::new()?;
    let server = Server::counted(program, policy, &upstream.flag()?)?;
    let mut exchange = upstream.through(&server.address)?;
    let mut ask = |_| {
        ensure!(exchange.ask("/orders/7?page=2", body)? == body);
        ensure!(exchange.answer(ANSWER, "}\n")?.starts_with("HTTP/1.1 200"));
        Ok(())
    };
    (0..100).try_for_each(&mut ask)?;
    Ok(server.instructions(|| (0..REQUESTS).try_for_each(ask))? / f64::from(REQUESTS))
}

fn main() -> Result<()> {
    let other = env::args().nth(1).map(fs::canonicalize).transpose()?;
    let (routed, order) = (PLAIN.to_owned() + ROUTES, r#"{"item": "tea", "count": 2}"#);
    println!("| Request | Instructions | The other build | Ratio |\n|---|---|---|---|");
    for (name, policy, body) in [
        ("GET", PLAIN, ""),
        ("POST with JSON", PLAIN, order),
        ("GET, with routes", &routed, ""),
        ("POST with JSON, with routes", &routed, order),
    ] {
        let ours = count(&Server::built_program()?, policy, body)?;
        match (other.as_ref().map(|other| count(other, policy, body))).transpose()? {
            Some(other) => println!("| {name} | {ours:.0} | {other:.0} | {:.3} |", ours / other),
            None => println!("| {name} | {ours:.0} | | |"),
        }
    }
    Ok(())
}
