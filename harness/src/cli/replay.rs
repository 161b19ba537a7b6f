//! `ringlimit replay`.

use super::run::RunArgs;
use crate::{
    gate::Threshold,
    replay::{
        Backend, Clock, Local,
        input::{self, accounts},
        timeline::{DEFAULT_MAX_RECORDS, Sorted, Timeline},
    },
};
use anyhow::Result;
use ringlimit::Policy;
use std::path::PathBuf;

/// Run recorded traffic through a policy, and tell who would have been refused
///
/// Several files merge into one timeline, which runs on a simulated clock. Access logs do not
/// show form bodies, so only the parameters in the query are seen.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringlimit replay access.log access.log.1.gz --policy policy.toml --report report.html
  ringlimit replay access.log --policy new.toml --against old.toml --max-newly-refused 0
  ringlimit replay haproxy.log --format haproxy --max-refused 0.1% --max-skipped 1%
  ringlimit replay api.log --log-format '$remote_addr [$time_local] \"$request\"'
  ringlimit replay access.log --key-from query:key --accounts accounts.csv
  ringlimit replay requests.csv --field account=customer_id --json
  ringlimit replay caddy.log --format json --field t=ts --field ip=request.client_ip
  ringlimit replay trace.jsonl --decisions -")]
pub struct Args {
    /// Traces, access logs, tables or JSON logs; - is standard input, and .gz, .zst, .bz2
    /// and .xz are unpacked
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Existing customers: CSV or TSV with the columns account, key, spend, rpm and plan
    #[arg(long, value_name = "FILE")]
    accounts: Option<PathBuf>,
    /// Decide in Redis or Valkey, still on the simulated clock; no other data there is touched
    #[cfg(feature = "server")]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Refuse an input of more records than this. They are sorted in a temporary file
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_RECORDS)]
    max_records: u32,
    #[command(flatten)]
    run: RunArgs,
    /// Exit with 1 if more lines than this are skipped
    #[arg(long, value_name = "N|N%", help_heading = "Checks")]
    max_skipped: Option<Threshold>,
    #[command(flatten)]
    input: input::Options,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let inputs: Vec<&PathBuf> = self.files.iter().chain(&self.accounts).collect();
        self.run.check_paths(&inputs, None)?;
        let policies = self.run.policies()?;
        let mut timeline = Timeline::with_max_records(self.max_records);
        if let Some(path) = &self.accounts {
            timeline.set_accounts(accounts::load(path)?);
        }
        self.input.load(&self.files, &policies.all, &mut timeline)?;
        let start =
            |policy: &Policy, clock, timeline: &Sorted| self.backend(policy, clock, timeline);
        let replayed = self.run.run(timeline.sort()?, &policies, start, false)?;

        let (mut failures, skipped) = (
            self.run.check(&replayed),
            (replayed.skipped, replayed.lines),
        );
        failures.at_most(
            "--max-skipped",
            self.max_skipped.as_ref(),
            skipped,
            "lines were skipped",
        );
        failures.into_result()
    }

    fn backend(
        &self,
        policy: &Policy,
        clock: Clock,
        timeline: &Sorted,
    ) -> Result<Box<dyn Backend>> {
        #[cfg(feature = "server")]
        if let Some(url) = &self.redis {
            return Ok(Box::new(crate::replay::Redis::connect(url, policy)?));
        }
        Local::start(policy, clock, timeline)
    }
}
