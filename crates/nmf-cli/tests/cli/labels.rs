use crate::TestDirectory;

/// A table whose rows, in the given order, are labelled by two columns that each repeat.
fn build_catalog(rows: impl Iterator<Item = usize>) -> String {
    let format_row = |row: usize| {
        let (kind, context) = (["C>A", "C>G"][row / 3], ["ACA", "ACC", "ACG"][row % 3]);
        format!("{kind},{context},{},{},{}\n", row * row, 9 - row, row % 4)
    };
    format!("type,context,p,q,r\n{}", rows.map(format_row).collect::<String>())
}

#[test]
fn two_label_columns_identify_a_feature() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("a.csv", build_catalog(0..6));
    sandbox.write_file("b.csv", build_catalog([2, 0, 1, 5, 4, 3].into_iter()));
    sandbox.run_nmf("fit a.csv --transpose -r 2 -o fit");
    sandbox.run_nmf("transform fit/model.nmf b.csv --transpose -o new");
    assert_eq!(sandbox.read_text("new/W.csv"), sandbox.read_text("fit/W.csv"));
}

#[test]
fn repeated_labels_match_only_an_equal_list() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("a.csv", "a,a,b\n1,2,3\n2,5,1\n");
    sandbox.write_file("b.csv", "a,b,a\n1,3,2\n2,1,5\n");
    sandbox.run_nmf("fit a.csv -r 1 -o fit");
    sandbox.run_nmf("transform fit/model.nmf a.csv -o same");
    for arguments in [
        "transform fit/model.nmf b.csv",
        "fit b.csv --resume fit/model.nmf",
        "fit a.csv -r 2 --fixed b.csv",
        "fit a.csv -r 1 --weights b.csv",
    ] {
        sandbox
            .try_run_nmf(&format!("{arguments} -o out"))
            .assert_fails(1, &["b.csv", "ambiguous"]);
    }
}

#[test]
fn unlabeled_weights_are_reordered_with_the_input() {
    let sandbox = TestDirectory::new();
    sandbox.write_file("a.csv", "a,b,c\n1,2,3\n2,4,6\n");
    sandbox.write_file("b.csv", "c,a,b\n1000,1,2\n6,2,4\n");
    sandbox.write_file("weights.csv", "0,1,1\n1,1,1\n");
    sandbox.run_nmf("fit a.csv -r 1 -o fit");
    sandbox.run_nmf("transform fit/model.nmf b.csv --weights weights.csv -o new");
    assert!((sandbox.read_values("new/W.csv") - sandbox.read_values("fit/W.csv")).norm() < 0.01);
}
