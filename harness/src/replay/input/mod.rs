//! Reads traffic and accounts files.

pub mod accounts;
mod cell;
mod client;
mod columns;
mod fields;
mod json;
mod json_log;
mod lines;
mod log;
mod number;
mod options;
mod sheet;
mod table;
mod time;
pub mod trace;
mod units;

pub use fields::FieldColumn;
pub use log::Layout;
pub use options::{AccountFrom, Format, Options, QueryParameter};
pub use time::TimeUnit;

use crate::{
    files::{open, source_name},
    replay::timeline::Timeline,
    text::is_secret,
};
use anyhow::{Result, anyhow, ensure};
use client::Proxies;
use fields::{Field, Role};
use ringlimit::Policy;
use std::{io::BufRead, path::Path};

const OTHER_FORMATS: &str = "--format or --log-format chooses another";
const DOCKER_HINT: &str = "Docker has wrapped each of its lines in JSON; unwrap them with \
                           `jq -j .log FILE | ringlimit replay -`";

/// What the readers of all formats go by.
struct Reader<'a> {
    options: &'a Options,
    /// The run starts with the first. Only what one of them looks at is kept.
    policies: &'a [Policy],
    fields: Vec<Field>,
}

impl Options {
    /// Reads files into one timeline, for a run that starts with one of these policies.
    pub fn load(
        &self,
        paths: &[impl AsRef<Path>],
        policies: &[Policy],
        timeline: &mut Timeline,
    ) -> Result<()> {
        ensure!(
            self.log_format.is_none() || self.format.is_none_or(|format| format == Format::Log),
            "--log-format describes the layout itself, so leave --format out"
        );
        let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
        let formats: Vec<Format> = paths.iter().map(|path| self.format_of(path)).collect();
        let (mut policies, mut empty) = (policies.to_vec(), Vec::new());
        // Traces first, since the policies that they bring decide what is kept of other files.
        for traces in [true, false] {
            let reader = match traces {
                true => None,
                false => Some(Reader::new(self, &policies)?),
            };
            for (position, (path, &format)) in paths.iter().zip(&formats).enumerate() {
                if (format == Format::Trace) == traces {
                    let (name, before) = (source_name(path), timeline.len());
                    timeline.start_file(position, &name, format.is_access_log())?;
                    read(&name, open(path)?, format, reader.as_ref(), timeline)?;
                    empty.extend((timeline.len() == before).then_some((name, format)));
                }
            }
            policies.extend(timeline.swapped_policies().filter(|_| traces).cloned());
        }
        for (name, format) in empty {
            ensure!(
                timeline.len() > 0 || format == Format::Trace,
                "{name}: it holds no request (read as {}; {OTHER_FORMATS})",
                format.noun()
            );
            timeline.warn(format!("{name}: it holds no request"));
        }
        for flag in self.idle_flags(&formats) {
            timeline.warn(format!("{flag} applies to none of these files' formats"));
        }
        Ok(())
    }

    /// Reads one file that is already open.
    pub fn read(
        &self,
        name: &str,
        text: impl BufRead,
        format: Format,
        policies: &[Policy],
    ) -> Result<Timeline> {
        let mut timeline = Timeline::default();
        timeline.start_file(0, name, format.is_access_log())?;
        read(
            name,
            text,
            format,
            Some(&Reader::new(self, policies)?),
            &mut timeline,
        )?;
        Ok(timeline)
    }

    fn idle_flags(&self, formats: &[Format]) -> impl Iterator<Item = &'static str> {
        let logs = formats.iter().any(|format| format.is_access_log());
        let only_traces = formats.iter().all(|&format| format == Format::Trace);
        let columns = formats.contains(&Format::Table) || formats.contains(&Format::Json);
        let timed = columns || logs && !self.field.is_empty();
        let flags = [
            ("--log-format", self.log_format.is_some() && !logs),
            ("--account-from", self.account_from.is_some() && !logs),
            ("--key-from", self.key_from.is_some() && !logs),
            (
                "--trusted-proxy",
                !self.trusted_proxy.is_empty() && only_traces,
            ),
            ("--field", !self.field.is_empty() && only_traces),
            ("--time-unit", self.time_unit.is_some() && !timed),
            ("--duration-unit", self.duration_unit.is_some() && !timed),
        ];
        (flags.into_iter()).filter_map(|(flag, idle)| idle.then_some(flag))
    }
}

/// Adds one file to a timeline. An error names the file, the line and the cause.
fn read(
    name: &str,
    mut text: impl BufRead,
    format: Format,
    reader: Option<&Reader<'_>>,
    timeline: &mut Timeline,
) -> Result<()> {
    if reader.is_some_and(Reader::takes_keys_for_accounts) {
        timeline.mask_accounts();
    }
    let read = match (format, reader) {
        _ if text
            .fill_buf()
            .map_err(|cause| anyhow!("{name}: {cause}"))?
            .is_empty() =>
        {
            Ok(())
        }
        (Format::Trace, _) | (_, None) => trace::read(text, timeline),
        (Format::Table, Some(reader)) => table::read(text, reader, timeline),
        (Format::Json, Some(reader)) => json_log::read(text, reader, timeline),
        (_, Some(reader)) => log::read(text, format, reader, timeline),
    };
    read.map_err(|cause| match timeline.is_full() {
        true => anyhow!("{name}: {cause:#}"),
        false => anyhow!(
            "{name}: {cause:#} (read as {}; {OTHER_FORMATS})",
            format.noun()
        ),
    })
}

impl<'a> Reader<'a> {
    fn new(options: &'a Options, policies: &'a [Policy]) -> Result<Reader<'a>> {
        Ok(Reader {
            options,
            policies,
            fields: fields::wanted(&options.field, policies)?,
        })
    }

    fn proxies(&self) -> Proxies<'a> {
        Proxies {
            trusted: &self.options.trusted_proxy,
            policy: &self.policies[0],
        }
    }

    fn field(&self, role: Role) -> Option<&Field> {
        self.fields.iter().find(|field| field.role == role)
    }

    /// Without an accounts file, each key is often given as an account of its own.
    fn takes_keys_for_accounts(&self) -> bool {
        let in_query = matches!(
            &self.options.account_from,
            Some(AccountFrom::Query(QueryParameter(name))) if is_secret(name)
        );
        in_query
            || self
                .field(Role::Account)
                .and_then(Field::chosen)
                .is_some_and(is_secret)
    }
}
