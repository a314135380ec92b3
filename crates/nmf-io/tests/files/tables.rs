use nmf_io::{Decimal, ReadOptions, table};

use crate::writers::gzip;
use crate::{
    TestDirectory, assert_error_contains, assert_note_contains, format_values, get_labels,
    get_values, read,
};

const NUMBERS: [f64; 6] = [1.5, 2000.25, 3.0, 4.0, 5.0, 0.5];

fn parse_with(text: &str, options: ReadOptions) -> nmf_io::LabelledMatrix {
    table::parse(text.as_bytes(), &options).unwrap()
}

#[test]
fn labeled_table_variants_parse_identically() {
    for text in [
        "id,a,b,c\nx,1.5,2000.25,3\ny,4,5,.5\n",
        "\u{feff},a,b,c\r\nx,1.5,2000.25,3\r\ny,4,5,.5",
        ",a,b,c\rx,1.5,2000.25,3\ry,4,5,.5\r",
        "a\tb\tc\nx\t1.5\t2000.25\t3\ny\t4\t5\t5e-1\n",
        "\"a\" \"b\" \"c\"\n\"x\" 1.5 2000.25 3\n\"y\" 4 5 0.5\n",
        "     a        b    c\nx  1.5  2000.25    3 # first\ny    4        5  0.5  \n",
        ";a;b;c\nx;1,5;2.000,25;3\ny;4;5;0,5\n",
        "sep=;\n;a;b;c\nx;1,5;2\u{a0}000,25;3\ny;4;5;50%\n",
        "n,a,b,c\nx,\"1,5\",\"2000,25\",3\ny,4,5,\"0,5\"\n",
        "\"\",\"a\",\"b\",\"c\"\n\"x\",\"1.5\",\"2,000.25\",\"3\"\n\"y\",\"4\",\"5\",\"0.5\"\n",
        "n , a , b , c\nx , 1.5 , 2000.25 , 3\ny , 4 , 5 , 0.5\n",
        "# it's \"quoted\n,a,b,c\n\nx,1.5,2000.25,3\n,,,\n# more\ny,4,5,0.5\n,,,\n",
        "Results 2024\n\nExported:,today\nn,a,b,c\nx,1.5,2000.25,3\ny,4,5,0.5\n",
        "Results,,,\nRows:,2,,\n,,,\nn,a,b,c\nx,1.5,2000.25,3\ny,4,5,0.5\nSource: our lab,,,\n",
        ",Left,,Right\nn,a,b,c\n,(mg),(mg),(g)\nx,1.5,2000.25,3\ny,4,5,0.5\n",
        "n,a,b,c\nx,1.5,2000.25,3\ny,4,5,0.5\nTotal,5.5,2005.25,3.5\n",
        ",n,a,b,c,\n,x,1.5,2000.25,3,\n,y,4,5,0.5,\n",
        "n,a,b,c\nx,1.5,2000.25,3,\ny,4,5,0.5,\n",
        "a,b,c,n,kind\n1.5,2000.25,3,x,big\n4,5,0.5,y,small\n",
        "# From biom\n#OTU ID\ta\tb\tc\nx\t1.5\t2000.25\t3\ny\t4\t5\t0.5\n",
        "n|a|b|c\nx|1.5D0|2000.25|3\ny|4|5|0.5\n",
    ] {
        let matrix = read("t.csv", text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(get_values(&matrix), NUMBERS, "{text:?}");
        assert_eq!(get_labels(&matrix.samples), ["x", "y"], "{text:?}");
        assert_eq!(get_labels(&matrix.features), ["a", "b", "c"], "{text:?}");
    }
}

#[test]
fn numeric_table_has_no_labels() {
    for text in [
        "1.5,2000.25,3\n4,5,0.5\n",
        "# three noisy columns\n 1.5 2000.25 3\n 4\t5  0.5\n",
        "My data\n1,5;2000,25;3\n4;5;0,5\n",
        "My data,,\n1.5,2000.25,3\n4,5,0.5\n",
        "1.5,2000.25,3,\n4,5,0.5,\n",
        "1,5 2000,25 3\n4 5 0,5\n",
    ] {
        let matrix = read("t.txt", text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!((matrix.shape(), get_values(&matrix)), ([2, 3], NUMBERS.to_vec()), "{text:?}");
        assert_eq!((matrix.samples.labels, matrix.features.labels), (None, None), "{text:?}");
    }
}

#[test]
fn one_row_and_one_column_are_tables() {
    for (text, shape) in [
        ("1,2,3", [1, 3]),
        ("a,b\n1,2\n", [1, 2]),
        ("1\n2\n", [2, 1]),
        ("my value\n1\n2\n", [2, 1]),
        ("a\nx\t1\ny\t2\n", [2, 1]),
        ("sample 1\t2\nsample 2\t3\n", [2, 1]),
        ("7", [1, 1]),
    ] {
        assert_eq!(read("t.csv", text).unwrap().shape(), shape, "{text:?}");
    }
}

#[test]
fn gzip_and_utf16_are_read() {
    let text = "a\tb\n1\t2\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(get_values(&read("t.tsv.gz", gzip(text)).unwrap()), [1.0, 2.0]);
    assert_eq!(get_values(&read("t.txt", utf16).unwrap()), [1.0, 2.0]);
}

#[test]
fn empty_and_na_cells_are_missing() {
    let matrix = read("t.csv", "a,b,c\nNA,,\n,2,#N/A\n#N/A,nan,6\n7,8,9\n").unwrap();
    assert_eq!(
        format_values(&matrix),
        "[NaN, NaN, NaN, NaN, 2.0, NaN, NaN, NaN, 6.0, 7.0, 8.0, 9.0]"
    );
    assert_note_contains(&matrix, "7 cells");
    assert_eq!(
        format_values(&read("t.csv", "1,NA,NA\n2,3,4\n").unwrap()),
        "[1.0, NaN, NaN, 2.0, 3.0, 4.0]"
    );
    assert_eq!(read("t.csv", "a,b,c\n1,2,\n3,4,\n").unwrap().shape(), [2, 3]);
    assert_eq!(read("t.csv", ",a,b\nx,1,2\nlost one,,\n").unwrap().shape(), [2, 2]);
}

#[test]
fn labels_that_look_like_numbers_stay_text() {
    for text in [
        ",400,500\n007,1,2\n010,3,4\n",
        "code,400,500\n007,1,2\n010,3,4\n",
        "\"400\" \"500\"\n\"007\" 1 2\n\"010\" 3 4\n",
        "A title\n,400,500\n007,1,2\n010,3,4\n",
    ] {
        let matrix = read("t.csv", text).unwrap();
        assert_eq!(get_labels(&matrix.samples), ["007", "010"], "{text:?}");
        assert_eq!(get_labels(&matrix.features), ["400", "500"], "{text:?}");
    }
}

#[test]
fn numeric_header_is_reported_and_can_be_overridden() {
    let ambiguous = "400,500\n1,2\n3,4\n";
    assert_note_contains(
        &read("t.csv", ambiguous).unwrap(),
        "Line 1 is data (ReadOptions::header = Some(true)",
    );
    assert_eq!(
        parse_with(ambiguous, ReadOptions { header: Some(true), ..Default::default() }).shape(),
        [2, 2]
    );

    let wavelengths = "400,410,420,430,440,450,460,470\n.1,.3,.2,.5,.1,.2,.6,.2\n";
    assert_note_contains(
        &read("t.csv", wavelengths).unwrap(),
        "Line 1 is a header (ReadOptions::header = Some(false)",
    );
    assert_eq!(
        parse_with(wavelengths, ReadOptions { header: Some(false), ..Default::default() }).shape(),
        [2, 8]
    );
    assert_eq!(read("t.csv", "0,1,2\n.5,.1,.7\n.2,.9,.3\n").unwrap().shape(), [2, 3]);
    assert_eq!(read("t.csv", "1,2,3\n2,4,6\n3,6,9\n").unwrap().shape(), [3, 3]);
}

#[test]
fn default_column_names_over_counts_are_ambiguous() {
    for (text, shape) in [
        ("0,1,2,3\n4,0,2,1\n0,3,1,5\n2,2,0,1\n", [3, 4]),
        ("0,1,2\n0,1,2\n1,0,0\n3,1,1\n", [3, 3]),
        ("0,1\n0.5,0.2\n0.1,0.7\n", [2, 2]),
    ] {
        assert_error_contains(read("t.csv", text), &["line 1", "pandas", "ReadOptions::header"]);
        let options = ReadOptions { header: Some(true), ..Default::default() };
        assert_eq!(parse_with(text, options).shape(), shape, "{text:?}");
    }
    assert_eq!(read("t.csv", "0,1,2\n3,4,5\n6,7,8\n").unwrap().shape(), [3, 3]);
}

#[test]
fn legacy_labels_are_decoded_unless_their_encoding_is_ambiguous() {
    let encode = |label: &str| {
        Vec::from_iter(format!("id,{label},b\nx,1,2\n").chars().map(|c| u8::try_from(c).unwrap()))
    };
    let options = ReadOptions { encoding: "cp1252".parse().ok(), ..Default::default() };
    for label in ["size (µm)", "µg/L", "µmol", "cm³"] {
        let phrases = ["line 1", "cp1252", "ReadOptions::encoding"];
        assert_error_contains(read("t.csv", encode(label)), &phrases);
        assert_eq!(get_labels(&table::parse(&encode(label), &options).unwrap().features)[0], label);
    }
    for label in ["Müller", "T (°C)"] {
        assert_eq!(get_labels(&read("t.csv", encode(label)).unwrap().features)[0], label);
    }
}

#[test]
fn id_column_is_reported_and_can_be_overridden() {
    let ambiguous = "plot,a\n17,1\n42,2\n";
    assert_note_contains(
        &read("t.csv", ambiguous).unwrap(),
        "\"plot\" is data (ReadOptions::row_labels = Some(true)",
    );
    let labeled =
        parse_with(ambiguous, ReadOptions { row_labels: Some(true), ..Default::default() });
    assert_eq!(get_labels(&labeled.samples), ["17", "42"]);

    let named = "sample_id,a\n17,1\n42,2\n";
    assert_note_contains(&read("t.csv", named).unwrap(), "(ReadOptions::row_labels = Some(false)");
    assert_eq!(
        parse_with(named, ReadOptions { row_labels: Some(false), ..Default::default() }).shape(),
        [2, 2]
    );
}

#[test]
fn skipped_lines_and_columns_are_reported() {
    let matrix = read("t.csv", "Title\nn,a,kind\n# z,9,old\nx,1,big\ny,2,small\nSum,3,\n").unwrap();
    for phrase in ["line 1 \"Title\"", "line 3 \"# z,9,old\"", "line 6 \"Sum", "column 3 \"kind\""]
    {
        assert_note_contains(&matrix, phrase);
    }
}

#[test]
fn ambiguous_comma_requires_the_decimal_option() {
    let text = "a\tb\n1,234\t5\n";
    assert_error_contains(read("t.tsv", text), &["line 2", "1,234", "ReadOptions::decimal"]);
    let first = |decimal| {
        get_values(&parse_with(text, ReadOptions { decimal: Some(decimal), ..Default::default() }))
            [0]
    };
    assert_eq!([first(Decimal::Point), first(Decimal::Comma)], [1234.0, 1.234]);
}

#[test]
fn errors_report_the_file_line_and_cell() {
    for (text, phrases) in [
        ("a,b\n1,2\n3,oops\n5,6\n", &["t.csv", "line 3, column 2 \"b\"", "oops"][..]),
        ("a,b\n1,oops\n3,4\n5,6\n", &["line 2", "oops"]),
        ("n,a,b\nx,1,oops\ny,3,4\nz,5,6\n", &["line 2", "oops"]),
        ("1,oops,2\n3,4,5\n6,7,8\n", &["line 1", "ReadOptions::header"]),
        ("about 1,2,3\n3,4,5\n5,6,7\n", &["line 1", "about 1"]),
        ("1,2,3\n4,5,6\n7,8\n", &["line 3", "2 cells"]),
        ("1,2\n4,5,6\n7,8,9\n", &["line 1", "2 cells"]),
        ("1,2\r\n3,4\r\n5,6,7\r\n", &["line 3", "3 cells"]),
        ("1,2\n3,inf\n", &["line 2, column 2", "infinite"]),
        ("a,b\n", &["no rows of numbers"]),
        ("id,Band 1,Band 2\n", &["no rows of numbers"]),
        ("", &["empty"]),
        ("\x01\x02\0\0", &["binary", "CSV"]),
    ] {
        assert_error_contains(read("t.csv", text), phrases);
    }
}

#[test]
fn written_labels_are_not_formulas() {
    let directory = TestDirectory::new();
    let names = ["=1+1", "@x", "-3", "<b>", "007"].map(String::from);
    table::write(directory.path("t.csv"), Some(&names), &["+a".into()], &[0.1f32; 5]).unwrap();
    let written = std::fs::read_to_string(directory.path("t.csv")).unwrap();
    assert_eq!(written, ",\"'+a\"\n\"'=1+1\",0.1\n\"'@x\",0.1\n-3,0.1\n\"<b>\",0.1\n007,0.1\n");
    assert_eq!(get_labels(&directory.read("t.csv").unwrap().samples), names);
}

#[test]
fn features_and_samples_are_selected_by_index() {
    let matrix = read("t.csv", "a,b,c\n1,2,3\n4,5,6\n").unwrap();
    let selected = matrix.select_features(&[Some(2), Some(1)]).unwrap();
    assert_eq!(get_values(&selected), [3.0, 2.0, 6.0, 5.0]);
    assert_eq!(get_values(&selected.select_samples(&[Some(1)]).unwrap()), [6.0, 5.0]);
}

#[test]
fn text_columns_join_the_row_labels_until_they_are_unique() {
    for text in [
        "type,context,a,b\nx,p,1,2\nx,q,3,4\ny,p,5,6\n",
        ",,a,b\nx,p,1,2\nx,q,3,4\ny,p,5,6\n",
        "type,context,remark,a,b\nx,p,old,1,2\nx,q,new,3,4\ny,p,new,5,6\n",
        "type,a,b,context\nx,1,2,p\nx,3,4,q\ny,5,6,p\n",
        "type,context,a,b\nx,p,1,2\nx,q,3,4\ny,p,5,6\nTotal,,9,12\n",
    ] {
        let matrix = read("t.csv", text).unwrap();
        assert_eq!(get_labels(&matrix.samples), ["x|p", "x|q", "y|p"], "{text:?}");
        assert_eq!(get_values(&matrix), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], "{text:?}");
        assert_note_contains(&matrix, "The row labels join column 1");
    }
}

#[test]
fn header_lines_join_the_column_labels_until_they_are_unique() {
    for (header, expected) in [
        (",a,a,b,b\n,x,y,x,y\n", ["a|x", "a|y", "b|x", "b|y"]),
        ("kind,a,a,b,b\naxis,x,y,x,y\nsample,,,,\n", ["a|x", "a|y", "b|x", "b|y"]),
        ("Results,,,,\n,a,,b,\nsample,x,y,x,y\n", ["a|x", "a|y", "b|x", "b|y"]),
        (",a,a,b,b\n,400,500,400,500\n", ["a|400", "a|500", "b|400", "b|500"]),
        (",1,1,2,2\n,x,y,x,y\nsample,,,,\n", ["1|x", "1|y", "2|x", "2|y"]),
        (",a,a,b,b\n", ["a", "a", "b", "b"]),
    ] {
        let matrix = read("t.csv", format!("{header}p,1,2,3,4\nq,5,6,7,8\nr,2,1,4,3\n")).unwrap();
        assert_eq!(get_labels(&matrix.features), expected, "{header:?}");
        assert_eq!(get_labels(&matrix.samples), ["p", "q", "r"], "{header:?}");
    }
}
