//! Which node of a cluster holds which key.
//!
//! The redis crate's cluster client has one count of retries for redirections and for lost
//! replies alike, so it either charges twice or fails a request whenever a slot moves.

use super::node::{Deadline, Failure, Node};
use arc_swap::ArcSwap;
use futures_util::future::select_ok;
use redis::{Value, from_redis_value_ref};
use std::{
    collections::HashMap,
    ops::RangeInclusive,
    sync::{Arc, LazyLock, Mutex, PoisonError},
    time::Duration,
};
use tokio::time::Instant;

pub(super) const SLOTS: u16 = 16384;
/// The least time between two questions about the slots, however many calls fail.
const REFRESH_GAP: Duration = Duration::from_millis(100);
const REFRESH_DEADLINE: Duration = Duration::from_secs(2);

/// The slot of a key, by the cluster specification.
pub(super) fn slot(key: &str) -> u16 {
    let tag = key
        .split_once('{')
        .and_then(|(_, rest)| rest.split_once('}'))
        .map(|(tag, _)| tag)
        .filter(|tag| !tag.is_empty());
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key).as_bytes()) % SLOTS
}

/// A number that, between braces, puts a key into this slot.
pub(super) fn tag_of(wanted: u16) -> u32 {
    /// The numbers below this reach every slot.
    const TAGS: u32 = 110_000;
    static BY_SLOT: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let mut tags = vec![0; SLOTS.into()];
        (0..TAGS).for_each(|tag| tags[usize::from(slot(&tag.to_string()))] = tag);
        tags
    });
    BY_SLOT[usize::from(wanted)]
}

pub(super) struct Cluster {
    seed: Arc<Node>,
    /// Masters and replicas, any of which can tell where the slots have gone.
    nodes: Mutex<HashMap<(String, u16), Arc<Node>>>,
    /// In the order of their slots.
    masters: ArcSwap<Vec<(RangeInclusive<u16>, Arc<Node>)>>,
    /// Held by a refresh.
    refreshing: Arc<tokio::sync::Mutex<()>>,
    refresh_began: ArcSwap<Instant>,
}

impl Cluster {
    pub(super) async fn discover(seed: Arc<Node>) -> Result<Arc<Cluster>, Failure> {
        let cluster = Cluster {
            seed,
            nodes: Mutex::default(),
            masters: ArcSwap::default(),
            refreshing: Arc::default(),
            refresh_began: ArcSwap::from_pointee(Instant::now()),
        };
        cluster.ask_for_slots().await?;
        Ok(Arc::new(cluster))
    }

    /// The seed stands in for a slot that has no master, and answers with the reason.
    pub(super) fn master_of(&self, key: &str) -> Arc<Node> {
        let (slot, masters) = (slot(key), self.masters.load());
        let at = masters.partition_point(|(slots, _)| *slots.end() < slot);
        masters.get(at).map_or(&self.seed, |(_, node)| node).clone()
    }

    /// Each master, with one of its slots.
    pub(super) fn masters(&self) -> Vec<(u16, Arc<Node>)> {
        let masters = self.masters.load();
        let mut nodes: Vec<_> = masters
            .iter()
            .map(|(slots, node)| (*slots.start(), node.clone()))
            .collect();
        nodes.sort_by_cached_key(|(_, node)| node.endpoint.to_string());
        nodes.dedup_by(|(_, one), (_, other)| Arc::ptr_eq(one, other));
        nodes
    }

    /// The node at an endpoint that `teller` has named. An empty host means the teller's own.
    pub(super) fn node(&self, teller: &Node, host: &str, port: u16) -> Option<Arc<Node>> {
        let host = match host {
            "" => teller.endpoint.host()?,
            named => named.to_owned(),
        };
        let endpoint = self.seed.endpoint.announced(&host, port)?;
        let mut nodes = self.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        let node = nodes
            .entry((host, port))
            .or_insert_with(|| Node::new(endpoint));
        Some(node.clone())
    }

    /// Begins to ask where the slots are, unless that is under way or has just been done.
    pub(super) fn refresh(self: &Arc<Self>) {
        if self.refresh_began.load().elapsed() >= REFRESH_GAP
            && let Ok(refreshing) = self.refreshing.clone().try_lock_owned()
        {
            self.refresh_began.store(Arc::new(Instant::now()));
            let cluster = self.clone();
            tokio::spawn(async move {
                // If no node answers, the old slots are the best there is.
                let _ = cluster.ask_for_slots().await;
                drop(refreshing);
            });
        }
    }

    /// Waits for a refresh that is under way.
    pub(super) async fn refreshed(&self, deadline: Deadline) {
        let began = **self.refresh_began.load();
        let _ = deadline.join(began, self.refreshing.lock()).await;
    }

    async fn ask_for_slots(&self) -> Result<(), Failure> {
        let nodes = || self.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        let known: Vec<_> = nodes().values().chain([&self.seed]).cloned().collect();
        let mut question = redis::cmd("CLUSTER");
        let (question, deadline) = (&*question.arg("SLOTS"), Deadline::after(REFRESH_DEADLINE));
        let answers = known.iter().map(|node| {
            Box::pin(async move {
                let reply = node.send(&[], question, deadline).await?;
                self.read_slots(node, &reply)
                    .filter(|ranges| !ranges.is_empty())
                    .ok_or_else(|| Failure::Unsent("the cluster names no master to use".into()))
            })
        });
        let (mut ranges, _) = select_ok(answers).await?;
        ranges.sort_by_key(|(slots, _)| *slots.start());
        let is_named = |node: &Arc<Node>| {
            let mut named = ranges.iter().flat_map(|(_, nodes)| nodes);
            named.any(|other| Arc::ptr_eq(node, other))
        };
        nodes().retain(|_, node| is_named(node));
        let masters = ranges
            .into_iter()
            .filter_map(|(slots, nodes)| Some((slots, nodes.into_iter().next()?)));
        self.masters.store(Arc::new(masters.collect()));
        Ok(())
    }

    /// Each range of slots with its master, and then its replicas.
    fn read_slots(&self, teller: &Node, reply: &Value) -> Option<Vec<Range>> {
        let node = |node: &Value| {
            let [host, port, ..] = node.as_sequence()? else {
                return None;
            };
            let host: Option<String> = from_redis_value_ref(host).ok()?;
            let port = from_redis_value_ref(port).ok()?;
            self.node(teller, &host.unwrap_or_default(), port)
        };
        let range = |range: &Value| {
            let [first, last, nodes @ ..] = range.as_sequence()? else {
                return None;
            };
            let slots = from_redis_value_ref(first).ok()?..=from_redis_value_ref(last).ok()?;
            Some((slots, nodes.iter().map(node).collect::<Option<_>>()?))
        };
        reply.as_sequence()?.iter().map(range).collect()
    }
}

type Range = (RangeInclusive<u16>, Vec<Arc<Node>>);

#[cfg(test)]
mod tests {
    use super::{SLOTS, slot, tag_of};

    #[test]
    fn every_slot_has_a_tag() {
        assert!((0..SLOTS).all(|wanted| slot(&format!("a{{{}}}", tag_of(wanted))) == wanted));
    }
}
