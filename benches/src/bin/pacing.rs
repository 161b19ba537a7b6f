//! How evenly `until_ready` spaces calls, in one process and in three that share a Redis.
//!
//! `cargo run --release -p ringlimit-benches --no-default-features --features pacing --bin pacing`

use anyhow::{Context, ensure};
use clap::Parser;
use ringlimit::{KeyedLimiter, Quota, redis::RedisStore};
use ringlimit_benches::redis_server::Redis;
use std::{
    process::{Command, Stdio},
    time::{Duration, Instant, SystemTime},
};

const SHARED: Quota = Quota::per_second(10).burst(1);
const PROCESSES: usize = 3;
const SHARING_TIME: Duration = Duration::from_secs(10);

/// It takes 15 s, and needs redis-server.
#[derive(Parser)]
struct Args {
    /// Be one of the processes that share the Redis at this URL
    #[arg(long, hide = true)]
    share: Option<String>,
}

/// Prints the rate of calls at these seconds, and by how much their gaps exceed the interval.
fn describe(what: &str, quota: Quota, mut times: Vec<f64>) {
    times.sort_by(f64::total_cmp);
    let rate = (times.len() - 1) as f64 / (times[times.len() - 1] - times[0]);
    let interval = 1.0 / quota.limit() as f64;
    let mut late = Vec::from_iter(times.windows(2).map(|it| (it[1] - it[0] - interval) * 1e3));
    late.sort_by(f64::total_cmp);
    let [median, p90, p99] = [50, 90, 99].map(|share| late[late.len() * share / 100]);
    println!(
        "{what}: {rate:.2} of {} a second; gaps are too long by {median:.2} ms at the median, \
         {p90:.2} at p90 and {p99:.2} at p99",
        quota.limit()
    );
}

async fn in_one_process() -> anyhow::Result<()> {
    let quota = Quota::per_second(100).burst(1);
    for (what, blocks) in [("A task", false), ("A thread", true)] {
        let (limiter, started, mut times) = (KeyedLimiter::new(quota)?, Instant::now(), Vec::new());
        for _ in 0..200 {
            match blocks {
                true => limiter.until_ready(&()).blocking()?,
                false => limiter.until_ready(&()).await?,
            };
            times.push(started.elapsed().as_secs_f64());
        }
        describe(what, quota, times);
    }
    Ok(())
}

/// Prints the time of each call.
async fn share(url: &str) -> anyhow::Result<()> {
    let store = RedisStore::builder(url).connect().await?;
    let (limiter, started) = (store.keyed("api", [SHARED])?, Instant::now());
    while started.elapsed() < SHARING_TIME {
        limiter.until_ready(&()).await??;
        println!("{}", SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64());
    }
    Ok(())
}

fn in_several_processes() -> anyhow::Result<()> {
    let (redis, program) = (Redis::single(), std::env::current_exe()?);
    let start = |_| {
        Command::new(&program)
            .args(["--share", &redis.url()])
            .stdout(Stdio::piped())
            .spawn()
    };
    let (mut times, mut shares) = (Vec::new(), Vec::new());
    for process in Vec::from_iter((0..PROCESSES).map(start)) {
        let output = process?.wait_with_output()?;
        ensure!(output.status.success(), "a process has failed");
        let printed = String::from_utf8(output.stdout)?;
        shares.push(printed.lines().count());
        for line in printed.lines() {
            times.push(line.parse().context("a process has printed no time")?);
        }
    }
    let scripts = redis.calls("evalsha") as f64 / times.len() as f64;
    describe(&format!("{PROCESSES} processes"), SHARED, times);
    println!("They made {shares:?} calls, and ran {scripts:.1} scripts for each");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    if let Some(url) = Args::parse().share {
        return share(&url).await;
    }
    in_one_process().await?;
    in_several_processes()
}
