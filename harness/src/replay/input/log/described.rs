//! Reads lines by layouts: the one of `--log-format`, or those of a named format.

use super::{
    Layout,
    escapes::from_haproxy,
    layout::without_padding,
    line::{Split, Splitter, Take},
    named::{descriptions, is_part_of_another},
    positions::{Dialect, Positions},
    timing::Timing,
};
use crate::replay::input::{Format, Reader, time::Times};
use anyhow::{Context, Result, anyhow};
use memchr::memmem::Finder;

/// The most words that syslog or a container's runtime may put before a line.
const PREFIX_WORDS: usize = 16;

pub(super) struct Described<'r> {
    format: Format,
    candidates: Vec<Candidate<'r>>,
    /// For `--log-format`: the layout without padding, and a search for two spaces.
    padded: Option<(Candidate<'r>, Finder<'static>)>,
    times: Times,
}

struct Candidate<'r> {
    layout: Layout,
    positions: Positions<'r>,
    /// How many of its variables a line must have.
    count: usize,
    /// Where S3's operation stands.
    operation: Option<usize>,
}

impl<'r> Candidate<'r> {
    fn new(layout: Layout, least: usize, timing: Timing, reader: &'r Reader<'r>) -> Result<Self> {
        let names = Vec::from_iter(layout.names());
        let positions = Positions::new(&names, Dialect::Nginx, timing, reader)?;
        Ok(Candidate {
            count: positions.count.max(least),
            operation: names.iter().position(|&name| name == "operation"),
            positions,
            layout,
        })
    }

    /// `None` if the line does not fit.
    fn split(
        &self,
        text: &str,
        format: Format,
        times: &mut Times,
        take: Take<'_, 'r>,
    ) -> Option<Result<Split>> {
        let most = self.positions.used().max(self.count);
        let values = self.layout.split(text, self.count, most)?;
        let t = self.positions.time(&values, times)?;
        let mut line = self.positions.line(t, &values)?;
        match format {
            Format::S3 if is_part_of_another(values[self.operation?]) => {
                return Some(Ok(Split::Directive));
            }
            Format::Haproxy if line.target.contains('#') => {
                line.target = from_haproxy(&line.target).into();
            }
            _ => {}
        }
        Some(take(&line).map(|()| Split::Request))
    }
}

impl<'r> Described<'r> {
    pub(super) fn custom(layout: &Layout, reader: &'r Reader<'r>) -> Result<Self> {
        let candidate = |layout, least| {
            Candidate::new(layout, least, Timing::NGINX, reader).context("in --log-format")
        };
        // Two spaces may also stand around an empty value. Then the line is one value short.
        let padded = candidate(layout.without_padding(), layout.names().count())?;
        Ok(Described {
            format: Format::Log,
            candidates: vec![candidate(layout.clone(), 0)?],
            padded: Some((padded, Finder::new("  "))),
            times: Times::default(),
        })
    }

    pub(super) fn named(format: Format, reader: &'r Reader<'r>) -> Result<Self> {
        let (mut candidates, mut first_error) = (Vec::new(), None);
        for &(head, tail, timing) in descriptions(format) {
            let layout = ([head, tail].concat().parse()).map_err(|cause| anyhow!("{cause}"))?;
            // A layout that lacks what --field names fits no line.
            match Candidate::new(layout, head.matches('$').count(), timing, reader) {
                Ok(candidate) => candidates.push(candidate),
                Err(error) => drop(first_error.get_or_insert(error)),
            }
        }
        match first_error.filter(|_| candidates.is_empty()) {
            Some(error) => Err(error),
            None => Ok(Described {
                format,
                candidates,
                padded: None,
                times: Times::default(),
            }),
        }
    }
}

/// Its client is followed by the time in brackets, or by a dash. That rules a prefix's words out fast.
fn may_begin_haproxy(text: &str) -> bool {
    let mut after_the_word = text.bytes().skip_while(|&byte| byte != b' ');
    matches!(after_the_word.nth(1), Some(b'[' | b'-'))
}

impl<'r> Splitter<'r> for Described<'r> {
    fn split(&mut self, text: &str, take: Take<'_, 'r>) -> Result<Split> {
        let (format, times) = (self.format, &mut self.times);
        let unpadded = |take: Take<'_, 'r>, times: &mut Times| {
            let (candidate, _) = self.padded.as_ref()?;
            candidate.split(&without_padding(text), format, times, take)
        };
        let has_a_run = (self.padded.iter()).any(|(_, run)| run.find(text.as_bytes()).is_some());
        if has_a_run && let Some(split) = unpadded(take, times) {
            return split;
        }
        let prefix_words = match format {
            Format::Haproxy | Format::Envoy => PREFIX_WORDS,
            _ => 0,
        };
        // A priority such as `<134>` has no space after it.
        let later_words = text.match_indices([' ', '>']).map(|(at, _)| at + 1);
        for start in std::iter::once(0).chain(later_words.take(prefix_words)) {
            if format == Format::Haproxy && !may_begin_haproxy(&text[start..]) {
                continue;
            }
            for candidate in &self.candidates {
                if let Some(split) = candidate.split(&text[start..], format, times, take) {
                    return split;
                }
            }
        }
        // A column that is full has less padding, or none.
        unpadded(take, times).unwrap_or(Ok(Split::Other))
    }
}
