//! A limit's times, as a policy spells them.

use super::fault::{Fault, ensure};
use crate::{Kind, value::period::Period};
use std::time::Duration;

pub(super) const FOR_A_WINDOW: &str = "give whole seconds up to 60 or whole minutes up to 31 days, such \
                                       as \"10s\", \"15m\", \"1h\" or \"30d\"";
pub(super) const FOR_THE_OTHERS: &str = "give a whole number with ms, s, m, h or d, from 1 ms to 366 \
                                         days, such as \"250ms\" or \"10s\"";
/// In milliseconds.
#[cfg(feature = "toml")]
const UNITS: [(&str, u64); 5] = [
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1000),
    ("ms", 1),
];

/// Refuses a time that a policy file could not give for this kind.
pub(super) fn check(kind: Kind) -> Result<(), Fault> {
    let is_whole = |time: Duration| time.subsec_nanos().is_multiple_of(1_000_000);
    let (field, time, is_right, right) = match kind {
        Kind::Rolling { per } => ("per", per, Period::new(per).is_ok(), FOR_A_WINDOW),
        Kind::Bucket { per, .. } => ("per", per, is_whole(per), FOR_THE_OTHERS),
        Kind::InFlight { max_hold: Some(it) } => ("max_hold", it, is_whole(it), FOR_THE_OTHERS),
        _ => return Ok(()),
    };
    ensure(is_right, field, || {
        format!("{time:?} is no period; {right}")
    })
}

#[cfg(feature = "toml")]
pub(super) fn parse(text: &str) -> Option<Duration> {
    UNITS.iter().find_map(|&(unit, millis)| {
        let count = text.strip_suffix(unit)?;
        let is_plain = count.bytes().all(|byte| byte.is_ascii_digit());
        let count: u64 = count.parse().ok().filter(|_| is_plain)?;
        count.checked_mul(millis).map(Duration::from_millis)
    })
}

/// In the largest unit that divides it.
#[cfg(feature = "toml")]
pub(super) fn spell(time: Duration) -> String {
    let millis = time.as_millis() as u64;
    let divides = |(_, size): &(&str, u64)| millis.is_multiple_of(*size);
    let (unit, size) = UNITS.into_iter().find(divides).unwrap_or(("ms", 1));
    format!("{}{unit}", millis / size)
}
