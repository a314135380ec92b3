//! `nmf topics`: its report and its saved model.

use crate::{TestDirectory, assert_contains};

#[test]
fn report_has_excerpts_and_the_model_assigns_new_documents() {
    let sandbox = TestDirectory::new();
    sandbox.write_documents();
    let output = sandbox.run_nmf("topics news.txt -r 2 -o out");
    assert_contains(&output, &["40 documents fall into 2 topics, of 20 to 20 each."]);
    assert_contains(&sandbox.read_text("out/report.html"), &["Excerpt", "<td>The ", " and "]);

    let documents =
        "The crew lost the mast in a storm.\nA loan at a low rate.\nNothing but pianos.\n";
    sandbox.write_file("new.txt", documents);
    let output = sandbox.run_nmf("transform out/model.nmf new.txt -o new");
    assert_contains(&output, &["words are not in the model", "1 of the documents"]);
    let [old, new] =
        ["out", "new"].map(|name| sandbox.read_values(&format!("{name}/document_topics.csv")));
    assert!((new.rows(0, 2) - old.rows(0, 2)).amax() < 1e-3 && new.row(2).sum() == 0.0);
}
