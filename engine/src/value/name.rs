//! The names of limits and plans, kept once for the life of the process.
//!
//! A name is then two bytes, so a decision that holds one stays `Copy` and gives its headers as
//! `&'static str`. Only an operator's names come here, never a client's text.

use crate::Error;
use once_cell::race::OnceBox;
use std::{
    array,
    collections::BTreeMap,
    fmt,
    num::NonZeroU16,
    sync::{Mutex, PoisonError},
};

const MAX_BYTES: usize = 64;
/// Plans that only accounts name may fill half the room, so they cannot block a new policy.
const MAX_UNDECLARED: usize = 32_768;
const MAX_NAMES: usize = u16::MAX as usize - 1;

static IDS: Mutex<BTreeMap<&'static str, Name>> = Mutex::new(BTreeMap::new());
static SPELLINGS: NameMap<Spellings> = NameMap::new();

/// The name of a limit or a plan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(NonZeroU16);

struct Spellings {
    text: Box<str>,
    headers: [Box<str>; 3],
}

impl Name {
    /// Stands for a name that was refused, until the policy reports that. Its text is empty.
    pub(crate) const INVALID: Name = Name(NonZeroU16::MAX);

    /// A name that a policy declares.
    pub(crate) fn declare(text: &str) -> Result<Name, Error> {
        Name::intern(text, MAX_NAMES)
    }

    /// The plan of an account, which no policy need have.
    pub(crate) fn undeclared(text: &str) -> Result<Name, Error> {
        Name::intern(text, MAX_UNDECLARED)
    }

    fn intern(text: &str, room: usize) -> Result<Name, Error> {
        check_spelling(text)?;
        let mut ids = IDS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = ids.get(text) {
            return Ok(*name);
        }
        if ids.len() >= room {
            return Err(Error::invalid(format!(
                "a process knows at most {room} different names of limits and plans"
            )));
        }
        let name = Name(NonZeroU16::MIN.saturating_add(ids.len() as u16));
        let spellings = SPELLINGS.get_or_insert(name, || Spellings {
            text: text.into(),
            headers: ["Limit", "Remaining", "Reset"]
                .map(|figure| format!("X-RateLimit-{figure}-{text}").into()),
        });
        ids.insert(&spellings.text, name);
        Ok(name)
    }

    #[inline]
    pub(crate) fn as_str(self) -> &'static str {
        SPELLINGS.get(self).map_or("", |found| &found.text)
    }

    /// The headers for a limit of this name: its limit, what remains, and its reset.
    pub(crate) fn headers(self) -> [&'static str; 3] {
        let found = SPELLINGS.get(self);
        array::from_fn(|at| found.map_or("", |found| &found.headers[at]))
    }

    /// For keeping a name in an atomic. 0 is none.
    #[inline]
    pub(crate) fn to_bits(name: Option<Name>) -> u16 {
        name.map_or(0, |name| name.0.get())
    }

    #[inline]
    pub(crate) fn from_bits(bits: u16) -> Option<Name> {
        NonZeroU16::new(bits).map(Name)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// Refuses what cannot be the name of a limit or a plan.
pub(crate) fn check_spelling(text: &str) -> Result<(), Error> {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    if (1..=MAX_BYTES).contains(&text.len()) && text.bytes().all(is_allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{text:?} is no name: use 1 to {MAX_BYTES} of a-z, 0-9, _ and -"
    )))
}

/// A value for each name, found without a lock. Room is taken 256 names at a time.
pub(crate) struct NameMap<T>([OnceBox<[OnceBox<T>; 256]>; 256]);

impl<T> NameMap<T> {
    pub(crate) const fn new() -> Self {
        Self([const { OnceBox::new() }; 256])
    }

    #[inline]
    pub(crate) fn get(&self, name: Name) -> Option<&T> {
        let [page, at] = name.0.get().to_be_bytes().map(usize::from);
        self.0[page].get()?[at].get()
    }

    #[inline]
    pub(crate) fn get_or_insert(&self, name: Name, make: impl FnOnce() -> T) -> &T {
        let [page, at] = name.0.get().to_be_bytes().map(usize::from);
        let page = self.0[page].get_or_init(|| Box::new([const { OnceBox::new() }; 256]));
        page[at].get_or_init(|| Box::new(make()))
    }
}
