//! Running other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use crate::Result;

/// Runs a step that must succeed.
pub(crate) fn run(command: &mut Command) -> Result {
    capture_output(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs a step that must succeed, and returns what it printed.
pub(crate) fn capture_output(command: &mut Command) -> Result<String> {
    let result = command.stderr(Stdio::inherit()).output();
    match result
        .map_err(|cause| format!("cannot start {}: {cause}", command.get_program().display()))?
    {
        finished if finished.status.success() => Ok(String::from_utf8(finished.stdout)?),
        finished => Err(format!("{command:?} failed: {}", finished.status).into()),
    }
}

/// Runs a program that reports its own errors, and returns its exit code.
pub(crate) fn run_to_exit_code(command: &mut Command) -> Result<ExitCode> {
    let code = command.status()?.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
}

/// Creates a virtual environment in `directory` with `$PYTHON`, and returns its interpreter.
pub(crate) fn create_environment(directory: &Path) -> Result<PathBuf> {
    let (default_python, interpreter_path) =
        if cfg!(windows) { ("python", "Scripts/python") } else { ("python3", "bin/python") };
    let (base, environment) = (
        env::var_os("PYTHON").unwrap_or_else(|| default_python.into()),
        directory.join("environment"),
    );
    run(Command::new(base).args(["-m", "venv"]).arg(&environment))?;
    Ok(environment.join(interpreter_path))
}
