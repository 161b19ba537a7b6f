//! The records of all files, in 48 bytes each, so that tens of millions can be sorted in memory.

mod memory;
mod names;
mod sorted;

pub use memory::DEFAULT_MAX_RECORDS;
pub use names::{Name, Names};
pub use sorted::{Sorted, TimedRecord};

use crate::{
    record::{AccountRow, Caller, Details, Event, Op, Record, Request},
    text::{counted, percent},
};
use anyhow::{Result, ensure};
use indexmap::IndexSet;
use indicatif::ProgressBar;
use memory::Budget;
use ringlimit::Policy;
use std::{net::IpAddr, time::Duration};

/// Progress is shown, and memory checked or given back, once in this many records.
const BATCH: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Entry {
    second: u64,
    nanos: u32,
    line: u32,
    file: u16,
    ip: Option<IpAddr>,
    kind: Kind,
    /// The key or the account.
    caller: Option<Name>,
    action: Option<Name>,
    /// The index of an operation, or else of the rest of the request, from 1. Most have no rest.
    rest: u32,
}

const _: () = assert!(size_of::<Entry>() <= 48);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    ByKey,
    /// Or anonymous.
    ByAccount,
    Op,
}

#[derive(Clone, Default)]
struct File {
    name: String,
    is_access_log: bool,
}

/// Records as they are read, in any order.
#[derive(Default)]
pub struct Timeline {
    entries: Vec<Entry>,
    names: Names,
    ops: Vec<Op>,
    /// Costs with their repeats and details.
    rests: IndexSet<(u64, u32, Details<Name>), string_interner::DefaultHashBuilder>,
    files: Vec<File>,
    /// The file that is being read, and how many records there were before it.
    file: u16,
    file_start: usize,
    /// The customers that exist before the first record.
    accounts: Vec<AccountRow>,
    skipped: u64,
    warnings: Vec<String>,
    budget: Budget,
    progress: Option<ProgressBar>,
}

impl Timeline {
    /// An empty one, which refuses more records than this.
    pub fn with_max_records(records: u32) -> Timeline {
        Timeline {
            budget: Budget::new(records),
            ..Timeline::default()
        }
    }

    /// Generated records, as if they were the lines of a trace with this name.
    pub fn of_records(name: &str, records: impl IntoIterator<Item = Record>) -> Result<Timeline> {
        let mut timeline = Timeline::default();
        timeline.start_file(0, name, false)?;
        for (line, record) in (1..).zip(records) {
            timeline.push(line, record)?;
        }
        Ok(timeline)
    }

    /// Brings in the rows of an accounts file.
    pub fn set_accounts(&mut self, rows: Vec<AccountRow>) {
        for name in rows
            .iter()
            .flat_map(|row| row.key.iter().chain([&row.account]))
        {
            self.names.add(name);
        }
        self.accounts = rows;
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it has refused a record for lack of room.
    pub(crate) fn is_full(&self) -> bool {
        self.budget.is_spent()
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
            position <= u16::MAX.into(),
            "a replay takes at most 65,536 files"
        );
        self.files
            .resize(self.files.len().max(position + 1), File::default());
        self.files[position] = File {
            name: name.into(),
            is_access_log,
        };
        (self.file, self.file_start) = (position as u16, self.len());
        Ok(())
    }

    pub(crate) fn push(&mut self, line: u32, Record { t, event }: Record) -> Result<()> {
        match event {
            Event::Request(request) => self.push_request(line, t, &request.map(String::as_str)),
            Event::Op(op) => {
                self.add_names_of(&op);
                self.ops.push(op);
                let entry = self.entry(line, t, Kind::Op, self.ops.len() - 1)?;
                self.entries.push(entry);
                Ok(())
            }
        }
    }

    pub(crate) fn push_request(
        &mut self,
        line: u32,
        t: Duration,
        request: &Request<&str>,
    ) -> Result<()> {
        let (kind, caller) = match request.caller.map(|name| self.names.add(name)) {
            Caller::Anonymous => (Kind::ByAccount, None),
            Caller::Account(account) => (Kind::ByAccount, Some(account)),
            Caller::Key(key) => (Kind::ByKey, Some(key)),
        };
        let action = request.action.map(|name| self.names.add(name));
        let rest = match (request.cost, request.repeat, &request.details) {
            (1, 1, details) if details.is_empty() => 0,
            (cost, repeat, details) => {
                let details = details.map(|name| self.names.add(name));
                self.rests.insert_full((cost, repeat, details)).0 + 1
            }
        };
        let entry = self.entry(line, t, kind, rest)?;
        self.entries.push(Entry {
            ip: request.ip,
            caller,
            action,
            ..entry
        });
        if self.entries.len().is_multiple_of(4 * BATCH) {
            let progress = self
                .progress
                .get_or_insert_with(|| sorted::progress("Reading", None));
            progress.set_position(self.entries.len() as u64);
        }
        Ok(())
    }

    /// Makes room for one more entry, and gives its start.
    #[inline(always)]
    fn entry(&mut self, line: u32, t: Duration, kind: Kind, rest: usize) -> Result<Entry> {
        self.budget.make_room(&mut self.entries)?;
        Ok(Entry {
            second: t.as_secs(),
            nanos: t.subsec_nanos(),
            line,
            file: self.file,
            ip: None,
            kind,
            caller: None,
            action: None,
            rest: rest as u32,
        })
    }

    fn add_names_of(&mut self, op: &Op) {
        if let Op::Key { key: name, .. } | Op::Settle { id: name, .. } = op {
            self.names.add(name);
        }
        if let Some(account) = op.account() {
            self.names.add(account);
        }
    }

    /// The address under which a client with this host name is limited.
    pub(crate) fn address_of_host(&mut self, host: &str) -> Result<IpAddr> {
        self.names.address_of_host(host)
    }

    /// Makes the anonymous requests from this index on those of an account.
    pub(crate) fn give_to_account(&mut self, first: usize, account: &str) {
        let account = self.names.add(account);
        for entry in &mut self.entries[first..] {
            entry.caller = Some(account);
        }
    }

    pub(crate) fn mask_accounts(&mut self) {
        self.names.mask_accounts = true;
    }

    /// Counts lines of the current file that hold no record.
    pub(crate) fn skip(&mut self, lines: u64, why: &str) {
        self.skipped += lines;
        let (all, lines_text) = (
            lines + (self.len() - self.file_start) as u64,
            counted(lines, "line"),
        );
        let share = percent(lines, all);
        self.warn_of_file(&format!(
            "skipped {lines_text} {why}, which is {share} of the file"
        ));
    }

    pub(crate) fn warn_of_file(&mut self, warning: &str) {
        let file = &self.files[usize::from(self.file)].name;
        self.warn(format!("{file}: {warning}"));
    }

    pub(crate) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }
}
