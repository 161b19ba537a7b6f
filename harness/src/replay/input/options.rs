//! The flags that say how traffic is read.

use super::{FieldColumn, Layout, TimeUnit};
use crate::files::unpacked_extension;
use ringlimit::Network;
use std::{path::Path, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// JSON Lines of requests and operations, as `serve --log` writes them
    Trace,
    /// An access log in Common or Combined Log Format
    Log,
    /// CSV or TSV with a header row
    Table,
    /// One JSON object a line
    Json,
    /// HAProxy's HTTP, HTTPS or TCP log
    Haproxy,
    /// An AWS Application or Classic Load Balancer's log
    Alb,
    /// A log with a #Fields line, as IIS and CloudFront write it
    W3c,
    /// Envoy's or Istio's default access log
    Envoy,
    /// An Amazon S3 server access log
    S3,
}

impl Format {
    pub(super) fn is_access_log(self) -> bool {
        !matches!(self, Format::Trace | Format::Table | Format::Json)
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Format::Trace => "a trace",
            Format::Log => "an access log",
            Format::Table => "a table",
            Format::Json => "a JSON log",
            Format::Haproxy => "an HAProxy log",
            Format::Alb => "an AWS load balancer's log",
            Format::W3c => "a W3C log",
            Format::Envoy => "an Envoy log",
            Format::S3 => "an S3 log",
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
    /// The layout of the access logs, as the text of nginx's log_format
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub log_format: Option<Layout>,
    /// For access logs: the field that names the account
    #[arg(long, value_name = "client|user|query:NAME")]
    pub account_from: Option<AccountFrom>,
    /// For access logs: the field that holds a key of the accounts file
    #[arg(long, value_name = "query:NAME", conflicts_with = "account_from")]
    pub key_from: Option<QueryParameter>,
    /// Where a request came from this range, its client is in X-Forwarded-For: in the default
    /// format, the quoted field after the user agent. May be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',')]
    pub trusted_proxy: Vec<Network>,
    /// The column, or the log's variable, that holds t, ip, key, account, action, cost, method,
    /// path, duration, or one of the policy's attributes and amounts. May be repeated
    #[arg(long, value_name = "NAME=COLUMN")]
    pub field: Vec<FieldColumn>,
    /// The unit of a time that is a number, in a column or a field that --field names [default: s]
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<TimeUnit>,
    /// The unit of a duration in a column or a field that --field names [default: s]
    #[arg(long, value_name = "UNIT")]
    pub duration_unit: Option<TimeUnit>,
}

impl Options {
    pub(super) fn format_of(&self, path: &Path) -> Format {
        self.format
            .unwrap_or_else(|| match unpacked_extension(path).as_str() {
                "jsonl" => Format::Trace,
                "csv" | "tsv" => Format::Table,
                _ => Format::Log,
            })
    }
}

/// The field of a log that names the account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccountFrom {
    Client,
    User,
    Query(QueryParameter),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryParameter(pub(super) String);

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
