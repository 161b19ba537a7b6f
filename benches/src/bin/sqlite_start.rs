//! How long the SQLite store takes to open, with a short ledger and with a long one.

use anyhow::{Result, ensure};
use clap::Parser;
use ringlimit::{Limiter, Money, sqlite::SqliteStore, store::Import};
use std::time::Instant;

/// Measures the SQLite store's start-up, on a temporary file
#[derive(Parser)]
struct Args {
    /// Accounts, with one key each
    #[arg(long, default_value_t = 1_000_000)]
    accounts: u32,
    /// Ledger entries of each account in the end
    #[arg(long, default_value_t = 5)]
    entries: u64,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("ringlimit.db");
    println!("| Accounts and keys | Ledger entries | File, MB | Import, s | Start-up, s |");
    println!("|--:|--:|--:|--:|--:|");
    for entries in 1..=args.entries {
        // Each import of a new total appends one entry to every account's ledger.
        let (mut import, total) = (Import::new(), Money::from_units(entries));
        for name in (0..args.accounts).map(|number| format!("customer-{number}")) {
            import.add(&name, Some(&name), total, None)?;
        }
        let store = SqliteStore::open(&path, &Limiter::default())?;
        let started = Instant::now();
        store.import(&import)?;
        let importing = started.elapsed().as_secs_f64();
        drop((store, import));

        let started = Instant::now();
        let store = SqliteStore::open(&path, &Limiter::default())?;
        let opening = started.elapsed().as_secs_f64();
        let found = store.find_key("customer-0");
        ensure!(found.map(|account| account.status().spend()) == total);
        println!(
            "| {} | {} | {} | {importing:.1} | {opening:.1} |",
            args.accounts,
            entries * u64::from(args.accounts),
            path.metadata()?.len() / 1_000_000
        );
    }
    Ok(())
}
