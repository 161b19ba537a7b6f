//! The format of saved windows: a name and a version, a [`Header`], any number of [`Record`]s,
//! and a checksum of all that. Numbers are little-endian, and text follows its length.

use crate::{Error, time::source::Moment};
use siphasher::sip::SipHasher13;
use std::time::Duration;

const NAME: &[u8] = b"ringlimit windows\n";
/// Version 1 lacks the last three kinds of record, and is otherwise the same.
const VERSION: u8 = 2;

/// The byte that begins each kind of record.
const TABLE: u8 = 1;
const KEY: u8 = 2;
const ACCOUNT: u8 = 3;
const WINDOW: u8 = 4;
const KEY_WORD: u8 = 5;
const WORD: u8 = 6;
const BILLING: u8 = 7;

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub(crate) moment: Moment,
    /// What keys were hashed with.
    pub(crate) secret: [u64; 2],
    pub(crate) ipv6_prefix: u8,
}

pub(crate) enum Record<'a> {
    /// The keys that follow are of the table with this label.
    Table(&'a str),
    Key(u128, Content<'a>),
    /// The windows that follow are of the account with this name.
    Account(&'a str),
    /// A label, and what the account has counted under it.
    Window(&'a str, Content<'a>),
    /// A change of the account's billing day.
    Billing(u64),
}

#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    /// That of a rolling window.
    Counts(Counts<'a>),
    /// That of a bucket or a calendar quota.
    Word(u64),
}

/// A [`Content`] that is to be written.
pub(crate) enum Counted {
    /// Ticks with their counts, oldest first.
    Counts(Vec<(u64, u32)>),
    Word(u64),
}

/// A window's ticks, oldest first: the first of them, and then for each its distance from that
/// (1 byte) and its count (4). Ticks are counted from the origin of the clock.
#[derive(Clone, Copy)]
pub(crate) struct Counts<'a> {
    first: u64,
    each: &'a [[u8; 5]],
}

impl Counts<'_> {
    pub(crate) fn iter(self) -> impl Iterator<Item = (u64, u32)> {
        self.each.iter().map(move |&[distance, count @ ..]| {
            let tick = self.first.saturating_add(distance.into());
            (tick, u32::from_le_bytes(count))
        })
    }
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    SipHasher13::new().hash(bytes).to_le_bytes()
}

pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub(crate) fn new(header: Header) -> Writer {
        let mut bytes = [NAME, &[VERSION, header.ipv6_prefix]].concat();
        bytes.extend(header.secret.into_iter().flat_map(u64::to_le_bytes));
        let Moment { own, wall, host } = header.moment;
        for time in [own, wall].into_iter().chain(host.or(Some(Duration::ZERO))) {
            bytes.extend(time.as_secs().to_le_bytes());
            bytes.extend(time.subsec_nanos().to_le_bytes());
        }
        bytes.push(host.is_some().into());
        Writer(bytes)
    }

    pub(crate) fn table(&mut self, label: &str) {
        self.text(TABLE, label);
    }

    pub(crate) fn key(&mut self, key: u128, counted: &Counted) {
        self.0.push(if let Counted::Word(_) = counted {
            KEY_WORD
        } else {
            KEY
        });
        self.0.extend(key.to_le_bytes());
        self.content(counted);
    }

    pub(crate) fn account(&mut self, name: &str) {
        self.text(ACCOUNT, name);
    }

    pub(crate) fn window(&mut self, label: &str, counted: &Counted) {
        self.text(
            if let Counted::Word(_) = counted {
                WORD
            } else {
                WINDOW
            },
            label,
        );
        self.content(counted);
    }

    pub(crate) fn billing(&mut self, change: u64) {
        self.0.push(BILLING);
        self.0.extend(change.to_le_bytes());
    }

    fn text(&mut self, record: u8, text: &str) {
        self.0.push(record);
        self.0.extend((text.len() as u32).to_le_bytes());
        self.0.extend(text.as_bytes());
    }

    fn content(&mut self, counted: &Counted) {
        let counts = match counted {
            Counted::Counts(counts) => counts,
            Counted::Word(word) => return self.0.extend(word.to_le_bytes()),
        };
        let first = counts.first().map_or(0, |&(tick, _)| tick);
        self.0.extend(first.to_le_bytes());
        self.0.push(counts.len() as u8);
        for (tick, count) in counts {
            self.0.push((tick - first) as u8);
            self.0.extend(count.to_le_bytes());
        }
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.0.extend(checksum(&self.0));
        self.0
    }
}

/// The header, if all of the bytes are in order.
pub(super) fn check(bytes: &[u8]) -> Result<Header, Error> {
    match bytes.strip_prefix(NAME) {
        None => return Err(Error::invalid("these are not ringlimit's saved windows")),
        Some(&[version, ..]) if version > VERSION => {
            return Err(Error::invalid(format!(
                "the windows were saved in format {version}, and this release is too old for that"
            )));
        }
        Some(_) => {}
    }
    let whole = || {
        let (content, sum) = bytes.split_last_chunk()?;
        let (header, mut records) = Reader::new(bytes).filter(|_| *sum == checksum(content))?;
        while !records.0.is_empty() {
            records.next()?;
        }
        Some(header)
    };
    whole().ok_or_else(|| Error::invalid("the saved windows are damaged or cut short"))
}

pub(super) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Option<(Header, Reader<'a>)> {
        let mut reader = Reader(bytes.split_last_chunk::<8>()?.0.strip_prefix(NAME)?);
        let [_version, ipv6_prefix] = reader.bytes()?;
        let secret = [reader.bytes()?, reader.bytes()?].map(u64::from_le_bytes);
        let (own, wall, host) = (reader.time()?, reader.time()?, reader.time()?);
        let host = (reader.bytes()? != [0]).then_some(host);
        let header = Header {
            moment: Moment { own, wall, host },
            secret,
            ipv6_prefix,
        };
        Some((header, reader))
    }

    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn time(&mut self) -> Option<Duration> {
        let seconds = Duration::from_secs(u64::from_le_bytes(self.bytes()?));
        seconds.checked_add(Duration::new(0, u32::from_le_bytes(self.bytes()?)))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = u32::from_le_bytes(self.bytes()?) as usize;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn word(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn counts(&mut self) -> Option<Content<'a>> {
        let (first, [ticks]) = (self.word()?, self.bytes()?);
        let (each, _) = self.0.split_off(..usize::from(ticks) * 5)?.as_chunks();
        Some(Content::Counts(Counts { first, each }))
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        Some(match self.bytes()? {
            [TABLE] => Record::Table(self.text()?),
            [KEY] => Record::Key(u128::from_le_bytes(self.bytes()?), self.counts()?),
            [ACCOUNT] => Record::Account(self.text()?),
            [WINDOW] => Record::Window(self.text()?, self.counts()?),
            [KEY_WORD] => Record::Key(
                u128::from_le_bytes(self.bytes()?),
                Content::Word(self.word()?),
            ),
            [WORD] => Record::Window(self.text()?, Content::Word(self.word()?)),
            [BILLING] => Record::Billing(self.word()?),
            _ => return None,
        })
    }
}
