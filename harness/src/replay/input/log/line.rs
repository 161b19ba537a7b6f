//! What all layouts of access logs have in common.

use super::escapes::unescape;
use crate::replay::input::{client::Client, fields::Field};
use anyhow::Result;
use memchr::{memchr, memchr_iter};
use std::{borrow::Cow, time::Duration};

/// Cuts the lines of one file. It may remember what earlier lines said.
pub(super) trait Splitter<'r> {
    /// Lends a request to `take`, since moving it costs as much as reading its address. An error
    /// refuses the whole file.
    fn split(&mut self, text: &str, take: Take<'_, 'r>) -> Result<Split>;

    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

pub(super) type Take<'t, 'r> = &'t mut dyn FnMut(&Line<'_, 'r>) -> Result<()>;

pub(super) enum Split {
    Request,
    /// A line that belongs to the format, but is no request of its own.
    Directive,
    /// It has no client and time where the layout has them.
    Other,
}

pub(super) struct Line<'a, 'r> {
    /// When the request came.
    pub(super) t: Duration,
    pub(super) duration: Duration,
    pub(super) client: Client<'a>,
    /// The client as the line spells it, if it is a bare IPv4 address, which has one spelling.
    pub(super) spelled_client: Option<&'a str>,
    pub(super) user: Option<Cow<'a, str>>,
    /// This and the target are empty where the request line is garbage.
    pub(super) method: &'a str,
    /// The path with its query.
    pub(super) target: Cow<'a, str>,
    /// The values that `--field` asked for.
    pub(super) chosen: Vec<(&'r Field, Cow<'a, str>)>,
}

impl<'a> Line<'a, '_> {
    #[inline]
    pub(super) fn new(t: Duration, client: Client<'a>) -> Self {
        Line {
            t,
            duration: Duration::ZERO,
            client,
            spelled_client: None,
            user: None,
            method: "",
            target: Cow::Borrowed(""),
            chosen: Vec::new(),
        }
    }

    /// Reads a request line such as `GET /?a=1 HTTP/1.1`, which may be cut short.
    #[inline(always)]
    pub(super) fn set_request(&mut self, request: &'a str) {
        if let Some((method, rest)) = split(request, b' ') {
            let rest = rest.trim_ascii_start();
            self.method = method;
            self.target = unescape(split(rest, b' ').map_or(rest, |(target, _)| target));
        }
    }

    pub(super) fn query(&self) -> &str {
        let (_, query) = split(&self.target, b'?').unwrap_or_default();
        split(query, b'#').map_or(query, |(query, _)| query)
    }

    pub(super) fn client_name(&self) -> Cow<'a, str> {
        self.spelled_client
            .map_or_else(|| self.client.name(), Cow::from)
    }
}

/// `str::split_once` for an ASCII byte, several times as fast.
#[inline(always)]
pub(super) fn split(text: &str, byte: u8) -> Option<(&str, &str)> {
    memchr(byte, text.as_bytes()).map(|at| (&text[..at], &text[at + 1..]))
}

/// The positions of the quotes that no backslash escapes.
pub(super) fn quotes(text: &str) -> impl Iterator<Item = usize> {
    let backslashes = |at: usize| {
        text[..at]
            .bytes()
            .rev()
            .take_while(|&byte| byte == b'\\')
            .count()
    };
    memchr_iter(b'"', text.as_bytes()).filter(move |&at| backslashes(at).is_multiple_of(2))
}
