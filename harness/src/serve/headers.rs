//! The headers that say whose request it is, and for which host.

use super::answer::Failure;
use http::{
    HeaderMap, HeaderName, HeaderValue, Version, header::HOST, request::Parts, uri::Authority,
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use ringlimit::http::Admission;
use std::borrow::Cow;

pub(super) const ACCOUNT: HeaderName = HeaderName::from_static("x-account-id");
pub(super) const TICKET: HeaderName = HeaderName::from_static("x-ratelimit-ticket");

/// Percent-encoded, so that every name arrives whole and no two arrive alike.
pub(super) fn set_account(headers: &mut HeaderMap, account: &str) {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
    let encoded = HeaderValue::from_str(&Cow::from(utf8_percent_encode(account, ESCAPED)));
    headers.insert(ACCOUNT, encoded.expect("visible ASCII"));
}

pub(super) fn set_ticket(headers: &mut HeaderMap, admission: Option<&Admission>) {
    if let Some(ticket) = admission.and_then(Admission::ticket) {
        headers.insert(TICKET, ticket.try_into().expect("a ticket is base64"));
    }
}

/// CGI and its heirs read `X_Account_Id` and `X.Account.Id` as `X-Account-Id`.
pub(super) fn resembles(name: &HeaderName, other: &HeaderName) -> bool {
    let (name, other) = (name.as_str().as_bytes(), other.as_str().as_bytes());
    let is_alike = |(one, two): (&u8, &u8)| {
        one == two || !(one.is_ascii_alphanumeric() || two.is_ascii_alphanumeric())
    };
    name.len() == other.len() && name.iter().zip(other).all(is_alike)
}

pub(super) fn remove_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    for name in Vec::from_iter(headers.keys().filter(|name| is_unwanted(name)).cloned()) {
        headers.remove(name);
    }
}

/// Leaves at most one valid `Host`. A host in the target replaces it, as RFC 9112 §3.2 and
/// RFC 9113 §8.3.1 say.
pub(super) fn settle_host(head: &mut Parts) -> Result<(), Failure> {
    let is_valid = |host: &Authority| !host.as_str().contains('@');
    let is_valid_line = |line: &HeaderValue| {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-".contains(byte);
        let mut parts = line.as_bytes().splitn(2, |&byte| byte == b':');
        // The usual spelling needs no copy for the parser.
        let is_usual = parts.all(|part| part.iter().all(is_plain));
        is_usual || Authority::try_from(line.as_bytes()).is_ok_and(|host| is_valid(&host))
    };
    let mut lines = head.headers.get_all(HOST).into_iter();
    let fault = match (lines.next(), lines.next(), head.uri.authority()) {
        (_, Some(_), _) => "the request has two Host headers",
        (None, ..) if head.version == Version::HTTP_11 => "the request has no Host header",
        (Some(line), ..) if !is_valid_line(line) => "the Host header is not a host",
        (.., Some(host)) if !is_valid(host) => "the target must not hold a user name or password",
        (.., Some(host)) => {
            let host = host
                .as_str()
                .parse()
                .expect("an authority is visible ASCII");
            head.headers.insert(HOST, host);
            return Ok(());
        }
        (.., None) => return Ok(()),
    };
    Err(Failure::bad_request(fault))
}
