//! The checks that let a command fail a build.

use crate::text::{grouped, percent};
use std::{error::Error, fmt, str::FromStr};

/// The checks that failed, each with its reason. As an error, it ends a command with status 1.
#[derive(Debug, Default)]
pub struct Failures(pub Vec<String>);

impl Failures {
    /// Checks a `--max-` flag, if it was given. `what` follows the count, as in `3 were refused`.
    pub fn at_most(
        &mut self,
        flag: &str,
        most: Option<&Threshold>,
        (count, of): (u64, u64),
        what: &str,
    ) {
        if let Some(most) = most.filter(|most| count > most.rounded_down(of)) {
            self.0.push(format!(
                "{flag} {most} failed by {}: {} of {} ({}) {what}",
                grouped(count - most.rounded_down(of)),
                grouped(count),
                grouped(of),
                percent(count, of),
            ));
        }
    }

    pub fn into_result(self) -> anyhow::Result<()> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(self.into())
        }
    }
}

impl fmt::Display for Failures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("; "))
    }
}

impl Error for Failures {}

/// `N` or `N%`.
#[derive(Clone, Debug)]
pub enum Threshold {
    Count(u64),
    Share(Share),
}

impl Threshold {
    fn rounded_down(&self, of: u64) -> u64 {
        match self {
            Threshold::Count(count) => *count,
            Threshold::Share(share) => (share.times(of) / WHOLE) as u64,
        }
    }

    /// For a count over a longer time than the traffic's, which makes the same share as
    /// `scaled_down` of the traffic's requests.
    pub fn is_passed_by_projected(&self, count: u64, scaled_down: f64, of: u64) -> bool {
        match self {
            Threshold::Count(most) => count > *most,
            Threshold::Share(share) => scaled_down > share.times(of) as f64 / WHOLE as f64,
        }
    }
}

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = match text.ends_with('%') {
            true => text.parse().ok().map(Threshold::Share),
            false => text.parse().ok().map(Threshold::Count),
        };
        read.ok_or("give a whole number such as 100, or a share from 0% to 100% such as 0.5%")
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Threshold::Count(count) => count.fmt(f),
            Threshold::Share(share) => share.fmt(f),
        }
    }
}

/// `N%`, held exactly, so that 29 of 100 are not more than 29%.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    billionths_of_a_percent: u64,
}

const WHOLE: u128 = 100_000_000_000;

impl Share {
    fn times(self, of: u64) -> u128 {
        u128::from(self.billionths_of_a_percent) * u128::from(of)
    }

    /// The least count that reaches this share.
    #[cfg(feature = "server")]
    pub fn rounded_up(self, of: u64) -> u64 {
        self.times(of).div_ceil(WHOLE) as u64
    }
}

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percent = text
            .strip_suffix('%')
            .and_then(|number| number.trim().parse::<f64>().ok());
        let share = |percent: f64| Share {
            billionths_of_a_percent: (percent * 1e9).round() as u64,
        };
        (percent
            .filter(|percent| (0.0..=100.0).contains(percent))
            .map(share))
        .ok_or("give a share from 0% to 100%, such as 99.5%")
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.billionths_of_a_percent as f64 / 1e9)
    }
}
