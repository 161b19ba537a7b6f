//! What `decide.lua` replies.

use super::{
    assume::Assumed,
    question::{Question, Subject},
    reading::Reading,
    record::AccountRecord,
    terms::Granted,
    wire::Reader,
};
use crate::{redis::link::unreadable, store::StoreError};
use smallvec::SmallVec;
use smol_str::SmolStr;

pub(crate) struct Reply {
    /// Whether the request passed the address. One that only reads does not.
    pub(crate) passed: bool,
    pub(crate) address: Option<Reading>,
    /// `None` if the address refused, or the key is not valid.
    pub(crate) rest: Option<Rest>,
}

/// In the order of the script's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Verdict {
    #[default]
    Refused,
    Admitted,
    /// An [assumption](super::assume) was wrong, so no window was read.
    Mistaken,
}

/// The reply on the steps after the address.
#[derive(Default)]
pub(crate) struct Rest {
    pub(crate) verdict: Verdict,
    /// The store's, in nanoseconds.
    pub(crate) time: u64,
    /// Empty where there is no account.
    pub(crate) account: SmolStr,
    pub(crate) stored: AccountRecord,
    /// `None` where there is no account.
    pub(crate) granted: Option<Granted>,
    /// In the order of the question's windows.
    pub(crate) readings: SmallVec<[Reading; 3]>,
}

impl Question<'_> {
    pub(super) fn read(
        &self,
        reply: &[u8],
        time: u64,
        assumed: &Assumed<'_>,
    ) -> Result<Reply, StoreError> {
        let read = |reply: &mut Reader<'_>| {
            let passed = reply.flag()?;
            let address = match self.address {
                Some(window) => Some(window.rule.shape.read(reply, time)?),
                None => None,
            };
            let rest = match reply.is_empty() {
                true => None,
                false => Some(self.read_rest(reply, time, assumed)?),
            };
            Some(Reply {
                passed,
                address,
                rest,
            })
        };
        read(&mut Reader(reply)).ok_or_else(unreadable)
    }

    fn read_rest(&self, reply: &mut Reader<'_>, time: u64, assumed: &Assumed<'_>) -> Option<Rest> {
        let verdicts = [Verdict::Refused, Verdict::Admitted, Verdict::Mistaken];
        let (verdict, found) = (*verdicts.get(reply.unsigned(1)? as usize)?, reply.text()?);
        let stored = AccountRecord::read(reply, assumed.sources.stored)?;
        let windows = self.windows.iter().filter(|_| verdict != Verdict::Mistaken);
        let readings = windows.map(|window| window.rule.shape.read(reply, time));
        Some(Rest {
            verdict,
            time,
            account: self.subject.and_then(Subject::name).unwrap_or(found).into(),
            granted: self.subject.map(|_| self.sources(&stored, time).granted()),
            readings: readings.collect::<Option<_>>()?,
            stored,
        })
    }
}
