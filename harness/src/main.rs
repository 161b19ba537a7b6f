//! The `ringlimit` command.

fn main() -> std::process::ExitCode {
    ringlimit_harness::cli::main()
}
