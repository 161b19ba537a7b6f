//! Writes a seeded log, to time `ringlimit replay` on. With no flags it writes
//! `samples/access.log`.

use clap::Parser;
use jiff::Timestamp;
use rand::RngExt;
use ringlimit_harness::replay::input::Format;
use std::{
    io::{self, BufWriter, Write},
    net::Ipv4Addr,
};

/// 2025-03-04 09:00:00 UTC.
const START: u64 = 1_741_078_800;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 600)]
    lines: u64,
    /// One of them is busy, and the others take turns
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(2..1 << 24))]
    clients: u32,
    /// The busy client's share of the lines, in percent
    #[arg(long, default_value_t = 45, value_parser = clap::value_parser!(u32).range(..=100))]
    busy: u32,
    /// The time that the log covers
    #[arg(long, default_value_t = 120)]
    seconds: u64,
    /// The most seconds by which a line is out of order
    #[arg(long, default_value_t = 1)]
    late: u64,
    /// Give each request a duration in traces, tables and JSON logs too
    #[arg(long)]
    durations: bool,
    /// Give each request of an access log a path of its own
    #[arg(long)]
    own_paths: bool,
    #[arg(long, value_enum, default_value = "log")]
    format: Format,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut rng = ringlimit_harness::generate::rng(1);
    let mut out = BufWriter::new(io::stdout().lock());
    let mut others = (1..args.clients).cycle();
    match args.format {
        Format::Table if args.durations => writeln!(out, "time,ip,account,action,duration")?,
        Format::Table => writeln!(out, "time,ip,account,action")?,
        Format::W3c => writeln!(
            out,
            "#Fields: date time c-ip cs-method cs-uri-stem cs-uri-query"
        )?,
        _ => {}
    }
    for line in 0..args.lines {
        let is_busy = rng.random_ratio(args.busy, 100);
        let client = if is_busy {
            0
        } else {
            others.next().unwrap_or(1)
        };
        let address = Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 1).to_bits() + client);
        // A server logs a request when it ends, so lines are a little out of order.
        let second = START + line * args.seconds / args.lines + rng.random_range(0..args.late + 1);
        let time = Timestamp::from_second(second.try_into()?)?;
        let local = time.strftime("%d/%b/%Y:%T");
        let action = ["status", "status", "add", "cancel"][rng.random_range(0..4)];
        let (key, bytes) = (client % 5, rng.random_range(80..900));
        let query = format!("key=demo-{key}&action={action}");
        let request = match args.own_paths {
            true => format!(r#""GET /api/v2/items/{line}?{query} HTTP/1.1""#),
            false => format!(r#""GET /api/v2?{query} HTTP/1.1""#),
        };
        let (cell, member) = match args.durations {
            true => (
                format!(",0.{bytes:03}"),
                format!(r#", "duration": 0.{bytes:03}"#),
            ),
            false => Default::default(),
        };
        let line = match args.format {
            Format::Log => {
                format!(r#"{address} - - [{local} +0000] {request} 200 {bytes} "-" "curl/8.5.0""#)
            }
            Format::Trace => format!(
                r#"{{"t": {second}, "ip": "{address}", "account": "a{key}", "action": "{action}"{member}}}"#
            ),
            Format::Json => format!(
                r#"{{"time": "{time}", "ip": "{address}", "account": "a{key}", "action": "{action}", "size": {bytes}{member}}}"#
            ),
            Format::Table => format!("{time},{address},a{key},{action}{cell}"),
            Format::Haproxy => format!(
                "Mar  4 09:00:00 lb haproxy[7]: {address}:4000 [{local}.000] web api/a 0/0/1/4/5 200 {bytes} - - ---- 1/1/0/0/0 0/0 {request}"
            ),
            Format::Alb => format!(
                r#"https {time} app/a/1 {address}:4000 192.0.2.5:80 0.001 0.002 0.000 200 200 90 {bytes} {request} "curl/8.5.0" - -"#
            ),
            Format::W3c => format!("{} {address} GET /api/v2 {query}", time.strftime("%F %T")),
            Format::Envoy => format!(
                r#"[{time}] {request} 200 - 0 {bytes} 3 2 "{address}" "curl/8.5.0" "id" "api" "192.0.2.5:80""#
            ),
            Format::S3 => format!(
                "0a1b bucket [{local} +0000] {address} - ID REST.GET.OBJECT a {request} 200 - {bytes}"
            ),
        };
        writeln!(out, "{line}")?;
    }
    Ok(out.flush()?)
}
