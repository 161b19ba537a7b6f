//! What is wrong with one field of a limit, a plan or a route.

use crate::{Error, value::kind::Flaw};
use std::fmt::Display;

const MAX_LABEL_BYTES: usize = 64;

/// The policy file turns the field into a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fault {
    pub(super) field: &'static str,
    /// Which entry, where the field is a table.
    pub(super) entry: Option<String>,
    cause: String,
}

impl Fault {
    pub(super) fn new(field: &'static str, cause: impl Display) -> Fault {
        Fault {
            field,
            entry: None,
            cause: cause.to_string(),
        }
    }

    pub(super) fn of_entry(self, entry: &str) -> Fault {
        let entry = Some(entry.to_owned());
        Fault { entry, ..self }
    }

    pub(super) fn into_cause(self) -> Error {
        Error::invalid(self.cause)
    }

    /// `kind` and `name` tell whose field it is, as in `limit "daily"`.
    pub(super) fn into_error(self, kind: &str, name: &str) -> Error {
        let Fault { field, cause, .. } = self;
        Error::invalid(match name {
            "" => format!("a {kind}'s {field}: {cause}"),
            _ => format!("{kind} {name:?}, {field}: {cause}"),
        })
    }
}

impl From<Flaw> for Fault {
    fn from((field, cause): Flaw) -> Fault {
        Fault::new(field, cause)
    }
}

pub(super) fn ensure(
    holds: bool,
    field: &'static str,
    cause: impl FnOnce() -> String,
) -> Result<(), Fault> {
    holds
        .then_some(())
        .ok_or_else(|| Fault::new(field, cause()))
}

/// Checks the name of an attribute or an amount.
pub(super) fn check_label(field: &'static str, text: &str) -> Result<(), Fault> {
    let is_allowed = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    let is_right = (1..=MAX_LABEL_BYTES).contains(&text.len()) && text.chars().all(is_allowed);
    ensure(is_right, field, || {
        format!("{text:?} is no name: use 1 to {MAX_LABEL_BYTES} letters, digits, _, - and .")
    })
}

/// Whether HTTP allows this as a method or as a header's name.
pub(super) fn is_token(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    (1..=256).contains(&text.len()) && text.bytes().all(is_allowed)
}

/// The first item that has come before.
pub(super) fn repeated<T: PartialEq>(items: &[T]) -> Option<&T> {
    let is_repeat = |(at, item): &(usize, &T)| items[..*at].contains(item);
    items
        .iter()
        .enumerate()
        .find(is_repeat)
        .map(|(_, item)| item)
}
