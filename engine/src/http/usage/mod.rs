//! Reads true amounts from an answer as it passes, for routes with `usage`.

mod ask;
mod events;
mod figures;
mod json;
#[cfg(test)]
mod tests;

pub(super) use ask::{ask, may_change_body};
pub(super) use figures::Told;

use super::params::is_encoded;
use crate::policy::UsageSource;
use bytes::Bytes;
use events::Events;
use figures::Figures;
use http::{HeaderMap, header::CONTENT_TYPE};
use smol_str::SmolStr;

enum Framing {
    Document,
    /// One document after another, as in `application/x-ndjson`.
    Lines,
    Events(Events),
}

pub(super) struct Reader {
    framing: Framing,
    figures: Figures,
}

impl Reader {
    /// `None` for an answer of another type, whose text is the model's own, or a compressed one.
    pub(super) fn new<'a>(
        sources: impl Iterator<Item = &'a (SmolStr, UsageSource)>,
        headers: &HeaderMap,
        hides_usage: bool,
    ) -> Option<Reader> {
        let content_type = headers.get(CONTENT_TYPE)?.to_str().ok()?;
        let media = content_type.split(';').next()?.trim().to_ascii_lowercase();
        let framing = match media.rsplit(['/', '+', '-']).next()? {
            _ if is_encoded(headers) => return None,
            _ if media == "text/event-stream" => Framing::Events(Events::new(hides_usage)),
            "json" => Framing::Document,
            "ndjson" | "jsonl" => Framing::Lines,
            _ => return None,
        };
        let figures = Figures::new(sources);
        Some(Reader { framing, figures })
    }

    /// Whether what is passed on may be shorter than what is read.
    #[inline]
    pub(super) fn may_shorten(&self) -> bool {
        matches!(&self.framing, Framing::Events(events) if events.hides_usage)
    }

    /// Gives what is to be passed on.
    #[inline]
    pub(super) fn read(&mut self, chunk: Bytes) -> Bytes {
        match &mut self.framing {
            Framing::Events(events) => return events.read(chunk, &mut self.figures),
            Framing::Document if self.figures.read(&chunk) => self.figures.end(),
            Framing::Document => {}
            Framing::Lines => _ = self.figures.read(&chunk),
        }
        chunk
    }

    /// The answer has ended in good order. Gives what is still to be passed on.
    pub(super) fn end(&mut self) -> Bytes {
        self.figures.end();
        match &mut self.framing {
            Framing::Events(events) => events.take_unfinished(),
            _ => Bytes::new(),
        }
    }

    /// Whether nothing that follows can change an amount.
    #[inline]
    pub(super) fn is_done(&self) -> bool {
        self.figures.are_done()
    }

    pub(super) fn told(&self) -> impl Iterator<Item = (&str, Told)> {
        self.figures.told()
    }
}
