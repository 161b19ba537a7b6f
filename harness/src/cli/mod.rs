//! The subcommands, and how they end.

mod check;
mod check_policy;
#[cfg(feature = "server")]
mod import;
mod output;
mod replay;
mod run;
mod simulate;

use crate::{gate::Failures, text::printable};
use clap::{Parser, Subcommand};
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// Replay traffic against a rate-limit policy, or limit an API from in front.
#[derive(Parser)]
#[command(name = "ringlimit", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  ringlimit simulate --report report.html
  ringlimit replay access.log --policy policy.toml
  ringlimit replay access.log --policy new.toml --against old.toml --max-newly-refused 0
  ringlimit check-policy policy.toml

Exit status: 0 on success, 1 when a check fails, 2 on bad usage or input.";

/// Declares the subcommands. Each is a `clap::Args` type, whose doc comment is its help, with
/// `fn run(self) -> anyhow::Result<()>`.
macro_rules! subcommands {
    ($($(#[$only_if:meta])* $name:ident($args:ty),)*) => {
        #[derive(Subcommand)]
        #[allow(clippy::large_enum_variant, reason = "made once")]
        enum Command {
            $($(#[$only_if])* $name($args),)*
        }

        impl Command {
            fn run(self) -> anyhow::Result<()> {
                match self {
                    $($(#[$only_if])* Command::$name(args) => args.run(),)*
                }
            }
        }
    };
}

subcommands! {
    Replay(replay::Args),
    Simulate(simulate::Args),
    #[cfg(feature = "server")]
    Import(import::Args),
    CheckPolicy(check_policy::Args),
    #[cfg(feature = "server")]
    Serve(crate::serve::Args),
    #[cfg(feature = "server")]
    Load(crate::load::Args),
}

const CHECK_FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let error = match Cli::parse().command.run() {
        Err(error) if !reader_has_left(&error) => error,
        _ => return ExitCode::SUCCESS,
    };
    let (status, messages) = match error.downcast() {
        Ok(Failures(failures)) => (CHECK_FAILED, failures),
        Err(error) => (BAD_INPUT, vec![format!("{error:#}")]),
    };
    for message in messages {
        // The status counts, whether or not anyone reads this.
        let _ = writeln!(io::stderr(), "error: {}", printable(&message));
    }
    ExitCode::from(status)
}

/// Standard output was piped into `head` or the like. A broken socket carries a context.
fn reader_has_left(error: &anyhow::Error) -> bool {
    let outermost = error.chain().next().and_then(|cause| cause.downcast_ref());
    outermost.is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe)
}
