//! What `replay` and `simulate` share: the policies, the results and the checks.

use super::{
    check::{Check, check_is_telling},
    output::{check_paths, create, is_standard},
};
use crate::{
    files::{load_policy_and_text, source_name},
    gate::{Failures, Threshold},
    replay::{self, Backend, Clock, Replayed, Wanted, Written, report, timeline::Sorted},
    text::warn,
};
use anyhow::Result;
use ringlimit::Policy;
use std::{
    io::Write,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct RunArgs {
    /// The policy to start with [default: the built-in one]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Also run this other policy, and tell which clients and accounts fare differently
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Write one JSON line per request record; with - they go to standard output in place of
    /// the summary
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// Write one self-contained HTML page with charts
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Exit with 1 if more requests than this get a 429
    #[arg(long, value_name = "N|N%", help_heading = "Checks")]
    max_refused: Option<Threshold>,
    /// Exit with 1 if --policy refuses more requests than this that --against admits
    #[arg(
        long,
        value_name = "N|N%",
        requires = "against",
        help_heading = "Checks"
    )]
    max_newly_refused: Option<Threshold>,
}

pub struct Policies {
    /// That of `--policy`, and then any of `--against`.
    pub all: Vec<Policy>,
    written: Written,
}

impl RunArgs {
    pub fn policies(&self) -> Result<Policies> {
        let load = |path: Option<&Path>| {
            let (policy, text) = load_policy_and_text(path)?;
            // A command that failed to write the file leaves it so.
            if let Some(path) = path.filter(|path| text.is_empty() && path.is_file()) {
                let name = source_name(path);
                warn(&format!(
                    "{name}: it is empty, so it stands for the built-in policy"
                ));
            }
            anyhow::Ok((policy, text))
        };
        let (policy, text) = load(self.policy.as_deref())?;
        let against = self.against.as_deref().map(|path| load(Some(path)));
        let against = against.transpose()?.map(|(policy, _)| policy);
        Ok(Policies {
            all: [policy].into_iter().chain(against).collect(),
            written: Written::in_file(&text),
        })
    }

    /// `inputs` and `trace` are the command's own files.
    pub fn check_paths(&self, inputs: &[&PathBuf], trace: Option<&PathBuf>) -> Result<()> {
        let inputs = inputs
            .iter()
            .copied()
            .chain(&self.policy)
            .chain(&self.against);
        check_paths(
            &Vec::from_iter(inputs),
            &Vec::from_iter(self.outputs().chain(trace)),
        )
    }

    fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.decisions.iter().chain(&self.report)
    }

    /// Replays the timeline on the back end that `start` gives, and writes all that was asked
    /// for. `stdout_is_taken` leaves the summary out.
    pub fn run(
        &self,
        timeline: Sorted,
        policies: &Policies,
        start: impl FnOnce(&Policy, Clock, &Sorted) -> Result<Box<dyn Backend>>,
        stdout_is_taken: bool,
    ) -> Result<Replayed> {
        if self.max_refused.is_some() || self.max_newly_refused.is_some() {
            check_is_telling(&timeline)?;
        }
        let (policy, clock) = (&policies.all[0], Clock::new(&timeline, &policies.all)?);
        let backend = start(policy, clock, &timeline)?;
        let summarize = !stdout_is_taken && !self.outputs().any(|path| is_standard(path));
        let mut decisions = self.decisions.as_deref().map(create).transpose()?;
        let against = self.against.as_deref().map(source_name);
        let wanted = Wanted {
            decisions: decisions.as_mut().map(|out| out as _),
            profile: self.report.is_some() || summarize && !self.json,
            against: against.as_deref().zip(policies.all.get(1)),
            written: policies.written,
        };
        let replayed = replay::run(timeline, policy, backend, clock, wanted)?;
        decisions.map(|mut out| out.flush()).transpose()?;
        replayed.warnings.iter().for_each(|warning| warn(warning));

        if let Some((path, profile)) = self.report.as_ref().zip(replayed.profile.as_ref()) {
            let page = report::page(&replayed, profile)?;
            let mut out = create(path)?;
            out.write_all(page.as_bytes())?;
            out.flush()?;
        }
        let mut out = create(Path::new("-"))?;
        match &replayed.profile {
            _ if !summarize => {}
            Some(profile) if !self.json => report::write_summary(&mut out, &replayed, profile)?,
            _ => writeln!(out, "{}", serde_json::to_string(&replayed)?)?,
        }
        out.flush()?;
        Ok(replayed)
    }

    /// The checks that were asked for, and fail.
    pub fn check(&self, replayed: &Replayed) -> Failures {
        let mut failures = Failures::default();
        let refused = Check {
            flag: "--max-refused",
            most: self.max_refused.as_ref(),
            count: replayed.counts.denied.total(),
            verbs: ["were", "refused"],
            who: &replayed.most_refused,
            projected: replayed.projected.as_ref(),
        };
        refused.apply(replayed, &mut failures);
        if let Some(against) = &replayed.against {
            let newly_refused = Check {
                flag: "--max-newly-refused",
                most: self.max_newly_refused.as_ref(),
                count: against.newly_refused,
                verbs: ["are", "newly refused"],
                who: &against.worse.most,
                projected: against.projected.as_ref(),
            };
            newly_refused.apply(replayed, &mut failures);
        }
        failures
    }
}
