//! How much room a master has left for windows by address or attribute.

use crate::redis::{
    link::Link,
    names::Names,
    node::{Deadline, Failure, Node},
    script::{CENSUS, Call},
};
use redis::{FromRedisValue, InfoDict};
use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU8, Ordering::Relaxed},
    },
    time::Duration,
};

/// The step in which the free memory of a server that hides its figures is tried.
const TRIAL_BYTES: usize = 1 << 20;

/// Which charges Redis takes. The numbers are those of `charge.lua`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Room {
    /// All.
    #[default]
    Plenty = 0,
    /// Only those of windows that still count something there.
    Short = 1,
    /// None, since a window grows with every tick in which it is charged.
    Spent = 2,
}

impl Room {
    pub(super) fn from_number(number: u8) -> Room {
        match number {
            0 => Room::Plenty,
            1 => Room::Short,
            _ => Room::Spent,
        }
    }
}

/// What was last measured of one master. Its atomics publish nothing.
#[derive(Default)]
pub(in crate::redis) struct Gauge {
    by_memory: AtomicU8,
    has_too_many: AtomicBool,
    /// For a server that refuses `INFO`: a connection with no other traffic.
    trials: OnceLock<Arc<Node>>,
}

impl Gauge {
    pub(super) fn room(&self) -> Room {
        let by_count = self.has_too_many.load(Relaxed).into();
        Room::from_number(self.by_memory.load(Relaxed).max(by_count))
    }
}

/// One look at a master. What cannot be measured stays as it was.
pub(super) struct Look {
    pub(super) link: Arc<Link>,
    pub(super) names: Names,
    pub(super) master: Arc<Node>,
    pub(super) slot: Option<u16>,
    pub(super) deadline: Duration,
}

impl Look {
    pub(super) async fn measure_memory(&self) {
        let gauge = &self.master.gauge;
        let room = match gauge.trials.get() {
            Some(connection) => self.try_memory(connection).await,
            None => self.read_memory().await,
        };
        room.inspect(|&room| gauge.by_memory.store(room as u8, Relaxed));
    }

    async fn read_memory(&self) -> Option<Room> {
        let (master, info) = (&self.master, redis::cmd("INFO").arg("memory").take());
        let info = match master
            .send(&[], &info, Deadline::after(self.deadline))
            .await
        {
            Ok(reply) => InfoDict::from_redis_value(reply).ok()?,
            Err(Failure::Refused(error)) if matches!(error.code(), Some("NOPERM" | "ERR")) => {
                let connect = || Node::new(master.endpoint.clone());
                let connection = master.gauge.trials.get_or_init(connect);
                return self.try_memory(connection).await;
            }
            Err(_) => return None,
        };
        let (used, most): (u64, u64) = (info.get("used_memory")?, info.get("maxmemory")?);
        let room = match (used * 8).checked_div(most) {
            None | Some(..6) => Room::Plenty,
            Some(6) => Room::Short,
            Some(7..) => Room::Spent,
        };
        // A server that is also a cache is always full, and makes room by itself.
        let evicts = info.get::<String>("maxmemory_policy")? != "noeviction";
        if room != Room::Plenty && evicts && !self.has_more_windows_than(0).await? {
            return Some(Room::Plenty);
        }
        Some(room)
    }

    /// Writes two large keys and a small one, and deletes them. Redis refuses each write that
    /// finds it full. The commands arrive in one packet, so no other client runs in between.
    async fn try_memory(&self, connection: &Node) -> Option<Room> {
        let probe = self.names.probe(self.slot);
        let keys = [1, 2, 3].map(|number| format!("{probe}:{number}"));
        // Redis rounds a size up, and these stay within the step.
        let sizes = [TRIAL_BYTES - 64, TRIAL_BYTES - 64, 0];
        let write = |(key, size)| redis::cmd("SETRANGE").arg((key, size, "0")).take();
        let writes = Vec::from_iter(keys.iter().zip(sizes).map(write));
        let delete = redis::cmd("DEL").arg(&keys).take();
        let written = connection.send(&writes, &delete, Deadline::after(self.deadline));
        let written = u8::from_redis_value(written.await.ok()?).ok()?;
        Some(Room::from_number(3_u8.saturating_sub(written)))
    }

    pub(super) async fn count_windows(&self, most: u64) {
        if let Some(too_many) = self.has_more_windows_than(most).await {
            self.master.gauge.has_too_many.store(too_many, Relaxed);
        }
    }

    async fn has_more_windows_than(&self, most: u64) -> Option<bool> {
        let key = self.names.probe(self.slot);
        let mut call = Call::script(&CENSUS, &[&key]);
        call.command.arg((self.names.of_anybody(":"), most));
        self.link.call(&call, self.deadline).await.ok()
    }
}
