//! No identifier, axis or coordinate is fitted, and no row is dropped.

use nmf_io::ReadOptions;

use crate::{
    TestDirectory, assert_error_contains, assert_note_contains, get_labels, get_values, read,
};

const SHAPE: [usize; 2] = [12, 9];
const NAMES: &str = "a,b,c,d,e,f,g,h,i";

fn get_count(row: usize, column: usize) -> usize {
    (row * row * 7 + column * column * 5 + row * column * 3 + 11) % 23
}

/// `header`, then counts with `prefix(row)` before each row.
fn format_table(header: &str, prefix: impl Fn(usize) -> String) -> String {
    let format_row = |row| {
        let cells: Vec<_> =
            (0..SHAPE[1]).map(|column| get_count(row, column).to_string()).collect();
        format!("{}{}\n", prefix(row), cells.join(","))
    };
    format!("{header}\n{}", String::from_iter((0..SHAPE[0]).map(format_row)))
}

#[track_caller]
fn assert_counts(text: &str, options: &ReadOptions) -> nmf_io::LabelledMatrix {
    let matrix = TestDirectory::new().write("t.csv", text).read_with("t.csv", options).unwrap();
    let expected =
        (0..SHAPE[0] * SHAPE[1]).map(|index| get_count(index / SHAPE[1], index % SHAPE[1]) as f64);
    assert_eq!(get_values(&matrix), Vec::from_iter(expected), "{text}");
    matrix
}

type Prefix = fn(usize) -> String;

#[test]
fn leading_annotations_are_not_data() {
    let cases: [(&str, Prefix, &str); 8] = [
        ("Raman shift (cm-1),", |row| format!("{},", 400.0 + 2.5 * row as f64), "402.5"),
        (",energy,", |row| format!("{row},{},", 900 - 10 * row), "1"),
        ("Hugo_Symbol,Entrez_Gene_Id,", |row| format!("s{row},{},", row * row % 7), "s1"),
        (",,", |row| format!("{},{},", row / 5, row * row % 7), "0|1"),
        ("u,v,", |row| format!("{},{},", row / 4, row % 4), "0|1"),
        ("plot,", |row| format!("{:03},", row * 7 % 12), "007"),
        (",", |row| format!("{}{row},", if row == 1 { "#" } else { "s" }), "#1"),
        ("color,", |row| format!("#{row}f,"), "#1f"),
    ];
    for (names, prefix, second_label) in cases {
        let matrix =
            assert_counts(&format_table(&format!("{names}{NAMES}"), prefix), &Default::default());
        assert_eq!(
            (get_labels(&matrix.samples)[1], get_labels(&matrix.features).join(",").as_str()),
            (second_label, NAMES)
        );
    }
}

#[test]
fn header_is_found_among_metadata_and_numbers() {
    for (header, first_label) in [
        ("MutationType,764,295,404,167,600,595,147,272,508", "764"),
        ("Context,764,295,404,167,600,595,147,272,508", "764"),
        ("#OTU ID,7,2,4,1,6,5,14,27,8", "7"),
        ("!Sample_taxid,1,1,1,1,1,1,1,1,1\n!begin\nID_REF,a,b,c,d,e,f,g,h,i", "a"),
        (",a,a,a,b,b,b,c,c,c\n,x,y,z,x,y,z,x,y,z\nsample,,,,,,,,,", "a|x"),
        ("kind,a,a,a,b,b,b,c,c,c\nnm,1,2,3,1,2,3,1,2,3\nsample,,,,,,,,,", "a|1"),
        (",a,a,a,b,b,b,c,c,c\n,j,k,l,m,n,o,p,q,r\nsample,,,,,,,,,", "j"),
    ] {
        let matrix =
            assert_counts(&format_table(header, |row| format!("s{row},")), &Default::default());
        assert_eq!(get_labels(&matrix.features)[0], first_label);
    }
    let map = format_table("X,Y,200,202,204,206,208,210,212,214,216", |row| {
        format!("{},{},", row * 7 % 5, row * row)
    });
    assert_counts(&map, &Default::default());
}

#[test]
fn doubtful_column_is_an_error_that_options_resolve() {
    let cases: [(&str, Prefix, &[&str]); 4] = [
        (
            "Geneid,Chr,Start,End,Strand,Length,",
            |row| format!("s{row},chr1,{},{},+,7,", row * row, row * row + 9),
            &["Start", "End", "Length"],
        ),
        ("cell,x,y,", |row| format!("s{row},{},{},", row * 7 % 5, row * row % 11), &["x", "y"]),
        ("mass,", |row| format!("{},", row * row * row), &["mass"]),
        ("symbol,entrez,", |row| format!("s{row},{},", 5000 + row * 7 % 12), &["entrez"]),
    ];
    for (names, prefix, doubtful) in cases {
        let text = format_table(&format!("{names}{NAMES}"), prefix);
        assert_error_contains(
            read("t.csv", &text),
            &[doubtful, &["first_data_column", "drop_columns"]].concat(),
        );
        assert_counts(
            &text,
            &ReadOptions { first_data_column: Some("a".into()), ..Default::default() },
        );
        let drop_columns = doubtful.iter().map(|&name| name.to_owned()).collect();
        assert_counts(&text, &ReadOptions { drop_columns, ..Default::default() });
    }
}

#[test]
fn unknown_column_lists_the_names() {
    let options = ReadOptions { drop_columns: vec!["z".into()], ..Default::default() };
    let result = TestDirectory::new().write("t.csv", "a,b\n1,2\n").read_with("t.csv", &options);
    assert_error_contains(result, &["no column \"z\"", "\"a\", \"b\""]);
}

#[test]
fn missing_first_cell_is_ambiguous() {
    let text = format_table("", |_| String::new()).replacen("\n11", "", 1);
    assert_error_contains(
        read("t.csv", &text),
        &["line 1", "either a header or data", "ReadOptions::header"],
    );
    let options = ReadOptions { header: Some(false), ..Default::default() };
    let matrix = TestDirectory::new().write("t.csv", text).read_with("t.csv", &options).unwrap();
    assert_eq!(matrix.shape(), SHAPE);
    assert_note_contains(&matrix, "1 cell is empty");
}

#[test]
fn first_line_with_one_weak_sign_is_an_error() {
    let identifiers = "7041,1893,5520,2210\n3,9,4,1\n8,2,2,7\n";
    let smooth_spectrum =
        ".1,.2,.4,.45,.7,.72,.8,.99\n.5,.9,.4,.3,.8,.1,.7,.2\n.9,.1,.8,.3,.2,.6,.4,.5\n";
    for text in [identifiers, smooth_spectrum] {
        assert_error_contains(read("t.csv", text), &["line 1", "either a header or data"]);
    }
}

#[test]
fn axis_in_the_last_column_is_an_error() {
    let rows = (0..12)
        .map(|row| format!("{},{},{}\n", get_count(row, 0), get_count(row, 1), 400 + 5 * row));
    let result = read("t.csv", format!("a,b,shift\n{}", String::from_iter(rows)));
    assert_error_contains(result, &["column 3 \"shift\"", "drop_columns"]);
}

#[test]
fn empty_row_is_reported() {
    assert_note_contains(
        &read("t.csv", "a,b\n1,2\n,\n3,4\n").unwrap(),
        "rows of empty cells: line 3",
    );
}
