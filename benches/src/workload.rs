//! The workloads of the comparison, and the loop that times them.

use crate::{
    limiters::{Contender, Limiter, Limits, Setup, Visitor, api_key},
    simulated::Visits,
};
use ringlimit_harness::generate;
use std::{
    net::IpAddr,
    sync::{Arc, Barrier},
    thread,
    time::{Duration, Instant},
};

const THREADS: [usize; 2] = [1, 2];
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
    Visits,
    TextKeys,
    ThreeLayers,
    ThreeLayersById,
}

/// Small, so that reading the requests takes little of the cache from the limiter.
#[derive(Clone, Copy)]
struct Request {
    ip: IpAddr,
    cancels: bool,
    /// The number of an account, or of a text key.
    account: u16,
}

/// The requests of a workload on the real clock, the same for every limiter.
struct Traffic {
    workload: Workload,
    setup: Setup,
    addresses: Vec<IpAddr>,
    texts: Vec<String>,
    /// Each thread goes round its own requests, which are drawn from the same clients.
    streams: Vec<Vec<Request>>,
}

/// Gives a limiter that is ready to be timed, unless it cannot run the workload.
pub type Prepare = Box<dyn Fn(Limiter) -> Option<Runner>>;

impl Workload {
    pub fn threads(self) -> &'static [usize] {
        match self {
            Workload::Visits => &THREADS[..1],
            _ => &THREADS,
        }
    }

    /// Generates the requests.
    pub fn generate(self) -> anyhow::Result<Prepare> {
        let roomy = |addresses| Setup::for_addresses(addresses, Limits::ROOMY);
        let setup = match self {
            Workload::Visits => return Ok(whole_runs(Arc::new(Visits::generate()?))),
            Workload::Flood => Setup::for_addresses(1, Limits::all(20_000)),
            Workload::Ips10k => roomy(10_000),
            Workload::Ips1m => roomy(1_000_000),
            Workload::TextKeys => Setup {
                text_keys: 10_000,
                ..roomy(1)
            },
            Workload::ThreeLayers | Workload::ThreeLayersById => Setup {
                accounts: 10_000,
                ..roomy(10_000)
            },
        };
        let traffic = Arc::new(Traffic::new(self, setup));
        Ok(Box::new(move |limiter| {
            // It then has seen every client, in enough seconds to have all its rings.
            let runner = limiter.accept(traffic.clone());
            runner(THREADS.len(), Until::Elapsed(Duration::from_secs(4)));
            Some(runner)
        }))
    }
}

/// Each run of `visits` is all of it, on a fresh limiter.
fn whole_runs(visits: Arc<Visits>) -> Prepare {
    Box::new(move |limiter| {
        let (play, visits) = (Visits::player(limiter)?, visits.clone());
        Some(Box::new(move |_, _| play(&visits)))
    })
}

/// What one timed run did, over all its threads.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub admitted: u64,
    pub denied: u64,
    pub thread_time: Duration,
}

impl Run {
    #[inline(always)]
    pub fn count<T>(&mut self, requests: &[T], decide: impl Fn(&T) -> bool) {
        let admitted = requests.iter().filter(|request| decide(request)).count();
        self.admitted += admitted as u64;
        self.denied += (requests.len() - admitted) as u64;
    }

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
    fn new(workload: Workload, setup: Setup) -> Traffic {
        let shape = generate::Workload {
            addresses: setup.addresses,
            accounts: setup.accounts.max(setup.text_keys),
            limited_share: 0.1,
        };
        let mut requests = shape.calls(SEED).map(|call| Request {
            ip: call.ip,
            cancels: call.action.is_some(),
            account: call.account as u16,
        });
        let length = (shape.addresses.max(shape.accounts) * 6).next_multiple_of(BATCH);
        let text = |number| format!("{:032x}", api_key(number));
        Traffic {
            workload,
            setup,
            addresses: generate::addresses(setup.addresses, SEED),
            texts: (0..setup.text_keys).map(text).collect(),
            streams: THREADS
                .map(|_| requests.by_ref().take(length).collect())
                .into(),
        }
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
        run.count(batch, decide);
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
        let limiter = C::new(self.setup);
        for &ip in &self.addresses {
            limiter.address(ip);
        }
        Box::new(move |threads, until| {
            let key = |request: &Request| api_key(request.account.into());
            let action = |request: &Request| request.cancels.then_some("cancel");
            match self.workload {
                Workload::TextKeys => self.run(threads, until, |r| {
                    limiter.text(&self.texts[usize::from(r.account)])
                }),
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
