//! The limiter's time, as cheaply as it can be had.
//!
//! Linux's coarse clock is several times cheaper to read than a precise one, but is a kernel tick
//! or two behind. So it only vouches that the time last read is still current. Near the end of
//! that, and on other systems, every decision reads the precise clock.

use super::{
    clock::{Clock, ManualClock, nanos},
    ticks::Ticks,
};
use crate::{
    Error,
    sync::{Acquire, AtomicU64, Relaxed, Release, unlikely},
    value::period::{LONGEST_PERIOD, Period},
};
use std::{
    any::Any,
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

/// Three of the longest kernel ticks.
const MARGIN: Duration = Duration::from_millis(30);
const SECOND: Duration = Duration::from_secs(1);
const TENTH: Duration = Duration::from_millis(100);
/// 101 years of seconds. The numbers above are left for windows whose time has been moved on.
pub(crate) const LAST_SECOND: u32 = 3_187_317_600;
/// How long before its start a timer's numbering begins: longer than any restored charge counts.
const LEAD: u64 = LONGEST_PERIOD as u64 * 32 / 31;

/// A time, as the number of its second (the upper half) and of its tenth of a second. Both start
/// above the 0 of an untouched window, and stop at [`LAST_SECOND`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Now(u64);

impl Now {
    /// `elapsed` is counted from where the numbering begins.
    #[inline]
    fn at(elapsed: Duration) -> Now {
        let (last, tenths) = (u64::from(LAST_SECOND), elapsed.subsec_nanos() / 100_000_000);
        let second = elapsed.as_secs().min(last - 1) + 1;
        // The last digit stays true after the tenths have run out, since waits are rounded by it.
        Now((second << 32) + (second * 10).min(last - 10) + u64::from(tenths))
    }

    #[inline]
    pub(crate) fn second(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub(super) fn tenth(self) -> u32 {
        self.0 as u32
    }
}

/// Where time comes from.
#[derive(Default)]
pub(crate) enum TimeSource {
    #[default]
    System,
    /// The system's, stored by a thread as each tenth of a second begins.
    Ticking,
    /// Apart from the others, since it is read without a call.
    Manual(ManualClock),
    Injected(Box<dyn Clock>),
}

impl TimeSource {
    pub(crate) fn of(clock: impl Clock) -> TimeSource {
        match (&clock as &dyn Any).downcast_ref::<ManualClock>() {
            Some(manual) => TimeSource::Manual(manual.clone()),
            None => TimeSource::Injected(Box::new(clock)),
        }
    }

    fn host(&self) -> Option<Duration> {
        match self {
            TimeSource::Manual(clock) => Some(clock.now()),
            TimeSource::Injected(clock) => Some(clock.now()),
            _ => None,
        }
    }
}

/// When a limiter's windows were saved. The timer of the next goes on from there, so that its
/// ticks begin where the old ones would have.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// The timer's own time.
    pub(crate) own: Duration,
    /// Since the Unix epoch.
    pub(crate) wall: Duration,
    /// What the host's clock read, if there is one.
    pub(crate) host: Option<Duration>,
}

impl Moment {
    /// The timer's own time by now. A clock that has gone back counts as having stood still.
    fn resumed(self, host: Option<Duration>) -> Duration {
        let (then, now) = self.host.zip(host).unwrap_or((self.wall, wall_clock()));
        self.own.saturating_add(now.saturating_sub(then))
    }
}

fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The latest time that any thread has read. It never falls. Relaxed: a thread that has seen a
/// window's tick, with Acquire, reads no earlier time here.
struct Latest(AtomicU64);

impl Latest {
    #[inline]
    fn get(&self) -> Now {
        Now(self.0.load(Relaxed))
    }

    #[inline]
    fn raise(&self, read: Now) -> Now {
        match self.get() {
            latest if latest >= read => latest,
            _ => Now(self.0.fetch_max(read.0, Relaxed)).max(read),
        }
    }
}

/// The system's precise clock, counted from where the numbering begins.
#[derive(Clone, Copy)]
struct Stopwatch {
    started: Instant,
    at_start: Duration,
}

impl Stopwatch {
    fn elapsed(self) -> Duration {
        self.at_start + self.started.elapsed()
    }
}

pub(crate) struct Timer {
    source: TimeSource,
    /// The time that a ticking clock has stored, or else 0, so that one read tells both. Its halves
    /// are swapped, which has the second ready for use.
    ticked: AtomicU64,
    latest: Latest,
    /// The host's manual clock, or else one that stays at zero, which spares a match on `source`.
    manual: ManualClock,
    /// `latest` is current while the manual clock is below this.
    manual_holds_until: AtomicU64,
    /// The second and the tenth of `latest` are current while the coarse clock is below these.
    second_holds_until: AtomicU64,
    tenth_holds_until: AtomicU64,
    /// Where the numbering begins, in whole seconds of the timer's own time. That is the clock's,
    /// unless it goes on from a [`Moment`].
    base: Duration,
    stopwatch: Stopwatch,
    /// What a host's clock read when the stopwatch started.
    host_at_start: Duration,
}

/// Seconds and nanoseconds, packed so that they compare as time does.
#[inline]
fn pack(seconds: u64, nanos: u32) -> u64 {
    seconds << 30 | u64::from(nanos)
}

#[inline]
fn coarse() -> Option<(u64, u32)> {
    #[cfg(all(target_os = "linux", not(ringlimit_loom)))]
    {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
        Some((time.tv_sec as u64, time.tv_nsec as u32))
    }
    #[cfg(not(all(target_os = "linux", not(ringlimit_loom))))]
    None
}

/// What is left of the second or the tenth that `elapsed` is in.
fn left_of(unit: Duration, elapsed: Duration) -> Duration {
    unit - Duration::new(0, elapsed.subsec_nanos() % unit.as_nanos() as u32)
}

impl Timer {
    /// It needs no start.
    pub(crate) fn system() -> Timer {
        Timer::unstarted(TimeSource::System, None)
    }

    #[cfg(test)]
    pub(crate) fn started(self) -> Arc<Timer> {
        let timer = Arc::new(self);
        Timer::start(&timer, |timer| timer).unwrap();
        timer
    }

    /// It is to be read only after [`start`](Self::start).
    pub(crate) fn unstarted(source: TimeSource, after: Option<Moment>) -> Timer {
        let host = source.host();
        let start = after.map_or(host.unwrap_or_default(), |moment| moment.resumed(host));
        let base = Duration::from_secs(start.as_secs().saturating_sub(LEAD));
        let stopwatch = Stopwatch {
            started: Instant::now(),
            at_start: start - base,
        };
        let first = AtomicU64::new(Now::at(Duration::ZERO).0);
        Timer {
            ticked: AtomicU64::new(0),
            manual: match &source {
                TimeSource::Manual(clock) => clock.clone(),
                _ => ManualClock::new(),
            },
            source,
            latest: Latest(first),
            manual_holds_until: AtomicU64::new(0),
            second_holds_until: AtomicU64::new(0),
            tenth_holds_until: AtomicU64::new(0),
            base,
            stopwatch,
            host_at_start: host.unwrap_or_default(),
        }
    }

    /// A ticking clock's thread ends within a tenth of a second of the timer's `owner`.
    pub(crate) fn start<T: Send + Sync + 'static>(
        owner: &Arc<T>,
        timer_of: fn(&T) -> &Timer,
    ) -> Result<(), Error> {
        let timer = timer_of(owner);
        timer.latest.raise(timer.at_start());
        if !matches!(timer.source, TimeSource::Ticking) {
            return Ok(());
        }
        // After a restore the time is far on, and the thread may be slow to say so.
        timer.tick();
        let owner = Arc::downgrade(owner);
        let keep_time = move || {
            while let Some(left) = owner.upgrade().map(|owner| timer_of(&owner).tick()) {
                thread::sleep(left);
            }
        };
        let started = thread::Builder::new().name("ringlimit-clock".into());
        let started = started.spawn(keep_time).map(drop);
        started
            .map_err(|error| Error::conflict(format!("the clock's thread cannot start: {error}")))
    }

    /// Stores the time, and gives what is left of its tenth.
    fn tick(&self) -> Duration {
        let elapsed = self.stopwatch.elapsed();
        let now = self.latest.raise(Now::at(elapsed));
        // Release: pairs with the Acquire in `read`.
        (self.ticked).store(now.0.rotate_left(32), Release);
        left_of(TENTH, elapsed)
    }

    pub(crate) fn at_start(&self) -> Now {
        Now::at(self.stopwatch.at_start)
    }

    /// Reads the clock, so that [`latest`](Self::latest) is no earlier.
    pub(crate) fn moment(&self) -> Moment {
        let host = self.source.host();
        let read = host.map_or_else(|| self.stopwatch.elapsed(), |it| self.elapsed_by(it));
        let latest = self.latest.raise(Now::at(read)).second() - 1;
        let elapsed = read.max(Duration::from_secs(latest.into()));
        Moment {
            own: self.base.saturating_add(elapsed),
            wall: wall_clock(),
            host,
        }
    }

    /// What to add to the number of a tick, for one that every later timer would give it too.
    pub(crate) fn ticks_before(&self, ticks: Ticks) -> u64 {
        self.base.as_secs().saturating_mul(10) / u64::from(ticks.period().tick_tenths())
    }

    #[inline]
    fn elapsed_by(&self, host: Duration) -> Duration {
        (self.stopwatch.at_start).saturating_add(host.saturating_sub(self.host_at_start))
    }

    /// The ticks of a period on this timer.
    pub(crate) fn ticks(&self, period: Period, strict: bool) -> Ticks {
        Ticks::new(period, strict, self.base.as_secs())
    }

    /// The time, to a tenth of a second.
    #[inline(always)]
    pub(crate) fn now(&self) -> Now {
        self.read(&self.tenth_holds_until, |now| now)
    }

    /// The number of the current second. It needs the precise clock less often than `now`.
    #[inline(always)]
    pub(crate) fn second(&self) -> u32 {
        self.read(&self.second_holds_until, Now::second)
    }

    /// At least every time that a thread had read before it wrote something this one has seen.
    #[inline]
    pub(crate) fn latest(&self) -> Now {
        self.latest.get()
    }

    /// Each way out takes its own `part`, so that a ticked second needs no shift.
    #[inline(always)]
    fn read<T>(&self, holds_until: &AtomicU64, part: impl Fn(Now) -> T) -> T {
        // Acquire, here and below: pairs with the Release in `tick` or `hold`, and brings `latest`
        // with it.
        if let ticked @ 1.. = self.ticked.load(Acquire) {
            return part(Now(ticked.rotate_left(32)));
        }
        unlikely();
        let now = match self.manual.nanos() < self.manual_holds_until.load(Acquire) {
            true => self.latest(),
            false => self.read_source(holds_until),
        };
        part(now)
    }

    /// Cold only so that its callers keep their values in registers.
    #[cold]
    #[inline(never)]
    fn read_source(&self, holds_until: &AtomicU64) -> Now {
        let holds = |(seconds, nanos)| pack(seconds, nanos) < holds_until.load(Acquire);
        match &self.source {
            TimeSource::System if coarse().is_some_and(holds) => self.latest(),
            _ => self.read_anew(),
        }
    }

    #[inline(never)]
    fn read_anew(&self) -> Now {
        match &self.source {
            TimeSource::Injected(clock) => self.advance_to(clock.now()),
            TimeSource::Manual(clock) => self.read_manual(clock),
            _ => self.read_precisely(),
        }
    }

    #[cold]
    fn read_manual(&self, clock: &ManualClock) -> Now {
        let host = clock.now();
        let now = self.advance_to(host);
        let until = host + left_of(TENTH, self.elapsed_by(host));
        hold(&self.manual_holds_until, nanos(until));
        now
    }

    #[inline]
    fn advance_to(&self, host: Duration) -> Now {
        match self.latest() {
            latest if self.plainly_covers(latest, host) => latest,
            _ => self.latest.raise(Now::at(self.elapsed_by(host))),
        }
    }

    /// True only if the host's time is in the tenth of `now` or before it, as most readings are.
    /// That is cheaper to check than their tenth is to work out. `now` is not before the start.
    #[inline]
    fn plainly_covers(&self, now: Now, host: Duration) -> bool {
        let nanos = |time: Duration| time.as_nanos() as u64;
        let (first, at_start) = (self.host_at_start, self.stopwatch.at_start);
        let Ok(seconds) = u32::try_from(host.as_secs().wrapping_sub(first.as_secs())) else {
            return false;
        };
        let read = nanos(Duration::new(seconds.into(), host.subsec_nanos())) + nanos(at_start);
        // The numbering begins with the tenth 10.
        let end = u64::from(now.tenth() - 9) * nanos(TENTH);
        read < end + u64::from(first.subsec_nanos())
    }

    #[cold]
    fn read_precisely(&self) -> Now {
        // Read first, so that a stall between the readings shortens the trust.
        let before = coarse();
        let elapsed = self.stopwatch.elapsed();
        let now = self.latest.raise(Now::at(elapsed));
        if let Some((seconds, nanos)) = before {
            self.trust(Duration::new(seconds, nanos), elapsed);
        }
        now
    }

    fn trust(&self, coarse: Duration, elapsed: Duration) {
        let units = [
            (SECOND, &self.second_holds_until),
            (TENTH, &self.tenth_holds_until),
        ];
        for (unit, holds_until) in units {
            if let Some(left) = left_of(unit, elapsed).checked_sub(MARGIN) {
                let until = coarse + left;
                hold(holds_until, pack(until.as_secs(), until.subsec_nanos()));
            }
        }
    }
}

fn hold(holds_until: &AtomicU64, until: u64) {
    // Looking first spares the other threads' caches.
    if until > holds_until.load(Relaxed) {
        // Release: pairs with the Acquire in `read` and `read_source`.
        holds_until.fetch_max(until, Release);
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    /// For the second and for the tenth.
    fn trusted_until(coarse_millis: u64, elapsed_millis: u64) -> [u64; 2] {
        let timer = Timer::system();
        timer.trust(
            Duration::from_millis(coarse_millis),
            Duration::from_millis(elapsed_millis),
        );
        [timer.second_holds_until, timer.tenth_holds_until].map(AtomicU64::into_inner)
    }

    #[test]
    fn a_second_and_a_tenth_are_trusted_until_30_ms_before_their_end() {
        let (at_500, at_501) = (|nanos| pack(500, nanos), |nanos| pack(501, nanos));
        let both = trusted_until(500_000, 7_000);
        assert_eq!(both, [at_500(970_000_000), at_500(70_000_000)]);
        let both = trusted_until(500_900, 7_320);
        assert_eq!(both, [at_501(550_000_000), at_500(950_000_000)]);
        assert_eq!(trusted_until(500_900, 7_371), [at_501(499_000_000), 0]);
        assert_eq!(trusted_until(500_900, 7_971), [0, 0]);
    }

    #[test]
    fn the_system_time_is_the_monotonic_clock_and_nothing_else() {
        let two_weeks = Duration::from_secs(14 * 86_400);
        let mut timer = Timer::system();
        let before = Instant::now();
        timer.stopwatch = Stopwatch {
            started: before,
            at_start: two_weeks,
        };
        let now = timer.now();
        assert!((Now::at(two_weeks)..=Now::at(two_weeks + before.elapsed())).contains(&now));
    }

    #[test]
    fn a_ticking_clock_moves_by_itself_and_its_thread_lets_go() {
        let timer = Timer::unstarted(TimeSource::Ticking, None).started();
        let (first, weak) = (timer.now(), Arc::downgrade(&timer));
        let within_a_minute = |done: &dyn Fn() -> bool| {
            (0..6000).any(|_| {
                thread::sleep(Duration::from_millis(10));
                done()
            })
        };
        assert!(within_a_minute(&|| timer.now().tenth() >= first.tenth() + 2));
        assert!(timer.now() <= Now::at(timer.stopwatch.elapsed()));
        drop(timer);
        assert!(within_a_minute(&|| weak.strong_count() == 0));
    }

    #[test]
    fn a_ticking_clock_that_goes_on_from_a_moment_is_there_at_once() {
        let (own, wall, host) = (Duration::from_secs(3600), wall_clock(), None);
        for _ in 0..20 {
            let timer = Timer::unstarted(TimeSource::Ticking, Some(Moment { own, wall, host }));
            assert!(timer.started().second() > 3600);
        }
    }

    #[test]
    fn a_hosts_clock_is_read_to_the_nanosecond_from_any_start() {
        let [nano, millis] = [Duration::from_nanos, Duration::from_millis];
        let starts = [millis(0), millis(1250), Duration::new(1 << 40, 999_999_999)];
        for (start, own) in starts
            .into_iter()
            .flat_map(|it| starts.map(|own| (it, own)))
        {
            let mut timer = Timer::system();
            (timer.host_at_start, timer.stopwatch.at_start) = (start, own.min(millis(7_777_777)));
            let timer = timer.started();
            let steps = (0..3000).flat_map(|it| [millis(it), millis(it + 1) - nano(1)]);
            for since in steps.chain([nano(0), Duration::from_secs(1 << 32)]) {
                let exact = Now::at(timer.stopwatch.at_start + since).max(timer.latest());
                assert_eq!(timer.advance_to(start + since), exact);
            }
        }
    }

    #[test]
    fn a_manual_clock_is_read_to_the_nanosecond_from_any_start() {
        let [nano, millis] = [Duration::from_nanos, Duration::from_millis];
        for (start, own) in [(0, 0), (1250, 0), (1250, 7_777), (30, 990)] {
            let (clock, start) = (ManualClock::new(), millis(start));
            clock.set(start);
            let [by_tenth, by_second] = [(); 2].map(|()| {
                let mut timer = Timer::unstarted(TimeSource::of(clock.clone()), None);
                timer.stopwatch.at_start = millis(own);
                timer.started()
            });
            clock.set(Duration::ZERO);
            assert_eq!(by_tenth.now(), Now::at(millis(own)));
            for since in (0..3000).flat_map(|it| [millis(it), millis(it + 1) - nano(1)]) {
                clock.set(start + since);
                let exact = Now::at(millis(own) + since);
                assert_eq!(
                    (by_tenth.now(), by_second.second()),
                    (exact, exact.second())
                );
            }
        }
    }

    #[test]
    fn a_manual_clock_that_goes_back_stands_at_the_latest_tenth_read() {
        let clock = ManualClock::new();
        let timer = Timer::unstarted(TimeSource::of(clock.clone()), None).started();
        for millis in [50, 950, 150] {
            clock.set(Duration::from_millis(millis));
            timer.second();
        }
        assert_eq!(timer.now(), Now::at(Duration::from_millis(950)));
    }

    #[test]
    fn packed_times_compare_as_times_do() {
        assert!(pack(500, 999_999_999) < pack(501, 0) && pack(501, 0) < pack(501, 1));
    }
}
