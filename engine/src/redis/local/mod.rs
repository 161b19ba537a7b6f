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
mod outbox;
#[cfg(all(test, unix, not(ringlimit_loom)))]
mod tests;
mod window;

pub(super) use accounts::KEPT_CHANGES;
pub(super) use batch_sender::BatchSender;
pub(super) use window::LocalWindow;

use super::{
    counters::Reason,
    counting::{
        answer::{StepAnswer, WindowState},
        question::{Question, Reply, Subject},
        rules::{WindowCharge, met_by},
        window::Reading,
    },
    names::Names,
};
use crate::{store::KeyId, value::usage::LayerAnswer};
use accounts::{Accounts, Changes};
use clock::StoreClock;
use copies::Copies;
use outbox::Outbox;
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::{ops::Range, sync::Arc};

/// A window with a lower limit is always left to Redis.
const LEAST_LIMIT: u32 = 100;

/// When a node asks Redis about a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Counting {
    /// Always. No window passes its limit.
    #[default]
    Exact,
    /// As a window nears its limit, and for limits under 100. Otherwise the node admits the
    /// request from memory, and Redis has the charge within 1 s.
    ///
    /// Only Redis refuses. With N processes, a window holds at most its limit and N × 5% of it.
    /// Call [`flush`](super::RedisStore::flush) before the process ends.
    LocalFirst,
}

/// In the order of a question's windows.
pub(super) type HeldWindows = SmallVec<[Arc<LocalWindow>; 3]>;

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

    pub(super) fn charge_address(
        &self,
        charge: WindowCharge<'_>,
        now: u64,
    ) -> Result<LayerAnswer, Reason> {
        self.clock.at(now).ok_or(Reason::NotHeard)?;
        let window = self.window_for(&charge, "", charge.rule.limit)?;
        Ok(self
            .charge_window(&window, charge.rule.limit, charge.cost, now)?
            .answer)
    }

    /// Admits a request's last step, or charges nothing and tells why Redis must be asked.
    pub(super) fn charge(
        &self,
        question: Question<'_>,
        now: u64,
    ) -> Result<(StepAnswer, HeldWindows), Reason> {
        self.clock.at(now).ok_or(Reason::NotHeard)?;
        let (account, record) = match question.subject {
            Some(subject) => {
                let (name, stored) = self.accounts.find(subject, now).ok_or(Reason::NewAccount)?;
                (name, Some(subject.record(&stored)))
            }
            None => (SmolStr::default(), None),
        };
        let grant = record.as_ref().map(|record| question.rules.grant(record));
        let limit = |charge: &WindowCharge<'_>| question.rules.limit_of(charge.rule, grant);
        let (met, mut held) = (met_by(question.windows, grant), HeldWindows::new());
        for charge in met {
            held.push(self.window_for(charge, &account, limit(charge))?);
        }
        let mut windows = SmallVec::<[WindowState; 3]>::new();
        for (charge, window) in met.iter().zip(&held) {
            match self.charge_window(window, limit(charge), charge.cost, now) {
                Ok(state) => windows.push(state),
                Err(reason) => {
                    for ((charge, window), state) in met.iter().zip(&held).zip(windows) {
                        self.give_back(window, state.tick, charge.cost, now);
                    }
                    return Err(reason);
                }
            }
        }
        Ok((
            StepAnswer {
                admitted: true,
                account,
                record: record.unwrap_or_default(),
                grant,
                windows,
                kept: Vec::new(),
            },
            held,
        ))
    }

    fn window_for(
        &self,
        charge: &WindowCharge<'_>,
        account: &str,
        limit: u32,
    ) -> Result<Arc<LocalWindow>, Reason> {
        if limit < LEAST_LIMIT {
            return Err(Reason::SmallLimit);
        }
        self.find_window(charge, account).ok_or(Reason::NewWindow)
    }

    pub(super) fn find_window(
        &self,
        charge: &WindowCharge<'_>,
        account: &str,
    ) -> Option<Arc<LocalWindow>> {
        self.copies.find(charge, account)
    }

    pub(super) fn charge_window(
        &self,
        window: &Arc<LocalWindow>,
        limit: u32,
        cost: u32,
        now: u64,
    ) -> Result<WindowState, Reason> {
        let time = self.clock.at(now).filter(|_| !window.is_overdue(now));
        let time = time.ok_or(Reason::NotHeard)?;
        loop {
            let charged = window.charge(limit, cost, time)?;
            if charged.is_sound {
                self.outbox.note_change(window, now);
                if charged.is_pressing {
                    self.outbox.hurry(window);
                }
                return Ok(charged.state);
            }
            self.give_back(window, charged.state.tick, cost, now);
        }
    }

    /// Takes back a charge of this node's. Tells whether Redis then counts more than it should.
    pub(super) fn give_back(
        &self,
        window: &Arc<LocalWindow>,
        tick: u64,
        amount: u32,
        now: u64,
    ) -> bool {
        let was_sent = window.give_back(tick, amount);
        self.outbox.note_change(window, now);
        was_sent
    }

    pub(super) fn owner_of(&self, key: KeyId, now: u64) -> Option<SmolStr> {
        self.clock.at(now)?;
        Some(self.accounts.find(Subject::Key(key), now)?.0)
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
        let charges = question.address.iter().chain(question.windows);
        let windows = charges.filter_map(|charge| self.find_window(charge, &account));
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
        if let Some((charge, reading)) = question.address.zip(reply.address.as_ref()) {
            self.learn_window(&charge, "", charge.rule.limit, reading, asking.sent..now);
        }
        let key = question.subject.and_then(Subject::key);
        let Some(rest) = &reply.rest else {
            return key
                .filter(|_| reply.passed)
                .map_or((), |key| self.accounts.forget_key(key));
        };
        let grant = question.subject.map(|subject| {
            self.accounts.learn(
                &rest.account,
                key,
                &rest.stored,
                asking.generation,
                asking.sent,
            );
            question.rules.grant(&subject.record(&rest.stored))
        });
        for (charge, reading) in met_by(question.windows, grant).iter().zip(&rest.readings) {
            let limit = question.rules.limit_of(charge.rule, grant);
            self.learn_window(charge, &rest.account, limit, reading, asking.sent..now);
        }
    }

    fn learn_window(
        &self,
        charge: &WindowCharge<'_>,
        account: &str,
        limit: u32,
        reading: &Reading,
        asked: Range<u64>,
    ) {
        if let Some(window) = self.find_window(charge, account) {
            window.learn(reading, asked);
        } else if limit >= LEAST_LIMIT && charge.is_stored(reading) && self.outbox.has_room() {
            self.copies.add(charge, account, || {
                let key = charge.key(&self.names, account);
                let slot = self.is_cluster.then(|| super::cluster::slot(&key));
                LocalWindow::new(key.into(), slot, charge.rule.shape, reading, asked.end)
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
