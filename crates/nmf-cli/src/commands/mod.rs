//! One module for each command: its flags, its call into the libraries, and its results.

mod anchors;
mod assign;
mod consensus;
mod corrupt;
mod fit;
mod info;
mod programs;
mod rank;
mod restore;
mod signatures;
mod topics;
mod transform;
mod unmix;

use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

use crate::error::Result;
use crate::job::print_line;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Factorize a matrix: X ≈ W·H, with a row of H for each component
    Fit(fit::Fit),
    /// Find the coefficients of new samples, under a saved model
    Transform(transform::Transform),
    /// Choose the number of components, by predicting held-out entries
    Rank(rank::Rank),
    /// Keep the components that recur in many fits, and choose the rank by their stability
    Consensus(consensus::Consensus),
    /// Find the gene programs of single cells, from raw counts
    Programs(programs::Programs),
    /// Extract mutational signatures from a catalog
    Signatures(signatures::Signatures),
    /// Divide each sample's counts among a few known components
    Assign(assign::Assign),
    /// Pick the samples that all the others are mixtures of
    Anchors(anchors::Anchors),
    /// Find the materials of a hyperspectral scene, and their abundances
    Unmix(unmix::Unmix),
    /// Find and repair damage in images
    Restore(restore::Restore),
    /// Find the topics of a collection of documents
    Topics(topics::Topics),
    /// Add noise to images, to try `restore` on
    Corrupt(corrupt::Corrupt),
    /// Describe what a file or saved model holds, and how it would be read
    Info(info::Info),
    /// Print a script that completes commands and flags in a shell
    #[command(
        after_help = "Example:\n  nmf completions bash > ~/.local/share/bash-completion/completions/nmf"
    )]
    Completions {
        /// The shell that will run the script
        shell: Shell,
    },
}

impl Command {
    pub(crate) fn run(&self) -> Result<()> {
        match self {
            Self::Fit(command) => command.run(),
            Self::Transform(command) => command.run(),
            Self::Rank(command) => command.run(),
            Self::Consensus(command) => command.run(),
            Self::Programs(command) => command.run(),
            Self::Signatures(command) => command.run(),
            Self::Assign(command) => command.run(),
            Self::Anchors(command) => command.run(),
            Self::Unmix(command) => command.run(),
            Self::Restore(command) => command.run(),
            Self::Topics(command) => command.run(),
            Self::Corrupt(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut crate::Cli::command(), "nmf", &mut script);
                String::from_utf8_lossy(&script).lines().for_each(print_line);
                Ok(())
            }
        }
    }
}
