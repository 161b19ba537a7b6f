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

/// Records that are allocated together: one page, because a decision waits for each page fault.
pub(crate) const CHUNK_RECORDS: usize = pick(128, 2);
/// Chunks whose pointers are allocated together.
pub(crate) const SHELF_CHUNKS: usize = pick(512, 2);
/// Beyond one and a half for each key of the ceiling. Each thread that stalls may hold two.
pub(crate) const SPARE_RECORDS: u32 = pick(16, 2) as u32;

/// The entries in one bucket of a table's index, and the buckets that are allocated together.
pub(crate) const BUCKET_ENTRIES: usize = pick(6, 2);
pub(crate) const PAGE_BUCKETS: usize = pick(128, 1);
/// The bits of a hash that tell most keys of a bucket apart. A model's keys all look alike.
pub(crate) const PRINT_BITS: u8 = pick(0xff, 0) as u8;
/// An index has room for at least this many keys, unless the ceiling is lower.
pub(crate) const SMALLEST_INDEX: u32 = pick(256, 2) as u32;
/// The records that one new key enters in the next index while that is being filled.
pub(crate) const BATCH_RECORDS: u32 = pick(8, 1) as u32;

/// The records that each new key may look at on average for an idle one, and at most.
pub(crate) const SWEEP_ALLOWANCE: u32 = pick(4, 2) as u32;
pub(crate) const LONGEST_SWEEP: u32 = 256;
/// Samples of a table that has all its records. If none of the first number is idle, it is past
/// its ceiling but for once in 10^22. Once that is known, the second is enough to choose from.
pub(crate) const SAMPLES_AS_PROOF: u32 = 128;
pub(crate) const SAMPLES_TO_CHOOSE_FROM: u32 = 16;

/// New keys with different gates do not meet.
pub(crate) const GATES: usize = pick(256, 2);

/// Enough that rebuilding one shard of a map holds up few writers, and not for long.
pub(crate) const MAP_SHARDS: usize = pick(64, 1);
