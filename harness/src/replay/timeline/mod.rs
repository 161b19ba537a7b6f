//! The records of all files, put in time order. They wait in a temporary file, so memory does not
//! grow with their number.

mod memory;
mod names;
mod packing;
mod runs;
mod sorted;

pub use names::{Name, Names};
pub use sorted::{Sorted, Step, TimedRecord};

use crate::{
    record::{AccountRow, Caller, Event, Op, Record, Request},
    text::{counted, grouped, percent},
};
use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use ringlimit::Policy;
use runs::Runs;
use std::{net::IpAddr, time::Duration};

/// About 10 GB of temporary file.
pub const DEFAULT_MAX_RECORDS: u32 = 200_000_000;
/// Progress is shown, and memory checked, once in this many records.
const BATCH: u64 = 1 << 16;
const ADVICE: &str = "replay a shorter time, such as one day at once";

#[derive(Clone, Default)]
struct File {
    name: String,
    is_access_log: bool,
    extent: Extent,
    /// The account of all its requests, where it names no caller.
    sole_account: Option<Name>,
    /// How many lines it has from `serve --log`, if all of those are refusals.
    only_refusals: u64,
}

/// What one file's records cover.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    pub(crate) records: u64,
    pub(crate) first: Option<Moment>,
    pub(crate) last: Option<Moment>,
    pub(crate) total_duration: Duration,
}

#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) second: u64,
    line: u32,
}

/// Records as they are read, in any order.
#[derive(Default)]
pub struct Timeline {
    runs: Runs,
    records: u64,
    max_records: Option<u32>,
    /// It has refused a record for lack of room.
    is_full: bool,
    /// The second of the first record that was read. The runs count nanoseconds from it.
    origin: u64,
    names: Names,
    /// All but settlements, of which there may be one for each request.
    ops: Vec<Op>,
    files: Vec<File>,
    /// The file that is being read.
    file: usize,
    /// The customers that exist before the first record.
    accounts: Vec<AccountRow>,
    /// Boyer and Moore's vote among logged clients: only the one that is left can have a majority.
    leader: Option<(IpAddr, u64)>,
    has_requests: bool,
    has_keys: bool,
    has_ids: bool,
    skipped: u64,
    warnings: Vec<String>,
    progress: Option<ProgressBar>,
}

impl Timeline {
    /// An empty one, which refuses more records than this.
    pub fn with_max_records(records: u32) -> Timeline {
        Timeline {
            max_records: Some(records),
            ..Timeline::default()
        }
    }

    /// Generated records, as if they were the lines of a trace with this name.
    pub fn of_records(name: &str, records: impl IntoIterator<Item = Record>) -> Result<Timeline> {
        let mut timeline = Timeline::default();
        timeline.start_file(0, name, false)?;
        for (line, Record { t, event }) in (1..).zip(records) {
            match event {
                Event::Request(request) => timeline.push_request(line, t, &request)?,
                Event::Op(op) => timeline.push_op(line, t, op)?,
            }
        }
        Ok(timeline)
    }

    /// Brings in the rows of an accounts file.
    pub fn set_accounts(&mut self, rows: Vec<AccountRow>) {
        for row in &rows {
            self.names.add(&row.account);
        }
        self.accounts = rows;
    }

    pub(crate) fn len(&self) -> u64 {
        self.records
    }

    /// Whether it has refused a record for lack of room.
    pub(crate) fn is_full(&self) -> bool {
        self.is_full
    }

    /// The policies that the records swap in.
    pub(crate) fn swapped_policies(&self) -> impl Iterator<Item = &Policy> {
        self.ops.iter().filter_map(|op| match op {
            Op::Policy(policy) => Some(&**policy),
            _ => None,
        })
    }

    /// What is pushed from now on comes from this file. Its position settles ties in time.
    pub(crate) fn start_file(
        &mut self,
        position: usize,
        name: &str,
        is_access_log: bool,
    ) -> Result<()> {
        ensure!(
            position <= usize::from(u16::MAX),
            "a replay takes at most 65,536 files"
        );
        self.runs.end_run(self.file)?;
        self.files
            .resize(self.files.len().max(position + 1), File::default());
        self.files[position] = File {
            name: name.into(),
            is_access_log,
            ..File::default()
        };
        self.file = position;
        Ok(())
    }

    pub(crate) fn push_op(&mut self, line: u32, t: Duration, op: Op) -> Result<()> {
        if let Some(account) = op.account() {
            self.names.add(account);
        }
        let (nanos, index) = (self.make_room(line, t)?, self.ops.len());
        match op {
            Op::Settle { id, amounts } => {
                (self.runs).push(nanos, |out| packing::settlement(out, line, &id, &amounts));
            }
            op => {
                self.runs.push(nanos, |out| packing::op(out, line, index));
                self.ops.push(op);
            }
        }
        Ok(())
    }

    pub(crate) fn push_request(
        &mut self,
        line: u32,
        t: Duration,
        request: &Request<impl AsRef<str>>,
    ) -> Result<()> {
        let nanos = self.make_room(line, t)?;
        let mut account = None;
        match &request.caller {
            Caller::Anonymous => {}
            Caller::Account(name) => account = Some(self.names.add(name.as_ref())),
            // `serve --log` writes this for a key that it did not know.
            Caller::Key(key) => self.has_keys |= key.as_ref() != "?",
        }
        self.has_requests = true;
        self.has_ids |= request.details.id.is_some();
        let file = &mut self.files[self.file];
        let total = &mut file.extent.total_duration;
        *total = total.saturating_add(request.details.duration);
        if let Some(client) = request.ip.filter(|_| file.is_access_log) {
            self.leader = match self.leader {
                None | Some((_, 0)) => Some((client, 1)),
                Some((leader, lead)) if leader == client => Some((leader, lead + 1)),
                Some((leader, lead)) => Some((leader, lead - 1)),
            };
        }
        (self.runs).push(nanos, |out| packing::request(out, line, request, account));
        Ok(())
    }

    /// Counts one more record, and gives its time as the runs have it.
    #[inline]
    fn make_room(&mut self, line: u32, t: Duration) -> Result<i64> {
        if self.records.is_multiple_of(BATCH)
            || self.runs.is_ripe()
            || self
                .max_records
                .is_some_and(|most| self.records >= most.into())
        {
            self.pause(t).inspect_err(|_| self.is_full = true)?;
        }
        let (extent, second) = (&mut self.files[self.file].extent, t.as_secs());
        if extent.first.is_none_or(|first| second < first.second) {
            extent.first = Some(Moment { second, line });
        }
        if extent.last.is_none_or(|last| second >= last.second) {
            extent.last = Some(Moment { second, line });
        }
        extent.records += 1;
        self.records += 1;
        // A time that does not fit is refused when the timeline is sorted.
        let seconds = second.wrapping_sub(self.origin) as i64;
        Ok((seconds.wrapping_mul(1_000_000_000)).wrapping_add(t.subsec_nanos().into()))
    }

    /// What is done only now and then, before a record with this time.
    #[cold]
    fn pause(&mut self, t: Duration) -> Result<()> {
        let most = self.max_records.unwrap_or(DEFAULT_MAX_RECORDS);
        ensure!(
            self.records < most.into(),
            "the input has more than {} records; {ADVICE}, or raise --max-records",
            grouped(most)
        );
        if self.records == 0 {
            self.origin = t.as_secs();
            return Ok(());
        }
        if self.records >= 4 * BATCH {
            let progress = (self.progress).get_or_insert_with(|| sorted::progress("Reading", None));
            progress.set_position(self.records);
        }
        self.runs.end_run(self.file)?;
        memory::check()
    }

    /// The address under which a client with this host name is limited.
    pub(crate) fn address_of_host(&mut self, host: &str) -> Result<IpAddr> {
        self.names.address_of_host(host)
    }

    pub(crate) fn extent_of_file(&self) -> Extent {
        self.files[self.file].extent
    }

    /// Makes all requests of the current file those of an account.
    pub(crate) fn give_file_to_account(&mut self, account: &str) {
        self.files[self.file].sole_account = Some(self.names.add(account));
    }

    /// The current file is a log of `serve` with so many lines, none of them a plain admission.
    pub(crate) fn note_only_refusals(&mut self, lines: u64) {
        self.files[self.file].only_refusals = lines;
    }

    pub(crate) fn mask_accounts(&mut self) {
        self.names.mask_accounts = true;
    }

    /// Counts lines of the current file that hold no record.
    pub(crate) fn skip(&mut self, lines: u64, why: &str) {
        self.skipped += lines;
        let share = percent(lines, lines + self.extent_of_file().records);
        let lines = counted(lines, "line");
        self.warn_of_file(&format!(
            "skipped {lines} {why}, which is {share} of the file"
        ));
    }

    pub(crate) fn warn_of_file(&mut self, warning: &str) {
        let file = &self.files[self.file].name;
        self.warn(format!("{file}: {warning}"));
    }

    pub(crate) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }
}
