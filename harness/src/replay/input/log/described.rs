//! Reads lines by layouts: the one of `--log-format`, or those of a named format.

use super::{
    Layout,
    line::{Split, Splitter, Take},
    named::descriptions,
    positions::{Dialect, Positions},
};
use crate::replay::input::{Format, Reader, time::LogTimes};
use anyhow::{Context, Result, anyhow};

/// The most words that syslog or a container's runtime may put before a line.
const PREFIX_WORDS: usize = 16;

pub(super) struct Described<'r> {
    /// Each with the number of its variables that a line must have.
    layouts: Vec<(Layout, usize, Positions<'r>)>,
    prefix_words: usize,
    times: LogTimes,
}

impl<'r> Described<'r> {
    pub(super) fn custom(layout: &Layout, reader: &'r Reader<'r>) -> Result<Self> {
        let positions = Positions::new(&Vec::from_iter(layout.names()), Dialect::Nginx, reader)
            .context("in --log-format")?;
        Ok(Described {
            layouts: vec![(layout.clone(), positions.count, positions)],
            prefix_words: 0,
            times: LogTimes::default(),
        })
    }

    pub(super) fn named(format: Format, reader: &'r Reader<'r>) -> Result<Self> {
        let (mut layouts, mut first_error, mut prefix_words) = (Vec::new(), None, 0);
        for description in descriptions(format) {
            let layout: Layout = [description.head, description.tail]
                .concat()
                .parse()
                .map_err(|cause| anyhow!("{cause}"))?;
            let in_head = description.head.matches('$').count();
            prefix_words = if description.is_prefixed {
                PREFIX_WORDS
            } else {
                0
            };
            // A layout that lacks what --field names fits no line.
            match Positions::new(&Vec::from_iter(layout.names()), Dialect::Nginx, reader) {
                Ok(positions) => {
                    layouts.push((layout.clone(), positions.count.max(in_head), positions))
                }
                Err(error) => drop(first_error.get_or_insert(error)),
            }
        }
        match first_error.filter(|_| layouts.is_empty()) {
            Some(error) => Err(error),
            None => Ok(Described {
                layouts,
                prefix_words,
                times: LogTimes::default(),
            }),
        }
    }
}

impl<'r> Splitter<'r> for Described<'r> {
    fn split(&mut self, text: &str, take: Take<'_, 'r>) -> Result<Split> {
        // A priority such as `<134>` has no space after it.
        let later_words = text.match_indices([' ', '>']).map(|(at, _)| at + 1);
        for start in std::iter::once(0).chain(later_words.take(self.prefix_words)) {
            for (layout, count, positions) in &self.layouts {
                if let Some(values) = layout.split(&text[start..], *count)
                    && let Some(t) = positions.time(&values, &mut self.times)
                    && let Some(line) = positions.line(t, &values)
                {
                    return take(&line).map(|()| Split::Request);
                }
            }
        }
        Ok(Split::Other)
    }
}
