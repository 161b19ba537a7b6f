//! What tables and JSON logs share: how their cells make a request.

use super::{
    Options, Reader, cell,
    client::{Client, address, is_host_name},
    fields::{Field, Role},
    number::Notation,
    time::{self, Times},
};
use crate::{
    record::{Caller, MAX_COST, Request},
    replay::timeline::Timeline,
    text::quoted,
};
use anyhow::{Context, Result, bail};

/// The account of a file that names no address, key or account.
const SOLE_ACCOUNT: &str = "all";

/// The rows of one file.
pub(super) struct Columns<'a> {
    reader: &'a Reader<'a>,
    first_record: u64,
    times: Times,
}

impl<'a> Columns<'a> {
    pub(super) fn new(reader: &'a Reader<'a>, timeline: &Timeline) -> Columns<'a> {
        Columns {
            reader,
            first_record: timeline.len(),
            times: Times::default(),
        }
    }

    /// Refuses a `--field` that names a column which the file lacks. `found` is by field.
    pub(super) fn check_chosen(&self, found: &[bool]) -> Result<()> {
        let mut fields = self.reader.fields.iter().zip(found);
        match fields.find(|&(field, &found)| field.is_chosen && !found) {
            Some((field, _)) => bail!(field.missing()),
            None => Ok(()),
        }
    }

    pub(super) fn push<'c>(
        &mut self,
        line: u32,
        cells: impl Iterator<Item = Result<(&'c Field, &'c str)>>,
        notation: Notation,
        timeline: &mut Timeline,
    ) -> Result<()> {
        let (mut t, mut request) = (None, Request::default());
        for cell in cells {
            let (field, text) = cell?;
            match field.role {
                _ if cell::present(text).is_none() => {}
                Role::Time => t = Some(text),
                Role::Ip => request.ip = Some(self.client(text)?.address(timeline)?),
                _ => fill(&mut request, field, text, notation, self.reader.options)?,
            }
        }
        let t = t.context("the time is missing")?;
        let t = self.times.cell(
            t,
            notation,
            self.reader.options.time_unit.unwrap_or_default(),
        )?;
        timeline.push_request(line, t, &request)
    }

    fn client<'c>(&self, cell: &'c str) -> Result<Client<'c>> {
        let found = address(cell).or_else(|| self.reader.proxies().in_list(cell));
        // Neither a mistyped address nor a time passes for a host name.
        let is_host =
            || is_host_name(cell) && !cell.contains(':') && cell.contains(char::is_alphabetic);
        (found.map(Client::Address))
            .or_else(|| is_host().then_some(Client::Host(cell)))
            .with_context(|| {
                format!(
                    "ip is {}, which is not an address or a host name",
                    quoted(cell)
                )
            })
    }

    /// Ends a file that had these fields.
    pub(super) fn finish(self, found: &[bool], timeline: &mut Timeline) {
        if timeline.len() == self.first_record {
            return;
        }
        let mut fields = self.reader.fields.iter().zip(found);
        if !fields.any(|(field, &found)| found && field.names_a_caller()) {
            timeline.give_file_to_account(SOLE_ACCOUNT);
            timeline.warn_of_file(&format!(
                "it has no ip, key or account column, so all rows are the one account \
                 \"{SOLE_ACCOUNT}\"; --field names such a column"
            ));
        }
        self.reader.doubt_units(timeline);
    }
}

/// Puts a field other than the time and the address into a request. Access logs use it too.
pub(super) fn fill<'a>(
    request: &mut Request<&'a str>,
    field: &'a Field,
    text: &'a str,
    notation: Notation,
    options: &Options,
) -> Result<()> {
    let (name, details) = (field.name.as_str(), &mut request.details);
    match field.role {
        Role::Time | Role::Ip => {}
        // Whoever recorded an account had already looked the key up.
        Role::Key if matches!(request.caller, Caller::Account(_)) => {}
        Role::Key => request.caller = cell::key(text).map_or(Caller::Anonymous, Caller::Key),
        Role::Account => request.caller = Caller::Account(text),
        Role::Action => request.action = Some(text),
        Role::Cost => request.cost = notation.whole(name, text, 1..=MAX_COST)?,
        Role::Method => details.method = Some(text),
        Role::Path => details.path = Some(path_of(text)),
        Role::Duration => {
            let unit = options.duration_unit.unwrap_or_default();
            let read = time::from_number(&notation.plain(text)?, unit);
            details.duration = read.context("in the duration")?;
        }
        Role::Attribute => details.attributes.push((name, text)),
        Role::Amount => match notation.whole(name, text, 0..=MAX_COST)? {
            0 => {}
            amount => details.amounts.push((name, amount)),
        },
    }
    Ok(())
}

/// The path in a request's target, which may be a whole URL.
pub(super) fn path_of(target: &str) -> &str {
    let path = target.split(['?', '#']).next().unwrap_or_default();
    match path.split_once("://") {
        Some((scheme, rest)) if !scheme.contains('/') => {
            rest.find('/').map_or("/", |at| &rest[at..])
        }
        _ => path,
    }
}
