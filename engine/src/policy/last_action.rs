//! The limited action that each thread looked up last, so that a repeat needs no rules.

use super::{Summary, rules::ActionRule};
use crate::value::id::{ShortId, Sought};
use std::cell::Cell;

#[derive(Clone, Copy)]
struct LastAction {
    summary: Summary,
    /// As the caller spelt it.
    name: ShortId,
    rule: ActionRule,
}

// Not the model checker's, which has no const form. Its threads then share it, which does no harm.
std::thread_local! {
    static LAST: Cell<LastAction> = const {
        let rule = ActionRule { id: 0, skew: 0, limit: 0 };
        Cell::new(LastAction { summary: Summary(0), name: ShortId::EMPTY, rule })
    };
}

impl ActionRule {
    /// For an action that no named limit lists, under the rules of this summary.
    #[inline]
    pub(crate) fn remember(self, summary: Summary, name: &str) {
        if let Some(name) = ShortId::new(Sought::new(name)) {
            LAST.set(LastAction {
                summary,
                name,
                rule: self,
            });
        }
    }

    #[inline(always)]
    pub(crate) fn recall(summary: Summary, name: &str) -> Option<ActionRule> {
        let last = LAST.get();
        (last.summary == summary && last.name.is(Sought::new(name))).then_some(last.rule)
    }
}
