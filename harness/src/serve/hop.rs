//! The headers that a proxy takes off and puts on.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{
        CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, PROXY_AUTHENTICATE,
        PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE,
    },
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use std::net::IpAddr;

const ACCOUNT: HeaderName = HeaderName::from_static("x-account-id");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The items of a header that is a list, over all its lines.
fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
}

pub(super) fn lists(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    items(headers, name).any(|found| found.eq_ignore_ascii_case(item.as_bytes()))
}

/// Takes off what describes one connection. `Transfer-Encoding` stays, as hyper frames by it.
pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // The upstream must read a body as the limiter has read it.
    let kept = [
        HOST,
        CONTENT_TYPE,
        CONTENT_ENCODING,
        CONTENT_LENGTH,
        TRANSFER_ENCODING,
        FORWARDED_FOR,
    ];
    let named: Vec<HeaderName> = items(headers, CONNECTION)
        .filter_map(|name| HeaderName::from_bytes(name).ok())
        .filter(|name| !kept.contains(name))
        .collect();
    let always = [
        CONNECTION,
        HeaderName::from_static("keep-alive"),
        HeaderName::from_static("proxy-connection"),
        PROXY_AUTHENTICATE,
        PROXY_AUTHORIZATION,
        TE,
        UPGRADE,
    ];
    for name in named.into_iter().chain(always) {
        headers.remove(name);
    }
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
}

pub(super) fn set_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

/// Takes off `X-Account-Id`, and whatever CGI and its heirs would mistake for it or for
/// `X-Forwarded-For`: they read `X_Account_Id` and `X.Account.Id` alike.
pub(super) fn remove_forgeries(headers: &mut HeaderMap) {
    let resembles = |name: &HeaderName, ours: &HeaderName| {
        let dashed = |byte: u8| {
            if byte.is_ascii_alphanumeric() {
                byte
            } else {
                b'-'
            }
        };
        name.as_str().bytes().map(dashed).eq(ours.as_str().bytes())
    };
    let is_forged = |name: &&HeaderName| {
        resembles(name, &ACCOUNT) || (**name != FORWARDED_FOR && resembles(name, &FORWARDED_FOR))
    };
    let forged: Vec<HeaderName> = headers.keys().filter(is_forged).cloned().collect();
    for name in forged {
        headers.remove(name);
    }
}

pub(super) fn append_peer(headers: &mut HeaderMap, peer: IpAddr) {
    let peer = peer.to_canonical().to_string();
    let lines = headers.get_all(FORWARDED_FOR).into_iter();
    let hops = lines.map(HeaderValue::as_bytes);
    let hops: Vec<_> = (hops
        .filter(|line| !line.is_empty())
        .chain([peer.as_bytes()]))
    .collect();
    let joined = HeaderValue::from_bytes(&hops.join(&b", "[..]));
    headers.insert(FORWARDED_FOR, joined.expect("joined from valid values"));
}

/// Percent-encoded, so that every name arrives whole and no two arrive alike.
pub(super) fn set_account(headers: &mut HeaderMap, account: &str) {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
    let encoded = HeaderValue::try_from(utf8_percent_encode(account, ESCAPED).to_string());
    headers.insert(ACCOUNT, encoded.expect("visible ASCII"));
}
