//! Times `visits` on a simulated clock, for the limiters that have one.

use crate::{
    limiters::{
        Limiter, Limits, Setup,
        governor::{Defaults, Settings, Tuned, keyed},
        ours,
    },
    visits::{self, WARM_UP},
    workload::Run,
};
use governor::clock::FakeRelativeClock;
use ringlimit::ManualClock;
use std::{
    hint::black_box,
    net::IpAddr,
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

impl Visits {
    pub fn generate() -> anyhow::Result<Visits> {
        let traffic = visits::generate(PER_SECOND, SECONDS);
        visits::check_mix(&traffic).map(|()| Visits(traffic))
    }

    /// How a fresh limiter of this kind gets through them. `None` if its clock cannot be set.
    pub fn player(limiter: Limiter) -> Option<fn(&Visits) -> Run> {
        Some(match limiter {
            Limiter::Ringlimit => |visits| visits.ringlimit(false),
            Limiter::RinglimitTuned => |visits| visits.ringlimit(true),
            Limiter::Governor => Visits::governor::<Defaults>,
            Limiter::GovernorTuned => Visits::governor::<Tuned>,
            Limiter::Pingora | Limiter::Limitador => return None,
        })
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
                        run.count(&second[bound(step)..bound(step + 1)], |&ip| decide(ip));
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
