//! What reading `usage` adds to the CPU time that `ringlimit serve` takes for a streamed answer.
//!
//! ```text
//! cargo build --release -p ringlimit-harness
//! cargo run --release -p ringlimit-benches --no-default-features --features proxy --bin usage_cpu [ROUNDS]
//! ```
//!
//! It needs Linux. One server passes the same streams on two routes that both reserve tokens, and
//! only one has `usage`. They take turns in short rounds. A model sends its events one by one, so
//! that each costs the proxy a read and a write. Events that come together are the harder case.

use anyhow::{Result, ensure};
use ringlimit_benches::{
    exchange::{Exchange, Upstream},
    servers::{Server, quartiles},
};
use std::env;

const EVENTS: usize = 200;
const ANSWERS_IN_A_ROUND: usize = 10;

const POLICY: &str = r#"
tiers = []
ip.limit = 10000000
limits = [{ name = "t", limit = 1000000000, per = "1d", by = ["account"], counts = "t", headers = true }]
routes = [
    { path = "/openai", amounts = { t = 4000 }, usage = { t = "openai" } },
    { path = "/anthropic", amounts = { t = 4000 }, usage = { t = "anthropic" } },
    { path = "/unread", amounts = { t = 4000 } },
]
"#;

const HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";

/// Its events come to 300 tokens.
struct Provider {
    path: &'static str,
    first: String,
    text: String,
    last: Vec<String>,
}

fn chunk(event: &str) -> String {
    format!("{:x}\r\n{event}\n\n\r\n", event.len() + 2)
}

fn openai() -> Provider {
    let event = |choices: &str, usage: &str| {
        chunk(&format!(
            r#"data: {{"id":"chatcmpl-0123456789abcdefghijklmnopqrs","object":"chat.completion.chunk","created":1798761600,"model":"model-2026-08-06","service_tier":"default","system_fingerprint":"fp_0123456789","choices":[{choices}],"usage":{usage}}}"#
        ))
    };
    let text = r#"{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}"#;
    let usage = r#"{"prompt_tokens":100,"completion_tokens":200,"total_tokens":300}"#;
    Provider {
        path: "/openai",
        first: event(text, "null"),
        text: event(text, "null"),
        last: vec![event("", usage), chunk("data: [DONE]")],
    }
}

fn anthropic() -> Provider {
    let event = |kind: &str, rest: &str| {
        chunk(&format!(
            "event: {kind}\ndata: {{\"type\":\"{kind}\"{rest}}}"
        ))
    };
    Provider {
        path: "/anthropic",
        first: event(
            "message_start",
            r#","message":{"content":[],"usage":{"input_tokens":100,"output_tokens":1}}"#,
        ),
        text: event(
            "content_block_delta",
            r#","index":0,"delta":{"type":"text_delta","text":" word"}"#,
        ),
        last: vec![
            event(
                "message_delta",
                r#","delta":{},"usage":{"output_tokens":200}"#,
            ),
            event("message_stop", ""),
        ],
    }
}

/// Gives the tokens that remained once this request had reserved its own.
fn stream(
    exchange: &mut Exchange,
    path: &str,
    provider: &Provider,
    together: usize,
) -> Result<u64> {
    let prompt = "A question of a hundred words. ".repeat(16);
    let request = format!(
        r#"{{"model":"m","messages":[{{"role":"user","content":"{prompt}"}}],"stream":true}}"#
    );
    exchange.ask(path, &request)?;
    let head = exchange.answer(&[HEAD, &provider.first].concat(), "\n\n\r\n")?;
    let events = provider.text.repeat(together);
    for _ in 0..EVENTS / together {
        exchange.answer(&events, "\n\n\r\n")?;
        for _ in 1..together {
            exchange.answer("", "\n\n\r\n")?;
        }
    }
    exchange.answer(&(provider.last.concat() + "0\r\n\r\n"), "\r\n0\r\n\r\n")?;
    let remaining = head
        .lines()
        .find_map(|it| it.strip_prefix("x-ratelimit-remaining-t: "));
    Ok(remaining.unwrap_or_default().parse()?)
}

fn main() -> Result<()> {
    let rounds: usize = env::args().nth(1).map_or(Ok(41), |text| text.parse())?;
    let upstream = Upstream::new()?;
    let server = Server::ringlimit(POLICY, &upstream.flag()?)?;
    let mut exchange = upstream.through(&server.address)?;
    println!(
        "| Stream of {EVENTS} events | Unread, µs | With `usage` (quartiles) |\n|---|---|---|"
    );
    for provider in [openai(), anthropic()] {
        for together in [1, 10, EVENTS] {
            let mut measure = |path, charge: u64| -> Result<f64> {
                let before = server.cpu_nanoseconds()?;
                let one = |_| stream(&mut exchange, path, &provider, together);
                let remaining = (0..ANSWERS_IN_A_ROUND)
                    .map(one)
                    .collect::<Result<Vec<_>>>()?;
                let taken = server.cpu_nanoseconds()? - before;
                ensure!(remaining.windows(2).all(|two| two[0] - two[1] == charge));
                Ok(taken / ANSWERS_IN_A_ROUND as f64 / 1000.0)
            };
            let round = |_| Ok([measure("/unread", 4000)?, measure(provider.path, 300)?]);
            let times = (0..rounds.max(1)).map(round).collect::<Result<Vec<_>>>()?;
            let [_, unread, _] = quartiles(times.iter().map(|round| round[0]));
            let [low, ratio, high] = quartiles(times.iter().map(|round| round[1] / round[0]));
            let name = &provider.path[1..];
            println!(
                "| {name}, {together} at a time | {unread:.0} | {ratio:.2} ({low:.2} to {high:.2}) |"
            );
        }
    }
    Ok(())
}
