//! The connection to one server. It is made anew when needed, and never sends a command twice.

use super::{ceiling::Gauge, endpoint::Endpoint};
use arc_swap::ArcSwapOption;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, PushInfo, PushKind, RedisError, Value,
    aio::MultiplexedConnection,
};
use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    sync::SetOnce,
    time::{Instant, timeout_at},
};

/// An attempt to connect is given up after this, which bounds how late a return is noticed.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const TOO_OLD: &str = "ringlimit needs Redis 6.2 or later, or Valkey";
pub(super) const SILENT: &str = "no answer within the deadline";

/// The time that one call may take.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    at: Instant,
    length: Duration,
}

impl Deadline {
    pub(super) fn after(length: Duration) -> Deadline {
        let at = Instant::now() + length;
        Deadline { at, length }
    }

    pub(super) fn has_passed(self) -> bool {
        self.at <= Instant::now()
    }

    /// Waits for work that many calls share. Once it has hung for a whole deadline, they give up
    /// at once instead of each waiting.
    pub(super) async fn join<T>(self, began: Instant, work: impl Future<Output = T>) -> Option<T> {
        timeout_at(self.at.min(began + self.length), work)
            .await
            .ok()
    }
}

#[derive(Clone)]
pub(super) enum Failure {
    /// There is no connection, so the command has not run.
    Unsent(String),
    /// As `Unsent`, because of a setting: the password, a certificate or the server's version.
    Rejected(String),
    /// The command may or may not have run.
    Lost(String),
    /// The server answered with an error.
    Refused(RedisError),
}

impl Failure {
    /// Whether waiting may help.
    pub(super) fn may_pass(&self) -> bool {
        match self {
            Failure::Unsent(_) | Failure::Lost(_) => true,
            Failure::Rejected(_) => false,
            Failure::Refused(error) => is_not_ready(error),
        }
    }

    fn to_connect(error: &RedisError) -> Failure {
        // TLS reports a certificate that it refuses as an error of I/O.
        let is_down = error.is_io_error() && !error.to_string().contains("certificate");
        match is_down || is_not_ready(error) {
            true => Failure::Unsent(explain(error)),
            false => Failure::Rejected(explain(error)),
        }
    }
}

fn is_not_ready(error: &RedisError) -> bool {
    matches!(
        error.code(),
        Some("LOADING" | "BUSY" | "CLUSTERDOWN" | "MASTERDOWN" | "TRYAGAIN")
    )
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Unsent(cause) | Failure::Rejected(cause) | Failure::Lost(cause) => {
                f.write_str(cause)
            }
            Failure::Refused(error) => f.write_str(&explain(error)),
        }
    }
}

fn explain(error: &RedisError) -> String {
    match (error.code(), error.kind()) {
        (Some("NOAUTH"), _) => {
            "it wants a password; give it as redis://[USER]:PASSWORD@HOST".into()
        }
        // Servers before 6.0.
        (_, ErrorKind::RESP3NotSupported) => TOO_OLD.into(),
        _ => error.to_string(),
    }
}

/// A connection, from the attempt to make it. Its atomics are hints, and publish nothing.
struct ConnectionAttempt {
    started: Instant,
    connection: SetOnce<Result<MultiplexedConnection, Failure>>,
    dead: AtomicBool,
    replies: AtomicU64,
}

pub(super) struct Node {
    pub(super) endpoint: Endpoint,
    pub(super) gauge: Gauge,
    line: ArcSwapOption<ConnectionAttempt>,
}

impl Node {
    pub(super) fn new(endpoint: Endpoint) -> Arc<Node> {
        let line = ArcSwapOption::empty();
        Arc::new(Node {
            endpoint,
            gauge: Gauge::default(),
            line,
        })
    }

    /// Makes the next call connect anew.
    pub(super) fn hang_up(&self) {
        self.line.store(None);
    }

    /// Sends `before` and then `command` in one round trip, and gives the reply to `command`.
    pub(super) async fn send(
        &self,
        before: &[Cmd],
        command: &Cmd,
        deadline: Deadline,
    ) -> Result<Value, Failure> {
        let line = self.line();
        let connection = match line.connection.get() {
            None => deadline.join(line.started, line.connection.wait()).await,
            made => made,
        };
        let connection = connection.ok_or_else(|| Failure::Unsent(SILENT.into()))?;
        let connection = connection.clone()?;
        let replies = line.replies.load(Relaxed);
        match timeout_at(deadline.at, exchange(connection, before, command)).await {
            Ok(Ok(reply)) => {
                line.replies.fetch_add(1, Relaxed);
                reply.extract_error().map_err(Failure::Refused)
            }
            Ok(Err(error)) => {
                line.dead.store(true, Relaxed);
                Err(Failure::Lost(error.to_string()))
            }
            Err(_) => {
                // A server that answers others is only slow.
                if line.replies.load(Relaxed) == replies {
                    line.dead.store(true, Relaxed);
                }
                Err(Failure::Lost(SILENT.into()))
            }
        }
    }

    /// The line in use, or one that has begun to connect. One attempt runs at a time.
    fn line(&self) -> Arc<ConnectionAttempt> {
        loop {
            let current = self.line.load_full();
            if let Some(line) = current.as_ref().filter(|line| !line.dead.load(Relaxed)) {
                return line.clone();
            }
            let line = Arc::new(ConnectionAttempt {
                started: Instant::now(),
                connection: SetOnce::new(),
                dead: AtomicBool::new(false),
                replies: AtomicU64::new(0),
            });
            let found = self.line.compare_and_swap(&current, Some(line.clone()));
            if found.as_ref().map(Arc::as_ptr) == current.as_ref().map(Arc::as_ptr) {
                // A task, so that a slow handshake outlives the call that began it.
                tokio::spawn(connect(self.endpoint.clone(), line.clone()));
                return line;
            }
        }
    }
}

async fn exchange(
    mut connection: MultiplexedConnection,
    before: &[Cmd],
    command: &Cmd,
) -> Result<Value, RedisError> {
    if before.is_empty() {
        return connection.send_packed_command(command).await;
    }
    let mut pipeline = redis::pipe();
    for command in before.iter().chain([command]) {
        pipeline.add_command(command.clone());
    }
    let replies = connection.send_packed_commands(&pipeline, 0, pipeline.len());
    Ok(replies.await?.pop().unwrap_or(Value::Nil))
}

async fn connect(endpoint: Endpoint, line: Arc<ConnectionAttempt>) {
    // Knowing that an idle connection has closed is what lets the first request after a restart
    // succeed: one that fails on a closed connection could not be told from one that was lost.
    let watched = Arc::downgrade(&line);
    let on_push = move |push: PushInfo| {
        if push.kind == PushKind::Disconnection
            && let Some(line) = watched.upgrade()
        {
            line.dead.store(true, Relaxed);
        }
        Ok::<(), ()>(())
    };
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_response_timeout(None)
        .set_pipeline_buffer_size(1024)
        .set_push_sender(on_push);
    let connection = endpoint.connect(config);
    let connection = connection
        .await
        .map_err(|error| Failure::to_connect(&error));
    line.dead.fetch_or(connection.is_err(), Relaxed);
    let _ = line.connection.set(connection);
}
