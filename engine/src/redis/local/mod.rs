//! Decides in the process while a window has room to spare, and tells Redis afterwards.
//!
//! [`Local`] holds all the rules, and neither waits nor reads a clock by itself, so that a test
//! can play the network. [`BatchSender`] carries its messages.
//!
//! Why a window stays within its limit and one share for each node: Redis admits nothing past
//! the limit, and a node admits nothing on a reading that shows the window near it. So once a
//! window is full, only charges made on earlier readings can still arrive. A node has at most
//! its share of those, because whatever confirms its charges also brings it a newer reading.

mod accounts;
mod batch_sender;
mod clock;
mod copies;
mod decide;
mod outbox;
mod pending;
#[cfg(all(test, unix, not(ringlimit_loom)))]
mod tests;
mod window;

pub(super) use accounts::KEPT_CHANGES;
pub(super) use batch_sender::BatchSender;
pub(super) use window::LocalWindow;

use super::{
    counting::{
        question::{Question, Subject},
        reading::{Outcome, Reading},
        reply::{Reply, Verdict},
        terms::Granted,
        window::{WindowCharge, met_by},
    },
    names::Names,
};
use crate::{redis::ceiling::Room, store::KeyId};
use accounts::{Accounts, Changes};
use clock::StoreClock;
use copies::Copies;
use outbox::Outbox;
use smol_str::SmolStr;
use std::{ops::Range, sync::Arc};
use window::LEAST_LIMIT;

/// When a node asks Redis about a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Counting {
    /// Always. No window passes its limit.
    #[default]
    Exact,
    /// As a window nears its limit, for limits under 100, and for requests in flight. Otherwise
    /// the node admits the request from memory, and Redis has the charge within 1 s.
    ///
    /// Only Redis's count refuses, though a node repeats a refusal for up to 1 s. With N processes,
    /// a window holds at most its limit and N × 5% of it.
    /// Call [`flush`](super::RedisStore::flush) before the process ends.
    LocalFirst,
}

/// One node's memory. Every `now` is in milliseconds on that node's own steady clock.
pub(super) struct Local {
    names: Names,
    is_cluster: bool,
    clock: StoreClock,
    accounts: Accounts,
    copies: Copies,
    outbox: Outbox,
}

/// What a node must know of the moment at which it put a question, to learn from the reply.
pub(super) struct Asking {
    sent: u64,
    generation: u64,
}

/// What the windows of one step of a reply have in common.
struct Lesson<'a> {
    question: Question<'a>,
    account: &'a str,
    granted: Option<&'a Granted>,
    is_refused: bool,
    asked: Range<u64>,
}

impl Local {
    fn new(names: Names, is_cluster: bool) -> Local {
        Local {
            names,
            is_cluster,
            clock: StoreClock::default(),
            accounts: Accounts::new(),
            copies: Copies::new(),
            outbox: Outbox::default(),
        }
    }

    #[inline]
    pub(super) fn find_window(
        &self,
        charge: &WindowCharge<'_>,
        account: &str,
    ) -> Option<Arc<LocalWindow>> {
        self.copies.find(charge, account)
    }

    pub(super) fn owner_of(&self, key: KeyId, now: u64) -> Option<SmolStr> {
        self.clock.at(now)?;
        Some(self.accounts.find(Subject::Key(&key), now)?.name.clone())
    }

    /// Drops what the node knows of an account, or with `None` of all.
    pub(super) fn forget(&self, account: Option<&str>) {
        self.accounts.forget(account);
    }

    /// The windows of a question in which this node has charges that Redis may lack.
    pub(super) fn unconfirmed_of(&self, question: Question<'_>) -> Vec<Arc<LocalWindow>> {
        let account = question
            .subject
            .and_then(|subject| self.accounts.name_of(subject));
        let account = account.unwrap_or_default();
        let windows = question
            .all_windows()
            .filter_map(|charge| self.find_window(charge, &account));
        windows
            .filter(|window| window.waiting_since().is_some())
            .collect()
    }

    /// To be called before the question is sent.
    pub(super) fn asking(&self, now: u64) -> Asking {
        Asking {
            sent: now,
            generation: self.accounts.generation(),
        }
    }

    pub(super) fn learn(&self, asking: Asking, question: Question<'_>, reply: &Reply, now: u64) {
        let asked = asking.sent..now;
        let lesson = |account, granted, is_refused| Lesson {
            question,
            account,
            granted,
            is_refused: question.charges && is_refused,
            asked: asked.clone(),
        };
        if let Some((charge, reading)) = question.address.zip(reply.address.as_ref()) {
            self.learn_window(&lesson("", None, !reply.passed), charge, reading);
        }
        let key = question.subject.and_then(Subject::key);
        let Some(rest) = &reply.rest else {
            return key
                .filter(|_| reply.passed)
                .map_or((), |key| self.accounts.forget_key(key));
        };
        if question.subject.is_some() {
            let Asking { sent, generation } = asking;
            (self.accounts).learn(&rest.account, key, &rest.stored, generation, sent);
        }
        let granted = rest.granted.as_ref();
        let lesson = lesson(&rest.account, granted, rest.verdict == Verdict::Refused);
        for (charge, reading) in met_by(question.windows, granted).iter().zip(&rest.readings) {
            self.learn_window(&lesson, charge, reading);
        }
    }

    /// A window gets a copy if the node may admit in it, or may have to repeat a refusal.
    fn learn_window(&self, lesson: &Lesson<'_>, charge: &WindowCharge<'_>, reading: &Reading) {
        let (shape, account) = (&charge.rule.shape, lesson.account);
        let limit = lesson.question.rules.limit_of(charge.rule, lesson.granted);
        // A place may be freed at any moment, so a refusal for want of one is never repeated.
        let fits = reading.is_charged()
            || !lesson.question.charges
            || shape.is_in_flight()
            || (shape.answer(reading, reading.time, (limit, charge.cost), false)).fits();
        let learn = |window: &LocalWindow| {
            let billing_day = lesson.granted.map_or(1, |it| it.billing_day);
            window.learn_verdict(reading, lesson.asked.clone(), billing_day, fits);
        };
        if let Some(window) = self.find_window(charge, account) {
            return learn(&window);
        }
        let may_admit = shape.size(limit).0 >= LEAST_LIMIT && !shape.is_in_flight();
        let is_whole = charge.room == Room::Plenty || reading.outcome == Outcome::Stored;
        if (may_admit || lesson.is_refused || !fits) && is_whole && self.outbox.has_room() {
            self.copies.add(charge, account, || {
                let key = charge.key(&self.names, account);
                let slot = self.is_cluster.then(|| super::cluster::slot(&key));
                let window = LocalWindow::new(key.into(), slot, shape.clone());
                learn(&window);
                window
            });
        }
    }

    /// Takes in the reply to a question about changes. The accounts come first, so that the node
    /// never trusts a copy for longer on the word of a reply that drops it.
    fn hear(&self, changes: &Changes, asked: Range<u64>) {
        self.accounts.follow(changes);
        self.clock.hear(changes.time, asked);
    }

    /// The age in milliseconds of the oldest charge that Redis has not confirmed.
    pub(super) fn unsent_for(&self, now: u64) -> u64 {
        self.outbox
            .oldest()
            .map_or(0, |since| now.saturating_sub(since))
    }
}
