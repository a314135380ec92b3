use crate::{NMF, Outcome, TestDirectory, get_repository_root};

/// The `nmf` commands in the code spans of a page's tables.
fn extract_commands(page: &str) -> Vec<String> {
    let page = std::fs::read_to_string(get_repository_root().join(page)).unwrap();
    let spans = page.lines().filter(|line| line.starts_with('|')).flat_map(|line| line.split('`'));
    spans.filter(|span| span.starts_with("nmf ")).map(str::to_owned).collect()
}

#[cfg(unix)]
#[test]
fn the_commands_in_the_readme_run() {
    let (sandbox, commands) = (TestDirectory::new(), extract_commands("README.md"));
    assert!(!commands.is_empty(), "the README has no nmf commands in a table");
    for input in ["datasets", "docs"] {
        let (source, link) = (get_repository_root().join(input), sandbox.get_path(input));
        std::os::unix::fs::symlink(source, link).unwrap();
    }
    for command in commands {
        let script = format!("nmf() {{ \"$0\" \"$@\"; }}; {command}");
        let outcome =
            Outcome::from_command(sandbox.create_command("sh").args(["-c", &script, NMF]));
        assert_eq!(outcome.status, Some(0), "{command}: {}", outcome.output);
    }
}
