//! A decision as HTTP headers.

use crate::Decision;
use std::fmt;

/// Every header that a decision can carry, for `Access-Control-Expose-Headers`.
///
/// [`Policy::header_names`](crate::Policy::header_names) adds those of named limits, and
/// `http::header_names` gives them all as the `http` crate's type.
pub const HEADER_NAMES: &[&str] = &NAMES;

pub(crate) const NAMES: [&str; 8] = [
    "X-RateLimit-Limit",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
    "X-RateLimit-Tier",
    "X-RateLimit-Source",
    "X-RateLimit-DeniedBy",
    "Retry-After",
    "X-RateLimit-Plan",
];

/// The value of a header. It prints as it goes on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HeaderValue {
    /// A count, a tier or a number of seconds.
    Number(u32),
    /// The name of a source, a layer, a limit or a plan.
    Text(&'static str),
}

impl fmt::Display for HeaderValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HeaderValue::Number(number) => number.fmt(f),
            HeaderValue::Text(text) => text.fmt(f),
        }
    }
}

impl Decision {
    /// The names and values of the headers to send, without allocating.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, HeaderValue)> + use<> {
        NAMES
            .into_iter()
            .zip(self.header_values())
            .filter_map(|(name, value)| Some((name, value?)))
    }

    /// In the order of [`NAMES`].
    #[inline]
    pub(crate) fn header_values(&self) -> [Option<HeaderValue>; 8] {
        use HeaderValue::{Number, Text};
        [
            self.limit().map(Number),
            self.remaining().map(Number),
            self.reset().map(Number),
            self.tier().map(Number),
            self.source().map(|source| Text(source.as_str())),
            self.denied_by_name().map(Text),
            self.retry_after().map(Number),
            self.plan().map(Text),
        ]
    }
}
