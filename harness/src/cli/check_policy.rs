//! `ringlimit check-policy`.

use crate::files::load_policy;
use std::{
    io::{self, Write},
    path::PathBuf,
};

/// Check a policy file, and print it with the built-in values filled in
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringlimit check-policy policy.toml
  ringlimit check-policy /dev/null > policy.toml    # start from the built-in policy")]
pub struct Args {
    /// The policy; - is standard input
    file: PathBuf,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let policy = load_policy(Some(&self.file))?;
        io::stdout().write_all(policy.to_toml().as_bytes())?;
        Ok(())
    }
}
