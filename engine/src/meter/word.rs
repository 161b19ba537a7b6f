//! Meters whose whole state is one word. Each kind gives pure transitions, and this applies them.

use super::{
    MeterRequest, Stub,
    calendar::BillingDays,
    rolling::{Head, Offer, Salted},
};
use crate::{
    time::{ticks::Now, timer::Timer},
    value::usage::LayerAnswer,
};

/// The size of a bucket.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    /// For a request whose limit is the rule's.
    OfTheRule,
    InProportion,
    Own(u64),
}

/// What a request asks of a meter.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub(crate) timer: &'a Timer,
    /// Those of the request's account.
    pub(crate) billing: Option<&'a BillingDays>,
    pub(crate) limit: u64,
    pub(crate) size: Size,
    /// At least 1.
    pub(crate) cost: u64,
}

impl<'a> Ask<'a> {
    #[inline(always)]
    pub(crate) fn new(timer: &'a Timer, limit: u64, cost: u64) -> Ask<'a> {
        Ask {
            timer,
            billing: None,
            limit,
            size: Size::InProportion,
            cost,
        }
    }
}

/// A word as it stands at one moment.
#[derive(Clone, Copy)]
pub(crate) struct State {
    /// Without what has expired.
    pub(super) word: u64,
    /// That moment, in the meter's own terms.
    pub(super) time: u64,
}

/// A word that must replace the one which was read, before anything can be said.
pub(crate) struct Mended(pub(super) u64);

/// One kind of meter under one rule. The word 0 has counted nothing.
pub(crate) trait WordMeter: Send + Sync {
    /// It reads the clock itself, so that the time is no earlier than the word.
    fn read(&self, word: u64, ask: &Ask<'_>) -> Result<State, Mended>;

    /// The word with the cost charged. `None` if that does not fit.
    fn plus(&self, state: State, ask: &Ask<'_>) -> Option<u64>;

    /// The word with the cost charged, whether or not it fits.
    fn plus_regardless(&self, state: State, ask: &Ask<'_>) -> u64;

    /// The word with up to `amount` taken out of the charge that left it as `mark`.
    fn minus(&self, state: State, ask: &Ask<'_>, mark: u64, amount: u64) -> u64;

    /// Unless the cost `fits`, the state does not include it.
    fn report(&self, state: State, ask: &Ask<'_>, fits: bool) -> LayerAnswer;

    /// What it has used and the most that it may, as well as can be told without the account.
    fn usage(&self, word: u64, ask: &Ask<'_>) -> [u64; 2] {
        let state = self.read(word, ask).unwrap_or(State { word, time: 0 });
        let usage = self.report(state, ask, true).usage;
        [usage.used, usage.limit]
    }

    /// Whether its key could be forgotten at this time, with nothing lost.
    fn is_idle(&self, word: u64, now: Now, timer: &Timer) -> bool;

    /// Another word that says what an idle one does.
    fn fenced(&self, idle: u64) -> u64 {
        idle + 1
    }

    /// The word of a new key. It has counted nothing, and is not idle at once. `left` is the last
    /// key's word as the new salt shows it.
    fn first(&self, left: u64, now: Now, timer: &Timer) -> u64;

    /// The seconds for which it is kept after its rule has left the policy.
    fn kept_for(&self) -> u32;

    /// The word as a later process can use it. `None` if it is not to outlast this one.
    fn saved(&self, word: u64, timer: &Timer) -> Option<u64>;

    /// Undoes `saved`, for a timer that has not read its clock yet.
    fn restored(&self, saved: u64, timer: &Timer) -> Option<u64>;
}

pub(crate) struct WordRequest<'a, Kind: ?Sized = dyn WordMeter> {
    meter: &'a Kind,
    ask: Ask<'a>,
    is_excess: bool,
}

impl<Kind: ?Sized> Clone for WordRequest<'_, Kind> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Kind: ?Sized> Copy for WordRequest<'_, Kind> {}

#[derive(Clone, Copy)]
pub(crate) struct WordAnswer {
    before: State,
    /// The word with the cost, if that was charged.
    after: u64,
    fits: bool,
}

impl WordAnswer {
    #[inline(always)]
    fn uncharged(before: State, fits: bool) -> WordAnswer {
        let after = before.word;
        WordAnswer {
            before,
            after,
            fits,
        }
    }
}

impl<'a, Kind: WordMeter + ?Sized> WordRequest<'a, Kind> {
    #[inline(always)]
    pub(crate) fn new(meter: &'a Kind, ask: Ask<'a>) -> Self {
        let is_excess = false;
        WordRequest {
            meter,
            ask,
            is_excess,
        }
    }

    #[inline(always)]
    pub(crate) fn report(self, answer: WordAnswer) -> LayerAnswer {
        let state = State {
            word: answer.after,
            ..answer.before
        };
        self.meter.report(state, &self.ask, answer.fits)
    }

    #[inline(always)]
    fn plus(self, state: State) -> Option<u64> {
        match self.is_excess {
            true => Some(self.meter.plus_regardless(state, &self.ask)),
            false => self.meter.plus(state, &self.ask),
        }
    }

    /// `None` if the word had to be mended first.
    fn try_read(self, window: Salted<'_>, seen: Head) -> Option<State> {
        let mend = |Mended(word)| _ = window.swap(seen, Head(word));
        self.meter.read(seen.0, &self.ask).map_err(mend).ok()
    }
}

impl<Kind: WordMeter + ?Sized> MeterRequest for WordRequest<'_, Kind> {
    type Answer = WordAnswer;

    #[inline(always)]
    fn offer(self, window: Salted<'_>, seen: Head) -> Option<Offer<'_, WordAnswer>> {
        let before = self.meter.read(seen.0, &self.ask).ok()?;
        Some(match self.plus(before) {
            Some(after) => Offer::Room(
                WordAnswer {
                    before,
                    after,
                    fits: true,
                },
                window.swap_of(seen, Head(after)),
            ),
            None => Offer::Full(WordAnswer::uncharged(before, false)),
        })
    }

    fn try_charge_unoffered(self, window: Salted<'_>, seen: Head) -> Option<WordAnswer> {
        self.try_read(window, seen);
        None
    }

    fn try_look(self, window: Salted<'_>, seen: Head) -> Option<WordAnswer> {
        let state = self.try_read(window, seen)?;
        Some(WordAnswer::uncharged(state, self.plus(state).is_some()))
    }

    fn try_give_back(self, window: Salted<'_>, seen: Head, mark: u64, amount: u64) -> Option<()> {
        let state = self.try_read(window, seen)?;
        let next = self.meter.minus(state, &self.ask, mark, amount);
        (next == state.word || window.swap(seen, Head(next))).then_some(())
    }

    #[inline(always)]
    fn is_sure_to_fit(self, _: Head) -> bool {
        false
    }

    fn of_empty(self) -> WordAnswer {
        let state = (self.meter.read(0, &self.ask)).unwrap_or(State { word: 0, time: 0 });
        WordAnswer::uncharged(state, self.plus(state).is_some())
    }

    fn fits_if_empty(self) -> bool {
        self.plus(State { word: 0, time: 0 }).is_some()
    }

    #[inline(always)]
    fn provisional(self) -> WordAnswer {
        WordAnswer::uncharged(State { word: 0, time: 0 }, true)
    }

    fn crowded_out(self) -> WordAnswer {
        // Only requests in flight come to this, and their word is their number.
        let word = self.ask.limit;
        WordAnswer::uncharged(State { word, time: 0 }, false)
    }

    #[inline(always)]
    fn fits(answer: WordAnswer) -> bool {
        answer.fits
    }

    #[inline]
    fn without(self, answer: WordAnswer) -> WordAnswer {
        WordAnswer::uncharged(answer.before, true)
    }

    #[inline]
    fn stub(self, answer: WordAnswer) -> Stub {
        Stub {
            mark: answer.after,
            amount: self.ask.cost,
            limit: self.ask.limit,
        }
    }

    fn excess(mut self, amount: u64) -> Self {
        (self.ask.cost, self.is_excess) = (amount, true);
        self
    }

    #[inline(always)]
    fn copied(&self) -> Self {
        WordRequest {
            ask: Ask { ..self.ask },
            ..*self
        }
    }
}
