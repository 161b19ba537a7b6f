//! The loop that times a limiter.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

/// Decisions between two looks at the stopwatch.
pub const BATCH: usize = 1024;

/// What one timed run did, over all its threads.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub admitted: u64,
    pub denied: u64,
    pub thread_time: Duration,
}

impl Run {
    pub fn count(&mut self, requests: usize, admitted: usize) {
        self.admitted += admitted as u64;
        self.denied += (requests - admitted) as u64;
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

/// A limiter under a case. It keeps its windows from one run to the next.
pub trait Runner {
    /// Makes one request for every key, untimed.
    fn visit_every_key(&self);

    fn run(&mut self, threads: usize, until: Until) -> Run;
}

/// The requests of a case, the same for every limiter.
pub struct Requests<R> {
    /// One for each key, then a stream of whole batches for each of two threads.
    all: Arc<[R]>,
    keys: usize,
}

impl<R: Send + Sync + 'static> Requests<R> {
    pub fn new(every_key: Vec<R>, stream_length: usize, draws: impl Iterator<Item = R>) -> Self {
        let streams = draws.take(2 * stream_length.next_multiple_of(BATCH));
        Requests {
            keys: every_key.len(),
            all: every_key.into_iter().chain(streams).collect(),
        }
    }

    /// `decide` is compiled into the loop over a batch, so no decision is a dynamic call.
    pub fn runner(&self, decide: impl Fn(&R) -> bool + Sync + 'static) -> Box<dyn Runner> {
        let all = self.all.clone();
        Box::new(Streams {
            admitted: Box::new(move |batch| all[batch].iter().filter(|it| decide(it)).count()),
            keys: self.keys,
            length: (self.all.len() - self.keys) / 2,
            places: [0; 2],
        })
    }
}

struct Streams {
    admitted: Box<dyn Fn(Range<usize>) -> usize + Sync>,
    keys: usize,
    length: usize,
    /// Each thread goes on where it stopped, or short runs would meet only a few of the keys.
    places: [usize; 2],
}

impl Runner for Streams {
    fn visit_every_key(&self) {
        (self.admitted)(0..self.keys);
    }

    fn run(&mut self, threads: usize, until: Until) -> Run {
        let absent = AtomicUsize::new(threads);
        let time = |thread: usize, saved_place: &mut usize| {
            // Waking from a barrier would take a fair part of a short run.
            absent.fetch_sub(1, Relaxed);
            while absent.load(Relaxed) > 0 {
                std::hint::spin_loop();
            }
            let (mut run, mut place, start) = (Run::default(), *saved_place, Instant::now());
            while match until {
                Until::Elapsed(length) => run.thread_time <= length,
                Until::Decisions(count) => run.admitted + run.denied < count,
            } {
                let first = self.keys + thread * self.length + place;
                run.count(BATCH, (self.admitted)(first..first + BATCH));
                run.thread_time = start.elapsed();
                place = (place + BATCH) % self.length;
            }
            *saved_place = place;
            run
        };
        let [first, second] = &mut self.places;
        thread::scope(|scope| {
            let other = (threads > 1).then(|| scope.spawn(|| time(1, second)));
            let own = time(0, first);
            let other = other.map(|it| it.join().expect("no limiter panics"));
            other.into_iter().chain([own]).sum()
        })
    }
}
