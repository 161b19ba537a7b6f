//! What a request is made of, and under which names a file may hold each part.

use crate::text::quoted;
use anyhow::{Result, bail, ensure};
use ringlimit::{By, Kind, Policy};
use std::{collections::BTreeSet, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Time,
    Ip,
    Key,
    Account,
    Action,
    Cost,
    Method,
    Path,
    Duration,
    Attribute,
    Amount,
}

/// The columns that hold each role unless `--field` says otherwise. The first is its name.
const USUAL: [(Role, &[&str]); 9] = [
    (Role::Time, &["t", "time", "timestamp"]),
    (Role::Ip, &["ip"]),
    (Role::Key, &["key"]),
    (Role::Account, &["account"]),
    (Role::Action, &["action"]),
    (Role::Cost, &["cost"]),
    (Role::Method, &["method"]),
    (Role::Path, &["path"]),
    (Role::Duration, &["duration", "request_time"]),
];

/// One `--field NAME=COLUMN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldColumn {
    name: String,
    column: String,
}

impl FromStr for FieldColumn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text
            .split_once('=')
            .map(|(name, column)| (name.trim(), column.trim()))
        {
            Some((name, column)) if !name.is_empty() && !column.is_empty() => Ok(FieldColumn {
                name: name.into(),
                column: column.into(),
            }),
            _ => Err("write NAME=COLUMN"),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub(super) role: Role,
    pub(super) name: String,
    /// Where it is looked for.
    pub(super) columns: Vec<String>,
    /// `--field` named its one column.
    pub(super) is_chosen: bool,
}

impl Field {
    pub(super) fn chosen(&self) -> Option<&str> {
        self.is_chosen.then(|| self.columns[0].as_str())
    }

    pub(super) fn names_a_caller(&self) -> bool {
        matches!(self.role, Role::Ip | Role::Key | Role::Account)
    }

    /// Says that a file has no column for it.
    pub(super) fn missing(&self) -> String {
        match self.chosen() {
            Some(column) => format!("there is no column {}, which --field names", quoted(column)),
            None => {
                "there is no column t, time or timestamp; --field t=COLUMN names another".into()
            }
        }
    }

    /// The one match among a header's or an object's columns.
    pub(super) fn only<T>(&self, mut matches: impl Iterator<Item = T>) -> Result<Option<T>> {
        let (first, name) = (matches.next(), &self.name);
        ensure!(
            matches.next().is_none(),
            "more than one column could hold {name}; rename one, or choose with --field {name}=COLUMN"
        );
        Ok(first)
    }
}

/// The fields that these policies can tell from each other, with the time first. What no policy
/// looks at is left out, so that it costs no time and no memory.
pub(super) fn wanted(flags: &[FieldColumn], policies: &[Policy]) -> Result<Vec<Field>> {
    let field = |role, columns: Vec<String>| Field {
        role,
        name: columns[0].clone(),
        columns,
        is_chosen: false,
    };
    let usual =
        USUAL.map(|(role, columns)| field(role, columns.iter().map(|&name| name.into()).collect()));
    let mut named = BTreeSet::new();
    for limit in policies.iter().flat_map(Policy::limits) {
        named.extend(limit.amount().map(|name| (Role::Amount, name, "amounts")));
        named.extend(limit.keys().iter().filter_map(|part| match part {
            By::Attribute(name) => Some((Role::Attribute, name.as_str(), "attributes")),
            _ => None,
        }));
    }
    let named = (named.into_iter())
        .map(|(role, name, object)| field(role, vec![name.into(), format!("{object}.{name}")]));
    let defaults: Vec<Field> = usual.into_iter().chain(named).collect();

    let mut fields = defaults.clone();
    let is_among =
        |name: &str, columns: &[String]| columns.iter().any(|it| it.eq_ignore_ascii_case(name));
    for FieldColumn { name, column } in flags {
        if !defaults.iter().any(|field| is_among(name, &field.columns)) {
            bail!(
                "--field {}: write NAME=COLUMN, where NAME is t, ip, key, account, action, cost, \
                 method, path, duration, or an attribute or amount that a limit of the policy names",
                quoted(name)
            );
        }
        for (field, default) in fields.iter_mut().zip(&defaults) {
            if is_among(name, &default.columns) {
                ensure!(
                    !field.is_chosen,
                    "--field is given twice for {}",
                    field.name
                );
                (field.columns, field.is_chosen) = (vec![column.clone()], true);
            } else if !field.is_chosen && field.role <= Role::Cost {
                // A column that was chosen for one field no longer stands for another.
                field
                    .columns
                    .retain(|usual| !usual.eq_ignore_ascii_case(column));
            }
        }
    }
    let has_routes = policies.iter().any(|policy| !policy.routes().is_empty());
    let holds_places = (policies.iter().flat_map(Policy::limits))
        .any(|limit| matches!(limit.kind(), Kind::InFlight { .. }));
    fields.retain(|field| match field.role {
        Role::Method | Role::Path => has_routes || field.is_chosen,
        Role::Duration => holds_places || field.is_chosen,
        _ => true,
    });
    Ok(fields)
}
