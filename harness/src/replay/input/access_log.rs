//! Access logs in Common and Combined Log Format.

use super::{
    Options, lines,
    log_line::{Line, Times},
};
use crate::{
    record::{Caller, Request},
    replay::timeline::Timeline,
};
use anyhow::{Result, ensure};
use std::{borrow::Cow, io::BufRead, net::IpAddr, str::FromStr};

/// How many of a file's skipped lines are named.
const NAMED_SKIPS: usize = 5;

/// The field of a log that names the account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccountFrom {
    Client,
    User,
    Query(QueryParameter),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueryParameter(String);

impl AccountFrom {
    pub(super) fn parameter(&self) -> Option<&str> {
        match self {
            AccountFrom::Query(QueryParameter(name)) => Some(name),
            _ => None,
        }
    }
}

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

pub(super) fn read(text: impl BufRead, options: &Options, timeline: &mut Timeline) -> Result<()> {
    let mut times = Times::default();
    let (before, mut named_callers) = (timeline.len(), false);
    let (mut skipped, mut first_skipped) = (0, Vec::new());
    lines::for_each(text, |number, bytes| {
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
        let Some(line) = Line::parse(&text, &mut times) else {
            skipped += 1;
            if first_skipped.len() < NAMED_SKIPS {
                first_skipped.push(number.to_string());
            }
            return Ok(());
        };
        let address = line.address(&options.trusted_proxy);
        let caller = caller(&line, address, options).unwrap_or(Caller::Anonymous);
        let action = line.parameter("action");
        named_callers |= caller != Caller::Anonymous;
        let request = Request {
            ip: Some(address.map_or_else(|| timeline.address_of_host(line.client), Ok)?),
            caller: caller.map(AsRef::as_ref),
            action: action.as_deref(),
            ..Request::default()
        };
        timeline.push_request(number, line.t, request)
    })?;

    ensure!(
        timeline.len() > before || skipped == 0,
        "it holds no request: line {} has no client and time, nor has any other",
        first_skipped[0]
    );
    if skipped > 0 {
        let more = if skipped > NAMED_SKIPS as u64 {
            ", …"
        } else {
            ""
        };
        let lines = format!("line {}{more}", first_skipped.join(", line "));
        timeline.skip(skipped, &format!("without a client and a time ({lines})"));
    }
    if !named_callers && (options.account_from.is_some() || options.key_from.is_some()) {
        timeline.warn_of_file(
            "no line has the field for an account or key, so only the IP layer applies",
        );
    }
    Ok(())
}

fn caller<'a>(
    line: &Line<'a>,
    address: Option<IpAddr>,
    options: &Options,
) -> Option<Caller<Cow<'a, str>>> {
    if let Some(QueryParameter(name)) = &options.key_from {
        return line.parameter(name).map(Caller::Key);
    }
    let account = match (options.account_from.as_ref()?, address) {
        // A bare IPv4 address has only one spelling.
        (AccountFrom::Client, Some(_))
            if address == line.peer && !line.client.contains([':', '[', '%']) =>
        {
            line.client.into()
        }
        (AccountFrom::Client, Some(address)) => address.to_canonical().to_string().into(),
        (AccountFrom::Client, None) => line.client.to_ascii_lowercase().into(),
        (AccountFrom::User, _) if matches!(line.user, "-" | "\"\"") => return None,
        (AccountFrom::User, _) => line.user.into(),
        (AccountFrom::Query(QueryParameter(name)), _) => line.parameter(name)?,
    };
    Some(Caller::Account(account))
}
