#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&selector, text)) = bytes.split_first() else {
        return;
    };
    let decode_option = |selector: u8| [None, Some(true), Some(false)][selector as usize % 3];
    let (header, row_labels) = (decode_option(selector), decode_option(selector / 3));
    let mut options = nmf_io::ReadOptions { header, row_labels, ..Default::default() };
    match selector / 9 {
        0 => options.first_data_column = Some("2".into()),
        1 => options.drop_columns = vec!["1".into(), "a".into()],
        2 => options.text_column = Some("2".into()),
        3 => options.detect_text_column = true,
        _ => {}
    }
    if let Ok(table) = nmf_io::table::parse(text, &options) {
        for (axis, length) in [&table.samples, &table.features].into_iter().zip(table.shape()) {
            assert!(axis.labels.as_ref().is_none_or(|labels| labels.len() == length));
        }
    }
});
