//! The observed error beside each theorem's bound, across κ, r and noise.

use nmf_data::metrics::compute_vertex_error;
use nmf_data::separable::{Generator, NoiseNorm, Separable};
use nmf_io::figure::{LineChart, Series};
use nmf_separable::bounds::{self, Bound, Conditioning};
use nmf_separable::{Method, anchors};

use crate::{Context, Result, Table};

const FEATURES: usize = 30;
/// The theorems need the noise to stay below their limit.
const LIMIT_FRACTION: f64 = 0.999;
/// Noise smaller than this, beside vertices of size one, is lost in rounding and tests nothing.
const MIN_NOISE: f64 = 1e-15;

struct Theorem {
    name: &'static str,
    method: Method,
    norm: NoiseNorm,
    bound: fn(Conditioning, usize) -> Bound,
}

const THEOREMS: [Theorem; 4] = [
    Theorem {
        name: "Theorem 1",
        method: Method::Spa,
        norm: NoiseNorm::LargestColumn,
        bound: |vertices, _| bounds::theorem_1(vertices),
    },
    Theorem {
        name: "Theorem 2",
        method: Method::Preconditioned,
        norm: NoiseNorm::Spectral,
        bound: |vertices, _| bounds::theorem_2(vertices),
    },
    Theorem {
        name: "Corollary 1, as proven",
        method: Method::Preconditioned,
        norm: NoiseNorm::LargestColumn,
        bound: bounds::corollary_1,
    },
    Theorem {
        name: "Corollary 1, as printed",
        method: Method::Preconditioned,
        norm: NoiseNorm::LargestColumn,
        bound: bounds::corollary_1_as_printed,
    },
];

/// Problems of one rank and condition number, for which a theorem gives the same bound.
struct Case {
    problems: Vec<Separable>,
    vertices: Conditioning,
}

impl Case {
    fn new(rank: usize, kappa: f64, trials: usize) -> Result<Self> {
        let generator = Generator::noisy_middle_points(FEATURES, rank).condition(kappa);
        let problems = (0..trials as u64)
            .map(|seed| generator.generate(1.0, seed))
            .collect::<nmf_core::Result<Vec<_>>>()?;
        Ok(Self { vertices: Conditioning::of(&problems[0].vertices)?, problems })
    }

    fn compute_bound(&self, theorem: &Theorem) -> Bound {
        (theorem.bound)(self.vertices, self.problems[0].data.ncols())
    }

    /// The largest error of any trial, or NaN if the noise is too small to represent.
    fn compute_max_error(&self, theorem: &Theorem, noise: f64) -> Result<f64> {
        if noise < MIN_NOISE {
            return Ok(f64::NAN);
        }
        self.problems.iter().try_fold(0.0, |max_error: f64, problem| {
            let noisy = problem.clone().with_noise_size(theorem.norm, noise);
            let result = anchors(&noisy.data, noisy.indices.len(), theorem.method)?;
            Ok(max_error.max(compute_vertex_error(&noisy.vertices, &result.vertices)?))
        })
    }
}

pub(super) fn run(context: &Context) -> Result {
    let trials = context.resolve_trial_count(2, 20);
    context.record_setting(
        "Problems",
        format!("middle points with Gaussian noise, d = {FEATURES}, σ₁(F) = 1"),
    );
    context.add_paragraph(
        "Every error is the largest over the trials. Corollary 1 appears twice: its proof gives a bound \
         √m times the printed one. Cases in which the noise allowed is below the rounding of `f64` are \
         left out, which for Theorem 1 is from κ = 1e5 on.",
    );
    measure_at_limit(context, trials)?;
    sweep_noise(context, trials)
}

fn measure_at_limit(context: &Context, trials: usize) -> Result {
    let (ranks, exponents) = (context.select_by_mode(&[10][..], &[2, 10, 20]), 0..=9);
    context.add_steps(ranks.len() * exponents.clone().count());
    let mut cases = Table::new("Each case", ["case", "r", "kappa", "noise", "error", "bound"]);
    let mut ratios = THEOREMS.each_ref().map(|_| Vec::new());
    let mut chart =
        LineChart::new("Noise allowed, r = 10", "Condition number, κ", "ε").log_x().log_y();
    let mut limits = THEOREMS.each_ref().map(|_| Vec::new());
    for (&rank, exponent) in
        ranks.iter().flat_map(|rank| exponents.clone().map(move |exponent| (rank, exponent)))
    {
        let kappa = 10f64.powi(exponent);
        let case = Case::new(rank, kappa, trials)?;
        for (index, theorem) in THEOREMS.iter().enumerate() {
            let bound = case.compute_bound(theorem);
            let noise = LIMIT_FRACTION * bound.noise_allowed;
            let error = case.compute_max_error(theorem, noise)?;
            if !error.is_nan() {
                cases.add_row(
                    theorem.name,
                    [rank as f64, kappa, noise, error, bound.growth * noise],
                );
                ratios[index].push([kappa, error / noise, error / (bound.growth * noise)]);
            }
            if rank == 10 {
                limits[index].push((kappa, bound.noise_allowed));
            }
        }
        context.finish_step();
    }
    let mut summary = Table::new(
        "With noise at each theorem's limit",
        ["Bound", "Largest κ", "Largest error / noise", "Largest error / bound"],
    )
    .scientific();
    for (theorem, ratios) in THEOREMS.iter().zip(&ratios) {
        summary.add_row(
            theorem.name,
            [0, 1, 2].map(|column| ratios.iter().map(|row| row[column]).fold(0.0, f64::max)),
        );
    }
    for (name, limits) in
        ["Theorem 1 (largest column)", "Theorem 2 (spectral norm)", "Corollary 1 (largest column)"]
            .into_iter()
            .zip(limits)
    {
        chart = chart.line(name, limits);
    }
    context.add_table("bounds", &summary)?;
    context.save_csv("bounds-cases", &cases)?;
    context.add_chart("bounds-allowed", &chart)
}

/// Continues far beyond the theorems' limits, to find where the methods fail.
fn sweep_noise(context: &Context, trials: usize) -> Result {
    let case = Case::new(10, 10.0, trials)?;
    let title = "Error against noise, r = 10, κ = 10";
    let mut chart =
        LineChart::new(title, "Noise, ε, in the theorem's norm", "Error").log_x().log_y();
    for (index, theorem) in THEOREMS[..2].iter().enumerate() {
        let bound = case.compute_bound(theorem);
        let levels = (-14..=0).map(|step| 10f64.powf(f64::from(step) / 2.0));
        let observed = levels
            .map(|noise| Ok((noise, case.compute_max_error(theorem, noise)?)))
            .collect::<Result<Vec<_>>>()?;
        let guaranteed =
            [observed[0].0, bound.noise_allowed].map(|noise| (noise, bound.growth * noise));
        chart = chart.series(Series::new(theorem.method.name(), observed).color(index)).series(
            Series::new(format!("{}, up to its limit", theorem.name), guaranteed)
                .dashed()
                .color(index),
        );
    }
    context.add_chart("bounds-noise", &chart)
}
