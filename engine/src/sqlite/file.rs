//! Opens a database file, and writes nothing to it until it is known to be ours and sound.

use super::fault::{Fault, damaged};
use crate::store::StoreError;
use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};
use std::{
    fs::{File, OpenOptions, TryLockError},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// "Ring", in the file's header.
const APPLICATION_ID: i32 = 0x5269_6e67;
/// Each takes a file from the version before it to its own. Version 0 is a blank file.
const MIGRATIONS: [&str; 3] = [
    include_str!("version-1.sql"),
    include_str!("version-2.sql"),
    include_str!("version-3.sql"),
];
const VERSION: u32 = MIGRATIONS.len() as u32;
/// In a larger file the ledger is not checked, so that start-up does not grow with it.
const FULL_CHECK_BYTES: i64 = 64 << 20;
/// How long a write waits for another program's, such as the `sqlite3` shell's.
const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// A database that no other store has open.
pub(super) struct Database {
    pub(super) connection: Connection,
    /// After `connection`, so that it is released last.
    _lock: Lock,
}

struct Lock(File);

impl Drop for Lock {
    /// Closing is not enough: a child that another thread has just forked still shares the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Database {
    /// `load` reads the tables, and may still refuse the file.
    pub(super) fn open<T>(
        path: &Path,
        wait: Duration,
        load: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<(Database, T), StoreError> {
        Database::try_open(path, wait, load).map_err(|fault| {
            let path = path.display();
            match fault {
                Fault::Refused(error) => StoreError::unavailable(format!("{path}: {error}")),
                Fault::Sqlite(error) => StoreError::unavailable(match error.sqlite_error_code() {
                    Some(ErrorCode::NotADatabase) => {
                        format!("{path}: the file is damaged, or is no SQLite database")
                    }
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => {
                        format!("{path}: {}", damaged(error))
                    }
                    Some(_) => format!("{path}: {error}"),
                }),
            }
        })
    }

    /// Moves the log into the file, so that the file alone is whole.
    pub(super) fn close(self) -> Result<(), Fault> {
        // A new file's log opens at the first read, and SQLite refuses a checkpoint before that.
        version(&self.connection)?;
        let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
        match self
            .connection
            .query_row(checkpoint, [], |row| row.get(0))?
        {
            false => Ok(()),
            true => Err(StoreError::unavailable(
                "another program is reading the database, so its latest writes stay in the \
                 -wal file beside it; keep the two together",
            )
            .into()),
        }
    }

    fn try_open<T>(
        path: &Path,
        wait: Duration,
        load: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<(Database, T), Fault> {
        // SQLite gives some relative names, such as `:memory:`, a meaning of its own.
        let path = std::path::absolute(path).map_err(io_fault)?;
        // SQLite would take a file of one byte for an empty one, and write over it.
        if path.metadata().is_ok_and(|file| file.len() == 1) {
            return Err(damaged("it has one byte").into());
        }
        // SQLite gives the files beside it the same mode, and says itself why it cannot make one.
        // Closing a file that exists would drop this process's locks on it.
        if !path.exists() {
            drop(for_owner_alone().open(&path));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_CREATE
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&path, flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // Before the lock too, so that no lock file is left beside someone else's file.
        version(&connection)?;
        let lock = lock(&path, wait)?;
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -65536",
        )?;
        // One transaction, so a kill or a refusal leaves the file at the version that it had.
        let transaction = connection.transaction()?;
        let found = version(&transaction)?;
        check_pages(&transaction)?;
        migrate(&transaction, found)?;
        let loaded = load(&transaction)?;
        transaction.commit()?;
        #[cfg(unix)]
        hide_from_others(&path)?;
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        let database = Database {
            connection,
            _lock: lock,
        };
        Ok((database, loaded))
    }
}

fn io_fault(error: std::io::Error) -> Fault {
    StoreError::unavailable(error.to_string()).into()
}

/// Links are followed, as SQLite follows them.
fn beside(database: &Path, suffix: &str) -> Result<PathBuf, Fault> {
    let mut path = database.canonicalize().map_err(io_fault)?.into_os_string();
    path.push(suffix);
    Ok(path.into())
}

/// Opens a file, or makes one with the mode 0600.
fn for_owner_alone() -> OpenOptions {
    let mut options = File::options();
    options.create(true).append(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// A mode that is open to everyone was nobody's choice. One such as 0640 was, and stays.
#[cfg(unix)]
fn hide_from_others(database: &Path) -> Result<(), Fault> {
    use std::{fs, os::unix::fs::PermissionsExt};
    for suffix in ["", "-wal", "-shm", "-lock"] {
        let path = beside(database, suffix)?;
        if (path.metadata()).is_ok_and(|file| file.permissions().mode() & 0o007 != 0) {
            // Only the owner may, and a user who shares the file must still be able to open it.
            let _ = fs::set_permissions(path, fs::Permissions::from_mode(0o600));
        }
    }
    Ok(())
}

/// Brings the schema up to date, in the caller's transaction.
fn migrate(connection: &Connection, from: u32) -> Result<(), Fault> {
    for (version, migration) in (1..).zip(MIGRATIONS).skip(from as usize) {
        connection.execute_batch(migration)?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", version)?;
    }
    Ok(())
}

/// Refuses a file that is another program's, or a newer release's.
fn version(connection: &Connection) -> Result<u32, Fault> {
    let header: (i32, i64, i64) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    let refusal = match header {
        (0, 0, 0) => return Ok(0),
        (APPLICATION_ID, version @ 1.., _) if version <= VERSION.into() => {
            return Ok(version as u32);
        }
        (APPLICATION_ID, version @ 1.., _) => format!(
            "the file has schema version {version}, from a newer ringlimit; \
             this one reads versions up to {VERSION}"
        ),
        _ => "the file is not a ringlimit database".to_owned(),
    };
    Err(StoreError::unavailable(refusal).into())
}

/// A lock of its own, because SQLite's exclusive mode would also shut out backups.
fn lock(database: &Path, wait: Duration) -> Result<Lock, Fault> {
    let file = for_owner_alone().open(beside(database, "-lock")?);
    let file = file.map_err(io_fault)?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Lock(file)),
            Err(TryLockError::Error(error)) => return Err(io_fault(error)),
            Err(TryLockError::WouldBlock) if started.elapsed() < wait => {
                std::thread::sleep(LOCK_POLL)
            }
            Err(TryLockError::WouldBlock) => {
                let refusal = "the file is already in use: one process at a time can serve it or import into it";
                return Err(StoreError::unavailable(refusal).into());
            }
        }
    }
}

fn check_pages(connection: &Connection) -> Result<(), Fault> {
    let bytes: i64 = connection.query_row(
        "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        [],
        |row| row.get(0),
    )?;
    let checks: &[&str] = match bytes {
        ..=FULL_CHECK_BYTES => &["PRAGMA quick_check(1)"],
        _ => &[
            "PRAGMA quick_check(accounts)",
            "PRAGMA quick_check(keys)",
            "PRAGMA quick_check(own_limits)",
        ],
    };
    for check in checks {
        let finding: String = connection.query_row(check, [], |row| row.get(0))?;
        if finding != "ok" {
            return Err(damaged(finding).into());
        }
    }
    Ok(())
}
