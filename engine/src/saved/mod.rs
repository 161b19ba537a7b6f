//! Windows as bytes, to carry them over a restart.

mod records;

pub(crate) use records::{Content, Counted, Counts, Header, Record, Writer};

use crate::Error;
use records::Reader;
use std::fmt;

/// What [`Limiter::save_windows`](crate::Limiter::save_windows) wrote, checked and ready for
/// [`LimiterBuilder::restore`](crate::LimiterBuilder::restore).
pub struct SavedWindows {
    header: Header,
    bytes: Vec<u8>,
}

impl SavedWindows {
    /// Checks saved windows.
    ///
    /// # Errors
    /// If the bytes are something else, are damaged or cut short, or are from a later release.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<SavedWindows, Error> {
        let header = records::check(&bytes)?;
        Ok(SavedWindows { header, bytes })
    }

    pub(crate) fn header(&self) -> Header {
        self.header
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        Reader::new(&self.bytes).into_iter().flat_map(|it| it.1)
    }
}

impl fmt::Debug for SavedWindows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SavedWindows")
            .field("bytes", &self.bytes.len())
            .finish_non_exhaustive()
    }
}
