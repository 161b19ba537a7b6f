//! The third step of a decision: the account and its action, all or nothing.

use super::State;
use crate::{
    Decision,
    policy::rules::ActionRule,
    time::timer::Timer,
    value::decision::Terms,
    value::verdict::{Ask, Verdict},
};

impl State {
    #[inline(always)]
    pub(crate) fn decide(&self, action: Option<&str>, cost: u32) -> Decision {
        // The key's lookup may have taken any time, so the clock is read again.
        let now = Timer::now_of(|| &self.core.timer);
        if action.is_none()
            && let Some(terms) = self.standing.unchanged_terms(&self.core.rules)
            && let Some(verdict) = self
                .window
                .try_charge(self.window.head.load(), self.ask(now, terms.limit, cost))
        {
            return Decision::of_account(terms, verdict, None);
        }
        self.decide_by_rules(now, action, cost)
    }

    #[inline(never)]
    fn decide_by_rules(&self, now: u32, action: Option<&str>, cost: u32) -> Decision {
        let cached = self.standing.cached();
        let (terms, rule) = self.core.rules.with(|rules| {
            (
                self.standing.terms_under(cached, rules),
                action.and_then(|name| rules.action(name)),
            )
        });
        let Some(terms) = terms else {
            return Decision::UNAUTHORIZED;
        };
        let ask = self.ask(now, terms.limit, cost);
        match rule {
            None => Decision::of_account(terms, self.window.charge(ask), None),
            Some(rule) => self.charge_both(terms, ask, rule),
        }
    }

    /// The action goes first, because only its charge can be given back.
    #[inline]
    fn charge_both(&self, terms: Terms, ask: Ask, rule: ActionRule) -> Decision {
        // A full account must not take action slots even for a moment.
        if !self.window.plainly_fits(ask) {
            let account = self.window.look(ask);
            if !account.fits() {
                return Decision::of_account(terms, account, Some(self.look_at_action(ask, rule)));
            }
        }
        let action = self.actions.get_or_insert(rule.id);
        match action.charge(action_ask(ask, rule)) {
            Err(refusal) => Decision::of_account(terms, self.window.look(ask), Some(refusal)),
            Ok(receipt) => {
                let account = self.window.charge(ask);
                if !account.fits() {
                    action.give_back(receipt);
                }
                Decision::of_account(terms, account, None)
            }
        }
    }

    pub(super) fn look_at_action(&self, ask: Ask, rule: ActionRule) -> Verdict {
        let ask = action_ask(ask, rule);
        self.actions
            .get(rule.id)
            .map_or_else(|| Verdict::of_empty(ask), |window| window.look(ask))
    }
}

fn action_ask(account: Ask, rule: ActionRule) -> Ask {
    Ask {
        now: account.now + rule.skew,
        limit: rule.limit,
        ..account
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use crate::Limiter;

    #[test]
    fn a_full_account_leaves_the_action_untouched() {
        let limiter = Limiter::default();
        let account = limiter.account("acme");
        let state = &account.0;
        let cancel = state.core.rules.with(|rules| rules.action("cancel"));

        for (limit, status, touched) in [(0, 429, false), (1, 200, true)] {
            account.set_override(Some(limit)).unwrap();
            assert_eq!(state.decide(Some("cancel"), 1).status(), status);
            assert_eq!(state.actions.get(cancel.unwrap().id).is_some(), touched);
        }
    }
}
