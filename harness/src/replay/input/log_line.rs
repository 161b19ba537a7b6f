//! The fields of one line of an access log.

use super::time;
use memchr::{memchr, memchr_iter, memchr2};
use ringlimit::Network;
use std::{
    borrow::Cow,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

/// An address as logs write it: perhaps with a port, brackets or a zone.
pub(super) fn address(text: &str) -> Option<IpAddr> {
    let bare = || {
        text.trim_matches(['[', ']'])
            .split('%')
            .next()?
            .parse()
            .ok()
    };
    let with_port = || text.parse().ok().map(|socket: SocketAddr| socket.ip());
    text.parse().ok().or_else(with_port).or_else(bare)
}

/// Remembers the last minute read, which nearly every line repeats.
#[derive(Default)]
pub(super) struct Times {
    minute: String,
    offset: String,
    start: Option<Duration>,
}

impl Times {
    fn read(&mut self, text: &str) -> Option<Duration> {
        let Some((minute, seconds, offset)) = Times::split(text) else {
            return time::from_date(text).ok();
        };
        if self.minute != minute || self.offset != offset {
            minute.clone_into(&mut self.minute);
            offset.clone_into(&mut self.offset);
            self.start = time::from_date(&[minute, "00", offset].concat()).ok();
        }
        Some(self.start? + Duration::from_secs(seconds))
    }

    /// The usual spelling, such as `04/Mar/2025:09:00:59 +0000`, around its seconds.
    fn split(text: &str) -> Option<(&str, u64, &str)> {
        let (minute, rest) = text.split_at_checked("04/Mar/2025:09:00:".len())?;
        let (seconds, offset) = rest.split_at_checked(2)?;
        let seconds = seconds.parse().ok().filter(|&seconds| seconds < 60)?;
        minute.ends_with(':').then_some((minute, seconds, offset))
    }
}

/// `client ident user [time] "request" status bytes "referrer" "agent" "forwarded for"`
pub(super) struct Line<'a> {
    pub(super) client: &'a str,
    /// `None` if the client is a host name.
    pub(super) peer: Option<IpAddr>,
    pub(super) user: &'a str,
    pub(super) t: Duration,
    query: &'a str,
    /// All after the request.
    rest: &'a str,
}

impl<'a> Line<'a> {
    /// `None` if it lacks a client or a time.
    pub(super) fn parse(text: &'a str, times: &mut Times) -> Option<Line<'a>> {
        // A user's name can hold brackets, so the first pair need not be the time.
        let mut brackets = memchr_iter(b'[', text.as_bytes()).take(8);
        let (head, t, mut rest) = brackets.find_map(|at| {
            let (time, rest) = split(&text[at + 1..], b']')?;
            Some((text[..at].trim_ascii_end(), times.read(time)?, rest))
        })?;

        // Rotating a log by truncation leaves NULs before its first line.
        let head = head.trim_start_matches('\0');
        let (mut client, after) = split(head, b' ').unwrap_or((head, ""));
        let (ident, mut user) = split(after, b' ').unwrap_or((after, "-"));
        // A virtual host, or what syslog adds, may stand before the client.
        let mut last_words = head.rsplit(' ');
        if ident != "-"
            && let (Some(last), Some(third_last)) = (last_words.next(), last_words.nth(1))
            && address(third_last).is_some()
        {
            (client, user) = (third_last, last);
        }
        let peer = address(client);
        if peer.is_none() && !is_host_name(client) {
            return None;
        }

        let request = next_quoted(&mut rest).unwrap_or_default();
        let (_, query) = split(request, b'?').unwrap_or_default();
        let query = &query[..memchr2(b' ', b'#', query.as_bytes()).unwrap_or(query.len())];
        Some(Line {
            client,
            peer,
            user,
            t,
            query,
            rest,
        })
    }

    /// The first parameter of this name that has a value. Names match as they do in `serve`.
    pub(super) fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        // Decoding is slow, so it is spared the pairs that plainly have another name.
        let may_match = |pair: &&[u8]| {
            let plain = pair
                .iter()
                .position(|byte| matches!(byte, b'=' | b'%' | b'+'));
            plain.is_some_and(|end| pair[end] != b'=' || end == name.len())
        };
        let pairs = self
            .query
            .as_bytes()
            .split(|&byte| byte == b'&')
            .filter(may_match);
        pairs
            .flat_map(form_urlencoded::parse)
            .find(|(found, value)| {
                found.trim_ascii().eq_ignore_ascii_case(name) && !value.is_empty()
            })
            .map(|(_, value)| value)
    }

    /// The first hop from the right that is not trusted. `None` for a host name.
    pub(super) fn address(&self, proxies: &[Network]) -> Option<IpAddr> {
        let trusted = |hop| proxies.iter().any(|range| range.contains(hop));
        let (mut client, mut rest) = (self.peer?, self.rest);
        if trusted(client) {
            let forwarded = std::iter::from_fn(|| next_quoted(&mut rest)).nth(2);
            let hops = forwarded
                .unwrap_or_default()
                .rsplit(',')
                .map(str::trim_ascii);
            for hop in hops.filter(|hop| !hop.is_empty()).map_while(address) {
                client = hop;
                if !trusted(hop) {
                    break;
                }
            }
        }
        Some(client)
    }
}

/// `str::split_once` for an ASCII byte, several times as fast.
fn split(text: &str, byte: u8) -> Option<(&str, &str)> {
    memchr(byte, text.as_bytes()).map(|at| (&text[..at], &text[at + 1..]))
}

fn is_host_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte);
    text.starts_with(char::is_alphanumeric) && text.bytes().all(allowed)
}

/// Takes the next quoted field, still escaped. It may be cut short.
fn next_quoted<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (_, field) = split(rest, b'"')?;
    let backslashes = |at: usize| {
        field[..at]
            .bytes()
            .rev()
            .take_while(|&byte| byte == b'\\')
            .count()
    };
    let end = memchr_iter(b'"', field.as_bytes()).find(|&at| backslashes(at).is_multiple_of(2));
    *rest = end.map_or("", |end| &field[end + 1..]);
    Some(&field[..end.unwrap_or(field.len())])
}
