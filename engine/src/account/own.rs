//! The terms that few accounts have, and that do not fit a word: their own limits, and an override
//! that ends.

use crate::{
    OwnLimit,
    sync::{ArcSwap, Mutex},
};
use std::{
    sync::{Arc, PoisonError},
    time::SystemTime,
};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct OwnTerms {
    /// With its end. It comes before an override that has none.
    pub(super) requests_per_minute: Option<(u32, SystemTime)>,
    /// Each has another name.
    pub(crate) limits: Vec<OwnLimit>,
}

impl OwnTerms {
    pub(super) fn is_empty(&self) -> bool {
        *self == OwnTerms::default()
    }

    /// Without what has ended.
    pub(super) fn at(self: Arc<Self>, now: SystemTime) -> Arc<OwnTerms> {
        let lasts = |limit: &&OwnLimit| limit.end().is_none_or(|end| now < end);
        let requests_per_minute = self.requests_per_minute.filter(|&(_, end)| now < end);
        if requests_per_minute == self.requests_per_minute
            && self.limits.iter().all(|it| lasts(&it))
        {
            return self;
        }
        let limits = self.limits.iter().filter(lasts).cloned().collect();
        Arc::new(OwnTerms {
            requests_per_minute,
            limits,
        })
    }
}

pub(super) struct SharedOwnTerms {
    current: ArcSwap<OwnTerms>,
    /// Held by a change, never by a decision.
    changing: Mutex<()>,
}

impl SharedOwnTerms {
    pub(super) fn new() -> SharedOwnTerms {
        SharedOwnTerms {
            current: ArcSwap::from_pointee(OwnTerms::default()),
            changing: Mutex::new(()),
        }
    }

    pub(super) fn get(&self) -> Arc<OwnTerms> {
        self.current.load_full()
    }

    /// `then` is given the new terms before any other change can come.
    pub(super) fn change(&self, change: impl FnOnce(&mut OwnTerms), then: impl FnOnce(&OwnTerms)) {
        let _turn = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut next = self.get();
        change(Arc::make_mut(&mut next));
        self.current.store(next.clone());
        then(&next);
    }

    /// Drops what had ended when `seen` became `left`, unless a change has come or is under way.
    pub(super) fn try_prune(
        &self,
        seen: &Arc<OwnTerms>,
        left: &Arc<OwnTerms>,
        then: impl FnOnce(&OwnTerms),
    ) {
        if let Ok(_turn) = self.changing.try_lock()
            && Arc::ptr_eq(seen, &self.get())
        {
            self.current.store(left.clone());
            then(left);
        }
    }
}
