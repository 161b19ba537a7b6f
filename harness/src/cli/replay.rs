//! `ringlimit replay`.

use super::output::RunArgs;
use crate::{
    replay::input::{self, accounts},
    replay::timeline::Sorted,
    replay::{Backend, Local},
};
use anyhow::Result;
use ringlimit::Policy;
use std::path::PathBuf;

/// Run recorded traffic through a policy, and tell who would have been refused
///
/// Several files merge into one timeline, which runs on a simulated clock. Access logs do not
/// show form bodies, so only an action in the query is seen.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringlimit replay access.log access.log.1.gz --policy policy.toml --report report.html
  ringlimit replay access.log --key-from query:key --accounts accounts.csv
  ringlimit replay requests.csv --field account=customer_id --json
  ringlimit replay caddy.log --format json --field t=ts --field ip=request.client_ip
  ringlimit replay trace.jsonl --decisions -")]
pub struct Args {
    /// Traces, access logs, tables or JSON logs; - is standard input, and .gz is unpacked
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Existing customers: CSV or TSV with the columns account, key, spend and rpm
    #[arg(long, value_name = "FILE")]
    accounts: Option<PathBuf>,
    /// Decide in Redis or Valkey, still on the simulated clock; no other data there is touched
    #[cfg(feature = "server")]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    input: input::Options,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let inputs: Vec<&PathBuf> = self.files.iter().chain(&self.accounts).collect();
        self.run.check_paths(&inputs, None)?;
        let policy = self.run.policy()?;
        let customers = self.accounts.as_deref().map(accounts::load).transpose()?;
        let mut timeline = self.input.load(&self.files)?;
        timeline.set_up(
            customers
                .into_iter()
                .flatten()
                .flat_map(|row| row.into_ops()),
        );
        let timeline = timeline.sort()?;
        let mut backend = self.backend(&policy, &timeline)?;
        self.run.run(timeline, &policy, &mut *backend, false)
    }

    fn backend(&self, policy: &Policy, timeline: &Sorted) -> Result<Box<dyn Backend>> {
        #[cfg(feature = "server")]
        if let Some(url) = &self.redis {
            return Ok(Box::new(crate::replay::Redis::connect(
                url,
                policy.clone(),
            )?));
        }
        let local = Local::new(policy.clone(), timeline.most_addresses_at_once())?;
        Ok(Box::new(local))
    }
}
