//! Table 2 of the WNMF paper, and a timing comparison of WNMF's two solvers.

use std::ops::ControlFlow;
use std::time::Instant;

use nmf_core::{Driver, Problem, Stopping, start};
use nmf_data::metrics::psnr;
use nmf_data::orl::PEAK;
use nmf_robust::paper::{RANK, mask_salt_and_pepper};
use nmf_robust::wnmf::{Update, Wnmf};

use super::faces::{corrupt_faces, list_columns, score_methods};
use crate::{Cell, Context, Result, Table};

/// The paper's PSNR for each percentage of noise, in the order of the methods.
const PUBLISHED: [(u32, [f64; 5]); 4] = [
    (10, [24.80, 21.11, 21.09, 23.49, 23.08]),
    (15, [24.72, 19.77, 19.88, 22.57, 23.21]),
    (20, [24.60, 18.71, 18.93, 21.47, 23.29]),
    (25, [24.48, 17.89, 18.16, 20.45, 23.47]),
];
const TIMING_PERCENT: u32 = 25;

pub(super) fn run(context: &Context) -> Result {
    let (orl, trials) = (context.orl(), context.resolve_trial_count(1, 1));
    context.add_steps(PUBLISHED.len() * trials + 2);
    context.add_paragraph(
        "Each method factorizes faces with a fraction of their pixels turned black or white, and WH is \
         compared with the clean faces. Only WNMF masks black and white pixels.",
    );
    let max_psnr = format!("the ceiling at rank {RANK} is {:.2}", orl.max_psnr);
    let mut measured = Table::new(format!("PSNR in dB; {max_psnr}"), list_columns());
    let mut published = Table::new("As published, on the paper's cropped faces", list_columns());
    for (percent, values) in PUBLISHED {
        measured.add_row(
            percent,
            score_methods(context, percent, trials, |w, h, _| {
                Ok(psnr(&orl.faces.pixels, &(w * h), PEAK)?)
            })?,
        );
        published.add_row(percent, values);
    }
    context.add_table("table2", &measured)?;
    context.add_table("table2-published", &published)?;
    context.add_paragraph(
        "The paper does not state the parameters of HCNMF, RNMF and CauchyNMF. Here they share one \
         reweighted solver, and can score well above their published values.",
    );
    compare_solvers(context)
}

fn compare_solvers(context: &Context) -> Result {
    let times = context.select_by_mode(&[0.25, 0.5][..], &[0.5, 1.0, 2.0, 4.0][..]);
    let smoothed = time_solver(context, Update::AcceleratedGradient, times)?;
    let exact = time_solver(context, Update::RankOneResidual, times)?;
    let mut table = Table::new(
        format!("WNMF's solvers at equal time, with {TIMING_PERCENT}% noise"),
        [
            "seconds",
            "accelerated gradient, dB",
            "its iterations",
            "rank-one residual, dB",
            "its sweeps",
        ],
    );
    for ((seconds, smoothed), exact) in times.iter().zip(smoothed).zip(exact) {
        table.add_row(seconds, smoothed.into_iter().chain(exact));
    }
    context.add_table("table2-solvers", &table)
}

/// The PSNR and the iterations done, at the end of the first iteration past each of `times`.
fn time_solver(context: &Context, update: Update, times: &[f64]) -> Result<Vec<[Cell; 2]>> {
    let problem =
        Problem::new(mask_salt_and_pepper(&corrupt_faces(context, TIMING_PERCENT, 0)?), RANK)?;
    let mut solver = Wnmf { update, ..Wnmf::PAPER }.solver(&problem)?;
    let (mut factors, mut elapsed, mut iterations, mut results) =
        (start::random(&problem, 0), 0.0, 0, Vec::new());
    for &time in times {
        let start_time = Instant::now();
        let mut check_time = |_| {
            if elapsed + start_time.elapsed().as_secs_f64() < time {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        let mut driver = Driver::new(Stopping::after(usize::MAX)).observed_by(&mut check_time);
        factors = driver.run(&mut solver, factors)?;
        iterations += driver.trace().len();
        elapsed += start_time.elapsed().as_secs_f64();
        let (w, h) = problem.export(&factors);
        results.push([
            psnr(&context.orl().faces.pixels, &(w * h), PEAK)?.into(),
            iterations.to_string().into(),
        ]);
    }
    context.finish_step();
    Ok(results)
}
