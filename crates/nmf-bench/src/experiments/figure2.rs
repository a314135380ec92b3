//! Figure 2 of the WNMF paper: how well the coefficients of corrupted faces cluster by person.

use nalgebra::DMatrix;
use nmf_core::cluster::KMeans;
use nmf_data::metrics::accuracy;

use super::faces::{list_columns, score_methods};
use crate::{Context, Result, Table};

pub(super) fn run(context: &Context) -> Result {
    let (faces, trials) = (&context.orl().faces, context.resolve_trial_count(1, 1));
    let percents: Vec<u32> = (10..=90).step_by(context.select_by_mode(40, 10)).collect();
    context.add_steps(percents.len() * trials);
    context.add_paragraph(
        "The columns of H are clustered by k-means, with a cluster for each person. Accuracy is the \
         fraction of faces put with the right person, under the best matching of clusters to people. \
         The paper gives this figure without its values.",
    );
    context.record_setting(
        "Clustering",
        "k-means with ten restarts, after scaling each component to unit length",
    );

    let score = |w: DMatrix<f32>, mut h: DMatrix<f32>, seed| {
        h.row_iter_mut()
            .zip(w.column_iter())
            .for_each(|(mut row, component)| row *= component.norm());
        let labels = KMeans::new(faces.subject_count()).seed(seed).run(&h)?;
        Ok(accuracy(&faces.subjects, &labels)?)
    };
    let mut table = Table::new("Clustering accuracy", list_columns());
    for percent in percents {
        table.add_row(percent, score_methods(context, percent, trials, score)?);
    }
    context.add_table("figure2", &table)?;
    context.add_chart("figure2", &table.to_chart("Corrupted pixels, %", "Accuracy").include_y(0.0))
}
