//! What a request has reserved in Redis, and its settling.

use super::{
    Shared,
    counting::{
        adjust::{Adjustment, CURRENT_TICK, adjust},
        answer::StepAnswer,
        question::Question,
        window::Shape,
    },
    local::{HeldWindows, Local, LocalWindow},
};
use crate::{
    Reservation,
    decide::RemoteReservation,
    meter::rolling::{Settlement, WindowRequest},
    policy::RuleId,
};
use futures_util::future::join_all;
use smallvec::smallvec;
use smol_str::SmolStr;
use std::{future::ready, pin::Pin, sync::Arc};

struct Reserved {
    store: Arc<Shared>,
    windows: Vec<ReservedWindow>,
    in_standby: Option<Reservation>,
}

struct ReservedWindow {
    /// The [id](super::counting::rules::WindowRule::id) of its limit.
    rule: u128,
    counts: SmolStr,
    key: Arc<str>,
    shape: Shape,
    tick: u64,
    amount: u32,
    limit: u32,
    /// This node's copy of the window.
    local: Option<Arc<LocalWindow>>,
    /// Whether the charge was made there, and so goes to Redis in a batch.
    was_local: bool,
    /// Its key in the node's table, if Redis had no room for the charge.
    kept: Option<u128>,
}

impl Shared {
    /// `held` are the windows that this node has charged, or none if Redis has.
    pub(super) fn reservation(
        self: &Arc<Self>,
        question: Question<'_>,
        step: &StepAnswer,
        held: &HeldWindows,
        in_standby: Option<Reservation>,
    ) -> Option<Reservation> {
        let charges = question.windows.iter().zip(&step.windows).enumerate();
        let windows = charges
            .filter(|_| step.admitted)
            .filter_map(|(at, (charge, state))| {
                let RuleId::Limit(limit) = charge.rule.in_policy else {
                    return None;
                };
                let counts = question.rules.policy.limits()[limit as usize].amount()?;
                let copy = || self.local()?.find_window(charge, &step.account);
                let local = held.get(at).cloned().or_else(copy);
                Some(ReservedWindow {
                    rule: charge.rule.id,
                    counts: counts.into(),
                    key: match &local {
                        Some(window) => window.key.clone(),
                        None => charge.key(&self.names, &step.account).into(),
                    },
                    shape: charge.rule.shape,
                    tick: state.tick,
                    amount: charge.cost,
                    limit: state.answer.usage.limit() as u32,
                    local,
                    was_local: !held.is_empty(),
                    kept: step.kept.get(at).copied().flatten(),
                })
            });
        let windows: Vec<_> = windows.collect();
        (!windows.is_empty()).then(|| {
            let store = self.clone();
            Reservation::remote(Box::new(Reserved {
                store,
                windows,
                in_standby,
            }))
        })
    }

    /// Tells whether Redis has confirmed the change.
    async fn send_settlement(&self, window: ReservedWindow, change: (u64, i64)) -> bool {
        let adjustment = Adjustment {
            key: window.key,
            shape: window.shape,
            changes: smallvec![change],
        };
        let sent = self.now();
        let readings = adjust(&self.link, &[adjustment], None, self.deadline).await;
        if let (Ok(readings), Some(copy)) = (&readings, window.local) {
            copy.learn(&readings[0], sent..self.now());
        }
        readings.is_ok()
    }
}

impl RemoteReservation for Reserved {
    fn settle(
        self: Box<Self>,
        amounts: &[(&str, u64)],
    ) -> Pin<Box<dyn Future<Output = bool> + Send>> {
        let Reserved {
            store,
            windows,
            in_standby,
        } = *self;
        drop(in_standby.map(|reservation| reservation.settle(amounts)));
        let rules = store.rules.load();
        let (mut to_send, mut batched) = (Vec::new(), Vec::new());
        for window in windows {
            let is_in_force = rules.limits.iter().any(|rule| rule.id == window.rule);
            let given = amounts.iter().find(|(name, _)| *name == window.counts);
            let Some(&(_, amount)) = given.filter(|_| is_in_force) else {
                continue;
            };
            let any = WindowRequest {
                now: 0,
                span: window.shape.span,
                limit: 0,
                cost: 1,
            };
            let change = any.settlement(window.amount, amount);
            if let Some(key) = window.kept {
                store.settle_kept(key, (&window.shape, window.limit), window.tick, change);
                continue;
            }
            match (change, window.local.clone().zip(store.local())) {
                (Settlement::GiveBack(0), _) => {}
                // Sent by itself, it could overtake the charge that it lowers.
                (Settlement::GiveBack(surplus), Some((copy, local))) if window.was_local => {
                    if local.give_back(&copy, window.tick, surplus, store.now()) {
                        batched.push(copy);
                    }
                }
                (Settlement::GiveBack(surplus), _) => {
                    to_send.push(((window.tick, -i64::from(surplus)), window));
                }
                (Settlement::Charge(excess), copy) => {
                    let fits_share = |(copy, local): (_, &Local)| {
                        local
                            .charge_window(&copy, window.limit, excess.cost, store.now())
                            .is_ok()
                    };
                    if !copy.is_some_and(fits_share) {
                        to_send.push(((CURRENT_TICK, excess.cost.into()), window));
                    }
                }
            }
        }
        if to_send.is_empty() && batched.is_empty() {
            return Box::pin(ready(true));
        }
        let (sender, under_way) = (store.clone(), store.settling.subscribe());
        let sending = store.runtime.spawn(async move {
            let send = |(change, window)| sender.send_settlement(window, change);
            let mut confirmed = join_all(to_send.into_iter().map(send).collect::<Vec<_>>()).await;
            if let Some(batch_sender) = sender.batch_sender.get() {
                confirmed.push(batch_sender.deliver(batched).await);
            }
            drop(under_way);
            !confirmed.contains(&false)
        });
        Box::pin(async move { sending.await.unwrap_or(false) })
    }
}
