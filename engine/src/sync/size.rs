//! The sizes of rings and tables. The model checker gets tiny ones, so that a few operations
//! reach the rare paths of the same code.

const fn pick(shipped: usize, modelled: usize) -> usize {
    if cfg!(ringlimit_loom) {
        modelled
    } else {
        shipped
    }
}

/// The most ticks in a period, and the seconds in that of the built-in layers.
pub(crate) const WINDOW: u32 = pick(60, 2) as u32;
/// One bucket for each tick of a strict window.
pub(crate) const RING_BUCKETS: usize = WINDOW as usize + 1;

/// The highest count of a tick in a window that is wholly inside its head.
pub(crate) const MAX_INLINE_COUNT: u32 = pick(63, 1) as u32;
/// A light window's highest sum, and the length of its log.
pub(crate) const MAX_LIGHT_SUM: u32 = pick(127, 5) as u32;
pub(crate) const LOG_BITS: u32 = pick(12, 3) as u32;
/// The highest sum that a head holds for a window with a ring.
pub(crate) const MAX_NARROW_SUM: u32 = pick((1 << 20) - 1, 63) as u32;
/// The bits of a count that every ring holds, and how many such counts share a word.
pub(crate) const LOW_BITS: usize = pick(4, 2);
pub(crate) const LOW_PER_WORD: usize = pick(9, 2);
/// The same for the bits above those, which only a busier window pays for.
pub(crate) const HIGH_BITS: usize = pick(12, 3);
pub(crate) const HIGH_PER_WORD: usize = pick(3, 1);

/// The slots in one cache line.
pub(crate) const LINE_SLOTS: usize = pick(3, 2);
/// The keys of one home fall into so many groups, and few new keys are in one that had to go far.
pub(crate) const REACHES: usize = pick(4, 1);
/// Lines that are allocated together: one page, because a decision waits for each page fault.
pub(crate) const CHUNK_LINES: usize = pick(64, 1);
/// Chunks whose pointers are allocated together.
pub(crate) const DIRECTORY_CHUNKS: usize = pick(256, 2);
/// The first level stays in the processor's cache.
pub(crate) const FIRST_LEVEL_LINES: usize = pick(11_008, 1);
/// How much larger each level is than the one before. Few levels mean few misses for a new key.
pub(crate) const LEVEL_GROWTH: usize = pick(12, 1);
/// A level takes all that is left if that is less than this many times its own size.
pub(crate) const LAST_LEVEL_STRETCH: usize = pick(4, 2);
/// In one level that is filled to the ceiling, most keys are then in their first line.
pub(crate) const SLOTS_PER_EIGHT_KEYS: usize = pick(13, 16);
/// The bits of its word that tell a key with a tail from most others. A model's keys all collide.
pub(crate) const TELLING_BITS: u32 = pick(0xffff_0000, 0) as u32;
/// Evens out the luck of the hash under a small ceiling.
pub(crate) const SPARE_LINES: usize = pick(4, 0);
/// The lines of one level in which a key may live.
pub(crate) const PROBES: usize = pick(32, 2);
/// After so many, a key tries another level if this one is crowded, which keeps lookups short.
pub(crate) const EARLY_PROBES: usize = pick(7, 2);
/// The share of its slots that are taken in a crowded level, and the lines that tell it.
pub(crate) const CROWDED_SIXTEENTHS: usize = 9;
pub(crate) const SAMPLED_LINES: usize = 512;
/// New keys with different gates do not meet.
pub(crate) const GATES: usize = pick(256, 2);
/// The windows shared by keys that find no room.
pub(crate) const OVERFLOW_WINDOWS: usize = pick(256, 1);
/// Enough that rebuilding one shard of an index holds up few writers, and not for long.
pub(crate) const INDEX_SHARDS: usize = pick(64, 1);
