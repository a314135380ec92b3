use nmf_io::ReadOptions;

use crate::{TestDirectory, assert_note_contains, get_labels, get_values, read};

#[test]
fn each_line_is_a_document_of_lower_case_words() {
    let matrix =
        read("d.txt", "The CAT's café, the cat!\r\n\r\nA dog isn’t 42 cafe\u{301} x\n").unwrap();
    assert_eq!(get_labels(&matrix.features), ["café", "cat", "dog"]);
    assert_eq!(get_labels(&matrix.samples), ["1", "3"]);
    assert_eq!(get_values(&matrix), [1.0, 2.0, 0.0, 1.0, 0.0, 1.0]);
}

#[test]
fn each_text_file_of_a_nested_directory_is_a_document() {
    let directory = TestDirectory::new();
    directory
        .write("news/10.txt", "ships\nsail")
        .write("news/9", "sail")
        .write("logo.png", "")
        .write(".hidden", "secret");
    let matrix = directory.read("").unwrap();
    assert_eq!(get_labels(&matrix.samples), ["news/9", "news/10.txt"]);
    assert_eq!(get_labels(&matrix.features), ["sail", "ships"]);
    assert_note_contains(&matrix, "logo.png");
}

#[test]
fn stop_words_can_be_replaced() {
    let directory = TestDirectory::new();
    let options = ReadOptions { stop_words: Some(vec!["Der".into()]), ..Default::default() };
    let matrix =
        nmf_io::read(directory.write("d.txt", "der Hund the").path("d.txt"), &options).unwrap();
    assert_eq!(get_labels(&matrix.features), ["hund", "the"]);
}

#[test]
fn a_word_that_new_documents_lack_counts_as_zero() {
    let matrix = read("d.txt", "sail ships sail").unwrap();
    assert!(matrix.features.absent_is_zero);
    assert_eq!(get_values(&matrix.select_features(&[None, Some(0)]).unwrap()), [0.0, 2.0]);
}

#[test]
fn scripts_without_spaces_are_split_into_words() {
    let matrix = read("d.txt", "银行投资市场\n東京大学の研究\nฉันกินข้าวและดื่มน้ำ\n").unwrap();
    let words = get_labels(&matrix.features);
    assert!(
        ["银行", "投资", "市场", "研究", "ข้าว", "น้ำ"].iter().all(|word| words.contains(word)),
        "{words:?}"
    );
}

#[test]
fn legacy_encoding_is_detected_or_given() {
    let directory = TestDirectory::new();
    directory.write("d.txt", b"\xe9l\xe8ve caf\xe9 for\xeat");
    let matrix = directory.read("d.txt").unwrap();
    assert_eq!(get_labels(&matrix.features), ["café", "forêt", "élève"]);
    assert_note_contains(&matrix, "windows-1252");
    let options = ReadOptions { encoding: "cp1251".parse().ok(), ..Default::default() };
    assert_eq!(get_labels(&directory.read_with("d.txt", &options).unwrap().features)[0], "cafй");
}

#[test]
fn text_column_is_detected_or_named() {
    let reviews = "id,title,text,stars\n7,Fine,\"Ships sail, and\nships sink at sea\",3\n9,Poor,#sail away from the sea,1\n";
    let directory = TestDirectory::new();
    directory.write("r.csv", reviews).write("counts.csv", "doc,sail,sea\nd1,1,2\nd2,0,3\n");
    let detect = ReadOptions { detect_text_column: true, ..Default::default() };
    let matrix = directory.read_with("r.csv", &detect).unwrap();
    assert_eq!(get_labels(&matrix.samples), ["7", "9"]);
    assert_eq!(get_labels(&matrix.features), ["away", "sail", "sea", "ships", "sink"]);
    assert_eq!(
        get_values(&directory.read_with("counts.csv", &detect).unwrap()),
        [1.0, 2.0, 0.0, 3.0]
    );

    let named = ReadOptions { text_column: Some("title".into()), ..Default::default() };
    assert_eq!(
        get_labels(&directory.read_with("r.csv", &named).unwrap().features),
        ["fine", "poor"]
    );
    directory.write("r.csv", "question,answer\nWhy do ships sink,Because water gets in\n");
    crate::assert_error_contains(
        directory.read_with("r.csv", &detect),
        &["question", "answer", "text_column"],
    );
}
