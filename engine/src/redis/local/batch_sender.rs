//! Carries a node's batches to Redis, and brings back the changes to accounts.

use super::{
    Local, LocalWindow,
    accounts::Changes,
    outbox::{Slot, Ticket},
};
use crate::{
    redis::{cluster::SLOTS, link::Link, names::Names},
    store::{StoreError, random_hex},
};
use futures_util::future::join_all;
use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

/// Between two looks for batches that are due, or that have failed.
const ROUND: Duration = Duration::from_millis(50);
/// Between two questions about changes. One or two can fail before the node's trust runs out.
const LISTENING: Duration = Duration::from_millis(200);
/// By this time everything is due.
const END_OF_TIME: u64 = u64::MAX;

pub(crate) struct BatchSender {
    pub(crate) local: Local,
    link: Arc<Link>,
    deadline: Duration,
    started: Instant,
    /// New in each process, so that no other's batch numbers are taken for its own.
    pub(crate) node: u64,
    /// For each lane, held by whoever sends its batches.
    turns: Box<[Mutex<()>]>,
}

impl BatchSender {
    pub(crate) fn new(
        link: Arc<Link>,
        names: Names,
        deadline: Duration,
    ) -> Result<Arc<BatchSender>, StoreError> {
        let lanes = if link.is_cluster() { SLOTS } else { 1 };
        Ok(Arc::new(BatchSender {
            local: Local::new(names, link.is_cluster()),
            link,
            deadline,
            started: Instant::now(),
            node: u64::from_str_radix(&random_hex::<8>()?, 16).unwrap_or_default(),
            turns: (0..lanes).map(|_| Mutex::new(())).collect(),
        }))
    }

    /// The node's clock.
    #[inline]
    pub(crate) fn now(&self) -> u64 {
        let elapsed = self.started.elapsed();
        elapsed.as_secs() * 1000 + u64::from(elapsed.subsec_millis())
    }

    /// Works in the background until `owner` is gone, and then sends what is left.
    pub(crate) async fn start<T: Send + Sync + 'static>(self: &Arc<Self>, owner: Weak<T>) {
        self.listen().await;
        let (listener, its_owner) = (self.clone(), owner.clone());
        tokio::spawn(async move {
            while its_owner.strong_count() > 0 {
                sleep(LISTENING).await;
                listener.listen().await;
            }
        });
        let sender = self.clone();
        tokio::spawn(async move {
            while owner.strong_count() > 0 {
                let _ = timeout(ROUND, sender.local.outbox.bell.notified()).await;
                sender.start_round();
            }
            let _ = timeout(4 * sender.deadline, sender.flush()).await;
        });
    }

    /// A failure draws a warning from the link, and lets the node's trust run out.
    async fn listen(&self) {
        let (local, sent) = (&self.local, self.now());
        let changes = Changes::read(
            &self.link,
            &local.names,
            local.accounts.changes_seen(),
            self.deadline,
        );
        if let Ok(changes) = changes.await {
            local.hear(&changes, sent..self.now());
        }
    }

    fn turn(&self, slot: Slot) -> &Mutex<()> {
        &self.turns[usize::from(slot.unwrap_or(0))]
    }

    fn start_round(self: &Arc<Self>) {
        for slot in self.local.outbox.slots_with_work(self.now()) {
            let batch_sender = self.clone();
            tokio::spawn(async move {
                // The turn is given up after each batch, so that no request waits for many.
                while let Ok(_turn) = batch_sender.turn(slot).try_lock() {
                    if batch_sender.send_next(slot, batch_sender.now()).await != Ok(true) {
                        break;
                    }
                }
            });
        }
    }

    /// Tells whether there was a batch. The caller has the lane's turn.
    async fn send_next(&self, slot: Slot, due_by: u64) -> Result<bool, StoreError> {
        let (local, sent) = (&self.local, self.now());
        let Some(batch) = local
            .outbox
            .next_batch(slot, due_by, local.clock.estimate(sent))
        else {
            return Ok(false);
        };
        let marker = local.names.marker(self.node, slot);
        let readings = batch.send(&self.link, &marker, self.deadline).await?;
        local.outbox.confirm(&batch, &readings, sent..self.now());
        Ok(true)
    }

    /// Sends these windows' charges now. Tells whether Redis has confirmed them within the deadline.
    pub(crate) async fn deliver(&self, windows: Vec<Arc<LocalWindow>>) -> bool {
        if windows.is_empty() {
            return true;
        }
        let tickets = windows
            .iter()
            .map(|window| (window.slot, self.local.outbox.put_first(window)));
        let last_tickets: BTreeMap<Slot, Ticket> = tickets.collect();
        let lanes = last_tickets
            .into_iter()
            .map(|(slot, ticket)| self.deliver_up_to(slot, ticket));
        let delivered = timeout(self.deadline, join_all(lanes.collect::<Vec<_>>())).await;
        delivered.is_ok_and(|lanes| lanes.iter().all(Result::is_ok))
    }

    async fn deliver_up_to(&self, slot: Slot, ticket: Ticket) -> Result<(), StoreError> {
        let _turn = self.turn(slot).lock().await;
        while !self.local.outbox.is_confirmed(slot, ticket) {
            self.send_next(slot, self.now()).await?;
        }
        Ok(())
    }

    /// Ends once Redis has confirmed everything.
    pub(crate) async fn flush(&self) {
        let slots = self.local.outbox.slots_with_work(END_OF_TIME);
        let lanes = slots.into_iter().map(|slot| async move {
            let _turn = self.turn(slot).lock().await;
            loop {
                match self.send_next(slot, END_OF_TIME).await {
                    Ok(true) => {}
                    Ok(false) => return,
                    Err(_) => sleep(ROUND).await,
                }
            }
        });
        join_all(lanes.collect::<Vec<_>>()).await;
    }
}
