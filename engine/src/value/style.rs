//! The families of headers that a policy can ask for.

use crate::Error;
use std::str::FromStr;

/// A family of response headers. `Retry-After` is sent with any, and with none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HeaderStyle {
    /// `X-RateLimit-Limit` and its kin. This is the default.
    XRateLimit,
    /// `RateLimit` and `RateLimit-Policy`, as the IETF drafts them.
    Ietf,
    /// `retry-after-ms` and `x-should-retry`, which the SDKs of model providers obey.
    Sdk,
}

impl HeaderStyle {
    const ALL: [HeaderStyle; 3] = [HeaderStyle::XRateLimit, HeaderStyle::Ietf, HeaderStyle::Sdk];

    /// The spelling in a policy file: `x-ratelimit`, `ietf` or `sdk`.
    pub const fn as_str(self) -> &'static str {
        match self {
            HeaderStyle::XRateLimit => "x-ratelimit",
            HeaderStyle::Ietf => "ietf",
            HeaderStyle::Sdk => "sdk",
        }
    }
}

impl FromStr for HeaderStyle {
    type Err = Error;

    fn from_str(text: &str) -> Result<HeaderStyle, Error> {
        let is_it = |style: &HeaderStyle| style.as_str().eq_ignore_ascii_case(text.trim());
        HeaderStyle::ALL.into_iter().find(is_it).ok_or_else(|| {
            let known = HeaderStyle::ALL.map(HeaderStyle::as_str);
            Error::invalid(format!(
                "{text:?} is no style of header; choose from {known:?}"
            ))
        })
    }
}

/// A bit for each style, which is set where it differs from the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Styles(pub(super) u8);

const DEFAULT: u8 = 1 << HeaderStyle::XRateLimit as u8;

impl Styles {
    #[inline]
    pub(crate) fn has(self, style: HeaderStyle) -> bool {
        (self.0 ^ DEFAULT) >> style as u8 & 1 == 1
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = HeaderStyle> {
        HeaderStyle::ALL.into_iter().filter(move |&it| self.has(it))
    }
}

impl FromIterator<HeaderStyle> for Styles {
    fn from_iter<I: IntoIterator<Item = HeaderStyle>>(styles: I) -> Styles {
        Styles(styles.into_iter().fold(0, |bits, it| bits | 1 << it as u8) ^ DEFAULT)
    }
}
