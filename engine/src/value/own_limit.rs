//! An account's own value for a named limit.

use smol_str::SmolStr;
use std::time::SystemTime;

/// An account's own value for a named limit, which comes before its plan's.
///
/// ```
/// use ringlimit::OwnLimit;
/// use std::time::{Duration, SystemTime};
///
/// let friday = SystemTime::now() + Duration::from_secs(3 * 86_400);
/// let more = OwnLimit::new("daily", 5000).until(friday);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct OwnLimit {
    name: SmolStr,
    value: u64,
    end: Option<SystemTime>,
}

impl OwnLimit {
    /// With no end. A value above the highest of the limit's kind counts as that.
    pub fn new(name: &str, value: u64) -> OwnLimit {
        let (name, end) = (name.into(), None);
        OwnLimit { name, value, end }
    }

    /// It is gone at this time.
    pub fn until(self, end: impl Into<Option<SystemTime>>) -> OwnLimit {
        let end = end.into();
        OwnLimit { end, ..self }
    }

    /// The limit's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What replaces the limit's `limit`.
    pub fn value(&self) -> u64 {
        self.value
    }

    /// What was given to [`until`](Self::until).
    pub fn end(&self) -> Option<SystemTime> {
        self.end
    }
}
