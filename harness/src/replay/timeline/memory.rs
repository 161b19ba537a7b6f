//! Refuses an input that is too large, before the system ends the process for it.

use super::{BATCH, Entry};
use crate::text::grouped;
use anyhow::{Result, bail, ensure};
use std::fs;

/// About 10 GB of records.
pub const DEFAULT_MAX_RECORDS: u32 = 200_000_000;
const ADVICE: &str = "replay a shorter time, such as one day at once";

pub(super) struct Budget {
    max_records: u32,
    is_spent: bool,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::new(DEFAULT_MAX_RECORDS)
    }
}

impl Budget {
    pub(super) fn new(max_records: u32) -> Budget {
        Budget {
            max_records,
            is_spent: false,
        }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent
    }

    /// Makes room for one more entry.
    #[inline]
    pub(super) fn make_room(&mut self, entries: &mut Vec<Entry>) -> Result<()> {
        if entries.len() < entries.capacity().min(self.max_records as usize) {
            return Ok(());
        }
        self.grow(entries).inspect_err(|_| self.is_spent = true)
    }

    /// Grows in small steps, since a cap on memory counts what is merely reserved too.
    fn grow(&self, entries: &mut Vec<Entry>) -> Result<()> {
        ensure!(
            entries.len() < self.max_records as usize,
            "the input has more than {} records; {ADVICE}, or raise --max-records",
            grouped(self.max_records)
        );
        let more = entries.len().clamp(64, BATCH).max(entries.len() / 16);
        if entries.try_reserve_exact(more).is_err() {
            bail!(
                "there is no memory for more than {} records; {ADVICE}",
                grouped(entries.len() as u64)
            );
        }
        self.check(entries)
    }

    /// Refuses to go on if one more growth of the tables could pass a cap. All but the entries
    /// grow by doubling. Only Linux tells its caps, so elsewhere this passes.
    pub(super) fn check(&self, entries: &Vec<Entry>) -> Result<()> {
        if entries.capacity() < BATCH {
            return Ok(());
        }
        let of_entries = (entries.capacity() * size_of::<Entry>()) as u64;
        let kilobytes = |file, name| Some(number_after(file, name)? << 10);
        let status = |name| kilobytes("/proc/self/status", name);
        let caps = [
            (
                status("VmSize:"),
                number_after("/proc/self/limits", "Max address space"),
            ),
            (
                status("VmData:"),
                number_after("/proc/self/limits", "Max data size"),
            ),
            (
                status("VmRSS:"),
                number_after("/sys/fs/cgroup/memory.max", ""),
            ),
            (
                status("VmRSS:"),
                number_after("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""),
            ),
            (status("VmRSS:"), kilobytes("/proc/meminfo", "MemTotal:")),
        ];
        let tables = status("VmData:").unwrap_or(0).saturating_sub(of_entries);
        for (used, cap) in caps.into_iter().filter_map(|(used, cap)| used.zip(cap)) {
            ensure!(
                used + tables + (16 << 20) <= cap,
                "this input needs more than the {} MB of memory that the process may use; {ADVICE}",
                grouped(cap >> 20)
            );
        }
        Ok(())
    }
}

/// The number that follows these words at the start of one of a file's lines.
fn number_after(file: &str, words: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(words))?;
    rest.split_ascii_whitespace().next()?.parse().ok()
}
