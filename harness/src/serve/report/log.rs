//! `--log`: decisions as the records of a trace, which `replay` reads.

use super::{
    Term,
    log_file::append_to,
    secrets::{KeyPlaces, Secrets},
};
use crate::serve::{
    Args,
    lines::{Lines, Output},
    stderr::{self, Throttle},
};
use anyhow::Result;
use ringlimit::{http::Event, store::AccountTerms};
use serde::Serialize;
use std::{
    borrow::Cow,
    collections::BTreeMap,
    io,
    net::IpAddr,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

/// What may wait for a slow reader.
const QUEUE_BYTES: usize = 2 << 20;

pub(in crate::serve) struct Log {
    pub(in crate::serve) lines: Lines,
    /// `None` for standard output or a pipe, which nobody rotates.
    file: Option<PathBuf>,
    takes_all: bool,
    key_places: KeyPlaces,
    /// Begins each id, so that the logs of several processes can be replayed together.
    started: u64,
}

#[derive(Serialize)]
struct Request<'a> {
    t: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    ip: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    method: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    path: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    amounts: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    result: Outcome,
}

#[derive(Serialize)]
struct Outcome {
    status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    denied_by: Option<&'static str>,
    #[serde(flatten)]
    window: Option<Window>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    would_deny: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
}

/// The window that refused.
#[derive(Serialize)]
struct Window {
    limit: u64,
    used: u64,
    /// `null` where no wait would help.
    retry_after: Option<u64>,
}

#[derive(Serialize)]
struct Settlement<'a> {
    t: f64,
    op: &'static str,
    id: String,
    amounts: BTreeMap<&'a str, u64>,
}

impl Log {
    pub(super) fn open(path: &Path, args: &Args) -> Result<Log> {
        let output: Output = match args.logs_to_stdout() {
            true => Box::new(io::stdout()),
            false => append_to(path)?,
        };
        let failures = Throttle::once_a_minute();
        let failed = move |error| failures.warn(|| format!("cannot write the log: {error}"));
        Ok(Log {
            lines: Lines::start(output, QUEUE_BYTES, failed),
            file: (!args.logs_to_stdout() && path.is_file()).then(|| path.into()),
            takes_all: args.log_all,
            key_places: KeyPlaces {
                header: args.key_header.clone(),
                in_query: args.key_header.is_none() && !args.headers_only,
            },
            started: since_1970().as_micros() as u64,
        })
    }

    pub(in crate::serve) fn open_again(&self) {
        match self.file.as_deref().map(append_to) {
            Some(Ok(file)) => self.lines.switch_to(file),
            Some(Err(error)) => stderr::warn(&format!("the old log stays: {error:#}")),
            None => {}
        }
    }

    pub(super) fn request(&'static self, event: &Event<'_>, key: Option<&str>) {
        let (refusal, report) = (event.refusal(), event.report());
        if refusal.is_none() && !self.takes_all && report.would_deny().len() == 0 {
            return;
        }
        let head = event.head();
        let (action, cost, attributes, amounts) = event.resolved(|it| {
            (
                it.action().map(str::to_owned),
                it.cost(),
                it.attributes(),
                it.amounts(),
            )
        });
        let secrets = Secrets::of(head, key, &self.key_places);
        let hide = |value| secrets.hide_in_value(value);
        // With neither an account nor a key, a replay would take it on to the named limits.
        let was_stopped_at_key = refusal.is_some_and(|it| it.denied_by().is_none());
        let (decision, denied_by) = (
            report.decision(),
            refusal.and_then(|it| it.denied_by_name()),
        );
        let (attributes, request_id) = (attributes.into_iter(), head.headers.get("x-request-id"));
        let line = line_of(&Request {
            t: now(),
            ip: event.client().map(|client| client.to_canonical()),
            account: event.account(),
            key: (was_stopped_at_key && event.account().is_none()).then_some("?"),
            method: event.method(),
            path: secrets.hide_in_path(event.path()),
            action: action.map(hide),
            cost: (cost != 1).then_some(cost),
            attributes: attributes.map(|(name, it)| (name, hide(it))).collect(),
            amounts: amounts.into_iter().collect(),
            id: event.id().map(|id| id_of(self.started, id)),
            result: Outcome {
                status: refusal.map_or(200, |it| it.status().as_u16()),
                denied_by,
                window: denied_by.and(decision.usage()).map(|usage| Window {
                    limit: usage.limit(),
                    used: usage.used(),
                    retry_after: decision.retry_after(),
                }),
                would_deny: report.would_deny().collect(),
                request_id: request_id
                    .map(|id| hide(String::from_utf8_lossy(id.as_bytes()).into())),
            },
        });
        match self.takes_all && event.holds_places() {
            true => event.keep_with_places(InFlight {
                log: self,
                line,
                began: Instant::now(),
            }),
            false => self.lines.push(&line),
        }
    }

    pub(in crate::serve) fn settlement(&self, id: u64, amounts: &[(&str, u64)]) {
        self.settlement_of(self.started, id, amounts);
    }

    /// For a request of the process that has this [`started`](Self::started).
    pub(in crate::serve) fn settlement_of(&self, started: u64, id: u64, amounts: &[(&str, u64)]) {
        if !self.takes_all {
            return;
        }
        // Of two values for one name, the first counts.
        let amounts = amounts.iter().rev();
        let bounded = |&(name, amount): &(_, u64)| (name, amount.min(crate::record::MAX_COST));
        self.write(&Settlement {
            t: now(),
            op: "settle",
            id: id_of(started, id),
            amounts: amounts.map(bounded).collect(),
        });
    }

    pub(in crate::serve) fn takes_all(&self) -> bool {
        self.takes_all
    }

    /// What one of an account's terms has become, without which a replay would use other limits.
    pub(in crate::serve) fn term(&self, account: &str, term: Term<'_>, in_force: &AccountTerms) {
        let mut operation = term.operation(in_force);
        (operation["t"], operation["account"]) = (now().into(), account.into());
        self.write(&operation);
    }

    pub(in crate::serve) fn started(&self) -> u64 {
        self.started
    }

    fn write(&self, record: &impl Serialize) {
        self.lines.push(&line_of(record));
    }
}

fn line_of(record: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(record).expect("its maps are by text")
}

/// A request's line, which waits for its `duration`, since a replay frees its places by that.
struct InFlight {
    log: &'static Log,
    line: Vec<u8>,
    began: Instant,
}

impl Drop for InFlight {
    fn drop(&mut self) {
        // Within a string the quotes would be escaped, and `result` is the last field.
        let at = memchr::memmem::rfind(&self.line, br#","result":{"#).expect("each line has one");
        let duration = format!(r#","duration":{:.6}"#, self.began.elapsed().as_secs_f64());
        self.line.splice(at..at, duration.into_bytes());
        self.log.lines.push(&self.line);
    }
}

fn id_of(started: u64, number: u64) -> String {
    format!("{started:x}-{number}")
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// To the microsecond, which a float holds.
fn now() -> f64 {
    since_1970().as_micros() as f64 / 1e6
}
