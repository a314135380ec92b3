//! The list of experiments.

mod beyond;
mod bounds;
pub(crate) mod faces;
mod figure1;
mod figure2;
mod purity;
mod separable;
mod table2;

use crate::{Context, Result};

/// One section of the report.
#[derive(Clone, Copy, Debug)]
pub struct Experiment {
    /// Its name on the command line.
    pub name: &'static str,
    /// Its heading in the report, and its line in `--help`.
    pub title: &'static str,
    /// Runs it.
    pub run: fn(&Context) -> Result,
}

/// Every experiment, in the order of the report.
pub(crate) const ALL: &[Experiment] = &[
    Experiment {
        name: "table2",
        title: "Recovering faces from salt-and-pepper noise",
        run: table2::run,
    },
    Experiment { name: "figure1", title: "The recovered faces", run: figure1::run },
    Experiment { name: "figure2", title: "Clustering corrupted faces", run: figure2::run },
    Experiment {
        name: "separable",
        title: "Finding the vertices of noisy separable data",
        run: separable::run,
    },
    Experiment { name: "purity", title: "Finding vertices without pure samples", run: purity::run },
    Experiment {
        name: "bounds",
        title: "The observed error beside the theorems' bounds",
        run: bounds::run,
    },
    Experiment {
        name: "beyond",
        title: "Beyond the paper: restoring damaged faces",
        run: beyond::run,
    },
];
