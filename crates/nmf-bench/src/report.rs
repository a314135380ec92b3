//! Runs experiments sequentially and writes `report.md`.

use std::fs;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use crate::context::Section;
use crate::{Context, Experiment, Options, Orl, Result};

const QUICK_WARNING: &str = "**This is a quick run.** It has fewer trials, iterations and noise \
                             levels than the papers, so do not quote its figures.";

/// Runs `experiments` and writes the report. A failed experiment does not stop the others: the
/// report records it, and the result is then an error.
pub fn reproduce(options: &Options, experiments: &[Experiment]) -> Result {
    let (orl, orl_used) = (Orl::load(options.orl.as_deref())?, AtomicBool::new(false));
    let directory = &options.out;
    fs::create_dir_all(directory).map_err(|cause| nmf_io::Error::new(directory, cause))?;

    let (mut sections, mut failures) = (Vec::new(), Vec::new());
    for (number, Experiment { name, title, run }) in (1..).zip(experiments) {
        println!("[{number}/{}] {name}: {title}\n", experiments.len());
        let (context, start) = (Context::new(name, options, &orl, &orl_used)?, Instant::now());
        if let Err(error) = run(&context) {
            context.add_paragraph(format!("**This experiment failed:** {error}"));
            failures.push(format!("{name}: {error}"));
        }
        context.record_setting("Time", format!("{:.1} s", start.elapsed().as_secs_f64()));
        sections.push(format_section(title, context.finish()));
    }

    let mut paragraphs = format_introduction(options);
    paragraphs.extend(orl_used.into_inner().then(|| orl.describe()));
    paragraphs.extend(sections);
    let path = directory.join("report.md");
    fs::write(&path, paragraphs.join("\n\n") + "\n")
        .map_err(|cause| nmf_io::Error::new(&path, cause))?;
    println!("The report is {}", path.display());
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

fn format_introduction(options: &Options) -> Vec<String> {
    let mut paragraphs = vec![
        "# The papers' experiments".to_owned(),
        format!("    {}", options.format_command()),
        format!(
            "Run on {} {}, with {} threads.",
            std::env::consts::ARCH,
            std::env::consts::OS,
            rayon::current_num_threads()
        ),
    ];
    paragraphs.extend(options.quick.then(|| QUICK_WARNING.to_owned()));
    paragraphs
}

fn format_section(title: &str, Section { paragraphs, settings }: Section) -> String {
    let settings: Vec<_> =
        settings.iter().map(|(name, value)| format!("- {name}: {value}")).collect();
    format!("## {title}\n\n{}\n\nSettings:\n\n{}", paragraphs.join("\n\n"), settings.join("\n"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::Table;

    fn run_seeds(context: &Context) -> Result {
        let mut table = Table::new("Seeds", ["people", "mean seed", "unknown"]);
        let means = context.average_trials(context.resolve_trial_count(1, 2), |seed| {
            Ok(vec![seed as f64, f64::NAN])
        })?;
        table.add_row(context.orl().faces.subject_count(), means);
        context.add_table("seeds", &table)?;
        context.add_chart("seeds", &table.to_chart("People", "Seed"))
    }

    #[test]
    fn report_contains_results_settings_and_failures() {
        let directory = tempfile::tempdir().unwrap();
        let out = directory.path().to_str().unwrap();
        let options = Options::parse_from(["reproduce", "--trials", "4", "--out", out]);
        let experiments = [
            Experiment { name: "broken", title: "Broken", run: |_| Err("test failure".into()) },
            Experiment { name: "seeds", title: "Seeds", run: run_seeds },
        ];
        assert_eq!(
            reproduce(&options, &experiments).unwrap_err().to_string(),
            "broken: test failure"
        );

        let read = |name: &str| fs::read_to_string(directory.path().join(name)).unwrap();
        assert_eq!(read("seeds.csv"), "people,mean seed,unknown\n40,1.5,\n");
        assert!(read("seeds.svg").contains("mean seed"));
        let report = read("report.md");
        for part in
            ["test failure", "|      1.50 |", "(seeds.svg)", "seeds 0 to 3", "Expect a lower PSNR"]
        {
            assert!(report.contains(part), "{part} is not in {report}");
        }
    }
}
