//! Follows server-sent events as they pass, and can leave out the one with OpenAI's usage.
//!
//! Libraries for these events gather each one whole, and some events repeat a whole answer.

use super::{figures::Figures, json::is_in_bom};
use bytes::Bytes;
use memchr::{memchr2, memrchr_iter};
use smallvec::SmallVec;
use std::mem;

const DATA: &[u8] = b"data:";
/// The longest event that can be left out. OpenAI's has about 600 bytes.
const MAX_HELD_BYTES: usize = 4 << 10;
/// Enough of a line to tell `[DONE]`.
const OPENING_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Line {
    /// It has begun with so many bytes of [`DATA`].
    Field(usize),
    Data,
    Other,
}

pub(super) struct Events {
    pub(super) hides_usage: bool,
    line: Line,
    opening: SmallVec<[u8; OPENING_BYTES]>,
    follows_return: bool,
    /// The bytes of the event under way. 0 between events.
    length: usize,
    /// An unfinished event that may be the one to leave out. A client could not use it yet.
    held: Vec<u8>,
    last_was_hidden: bool,
}

impl Events {
    pub(super) fn new(hides_usage: bool) -> Events {
        Events {
            hides_usage,
            line: Line::Field(0),
            opening: SmallVec::new(),
            follows_return: false,
            length: 0,
            held: Vec::new(),
            last_was_hidden: false,
        }
    }

    /// Gives what is to be passed on.
    #[inline]
    pub(super) fn read(&mut self, chunk: Bytes, figures: &mut Figures) -> Bytes {
        let is_between_events = self.length == 0 && !self.follows_return;
        let silent = match is_between_events {
            true => whole_events(&chunk[..figures.silent_length(&chunk)]),
            false => 0,
        };
        match silent == chunk.len() {
            true => chunk,
            false => self.read_from(silent, chunk, figures),
        }
    }

    fn read_from(&mut self, mut at: usize, chunk: Bytes, figures: &mut Figures) -> Bytes {
        // What is passed on is `before`, and then the chunk from `kept`.
        let (mut before, mut kept) = (Vec::new(), 0);
        let (mut event_start, mut searched) = (at, at);
        while at < chunk.len() {
            if mem::take(&mut self.follows_return) && chunk[at] == b'\n' {
                at += 1;
                match self.length {
                    0 if self.last_was_hidden => (event_start, kept) = (at, at),
                    0 => event_start = at,
                    _ => self.length = self.length.saturating_add(1),
                }
            } else if self.length == 0 && at > searched {
                searched = at + figures.silent_length(&chunk[at..]);
                at += whole_events(&chunk[at..searched]);
                event_start = at;
            } else if self.read_line(&chunk, &mut at, figures) {
                let could_be_held = mem::take(&mut self.length) <= MAX_HELD_BYTES;
                self.last_was_hidden = figures.end_event() && self.hides_usage && could_be_held;
                if self.last_was_hidden {
                    self.held.clear();
                    before.extend_from_slice(&chunk[kept..event_start]);
                    kept = at;
                }
                before.append(&mut self.held);
                event_start = at;
            }
        }
        let mut end = chunk.len();
        if self.hides_usage && self.length <= MAX_HELD_BYTES {
            self.held.extend_from_slice(&chunk[event_start..]);
            end = event_start;
        } else {
            before.append(&mut self.held);
        }
        if before.is_empty() {
            return chunk.slice(kept..end);
        }
        before.extend_from_slice(&chunk[kept..end]);
        before.into()
    }

    /// Reads to the end of the line or of the chunk, and tells whether the event has ended.
    fn read_line(&mut self, chunk: &[u8], at: &mut usize, figures: &mut Figures) -> bool {
        let rest = &chunk[*at..];
        let end = memchr2(b'\n', b'\r', rest);
        let taken = end.map_or(rest.len(), |end| end + 1);
        *at += taken;
        self.length = self.length.saturating_add(taken);

        let mut text = &rest[..end.unwrap_or(rest.len())];
        while let (Line::Field(matched), [byte, after @ ..]) = (self.line, text) {
            text = after;
            self.line = match *byte == DATA[matched] {
                true if matched + 1 == DATA.len() => Line::Data,
                true => Line::Field(matched + 1),
                false if matched == 0 && is_in_bom(*byte) => self.line,
                false => Line::Other,
            };
        }
        if self.line == Line::Data {
            let room = OPENING_BYTES - self.opening.len();
            (self.opening).extend_from_slice(&text[..text.len().min(room)]);
            figures.read(text);
        }
        let Some(end) = end else { return false };
        self.follows_return = rest[end] == b'\r';
        if self.line == Line::Data {
            figures.read(b"\n");
            if mem::take(&mut self.opening).trim_ascii() == b"[DONE]" {
                figures.end();
            }
        }
        mem::replace(&mut self.line, Line::Field(0)) == Line::Field(0)
    }

    /// What was held back of an event that never ended.
    pub(super) fn take_unfinished(&mut self) -> Bytes {
        mem::take(&mut self.held).into()
    }
}

/// The length up to the last empty line.
#[inline]
fn whole_events(bytes: &[u8]) -> usize {
    let ends_event = |end: &usize| {
        matches!(
            bytes[..*end],
            [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n']
        )
    };
    let after_line_feeds = || memrchr_iter(b'\n', bytes).map(|at| at + 1).find(ends_event);
    (Some(bytes.len())
        .filter(ends_event)
        .or_else(after_line_feeds))
    .unwrap_or(0)
}
