//! The workloads of the comparison, and the loop that times them.

use crate::limiters::{ApiKey, Contender, Limiter, Limits, Visitor};
use ringlimit_harness::generate;
use std::{
    net::IpAddr,
    sync::{Arc, Barrier},
    thread,
    time::{Duration, Instant},
};

pub const THREADS: [usize; 2] = [1, 2];
const SEED: u64 = 1;
/// Decisions between two looks at the stopwatch.
const BATCH: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Workload {
    Flood,
    #[value(name = "ips_10k")]
    #[serde(rename = "ips_10k")]
    Ips10k,
    #[value(name = "ips_1m")]
    #[serde(rename = "ips_1m")]
    Ips1m,
    ThreeLayers,
    ThreeLayersById,
}

/// Small, so that reading the requests takes little of the cache from the limiter.
#[derive(Clone, Copy)]
struct Request {
    ip: IpAddr,
    cancels: bool,
    account: u16,
}

/// The requests of a workload, the same for every limiter.
pub struct Traffic {
    workload: Workload,
    limits: Limits,
    addresses: Vec<IpAddr>,
    keys: Vec<ApiKey>,
    /// Each thread goes round its own requests, which are drawn from the same clients.
    streams: Vec<Vec<Request>>,
}

#[inline]
fn api_key(account: usize) -> ApiKey {
    (account as u128 + 1) * 0x9e37_79b9_7f4a_7c15_f39c_c060
}

pub fn api_keys(count: usize) -> Vec<ApiKey> {
    (0..count).map(api_key).collect()
}

impl Workload {
    pub fn traffic(self) -> Arc<Traffic> {
        let (addresses, accounts, limits) = match self {
            Workload::Flood => (1, 0, Limits::all(20_000)),
            Workload::Ips10k => (10_000, 0, Limits::ROOMY),
            Workload::Ips1m => (1_000_000, 0, Limits::ROOMY),
            Workload::ThreeLayers | Workload::ThreeLayersById => (10_000, 10_000, Limits::ROOMY),
        };
        let mut requests = generate::Workload {
            addresses,
            accounts,
            limited_share: 0.1,
        }
        .calls(SEED)
        .map(|call| Request {
            ip: call.ip,
            cancels: call.action.is_some(),
            account: call.account as u16,
        });
        let length = (addresses * 6).next_multiple_of(BATCH);
        Arc::new(Traffic {
            workload: self,
            limits,
            addresses: generate::addresses(addresses, SEED),
            keys: api_keys(accounts),
            streams: THREADS
                .map(|_| requests.by_ref().take(length).collect())
                .into(),
        })
    }
}

/// What one timed run did, over all its threads.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub admitted: u64,
    pub denied: u64,
    pub thread_time: Duration,
}

impl Run {
    pub fn ns_per_decision(&self) -> f64 {
        self.thread_time.as_nanos() as f64 / (self.admitted + self.denied) as f64
    }
}

impl std::iter::Sum for Run {
    fn sum<I: Iterator<Item = Run>>(runs: I) -> Run {
        runs.fold(Run::default(), |sum, run| Run {
            admitted: sum.admitted + run.admitted,
            denied: sum.denied + run.denied,
            thread_time: sum.thread_time + run.thread_time,
        })
    }
}

/// When each thread of a run stops.
#[derive(Clone, Copy)]
pub enum Until {
    Elapsed(Duration),
    Decisions(u64),
}

/// Runs a limiter on some threads. It keeps its windows from one run to the next.
pub type Runner = Box<dyn Fn(usize, Until) -> Run>;

impl Traffic {
    /// A limiter that has seen every client, and has decided across the edge of a second.
    pub fn warmed_up(self: &Arc<Self>, limiter: Limiter) -> Runner {
        let runner = limiter.accept(self.clone());
        runner(THREADS.len(), Until::Elapsed(Duration::from_secs(2)));
        runner
    }

    fn run(&self, threads: usize, until: Until, decide: impl Fn(&Request) -> bool + Sync) -> Run {
        let (start, decide) = (&Barrier::new(threads), &decide);
        thread::scope(|scope| {
            let spawn = |stream| {
                scope.spawn(move || {
                    start.wait();
                    time(Vec::as_slice(stream), until, decide)
                })
            };
            let threads: Vec<_> = self.streams[..threads].iter().map(spawn).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("no limiter panics"))
                .sum()
        })
    }
}

#[inline(never)]
fn time(stream: &[Request], until: Until, decide: &impl Fn(&Request) -> bool) -> Run {
    let (mut run, start) = (Run::default(), Instant::now());
    for batch in stream.chunks(BATCH).cycle() {
        let admitted = batch.iter().filter(|request| decide(request)).count();
        run.admitted += admitted as u64;
        run.denied += (batch.len() - admitted) as u64;
        run.thread_time = start.elapsed();
        match until {
            Until::Elapsed(length) if run.thread_time >= length => break,
            Until::Decisions(count) if run.admitted + run.denied >= count => break,
            _ => {}
        }
    }
    run
}

impl Visitor for Arc<Traffic> {
    type Output = Runner;

    fn visit<C: Contender + 'static>(self) -> Runner {
        let limiter = C::new(self.limits, &self.keys);
        for &ip in &self.addresses {
            limiter.address(ip);
        }
        Box::new(move |threads, until| {
            let key = |request: &Request| api_key(request.account.into());
            let action = |request: &Request| request.cancels.then_some("cancel");
            match self.workload {
                Workload::ThreeLayers => self.run(threads, until, |r| {
                    limiter.three_layers(r.ip, &key(r), action(r))
                }),
                Workload::ThreeLayersById => self.run(threads, until, |r| {
                    limiter.three_layers_by_id(r.ip, &key(r), action(r))
                }),
                _ => self.run(threads, until, |r| limiter.address(r.ip)),
            }
        })
    }
}

impl Workload {
    /// Fails a run that timed something other than what the workload is meant to time.
    pub fn check(self, run: &Run) -> anyhow::Result<()> {
        let (meant, other) = match self {
            Workload::Flood => (run.denied, run.admitted),
            _ => (run.admitted, run.denied),
        };
        anyhow::ensure!(
            meant >= 9 * other,
            "{self:?} admitted {} and refused {}",
            run.admitted,
            run.denied
        );
        Ok(())
    }
}
