//! A timeline in time order, given up record by record.

use super::{BATCH, Entry, Kind, Name, Names, Timeline};
use crate::{
    record::{AccountRow, Caller, Event, Op, Request},
    text::percent,
};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ringlimit::Policy;
use std::{cmp::Reverse, time::Duration};

/// 100 years, which the engine's clock outlasts.
const MAX_SPAN: u64 = 36_525 * 86_400;
/// No charge counts for longer.
const LONGEST_WINDOW: u64 = 61;

/// Latest first, so that memory is given back as the replay goes.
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
    pub event: Event<Name, &'a Op>,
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

/// A log is often in order but for its slow requests. With those in place, sorting it takes one
/// pass. This gives up once it costs more than it could save.
fn move_stragglers_up(entries: &mut [Entry], rank: impl Fn(&Entry) -> u128) {
    let mut moves = 0;
    for at in 1..entries.len() {
        let own = rank(&entries[at]);
        let earlier = entries[..at].iter().rev();
        let overtaken = earlier.take_while(|entry| rank(entry) > own).count();
        if overtaken > 0 {
            entries[at - overtaken..=at].rotate_right(1);
            moves += overtaken;
        }
        if moves > BATCH + 16 * at {
            return;
        }
    }
}

impl Timeline {
    /// Puts the records in time order, and ties in the order in which they were read.
    pub fn sort(mut self) -> Result<Sorted> {
        let mut seconds = self.entries.iter().map(|entry| entry.second);
        let any = seconds.next().unwrap_or(0);
        let widen = |(first, last): (u64, u64), second| (first.min(second), last.max(second));
        let (first_second, last_second) = seconds.fold((any, any), widen);
        let order = |entry: &&Entry| (entry.second, entry.nanos, entry.file, entry.line);
        let place = |entry: Option<&Entry>| {
            entry.map_or_else(String::new, |it| {
                format!("{}: line {}", self.file_of(it), it.line)
            })
        };
        ensure!(
            last_second - first_second <= MAX_SPAN,
            "{}: its time is more than 100 years after that of {}",
            place(self.entries.iter().max_by_key(order)),
            place(self.entries.iter().min_by_key(order))
        );
        // The same order in one number, which is compared without a branch.
        let rank = |entry: &Entry| {
            let time = (entry.second - first_second) << 32 | u64::from(entry.nanos);
            let place = u64::from(entry.file) << 32 | u64::from(entry.line);
            u128::from(time) << 64 | u128::from(place)
        };
        move_stragglers_up(&mut self.entries, rank);
        (self.entries).sort_unstable_by_key(|entry| Reverse(rank(entry)));
        self.progress = None;
        self.warnings.extend(
            [self.dominant_client(), self.missing_keys()]
                .into_iter()
                .flatten(),
        );
        Ok(Sorted {
            timeline: self,
            first_second,
            last_second,
        })
    }

    fn file_of(&self, entry: &Entry) -> &str {
        &self.files[usize::from(entry.file)].name
    }

    /// A load balancer looks like one client that makes most of a log's traffic.
    fn dominant_client(&self) -> Option<String> {
        let logged = |entry: &&Entry| self.files[usize::from(entry.file)].is_access_log;
        let clients = || {
            self.entries
                .iter()
                .filter(logged)
                .filter_map(|entry| entry.ip)
        };
        // Boyer and Moore's vote: only the address that is left can have a majority.
        let (leader, _) = clients().fold((None, 0), |(leader, lead), client| match lead {
            0 => (Some(client), 1),
            _ if leader == Some(client) => (leader, lead + 1),
            _ => (leader, lead - 1),
        });
        let leader = leader?;
        let (own, all) = clients().fold((0, 0), |(own, all), client| {
            (own + usize::from(client == leader), all + 1)
        });
        (own > 1 && 2 * own > all).then(|| {
            format!(
                "{} makes {} of the logged traffic; if it is a load balancer, name it with \
                 --trusted-proxy",
                self.names.client_label(leader, 128),
                percent(own as u64, all as u64)
            )
        })
    }

    fn missing_keys(&self) -> Option<String> {
        let issued = self.accounts.iter().any(|row| row.key.is_some())
            || self.ops.iter().any(|op| matches!(op, Op::Key { .. }));
        // `serve --log` writes this for a key that it did not know.
        let unknown = self.names.find("?");
        let used =
            (self.entries.iter()).any(|entry| entry.kind == Kind::ByKey && entry.caller != unknown);
        (used && !issued).then(|| {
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
        let entries = &self.timeline.entries;
        let mut latest = 0;
        let within_window = entries.iter().enumerate().map(|(at, entry)| {
            while entries[latest].second - entry.second > LONGEST_WINDOW {
                latest += 1;
            }
            at - latest + 1
        });
        within_window.max().unwrap_or(0)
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

    /// How many records it has not given up yet.
    pub fn records(&self) -> u64 {
        self.timeline.len() as u64
    }

    /// The lines that held no record.
    pub fn skipped(&self) -> u64 {
        self.timeline.skipped
    }

    pub fn warnings(&self) -> &[String] {
        &self.timeline.warnings
    }

    /// Shows every record, earliest first.
    pub fn for_each(
        &self,
        mut visit: impl FnMut(&TimedRecord<'_>, &Names) -> Result<()>,
    ) -> Result<()> {
        let bar = self.progress();
        for batch in self.timeline.entries.rchunks(BATCH) {
            for entry in batch.iter().rev() {
                self.show(entry, &mut visit)?;
            }
            bar.inc(BATCH as u64);
            self.timeline.budget.check(&self.timeline.entries)?;
        }
        Ok(())
    }

    /// As [`for_each`](Self::for_each), but gives the records' memory back as it goes.
    pub fn drain(
        &mut self,
        mut visit: impl FnMut(&TimedRecord<'_>, &Names) -> Result<()>,
    ) -> Result<()> {
        let bar = self.progress();
        let mut entries = std::mem::take(&mut self.timeline.entries);
        while let Some(entry) = entries.last() {
            self.show(entry, &mut visit)?;
            entries.pop();
            if entries.len().is_multiple_of(BATCH) && !entries.is_empty() {
                bar.inc(BATCH as u64);
                // By eighths, in case the allocator copies.
                if entries.len() < entries.capacity() / 8 * 7 {
                    entries.shrink_to_fit();
                }
                self.timeline.budget.check(&entries)?;
            }
        }
        Ok(())
    }

    fn progress(&self) -> ProgressBar {
        match self.timeline.len() > 8 * BATCH {
            true => progress("Replaying", Some(self.records())),
            false => ProgressBar::hidden(),
        }
    }

    #[inline(always)]
    fn show(
        &self,
        entry: &Entry,
        visit: impl FnOnce(&TimedRecord<'_>, &Names) -> Result<()>,
    ) -> Result<()> {
        let (timeline, rest) = (&self.timeline, entry.rest as usize);
        let mut record = TimedRecord {
            t: Duration::new(entry.second, entry.nanos),
            file: timeline.file_of(entry),
            line: entry.line,
            event: Event::Request(Request {
                ip: entry.ip,
                caller: match (entry.caller, entry.kind) {
                    (None, _) => Caller::Anonymous,
                    (Some(key), Kind::ByKey) => Caller::Key(key),
                    (Some(account), _) => Caller::Account(account),
                },
                action: entry.action,
                ..Request::default()
            }),
        };
        // Filled in afterwards, so that the common record is built in place.
        match &mut record.event {
            event if entry.kind == Kind::Op => *event = Event::Op(&timeline.ops[rest]),
            Event::Request(request) if rest > 0 => {
                (request.cost, request.repeat, request.details) = timeline.rests[rest - 1].clone();
            }
            _ => {}
        }
        visit(&record, self.names())
    }
}
