//! Gets a call to the server that holds its key, and repeats it only where it has surely not run.

use super::{
    cluster::Cluster,
    node::{Deadline, Failure, Node},
    script::Call,
};
use crate::store::StoreError;
use redis::{Client, Cmd, FromRedisValue, Value};
use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

/// The deadline of calls that no request waits for.
pub(super) const PATIENT: Duration = Duration::from_secs(30);
const FIRST_CONTACT: Duration = Duration::from_secs(5);
const MAX_TRIES: usize = 16;
/// The pause while an account's keys are split over two nodes by a slot that is moving.
const MOVING_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Link {
    seed: Arc<Node>,
    cluster: Option<Arc<Cluster>>,
}

fn unavailable(node: &Node, cause: impl fmt::Display) -> StoreError {
    let address = node.client.get_connection_info().addr();
    StoreError::unavailable(format!("Redis at {address}: {cause}"))
}

pub(super) fn unreadable() -> StoreError {
    StoreError::unavailable("Redis holds data under this prefix that ringlimit did not write")
}

fn parse<T: FromRedisValue>(reply: Value) -> Result<T, StoreError> {
    T::from_redis_value(reply).map_err(|_| unreadable())
}

/// Puts a command without a key to one node.
pub(super) async fn ask<T: FromRedisValue>(
    node: &Node,
    command: &Cmd,
    deadline: Duration,
) -> Result<T, StoreError> {
    let reply = node.send(&[], command, Deadline::after(deadline)).await;
    parse(reply.map_err(|failure| unavailable(node, failure))?)
}

impl Link {
    /// Connects, and finds out whether the server is part of a cluster.
    pub(super) async fn open(client: Client) -> Result<Link, StoreError> {
        let seed = Node::new(client);
        let hello: HashMap<String, Value> =
            ask(&seed, redis::cmd("HELLO").arg(3), FIRST_CONTACT).await?;
        let mode = hello.get("mode").cloned().map(parse::<String>);
        let cluster = match mode.transpose()?.as_deref() {
            Some("cluster") => {
                let found = Cluster::discover(seed.clone()).await;
                Some(found.map_err(|failure| unavailable(&seed, failure))?)
            }
            Some("sentinel") => {
                return Err(unavailable(&seed, "this is a Sentinel; name the master"));
            }
            _ => None,
        };
        Ok(Link { seed, cluster })
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    pub(super) fn masters(&self) -> Vec<Arc<Node>> {
        match &self.cluster {
            Some(cluster) => cluster.masters(),
            None => vec![self.seed.clone()],
        }
    }

    /// Begins to find out whether other nodes have become masters.
    pub(super) fn refresh(&self) {
        if let Some(cluster) = &self.cluster {
            cluster.refresh();
        }
    }

    fn master_of(&self, key: &str) -> Arc<Node> {
        match &self.cluster {
            Some(cluster) => cluster.master_of(key),
            None => self.seed.clone(),
        }
    }

    pub(super) async fn call<T: FromRedisValue>(
        &self,
        call: &Call<'_>,
        deadline: Duration,
    ) -> Result<T, StoreError> {
        let deadline = Deadline::after(deadline);
        let mut route = Route {
            node: self.master_of(call.key),
            load_script: false,
            asking: false,
            reconnected: false,
        };
        let mut tries = 0;
        loop {
            let before = route.before(call);
            let failure = match route.node.send(&before, &call.command, deadline).await {
                Ok(reply) => return parse(reply),
                Err(failure) => failure,
            };
            tries += 1;
            // Boxed, to keep the future of every request small.
            let reroute = Box::pin(self.reroute(&mut route, call, &failure, deadline));
            if !reroute.await || tries == MAX_TRIES || deadline.has_passed() {
                return Err(unavailable(&route.node, failure));
            }
        }
    }

    /// Whether the call has not run, and has a chance on the route as it now stands.
    async fn reroute(
        &self,
        route: &mut Route,
        call: &Call<'_>,
        failure: &Failure,
        deadline: Deadline,
    ) -> bool {
        let (error, cluster) = match (failure, &self.cluster) {
            (Failure::Refused(error), cluster) => (error, cluster),
            (Failure::Unsent(_), Some(cluster)) => {
                cluster.refresh();
                cluster.refreshed(deadline).await;
                let failed = std::mem::replace(&mut route.node, cluster.master_of(call.key));
                return !Arc::ptr_eq(&failed, &route.node);
            }
            _ => {
                self.refresh();
                return false;
            }
        };
        match (error.code(), cluster) {
            (Some("NOSCRIPT"), _) => !std::mem::replace(&mut route.load_script, true),
            // After a failover the same host name leads to the new master.
            (Some("READONLY"), None) => {
                route.node.hang_up();
                !std::mem::replace(&mut route.reconnected, true)
            }
            (Some(code @ ("MOVED" | "ASK")), Some(cluster)) => {
                route.asking = code == "ASK";
                if !route.asking {
                    cluster.refresh();
                }
                let target = error.redirect_node().and_then(|(endpoint, _)| {
                    let (host, port) = endpoint.rsplit_once(':')?;
                    cluster.node(&route.node, host, port.parse().ok()?)
                });
                target.map(|node| route.node = node).is_some()
            }
            (Some("TRYAGAIN"), Some(cluster)) => {
                tokio::time::sleep(MOVING_PAUSE).await;
                (route.node, route.asking) = (cluster.master_of(call.key), false);
                true
            }
            _ => {
                self.refresh();
                false
            }
        }
    }
}

struct Route {
    node: Arc<Node>,
    load_script: bool,
    /// The node is being given the slot, and must be told that the call was sent on to it.
    asking: bool,
    reconnected: bool,
}

impl Route {
    fn before(&self, call: &Call<'_>) -> Vec<Cmd> {
        let script = call.script.filter(|_| self.load_script);
        let load = script.map(|script| redis::cmd("SCRIPT").arg("LOAD").arg(script.text).take());
        let asking = self.asking.then(|| redis::cmd("ASKING"));
        load.into_iter().chain(asking).collect()
    }
}
