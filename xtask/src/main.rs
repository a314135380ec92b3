//! Launches the experiments and checks of the workspace. It has no dependencies, so that it
//! compiles in seconds.

mod install;
mod process;
mod race;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

const USAGE: &str = "\
Usage: cargo xtask TASK

Tasks:
  reproduce [NAME...] [--quick] [--trials N] [--orl PATH] [--out DIR]
      Runs the papers' experiments. `cargo xtask reproduce --help` lists them.
  race [NAME...] [--out DIR]
      Installs pinned peers into target/race and times nmfkit beside them. Needs Python and NMF_DATA.
  check-install [libraries] [cli] [python]
      Installs the project outside the checkout, from its packages and from a git URL, and uses it.
      Needs git, tar and Python (python3, or the one that PYTHON names).";

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let mut arguments = env::args_os().skip(1);
    let result = match arguments.next().unwrap_or_default().to_str() {
        Some("reproduce") => reproduce(arguments),
        Some("race") => race::run(arguments),
        Some("check-install") => {
            install::run_checks(&arguments.collect::<Vec<_>>()).map(|()| ExitCode::SUCCESS)
        }
        Some("help" | "--help" | "-h") => {
            println!("{USAGE}");
            Ok(ExitCode::SUCCESS)
        }
        _ => {
            eprintln!("{USAGE}");
            Ok(ExitCode::from(2))
        }
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn find_cargo() -> OsString {
    env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

/// Builds the experiments with the profile and the features of `cargo test`, so that the two
/// commands share every library.
fn reproduce(arguments: impl Iterator<Item = OsString>) -> Result<ExitCode> {
    // At the root, Cargo unifies the features of all default members. `--examples` adds those of
    // their dev-dependencies.
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("Cargo.toml");
    let build = ["build", "--bin", "reproduce", "--examples", "--manifest-path"];
    process::run(Command::new(find_cargo()).args(build).arg(manifest))?;
    let program = env::current_exe()?.with_file_name("reproduce");
    process::run_to_exit_code(Command::new(program).args(arguments))
}
