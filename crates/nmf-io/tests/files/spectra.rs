use crate::{TestDirectory, assert_error_contains, assert_note_contains, get_labels, get_values};

#[test]
fn each_two_column_file_is_a_spectrum() {
    let directory = TestDirectory::new();
    directory
        .write("s1.txt", "2.0e+02 1\n2.015e+02 2\n203 3\n")
        .write("s2.csv", "Exported by the instrument\nshift;counts\n203;6\n201,5;5\n200;4\n")
        .write("README.txt", "Two spectra of quartz");
    let matrix = directory.read("").unwrap();
    assert_eq!(get_values(&matrix), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(
        (get_labels(&matrix.samples), get_labels(&matrix.features)),
        (vec!["s1.txt", "s2.csv"], vec!["200", "201.5", "203"])
    );
    assert_note_contains(&matrix, "README.txt");

    assert_error_contains(
        directory.write("s3.txt", "200 1\n202 2\n204 3\n").read(""),
        &["s3.txt", "200 to 204", "s1.txt"],
    );
    assert_error_contains(
        directory.write("s3.txt", "200 1 1\n").read(""),
        &["s3.txt", "3 numeric columns"],
    );
}
