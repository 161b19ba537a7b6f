//! The sizes of rings and tables. The model checker gets tiny ones, so that a few operations
//! reach the rare paths of the same code.

const fn pick(shipped: usize, modelled: usize) -> usize {
    if cfg!(ringlimit_loom) {
        modelled
    } else {
        shipped
    }
}

/// The seconds for which a charge counts; one more in strict mode.
pub(crate) const WINDOW: u32 = pick(60, 2) as u32;
/// One bucket for each second of a strict window.
pub(crate) const RING_BUCKETS: usize = WINDOW as usize + 1;

/// From this count up a second does not fit half a word.
pub(crate) const LARGE_COUNT: u32 = pick(0xffff, 16) as u32;

/// The slots in one cache line.
pub(crate) const LINE_SLOTS: usize = 2;
/// Lines that are allocated together: one page, because a decision waits for each page fault.
pub(crate) const CHUNK_LINES: usize = pick(64, 1);
/// The first level stays in the processor's cache.
pub(crate) const FIRST_LEVEL_LINES: usize = pick(16_384, 1);
/// How much larger each level is than the one before.
pub(crate) const LEVEL_GROWTH: usize = pick(4, 1);
/// Nine addresses in ten are then in their first line, and a ring in every slot still fits 640 B.
pub(crate) const SLOTS_PER_ADDRESS: usize = 2;
/// Evens out the luck of the hash under a small ceiling.
pub(crate) const SPARE_LINES: usize = pick(4, 0);
/// The lines of one level in which an address may live.
pub(crate) const PROBES: usize = pick(32, 2);
/// Fewer before the last level, so that the next opens while lookups are still short.
pub(crate) const EARLY_PROBES: usize = 10;
/// First sights of addresses with different gates do not meet.
pub(crate) const GATES: usize = pick(1024, 2);
/// The windows shared by addresses that find no room.
pub(crate) const OVERFLOW_WINDOWS: usize = pick(256, 1);
