//! Where dates begin.

use crate::Error;
use std::{fmt, hash, str::FromStr};

/// In seconds.
pub(crate) const DAY: u64 = 86_400;

/// A time zone, by its IANA name. Any but UTC needs the feature `time-zones`.
///
/// ```
/// use ringlimit::TimeZone;
///
/// assert_eq!("UTC".parse::<TimeZone>()?, TimeZone::UTC);
/// assert!("Mars/Olympus".parse::<TimeZone>().is_err());
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct TimeZone(Option<&'static rules::Rules>);

impl TimeZone {
    /// The default.
    pub const UTC: TimeZone = TimeZone(None);

    /// Its IANA name.
    pub fn name(&self) -> &'static str {
        self.0.map_or("UTC", rules::name)
    }

    /// The date at a Unix second, in days since 1970.
    pub(crate) fn date_at(self, second: u64) -> u32 {
        let local = self.0.and_then(|it| rules::local_second(it, second));
        (local.unwrap_or(second) / DAY) as u32
    }

    /// The first Unix second of a date.
    pub(crate) fn start_of(self, date: u32) -> u64 {
        let start = self.0.and_then(|it| rules::start_of(it, date));
        start.unwrap_or(u64::from(date) * DAY)
    }
}

impl FromStr for TimeZone {
    type Err = Error;

    fn from_str(name: &str) -> Result<TimeZone, Error> {
        match name.trim() {
            name if name.eq_ignore_ascii_case("UTC") => Ok(TimeZone::UTC),
            name => rules::find(name).map(|it| TimeZone(Some(it))),
        }
    }
}

impl PartialEq for TimeZone {
    fn eq(&self, other: &TimeZone) -> bool {
        self.name() == other.name()
    }
}

impl Eq for TimeZone {}

impl hash::Hash for TimeZone {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(feature = "time-zones")]
mod rules {
    use crate::Error;
    use jiff::{SignedDuration, Timestamp, civil};
    use std::sync::{Mutex, PoisonError};

    pub(super) type Rules = jiff::tz::TimeZone;

    /// They are kept for the life of the process, so that a zone is `Copy`. There are about 600.
    static FOUND: Mutex<Vec<&'static Rules>> = Mutex::new(Vec::new());

    pub(super) fn find(text: &str) -> Result<&'static Rules, Error> {
        let rules = Rules::get(text).ok().filter(|it| it.iana_name().is_some());
        let rules = rules.ok_or_else(|| {
            Error::invalid(format!(
                "{text:?} is no time zone; give an IANA name, such as \"Europe/Berlin\""
            ))
        })?;
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        let known = found.iter().copied().find(|it| **it == rules);
        Ok(known.unwrap_or_else(|| {
            let kept = &*Box::leak(Box::new(rules));
            found.push(kept);
            kept
        }))
    }

    pub(super) fn name(rules: &Rules) -> &str {
        rules.iana_name().unwrap_or_default()
    }

    pub(super) fn local_second(rules: &Rules, second: u64) -> Option<u64> {
        let offset = rules.to_offset(Timestamp::from_second(second.try_into().ok()?).ok()?);
        Some(second.saturating_add_signed(offset.seconds().into()))
    }

    pub(super) fn start_of(rules: &Rules, date: u32) -> Option<u64> {
        let since_1970 = SignedDuration::from_hours(24 * i64::from(date));
        let midnight = civil::date(1970, 1, 1)
            .at(0, 0, 0, 0)
            .checked_add(since_1970);
        // A midnight that is skipped gives the end of the gap, and one that comes twice the first.
        let start = rules.to_timestamp(midnight.ok()?).ok()?;
        start.as_second().try_into().ok()
    }
}

#[cfg(not(feature = "time-zones"))]
mod rules {
    use crate::Error;

    pub(super) enum Rules {}

    pub(super) fn find(text: &str) -> Result<&'static Rules, Error> {
        Err(Error::invalid(format!(
            "the time zone {text:?} needs ringlimit's feature `time-zones`"
        )))
    }

    pub(super) fn name(rules: &Rules) -> &str {
        match *rules {}
    }

    pub(super) fn local_second(rules: &Rules, _: u64) -> Option<u64> {
        match *rules {}
    }

    pub(super) fn start_of(rules: &Rules, _: u32) -> Option<u64> {
        match *rules {}
    }
}
