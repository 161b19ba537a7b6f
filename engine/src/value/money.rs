//! Exact amounts of money.

use crate::Error;
use std::{fmt, str::FromStr};

const DECIMALS: usize = 8;
const UNITS_PER_DOLLAR: u64 = 10u64.pow(DECIMALS as u32);

/// An amount that is exact to 8 decimals and never negative.
///
/// ```
/// use ringlimit::Money;
///
/// assert_eq!("12.5".parse::<Money>()?.to_string(), "12.50000000");
/// assert!("0.000000001".parse::<Money>().is_err());
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Money(pub(crate) u64);

impl Money {
    /// No money.
    pub const ZERO: Money = Money(0);
    /// The largest amount, 92,233,720,368.54775807: its units fit a database's signed integer.
    pub const MAX: Money = Money(i64::MAX as u64);

    /// The amount of this many hundred-millionths, or `None` above [`Money::MAX`].
    pub const fn from_units(units: u64) -> Option<Money> {
        if units <= Self::MAX.0 {
            Some(Money(units))
        } else {
            None
        }
    }

    /// The amount in hundred-millionths.
    pub const fn units(self) -> u64 {
        self.0
    }

    pub(crate) const fn dollars(dollars: u32) -> Money {
        Money(dollars as u64 * UNITS_PER_DOLLAR)
    }

    /// This total after a delivery.
    pub(crate) fn plus(self, delivery: Money) -> Result<Money, Error> {
        Money::from_units(self.0 + delivery.0).ok_or_else(|| {
            Error::conflict(format!(
                "a delivery of {delivery} would take the total of {self} above {}",
                Money::MAX
            ))
        })
    }

    /// This total after a refund.
    pub(crate) fn minus(self, refund: Money) -> Result<Money, Error> {
        self.0.checked_sub(refund.0).map(Money).ok_or_else(|| {
            Error::conflict(format!("a refund of {refund} is above the total of {self}"))
        })
    }
}

impl FromStr for Money {
    type Err = Error;

    /// Reads digits with at most one decimal point, such as `10`, `10.5` or `.25`.
    fn from_str(text: &str) -> Result<Money, Error> {
        let refuse = |cause: &str| {
            let shown: String = text.chars().take(40).collect();
            Error::invalid(format!("the amount {shown:?} {cause}"))
        };
        if text.starts_with('-') {
            return Err(refuse("is negative"));
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
            return Err(refuse("is not a plain decimal number such as 1250.50"));
        }
        let Some(padding) = DECIMALS.checked_sub(fraction.len()) else {
            return Err(refuse("has more than 8 decimals"));
        };
        digits()
            .chain(std::iter::repeat_n(b'0', padding))
            .try_fold(0u64, |units, digit| {
                units.checked_mul(10)?.checked_add(u64::from(digit - b'0'))
            })
            .and_then(Money::from_units)
            .ok_or_else(|| refuse(&format!("is above the maximum of {}", Money::MAX)))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{:0DECIMALS$}",
            self.0 / UNITS_PER_DOLLAR,
            self.0 % UNITS_PER_DOLLAR
        )
    }
}

impl fmt::Debug for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
