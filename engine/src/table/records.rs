//! A table's records by number. They lie close together, and never move.

use super::record::{Record, Row};
use crate::{
    meter::rolling::Window,
    sync::{
        AtomicU32, OnceBox, Relaxed,
        size::{CHUNK_RECORDS, SHELF_CHUNKS},
    },
};
use crossbeam_utils::CachePadded;
use std::array;

/// Records that are allocated together.
#[repr(C)]
pub(super) struct Chunk {
    records: [Record; CHUNK_RECORDS],
    /// The windows of the columns after the first, record by record.
    further: Box<[Window]>,
}

impl Chunk {
    #[inline]
    pub(super) fn record(&self, number: u32) -> &Record {
        &self.records[number as usize % CHUNK_RECORDS]
    }

    #[inline]
    pub(super) fn window(&self, number: u32, column: usize) -> &Window {
        match column.checked_sub(1) {
            None => &self.record(number).first,
            Some(further) => &self.further_of(number)[further],
        }
    }

    #[inline]
    fn further_of(&self, number: u32) -> &[Window] {
        let each = self.further.len() / CHUNK_RECORDS;
        &self.further[number as usize % CHUNK_RECORDS * each..][..each]
    }

    #[inline]
    pub(super) fn row(&self, number: u32) -> Row<'_> {
        Row {
            record: self.record(number),
            further: self.further_of(number),
            number,
        }
    }
}

type Shelf = [OnceBox<Chunk>; SHELF_CHUNKS];

pub(super) struct Records {
    shelves: Box<[OnceBox<Shelf>]>,
    columns: usize,
    capacity: u32,
    /// How many have been handed out. Relaxed: a record's own tag says what it holds.
    used: CachePadded<AtomicU32>,
}

impl Records {
    pub(super) fn new(capacity: u32, columns: usize) -> Records {
        let shelves = (capacity as usize).div_ceil(CHUNK_RECORDS * SHELF_CHUNKS);
        Records {
            shelves: (0..shelves).map(|_| OnceBox::default()).collect(),
            columns,
            capacity,
            used: CachePadded::new(AtomicU32::new(0)),
        }
    }

    pub(super) fn capacity(&self) -> u32 {
        self.capacity
    }

    #[inline]
    pub(super) fn used(&self) -> u32 {
        self.used.load(Relaxed)
    }

    /// The chunk that holds this record, if that has been made. Any number may be asked for.
    #[inline]
    pub(super) fn chunk(&self, number: u32) -> Option<&Chunk> {
        let chunk = number as usize / CHUNK_RECORDS;
        self.shelves.get(chunk / SHELF_CHUNKS)?.get()?[chunk % SHELF_CHUNKS].get()
    }

    #[inline]
    pub(super) fn row(&self, number: u32) -> Option<Row<'_>> {
        Some(self.chunk(number)?.row(number))
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.used()).filter_map(|number| self.row(number))
    }

    /// A record that has never been used, unless there is none left.
    #[inline]
    pub(super) fn add(&self) -> Option<Row<'_>> {
        let more = |used| (used < self.capacity).then_some(used + 1);
        let number = self.used.fetch_update(Relaxed, Relaxed, more).ok()?;
        Some(
            self.chunk(number)
                .unwrap_or_else(|| self.make_chunk(number))
                .row(number),
        )
    }

    /// Takes the memory for so many records now.
    pub(super) fn allocate(&self, records: u32) {
        (0..records)
            .step_by(CHUNK_RECORDS)
            .for_each(|number| _ = self.make_chunk(number));
    }

    #[cold]
    fn make_chunk(&self, number: u32) -> &Chunk {
        let chunk = number as usize / CHUNK_RECORDS;
        let shelf = self.shelves[chunk / SHELF_CHUNKS]
            .get_or_init(|| Box::new(array::from_fn(|_| OnceBox::default())));
        shelf[chunk % SHELF_CHUNKS].get_or_init(|| {
            let further = 0..(self.columns - 1) * CHUNK_RECORDS;
            Box::new(Chunk {
                records: array::from_fn(|_| Record::unused()),
                further: further.map(|_| Window::default()).collect(),
            })
        })
    }
}
