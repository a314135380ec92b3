//! The settings, progress bar and output of one experiment.

use std::fmt::Display;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use nmf_io::figure::{ImageGrid, LineChart};
use rayon::prelude::*;

use crate::{Options, Orl, Result, Table};

const PROGRESS_TEMPLATE: &str = "{spinner} {prefix} {wide_bar} {pos}/{len} {elapsed}";

/// What one experiment adds to the report.
#[derive(Default)]
pub(crate) struct Section {
    pub(crate) paragraphs: Vec<String>,
    pub(crate) settings: Vec<(String, String)>,
}

/// One experiment's view of the run. Results go to the terminal, to files and to the report, in the
/// order given.
pub struct Context<'run> {
    options: &'run Options,
    orl: &'run Orl,
    orl_used: &'run AtomicBool,
    progress: ProgressBar,
    section: Mutex<Section>,
}

impl<'run> Context<'run> {
    pub(crate) fn new(
        name: &'static str,
        options: &'run Options,
        orl: &'run Orl,
        orl_used: &'run AtomicBool,
    ) -> Result<Self> {
        let progress =
            ProgressBar::new(0).with_style(ProgressStyle::with_template(PROGRESS_TEMPLATE)?);
        progress.set_prefix(name);
        progress.enable_steady_tick(Duration::from_millis(250));
        Ok(Self { options, orl, orl_used, progress, section: Mutex::default() })
    }

    pub(crate) fn finish(self) -> Section {
        self.progress.finish_and_clear();
        std::mem::take(&mut self.lock_section())
    }

    /// `quick` under `--quick`, and `full` otherwise.
    pub fn select_by_mode<T>(&self, quick: T, full: T) -> T {
        if self.options.quick { quick } else { full }
    }

    /// The number of trials: that of `--trials`, or else one of these. Trial t uses seed t, as the
    /// report records.
    pub fn resolve_trial_count(&self, quick: usize, full: usize) -> usize {
        let trials = self.options.trials.map_or(self.select_by_mode(quick, full), usize::from);
        match trials {
            1 => self.record_setting("Trials", "1, with seed 0"),
            _ => self.record_setting("Trials", format!("{trials}, with seeds 0 to {}", trials - 1)),
        }
        trials
    }

    /// The faces. The report then says which version they are.
    pub fn orl(&self) -> &'run Orl {
        if !self.orl_used.swap(true, Ordering::Relaxed) {
            self.print(&self.orl.describe());
        }
        self.orl
    }

    /// Adds `steps` to the length of the progress bar.
    pub fn add_steps(&self, steps: usize) {
        self.progress.inc_length(steps as u64);
    }

    /// Marks one step as done.
    pub fn finish_step(&self) {
        self.progress.inc(1);
    }

    /// The mean of each score that `trial` gives for the seeds `0..trials`. Trials run in parallel,
    /// and each is one step.
    pub fn average_trials(
        &self,
        trials: usize,
        trial: impl Fn(u64) -> Result<Vec<f64>> + Sync,
    ) -> Result<Vec<f64>> {
        let runs = (0..trials as u64)
            .into_par_iter()
            .map(|seed| trial(seed).inspect(|_| self.finish_step()));
        let runs: Vec<Vec<f64>> = runs.collect::<Result<_>>()?;
        let mean = |score: usize| runs.iter().map(|run| run[score]).sum::<f64>() / trials as f64;
        Ok((0..runs.first().map_or(0, Vec::len)).map(mean).collect())
    }

    /// Records a setting, for the list that ends the experiment's section.
    pub fn record_setting(&self, name: &str, value: impl Display) {
        let setting = (name.to_owned(), value.to_string());
        let settings = &mut self.lock_section().settings;
        if !settings.contains(&setting) {
            settings.push(setting);
        }
    }

    /// Adds a paragraph of Markdown to the report.
    pub fn add_paragraph(&self, paragraph: impl Into<String>) {
        self.lock_section().paragraphs.push(paragraph.into());
    }

    /// Prints a table, adds it to the report and saves it as `name.csv`.
    pub fn add_table(&self, name: &str, table: &Table) -> Result {
        let (title, markdown) = (table.title(), table.to_markdown());
        self.print(&format!("{title}\n{markdown}"));
        self.add_paragraph(format!("**{title}** ([CSV]({name}.csv))\n\n{markdown}"));
        self.save_csv(name, table)
    }

    /// Saves a table as `name.csv` only, for one too long to read.
    pub fn save_csv(&self, name: &str, table: &Table) -> Result {
        self.save(&format!("{name}.csv"), table.to_csv()?)
    }

    /// Adds a chart to the report and saves it as `name.svg`.
    pub fn add_chart(&self, name: &str, chart: &LineChart) -> Result {
        self.add_paragraph(format!("![{}]({name}.svg)", chart.title()));
        self.save(&format!("{name}.svg"), chart.to_svg()?)
    }

    /// Adds an image grid to the report and saves it as `name.png`.
    pub fn add_image_grid(&self, name: &str, caption: &str, grid: &ImageGrid) -> Result {
        self.add_paragraph(format!("**{caption}**\n\n![{caption}]({name}.png)"));
        self.save(&format!("{name}.png"), grid.to_png()?)
    }

    fn save(&self, name: &str, contents: impl AsRef<[u8]>) -> Result {
        let path = self.options.out.join(name);
        Ok(fs::write(&path, contents).map_err(|cause| nmf_io::Error::new(path, cause))?)
    }

    fn print(&self, text: &str) {
        self.progress.suspend(|| println!("{text}\n"));
    }

    fn lock_section(&self) -> MutexGuard<'_, Section> {
        self.section.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
