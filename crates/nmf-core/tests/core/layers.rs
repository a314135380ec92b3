//! Each layer of the crate imports only from those before it, and never through the root.

use std::path::Path;

const LAYERS: [&[&str]; 7] = [
    &["error", "kernels", "linalg", "memory", "parallel", "quantile", "random"],
    &["data"],
    &["factors"],
    &["losses"],
    &["solvers"],
    &["driver"],
    &["backend", "blocks", "cluster", "lib"],
];

fn find_layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

fn check_imports(path: &Path, layer: usize) {
    if path.is_dir() {
        return path
            .read_dir()
            .unwrap()
            .for_each(|entry| check_imports(&entry.unwrap().path(), layer));
    }
    let source = std::fs::read_to_string(path).unwrap();
    for line in source.lines().filter(|line| !line.trim_start().starts_with("//")) {
        for import in line.split("crate::").skip(1) {
            let module = import.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(find_layer(module).is_some_and(|used| used <= layer), "{path:?}: {line}");
        }
    }
}

#[test]
fn imports_follow_the_layers() {
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        check_imports(&path, find_layer(module).expect("each module has a layer"));
    }
}
