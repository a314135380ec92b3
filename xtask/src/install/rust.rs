//! The library crates and the `nmf` command, from package archives and from a git URL.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Sandbox, capture_output, run};
use crate::{Result, find_cargo};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const NUMERICAL: [&str; 6] =
    ["nmf-core", "nmf-separable", "nmf-robust", "nmf-unmix", "nmf-restore", "nmfkit"];
const AUXILIARY: [&str; 2] = ["nmf-io", "nmf-data"];
const CLI: &str = "nmf-cli";
/// File formats, the command line and plotting, which users of a numerical crate must not compile.
const FRONT_END: [&str; 7] = ["nmf-io", "csv", "image", "flate2", "clap", "indicatif", "plotters"];

fn list_libraries() -> impl Iterator<Item = &'static str> {
    NUMERICAL.into_iter().chain(AUXILIARY)
}

/// Each library, as the only dependency of a new project, runs the examples in its README.
pub(super) fn check_libraries(sandbox: &Sandbox) -> Result {
    let archives = Archives::new(sandbox, "libraries")?;
    for library in list_libraries() {
        let readme = archives.get_directory(library).join("README.md");
        let sources = [
            ("archive", format!("path = '{}'", archives.get_directory(library).display())),
            ("git", format!("git = '{}'", sandbox.git_url())),
        ];
        for (source, location) in sources {
            let project = sandbox.begin_step(library, source)?;
            write_project(&project, &format!("{library} = {{ {location} }}"), &readme)?;
            let cargo = |arguments: &[&str]| {
                let mut command = sandbox.create_command(find_cargo(), &project);
                command.args(arguments);
                if source == "archive" {
                    archives.patch_registry(&mut command);
                }
                command
            };
            if capture_output(&mut cargo(&["test", "--doc"]))
                .inspect(|log| print!("{log}"))?
                .contains("ok. 0 passed")
            {
                return Err(format!("the README of {library} has no example").into());
            }
            if NUMERICAL.contains(&library) {
                check_dependencies(
                    library,
                    &capture_output(&mut cargo(&["tree", "--prefix", "none"]))?,
                )?;
            }
        }
    }
    Ok(())
}

fn write_project(directory: &Path, dependency: &str, readme: &Path) -> Result {
    let manifest = format!(
        "[package]\nname = 'user'\nedition = '2024'\n\n[workspace]\n\n\
         [lib]\npath = 'lib.rs'\n\n[profile.dev]\ndebug = false\n\n[dependencies]\n{dependency}\n"
    );
    fs::write(directory.join("Cargo.toml"), manifest)?;
    fs::write(directory.join("lib.rs"), "#![doc = include_str!(\"README.md\")]\n")?;
    fs::copy(readme, directory.join("README.md"))?;
    Ok(())
}

fn check_dependencies(library: &str, tree: &str) -> Result {
    let mut names = tree.lines().filter_map(|line| line.split(' ').next());
    match names.find(|name| FRONT_END.contains(name)) {
        Some(name) => Err(format!("{library} makes its users compile {name}").into()),
        None => Ok(()),
    }
}

/// `nmf` installs both ways, and each copy fits a table and unmixes a scene.
pub(super) fn check_command(sandbox: &Sandbox) -> Result {
    let archives = Archives::new(sandbox, "cli")?;
    for source in ["archive", "git"] {
        let directory = sandbox.begin_step("nmf", source)?;
        let mut install = sandbox.create_command(find_cargo(), &directory);
        install.args(["install", "--root"]).arg(&directory);
        if source == "archive" {
            archives.patch_registry(install.arg("--path").arg(archives.get_directory(CLI)));
        } else {
            install.args(["--git", &sandbox.git_url(), CLI]);
        }
        run(&mut install)?;

        let jobs =
            [("fit", "spectra.csv", "model.nmf"), ("unmix", "indian_pines.hdr", "endmembers.csv")];
        for (job, input, result) in jobs {
            let mut nmf = sandbox.create_command(directory.join("bin/nmf"), &directory);
            run(nmf.arg(job).arg(sandbox.get_dataset_path(input)).args(["-r", "4", "-o", job]))?;
            for file in [result, "summary.json", "report.html"] {
                if !directory.join(job).join(file).is_file() {
                    return Err(format!("nmf {job} wrote no {file}").into());
                }
            }
        }
    }
    Ok(())
}

/// The unpacked output of `cargo package`.
struct Archives(PathBuf);

impl Archives {
    fn new(sandbox: &Sandbox, check: &str) -> Result<Self> {
        let directory = sandbox.begin_step(&format!("archives-for-{check}"), "source")?;
        let crates = || list_libraries().chain([CLI]);
        let mut package = sandbox.create_command(find_cargo(), &sandbox.repository);
        package.args(["package", "--no-verify", "--exclude-lockfile"]);
        run(package.args(crates().flat_map(|name| ["--package", name])))?;
        for name in crates() {
            let archive = sandbox.target.join(format!("package/{name}-{VERSION}.crate"));
            // With the archive's own dates, cargo would take an earlier run's build as fresh.
            run(sandbox.create_command("tar", &directory).arg("-xmzf").arg(archive))?;
        }
        Ok(Self(directory))
    }

    fn get_directory(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}-{VERSION}"))
    }

    /// An archive names its sibling crates by version, as if they were published.
    fn patch_registry(&self, cargo: &mut Command) {
        for library in list_libraries() {
            let directory = self.get_directory(library);
            cargo.args([
                "--config",
                &format!("patch.crates-io.{library}.path='{}'", directory.display()),
            ]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_publishable_crate_is_checked() -> Result {
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("crates"))? {
            let directory = entry?.path();
            let manifest = fs::read_to_string(directory.join("Cargo.toml"))?;
            let is_checked = list_libraries().chain([CLI]).any(|name| directory.ends_with(name));
            assert_eq!(
                is_checked,
                !manifest.contains("publish = false"),
                "{}",
                directory.display()
            );
        }
        Ok(())
    }
}
