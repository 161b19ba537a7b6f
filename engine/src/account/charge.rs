//! The third step of a decision: the account and its action, all or nothing.

use super::{Context, State};
use crate::{
    Decision,
    policy::{
        Extras,
        rules::{ActionRule, Rules},
    },
    table::{Part, Place},
    value::{packed::EffectiveLimit, usage::LayerAnswer},
    window::{Window, WindowAnswer, WindowRequest},
};

impl State {
    /// `None` if a named limit may apply, since that must be charged in the same step.
    #[inline(always)]
    pub(crate) fn decide(&self, action: Option<&str>, cost: u32) -> Option<Decision> {
        self.decide_unless(Extras::NONE, action, cost)
    }

    /// As [`decide`](Self::decide), and `None` too if the policy has one of these extras.
    #[inline(always)]
    pub(crate) fn decide_unless(
        &self,
        extras: Extras,
        action: Option<&str>,
        cost: u32,
    ) -> Option<Decision> {
        self.decide_in(self.context(), extras, action, cost)
    }

    /// As [`decide`](Self::decide), and `None` too unless this is the account's own context. With
    /// that at hand, nothing of it has to wait for the account to arrive from memory.
    #[inline(always)]
    pub(crate) fn decide_if_in(&self, context: &Context, action: Option<&str>) -> Option<Decision> {
        if !std::ptr::eq(context, self.context()) {
            return None;
        }
        self.decide_in(context, Extras::NONE, action, 1)
    }

    #[inline(always)]
    fn decide_in(
        &self,
        context: &Context,
        extras: Extras,
        action: Option<&str>,
        cost: u32,
    ) -> Option<Decision> {
        // The key's lookup may have taken any time, so the clock is read again.
        let now = context.timer.second();
        if action.is_none()
            && let Some(granted) = self.billing.unchanged_limit(&context.rules, extras)
        {
            let request = context.request(now + self.skew(), granted.limit, cost);
            let present = |it: WindowAnswer| Decision::of_account(granted, it.of_seconds(), None);
            let seen = self.window.head();
            if let Some(decision) = self.window.try_charge_as(seen, request, present) {
                return Some(decision);
            }
        }
        (self.decide_by_rules(context, extras, now, action, cost)).map(Decision::in_registers)
    }

    /// `context` is the account's own, as in `decide_if_in`.
    #[inline(never)]
    fn decide_by_rules(
        &self,
        context: &Context,
        extras: Extras,
        now: u32,
        action: Option<&str>,
        cost: u32,
    ) -> Option<Decision> {
        let cached = self.billing.cached();
        if action.is_some() {
            self.others.touch();
        }
        let (granted, rule, has_limits) = context.rules.with(
            #[inline(always)]
            move |rules| {
                let has_limits = rules.summary.has_any(extras | Extras::ACCOUNT_LIMITS)
                    || action.is_some_and(|name| rules.policy.has_limit_for(name));
                let rule = action.and_then(|name| rules.action(name));
                (self.billing.limit_under(cached, rules), rule, has_limits)
            },
        );
        match granted {
            _ if has_limits => None,
            Some(granted) => Some(self.charge(now, granted, rule, cost)),
            None => Some(Decision::UNAUTHORIZED),
        }
    }

    #[inline(always)]
    pub(crate) fn charge(
        &self,
        now: u32,
        granted: EffectiveLimit,
        action: Option<ActionRule>,
        cost: u32,
    ) -> Decision {
        let request = self.request(now, granted.limit, cost);
        match action {
            None => self.window.charge_as(request, |it| {
                Decision::of_account(granted, it.of_seconds(), None)
            }),
            Some(rule) => self.charge_both(granted, request, rule),
        }
    }

    /// The action goes first, so that a refused one never holds the account's slots.
    #[inline]
    fn charge_both(
        &self,
        granted: EffectiveLimit,
        request: WindowRequest,
        rule: ActionRule,
    ) -> Decision {
        let decision = |account: WindowAnswer, action| {
            Decision::of_account(granted, account.of_seconds(), action)
        };
        // A full account must not take action slots even for a moment.
        if !self.window.plainly_fits(request) {
            let account = self.window.look(request);
            if !account.fits() {
                return decision(account, Some(self.look_at_action(request, rule)));
            }
        }
        let (window, of_action) = (self.others.get_or_insert(rule.id), rule.request(request));
        let action = window.charge(of_action);
        if !action.fits() {
            return decision(self.window.look(request), Some(action.of_seconds()));
        }
        let decided = self.window.charge_as(request, |it| decision(it, None));
        if !decided.is_admitted() {
            window.give_back(of_action, action.tick(), request.cost);
        }
        decided
    }

    pub(super) fn look_at_action(&self, request: WindowRequest, rule: ActionRule) -> LayerAnswer {
        self.look_at_other(rule.id, rule.request(request))
            .of_seconds()
    }

    pub(super) fn look_at_other(&self, id: u32, request: WindowRequest) -> WindowAnswer {
        let answer = self.others.get(id).map(|window| window.look(request));
        answer.unwrap_or_else(|| WindowAnswer::of_empty(request))
    }

    /// The account's limit under these rules. `None` once it has been removed.
    #[inline]
    pub(crate) fn granted(&self, rules: &Rules) -> Option<EffectiveLimit> {
        self.billing.work_out(rules)
    }

    #[inline]
    pub(crate) fn own_part(&self, now: u32, limit: u32, cost: u32) -> Part<'_> {
        Part::new(Place::Own(&self.window), self.request(now, limit, cost))
    }

    /// `own` is what the account's own window is asked.
    #[inline]
    pub(crate) fn action_part(&self, rule: ActionRule, own: WindowRequest) -> Part<'_> {
        Part::new(
            Place::Own(self.others.get_or_insert(rule.id)),
            rule.request(own),
        )
    }

    /// The window of a named limit, and the request in the account's time.
    #[inline]
    pub(crate) fn limit_window(&self, id: u32, request: WindowRequest) -> (&Window, WindowRequest) {
        (self.others.get_or_insert(id), self.in_own_time(request))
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
        let cancel = state.context.rules.with(|rules| rules.action("cancel"));

        for (limit, status, touched) in [(0, 429, false), (1, 200, true)] {
            account.set_override(Some(limit)).unwrap();
            assert_eq!(state.decide(Some("cancel"), 1).unwrap().status(), status);
            assert_eq!(state.others.get(cancel.unwrap().id).is_some(), touched);
        }
    }
}
