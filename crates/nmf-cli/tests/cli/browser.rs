use crate::{Outcome, TestDirectory, assert_contains};

/// Loads a report in a frame, and records how the browser rendered it.
const INSPECTOR: &str = r#"<iframe src="out/report.html" width="1000" height="800" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const drawn = all('img, svg, .bars').filter(e => e.getBoundingClientRect().height > 20 && e.naturalWidth !== 0);
    document.body.textContent = [
        'broken=' + (all('img, svg, .bars').length - drawn.length),
        'figures=' + (drawn.length > 0),
        'injected=' + all('b, script').length,
        'fetched=' + this.contentWindow.performance.getEntriesByType('resource').length,
        'overflow=' + (page.documentElement.scrollWidth > 1000),
        page.body.textContent,
    ].join(' ');
"></iframe>"#;

#[cfg(unix)]
#[test]
#[ignore = "needs chromium on the PATH"]
fn every_kind_of_report_renders_in_a_browser() {
    use std::os::unix::fs::MetadataExt;
    let sandbox = TestDirectory::new();
    sandbox.write_images();
    sandbox.write_scene();
    sandbox.write_documents();
    sandbox.write_file("x.csv", sandbox.read_text("x.csv").replacen(",a,", ",<b>a</b>,", 1));
    sandbox.write_counts();
    sandbox.write_file(
        "signatures.csv",
        sandbox.read_text("signatures.csv").replace("SimA", "<b>A</b>"),
    );
    sandbox.write_file("inspector.html", INSPECTOR);
    // Chromium will not start as root with its own sandbox on.
    let as_root = sandbox.get_path("x.csv").metadata().unwrap().uid() == 0;
    for (arguments, heading) in [
        ("fit x.csv -r 2", "<b>a</b>"),
        ("rank x.csv", "Held-out error"),
        ("consensus x.csv --ranks 1..2 --replicates 3", "Clustered replicates"),
        ("programs cells.csv -r 4 --replicates 3", "Top genes"),
        ("signatures catalog.csv -r 4 --replicates 3 --reference signatures.csv", "<b>A</b>"),
        ("assign catalog.csv --reference signatures.csv", "<b>A</b>"),
        ("anchors x.csv -r 2", "Anchors"),
        ("unmix scene.hdr -r 3", "Abundances"),
        ("corrupt faces --block 4", "Before and after"),
        ("restore faces", "Before and after"),
        ("topics news.txt -r 2", "harbour"),
    ] {
        sandbox.run_nmf(&format!("{arguments} -o out --force"));
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
            --disable-background-networking --disable-component-update \
            --allow-file-access-from-files --user-data-dir=profile --dump-dom";
        let mut chromium = sandbox.create_command("chromium");
        chromium.args(flags.split(' ')).args(as_root.then_some("--no-sandbox"));
        let page = Outcome::from_command(chromium.arg(sandbox.get_path("inspector.html"))).output;
        let heading = heading.replace('<', "&lt;").replace('>', "&gt;");
        assert_contains(&page, &["broken=0 figures=true injected=0 fetched=0 overflow=false"]);
        assert_contains(&page, &[&heading, &format!("nmf {arguments}")]);
    }
}
