//! The files that the commands read.

mod access_log;
pub mod accounts;
mod columns;
mod json;
mod json_log;
mod lines;
mod log_line;
mod number;
mod sheet;
mod table;
mod time;
pub mod trace;

pub use access_log::{AccountFrom, QueryParameter};
pub use columns::FieldColumn;
pub use time::TimeUnit;

use crate::{
    files::{self, open, source_name},
    replay::timeline::Timeline,
};
use anyhow::{Result, anyhow, ensure};
use ringlimit::Network;
use std::{io::BufRead, path::Path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// JSON Lines of requests and operations
    Trace,
    /// An access log in Common or Combined Log Format
    Log,
    /// CSV or TSV with a header row
    Table,
    /// One JSON object a line
    Json,
}

impl Format {
    fn of(path: &Path) -> Format {
        let unpacked = match path.file_stem() {
            Some(stem) if files::is_packed(path) => Path::new(stem),
            _ => path,
        };
        let extension = unpacked.extension().unwrap_or_default();
        match extension.to_ascii_lowercase().to_str() {
            Some("jsonl") => Format::Trace,
            Some("csv" | "tsv") => Format::Table,
            _ => Format::Log,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Format::Trace => "a trace",
            Format::Log => "an access log",
            Format::Table => "a table",
            Format::Json => "a JSON log",
        }
    }
}

/// How traffic is read.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Options {
    /// The format of every file [default: .jsonl is a trace, .csv and .tsv are tables, and
    /// anything else is a log]
    #[arg(long)]
    pub format: Option<Format>,
    /// For access logs: the field that names the account
    #[arg(long, value_name = "client|user|query:NAME")]
    pub account_from: Option<AccountFrom>,
    /// For access logs: the field that holds a key of the accounts file
    #[arg(long, value_name = "query:NAME", conflicts_with = "account_from")]
    pub key_from: Option<QueryParameter>,
    /// For access logs: where the client is in this range, read the quoted field after the user
    /// agent as X-Forwarded-For. May be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    pub trusted_proxy: Vec<Network>,
    /// For tables and JSON logs: where t, ip, key, account, action or cost is found. May be
    /// repeated
    #[arg(long, value_name = "NAME=COLUMN")]
    pub field: Vec<FieldColumn>,
    /// For tables and JSON logs: the unit of a time that is a number [default: s]
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<TimeUnit>,
}

impl Options {
    /// Reads files into one timeline.
    pub fn load(&self, paths: &[impl AsRef<Path>]) -> Result<Timeline> {
        let format_of = |path| self.format.unwrap_or_else(|| Format::of(path));
        let mut timeline = Timeline::default();
        for path in paths.iter().map(AsRef::as_ref) {
            self.read(
                &source_name(path),
                open(path)?,
                format_of(path),
                &mut timeline,
            )?;
        }
        let formats: Vec<Format> = paths.iter().map(|path| format_of(path.as_ref())).collect();
        for flag in self.idle_flags(&formats) {
            timeline.warn(format!("{flag} applies to none of these files' formats"));
        }
        Ok(timeline)
    }

    /// Adds one file to a timeline. An error names the file, the line and the cause.
    pub fn read(
        &self,
        name: &str,
        text: impl BufRead,
        format: Format,
        timeline: &mut Timeline,
    ) -> Result<()> {
        timeline.start_file(name, format == Format::Log)?;
        if self.takes_keys_for_accounts() {
            timeline.mask_accounts();
        }
        let before = timeline.len();
        let read = match format {
            Format::Trace => trace::read(text, timeline),
            Format::Log => access_log::read(text, self, timeline),
            Format::Table => table::read(text, self, timeline),
            Format::Json => json_log::read(text, self, timeline),
        };
        read.and_then(|()| {
            let has_requests = timeline.len() > before;
            ensure!(
                has_requests || format == Format::Trace,
                "it holds no request"
            );
            Ok(())
        })
        .map_err(|cause| {
            let noun = format.noun();
            anyhow!("{name}: {cause:#} (read as {noun}; --format chooses another)")
        })
    }

    /// Without an accounts file, each key is often given as an account of its own.
    fn takes_keys_for_accounts(&self) -> bool {
        let parameter = self.account_from.as_ref().and_then(AccountFrom::parameter);
        let column = columns::chosen(&self.field, columns::Field::Account);
        parameter.into_iter().chain(column).any(|name| {
            let name = name.to_ascii_lowercase();
            let secrets = ["key", "token", "secret", "authorization"];
            secrets.iter().any(|word| name.contains(word))
        })
    }

    fn idle_flags(&self, formats: &[Format]) -> impl Iterator<Item = &'static str> {
        let logs = formats.contains(&Format::Log);
        let columns = formats.contains(&Format::Table) || formats.contains(&Format::Json);
        let flags = [
            ("--account-from", self.account_from.is_some() && !logs),
            ("--key-from", self.key_from.is_some() && !logs),
            ("--trusted-proxy", !self.trusted_proxy.is_empty() && !logs),
            ("--field", !self.field.is_empty() && !columns),
            ("--time-unit", self.time_unit.is_some() && !columns),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, idle)| idle.then_some(flag))
    }
}
