//! Hears on a limiter's channel which of this process's waiters should ask again.

use crate::{redis::link::Link, store::StoreError, time::clock::Watcher};
use redis::{AsyncConnectionConfig, PushInfo, PushKind, aio::MultiplexedConnection};
use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::sync::Notify;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Bell {
    waiters: Mutex<HashMap<u64, Arc<Notify>>>,
    line: tokio::sync::Mutex<Option<Line>>,
}

/// A connection that is subscribed.
struct Line {
    connection: MultiplexedConnection,
    /// Relaxed: it is set before the waiters are rung, which orders it.
    has_closed: Arc<AtomicBool>,
}

/// One waiter's share of a [`Bell`]. A ring is kept until it is heard.
pub(super) struct Ear<'a> {
    bell: &'a Bell,
    pub(super) id: u64,
    pub(super) rung: Arc<Notify>,
}

impl Drop for Ear<'_> {
    fn drop(&mut self) {
        self.bell.waiters().remove(&self.id);
    }
}

impl Watcher for Bell {
    fn time_has_moved(&self) {
        self.ring_all();
    }
}

fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

impl Bell {
    fn waiters(&self) -> MutexGuard<'_, HashMap<u64, Arc<Notify>>> {
        self.waiters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ear(&self) -> Ear<'_> {
        let (id, rung) = (random(), Arc::new(Notify::new()));
        self.waiters().insert(id, rung.clone());
        Ear {
            bell: self,
            id,
            rung,
        }
    }

    pub(super) fn ring_all(&self) {
        let all = Vec::from_iter(self.waiters().values().cloned());
        all.iter().for_each(|it| it.notify_one());
    }

    fn hear(&self, push: PushInfo) -> Option<()> {
        let id: u64 = redis::from_redis_value_ref(push.data.get(1)?).ok()?;
        let rung = self.waiters().get(&id)?.clone();
        rung.notify_one();
        Some(())
    }

    /// Subscribes, unless that stands. With `is_in_doubt`, it makes sure that the connection answers.
    pub(super) async fn listen(
        self: &Arc<Self>,
        (link, deadline): (&Link, Duration),
        channel: &str,
        is_in_doubt: bool,
    ) -> Result<(), StoreError> {
        let mut line = self.line.lock().await;
        if let Some(Line {
            connection,
            has_closed,
        }) = &mut *line
            && !has_closed.load(Relaxed)
            && (!is_in_doubt || redis::cmd("PING").exec_async(connection).await.is_ok())
        {
            return Ok(());
        }
        let (bell, has_closed) = (Arc::downgrade(self), Arc::new(AtomicBool::new(false)));
        let closed = has_closed.clone();
        let on_push = move |push: PushInfo| {
            let bell = bell.upgrade().ok_or(())?;
            match push.kind {
                PushKind::Message => _ = bell.hear(push),
                PushKind::Disconnection => {
                    closed.store(true, Relaxed);
                    bell.ring_all();
                }
                _ => {}
            }
            Ok::<(), ()>(())
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(deadline))
            .set_push_sender(on_push);
        // A cluster passes each message to all its nodes, so any that answers will do.
        let (mut masters, mut failure) = (link.masters(), String::from("no master is known"));
        let start = random() as usize % masters.len().max(1);
        masters.rotate_left(start);
        for (_, master) in masters {
            let subscribed = async {
                let mut connection = master.endpoint.connect(config.clone()).await?;
                connection.subscribe(channel).await.map(|()| connection)
            };
            match subscribed.await {
                Ok(connection) => {
                    // Messages may have been lost with the line before it.
                    if line
                        .replace(Line {
                            connection,
                            has_closed,
                        })
                        .is_some()
                    {
                        self.ring_all();
                    }
                    return Ok(());
                }
                Err(error) if error.code() == Some("NOPERM") => {
                    failure = format!("the ACL must allow the channel, as with &{channel}");
                }
                Err(error) => failure = format!("Redis at {}: {error}", master.endpoint),
            }
        }
        Err(StoreError::unavailable(format!(
            "cannot subscribe to wait for a turn: {failure}"
        )))
    }
}
