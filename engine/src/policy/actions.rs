//! The limited actions, found by name without allocating.

use super::check_limit;
use crate::Error;
use hashbrown::HashTable;
use std::fmt;

const MAX_ACTIONS: usize = 10_000;
/// So many names are compared more quickly than one is hashed.
const FEW: usize = 6;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Actions {
    /// Trimmed lower-case names and their limits, in the order given.
    entries: Vec<(Box<str>, u32)>,
    index: HashTable<usize>,
    /// Whether the policy names none, and so has `cancel`.
    is_built_in: bool,
}

/// Only the operator adds names, so the hash needs no key. It samples the length and four bytes
/// of what a client sends, and ignores ASCII case.
#[inline]
fn hash(name: &str) -> u64 {
    let byte = |at: usize| name.as_bytes().get(at).map_or(0, |byte| byte | 0x20);
    let length = name.len();
    let sample = [
        byte(0),
        byte(length / 2),
        byte(length.wrapping_sub(2)),
        byte(length.wrapping_sub(1)),
    ];
    let spread = (u64::from(u32::from_le_bytes(sample)) + ((length as u64) << 32))
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    spread ^ spread >> 32
}

/// A name as it is compared.
pub(super) fn fold(name: &str) -> String {
    name.trim_ascii().to_ascii_lowercase()
}

pub(super) fn check_name(trimmed: &str) -> Result<(), Error> {
    if trimmed.is_empty() || trimmed.len() > MAX_NAME_BYTES {
        return Err(Error::invalid(format!(
            "an action's name must have 1 to {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}

impl Actions {
    pub(super) fn built_in() -> Self {
        let mut actions = Self {
            is_built_in: true,
            ..Self::default()
        };
        actions.push("cancel", 30);
        actions
    }

    pub(super) fn is_built_in(&self) -> bool {
        self.is_built_in
    }

    pub(super) fn add(&mut self, name: &str, limit: impl Into<i128>) -> Result<(), Error> {
        let name = name.trim_ascii();
        check_name(name)?;
        if self.index_of(name).is_some() {
            return Err(Error::invalid(format!(
                "the action {name:?} is given twice; letter case and outer white space do not count"
            )));
        }
        if self.entries.len() == MAX_ACTIONS {
            return Err(Error::invalid(format!(
                "a policy has at most {MAX_ACTIONS} actions"
            )));
        }
        self.push(name, check_limit(limit)?);
        Ok(())
    }

    pub(super) fn push(&mut self, name: &str, limit: u32) {
        let Self { entries, index, .. } = self;
        index.insert_unique(hash(name), entries.len(), |&at| hash(&entries[at].0));
        entries.push((name.to_ascii_lowercase().into(), limit));
    }

    #[inline]
    pub(super) fn index_of(&self, name: &str) -> Option<usize> {
        let name = name.trim_ascii();
        // The plain comparison is several times faster, and is the one that usually holds.
        let is_it =
            |(known, _): &(Box<str>, u32)| **known == *name || known.eq_ignore_ascii_case(name);
        match self.entries.len() {
            ..=FEW => self.entries.iter().position(is_it),
            _ => (self.index.find(hash(name), |&at| is_it(&self.entries[at]))).copied(),
        }
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.entries.iter().map(|(name, limit)| (&**name, *limit))
    }
}

impl PartialEq for Actions {
    fn eq(&self, other: &Self) -> bool {
        let shared = |(name, limit)| {
            other
                .index_of(name)
                .is_some_and(|at| other.entries[at].1 == limit)
        };
        self.entries.len() == other.entries.len() && self.iter().all(shared)
    }
}

impl Eq for Actions {}

impl fmt::Debug for Actions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
