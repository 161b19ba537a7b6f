//! What can go wrong with the database.

use crate::store::StoreError;

/// Keeps rusqlite's error out of the public conversions of [`StoreError`].
pub(super) enum Fault {
    Refused(StoreError),
    Sqlite(rusqlite::Error),
}

impl Fault {
    pub(super) fn into_error(self, not_done: &str) -> StoreError {
        match self {
            Fault::Refused(error) => error,
            Fault::Sqlite(error) => {
                StoreError::unavailable(format!("the database could not be {not_done}: {error}"))
            }
        }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Fault {
        Fault::Refused(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Fault {
        Fault::Sqlite(error)
    }
}

pub(super) fn damaged(cause: impl ToString) -> StoreError {
    let cause = cause.to_string().replace('\n', " ");
    StoreError::unavailable(format!("the file is damaged ({cause}); restore a backup"))
}
