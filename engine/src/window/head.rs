//! The one word on which a window's decisions are made. Pure: no atomics here.

/// From the top: the newest second (32 bits), a tag (2), the age of the oldest charge (6) and
/// a sum (24). What the tag means is up to the head's owner; charging and rolling keep it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head(pub(crate) u64);

const SUM_BITS: u32 = 24;
const AGE_BITS: u32 = 6;
const TAG_SHIFT: u32 = SUM_BITS + AGE_BITS;

const _: () =
    assert!(crate::MAX_LIMIT < 1 << SUM_BITS && crate::sync::size::WINDOW < 1 << AGE_BITS);

impl Head {
    #[inline]
    pub(crate) fn new(second: u32, tag: u8, age: u32, sum: u32) -> Head {
        let low = (u32::from(tag) << TAG_SHIFT) + (age << SUM_BITS) + sum;
        Head((u64::from(second) << 32) + u64::from(low))
    }

    #[inline]
    pub(crate) fn second(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub(crate) fn tag(self) -> u8 {
        (self.0 as u32 >> TAG_SHIFT) as u8
    }

    #[inline]
    pub(crate) fn age(self) -> u32 {
        (self.0 as u32 >> SUM_BITS) % (1 << AGE_BITS)
    }

    /// No earlier second holds a charge that counts.
    #[inline]
    pub(crate) fn oldest(self) -> u32 {
        self.second() - self.age()
    }

    #[inline]
    pub(crate) fn sum(self) -> u32 {
        self.0 as u32 % (1 << SUM_BITS)
    }

    #[inline]
    pub(crate) fn plus(self, cost: u32) -> Head {
        Head(self.0 + u64::from(cost))
    }

    pub(crate) fn minus(self, cost: u32) -> Head {
        Head(self.0 - u64::from(cost))
    }

    /// Whether nothing that was charged here counts at `now`.
    #[inline]
    pub(crate) fn is_idle(self, now: u32, span: u32) -> bool {
        self.second() + span <= now
    }
}
