//! Common and Combined Log Format:
//! `client ident user [time] "request" status bytes "referrer" "agent" "forwarded for"`.
//!
//! It has a reader of its own because it is read more loosely than a description could say: any
//! line with a client and a time is a request, and some words may stand before the client.

use super::{
    escapes::unescape,
    line::{Line, Split, Splitter, Take, quotes, split},
};
use crate::replay::input::{
    Reader,
    client::{Client, Proxies, address, is_host_name},
    fields::Field,
    time::Times,
};
use anyhow::Result;
use memchr::memchr_iter;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// The most words that may stand before the time.
const MAX_WORDS: usize = 64;
/// A server listens below this port, and a client connects from above it.
const CLIENT_PORTS: u16 = 10_000;
const WEB_PORTS: [u16; 10] = [80, 81, 443, 3000, 8000, 8008, 8080, 8081, 8443, 8888];

pub(super) struct Combined<'r> {
    reader: &'r Reader<'r>,
    times: Times,
    /// The fields that `--field` takes from the user.
    from_user: Vec<&'r Field>,
}

impl<'r> Combined<'r> {
    pub(super) fn new(reader: &'r Reader<'r>) -> Self {
        let is_user = |field: &&Field| field.chosen() == Some("remote_user");
        Combined {
            reader,
            times: Times::default(),
            from_user: reader.fields.iter().filter(is_user).collect(),
        }
    }

    fn line(&mut self, text: &str, take: Take<'_, 'r>) -> Option<Result<()>> {
        // A user's name can hold brackets, so the first pair need not be the time.
        let mut brackets = memchr_iter(b'[', text.as_bytes()).take(8);
        let (head, t, mut rest) = brackets.find_map(|at| {
            let (time, rest) = split(&text[at + 1..], b']')?;
            Some((text[..at].trim_ascii_end(), self.times.date(time)?, rest))
        })?;

        let proxies = self.reader.proxies();
        let (first, after) = split(head, b' ').unwrap_or((head, ""));
        let usual = after.strip_prefix("- ");
        let (peer, user, spelled) = match usual.map(|user| (first.parse(), user)) {
            Some((Ok(v4), user)) => (Client::Address(IpAddr::V4(v4)), user, Some(first)),
            _ => {
                let found = usual.and_then(|user| Some((Client::Address(address(first)?), user)));
                let (peer, user) = found.or_else(|| unusual_head(head, rest, proxies))?;
                (peer, user, None)
            }
        };
        let request = next_quoted(&mut rest).unwrap_or_default();
        let mut line = Line::new(t, peer);
        line.spelled_client = spelled;
        if let Client::Address(peer) = peer
            && !proxies.trusted.is_empty()
        {
            let forwarded = || std::iter::from_fn(|| next_quoted(&mut rest)).nth(2);
            line.client = Client::Address(proxies.behind(peer, forwarded));
            line.spelled_client = spelled.filter(|_| line.client == Client::Address(peer));
        }
        line.user = (!matches!(user, "" | "-" | "\"\"")).then(|| unescape(user));
        line.set_request(request);
        for &field in &self.from_user {
            line.chosen
                .extend(line.user.clone().map(|user| (field, user)));
        }
        Some(take(&line))
    }
}

impl<'r> Splitter<'r> for Combined<'r> {
    fn split(&mut self, text: &str, take: Take<'_, 'r>) -> Result<Split> {
        let taken = self.line(text, take).transpose()?;
        Ok(taken.map_or(Split::Other, |()| Split::Request))
    }

    fn warnings(&self) -> Vec<String> {
        let is_lacking = |column: &&str| *column != "remote_user" && !column.starts_with("query:");
        let lacking = self
            .reader
            .fields
            .iter()
            .filter_map(Field::chosen)
            .filter(is_lacking);
        let warning = |column| {
            format!(
                "--field names {column}, which this format lacks; --log-format describes others"
            )
        };
        lacking.map(warning).collect()
    }
}

/// The client and the user in a head other than `address - user`. `None` wherever another word
/// could be the client. `rest` is what follows the time.
fn unusual_head<'a>(
    head: &'a str,
    rest: &str,
    proxies: Proxies<'_>,
) -> Option<(Client<'a>, &'a str)> {
    let words: Vec<&str> = head.split_ascii_whitespace().take(MAX_WORDS).collect();
    if words.len() == MAX_WORDS || head.starts_with('{') {
        return None;
    }
    let (&first, &last) = (words.first()?, words.last()?);
    let has_address = |words: &[&str]| words.iter().any(|word| holds_an_address(word));

    // `before client ident user`, where the client may be a forwarded list.
    if let [earlier @ .., _, ident, _] = &words[..]
        && !holds_an_address(ident)
        && !ident.ends_with(':')
    {
        let continued = earlier
            .iter()
            .rev()
            .take_while(|word| word.ends_with(','))
            .count();
        let (before, list) = words[..words.len() - 2].split_at(earlier.len() - continued);
        let is_clear = match before {
            // Syslog's own host may be an address, and so may a virtual host.
            [.., tag] if tag.ends_with(':') && address(tag).is_none() => true,
            [server] if is_server_address(server) => true,
            // A forwarded list, or the dash for none, that stands before the peer.
            ["-" | "\"-\""] => false,
            _ => !has_address(before),
        };
        let is_followed_well = *ident == "-" || !holds_an_address(last);
        if let Some(client) = proxies.in_list(list.concat().trim_matches('"')) {
            return (is_clear && is_followed_well).then_some((Client::Address(client), last));
        }
    }
    if let [server, host, "-", user] = words[..]
        && is_server_address(server)
        && is_host_name(host)
    {
        return Some((Client::Host(host), user));
    }
    if let Some(client) = address(first) {
        let user = if words.len() < 3 { "-" } else { last };
        return (!has_address(&words[1..])).then_some((Client::Address(client), user));
    }
    // Any word could pass for a host name, so all around it must be as the format says.
    let (host, user) = match words[..] {
        [host, "-", ..] if words.len() > 2 => (
            host,
            head[host.len()..].trim_ascii_start()[1..].trim_ascii(),
        ),
        [server, host, "-", user] if server.contains(':') && !holds_an_address(server) => {
            (host, user)
        }
        // Without the dash, a container's or a collector's three words look the same.
        [host, _, user] if host == "localhost" || host.contains('.') && !host.contains(':') => {
            (host, user)
        }
        _ => return None,
    };
    let is_followed_well = rest.is_empty() || rest.starts_with(" \"");
    (is_host_name(host) && is_followed_well && !has_address(&words[1..]))
        .then_some((Client::Host(host), user))
}

/// Whether a word is a virtual host that is an address with its port, as Apache's `%v:%p` writes.
fn is_server_address(word: &str) -> bool {
    if let Ok(socket) = word.parse::<SocketAddr>() {
        return socket.port() < CLIENT_PORTS;
    }
    // With no brackets, the port could be the last group of a client's IPv6 address.
    let port = word.rsplit_once(':').and_then(|(host, port)| {
        host.parse::<Ipv6Addr>().ok()?;
        port.parse::<u16>().ok()
    });
    port.is_some_and(|port| match word.parse::<Ipv6Addr>() {
        Ok(_) => WEB_PORTS.contains(&port),
        Err(_) => port < CLIENT_PORTS,
    })
}

fn holds_an_address(word: &str) -> bool {
    word.split([',', '"', '=', '(', ')'])
        .any(|part| address(part).is_some())
}

/// Takes the next quoted field, still escaped. It may be cut short.
fn next_quoted<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (_, field) = split(rest, b'"')?;
    let end = quotes(field).next();
    *rest = end.map_or("", |end| &field[end + 1..]);
    Some(&field[..end.unwrap_or(field.len())])
}
