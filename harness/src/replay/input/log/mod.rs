//! Access logs. A [`Splitter`] knows a layout and cuts a line into a [`Line`]; from there on, all
//! layouts are read alike.

mod combined;
mod described;
mod escapes;
mod layout;
mod line;
mod named;
mod positions;
mod timing;
mod w3c;

pub use layout::Layout;

use super::{
    AccountFrom, DOCKER_HINT, Format, Options, QueryParameter, Reader, cell,
    columns::{fill, path_of},
    fields::{Field, Role},
    lines::{self, Skipped},
    number::Notation,
    trace,
};
use crate::{
    record::{Caller, Request},
    replay::timeline::Timeline,
    text::counted,
};
use anyhow::{Result, bail};
use clap::ValueEnum;
use line::{Line, Split, Splitter};
use ringlimit::{Params, Policy};
use std::{borrow::Cow, io::BufRead};

fn splitter<'r>(format: Format, reader: &'r Reader<'r>) -> Result<Box<dyn Splitter<'r> + 'r>> {
    Ok(match (format, &reader.options.log_format) {
        (Format::Log, None) => Box::new(combined::Combined::new(reader)),
        (Format::Log, Some(layout)) => Box::new(described::Described::custom(layout, reader)?),
        (Format::W3c, _) => Box::new(w3c::W3c::new(reader)),
        _ => Box::new(described::Described::named(format, reader)?),
    })
}

pub(super) fn read(
    text: impl BufRead,
    format: Format,
    reader: &Reader<'_>,
    timeline: &mut Timeline,
) -> Result<()> {
    let (mut splitter, before) = (splitter(format, reader)?, timeline.len());
    let (mut skipped, mut first_skipped) = (Skipped::default(), Vec::new());
    let mut requests = Requests {
        reader,
        keeps_paths: reader.field(Role::Path).is_some(),
        in_query: (reader.fields.iter())
            .filter_map(|field| Some((field, field.chosen()?.strip_prefix("query:")?)))
            .collect(),
        keeps_durations: reader.field(Role::Duration).is_some(),
        reads_action: reader.policies.iter().any(Policy::reads_action_parameter),
        reads_query: needs_query(reader),
        named_callers: false,
        conflicts: 0,
        bad_values: 0,
        first_bad_value: None,
    };
    lines::for_each(text, timeline, |number, bytes, timeline| {
        let text = lines::lossy(bytes);
        match splitter.split(&text, &mut |line| requests.push(number, line, timeline))? {
            Split::Request | Split::Directive => {}
            Split::Other => {
                skipped.add(number);
                if first_skipped.len() < LINES_FOR_A_HINT {
                    first_skipped.push(text.to_string());
                }
            }
        }
        Ok(())
    })?;

    if let Some(first) = skipped.first().filter(|_| timeline.len() == before) {
        bail!(
            "it holds no request: {first} has no client and time where this format has them, nor \
             has any other{}",
            hint(&first_skipped, reader)
                .map(|hint| format!("; {hint}"))
                .unwrap_or_default()
        );
    }
    skipped.report("a client and a time", timeline);
    let is_chosen = |role| reader.field(role).is_some_and(|field| field.is_chosen);
    if is_chosen(Role::Time) || is_chosen(Role::Duration) {
        reader.doubt_units(timeline);
    }
    for warning in splitter.warnings().into_iter().chain(requests.warnings()) {
        if timeline.len() > before {
            timeline.warn_of_file(&warning);
        }
    }
    Ok(())
}

/// Without an account, a request's action matters only to a limit that names it.
fn needs_query(reader: &Reader<'_>) -> bool {
    let Options {
        account_from,
        key_from,
        field,
        ..
    } = reader.options;
    let looks = |policy: &Policy| {
        policy.attributes().next().is_some()
            || (policy.limits().iter()).any(|limit| !limit.action_names().is_empty())
    };
    account_from.is_some()
        || key_from.is_some()
        || !field.is_empty()
        || reader.policies.iter().any(looks)
}

const LINES_FOR_A_HINT: usize = 20;
const ENVOY_HINT: &str = "Envoy's default format names a client only in X-Forwarded-For, which \
                          use_remote_address fills";

/// What a file that was refused looks like. It is only advice: the user chooses.
fn hint(lines: &[String], reader: &Reader<'_>) -> Option<String> {
    let first = lines.first()?;
    if first.starts_with("{\"log\":") {
        return Some(DOCKER_HINT.into());
    }
    if reader.options.format == Some(Format::Envoy) && first.starts_with('[') {
        return Some(ENVOY_HINT.into());
    }
    let no_flags = Options::default();
    let plain = Reader::new(&no_flags, reader.policies).ok()?;
    let fits = |&format: &Format| match format {
        Format::Trace => trace::parse_line(first.as_bytes()).is_ok(),
        Format::Json => first.starts_with('{'),
        Format::Table => false,
        _ => splitter(format, &plain).is_ok_and(|mut splitter| {
            (lines.iter())
                .any(|line| matches!(splitter.split(line, &mut |_| Ok(())), Ok(Split::Request)))
        }),
    };
    let format = Format::value_variants().iter().copied().find(fits)?;
    Some(format!(
        "it looks like --format {}",
        format.to_possible_value()?.get_name()
    ))
}

/// Makes requests of one file's lines.
struct Requests<'r> {
    reader: &'r Reader<'r>,
    keeps_paths: bool,
    keeps_durations: bool,
    reads_query: bool,
    /// Under a policy with routes, `action` may be one of the API's own parameters.
    reads_action: bool,
    /// The fields that `--field` takes from the query, each with its parameter.
    in_query: Vec<(&'r Field, &'r str)>,
    named_callers: bool,
    /// Lines that give two values for one parameter.
    conflicts: u64,
    /// Costs and amounts that are no whole numbers.
    bad_values: u64,
    first_bad_value: Option<String>,
}

impl Requests<'_> {
    fn push(&mut self, number: u32, line: &Line<'_, '_>, timeline: &mut Timeline) -> Result<()> {
        let Reader {
            options, policies, ..
        } = self.reader;
        let query = if self.reads_query { line.query() } else { "" };
        let mut params = Params::new(&policies[0]);
        let mut keeps_query = false;
        if !query.is_empty() {
            self.conflicts += u64::from(params.read_query(query).is_err());
            keeps_query = params.attributes().next().is_some()
                || (policies[1..].iter()).any(|policy| policy.attributes().next().is_some());
        }
        let from_query = |name: &str| Params::value_in(query, name);
        let caller: Option<Caller<Cow<'_, str>>> = match (&options.key_from, &options.account_from)
        {
            (Some(QueryParameter(name)), _) if name == "key" => {
                params.key().map(|key| Caller::Key(key.into()))
            }
            (Some(QueryParameter(name)), _) => from_query(name).map(Caller::Key),
            (_, Some(AccountFrom::Client)) => Some(Caller::Account(line.client_name())),
            (_, Some(AccountFrom::User)) => line
                .user
                .as_deref()
                .map(|user| Caller::Account(user.into())),
            (_, Some(AccountFrom::Query(QueryParameter(name)))) => {
                from_query(name).map(Caller::Account)
            }
            (None, None) => None,
        };
        let mut request = Request {
            ip: Some(line.client.address(timeline)?),
            caller: (caller.as_ref()).map_or(Caller::Anonymous, |caller| caller.map(AsRef::as_ref)),
            action: params.action().filter(|_| self.reads_action),
            ..Request::default()
        };
        if self.keeps_paths && !line.target.is_empty() {
            request.details.method = Some(line.method).filter(|method| !method.is_empty());
            request.details.path = Some(path_of(&line.target));
        }
        request.details.query = keeps_query.then_some(query);
        if self.keeps_durations {
            request.details.duration = line.duration;
        }

        let in_query: Vec<_> = (self.in_query.iter())
            .filter_map(|&(field, name)| Some((field, from_query(name)?)))
            .collect();
        for (field, text) in line.chosen.iter().chain(&in_query) {
            // A client may have chosen the value, so a bad one must not end the replay.
            if let Some(text) = cell::present(text)
                && let Err(cause) = fill(&mut request, field, text, Notation::Unknown, options)
            {
                self.bad_values += 1;
                self.first_bad_value
                    .get_or_insert_with(|| format!("line {number}: {cause:#}"));
            }
        }
        self.named_callers |= request.caller != Caller::Anonymous;
        timeline.push_request(number, line.t, &request)
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let options = self.reader.options;
        let wants_callers = options.account_from.is_some() || options.key_from.is_some();
        let no_callers = (wants_callers && !self.named_callers).then(|| {
            "no line has the field for an account or key, so only the IP layer applies".into()
        });
        let conflicts = (self.conflicts > 0).then(|| {
            format!(
                "the first value was taken in {} with two values for one parameter; serve answers \
                 such a request with 400",
                counted(self.conflicts, "line")
            )
        });
        let bad_values = self.first_bad_value.as_ref().map(|first| {
            let values = counted(self.bad_values, "value");
            format!("passed over {values} that cannot be read ({first})")
        });
        [no_callers, conflicts, bad_values].into_iter().flatten()
    }
}
