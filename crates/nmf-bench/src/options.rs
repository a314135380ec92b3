//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::experiments::{ALL, Experiment};

/// Runs the papers' experiments, and writes their tables, their figures and a report.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "reproduce", bin_name = "cargo xtask reproduce")]
pub struct Options {
    /// The experiments to run [default: all]
    #[arg(value_name = "NAME", value_parser = create_name_parser())]
    names: Vec<String>,

    /// Fewer trials, iterations and noise levels: a check that everything runs
    #[arg(long)]
    pub(crate) quick: bool,

    /// How many trials to average [default: each experiment's own]
    #[arg(long, value_name = "N")]
    pub(crate) trials: Option<NonZeroUsize>,

    /// The ORL faces, as a directory of images or a 32 × 32 MAT file [default: datasets/orl]
    #[arg(long, value_name = "PATH")]
    pub(crate) orl: Option<PathBuf>,

    /// The directory for the results. Files from an earlier run are replaced
    #[arg(long, value_name = "DIR", default_value = "results")]
    pub(crate) out: PathBuf,
}

fn create_name_parser() -> PossibleValuesParser {
    ALL.iter().map(|experiment| PossibleValue::new(experiment.name).help(experiment.title)).into()
}

impl Options {
    /// The experiments that were named, or all of them.
    pub fn experiments(&self) -> Vec<Experiment> {
        let is_requested =
            |name| self.names.is_empty() || self.names.iter().any(|requested| requested == name);
        ALL.iter().copied().filter(|experiment| is_requested(experiment.name)).collect()
    }

    /// The command that gives the same results.
    pub(crate) fn format_command(&self) -> String {
        let mut arguments = vec!["cargo xtask reproduce".to_owned()];
        arguments.extend(self.names.iter().cloned());
        arguments.extend(self.quick.then(|| "--quick".to_owned()));
        arguments.extend(self.trials.map(|trials| format!("--trials {trials}")));
        arguments.extend(self.orl.as_ref().map(|path| format!("--orl \"{}\"", path.display())));
        arguments.join(" ")
    }
}
