//! Long lists, a page at a time.

use super::StoreError;

const MAX_ITEMS: usize = 1000;

/// A part of a list. Give [`next`](Self::next) as `after` to get the part that follows.
///
/// An item that is there during the whole listing is on exactly one page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
}

impl<T> Page<T> {
    /// The items of this page.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Where the next page begins, as text that is safe in a URL. `None` on the last page.
    pub fn next(&self) -> Option<&str> {
        self.next.as_deref()
    }
}

/// Which page is wanted. Lists are in the order of their items' positions, which are bytes.
pub(crate) struct PageRequest {
    /// The position of the last item that was seen, or nothing.
    pub(crate) after: Vec<u8>,
    limit: usize,
}

fn bad_cursor() -> StoreError {
    StoreError::invalid("`after` must be the `next` of an earlier page of this list")
}

impl PageRequest {
    pub(crate) fn new(after: Option<&str>, limit: usize) -> Result<PageRequest, StoreError> {
        if !(1..=MAX_ITEMS).contains(&limit) {
            let message = format!("a page has 1 to {MAX_ITEMS} items, not {limit}");
            return Err(StoreError::invalid(message));
        }
        let after = hex::decode(after.unwrap_or_default()).map_err(|_| bad_cursor())?;
        Ok(PageRequest { after, limit })
    }

    pub(crate) fn after_name(&self) -> Result<&str, StoreError> {
        str::from_utf8(&self.after).map_err(|_| bad_cursor())
    }

    pub(crate) fn after_number(&self) -> Result<i64, StoreError> {
        match &self.after[..] {
            [] => Ok(0),
            bytes => bytes
                .try_into()
                .map(i64::from_be_bytes)
                .map_err(|_| bad_cursor()),
        }
    }

    /// One more than fits, which tells whether there is a next page.
    pub(crate) fn items_to_read(&self) -> u16 {
        self.limit as u16 + 1
    }

    /// `items` are the first that follow `after`, in order.
    pub(crate) fn page<T>(&self, mut items: Vec<T>, position: impl Fn(&T) -> Vec<u8>) -> Page<T> {
        let has_more = items.len() > self.limit;
        items.truncate(self.limit);
        let last = items.last().filter(|_| has_more);
        let next = last.map(|last| hex::encode(position(last)));
        Page { items, next }
    }
}
