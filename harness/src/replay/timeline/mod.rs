//! The records of all files, in 48 bytes each, so that tens of millions can be sorted in memory.

mod names;
mod sorted;

pub use names::{Name, Names};
pub use sorted::{Sorted, Step};

use crate::{
    record::{Caller, Event, Op, Record, Request},
    text::counted,
};
use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use indicatif::ProgressBar;
use std::{net::IpAddr, time::Duration};
use string_interner::Symbol;

/// Progress is shown, and memory given back, once in this many records.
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
    /// The index of an operation, or else of a cost and a repeat.
    detail: u32,
}

const _: () = assert!(size_of::<Entry>() <= 48);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    ByKey,
    /// Or anonymous.
    ByAccount,
    Op,
}

/// Records as they are read, in any order.
#[derive(Default)]
pub struct Timeline {
    entries: Vec<Entry>,
    names: Names,
    ops: Vec<Op>,
    /// Costs with their repeats.
    sizes: IndexSet<(u64, u32), string_interner::DefaultHashBuilder>,
    files: Vec<(String, bool)>,
    /// What happens before the first record.
    setup: Vec<Op>,
    skipped: u64,
    warnings: Vec<String>,
    progress: Option<ProgressBar>,
}

impl Timeline {
    /// Generated records, as if they were the lines of a trace with this name.
    pub fn of_records(name: &str, records: impl IntoIterator<Item = Record>) -> Result<Timeline> {
        let mut timeline = Timeline::default();
        timeline.start_file(name, false)?;
        for (line, record) in (1..).zip(records) {
            timeline.push(line, record)?;
        }
        Ok(timeline)
    }

    /// Adds operations that come before every record.
    pub fn set_up(&mut self, ops: impl IntoIterator<Item = Op>) {
        for op in ops {
            self.add_names_of(&op);
            self.setup.push(op);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// What is pushed from now on comes from this file.
    pub(crate) fn start_file(&mut self, name: &str, is_log: bool) -> Result<()> {
        ensure!(
            self.files.len() <= u16::MAX.into(),
            "a replay takes at most 65,536 files"
        );
        self.files.push((name.into(), is_log));
        Ok(())
    }

    pub(crate) fn push(&mut self, line: u32, Record { t, event }: Record) -> Result<()> {
        match event {
            Event::Request(request) => self.push_request(line, t, request.map(String::as_str)),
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
        request: Request<&str>,
    ) -> Result<()> {
        let request = request.map(|name| self.names.add(name));
        let (kind, caller) = match request.caller {
            Caller::Anonymous => (Kind::ByAccount, None),
            Caller::Account(account) => (Kind::ByAccount, Some(account)),
            Caller::Key(key) => (Kind::ByKey, Some(key)),
        };
        let size = self.sizes.insert_full((request.cost, request.repeat)).0;
        let entry = self.entry(line, t, kind, size)?;
        self.entries.push(Entry {
            ip: request.ip,
            caller,
            action: request.action,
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

    fn entry(&self, line: u32, t: Duration, kind: Kind, detail: usize) -> Result<Entry> {
        // Each record brings at most two names, and names are counted in 32 bits.
        let fits = Name::try_from_usize(2 * (self.entries.len() + self.setup.len() + 1));
        fits.context("a replay takes at most 2 billion records")?;
        Ok(Entry {
            second: t.as_secs(),
            nanos: t.subsec_nanos(),
            line,
            file: (self.files.len() - 1) as u16,
            ip: None,
            kind,
            caller: None,
            action: None,
            detail: detail as u32,
        })
    }

    fn add_names_of(&mut self, op: &Op) {
        if let Op::Key { key, .. } = op {
            self.names.add(key);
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
        self.warn_of_file(&format!("skipped {} {why}", counted(lines, "line")));
    }

    pub(crate) fn warn_of_file(&mut self, warning: &str) {
        let file = self.files.last().map_or("", |(name, _)| name);
        self.warn(format!("{file}: {warning}"));
    }

    pub(crate) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }
}
