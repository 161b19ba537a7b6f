//! `ringlimit simulate`.

use super::{
    output::{create, is_standard},
    run::RunArgs,
};
use crate::{
    generate::Scenario,
    replay::{Local, timeline::Timeline},
};
use anyhow::Result;
use clap::ValueEnum;
use std::{io::Write, path::PathBuf};

/// Generate seeded traffic, and replay it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringlimit simulate --report report.html
  ringlimit simulate flood --policy policy.toml --json
  ringlimit simulate cancel-storm --seed 7 --trace storm.jsonl")]
pub struct Args {
    #[arg(value_enum, default_value_t)]
    scenario: Scenario,
    /// The same seed gives the same traffic
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Save the traffic as a trace, which replays to the same result under the same --policy
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self) -> Result<()> {
        self.run.check_paths(&[], self.trace.as_ref())?;
        let policies = self.run.policies()?;
        let records = self.scenario.generate(self.seed);
        if let Some(path) = &self.trace {
            let mut out = create(path)?;
            records
                .iter()
                .try_for_each(|record| writeln!(out, "{record}"))?;
            out.flush()?;
        }
        let scenario = self.scenario.to_possible_value().unwrap_or_default();
        let name = format!("scenario {}, seed {}", scenario.get_name(), self.seed);
        let timeline = Timeline::of_records(&name, records)?.sort()?;
        let stdout_is_taken = self.trace.as_deref().is_some_and(is_standard);
        let replayed = self
            .run
            .run(timeline, &policies, Local::start, stdout_is_taken)?;
        self.run.check(&replayed).into_result()
    }
}
