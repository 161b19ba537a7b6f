//! A merge sort through a temporary file. Records are sorted and written in short runs. A run is
//! opened only when its time has come, so input that is nearly in order has few open at once.

use anyhow::{Context, Result};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    io::{Read, Seek, SeekFrom, Write},
    ops::Range,
};
use tempfile::SpooledTempFile;

const RUN_BYTES: usize = 1 << 20;
/// Less than this stays in memory.
const SPOOLED_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 1 << 14;
/// Each record follows its time and its length.
const HEAD_BYTES: usize = 12;
const MINUTE: i64 = 60_000_000_000;

#[derive(Default)]
pub(super) struct Runs {
    /// The run in the making, and the time and the place of each of its records.
    bytes: Vec<u8>,
    index: Vec<(i64, Range<u32>)>,
    sorted: Vec<u8>,
    spool: Option<SpooledTempFile>,
    runs: Vec<Run>,
    by_minute: BTreeMap<i64, u32>,
}

/// Records of one file, in time order.
struct Run {
    file: usize,
    /// That of its next record.
    time: i64,
    /// What has not been read from the spool.
    unread: Range<u64>,
    buffer: Vec<u8>,
    used: usize,
}

impl Runs {
    #[inline]
    pub(super) fn is_ripe(&self) -> bool {
        self.bytes.len() >= RUN_BYTES
    }

    #[inline]
    pub(super) fn push(&mut self, time: i64, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&time.to_le_bytes());
        self.bytes.extend_from_slice(&[0; 4]);
        write(&mut self.bytes);
        let length = (self.bytes.len() - start - HEAD_BYTES) as u32;
        self.bytes[start + 8..start + HEAD_BYTES].copy_from_slice(&length.to_le_bytes());
        (self.index).push((time, start as u32..self.bytes.len() as u32));
    }

    /// Writes out what has been pushed, all of which is from this file.
    pub(super) fn end_run(&mut self, file: usize) -> Result<()> {
        move_stragglers_up(&mut self.index);
        self.index.sort_by_key(|&(time, _)| time);
        let Some(&(time, _)) = self.index.first() else {
            return Ok(());
        };
        let mut rest = &self.index[..];
        while let Some((first, _)) = rest.first() {
            let minute = first.div_euclid(MINUTE);
            let count = rest.partition_point(|(time, _)| time.div_euclid(MINUTE) == minute);
            *self.by_minute.entry(minute).or_default() += count as u32;
            rest = &rest[count..];
        }
        self.sorted.clear();
        for (_, place) in self.index.drain(..) {
            (self.sorted).extend_from_slice(&self.bytes[place.start as usize..place.end as usize]);
        }
        self.bytes.clear();

        let spool = self
            .spool
            .get_or_insert_with(|| match tempfile::tempfile() {
                Ok(_) => SpooledTempFile::new(SPOOLED_BYTES),
                // A container may have no folder to write in.
                Err(_) => SpooledTempFile::new(usize::MAX),
            });
        (spool.write_all(&self.sorted))
            .context("cannot sort it in a temporary file; TMPDIR names another folder")?;
        let start = self.runs.last().map_or(0, |run| run.unread.end);
        self.runs.push(Run {
            file,
            time,
            unread: start..start + self.sorted.len() as u64,
            buffer: Vec::new(),
            used: 0,
        });
        Ok(())
    }

    /// No two minutes hold more records than this.
    pub(super) fn most_in_two_minutes(&self) -> usize {
        let from = |&minute: &i64| {
            let counts = self.by_minute.range(minute..minute + 3);
            counts.map(|(_, &count)| count as usize).sum()
        };
        self.by_minute.keys().map(from).max().unwrap_or(0)
    }

    /// Gives `visit` each record with its time and its file: the earliest first, and ties in the
    /// order of files and then of pushing.
    #[inline]
    pub(super) fn merge(
        self,
        mut visit: impl FnMut(i64, usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        drop((self.bytes, self.index, self.sorted, self.by_minute));
        let (Some(mut spool), mut runs) = (self.spool, self.runs) else {
            return Ok(());
        };
        let rank = |(at, run): (usize, &Run)| Reverse((run.time, run.file, at));
        let mut waiting = BinaryHeap::from_iter(runs.iter().enumerate().map(rank));
        while let Some(Reverse((_, file, at))) = waiting.pop() {
            let (run, rival) = (&mut runs[at], waiting.peek().copied());
            while let Some(length) = run.load(&mut spool)? {
                if Some(rank((at, run))) < rival {
                    waiting.push(rank((at, run)));
                    break;
                }
                visit(
                    run.time,
                    file,
                    &run.buffer[run.used + HEAD_BYTES..][..length],
                )?;
                run.used += HEAD_BYTES + length;
            }
        }
        Ok(())
    }
}

impl Run {
    /// Has the whole of the next record in the buffer, and gives its length.
    #[inline]
    fn load(&mut self, spool: &mut SpooledTempFile) -> Result<Option<usize>> {
        loop {
            if let Some((time, rest)) = self.buffer[self.used..].split_first_chunk()
                && let Some((length, rest)) = rest.split_first_chunk()
                && let length = u32::from_le_bytes(*length) as usize
                && length <= rest.len()
            {
                self.time = i64::from_le_bytes(*time);
                return Ok(Some(length));
            }
            if self.unread.is_empty() {
                (self.buffer, self.used) = (Vec::new(), 0);
                return Ok(None);
            }
            (self.read_more(spool)).context("cannot read the temporary file")?;
        }
    }

    fn read_more(&mut self, spool: &mut SpooledTempFile) -> std::io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        let kept = self.buffer.len();
        let more = (self.unread.end - self.unread.start).min(READ_BYTES as u64);
        self.buffer.resize(kept + more as usize, 0);
        spool.seek(SeekFrom::Start(self.unread.start))?;
        self.unread.start += more;
        spool.read_exact(&mut self.buffer[kept..])
    }
}

/// A log is often in order but for its slow requests. With those in place, sorting it takes one
/// pass. This gives up once it costs more than it could save.
fn move_stragglers_up(index: &mut [(i64, Range<u32>)]) {
    let mut moves = 0;
    for at in 1..index.len() {
        let (own, mut place) = (index[at].clone(), at);
        while place > 0 && index[place - 1].0 > own.0 {
            index[place] = index[place - 1].clone();
            place -= 1;
        }
        index[place] = own;
        moves += at - place;
        if moves > 1024 + 8 * at {
            return;
        }
    }
}
