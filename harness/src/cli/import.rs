//! `ringlimit import`.

use crate::{
    files::source_name,
    replay::input::accounts::{self, AccountRow},
    text::{counted, warn},
};
use anyhow::{Context, Result};
use ringlimit::{
    Limiter,
    redis::RedisStore,
    sqlite::SqliteStore,
    store::{Import, Imported, StoreError},
};
use std::{
    io::Write,
    path::PathBuf,
    time::{Duration, SystemTime},
};

/// Load existing accounts, with their keys, spend, plans and own limits, into a store, all or nothing
///
/// Only the hashes of keys are stored. Importing a file again is harmless: an account's total is
/// set only if it differs from the one last imported, and a revoked key stays revoked. On a Redis
/// Cluster, a node that fails in mid-import leaves a part loaded; run the command again.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringlimit import accounts.csv --db ringlimit.db
  ringlimit import accounts.tsv --redis redis://127.0.0.1:6379 --in-steps")]
pub struct Args {
    /// CSV or TSV with the column account and, optionally, key, spend, rpm, rpm_until, plan,
    /// billing_day, `limit:NAME` and `until:NAME`; - is standard input
    file: PathBuf,
    /// The SQLite file, made if there is none. It must not be served meanwhile
    #[arg(long, value_name = "FILE", default_value = "ringlimit.db")]
    db: PathBuf,
    /// A Redis or Valkey server, or any node of a cluster, in place of --db
    #[arg(long, value_name = "URL", conflicts_with = "db")]
    redis: Option<String>,
    /// What the fleet's Redis keys begin with
    #[arg(
        long,
        value_name = "PREFIX",
        default_value = "ringlimit",
        requires = "redis"
    )]
    redis_prefix: String,
    /// Load a few hundred rows at a time, so that a running fleet goes on deciding. If that fails
    /// midway, run the command again
    #[arg(long, requires = "redis")]
    in_steps: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let place = |line| format!("{}: line {line}", source_name(&self.file));
        let (mut import, mut lines) = (Import::new(), Vec::new());
        let mut first_ended = None;
        for row in accounts::load(&self.file)? {
            add(&mut import, &row).with_context(|| place(row.line))?;
            let mut ends = (row.limits.iter().map(|&(.., until)| until)).chain([row.rpm_until]);
            if ends.any(|until| end(until).is_some_and(|end| end <= SystemTime::now())) {
                first_ended.get_or_insert(row.line);
            }
            lines.push(row.line);
        }
        let imported = match &self.redis {
            None => SqliteStore::open(&self.db, &Limiter::default())?.import(&import),
            Some(url) => self.load_into_redis(url, &import)?,
        };
        let imported = imported.map_err(|error| match error.row() {
            Some(row) => anyhow::Error::new(error).context(place(lines[row])),
            None => anyhow::Error::new(error).context("the import did not finish; run it again"),
        })?;
        if let Some(line) = first_ended {
            warn(&format!(
                "{}: an end has passed already, so such values have no effect",
                place(line)
            ));
        }
        if imported.revoked_keys() > 0 {
            let keys = counted(imported.revoked_keys() as u64, "key");
            warn(&format!("passed over {keys} that the store has revoked"));
        }
        writeln!(
            std::io::stdout(),
            "Imported {} and {}.",
            counted(imported.accounts() as u64, "account"),
            counted(imported.keys() as u64, "key")
        )?;
        Ok(())
    }

    /// The outer error is that of connecting.
    fn load_into_redis(&self, url: &str, import: &Import) -> Result<Result<Imported, StoreError>> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build()?.block_on(async {
            let store = RedisStore::builder(url).prefix(&self.redis_prefix);
            let store = store.for_administration().connect().await?;
            for warning in store.warnings().await {
                warn(&warning);
            }
            Ok(match self.in_steps {
                true => store.import_in_steps(import).await,
                false => store.import(import).await,
            })
        })
    }
}

fn end(since_1970: Option<Duration>) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(since_1970?)
}

fn add(import: &mut Import, row: &AccountRow) -> Result<(), StoreError> {
    let account = &row.account;
    import.add(account, row.key.as_deref(), row.spend, row.rpm)?;
    if let Some(end) = end(row.rpm_until) {
        import.set_override_end(account, end)?;
    }
    if let Some(plan) = &row.plan {
        import.set_plan(account, plan)?;
    }
    if let Some(day) = row.billing_day {
        import.set_billing_day(account, day)?;
    }
    (row.limits.iter())
        .try_for_each(|(name, value, until)| import.set_limit(account, name, *value, end(*until)))
}
