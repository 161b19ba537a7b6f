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
        // The key's lookup may have taken any time, so the clock is read again.
        self.decide_at(self.context.timer.second(), extras, action, cost)
    }

    /// As [`decide`](Self::decide) at a second of this context, and `None` too unless that is the
    /// account's own.
    #[inline(always)]
    pub(crate) fn decide_if_in(
        &self,
        context: &Context,
        now: u32,
        action: Option<&str>,
    ) -> Option<Decision> {
        std::ptr::eq(context, self.context())
            .then(|| self.decide_at(now, Extras::NONE, action, 1))?
    }

    #[inline(always)]
    fn decide_at(
        &self,
        now: u32,
        extras: Extras,
        action: Option<&str>,
        cost: u32,
    ) -> Option<Decision> {
        let summary = self.context.rules.summary();
        if action.is_none()
            && !summary.has_any(extras)
            && let Some(granted) = self.billing.unchanged_limit(summary)
        {
            let request = summary.request(now, granted.limit, cost);
            let present = |it: WindowAnswer| Decision::of_account(granted, it.of_seconds(), None);
            let seen = self.window.head();
            if let Some(decision) = self.window.try_charge_as(seen, request, present) {
                return Some(decision);
            }
        }
        (self.decide_by_rules(extras, now, action, cost)).map(Decision::in_registers)
    }

    /// A quicker `decide_if_in`, for busy windows that have room. After `None`, nothing has been
    /// charged.
    ///
    /// It need not check the context: no limit is unchanged under another limiter's rules.
    #[inline(always)]
    pub(crate) fn try_admit(
        &self,
        context: &Context,
        now: u32,
        action: Option<&str>,
    ) -> Option<Decision> {
        let summary = context.rules.summary();
        let granted = self.billing.unchanged_limit(summary)?;
        let request = summary.request(now, granted.limit, 1);
        let room = self.window.room(self.window.head(), request)?;
        // A copy for each way out, since the compiler can work out most of an admission.
        let decision =
            |answer: WindowAnswer| Decision::of_account(granted, answer.of_seconds(), None);
        let Some(name) = action else {
            return room.take().map(decision);
        };
        let rule = ActionRule::recall(summary, name)?;
        let window = self.others.first(rule.id)?;
        let of_action = window.room(window.head(), rule.request(request))?;
        let tick = of_action.take()?.tick();
        Some(match room.take() {
            Some(answer) => decision(answer),
            None => decision(self.charge_again(now, granted.limit, window, tick)),
        })
    }

    /// Starts from plain values, so that `try_admit` keeps nothing in memory for it.
    #[cold]
    #[inline(never)]
    fn charge_again(&self, now: u32, limit: u32, action: &Window, tick: u32) -> WindowAnswer {
        self.charge_after_action(self.context.request(now, limit, 1), action, tick)
    }

    #[inline(never)]
    fn decide_by_rules(
        &self,
        extras: Extras,
        now: u32,
        action: Option<&str>,
        cost: u32,
    ) -> Option<Decision> {
        if action.is_some() {
            self.others.touch();
        }
        let (granted, rule, has_limits) = self.context.rules.with(
            #[inline(always)]
            move |rules| {
                let has_limits = rules.summary.has_any(extras | Extras::ACCOUNT_LIMITS)
                    || action.is_some_and(|name| rules.policy.has_limit_for(name));
                let rule = action.and_then(|name| rules.action(name));
                if let (Some(name), Some(rule), false) = (action, rule, has_limits) {
                    rule.remember(rules.summary, name);
                }
                (self.billing.limit_under(rules), rule, has_limits)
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
        decision(
            self.charge_after_action(request, window, action.tick()),
            None,
        )
    }

    /// The action has been charged in `tick` of its window, and gets that back if the account refuses.
    #[inline]
    fn charge_after_action(
        &self,
        request: WindowRequest,
        action: &Window,
        tick: u32,
    ) -> WindowAnswer {
        let answer = self.window.charge(request);
        if !answer.fits() {
            action.give_back(request.not_before(tick), tick, request.cost);
        }
        answer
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
    use crate::{Limiter, ManualClock};

    #[test]
    fn busy_windows_take_the_shortcut_but_not_under_another_limiter() {
        let build = || {
            Limiter::builder()
                .clock(ManualClock::new())
                .build()
                .unwrap()
        };
        let (limiter, other) = (build(), build());
        let policy = crate::Policy::builder().actions([("cancel", 1000)]);
        limiter.set_policy(policy.build().unwrap()).unwrap();
        let account = limiter.account("acme");
        account.set_override(Some(1000)).unwrap();
        for _ in 0..100 {
            assert!(account.0.decide(Some("cancel"), 1).unwrap().is_admitted());
        }
        let now = limiter.context.timer.second();
        for (action, remaining) in [(None, 899), (Some("cancel"), 898)] {
            assert_eq!(account.0.try_admit(&other.context, now, action), None);
            let decision = account.0.try_admit(&limiter.context, now, action);
            assert_eq!(decision.unwrap().remaining(), Some(remaining));
        }
        assert_eq!(account.action_usage("cancel").unwrap().used(), 101);
    }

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
