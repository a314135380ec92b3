//! `cargo xtask check-install`: installs the project as a new user would, outside the checkout.

mod python;
mod rust;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Result;
use crate::process::{capture_output, run};

type Check = fn(&Sandbox) -> Result;

const CHECKS: [(&str, Check); 3] = [
    ("libraries", rust::check_libraries),
    ("cli", rust::check_command),
    ("python", python::check_package),
];

/// Runs the named checks, or all of them. A failure leaves its files behind for inspection.
pub(crate) fn run_checks(names: &[OsString]) -> Result {
    if let Some(unknown) = names.iter().find(|name| CHECKS.iter().all(|check| *name != check.0)) {
        let valid_names = CHECKS.map(|check| check.0).join(", ");
        return Err(format!(
            "there is no check named {}; choose from {valid_names}",
            unknown.display()
        )
        .into());
    }
    let sandbox = Sandbox::new()?;
    for (name, check) in CHECKS {
        if names.is_empty() || names.iter().any(|requested| requested == name) {
            check(&sandbox)
                .map_err(|error| format!("{error}\nThe files are in {}", sandbox.root.display()))?;
        }
    }
    fs::remove_dir_all(&sandbox.root)?;
    println!("Every installation works.");
    Ok(())
}

/// A temporary directory, with a git repository of the working tree as it is now.
struct Sandbox {
    root: PathBuf,
    repository: PathBuf,
    /// Shared by every build and kept between runs, so that dependencies compile once.
    target: PathBuf,
}

impl Sandbox {
    fn new() -> Result<Self> {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let builds = env::var_os("CARGO_TARGET_DIR").map_or(checkout.join("target"), PathBuf::from);
        let root = env::temp_dir().join(format!("nmfkit-check-install-{}", std::process::id()));
        fs::create_dir(&root)?;
        let target = std::path::absolute(builds.join("check-install"))?;
        let sandbox = Self { repository: root.join("repository"), root, target };
        sandbox.commit_snapshot(&checkout)?;
        Ok(sandbox)
    }

    fn commit_snapshot(&self, checkout: &Path) -> Result {
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let files = capture_output(self.create_command("git", checkout).args(list))?;
        for file in files.split('\0').filter(|file| checkout.join(file).is_file()) {
            let copy = self.repository.join(file);
            fs::create_dir_all(copy.parent().unwrap_or(&self.repository))?;
            fs::copy(checkout.join(file), copy)?;
        }
        let git = || self.create_command("git", &self.repository);
        run(git().args(["init", "--quiet"]))?;
        run(git().args(["add", "--all"]))?;
        let identity =
            ["-c", "user.name=check-install", "-c", "user.email=", "-c", "commit.gpgsign=false"];
        run(git().args(identity).args(["commit", "--quiet", "--message", "Copy the working tree"]))
    }

    fn git_url(&self) -> String {
        let path = self.repository.display().to_string().replace('\\', "/").replace(' ', "%20");
        format!("file:///{}", path.trim_start_matches('/'))
    }

    fn get_dataset_path(&self, name: &str) -> PathBuf {
        self.repository.join("datasets").join(name)
    }

    /// Prints the name of a step, and creates its directory.
    fn begin_step(&self, name: &str, source: &str) -> Result<PathBuf> {
        println!("\n== {name}, from {source}");
        let directory = self.root.join(format!("{name}-from-{source}"));
        fs::create_dir(&directory)?;
        Ok(directory)
    }

    fn create_command(&self, program: impl Into<OsString>, directory: &Path) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(directory).env("CARGO_TARGET_DIR", &self.target);
        // Any of these could lead a step back to the checkout.
        for variable in ["PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            command.env_remove(variable);
        }
        command
    }
}
