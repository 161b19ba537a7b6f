//! A timeline in time order, given up record by record.

use super::{BATCH, File, Moment, Name, Names, Timeline, memory, packing::Packed};
use crate::{
    record::{AccountRow, Caller, Op, Request},
    text::percent,
};
use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ringlimit::Policy;
use std::{mem, time::Duration};

/// 100 years, which the engine's clock outlasts.
const MAX_SPAN: u64 = 36_525 * 86_400;
/// Beside other files, a shorter one may hold only refusals by chance.
const TELLING_REFUSALS: u64 = 20;

pub struct Sorted {
    timeline: Timeline,
    first_second: u64,
    last_second: u64,
}

/// One record of a timeline.
pub struct TimedRecord<'a> {
    /// On the input's own scale.
    pub t: Duration,
    pub file: &'a str,
    pub line: u32,
    pub step: Step<'a>,
}

#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// With the account that it names itself, and not by a key.
    Request(&'a Request<&'a str>, Option<Name>),
    Op(&'a Op),
}

/// Draws on standard error if that is a terminal, and leaves nothing behind.
pub(super) fn progress(verb: &'static str, records: Option<u64>) -> ProgressBar {
    let (bar, template) = match records {
        Some(records) => (
            ProgressBar::new(records),
            "{msg} {wide_bar} {percent}%, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{msg} {human_pos} records"),
    };
    let style = ProgressStyle::with_template(template).expect("a fixed template");
    bar.with_style(style)
        .with_message(verb)
        .with_finish(ProgressFinish::AndClear)
}

impl Timeline {
    /// Puts the records in time order, and ties in the order in which they were read.
    pub fn sort(mut self) -> Result<Sorted> {
        let ends = |end: fn(&File) -> Option<Moment>| {
            (self.files.iter()).filter_map(move |file| Some((end(file)?, &file.name)))
        };
        let first = ends(|file| file.extent.first).min_by_key(|(it, _)| it.second);
        let last = ends(|file| file.extent.last).max_by_key(|(it, _)| it.second);
        let (first_second, last_second) = match first.zip(last) {
            Some(((first, early), (last, late))) if last.second - first.second > MAX_SPAN => bail!(
                "{late}: line {}: its time is more than 100 years after that of {early}: line {}; \
                 are the times in seconds? For tables and logs, see --time-unit",
                last.line,
                first.line
            ),
            Some(((first, _), (last, _))) => (first.second, last.second),
            None => (0, 0),
        };
        self.runs.end_run(self.file)?;
        self.progress = None;
        self.warnings.extend(self.missing_keys());
        self.warnings.extend(self.names.oddities());
        Ok(Sorted {
            timeline: self,
            first_second,
            last_second,
        })
    }

    fn missing_keys(&self) -> Option<String> {
        let issued = self.accounts.iter().any(|row| row.key.is_some())
            || self.ops.iter().any(|op| matches!(op, Op::Key { .. }));
        (self.has_keys && !issued).then(|| {
            "no key is known, so every request with a key is unauthorized; --accounts brings keys in".into()
        })
    }
}

impl Sorted {
    /// The second of the first record, on the input's own scale.
    pub fn first_second(&self) -> u64 {
        self.first_second
    }

    /// The seconds from the first record's to the last one's.
    pub fn span(&self) -> u32 {
        (self.last_second - self.first_second) as u32
    }

    /// No more addresses than this have a window at any one time.
    pub fn most_addresses_at_once(&self) -> usize {
        self.timeline.runs.most_in_two_minutes()
    }

    pub fn files(&self) -> impl ExactSizeIterator<Item = &str> {
        self.timeline.files.iter().map(|file| file.name.as_str())
    }

    pub fn names(&self) -> &Names {
        &self.timeline.names
    }

    pub fn accounts(&self) -> &[AccountRow] {
        &self.timeline.accounts
    }

    pub fn swapped_policies(&self) -> impl Iterator<Item = &Policy> {
        self.timeline.swapped_policies()
    }

    pub fn records(&self) -> u64 {
        self.timeline.records
    }

    pub fn has_requests(&self) -> bool {
        self.timeline.has_requests
    }

    /// Whether a request has an id, and so may be settled at any later time.
    pub fn has_ids(&self) -> bool {
        self.timeline.has_ids
    }

    pub fn has_durations(&self) -> bool {
        let mut files = self.timeline.files.iter();
        files.any(|file| !file.extent.total_duration.is_zero())
    }

    /// A file that `serve --log` wrote without `--log-all`.
    pub fn log_of_refusals(&self) -> Option<&str> {
        let files = || self.timeline.files.iter();
        let are_all = files().all(|file| file.only_refusals > 0 || file.extent.records == 0);
        let least = if are_all { 1 } else { TELLING_REFUSALS };
        let found = files().find(|file| file.only_refusals >= least);
        found.map(|file| file.name.as_str())
    }

    /// The lines that held no record.
    pub fn skipped(&self) -> u64 {
        self.timeline.skipped
    }

    /// They are complete once it has been drained.
    pub fn warnings(&self) -> &[String] {
        &self.timeline.warnings
    }

    /// Shows every record once, earliest first.
    pub fn drain(
        &mut self,
        mut visit: impl FnMut(&TimedRecord<'_>, &Names) -> Result<()>,
    ) -> Result<()> {
        let runs = mem::take(&mut self.timeline.runs);
        let timeline = &self.timeline;
        let bar = match timeline.records > 8 * BATCH {
            true => progress("Replaying", Some(timeline.records)),
            false => ProgressBar::hidden(),
        };
        let leader = timeline.leader.map(|(client, _)| client);
        let (mut shown, mut of_leader) = (0u64, 0);
        // The runs count from a second that may be later than the first.
        let lead = (timeline.origin - self.first_second) as i64 * 1_000_000_000;
        let start = Duration::from_secs(self.first_second);
        runs.merge(|time, file, bytes| {
            let (file, mut packed) = (&timeline.files[file], Packed::new(bytes));
            let (settlement, mut request) = (packed.settlement(), Request::default());
            let step = match (&settlement, packed.op_index()) {
                (Some(op), _) => Step::Op(op),
                (_, Some(index)) => Step::Op(&timeline.ops[index]),
                _ => {
                    let account = packed.request(&mut request).or(file.sole_account);
                    if let Some(account) = account {
                        request.caller = Caller::Account(timeline.names.text(account));
                    }
                    of_leader += u64::from(file.is_access_log && request.ip == leader);
                    Step::Request(&request, account)
                }
            };
            let record = TimedRecord {
                t: start + Duration::from_nanos((time + lead) as u64),
                file: &file.name,
                line: packed.line,
                step,
            };
            shown += 1;
            if shown.is_multiple_of(BATCH) {
                bar.inc(BATCH);
                memory::check()?;
            }
            visit(&record, &timeline.names)
        })?;

        // A load balancer looks like one client that makes most of a log's traffic.
        let logs = timeline.files.iter().filter(|file| file.is_access_log);
        let all: u64 = logs.map(|file| file.extent.records).sum();
        if let Some(leader) = leader.filter(|_| of_leader > 1 && 2 * of_leader > all) {
            let warning = format!(
                "{} makes {} of the logged traffic; if it is a load balancer, name it with \
                 --trusted-proxy",
                timeline.names.client_label(leader, 128),
                percent(of_leader, all)
            );
            self.timeline.warn(warning);
        }
        Ok(())
    }
}
