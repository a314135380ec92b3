//! Independent fits in parallel: `fit_many`, restarts and rank selection.

use std::assert_matches;
use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use nmfkit::{
    Error, Event, Loss, Monitor, Nmf, Note, Progress, Start, Stop, fit_many, with_threads,
};

use crate::{generate_rank_three, generate_uniform, list_losses};

#[test]
fn results_equal_separate_fits_on_any_number_of_threads() {
    let datasets = [generate_rank_three(20, 30, 0.1, 0), generate_rank_three(25, 70, 0.1, 1)];
    let tasks: Vec<_> = list_losses(3)
        .flat_map(|(_, nmf)| {
            datasets.each_ref().map(|data| (nmf.clone().restarts(2).max_iter(20), data))
        })
        .collect();
    for thread_count in [1, 3] {
        let fits = with_threads(Some(thread_count), || fit_many(tasks.clone())).unwrap();
        assert_eq!(fits.len(), tasks.len());
        for (actual, (nmf, data)) in fits.into_iter().zip(&tasks) {
            let (actual, expected) = (actual.unwrap(), nmf.fit(*data).unwrap());
            assert_eq!(
                (actual.model, actual.coefficients),
                (expected.model, expected.coefficients)
            );
        }
    }
}

#[test]
fn a_failed_fit_does_not_affect_the_others() {
    let data = generate_rank_three(20, 30, 0.1, 0).add_scalar(-0.1);
    let tasks = [Nmf::new(0), Nmf::new(2), Nmf::new(2).loss(Loss::Kl), Nmf::new(1 << 40)];
    assert_matches!(
        fit_many(tasks.map(|nmf| (nmf, &data)))[..],
        [Err(Error::ZeroRank), Ok(_), Err(Error::Negative { .. }), Err(Error::TooLarge { .. })]
    );
}

/// Runs `job`, and cancels it once `task_count` tasks have completed.
fn cancel_after<R: Send>(
    task_count: usize,
    thread_count: usize,
    job: impl FnOnce() -> R + Send,
) -> R {
    let shared = Arc::new(OnceLock::<Monitor>::new());
    let handle = Arc::downgrade(&shared);
    let monitor = Monitor::with_callback(move |event| {
        if matches!(event, Event::Progress { completed, .. } if completed >= task_count) {
            handle.upgrade().unwrap().get().unwrap().cancel();
        }
    });
    shared.get_or_init(|| monitor).run(|| with_threads(Some(thread_count), job)).unwrap()
}

#[test]
fn cancellation_keeps_the_completed_fits() {
    let data = generate_rank_three(20, 30, 0.1, 0);
    for thread_count in [1, 3] {
        let fits = cancel_after(4, thread_count, || fit_many(vec![(Nmf::new(3), &data); 60]));
        let completed = fits.iter().flatten().filter(|fit| fit.stop == Stop::Converged);
        assert!(completed.count() >= 4 && fits.len() == 60);
        assert_matches!(fits[59], Err(Error::Interrupted));
    }
}

#[test]
fn cancellation_keeps_the_completed_restarts_and_ranks() {
    let (data, nmf) = (generate_uniform(30, 40, 0.8, 5), Nmf::new(12).start(Start::Random));
    let fit = cancel_after(4, 1, || nmf.clone().restarts(50).fit(&data)).unwrap();
    assert_eq!(fit.stop, Stop::Interrupted);
    assert_eq!(fit.coefficients, nmf.clone().restarts(4).fit(&data).unwrap().coefficients);

    // Each rank has five folds.
    let selection = cancel_after(12, 1, || nmf.select_rank(&data, 1..9)).unwrap();
    assert_eq!(selection.curve, nmf.select_rank(&data, 1..3).unwrap().curve);
    assert!(selection.stop == Stop::Interrupted && selection.notes.contains(&Note::Interrupted));
}

#[test]
fn observers_and_results_do_not_depend_on_the_number_of_threads() {
    let (data, nmf) = (generate_uniform(30, 40, 0.5, 2), Nmf::new(5).restarts(7).max_iter(40));
    let run = |thread_count| {
        let mut calls = Vec::new();
        let mut observer = |progress: Progress| {
            calls.push((progress.iteration, progress.loss));
            ControlFlow::Continue(())
        };
        let job = || {
            let model = nmf.fit_observed(&data, &mut observer).unwrap().model;
            (model, nmf.select_rank_observed(&data, 1..4, &mut observer).unwrap())
        };
        (with_threads(Some(thread_count), job).unwrap(), calls)
    };
    assert_eq!(run(1), run(3));
}

#[test]
fn observer_break_cancels_all_restarts() {
    let nmf = Nmf::new(5).restarts(6).tol(0.0).max_iter(usize::MAX);
    let mut call_count = 0;
    let mut observer = |_| {
        call_count += 1;
        if call_count == 20 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let job = || nmf.fit_observed(generate_uniform(30, 40, 0.5, 2), &mut observer);
    let fit = with_threads(Some(3), job).flatten().unwrap();
    assert_eq!((fit.stop, fit.iterations, call_count), (Stop::Interrupted, 20, 20));
}
