//! A window in Redis: how the scripts keep it, and what they say of it.

use super::{
    drops::Dropped,
    wire::{Reader, Writer},
};
use crate::{
    meter::rolling::{WindowAnswer, WindowRequest},
    value::{period::Period, usage::LayerAnswer},
};
use smallvec::SmallVec;

/// Covers the steps of the store's clock that the scripts wait out.
const SPARE_TTL: u64 = 4;
/// A stored window's sum and stamp, which only the scripts need.
const HEADER_BYTES: usize = 12;

/// What the scripts must know to read and write a window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) period: Period,
    /// The ticks for which a charge counts.
    pub(crate) span: u32,
    /// The built-in layers store ticks in four bytes. Named limits take six, which tenths of a
    /// second need.
    pub(super) has_wide_ticks: bool,
    pub(super) dropped: Option<Dropped>,
}

impl Shape {
    pub(crate) fn tick_millis(&self) -> u64 {
        u64::from(self.period.tick_tenths()) * 100
    }

    /// The oldest tick that counts in `tick`.
    pub(crate) fn first_tick(&self, tick: u64) -> u64 {
        (tick + 1).saturating_sub(self.span.into())
    }

    /// What a window with these counts says at `time`, which is about in `tick`.
    #[inline]
    pub(crate) fn answer(
        &self,
        (time, tick): (u64, u64),
        counts: &[(u64, u32)],
        (limit, cost): (u32, u32),
        charged: bool,
    ) -> LayerAnswer {
        // The arithmetic has ticks of 32 bits, so they are counted from the oldest.
        let first = self.first_tick(tick);
        let request = WindowRequest {
            now: (tick - first) as u32,
            span: self.span,
            limit,
            cost,
        };
        let counts = counts
            .iter()
            .map(|&(tick, count)| ((tick - first) as u32, count));
        let spent_seconds = time.saturating_sub(tick * self.tick_millis()) / 1000;
        WindowAnswer::of_counts(request, charged, counts)
            .in_seconds(self.period, spent_seconds as u32)
    }

    fn tick_bytes(&self) -> usize {
        if self.has_wide_ticks { 6 } else { 4 }
    }

    pub(super) fn write(&self, out: &mut Writer) {
        let lowest_stamp = self
            .dropped
            .filter(Dropped::matters)
            .map_or(0, |it| it.stamp);
        let ttl = u64::from(self.span) * self.tick_millis() / 1000 + SPARE_TTL;
        out.number(self.tick_millis() as u32)
            .byte(self.span as u8)
            .byte(self.tick_bytes() as u8 + 4)
            .float(lowest_stamp as f64)
            .digits(Some(ttl), "");
    }

    /// Reads the current tick and the entries that follow it.
    pub(super) fn read(&self, reply: &mut Reader<'_>, time: u64) -> Option<Reading> {
        self.read_entries(reply.tick()?, reply.bytes()?, time)
    }

    /// Reads a window as it is stored.
    pub(super) fn read_stored(&self, value: &[u8], time: u64) -> Option<Reading> {
        let entries = value.get(HEADER_BYTES..).unwrap_or_default();
        self.read_entries(time / self.tick_millis(), entries, time)
    }

    fn read_entries(&self, tick: u64, entries: &[u8], time: u64) -> Option<Reading> {
        let mut counts = Counts::with_capacity(entries.len() / (self.tick_bytes() + 4));
        let mut entries = Reader(entries);
        while !entries.is_empty() {
            counts.push((entries.unsigned(self.tick_bytes())?, entries.number()?));
        }
        let tick = counts.last().map_or(tick, |&(newest, _)| tick.max(newest));
        counts.retain(|(counted, _)| (self.first_tick(tick)..=tick).contains(counted));
        Some(Reading { time, tick, counts })
    }
}

/// Ticks with their counts, oldest first.
pub(crate) type Counts = SmallVec<[(u64, u32); 1]>;

/// A window after a script. A brief reading has the whole sum in its oldest tick.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    /// The store's, in milliseconds.
    pub(crate) time: u64,
    /// The tick in which any charge was made.
    pub(crate) tick: u64,
    pub(crate) counts: Counts,
}

impl Reading {
    pub(crate) fn answer(
        &self,
        shape: &Shape,
        limit: u32,
        cost: u32,
        charged: bool,
    ) -> LayerAnswer {
        shape.answer((self.time, self.tick), &self.counts, (limit, cost), charged)
    }
}
