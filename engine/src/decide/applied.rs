//! What a report holds of named limits. It lives apart, so that a report without any stays small,
//! and each thread reuses its memory, so that a report with some allocates nothing.

use super::Reservation;
use crate::{Usage, value::name::Name};
use std::{cell::RefCell, fmt};

/// How many a thread keeps for reuse.
const SPARES: usize = 256;

thread_local! {
    #[allow(clippy::vec_box, reason = "the boxes are what is reused")]
    static SPARE: RefCell<Vec<Box<Contents>>> = const { RefCell::new(Vec::new()) };
}

/// A named limit after the decision.
#[derive(Clone, Copy, Debug)]
pub(super) struct AppliedLimit {
    pub(super) name: Name,
    pub(super) sends_headers: bool,
    pub(super) usage: Usage,
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) limits: Vec<AppliedLimit>,
    pub(super) reservation: Option<Reservation>,
}

#[derive(Default)]
pub(super) struct Applied(Option<Box<Contents>>);

impl Applied {
    #[inline]
    pub(super) fn limits(&self) -> &[AppliedLimit] {
        self.0.as_ref().map_or(&[], |contents| &contents.limits)
    }

    #[inline]
    pub(super) fn take_reservation(&mut self) -> Option<Reservation> {
        self.0.as_mut()?.reservation.take()
    }

    #[inline]
    pub(super) fn contents(&mut self) -> &mut Contents {
        self.0.get_or_insert_with(|| {
            let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
            spare.ok().flatten().unwrap_or_default()
        })
    }
}

impl Drop for Applied {
    #[inline]
    fn drop(&mut self) {
        if let Some(contents) = self.0.take() {
            keep_for_reuse(contents);
        }
    }
}

fn keep_for_reuse(mut contents: Box<Contents>) {
    contents.limits.clear();
    contents.reservation = None;
    // A thread that is ending has no spares.
    let _ = SPARE.try_with(|spare| {
        let mut spare = spare.borrow_mut();
        if spare.len() < SPARES {
            spare.push(contents);
        }
    });
}

impl fmt::Debug for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
