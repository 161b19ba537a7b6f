//! Requests that need no key, and meet the IP layer only.

use super::params::API_KEY;
use http::{
    Method,
    header::{ACCESS_CONTROL_REQUEST_METHOD, AUTHORIZATION, ORIGIN},
    request::Parts,
};
use percent_encoding::percent_decode;

/// How often a chain of proxies and frameworks might decode one path.
const DECODINGS: usize = 3;

/// A browser's preflight has neither a body nor credentials, so a request with them cannot
/// dress up as one.
#[inline]
pub(super) fn is_preflight(head: &Parts, has_body: bool) -> bool {
    let has = |name| head.headers.contains_key(name);
    head.method == Method::OPTIONS
        && !has_body
        && has(ORIGIN)
        && has(ACCESS_CONTROL_REQUEST_METHOD)
        && !has(AUTHORIZATION)
        && !has(API_KEY)
}

/// A prefix matches whole segments: `/docs` covers `/docs/a`, and not `/docs-admin`.
#[inline]
pub(super) fn is_public(prefixes: &[String], path: &str) -> bool {
    let covers = |prefix: &String| {
        path.strip_prefix(prefix.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || prefix.ends_with('/'))
    };
    prefixes.iter().any(covers) && !may_have_dot_segment(path)
}

/// Back ends differ in what they resolve: `%2e%2e`, `..%2f`, `..\` and `..;x` each climb in some.
fn may_have_dot_segment(path: &str) -> bool {
    let mut path = path.as_bytes().to_vec();
    for _ in 0..=DECODINGS {
        let decoded: Vec<u8> = percent_decode(&path).collect();
        if decoded == path {
            return path.split(|byte| b"/\\".contains(byte)).any(is_dots);
        }
        path = decoded;
    }
    true
}

fn is_dots(segment: &[u8]) -> bool {
    let name = segment.iter().take_while(|byte| !b";?#\0".contains(byte));
    let mut visible = name.filter(|&&byte| byte > b' ').peekable();
    visible.peek().is_some() && visible.all(|&byte| byte == b'.')
}
