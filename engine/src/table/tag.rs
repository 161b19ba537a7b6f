//! The word that says whose a record is. Pure: no atomics here.

/// What may be done with a record.
///
/// ```text
///   Unused ──► Claimed ──► Pending ──► Live ◄──► Closing ──► Spared ──► Live
///               ▲  │ ▲        │         │           │
///               │  ▼ └────────┴─────────┴───────────┘
///               Free      lost its gate, evicted or cleared, found idle
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// It holds its key's windows.
    Live = 0,
    /// As `Live`, while one thread checks that it may go. Whoever uses it spares it first.
    Closing = 1,
    /// As `Live`, until that thread notices.
    Spared = 2,
    /// It has a key, whose gate it has not passed yet. Lookups pass over it.
    Pending = 4,
    /// One thread has it to itself. It is in no index, but for that thread's own changes.
    Claimed = 5,
    /// Any thread may claim it.
    Free = 6,
    /// Only the thread that adds it to the table may claim it.
    Unused = 7,
}

const STATE: u32 = 32;
const STATES: u64 = 7 << STATE;
/// Set in each state in which a record is no key's.
const VACANT: u64 = 4 << STATE;
const GENERATION: u64 = 1 << 35;

/// From the top: a generation (29 bits), a [`State`] (3), and the high part of the key (32). The
/// generation rises with each new key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tag(pub(super) u64);

impl Tag {
    pub(super) const UNUSED: Tag = Tag((State::Unused as u64) << STATE);

    #[inline(always)]
    pub(super) fn is(self, state: State) -> bool {
        self.0 & STATES == (state as u64) << STATE
    }

    #[inline]
    pub(super) fn with(self, state: State) -> Tag {
        Tag(self.0 & !STATES | (state as u64) << STATE)
    }

    /// Whether it is `Live`, `Closing` or `Spared`.
    #[inline]
    pub(super) fn is_held(self) -> bool {
        self.0 & VACANT == 0
    }

    /// Whether it is held by a key with this high part.
    #[inline]
    pub(super) fn is_held_by(self, high: u32) -> bool {
        self.0 & (VACANT | u64::from(u32::MAX)) == u64::from(high)
    }

    #[inline]
    pub(super) fn high(self) -> u32 {
        self.0 as u32
    }

    /// In its place in the word. It is the salt of the record's windows too.
    #[inline]
    pub(super) fn generation(self) -> u64 {
        self.0 & !(GENERATION - 1)
    }

    /// The tag of the record's next key, before that has passed its gate.
    #[inline]
    pub(super) fn next(self, high: u32) -> Tag {
        Tag(self.generation().wrapping_add(GENERATION) + u64::from(high)).with(State::Pending)
    }
}
