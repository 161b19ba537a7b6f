//! Counts instructions under valgrind.

use anyhow::{Context, ensure};
use clap::ValueEnum;
use std::{env, hint::black_box, process::Command, thread};

/// How many times [`counted`] does its work.
pub const TURNS: u32 = 100_000;

/// Tells how many turns were admitted. valgrind counts only inside the function of this name.
#[inline(never)]
pub fn counted<T>(mut turn: impl FnMut(u32) -> T, is_admitted: impl Fn(&T) -> bool) -> u32 {
    (0..TURNS)
        .map(|number| u32::from(is_admitted(&black_box(turn(black_box(number))))))
        .sum()
}

/// The instructions of one turn, when this program runs with `--run PATH`. It is the least of
/// three runs, as a second that ends in mid-run only adds instructions.
pub fn per_turn(path: impl ValueEnum) -> anyhow::Result<f64> {
    per_turn_of(
        path.to_possible_value()
            .context("a hidden path")?
            .get_name(),
    )
}

/// As [`per_turn`], for a path's name.
pub fn per_turn_of(path: &str) -> anyhow::Result<f64> {
    ensure!(
        !cfg!(debug_assertions),
        "instructions are counted in a release build; add --release"
    );
    let once = || count_once(path);
    let [first, second, third] = thread::scope(|scope| {
        let runs = [once; 3].map(|run| scope.spawn(run));
        runs.map(|run| run.join().expect("counting does not panic"))
    });
    let least = first?.min(second?).min(third?);
    Ok((least as f64 * 10.0 / f64::from(TURNS)).round() / 10.0)
}

fn count_once(path: &str) -> anyhow::Result<u64> {
    let output = Command::new("valgrind")
        .args([
            "--tool=callgrind",
            "--toggle-collect=*instructions::counted*",
            "--callgrind-out-file=/dev/null",
        ])
        .arg(env::current_exe()?)
        .args(["--run", path])
        .output()
        .context("cannot run valgrind; is it installed?")?;
    let log = String::from_utf8_lossy(&output.stderr);
    let total = log
        .lines()
        .find_map(|line| line.split_once("Collected :")?.1.trim().parse().ok());
    total
        .filter(|&total| total > 0 && output.status.success())
        .with_context(|| format!("{path} was not counted:\n{log}"))
}
