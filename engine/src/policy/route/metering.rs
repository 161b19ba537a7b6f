//! Where a route finds how much to reserve, and how much was used.

use crate::policy::{
    AttributeSource,
    fault::{Fault, ensure},
};
use smol_str::SmolStr;
use std::{collections::BTreeMap, fmt};

const MAX_SOURCES: usize = 8;
const MAX_PATH_NAMES: usize = 8;
const MAX_NAME_BYTES: usize = 64;

/// Where an answer tells a true amount.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum UsageSource {
    OpenAi,
    Anthropic,
    /// The names of members, joined by dots.
    Path(SmolStr),
}

impl UsageSource {
    pub(crate) fn parse(text: &str) -> Result<UsageSource, String> {
        let path = text.trim_ascii();
        let is_name = |name: &str| {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_allowed)
        };
        match path.strip_prefix("$.").unwrap_or(path) {
            _ if path.eq_ignore_ascii_case("openai") => Ok(UsageSource::OpenAi),
            _ if path.eq_ignore_ascii_case("anthropic") => Ok(UsageSource::Anthropic),
            path if path.split('.').all(is_name) && path.split('.').count() <= MAX_PATH_NAMES => {
                Ok(UsageSource::Path(path.into()))
            }
            _ => Err(format!(
                "{text:?} is not \"openai\", \"anthropic\" or a path such as \"meta.units\", of up \
                 to {MAX_PATH_NAMES} names with letters, digits, _ and -"
            )),
        }
    }
}

/// As a policy file spells it.
impl fmt::Display for UsageSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            UsageSource::OpenAi => f.write_str("openai"),
            UsageSource::Anthropic => f.write_str("anthropic"),
            UsageSource::Path(path) if Self::parse(path).as_ref() == Ok(self) => f.write_str(path),
            UsageSource::Path(path) => write!(f, "$.{path}"),
        }
    }
}

/// Both lists are sorted by the amount's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Metering {
    pub(crate) from: Vec<(SmolStr, AttributeSource)>,
    pub(crate) usage: Vec<(SmolStr, UsageSource)>,
    /// The first source that could not be read.
    fault: Option<Fault>,
}

impl Metering {
    pub(super) fn add_from(&mut self, name: &str, source: &str) {
        let source = AttributeSource::parse(source);
        self.from
            .extend(keep(&mut self.fault, "amounts_from", name, source));
        self.from.sort_by(|one, other| one.0.cmp(&other.0));
    }

    pub(super) fn set_usage(&mut self, name: &str, source: &str) {
        self.usage.retain(|(known, _)| known != name);
        let source = UsageSource::parse(source);
        self.usage
            .extend(keep(&mut self.fault, "usage", name, source));
        self.usage.sort_by(|one, other| one.0.cmp(&other.0));
    }

    pub(crate) fn reads_openai(&self) -> bool {
        self.usage.iter().any(|it| it.1 == UsageSource::OpenAi)
    }

    pub(crate) fn has_param(&self) -> bool {
        self.from.iter().any(|(_, source)| source.is_param())
    }

    pub(super) fn check(&self, amounts: &BTreeMap<String, u64>) -> Result<(), Fault> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let from = Vec::from_iter(self.from.iter().map(|it| &*it.0));
        let usage = Vec::from_iter(self.usage.iter().map(|it| &*it.0));
        for (field, names) in [("amounts_from", from), ("usage", usage)] {
            ensure(names.len() <= MAX_SOURCES, field, || {
                format!("a route has at most {MAX_SOURCES} of these")
            })?;
            if let Some(name) = names.iter().find(|&&name| !amounts.contains_key(name)) {
                let right = format!("give it amounts = {{ {name} = 1000 }}, say");
                let cause = format!("the route reserves no {name:?}; {right}");
                return Err(Fault::new(field, cause).of_entry(name));
            }
        }
        Ok(())
    }
}

fn keep<T>(
    fault: &mut Option<Fault>,
    field: &'static str,
    name: &str,
    source: Result<T, String>,
) -> Option<(SmolStr, T)> {
    let note = |cause| _ = fault.get_or_insert(Fault::new(field, cause).of_entry(name));
    Some((name.into(), source.map_err(note).ok()?))
}
