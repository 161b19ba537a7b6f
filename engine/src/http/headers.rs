//! A decision's headers, in the types of the `http` crate.

use crate::{
    Decision, HeaderValue as Value, Policy, Report,
    value::name::{Name, NameMap},
};
use http::{HeaderMap, HeaderName, HeaderValue, header::RETRY_AFTER};

/// [`crate::HEADER_NAMES`], in the lower case that `http` wants.
#[allow(
    clippy::declare_interior_mutable_const,
    reason = "a copy costs less than a clone"
)]
const NAMES: [HeaderName; 8] = [
    HeaderName::from_static("x-ratelimit-limit"),
    HeaderName::from_static("x-ratelimit-remaining"),
    HeaderName::from_static("x-ratelimit-reset"),
    HeaderName::from_static("x-ratelimit-tier"),
    HeaderName::from_static("x-ratelimit-source"),
    HeaderName::from_static("x-ratelimit-deniedby"),
    RETRY_AFTER,
    HeaderName::from_static("x-ratelimit-plan"),
];

/// `000000010002…9999`, so that the usual numbers need no allocation.
static NUMERALS: &str = {
    static DIGITS: [u8; 40_000] = {
        let mut digits = [0; 40_000];
        let mut at = 0;
        while at < digits.len() {
            digits[at] = b'0' + (at / 4 / [1000, 100, 10, 1][at % 4] % 10) as u8;
            at += 1;
        }
        digits
    };
    match str::from_utf8(&DIGITS) {
        Ok(text) => text,
        Err(_) => unreachable!(),
    }
};

#[inline]
pub(super) fn numeral(number: u32) -> HeaderValue {
    let end = (number as usize).saturating_add(1).saturating_mul(4);
    let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
    (NUMERALS.get(end - digits..end)).map_or_else(|| long_numeral(number), HeaderValue::from_static)
}

/// Allocates once, where `HeaderValue::from` does twice.
fn long_numeral(number: u32) -> HeaderValue {
    HeaderValue::from_str(itoa::Buffer::new().format(number)).expect("digits are valid")
}

/// [`Policy::header_names`] as the `http` crate's type, for a CORS layer to expose.
///
/// ```
/// let names: Vec<http::HeaderName> = ringlimit::http::header_names(&ringlimit::Policy::default());
/// assert_eq!(names[0], "x-ratelimit-limit");
/// ```
pub fn header_names(policy: &Policy) -> Vec<HeaderName> {
    policy.header_names().into_iter().map(header_name).collect()
}

fn header_name(name: &str) -> HeaderName {
    HeaderName::try_from(name).expect("a limit's name has only letters, digits, _ and -")
}

/// Static, so that a copy touches no shared count.
fn own_names(limit: Name) -> &'static [HeaderName; 3] {
    static OWN: NameMap<[HeaderName; 3]> = NameMap::new();
    let lasting = |name: &str| HeaderName::from_static(name.to_ascii_lowercase().leak());
    OWN.get_or_insert(limit, || limit.headers().map(lasting))
}

#[inline]
fn set(headers: &mut HeaderMap, name: HeaderName, value: HeaderValue) {
    // Only a map with tens of thousands of names is full, and that is no cause to panic.
    let _ = headers.try_insert(name, value);
}

impl Decision {
    /// Sets [`headers`](Self::headers) in a response's map.
    ///
    /// ```
    /// let decision = ringlimit::Limiter::default().check_ip(std::net::IpAddr::from([203, 0, 113, 7]));
    /// let mut response = http::Response::new(());
    /// decision.write_headers(response.headers_mut());
    /// assert_eq!(response.headers()["X-RateLimit-Remaining"], "19999");
    /// ```
    #[inline]
    pub fn write_headers(&self, headers: &mut HeaderMap) {
        for (name, value) in NAMES.into_iter().zip(self.header_values()) {
            match value {
                Some(Value::Number(number)) => set(headers, name, numeral(number)),
                Some(Value::Text(text)) => set(headers, name, HeaderValue::from_static(text)),
                None => {}
            }
        }
    }
}

impl Report {
    /// Sets [`headers`](Self::headers) in a response's map.
    #[inline]
    pub fn write_headers(&self, headers: &mut HeaderMap) {
        self.decision().write_headers(headers);
        self.write_own_headers(headers);
    }

    #[inline]
    pub(super) fn write_own_headers(&self, headers: &mut HeaderMap) {
        for (limit, figures) in self.own_headers() {
            for (name, figure) in own_names(limit).iter().zip(figures) {
                set(headers, name.clone(), numeral(figure));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_a_decision() {
        for (ours, theirs) in NAMES.into_iter().zip(crate::HEADER_NAMES) {
            assert_eq!(ours.as_str(), theirs.to_ascii_lowercase());
        }
    }

    #[test]
    fn numerals_are_decimal() {
        for number in (0..20_001).chain([crate::MAX_LIMIT, u32::MAX]) {
            assert_eq!(numeral(number), number.to_string());
        }
    }
}
