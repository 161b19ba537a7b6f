//! Refuses an input with too many clients, before the system ends the process for it.

use super::ADVICE;
use crate::text::grouped;
use anyhow::{Result, ensure};
use std::fs;

/// What one batch of records may add.
const SPARE_BYTES: u64 = 16 << 20;

/// Refuses to go on if one more growth of a table could pass a cap. Only Linux tells its caps, so
/// elsewhere this passes.
pub(super) fn check() -> Result<()> {
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    let (status, limits) = (read("/proc/self/status"), read("/proc/self/limits"));
    let kilobytes = |text: &str, name| Some(number_after(text, name)? << 10);
    let of_group = |file| number_after(&read(file), "");
    let caps = [
        ("VmSize:", number_after(&limits, "Max address space")),
        ("VmData:", number_after(&limits, "Max data size")),
        ("VmRSS:", of_group("/sys/fs/cgroup/memory.max")),
        (
            "VmRSS:",
            of_group("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
        ),
        ("VmRSS:", kilobytes(&read("/proc/meminfo"), "MemTotal:")),
    ];
    let growth = kilobytes(&status, "VmData:").unwrap_or(0) / 3 + SPARE_BYTES;
    for (measure, cap) in caps {
        if let Some((used, cap)) = kilobytes(&status, measure).zip(cap) {
            ensure!(
                used + growth <= cap,
                "this input needs more than the {} MB of memory that the process may use; {ADVICE}",
                grouped(cap >> 20)
            );
        }
    }
    Ok(())
}

/// The number that follows these words at the start of one of the lines.
fn number_after(text: &str, words: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(words))?;
    rest.split_ascii_whitespace().next()?.parse().ok()
}
