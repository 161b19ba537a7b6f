//! Gets a call to the server that holds its key, and repeats it only where it has surely not run.

use super::{
    clock::StoreClock,
    cluster::Cluster,
    endpoint::Endpoint,
    node::{Deadline, Failure, Node, SILENT, TOO_OLD},
    script::Call,
    warnings::Warnings,
};
use crate::store::StoreError;
use redis::{Client, Cmd, FromRedisValue, RedisError, Value};
use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

/// The deadline of calls that no request waits for.
pub(super) const PATIENT: Duration = Duration::from_secs(30);
const FIRST_CONTACT: Duration = Duration::from_secs(5);
const OLDEST_SERVER: [u32; 2] = [6, 2];
const MAX_TRIES: usize = 16;
/// The pause while an account's keys are split over two nodes by a slot that is moving.
const MOVING_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Link {
    seed: Arc<Node>,
    /// Set when the link opens. Until then every call fails at once.
    cluster: OnceLock<Option<Arc<Cluster>>>,
    pub(super) warnings: Warnings,
    pub(super) clock: StoreClock,
}

fn unavailable(node: &Node, cause: impl fmt::Display) -> StoreError {
    let address = &node.endpoint;
    StoreError::unavailable(format!("Redis at {address}: {cause}"))
}

fn failed(node: &Node, failure: Failure) -> StoreError {
    unavailable(node, &failure).passing(failure.may_pass())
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
    parse(reply.map_err(|failure| failed(node, failure))?)
}

impl Link {
    pub(super) fn new(client: Client, warnings: Warnings, clock: StoreClock) -> Link {
        Link {
            seed: Node::new(Endpoint::of_url(client)),
            cluster: OnceLock::new(),
            warnings,
            clock,
        }
    }

    /// Connects, finds out whether the server is part of a cluster, and gives an open link to it.
    pub(super) async fn explore(&self) -> Result<Link, StoreError> {
        let seed = self.seed.clone();
        let hello: HashMap<String, Value> =
            ask(&seed, redis::cmd("HELLO").arg(3), FIRST_CONTACT).await?;
        let version: String = parse(hello.get("version").cloned().ok_or_else(unreadable)?)?;
        if version
            .split('.')
            .map_while(|part| part.parse::<u32>().ok())
            .lt(OLDEST_SERVER)
        {
            return Err(unavailable(
                &seed,
                format!("this is version {version}; {TOO_OLD}"),
            ));
        }
        let mode = hello.get("mode").cloned().map(parse::<String>);
        let cluster = match mode.transpose()?.as_deref() {
            Some("cluster") => {
                let found = Cluster::discover(seed.clone()).await;
                Some(found.map_err(|failure| failed(&seed, failure))?)
            }
            Some("sentinel") => {
                return Err(unavailable(&seed, "this is a Sentinel; name the master"));
            }
            _ => None,
        };
        Ok(Link {
            seed,
            cluster: cluster.into(),
            warnings: Warnings::new(None),
            clock: self.clock.clone(),
        })
    }

    /// Opens it, with what another has [found](Self::explore).
    pub(super) fn open_like(&self, trial: Link) {
        self.cluster.get_or_init(|| trial.cluster().cloned());
    }

    pub(super) fn is_open(&self) -> bool {
        self.cluster.get().is_some()
    }

    fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.cluster.get()?.as_ref()
    }

    pub(super) fn is_cluster(&self) -> bool {
        self.cluster().is_some()
    }

    /// The error of a request to a single server whose deadline has passed.
    pub(super) fn silence(&self) -> StoreError {
        self.warn_of(unavailable(&self.seed, SILENT))
    }

    fn warn_of(&self, error: StoreError) -> StoreError {
        self.warnings.give(&error.to_string());
        error
    }

    /// Begins to look through the keys of every master.
    pub(super) fn scan(&self, pattern: String) -> Scan {
        Scan {
            nodes: self.masters(),
            cursor: 0,
            pattern,
        }
    }

    /// Each master, with one of its slots.
    pub(super) fn masters(&self) -> Vec<(u16, Arc<Node>)> {
        match self.cluster() {
            Some(cluster) => cluster.masters(),
            None => vec![(0, self.seed.clone())],
        }
    }

    /// Begins to find out whether other nodes have become masters.
    fn refresh(&self) {
        if let Some(cluster) = self.cluster() {
            cluster.refresh();
        }
    }

    fn master_of(&self, key: &str) -> Arc<Node> {
        match self.cluster() {
            Some(cluster) => cluster.master_of(key),
            None => self.seed.clone(),
        }
    }

    pub(super) async fn call<T: FromRedisValue>(
        &self,
        call: &Call<'_>,
        deadline: Duration,
    ) -> Result<T, StoreError> {
        let reply = self.send(call, deadline, true).await?;
        parse(reply.ok_or_else(unreadable)?)
    }

    /// `None`, with nothing done, if the keys' slot is moving and no node has them all.
    pub(super) async fn call_unless_split<T: FromRedisValue>(
        &self,
        call: &Call<'_>,
        deadline: Duration,
    ) -> Result<Option<T>, StoreError> {
        self.send(call, deadline, false)
            .await?
            .map(parse)
            .transpose()
    }

    async fn send(
        &self,
        call: &Call<'_>,
        deadline: Duration,
        waits_for_split: bool,
    ) -> Result<Option<Value>, StoreError> {
        if !self.is_open() {
            return Err(unavailable(&self.seed, "this node has not joined it yet"));
        }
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
                Ok(reply) => return Ok(Some(reply)),
                Err(Failure::Refused(error))
                    if !waits_for_split && error.code() == Some("TRYAGAIN") =>
                {
                    return Ok(None);
                }
                Err(failure) => failure,
            };
            tries += 1;
            // Boxed, to keep the future of every request small.
            let reroute = Box::pin(self.reroute(&mut route, call, &failure, deadline));
            if !reroute.await || tries == MAX_TRIES || deadline.has_passed() {
                return Err(self.warn_of(failed(&route.node, failure)));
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
        let (error, cluster) = match (failure, self.cluster()) {
            (Failure::Refused(error), cluster) => (error, cluster),
            (Failure::Unsent(_) | Failure::Rejected(_), Some(cluster)) => {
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
            (_, None) if is_from_replica(error) => {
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

/// Redis 6.2 wraps the refusal of a script's write in an error of its own.
fn is_from_replica(error: &RedisError) -> bool {
    matches!(error.code(), Some("READONLY" | "MASTERDOWN"))
        || error
            .detail()
            .is_some_and(|detail| detail.contains("-READONLY"))
}

/// The keys that match a pattern, a few at a time. One may come twice.
pub(super) struct Scan {
    nodes: Vec<(u16, Arc<Node>)>,
    cursor: u64,
    pattern: String,
}

impl Scan {
    pub(super) async fn next(&mut self) -> Result<Option<Vec<String>>, StoreError> {
        let Some((_, node)) = self.nodes.last() else {
            return Ok(None);
        };
        let mut scan = redis::cmd("SCAN");
        scan.arg((self.cursor, "MATCH", &self.pattern, "COUNT", 1000));
        let (cursor, keys) = ask(node, &scan, PATIENT).await?;
        self.cursor = cursor;
        if cursor == 0 {
            self.nodes.pop();
        }
        Ok(Some(keys))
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
