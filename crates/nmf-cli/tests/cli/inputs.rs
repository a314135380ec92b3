use nmf_io::{Georeference, ReadOptions, images};

use crate::TestDirectory;

#[test]
fn tiff_scene_gives_geotiff_maps() {
    let sandbox = TestDirectory::new();
    sandbox.write_scene();
    let read = |name| nmf_io::read(sandbox.get_path(name), &ReadOptions::default()).unwrap();
    let scene = read("scene.hdr");
    let (grid, bands) = (scene.samples.grid.unwrap(), scene.features.labels.as_ref().unwrap());
    let values = scene.to_columns::<f32>();
    images::write_geotiff(
        sandbox.get_path("scene.tif"),
        grid,
        bands,
        values.as_slice(),
        &Georeference::default(),
    )
    .unwrap();
    sandbox.run_nmf("unmix scene.tif -r 3 -o out");

    let maps = read("out/abundances.tif");
    assert_eq!((maps.shape(), maps.samples.grid), ([120, 3], Some(grid)));
    let abundances = maps.to_columns::<f32>();
    assert!(abundances[(0, 7)].is_nan() && abundances.column(8).sum() > 0.5);
}

#[test]
fn topics_of_a_table_are_those_of_its_text_column() {
    let sandbox = TestDirectory::new();
    sandbox.write_documents();
    let documents = std::fs::read_to_string(sandbox.get_path("news.txt")).unwrap();
    let rows = documents
        .lines()
        .enumerate()
        .map(|(index, line)| format!("{index},{line},{}\n", index % 5));
    sandbox.write_file("news.csv", format!("id,text,stars\n{}", String::from_iter(rows)));
    sandbox.run_nmf("topics news.txt -r 2 -o lines");
    assert!(
        sandbox
            .run_nmf("topics news.csv -r 2 -o table")
            .contains("column 2 \"text\" (--text-column")
    );
    let [expected, actual] = ["lines", "table"]
        .map(|name| std::fs::read(sandbox.get_path(name).join("topics.csv")).unwrap());
    assert_eq!(actual, expected);
}

#[test]
fn doubtful_column_names_the_flags_that_resolve_it() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("t.csv", "gene,size,strand,a,b\nx,90,+,1,2\ny,70,-,3,4\n");
    let outcome = sandbox.try_run_nmf("info t.csv");
    assert_eq!(outcome.status, Some(1));
    assert!(
        ["\"size\"", "--first-data-column", "--drop-columns"]
            .iter()
            .all(|phrase| outcome.output.contains(phrase))
    );
    for flag in ["--first-data-column a", "--drop-columns size,strand"] {
        assert!(sandbox.run_nmf(&format!("info t.csv {flag}")).contains("Features: a, b"));
    }
}

#[test]
fn restore_copies_an_undamaged_file() {
    let sandbox = TestDirectory::new();
    sandbox.write_images();
    sandbox.run_nmf("restore faces -o out");
    let [original, restored] = ["faces", "out/restored"]
        .map(|name| std::fs::read(sandbox.get_path(name).join("s0/1.pgm")).unwrap());
    assert_eq!(restored, original);
}
