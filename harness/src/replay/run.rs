//! Runs a timeline through a limiter on a simulated clock.

use super::{Applied, Backend, Counts};
use crate::{
    record::{Event, Op},
    replay::profile::{Profile, Recorder},
    replay::timeline::{Sorted, Step},
    text::counted,
};
use anyhow::{Result, bail};
use ringlimit::{Decision, Policy};
use serde::Serialize;
use std::io::{self, Write};

/// How many refused operations are named.
const NAMED_REFUSALS: u64 = 20;

/// What a replay is to give beside its totals.
#[derive(Default)]
pub struct Wanted<'a> {
    /// Gets one JSON line for each request record.
    pub decisions: Option<&'a mut dyn Write>,
    /// A profile takes time, and memory in proportion to the input.
    pub profile: bool,
}

/// It serializes as the summary of `--json`.
#[derive(Serialize)]
pub struct Replayed {
    #[serde(flatten)]
    pub counts: Counts,
    /// Lines that held no record, and operations that were refused.
    pub skipped: u64,
    #[serde(skip)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub profile: Option<Profile>,
}

/// Replays a timeline on a back end that has just started with this policy.
pub fn run(
    mut timeline: Sorted,
    policy: &Policy,
    backend: &mut dyn Backend,
    mut wanted: Wanted<'_>,
) -> Result<Replayed> {
    let mut recorder = wanted.profile.then(|| Recorder::new(policy, &timeline));
    for op in timeline.setup() {
        if let Applied::Refused(why) = backend.apply(op)? {
            bail!("the accounts file cannot be brought in: {why}");
        }
        if let Some(recorder) = &mut recorder {
            recorder.applied(op, timeline.names());
        }
    }

    let name_files = timeline.files().len() > 1;
    let mut warnings = timeline.warnings().to_vec();
    let (mut policy, mut counts, mut refused_ops) = (policy.clone(), Counts::default(), 0);
    timeline.drain(|step, names| {
        backend.set_time(step.t)?;
        match step.event {
            Event::Request(request) => {
                let client = request.ip.and_then(|ip| policy.client(ip));
                let spelled = request.map(|&name| names.text(name));
                let (decided, last) = backend.decide_repeats(&spelled, client.is_some())?;
                counts += decided;
                if let Some(out) = &mut wanted.decisions {
                    write_decision(out, &step, name_files, decided.admitted, last)?;
                }
                if let Some(recorder) = &mut recorder {
                    recorder.decided(step.t.as_secs() as u32, client, &request, decided, names);
                }
            }
            Event::Op(op) => match backend.apply(op)? {
                Applied::Done => {
                    if let Op::Policy(next) = op {
                        policy.clone_from(next);
                    }
                    if let Some(recorder) = &mut recorder {
                        recorder.applied(op, names);
                    }
                }
                Applied::Refused(why) => {
                    refused_ops += 1;
                    if refused_ops <= NAMED_REFUSALS {
                        warnings.push(format!("{}: line {}: skipped: {why}", step.file, step.line));
                    }
                }
            },
        }
        Ok(())
    })?;

    if refused_ops > NAMED_REFUSALS {
        let more = counted(refused_ops - NAMED_REFUSALS, "more operation");
        warnings.push(format!("skipped {more}"));
    }
    warnings.extend(backend.finish()?);
    Ok(Replayed {
        counts,
        skipped: timeline.skipped() + refused_ops,
        warnings,
        profile: recorder.map(|recorder| recorder.finish(&timeline)),
    })
}

fn write_decision(
    out: &mut dyn Write,
    step: &Step<'_>,
    name_file: bool,
    admitted: u64,
    last: Decision,
) -> io::Result<()> {
    out.write_all(b"{")?;
    if name_file {
        write!(out, "\"file\": {}, ", serde_json::Value::from(step.file))?;
    }
    let (line, status) = (step.line, last.status());
    write!(
        out,
        r#""line": {line}, "admitted": {admitted}, "status": {status}, "headers": {{"#
    )?;
    for (index, (name, value)) in last.headers().enumerate() {
        let comma = if index == 0 { "" } else { ", " };
        write!(out, r#"{comma}"{name}": "{value}""#)?;
    }
    out.write_all(b"}}\n")
}
