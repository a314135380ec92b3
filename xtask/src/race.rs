//! `cargo xtask race`: installs the peers and this checkout into an environment, and runs the race.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::{Result, process};

pub(crate) fn run(arguments: impl Iterator<Item = OsString>) -> Result<ExitCode> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let (python, peers) = (
        process::create_environment(&checkout.join("target/race"))?,
        checkout.join("benches/peers"),
    );
    let install = ["-m", "pip", "install", "--quiet", "--requirement"];
    process::run(
        Command::new(&python).args(install).arg(peers.join("requirements.txt")).arg(&checkout),
    )?;
    let mut race = Command::new(python);
    // These pin OpenBLAS to an older kernel, which would slow the peers unfairly.
    race.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
    process::run_to_exit_code(race.arg(peers.join("race.py")).args(arguments))
}
