//! What the tables of a policy file share.

use crate::{Error, policy::fault::Fault};
use std::{collections::BTreeMap, ops::Range};
use toml::Spanned;

/// An error, with the part of the file that it is about.
pub(super) type Located = (Range<usize>, Error);

pub(super) fn unplaced<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}

pub(super) type Numbers = BTreeMap<String, Spanned<i64>>;

pub(super) fn span_of<T>(value: &Option<Spanned<T>>) -> Option<Range<usize>> {
    value.as_ref().map(Spanned::span)
}

pub(super) fn span_of_entry(table: &Numbers, fault: &Fault) -> Option<Range<usize>> {
    table.get(fault.entry.as_ref()?).map(Spanned::span)
}

pub(super) fn list(names: &[String]) -> Option<Spanned<Vec<String>>> {
    (!names.is_empty()).then(|| unplaced(names.to_vec()))
}
