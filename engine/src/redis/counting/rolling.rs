//! A rolling window in Redis: how `rolling.lua` keeps it, and what it says of it.

use super::{
    drops::Dropped,
    reading::{Counts, Reading},
    wire::{Reader, Writer},
};
use crate::{
    meter::rolling::{WindowAnswer, WindowRequest},
    redis::clock::MILLISECOND,
    value::{
        period::Period,
        usage::{LayerAnswer, SECOND, Wait, bounded_cost},
    },
};

/// Covers the steps of the store's clock that the scripts wait out.
const SPARE_TTL: u64 = 4;
/// A stored window's sum and stamp, which only the scripts need.
const HEADER_BYTES: usize = 12;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rolling {
    period: Period,
    /// The ticks for which a charge counts.
    span: u32,
    /// The built-in layers store ticks in four bytes. Named limits take six, which tenths of a
    /// second need.
    tick_bytes: usize,
    /// Whether a wait is told to the nanosecond, and not in whole seconds.
    is_precise: bool,
    pub(super) dropped: Option<Dropped>,
}

impl Rolling {
    pub(super) fn built_in(is_strict: bool, is_precise: bool) -> Rolling {
        Rolling {
            tick_bytes: 4,
            ..Rolling::named(Period::MINUTE, is_strict, is_precise)
        }
    }

    pub(super) fn named(period: Period, is_strict: bool, is_precise: bool) -> Rolling {
        Rolling {
            period,
            span: period.span(is_strict),
            tick_bytes: 6,
            is_precise,
            dropped: None,
        }
    }

    #[inline]
    fn tick_nanos(&self) -> u64 {
        u64::from(self.period.tick_tenths()) * 100 * MILLISECOND
    }

    /// The oldest tick that counts in `tick`.
    #[inline]
    pub(super) fn first_tick(&self, tick: u64) -> u64 {
        (tick + 1).saturating_sub(self.span.into())
    }

    /// The time at which what was charged in `tick` leaves.
    pub(super) fn end_of(&self, tick: u64) -> u64 {
        (tick + u64::from(self.span)) * self.tick_nanos()
    }

    /// The tick of `time`, or a later one that a window has seen.
    #[inline]
    fn tick_at(&self, time: u64, seen: u64) -> u64 {
        match time < (seen + 1) * self.tick_nanos() {
            true => seen,
            false => time / self.tick_nanos(),
        }
    }

    #[inline]
    pub(super) fn advance(&self, reading: &mut Reading) {
        let tick = self.tick_at(reading.time, reading.mark);
        if tick > reading.mark {
            reading.mark = tick;
            self.drop_expired(reading);
        }
    }

    fn drop_expired(&self, reading: &mut Reading) {
        let first = self.first_tick(reading.mark);
        let gone = reading.counts.iter().take_while(|it| it.0 < first).count();
        reading.used -= (reading.counts.drain(..gone))
            .map(|(_, count)| u64::from(count))
            .sum::<u64>();
    }

    /// What a window with these counts says at `time`, once it has seen the tick `seen`.
    #[inline]
    pub(super) fn answer(
        &self,
        (time, seen): (u64, u64),
        counts: &[(u64, u32)],
        (limit, cost): (u64, u64),
        is_charged: bool,
    ) -> LayerAnswer {
        // The arithmetic has ticks of 32 bits, so they are counted from the oldest.
        let tick = self.tick_at(time, seen);
        let first = self.first_tick(tick);
        let request = WindowRequest {
            now: (tick - first) as u32,
            span: self.span,
            limit: limit as u32,
            cost: bounded_cost(cost),
        };
        let counts = (counts.iter().filter(|it| it.0 >= first))
            .map(|&(tick, count)| ((tick - first) as u32, count));
        let spent = time.saturating_sub(tick * self.tick_nanos());
        let answer = WindowAnswer::of_counts(request, is_charged, counts);
        let mut in_seconds = answer.in_seconds(self.period, (spent / SECOND) as u32);
        if self.is_precise && in_seconds.wait.finite().is_some() {
            in_seconds.wait = Wait(answer.wait_by(self.tick_nanos(), |ticks| ticks).0 - spent);
        }
        in_seconds
    }

    pub(super) fn write(&self, out: &mut Writer) {
        let lowest_stamp = self
            .dropped
            .filter(Dropped::matters)
            .map_or(0, |it| it.stamp);
        out.number((self.tick_nanos() / MILLISECOND) as u32)
            .byte(self.span as u8)
            .byte(self.tick_bytes as u8 + 4)
            .float(lowest_stamp as f64)
            .digits(Some(self.end_of(0) / SECOND + SPARE_TTL), "");
    }

    /// Reads the current tick and the entries that follow it.
    pub(super) fn read(&self, reply: &mut Reader<'_>, time: u64) -> Option<Reading> {
        self.read_entries(reply.tick()?, [reply.bytes()?, &[]], time)
    }

    /// Reads a window as it was stored, and what an adjustment has made of its end.
    pub(super) fn read_adjusted(&self, value: &[u8], rest: &[u8], time: u64) -> Option<Reading> {
        let mut rest = Reader(rest);
        let kept = value.get(HEADER_BYTES..rest.number()? as usize);
        let tick = self.tick_at(time, 0);
        self.read_entries(tick, [kept.unwrap_or_default(), rest.0], time)
    }

    fn read_entries(&self, tick: u64, parts: [&[u8]; 2], time: u64) -> Option<Reading> {
        let entries = (parts[0].len() + parts[1].len()) / (self.tick_bytes + 4);
        let mut counts = Counts::with_capacity(entries);
        for mut part in parts.map(Reader) {
            while !part.is_empty() {
                counts.push((part.unsigned(self.tick_bytes)?, part.number()?));
            }
        }
        let mut reading = Reading {
            mark: counts.last().map_or(tick, |&(newest, _)| tick.max(newest)),
            used: counts.iter().map(|&(_, count)| u64::from(count)).sum(),
            counts,
            ..Reading::empty(time)
        };
        self.drop_expired(&mut reading);
        Some(reading)
    }
}
