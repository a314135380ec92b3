//! The `nmf` command: reads files, calls the libraries, and writes results and a report.

mod arguments;
mod checkpoint;
mod commands;
mod error;
mod factors;
mod interrupt;
mod job;
mod labels;
mod model;
mod output;
mod progress;
mod reference;
mod replicates;
mod report;
mod settings;
mod stack;
mod streaming;
mod weights;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;

/// Non-negative matrix factorization: find the parts that your data are made of.
///
/// In every file a row is a sample. Each command writes its results, a summary.json and a
/// report.html to the directory given with -o.
#[derive(Parser)]
#[command(
    name = "nmf",
    version,
    after_help = "Run `nmf COMMAND --help` for its flags and an example."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) if interrupt::is_requested() => ExitCode::from(interrupt::EXIT_STATUS),
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The terminal may be closed, where `eprintln!` would panic.
            writeln!(std::io::stderr(), "error: {error}").ok();
            error.exit_code()
        }
    }
}
