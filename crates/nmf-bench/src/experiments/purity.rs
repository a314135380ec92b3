//! The angle between the true and the found vertices, as the purest sample gets less pure.

use nmf_data::metrics::mean_spectral_angle;
use nmf_data::synthetic::{MixtureSettings, spectra};
use nmf_separable::{AnchorSearch, Method, reduce};

use crate::{Context, Result, Table};

const METHODS: [Method; 4] = [Method::Spa, Method::Preconditioned, Method::Vca, Method::MinVolume];
const BAND_COUNT: usize = 200;
const RANK: usize = 6;

pub(super) fn run(context: &Context) -> Result {
    let trials = context.resolve_trial_count(1, 10);
    let pixel_count = context.select_by_mode(2000, 10_000);
    let limits =
        context.select_by_mode(&[0.6, 0.8, 1.0][..], &[0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0]);
    context.add_steps(trials * limits.len());
    context.record_setting("Samples", pixel_count);
    context.add_paragraph(
        "Six smooth spectra of 200 bands are mixed with Dirichlet abundances of concentration 0.3, \
         with noise at 30 dB. A sample whose largest abundance exceeds the limit is drawn again. \
         Each method's vertices are projected on the leading six singular vectors, which removes \
         most of a picked sample's noise.",
    );
    let columns = std::iter::once("Largest abundance").chain(METHODS.map(Method::name));
    let mut table = Table::new("Mean spectral angle in degrees", columns);
    for &max_abundance in limits {
        let settings = MixtureSettings {
            pixel_count,
            concentration: 0.3,
            max_abundance,
            ..Default::default()
        };
        let angles = context.average_trials(trials, |seed| {
            let truth = spectra(BAND_COUNT, RANK, seed);
            let data = settings.generate(&truth, seed)?.data;
            let basis = reduce(&data, RANK)?.basis;
            let compute_angle = |method| {
                let found = AnchorSearch::new(RANK).method(method).seed(seed).run(&data)?;
                Ok(mean_spectral_angle(&truth, &(&basis * basis.tr_mul(&found.vertices)))?)
            };
            METHODS.into_iter().map(compute_angle).collect()
        })?;
        table.add_row(max_abundance, angles);
    }
    let chart = table.to_chart("Largest abundance", "Mean spectral angle, degrees");
    context.add_chart("purity", &chart.include_y(0.0))?;
    context.add_table("purity", &table)
}
