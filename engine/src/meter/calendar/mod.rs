//! A calendar quota. From the top, its word holds the date on which its period ends (17 bits), the
//! last change of the billing day that it knows (3), and its count (44).

mod billing;
mod periods;

pub(crate) use billing::{BillingDays, Change};
pub(crate) use periods::{Calendar, Span};

use super::word::{Ask, Mended, State, WordMeter};
use crate::{
    Resets, Usage,
    time::{ticks::Now, timer::Timer},
    value::{
        kind::MAX_CALENDAR,
        usage::{LayerAnswer, SECOND, Wait, nanos},
        zone::DAY,
    },
};
use billing::KEPT;

const CHANGE: u32 = 44;
const END_DATE: u32 = 47;
const COUNT: u64 = (1 << CHANGE) - 1;
const LONGEST_MONTH: u32 = 31;
const _: () = assert!(MAX_CALENDAR <= COUNT && periods::LAST_DATE + 1000 < 1 << (64 - END_DATE));

#[inline]
fn word_of(end_date: u32, known: Change, count: u64) -> u64 {
    u64::from(end_date) << END_DATE | (known.number() % KEPT) << CHANGE | count
}

#[inline]
fn end_date(word: u64) -> u32 {
    (word >> END_DATE) as u32
}

/// If the cost `is_charged`, `used` includes it. The period ends in `nanos_left`.
#[inline]
pub(crate) fn answer(
    used: u64,
    limit: u64,
    cost: u64,
    nanos_left: u64,
    is_charged: bool,
) -> LayerAnswer {
    let wait = match limit.checked_sub(cost) {
        _ if is_charged => Wait::NONE,
        Some(most) if used <= most => Wait::NONE,
        Some(_) => Wait(nanos_left.max(1)),
        None => Wait::ENDLESS,
    };
    let reset = nanos_left.div_ceil(SECOND) as u32;
    let usage = Usage { limit, used, reset };
    LayerAnswer { usage, wait }
}

impl Calendar {
    #[inline(always)]
    fn billing<'a>(&self, ask: &Ask<'a>) -> Option<&'a BillingDays> {
        ask.billing.filter(|_| self.resets == Resets::Billing)
    }

    /// The word's end after the changes that it does not know. Each that came before the end moves
    /// that to the first new billing day at or after it.
    fn caught_up(&self, word: u64, billing: Option<&BillingDays>, latest: Change) -> u32 {
        // The numbers may have gone all the way round, and the latest moves no end twice.
        let unknown = (latest.number().wrapping_sub(word >> CHANGE) % KEPT).max(1);
        let changes = billing
            .into_iter()
            .flat_map(|it| it.ending_with(latest, unknown));
        changes.fold(end_date(word), |end, change| {
            match change.second() < self.zone.start_of(end) {
                true => self.date_after(end.saturating_sub(1), change.day()),
                false => end,
            }
        })
    }

    /// For a word that is not of the present period: itself with its end, or `None` if that is over.
    fn read_other(
        &self,
        word: u64,
        ask: &Ask<'_>,
        latest: Change,
        present: Span,
    ) -> Result<Option<u64>, Mended> {
        let (billing, date, count) = (self.billing(ask), end_date(word), word & COUNT);
        if billing.is_some() && count == 0 || billing.is_none() && date < present.end_date {
            return Ok(None);
        }
        let current = word_of(self.caught_up(word, billing, latest), latest, count);
        if word != current {
            return Err(Mended(current));
        }
        // A clock that is a little behind leaves the period as it is. One that was far ahead does not.
        if date > self.furthest_end(latest, present) {
            return Err(Mended(word_of(present.end_date, latest, count)));
        }
        Ok(Some(self.zone.start_of(date)))
    }

    /// The end of the next period, or as far as changes of the billing day can have moved one.
    fn furthest_end(&self, latest: Change, present: Span) -> u32 {
        let changed_on = self.zone.date_at(latest.second()).min(present.end_date);
        let lengthened = changed_on + (latest.number() as u32 + 2) * LONGEST_MONTH;
        let next = self.date_after(present.end_date, latest.day());
        next.max(if latest.number() > 0 { lengthened } else { 0 })
    }

    fn present_date(&self, timer: &Timer) -> u32 {
        self.span_at(timer.unix_time().as_secs(), 1).end_date
    }
}

/// The time of a state is the nanoseconds until its period ends.
impl WordMeter for Calendar {
    #[inline(always)]
    fn read(&self, word: u64, ask: &Ask<'_>) -> Result<State, Mended> {
        let latest = self
            .billing(ask)
            .map_or(Change::default(), BillingDays::latest);
        let now = ask.timer.unix_time();
        let present = self.span_at(now.as_secs(), latest.day());
        let fresh = word_of(present.end_date, latest, 0);
        let (word, end) = match word & !COUNT == fresh {
            true => (word, present.end),
            false => match self.read_other(word, ask, latest, present)? {
                Some(end) if now.as_secs() < end => (word, end),
                _ => (fresh, present.end),
            },
        };
        let time = (end * SECOND).saturating_sub(nanos(now));
        Ok(State { word, time })
    }

    #[inline(always)]
    fn plus(&self, State { word, .. }: State, ask: &Ask<'_>) -> Option<u64> {
        (word & COUNT <= ask.limit.checked_sub(ask.cost)?).then(|| word + ask.cost)
    }

    fn plus_regardless(&self, State { word, .. }: State, ask: &Ask<'_>) -> u64 {
        word + ask.cost.min(MAX_CALENDAR.saturating_sub(word & COUNT))
    }

    fn minus(&self, State { word, .. }: State, ask: &Ask<'_>, mark: u64, amount: u64) -> u64 {
        let billing = self.billing(ask);
        let latest = billing.map_or(Change::default(), BillingDays::latest);
        let [charged, present] = [mark, word].map(|it| self.caught_up(it, billing, latest));
        word - if charged == present {
            amount.min(word & COUNT)
        } else {
            0
        }
    }

    #[inline(always)]
    fn report(&self, State { word, time }: State, ask: &Ask<'_>, fits: bool) -> LayerAnswer {
        answer(word & COUNT, ask.limit, ask.cost, time, fits)
    }

    fn usage(&self, word: u64, ask: &Ask<'_>) -> [u64; 2] {
        let is_over = self.zone.start_of(end_date(word)) <= ask.timer.unix_time().as_secs();
        [if is_over { 0 } else { word & COUNT }, ask.limit]
    }

    fn is_idle(&self, word: u64, _: Now, timer: &Timer) -> bool {
        // A table does not know the account, whose billing day may have been changed.
        let slack = if self.resets == Resets::Billing {
            3 * LONGEST_MONTH
        } else {
            0
        };
        end_date(word) + slack < self.present_date(timer)
    }

    fn first(&self, _: u64, _: Now, timer: &Timer) -> u64 {
        word_of(self.present_date(timer), Change::default(), 0)
    }

    fn kept_for(&self) -> u32 {
        let days = match self.resets {
            Resets::Day | Resets::Week => 8,
            Resets::Month | Resets::Billing => 3 * LONGEST_MONTH,
            Resets::Year => 367,
        };
        days * DAY as u32
    }

    fn saved(&self, word: u64, timer: &Timer) -> Option<u64> {
        (word & COUNT > 0 && !self.is_idle(word, timer.latest(), timer)).then_some(word)
    }

    fn restored(&self, saved: u64, timer: &Timer) -> Option<u64> {
        self.saved(saved, timer)
    }
}
