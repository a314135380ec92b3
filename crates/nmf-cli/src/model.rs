//! Loading and describing a saved model.

use std::path::Path;

use nmf_io::{Axis, LabelledMatrix};
use nmfkit::{Model, SavedModel};

use crate::error::{CliError, Result};
use crate::job::{Job, create_numbered_axis};

pub(crate) fn load_model(path: &Path) -> Result<Model> {
    Model::load(path).map_err(|cause| CliError::from_path(path, cause))
}

/// The model of any job.
pub(crate) fn load_saved_model(path: &Path) -> Result<SavedModel> {
    SavedModel::load(path).map_err(|cause| CliError::from_path(path, cause))
}

/// One line on the model's shape and loss.
pub(crate) fn describe_model(model: &Model) -> String {
    let (rank, features, loss) = (model.rank(), model.features(), model.loss());
    format!("a model of rank {rank} over {features} features, with the {loss} loss")
}

/// One line on the model of any job.
pub(crate) fn describe_saved_model(saved: &SavedModel) -> String {
    match saved {
        SavedModel::Factorization(model) => describe_model(model),
        SavedModel::Programs(model) => {
            let (rank, count) = (model.rank(), model.selected_genes().len());
            format!("a model of {rank} gene programs, whose usages are fitted on {count} genes")
        }
        SavedModel::Unmixing(model) => {
            format!("a model of {} endmembers over {} bands", model.rank(), model.band_count())
        }
        SavedModel::Topics(model) => {
            format!("a model of {} topics over {} words", model.rank(), model.word_count())
        }
        other => format!("a model of {}", other.kind()),
    }
}

/// The model's component names, or else numbered ones.
pub(crate) fn get_component_names(job: &mut Job, input: &LabelledMatrix, model: &Model) -> Axis {
    match model.component_names() {
        Some(names) => job.adopt_component_names(input, names.to_vec()),
        None => create_numbered_axis("component", model.rank()),
    }
}
