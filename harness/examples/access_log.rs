//! Writes a seeded access log, to time `ringlimit replay` on. With no flags it writes
//! `samples/access.log`.

use clap::Parser;
use jiff::Timestamp;
use rand::RngExt;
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
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut rng = ringlimit_harness::generate::rng(1);
    let mut out = BufWriter::new(io::stdout().lock());
    let mut others = (1..args.clients).cycle();
    for line in 0..args.lines {
        let is_busy = rng.random_ratio(args.busy, 100);
        let client = if is_busy {
            0
        } else {
            others.next().unwrap_or(1)
        };
        let address = Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 1).to_bits() + client);
        // A server logs a request when it ends, so lines are a little out of order.
        let second = START + line * args.seconds / args.lines + rng.random_range(0..2);
        let time = Timestamp::from_second(second.try_into()?)?;
        let time = time.strftime("%d/%b/%Y:%T +0000");
        let action = ["status", "status", "add", "cancel"][rng.random_range(0..4)];
        let (key, bytes) = (client % 5, rng.random_range(80..900));
        writeln!(
            out,
            r#"{address} - - [{time}] "GET /api/v2?key=demo-{key}&action={action} HTTP/1.1" 200 {bytes} "-" "curl/8.5.0""#
        )?;
    }
    Ok(out.flush()?)
}
