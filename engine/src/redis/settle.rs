//! What a request has reserved in Redis, and its settling.

use super::{
    RedisStore, Shared,
    counting::{
        adjust::{Adjustment, adjust},
        answer::StepAnswer,
        question::Question,
        window::WindowCharge,
        wire::{Reader, Writer},
    },
    local::LocalWindow,
};
use crate::{Reservation, decide::RemoteReservation, value::usage::SECOND};
use futures_util::future::join_all;
use smallvec::{SmallVec, smallvec};
use smol_str::SmolStr;
use std::{future::ready, pin::Pin, sync::Arc, time::Duration};

/// The first byte of an exported reservation.
const VERSION: u8 = 1;
/// By then a node's charge has reached Redis, in nanoseconds.
const DELIVERY: u64 = SECOND + SECOND / 10;

struct Reserved {
    store: Arc<Shared>,
    account: SmolStr,
    billing_day: u8,
    /// The node that has made the charges in its memory, and the store's time of that.
    batched: Option<(u64, u64)>,
    windows: SmallVec<[ReservedWindow; 1]>,
    in_standby: Option<Reservation>,
}

struct ReservedWindow {
    /// The [id](super::counting::window::WindowRule::id) of its limit.
    rule: u64,
    part: u128,
    mark: u64,
    amount: u64,
    limit: u64,
    /// Its key in the node's table, if Redis had no room for the charge.
    kept: Option<u128>,
}

/// What is left to do once the node's memory has been settled.
#[derive(Default)]
struct Unsent {
    /// Each with this node's copy of its window.
    adjustments: Vec<(Adjustment, Option<Arc<LocalWindow>>)>,
    in_batches: Vec<Arc<LocalWindow>>,
}

impl Shared {
    #[inline]
    pub(super) fn reservation(
        self: &Arc<Self>,
        question: &Question<'_>,
        step: &StepAnswer,
        in_standby: Option<Reservation>,
    ) -> Option<Reservation> {
        let counts_amount = |it: &WindowCharge<'_>| it.rule.in_policy.amount.is_some();
        if !question.windows.iter().any(counts_amount) {
            return None;
        }
        let charges = question.windows.iter().zip(&step.windows).enumerate();
        let windows = charges.filter_map(|(at, (charge, state))| {
            Some(ReservedWindow {
                mark: state.mark.filter(|_| counts_amount(charge))?,
                rule: charge.rule.id,
                part: charge.part,
                amount: charge.cost,
                limit: question.rules.limit_of(charge.rule, step.granted.as_ref()),
                kept: step.kept.get(at).copied().flatten(),
            })
        });
        let windows = SmallVec::from_iter(windows);
        (!windows.is_empty()).then(|| {
            Reservation::remote(Box::new(Reserved {
                store: self.clone(),
                account: step.account.clone(),
                billing_day: step.granted.as_ref().map_or(1, |it| it.billing_day),
                batched: self
                    .node()
                    .filter(|_| step.is_local)
                    .map(|it| (it, step.time)),
                windows,
                in_standby,
            }))
        })
    }

    fn node(&self) -> Option<u64> {
        Some(self.batch_sender.get()?.node)
    }

    /// Tells whether Redis has confirmed the change.
    async fn send_settlement(
        &self,
        adjustment: Adjustment,
        copy: Option<Arc<LocalWindow>>,
    ) -> bool {
        let sent = self.now();
        let readings = adjust(&self.link, &[adjustment], None, self.deadline).await;
        if let (Ok(readings), Some(copy)) = (&readings, copy) {
            copy.learn(&readings[0], sent..self.now());
        }
        readings.is_ok()
    }
}

impl RedisStore {
    /// The reservation that any node has [exported](RemoteReservation::export).
    #[cfg_attr(not(feature = "tower"), allow(dead_code))]
    pub(crate) fn import_reservation(&self, bytes: &[u8]) -> Option<Reservation> {
        let bytes = &mut Reader(bytes.strip_prefix(&[VERSION])?);
        let mut reserved = Reserved {
            store: self.0.clone(),
            account: bytes.text()?.into(),
            billing_day: bytes.unsigned(1)?.clamp(1, 31) as u8,
            batched: match bytes.flag()? {
                true => Some((bytes.word()?, bytes.word()?)),
                false => None,
            },
            windows: SmallVec::new(),
            in_standby: None,
        };
        while !bytes.is_empty() {
            reserved.windows.push(ReservedWindow {
                rule: bytes.word()?,
                mark: bytes.word()?,
                amount: bytes.word()?,
                limit: bytes.unsigned(6)?,
                part: match bytes.flag()? {
                    true => u128::from(bytes.word()?) << 64 | u128::from(bytes.word()?),
                    false => 0,
                },
                kept: None,
            });
        }
        Some(Reservation::remote(Box::new(reserved)))
    }
}

impl Reserved {
    /// Whether the charges are in this node's batches.
    fn is_batched_here(&self) -> bool {
        self.batched
            .is_some_and(|(node, _)| self.store.node() == Some(node))
    }

    /// Does what this node's memory can do to change a charge by `weight`.
    fn change(
        &self,
        window: &ReservedWindow,
        charge: WindowCharge<'_>,
        weight: i64,
        unsent: &mut Unsent,
    ) {
        let (store, shape) = (&self.store, &charge.rule.shape);
        let time = store.link.clock.estimate();
        let mark = match weight {
            ..0 => window.mark,
            _ => shape.present_mark(time, self.billing_day),
        };
        if let Some(key) = window.kept {
            return store.settle_kept(key, (shape, window.limit), mark, weight);
        }
        let copy = store
            .local()
            .and_then(|it| it.find_window(&charge, &self.account));
        if let Some((local, copy)) = store.local().zip(copy.as_ref()) {
            // Sent by itself, it could overtake the charge that it lowers.
            if weight < 0 && self.is_batched_here() {
                let was_sent = local.give_back(copy, mark, weight.unsigned_abs(), store.now());
                return unsent.in_batches.extend(was_sent.then(|| copy.clone()));
            }
            let wanted = (window.limit, self.billing_day);
            if weight > 0 && local.charge_excess(copy, &charge, wanted, store.now()) {
                return;
            }
        }
        let adjustment = Adjustment {
            key: charge.key(&store.names, &self.account).into(),
            shape: shape.clone(),
            changes: smallvec![(mark, weight)],
        };
        unsent.adjustments.push((adjustment, copy));
    }

    /// How long what is given back must wait for another node's batch.
    fn delay(&self) -> Duration {
        let made = self.batched.filter(|_| !self.is_batched_here());
        let delivered = made.map_or(0, |(_, time)| time.saturating_add(DELIVERY));
        let left = delivered.saturating_sub(self.store.link.clock.estimate());
        Duration::from_nanos(left.min(DELIVERY))
    }
}

impl RemoteReservation for Reserved {
    fn settle(
        mut self: Box<Self>,
        amounts: &[(&str, u64)],
    ) -> Pin<Box<dyn Future<Output = bool> + Send>> {
        drop(self.in_standby.take().map(|it| it.settle(amounts)));
        let (rules, mut unsent) = (self.store.rules.load(), Unsent::default());
        for window in &self.windows {
            let Some((rule, limit)) = rules.find_limit(window.rule) else {
                continue;
            };
            let given = amounts.iter().find(|it| Some(it.0) == limit.amount());
            let amount = given.map_or(window.amount, |it| it.1);
            let excess = rule.charge_part(window.part, amount.saturating_sub(window.amount));
            match rule.shape.settlement(window.limit, window.amount, amount) {
                0 => {}
                weight => self.change(window, excess, weight, &mut unsent),
            }
        }
        if unsent.adjustments.is_empty() && unsent.in_batches.is_empty() {
            return Box::pin(ready(true));
        }
        let (store, delay) = (self.store.clone(), self.delay());
        let under_way = store.settling.subscribe();
        let sending = self.store.runtime.spawn(async move {
            let send = async |(adjustment, copy): (Adjustment, _)| {
                if adjustment.changes[0].1 < 0 && !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
                store.send_settlement(adjustment, copy).await
            };
            let mut confirmed =
                join_all(Vec::from_iter(unsent.adjustments.into_iter().map(send))).await;
            if let Some(batch_sender) = store.batch_sender.get() {
                confirmed.push(batch_sender.deliver(unsent.in_batches).await);
            }
            drop(under_way);
            !confirmed.contains(&false)
        });
        Box::pin(async move { sending.await.unwrap_or(false) })
    }

    fn export(&self, out: &mut Vec<u8>) -> bool {
        if self.windows.iter().any(|window| window.kept.is_some()) {
            return false;
        }
        let mut bytes = Writer::default();
        bytes
            .byte(VERSION)
            .text(&self.account)
            .byte(self.billing_day);
        bytes.byte(self.batched.is_some().into());
        if let Some((node, time)) = self.batched {
            bytes.word(node).word(time);
        }
        for it in &self.windows {
            bytes
                .word(it.rule)
                .word(it.mark)
                .word(it.amount)
                .tick(it.limit);
            bytes.byte((it.part != 0).into());
            if it.part != 0 {
                bytes.word((it.part >> 64) as u64).word(it.part as u64);
            }
        }
        out.extend(bytes.0);
        true
    }
}
