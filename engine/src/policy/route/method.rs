//! Methods as bits, so that a route's list is one test.

const COMMON: [&str; 7] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS"];

/// A bit for each common method, and one that all others share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Methods(u8);

impl Methods {
    pub(super) const ANY: Methods = Methods(u8::MAX);
    pub(super) const OTHER: Methods = Methods(1 << COMMON.len());

    #[inline]
    pub(super) fn of(name: &str) -> Methods {
        // The exact comparison compiles to a few instructions, and nearly always holds.
        let at = (COMMON.iter().position(|known| *known == name))
            .or_else(|| (COMMON.iter()).position(|known| known.eq_ignore_ascii_case(name)));
        at.map_or(Methods::OTHER, |at| Methods(1 << at))
    }

    /// What a route with these methods takes.
    pub(super) fn covered_by(names: &[String]) -> Methods {
        let head = names.iter().any(|name| name == "GET").then_some("HEAD");
        let names = names.iter().map(String::as_str).chain(head);
        Methods(names.fold(0, |bits, name| bits | Methods::of(name).0))
    }

    #[inline]
    pub(super) fn meets(self, other: Methods) -> bool {
        self.0 & other.0 != 0
    }
}
