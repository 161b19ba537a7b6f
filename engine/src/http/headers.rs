//! A decision's headers, in the types of the `http` crate.

use crate::{
    Decision, HeaderStyle, HeaderValue as Value, Policy, Report,
    value::{
        name::{Name, NameMap},
        style::Styles,
    },
};
use http::{HeaderMap, HeaderName, HeaderValue};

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

/// `None` from 10,000 up.
#[inline]
pub(super) fn short_numeral(number: u64) -> Option<&'static str> {
    let digits = match number {
        0..10 => 1,
        10..100 => 2,
        100..1000 => 3,
        1000..10_000 => 4,
        _ => return None,
    };
    let end = (number as usize + 1) * 4;
    NUMERALS.get(end - digits..end)
}

#[inline]
pub(super) fn numeral(number: u64) -> HeaderValue {
    short_numeral(number).map_or_else(|| long_numeral(number), HeaderValue::from_static)
}

/// Allocates once, where `HeaderValue::from` does twice.
fn long_numeral(number: u64) -> HeaderValue {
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

#[inline(never)]
fn set(headers: &mut HeaderMap, name: HeaderName, value: Value) {
    let value = match value {
        Value::Number(number) => numeral(number),
        Value::Text(text) => HeaderValue::from_static(text),
        Value::List(list) => HeaderValue::try_from(list).expect("names and numbers are valid"),
    };
    // Only a map with tens of thousands of names is full, and that is no cause to panic.
    let _ = headers.try_insert(name, value);
}

#[cold]
fn set_all(headers: &mut HeaderMap, all: impl Iterator<Item = (&'static str, Value)>) {
    all.for_each(|(name, value)| set(headers, header_name(name), value));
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
        if self.standing().is_some() {
            // A map that has to grow does so more cheaply before the five than among them.
            let _ = headers.try_reserve(5);
        }
        let [
            limit,
            remaining,
            reset,
            tier,
            source,
            denied_by,
            retry_after,
            plan,
        ] = self.header_values();
        // Spelled out, so that each name is checked at compile time and made only if it is sent.
        macro_rules! set_each {
            ($($name:literal: $value:ident),*) => {$(
                if let Some(value) = $value {
                    set(headers, const { HeaderName::from_static($name) }, value);
                }
            )*};
        }
        set_each!(
            "x-ratelimit-limit": limit, "x-ratelimit-remaining": remaining,
            "x-ratelimit-reset": reset, "x-ratelimit-tier": tier, "x-ratelimit-source": source,
            "x-ratelimit-deniedby": denied_by, "retry-after": retry_after, "x-ratelimit-plan": plan
        );
        if self.styles() != Styles::default() {
            set_all(headers, self.other_headers(self.member()));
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

    /// Those that have a limit's name in theirs, and so replace none of another layer's.
    #[inline]
    pub(super) fn write_limit_headers(&self, headers: &mut HeaderMap) {
        for (limit, figures) in self.own_headers() {
            for (name, figure) in own_names(limit).iter().zip(figures) {
                set(headers, name.clone(), Value::Number(figure));
            }
        }
    }

    /// What the report has beside its decision.
    #[inline]
    pub(super) fn write_own_headers(&self, headers: &mut HeaderMap) {
        self.write_limit_headers(headers);
        // Their lists replace those of the decision alone.
        if self.decision().styles().has(HeaderStyle::Ietf) && self.limits().len() > 0 {
            set_all(headers, self.other_headers());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_gets_every_header_of_a_decision() {
        let policy = Policy::builder().plan(crate::Plan::new("closed").rpm(1));
        let limiter = crate::Limiter::new(policy.build().unwrap());
        let acme = limiter.account("acme");
        acme.set_plan(Some("closed")).unwrap();
        let [_, refusal] = [(); 2].map(|()| limiter.check(None, None, || Some(&acme)));
        let mut map = HeaderMap::new();
        refusal.write_headers(&mut map);
        assert_eq!(
            Vec::from_iter(map.keys().cloned()),
            header_names(&limiter.policy())
        );
        for (name, value) in refusal.headers() {
            assert_eq!(map[name], value.to_string());
        }
    }

    #[test]
    fn numerals_are_decimal() {
        for number in (0..20_001).chain([crate::MAX_QUOTA, u64::MAX]) {
            assert_eq!(numeral(number), number.to_string());
        }
    }
}
