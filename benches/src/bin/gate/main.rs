//! The regression gate: instructions per decision, counted by valgrind, against a baseline.

mod paths;

use anyhow::Context;
use clap::{Parser, ValueEnum};
use paths::Path;
use ringlimit_benches::instructions::per_turn;
use std::{
    collections::BTreeMap,
    env, fs,
    process::{Command, ExitCode},
};

const BASELINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/baseline.json");
const ACCEPT: &str =
    "cargo run --release -p ringlimit-benches --no-default-features --bin gate -- --accept";
const TOLERANCE: f64 = 0.05;

/// Fails if a hot path takes over 5% more instructions than benches/baseline.json says.
#[derive(Parser)]
struct Args {
    /// Write the present counts as the new baseline
    #[arg(long)]
    accept: bool,
    /// Run one path; this is what valgrind is given
    #[arg(long, hide = true)]
    run: Option<Path>,
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Counts {
    compiler: String,
    instructions: BTreeMap<Path, f64>,
}

fn measure() -> anyhow::Result<Counts> {
    let version = Command::new("rustc")
        .arg("--version")
        .output()
        .context("cannot run rustc")?
        .stdout;
    Ok(Counts {
        compiler: format!(
            "{} on {}-{}",
            String::from_utf8(version)?.trim(),
            env::consts::ARCH,
            env::consts::OS
        ),
        instructions: Path::value_variants()
            .iter()
            .map(|&path| per_turn(path).map(|count| (path, count)))
            .collect::<Result<_, _>>()?,
    })
}

fn within_baseline(now: &Counts) -> anyhow::Result<bool> {
    let baseline: Counts = serde_json::from_slice(&fs::read(BASELINE)?).context(BASELINE)?;
    let mut within = true;
    for (path, count) in &now.instructions {
        let before = baseline
            .instructions
            .get(path)
            .with_context(|| format!("{path:?} has no baseline; run: {ACCEPT}"))?;
        let change = count / before - 1.0;
        let mark = if change > TOLERANCE { "  SLOWER" } else { "" };
        println!(
            "{:<15}{before:>8.1} ->{count:>8.1} instructions{:>+7.1}%{mark}",
            format!("{path:?}"),
            change * 100.0
        );
        within &= change <= TOLERANCE;
    }
    if now.compiler != baseline.compiler {
        eprintln!(
            "The baseline is from {}, and this is {}.\nOn a commit that changes nothing else, run: {ACCEPT}",
            baseline.compiler, now.compiler
        );
    } else if !within {
        eprintln!("If the added cost is meant, run: {ACCEPT}");
    }
    Ok(within)
}

fn main() -> anyhow::Result<ExitCode> {
    let args = Args::parse();
    if let Some(path) = args.run {
        paths::run(path)?;
    } else if args.accept {
        fs::write(BASELINE, serde_json::to_string_pretty(&measure()?)? + "\n")?;
    } else if !within_baseline(&measure()?)? {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
