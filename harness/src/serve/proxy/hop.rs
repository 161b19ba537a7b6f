//! The headers that a proxy takes off and puts on.

use crate::serve::headers::{ACCOUNT, TICKET, remove_where, resembles};
use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{
        CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING,
        UPGRADE,
    },
};
use std::{
    io::Write,
    net::{IpAddr, Ipv4Addr},
};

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
    static KEPT: [HeaderName; 6] = [
        HOST,
        CONTENT_TYPE,
        CONTENT_ENCODING,
        CONTENT_LENGTH,
        TRANSFER_ENCODING,
        FORWARDED_FOR,
    ];
    // A message has few headers, and comparing their names is cheaper than hashing ours.
    let (mut has_others, mut has_connection, mut is_chunked) = (false, false, false);
    for (name, value) in &*headers {
        match name.as_str() {
            "connection" => {
                has_connection = true;
                has_others |= !value.as_bytes().eq_ignore_ascii_case(b"keep-alive");
            }
            "transfer-encoding" => is_chunked = true,
            name => has_others |= is_hop_by_hop(name),
        }
    }
    if has_others {
        let named = items(headers, CONNECTION).filter_map(|name| HeaderName::from_bytes(name).ok());
        let always = headers.keys().filter(|name| is_hop_by_hop(name.as_str()));
        let names = named
            .filter(|name| !KEPT.contains(name))
            .chain(always.cloned());
        for name in Vec::from_iter(names) {
            headers.remove(name);
        }
    }
    if has_connection {
        headers.remove(CONNECTION);
    }
    if is_chunked {
        headers.remove(CONTENT_LENGTH);
    }
}

fn is_hop_by_hop(name: &str) -> bool {
    matches!(
        name,
        "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "upgrade"
            // An upstream that echoes it must not give it to the client.
            | "x-ratelimit-ticket"
    )
}

pub(super) fn set_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

/// Takes off `X-Account-Id` and `X-RateLimit-Ticket`, and whatever a back end would mistake for them
/// or for `X-Forwarded-For`.
pub(super) fn remove_forgeries(headers: &mut HeaderMap) {
    remove_where(headers, |name| {
        resembles(name, &ACCOUNT)
            || resembles(name, &TICKET)
            || (resembles(name, &FORWARDED_FOR) && name != FORWARDED_FOR)
    });
}

pub(super) fn append_peer(headers: &mut HeaderMap, peer: IpAddr) {
    let mut hops = Vec::with_capacity(64);
    for line in headers
        .get_all(FORWARDED_FOR)
        .iter()
        .filter(|line| !line.is_empty())
    {
        hops.extend_from_slice(line.as_bytes());
        hops.extend_from_slice(b", ");
    }
    match peer.to_canonical() {
        IpAddr::V4(peer) => push_dotted(&mut hops, peer),
        peer => write!(hops, "{peer}").expect("a vector grows"),
    }
    let joined = HeaderValue::from_bytes(&hops);
    headers.insert(FORWARDED_FOR, joined.expect("joined from valid values"));
}

/// As `Display` does, at a tenth of its cost.
fn push_dotted(text: &mut Vec<u8>, address: Ipv4Addr) {
    for octet in address.octets() {
        let digits = [
            b'0' + octet / 100,
            b'0' + octet / 10 % 10,
            b'0' + octet % 10,
            b'.',
        ];
        text.extend_from_slice(&digits[usize::from(octet < 100) + usize::from(octet < 10)..]);
    }
    text.pop();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_is_spelled_as_usual() {
        for octet in 0..=255 {
            let (mut headers, peer) = (HeaderMap::new(), IpAddr::from([octet, 0, !octet, octet]));
            append_peer(&mut headers, peer);
            assert_eq!(headers[FORWARDED_FOR], peer.to_string());
        }
    }
}
