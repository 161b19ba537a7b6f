use super::*;
use crate::{ManualClock, time::ticker};
use std::{sync::Arc, thread, time::Instant};

const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// For the tenth and for the second, in milliseconds of the coarse clock.
fn trusted_until(coarse: u64, elapsed: u64) -> [u64; 2] {
    let timer = Timer::new(ClockChoice::System, None);
    timer.trust(coarse * 1_000_000, millis(30), millis(elapsed));
    timer
        .holds_until
        .map(|until| until.into_inner() / 1_000_000)
}

#[test]
fn a_second_and_a_tenth_are_trusted_until_the_coarse_clocks_lag_before_their_end() {
    assert_eq!(trusted_until(500_000, 7_000), [500_070, 500_970]);
    assert_eq!(trusted_until(500_900, 7_320), [500_950, 501_550]);
    assert_eq!(trusted_until(500_900, 7_371), [0, 501_499]);
    assert_eq!(trusted_until(500_900, 7_971), [0, 0]);
}

#[test]
fn the_system_time_is_never_ahead_of_the_monotonic_clock_and_follows_it() {
    let before = Instant::now();
    let timer = Timer::started(ClockChoice::System);
    while timer.read(Grain::Tenth) < Now::at(millis(300)) {
        assert!(timer.read(Grain::Tenth) <= Now::at(before.elapsed()));
        assert!(before.elapsed() < Duration::from_secs(60));
    }
}

#[test]
fn a_ticking_clock_moves_by_itself_and_its_thread_lets_go() {
    let timer = Timer::started(ClockChoice::Ticking);
    let weak = Arc::downgrade(&timer);
    let within_a_minute = |done: &dyn Fn() -> bool| {
        (0..6000).any(|_| {
            thread::sleep(millis(10));
            done()
        })
    };
    assert!(within_a_minute(
        &|| timer.read(Grain::Tenth) >= Now::at(millis(200))
    ));
    assert!(timer.read(Grain::Tenth) <= Now::at(timer.source.read()));
    drop(timer);
    assert!(within_a_minute(&|| weak.strong_count() == 0));
}

#[test]
fn a_ticking_clock_that_goes_on_from_a_moment_is_there_at_once() {
    let (own, wall, host) = (Duration::from_secs(3600), wall_clock(), None);
    for _ in 0..20 {
        let timer = Arc::new(Timer::new(
            ClockChoice::Ticking,
            Some(Moment { own, wall, host }),
        ));
        ticker::start(&timer, |timer| timer).unwrap();
        assert!(timer.read(Grain::Second) >= Now::at(own));
    }
}

/// Hides that it is a manual clock.
struct Injected(ManualClock);

impl crate::Clock for Injected {
    fn now(&self) -> Duration {
        self.0.now()
    }
}

#[test]
fn a_hosts_clock_is_read_to_the_nanosecond_from_any_start() {
    for (start, own) in [(0, 0), (1250, 0), (1250, 7_777), (30, 990)] {
        let (clock, start) = (ManualClock::new(), millis(start));
        clock.set(start);
        let choices = [
            ClockChoice::of(clock.clone()),
            ClockChoice::of(Injected(clock.clone())),
        ];
        let timers = choices.map(|choice| Timer {
            at_start: millis(own),
            ..Timer::new(choice, None)
        });
        timers.iter().for_each(Timer::begin);
        clock.set(Duration::ZERO);
        assert_eq!(timers[0].read(Grain::Tenth), Now::at(millis(own)));
        for since in (0..3000).flat_map(|it| [millis(it), millis(it + 1) - Duration::from_nanos(1)])
        {
            clock.set(start + since);
            for timer in &timers {
                assert_eq!(timer.read(Grain::Second), Now::at(millis(own) + since));
            }
        }
    }
}

#[test]
fn a_manual_clock_that_goes_back_stands_at_the_latest_tenth_read() {
    let clock = ManualClock::new();
    let timer = Timer::started(ClockChoice::of(clock.clone()));
    for time in [50, 950, 150] {
        clock.set(millis(time));
        timer.read(Grain::Second);
    }
    assert_eq!(timer.read(Grain::Tenth), Now::at(millis(950)));
}
