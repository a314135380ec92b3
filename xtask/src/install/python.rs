//! The Python package, from a wheel, from an sdist and from a git URL.

use std::ffi::OsString;
use std::fs;

use super::{Sandbox, run};
use crate::Result;
use crate::process::create_environment;

const PIP_INSTALL: [&str; 5] = ["-m", "pip", "install", "--quiet", "--no-compile"];

/// Each source installs into a new environment, where it fits a matrix and unmixes a scene, first
/// without the extras and then with all of them.
pub(super) fn check_package(sandbox: &Sandbox) -> Result {
    let extras = list_extras(&fs::read_to_string(sandbox.repository.join("pyproject.toml"))?);
    let tools = sandbox.begin_step("distributions", "source")?;
    let python = create_environment(&tools)?;
    run(sandbox.create_command(&python, &tools).args(PIP_INSTALL).arg("build"))?;
    let build = |kind: &str| -> Result<OsString> {
        let arguments = ["-m", "build", &format!("--{kind}"), "--outdir", kind];
        run(sandbox.create_command(&python, &tools).args(arguments).arg(&sandbox.repository))?;
        let file = fs::read_dir(tools.join(kind))?.next().ok_or(format!("no {kind} was built"))?;
        Ok(file?.path().into())
    };
    let sources = [
        ("wheel", build("wheel")?),
        ("sdist", build("sdist")?),
        ("git", format!("git+{}", sandbox.git_url()).into()),
    ];
    for (source, requirement) in sources {
        let directory = sandbox.begin_step("python", source)?;
        let python = create_environment(&directory)?;
        let create_command = || sandbox.create_command(&python, &directory);
        // By its name, pip finds the package installed, and adds only the extras' requirements.
        let stages =
            [(requirement, &[][..]), (format!("nmfkit[{}]", extras.join(",")).into(), &extras)];
        for (requirement, extras) in stages {
            run(create_command().args(PIP_INSTALL).arg(requirement))?;
            let script = ["-I", "-c", include_str!("first_use.py")];
            let cube = sandbox.get_dataset_path("indian_pines.img");
            run(create_command().args(script).arg(cube).args(extras))?;
        }
    }
    Ok(())
}

/// The keys of `[project.optional-dependencies]`.
fn list_extras(pyproject: &str) -> Vec<String> {
    let lines = pyproject.lines().skip_while(|&line| line != "[project.optional-dependencies]");
    let table = lines.skip(1).take_while(|line| !line.starts_with('['));
    table.filter_map(|line| line.split_once(" = [")).map(|(name, _)| name.into()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn first_use_covers_every_extra() {
        let extras = super::list_extras(include_str!("../../../pyproject.toml"));
        assert!(extras.contains(&"plot".into()));
        for extra in extras {
            assert!(include_str!("first_use.py").contains(&format!("{extra:?}: use_")), "{extra}");
        }
    }
}
