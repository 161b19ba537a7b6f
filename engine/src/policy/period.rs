//! A limit's period, as a policy spells it.

use crate::value::period::Period;
use std::time::Duration;

const RIGHT: &str = "give whole seconds up to 60 or whole minutes up to 31 days, such as \"10s\", \
                     \"15m\", \"1h\" or \"30d\"";
#[cfg(feature = "toml")]
const UNITS: [(char, u64); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];

pub(super) fn check(period: Duration) -> Result<Period, String> {
    Period::new(period).map_err(|_| format!("{period:?} is no period; {RIGHT}"))
}

#[cfg(feature = "toml")]
pub(super) fn parse(text: &str) -> Result<Duration, String> {
    let in_unit = |&(unit, seconds): &(char, u64)| {
        let count = text.strip_suffix(unit)?;
        let is_plain = count.bytes().all(|byte| byte.is_ascii_digit());
        let count: u64 = count.parse().ok().filter(|_| is_plain)?;
        count.checked_mul(seconds).map(Duration::from_secs)
    };
    (UNITS.iter().find_map(in_unit))
        .filter(|&period| check(period).is_ok())
        .ok_or_else(|| format!("{text:?} is no period; {RIGHT}"))
}

/// In the largest unit that divides it.
#[cfg(feature = "toml")]
pub(super) fn spell(period: Duration) -> String {
    let seconds = period.as_secs();
    let divides = |(_, size): &(char, u64)| seconds.is_multiple_of(*size);
    let (unit, size) = UNITS.into_iter().find(divides).unwrap_or(('s', 1));
    format!("{}{unit}", seconds / size)
}
