//! From the values of a layout's variables to a line.

use super::{
    escapes::unescape,
    line::Line,
    timing::{Timers, Timing},
};
use crate::{
    replay::input::{
        AccountFrom, Reader,
        client::{Client, address},
        fields::{Field, Role},
        number::Notation,
        time::Times,
    },
    text::quoted,
};
use anyhow::{Context, Result, ensure};
use std::{borrow::Cow, time::Duration};

/// How variables are named, and how their values are encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Nginx,
    W3c,
}

/// The fields of a W3C log that mean what one of nginx's variables means.
const W3C_FIELDS: [(&str, &[&str]); 6] = [
    ("remote_addr", &["c-ip"]),
    (
        "http_x_forwarded_for",
        &["x-forwarded-for", "cs(x-forwarded-for)"],
    ),
    ("remote_user", &["cs-username"]),
    ("request_method", &["cs-method"]),
    ("request_uri", &["cs-uri-stem", "cs-uri"]),
    ("time_iso8601", &["time", "time-local"]),
];

/// Where each part of a request stands among a layout's variables.
pub(super) struct Positions<'r> {
    reader: &'r Reader<'r>,
    dialect: Dialect,
    pub(super) time: usize,
    time_is_number: bool,
    peer: Option<usize>,
    forwarded: Option<usize>,
    user: Option<usize>,
    request: Option<usize>,
    method: Option<usize>,
    target: Option<usize>,
    chosen: Vec<(&'r Field, usize)>,
    timers: Option<Timers>,
    /// A line must have this many variables.
    pub(super) count: usize,
}

impl<'r> Positions<'r> {
    /// Refuses variables that have no time, no client, or not what `--field` names.
    pub(super) fn new(
        names: &[&str],
        dialect: Dialect,
        mut timing: Timing,
        reader: &'r Reader<'r>,
    ) -> Result<Self> {
        let mut count = 0;
        let mut find = |name: &str| {
            let aliases = W3C_FIELDS
                .iter()
                .filter(|(variable, _)| dialect == Dialect::W3c && *variable == name);
            let mut spellings = [name]
                .into_iter()
                .chain(aliases.flat_map(|(_, fields)| fields.iter().copied()));
            let at = spellings.find_map(|name| {
                names
                    .iter()
                    .position(|known| known.eq_ignore_ascii_case(name))
            })?;
            count = count.max(at + 1);
            Some(at)
        };
        let mut chosen = Vec::new();
        for field in &reader.fields {
            if let Some(name) = field.chosen().filter(|name| !name.starts_with("query:")) {
                let lacking = || {
                    format!(
                        "there is no {}, which --field names; there are {}",
                        quoted(name),
                        names.join(", ")
                    )
                };
                chosen.push((
                    field,
                    find(name.trim_start_matches('$')).with_context(lacking)?,
                ));
            }
        }
        let mut take = |role| {
            let at = chosen.iter().position(|(field, _)| field.role == role)?;
            Some(chosen.remove(at).1)
        };
        let (time, ip, path) = (take(Role::Time), take(Role::Ip), take(Role::Path));

        // What --field names is taken for the request's own time.
        if time.is_some() {
            (timing.logs_the_end, timing.start) = (false, None);
        }
        let needs_timers = timing.logs_the_end || reader.field(Role::Duration).is_some();
        let position = |name: &str| names.iter().position(|it| it.eq_ignore_ascii_case(name));
        let timers =
            Some(Timers::new(timing, position)).filter(|it| needs_timers && it.count() > 0);

        let number = time.or_else(|| find("msec"));
        let time = (number
            .or_else(|| find("time_iso8601"))
            .or_else(|| find("time_local")))
        .context("there is no time: $time_local, $time_iso8601 or $msec")?;
        let (peer, forwarded) = match ip.is_none().then(|| find("remote_addr")).flatten() {
            None => (None, ip.or_else(|| find("http_x_forwarded_for"))),
            peer if reader.options.trusted_proxy.is_empty() => (peer, None),
            peer => (peer, find("http_x_forwarded_for")),
        };
        ensure!(
            peer.or(forwarded).is_some(),
            "there is no client: $remote_addr, $http_x_forwarded_for or what --field ip=NAME names"
        );
        let wants_user = reader.options.account_from == Some(AccountFrom::User);
        Ok(Positions {
            reader,
            dialect,
            time,
            time_is_number: number.is_some(),
            peer,
            forwarded,
            user: wants_user.then(|| find("remote_user")).flatten(),
            request: find("request"),
            method: find("request_method"),
            target: path.or_else(|| find("request_uri")),
            chosen,
            timers,
            count,
        })
    }

    /// No later variable is used.
    pub(super) fn used(&self) -> usize {
        (self.timers.as_ref()).map_or(self.count, |timers| timers.count().max(self.count))
    }

    pub(super) fn time(&self, values: &[&str], times: &mut Times) -> Option<Duration> {
        let (time, unit) = (values.get(self.time)?, self.reader.options.time_unit);
        match self.time_is_number {
            true => times
                .cell(time, Notation::Unknown, unit.unwrap_or_default())
                .ok(),
            false => times.date(time),
        }
    }

    /// `None` if the values hold no client.
    pub(super) fn line<'a>(&self, t: Duration, values: &[&'a str]) -> Option<Line<'a, 'r>> {
        let value = |position: Option<usize>| values.get(position?).copied();
        let decoded = |text: &'a str| match self.dialect {
            Dialect::Nginx => unescape(text),
            Dialect::W3c => text.into(),
        };
        let forwarded = value(self.forwarded).map(|list| match self.dialect {
            Dialect::Nginx => Cow::from(list),
            // A value may hold no space. IIS writes a plus for it, and CloudFront an escape.
            Dialect::W3c => list
                .replace('+', " ")
                .replace("%20", " ")
                .replace("\\x20", " ")
                .into(),
        });
        let (proxies, forwarded) = (self.reader.proxies(), forwarded.as_deref());
        let client = match value(self.peer) {
            Some("unix" | "unix:") => (forwarded.and_then(|list| proxies.in_list(list)))
                .map_or(Client::Host("unix:"), Client::Address),
            Some(peer) => Client::Address(proxies.behind(address(peer)?, || forwarded)),
            None => Client::Address(proxies.in_list(forwarded?)?),
        };
        let mut line = Line::new(t, client);
        if let Some(timers) = &self.timers {
            (line.t, line.duration) = timers.span(t, values[self.time], values);
        }
        line.user = value(self.user)
            .filter(|&user| !matches!(user, "" | "-"))
            .map(decoded);
        line.set_request(value(self.request).unwrap_or_default());
        line.method = value(self.method).unwrap_or(line.method);
        if let Some(target) = value(self.target).filter(|&target| target != "-") {
            line.target = decoded(without_host(target));
        }
        let chosen = |&(field, at): &(&'r Field, usize)| Some((field, decoded(values.get(at)?)));
        line.chosen = self.chosen.iter().filter_map(chosen).collect();
        Some(line)
    }
}

/// `$host$request_uri` is read as one value.
fn without_host(target: &str) -> &str {
    match target.find('/') {
        Some(at) if !target[..at].ends_with(':') && !target[..at].contains('?') => &target[at..],
        _ => target,
    }
}
