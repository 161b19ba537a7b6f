//! Times `visits` on a simulated clock, for the limiters that have one.

use crate::{
    limiters::{
        Limiter, Limits, Setup,
        governor::{Defaults, Settings, Tuned, keyed},
        ours,
    },
    timing::{Run, Runner, Until},
    visits::{self, WARM_UP},
};
use governor::clock::FakeRelativeClock;
use ringlimit::ManualClock;
use std::{
    hint::black_box,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

const PER_SECOND: usize = 10_000;
const SECONDS: usize = WARM_UP + 180;
/// About 180,000 clients have a window at any time.
const ROOM: usize = 250_000;
const LIMIT: u32 = 20_000;
/// The clock moves as often as governor's upkeep thread moves it.
const STEPS_A_SECOND: u32 = 100;

pub struct Visits(Vec<Vec<IpAddr>>);

/// Each run is all of the visits, on a fresh limiter.
struct Whole(Arc<Visits>, fn(&Visits) -> Run);

impl Runner for Whole {
    /// A run begins with a warm-up of its own.
    fn visit_every_key(&self) {}

    fn run(&mut self, _: usize, _: Until) -> Run {
        self.1(&self.0)
    }
}

impl Visits {
    pub fn generate() -> anyhow::Result<Visits> {
        let traffic = visits::generate(PER_SECOND, SECONDS);
        visits::check_mix(&traffic).map(|()| Visits(traffic))
    }

    /// `None` if the limiter's clock cannot be set.
    pub fn runner(self: Arc<Self>, limiter: Limiter) -> Option<Box<dyn Runner>> {
        let play: fn(&Visits) -> Run = match limiter {
            Limiter::Ringlimit => |visits| visits.ringlimit(false),
            Limiter::RinglimitTuned => |visits| visits.ringlimit(true),
            Limiter::Governor => Visits::governor::<Defaults>,
            Limiter::GovernorTuned => Visits::governor::<Tuned>,
            #[cfg(feature = "peers")]
            Limiter::Trypema | Limiter::Pingora | Limiter::Limitador => return None,
        };
        Some(Box::new(Whole(self, play)))
    }

    fn ringlimit(&self, tuned: bool) -> Run {
        let clock = ManualClock::new();
        let builder = ours::builder(Setup::for_addresses(ROOM, Limits::all(LIMIT)), tuned);
        let limiter = builder.clock(clock.clone()).build();
        let limiter = limiter.expect("valid settings");
        let decide = |ip| black_box(limiter.check_ip(ip)).is_admitted();
        let run = self.time(|step| clock.advance(step), || (), decide);
        assert_eq!(limiter.overflowed_requests(), 0);
        run
    }

    fn governor<S: Settings>(&self) -> Run {
        let clock = FakeRelativeClock::default();
        let limiter = keyed::<IpAddr, S, _>(LIMIT, ROOM, clock.clone());
        let decide = |ip| black_box(limiter.check_key(&ip)).is_ok();
        let each_minute = || limiter.retain_recent();
        self.time(|step| clock.advance(step), each_minute, decide)
    }

    #[inline(never)]
    fn time(
        &self,
        advance: impl Fn(Duration),
        each_minute: impl Fn(),
        decide: impl Fn(IpAddr) -> bool,
    ) -> Run {
        let play = |seconds: &[Vec<IpAddr>]| {
            let (mut run, start) = (Run::default(), Instant::now());
            for minute in seconds.chunks(60) {
                for second in minute {
                    let bound = |step: u32| second.len() * step as usize / STEPS_A_SECOND as usize;
                    for step in 0..STEPS_A_SECOND {
                        let requests = &second[bound(step)..bound(step + 1)];
                        run.count(
                            requests.len(),
                            requests.iter().filter(|&&ip| decide(ip)).count(),
                        );
                        advance(Duration::from_secs(1) / STEPS_A_SECOND);
                    }
                }
                each_minute();
            }
            run.thread_time = start.elapsed();
            run
        };
        let (warm_up, timed) = self.0.split_at(WARM_UP);
        play(warm_up);
        play(timed)
    }
}
