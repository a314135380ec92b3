use std::io::{Cursor, Write};

use crate::{
    TestDirectory, assert_error_contains, assert_note_contains, format_values, get_labels, read,
};

/// A workbook whose sheets are given as names and rows of cells. A cell that parses is a number.
fn encode_workbook(sheets: &[(&str, &[&[&str]])]) -> Vec<u8> {
    const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add_member = |name: &str, xml: &str| {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    };
    let (mut entries, mut relations) = (String::new(), String::new());
    for (index, (name, rows)) in sheets.iter().enumerate() {
        let mut xml = String::new();
        for (cells, row) in rows.iter().zip(1..) {
            xml += &format!(r#"<row r="{row}">"#);
            for (cell, column) in cells.iter().zip('A'..).filter(|(cell, _)| !cell.is_empty()) {
                xml += &match cell.parse::<f64>() {
                    Ok(_) => format!(r#"<c r="{column}{row}"><v>{cell}</v></c>"#),
                    _ => {
                        format!(r#"<c r="{column}{row}" t="inlineStr"><is><t>{cell}</t></is></c>"#)
                    }
                };
            }
            xml += "</row>";
        }
        add_member(
            &format!("xl/worksheets/s{index}.xml"),
            &format!("<worksheet><sheetData>{xml}</sheetData></worksheet>"),
        );
        entries += &format!(r#"<sheet name="{name}" sheetId="{index}" r:id="r{index}"/>"#);
        relations += &format!(
            r#"<Relationship Id="r{index}" Type="{OFFICE}/worksheet" Target="worksheets/s{index}.xml"/>"#
        );
    }
    add_member(
        "_rels/.rels",
        &format!(
            r#"<Relationships><Relationship Id="r" Type="{OFFICE}/officeDocument" Target="xl/workbook.xml"/></Relationships>"#
        ),
    );
    add_member(
        "xl/workbook.xml",
        &format!(r#"<workbook xmlns:r="{OFFICE}"><sheets>{entries}</sheets></workbook>"#),
    );
    add_member(
        "xl/_rels/workbook.xml.rels",
        &format!("<Relationships>{relations}</Relationships>"),
    );
    archive.finish().unwrap().into_inner()
}

#[test]
fn first_sheet_with_numbers_is_read_by_the_rules_of_a_table() {
    let results: &[&[&str]] =
        &[&["Results"], &[], &["", "site", "a", "b"], &["", "x", "1.5", ""], &["", "y", "3", "4"]];
    let faulty: &[&[&str]] = &[&["a", "b"], &["1", "2"], &["3", "oops"], &["5", "6"]];
    let file =
        encode_workbook(&[("About", &[&["Read this first"]]), ("Data", results), ("Old", faulty)]);
    let directory = TestDirectory::new();
    let matrix = directory.write("a.xlsx", &file).read("a.xlsx").unwrap();
    assert_eq!(format_values(&matrix), "[1.5, NaN, 3.0, 4.0]");
    assert_eq!(
        (get_labels(&matrix.samples), get_labels(&matrix.features)),
        (vec!["x", "y"], vec!["a", "b"])
    );
    assert_note_contains(&matrix, "Read the sheet Data. Other sheets: About, Old");

    assert_error_contains(
        directory.read_variable("a.xlsx", "Old"),
        &["sheet Old, line 3, column 2", "oops"],
    );
    assert_error_contains(directory.read_variable("a.xlsx", "New"), &["Data (sheet)"]);
    assert_error_contains(
        read("a.xlsx", &file[..file.len() / 2]),
        &["workbook", "copy the file again"],
    );
}
