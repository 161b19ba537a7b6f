//! Whether the servers can decide, and whether they are set up to keep a ledger.

use super::{
    RedisStore,
    link::{ask, unreadable},
    script::{Call, PROBE},
};
use crate::store::StoreError;
use futures_util::future::join_all;
use redis::InfoDict;
use std::{collections::HashMap, time::Duration};

/// Warnings are read at start-up, when connections are still to be made.
const SETTINGS_DEADLINE: Duration = Duration::from_secs(2);

impl RedisStore {
    /// Checks that Redis can decide within the deadline, by running a script that writes. A server
    /// that is full, read-only or short of replicas, or that forbids scripts, cannot.
    ///
    /// In a cluster one master that can decide is enough, since another node would fare no better.
    /// Each that cannot draws a [warning](super::RedisStoreBuilder::on_warning).
    ///
    /// # Errors
    /// If no master can decide. The message names the cause.
    pub async fn ping(&self) -> Result<(), StoreError> {
        let store = &*self.0;
        let probes = store
            .link
            .masters()
            .into_iter()
            .map(|(slot, _)| async move {
                let key = store.names.probe(store.link.is_cluster().then_some(slot));
                store
                    .link
                    .call(&Call::script(&PROBE, &[&key]), store.deadline)
                    .await
            });
        let answers = join_all(probes.collect::<Vec<_>>()).await.into_iter();
        answers
            .reduce(Result::or)
            .unwrap_or_else(|| Err(unreadable()))
    }

    /// The settings under which a master could lose accounts, keys or ledger entries, or stop
    /// deciding for want of another, a sentence each. A setting that a server does not reveal draws no warning.
    pub async fn warnings(&self) -> Vec<String> {
        let masters = self.0.link.masters();
        let checks = masters.iter().map(|(_, node)| async move {
            let info = ask(node, &redis::cmd("INFO"), SETTINGS_DEADLINE).await;
            let question = redis::cmd("CONFIG").arg("GET").take();
            let mut config = HashMap::new();
            // Redis 6.2 tells one setting at a time.
            for name in ["appendfsync", "cluster-require-full-coverage"] {
                let answer = ask(node, question.clone().arg(name), SETTINGS_DEADLINE).await;
                config.extend::<HashMap<_, _>>(answer.unwrap_or_default());
            }
            let address = &node.endpoint;
            let info = info.unwrap_or_else(|_| InfoDict::new(""));
            faults(&info, &config)
                .map(|fault| format!("Redis at {address} {fault}"))
                .collect::<Vec<_>>()
        });
        join_all(checks.collect::<Vec<_>>()).await.concat()
    }
}

fn faults(
    info: &InfoDict,
    config: &HashMap<String, String>,
) -> impl Iterator<Item = String> + use<> {
    let persistence = match (info.get("aof_enabled"), config.get("appendfsync")) {
        (Some(0), _) => Some(
            "has appendonly off, so a restart loses keys and ledger entries; \
             set appendonly yes and appendfsync always"
                .to_owned(),
        ),
        (_, Some(sync)) if sync != "always" => Some(format!(
            "has appendfsync {sync}, so a crash of its machine can lose acknowledged ledger \
             entries; set appendfsync always"
        )),
        _ => None,
    };
    let eviction = info.get::<String>("maxmemory_policy").and_then(|policy| {
        let lost = match policy.split('-').next()? {
            "allkeys" => "accounts, keys and ledgers",
            "volatile" => "windows that still count",
            _ => return None,
        };
        Some(format!(
            "has maxmemory-policy {policy}, so it can evict {lost}; set maxmemory-policy noeviction"
        ))
    });
    let needs_all = info.get("cluster_enabled") == Some(1)
        && config
            .get("cluster-require-full-coverage")
            .is_some_and(|on| on == "yes");
    let coverage = needs_all.then(|| {
        "has cluster-require-full-coverage yes, so it decides nothing while any master is down; \
         set cluster-require-full-coverage no"
            .to_owned()
    });
    persistence.into_iter().chain(eviction).chain(coverage)
}
