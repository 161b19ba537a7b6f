//! A record in a few bytes: its line, flags that say which parts follow, and those parts. Only the
//! process that wrote them reads them.

use super::Name;
use crate::record::{Caller, Op, Request};
use std::{net::IpAddr, time::Duration};
use string_interner::Symbol;

const OP: u16 = 1;
const SETTLEMENT: u16 = 1 << 1;
const V4: u16 = 1 << 2;
const V6: u16 = 1 << 3;
const ACCOUNT: u16 = 1 << 4;
const KEY: u16 = 1 << 5;
const ACTION: u16 = 1 << 6;
const METHOD: u16 = 1 << 7;
const PATH: u16 = 1 << 8;
const QUERY: u16 = 1 << 9;
const ID: u16 = 1 << 10;
const COST_AND_REPEAT: u16 = 1 << 11;
const DURATION: u16 = 1 << 12;
const ATTRIBUTES: u16 = 1 << 13;
const AMOUNTS: u16 = 1 << 14;

/// Seven bits a byte, the lowest first.
#[inline]
fn number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
fn text(out: &mut Vec<u8>, text: &impl AsRef<str>) {
    number(out, text.as_ref().len() as u64);
    out.extend_from_slice(text.as_ref().as_bytes());
}

fn amounts(out: &mut Vec<u8>, amounts: &[(impl AsRef<str>, u64)]) {
    number(out, amounts.len() as u64);
    for (name, amount) in amounts {
        text(out, name);
        number(out, *amount);
    }
}

fn head(out: &mut Vec<u8>, line: u32, flags: u16) {
    out.extend_from_slice(&line.to_le_bytes());
    out.extend_from_slice(&flags.to_le_bytes());
}

/// An operation that is kept elsewhere.
pub(super) fn op(out: &mut Vec<u8>, line: u32, index: usize) {
    head(out, line, OP);
    number(out, index as u64);
}

pub(super) fn settlement(out: &mut Vec<u8>, line: u32, id: &str, given: &[(String, u64)]) {
    head(out, line, SETTLEMENT);
    text(out, &id);
    amounts(out, given);
}

/// `account` stands for the caller, if that is an account.
#[inline]
pub(super) fn request<S: AsRef<str>>(
    out: &mut Vec<u8>,
    line: u32,
    request: &Request<S>,
    account: Option<Name>,
) {
    head(out, line, 0);
    let (flags_at, mut flags, details) = (out.len() - 2, 0, &request.details);
    let mut has = |flag, is_there: bool| {
        flags |= if is_there { flag } else { 0 };
        is_there
    };
    match request.ip {
        Some(IpAddr::V4(v4)) if has(V4, true) => out.extend_from_slice(&v4.octets()),
        Some(IpAddr::V6(v6)) if has(V6, true) => out.extend_from_slice(&v6.octets()),
        _ => {}
    }
    match (account, &request.caller) {
        (Some(account), _) if has(ACCOUNT, true) => number(out, account.to_usize() as u64),
        (_, Caller::Key(key)) if has(KEY, true) => text(out, key),
        _ => {}
    }
    let mut optional = |flag, part: &Option<S>| match part {
        Some(part) if has(flag, true) => text(out, part),
        _ => {}
    };
    optional(ACTION, &request.action);
    optional(METHOD, &details.method);
    optional(PATH, &details.path);
    optional(QUERY, &details.query);
    optional(ID, &details.id);
    if has(COST_AND_REPEAT, (request.cost, request.repeat) != (1, 1)) {
        number(out, request.cost);
        number(out, request.repeat.into());
    }
    if has(DURATION, !details.duration.is_zero()) {
        number(out, details.duration.as_secs());
        number(out, details.duration.subsec_nanos().into());
    }
    if has(ATTRIBUTES, !details.attributes.is_empty()) {
        number(out, details.attributes.len() as u64);
        for (name, value) in &details.attributes {
            text(out, name);
            text(out, value);
        }
    }
    if has(AMOUNTS, !details.amounts.is_empty()) {
        amounts(out, &details.amounts);
    }
    out[flags_at..flags_at + 2].copy_from_slice(&flags.to_le_bytes());
}

/// One packed record, read from its start.
pub(super) struct Packed<'a> {
    pub(super) line: u32,
    flags: u16,
    rest: &'a [u8],
}

const INTACT: &str = "a record is read as it was written";

impl<'a> Packed<'a> {
    #[inline]
    pub(super) fn new(rest: &'a [u8]) -> Packed<'a> {
        let (line, flags) = (0, 0);
        let mut packed = Packed { line, flags, rest };
        packed.line = u32::from_le_bytes(packed.bytes());
        packed.flags = u16::from_le_bytes(packed.bytes());
        packed
    }

    #[inline]
    pub(super) fn op_index(&mut self) -> Option<usize> {
        self.has(OP).then(|| self.number() as usize)
    }

    #[inline]
    pub(super) fn settlement(&mut self) -> Option<Op> {
        self.has(SETTLEMENT).then(|| Op::Settle {
            id: self.text().into(),
            amounts: self.list(|it| (it.text().into(), it.number())),
        })
    }

    /// Fills in a default request, but for an account, which it returns.
    #[inline]
    pub(super) fn request(&mut self, request: &mut Request<&'a str>) -> Option<Name> {
        if self.has(V4) {
            request.ip = Some(self.bytes::<4>().into());
        } else if self.has(V6) {
            request.ip = Some(self.bytes::<16>().into());
        }
        let account = self.has(ACCOUNT).then(|| self.number() as usize);
        if self.has(KEY) {
            request.caller = Caller::Key(self.text());
        }
        let details = &mut request.details;
        request.action = self.optional(ACTION);
        details.method = self.optional(METHOD);
        details.path = self.optional(PATH);
        details.query = self.optional(QUERY);
        details.id = self.optional(ID);
        if self.has(COST_AND_REPEAT) {
            (request.cost, request.repeat) = (self.number(), self.number() as u32);
        }
        if self.has(DURATION) {
            details.duration = Duration::new(self.number(), self.number() as u32);
        }
        if self.has(ATTRIBUTES) {
            details.attributes = self.list(|it| (it.text(), it.text()));
        }
        if self.has(AMOUNTS) {
            details.amounts = self.list(|it| (it.text(), it.number()));
        }
        account.and_then(Name::try_from_usize)
    }

    #[inline]
    fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let (bytes, rest) = self.rest.split_first_chunk().expect(INTACT);
        self.rest = rest;
        *bytes
    }

    #[inline]
    fn number(&mut self) -> u64 {
        let (mut number, mut shift) = (0, 0);
        loop {
            let [byte] = self.bytes();
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number;
            }
            shift += 7;
        }
    }

    #[inline]
    fn text(&mut self) -> &'a str {
        let length = self.number() as usize;
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest;
        str::from_utf8(text).expect(INTACT)
    }

    #[inline]
    fn optional(&mut self, flag: u16) -> Option<&'a str> {
        self.has(flag).then(|| self.text())
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.number()).map(|_| item(self)).collect()
    }
}
