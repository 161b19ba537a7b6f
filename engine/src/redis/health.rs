//! Whether the servers answer, and whether they are set up to keep a ledger.

use super::{RedisStore, link::ask};
use crate::store::StoreError;
use futures_util::future::{join_all, try_join_all};
use redis::InfoDict;
use std::{collections::HashMap, time::Duration};

/// Warnings are read at start-up, when connections are still to be made.
const SETTINGS_DEADLINE: Duration = Duration::from_secs(2);

impl RedisStore {
    /// Checks that every master answers within the deadline.
    ///
    /// # Errors
    /// If one does not.
    pub async fn ping(&self) -> Result<(), StoreError> {
        let (masters, ping) = (self.0.link.masters(), redis::cmd("PING"));
        let pings = masters.iter().map(|node| ask(node, &ping, self.0.deadline));
        let answers: Result<Vec<()>, _> = try_join_all(pings.collect::<Vec<_>>()).await;
        answers.map(drop).inspect_err(|_| self.0.link.refresh())
    }

    /// The settings under which a master could lose accounts, keys or ledger entries, a sentence
    /// each. A setting that a server does not reveal draws no warning.
    pub async fn warnings(&self) -> Vec<String> {
        let masters = self.0.link.masters();
        let checks = masters.iter().map(|node| async move {
            let info = ask(node, &redis::cmd("INFO"), SETTINGS_DEADLINE).await;
            let question = redis::cmd("CONFIG").arg("GET").arg("appendfsync").take();
            let config = ask(node, &question, SETTINGS_DEADLINE).await;
            let address = node.client.get_connection_info().addr();
            let info = info.unwrap_or_else(|_| InfoDict::new(""));
            faults(&info, &config.unwrap_or_default())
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
    persistence.into_iter().chain(eviction)
}
