//! Access logs in Common and Combined Log Format.

use super::{Options, lines, time};
use crate::{
    record::{Caller, Request},
    timeline::Timeline,
};
use anyhow::{Result, ensure};
use ringlimit::Network;
use std::{
    borrow::Cow,
    io::BufRead,
    net::{IpAddr, SocketAddr},
    str::FromStr,
    time::Duration,
};

/// How many of a file's skipped lines are named.
const NAMED_SKIPS: usize = 5;

/// The field of a log that names the account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccountFrom {
    Client,
    User,
    Query(QueryParameter),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryParameter(String);

impl AccountFrom {
    pub(super) fn parameter(&self) -> Option<&str> {
        match self {
            AccountFrom::Query(QueryParameter(name)) => Some(name),
            _ => None,
        }
    }
}

impl FromStr for AccountFrom {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "client" => Ok(AccountFrom::Client),
            "user" => Ok(AccountFrom::User),
            _ => text
                .parse()
                .map(AccountFrom::Query)
                .or(Err("write client, user or query:NAME")),
        }
    }
}

impl FromStr for QueryParameter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.strip_prefix("query:").filter(|name| !name.is_empty());
        name.map(|name| QueryParameter(name.into()))
            .ok_or("write query:NAME")
    }
}

pub(super) fn read(text: impl BufRead, options: &Options, timeline: &mut Timeline) -> Result<()> {
    let mut times = Times::default();
    let (before, mut named_callers) = (timeline.len(), false);
    let (mut skipped, mut first_skipped) = (0, Vec::new());
    lines::for_each(text, |number, bytes| {
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
        let Some(line) = Line::parse(&text, &mut times) else {
            skipped += 1;
            if first_skipped.len() < NAMED_SKIPS {
                first_skipped.push(number.to_string());
            }
            return Ok(());
        };
        let address = line.address(&options.trusted_proxy);
        let (caller, action) = (line.caller(address, options), line.parameter("action"));
        named_callers |= caller != Caller::Anonymous;
        let request = Request {
            ip: Some(address.map_or_else(|| timeline.address_of_host(line.client), Ok)?),
            caller: caller.map(AsRef::as_ref),
            action: action.as_deref(),
            ..Request::default()
        };
        timeline.push_request(number, line.t, request)
    })?;

    ensure!(
        timeline.len() > before || skipped == 0,
        "it holds no request: line {} has no client and time, nor has any other",
        first_skipped[0]
    );
    if skipped > 0 {
        let more = if skipped > NAMED_SKIPS as u64 {
            ", …"
        } else {
            ""
        };
        let lines = format!("line {}{more}", first_skipped.join(", line "));
        timeline.skip(skipped, &format!("without a client and a time ({lines})"));
    }
    if !named_callers && (options.account_from.is_some() || options.key_from.is_some()) {
        timeline.warn_of_file(
            "no line has the field for an account or key, so only the IP layer applies",
        );
    }
    Ok(())
}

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

/// Remembers the last time read, which most lines repeat.
#[derive(Default)]
struct Times(String, Option<Duration>);

impl Times {
    fn read(&mut self, text: &str) -> Option<Duration> {
        if self.0 != text {
            text.clone_into(&mut self.0);
            self.1 = time::from_date(text).ok();
        }
        self.1
    }
}

/// `client ident user [time] "request" status bytes "referrer" "agent" "forwarded for"`
struct Line<'a> {
    client: &'a str,
    user: &'a str,
    t: Duration,
    /// All after the time.
    rest: &'a str,
}

impl<'a> Line<'a> {
    fn parse(text: &'a str, times: &mut Times) -> Option<Line<'a>> {
        // A user's name can hold brackets, so the first pair need not be the time.
        let mut brackets = text.match_indices('[').take(8);
        let (head, t, rest) = brackets.find_map(|(at, _)| {
            let (time, rest) = text[at + 1..].split_once(']')?;
            Some((text[..at].trim_ascii_end(), times.read(time)?, rest))
        })?;

        let mut words = head.splitn(3, ' ');
        let (mut client, mut user) = (words.next()?, words.nth(1).unwrap_or("-"));
        // A virtual host, or what syslog adds, may stand before the client.
        let mut last_words = head.rsplit(' ');
        if let (Some(last), Some(third_last)) = (last_words.next(), last_words.nth(1))
            && third_last != client
            && address(third_last).is_some()
            && !user.starts_with(third_last)
        {
            (client, user) = (third_last, last);
        }
        let in_host = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte);
        let is_host = client.starts_with(char::is_alphanumeric) && client.bytes().all(in_host);
        (is_host || address(client).is_some()).then_some(Line {
            client,
            user,
            t,
            rest,
        })
    }

    /// The quoted fields, still escaped. The last may be cut short.
    fn quoted_fields(&self) -> impl Iterator<Item = &'a str> {
        let mut rest = self.rest;
        std::iter::from_fn(move || {
            let field = rest.split_once('"')?.1;
            let closes = |&at: &usize| (at - field[..at].trim_end_matches('\\').len()) % 2 == 0;
            let end = memchr::memchr_iter(b'"', field.as_bytes()).find(closes);
            rest = end.map_or("", |end| &field[end + 1..]);
            Some(&field[..end.unwrap_or(field.len())])
        })
    }

    /// A parameter of the query, its name matched as `serve` matches it.
    fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        let query = self.quoted_fields().next()?.split_once('?')?.1;
        let query = query.split([' ', '#']).next()?;
        form_urlencoded::parse(query.as_bytes())
            .find(|(found, value)| {
                found.trim_ascii().eq_ignore_ascii_case(name) && !value.is_empty()
            })
            .map(|(_, value)| value)
    }

    /// The first hop from the right that is not trusted. `None` for a host name.
    fn address(&self, proxies: &[Network]) -> Option<IpAddr> {
        let trusted = |hop| proxies.iter().any(|range| range.contains(hop));
        let mut client = address(self.client)?;
        if trusted(client) {
            let hops = self.quoted_fields().nth(3).unwrap_or_default().rsplit(',');
            let hops = hops.map(str::trim_ascii).filter(|hop| !hop.is_empty());
            for hop in hops.map_while(address) {
                client = hop;
                if !trusted(hop) {
                    break;
                }
            }
        }
        Some(client)
    }

    fn caller(&self, address: Option<IpAddr>, options: &Options) -> Caller<Cow<'a, str>> {
        let account = |from: &AccountFrom| match (from, address) {
            (AccountFrom::Client, Some(address)) => Some(address.to_canonical().to_string().into()),
            (AccountFrom::Client, None) => Some(self.client.to_ascii_lowercase().into()),
            (AccountFrom::User, _) => {
                (!matches!(self.user, "-" | "\"\"")).then(|| self.user.into())
            }
            (AccountFrom::Query(QueryParameter(name)), _) => self.parameter(name),
        };
        let key = |QueryParameter(name): &_| self.parameter(name).map(Caller::Key);
        let by_account = options
            .account_from
            .as_ref()
            .and_then(account)
            .map(Caller::Account);
        by_account
            .or_else(|| options.key_from.as_ref().and_then(key))
            .unwrap_or(Caller::Anonymous)
    }
}
